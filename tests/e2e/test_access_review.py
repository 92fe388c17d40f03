"""`locum audit report`: who could obtain what in a period, and what they did with it."""

import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlencode

import pytest
from contract import add_identity, checked, refused
from harness import Token, fresh_secret, wait_until
from harness.clock import Clock
from harness.issuer import Issuer
from harness.stand_in import StandIn, batch_of, enrol
from test_agent_api import ok

DAY = 24 * 3600
COUNTS = ("issued", "carried_over", "allowed", "refused")


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def rows(items, *keys):
    items = items["items"] if isinstance(items, dict) else items
    return [tuple(item[key] for key in keys) for item in items]


def unused(report):
    return set(rows(report["unused"], "kind", "identity", "scope", "rule"))


class Firm:
    """The secret `api`, and its scopes `read` and `write`."""

    def __init__(self, locum, faked=False):
        self.locum = checked(locum)
        locum.mock("api.test")
        locum.configure("approvals.wait", "0s")
        self.clock = Clock(locum, FAKETIME_DONT_FAKE_MONOTONIC="1") if faked else None
        locum.add_secret("api", "api.test")
        locum.add_scope("read", secret="api", allow=["GET api.test/a", "GET api.test/b"])
        locum.add_scope("write", secret="api", allow=["POST api.test"])

    def agent(self, name, *scopes, **keys):
        return add_identity(self.locum, name, "agent", scopes=scopes, **keys)

    def issue(self, key, *scopes, **keys):
        return Token(self.locum.api("POST", "/v1/tokens", {"scopes": scopes, **keys}, key=key))

    def send(self, token, path, method="GET", host="api.test"):
        """Returns once the request is in the log."""
        before = len(self.locum.audit(type="request"))
        response = self.locum.dial(token, host, "base").request(
            method, path, {"Authorization": f"Bearer {token.string}"}
        )
        wait_until(lambda: len(self.locum.audit(type="request")) > before, "the request's record")
        return response

    def mark(self):
        """A time after all that has happened, and before all that will."""
        now = self.clock.now if self.clock else time.time
        mark = now() + 0.002
        wait_until(lambda: now() > mark + 0.002, "the clock to move")
        return stamp(mark)

    def days_pass(self, days):
        self.clock.jump(days * DAY)
        return self.mark()

    def report(self, **query):
        return self.locum.api("GET", "/v1/audit/report?" + urlencode(query))

    def edit(self, kind, name, **keys):
        return self.locum.api("PATCH", f"/v1/{kind}/{name}", keys)


@pytest.fixture
def firm(locum):
    return Firm(locum)


def test_a_quarter_is_reviewed_as_it_was_then(locum):
    firm = Firm(locum, faked=True)
    ci = firm.agent("ci", "read", "write", reason="ticket 7")
    firm.agent("gone", "read")
    firm.agent("temp", "read", expires_in_seconds=15 * DAY)
    firm.agent("lapsed", "read", expires_in_seconds=DAY)
    locum.add_secret("fresh", "api.test")
    firm.send(firm.issue(ci, "write", subject="early"), "/x", "POST")
    locum.api("DELETE", "/v1/identities/gone")

    since = firm.days_pass(10)
    token = firm.issue(ci, "read", subject="nightly", reason="build 1")
    assert firm.send(token, "/a").status == 200
    firm.days_pass(20)
    edited = firm.edit("scopes", "read", allow=["GET api.test/a", "GET api.test/c"], reason="v2")
    token = firm.issue(ci, "read", subject="nightly", reason="build 2")
    assert [firm.send(token, path).status for path in ("/a", "/a", "/b")] == [200, 200, 403]
    firm.days_pass(30)
    locum.api("POST", "/v1/secrets/fresh/rotate", {"value": fresh_secret()})
    until = firm.days_pass(40)
    then = firm.report(since=since, until=until)

    firm.days_pass(5)
    firm.send(firm.issue(ci, "write", subject="late"), "/x", "POST")
    firm.agent("newcomer", "write")
    locum.api("DELETE", "/v1/identities/ci")
    locum.api("DELETE", "/v1/secrets/api")
    report = firm.report(since=since, until=until)
    assert {**report, "log": None} == {**then, "log": None}

    expiry = locum.api("GET", "/v1/identities/temp")["expires_at"]
    assert rows(report["access"], "identity", "scope", "until", "reason", "tokens", "requests") == [
        ("ci", "read", None, "ticket 7", 2, 3),
        ("ci", "write", None, "ticket 7", 0, 0),
        ("temp", "read", expiry, None, 0, 0),
    ]
    first, second = (version for version in report["scopes"] if version["name"] == "read")
    assert first["definition"]["allow"] == ["GET api.test/a", "GET api.test/b"]
    assert second["definition"] == edited
    assert first["from"] < since < first["until"] == second["from"] < until
    assert rows([first, second], "version", "requests", "reason") == [(1, 1, None), (2, 2, "v2")]
    assert rows(report["tokens"]["groups"], "actor", "subject", "scopes", "reason", *COUNTS) == [
        ("ci", "nightly", ["read"], "build 2", 1, 0, 2, 1),
        ("ci", "nightly", ["read"], "build 1", 1, 0, 1, 0),
    ]
    assert unused(report) == {
        ("grant", "ci", "write", None),
        ("grant", "temp", "read", None),
        ("rule", None, "read", "GET api.test/b"),
        ("rule", None, "read", "GET api.test/c"),
        *(("scope", None, name, None) for name in ("api", "fresh", "write")),
        ("secret", None, None, None),
    }
    ends = dict(rows(report["unused"], "rule", "until"))
    assert (ends["GET api.test/b"], ends["GET api.test/c"]) == (first["until"], None)
    assert report["gaps"] == []

    def overdue(**query):
        found = firm.report(since=since, **query)["rotation"]["overdue"]
        return [(item["secret"], item["age_seconds"] // DAY) for item in found]

    assert overdue(until=until) == [("api", 100)]
    assert overdue(until=until, max_secret_age_seconds=39 * DAY) == [("api", 100), ("fresh", 40)]
    assert overdue(until=until, max_secret_age_seconds=101 * DAY) == []
    assert overdue(until="2999-01-01") == []


def test_a_key_that_expired_and_was_replaced_leaves_a_break(locum):
    firm = Firm(locum, faked=True)
    firm.agent("ci", "read", expires_in_seconds=2 * DAY)
    firm.days_pass(1)
    rotate = ("POST", "/v1/identities/ci/rotate", {"expires_in_seconds": 2 * DAY})
    expiry = locum.api(*rotate)["expires_at"]
    since, until = firm.days_pass(3), firm.days_pass(1)
    locum.api(*rotate)

    first, second = firm.report()["access"]
    assert first["until"] == expiry < until < second["from"] and second["until"] is None
    assert firm.report(since=since, until=until)["access"] == []


def test_a_grant_lasts_through_edits_and_ends_with_its_scope_or_identity(firm, locum):
    firm.agent("ci", "read", "write")
    add_identity(locum, "boss", "admin")
    firm.edit("identities", "ci", max_uses=5)
    locum.api("DELETE", "/v1/scopes/write")
    locum.add_scope("write", secret="api", allow=["api.test"])
    middle = firm.mark()
    firm.edit("identities", "ci", disabled=True)
    firm.mark()
    firm.edit("identities", "ci", disabled=False, reason="back")

    access = firm.report()["access"]
    (removed,) = locum.audit(type="scope.removed")
    _, disabled, enabled = locum.audit(type="identity.edited")
    assert rows(access, "identity", "role", "scope", "until") == [
        ("boss", "admin", None, None),
        ("ci", "agent", "read", disabled["time"]),
        ("ci", "agent", "read", None),
        ("ci", "agent", "write", removed["time"]),
    ]
    assert rows(access[2:3], "from", "seq", "reason") == [(enabled["time"], enabled["seq"], "back")]
    assert "write" not in [grant["scope"] for grant in firm.report(since=middle)["access"]]
    # A period does not have its last instant.
    assert len(firm.report(until=enabled["time"])["access"]) == 3


def test_tokens_from_before_the_period_are_carried_over(firm, locum):
    ci = firm.agent("ci", "read", "write")
    busy = firm.issue(ci, "read", subject="busy")
    firm.issue(ci, "read", "write", subject="idle")
    locum.revoke(firm.issue(ci, "read", subject="ended"))
    firm.send(busy, "/b")
    since = firm.mark()
    firm.send(busy, "/a")
    locum.revoke(busy)

    report = firm.report(since=since)
    assert rows(report["tokens"]["by_subject"], "subject", *COUNTS) == [
        ("busy", 0, 1, 1, 0),
        ("idle", 0, 1, 0, 0),
    ]
    assert rows(report["tokens"]["by_scope"], "scope", *COUNTS) == [
        ("read", 0, 2, 1, 0),
        ("write", 0, 1, 0, 0),
    ]
    assert {("rule", None, "read", "GET api.test/b"), ("grant", "ci", "write", None)} < unused(
        report
    )


def test_a_childs_work_counts_for_the_identity_and_grant_behind_it(firm, locum):
    parent = firm.issue(firm.agent("ci", "read", "write"), "read", "write", subject="lead")
    child = locum.issue("api", parent_id=parent.id, subject="by-admin")
    assert firm.send(child, "/a").status == 200
    own = Token(ok(locum, parent, "POST", "/tokens", {"subject": "helper"}))
    grandchild = Token(ok(locum, own, "POST", "/tokens", {"subject": "helper"}))
    assert firm.send(grandchild, "/b").status == 200

    report = firm.report()
    admin = locum.api("GET", "/v1/whoami")["name"]
    assert set(rows(report["tokens"]["groups"], "actor", "subject", "issued", "allowed")) == {
        ("ci", "lead", 1, 0),
        ("ci", "helper", 2, 1),
        (admin, "by-admin", 1, 1),
    }
    assert rows(report["access"], "scope", "tokens", "requests")[0] == ("read", 1, 2)
    assert unused(report) == set()  # /a passed a rule of `read`, though its record names `api`


def test_refusals_approvals_and_rules_that_were_won(firm, locum):
    rules = ["DELETE api.test/used", "DELETE api.test/denied"]
    locum.add_scope("careful", secret="api", allow=["DELETE api.test"], approve=rules)
    ci, boss = firm.agent("ci", "careful"), add_identity(locum, "boss", "approver")
    token = firm.issue(ci, "careful", subject="bot")
    refused(locum.call("POST", "/v1/tokens", {"scopes": ["write"]}, key=ci), 403, "scope_denied")
    for path, verdict in (("/used", "approve"), ("/denied", "deny")):
        approval = firm.send(token, path, "DELETE").json()["approval_id"]
        locum.api("POST", f"/v1/approvals/{approval}/{verdict}", {}, key=boss)
    assert firm.send(token, "/used", "DELETE").status == 200
    for rule in ("GET api.test/needed", "GET api.test/spare"):
        ask = ok(locum, token, "POST", "/asks", {"rule": rule, "reason": "To work"})
        locum.api("POST", f"/v1/approvals/{ask['id']}/approve", {}, key=boss)
    assert firm.send(token, "/needed").status == 200
    firm.send(token, "/", host="other.test")

    report = firm.report()
    assert rows(report["refusals"]["tokens"], "actor", "scopes", "code", "refused") == [
        ("ci", ["write"], "scope_denied", 1)
    ]
    assert rows(report["refusals"]["requests"], "actor", "subject", "code", "host", "refused") == [
        ("ci", "bot", "approval_required", "api.test", 2),
        (None, None, "token_missing", "other.test", 1),
    ]
    assert set(rows(report["approvals"], "decided_by", "rule", "approved", "denied", "used")) == {
        ("boss", rules[0], 1, 0, 1),
        ("boss", rules[1], 0, 1, 0),
        ("boss", "GET api.test/needed", 1, 0, 0),
        ("boss", "GET api.test/spare", 1, 0, 0),
    }
    assert [row for row in rows(report["unused"], "kind", "token_id", "rule") if row[2]] == [
        ("rule", None, "DELETE api.test"),  # and never an `approve` rule
        ("token_rule", token.id, "GET api.test/spare"),
    ]


def test_counts_agree_with_the_log_and_rows_past_the_limit_are_summed(firm, locum):
    key = add_identity(locum, "boss", "admin")
    for number in range(12):
        token = firm.issue(key, "read", subject=f"job-{number % 5}", reason=f"why-{number % 3}")
        client = locum.client(token)
        for path in ["/a"] * number + ["/no"] * (number % 2):
            client.get(path)
    wait_until(lambda: len(locum.audit(type="request")) == 72, "the records")
    expected = Counter(event["subject"] for event in locum.audit(decision="allow"))

    report, short = firm.report(), firm.report(limit=2)
    whole, cut = report["tokens"]["by_subject"], short["tokens"]["by_subject"]
    assert dict(rows(whole, "subject", "allowed")) == expected and whole["others"] is None
    assert cut["items"] == whole["items"][:2]
    assert cut["others"] == {n: sum(row[n] for row in whole["items"][2:]) for n in COUNTS}
    for tally in short["tokens"].values():
        assert tally["total"] == {"issued": 12, "carried_over": 0, "allowed": 66, "refused": 6}
    assert rows(report["requests"], "actor", "scope", "method", "host", "allowed") == [
        ("boss", "read", "GET", "api.test", 66)
    ]
    assert rows(report["access"], "tokens", "requests") == [(12, 66)]
    assert "Not listed: 6 issued" in locum.cli("audit", "report", "--limit", "2").stdout


def test_a_login_is_a_rotation_and_a_source_is_not_judged(locum):
    issuer = Issuer(locum)
    (locum.work / "value").write_text(fresh_secret())
    (locum.work / "value").chmod(0o600)
    locum.configure("sources.kept", {"hosts": "api.test", "file": str(locum.work / "value")})
    firm = Firm(locum, faked=True)
    issuer.add_secret("login", grant="device_code", logged_in=False)
    firm.days_pass(100)
    assert rows(firm.report()["rotation"]["overdue"], "secret") == [("api",), ("login",)]
    ticket = locum.api("POST", "/v1/secrets/login/login")["ticket"]
    issuer.approve()
    locum.api("POST", "/v1/secrets/login/login/finish", {"ticket": ticket})

    report = firm.report()
    assert rows(report["rotation"]["overdue"], "secret") == [("api",)]
    assert report["rotation"]["external"] == ["kept"]
    assert rows(report["secrets"], "name", "version")[-2:] == [("login", 1), ("login", 2)]


def test_a_restore_is_a_gap_in_the_periods_that_it_touches(firm, locum):
    before = firm.mark()
    firm.agent("kept", "read")
    backup = str(locum.work / "backup")
    locum.api("POST", "/v1/backup", {"path": backup})
    since = firm.mark()
    firm.agent("lost", "write")
    until = firm.mark()
    copy = locum.api("POST", "/v1/restore", {"path": backup})["safety_copy"]
    after = firm.mark()

    report = firm.report(since=since, until=until)
    (gap,) = report["gaps"]
    assert gap["kind"] == "restored" and copy in gap["detail"]
    assert before < gap["from"] < since and until < gap["until"] <= after
    assert rows(report["access"], "identity") == [("kept",)]
    assert firm.report(until=before)["gaps"] == firm.report(since=after)["gaps"] == []
    assert "INCOMPLETE" in locum.cli("audit", "report").stdout.partition("##")[0]


def test_pruning_is_a_gap_and_leaves_later_periods_as_they_were(firm, locum):
    locum.add_scope("old", allow=["api.test"])
    ci = firm.agent("ci", "read", "write", "old")
    firm.agent("gone", "read")
    token = firm.issue(ci, "old", subject="long")
    firm.mark()
    firm.edit("scopes", "read", allow=["GET api.test/a"])
    locum.api("DELETE", "/v1/scopes/write")
    locum.add_scope("write", secret="api", allow=["api.test"])
    locum.api("DELETE", "/v1/identities/gone")
    cut = firm.mark()
    firm.send(firm.issue(ci, "read"), "/a")
    assert firm.send(token, "/a").status == 403
    locum.api("DELETE", "/v1/scopes/read")
    until = firm.mark()
    whole = firm.report(since=cut, until=until)

    assert locum.api("POST", "/v1/audit/prune", {"before": cut})["events"] > 0
    pruned = firm.report(since=cut, until=until)
    assert pruned["log"]["first_seq"] > whole["log"]["first_seq"] == 1
    assert {**pruned, "log": None} == {**whole, "log": None}
    assert rows(pruned["access"], "identity", "scope") == [("ci", "old"), ("ci", "read")]
    (gap,) = firm.report()["gaps"]
    assert (gap["kind"], gap["from"]) == ("pruned", None) and gap["until"] <= cut
    assert firm.report(since=gap["until"])["gaps"] == []


def test_a_late_record_of_a_pruned_token_is_no_sign_of_damage(locum):
    key = enrol(locum)
    firm = Firm(locum)
    injector = StandIn(locum, key)
    token = locum.issue("read")
    while_live = time.time()
    locum.revoke(token)
    assert locum.api("POST", "/v1/audit/prune", {"before": firm.mark()})["tokens"] == 1

    def gaps_after(number, seconds, code=""):
        batch = batch_of(number, "/a", int(seconds * 1000), token.id, code)
        assert injector.post("records?spool=a", batch)[0] == 200
        return [gap["kind"] for gap in firm.report()["gaps"]]

    assert gaps_after(1, while_live) == ["pruned"]
    assert gaps_after(2, time.time(), "token_revoked") == ["pruned"]
    assert rows(firm.report()["tokens"]["by_actor"], "actor", *COUNTS) == [(None, 0, 0, 1, 1)]
    assert gaps_after(3, time.time()) == ["pruned", "unreadable_tokens"]


def test_tampering_is_a_gap(firm, locum):
    token = locum.issue("read", subject="hidden")
    firm.send(token, "/a")
    locum.stop()
    with closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        db.execute("DELETE FROM tokens")
        db.execute("DELETE FROM audit_head")
    locum.start().add_scope("next", allow=["api.test"])

    report = firm.report()
    assert rows(report["gaps"], "kind") == [("unreadable_tokens",), ("broken",)]
    assert token.id in report["gaps"][0]["detail"]
    assert rows(report["tokens"]["by_actor"], "actor", "issued", "allowed") == [(None, 1, 1)]


def test_a_log_that_lost_its_start_is_never_called_whole(firm, locum):
    since = firm.mark()
    locum.stop()
    with closing(sqlite3.connect(locum.home / "data/store.db")) as db, db:
        db.execute("DELETE FROM audit_blocks WHERE first_seq <= 2")

    assert rows(firm.report(since=since)["gaps"], "kind") == [("broken",)]


def test_a_rule_with_escapes_is_known_to_be_used(firm, locum):
    used, spare = (f"POST api.test json.name={value}" for value in ('a"b', 'c"d'))
    locum.add_scope("quoted", secret="api", allow=[used, spare])
    client = locum.client(locum.issue("quoted"))
    headers = {"Content-Type": "application/json"}
    assert client.request("POST", "/", headers, rb'{"name": "a\"b"}').status == 200
    wait_until(lambda: locum.audit(type="request"), "the request's record")

    assert [item["rule"] for item in firm.report()["unused"] if item["rule"]] == [spare]


def test_the_text_is_readable_and_inert(firm, locum):
    ci = firm.agent("ci", "read", "write", reason="ticket 7")
    firm.send(firm.issue(ci, "read", subject="a\u202eb", reason='say "hi" \\ <b>'), "/a")
    locum.call("POST", "/v1/tokens", {"scopes": ["\x1b[2J"], "subject": "\x9b\x00\n"}, key=ci)

    text = locum.cli("audit", "report", "--since", "1h").stdout
    assert all(line.isprintable() for line in text.split("\n"))
    lines = [" ".join(line.split()) for line in text.splitlines()]
    for line in (
        "Tokens 1 issued, 0 carried over",
        "Refusals 0 of requests, 1 of tokens",
        "1 ci read GET api.test",
        "Allow GET api.test/a",
    ):
        assert line in lines
    for end in (": ticket 7", "ci may obtain write", "read allows GET api.test/b", '"hi" \\ <b>'):
        assert any(line.endswith(end) for line in lines)
    assert "INCOMPLETE" not in text
    report = locum.cli_json("audit", "report")
    assert rows(report["tokens"]["by_subject"], "subject") == [("a\u202eb",)]
    assert rows(report["refusals"]["tokens"], "actor") == [("ci",)]


def test_an_empty_log_and_bad_periods(locum):
    assert "None." in checked(locum).cli("audit", "report").stdout
    assert locum.api("GET", "/v1/audit/report?until=2001-01-01")["access"] == []
    for query, words in {
        "since=2020-01-01&until=2020-01-01": "not before 'until'",
        "since=2999-01-01": "present time",
        "since=yesterday": "since",
        "limit=10001": "from 1 to 10000",
        "max_secret_age_seconds=0": "max_secret_age_seconds",
        "subject=bot": "subject",
    }.items():
        refused(locum.call("GET", f"/v1/audit/report?{query}"), 400, "invalid_request", words)
