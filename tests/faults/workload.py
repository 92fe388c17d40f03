"""Agents and admins who keep at work whatever happens, and the verdict on all that they saw."""

import bisect
import contextlib
import random
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from changes import REVOKED, Books
from harness import TIMEOUT, Token, fresh_secret, verdict, wait_until
from harness.client import client_context
from harness.traffic import DOWNLOAD, ONCE, ORIGIN, UPLOAD, Traffic, Use
from subject import Subject

PAUSE = 0.004  # between an agent's requests
ADMIN_PAUSE = 0.03  # the longest between an admin's calls
BUDGETS = range(2, 20)
HOUR = 3600
CHANGES = ("token.issued", "token.renewed", REVOKED, "secret.rotated", "scope.edited")
OK, EXHAUSTED = (200, None), (403, "budget_exhausted")


class Workload:
    """Make it before the daemon starts."""

    steady: Use  # never revoked
    _brief: Use
    _budgeted: Use

    def __init__(self, locum: Subject, dice: random.Random) -> None:
        self.locum, self.dice = locum, dice
        self.books = Books(locum)
        self.traffic = Traffic(locum.mock(ORIGIN), locum.leaks, PAUSE)
        self.revoked: list[Use] = []
        self.budgets_spent = 0
        self._stem = fresh_secret()  # of every value, so that one search finds any
        self._rotations: list[tuple[float, int]] = [(0, 0)]  # when each value was acknowledged
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: self.traffic.errors or condition(), what, 2 * TIMEOUT)
        assert not self.traffic.errors, self.traffic.errors[0]

    # The admins

    def _next_value(self) -> str:
        value = f"{self._stem}-{len(self.traffic.values)}"
        self.traffic.values[value] = len(self.traffic.values)
        return value

    def issue(self, budget: int | None = None) -> Use | None:
        request = {"scopes": ["work"], "uses": budget, "ttl_seconds": 12 * HOUR}
        change = self.books.make("token.issued", "POST", "/v1/tokens", **request)
        if not change.is_acknowledged:
            return None
        self.traffic.uses.append(use := Use(Token(change.answer), budget))
        return use

    def need_token(self, budget: int | None = None) -> Use:
        return wait_until(partial(self.issue, budget), "a token")

    def revoke(self, use: Use) -> bool:
        if self.books.revoke(use).is_acknowledged:
            self.revoked.append(use)
        return use.revoked is not None

    def _churn(self, dice: random.Random) -> None:
        if self._brief.revoked:
            self._brief = self.issue() or self._brief
        elif not self._brief.revocation_began and dice.random() < 0.5:
            path = f"/v1/tokens/{self._brief.token.id}/renew"
            self.books.make("token.renewed", "POST", path, ttl_seconds=dice.randint(HOUR, 9 * HOUR))
        else:
            self.revoke(self._brief)

    def _issue_unused(self, dice: random.Random) -> None:
        if dice.random() < 0.4:
            self.issue()

    def _replace_budget(self, dice: random.Random) -> None:
        is_spent = any(each.answer == EXHAUSTED for each in self._budgeted.attempts[-5:])
        if is_spent and (use := self.issue(dice.choice(BUDGETS))):
            self._budgeted = use
            self.budgets_spent += 1

    def _rotate(self, _: random.Random) -> None:
        value = self._next_value()
        change = self.books.make("secret.rotated", "POST", "/v1/secrets/api/rotate", value=value)
        if change.is_acknowledged:
            self._rotations.append((change.ended, self.traffic.values[value]))

    def _edit(self, dice: random.Random) -> None:
        rule = f"{ORIGIN}/closed/{dice.getrandbits(64)}"
        self.books.make("scope.edited", "PATCH", "/v1/scopes/work", deny=[rule])

    def _repeat(self, step: Callable[[random.Random], None], seed: float) -> None:
        dice = random.Random(seed)
        while not self._stop.wait(dice.uniform(0, ADMIN_PAUSE)):
            step(dice)

    # The trial's part

    def start(self) -> None:
        self.locum.leaks.add(self._stem)
        self.locum.add_secret("api", ORIGIN, value=self._next_value())
        self.locum.add_scope("work", secret="api", allow=[ORIGIN])
        self.traffic.tls = client_context(self.locum.ca_file)
        self.steady, self._brief = self.need_token(), self.need_token()
        self._budgeted = self.need_token(BUDGETS[-1])
        agents: list[tuple[Callable[[], Use], tuple[str, ...]]] = [
            (lambda: self.steady, (ONCE, ONCE, DOWNLOAD)),
            (lambda: self._brief, (ONCE, UPLOAD, DOWNLOAD)),
            (lambda: self._budgeted, (ONCE, ONCE)),
        ]
        for current, kinds in agents:
            self._threads += [self.traffic.call(current, self.locum, k, self._stop) for k in kinds]
        issuers = [self._issue_unused] * 2  # so that tokens share commits
        for step in (self._churn, self._replace_budget, self._rotate, self._edit, *issuers):
            work = partial(self._repeat, step, self.dice.random())
            self._threads.append(self.traffic.in_background(work))

    def wait_flowing(self) -> None:
        """Requests pass and each kind of change succeeds, so refusing everything fails."""
        first, before = len(self.steady.attempts), self.books.acknowledged.copy()
        self.wait(lambda: any(a.answer == OK for a in self.steady.attempts[first:]), "a request")
        done = self.books.acknowledged
        self.wait(lambda: all(done[kind] > before[kind] for kind in CHANGES), "each change")

    def returned_tokens(self, last: Use) -> Iterator[str]:
        """Tries the last that was revoked before a fault, and any other."""
        for use in (last, random.choice(self.revoked)):
            self.traffic.uses.append(probe := Use(use.token, revoked=use.revoked))
            answer = wait_until(partial(self.traffic.call_once, probe, self.locum), "an answer")
            if answer != (401, "token_revoked"):
                yield f"revocation: {use.token.id} now gets {answer}"

    def stop(self) -> None:
        self._stop.set()
        self.wait(lambda: not any(each.is_alive() for each in self._threads), "agents to stop")

    def _old_values(self) -> Iterator[str]:
        times = [time for time, _ in self._rotations]
        for attempt in (attempt for use in self.traffic.uses for attempt in use.attempts):
            least = self._rotations[bisect.bisect(times, attempt.began) - 1][1]
            if attempt.arrivals and attempt.value < least:
                yield f"stale: {attempt.path} had value {attempt.value}, after {least} was set"

    def _whole_audit(self) -> list[Any]:
        """The last streams are recorded only once the injector has seen them end."""
        deadline, uses = time.monotonic() + TIMEOUT, self.traffic.uses
        with contextlib.suppress(TimeoutError):
            wait_until(lambda: not any(a.is_open for u in uses for a in u.attempts), "streams")
        while True:
            events = self.locum.audit(limit=1000)
            if not any(verdict.wrong_records(uses, events)) or time.monotonic() > deadline:
                return events

    def judge(self) -> Iterator[str]:
        self.stop()
        uses, events, books = self.traffic.uses, self._whole_audit(), self.books
        arrived = sum(attempt.arrivals for use in uses for attempt in use.attempts)
        cut_short = sum(event.get("outcome") == "interrupted" for event in events)
        unanswered = [change.reason for change in books.changes if not change.response]
        happened = len({event.get("reason") for event in events}.intersection(unanswered))
        print(
            f"The API saw {arrived} requests. The audit has {len(events)} events, "
            f"{cut_short} of them for requests that a kill cut short.\n"
            f"Acknowledged: {', '.join(f'{books.acknowledged[k]} {k}' for k in CHANGES)}.\n"
            f"{sum(change.is_refused for change in books.changes)} changes were refused. "
            f"{len(unanswered)} had no answer, and {happened} of those happened. "
            f"{self.budgets_spent} budgets were spent."
        )
        yield from books.wrong_events(events)
        yield from books.wrong_state(events)
        yield from books.stale_requests(uses, events)
        yield from self._old_values()
        yield from verdict.late_traffic(uses)
        yield from verdict.wrong_budgets(uses)
        yield from verdict.wrong_records(uses, events)
        yield from verdict.broken_chain(self.locum)
        if not self.budgets_spent:
            yield "progress: no budget was spent"
