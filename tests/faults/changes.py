"""The admin's books: each change that was asked for, what was answered, and what must follow."""

import bisect
import itertools
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness import Response
from harness.traffic import Use
from subject import Subject

REVOKED = "token.revoked"
COMPARED = {"token": ("expires_at", "revoked_at"), "secret": ("version",), "scope": ("version",)}


@dataclass
class Change:
    reason: str  # unique, so that it finds its event
    type: str  # of that event
    began: float
    ended: float = 0
    response: Response | None = None  # with none, it may or may not have happened

    @property
    def is_acknowledged(self) -> bool:
        return self.response is not None and self.response.status // 100 == 2

    @property
    def is_refused(self) -> bool:
        return self.response is not None and not self.is_acknowledged

    @property
    def answer(self) -> Any:
        assert self.response
        return self.response.json()


class Books:
    def __init__(self, locum: Subject) -> None:
        self.locum = locum
        self.changes: list[Change] = []  # as they end
        self.acknowledged: Counter[str] = Counter()
        self._numbers = itertools.count()

    def make(self, event_type: str, method: str, path: str, **body: Any) -> Change:
        """One try, from any thread."""
        change = Change(f"change {next(self._numbers)}", event_type, time.monotonic())
        try:
            change.response = self.locum.ask(method, path, {**body, "reason": change.reason})
        except (ConnectionRefusedError, FileNotFoundError):
            return change
        except ConnectionError:
            pass
        change.ended = time.monotonic()
        self.changes.append(change)
        self.acknowledged[event_type] += change.is_acknowledged
        return change

    def revoke(self, use: Use) -> Change:
        use.revocation_began = time.monotonic()
        change = self.make(REVOKED, "POST", f"/v1/tokens/{use.token.id}/revoke")
        if change.is_acknowledged:
            use.revoked = change.ended
        return change

    def wrong_events(self, events: list[Any]) -> Iterator[str]:
        """What was acknowledged has one event, what was refused has none, and nothing has two."""
        counts = Counter((event["type"], event.get("reason")) for event in events)
        for change in self.changes:
            count = counts[change.type, change.reason]
            # A revocation that is repeated has the first one's event.
            least = change.is_acknowledged and change.type != REVOKED
            if not least <= count <= (not change.is_refused):
                status = change.response.status if change.response else "no answer"
                yield f"change: {change.reason}, {change.type}, got {status} and has {count} events"

    def _listed(self, path: str) -> Iterator[Any]:
        page = self.locum.api("GET", f"{path}limit=1000")
        yield from page["items"]
        while page["next"]:
            page = self.locum.api("GET", f"{path}limit=1000&cursor={page['next']}")
            yield from page["items"]

    def wrong_state(self, events: list[Any]) -> Iterator[str]:
        """The store holds just what the last event about each thing says."""
        for kind, keys in COMPARED.items():
            told = [each["after"] for each in events if each["type"].startswith(f"{kind}.")]
            held = self._listed("/v1/tokens?state=all&" if kind == "token" else f"/v1/{kind}s?")
            expected, found = (
                {row["id"]: [row[key] for key in keys] for row in rows if row}
                for rows in (told, held)
            )
            for name in expected.keys() | found.keys():
                if expected.get(name) != found.get(name):
                    yield f"state: {name} has {found.get(name)}, not {expected.get(name)}"

    def stale_requests(self, uses: list[Use], events: list[Any]) -> Iterator[str]:
        """A request that begins after a rotation or an edit has returned is served under it."""
        records = {event["path"]: event for event in events if event["type"] == "request"}
        for event_type, key in (
            ("secret.rotated", "secret_version"),
            ("scope.edited", "scope_version"),
        ):
            made = [c for c in self.changes if c.type == event_type and c.is_acknowledged]
            times, versions = [c.ended for c in made], [1, *(c.answer["version"] for c in made)]
            for attempt in (attempt for use in uses for attempt in use.attempts):
                least = versions[bisect.bisect(times, attempt.began)]
                if attempt.arrivals and records.get(attempt.path, {key: least})[key] < least:
                    yield f"stale: {attempt.path} has {key} {records[attempt.path][key]} < {least}"
