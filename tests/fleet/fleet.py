"""Two brokers, three injectors and PostgreSQL, under load and faults. `make test-fleet` runs it."""

import argparse
import contextlib
import json
import random
import signal
import sys
import traceback
from typing import Any

from cluster import Cluster
from faults import FAULTS
from harness import Mock, verdict, wait_until
from harness.client import client_context
from harness.shelter import enter_shelter
from harness.traffic import ORIGIN, Traffic
from network import HUB, lay_wire
from trial import PATIENCE, Trial


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="make test-fleet ARGS=…", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="picks the order, targets and delays")
    parser.add_argument("--rounds", type=int, default=2, help="each has every fault once")
    parser.add_argument("--only", choices=FAULTS, action="append", help="just this fault")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    return arguments


def suffer(cluster: Cluster, traffic: Traffic, arguments: argparse.Namespace) -> None:
    dice, names = random.Random(arguments.seed), arguments.only or list(FAULTS)
    for _ in range(arguments.rounds):
        for name in dice.sample(names, len(names)):
            print(f"  {name:17}", end="")
            print(Trial(cluster, traffic, dice).run(FAULTS[name]))


def check_audit(cluster: Cluster, traffic: Traffic) -> list[str]:
    locum, other = (broker.locum for broker in cluster.brokers)
    export = locum.work / "audit.jsonl"
    breaches: list[str] = []

    def events() -> list[Any]:
        export.unlink(missing_ok=True)
        locum.cli("audit", "export", "--output", export, check=False)
        lines = export.read_text().splitlines() if export.exists() else []
        return [json.loads(line) for line in lines]

    def is_complete() -> bool:
        breaches[:] = verdict.wrong_records(traffic.uses, events())
        return not breaches

    # The spools must arrive while the injectors run, and not again as they stop.
    with contextlib.suppress(TimeoutError):
        wait_until(is_complete, "the spools", PATIENCE)
    for injector in cluster.injectors:
        injector.remote.stop(signal.SIGTERM)
    final = events()
    arrived = sum(attempt.arrivals for use in traffic.uses for attempt in use.attempts)
    print(f"The API saw {arrived} requests. The audit has {len(final)} events.")
    return [
        *(breaches or verdict.wrong_records(traffic.uses, final)),
        *verdict.broken_chain(locum),
        *verdict.broken_chain(other),
        *verdict.broken_chain(other, str(export)),
    ]


def main() -> int:
    arguments = parse_arguments()
    if reason := enter_shelter():
        print(f"SKIPPED: the fleet's test needs namespaces, and cannot make them here: {reason}")
        return 0
    print(f"Seed {arguments.seed}, {arguments.rounds} round(s).")
    lay_wire()
    cluster = Cluster()
    traffic = Traffic(Mock(cluster.ca.server_context(ORIGIN), HUB), cluster.brokers[0].locum.leaks)
    breaches = []
    try:
        cluster.start(traffic.api.address)
        traffic.values[cluster.value] = 0
        traffic.tls = client_context(cluster.brokers[0].locum.ca_file)
        suffer(cluster, traffic, arguments)
        breaches += check_audit(cluster, traffic)
    except Exception:
        breaches.append(f"progress: {traceback.format_exc()}")
    breaches += verdict.late_traffic(traffic.uses)
    breaches += verdict.wrong_budgets(traffic.uses)
    breaches += [f"API: {error}" for error in traffic.api.errors]
    logs = cluster.logs()
    for broker in cluster.brokers:  # leaks, crashes and sanitizers' reports, its injectors' too
        breaches += [f"{broker.name}: {problem}" for problem in broker.locum.close()]
    if breaches:
        print(logs)
        verdict.report(breaches)
        return 1
    print("Nothing passed a revocation or a budget. The audit is complete, and its chain verifies.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
