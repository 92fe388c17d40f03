"""A scratch home with its configuration and mocks, and the programs that run in it."""

import json
import os
import shutil
import ssl
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .certs import Authority
from .http2 import H2Mock
from .leaks import Register
from .mock import Mock, Server
from .process import TIMEOUT, end_group, start_janitor
from .programs import BIN
from .user import ORDINARY_USER, as_user, give_to

Env = Mapping[str, str | None]


class Scratch:
    """If unprivileged, and the tests run as root, all that it starts runs as an ordinary user, who
    is given whatever root has made in the scratch folder before each command.
    """

    def __init__(self, ca: Authority, home_name: str = "home", unprivileged: bool = False) -> None:
        self.ca = ca
        self.root = Path(tempfile.mkdtemp(prefix="locum-"))
        self.home = self.root / home_name  # searched for leaks, as is `logs`
        self.logs = self.root / "logs"
        self.work = self.root / "work"  # the commands' working folder and $HOME; not searched
        for folder in (self.home, self.logs, self.work):
            folder.mkdir(0o700, parents=True)
        self._janitor = start_janitor(self.root)
        self.uid = ORDINARY_USER if unprivileged else os.geteuid()
        self.bin, ca_file = BIN, ca.file
        if unprivileged:  # the originals may lie where only root can go
            self.bin = Path(shutil.copytree(BIN, self.root / "bin"))
            for program in self.bin.iterdir():
                program.chmod(0o755)  # whatever the build's umask was
            ca_file = Path(shutil.copy(ca.file, self.root / "mock-ca.pem"))
        self.leaks = Register()
        self.mocks: list[Server] = []
        self.pids: list[int] = []  # broker and injector, when last seen
        # Written to config.json before each command; None leaves that file to the test.
        self.config: Any = {
            "injector": {"listen": "127.0.0.1:0"},
            "broker": {"listen": "127.0.0.1:0"},
            "egress": {
                "allow_private": ["127.0.0.1/32"],
                "ca_files": [str(ca_file)],
                "resolve": {},
            },
        }
        self.env = {
            "PATH": f"{self.bin}:/usr/bin:/bin",
            "HOME": str(self.work),
            "LANG": "C.UTF-8",
            "LOCUM_HOME": str(self.home),
            "ASAN_OPTIONS": f"log_path={self.logs}/sanitizer",
            "UBSAN_OPTIONS": f"log_path={self.logs}/sanitizer:print_stacktrace=1",
            "TSAN_OPTIONS": f"log_path={self.logs}/sanitizer:atexit_sleep_ms=0",
        }
        self._children: list[subprocess.Popen[Any]] = []

    # Setting up

    def configure(self, key: str, value: Any) -> None:
        """configure("injector.timeouts.idle", "1s")"""
        *sections, last = key.split(".")
        section = self.config
        for name in sections:
            section = section.setdefault(name, {})
        section[last] = value

    def write_config(self) -> None:
        if self.config is None:
            return
        path, text = self.home / "config.json", json.dumps(self.config)
        if not path.exists() or path.read_text() != text:
            path.touch(0o600)
            path.write_text(text)

    def resolve(self, origin: str, address: str | list[str]) -> None:
        """Maps "[http://]HOST[:PORT]" to addresses, so that the name is never looked up."""
        assert not self.pids, "map hosts before the daemon starts"
        host = origin.removeprefix("http://")
        if ":" not in host:
            host += ":443" if host == origin else ":80"
        self.config["egress"]["resolve"][host] = address

    def mock(self, *origins: str, context: ssl.SSLContext | None = None) -> Mock:
        """One server for these origins: HTTPS with a trusted certificate, unless "http://…"."""
        if context is None and not origins[0].startswith("http://"):
            context = self.ca.server_context(*(origin.split(":")[0] for origin in origins))
        mock = Mock(context)
        self.mocks.append(mock)
        for origin in origins:
            self.resolve(origin, mock.address)
        return mock

    def h2_mock(self, origin: str) -> H2Mock:
        """An HTTPS server that speaks HTTP/2 alone."""
        mock = H2Mock(self.ca.server_context(origin.split(":")[0]))
        self.mocks.append(mock)
        self.resolve(origin, mock.address)
        return mock

    # Commands

    def environment(self, env: Env | None = None) -> dict[str, str]:
        """The clean environment, changed by env, where None unsets a variable."""
        merged = {**self.env, **(env or {})}
        return {name: value for name, value in merged.items() if value is not None}

    def spawn(self, *argv: str | Path, env: Env | None = None, **options: Any) -> Any:
        """A Popen that is ended with the test. Its output is the test's to pass to leaks.watch."""
        self.write_config()
        give_to(self.uid, self.root)
        argv = tuple(self.bin / "locum" if word == BIN / "locum" else word for word in argv)
        options = {"cwd": self.work, "stdin": subprocess.DEVNULL, **as_user(self.uid), **options}
        child = subprocess.Popen(argv, env=self.environment(env), start_new_session=True, **options)
        self._children.append(child)
        return child

    def run(
        self,
        *argv: str | Path,
        input: str | bytes | None = None,
        env: Env | None = None,
        check: bool = True,
        timeout: float = 2 * TIMEOUT,
        **options: Any,
    ) -> subprocess.CompletedProcess[str]:
        """Runs any program in the clean environment, and watches its output."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        if input is not None:
            pipes["stdin"] = subprocess.PIPE
        child = self.spawn(*argv, env=env, **{**pipes, **options})
        outputs = child.communicate(input.encode() if isinstance(input, str) else input, timeout)
        for output in outputs:
            self.leaks.watch(f"the output of {' '.join(map(str, argv[:3]))}", output or b"")
        out, err = ((output or b"").decode(errors="replace") for output in outputs)
        assert not check or child.returncode == 0, f"{argv} exited {child.returncode}:\n{out}{err}"
        return subprocess.CompletedProcess(argv, child.returncode, out, err)

    def _remove(self) -> None:
        for child in self._children:
            end_group(child)
        for mock in self.mocks:
            mock.stop()
        self._janitor.communicate()
