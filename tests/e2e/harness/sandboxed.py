"""Commands under `locum run`, and a terminal to type them at."""

import contextlib
import fcntl
import os
import re
import select
import subprocess
import termios
from pathlib import Path
from typing import Any

from .daemon import Locum
from .process import TIMEOUT
from .programs import BIN

PYTHON = "/usr/bin/python3"
# The tests may have inherited ignored signals, which no shell can trap.
AFRESH = ("env", "--default-signal")


class Sandboxed:
    """Runs commands in a project folder, with the scope "net"."""

    def __init__(self, locum: Locum, *allow: str) -> None:
        self.locum = locum
        self.folder = locum.work / "project"
        self.folder.mkdir()
        locum.add_scope("net", allow=list(allow or ["api.test"]))

    def argv(self, script: str, *flags: str, shell: str = "sh") -> list[str | Path]:
        return [BIN / "locum", "run", "--scope", "net", *flags, "--", shell, "-c", script]

    def run(
        self,
        script: str,
        *flags: str,
        shell: str = "sh",
        under: tuple[str, ...] = (),
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        """under: a command that ends by executing the rest."""
        argv = self.argv(script, *flags, shell=shell)
        return self.locum.run(*under, *argv, cwd=self.folder, **options)

    def python(self, script: str, *flags: str, **options: Any) -> subprocess.CompletedProcess[str]:
        return self.run(script, *flags, shell=PYTHON, **options)

    def start(self, script: str, *flags: str, shell: str = "sh") -> Any:
        """Returns once the script has printed the line "ready"."""
        argv = self.argv(script, *flags, shell=shell)
        pipes: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        child = self.locum.spawn(*AFRESH, *argv, cwd=self.folder, **pipes)
        assert child.stdout.readline() == b"ready\n", child.communicate(timeout=TIMEOUT)
        return child


def descendants(pid: int) -> list[int]:
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):  # it has just ended
            parents[int(path.parent.name)] = int(path.read_bytes().rpartition(b")")[2].split()[1])
    found = [pid]
    for ancestor in found:
        found += [child for child, parent in parents.items() if parent == ancestor]
    return found[1:]


class Terminal:
    """A pseudo-terminal, with a command as its session's leader."""

    def __init__(self, locum: Locum, *argv: str | Path, **options: Any) -> None:
        self.master, self.slave = os.openpty()
        self.unread = b""
        self.resize(24, 80)
        self.settings = termios.tcgetattr(self.slave)
        streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.child = locum.spawn(
            *AFRESH,
            *argv,
            preexec_fn=lambda: fcntl.ioctl(2, termios.TIOCSCTTY, 0),
            **streams | options,
        )

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self.master, (rows, columns))

    def type(self, keys: str) -> None:
        os.write(self.master, keys.encode())

    def expect(self, pattern: str) -> re.Match[bytes]:
        """Reads up to the end of the first match."""
        while not (match := re.search(pattern.encode(), self.unread, re.DOTALL)):
            ready = select.select([self.master], [], [], TIMEOUT)[0]
            assert ready, f"no {pattern!r} in {self.unread[-2000:]!r}"
            self.unread += os.read(self.master, 1 << 16)
        self.unread = self.unread[match.end() :]
        return match

    def is_as_found(self) -> bool:
        return termios.tcgetattr(self.slave) == self.settings

    def close(self) -> None:
        """Hangs up. Safe to repeat."""
        if self.master >= 0:
            os.close(self.master)
            os.close(self.slave)
        self.master = self.slave = -1
