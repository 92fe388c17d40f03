"""A remote injector, on a home of its own, for the brokers of a test."""

import json
import re
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .client import Client, client_context
from .daemon import Locum, Token
from .process import TIMEOUT, wait_until

_reservations: list[socket.socket] = []


def reserve_port() -> int:
    """One that a daemon can listen on, and that the system gives to nobody who asks for any."""
    holder = socket.socket()
    _reservations.append(holder)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return int(holder.getsockname()[1])


def open_link(locum: Locum, host: str = "127.0.0.1", port: int = 0) -> str:
    """Gives a broker that has not started a link port, unless it has one. Returns the URL."""
    link = locum.config.setdefault("link", {})
    if "listen" not in link:
        assert not locum.pids, "open the link before the daemon starts"
        link["listen"] = f"{host}:{port or reserve_port()}"
    if "tls" not in link:
        pem = str(locum.ca.issue(link["listen"].rpartition(":")[0], "localhost"))
        link["tls"] = {"cert_file": pem, "key_file": pem}
    return f"https://{link['listen']}"


class Remote:
    """Making one enrols it with the brokers, so do that before they start. Then change `config`,
    and call start(). The first broker's fixture ends it, and searches its files for leaks.

    `egress` is the first broker's, unless `config` is given one.
    """

    def __init__(self, *brokers: Locum, name: str = "edge", scopes: Sequence[str] = ()) -> None:
        self.locum = locum = brokers[0]
        self.name = name
        self.home = locum.logs / f"injector-{name}"
        self.home.mkdir(0o700)
        self.env: dict[str, str] = {}
        self.process: subprocess.Popen[bytes] | None = None
        self.proxy = ("", 0)
        self._log_start = 0
        self.config: Any = {
            "join": {"brokers": [open_link(b) for b in brokers], "ca_file": str(locum.ca.file)},
            "injector": {"listen": "127.0.0.1:0"},
        }
        self.entry = json.loads(self.run("--enrol", name).stdout)[name]
        if scopes:
            self.entry["scopes"] = list(scopes)
        for broker in brokers:
            broker.config["link"].setdefault("injectors", {})[name] = self.entry

    def _prepare(self) -> dict[str, str]:
        config = {"egress": self.locum.config["egress"], **self.config}
        (self.home / "config.json").write_text(json.dumps(config))
        return {"LOCUM_HOME": str(self.home), **self.env}

    def run(self, *args: str, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `locum-injector` to its end."""
        program = self.locum.bin / "locum-injector"
        return self.locum.run(program, *args, env=self._prepare(), **options)

    @property
    def _log_file(self) -> Path:
        return self.home / "injector.log"

    def log(self) -> str:
        """Since the last start."""
        return self._log_file.read_bytes()[self._log_start :].decode(errors="replace")

    def wait_for_log(self, pattern: str) -> re.Match[str]:
        def find() -> re.Match[str] | None:
            has_ended = self.process is None or self.process.poll() is not None
            found = re.search(pattern, self.log())
            assert found or not has_ended, f"the injector ended:\n{self.log()}"
            return found

        try:
            return wait_until(find, f"{pattern!r} in the injector's log")
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log()}") from None

    def launch(self, *wrapper: str) -> "Remote":
        """Returns once it listens, whether or not a broker answers."""
        program = self.locum.bin / "locum-injector"
        with self._log_file.open("ab") as log:
            self._log_start = log.tell()
            process = self.locum.spawn(
                *wrapper, program, env=self._prepare(), stdout=log, stderr=log
            )
        self.process = process
        threading.Thread(target=process.wait, daemon=True).start()
        found = self.wait_for_log(r"listening: proxy https?://([^\s\"]+):(\d+)\D")
        self.proxy = found[1], int(found[2])
        return self

    def start(self, *wrapper: str) -> "Remote":
        """Starts the first broker if need be, and returns once the injector has joined one."""
        if not self.locum.pids:
            self.locum.start()
        self.launch(*wrapper).wait_for_log("joined https://")
        return self

    def stop(self, number: int = signal.SIGINT) -> None:
        assert self.process
        self.process.send_signal(number)
        code = self.process.wait(TIMEOUT)
        assert code == (-number if number == signal.SIGKILL else 0), self.log()

    def close(self) -> None:
        """Stops it, if it runs."""
        if self.process and self.process.poll() is None:
            self.stop()

    def proxy_url(self, token: Token | None = None) -> str:
        scheme = "https" if "tls" in self.config["injector"] else "http"
        login = f"locum:{token.string}@" if token else ""
        return "{}://{}{}:{}".format(scheme, login, *self.proxy)

    def client(self, token: Token | None, origin: str = "api.test", via: str = "connect") -> Client:
        """As Locum.client, on a proxy port without TLS."""
        password = token.string if token else None
        client = Client(self.proxy, origin, via, password, self.locum.leaks)
        self.locum._clients.append(client)
        if via == "connect":
            response = client.connect()
            assert response.status == 200, f"CONNECT {origin}: {response}"
            if client.tls:
                client.start_tls(client_context(self.locum.ca_file))
        return client
