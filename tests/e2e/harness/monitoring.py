"""Asking a daemon's monitoring port, as Prometheus and a load balancer do."""

import http.client
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from .client import Client, client_context
from .daemon import Token
from .http2 import H2Client
from .mock import Exchange
from .process import TIMEOUT, wait_until
from .remote import Remote
from .site import Site

KINDS = ["broker", "injector"]

parse: Callable[[str], Iterable[Any]] = text_string_to_metric_families


def fetch(url: str, method: str = "GET", host: str = "lb.example") -> tuple[int, str]:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=TIMEOUT)
    try:
        connection.request(
            method, parts._replace(scheme="", netloc="").geturl(), None, {"Host": host}
        )
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


class Watched:
    """A daemon with a monitoring port: the site's broker, or a remote injector that joins it."""

    def __init__(self, site: Site, kind: str) -> None:
        self.site, self.locum, self.kind = site, site.locum, kind
        self.remote = Remote(self.locum) if kind == "injector" else None
        self._daemon = self.remote or self.locum

    def shut_down_with(self, **settings: str) -> "Watched":
        self._daemon.config["shutdown"] = settings
        return self

    def start(self, env: Any = (), log: Any = (), **injector: Any) -> "Watched":
        self._daemon.env.update(env)
        self._daemon.config.update(metrics={"listen": "127.0.0.1:0"}, log=dict(log))
        self._daemon.config["injector"].update(injector)
        self.site.start()
        process = self.remote.start().process if self.remote else self.locum.server
        assert process
        self.process = process
        self.wait_ready()
        return self

    def log(self) -> str:
        return self._daemon.log()

    def signal(self, number: int) -> None:
        if self.remote:
            self.process.send_signal(number)
        else:
            self.locum.signal("broker", number)

    def wait_exit(self) -> int:
        code = self.process.wait(TIMEOUT)
        if not self.remote:
            self.locum.stop()  # so that the next call starts another
        return code

    # The proxy

    @property
    def proxy(self) -> tuple[str, int]:
        return self._daemon.proxy

    def client(
        self, token: Token | None = None, origin: str = "api.test", **options: Any
    ) -> Client:
        return self._daemon.client(token or self.site.token, origin, **options)

    def dial(self) -> Client:
        """With no token, and nothing sent."""
        return self._daemon.client(None, via="absolute")

    def h2_client(self) -> H2Client:
        tunnel = self.client(via="absolute")
        context = client_context(self.locum.ca_file)
        context.set_alpn_protocols(["h2"])
        assert tunnel.connect().status == 200
        tunnel.start_tls(context)
        client = H2Client(tunnel.sock, tunnel.authority, self.locum.leaks)
        self.locum._clients.append(client)
        return client

    def begin(self, path: str, token: Token | None = None) -> tuple[Client, Exchange]:
        """As Site.begin."""
        self.site.api.hold()
        client = self.client(token)
        client.send(client.head("GET", path))
        return client, self.site.api.take()

    # The monitoring port

    @property
    def url(self) -> str:
        found = wait_until(lambda: re.findall(r"metrics: (\S+)/metrics", self.log()), "the port")
        return str(found[-1])

    def get(self, path: str, method: str = "GET") -> tuple[int, str]:
        return fetch(self.url + path, method)

    def wait_ready(self) -> None:
        wait_until(lambda: self.get("/readyz") == (200, "ok\n"), "readiness")

    def wait_unready(self, reason: str) -> None:
        def is_unready() -> bool:
            status, text = self.get("/readyz")
            return status == 503 and reason in text

        wait_until(is_unready, f"/readyz to say {reason!r}")

    def metrics(self, whole: bool = True) -> str:
        """whole: asks again if a busy machine made the broker leave a part out."""

        def ask() -> str | None:
            status, text = self.get("/metrics")
            assert status == 200
            return None if whole and "_up 0\n" in text else text

        return wait_until(ask, "all the metrics")

    def scrape(self, whole: bool = True) -> dict[str, float]:
        """By name, followed by the values of its labels: "…_total deny scope_denied"."""
        text = self.metrics(whole)
        samples: dict[str, float] = {}
        for family in parse(text):
            assert family.documentation and family.type != "unknown", family.name
            for sample in family.samples:
                key = " ".join([sample.name, *sample.labels.values()])
                assert key not in samples
                samples[key] = sample.value
        return samples

    def wait_for(self, key: str, value: float) -> None:
        wait_until(lambda: self.scrape().get(key) == value, f"{key} to be {value}")
