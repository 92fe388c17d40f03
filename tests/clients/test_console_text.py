"""Whatever an agent sent is text in the console: never markup, never a change of direction."""

import contextlib
import shlex
import sqlite3
from urllib.parse import quote

import pytest
from browser import PHONE, expect
from company import GITHUB, REPOSITORY
from test_agent_api import ok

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


def test_an_ask_for_more_access_is_text_and_can_be_granted(console, company):
    asker = company.issue("shop", subject=MARKUP)
    asked = {"rule": "GET docs.test/guide/**", "reason": f"{MARKUP} {UNBROKEN}"}
    ask = ok(company.locum, asker, "POST", "/asks", asked)
    tab = console("approver", viewport=PHONE)
    check(tab, tab.visit(f"approvals/{ask['id']}"), "asks for more access", *asked.values())
    tab.press("Approve")
    expect(tab.main.get_by_text("Approved", exact=True)).to_be_visible()
    (granted,) = company.locum.api("GET", f"/v1/tokens/{asker.id}")["granted"]
    assert granted["rule"] == asked["rule"]


def test_a_blank_subject_does_not_hide_its_token(console, company):
    spaces = company.issue("shop", subject=" \u2003 ")
    company.issue("shop", subject="\u2800")
    tab = console("auditor")
    for route in ("tokens", "audit?type=token.issued"):
        for name in (spaces.id, "U+2800"):
            expect(tab.visit(route).get_by_role("link", name=name)).to_be_visible()


def test_a_suggested_command_keeps_a_forged_name_as_one_word(locum, open_tab):
    forged = "x'; echo $(id) #"
    locum.add_scope("edited", allow=["api.test"])
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as store, store:
        store.execute("UPDATE scopes SET name = ?", (forged,))
    command = open_tab(locum).follow_link().visit("scopes").get_by_text("locum scope remove")
    assert shlex.split(command.inner_text()) == ["locum", "scope", "remove", forged]


def test_the_browser_itself_refuses_markup_from_a_string(console):
    tab = console("approver")
    attempt = "try { document.body.innerHTML = '<b>x</b>' } catch (error) { error.name }"
    with tab.page.expect_console_message():
        assert tab.page.evaluate(attempt) == "TypeError"
    (problem,) = tab.problems
    assert "TrustedHTML" in problem
    tab.problems.clear()
