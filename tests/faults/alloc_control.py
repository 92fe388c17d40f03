"""Steering alloc_failing.c, through a file that it maps."""

import contextlib
import ctypes
import mmap
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from harness import BIN, Locum


class Shared(ctypes.Structure):
    _fields_ = (
        ("armed", ctypes.c_uint),
        ("repeats", ctypes.c_uint),
        ("failures", ctypes.c_uint),
        ("spared", ctypes.c_char * 128),
        ("owner", ctypes.c_char * 64),
        ("stack", ctypes.c_char * 4096),
        ("slots", ctypes.c_uint64 * (3 << 18)),
    )


class Control:
    """For one program of a Locum that has not started."""

    def __init__(self, locum: Locum, program: str, repeats: int, spared: Iterable[str]) -> None:
        self.program = program
        self.attempt = 0
        locum.env["ALLOCSAN_OPTIONS"] = str(locum.work)
        with Path(locum.work, program).open("w+b") as file:
            file.truncate(ctypes.sizeof(Shared))
            self._shared = Shared.from_buffer(mmap.mmap(file.fileno(), 0))
        self._shared.repeats = repeats
        self._shared.spared = " ".join(spared).encode()

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        """Meanwhile, the first allocation that has never been failed fails."""
        self.attempt += 1
        self._shared.armed = self.attempt
        try:
            yield
        finally:
            self._shared.armed = 0

    @property
    def failures(self) -> int:
        return int(self._shared.failures)

    @property
    def owner(self) -> str:
        """Whose allocation failed last: "locum", or a library."""
        return str(self._shared.owner.decode())

    def stack(self) -> str:
        """Where that was."""
        lines = []
        for frame in self._shared.stack.decode().splitlines()[:24]:
            module, offset, symbol = frame.split(" ")
            if module == self.program:
                command = ["addr2line", "-fips", "-e", str(BIN / module), offset]
                lines += subprocess.check_output(command, text=True).splitlines()
            elif symbol:
                lines.append(f"{symbol} in {module}")
        return "".join(f"    {line.strip()}\n" for line in lines)
