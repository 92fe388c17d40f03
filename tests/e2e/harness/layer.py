"""TLS that can lie inside TLS, and be closed one way, which the ssl module's sockets cannot."""

import contextlib
import ssl
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Layer:
    """A client's end, with as much of a socket as a Wire needs. For one thread."""

    def __init__(self, below: Any, context: ssl.SSLContext, name: str) -> None:
        self.below = below
        self._in, self._out = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._in, self._out, server_hostname=name)
        self._drive(self.tls.do_handshake)

    def _flush(self) -> None:
        if self._out.pending:
            self.below.sendall(self._out.read())

    def _drive(self, step: Callable[[], T]) -> T:
        while True:
            try:
                result = step()
            except ssl.SSLWantReadError:
                self._flush()
                if data := self.below.recv(1 << 16):
                    self._in.write(data)
                else:
                    self._in.write_eof()
            else:
                self._flush()
                return result

    def sendall(self, data: bytes) -> None:
        self._drive(lambda: self.tls.write(data))

    def recv(self, size: int) -> bytes:
        """An end without close_notify is an error."""
        try:
            return self._drive(lambda: self.tls.read(size))
        except ssl.SSLZeroReturnError:
            return b""

    def end_sending(self) -> None:
        with contextlib.suppress(ssl.SSLWantReadError):
            self.tls.unwrap()
        self._flush()

    def close(self) -> None:
        self.below.close()
