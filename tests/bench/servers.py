"""The upstream, and the proxies that the benchmark puts in front of it."""

import json
import os
import random
import resource
import shutil
import socket
import subprocess
from pathlib import Path

import configurations
from generator import Target, family
from harness import Locum, Token, basic, wait_until

HOST = "api.github.com"  # so that the github preset applies; it is mapped to the upstream
SMALL_PATH = "/repos/acme/app/issues/1347"
BULK_PATH = "/repos/acme/app/commits"
OPEN_FILES = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 65536)


def json_like(size: int) -> str:
    """Much of it is long runs of credential-like characters, as in a real API's answers."""
    numbers = random.Random(1)
    items = [
        {
            "id": numbers.randrange(10**9),
            "sha": numbers.randbytes(20).hex(),
            "url": f"https://{HOST}/repos/acme/app/git/commits/{numbers.randbytes(20).hex()}",
            "message": "Handle the graph's edge case where the high mark is unset",
            "verified": True,
        }
        for _ in range(size // 200 + 1)
    ]
    return json.dumps(items, separators=(",", ":"))[:size]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return int(sock.getsockname()[1])


def program(name: str) -> str:
    return shutil.which(name) or f"/usr/sbin/{name}"


class Servers:
    """All are children of locum, the harness, which ends them when it is closed."""

    def __init__(self, locum: Locum, workers: int, http2: bool = False, clients: int = 256) -> None:
        self.locum = locum
        self.workers = workers
        self.key = "ghp_" + os.urandom(18).hex()
        self.upstream = free_port()
        self.certificate = locum.ca.issue(HOST)
        self.settings = {
            "user": "user root;" if os.geteuid() == 0 else "",
            "workers": workers,
            "files": OPEN_FILES,
            "clients": clients,
            "connections": min(4 * clients, OPEN_FILES),
            "http2": "http2" if http2 else "",
            "alpn": "alpn h2,http/1.1" if http2 else "",
            "certificate": self.certificate,
            "ca_file": locum.ca.file,
            "host": HOST,
            "key": self.key,
            "upstream": self.upstream,
        }

    def _start(self, name: str, file: str, config: str, port: int, *argv: str | Path) -> Target:
        """argv lacks only the configuration's path."""
        work = self.locum.work
        (work / file).write_text(config)
        with (work / f"{name}.out").open("w") as out:
            server = self.locum.spawn(*argv, work / file, stdout=out, stderr=out)

        def listening() -> bool:
            if server.poll() is not None:
                raise SystemExit(f"{name} did not start:\n{(work / f'{name}.out').read_text()}")
            with socket.socket() as sock:
                return sock.connect_ex(("127.0.0.1", port)) == 0

        wait_until(listening, f"{name} to listen")
        pid, ca_file = server.pid, self.locum.ca.file
        return Target(name, HOST, port, ca_file, ["placeholder"], lambda: family(pid))

    def _start_nginx(self, name: str, http: str, port: int, **changes: object) -> Target:
        settings = {**self.settings, "name": name, "port": port, **changes}
        config = configurations.NGINX.format(http=http.format(**settings), **settings)
        argv = (program("nginx"), "-p", self.locum.work, "-c")
        return self._start(name, f"{name}.conf", config, port, *argv)

    def direct(self) -> Target:
        for path, size in ((SMALL_PATH, 1 << 10), (BULK_PATH, 1 << 20)):
            file = self.locum.work / f"files{path}"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json_like(size))
        self._start_nginx("upstream", configurations.UPSTREAM, self.upstream, workers=1)
        return Target("direct", HOST, self.upstream, self.locum.ca.file, [self.key])

    def nginx(self) -> Target:
        return self._start_nginx("nginx", configurations.NGINX_PROXY, free_port())

    def haproxy(self) -> Target:
        port = free_port()
        config = configurations.HAPROXY.format(port=port, **self.settings)
        return self._start("HAProxy", "haproxy.cfg", config, port, program("haproxy"), "-db", "-f")

    def mitmproxy(self, mitmdump: Path) -> Target:
        port = free_port()
        argv: list[str | Path] = [
            mitmdump,
            "--listen-host",
            "127.0.0.1",
            "--listen-port",
            str(port),
        ]
        argv += ["--certs", self.certificate]
        argv += ["--set", f"ssl_verify_upstream_trusted_ca={self.locum.ca.file}", "--scripts"]
        addon = configurations.MITMPROXY_ADDON.format(**self.settings)
        target = self._start("mitmproxy", "addon.py", addon, port, *argv)
        target.proxy_login = basic("locum", "unchecked")
        return target

    def add_secret(self, locum: Locum) -> None:
        locum.configure("injector.threads", self.workers)
        locum.resolve(HOST, f"127.0.0.1:{self.upstream}")
        locum.add_secret("github", value=self.key)

    def injector(self) -> Target:
        self.add_secret(self.locum)
        return through(self.locum, "Locum", [self.locum.issue("github", ttl_seconds=3600)])


def through(locum: Locum, name: str, tokens: list[Token]) -> Target:
    return Target(
        name,
        HOST,
        locum.proxy[1],
        locum.ca_file,
        [token.placeholder() for token in tokens],
        pids=lambda: family(locum.pids[0]),
        drain=lambda: locum.api("GET", "/v1/audit?order=desc&limit=1"),
        proxy_login=basic("locum", tokens[0].string),
    )


def versions(mitmdump: Path) -> str:
    nginx = subprocess.run([program("nginx"), "-v"], capture_output=True, text=True).stderr
    haproxy = subprocess.check_output([program("haproxy"), "-v"], text=True)
    mitmproxy = subprocess.check_output([mitmdump, "--version"], text=True)
    return f"{nginx.split()[2]}, HAProxy {haproxy.split()[2]}, mitmproxy {mitmproxy.split()[1]}"
