"""Memory at idle, and for each stream that is open and quiet."""

# mypy: disable-error-code="import-untyped"

import resource
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from generator import LoadFailed, Target, family
from h2.connection import H2Connection
from h2.events import DataReceived
from harness import TIMEOUT, Locum, basic
from servers import HOST, OPEN_FILES, Servers

SPARE_FILES = 1000
STREAMS_A_TOKEN = 500
STREAMS_A_CONNECTION = 100
SETTLING_SECONDS = 3
GROUP = "prime256v1"  # the system may prefer one that makes 40,000 handshakes slow
HEAD = (
    b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n"
    b"X-Accel-Buffering: no\r\n\r\n"
)
EVENT = b'data: {"text": "Hello"}\n\n'
CHUNK = b"%x\r\n%s\r\n" % (len(EVENT), EVENT)

Awaiting = Callable[[], None]  # returns once each of its streams has had one more event


def pss_kib(pids: list[int]) -> int:
    try:
        rollups = [Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids]
    except PermissionError:
        sys.exit("Only root can read the memory use of Locum's daemons. Run this part as root.")
    return sum(int(rollup.split("\nPss:")[1].split()[0]) for rollup in rollups)


def settled_kib(pids: list[int]) -> int:
    time.sleep(SETTLING_SECONDS)
    return pss_kib(pids)


def read_until(sock: socket.socket, end: bytes) -> bytes:
    received = b""
    while end not in received:
        if not (more := sock.recv(4096)):
            raise LoadFailed(f"a stream ended after {received!r}")
        received += more
    return received


class EventSource:
    """An upstream that answers each request with one event, and keeps its stream open."""

    def __init__(self, servers: Servers, stack: ExitStack) -> None:
        self._key = servers.key.encode()
        self._context = servers.locum.ca.server_context(HOST)
        self._context.set_ecdh_curve(GROUP)
        self._listener = stack.enter_context(socket.create_server(("127.0.0.1", servers.upstream)))
        self._streams: list[socket.socket] = []
        stack.callback(self._close)
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                plain = self._listener.accept()[0]
                plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                sock = self._context.wrap_socket(plain, server_side=True)
                if self._key in read_until(sock, b"\r\n\r\n"):
                    self._streams.append(sock)
                    sock.sendall(HEAD + CHUNK)

    def send_to_all(self) -> None:
        for sock in self._streams:
            sock.sendall(CHUNK)

    def _close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        for sock in self._streams:
            sock.close()


class Clients:
    def __init__(self, target: Target, stack: ExitStack, http2: bool) -> None:
        self._target, self._stack = target, stack
        self._context = ssl.create_default_context(cafile=target.ca_file)
        self._context.set_ecdh_curve(GROUP)
        self._context.set_alpn_protocols(["h2" if http2 else "http/1.1"])

    def _dial(self, credential: str) -> socket.socket:
        sock = socket.create_connection(("127.0.0.1", self._target.port), TIMEOUT)
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if self._target.proxy_login:
            login = f"Proxy-Authorization: {basic('locum', credential)}"
            sock.sendall(f"CONNECT {HOST}:443 HTTP/1.1\r\nHost: {HOST}\r\n{login}\r\n\r\n".encode())
            if b" 200 " not in (answer := read_until(sock, b"\r\n\r\n")):
                raise LoadFailed(f"CONNECT was refused: {answer!r}")
        return self._stack.enter_context(self._context.wrap_socket(sock, server_hostname=HOST))

    def open_http1(self, credential: str) -> Awaiting:
        sock = self._dial(credential)
        fields = f"Host: {HOST}\r\nAuthorization: Bearer {credential}\r\n"
        sock.sendall(f"GET /events HTTP/1.1\r\n{fields}\r\n".encode())

        def awaiting() -> None:
            read_until(sock, EVENT)

        awaiting()
        return awaiting

    def open_http2(self, credential: str) -> Awaiting:
        sock, session = self._dial(credential), H2Connection()
        session.initiate_connection()
        fields = [(":method", "GET"), (":scheme", "https"), (":authority", HOST)]
        fields += [(":path", "/events"), ("authorization", f"Bearer {credential}")]

        def awaiting(streams: int = STREAMS_A_CONNECTION) -> None:
            while streams > 0:
                sock.sendall(session.data_to_send())
                if not (received := sock.recv(65536)):
                    raise LoadFailed("an HTTP/2 connection ended")
                for event in session.receive_data(received):
                    if isinstance(event, DataReceived):
                        streams -= event.data.endswith(b"\n\n")

        for _ in range(STREAMS_A_CONNECTION):
            session.send_headers(session.get_next_available_stream_id(), fields, end_stream=True)
            awaiting(1)
        return awaiting


def kib_a_stream(servers: Servers, target: Target, streams: int, http2: bool) -> float:
    with ExitStack() as stack:
        source = EventSource(servers, stack)
        clients = Clients(target, stack, http2)
        open_some = clients.open_http2 if http2 else clients.open_http1
        before = settled_kib(target.pids())
        opened = [
            open_some(target.credentials[number // STREAMS_A_TOKEN % len(target.credentials)])
            for number in range(0, streams, STREAMS_A_CONNECTION if http2 else 1)
        ]
        after = settled_kib(target.pids())
        source.send_to_all()
        for awaiting in opened:
            awaiting()
    return (after - before) / streams


def streams_that_fit(wanted: int, http2: bool) -> int:
    """Over HTTP/1.1, a proxy needs two open files for each."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))
    streams = min(wanted, (OPEN_FILES - SPARE_FILES) // (1 if http2 else 2))
    return max(streams // STREAMS_A_CONNECTION, 1) * STREAMS_A_CONNECTION


def with_tokens(servers: Servers, streams: int) -> Target:
    """Enough tokens that none is near its share."""
    target = servers.injector()
    target.credentials = [
        servers.locum.issue("github", ttl_seconds=3600).string
        for _ in range(0, streams, STREAMS_A_TOKEN)
    ]
    return target


def measure_idle(locum: Locum) -> None:
    """With the default settings, after a first request."""
    locum.mock(HOST)
    locum.add_secret("github")
    token = locum.issue("github")
    if locum.client(token, HOST).get("/user").status != 200:
        raise LoadFailed("the first request was refused")
    locum.close_clients()
    pids = family(locum.pids[0])
    total = settled_kib(pids) / 1024
    broker = pss_kib(pids[:1]) / 1024
    print(f"\nMemory at idle, MiB (PSS)\n  {'Locum':<14}{total:10.1f}  (the broker: {broker:.1f})")
