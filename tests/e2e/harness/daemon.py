"""One Locum, as its users reach it: by its command line, its admin API and its proxy."""

import contextlib
import json
import signal
import socket
import ssl
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from .certs import Authority
from .client import Client, client_context
from .http2 import H2Client
from .leaks import fresh_secret
from .lifecycle import Lifecycle
from .process import TIMEOUT, is_running
from .programs import BIN
from .wire import Headers, Response, as_fields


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


class Locum(Lifecycle):
    """Nothing runs at first: set `config` and `env`, and make the mocks, before the daemon starts.

    api() and all that is built on it start `locum serve` if no daemon was seen yet. cli() starts
    nothing itself, so there the daemon starts on first use, as it does for a user.
    """

    def __init__(self, ca: Authority, home_name: str = "home", unprivileged: bool = False) -> None:
        super().__init__(ca, home_name, unprivileged)
        self._clients: list[Client | H2Client] = []

    # The command line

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

    # The end of a test

    def close_clients(self) -> None:
        while self._clients:
            self._clients.pop().close()

    def close(self) -> list[str]:
        """Ends all that was started, removes the scratch folder, and returns the problems."""
        try:
            found = self.leaks.search(self.home)  # a clean stop removes the spool and the WAL
            self.close_clients()
            self.stop()
            found += self.problems()
            return [*dict.fromkeys(found), f"the log:\n{self.log()[-4000:]}"] if found else []
        finally:
            self._remove()
