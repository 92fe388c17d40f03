"""Agents and the API that they call, for trials under faults.

Both note what they see, on one clock. Each request's path is unique, and each piece of a stream has
the time at which it was made. Every such time is read before the first byte is written, so a delay
can only make it seem earlier.
"""

import contextlib
import itertools
import ssl
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Protocol

from .client import Client
from .daemon import Token
from .leaks import Register
from .mock import Exchange, Mock
from .wire import Response, chunk

ORIGIN = "api.test"
PAUSE = 0.05  # between an agent's requests, and between a stream's pieces
UPLOAD_PATIENCE = 2
ONCE, UPLOAD, DOWNLOAD = "once", "upload", "download"


class Injector(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def proxy(self) -> tuple[str, int]: ...


@dataclass
class Attempt:
    path: str
    kind: str
    injector: str
    began: float
    arrivals: int = 0  # at the API
    value: int = -1  # which of the secret's values it had there
    is_open: bool = False  # at the API
    newest_piece: float = 0  # when the last piece to get through was made
    answer: tuple[int, str | None] | None = None  # the status and Locum's code
    refusal: Response | None = None
    seconds: float = 0  # until the answer


@dataclass
class Use:
    """One token, and all that became of it."""

    token: Token
    budget: int | None = None
    revocation_began: float | None = None
    revoked: float | None = None  # when the first call to revoke it had returned
    attempts: list[Attempt] = field(default_factory=list)

    def since(self, moment: float, injector: Injector | None = None) -> list[Attempt]:
        return [
            attempt
            for attempt in self.attempts
            if attempt.began > moment and (not injector or attempt.injector == injector.name)
        ]


def pieces_until(stop: threading.Event, pause: float) -> Iterator[bytes]:
    while not stop.wait(pause):
        yield b"%r\n" % time.monotonic()


def receive(attempt: Attempt, pieces: Iterable[bytes], stop: threading.Event) -> None:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        if lines:
            attempt.newest_piece = float(lines[-1])
        if stop.is_set():
            return


class Traffic:
    """The API echoes its credential, so all that the agents receive is for `leaks` to search."""

    def __init__(self, api: Mock, leaks: Register, pause: float = PAUSE) -> None:
        self.api, self.leaks, self.pause = api, leaks, pause
        self.values: dict[str, int] = {}  # the secret's, numbered from the oldest
        self.uses: list[Use] = []
        self.errors: list[str] = []  # of the threads
        self.api.handle(self._serve)
        self.tls = ssl.create_default_context()
        self._attempts: dict[str, Attempt] = {}
        self._numbers = itertools.count()

    def _serve(self, exchange: Exchange) -> None:
        attempt, never = self._attempts[exchange.request.target], threading.Event()
        attempt.arrivals += 1
        credential = exchange.request.header("Authorization") or ""
        attempt.value = self.values[credential.removeprefix("Bearer ")]
        attempt.is_open = True
        try:
            if attempt.kind == DOWNLOAD:
                exchange.start_chunked()
                for piece in pieces_until(never, self.pause):
                    exchange.chunk(piece)
            elif attempt.kind == UPLOAD:
                receive(attempt, exchange.body_pieces(), never)
            else:
                exchange.respond(credential)
        finally:
            attempt.is_open = False

    def in_background(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except Exception:
                self.errors.append(traceback.format_exc())

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        return thread

    def _connect(self, use: Use, injector: Injector) -> Client:
        client = Client(injector.proxy, ORIGIN, "connect", use.token.string, self.leaks)
        try:
            if client.connect().status != 200:
                raise ConnectionRefusedError
            client.start_tls(self.tls)
        except OSError:
            client.close()
            raise
        return client

    def _attempt(
        self, client: Client, use: Use, injector: Injector, kind: str, stop: threading.Event
    ) -> bool:
        """Whether the connection can take another."""
        path = f"/{kind}/{next(self._numbers)}"
        attempt = self._attempts[path] = Attempt(path, kind, injector.name, time.monotonic())
        use.attempts.append(attempt)
        if kind == UPLOAD:
            client.send(client.head("POST", path, {"Transfer-Encoding": "chunked"}))
            for piece in pieces_until(stop, self.pause):
                client.send(chunk(piece))
                # An injector reads and drops the rest of a refused body, so sending won't fail.
                if not attempt.is_open and time.monotonic() > attempt.began + UPLOAD_PATIENCE:
                    break
            return False
        client.send(client.head("GET", path))
        response = client.read_response_head()
        attempt.answer, attempt.seconds = response.refusal, time.monotonic() - attempt.began
        if kind == DOWNLOAD and response.status == 200:
            receive(attempt, client.body_pieces(response), stop)
            return False
        client.read_body(response)
        attempt.refusal = response if response.status != 200 else None
        return response.header("Connection") != "close"

    def call_once(self, use: Use, injector: Injector) -> tuple[int, str | None] | None:
        """The answer, if one came. No other agent may be calling with this Use."""
        with (
            contextlib.suppress(OSError),
            contextlib.closing(self._connect(use, injector)) as client,
        ):
            self._attempt(client, use, injector, ONCE, threading.Event())
            return use.attempts[-1].answer
        return None

    def call(
        self, current: Callable[[], Use], injector: Injector, kind: str, stop: threading.Event
    ) -> threading.Thread:
        """Starts an agent that keeps calling with the current token, whatever it is told."""

        def work() -> None:
            while not stop.wait(self.pause if kind == ONCE else 5 * self.pause):
                use = current()
                with (
                    contextlib.suppress(OSError),
                    contextlib.closing(self._connect(use, injector)) as client,
                ):
                    while self._attempt(client, use, injector, kind, stop):
                        if stop.wait(self.pause) or current() is not use:
                            break

        return self.in_background(work)
