"""A token's share of the injector: each edge, and that another token is served meanwhile."""

import contextlib
import json
import select
import signal
import socket

import pytest
from harness import INSTRUMENTED, TIMEOUT, Truncated, wait_until
from harness.client import bearer
from harness.daemon import Token
from harness.leaks import fresh_secret
from harness.wire import format_head

JSON = [("Content-Type", "application/json")]
MIB = 1 << 20
needs_speed = pytest.mark.skipif(INSTRUMENTED, reason="this build decides too slowly to be paced")


class World:
    """`greedy` and its `child` are one family, and `modest` is another."""

    def __init__(self, locum, threads=2, **limits):
        self.locum = locum
        locum.configure("injector.threads", threads)
        locum.configure("injector.limits", limits)
        self.api, self.form = locum.mock("api.test"), locum.mock("form.test")
        locum.add_secret("api", "api.test")
        # A body for this host is read whole, and until then nothing goes upstream.
        form = {"host": "form.test", "slots": [{"type": "field", "name": "key"}]}
        locum.api("POST", "/v1/secrets", {"name": "form", "value": fresh_secret(), "hosts": [form]})
        self.greedy, self.modest = locum.issue("api", "form"), locum.issue("api", "form")
        self.child = Token(locum.api("POST", "/v1/tokens", {"parent_id": self.greedy.id}))

    def get(self, token):
        with contextlib.closing(self.locum.dial(token, via="absolute")) as client:
            return client.get()

    def post(self, token):
        body = f'{{"key": "{token.placeholder("form")}"}}'.encode()
        with contextlib.closing(self.locum.dial(None, "form.test", "base")) as client:
            return client.request("POST", "/", JSON, body)

    def stall_body(self, client):
        """Sends a body of 1 MiB, but not its end."""
        client.send(client.head("POST", "/", [*JSON, ("Transfer-Encoding", "chunked")]))
        client.send(b"100000\r\n" + bytes(MIB))
        return client


def has_news(client):
    return bool(select.select([client.sock], [], [], 0)[0])


def flood(client, requests):
    """Sends the heads without waiting for each answer, and returns the answers."""
    answers = []
    for start in range(0, len(requests), 100):
        batch = requests[start : start + 100]
        client.send(b"".join(batch))
        answers += [client.read_response() for _ in batch]
    return answers


@needs_speed
def test_costly_rules_of_a_child_cannot_hold_a_thread(locum):
    world = World(locum, threads=1)
    rules = [f"api.test/{'*a' * 200}{number}" for number in range(64)]
    costly = Token(locum.api("POST", "/v1/tokens", {"parent_id": world.greedy.id, "allow": rules}))
    client = locum.client(costly)
    answers = flood(client, [client.head("GET", "/" + "a" * 4000)] * 10)
    assert answers[0].refusal == (403, "scope_denied")
    paced = [answer for answer in answers if answer.refusal == (429, "rate_limited")]
    assert len(paced) >= 3 and paced[0].header("Retry-After") == "2"
    assert world.get(world.modest).status == 200
    wait_until(lambda: world.get(world.greedy).status == 200, "the family to be served again")
    assert "rate_limited" in {event.get("code") for event in locum.audit(token_id=costly.id)}


@needs_speed
def test_a_list_of_tools_that_is_too_costly_to_judge_never_looks_whole(locum):
    world = World(locum)
    listing = {"jsonrpc": "2.0", "id": 1, "result": {"tools": [{"name": "get"}] * 200}}
    world.api.handle(lambda exchange: exchange.respond(json.dumps(listing).encode(), 200, JSON))
    rules = [f"api.test/{'*a' * 200}{number}" for number in range(10)]
    token = locum.issue("api", allow=[*rules, "api.test/*/mcp mcp.tool=get"])
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}).encode()
    assert locum.client(token).request("POST", "/b/mcp", JSON, request).json() == listing
    with pytest.raises(Truncated):
        locum.client(token).request("POST", f"/{'a' * 1000}/mcp", JSON, request)


def test_connections_of_a_family_are_counted_together(locum):
    world = World(locum, connections_per_token=8)
    held = [locum.client(token) for token in [world.greedy, world.child] * 4]
    assert held[-1].get().status == 200

    refusal = locum.dial(world.child).connect()
    assert refusal.refusal == world.get(world.greedy).refusal == (429, "too_many_connections")
    assert "injector.limits.connections_per_token" in refusal.json()["hint"]
    assert refusal.header("Retry-After") == "1"
    by_slot = locum.dial(via="base").get("/", bearer(world.greedy.placeholder("api")))
    assert by_slot.refusal == (429, "too_many_connections")
    assert world.get(world.modest).status == held[0].get().status == 200

    held[0].close()
    wait_until(lambda: world.get(world.child).status == 200, "room for a connection")


def test_open_requests_of_a_family_are_counted_together(locum):
    world = World(locum, requests_per_token=8)
    clients = [locum.h2_client(token) for token in (world.greedy, world.child)]
    world.api.hold()
    streams = [client.open("GET", "/", end=True) for client in clients * 4]
    upstreams = [world.api.take() for _ in streams]

    for refusal in (clients[1].get(), world.get(world.greedy)):
        assert refusal.refusal == (429, "too_many_requests")
        assert "injector.limits.requests_per_token" in refusal.json()["hint"]
    assert world.post(world.modest).status == 200
    # What counts is the request's token, not that of the connection which it shares.
    guest = clients[0].open("GET", "/", bearer(world.modest.placeholder("api")), end=True)
    world.api.take().respond()
    assert guest.read_response().status == 200

    upstreams[0].respond()
    wait_until(lambda: world.post(world.child).status == 200, "room for a request")


def test_the_default_share_leaves_descriptors_for_others(locum):
    api = locum.mock("api.test")
    locum.start("prlimit", "--nofile=400:400")
    locum.add_secret("api", "api.test")
    greedy, modest = locum.issue("api"), locum.issue("api")
    api.hold()
    for _ in range(100):
        client = locum.dial(greedy, via="absolute")
        client.send(client.head("GET", "/"))
        api.take()
    assert locum.dial(greedy).connect().refusal == (429, "too_many_connections")
    for _ in range(400):
        locum.dial()

    client = locum.client(modest)
    client.send(client.head("GET", "/"))
    api.take().respond()
    assert client.read_response().status == 200
    assert locum.status()["healthy"]


def test_connections_with_no_token_make_way(locum):
    world = World(locum, threads=1, anonymous_connections=8)
    known = locum.client(world.modest)
    silent, guessing = locum.dial(), locum.client("wrong")
    crowd = [locum.dial(via="base") for _ in range(6)]
    assert [client.get().status for client in crowd] == [401] * 6
    assert not has_news(silent)

    crowd.append(locum.dial())
    assert silent.read_to_end() == b""
    assert world.get(world.greedy).status == 200
    with contextlib.suppress(OSError):
        assert guessing.read_to_end() == b""
    assert known.get().status == 200
    assert crowd[0].get().status == 401
    assert "injector.limits.anonymous_connections" in locum.log()


def test_a_family_has_its_part_of_the_memory_for_bodies(locum):
    world = World(locum, body_mb_per_token=1)
    held = [locum.dial(token, "form.test", "absolute") for token in (world.greedy, world.child)]
    for client in held:
        assert client.get().status != 401  # the connection is now the token's
        world.stall_body(client)
    refused = wait_until(lambda: list(filter(has_news, held)), "a refusal")
    assert refused[0].read_response().refusal == (503, "overloaded")
    assert world.post(world.modest).status == 200

    for client in held:
        client.close()
    client = locum.client(world.greedy, "form.test")
    body = b'{"text": "%s"}' % (b"x" * (MIB - 12))
    wait_until(lambda: client.request("POST", "/", JSON, body).status == 200, "room for all of it")


def test_bodies_with_no_token_make_way(locum):
    world = World(locum, threads=1)
    crowd = [world.stall_body(locum.dial(None, "form.test", "base")) for _ in range(33)]
    assert crowd[0].read_response().refusal == (503, "overloaded")
    assert not any(map(has_news, crowd[1:]))
    assert world.post(world.modest).status == 200


def pour(exchange):
    exchange.start_chunked()
    while True:
        exchange.chunk(b" " * 65536)


def test_only_so_many_responses_may_lie_unread(locum):
    world = World(locum, requests_per_token=16)
    world.api.handle(pour)
    client, patient = locum.h2_client(world.greedy), locum.h2_client(world.modest)
    streams = [client.open("GET", f"/{number}", end=True) for number in range(3)]
    waiting = patient.open("GET", "/", end=True)

    (event,) = wait_until(lambda: locum.audit(type="request"), "a response to be cut")
    assert (event["outcome"], event["code"]) == ("cut", "too_many_requests")
    streams.pop(int(event["path"][1:])).wait_reset()
    for stream in [*streams, waiting]:
        assert stream.read_response_head().status == 200
        assert stream.read_exactly(MIB) == b" " * MIB


def test_a_client_that_stalls_is_given_up(locum):
    locum.configure("injector.timeouts.idle", "1s")
    world = World(locum)
    world.api.handle(pour)
    reader = locum.dial(world.greedy, via="absolute")
    reader.send(reader.head("GET", "/unread"))
    sender = world.stall_body(locum.dial(world.greedy, "form.test", "absolute"))

    assert sender.read_response().refusal == (408, "request_timeout")
    events = wait_until(
        lambda: [e for e in locum.events(type="request") if e["path"] == "/unread"], "its end"
    )
    assert events[0]["code"] == "request_timeout"


def test_refusals_cannot_fill_the_audit(locum):
    world = World(locum)
    revoked = locum.issue("api")
    locum.revoke(revoked)

    for token, recorded, status in ((None, 2000, 401), (world.child, 10_000, 403)):
        client = locum.dial(token, "other.test", "absolute" if token else "base")
        client.record = False
        sent, warned = (
            0,
            f"the last with a token had {token.id}" if token else "none had a known token",
        )
        while warned not in locum.log():
            answers = flood(client, [client.head("GET", "/flood")] * 1000)
            assert {answer.status for answer in answers} == {status}
            sent += 1000
            assert sent < 200_000
        assert sent > recorded

    for token in (world.modest, revoked):
        locum.dial(token, "other.test", "absolute").get()
        wait_until(lambda token=token: locum.audit(type="request", token_id=token.id), "its record")
    assert world.get(world.greedy).status == 200


def test_a_token_cannot_fill_the_spool(locum):
    locum.configure("injector.lease", "60s")
    locum.configure("injector.spool_limit_mb", 4)
    world = World(locum)
    greedy, modest = locum.client(world.greedy), locum.client(world.modest)
    locum.signal("broker", signal.SIGSTOP)
    answers = flood(greedy, [greedy.head("GET", "/" + "x" * 900)] * 1100)
    assert [answer.status for answer in answers[:832]] == [200] * 832  # 768, and then 64
    assert answers[-1].refusal == (503, "audit_unavailable")
    assert [modest.get("/" + "x" * 900).status for _ in range(10)] == [200] * 10


def test_made_up_tokens_wait_in_a_line_of_their_own(locum):
    locum.configure("injector.lease", "60s")
    world = World(locum, threads=1)
    clients = [locum.h2_client(world.greedy) for _ in range(33)]
    newcomer = locum.dial(world.modest, via="absolute")
    locum.signal("broker", signal.SIGSTOP)
    for number, client in enumerate(clients):
        streams = [
            client.open("GET", "/", bearer(f"lcm_{number:016}{index:016}"), end=True)
            for index in range(128)
        ]
        client.ping()
    assert streams[-1].read_response().refusal == (503, "overloaded")

    newcomer.send(newcomer.head("GET", "/"))
    locum.signal("broker", signal.SIGCONT)
    assert newcomer.read_response().status == 200


def test_a_family_gets_only_so_many_new_certificates(locum):
    world = World(locum)

    def connect(token, host):
        with contextlib.closing(locum.dial(token, host)) as client:
            return client.connect()

    assert locum.client(world.greedy).get().status == 200
    answers = (connect(world.child, f"h{number}.test") for number in range(20_000))
    number, refusal = next(each for each in enumerate(answers) if each[1].status != 200)
    assert number >= 999
    assert refusal.refusal == (429, "rate_limited")
    assert locum.client(world.greedy).get().status == 200
    assert world.post(world.modest).status == connect(world.modest, "new.test").status == 200


def test_no_stream_waits_for_the_dial_of_another_family(locum):
    with socket.create_server(("127.0.0.1", 0)) as silent, contextlib.ExitStack() as stack:
        silent.settimeout(TIMEOUT)
        locum.resolve("api.test", f"127.0.0.1:{silent.getsockname()[1]}")
        locum.configure("injector.threads", 1)
        locum.configure("injector.timeouts.connect", "10m")
        locum.add_secret("api", "api.test")
        for _ in range(2):
            locum.h2_client(locum.issue("api")).open("GET", "/", end=True)
            assert stack.enter_context(silent.accept()[0]).recv(1) == b"\x16"  # a TLS hello


def test_many_revocations_at_once_cut_only_their_own_streams(locum):
    world = World(locum)
    world.api.hold()
    doomed = [locum.issue("api", subject="doomed") for _ in range(20)]
    clients = [locum.dial(token, via="absolute") for token in (*doomed, world.modest)]
    for client in clients:
        client.send(client.head("GET", "/"))
        upstream = world.api.take()

    locum.api("POST", "/v1/revoke", {"subject": "doomed"})
    upstream.respond()
    assert [client.read_response().status for client in clients] == [401] * 20 + [200]


def test_a_head_may_be_as_large_as_its_limits(site):
    def status(fields, size=0):
        client = site.locum.client(site.token)
        head = format_head("GET / HTTP/1.1", [("Host", "api.test"), *fields])
        client.send(head.replace(b"/ ", b"/" + b"x" * (size - len(head)) + b" ", 1))
        return client.read_response().status

    fields = [(f"X-{number}", "1") for number in range(256)]
    assert (status(fields[:255]), status(fields)) == (200, 431)
    assert (status([], 65536), status([], 65537)) == (200, 431)


def test_no_slot_of_a_host_goes_unchecked(locum):
    def add(name, numbers):
        slots = [{"type": "header", "name": f"X-Key-{n}", "template": "{}"} for n in numbers]
        locum.add_secret(name, "api.test", slots=slots)

    def refusals(firsts):
        """Of someone else's key, in a slot of the token's own secret."""
        clients = {first: locum.client(locum.issue(f"from-{first}")) for first in firsts}
        return {
            client.get("/", {f"X-Key-{first}": fresh_secret()}).refusal
            for first, client in clients.items()
        }

    api = locum.mock("api.test")
    for first in range(0, 256, 8):
        add(f"from-{first}", range(first, first + 8))
    add("repeated", range(8))
    assert refusals(range(0, 256, 8)) == {(403, "foreign_credential")}

    add("from-256", [256])
    assert refusals(range(0, 257, 8)) == {(409, "conflict")}
    assert not api.requests

    locum.cli("secret", "remove", "from-256")
    assert refusals([0]) == {(403, "foreign_credential")}


@pytest.mark.parametrize("limits", [{"requests_per_token": 0}, {"requests": 5}])
def test_a_bad_limit_stops_the_start(locum, limits):
    locum.configure("injector.limits", limits)
    result = locum.cli("serve", check=False)
    assert result.returncode != 0
    assert f"'{next(iter(limits))}'" in result.stderr
