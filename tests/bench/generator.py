"""Runs the load generator against a target, and counts what the target spent."""

import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import Locum
from harness.process import children, cpu_seconds


class LoadFailed(Exception):
    pass


@dataclass
class Target:
    name: str
    host: str
    port: int
    ca_file: Path | None  # None: plain HTTP
    credentials: list[str]  # taken in turn
    pids: Callable[[], list[int]] = list
    drain: Callable[[], object] = lambda: None  # finishes the work that requests left behind
    proxy_login: str | None = None
    served: int = 0

    def cpu_seconds(self) -> float:
        return sum(map(cpu_seconds, self.pids()))


@dataclass
class Sample:
    requests: int
    resumed: int
    body_bytes: int
    elapsed_ns: int
    median_ns: int
    cpu_seconds: float

    @property
    def cpu_us_a_request(self) -> float:
        return self.cpu_seconds * 1e6 / self.requests

    @property
    def a_second(self) -> float:
        return self.requests * 1e9 / self.elapsed_ns


@dataclass
class Generator:
    program: Path
    seconds: float

    def sample(
        self, target: Target, path: str, connections: int, *flags: str, bodies: Sequence[str] = ()
    ) -> Sample:
        """flags are load.c's. With bodies, the requests are POSTs."""
        ends = [f"\t{body}" for body in bodies] or [""]
        argv = [self.program, *flags]
        argv += ["-t", target.ca_file] if target.ca_file else []
        argv += ["-p", target.proxy_login] if target.proxy_login else []
        with tempfile.NamedTemporaryFile("w") as requests:
            for key in target.credentials:
                requests.writelines(f"Bearer {key}\t{path}{end}\n" for end in ends)
            requests.flush()
            argv += [target.port, target.host, requests.name, connections, int(self.seconds * 1000)]
            return self._run(target, [*map(str, argv)])

    def _run(self, target: Target, argv: list[str]) -> Sample:
        pipe = subprocess.PIPE
        with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe) as load:
            assert load.stdout
            warm_up = load.stdout.readline()
            target.drain()
            before = target.cpu_seconds()
            counts, error = load.communicate(b"\n")
        if load.returncode != 0:
            raise LoadFailed(f"{target.name}: {error.decode(errors='replace')}")
        target.drain()
        sample = Sample(**json.loads(counts), cpu_seconds=target.cpu_seconds() - before)
        target.served += int(warm_up) + sample.requests
        return sample


def family(pid: int) -> list[int]:
    return [pid, *(member for child in children(pid) for member in family(child))]


def audit_events(locum: Locum) -> int:
    verdict = locum.api("POST", "/v1/audit/verify", {})
    if not verdict["ok"]:
        raise LoadFailed(f"the audit does not verify: {verdict['problem']}")
    return int(verdict["events"])


def check_recorded(locum: Locum, events_before: int, served: int) -> None:
    if (recorded := audit_events(locum) - events_before) != served:
        raise LoadFailed(f"Locum served {served} requests, but recorded {recorded}")
