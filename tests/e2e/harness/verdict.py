"""What must hold after any faults. Each check yields a line for each breach."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from .daemon import Locum
from .traffic import Use

SHOWN_OF_EACH_KIND = 5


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


def broken_chain(locum: Locum, export: str | None = None) -> Iterator[str]:
    """It verifies its store, or else an export under its key."""
    words: tuple[str, ...] = ()
    if export:
        key = locum.work / "audit.key"
        key.write_text(locum.cli("audit", "key").stdout)
        words = (export, "--key", str(key))
    result = locum.cli("audit", "verify", *words, check=False)
    if result.returncode != 0:
        yield f"chain: {result.stdout}{result.stderr}"


def report(breaches: list[str]) -> None:
    counts: Counter[str] = Counter()
    for breach in breaches:
        kind = breach.partition(":")[0]
        counts[kind] += 1
        if counts[kind] <= SHOWN_OF_EACH_KIND:
            print(f"FAILED {breach}")
    print("Failures: " + ", ".join(f"{kind} {count}" for kind, count in counts.items()))
