"""Pages of a large audit log, and what reading it costs issuance."""

import json
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from urllib.parse import urlencode, urlsplit

from harness import Locum

TARGET_MS = 100
DESCENDANTS = 1000  # the most that a token may have
ISSUES_A_ROUND = 100
NEXT = re.compile(rb'"next":"([^"]+)"')
KEPT_END = 500

Query = dict[str, str | int]


class Admin:
    """Unlike the harness, it keeps no answer."""

    def __init__(self, locum: Locum, key: str) -> None:
        self.connection = HTTPConnection(urlsplit(locum.status()["api_url"]).netloc, timeout=60)
        self.headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def timed(self, path: str, body: object = None) -> tuple[float, bytes]:
        method, data = ("POST", json.dumps(body).encode()) if body else ("GET", None)
        start = time.perf_counter()
        self.connection.request(method, path, data, self.headers)
        response = self.connection.getresponse()
        answer = response.read()
        elapsed_ms = (time.perf_counter() - start) * 1000
        if response.status >= 300:
            sys.exit(f"{method} {path}: {answer.decode()}")
        return elapsed_ms, answer

    def issue(self, **keys: str) -> tuple[float, str]:
        elapsed_ms, answer = self.timed("/v1/tokens", {"scopes": ["code"], **keys})
        return elapsed_ms, json.loads(answer)["id"]

    def close(self) -> None:
        self.connection.close()


def searches(end: datetime, events: int, family: str) -> dict[str, Query]:
    """Of the log that audit_fill.c writes."""

    def period(length: timedelta) -> Query:
        since = end - timedelta(days=15)
        return {"since": since.isoformat(), "until": (since + length).isoformat()}

    apart: Query = {"host": "model.test", "scope": "code"}
    rest: Query = {"type": "request", "decision": "allow", "secret": "code", "subject": "job-1"}
    return {
        "No filter": {},
        "A common host, from the middle": {"host": "code.test", "cursor": events // 2},
        "Refusals on one host": {"decision": "deny", "host": "code.test"},
        "A subject seen once": {"subject": "once"},
        "A subject never seen": {"subject": "never"},
        "A subject in 1 event of 2,000": {"subject": "scattered"},
        "The same, 1,000 to the page": {"subject": "scattered", "limit": 1000},
        "Two common terms that never meet": apart,
        "The same, with four more and a time": {**apart, **rest, "until": end.isoformat()},
        "Types that are all at one end": {"type": "token.*,scope.*"},
        "A past millisecond": period(timedelta(milliseconds=1)),
        "A past minute": period(timedelta(minutes=1)),
        "Refusals in a past day": {"decision": "deny", **period(timedelta(days=1))},
        f"A family of {DESCENDANTS + 1:,} tokens": {"family": family},
        "The same, on a host it never used": {"family": family, "host": "model.test"},
    }


def measure_pages(admin: Admin, queries: dict[str, Query], rounds: int) -> list[str]:
    """Returns the paths that it asked for."""
    print(f"\n{'A page over HTTP, ms; both orders':<41}Items  Median  Slowest")
    paths, slowest = [], 0.0
    for name, query in queries.items():
        both = [f"/v1/audit?{urlencode({**query, 'order': order})}" for order in ("asc", "desc")]
        samples = [admin.timed(path) for path in both * rounds]
        times = [elapsed_ms for elapsed_ms, _ in samples]
        items = len(json.loads(samples[0][1])["items"])
        print(f"  {name:<38}{items:6}{statistics.median(times):8.1f}{max(times):9.1f}")
        paths += both
        slowest = max(slowest, *times)
    print(f"The slowest page is {'within' if slowest < TARGET_MS else 'OVER'} {TARGET_MS} ms.")
    for name, step, count in (("an hour", 60, 60), ("a day", 900, 96), ("30 days", 21600, 120)):
        path = f"/v1/audit/traffic?step={step}&count={count}"
        median = statistics.median(admin.timed(path)[0] for _ in range(rounds))
        print(f"The chart's counts for {name}: {median:.1f} ms")
    return paths


@contextmanager
def repeating(step: Callable[[], object]) -> Iterator[None]:
    """Takes the step again and again in the background, and passes on any failure."""
    done = threading.Event()

    def repeat() -> None:
        while not done.is_set():
            step()

    with ThreadPoolExecutor() as pool:
        future = pool.submit(repeat)
        try:
            yield
        finally:
            done.set()
        future.result()


def measure_issuance(locum: Locum, key: str, paths: list[str], rounds: int) -> None:
    next_path, cursor = cycle(paths).__next__, ""

    def search() -> None:
        reader.timed(next_path())

    def export() -> None:
        nonlocal cursor
        _, page = reader.timed(f"/v1/audit/export?format=jsonl{cursor}")
        # Parsing the whole page would hold up this program's other thread.
        following = NEXT.search(page[:KEPT_END] + page[-KEPT_END:])
        cursor = f"&{urlencode({'cursor': following[1]})}" if following else ""

    loads: dict[str, Callable[[], AbstractContextManager[None]]] = {
        "Alone": nullcontext,
        "During searches": lambda: repeating(search),
        "During an export": lambda: repeating(export),
    }
    times: dict[str, list[float]] = defaultdict(list)
    with closing(Admin(locum, key)) as issuer, closing(Admin(locum, key)) as reader:
        for _ in range(rounds):
            for name, load in loads.items():
                with load():
                    times[name] += [issuer.issue()[0] for _ in range(ISSUES_A_ROUND)]

    print(f"\n{'Issuing a token, ms':<22}Median  Ratio     p99  Ratio  Slowest")
    figures = {
        name: (statistics.median(values), statistics.quantiles(values, n=100)[-1])
        for name, values in times.items()
    }
    for name, (median, p99) in figures.items():
        ratios = median / figures["Alone"][0], p99 / figures["Alone"][1]
        print(
            f"  {name:<18}{median:8.2f}{ratios[0]:7.2f}{p99:8.2f}{ratios[1]:7.2f}"
            f"{max(times[name]):9.2f}"
        )


def measure_audit(locum: Locum, fill: Path, events: int, rounds: int) -> None:
    store, end = locum.home / "data/store.db", datetime.now(UTC)
    locum.add_scope("code", allow=["code.test"])
    key = locum.api("POST", "/v1/identities", {"name": "bench", "role": "admin"})["key"]
    with closing(Admin(locum, key)) as admin:
        root = admin.issue()[1]
        family = [root, *(admin.issue(parent_id=root)[1] for _ in range(DESCENDANTS))]
    locum.stop()
    try:
        print(f"Writing {events:,} events", file=sys.stderr, flush=True)
        argv = [fill, store, locum.home / "key", events, int(end.timestamp() * 1000)]
        subprocess.run([*map(str, argv)], input="\n".join(family), text=True, check=True)
        print(f"\nAn audit log of {events:,} requests, in {store.stat().st_size / 1e9:.2f} GB")
        with closing(Admin(locum.start(), key)) as admin:
            paths = measure_pages(admin, searches(end, events, root), rounds)
        measure_issuance(locum, key, paths, rounds)
    finally:
        locum.stop()
        store.unlink()  # or the harness would search all of it for leaks
