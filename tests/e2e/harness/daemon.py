"""One Locum on a scratch home: its command line, its admin API and its daemon."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from .certs import Authority
from .client import Client, client_context
from .http2 import H2Client, H2Mock
from .leaks import Register, fresh_secret, read_files
from .mock import Mock, Server
from .process import TIMEOUT, end_group, is_running, start_janitor, state, wait_until
from .user import ORDINARY_USER, as_user, connect_as, give_to
from .wire import Headers, Response, Wire, as_fields, format_head

BIN = Path(os.environ.get("LOCUM_BIN") or Path(__file__).parents[3] / "build/bin").resolve()
_PROGRAM = (BIN / "locum").read_bytes() if (BIN / "locum").exists() else b""
SANITIZED = b"__asan_init" in _PROGRAM or b"__tsan_init" in _PROGRAM
INSTRUMENTED = SANITIZED or b"__gcov_init" in _PROGRAM
SANITIZER_REPORT = re.compile(
    rb"(?:(?:ERROR|FATAL): \w+Sanitizer|ThreadSanitizer: |: runtime error: ).{0,6000}", re.DOTALL
)

Env = Mapping[str, str | None]


class Token(dict[str, Any]):
    """The answer of POST /v1/tokens."""

    @property
    def id(self) -> str:
        return str(self["id"])

    @property
    def string(self) -> str:
        return str(self["token"])

    def placeholder(self, secret: str | None = None, part: str = "value") -> str:
        (name,) = [secret] if secret else self["placeholders"]
        return str(self["placeholders"][name][part])


class Locum:
    """Nothing runs at first: set `config` and `env`, and make the mocks, before the daemon starts.

    api() and all that is built on it start `locum serve` if no daemon was seen yet. cli() starts
    nothing itself, so there the daemon starts on first use, as it does for a user.

    If unprivileged, and the tests run as root, all that it starts runs as an ordinary user, who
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
        self.server: subprocess.Popen[bytes] | None = None
        self._status: dict[str, Any] = {}
        self._ending: set[int] = set()  # pids that were asked to end
        self._problems: list[str] = []
        self._clients: list[Client | H2Client] = []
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

    def cli(self, *args: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `locum`, with run()'s options. A value given to `secret` enters the register."""
        if "secret" in args[:2]:
            self._register_input(args, options)
        if "stop" in args[:2]:
            self.expect_exit()
        result = self.run(BIN / "locum", *args, **options)
        if result.returncode in (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS):
            self._problems.append(f"locum {args} died of signal {-result.returncode}")
        if not self.pids or not is_running(self.pids[0]):
            self._look()
        return result

    def cli_json(self, *args: str | Path, **options: Any) -> Any:
        return json.loads(self.cli(*args, "--json", **options).stdout)

    def cli_lines(self, *args: str | Path, **options: Any) -> list[Any]:
        lines = self.cli(*args, "--json", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def _register_input(self, args: tuple[str | Path, ...], options: dict[str, Any]) -> None:
        value = options.get("input") or ""
        if "--from-env" in args[:-1]:
            name = str(args[args.index("--from-env") + 1])
            value = self.environment(options.get("env")).get(name, "")
        self.leaks.add(value)
        with contextlib.suppress(ValueError):
            self.leaks.add(json.loads(value))

    # The admin API

    def _dial_admin(self) -> socket.socket:
        if self.uid != os.geteuid():
            return connect_as(self.uid, self.home / "run/admin.sock")
        folder = os.open(self.home / "run", os.O_PATH)  # the whole path may not fit in sun_path
        sock = socket.socket(socket.AF_UNIX)
        try:
            sock.settimeout(TIMEOUT)
            sock.connect(f"/proc/self/fd/{folder}/admin.sock")
        except OSError:
            sock.close()
            raise
        finally:
            os.close(folder)
        return sock

    def _exchange(
        self, sock: socket.socket, method: str, path: str, body: Any, headers: Headers
    ) -> Response:
        fields = {"Host": "localhost", "Connection": "close"}
        data = b""
        if body is not None:
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            fields |= {"Content-Type": "application/json", "Content-Length": str(len(data))}
        fields |= as_fields(headers)
        with sock:
            wire = Wire(sock)
            with contextlib.suppress(ConnectionError):  # it may refuse before it has read all
                wire.send(format_head(f"{method} {path} HTTP/1.1", fields) + data)
            response = wire.read_response(method)
        self.leaks.watch(f"the answer to {method} {path}", wire.received)
        return response

    def call(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        key: str | None = None,
        tcp: bool = False,
        headers: Headers = (),
    ) -> Response:
        """Any answer. body: JSON or bytes. Goes by TCP if given an identity's key."""
        if not self.pids:
            self.start()
        if path.startswith("/v1/secrets") and isinstance(body, dict):
            self.leaks.add(body.get("value", ""))
        if (method, path) == ("POST", "/v1/stop"):
            self.expect_exit()
        if key is None and not tcp:
            return self._exchange(self._dial_admin(), method, path, body, headers)
        url = urlsplit(self._status["api_url"])
        sock = socket.create_connection((url.hostname, url.port or 0), TIMEOUT)
        if url.scheme == "https":
            sock = client_context(self.ca.file).wrap_socket(sock, server_hostname=url.hostname)
        login = [("Authorization", f"Bearer {key}")] if key is not None else []
        fields = [("Host", url.netloc), *login, *as_fields(headers)]
        return self._exchange(sock, method, path, body, fields)

    def api(self, method: str, path: str, body: Any = None, **options: Any) -> Any:
        """The JSON of an answer that must be a success."""
        response = self.call(method, path, body, **options)
        assert response.status // 100 == 2, f"{method} {path}: {response.status} {response.text}"
        return response.json() if response.body else None

    def add_secret(self, name: str, *hosts: str, value: Any = None, **keys: Any) -> Any:
        """Returns the value: a fresh one, unless given."""
        value = fresh_secret() if value is None else value
        if hosts:
            keys["hosts"] = [{"host": host} for host in hosts]
        self.api("POST", "/v1/secrets", {"name": name, "value": value, **keys})
        return value

    def add_scope(self, name: str, **keys: Any) -> Any:
        return self.api("POST", "/v1/scopes", {"name": name, **keys})

    def issue(self, *scopes: str, **keys: Any) -> Token:
        return Token(self.api("POST", "/v1/tokens", {"scopes": scopes, **keys}))

    def revoke(self, token: Token) -> None:
        self.api("POST", f"/v1/tokens/{token.id}/revoke", {})

    def events(self, **filters: Any) -> Iterator[Any]:
        """The audit events that match, oldest first, over all pages."""
        query = {"order": "asc", "limit": 500, **filters}
        while True:
            page = self.api("GET", "/v1/audit?" + urlencode(query))
            yield from page["items"]
            if page["next"] is None:
                return
            query["cursor"] = page["next"]

    def audit(self, **filters: Any) -> list[Any]:
        return list(self.events(**filters))

    # The proxy

    @property
    def proxy(self) -> tuple[str, int]:
        if not self.pids:
            self.start()
        url = urlsplit(self._status["proxy_url"])
        return url.hostname, url.port

    @property
    def ca_file(self) -> Path:
        """Locum's own root, which its clients trust."""
        return self.home / "ca.pem"

    def proxy_url(self, token: Token | None = None) -> str:
        login = f"locum:{token.string}@" if token else ""
        return "http://{}{}:{}".format(login, *self.proxy)

    def dial(
        self, token: Token | str | None = None, origin: str = "api.test", via: str = "connect"
    ) -> Client:
        """A connection on which nothing is sent yet. token is the proxy password."""
        password = token.string if isinstance(token, Token) else token
        client = Client(self.proxy, origin, via, password, self.leaks)
        self._clients.append(client)
        return client

    def client(
        self, token: Token | str | None = None, origin: str = "api.test", via: str = "connect"
    ) -> Client:
        """A connection that is ready for requests."""
        client = self.dial(token, origin, via)
        if via == "connect":
            response = client.connect()
            assert response.status == 200, f"CONNECT {origin}: {response}"
            if client.tls:
                client.start_tls(client_context(self.ca_file))
        return client

    def h2_client(self, token: Token | str, origin: str = "api.test") -> H2Client:
        """HTTP/2 inside CONNECT: by ALPN, or for "http://…" by prior knowledge."""
        tunnel = self.dial(token, origin)
        assert tunnel.connect().status == 200
        if tunnel.tls:
            context = client_context(self.ca_file)
            context.set_alpn_protocols(["h2", "http/1.1"])
            tunnel.start_tls(context)
            assert isinstance(tunnel.sock, ssl.SSLSocket)
            assert tunnel.sock.selected_alpn_protocol() == "h2"
        client = H2Client(tunnel.sock, tunnel.authority, self.leaks)
        self._clients.append(client)
        return client

    # The daemon

    def _look(self) -> dict[str, Any] | None:
        """The status, if a daemon answers. Notes a process that has gone unasked."""
        try:
            status: dict[str, Any] = self._exchange(
                self._dial_admin(), "GET", "/v1/status", None, ()
            ).json()
        except OSError:
            status = {}
        pids = [pid for pid in status.get("pids", []) if pid]
        for name, pid in zip(("broker", "injector"), self.pids, strict=False):
            if pid not in pids and pid not in self._ending and (pids or not is_running(pid)):
                self._problems.append(f"the {name} ({pid}) ended unasked")
                self._ending.add(pid)
        if pids:
            self.pids, self._status = pids, status
        elif not any(map(is_running, self.pids)):
            self.pids = []
        return status or None

    def status(self) -> dict[str, Any]:
        if not self.pids:
            self.start()
        status = self._look()
        assert status, f"the daemon does not answer:\n{self.log()}"
        return status

    def wait_healthy(self) -> None:
        def healthy() -> bool:
            ended = self.server is not None and self.server.poll() is not None
            status = self._look()
            assert status or not ended, f"locum serve ended:\n{self.log()}"
            return bool(status and status["healthy"] and not self._ending & set(self.pids[1:]))

        wait_until(healthy, "the daemon to be healthy")

    def start(self, *wrapper: str) -> "Locum":
        """Runs `locum serve`, under a wrapper such as prlimit if given, unless a daemon is up."""
        if self._look() is None:
            with (self.logs / "serve.log").open("ab") as log:
                self.server = self.spawn(*wrapper, BIN / "locum", "serve", stdout=log, stderr=log)
            # Reaped at once, or `locum stop` would wait on a zombie.
            threading.Thread(target=self.server.wait, daemon=True).start()
        self.wait_healthy()
        return self

    def expect_exit(self) -> None:
        """Says that the test is about to end the daemon by means of its own."""
        self._look()
        self._ending.update(self.pids)

    def signal(self, process: str, number: int) -> None:
        """process: "broker" or "injector". Waits for the effect, but not for a broker to drain."""
        index = ("broker", "injector").index(process)
        pid = self.pids[index]
        if number not in (signal.SIGSTOP, signal.SIGCONT):
            self._ending.update(self.pids[index:])
        os.kill(pid, number)
        if number == signal.SIGSTOP:
            wait_until(lambda: state(pid) == "T", f"the {process} to stop")
        elif number == signal.SIGKILL or (process, number) == ("injector", signal.SIGTERM):
            wait_until(lambda: not is_running(pid), f"the {process} to die")

    def _signal_all(self, number: int) -> None:
        for pid in filter(is_running, self.pids):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def stop(self) -> None:
        """Stops the daemon without draining, if one runs, however it was started."""
        self._signal_all(signal.SIGCONT)
        if self._look():
            self._ending.update(self.pids)
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pids[0], signal.SIGINT)
        try:
            wait_until(lambda: not any(map(is_running, self.pids)), "the daemon to stop")
        except TimeoutError as error:
            self._problems.append(str(error))
            self._signal_all(signal.SIGKILL)
        if self.server and self.pids and self.server.pid == self.pids[0]:
            code = self.server.wait(TIMEOUT)
            if code not in (0, -signal.SIGKILL):
                self._problems.append(f"locum serve exited {code}")
        self.pids, self.server = [], None

    def restart(self) -> None:
        self.stop()
        self.start()

    def log(self) -> str:
        paths = (self.logs / "serve.log", self.home / "locum.log")
        return "".join(path.read_text(errors="replace") for path in paths if path.is_file())

    # The end of a test

    def close_clients(self) -> None:
        while self._clients:
            self._clients.pop().close()

    def problems(self) -> list[str]:
        """What went wrong since the last call, whatever the test was looking at."""
        if self.pids:
            self._look()
        found = self._problems + self.leaks.search(self.home, self.logs)
        outputs = [*self.leaks.outputs(), *read_files(self.logs), ("the log", self.log().encode())]
        for label, data in outputs:
            if report := SANITIZER_REPORT.search(data):
                found.append(f"a sanitizer report in {label}: {report[0].decode(errors='replace')}")
        for mock in self.mocks:
            found += [f"a mock failed: {error}" for error in mock.errors]
            mock.errors.clear()
        self._problems = []
        self.leaks.clear_outputs()
        return found

    def close(self) -> list[str]:
        """Ends all that was started, removes the scratch folder, and returns the problems."""
        try:
            found = self.leaks.search(self.home)  # a clean stop removes the spool and the WAL
            self.close_clients()
            self.stop()
            found += self.problems()
            return [*dict.fromkeys(found), f"the log:\n{self.log()[-4000:]}"] if found else []
        finally:
            for child in self._children:
                end_group(child)
            for mock in self.mocks:
                mock.stop()
            self._janitor.communicate()
