"""Resuming TLS, towards agents and towards upstreams."""

import socket
import ssl

import pytest
from harness import Mock, basic
from harness.client import client_context
from harness.clock import Clock
from harness.parent import Parent

MINUTE = 60
HOUR = 60 * MINUTE

# Towards agents


def visit(locum, token, context, session=None, origin="api.test", name="api.test"):
    """One request on a new connection: the response, whether it resumed, and the next session."""
    client = locum.dial(token, origin)
    assert client.connect().status == 200
    client.sock = context.wrap_socket(client.sock, server_hostname=name, session=session)
    return client.get(), client.sock.session_reused, client.sock.session


@pytest.fixture(scope="module")
def shared(module_locum):
    module_locum.configure("injector.threads", 4)
    module_locum.mock("api.test", "other.test")
    module_locum.add_scope("web", allow=["api.test", "other.test"])
    module_locum.token = module_locum.issue("web")
    return module_locum


def test_an_agent_resumes_whichever_thread_takes_it(shared):
    context = client_context(shared.ca_file)
    _, resumed, first = visit(shared, shared.token, context)
    assert not resumed
    session = first
    for _ in range(20):
        response, resumed, session = visit(shared, shared.token, context, session)
        assert (response.status, resumed) == (200, True)
    assert visit(shared, shared.token, context, first)[1]


def test_a_ticket_carries_no_authority(shared):
    context, token = client_context(shared.ca_file), shared.issue("web")
    response, _, session = visit(shared, token, context)
    assert response.status == 200
    shared.revoke(token)
    response, resumed, _ = visit(shared, token, context, session)
    assert (response.refusal, resumed) == ((401, "token_revoked"), True)


def test_a_ticket_is_good_for_one_host(shared):
    context = client_context(shared.ca_file)
    session = visit(shared, shared.token, context)[2]
    response, resumed, _ = visit(shared, shared.token, context, session, "other.test", "other.test")
    assert (response.status, resumed) == (200, False)


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_ticket_does_not_excuse_another_server_name(shared, version):
    context = client_context(shared.ca_file)
    context.check_hostname = False
    context.maximum_version = version
    session = visit(shared, shared.token, context)[2]
    response, resumed, _ = visit(shared, shared.token, context, session, name="other.test")
    assert response.refusal == (400, "host_mismatch")
    assert resumed == session.has_ticket == (version == ssl.TLSVersion.TLSv1_3)


def test_no_early_data_is_invited(shared):
    request = "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n"
    shown = shared.run(
        *("openssl", "s_client", "-connect", "api.test:443", "-ign_eof"),
        *("-proxy", "{}:{}".format(*shared.proxy), "-proxy_user", "u", "-proxy_pass", "pass:any"),
        input=request,
    ).stdout
    ticket = shown.partition("New Session Ticket arrived")[2]
    assert "Max Early Data: 0\n" in ticket and "lifetime hint: 7200 " in ticket


def test_a_ticket_does_not_outlive_its_root(own_site):
    own_site.start()
    locum = own_site.locum
    context = client_context(locum.ca_file)
    session = visit(locum, own_site.token, context)[2]
    locum.cli("ca", "rotate")
    locum.cli("ca", "retire")
    with pytest.raises(ssl.SSLCertVerificationError):
        visit(locum, own_site.token, context, session)


# Towards upstreams


class Upstream(Mock):
    """Takes one request on each connection, and notes whether that was resumed."""

    def __init__(self, context):
        super().__init__(context)
        self.resumed = []
        self.handler = self.answer

    def answer(self, exchange):
        self.resumed.append(exchange.wire.sock.session_reused)
        exchange.respond(headers={"Connection": "close"})


def server_context(locum, *hosts, **options):
    context = locum.ca.server_context(*hosts, **options)
    context.set_alpn_protocols(["http/1.1"])
    return context


def serve(locum, context, *origins, kind=Upstream):
    upstream = kind(context)
    locum.mocks.append(upstream)
    for origin in origins:
        locum.resolve(origin, upstream.address)
    return upstream


def allow(locum, *origins):
    locum.add_scope("web", allow=origins)
    token = locum.issue("web")
    return lambda origin="api.test": locum.client(token, origin, "absolute").get()


def test_a_ticket_goes_only_to_the_origin_that_gave_it(locum):
    """One server, which would resume any of them, has a certificate for all but the last."""
    origins = ["api.test", "api.test:8443", "other.test", "uncertified.test"]
    locum.configure("injector.threads", 4)
    upstream = serve(locum, server_context(locum, "api.test", "other.test"), *origins)
    get = allow(locum, *origins)
    for _ in range(5):
        assert [get(origin).status for origin in origins[:3]] == [200] * 3
        assert get(origins[3]).refusal == (502, "upstream_tls")
    assert upstream.resumed == [False] * 3 + [True] * 12


def test_tls_1_2_is_not_resumed(locum):
    context = server_context(locum, "api.test")
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    upstream = serve(locum, context, "api.test")
    get = allow(locum, "api.test")
    assert [get().status, get().status] == [200, 200]
    assert upstream.resumed == [False, False]


def test_a_server_that_passes_a_ticket_over_is_verified(locum):
    upstream = serve(locum, server_context(locum, "api.test"), "api.test")
    get = allow(locum, "api.test")
    assert get().status == 200
    upstream.context = server_context(locum, "impostor.test")
    assert get().refusal == (502, "upstream_tls")
    assert len(upstream.requests) == 1


class Intolerant(Upstream):
    """Hangs up on a hello with a ticket, which it knows by its length."""

    first_length = None

    def _run(self, sock):
        length = int.from_bytes(sock.recv(5, socket.MSG_PEEK | socket.MSG_WAITALL)[3:], "big")
        self.first_length = self.first_length or length
        if length == self.first_length:
            super()._run(sock)
        else:
            sock.close()


@pytest.mark.parametrize("scheme", [None, "http", "https"])
def test_a_server_that_breaks_off_at_a_ticket_is_dialled_without(locum, scheme):
    origins = [] if scheme else ["api.test"]
    upstream = serve(locum, server_context(locum, "api.test"), *origins, kind=Intolerant)
    if scheme:
        context = locum.ca.server_context("proxy.test") if scheme == "https" else None
        parent = Parent(basic("me", "password"), context)
        parent.routes = {"api.test:443": upstream}
        locum.mocks.append(parent)
        locum.resolve("proxy.test:3128", parent.address)
        locum.configure("egress.proxy", f"{scheme}://me:password@proxy.test:3128")
    get = allow(locum, "api.test")
    assert [get().status, get().status] == [200, 200]
    assert (upstream.accepted, upstream.resumed) == (3, [False, False])


def test_the_second_dial_offers_no_ticket_that_came_meanwhile(locum):
    upstream = serve(locum, server_context(locum, "api.test"), kind=Intolerant)
    parent = Parent(None)
    parent.routes = {"api.test:443": upstream}
    locum.mocks.append(parent)
    locum.resolve("proxy.test:3128", parent.address)
    locum.configure("egress.proxy", "http://proxy.test:3128")
    get = allow(locum, "api.test")
    relay, meanwhile = parent.handler, []

    @parent.handle
    def _(exchange):
        if len(parent.requests) == 3:  # the second request's second dial
            meanwhile.append(get().status)
        relay(exchange)

    assert [get().status, get().status] == [200, 200]
    assert meanwhile == [200]


def test_a_check_of_a_certificate_lasts_an_hour_and_never_past_its_end(locum):
    lasting = serve(locum, server_context(locum, "api.test"), "api.test")
    brief = server_context(locum, "brief.test", days=(-1, 30 * MINUTE / (24 * HOUR)))
    serve(locum, brief, "brief.test")
    clock = Clock(locum, FAKETIME_DONT_FAKE_MONOTONIC="1")
    locum.add_scope("web", allow=["api.test", "brief.test"])

    def get(origin):
        return locum.client(locum.issue("web"), origin, "absolute").get()

    assert [get("api.test").status, get("brief.test").status] == [200, 200]
    clock.jump(40 * MINUTE)
    assert get("api.test").status == 200
    assert "expired" in get("brief.test").json()["detail"]
    clock.jump(25 * MINUTE)  # the newest ticket is young, but the check behind it is not
    assert get("api.test").status == 200
    assert lasting.resumed == [False, True, False]


def test_tickets_are_kept_for_a_bounded_number_of_origins(locum):
    origins = [f"host{number}.wide.test" for number in range(17)]
    context = server_context(locum, "*.wide.test")
    context.num_tickets = 20  # more than are kept for one origin
    upstream = serve(locum, context, *origins)
    get = allow(locum, "*.wide.test")
    for origin in [*origins, origins[1], origins[0]]:
        assert get(origin).status == 200
    assert upstream.resumed == [False] * 17 + [True, False]
