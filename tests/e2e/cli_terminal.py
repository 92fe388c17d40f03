"""The command line on a pseudo-terminal that controls it, as a person has it."""

import fcntl
import os
import select
import struct
import termios
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness import BIN, TIMEOUT, Locum


class Terminal:
    def __init__(
        self,
        locum: Locum,
        *args: str,
        program: str | Path = BIN / "locum",
        columns: int = 0,
        env: Mapping[str, str | None] | None = None,
    ) -> None:
        self.keyboard, self.device = os.openpty()
        if columns:
            fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 50, columns, 0, 0))
        self.screen = bytearray()
        self._seen = 0
        locum.leaks.watch("the terminal", self.screen)
        streams: dict[str, Any] = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        self.process = locum.spawn(
            program,
            *args,
            env=env,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **streams,
        )

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.keyboard)
        os.close(self.device)

    def _read(self, timeout: float) -> bool:
        ready = bool(select.select([self.keyboard], [], [], timeout)[0])
        if ready:
            self.screen += os.read(self.keyboard, 65536)
        return ready

    def expect(self, text: str) -> None:
        while (found := self.screen.find(text.encode(), self._seen)) < 0:
            assert self._read(TIMEOUT), f"no {text!r} in {self.screen!r}"
        self._seen = found + len(text.encode())

    def type(self, keys: str) -> None:
        os.write(self.keyboard, keys.encode())

    def answer(self, prompt: str, line: str) -> None:
        self.expect(prompt)
        self.type(line + "\r")

    def finish(self) -> int:
        deadline = time.monotonic() + TIMEOUT
        while self.process.poll() is None and time.monotonic() < deadline:
            self._read(0.01)
        status: int = self.process.wait(0)
        while self._read(0.05):
            pass
        return status

    @property
    def echoes(self) -> bool:
        return bool(termios.tcgetattr(self.device)[3] & termios.ECHO)
