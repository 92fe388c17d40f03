"""Closes the leases that are still open when the process ends."""

import atexit
import os
import signal
import threading
import time
from collections.abc import Callable

# Python unwinds for SIGINT, but these end it on the spot.
_SIGNALS = (signal.SIGTERM, signal.SIGHUP)

# Each is told when the closing began, so that all share one wait for the broker. None raises.
closers: set[Callable[[float], None]] = set()


def _close_all() -> None:
    began = time.monotonic()
    for close in closers.copy():
        close(began)


def _close_all_and_die(number: int, _frame: object) -> None:
    signal.signal(number, signal.SIG_DFL)  # so a second one does not wait
    _close_all()
    signal.raise_signal(number)
    os._exit(128 + number)  # a container's first process survives that


def catch_signals() -> None:
    """Leaves alone any that the program handles or ignores."""
    if threading.current_thread() is threading.main_thread():
        for number in _SIGNALS:
            if signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, _close_all_and_die)


def _disown() -> None:
    """A forked worker that ends must not revoke its parent's tokens."""
    closers.clear()
    for number in _SIGNALS:
        if signal.getsignal(number) is _close_all_and_die:
            signal.signal(number, signal.SIG_DFL)


atexit.register(_close_all)
os.register_at_fork(after_in_child=_disown)
