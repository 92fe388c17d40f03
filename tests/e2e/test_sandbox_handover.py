"""The injector's side of a sandbox. The test plays `locum run`, with sockets on plain loopback."""

import contextlib
import json
import os
import resource
import signal
import socket
import ssl
import struct

import pytest
from harness import (
    TIMEOUT,
    Client,
    H2Client,
    Token,
    basic,
    bearer,
    closed_port,
    fresh_secret,
    wait_until,
)
from harness.client import client_context

SANDBOX_ADDRESS = "198.18.0.1"
MAX_CONNECTIONS = MAX_REQUESTS = 1024
JSON = {"Content-Type": "application/json"}
A, PTR, TXT, AAAA = 1, 12, 16, 28
FORMAT_ERROR, NO_SUCH_NAME, NOT_IMPLEMENTED = 1, 3, 4


class Ports:
    """They are bound before the daemon starts, since the hosts' names have the direct port."""

    def __init__(self):
        self.sockets = {
            role: socket.create_server(("127.0.0.1", 0), backlog=2048)
            for role in ("proxy", "direct", "dns_tcp")
        }
        self.sockets["dns_udp"] = socket.socket(type=socket.SOCK_DGRAM)
        self.sockets["dns_udp"].bind(("127.0.0.1", 0))

    def __getitem__(self, role):
        return self.sockets[role].getsockname()

    def close(self):
        for sock in self.sockets.values():
            sock.close()


class World:
    def __init__(self, locum, stack, connections=MAX_CONNECTIONS):
        self.locum, self.stack, self.ports = locum, stack, Ports()
        stack.callback(self.ports.close)
        self.port = port = self.ports["direct"][1]
        self.api = locum.mock("api.test", f"api.test:{port}", f"127.0.0.1:{port}")
        self.plain = locum.mock(f"http://plain.test:{port}", f"http://second.test:{port}")
        self.pinned = locum.mock(f"pinned.test:{port}")
        locum.resolve(f"down.test:{port}", f"127.0.0.1:{stack.enter_context(closed_port())}")
        limits = {"connections_per_token": connections, "requests_per_token": MAX_REQUESTS}
        locum.configure("injector.limits", {**limits, "body_mb_per_token": 32})
        self.key = locum.add_secret("api", "api.test", f"api.test:{port}")
        # A request to this host stays open, with no upstream, until its body is whole.
        form = {"host": f"form.test:{port}", "slots": [{"type": "field", "name": "key"}]}
        locum.api("POST", "/v1/secrets", {"name": "form", "value": fresh_secret(), "hosts": [form]})
        locum.add_scope(
            "web",
            allow=[f"http://plain.test:{port}", f"http://second.test:{port}", f"127.0.0.1:{port}"],
            tunnel=[f"pinned.test:{port}", f"down.test:{port}"],
        )

    def begin(self, sandboxed=True, **keys):
        body = {"scopes": ["api", "web"], "command": ["agent"], "sandboxed": sandboxed, **keys}
        return Token(self.locum.api("POST", "/v1/runs", body))

    def send_offer(self, packet, sockets=()):
        tether = self.stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        tether.settimeout(TIMEOUT)
        tether.connect(str(self.locum.home / "run/run.sock"))
        data = packet if isinstance(packet, bytes) else json.dumps(packet).encode()
        socket.send_fds(tether, [data], [sock.fileno() for sock in sockets])
        return tether

    def hand_over(self, token, sockets=None):
        sockets = self.ports.sockets if sockets is None else sockets
        tether = self.send_offer({"token": token.string, "sockets": [*sockets]}, sockets.values())
        assert json.loads(tether.recv(4096)) == {}
        return tether

    def ending(self, token):
        found = wait_until(
            lambda: self.locum.audit(type="run.ended", token_id=token.id), "the run's end"
        )
        return [event["outcome"] for event in found]

    @contextlib.contextmanager
    def running(self):
        self.token = self.begin(subject="boxed")
        with self.hand_over(self.token):
            yield self
        self.ending(self.token)

    def records(self, count):
        def found():
            events = self.locum.audit(type="request", token_id=self.token.id)
            return events if len(events) >= count else None

        return wait_until(found, "the run's records")

    def dial(self, role, origin, via="connect", password=None):
        client = Client(self.ports[role], origin, via, password, self.locum.leaks)
        self.stack.callback(client.close)
        return client

    def proxied(self, password=None):
        client = self.dial("proxy", "api.test", password=password)
        assert client.connect().status == 200
        client.start_tls(client_context(self.locum.ca_file))
        return client

    def direct(self, host, context=None):
        client = self.dial("direct", f"{host}:{self.port}")
        if client.tls:
            client.start_tls(context or client_context(self.locum.ca_file))
        return client

    def h2(self, host="api.test"):
        context = client_context(self.locum.ca_file)
        context.set_alpn_protocols(["h2"])
        client = H2Client(self.direct(host, context).sock, f"{host}:{self.port}")
        self.stack.callback(client.close)
        return client


@pytest.fixture(scope="module")
def module_world(module_locum):
    with contextlib.ExitStack() as stack:
        yield World(module_locum, stack)


@pytest.fixture
def world(module_world):
    with contextlib.ExitStack() as module_world.stack:
        yield module_world
    for mock in (module_world.api, module_world.plain, module_world.pinned):
        mock.reset()


@pytest.fixture
def run(world):
    with world.running():
        yield world


@pytest.fixture
def own_world(locum):
    with contextlib.ExitStack() as stack:
        yield World(locum, stack)


# Whose request it is


def test_the_listener_identifies_a_request_that_has_no_token(run):
    clients = [run.proxied(), run.dial("proxy", "api.test", "base"), run.direct("api.test")]
    for client in [*clients, run.dial("proxy", "api.test", "absolute"), run.h2()]:
        run.api.requests.clear()
        assert client.get().status == 200
        assert run.api.last.header("Authorization") == f"Bearer {run.key}"
    assert {event["subject"] for event in run.records(5)} == {"boxed"}


def test_the_runs_own_token_and_placeholder_work_inside(run):
    assert run.proxied(run.token.string).get().status == 200
    assert run.direct("api.test").get("/", bearer(run.token.placeholder())).status == 200
    assert [request.header("Authorization") for request in run.api.requests] == [
        f"Bearer {run.key}"
    ] * 2


def test_no_other_token_works_inside_and_the_refusal_is_the_runs(run):
    for other in (run.locum.issue("api"), run.begin(), run.begin(sandboxed=False)):
        assert run.proxied(other.string).get().refusal == (403, "wrong_sandbox")
        response = run.direct("api.test").get("/", bearer(other.placeholder()))
        assert response.refusal == (403, "wrong_sandbox")
    assert run.proxied("lcm_" + "x" * 40).get().refusal == (401, "token_invalid")
    assert [event["code"] for event in run.records(7)] == ["wrong_sandbox"] * 6 + ["token_invalid"]
    assert not run.api.requests


def test_the_runs_token_works_nowhere_else(run):
    locum, refused = run.locum, (403, "wrong_sandbox")
    assert locum.client(run.token).get().refusal == refused
    assert locum.client(via="base").get("/", bearer(run.token.placeholder())).refusal == refused
    assert locum.client(run.token, f"pinned.test:{run.port}").get().refusal == refused
    assert not run.api.requests and not run.pinned.requests


def test_the_proxy_password_never_goes_upstream_from_a_direct_port(run):
    login = {"Proxy-Authorization": basic("locum", run.token.string)}
    assert run.direct("http://plain.test").get("/", login).status == 200
    assert run.token.string.encode() not in run.plain.received
    assert run.plain.last.header("Proxy-Authorization") is None


# Routing with no proxy


def test_each_plain_request_goes_by_its_own_host(run):
    client = run.direct("http://plain.test")
    for host, status in (("plain.test", 200), ("unnamed.test", 403), ("SECOND.test.", 200)):
        assert client.get("/", {"Host": f"{host}:{run.port}"}).status == status
    assert [event["host"] for event in run.records(3)] == [
        "plain.test",
        "unnamed.test",
        "second.test",
    ]
    assert len(run.plain.requests) == 2


def test_names_that_disagree_are_refused(run):
    mismatch = (400, "host_mismatch")
    assert run.direct("api.test").get("/", {"Host": f"plain.test:{run.port}"}).refusal == mismatch
    assert run.direct("http://plain.test").get("/", {"Host": "plain.test"}).refusal == mismatch
    assert (
        run.direct("http://plain.test").get(f"http://second.test:{run.port}/").refusal == mismatch
    )
    assert run.direct("http://plain.test").connect().refusal == (400, "malformed_request")
    assert not run.api.requests and not run.plain.requests


def test_a_host_that_no_scope_names_gets_a_refusal_that_can_be_read(run):
    response = run.direct("unnamed.test").get()
    assert response.refusal == (403, "scope_denied") and "unnamed.test" in response.text


def test_with_no_server_name_the_host_is_the_address_dialled(run):
    assert run.direct("127.0.0.1").get().status == 200
    assert run.records(1)[0]["host"] == "127.0.0.1"


def test_a_hello_may_come_a_byte_at_a_time(run):
    client, incoming, outgoing = run.dial("direct", "api.test"), ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = client_context(run.locum.ca_file).wrap_bio(incoming, outgoing, False, "api.test")
    while tls.version() is None:
        with contextlib.suppress(ssl.SSLWantReadError):
            tls.do_handshake()
        for byte in outgoing.read():
            client.send(bytes([byte]))
        if tls.version() is None:
            data = client.read_some()
            assert data
            incoming.write(data)
    assert ("DNS", "api.test") in tls.getpeercert()["subjectAltName"]


def test_a_tunnel_host_shows_its_own_certificate(run):
    run.pinned.handle(lambda exchange: exchange.respond(exchange.read_body()))
    client, body = run.direct("pinned.test", client_context(run.locum.ca.file)), os.urandom(500_000)
    assert client.request("POST", "/", body=body).body == body
    client.close()
    (event,) = run.records(1)
    assert (event["method"], event["host"], event["scope"]) == ("CONNECT", "pinned.test", "web")


def test_a_tunnel_that_cannot_be_made_is_reset_and_recorded(run):
    with pytest.raises((ConnectionError, ssl.SSLEOFError)):
        run.direct("down.test")
    assert run.records(1)[0]["code"] == "upstream_unreachable"


def test_other_protocols_end_at_once(run):
    ssh = run.dial("direct", "api.test")
    ssh.send(b"SSH-2.0-OpenSSH_9.2\r\n\r\n")
    assert ssh.read_response().refusal == (400, "malformed_request")
    broken = run.dial("direct", "api.test")
    broken.send(b"\x16\x03\x01\x00\x04\x63\0\0\0")
    assert broken.read_to_end()[:1] == b"\x15"  # an alert
    assert run.records(1)[0]["code"] == "malformed_request"


# DNS


def query(name, kind=A, flags=0x0100, questions=1):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return (
        struct.pack(">6H", 77, flags, questions, 0, 0, 0) + labels + struct.pack(">BHH", 0, kind, 1)
    )


def outcome(answer):
    """The code, and the address if there is one."""
    number, flags, questions, count = struct.unpack_from(">4H", answer)
    assert number == 77 and flags & 0x8080 == 0x8080
    if count == 0:
        return flags & 15, None
    assert questions == count == 1
    address = answer[answer.index(b"\xc0\x0c", 12) + 12 :]
    family = socket.AF_INET if len(address) == 4 else socket.AF_INET6
    return flags & 15, socket.inet_ntop(family, address)


ANSWERS = [
    (query("api.test"), (0, SANDBOX_ADDRESS)),
    (query("No.Scope.Names.This"), (0, SANDBOX_ADDRESS)),
    (query("api.test") + b"\0\0\x29\x04\xd0" + bytes(900), (0, SANDBOX_ADDRESS)),
    (query(".".join(["a" * 63] * 3 + ["b" * 61])), (0, SANDBOX_ADDRESS)),
    (query("api.test", AAAA), (0, None)),
    (query("api.test", TXT), (0, None)),
    (query("localhost"), (0, "127.0.0.1")),
    (query("app.LocalHost", AAAA), (0, "::1")),
    (query("1.0.18.198.in-addr.arpa", PTR), (NO_SUCH_NAME, None)),
    (query("x.invalid"), (NO_SUCH_NAME, None)),
    (query(".".join(["a" * 63] * 3 + ["b" * 62])), (FORMAT_ERROR, None)),
    (query("a" * 64), (FORMAT_ERROR, None)),
    (query("api.test")[:-1], (FORMAT_ERROR, None)),
    (query("api.test")[:12] + b"\xc0\x0c\0\1\0\1", (FORMAT_ERROR, None)),
    (query("api.test", questions=2), (FORMAT_ERROR, None)),
    (query("api.test", flags=5 << 11), (NOT_IMPLEMENTED, None)),
]


def test_dns_over_udp(run):
    with socket.socket(type=socket.SOCK_DGRAM) as sock:
        sock.settimeout(TIMEOUT)
        sock.connect(run.ports["dns_udp"])
        for unanswerable in (b"", b"short", query("x.invalid", flags=0x8100)):
            sock.send(unanswerable)
        for question, expected in ANSWERS:
            sock.send(question)
            assert outcome(sock.recv(4096)) == expected, question


def test_dns_over_tcp(run):
    client = run.dial("dns_tcp", "")
    client.send(b"".join(struct.pack(">H", len(question)) + question for question, _ in ANSWERS))
    client.sock.shutdown(socket.SHUT_WR)
    for question, expected in ANSWERS:
        (length,) = struct.unpack(">H", client.read_exactly(2))
        assert outcome(client.read_exactly(length)) == expected, question
    assert client.read_to_end() == b""


# The handover and the end


def test_bad_offers_are_refused_and_end_no_run(world):
    boxed, loose = world.begin(), world.begin(sandboxed=False)
    tcp, udp = world.ports.sockets["proxy"], world.ports.sockets["dns_udp"]
    idle = world.stack.enter_context(socket.socket())
    file = world.stack.enter_context(open(os.devnull))  # noqa: SIM115

    def offer(token, *roles):
        return {"token": token, "sockets": roles}

    for packet, sockets, cause in [
        (b"{", [tcp], "line 1"),
        (b" " * 5000, [], "longer than"),
        ({"sockets": []}, [], "token"),
        (offer("x" * 1000), [], "too long"),
        (offer("short"), [], "not one that Locum issued"),
        (offer("lcm_" + "x" * 40, "proxy"), [tcp], "not one that Locum issued"),
        (offer(boxed.placeholder(), "proxy"), [tcp], "placeholder"),
        (offer(loose.string, "proxy"), [tcp], "without a sandbox"),
        (offer(boxed.string), [], "in a sandbox"),
        (offer(boxed.string, "proxy", "direct"), [tcp], "2 sockets are named and 1 attached"),
        (offer(boxed.string, *["proxy"] * 128), [tcp] * 129, "more than 128"),
        (offer(boxed.string, "other"), [tcp], "does not fit"),
        (offer(boxed.string, "dns_udp"), [tcp], "does not fit"),
        *[(offer(boxed.string, "proxy"), [sock], "does not fit") for sock in (udp, idle, file)],
    ]:
        tether = world.send_offer(packet, sockets)
        assert cause in json.loads(tether.recv(4096))["refusal"]
        assert tether.recv(1) == b""
    for token in (boxed, loose):
        assert world.locum.api("GET", f"/v1/tokens/{token.id}")["state"] == "active"


def test_a_hang_up_cuts_streams_frees_the_ports_and_revokes(world):
    token, listener = world.begin(), socket.create_server(("127.0.0.1", 0))
    with listener:
        address = listener.getsockname()
        tether = world.hand_over(token, {"proxy": listener})
    streaming, idle = (Client(address, "api.test", "base", None, world.locum.leaks) for _ in "12")
    assert idle.get().status == 200
    world.api.hold()
    streaming.send(streaming.head("GET", "/"))
    world.api.take()

    tether.close()
    assert streaming.read_response().refusal == (401, "token_revoked")
    assert idle.get().refusal == (401, "token_revoked")
    assert world.ending(token) == ["abandoned"]
    assert world.locum.api("GET", f"/v1/tokens/{token.id}")["state"] == "revoked"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address, TIMEOUT)
    streaming.close()
    idle.close()


def test_a_run_with_no_sandbox_loses_its_token_even_if_it_dies_before_the_answer(world):
    token = world.begin(sandboxed=False)
    world.send_offer({"token": token.string, "sockets": []}).close()
    assert world.ending(token) == ["abandoned"]
    wait_until(lambda: world.locum.client(token).get().status == 401, "the revocation")


def test_a_revoked_runs_clients_are_told_so(world):
    token = world.begin()
    world.locum.revoke(token)
    with world.hand_over(token):
        assert world.direct("api.test").get().refusal == (401, "token_revoked")
    world.ending(token)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_outlives_the_injector(own_world, number):
    world, token = own_world, own_world.begin()
    tether = world.hand_over(token)
    for role in ("proxy", "direct", "dns_tcp"):
        world.dial(role, "").send(b"\x16")
    assert world.direct("api.test").get().status == 200
    world.locum.signal("injector", number)
    assert tether.recv(1) == b""

    waiting = world.dial("direct", f"http://plain.test:{world.port}")
    waiting.send(waiting.head("GET", "/"))
    world.hand_over(token)
    assert waiting.read_response().status == 200
    world.locum.wait_healthy()
    assert not world.locum.audit(type="run.ended")


# Bounds


def test_one_run_cannot_take_all_connections(run):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < 2 * MAX_CONNECTIONS:
        pytest.skip("the limit on open files is too low")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    run.stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))
    held = [run.dial("proxy", "api.test", "base") for _ in range(MAX_CONNECTIONS)]
    assert held[-1].get().status == 200

    def can_connect():
        with contextlib.suppress(ConnectionError):
            return run.dial("proxy", "api.test", "base").get().status == 200

    assert not can_connect()
    wait_until(lambda: f"run {run.token.id} are turned away" in run.locum.log(), "the warning")
    assert run.locum.client(run.locum.issue("api")).get().status == 200
    held[0].close()
    wait_until(can_connect, "room for a connection")


def test_a_run_whose_token_has_ended_still_counts_with_its_family(locum):
    with contextlib.ExitStack() as stack:
        world = World(locum, stack, connections=1)
        parent = locum.issue("api", "web")
        child = world.begin(parent_id=parent.id)
        locum.revoke(child)
        assert stack.enter_context(contextlib.closing(locum.client(parent))).get().status == 200
        world.hand_over(child)
        with pytest.raises(ConnectionError):
            world.dial("proxy", "api.test", "base").get()


def test_one_run_cannot_take_all_requests(run):
    for _ in range(MAX_REQUESTS // 128):
        client = run.h2("form.test")
        streams = [client.open("POST", "/", JSON) for _ in range(128)]
        client.ping()
    assert run.direct("api.test").get().refusal == (429, "too_many_requests")
    assert run.locum.client(run.locum.issue("api")).get().status == 200
    streams[0].reset()
    wait_until(lambda: run.direct("api.test").get().status == 200, "room for a request")


def test_one_run_cannot_take_all_the_memory_for_bodies(run):
    client = run.h2("form.test")
    streams = [client.open("POST", "/", JSON) for _ in range(32)]
    for stream in streams:
        stream.send(bytes(1 << 20))
    client.ping()

    def refusal():
        return run.direct("form.test").request("POST", "/", JSON, b"{}").refusal

    wait_until(lambda: refusal() == (503, "overloaded"), "the bodies to be read")
    streams[0].reset()
    wait_until(lambda: refusal() == (403, "scope_denied"), "room for a body")


def test_silent_connections_are_closed(locum):
    locum.configure("injector.timeouts.header", "1s")
    with contextlib.ExitStack() as stack:
        world = World(locum, stack)
        world.hand_over(world.begin())
        silent, stalled = world.dial("direct", ""), world.dial("direct", "")
        stalled.send(b"\x16\x03\x01")
        assert silent.read_to_end() == stalled.read_to_end() == b""
