"""Measures Locum beside nginx, HAProxy and mitmproxy. See docs/performance.md."""

import argparse
import os
import re
import signal
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from audit import measure_audit
from figures import Figures, Measure
from generator import Generator, LoadFailed
from harness import Authority, Locum
from memory import kib_a_stream, measure_idle, streams_that_fit, with_tokens
from proxy import ROUNDS, measure_proxies
from servers import Servers, versions
from start_up import measure_start_up
from tokens import measure_issuance, measure_scale

START_UPS_A_REPEAT = 10
PARTS = [*ROUNDS, "scale", "streams", "idle", "issuance", "start-up", "audit"]


@contextmanager
def scratch_locum(authority: Authority, unprivileged: bool = False) -> Iterator[Locum]:
    locum = Locum(authority, unprivileged=unprivileged)
    try:
        yield locum
    except LoadFailed as failure:
        sys.exit(str(failure))
    finally:
        if problems := locum.close():
            sys.exit("\n".join(problems))


def measure_streams(authority: Authority, options: argparse.Namespace) -> None:
    figures = Figures()
    for protocol, http2 in (("HTTP/1.1", False), ("HTTP/2", True)):
        streams = streams_that_fit(options.streams, http2)
        measure = Measure(f"Memory an open stream, KiB ({streams:,} over {protocol})", 1, "nginx")
        for name in ("nginx", "Locum"):
            with scratch_locum(authority) as locum:
                servers = Servers(locum, options.workers, http2, clients=streams)
                target = servers.nginx() if name == "nginx" else with_tokens(servers, streams)
                figures.add(measure, name, kib_a_stream(servers, target, streams, http2))
    figures.print()


def measure(part: str, authority: Authority, options: argparse.Namespace) -> None:
    if part == "streams":
        measure_streams(authority, options)
        return
    generator = Generator(options.load, options.seconds)
    with scratch_locum(authority, unprivileged=part == "start-up") as locum:
        servers = Servers(locum, options.workers, http2=part == "http2")
        if part in ROUNDS:
            measure_proxies(part, servers, generator, options.rounds, options.mitmdump)
        elif part == "scale":
            with scratch_locum(authority) as crowded:
                measure_scale(servers, crowded, generator, options.rounds, options.tokens)
        elif part == "idle":
            measure_idle(locum)
        elif part == "issuance":
            measure_issuance(servers, generator, options.rounds)
        elif part == "start-up":
            measure_start_up(locum, options.repeats * START_UPS_A_REPEAT, options.files)
        else:
            measure_audit(locum, options.fill, options.events, options.repeats)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--load", type=Path, required=True, help="the load generator")
    parser.add_argument("--fill", type=Path, required=True, help="the audit log's generator")
    parser.add_argument("--mitmdump", type=Path, required=True, help="mitmproxy's command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="default: all")
    sizes = {
        "rounds": (21, "of each measure under load"),
        "seconds": (0.6, "in a sample"),
        "repeats": (7, "of the start-up and audit measures"),
        "workers": (2, "in each proxy"),
        "tokens": (100_000, "live, for scale"),
        "streams": (10_000, "open at once"),
        "files": (1000, "in the workspace, for start-up"),
        "events": (10_000_000, "in the audit, 650 bytes each"),
    }
    for name, (default, meaning) in sizes.items():
        described = f"{meaning}; default: {default:,}"
        parser.add_argument(f"--{name}", type=type(default), default=default, help=described)
    options = parser.parse_args()
    for name in sizes:
        if not getattr(options, name) > 0:
            parser.error(f"--{name} must be above zero")
    return options


def main() -> None:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the servers are ended too
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{os.cpu_count()} cores, {model[1] if model else os.uname().machine}")
    print(versions(options.mitmdump))
    print(f"{options.workers} workers each; {options.rounds} rounds of {options.seconds:g} s")
    print("Each figure is a median, with its lowest and highest; a ratio has its quartiles.")
    with tempfile.TemporaryDirectory(prefix="locum-bench-") as folder:
        authority = Authority(Path(folder))
        for part in options.only:
            measure(part, authority, options)
            sys.stdout.flush()


if __name__ == "__main__":
    main()
