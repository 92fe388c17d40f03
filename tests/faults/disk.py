"""A small disk that fills up under load, again and again. See docs/faults.md."""

import contextlib
import errno
import http.client
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from changes import REVOKED, Change
from harness import TIMEOUT
from harness.shelter import SCRATCH, run
from harness.traffic import Use
from subject import API, Subject, conduct, new_authority, parser_for, positive
from workload import OK, Workload

SIZE = "96m"
ROUNDS, SHORT_ROUNDS = 16, 4
LONGEST_CALM = 1.0  # seconds of load before the disk fills
PROMISED_REVOCATIONS = 5
SPARE_TOKENS = 30  # more than the reserve has room to revoke
QUICK_SECONDS = 1  # for the median refusal: a wait for a timeout would take five
STOPPING = "the broker is stopping"
NO_ROOM = (503, "audit_unavailable")


class Disk:
    def __init__(self) -> None:
        self.path = Path(SCRATCH, "disk")

    @contextlib.contextmanager
    def full(self) -> Iterator[None]:
        """Like a runaway log, it goes on taking whatever room is freed."""
        stop, ballast = threading.Event(), self.path / "ballast"
        fd = os.open(ballast, os.O_WRONLY | os.O_CREAT)

        def take_all() -> None:
            try:
                while os.write(fd, bytes(1 << 16)):
                    pass
            except OSError as error:
                assert error.errno == errno.ENOSPC

        def keep_taking() -> None:
            while not stop.wait(0.005):
                take_all()

        take_all()
        (thread := threading.Thread(target=keep_taking, daemon=True)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            os.close(fd)
            ballast.unlink()

    def subject(self) -> Subject:
        """With its store, spool, sockets and log all here. Only in the shelter."""
        self.path.mkdir()
        run("mount", "-t", "tmpfs", "-o", f"size={SIZE},mode=700", "small", str(self.path))
        authority, tempfile.tempdir = new_authority(), str(self.path)
        try:
            return Subject(authority)
        finally:
            tempfile.tempdir = None


def explains(text: str) -> bool:
    """It names the cause and the next step."""
    words = text.lower()
    has_cause = "disk is full" in words or "no space left" in words
    return has_cause and "free some" in words


def readiness() -> tuple[int, str]:
    with contextlib.closing(http.client.HTTPConnection(*API, timeout=TIMEOUT)) as connection:
        connection.request("GET", "/readyz")
        response = connection.getresponse()
        return response.status, response.read().decode()


class Trial:
    def __init__(self, disk: Disk, locum: Subject, dice: random.Random) -> None:
        self.disk, self.locum, self.dice = disk, locum, dice
        self.workload = Workload(locum, random.Random(dice.random()))
        self.changes = self.workload.books.changes
        self.revocations: list[int] = []
        self._starts: list[bool] = []
        self._spares: list[Use] = []

    def _try_start(self) -> Iterator[str]:
        """As a user would, by first use. It may find room enough in the files that it left."""
        result = self.locum.cli("scope", "list", check=False)
        if result.returncode != 0 and not explains(result.stderr):
            yield f"message: a start on a full disk said: {result.stderr}"
        self._starts.append(result.returncode == 0)

    def first_start(self) -> Iterator[str]:
        self.locum.write_config()
        with self.disk.full():
            yield from self._try_start()
        if self._starts.pop():
            yield "progress: it made a store on a full disk"
        self.locum.cli("scope", "list")
        self.workload.start()

    def _wrong_health(self) -> Iterator[str]:
        status, text = readiness()
        if status != 503 or not explains(text):
            yield f"health: /readyz answered {status} {text}"
        for command in ("status", "doctor"):
            result = self.locum.cli(command, check=False)
            if result.returncode == 0 or not explains(result.stdout + result.stderr):
                yield f"health: locum {command} exited {result.returncode}: {result.stdout}"

    def _wait_for_refused_change(self) -> None:
        first = len(self.changes)
        self.workload.wait(lambda: any(c.is_refused for c in self.changes[first:]), "a refusal")

    # What happens while it is full. Each yields breaches.

    def fill_spool(self) -> Iterator[str]:
        yield from self._wrong_health()
        self._wait_for_refused_change()
        attempts = self.workload.steady.attempts
        first = len(attempts)
        self.workload.wait(lambda: any(a.answer == NO_ROOM for a in attempts[first:]), "no room")
        yield from self._wrong_health()

    def revoke(self) -> Iterator[str]:
        """The first few work. Once none does, the token still works, as the refusal says."""
        self._wait_for_refused_change()
        revoked = 0
        while self._spares and self.workload.revoke(self._spares[-1]):
            yield from self.workload.returned_tokens(self._spares.pop())
            revoked += 1
        self.revocations.append(revoked)
        if revoked < PROMISED_REVOCATIONS:
            yield f"reserve: only {revoked} revocations had room"

    def kill_injector(self) -> Iterator[str]:
        """The next one maps the same spool."""
        self._wait_for_refused_change()
        self.locum.signal("injector", signal.SIGKILL)
        old = self.locum.pids
        self.workload.wait(lambda: self.locum.status()["pids"][1:] not in ([], old[1:]), "another")
        yield from self._wrong_health()

    def restart(self) -> Iterator[str]:
        """Once after a kill, and once after a stop."""
        self._wait_for_refused_change()
        self.locum.signal("broker", signal.SIGKILL)
        yield from self._try_start()
        if self._starts[-1]:
            self.locum.cli("stop")
        yield from self._try_start()

    def run(self, rounds: int) -> Iterator[str]:
        steps: list[Callable[[], Iterator[str]]] = []
        for _ in range(rounds):
            steps = steps or self.dice.sample(
                [self.fill_spool, self.revoke, self.kill_injector, self.restart], 4
            )
            step = steps.pop()
            while len(self._spares) < SPARE_TOKENS:
                self._spares.append(self.workload.need_token())
            time.sleep(self.dice.uniform(0, LONGEST_CALM))
            with self.disk.full():
                yield from step()
            if step == self.restart:
                self.locum.cli("scope", "list")
            self.workload.wait_flowing()
            self.workload.wait(lambda: readiness()[0] == 200, "it to be ready")
            self.locum.status()  # notes a process that has died, as of SIGBUS
            spare = self._spares[-1] if self._spares else self.workload.steady
            if step == self.revoke and self.workload.traffic.call_once(spare, self.locum) != OK:
                yield "reserve: a revocation that was refused took effect"

    def wrong_refusals(self) -> Iterator[str]:
        refused = (change for change in self.changes if change.is_refused)
        changes = [change for change in refused if change.answer["detail"] != STOPPING]
        requests = [
            (attempt.refusal, attempt.seconds)
            for use in self.workload.traffic.uses
            for attempt in use.attempts
            if attempt.refusal and attempt.answer == NO_ROOM
        ]
        yield from (f"message: {c.type} got {c.answer}" for c in changes if not is_plain(c))
        for response, _ in requests:
            if "no room" not in response.json()["detail"] or not response.json()["hint"]:
                yield f"message: a request got {response.text}"
        times = {
            "change": [c.ended - c.began for c in changes],
            "request": [s for _, s in requests],
        }
        for what, seconds in times.items():
            median = statistics.median(seconds or [0])
            print(f"{len(seconds)} {what}s found no room, in a median of {1000 * median:.1f} ms.")
            if median > QUICK_SECONDS:
                yield f"slow: refusing a {what} took {median:.1f} s"
        print(
            f"Revocations that had room, each time: {self.revocations}. "
            f"{sum(self._starts)} of {len(self._starts)} starts on a full disk succeeded."
        )


def is_plain(change: Change) -> bool:
    problem = change.answer
    effect = "nothing was revoked" if change.type == REVOKED else "nothing was changed"
    return bool(
        problem["code"] == "store_full"
        and explains(problem["message"])
        and effect in problem["detail"]
    )


def main() -> int:
    parser = parser_for("test-full-disk", __doc__)
    parser.add_argument("--rounds", type=positive, help=f"{ROUNDS}, or {SHORT_ROUNDS} if short")
    arguments = parser.parse_args()
    rounds = arguments.rounds or (SHORT_ROUNDS if arguments.short else ROUNDS)
    disk = Disk()

    def suffer(locum: Subject) -> Iterator[str]:
        print(f"A full disk: seed {arguments.seed}, {rounds} rounds.")
        trial = Trial(disk, locum, random.Random(arguments.seed))
        yield from trial.first_start()
        yield from trial.run(rounds)
        yield from trial.workload.judge()
        yield from trial.wrong_refusals()

    return conduct(
        disk.subject, suffer, "It refused plainly, recovered by itself, and lost nothing."
    )


if __name__ == "__main__":
    sys.exit(main())
