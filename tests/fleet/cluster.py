"""Two brokers, three injectors and PostgreSQL, each on a machine of its own."""

import http.client
import json
import re
import secrets
import signal
import tempfile
from pathlib import Path
from typing import Any

from harness import TIMEOUT, Authority, Locum, wait_until
from harness.brokers import give_key
from harness.client import client_context
from harness.postgres import Postgres
from harness.remote import Remote
from harness.traffic import ORIGIN
from network import HUB, Machine

API_PORT, PROXY_PORT, LINK_PORT, METRICS_PORT = 8641, 8642, 8643, 8644


class Unavailable(Exception):
    """No answer, or a 5xx. The call may have had its effect."""


class Member(Machine):
    def is_ready(self) -> bool:
        connection = http.client.HTTPConnection(self.address, METRICS_PORT, timeout=TIMEOUT)
        try:
            connection.request("GET", "/readyz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            connection.close()


class Broker(Member):
    def __init__(self, name: str, number: int, ca: Authority) -> None:
        super().__init__(name, number)
        self.locum = Locum(ca)
        pem = str(ca.issue(self.address))
        self.locum.configure("broker.listen", f"{self.address}:{API_PORT}")
        self.locum.configure("broker.tls", {"cert_file": pem, "key_file": pem})
        self.locum.configure("injector.listen", None)
        self.locum.configure("link.listen", f"{self.address}:{LINK_PORT}")
        self.locum.configure("metrics.listen", f"{self.address}:{METRICS_PORT}")
        self.admin_key = ""
        self._tls = client_context(ca.file)

    def start(self) -> None:
        self.locum.start(*self.enter)

    def kill(self) -> None:
        self.locum.signal("broker", signal.SIGKILL)

    def post(self, path: str, body: Any) -> Any:
        """Over the network, as an admin. Any thread may call it."""
        headers = {"Authorization": f"Bearer {self.admin_key}", "Content-Type": "application/json"}
        connection = http.client.HTTPSConnection(
            self.address, API_PORT, timeout=TIMEOUT, context=self._tls
        )
        try:
            connection.request("POST", path, json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            raise Unavailable(str(error)) from error
        finally:
            connection.close()
        if response.status in (502, 503, 504):
            raise Unavailable(text)
        assert response.status // 100 == 2, f"{self.name}: POST {path}: {response.status} {text}"
        return json.loads(text)


class Injector(Member):
    """It prefers the first of its brokers."""

    def __init__(self, name: str, number: int, brokers: list[Broker]) -> None:
        super().__init__(name, number)
        self.proxy = (self.address, PROXY_PORT)
        self.remote = Remote(*(broker.locum for broker in brokers), name=name)
        self.remote.config |= {
            "injector": {"listen": f"{self.address}:{PROXY_PORT}", "allow_remote_plaintext": True},
            "metrics": {"listen": f"{self.address}:{METRICS_PORT}"},
        }
        self._brokers = brokers

    def start(self, upstream: str) -> None:
        resolve = {f"{ORIGIN}:443": upstream}
        egress = self.remote.locum.config["egress"]
        self.remote.config["egress"] = egress | {"allow_private": [f"{HUB}/32"], "resolve": resolve}
        self.remote.start(*self.enter)

    def signal(self, number: int) -> None:
        assert self.remote.process
        self.remote.process.send_signal(number)

    def broker(self) -> Broker | None:
        """The one that it heard from last, as its kernel has it."""
        listing = self.run("ss", "-HtniO", "state", "established", f"dport = :{LINK_PORT}")
        heard = [
            (int(silence[1]) if (silence := re.search(r"lastrcv:(\d+)", line)) else 0, broker)
            for line in listing.splitlines()
            for broker in self._brokers
            if f"{broker.address}:{LINK_PORT}" in line and "bytes_received" in line
        ]
        return min(heard, key=lambda pair: pair[0])[1] if heard else None


class Cluster:
    """Its one secret, `api`, is for ORIGIN."""

    def __init__(self) -> None:
        self.ca = Authority(Path(tempfile.mkdtemp()))
        self.database = Machine("db", 10)
        self.brokers = [Broker(f"broker{n}", 20 + n, self.ca) for n in (1, 2)]
        self.injectors = [
            Injector(f"injector{n}", 30 + n, self.brokers[:: 1 if n % 2 else -1]) for n in (1, 2, 3)
        ]
        self.postgres = Postgres(self.database.address, 5432, self.database.enter)

    def start(self, upstream: str) -> None:
        url, unlock_key = self.postgres.database(), secrets.token_hex(32)
        for broker in self.brokers:
            give_key(broker.locum, unlock_key)
            broker.locum.configure("store.url", url)
            broker.start()
        first = self.brokers[0].locum
        self.value: str = first.add_secret("api", ORIGIN)
        admin = first.api("POST", "/v1/identities", {"name": "tester", "role": "admin"})
        for broker in self.brokers:
            broker.admin_key = admin["key"]
            broker.locum.leaks.add(self.value)
        for injector in self.injectors:
            injector.start(upstream)
        self.wait_ready()

    def wait_ready(self) -> None:
        for member in (*self.brokers, *self.injectors):
            wait_until(member.is_ready, f"{member.name} to be ready", 2 * TIMEOUT)

    def logs(self) -> str:
        texts = {broker.name: broker.locum.log() for broker in self.brokers}
        texts |= {each.name: each.remote.log() for each in self.injectors if each.remote.process}
        texts["PostgreSQL"] = self.postgres.log()
        return "".join(f"\n--- {name}\n{text[-3000:]}" for name, text in texts.items())
