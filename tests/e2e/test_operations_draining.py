"""SIGTERM lets open requests finish, in a broker and in a remote injector alike."""

import contextlib
import json
import os
import signal
import socket
import time
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from harness import TIMEOUT, Truncated, wait_until
from harness.monitoring import KINDS, Watched, fetch

FOR_EVER = "1h"  # so that only the end of the work can end the drain


@pytest.fixture(params=KINDS)
def daemon(request, own_site):
    return Watched(own_site, request.param)


def is_refused(address):
    with socket.socket() as sock:
        return sock.connect_ex(address) != 0


def begin_drain(daemon):
    daemon.signal(signal.SIGTERM)
    wait_until(lambda: is_refused(daemon.proxy), "the proxy port to close")
    daemon.wait_unready("is stopping")


def test_open_requests_finish_and_idle_connections_close(daemon):
    site = daemon.shut_down_with(drain=FOR_EVER).start().site
    idle, idle_h2, silent = daemon.client(), daemon.h2_client(), daemon.dial()
    assert idle.get("/idle").status == idle_h2.get("/idle").status == 200
    waiting, slow = daemon.begin("/waiting")
    streaming, stream = daemon.begin("/streaming")
    stream.start_chunked()
    streamed = streaming.read_response_head()
    h2 = daemon.h2_client()
    h2_stream = h2.open("GET", "/h2")
    h2_stream.end()
    h2_upstream = site.api.take()

    begin_drain(daemon)
    assert daemon.get("/healthz") == (200, "ok\n")
    assert idle.read_to_end() == b"" and silent.read_to_end() == b""
    idle_h2.wait(lambda: idle_h2.closed)
    h2.wait(lambda: h2.goaway is not None)
    assert h2.goaway == idle_h2.goaway == 0
    daemon.wait_for("locum_injector_open_requests", 3)

    slow.respond("late")
    response = waiting.read_response()
    assert (response.text, response.header("Connection")) == ("late", "close")
    h2_upstream.respond("late too")
    assert h2_stream.read_response().text == "late too"
    stream.chunk(b"the rest")
    stream.end_chunked()
    assert streaming.read_body(streamed) == b"the rest" and streaming.read_to_end() == b""

    assert daemon.wait_exit() == 0
    assert {site.record(path)["outcome"] for path in ("/waiting", "/streaming", "/h2")} == {
        "complete"
    }


def test_a_slow_reader_gets_all_of_a_response_that_has_ended(daemon):
    body = b"x" * (8 << 20)
    daemon.shut_down_with(drain=FOR_EVER).start().site.api.handle(
        lambda exchange: exchange.respond(body)
    )
    client = daemon.client()
    client.send(client.head("GET", "/"))
    response = client.read_response_head()
    daemon.signal(signal.SIGTERM)  # where the kernel's buffers hold it all, the daemon now exits
    wait_until(lambda: is_refused(daemon.proxy), "the proxy port to close")
    assert client.read_body(response) == body
    assert daemon.wait_exit() == 0


def test_a_token_can_be_revoked_during_a_drain(daemon):
    site = daemon.shut_down_with(drain=FOR_EVER).start().site
    client, _ = daemon.begin("/revoked")
    other, upstream = daemon.begin("/other", site.locum.issue("api"))
    begin_drain(daemon)
    site.locum.revoke(site.token)
    assert client.read_response().refusal == (401, "token_revoked")
    upstream.respond()
    assert other.read_response().status == 200
    assert daemon.wait_exit() == 0


@pytest.mark.parametrize("second", [None, signal.SIGTERM, signal.SIGINT])
def test_what_outlasts_the_drain_is_cut_and_audited(daemon, second):
    site = daemon.shut_down_with(drain=FOR_EVER if second else "200ms").start().site
    client, upstream = daemon.begin("/endless")
    upstream.start_chunked()
    response = client.read_response_head()
    if second:
        begin_drain(daemon)
    daemon.signal(second or signal.SIGTERM)
    with pytest.raises((Truncated, OSError)):
        client.read_body(response)
    assert daemon.wait_exit() == 0
    record = site.record("/endless")
    assert (record["outcome"], record["code"]) == ("cut", "broker_unavailable")


def test_it_serves_on_until_a_load_balancer_has_noticed(daemon):
    site = daemon.shut_down_with(delay=FOR_EVER, drain=FOR_EVER).start().site
    daemon.signal(signal.SIGTERM)
    daemon.wait_unready("is stopping")
    assert daemon.client(site.locum.issue("api")).get().status == 200
    client, _ = daemon.begin("/open")
    daemon.signal(signal.SIGTERM)
    assert client.read_response().refusal == (503, "broker_unavailable")
    assert daemon.wait_exit() == 0


def test_the_drain_follows_the_delay(daemon):
    daemon.shut_down_with(delay="300ms", drain=FOR_EVER).start()
    client, upstream = daemon.begin("/open")
    start = time.monotonic()
    begin_drain(daemon)
    assert time.monotonic() - start > 0.29
    upstream.respond()
    assert client.read_response().status == 200
    assert daemon.wait_exit() == 0


@pytest.mark.parametrize("finishes", [True, False])
def test_a_broker_with_no_injector_finishes_the_calls_that_have_begun(locum, finishes):
    locum.configure("injector.listen", None)
    locum.configure("shutdown.drain", FOR_EVER if finishes else "200ms")
    key = locum.api("POST", "/v1/identities", {"name": "ops", "role": "admin"})["key"]
    url, body = urlsplit(locum.status()["api_url"]), b'{"name": "late", "role": "agent"}'
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    with (
        contextlib.closing(HTTPConnection(url.netloc, timeout=TIMEOUT)) as idle,
        contextlib.closing(HTTPConnection(url.netloc, timeout=TIMEOUT)) as call,
    ):
        idle.request("GET", "/v1/whoami", None, headers)
        idle.getresponse().read()
        more = {"Content-Length": str(len(body)), "Expect": "100-continue"}
        call.request("POST", "/v1/identities", None, headers | more)
        assert call.sock.recv(1, socket.MSG_PEEK)  # the broker has the head

        locum.signal("broker", signal.SIGTERM)
        if finishes:
            wait_until(lambda: is_refused((url.hostname, url.port)), "the API's port to close")
            idle.request("GET", "/v1/whoami", None, headers)
            assert idle.getresponse().status == 503
            call.send(body)
            assert json.load(call.getresponse())["name"] == "late"
        assert locum.server.wait(TIMEOUT) == 0


@pytest.mark.parametrize("draining", [False, True])
def test_locum_stop_does_not_wait(own_site, draining):
    daemon = Watched(own_site, "broker").shut_down_with(drain=FOR_EVER).start()
    client, _ = daemon.begin("/open")
    if draining:
        begin_drain(daemon)
        status = own_site.locum.status()
        assert (status["healthy"], status["problem"]) == (False, "the broker is stopping")
        assert fetch(status["api_url"] + "/readyz")[0] == 503
    own_site.locum.cli("stop")
    assert client.read_response().refusal == (503, "broker_unavailable")


def test_a_signal_to_both_processes_is_one_signal(own_site):
    """As a service manager sends to a whole control group."""
    daemon = Watched(own_site, "broker").shut_down_with(drain=FOR_EVER).start()
    client, upstream = daemon.begin("/open")
    begin_drain(daemon)
    os.kill(own_site.locum.pids[1], signal.SIGTERM)
    own_site.locum.revoke(own_site.locum.issue("api"))  # it is still there to confirm this
    upstream.respond()
    assert client.read_response().status == 200


def test_signals_reach_only_the_main_thread(daemon):
    """On any other thread, one would end the broker with no drain and no spool delivered."""
    pid = daemon.start().process.pid
    wanted = 1 << (signal.SIGTERM - 1) | 1 << (signal.SIGINT - 1)
    masks = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended since
            status = (task / "status").read_text()
            if task.name != str(pid) and "Threads:\t0" not in status:
                masks.append(int(status.split("SigBlk:")[1].split()[0], 16) & wanted)
    assert set(masks) == {wanted}


def test_the_service_manager_is_told(daemon):
    name = f"locum-test-{os.urandom(8).hex()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" + name)
        manager.settimeout(TIMEOUT)
        daemon.start(env={"NOTIFY_SOCKET": "@" + name})
        assert manager.recv(100) == b"READY=1"
        daemon.signal(signal.SIGTERM)
        if daemon.kind == "broker":  # a confined injector keeps no way to the manager
            assert manager.recv(100) == b"STOPPING=1"
        assert daemon.wait_exit() == 0
        manager.setblocking(False)
        with pytest.raises(BlockingIOError):
            manager.recv(100)
