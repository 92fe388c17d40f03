"""What a request, a byte and a connection cost Locum and its rivals."""

from dataclasses import replace
from pathlib import Path

from figures import Figures, Measure, in_turn
from generator import Generator, LoadFailed, Target, audit_events, check_recorded
from servers import BULK_PATH, SMALL_PATH, Servers

CPU = Measure("CPU a request, µs (1 KiB, 32 connections)", 1, "nginx")
RATE = Measure("Requests a second (1 KiB, 32 connections)", 0, "nginx")
LATENCY = Measure("Added median latency, µs (1 KiB, 1 connection)", 1, "nginx")
THROUGHPUT = Measure("Throughput, MiB/s (1 MiB, 4 connections)", 0, "nginx")
BULK_CPU = Measure("CPU a byte, ns (1 MiB, 4 connections)", 2, "nginx")
NEW = Measure("CPU a new connection and its request, µs (8 at once)", 0, "nginx")
RESUMED = Measure("The same, offering to resume TLS, µs", 0, "nginx")
SHARE_RESUMED = Measure("Of those, resumed, %", 0)
HTTP2 = Measure("CPU a request over HTTP/2, µs (8 connections, 4 streams)", 1, "HAProxy")


def check_upstream_wants_the_key(generator: Generator, direct: Target) -> None:
    """Only then does a 200 through a proxy show that the real credential arrived."""
    try:
        generator.sample(replace(direct, credentials=["placeholder"]), SMALL_PATH, 1)
    except LoadFailed as failure:
        if "HTTP/1.1 401" in str(failure):
            return
        raise
    raise LoadFailed("the upstream accepted a request without the real credential")


def requests(generator: Generator, figures: Figures, direct: Target, proxies: list[Target]) -> None:
    for proxy in proxies:
        small = generator.sample(proxy, SMALL_PATH, 32)
        figures.add(CPU, proxy.name, small.cpu_us_a_request)
        figures.add(RATE, proxy.name, small.a_second)
    baseline = generator.sample(direct, SMALL_PATH, 1).median_ns
    for proxy in proxies:
        added = generator.sample(proxy, SMALL_PATH, 1).median_ns - baseline
        figures.add(LATENCY, proxy.name, added / 1e3)


def bulk(generator: Generator, figures: Figures, _: Target, proxies: list[Target]) -> None:
    for proxy in proxies:
        sample = generator.sample(proxy, BULK_PATH, 4)
        figures.add(THROUGHPUT, proxy.name, sample.a_second)
        figures.add(BULK_CPU, proxy.name, sample.cpu_seconds * 1e9 / sample.body_bytes)


def connections(generator: Generator, figures: Figures, _: Target, proxies: list[Target]) -> None:
    for proxy in proxies:
        sample = generator.sample(proxy, SMALL_PATH, 8, "-m", "reconnect")
        figures.add(NEW, proxy.name, sample.cpu_us_a_request)
    for proxy in proxies:
        sample = generator.sample(proxy, SMALL_PATH, 8, "-m", "resume")
        figures.add(RESUMED, proxy.name, sample.cpu_us_a_request)
        figures.add(SHARE_RESUMED, proxy.name, 100 * sample.resumed / sample.requests)


def http2(generator: Generator, figures: Figures, _: Target, proxies: list[Target]) -> None:
    for proxy in proxies:
        sample = generator.sample(proxy, SMALL_PATH, 8, "-m", "http2", "-s", "4")
        figures.add(HTTP2, proxy.name, sample.cpu_us_a_request)


ROUNDS = {"requests": requests, "bulk": bulk, "connections": connections, "http2": http2}


def measure_proxies(
    part: str, servers: Servers, generator: Generator, rounds: int, mitmdump: Path
) -> None:
    direct = servers.direct()
    injector = servers.injector()
    proxies = [servers.nginx(), servers.haproxy(), servers.mitmproxy(mitmdump), injector]
    check_upstream_wants_the_key(generator, direct)
    events_before = audit_events(servers.locum)
    figures = Figures()
    for order in in_turn(proxies, rounds):
        ROUNDS[part](generator, figures, direct, order)
    check_recorded(servers.locum, events_before, injector.served)
    figures.print()
