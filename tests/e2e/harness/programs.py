"""The executables under test, and how they were built."""

import os
from pathlib import Path

BIN = Path(os.environ.get("LOCUM_BIN") or Path(__file__).parents[3] / "build/bin").resolve()
_PROGRAM = (BIN / "locum").read_bytes() if (BIN / "locum").exists() else b""
SANITIZED = b"__asan_init" in _PROGRAM or b"__tsan_init" in _PROGRAM
INSTRUMENTED = SANITIZED or b"__gcov_init" in _PROGRAM
