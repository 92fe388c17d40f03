"""What quiet connections hold, and that giving up their buffers loses nothing."""

import ssl
import time

import pytest
from harness import SANITIZED, wait_until
from harness.client import client_context
from harness.layer import Layer
from harness.process import memory_bytes

KIB = 1024
STREAMS = 200  # of two connections each, which is more than a thread lets keep their buffers
EVENT = b"data: " + b"word " * 4000 + b"\n\n"  # it fills a TLS record


@pytest.mark.skipif(SANITIZED, reason="a sanitizer has an allocator of its own")
def test_quiet_streams_hold_no_buffers_and_their_memory_comes_back(own_site):
    locum = own_site.locum
    locum.configure("injector.threads", 1)
    own_site.api.context.set_alpn_protocols(["http/1.1"])
    assert own_site.get().status == 200
    own_site.api.hold()
    context = client_context(locum.ca_file)
    context.set_ecdh_curve("prime256v1")  # a quick one, whatever the system prefers
    before = memory_bytes(locum.pids[1], "RssAnon")

    def growth():
        return (memory_bytes(locum.pids[1], "RssAnon") - before) / STREAMS

    def pass_event(pieces, upstream):
        upstream.chunk(EVENT)
        received = b""
        while len(received) < len(EVENT):
            received += next(pieces)
        assert received == EVENT

    def open_stream():
        client = locum.dial(own_site.token)
        assert client.connect().status == 200
        client.start_tls(context)
        client.send(client.head("GET", "/events"))
        upstream = own_site.api.take()
        upstream.start_chunked({"Content-Type": "text/event-stream"})
        return client.body_pieces(client.read_response_head()), upstream

    streams = [open_stream() for _ in range(STREAMS)]
    for stream in streams:
        pass_event(*stream)
    wait_until(lambda: growth() < 64 * KIB, "quiet streams to give up their buffers")
    for stream in streams:
        pass_event(*stream)

    locum.close_clients()
    wait_until(lambda: growth() < 16 * KIB, "the memory to come back")


class Halting:
    """Stands below a Layer. While `cut` is set, it sends that many bytes and holds the rest."""

    def __init__(self, sock):
        self.sock, self.recv, self.close = sock, sock.recv, sock.close
        self.cut, self.rest = None, b""

    def sendall(self, data):
        self.sock.sendall(data[: self.cut])
        self.rest = data[self.cut :]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_a_record_may_pause_anywhere(site, version):
    site.start()
    context = client_context(site.locum.ca_file)
    context.maximum_version = version
    paused = []
    for cut in (0, 3, 5, 20):  # before, in and after the record's header, and in its body
        client = site.locum.dial(site.token)
        assert client.connect().status == 200
        below = Halting(client.sock)
        client.sock = Layer(below, context, "api.test")
        assert client.get().status == 200
        below.cut = cut
        client.send(client.head("GET", "/"))
        paused.append((client, below))
    time.sleep(1.2)  # for the injector to find them quiet; if it does not, less is tested
    for client, below in paused:
        below.sock.sendall(below.rest)
        assert client.read_response().text == "ok"
