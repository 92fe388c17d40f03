"""Tunnels, for clients that pin certificates: relayed unread, but judged, guarded and recorded."""

import os
import socket
import time

import pytest
from harness import Mock, bearer, wait_until
from harness.client import client_context


def open_tunnel(locum, token):
    """The handshake succeeds only with the mock's own certificate."""
    client = locum.dial(token, "other.test")
    assert client.connect().status == 200
    client.start_tls(client_context(locum.ca.file))
    return client


@pytest.fixture
def token(own_site):
    own_site.start()
    own_site.locum.add_scope("pinned", tunnel=["other.test"])
    return own_site.locum.issue("api", "pinned")


def test_a_tunnel_is_end_to_end_and_recorded(own_site, token):
    own_site.other.handle(lambda exchange: exchange.respond(exchange.read_body()))
    client = open_tunnel(own_site.locum, token)
    body = os.urandom(3_000_000)
    assert client.request("POST", "/", bearer(token.placeholder()), body).body == body
    assert own_site.other.last.header("Authorization") == f"Bearer {token.placeholder()}"
    client.close()
    (event,) = wait_until(lambda: own_site.locum.audit(type="request"), "the tunnel's record")
    assert (event["method"], event["host"], event["port"]) == ("CONNECT", "other.test", 443)
    assert (event["token_id"], event["scope"], event["secret"]) == (token.id, "pinned", None)
    assert event["bytes_up"] > len(body) < event["bytes_down"]


def test_a_tunnel_carries_any_protocol_and_a_half_close(locum):
    class Reverser(Mock):
        def serve(self, wire):
            wire.send(b"hello\r\n")
            wire.send(wire.read_to_end()[::-1])

    server = Reverser()
    locum.mocks.append(server)
    locum.resolve("raw.test:7000", server.address)
    locum.add_scope("raw", tunnel=["raw.test:7000"])
    client = locum.dial(locum.issue("raw"), "raw.test:7000")
    assert client.connect().status == 200
    assert client.read_line() == "hello"
    client.send(b"\0abc")
    client.sock.shutdown(socket.SHUT_WR)
    assert client.read_to_end() == b"cba\0"


def test_without_the_scope_the_same_host_is_terminated_and_refused(own_site, token):
    locum = own_site.locum
    assert locum.client(own_site.token, "other.test").get().refusal == (403, "scope_denied")
    assert locum.client("wrong", "other.test").get().refusal == (401, "token_invalid")
    assert not own_site.other.accepted


def test_a_host_of_the_tokens_secrets_is_never_tunnelled(own_site):
    locum = own_site.locum
    own_site.start()
    locum.add_scope("sneaky", tunnel=["api.test"])
    assert locum.client(locum.issue("api", "sneaky")).get().status == 200
    assert own_site.api.last.header("Authorization") == f"Bearer {own_site.key}"


def test_revocation_cuts_a_tunnel(own_site, token):
    client = open_tunnel(own_site.locum, token)
    assert client.get().status == 200
    own_site.locum.revoke(token)
    with pytest.raises(OSError):
        client.get()
    assert len(own_site.other.requests) == 1
    assert own_site.locum.client(token, "other.test").get().refusal == (401, "token_revoked")


def test_the_address_guard_covers_tunnels(own_site):
    locum = own_site.locum
    locum.configure("egress.allow_private", [])
    locum.add_scope("pinned", tunnel=["other.test"])
    response = locum.dial(locum.issue("pinned"), "other.test").connect()
    assert response.refusal == (403, "address_blocked")
    assert not own_site.other.accepted


def test_a_tunnel_does_not_lead_to_another_server_name(own_site, token):
    client = own_site.locum.dial(token, "other.test")
    assert client.connect().status == 200
    with pytest.raises(OSError):
        client.start_tls(client_context(own_site.locum.ca.file), "api.test")
    assert own_site.other.server_names == []
    (event,) = own_site.locum.audit(type="request")
    assert (event["outcome"], event["code"]) == ("cut", "host_mismatch")


@pytest.mark.parametrize("code", ["token_expired", "scope_denied"])
def test_a_tunnel_ends_with_its_token_or_its_place_in_the_scope(own_site, token, code):
    locum = own_site.locum
    token = locum.issue("pinned", ttl_seconds=2 if code == "token_expired" else 600)
    client = open_tunnel(locum, token)
    assert client.get().status == 200
    if code == "scope_denied":
        locum.api("PATCH", "/v1/scopes/pinned", {"tunnel": ["elsewhere.test"]})
    (event,) = wait_until(lambda: locum.audit(type="request"), "the tunnel to end")
    assert (event["outcome"], event["code"]) == ("cut", code)


def test_a_renewed_token_keeps_its_tunnel(own_site, token):
    locum = own_site.locum
    token = locum.issue("pinned", ttl_seconds=2)
    client = open_tunnel(locum, token)
    locum.api("POST", f"/v1/tokens/{token.id}/renew", {"ttl_seconds": 600})
    time.sleep(3)
    assert client.get().status == 200


def test_a_tunnel_opened_with_a_bearer_password_is_judged_again(own_site, token):
    """Its token is shown again when the request's head is long gone."""
    locum = own_site.locum
    client = locum.dial(token, "other.test")
    login = f"Proxy-Authorization: Bearer {token.string}"
    client.send(f"CONNECT other.test:443 HTTP/1.1\r\n{login}\r\n\r\n".encode())
    assert client.read_response_head().status == 200
    client.start_tls(client_context(locum.ca.file))
    locum.api("PATCH", "/v1/scopes/pinned", {"tunnel": ["elsewhere.test"]})
    (event,) = wait_until(lambda: locum.audit(type="request"), "the tunnel to end")
    assert (event["outcome"], event["code"]) == ("cut", "scope_denied")
