"""Each role's main path through the console, in Chromium."""

import re

import pytest
from browser import expect
from company import GITHUB, REPOSITORY
from contract import add_identity
from harness import fresh_secret, wait_until

EVERY_PAGE = ["Live", "Approvals", "Tokens", "Secrets", "Scopes", "Identities", "Audit"]
MENUS = {
    "admin": EVERY_PAGE,
    "auditor": EVERY_PAGE,
    "approver": ["Approvals"],
    "agent": ["Tokens", "Scopes"],
}
CHANGES = re.compile("^(Add|Edit|Rotate|Remove|Revoke|Approve|Deny|New key|Disable|End session)")


@pytest.mark.parametrize("role", MENUS)
def test_a_role_is_offered_its_pages_and_each_of_them_works(console, role):
    tab = console(role)
    links = tab.page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(links).to_have_text([re.compile(f"^{title}") for title in MENUS[role]])
    for link, title in zip(links.all(), MENUS[role], strict=True):
        link.click()
        expect(tab.main.get_by_role("heading", level=1)).to_have_text(title)
        expect(tab.main.get_by_role("alert")).to_have_count(0)
    if "Secrets" not in MENUS[role]:
        expect(tab.visit("secrets")).to_contain_text(f"Not for the role {role}")


def test_an_admin_goes_from_an_empty_store_to_a_revoked_agent(locum, open_tab):
    upstream = locum.mock("api.openai.com")
    tab = open_tab(locum.start()).follow_link()
    expect(tab.main).to_contain_text("Start with a secret")
    expect(tab.visit("scopes")).to_contain_text("No scopes yet")
    expect(tab.visit("identities")).to_contain_text("No identities yet")
    expect(tab.visit("secrets")).to_contain_text("No secrets yet")

    value = fresh_secret()
    locum.leaks.add(value)
    tab.follow("Add a secret")
    tab.main.get_by_label("Find a service").fill("The OpenAI")
    expect(tab.main.get_by_role("button")).to_have_count(2)  # and the one for any other service
    tab.main.get_by_role("button", name="openai").click()
    expect(tab.dialog).to_contain_text("api.openai.com")
    tab.fill({"Value": value, "Reason": "first key"})
    tab.confirm("Add secret")
    expect(tab.main).to_contain_text("locum run --scope openai")
    assert locum.audit(type="secret.added")[0]["reason"] == "first key"

    tab.follow("Live")
    token = locum.issue("openai", subject="writer")
    assert locum.client(token, "api.openai.com").get("/v1/models").status == 200
    assert upstream.last.header("Authorization") == f"Bearer {value}"
    assert locum.client(token, "api.openai.com").request("TRACE", "/v1/x").status // 100 == 4
    calls = tab.rows("Recent activity")
    expect(calls.filter(has_text="/v1/models")).to_contain_text("Allowed")
    expect(calls.filter(has_text="Refused")).to_have_count(1)
    expect(tab.main.get_by_role("link", name=re.compile(r"^Allowed\s*1"))).to_be_visible()
    expect(tab.main.get_by_role("link", name=re.compile(r"^Refused\s*1"))).to_be_visible()

    tab.follow("writer")
    moments = tab.main.get_by_role("listitem")
    expect(moments.filter(has_text="/v1/models")).to_have_count(1)
    tab.press("Revoke")
    tab.fill({"Reason": "done"})
    tab.confirm("Revoke")
    expect(moments.first).to_contain_text("Revoked")
    assert locum.api("GET", f"/v1/tokens/{token.id}")["state"] == "revoked"


def test_an_approver_sees_the_exact_request_and_decides_it(console, company):
    tab = console("approver")
    expect(tab.main).to_contain_text("Nothing is waiting")
    assert company.merge(1, title="Ship it") == 403
    expect(tab.main).to_contain_text(f"PUT https://{GITHUB}{REPOSITORY}/pulls/1/merge")
    expect(tab.main).to_contain_text('{"commit_title": "Ship it", "merge_method": "squash"}')
    tab.press("Approve")
    expect(tab.main.get_by_text("Approved", exact=True)).to_be_visible()
    assert company.merge(1, title="Ship it") == 200

    assert company.merge(2) == 403
    tab.main.get_by_role("link", name="pulls/2/merge").click()
    expect(tab.main).to_contain_text("Fix checkout")
    tab.fill({"Reason": "not on a Friday"}, tab.main)
    tab.press("Deny")
    (denial,) = wait_until(lambda: company.locum.audit(type="approval.denied"), "the denial")
    assert (denial["actor"], denial["reason"]) == ("on-call", "not on a Friday")
    assert company.merge(2) == 403


def test_an_auditor_traces_a_refusal_and_is_offered_no_change(console, company):
    assert company.merge(3, title="Private words") == 403
    tab = console("auditor")
    tab.visit("audit?decision=deny")
    tab.rows("Events").filter(has_text="payroll").get_by_role("link").click()
    expect(tab.main.get_by_role("heading", level=1)).to_contain_text("fix-checkout/review")
    tab.follow(company.lead.id)
    expect(tab.main).to_contain_text("Fix the failing checkout test")
    expect(tab.main.get_by_role("listitem").filter(has_text="payroll")).to_contain_text("Refused")

    routes = ["tokens", "secrets", "secrets?add=1", "secrets/github", "scopes", "scopes/shop"]
    for route in (*routes, "identities", "identities/ci", "approvals"):
        main = tab.visit(route)
        expect(main.get_by_role("alert")).to_have_count(0)
        expect(main.locator(".button").filter(has_text=CHANGES)).to_have_count(0)
    expect(tab.main).to_contain_text("pulls/3/merge")
    expect(tab.main).not_to_contain_text("Private words")


def test_an_agent_sees_its_own_tokens_as_a_tree_and_tries_its_scopes(console, company):
    locum = company.locum
    locum.issue("github", subject="someone-else")
    parent = company.issue("shop", subject="nightly")
    child = company.issue("shop", subject="nightly/lint", parent_id=parent.id)
    tab = console("agent")
    family = tab.rows("Tokens").filter(has_text="nightly")
    expect(family).to_contain_text(["nightly", "nightly/lint, a child at depth 1"])
    expect(tab.main).not_to_contain_text("someone-else")
    family.first.get_by_role("button", name="Revoke").click()
    tab.confirm("Revoke")
    expect(family).to_have_count(0)
    assert locum.api("GET", f"/v1/tokens/{child.id}")["state"] == "revoked"

    tab.follow("Scopes")
    expect(tab.main).not_to_contain_text("stripe")
    tab.fill({"Scope": "shop", "URL": f"{GITHUB}{REPOSITORY}/issues"}, tab.main)
    tab.press("Try")
    expect(tab.main.get_by_role("status")).to_contain_text("Allowed")


def test_a_link_works_once_and_leaves_no_trace_in_the_address(open_tab, company):
    link = company.locum.cli_json("console", "--no-browser")["url"]
    first, second = open_tab(company.locum), open_tab(company.locum)
    first.page.goto(link)
    expect(first.main.get_by_role("heading", level=1)).to_have_text("Live")
    assert "code" not in first.page.url
    second.page.goto(link)
    expect(second.main.get_by_role("alert")).to_be_visible()
    expect(second.main.get_by_role("heading", level=1)).to_have_text("Sign in")


def test_a_session_keeps_no_key_and_ends_with_its_identity(open_tab, company):
    key = add_identity(company.locum, "leaver", "auditor")
    tab = open_tab(company.locum).sign_in(key)
    assert key not in tab.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert tab.context.cookies() == []
    company.locum.api("PATCH", "/v1/identities/leaver", {"disabled": True})
    expect(tab.main).to_contain_text("session has ended")


def test_signing_out_ends_the_session_at_the_broker(console, company):
    tab = console("approver")
    key = tab.page.evaluate("sessionStorage['locum.session']")
    assert company.locum.call("GET", "/v1/whoami", key=key).status == 200
    tab.press("Sign out")
    expect(tab.main.get_by_role("heading", level=1)).to_have_text("Sign in")
    assert company.locum.call("GET", "/v1/whoami", key=key).status == 401
