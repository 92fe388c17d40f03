"""What a process holds, and whether that grows."""

import itertools
import os
import statistics
from collections.abc import Sequence

from harness.process import memory_bytes

MEMORY, DESCRIPTORS, THREADS = "memory (KiB)", "descriptors", "threads"
PARTS = 4


def holdings(pid: int) -> dict[str, int]:
    """Memory is what no file backs, swapped or not: the store's cached pages are the kernel's."""
    return {
        MEMORY: (memory_bytes(pid, "RssAnon") + memory_bytes(pid, "VmSwap")) // 1024,
        DESCRIPTORS: len(os.listdir(f"/proc/{pid}/fd")),
        THREADS: len(os.listdir(f"/proc/{pid}/task")),
    }


def levels(samples: Sequence[int]) -> list[float]:
    """The median of each quarter, which a passing peak does not move."""
    bounds = [len(samples) * part // PARTS for part in range(PARTS + 1)]
    return [statistics.median(samples[start:end]) for start, end in itertools.pairwise(bounds)]


def steady_growth(quarters: Sequence[float]) -> float:
    """Over the whole period. A leak raises each quarter, but a pool's new member only one."""
    return PARTS * statistics.median(b - a for a, b in itertools.pairwise(quarters))


def is_flat(quarters: Sequence[float], allowance: float) -> bool:
    return steady_growth(quarters) <= allowance and quarters[-1] - quarters[0] <= 4 * allowance
