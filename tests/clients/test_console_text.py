"""Whatever an agent sent is text in the console: never markup, never a change of direction."""

from urllib.parse import quote

import pytest
from browser import PHONE, expect
from company import GITHUB, REPOSITORY

MARKUP = "<img/src=x/onerror=alert(1)><i/class=sent>'\"&amp;"
PATH = f"{REPOSITORY}/contents/{MARKUP}"
REVERSED = "invoice\u202egpj.exe"
UNBROKEN = "W" * 400


@pytest.fixture(scope="module")
def token(company):
    made = company.issue("shop", subject=MARKUP, reason=f"{MARKUP} {REVERSED} {UNBROKEN}")
    assert company.call(made, "GET", GITHUB, PATH) == 200
    assert company.call(made, "DELETE", GITHUB, f"{PATH}/{UNBROKEN}") == 403
    assert company.merge(7, made, title=f"</pre>{MARKUP}{UNBROKEN}") == 403
    return made


def check(tab, place, *texts):
    for text in texts:
        expect(place).to_contain_text(text)
    expect(tab.page.locator("main img, dialog img, i")).to_have_count(0)
    assert "\u202e" not in tab.page.content()
    assert tab.overflow() == 0


@pytest.mark.parametrize("options", [{}, {"viewport": PHONE}], ids=["desktop", "phone"])
def test_markup_in_a_path_and_a_subject_is_shown_as_it_was_sent(console, token, options):
    tab = console("admin", **options)
    shown = "invoiceU+202Egpj.exe"
    check(tab, tab.visit("live"), MARKUP, PATH)
    check(tab, tab.visit("tokens"), MARKUP, shown)
    check(tab, tab.visit(f"tokens/{token.id}"), MARKUP, PATH, shown)
    check(tab, tab.visit("approvals"), MARKUP, "</pre><img/src=x")
    check(tab, tab.visit("audit/review"), MARKUP, shown)
    check(tab, tab.visit(f"audit?subject={quote(MARKUP)}"), MARKUP, PATH, shown)
    expect(tab.main.get_by_label("Subject")).to_have_value(MARKUP)
    tab.rows("Events").filter(has_text="Allowed").get_by_role("button").click()
    check(tab, tab.dialog, MARKUP, PATH)


def test_markup_in_the_address_or_in_a_refusal_is_text_too(console):
    tab = console("admin")
    for route in ("secrets/", "scopes/", "identities/", "tokens/", "audit?type=", "audit?since="):
        main = tab.visit(route + quote(MARKUP, safe=""))
        expect(main.get_by_role("alert")).to_be_visible()
        check(tab, main)
    tab.visit("scopes/shop")
    tab.fill({"URL": f"https://{GITHUB}/{MARKUP}"}, tab.main)
    tab.press("Try")
    check(tab, tab.main.get_by_role("status"), "Refused", "<img/src=x")


def test_the_browser_itself_refuses_markup_from_a_string(console):
    tab = console("approver")
    attempt = "try { document.body.innerHTML = '<b>x</b>' } catch (error) { error.name }"
    with tab.page.expect_console_message():
        assert tab.page.evaluate(attempt) == "TypeError"
    (problem,) = tab.problems
    assert "TrustedHTML" in problem
    tab.problems.clear()
