"""What must hold after any faults. Each check yields a line for each breach."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from cluster import Cluster
from traffic import Use


def late_traffic(uses: list[Use]) -> Iterator[str]:
    """Once a revocation has returned, nothing that is sent from then on gets through.

    That is: no request that an agent begins, and no piece that either end adds to an open stream.
    What was sent before may be on the wire already, so it may still arrive.
    """
    for use in uses:
        if use.revoked is None:
            continue
        for attempt in use.attempts:
            where = f"{attempt.path} through {attempt.injector}"
            if attempt.arrivals and attempt.began > use.revoked:
                yield f"revocation: {where} began {attempt.began - use.revoked:.3f} s after it"
            elif attempt.newest_piece > use.revoked:
                late = attempt.newest_piece - use.revoked
                yield f"revocation: {where} carried a piece made {late:.3f} s after it"


def wrong_budgets(uses: list[Use]) -> Iterator[str]:
    """No more than the budget reaches the API. Less may, but only by requests that failed."""
    for use in uses:
        if use.budget is None:
            continue
        answers = Counter(attempt.answer for attempt in use.attempts if not attempt.arrivals)
        arrived = sum(attempt.arrivals for attempt in use.attempts)
        refused = answers.pop((403, "budget_exhausted"), 0)
        if arrived > use.budget:
            yield f"budget: {use.token.id} had {use.budget} uses, and the API saw {arrived}"
        if refused and arrived + sum(answers.values()) < use.budget:
            yield f"budget: {use.token.id} had {use.budget} uses, and ran out after {arrived}"


def wrong_records(uses: list[Use], events: list[Any]) -> Iterator[str]:
    """What the API saw is recorded once, as allowed. Nothing is sent or recorded twice."""
    requests = defaultdict(list)
    for event in events:
        if event["type"] == "request":
            requests[event["path"]].append((event["decision"], event["token_id"]))
    revocations = Counter(event["token_id"] for event in events if event["type"] == "token.revoked")
    for use in uses:
        if use.revoked and revocations[use.token.id] != 1:
            yield f"audit: {use.token.id} has {revocations[use.token.id]} revocations"
        for attempt in use.attempts:
            where, found = f"{attempt.path} through {attempt.injector}", requests[attempt.path]
            if attempt.arrivals > 1:
                yield f"audit: {where} reached the API {attempt.arrivals} times"
            if len(found) > 1 or (attempt.arrivals and found != [("allow", use.token.id)]):
                yield f"audit: {where} has the records {found}"


def broken_chain(cluster: Cluster, export: str) -> Iterator[str]:
    """Each broker verifies the store, and the export verifies under the other's key."""
    first, second = (broker.locum for broker in cluster.brokers)
    key = second.work / "audit.key"
    key.write_text(second.cli("audit", "key").stdout)
    for locum, words in ((first, ()), (second, ()), (second, (export, "--key", str(key)))):
        result = locum.cli("audit", "verify", *words, check=False)
        if result.returncode != 0:
            yield f"chain: {result.stdout}{result.stderr}"
