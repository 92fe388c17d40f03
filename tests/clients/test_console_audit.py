"""The console's audit pages: search, export, the chain and the access review."""

import contextlib
import csv
import json
import sqlite3
from urllib.parse import parse_qs

import pytest
from browser import expect
from company import GITHUB, REPOSITORY
from harness import bearer

# More than one page of an export.
CALLS = 2500


@pytest.fixture
def tab(console):
    return console("auditor", timezone_id="Asia/Kolkata")


def search(tab, fields):
    tab.fill(fields, tab.main)
    tab.press("Search")
    tab.settle()


def test_filters_narrow_the_search_and_stand_in_the_address(tab, company):
    tab.visit("audit")
    events = tab.rows("Events")
    search(tab, {"Decision": "deny"})
    expect(events).to_contain_text(["payroll", "refs/heads/main"])
    search(tab, {"Subject": "fix-checkout/review"})
    expect(events).to_have_count(1)
    tab.page.reload()
    expect(events).to_contain_text(["payroll"])
    expect(tab.main.get_by_label("Decision")).to_have_value("deny")

    search(tab, {"Type": "token.isued"})
    expect(tab.main.get_by_role("alert")).to_contain_text("Use token.issued")
    search(tab, {"Type": "token.issued"})
    expect(tab.main).to_contain_text("No event matches")

    tab.follow("Clear")
    tab.main.get_by_text("Time, actor, scope").click()
    search(tab, {"Type": "token.*", "Token with its children": company.lead.id})
    expect(events).to_contain_text(["fix-checkout/review", "Fix the failing checkout test"])


def test_times_are_typed_in_the_browsers_zone_and_kept_exact(tab):
    exact = "2020-01-01T00:00:07.250Z"
    tab.visit(f"audit?since={exact}")
    expect(tab.main.get_by_label("Since")).to_have_value("2020-01-01T05:30")
    search(tab, {"Until": "2020-06-01T05:30"})
    expect(tab.main).to_contain_text("No event matches")
    query = parse_qs(tab.page.url.partition("?")[2])
    assert query == {"since": [exact], "until": ["2020-06-01T00:00:00.000Z"]}


def test_the_review_has_rights_use_and_what_was_never_used(tab, company):
    old, new = f"POST {GITHUB}{REPOSITORY}/pulls", f"GET {GITHUB}/search/**"
    allow = [f"GET {GITHUB}{REPOSITORY}/**", new]
    company.locum.api("PATCH", "/v1/scopes/shop", {"allow": allow, "reason": "Read only"})
    tab.visit("audit/review")
    expect(tab.main.get_by_role("definition")).to_have_text(["3", "6", "2", "6", "0"])
    expect(tab.rows("Access").filter(has_text="platform")).to_contain_text("Every scope")
    expect(tab.rows("Unused rights").filter(has_text=new)).to_contain_text("shop")
    expect(tab.rows("Scopes").filter(has_text="Read only")).to_have_count(1)
    expect(tab.rows("Secrets").filter(has_text="stripe")).to_contain_text("api.stripe.com")
    expect(tab.rows("Tokens").filter(has_text="support-triage")).to_contain_text("Morning queue")
    for grouping, text in [("by_actor", "ci"), ("by_scope", "shop"), ("by_reason", "Fix the")]:
        tab.fill({"Group by": grouping}, tab.main)
        expect(tab.rows("Tokens").filter(has_text=text)).to_have_count(1)
    tab.press("Rules of shop, version 1")
    expect(tab.dialog).to_contain_text(old)
    tab.confirm("Close")
    assert json.loads(tab.download("Save as JSON").read_text())["requests"]["total"]["allowed"] == 6

    tab.fill({"Since": "2020-02-01T00:00", "Until": "2020-01-01T00:00"}, tab.main)
    tab.press("Review")
    expect(tab.main.get_by_role("alert")).to_contain_text("until")
    tab.fill({"Until": "2020-03-01T00:00"}, tab.main)
    tab.press("Review")
    expect(tab.main.get_by_role("definition")).to_have_text(["0"] * 5)


def test_a_long_log_is_paged_and_its_export_is_proved_offline(tab, company):
    locum, token = company.locum, company.issue("shop", subject="=busy")
    client = locum.client(token, GITHUB)
    for number in range(CALLS):
        assert client.get(f"/elsewhere/{number}", bearer(token.string)).status == 403
    tab.visit("audit?subject=%3Dbusy&decision=deny")
    expect(tab.rows("Events").first).to_contain_text(f"/elsewhere/{CALLS - 1}")
    tab.follow("Older")
    expect(tab.rows("Events").first).to_contain_text(f"/elsewhere/{CALLS - 51}")
    with tab.download("Export CSV").open(encoding="utf-8-sig", newline="") as file:
        rows = [(row["subject"], row["path"]) for row in csv.DictReader(file)]
    assert rows == [("'=busy", f"/elsewhere/{number}") for number in range(CALLS)]
    expect(tab.main).to_contain_text("It carries no proof")

    tab.follow("Chain")
    checkpoint = tab.download("Save a checkpoint")
    export = tab.download("Export JSON Lines")
    words = tab.main.get_by_text("locum audit verify FILE").inner_text().split()[1:]
    words[words.index("FILE")] = export
    verdict = locum.cli_json(*words, "--checkpoint", checkpoint)
    assert verdict["ok"] and verdict["events"] > CALLS

    # An export that breaks off saves nothing.
    saved = []
    tab.page.on("download", saved.append)
    problem = {"status": 409, "json": {"detail": "the log was pruned meanwhile"}}
    tab.page.route("**/v1/audit/export?*cursor=*", lambda route: route.fulfill(**problem))
    tab.press("Export JSON Lines")
    expect(tab.main.get_by_role("alert")).to_contain_text("pruned meanwhile")
    assert saved == []


def test_verification_takes_a_checkpoint_and_names_an_edited_event(locum, open_tab):
    locum.add_scope("docs", allow=["docs.test"], reason="honest")
    (event,) = locum.audit(type="scope.added")
    checkpoint = locum.api("GET", "/v1/audit/checkpoint")
    tab = open_tab(locum).follow_link()
    status = tab.visit("audit/chain").get_by_role("status").first

    for content, words in [
        (json.dumps(checkpoint).encode("utf-16"), "and the checkpoint"),
        (b"seq,time", "not a checkpoint"),
    ]:
        file = {"name": "checkpoint.json", "mimeType": "text/plain", "buffer": content}
        tab.main.get_by_label("Checkpoint").set_input_files(file)
        tab.press("Verify")
        expect(status).to_contain_text(words)

    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as store, store:
        edit = "CAST(replace(CAST(lines AS TEXT), 'honest', 'forged') AS BLOB)"
        store.execute(f"UPDATE audit_blocks SET lines = {edit}")
    tab.main.get_by_label("Checkpoint").set_input_files([])
    tab.press("Verify")
    expect(status).to_contain_text(f"The proof fails at event {event['seq']}.")


def test_a_review_says_what_is_missing_from_it(locum, open_tab):
    backup = str(locum.work / "backup.db")
    locum.api("POST", "/v1/backup", {"path": backup})
    locum.api("POST", "/v1/restore", {"path": backup})
    tab = open_tab(locum).follow_link()
    expect(tab.visit("audit/review")).to_contain_text("This review is incomplete.")
