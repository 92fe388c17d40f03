"""How fast tokens are issued, and what a great many of them cost a request."""

import json
import os
import statistics
import time
from dataclasses import replace
from urllib.parse import urlsplit

from figures import Figures, Measure, in_turn
from generator import Generator, Target, audit_events, check_recorded
from harness import Locum
from servers import HOST, SMALL_PATH, Servers, through

SCOPES = 1000
TTL_SECONDS = 3600

ISSUED = Measure("Tokens issued a second, durably", 0, "1 client")


def broker(locum: Locum, scopes: list[str]) -> Target:
    """As an orchestrator calls it: over TCP, with an agent's key."""
    identity = {"name": "orchestrator", "role": "agent", "scopes": scopes}
    key = locum.api("POST", "/v1/identities", identity)["key"]
    url = urlsplit(locum.status()["api_url"])
    return Target("Locum", url.netloc, url.port, None, [key])


def asking_for(scope: str) -> str:
    return json.dumps({"scopes": [scope], "ttl_seconds": TTL_SECONDS})


def sync_ms(locum: Locum) -> float:
    """What the store's disk takes, which bounds a lone client's rate."""
    times = []
    with (locum.work / "sync").open("wb", buffering=0) as file:
        for _ in range(100):
            start = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            times.append(time.perf_counter() - start)
    return statistics.median(times) * 1000


def measure_issuance(servers: Servers, generator: Generator, rounds: int) -> None:
    locum = servers.locum
    servers.add_secret(locum)
    target = broker(locum, ["github"])
    events_before = audit_events(locum)
    figures = Figures()
    for order in in_turn([("1 client", 1), ("32 clients", 32)], rounds):
        for name, clients in order:
            sample = generator.sample(target, "/v1/tokens", clients, bodies=[asking_for("github")])
            figures.add(ISSUED, name, sample.a_second)
    check_recorded(locum, events_before, target.served)
    figures.print()
    print(f"  The disk syncs a page in {sync_ms(locum):.2f} ms.")


def add_scopes(locum: Locum, count: int) -> list[str]:
    names = [f"team-{number}" for number in range(count)]
    for name in names:
        rules = [f"GET {HOST}/repos/{name}/**", f"GET {HOST}/repos/acme/**"]
        locum.add_scope(name, secret="github", allow=rules)
    return names


def populate(locum: Locum, generator: Generator, name: str, scopes: int, live: int) -> Target:
    """Requests go round one token of each scope."""
    names = add_scopes(locum, scopes)
    used = [locum.issue(scope, ttl_seconds=TTL_SECONDS) for scope in names]
    issuer, bodies = broker(locum, names), [*map(asking_for, names)]
    while len(used) + issuer.served < live:
        replace(generator, seconds=1).sample(issuer, "/v1/tokens", 32, bodies=bodies)
    return through(locum, name, used)


def measure_scale(
    servers: Servers, crowded: Locum, generator: Generator, rounds: int, tokens: int
) -> None:
    servers.direct()
    brokers = [servers.locum, crowded]
    for locum in brokers:
        servers.add_secret(locum)
    lone = populate(servers.locum, generator, "one of each", 1, 1)
    all_used = populate(crowded, generator, f"{SCOPES:,} in use", SCOPES, tokens)
    one_used = replace(all_used, name="1 in use", credentials=all_used.credentials[:1])
    targets = [lone, one_used, all_used]
    events_before = [*map(audit_events, brokers)]
    for target in targets:
        generator.sample(target, SMALL_PATH, 32)  # so that every grant is cached
    measure = Measure(f"CPU a request, µs ({tokens:,} tokens, {SCOPES:,} scopes)", 1, lone.name)
    figures = Figures()
    for order in in_turn(targets, rounds):
        for target in order:
            sample = generator.sample(target, SMALL_PATH, 32)
            figures.add(measure, target.name, sample.cpu_us_a_request)
    check_recorded(servers.locum, events_before[0], lone.served)
    check_recorded(crowded, events_before[1], one_used.served + all_used.served)
    figures.print()
