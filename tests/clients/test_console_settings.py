"""The console's forms for secrets, scopes and identities, judged by what the broker then does."""

import contextlib
import sqlite3

import pytest
from browser import expect
from company import GITHUB, STRIPE
from contract import add_identity
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from harness import basic, fresh_secret


@pytest.fixture
def tab(console):
    return console("admin")


@pytest.fixture
def value(company):
    """The test fails if a page, a log or an answer has it."""
    made = fresh_secret()
    company.locum.leaks.add(made)
    return made


def choose(tab, preset):
    tab.visit("secrets?add=1").get_by_text(preset, exact=True).click()


def test_a_service_with_no_preset_gets_the_value_in_the_slot_chosen(tab, company, value):
    choose(tab, "Another service")
    tab.fill({"Name": "crm", "Value": value, "Hosts": " api.crm.test \n\n", "Header": "X-Key"})
    tab.press("Add secret")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("Authorization: Bearer {}")
    tab.fill({"Sent in": "basic", "User and password": "bot:{}", "Variable": "CRM_KEY"})
    tab.confirm("Add secret")
    expect(tab.main).to_contain_text("basic bot:{}")

    token = company.locum.issue("crm")
    assert list(token["env"]) == ["CRM_KEY"]
    assert company.locum.client(token, "api.crm.test").get().status == 200
    assert company.upstream.last.header("Authorization") == basic("bot", value)


def test_a_refused_secret_keeps_what_was_typed(tab, company, value):
    choose(tab, "github")
    expect(tab.dialog.get_by_label("Name")).to_have_value("github-2")
    tab.fill({"Name": "stripe", "Value": value})
    tab.press("Add secret")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("stripe")
    tab.fill({"Name": "second"})
    tab.confirm("Add secret")
    assert company.call(company.locum.issue("second"), "GET", GITHUB, "/user") == 200
    assert company.upstream.last.header("Authorization") == f"Bearer {value}"


@pytest.mark.parametrize(
    ("preset", "hidden", "plain"),
    [
        ("datadog", ["Value of api_key", "Value of app_key"], {}),
        ("aws", ["Secret access key"], {"Access key ID": "AKIAIOSFODNN7EXAMPLE"}),
        ("azure-openai", ["Value"], {"Hosts": "acme.azure.test"}),
    ],
)
def test_a_preset_asks_for_what_it_needs(tab, company, value, preset, hidden, plain):
    choose(tab, preset)
    tab.fill({**dict.fromkeys(hidden, value), **plain})
    tab.confirm("Add secret")
    assert company.locum.api("GET", f"/v1/secrets/{preset}")["preset"] == preset


def test_a_key_is_taken_from_a_file_of_a_sane_size(tab, company):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    company.locum.leaks.add(pem)
    choose(tab, "github-app")
    tab.fill({"App ID": "123456"})
    file = tab.dialog.get_by_label("Key file")
    file.set_input_files({"name": "film.mp4", "mimeType": "video/mp4", "buffer": bytes(70_000)})
    tab.press("Add secret")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("film.mp4 is over 64")
    saved = b"\xef\xbb\xbf" + pem.replace(b"\n", b"\r\n")
    file.set_input_files({"name": "app.pem", "mimeType": "text/plain", "buffer": saved})
    tab.confirm("Add secret")
    expect(tab.main).to_contain_text("app_id=123456")


def test_a_login_is_left_to_the_terminal(tab):
    choose(tab, "codex")
    expect(tab.dialog).to_contain_text("locum secret add codex --preset codex")


def test_rotation_reaches_a_running_agent_and_removal_names_its_scopes(tab, company, value):
    tab.visit("secrets/stripe")
    tab.press("Rotate")
    tab.fill({"Value": value})
    tab.confirm("Rotate")
    expect(tab.main).to_contain_text("2, saved")
    assert company.call(company.support, "GET", STRIPE, "/v1/charges/1") == 200
    assert company.upstream.last.header("Authorization") == f"Bearer {value}"

    company.locum.add_secret("old", "old.test")
    company.locum.add_scope("old-reports", secret="old", allow=["old.test/reports"])
    tab.visit("secrets/old")
    tab.press("Remove")
    expect(tab.dialog).to_contain_text("old-reports")
    tab.confirm("Remove secret")
    expect(tab.rows("Secrets").filter(has_text="old.test")).to_have_count(0)
    assert company.locum.call("GET", "/v1/secrets/old").status == 404


def test_a_scope_is_added_tried_and_removed(tab, company):
    tab.visit("scopes")
    tab.press("Add a scope")
    rules = {
        "Allow": f"GET {GITHUB}/repos/**\nPOST {GITHUB}/graphql graphql.operation=query",
        "Hold for approval": f"PATCH {GITHUB}/repos/**",
        "Deny": "elsewhere.test",
    }
    tab.fill({"Name": "triage:all", "Secret": "github", **rules})
    tab.dialog.get_by_text("Limits on each token").click()
    tab.fill({"Longest lease": "90", "Most requests": "50", "Rate": "10/s"})
    tab.press("Add scope")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("“Longest lease” needs a number and")
    tab.fill({"Longest lease": "1h 30 min"})
    tab.press("Add scope")
    expect(tab.dialog.get_by_role("alert")).to_contain_text("elsewhere.test")
    tab.fill({"Deny": f"{GITHUB}/repos/acme/payroll/**"})
    tab.confirm("Add scope")
    scope = company.locum.api("GET", "/v1/scopes/triage:all")
    assert (scope["max_ttl_seconds"], scope["max_uses"], scope["rate"]) == (5400, 50, "10/s")

    verdict, calls = tab.main.get_by_role("status"), len(company.upstream.requests)
    tab.main.get_by_text("With a body").click()
    for method, path, body, *words in [
        ("GET", "/repos/a/b", "", "Allowed", "secret github", f"GET {GITHUB}/repos/**"),
        ("PATCH", "/repos/a/b", "", "Held for approval"),
        ("GET", "/repos/acme/payroll/x", "", "Refused", "payroll/**"),
        ("POST", "/graphql", '{"query": "{ viewer { id } }"}', "Allowed"),
        ("POST", "/graphql", '{"query": "mutation { x }"}', "Refused"),
    ]:
        tab.fill({"Method": method, "URL": GITHUB + path, "JSON body": body}, tab.main)
        expect(verdict).to_be_empty()
        tab.press("Try")
        for text in words:
            expect(verdict).to_contain_text(text)
    assert len(company.upstream.requests) == calls

    tab.press("Remove")
    tab.confirm("Remove scope")
    assert company.locum.call("GET", "/v1/scopes/triage:all").status == 404


def test_a_scope_is_made_from_a_template(tab, company):
    tab.visit("scopes")
    tab.press("Add a scope")
    tab.fill({"Name": "docs", "Secret": "github", "Rules": "preset", "repo": "acme/docs"})
    expect(tab.dialog).to_contain_text("Rules cannot hold GraphQL")
    tab.confirm("Add scope")
    expect(tab.main).to_contain_text(f"{GITHUB}/repos/acme/docs/**")


def test_an_edit_changes_only_what_was_touched_and_overwrites_nobody(tab, company):
    route = "/v1/scopes/anthropic"
    tab.visit("scopes/anthropic")
    company.locum.api("PATCH", route, {"max_uses": 7})
    for refused in (True, False):
        tab.press("Edit")
        tab.fill({"Deny": "api.anthropic.com/v1/files/**"})
        if refused:
            tab.press("Save")
            expect(tab.dialog.get_by_role("alert")).to_contain_text("version")
            tab.confirm("Cancel")
            expect(tab.main).to_contain_text("2, saved")
    tab.confirm("Save")
    expect(tab.main).to_contain_text("3, saved")
    scope = company.locum.api("GET", route)
    assert (scope["deny"], scope["max_uses"]) == (["api.anthropic.com/v1/files/**"], 7)
    assert scope["automatic"]


def shown_key(tab):
    expect(tab.dialog).to_contain_text("Copy it now")
    key = tab.dialog.locator(".copyable code").inner_text()
    tab.confirm("Close")
    assert key not in tab.page.content()
    return key


def test_an_identity_from_its_first_key_to_its_removal(tab, company):
    def whoami(key):
        return company.locum.call("GET", "/v1/whoami", key=key)

    tab.visit("identities")
    tab.press("Add an identity")
    tab.fill({"Name": "deployer", "Key expires in": "30 d"})
    tab.dialog.get_by_label("shop", exact=True).check()
    tab.confirm("Add identity")
    first = shown_key(tab)
    assert whoami(first).json()["scopes"] == ["shop"]
    expect(tab.rows("Identities").filter(has_text="deployer")).to_contain_text("in 30 d")

    tab.follow("deployer")
    tab.press("Edit")
    tab.dialog.get_by_label("shop", exact=True).uncheck()
    tab.dialog.get_by_label("refunds").check()
    tab.confirm("Save")
    expect(tab.main).to_contain_text("refunds")
    assert whoami(first).json()["scopes"] == ["refunds"]

    tab.press("New key")
    tab.confirm("Make a new key")
    second = shown_key(tab)
    assert (whoami(first).status, whoami(second).status) == (401, 200)
    for verb, status in (("Disable", 401), ("Enable", 200), ("Remove", 401)):
        tab.press(verb)
        tab.confirm(f"{verb} identity")
        assert whoami(second).status == status


def test_an_admin_ends_a_session_but_cannot_lock_themself_out(tab, console):
    other = console("approver")
    tab.visit("identities")
    tab.rows("Sessions").filter(has_text="on-call").get_by_role("button").click()
    expect(tab.rows("Sessions").filter(has_text="on-call")).to_have_count(0)
    other.page.reload()
    expect(other.main.get_by_role("heading", level=1)).to_have_text("Sign in")
    expect(tab.visit("identities/platform")).to_contain_text("This is you")
    expect(tab.main.locator("button.button")).to_have_count(0)


def test_an_unopened_link_is_not_shown_as_a_sign_in_and_can_be_ended(tab, company):
    code = company.locum.cli_json("console", "--no-browser")["url"].partition("#code=")[2]
    tab.visit("identities")
    expect(tab.rows("Sessions").filter(has_text="local:")).to_contain_text("Link not yet opened")
    tab.press("End link")
    expect(tab.rows("Sessions").filter(has_text="local:")).to_have_count(0)
    assert company.locum.call("POST", "/v1/sessions", key=code).status == 401


def test_a_key_is_shown_and_copied_though_its_dialog_was_left(console, company):
    tab = console("admin", permissions=["clipboard-read", "clipboard-write"])
    tab.visit("identities")
    tab.press("Add an identity")
    tab.fill({"Name": "impatient"})
    with tab.delaying("/v1/identities") as arrived:
        tab.press("Add identity")
        arrived()
        tab.page.go_back()
        expect(tab.page.locator("dialog")).to_have_count(0)
        tab.settle()
    expect(tab.dialog).to_contain_text("Copy it now")
    tab.press("Copy")
    expect(tab.dialog).to_contain_text("Copied")
    key = tab.page.evaluate("navigator.clipboard.readText()")
    assert company.locum.api("GET", "/v1/whoami", key=key)["name"] == "impatient"


def test_rows_edited_outside_locum_are_named_and_the_rest_still_listed(locum, open_tab):
    for name in ("good", "edited"):
        locum.add_scope(name, allow=["api.test"])
        add_identity(locum, name, "auditor")
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as store, store:
        for table in ("scopes", "identities"):
            store.execute(f"UPDATE {table} SET mac = zeroblob(32) WHERE name = 'edited'")
    tab = open_tab(locum).follow_link()
    for route, kind in (("scopes", "scope"), ("identities", "identity")):
        expect(tab.visit(route)).to_contain_text(f"locum {kind} remove edited")
        expect(tab.rows(route.title())).to_contain_text(["good"])
