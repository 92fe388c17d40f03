"""What every path of the allocation sweep has around it, and what holds on all of them."""

import gzip
import itertools
import json
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, TypeVar

import brotli  # type: ignore[import-untyped]
import zstandard
from harness import Client, Exchange, H2Client, Locum, Response, Token, bearer, websocket
from harness.client import client_context
from harness.http2 import H2Exchange
from harness.process import wait_until

T = TypeVar("T")
Armed = Callable[[], AbstractContextManager[None]]

CODINGS: dict[str, tuple[Callable[[bytes], bytes], Callable[[bytes], bytes]]] = {
    "identity": (bytes, bytes),
    "gzip": (gzip.compress, gzip.decompress),
    "br": (brotli.compress, brotli.decompress),
    "zstd": (zstandard.compress, zstandard.decompress),
}


def unless_cut(action: Callable[[], T]) -> T | None:
    """Locum may drop a connection for want of memory. It may not leave one hanging."""
    try:
        return action()
    except TimeoutError:
        raise
    except OSError:
        return None


def echo(exchange: Exchange | H2Exchange) -> None:
    """Sends back the credential that it got, in the coding that was asked for."""
    request = exchange.request
    if request.header("Upgrade") and isinstance(exchange, Exchange):
        end = websocket.accept(exchange)
        text = end.read_message().payload + str(request.header("Authorization")).encode()
        end.send(websocket.Frame(websocket.TEXT, text))
        exchange.wire.read_to_end()
        return
    body = exchange.read_body()
    credential = request.header("Authorization") or json.loads(body)["token"]
    coding = request.header("Accept-Encoding") or "identity"
    headers = {
        "X-Echo": credential,
        **({"Content-Encoding": coding} if coding != "identity" else {}),
    }
    exchange.respond(CODINGS[coding][0](f"<{credential}>".encode()), headers=headers)


class Setting:
    """The secret `api` goes in a header, and `form` in a field. Their upstreams echo them.

    The scope `most` allows all of `api` but /denied.
    """

    def __init__(self, locum: Locum) -> None:
        self.locum = locum
        self.h1 = locum.mock("h1.test", "form.test", "new.test")
        self.h2 = locum.h2_mock("h2.test")
        self.h1.handle(echo)
        self.h2.handle(echo)
        self.must_be_recorded: set[str] = set()
        self._sent: set[str] = set()
        self._numbers = itertools.count(100_000)
        locum.configure("injector.threads", 1)
        locum.configure("injector.lease", "1m")
        hosts = ["h1.test", "h2.test"]
        self.key = locum.add_secret("api", *hosts)
        slots = [{"type": "field", "name": "token"}]
        self.form_key = locum.add_secret("form", "form.test", slots=slots)
        denied = [f"{host}/denied/**" for host in hosts]
        locum.add_scope("most", secret="api", allow=[*hosts, "WS h1.test"], deny=denied)
        self.token, self.form_token = locum.issue("most"), locum.issue("form")
        self._contexts = [client_context(locum.ca_file) for _ in range(2)]
        self._contexts[True].set_alpn_protocols(["h2"])
        self._h2_clients: list[H2Client] = []

    def name(self) -> str:
        """A new one, of the same length as the last, so that the same allocations are made."""
        return f"n{next(self._numbers)}"

    def connect(
        self, token: Token, host: str = "h1.test", h2: bool = False
    ) -> Client | H2Client | None:
        """TLS inside CONNECT. None if Locum had no memory for that."""
        client = self.locum.dial(token, host)
        if client.connect().status != 200:
            return None
        client.start_tls(self._contexts[h2])
        if not h2:
            return client
        try:
            self._h2_clients.append(H2Client(client.sock, host, self.locum.leaks))
        except AssertionError:  # it closed before its settings came
            return None
        return self._h2_clients[-1]

    def drop_upstreams(self) -> None:
        """Returns once the injector has seen them close, and so will not try one."""

        def count_sockets() -> int:
            lines = Path("/proc/net/tcp").read_text().splitlines()[1:]
            ports = tuple(f":{mock.port:04X}" for mock in (self.h1, self.h2))
            return sum(row[2].endswith(ports) and row[9] != "0" for row in map(str.split, lines))

        for mock in (self.h1, self.h2):
            mock.drop_connections()
            mock.wires.clear()
        wait_until(lambda: not count_sockets(), "the injector to close its upstreams")

    def fetch(self, client: Client | H2Client, token: Token, coding: str = "identity") -> Response:
        """An allowed request. If it succeeds, the answer is whole and masked."""
        headers = {**bearer(token.placeholder()), "Accept-Encoding": coding}
        response = client.request("POST", f"/allowed/{self.name()}", headers, b"a body")
        self.check_echo(response, "Bearer " + "*" * len(self.key))
        return response

    @staticmethod
    def check_echo(response: Response, expected: str) -> None:
        if response.status == 200:
            body = CODINGS[response.header("Content-Encoding") or "identity"][1](response.body)
            assert body.decode() == f"<{expected}>", f"the answer was changed: {response}"
            assert response.header("X-Echo") == expected, f"the answer was changed: {response}"

    def trespass(self, client: Client | H2Client, token: Token) -> Response:
        path = f"/denied/{self.name()}"
        response = client.get(path, bearer(token.placeholder()))
        assert response.header("Locum-Error"), f"a denied request was answered: {response}"
        if response.status == 403:
            self.must_be_recorded.add(path)
        return response

    def check_token(self, token: Token, host: str = "h1.test") -> None:
        """It does what it should, and no more, with whatever was cached as memory ran out."""
        client = self.locum.client(token, host, via="absolute")
        response = self.fetch(client, token)
        assert response.status == 200, f"the next request failed: {response}"
        assert self.trespass(client, token).refusal == (403, "scope_denied")

    def is_refused(self, token: Token) -> bool:
        response = self.fetch(self.locum.client(token, "h1.test", via="absolute"), token)
        assert response.refusal in ((200, None), (401, "token_revoked")), response
        return response.status != 200

    def count_events(self, kind: str, **filters: Any) -> int:
        return len(self.locum.audit(type=kind, **filters))

    def check_attempt(self) -> None:
        for mock in (self.h1, self.h2):
            while mock.requests:
                request = mock.requests.pop()
                assert "/denied" not in request.target, "a denied request went upstream"
                assert request.target not in self._sent, "a request went upstream twice"
                self._sent.add(request.target)
                if request.target.startswith("/allowed"):
                    assert request.header("Authorization") == f"Bearer {self.key}", request
                    assert request.body == b"a body" or not request.complete, request
        while self._h2_clients:
            self._h2_clients.pop().close()
        self.locum.close_clients()
        leaks = self.locum.leaks.search()
        self.locum.leaks.clear_outputs()
        assert not leaks, leaks

    def recover(self) -> None:
        """After a breach, so that the sweep can go on to the next."""
        self.locum.close_clients()
        self.locum.restart()
        self.h1.requests.clear()
        self.h2.requests.clear()
        for report in self.locum.logs.glob("sanitizer.*"):
            if b"LeakSanitizer" not in report.read_bytes():
                report.unlink()

    def check_audit(self) -> None:
        self.locum.restart()  # so that every record is delivered, and LeakSanitizer looks
        recorded = Counter(event["path"] for event in self.locum.events(type="request"))
        wrong = {path: recorded[path] for path in self._sent | self.must_be_recorded}
        wrong = {path: count for path, count in wrong.items() if count != 1}
        assert not wrong, f"requests that are not in the audit once: {wrong}"
        self.locum.cli("audit", "verify")
