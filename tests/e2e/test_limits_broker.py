"""The broker's limits: each edge, and that another caller is served meanwhile."""

import contextlib
import resource
import socket
from urllib.parse import urlsplit

import pytest
from harness import wait_until
from harness.clock import Clock
from harness.monitoring import KINDS, Watched
from harness.process import TIMEOUT
from harness.wire import Wire, format_head
from harness.workloads import WorkloadIssuer

ROOM = 512  # for one identity's connections, and for those with no key


@pytest.fixture
def dial(locum):
    """Connects to the API on TCP, or to another URL."""
    locum.configure("injector.listen", None)
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))

        def connect(url):
            url = urlsplit(url)
            return Wire(
                stack.enter_context(socket.create_connection((url.hostname, url.port), TIMEOUT))
            )

        yield connect


def request(key, method="GET", path="/v1/whoami", body=b""):
    fields = {
        "Host": "localhost",
        "Authorization": f"Bearer {key}",
        "Content-Length": str(len(body)),
        "Content-Type": "application/json",
    }
    return format_head(f"{method} {path} HTTP/1.1", fields) + body


def ask(wire, key, *what, **keys):
    wire.send(request(key, *what, **keys))
    return wire.read_response()


def agent(locum, name):
    return locum.api("POST", "/v1/identities", {"name": name, "role": "agent"})["key"]


def test_an_identity_has_only_so_many_connections(locum, dial):
    greedy, modest, url = agent(locum, "greedy"), agent(locum, "modest"), locum.status()["api_url"]
    held = [dial(url) for _ in range(ROOM)]
    for wire in held:  # all at once, so that none has time to fall idle
        wire.send(request(greedy))
    assert {wire.read_response().status for wire in held} == {200}
    extra = dial(url)
    assert ask(extra, greedy).refusal == (429, "too_many_connections")
    assert ask(dial(url), modest).status == 200

    held[-1].close()
    wait_until(lambda: ask(extra, greedy).status == 200, "room for a connection")


def test_slow_callers_with_no_key_make_way(locum, dial):
    key, url = agent(locum, "modest"), locum.status()["api_url"]
    known = dial(url)
    assert ask(known, key).status == 200
    crowd = [dial(url) for _ in range(ROOM)]
    for wire in crowd[1:]:
        wire.send(b"GET /v1/whoami HTTP/1.1\r\nHost: ")
    assert ask(crowd[0], "wrong").status == 401

    assert ask(dial(url), key).status == 200
    assert crowd[0].read_to_end() == b""
    assert ask(known, key).status == 200


@pytest.mark.parametrize("kind", KINDS)
def test_slow_callers_do_not_shut_out_health_checks(own_site, dial, kind):
    own_site.locum.configure("injector.listen", "127.0.0.1:0")
    url = Watched(own_site, kind).start().log().split("metrics: ")[1].split()[0]
    crowd = [dial(url) for _ in range(64)]
    assert ask(dial(url), "", path="/healthz").status == 200
    assert crowd[0].read_to_end() == b""


def test_the_size_of_a_head(locum, dial):
    url = locum.status()["api_url"]
    assert [ask(dial(url), "k" * size).status for size in (30 << 10, 32 << 10)] == [401, 431]


def test_the_size_and_depth_of_json(locum, dial):
    key, url = agent(locum, "modest"), locum.status()["api_url"]

    def answer(body, key=key):
        response = ask(dial(url), key, "POST", "/v1/revoke", body)
        return response.status, response.json().get("detail", "")

    assert answer(b'{"all": true}'.ljust(1 << 20))[0] == 200
    assert answer(b'{"all": true}'.ljust(1 << 20), "wrong")[0] == 401
    assert answer(b'{"all": true}'.ljust((1 << 20) + 1))[0] == 413
    assert "must be a JSON object" in answer(b"[" * 2048 + b"]" * 2048)[1]
    assert "nests too deeply" in answer(b"[" * 2049 + b"]" * 2049)[1]


def test_refused_requests_for_tokens_cannot_fill_the_audit(locum, dial):
    clock = Clock(locum)
    greedy, modest, url = agent(locum, "greedy"), agent(locum, "modest"), locum.status()["api_url"]

    def be_refused(key, times):
        wire = dial(url)
        for _ in range(times):
            assert ask(wire, key, "POST", "/v1/tokens", b"{}").status == 400

    be_refused(greedy, 1050)
    be_refused(modest, 1)
    events = locum.audit(type="token.denied")
    assert 1000 < len(events) < 1050
    assert events[-1]["actor"] == "modest"

    clock.advance(10)
    be_refused(greedy, 1)
    events = locum.audit(type="token.denied", actor="greedy")
    assert len(events) + sum(event.get("skipped", 0) for event in events) == 1051


def test_forged_oidc_tokens_shut_no_job_out(locum, dial):
    issuer = WorkloadIssuer(locum)
    issuer.trust()
    genuine, wire = issuer.token(), dial(locum.status()["api_url"])
    forged = issuer.token(sub="other").rpartition(".")[0] + "." + genuine.rpartition(".")[2]

    assert {ask(wire, forged).status for _ in range(1000)} == {401}
    refusal = next(r for r in (ask(wire, forged) for _ in range(50_000)) if r.status != 401)
    assert refusal.refusal == (429, "rate_limited")
    assert ask(wire, genuine).status == 200
    locum.api("PATCH", "/v1/identities/ci", {"disabled": True})
    assert ask(wire, genuine).status == 401
    assert len(locum.audit(type="oidc.denied")) == 20
