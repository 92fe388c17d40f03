"""Moving the daemon's clocks, with libfaketime."""

import time
from pathlib import Path

import pytest

from .daemon import Locum
from .programs import SANITIZED


def find_library() -> str:
    """Not by the faketime command, which fails if a dead process with its id left a semaphore."""
    name = "faketime/libfaketimeMT.so.1"
    folders = ("lib*", "lib/*-linux-*", "local/lib")
    found = [path for folder in folders for path in Path("/usr").glob(f"{folder}/{name}")]
    assert found, f"{name} is not under /usr: install libfaketime"
    return str(found[0])


def shifted(offset: str) -> dict[str, str]:
    """Variables that move a program's calendar, as by "-700d"."""
    return {"LD_PRELOAD": find_library(), "FAKETIME": offset, "FAKETIME_DONT_FAKE_MONOTONIC": "1"}


class Clock:
    """Starts the daemon, with settings for libfaketime."""

    def __init__(self, locum: Locum, **settings: str) -> None:
        if SANITIZED:
            pytest.skip("libfaketime cannot be loaded with ASan; the release build runs this test")
        self.offset = 0
        # The one kind of folder that a confined injector can be told to read is one of roots.
        roots = locum.work / "roots"
        roots.mkdir(exist_ok=True)
        self.file = roots / "clock"
        self.file.write_text("+0\n")
        locum.env |= {
            "LD_PRELOAD": find_library(),
            "FAKETIME_TIMESTAMP_FILE": str(self.file),
            "SSL_CERT_DIR": str(roots),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            **settings,
        }
        locum.configure("injector.lease", "1h")
        locum.start()
        del locum.env["LD_PRELOAD"]  # clients keep the true time

    def now(self) -> float:
        return time.time() + self.offset

    def jump(self, seconds: float) -> None:
        self.offset += int(seconds)
        self.file.with_suffix(".new").write_text(f"+{self.offset}\n")
        self.file.with_suffix(".new").replace(self.file)

    def advance(self, seconds: float) -> None:
        """Returns once the injector has had time to look at its timers and its lease."""
        self.jump(seconds)
        time.sleep(1.2)
