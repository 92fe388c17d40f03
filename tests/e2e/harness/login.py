"""`locum secret login` while it runs, and a browser's last step."""

import http.client
import json
import select
import subprocess
from typing import Any
from urllib.parse import urlsplit

from .daemon import Locum
from .process import TIMEOUT
from .programs import BIN


def visit(url: str) -> int:
    """The status of a GET to a port on loopback."""
    parts = urlsplit(url)
    assert parts.hostname in ("127.0.0.1", "localhost")
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=TIMEOUT)
    try:
        connection.request("GET", f"{parts.path}?{parts.query}")
        return connection.getresponse().status
    finally:
        connection.close()


class Login:
    """Once made, it has shown its address: see `url` and `shown`."""

    def __init__(self, locum: Locum, name: str, *flags: str, **options: Any) -> None:
        self._leaks = locum.leaks
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        words = ("secret", "login", name, "--json", *flags)
        self.child = locum.spawn(BIN / "locum", *words, bufsize=0, **{**pipes, **options})
        assert select.select([self.child.stdout], [], [], TIMEOUT)[0], "it showed no address"
        line = self.child.stdout.readline()
        assert line, self.child.stderr.read()
        self._leaks.watch("the output of secret login", line)
        self.shown = json.loads(line)
        self.url: str = self.shown["url"]
        self.stderr = ""

    def _end(self, pasted: str, status: int) -> bytes:
        out, err = self.child.communicate(pasted.encode() or None, TIMEOUT)
        self._leaks.watch("the output of secret login", out + err)
        self.stderr = err.decode()
        assert self.child.returncode == status, self.stderr
        return bytes(out)

    def succeeds(self, pasted: str = "") -> Any:
        """Returns its last line."""
        return json.loads(self._end(pasted, 0))

    def fails(self, pasted: str = "") -> str:
        """Returns what it said."""
        assert self._end(pasted, 1) == b""
        return self.stderr
