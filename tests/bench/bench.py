"""Measures Locum beside nginx and HAProxy, its start-up and its audit. See docs/performance.md."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from audit import measure_audit
from harness import Authority, Locum
from servers import BULK_PATH, HOST, SMALL_PATH, Servers, Target, versions
from start_up import measure_start_up

START_UPS_A_ROUND = 10

CPU = "CPU a request, µs (1 KiB, 32 connections)"
RATE = "Requests a second (1 KiB, 32 connections)"
LATENCY = "Added median latency, µs (1 KiB, 1 connection)"
THROUGHPUT = "Bulk throughput, MiB/s (1 MiB, 4 connections)"
BULK_CPU = "CPU a byte, ns (1 MiB, 4 connections)"

Figures = dict[str, dict[str, list[float]]]  # measure, then target, then round


class LoadFailed(Exception):
    pass


@dataclass
class Sample:
    requests: int
    body_bytes: int
    elapsed_ns: int
    median_ns: int
    cpu_seconds: float


class Bench:
    def __init__(self, load: Path, seconds: float) -> None:
        self.load = load
        self.seconds = seconds
        self.figures: Figures = defaultdict(lambda: defaultdict(list))

    def sample(self, target: Target, path: str, connections: int) -> Sample:
        argv = [self.load, target.port, target.ca_file, HOST, path, f"Bearer {target.credential}"]
        argv += [connections, int(self.seconds * 1000), *filter(None, [target.proxy_login])]
        pipe = subprocess.PIPE
        with subprocess.Popen([*map(str, argv)], stdin=pipe, stdout=pipe, stderr=pipe) as load:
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

    def check_upstream_wants_the_key(self, direct: Target) -> None:
        """Only then does a 200 through a proxy show that the real credential arrived."""
        try:
            self.sample(replace(direct, credential="placeholder"), SMALL_PATH, 1)
        except LoadFailed as failure:
            if "HTTP/1.1 401" in str(failure):
                return
            raise
        raise LoadFailed("the upstream accepted a request without the real credential")

    def round(self, direct: Target, proxies: list[Target]) -> None:
        for proxy in proxies:
            small = self.sample(proxy, SMALL_PATH, 32)
            self.figures[CPU][proxy.name].append(small.cpu_seconds * 1e6 / small.requests)
            self.figures[RATE][proxy.name].append(small.requests * 1e9 / small.elapsed_ns)
        baseline = self.sample(direct, SMALL_PATH, 1).median_ns
        for proxy in proxies:
            added = self.sample(proxy, SMALL_PATH, 1).median_ns - baseline
            self.figures[LATENCY][proxy.name].append(added / 1e3)
        for proxy in proxies:
            bulk = self.sample(proxy, BULK_PATH, 4)
            self.figures[THROUGHPUT][proxy.name].append(bulk.requests * 1e9 / bulk.elapsed_ns)
            self.figures[BULK_CPU][proxy.name].append(bulk.cpu_seconds * 1e9 / bulk.body_bytes)


def with_spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:9.{digits}f}  ({low:.{digits}f} to {high:.{digits}f})"


def print_figures(figures: Figures) -> None:
    for measure, digits in ((CPU, 1), (RATE, 0), (LATENCY, 1), (THROUGHPUT, 0), (BULK_CPU, 2)):
        print(f"\n{measure:<49}Ratio to nginx, round by round")
        nginx = figures[measure]["nginx"]
        for name, values in figures[measure].items():
            ratios = [ours / theirs for ours, theirs in zip(values, nginx, strict=True) if theirs]
            ratio = with_spread(ratios, 2) if name != "nginx" and ratios else ""
            print(f"  {name:<9}{with_spread(values, digits):<33}{ratio}".rstrip())


def audit_events(locum: Locum) -> int:
    verdict = locum.api("POST", "/v1/audit/verify", {})
    if not verdict["ok"]:
        raise LoadFailed(f"the audit does not verify: {verdict['problem']}")
    return int(verdict["events"])


def measure(locum: Locum, options: argparse.Namespace) -> None:
    servers = Servers(locum, options.workers)
    bench = Bench(options.load, options.seconds)
    direct = servers.direct()
    proxies = [servers.nginx(), servers.haproxy(), injector := servers.injector()]
    bench.check_upstream_wants_the_key(direct)
    events_before = audit_events(locum)

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores, {model[1] if model else os.uname().machine}; {versions()}")
    print(f"{options.workers} workers each; {options.rounds} rounds of {options.seconds:g} s")
    for number in range(options.rounds):
        print(f"Round {number + 1}", file=sys.stderr, flush=True)
        first = number % len(proxies)
        bench.round(direct, proxies[first:] + proxies[:first])
    print_figures(bench.figures)

    recorded = audit_events(locum) - events_before
    if recorded != injector.served:
        raise LoadFailed(f"Locum served {injector.served} requests, but recorded {recorded}")
    print(f"\nAll {recorded} of Locum's requests bore the real credential, and are in the audit.")


@contextmanager
def scratch_locum(unprivileged: bool) -> Iterator[Locum]:
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as folder:
        locum = Locum(Authority(Path(folder)), unprivileged=unprivileged)
        try:
            yield locum
        except LoadFailed as failure:
            sys.exit(str(failure))
        finally:
            if problems := locum.close():
                sys.exit("\n".join(problems))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", type=Path, required=True, help="the load generator")
    parser.add_argument("--fill", type=Path, required=True, help="the audit log's generator")
    parser.add_argument("--rounds", type=int, default=5, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=3, help="a sample; default: %(default)s")
    parser.add_argument("--workers", type=int, default=2, help="a proxy; default: %(default)s")
    parser.add_argument("--files", type=int, default=1000, help="in the workspace; default: 1000")
    parser.add_argument(
        "--events", type=int, default=10_000_000, help="in the log, 650 bytes each; default: 10**7"
    )
    parser.add_argument("--only", choices=["proxy", "start-up", "audit"], help="default: all")
    options = parser.parse_args()
    if min(options.rounds, options.seconds, options.workers, options.files, options.events) <= 0:
        parser.error("--rounds, --seconds, --workers, --files and --events must be above zero")

    if options.only in (None, "proxy"):
        with scratch_locum(unprivileged=False) as locum:
            measure(locum, options)
    if options.only in (None, "start-up"):
        with scratch_locum(unprivileged=True) as locum:
            measure_start_up(locum, options.rounds * START_UPS_A_ROUND, options.files)
    if options.only in (None, "audit"):
        with scratch_locum(unprivileged=False) as locum:
            measure_audit(locum, options.fill, options.events, options.rounds)


if __name__ == "__main__":
    main()
