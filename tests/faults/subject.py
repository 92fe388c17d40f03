"""The daemon under trial, and the frame that each trial runs in."""

import argparse
import contextlib
import tempfile
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from harness import Authority, Locum, Response, verdict
from harness.shelter import enter_shelter

PROXY, API = ("127.0.0.1", 8642), ("127.0.0.1", 8641)  # in the trial's own network


class Subject(Locum):
    """Its ports outlast a restart, and other threads may call it while it is down."""

    name = "locum"

    def __init__(self, ca: Authority) -> None:
        super().__init__(ca)
        self.configure("injector.listen", "{}:{}".format(*PROXY))
        self.configure("broker.listen", "{}:{}".format(*API))

    @property
    def proxy(self) -> tuple[str, int]:
        return PROXY

    def ask(self, method: str, path: str, body: Any = None) -> Response:
        """Starts nothing. ConnectionRefusedError or FileNotFoundError if nothing was sent."""
        return self._exchange(self._dial_admin(), method, path, body, ())

    def health(self) -> dict[str, Any]:
        """The status, or nothing."""
        with contextlib.suppress(OSError):
            return dict(self.ask("GET", "/v1/status").json())
        return {}


def new_authority() -> Authority:
    return Authority(Path(tempfile.mkdtemp()))


def parser_for(target: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"make {target} ARGS=…", description=description)
    parser.add_argument("--seed", type=int, default=1, help="picks the faults and their moments")
    parser.add_argument("--short", action="store_true", help="the version that CI runs")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("it must be 1 or more")
    return int(text)


def conduct(
    prepare: Callable[[], Subject], trial: Callable[[Subject], Iterable[str]], success: str
) -> int:
    """trial yields a line for each breach. Returns the exit status."""
    if reason := enter_shelter():
        print(f"SKIPPED: this trial needs namespaces, and cannot make them here: {reason}")
        return 0
    locum = prepare()
    breaches: list[str] = []
    try:
        breaches.extend(trial(locum))
    except Exception:
        breaches.append(f"progress: {traceback.format_exc()}")
    log = locum.log()[-3000:]
    breaches += [f"daemon: {problem}" for problem in locum.close()]  # leaks and crashes
    if breaches:
        print(log)
        verdict.report(breaches)
        return 1
    print(success)
    return 0
