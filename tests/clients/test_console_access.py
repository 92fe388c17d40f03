"""The console for everyone: axe's rules, both themes, a phone, and no mouse."""

import pytest
from browser import DESKTOP, PHONE, expect
from harness import fresh_secret, wait_until

MOST_STOPS = 60
DIALOGS = {
    "secrets?add=1": "Another service",
    "scopes/shop": "Edit",
    "identities": "Add an identity",
}


@pytest.fixture(scope="module")
def routes(company):
    assert company.merge(1) == 403
    details = [f"tokens/{company.lead.id}", "secrets/github", "identities/ci"]
    audit = ["audit?actor=ci", "audit/review", "audit/chain"]
    return ["live", "approvals", "tokens", "secrets", "scopes", *details, *audit, *DIALOGS]


@pytest.mark.parametrize(
    ("scheme", "viewport"), [("light", DESKTOP), ("dark", PHONE)], ids=["light", "dark-phone"]
)
def test_no_page_has_a_barrier_or_scrolls_sideways(open_tab, company, routes, scheme, viewport):
    tab = open_tab(company.locum, color_scheme=scheme, viewport=viewport)
    tab.page.goto(f"{tab.origin}/console/")
    expect(tab.main).to_contain_text("Sign in")
    assert (tab.barriers(), tab.overflow()) == ([], 0)
    red = tab.page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
    assert (int(red) < 128) == (scheme == "dark")

    tab.sign_in(company.keys["admin"])
    for route in routes:
        main = tab.visit(route)
        expect(main.get_by_role("alert")).to_have_count(0)
        assert (tab.barriers(), tab.overflow()) == ([], 0), route
        if route in DIALOGS:
            main.get_by_role("button", name=DIALOGS[route]).click()
            expect(tab.dialog).to_be_visible()
            assert tab.barriers("dialog") == [], route
            assert tab.dialog.evaluate("dialog => dialog.scrollWidth <= dialog.clientWidth")


def test_a_chosen_theme_beats_the_systems_and_is_remembered(console):
    tab = console("approver", color_scheme="light")
    tab.page.get_by_label("Theme").select_option("dark")
    tab.page.reload()
    expect(tab.page.locator("html")).to_have_css("color-scheme", "dark")


def tab_to(tab, control):
    """Every stop on the way must show that it has the focus."""
    expect(control).to_be_visible()
    for _ in range(MOST_STOPS):
        if control.evaluate("control => control === document.activeElement"):
            return
        tab.page.keyboard.press("Tab")
        assert tab.page.evaluate(
            "document.activeElement === document.body ||"
            "getComputedStyle(document.activeElement).outlineStyle !== 'none'"
        )
    pytest.fail(f"Tab does not reach {control}")


def activate(tab, role, name):
    place = tab.dialog if tab.dialog.count() else tab.page
    tab_to(tab, place.get_by_role(role, name=name).first)
    tab.page.keyboard.press("Enter")
    tab.settle()


def test_the_daily_work_needs_no_mouse(console, company):
    locum, tab = company.locum, console("admin")
    keyboard = tab.page.keyboard
    expect(tab.main).to_contain_text("Traffic")
    activate(tab, "link", "Secrets")
    activate(tab, "link", "Add a secret")
    tab_to(tab, tab.main.get_by_label("Find a service"))
    keyboard.type("notion")
    activate(tab, "button", "notion")
    keyboard.press("Escape")
    expect(tab.main.get_by_role("button", name="notion")).to_be_focused()
    keyboard.press("Enter")
    expect(tab.dialog.get_by_label("Value")).to_be_focused()
    keyboard.insert_text(fresh_secret())
    keyboard.press("Enter")
    expect(tab.main.get_by_role("heading", level=1)).to_have_text("notion")

    activate(tab, "link", "notion")
    tab_to(tab, tab.main.get_by_label("URL"))
    keyboard.insert_text("https://api.notion.com/v1/users")
    keyboard.press("Enter")
    expect(tab.main.get_by_role("status")).to_contain_text("Allowed")

    token = company.issue("shop", subject="by-keyboard")
    assert company.merge(9, token) == 403
    activate(tab, "link", "Approvals")
    activate(tab, "link", "pulls/9/merge")
    activate(tab, "button", "Approve")
    expect(tab.main.get_by_text("Approved", exact=True)).to_be_visible()
    activate(tab, "link", token.id)
    activate(tab, "button", "Revoke")
    expect(tab.dialog.get_by_label("Reason")).to_be_focused()
    keyboard.press("Enter")
    wait_until(lambda: locum.audit(type="token.revoked", token_id=token.id), "the revocation")
