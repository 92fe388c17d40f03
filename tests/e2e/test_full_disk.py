"""A disk that is really full, with no load. tests/faults/disk.py fills one under load."""

import contextlib
import errno
from pathlib import Path

import pytest
from harness import BIN

FULL = (503, "store_full")
NO_ROOM = (503, "audit_unavailable")
SMALL_DISK = 'mkdir -p -m 700 "$0" && mount -t tmpfs -o size=8m,mode=700 small "$0" && exec "$@"'
UNSHARE = ("unshare", "--map-root-user", "--mount", "sh", "-c")


@pytest.fixture
def small(own_site, sqlite_only):
    """The daemon alone sees its data folder as a small disk."""
    locum = own_site.locum
    if locum.run(*UNSHARE, "true", check=False).returncode != 0:
        pytest.skip("it needs a mount namespace")
    locum.start(*UNSHARE, SMALL_DISK, str(locum.home / "data"))
    assert locum.client(own_site.start()).get().status == 200  # the spool takes its first room
    return own_site


@contextlib.contextmanager
def full(locum):
    """Also uses up the room that the store's files have."""
    ballast = Path(f"/proc/{locum.pids[0]}/root{locum.home}/data/ballast")
    with pytest.raises(OSError) as refusal:
        ballast.write_bytes(bytes(8 << 20))
    assert refusal.value.errno == errno.ENOSPC
    assert "disk is full" in locum.status()["problem"]
    answers = (locum.call("POST", "/v1/tokens", {"scopes": ["api"]}) for _ in range(1000))
    assert any(answer.refusal == FULL for answer in answers)
    yield
    ballast.unlink()
    locum.wait_healthy()


def test_changes_are_refused_and_health_says_why_until_there_is_room(small):
    locum = small.locum
    with full(locum):
        result = locum.cli("token", "issue", "--scope", "api", check=False)
        assert "disk is full, so nothing was changed" in result.stderr
        assert "Free some space" in result.stderr
        ready = locum.call("GET", "/readyz", tcp=True)
        assert ready.status == 503 and "disk is full" in ready.text
    assert locum.call("GET", "/readyz", tcp=True).status == 200
    locum.issue("api")
    locum.cli("audit", "verify")


def test_revocations_have_room_kept_and_say_when_it_is_gone(small):
    locum = small.locum
    tokens = [locum.issue("api") for _ in range(30)]
    with full(locum):
        answers = [locum.call("POST", f"/v1/tokens/{token.id}/revoke", {}) for token in tokens]
        assert [answer.status for answer in answers[:5]] == [200] * 5
        assert locum.client(tokens[0]).get().refusal == (401, "token_revoked")
        assert answers[-1].refusal == FULL
        assert "nothing was revoked" in answers[-1].json()["detail"]
        assert locum.client(tokens[-1]).get().status == 200
    locum.revoke(tokens[-1])


def test_agents_and_runs_that_end_leave_room_for_an_admin(small):
    locum = small.locum
    agent = {"name": "bot", "role": "agent", "scopes": ["api"]}
    key, wish = locum.api("POST", "/v1/identities", agent)["key"], {"scopes": ["api"]}
    owned = [locum.api("POST", "/v1/tokens", wish, key=key)["id"] for _ in range(20)]
    runs = [locum.api("POST", "/v1/runs", {**wish, "command": ["x"]})["id"] for _ in range(20)]
    leaked = locum.issue("api")
    with full(locum):
        answers = [locum.call("POST", f"/v1/tokens/{one}/revoke", {}, key=key) for one in owned]
        assert answers[0].status == 200
        assert "An admin's" in next(a for a in answers if a.refusal == FULL).json()["hint"]
        assert FULL in [locum.call("POST", f"/v1/runs/{run}/end", {}).refusal for run in runs]
        locum.revoke(leaked)
        assert locum.client(leaked).get().refusal == (401, "token_revoked")


def test_a_key_or_a_session_can_be_ended_though_it_holds_no_token(small):
    locum = small.locum
    key = locum.api("POST", "/v1/identities", {"name": "boss", "role": "admin"})["key"]
    session = locum.api("POST", "/v1/sessions")
    with full(locum):
        locum.api("PATCH", "/v1/identities/boss", {"disabled": True})
        locum.api("DELETE", f"/v1/sessions/{session['id']}")
        for ended in (key, session["key"]):
            assert locum.call("GET", "/v1/whoami", key=ended).status == 401


def test_one_call_revokes_hundreds_of_tokens(small):
    locum = small.locum
    tokens = [locum.issue("api") for _ in range(200)]
    with full(locum):
        assert locum.api("POST", "/v1/revoke", {"all": True})["revoked"] >= len(tokens)
        assert locum.client(tokens[-1]).get().refusal == (401, "token_revoked")


def test_a_request_that_the_broker_cannot_record_names_the_disk(small):
    locum = small.locum
    locum.add_scope("careful", secret="api", approve=["api.test"])
    held, budgeted = locum.issue("careful"), locum.issue("api", uses=9999)
    with full(locum):
        client = locum.client(budgeted)
        refusals = [next(r for r in (client.get() for _ in range(1000)) if r.status != 200)]
        refusals.append(locum.client(held).get())
        for response in refusals:
            assert response.refusal == NO_ROOM
            assert "disk has no room" in response.json()["detail"]
    assert locum.client(budgeted).get().status == 200


def test_with_no_daemon_a_start_and_the_doctor_name_the_disk(locum, sqlite_only):
    if locum.run(*UNSHARE, "true", check=False).returncode != 0:
        pytest.skip("it needs a mount namespace")
    script = SMALL_DISK.replace('exec "$@"', '{ cat /dev/zero >"$0/ballast"; exec "$@"; }')
    words = (*UNSHARE, script, locum.home / "data", BIN / "locum")
    start = locum.run(*words, "serve", check=False)
    assert start.returncode == 1
    assert "disk is full" in start.stderr and "Free some space" in start.stderr
    doctor = locum.run(*words, "doctor", check=False)
    assert ["failed", "disk"] in [line.split()[:2] for line in doctor.stdout.splitlines()]
