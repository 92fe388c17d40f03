"""injector.tls: every way in, inside the proxy port's own TLS."""

import os
import ssl

import pytest
from harness import SANITIZED, WAYS_IN, Mock, Site, closed_port, wait_until, websocket
from harness.client import client_context
from harness.layer import Layer
from harness.process import memory_bytes
from harness.remote import Remote, reserve_port
from harness.sandboxed import PYTHON, Sandboxed


class Reverser(Mock):
    def serve(self, wire):
        wire.send(wire.read_to_end()[::-1])


def tls_files(locum):
    pem = str(locum.ca.issue("127.0.0.1"))
    return {"cert_file": pem, "key_file": pem}


@pytest.fixture(scope="module")
def module_site(module_locum):
    module_locum.configure("injector.tls", tls_files(module_locum))
    module_locum.mocks.append(Reverser())
    module_locum.resolve("raw.test:7000", module_locum.mocks[-1].address)
    site = Site(module_locum)
    site.start()
    return site


def enter(site, via="connect", token=None, origin="api.test", inner=True, version=None):
    locum = site.locum
    client = locum.dial(token or site.token, origin, via)
    context = client_context(locum.ca.file)
    context.set_alpn_protocols(["h2", "http/1.1"])
    context.maximum_version = version or context.maximum_version
    client.sock = Layer(client.sock, context, "127.0.0.1")
    assert client.sock.tls.selected_alpn_protocol() == "http/1.1"
    if via == "connect":
        assert client.connect().status == 200
        if inner:
            client.sock = Layer(client.sock, client_context(locum.ca_file), origin)
    return client


def curl(locum, proxy_url, *words):
    trust = ("--proxy-cacert", locum.ca.file, "--cacert", locum.ca_file)
    return locum.run("curl", "-sS", "--proxy", proxy_url, *trust, *words).stdout


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
@pytest.mark.parametrize("via", WAYS_IN)
def test_each_way_in_carries_large_bodies(site, via, version):
    site.api.handle(lambda exchange: exchange.respond(exchange.read_body()))
    client = enter(site, via, version=version)
    for body in (b"x", os.urandom(1_000_000)):
        assert client.request("POST", "/", site.auth, body).body == body
    assert site.api.last.header("Authorization") == f"Bearer {site.key}"


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2"])
def test_curl(site, protocol):
    url = site.token["proxy_url"]
    assert url == site.locum.status()["proxy_url"] and url.startswith("https://127.0.0.1:")
    login = ("--proxy-user", f"locum:{site.token.string}")
    assert curl(site.locum, url, *login, protocol, "https://api.test/") == "ok"
    assert site.api.last.header("Authorization") == f"Bearer {site.key}"


def test_requests_can_and_urllib_is_told_why_it_cannot(site):
    locum, roots = site.locum, site.locum.work / "roots.pem"
    roots.write_bytes(locum.ca.file.read_bytes() + locum.ca_file.read_bytes())
    proxy = "https://locum:{}@{}:{}".format(site.token.string, *locum.proxy)
    env = {"https_proxy": proxy, "REQUESTS_CA_BUNDLE": str(roots)}
    script = "import requests; print(requests.get('https://api.test/').text)"
    assert locum.run(PYTHON, "-c", script, env=env).stdout == "ok\n"
    script = "import urllib.request; urllib.request.urlopen('https://api.test/')"
    failure = locum.run(PYTHON, "-c", script, env=env, check=False).stderr
    assert "400 Use https:// for this proxy" in failure


def test_a_plain_client_gets_an_answer_and_no_service(site):
    assert site.locum.dial(site.token).connect().refusal == (400, "tls_required")
    response = site.get(via="base")
    assert response.refusal == (400, "tls_required") and "https://" in response.json()["hint"]
    assert not site.api.requests


def test_a_client_that_does_not_trust_it_is_logged(site):
    with pytest.raises(ssl.SSLCertVerificationError):
        site.locum.dial().start_tls(client_context(site.locum.ca_file), "127.0.0.1")
    wait_until(lambda: "handshake with the proxy port failed" in site.locum.log(), "the warning")


def test_a_tunnel_carries_a_half_close(site):
    site.locum.add_scope("raw", tunnel=["raw.test:7000"])
    client = enter(site, token=site.locum.issue("raw"), origin="raw.test:7000", inner=False)
    data = b"\0" + os.urandom(500_000)
    client.send(data)
    client.sock.end_sending()
    assert client.read_to_end() == data[::-1]


def test_a_websocket(site):
    site.locum.add_scope("sockets", secret="api", allow=["WS api.test"])
    site.api.hold()
    client = enter(site, token=site.locum.issue("sockets"))
    key = websocket.ask(client)
    far = websocket.accept(site.api.take())
    near, _ = websocket.finish(client, key)
    near.send(websocket.Frame(websocket.TEXT, b"ping"))
    assert far.read_message().payload == b"ping"
    far.send(websocket.Frame(websocket.TEXT, site.key.encode()))
    assert near.read_message().payload == site.mask.encode()


@pytest.mark.parametrize("is_whole", [True, False])
def test_only_a_whole_body_ends_with_close_notify(site, is_whole):
    site.api.hold()
    client = enter(site, "absolute")
    client.send(client.head("GET", "/", version="1.0"))
    upstream = site.api.take()
    upstream.start_chunked()
    client.read_response_head()
    upstream.chunk(b"part ")
    assert client.read_exactly(5) == b"part "
    if is_whole:
        upstream.end_chunked()
        assert client.sock.recv(1) == b""
        return
    upstream.drop()
    upstream.release()
    with pytest.raises((ConnectionResetError, ssl.SSLEOFError)):
        client.sock.recv(1)


def test_a_client_that_does_not_read_holds_the_upstream_back(site):
    site.api.hold()
    client, piece, count = enter(site), b" " * (1 << 20), 64
    client.record = False
    before = memory_bytes(site.locum.pids[1], "VmHWM")
    client.send(client.head("GET", "/"))
    upstream = site.api.take()
    upstream.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (count << 20))
    upstream.wire.sock.settimeout(0.5)
    sent = 0
    with pytest.raises(TimeoutError):
        while sent < count:
            upstream.send(piece)
            sent += 1
    assert SANITIZED or memory_bytes(site.locum.pids[1], "VmHWM") - before < 8 << 20
    client.read_response_head()
    for _ in range(sent - 1):
        assert client.read_exactly(len(piece)) == piece


def test_runs_and_secret_tests_need_no_tls_to_the_proxy(user_locum):
    locum = user_locum
    pem = locum.work / "proxy.pem"
    pem.write_bytes(locum.ca.issue("127.0.0.1").read_bytes())
    locum.configure("injector.tls", {"cert_file": str(pem), "key_file": str(pem)})
    locum.mock("api.test")
    box = Sandboxed(locum)
    for flags in ((), ("--no-sandbox",)):
        assert box.run("curl -sS https://api.test/", *flags).stdout == "ok"
    locum.add_secret("api", "api.test")
    assert locum.cli_json("secret", "test", "api", "--url", "https://api.test/")["ok"]

    local = locum.status()["local_proxy_url"].removeprefix("http://")
    locum.add_scope("self", allow=[f"http://{local}"])
    login = f"http://locum:{locum.issue('self').string}@{local}"
    assert "own ports" in locum.run("curl", "-sS", "--proxy", login, f"http://{local}/").stdout


def test_the_plain_port_outlives_a_restart_unless_it_is_taken(locum):
    locum.configure("injector.tls", tls_files(locum))
    port, file = reserve_port(), locum.home / "local-port"

    def start_with(text):
        locum.stop()
        file.write_text(text)
        locum.start()
        found = int(locum.status()["local_proxy_url"].rpartition(":")[2])
        assert file.read_text() == str(found)
        return found

    assert start_with(str(port)) == port
    with closed_port() as taken:
        assert start_with(str(taken)) != taken
    assert "--no-sandbox must be started again" in locum.log()
    assert start_with("junk") > 0


def test_a_remote_injector_has_it_too_and_checks_its_files(own_site):
    locum, remote = own_site.locum, Remote(own_site.locum)
    files = tls_files(locum)
    for change, complaint in [
        ({"key_file": None}, "go together"),
        ({"cert_file": "injector.key"}, "holds no certificate"),
        ({"key_file": str(locum.ca.file)}, "holds no private key"),
        ({"key_file": tls_files(locum)["key_file"]}, "is not that of the first certificate"),
    ]:
        remote.config["injector"]["tls"] = files | change
        assert complaint in remote.run(check=False).stderr
    remote.config["injector"]["tls"] = files
    token = own_site.start()
    assert curl(locum, remote.start().proxy_url(token), "https://api.test/") == "ok"
    remote.close()
