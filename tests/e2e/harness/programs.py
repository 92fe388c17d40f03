"""The executables under test, and how they were built."""

import os
from pathlib import Path

BIN = Path(os.environ.get("LOCUM_BIN") or Path(__file__).parents[3] / "build/bin").resolve()
_PROGRAM = (BIN / "locum-broker").read_bytes() if (BIN / "locum-broker").exists() else b""
WATCHED_FOR_RACES = b"__tsan_init" in _PROGRAM
SANITIZED = b"__asan_init" in _PROGRAM or WATCHED_FOR_RACES
INSTRUMENTED = SANITIZED or b"__gcov_init" in _PROGRAM
