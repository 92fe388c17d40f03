"""The store's own chain: checkpoints, breaks, and pruning that keeps the proof."""

import contextlib
import json
import shutil
import sqlite3
import time

import independent_checker as independent
import pytest
from contract import checked, failed_start, refused
from harness import wait_until
from harness.clock import Clock

DAY = 24 * 60 * 60


@pytest.fixture
def locum(locum):
    return checked(locum)


def edit_store(locum, statement):
    locum.stop()
    with contextlib.closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        assert db.execute(statement).rowcount > 0
    locum.start()


def chain(locum):
    return locum.api("GET", "/v1/audit/chain")


def export(locum, *flags):
    return locum.cli("audit", "export", *flags).stdout


def verify_export(locum, text, *flags):
    key = chain(locum)["public_key"]
    return locum.cli_json("audit", "verify", "-", "--key", key, *flags, input=text, check=False)


def add_later_scope(locum, name):
    """Returns the time of its event, which is later than that of any before it."""
    earlier = time.time()
    wait_until(lambda: time.time() > earlier + 0.002, "the next millisecond")
    locum.add_scope(name, allow=["api.test"])
    return locum.audit()[-1]["time"]


def test_pruning_keeps_the_proof_and_an_archive_joins_on(locum):
    locum.add_secret("s", "api.test")
    token = locum.issue("s")
    old = len(locum.audit())
    (locum.work / "early").write_text(locum.cli("audit", "checkpoint").stdout)
    cut = add_later_scope(locum, "kept")

    plan = locum.cli("audit", "prune", "--before", cut, "--dry-run").stdout
    assert f"Would prune events 1 to {old}" in plan and f"--to-seq {old}" in plan
    assert len(locum.audit()) == old + 1
    archive = export(locum, "--to-seq", str(old))
    done = locum.cli_json("audit", "prune", "--before", cut, "--reason", "policy")
    assert done == {
        "events": old,
        "tokens": 0,
        "first_seq": old + 1,
        "before": cut,
        "dry_run": False,
    }

    locum.restart()
    kept, pruned = locum.audit()
    state = chain(locum)
    assert (kept["scope"], pruned["type"], pruned["reason"]) == ("kept", "audit.pruned", "policy")
    assert independent.check(archive.encode(), state["public_key"]) == tuple(
        pruned[key] for key in ("from_seq", "to_seq", "hash")
    )
    assert (state["first_seq"], state["oldest_time"]) == (old + 1, cut)
    assert state["pruned_until"] == pruned["until"] < cut
    assert locum.cli_json("audit", "verify", "--checkpoint", "early")["events"] == 2
    assert independent.check(export(locum).encode(), state["public_key"])[:2] == (old + 1, old + 2)
    assert verify_export(locum, archive + export(locum))["events"] == old + 2

    assert locum.audit(token_id=token.id) == []
    locum.revoke(token)
    refused(locum.call("GET", "/v1/audit/export?from_seq=1"), 409, "conflict", "was pruned")
    assert "Nothing to prune" in locum.cli("audit", "prune", "--before", cut).stdout

    locum.cli("audit", "prune", "--before", add_later_scope(locum, "last"))
    stale = locum.cli("audit", "verify", "--checkpoint", "early", check=False)
    assert stale.returncode == 1 and "a later checkpoint" in stale.stderr


def test_a_long_log_is_pruned_in_several_commits(make_locum):
    locum = make_locum()  # checking each answer against the description would be slow
    locum.add_scope("s", allow=["api.test"])
    for _ in range(520):
        locum.issue("s")
    done = locum.cli_json("audit", "prune", "--before", add_later_scope(locum, "kept"))
    assert (done["events"], done["first_seq"]) == (522, 523)
    assert [event["type"] for event in locum.audit()] == ["scope.added"] + ["audit.pruned"] * 2


def test_ended_tokens_go_in_one_call_whatever_the_limit(make_locum):
    locum = make_locum()
    locum.add_scope("s", allow=["api.test"])
    for _ in range(130):  # more than one commit removes
        locum.issue("s")
    locum.api("POST", "/v1/revoke", {"all": True})
    body = {"before": add_later_scope(locum, "kept"), "limit": 1}
    done = locum.api("POST", "/v1/audit/prune", body)
    assert (done["tokens"], done["more"]) == (130, False)

    locum.revoke(locum.issue("s"))
    said = locum.cli("audit", "prune", "--before", add_later_scope(locum, "last")).stdout
    assert "Removed 1 token that had ended." in said


def test_retention_prunes_by_itself_and_is_a_floor(locum):
    locum.configure("audit.retention", "30d")
    clock = Clock(locum)
    locum.add_scope("old", allow=["api.test"])
    clock.jump(20 * DAY)
    locum.add_scope("recent", allow=["api.test"])
    today = time.strftime("%Y-%m-%d", time.gmtime(clock.now()))
    refused(locum.call("POST", "/v1/audit/prune", {"before": today}), 409, "conflict", "30d")
    assert locum.api("POST", "/v1/audit/prune")["events"] == 0

    clock.jump(11 * DAY)
    wait_until(lambda: chain(locum)["first_seq"] == 3, "pruning")
    locum.restart()  # on the true clock, which the injector's timers need
    recent, pruned = locum.audit()
    assert (recent["scope"], pruned["actor"]) == ("recent", "locum")
    assert chain(locum)["retention_seconds"] == 30 * DAY
    assert locum.api("POST", "/v1/audit/verify")["ok"]


def test_nothing_is_pruned_by_mistake(locum):
    locum.configure("audit.retention", 30)
    assert "retention" in failed_start(locum)
    locum.configure("audit.retention", None)
    for body, words in [({}, "how much"), ({"before": "2999-01-01"}, "future")]:
        refused(locum.call("POST", "/v1/audit/prune", body), 400, "invalid_request", words)


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE audit_blocks SET lines = CAST(replace(lines, '\"two', '\"TWO') AS BLOB)",
        "DELETE FROM audit_blocks WHERE first_seq = 3",
    ],
)
def test_a_break_shows_in_an_export_and_is_never_pruned(locum, statement):
    for name in ("one", "two", "three"):
        locum.add_scope(name, allow=["api.test"])
    edit_store(locum, statement)
    assert verify_export(locum, export(locum))["first_bad_seq"] == 3
    assert not verify_export(locum, export(locum, "--from-seq", "3"))["ok"]

    cut = add_later_scope(locum, "four")
    refused(locum.call("POST", "/v1/audit/prune", {"before": cut}), 500, "store_damaged", "event 3")
    assert chain(locum)["first_seq"] == 3
    assert locum.api("POST", "/v1/audit/verify")["first_bad_seq"] == 3


def test_a_cut_store_gets_no_checkpoint_and_no_whole_export(locum):
    for name in ("one", "two"):
        locum.add_scope(name, allow=["api.test"])
    assert chain(locum)["head_intact"]
    edit_store(locum, "DELETE FROM audit_blocks WHERE first_seq = 3")
    assert verify_export(locum, export(locum))["first_bad_seq"] == 3
    edit_store(locum, "DELETE FROM audit_head")
    assert not chain(locum)["head_intact"]
    refused(locum.call("GET", "/v1/audit/checkpoint"), 500, "store_damaged")
    assert verify_export(locum, export(locum))["first_bad_seq"] == 3

    locum.add_scope("three", allow=["api.test"])
    assert "records that the head" in verify_export(locum, export(locum))["problem"]


def test_a_checkpoint_catches_a_store_that_was_put_back(locum, sqlite_only):
    store, copy = locum.home / "data/store.db", locum.work / "copy"
    locum.api("POST", "/v1/backup", {"path": str(copy)})
    locum.add_scope("incriminating", allow=["api.test"])
    checkpoint = locum.api("GET", "/v1/audit/checkpoint")
    (locum.work / "held").write_text(json.dumps(checkpoint))
    locum.stop()
    shutil.copy(copy, store)
    locum.start()

    def problems():
        return [
            locum.cli_json("audit", "verify", "--checkpoint", "held", check=False)["problem"],
            verify_export(locum, export(locum), "--checkpoint", "held")["problem"],
        ]

    assert locum.cli_json("audit", "verify")["ok"]
    assert all("the tail was cut" in problem for problem in problems())
    for name in ("one", "two", "three"):
        locum.add_scope(name, allow=["api.test"])
    expected = f"event {checkpoint['seq']} is not the checkpoint's"
    assert all(problem.startswith(expected) for problem in problems())


def test_a_check_in_parts_agrees_with_a_whole_one(locum):
    for name in "abc":
        locum.add_secret(name, "api.test")
    parts = [locum.api("POST", "/v1/audit/verify", {"limit": 2})]
    while parts[-1]["next"]:
        parts += [locum.api("POST", "/v1/audit/verify", {"limit": 2, "cursor": parts[-1]["next"]})]
    assert [part["last_seq"] for part in parts] == [3, 5, 7]
    assert parts[-1] == locum.api("POST", "/v1/audit/verify")
    refused(locum.call("POST", "/v1/audit/verify", {"cursor": "2"}), 409, "conflict")
