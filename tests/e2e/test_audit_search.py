"""Searching the audit log, following it, and counting its requests."""

import json
import signal
import subprocess
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from datetime import datetime
from urllib.parse import urlencode

import pytest
from contract import SPEC, add_identity, checked, refused
from harness import TIMEOUT, wait_until

MAX_WAITING = 64


@pytest.fixture(scope="module")
def shared(module_locum):
    module_locum.mock("api.test")
    checked(module_locum).add_scope("web", allow=["GET api.test"])
    return module_locum


def tail(locum, key=None, **query):
    return locum.call("GET", f"/v1/audit/tail?{urlencode(query)}", key=key)


def end_of_log(locum):
    return tail(locum, limit=1).json()["next"]


def subjects(events):
    return [event["subject"] for event in events]


def get(locum, token, path, method="GET"):
    locum.client(token).request(method, path)
    wait_until(
        lambda: any(e["path"] == path for e in locum.events(type="request", token_id=token.id)),
        f"the record of {path}",
    )


def test_a_family_is_a_token_and_its_descendants(shared):
    root = shared.issue("web", subject="root")
    child = shared.issue("web", parent_id=root.id, subject="child")
    sibling = shared.issue("web", parent_id=root.id, subject="sibling")
    grandchild = shared.issue("web", parent_id=child.id, subject="grandchild")
    stranger = shared.issue("web", subject=root.id)
    for token in (grandchild, stranger, root, sibling, child):
        get(shared, token, "/")
    shared.revoke(root)

    whole = shared.audit(family=root.id, type="request", limit=1)
    assert subjects(whole) == ["grandchild", "root", "sibling", "child"]
    branch = shared.cli_lines("audit", "list", "--family", child.id, "--type", "token.*")
    assert sorted((event["type"], event["token_id"]) for event in branch) == sorted(
        (kind, token.id)
        for kind in ("token.issued", "token.revoked")
        for token in (child, grandchild)
    )


def test_an_actor_is_not_a_claimed_subject(shared):
    key = add_identity(shared, "ci", "agent", scopes=["web"])
    own = shared.api("POST", "/v1/tokens", {"scopes": ["web"], "subject": "job"}, key=key)
    shared.call("POST", "/v1/tokens", {"scopes": ["other"]}, key=key)
    shared.issue("web", subject="ci")
    found = shared.cli_lines("audit", "list", "--actor", "ci")
    assert [event["type"] for event in found] == ["token.issued", "token.denied"]
    assert found[0]["token_id"] == own["id"]
    assert shared.audit(actor="ci", type="request,token.denied") == found[1:]


def test_a_line_tells_the_story_and_a_subject_cannot_add_to_it(shared):
    parent = shared.issue("web", reason="Fix the build")
    shared.issue("web", parent_id=parent.id, subject='x" reason=approved')
    _, first, second = shared.cli("audit", "list", "--family", parent.id).stdout.splitlines()
    assert first.endswith('  scopes=web reason="Fix the build"')
    assert second.endswith(f'  scopes=web parent_id={parent.id} subject="x\\" reason=approved"')


def test_every_type_of_event_can_be_searched_for(shared):
    types = SPEC["components"]["schemas"]["EventType"]["enum"]
    assert shared.audit(type=",".join(types)) == shared.audit()


@pytest.mark.parametrize(
    ("target", "status", "word"),
    [
        ("?type=token", 400, "token.*"),
        ("?type=", 400, "type"),
        ("?type=request,,token.issued", 400, "type"),
        ("?type=tokens.*", 400, "request, response.*, token.*, approval.*"),
        ("?family=tok_none", 404, "token"),
        ("?since=2026-02-01&until=2026-01-01", 400, "later than"),
        ("/tail?wait=31", 400, "from 0 to 30"),
        ("/tail?cursor=-1", 400, "cursor"),
        ("/tail?cursor=1&family=tok_none", 404, "token"),
        ("/traffic?step=15", 400, "multiple of 10"),
        ("/traffic?step=0", 400, "step"),
        ("/traffic?count=1001", 400, "count"),
        ("/traffic?until=now", 400, "until"),
    ],
)
def test_a_bad_search_is_named(shared, target, status, word):
    response = shared.call("GET", f"/v1/audit{target}")
    assert response.status == status
    assert word in response.json()["message"]


@pytest.mark.parametrize("command", ["list", "tail"])
def test_a_token_string_is_not_searched_for(shared, command):
    token = shared.issue("web")
    result = shared.cli("audit", command, "--family", token.string, check=False)
    assert result.returncode == 1
    assert "not a token's id" in result.stderr and token.string not in result.stderr


def test_a_tail_starts_with_the_latest_and_then_misses_nothing(shared):
    shared.add_scope("tailed", allow=["api.test"])
    for name in "abc":
        shared.issue("tailed", subject=name)
    query = {"scope": "tailed", "type": "token.issued", "limit": 2}
    page = tail(shared, **query).json()
    assert subjects(page["items"]) == ["b", "c"]

    for name in "def":
        shared.issue("tailed", subject=name)
    last = shared.issue("web")
    for wanted in (["d", "e"], ["f"], []):
        page = tail(shared, **query, cursor=page["next"]).json()
        assert subjects(page["items"]) == wanted and not page["rewound"]
    assert int(page["next"]) >= shared.audit(token_id=last.id)[0]["seq"]
    assert subjects(tail(shared, **query, cursor=0).json()["items"]) == ["a", "b"]


def test_a_wait_ends_empty_or_with_the_request_that_matches(shared):
    token, cursor = shared.issue("web"), end_of_log(shared)
    query = {"token_id": token.id, "decision": "deny", "cursor": cursor}
    assert tail(shared, **query, wait=1).json()["items"] == []
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(tail, shared, **query, wait=30)
        shared.client(token).get("/allowed")
        shared.client(token).request("DELETE", "/refused")
        assert [event["path"] for event in waiting.result(TIMEOUT).json()["items"]] == ["/refused"]


def fill_waiting_room(pool, locum, **query):
    """Returns the callers who wait. The one too many shows that all of them do."""
    query = {"cursor": end_of_log(locum), "wait": 30, **query}
    callers = [pool.submit(tail, locum, **query) for _ in range(MAX_WAITING + 1)]
    (turned_away,), waiting = wait(callers, TIMEOUT, FIRST_COMPLETED)
    refused(turned_away.result(), 429, "rate_limited", "waiting")
    return waiting


def test_a_key_that_ends_during_a_wait_sees_nothing_more(shared):
    key = add_identity(shared, "leaver", "auditor")
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        waiting = fill_waiting_room(pool, shared, key=key)
        assert tail(shared).status == 200
        shared.api("PATCH", "/v1/identities/leaver", {"disabled": True})
        for caller in waiting:
            refused(caller.result(TIMEOUT), 401, "unauthenticated")


def test_a_stopping_broker_answers_those_who_wait(locum):
    locum.start()
    with ThreadPoolExecutor(MAX_WAITING + 1) as pool:
        waiting = fill_waiting_room(pool, locum, type="request")
        locum.stop()
        assert all(caller.result(TIMEOUT).json()["items"] == [] for caller in waiting)


def test_a_tail_says_when_a_restore_took_the_log_back(locum):
    checked(locum).add_scope("web", allow=["api.test"])
    backup = str(locum.work / "backup")
    locum.api("POST", "/v1/backup", {"path": backup})
    for _ in range(5):
        locum.issue("web")
    cursor = end_of_log(locum)
    locum.api("POST", "/v1/restore", {"path": backup})
    page = tail(locum, cursor=cursor, wait=30, type="store.*", limit=1).json()
    assert page["rewound"] and int(page["next"]) < int(cursor)
    assert [event["type"] for event in page["items"]] == ["store.restored"]


def test_the_command_follows_across_a_restart(locum):
    locum.add_scope("web", allow=["api.test"])
    for name in ("older", "old"):
        locum.issue("web", subject=name)
    path = locum.work / "tail"
    with path.open("w") as output:
        argv = ["locum", "audit", "tail", "--type", "token.issued", "--last", "1", "--json"]
        process = locum.spawn(*argv, stdout=output, stderr=subprocess.DEVNULL)

    def shows(*names):
        wait_until(lambda: path.read_text().count("\n") >= len(names), f"the tail to show {names}")
        assert subjects(map(json.loads, path.read_text().splitlines())) == list(names)

    shows("old")
    locum.issue("web", subject="new")
    shows("old", "new")
    locum.restart()
    locum.issue("web", subject="newer")
    shows("old", "new", "newer")
    process.send_signal(signal.SIGTERM)
    process.wait(TIMEOUT)


def test_traffic_counts_each_request_in_its_bucket(shared):
    token = shared.issue("web")
    for number, method in enumerate(["GET", "GET", "PUT"]):
        get(shared, token, f"/{number}", method)

    def seconds(item):
        return datetime.fromisoformat(item["time"]).timestamp()

    requests = shared.audit(type="request")
    traffic = shared.api("GET", f"/v1/audit/traffic?step=10&count=100&until={requests[-1]['time']}")
    starts = [seconds(bucket) for bucket in traffic["buckets"]]
    assert starts == [seconds(requests[-1]) // 10 * 10 - 10 * n for n in range(99, -1, -1)]
    for key, decision in (("allowed", "allow"), ("refused", "deny")):
        times = [seconds(event) // 10 * 10 for event in requests if event["decision"] == decision]
        assert [bucket[key] for bucket in traffic["buckets"]] == list(map(times.count, starts))
        assert traffic[key] == len(times) > 0


@pytest.mark.parametrize("until", ["1970-01-01", "9999-12-31T23:59:59Z"])
def test_traffic_at_the_ends_of_time(shared, until):
    traffic = shared.api("GET", f"/v1/audit/traffic?step=31622400&count=1000&until={until}")
    assert traffic["buckets"] and traffic["allowed"] == 0
