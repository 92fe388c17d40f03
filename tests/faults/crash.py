"""Rounds of kill -9 on the broker, the injector or both, under load. See docs/faults.md."""

import contextlib
import os
import random
import re
import signal
import sys
import time
from collections import Counter
from collections.abc import Iterator

from harness import BIN, is_running, wait_until
from harness.process import children
from subject import Subject, conduct, new_authority, parser_for, positive
from workload import Workload

ROUNDS, SHORT_ROUNDS = 500, 40
BROKER, INJECTOR, BOTH = "broker", "injector", "both"
LONGEST_CALM = 0.1  # seconds of load before a kill
AGAIN = 0.35  # the chance of another kill before it has recovered
INJECTOR_KILLS_IN_A_ROW = 3  # each doubles the broker's pause before the next start
SEARCH_EVERY = 20  # rounds
OWN_DEATH = re.compile(r"the injector (?:exited|was killed by signal (?!9\b))[^\n]*")


class Killer:
    def __init__(self, locum: Subject, dice: random.Random) -> None:
        self.locum, self.dice = locum, dice
        self.kills: Counter[str] = Counter()
        self.early_kills = 0
        self.start_seconds = 0.05  # as last measured
        self._in_a_row = 0
        self._own = set(children(os.getpid()))
        self._doomed: set[int] = set()

    def _launch(self) -> None:
        with (self.locum.logs / "serve.log").open("ab") as log:
            self._broker = self.locum.spawn(BIN / "locum", "serve", stdout=log, stderr=log)
        self._in_a_row = 0

    def _kill(self, target: str) -> None:
        injectors = children(self._broker.pid)
        if not injectors or self._in_a_row == INJECTOR_KILLS_IN_A_ROW:
            target = BOTH if injectors else BROKER
        victims = [] if target == INJECTOR else [self._broker.pid]
        victims += [] if target == BROKER else injectors
        random.shuffle(victims)
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.kills[target] += 1
        self._doomed.update(victims)
        self._in_a_row += 1
        if target != INJECTOR:
            self._broker.wait()

    def _revive(self) -> None:
        """At once, as a service manager would: an orphaned injector may still be serving."""
        status = self._broker.poll()
        if status is None:
            return
        # A broker gives up if its first injector dies.
        assert status == -signal.SIGKILL or (status, self._in_a_row > 0) == (1, True), (
            f"the broker ended unasked, with {status}"
        )
        self._launch()

    def _is_up(self) -> bool:
        self._revive()
        status = self.locum.health()
        return bool(status.get("healthy")) and not self._doomed.intersection(status["pids"])

    def _recover(self) -> None:
        began, is_fresh = time.monotonic(), self._broker.poll() is not None
        wait_until(self._is_up, "the daemon to recover")
        if is_fresh:
            self.start_seconds = time.monotonic() - began
        self._doomed.clear()
        self.locum.pids = self.locum.health()["pids"]
        # The trial is process 1, so it inherits the orphans.
        orphans = set(children(os.getpid())) - self._own - {self._broker.pid}
        wait_until(lambda: not any(map(is_running, orphans)), "the orphans to exit")
        for pid in orphans:
            os.waitpid(pid, 0)

    def first_start(self) -> None:
        """Kills ever later, until the key, the store and the CA have all been made."""
        delay = 0.0
        while not self.locum.ca_file.exists():
            self._launch()
            time.sleep(delay := delay * 1.1 + random.uniform(0, 0.002))
            assert self._broker.poll() is None, "the broker cannot start after a kill"
            self._kill(BOTH)
            self.early_kills += 1
        self._recover()

    def strike(self) -> None:
        assert self.locum.health().get("pids") == self.locum.pids, "a process ended unasked"
        self._kill(self.dice.choice((BROKER, INJECTOR, BOTH)))

    def hinder_recovery(self) -> None:
        """Returns once it has recovered all the same."""
        while self.dice.random() < AGAIN:
            self._revive()
            time.sleep(self.dice.uniform(0, 1.5 * self.start_seconds))
            self._revive()
            self._kill(self.dice.choice((BROKER, INJECTOR, BOTH)))
            self.early_kills += 1
        self._recover()


def suffer(locum: Subject, seed: int, rounds: int) -> Iterator[str]:
    print(f"kill -9: seed {seed}, {rounds} rounds.")
    began, dice = time.monotonic(), random.Random(seed)
    workload, killer = Workload(locum, random.Random(dice.random())), Killer(locum, dice)
    killer.first_start()
    workload.start()
    workload.wait_flowing()
    for number in range(1, rounds + 1):
        time.sleep(dice.uniform(0, LONGEST_CALM))
        killer.strike()
        last = workload.revoked[-1]
        if number % SEARCH_EVERY == 0:  # the spool and the write-ahead log, as a kill left them
            yield from (f"leak: {line}" for line in locum.leaks.search(locum.home))
            locum.leaks.clear_outputs()
        killer.hinder_recovery()
        workload.wait_flowing()
        yield from workload.returned_tokens(last)
    kills = killer.kills
    print(
        f"Killed the broker {kills[BROKER]} times, the injector {kills[INJECTOR]} and both "
        f"{kills[BOTH]}, in {time.monotonic() - began:.0f} s. "
        f"{killer.early_kills} kills fell in a start or a recovery."
    )
    yield from workload.judge()
    yield from (f"change: {c.answer}" for c in workload.books.changes if c.is_refused)
    yield from (f"daemon: {line}" for line in OWN_DEATH.findall(locum.log()))


def main() -> int:
    parser = parser_for("test-crash", __doc__)
    parser.add_argument("--rounds", type=positive, help=f"{ROUNDS}, or {SHORT_ROUNDS} if short")
    arguments = parser.parse_args()
    rounds = arguments.rounds or (SHORT_ROUNDS if arguments.short else ROUNDS)
    return conduct(
        lambda: Subject(new_authority()),
        lambda locum: suffer(locum, arguments.seed, rounds),
        "Nothing was lost, repeated, revived, overspent or leaked, and the chain verifies.",
    )


if __name__ == "__main__":
    sys.exit(main())
