"""One fault under load. Each step waits for proof of progress, so refusing everything fails."""

import itertools
import random
import threading
import time
from collections.abc import Callable
from functools import partial

from cluster import Broker, Cluster, Injector, Unavailable
from faults import Fault, Harm
from harness import TIMEOUT, Token, wait_until
from harness.traffic import DOWNLOAD, ONCE, PAUSE, UPLOAD, Attempt, Traffic, Use
from network import cut, join

PATIENCE = 3 * TIMEOUT
BUDGETS = range(4, 13)
BUDGETS_TO_SPEND = 2  # during the fault, and again after it


class Trial:
    def __init__(self, cluster: Cluster, traffic: Traffic, dice: random.Random) -> None:
        self.traffic, self.cluster, self.dice = traffic, cluster, dice
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []
        self._failed_revocations = 0
        self._spent: list[tuple[float, Use]] = []  # with the time at which each was issued

    def _wait(self, condition: Callable[[], object], what: str) -> None:
        wait_until(lambda: self.traffic.errors or condition(), what, PATIENCE)
        assert not self.traffic.errors, self.traffic.errors[0]

    def _issue(self, budget: int | None = None) -> Use:
        """Asks both brokers and takes the first token, since the other may hang."""
        request = {"scopes": ["api"], "uses": budget, "ttl_seconds": 900}
        tokens: list[Token] = []

        def ask(broker: Broker) -> None:
            while not tokens:
                try:
                    tokens.append(Token(broker.post("/v1/tokens", request)))
                except Unavailable:
                    time.sleep(2 * PAUSE)

        for broker in self.cluster.brokers:
            self.traffic.in_background(partial(ask, broker))
        self._wait(lambda: tokens, "a token")
        use = Use(tokens[0], budget)
        self.traffic.uses.append(use)
        return use

    def _use_everywhere(self) -> Use:
        use = self._issue()
        for injector, kind in itertools.product(self.cluster.injectors, (ONCE, UPLOAD, DOWNLOAD)):
            self._threads.append(self.traffic.call(lambda: use, injector, kind, self._stop))
        return use

    def _spend_budgets(self) -> None:
        """All injectors race for a small budget's last use, and then for the next one's."""
        dice = random.Random(self.dice.random())
        current = [self._issue(dice.choice(BUDGETS))]

        def replace_when_spent() -> None:
            issued = time.monotonic()
            while not self._stop.wait(PAUSE):
                if any(each.answer == (403, "budget_exhausted") for each in current[0].attempts):
                    self._spent.append((issued, current[0]))
                    issued = time.monotonic()
                    current[0] = self._issue(dice.choice(BUDGETS))

        self._threads.append(self.traffic.in_background(replace_when_spent))
        for injector in self.cluster.injectors:
            self._threads.append(self.traffic.call(lambda: current[0], injector, ONCE, self._stop))

    def _revoke(self, use: Use, delay: float) -> None:
        """Asks both brokers until each says yes. The first yes counts, even one to a repeat."""
        lock = threading.Lock()

        def ask(broker: Broker) -> None:
            time.sleep(delay)
            use.revocation_began = use.revocation_began or time.monotonic()
            while not self._stop.is_set():
                try:
                    broker.post(f"/v1/tokens/{use.token.id}/revoke", {})
                except Unavailable:
                    self._failed_revocations += 1
                    time.sleep(2 * PAUSE)
                    continue
                with lock:
                    use.revoked = use.revoked or time.monotonic()
                return

        for broker in self.cluster.brokers:
            self._threads.append(self.traffic.in_background(partial(ask, broker)))

    def _wait_flowing(self, use: Use, injectors: list[Injector]) -> None:
        """Requests pass, and both streams move."""
        now = time.monotonic()

        def flows(injector: Injector) -> bool:
            moved = {
                attempt.kind
                for attempt in use.since(0, injector)
                if attempt.newest_piece > now
                or (attempt.kind == ONCE and attempt.began > now and attempt.answer == (200, None))
            }
            return moved == {ONCE, UPLOAD, DOWNLOAD}

        for injector in injectors:
            self._wait(partial(flows, injector), f"traffic through {injector.name}")

    def _wait_refused(self, use: Use, injector: Injector, since: float, *statuses: int) -> None:
        """It has refused a request, and the API has seen the end of its streams."""

        def is_refusal(attempt: Attempt) -> bool:
            return attempt.answer is not None and attempt.answer[0] in statuses

        self._wait(
            lambda: (
                any(map(is_refusal, use.since(since, injector)))
                and not any(attempt.is_open for attempt in use.since(0, injector))
            ),
            f"{injector.name} to answer {statuses} and cut its streams",
        )

    def _wait_revoked(self, use: Use, injectors: list[Injector], *statuses: int) -> None:
        self._wait(lambda: use.revoked, "a revocation to return")
        for injector in injectors:
            self._wait_refused(use, injector, use.revoked or 0, *statuses)

    def _wait_spent(self) -> None:
        """Budgets that are issued from now on, and shared by injectors, run out."""
        now = time.monotonic()

        def shared() -> int:
            return sum(
                len({each.injector for each in use.attempts if each.arrivals}) > 1
                for issued, use in self._spent
                if issued > now
            )

        self._wait(lambda: shared() >= BUDGETS_TO_SPEND, "budgets to be spent")

    def _spread_injectors(self) -> None:
        """After a failover all may use one broker. Then the two would never race."""
        injectors = self.cluster.injectors
        used = {injector.broker() for injector in injectors}
        if len(used) == 1 and (crowded := used.pop()):
            cut(injectors[0], crowded)
            self._wait(lambda: injectors[0].broker() not in (None, crowded), "a failover")
            join(injectors[0], crowded)

    def _endure(self, harm: Harm, steady: Use, victims: list[Use]) -> None:
        began = time.monotonic()
        awake = [each for each in self.cluster.injectors if each not in harm.silent]
        if harm.has_store:
            for victim in victims:
                self._wait_revoked(victim, awake, 401, 503)
            self._wait_flowing(steady, [each for each in awake if each not in harm.refusing])
            self._wait_spent()
        else:
            failed = self._failed_revocations
            self._wait(lambda: self._failed_revocations > failed, "a revocation to fail")
        for injector in harm.refusing:
            self._wait_refused(steady, injector, began, 503)

    def run(self, fault: Fault) -> str:
        """Returns a line on what was done."""
        injectors, start = self.cluster.injectors, time.monotonic()
        self._spread_injectors()
        steady, early, middle, late = (self._use_everywhere() for _ in range(4))
        self._spend_budgets()
        for use in (steady, early, middle, late):
            self._wait_flowing(use, injectors)

        # One revocation races the fault, one falls inside it, and one races its end.
        self._revoke(early, self.dice.uniform(0, PAUSE))
        with fault(self.cluster, self.dice) as harm:
            self._revoke(middle, self.dice.uniform(0, 10 * PAUSE))
            self._endure(harm, steady, [early, middle])
            self._revoke(late, self.dice.uniform(0, PAUSE))

        self.cluster.wait_ready()
        self._wait_flowing(steady, injectors)
        for victim in (early, middle, late):
            self._wait_revoked(victim, injectors, 401)
        self._wait_spent()
        self._stop.set()
        self._wait(lambda: not any(each.is_alive() for each in self._threads), "agents to stop")

        waits = ", ".join(
            f"{(use.revoked or 0) - (use.revocation_began or 0):.2f}"
            for use in (early, middle, late)
        )
        return (
            f"{harm.what}: {time.monotonic() - start:.0f} s; revocations took {waits} s; "
            f"{len(self._spent)} budgets were spent"
        )
