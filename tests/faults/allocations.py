"""Fails each allocation in turn on the daemons' main paths. See docs/faults.md."""

import argparse
import contextlib
import fnmatch
import os
import pathlib
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from alloc_control import Control
from alloc_paths import PATHS, Path
from alloc_setting import Armed, Setting
from harness import Authority, Locum, is_running

BREACHES_MAX = 5


@dataclass
class Result:
    owners: Counter[str] = field(default_factory=Counter)
    breaches: list[str] = field(default_factory=list)
    seconds: float = 0


def attempt(path: Path, setting: Setting, armed: Armed) -> int | None:
    """Returns the status of the answer, if there was one."""
    answer = path.attempt(setting, armed)
    setting.check_attempt()
    assert all(map(is_running, setting.locum.pids)), "a daemon died"
    assert not answer or answer.status == path.status or answer.status >= 400, answer
    return answer.status if answer else None


def sweep(path: Path, setting: Setting, control: Control, result: Result) -> None:
    """Until an attempt meets no allocation that has yet to fail."""
    assert attempt(path, setting, contextlib.nullcontext) == path.status
    while len(result.breaches) < BREACHES_MAX:
        before = control.failures
        try:
            status = attempt(path, setting, control.armed)
            if control.failures == before and status == path.status:
                break
            assert control.failures > before, f"{status}, though no allocation failed"
        except Exception:
            locum = setting.locum
            found = "\n".join([traceback.format_exc(), *locum.problems(), locum.log()[-2000:]])
            found += f"The broker's exit status: {locum.server and locum.server.returncode}"
            result.breaches.append(f"{found}\nThe last allocation to fail:\n{control.stack()}")
            setting.recover()
        result.owners[control.owner] += control.failures - before
    assert control.failures, "no allocation failed: these are not the executables of this test"
    setting.check_audit()


def run(name: str, short: bool) -> Result:
    path, result, start = PATHS[name], Result(), time.monotonic()
    with tempfile.TemporaryDirectory() as folder:
        locum = Locum(Authority(pathlib.Path(folder)))
        try:
            spared = [] if short or path.with_tls else ["libcrypto", "libssl"]
            control = Control(locum, path.program, 0 if short else path.repeats, spared)
            sweep(path, Setting(locum), control, result)
        except Exception:
            result.breaches.append(traceback.format_exc())
        finally:
            result.breaches += locum.close()
    result.seconds = time.monotonic() - start
    return result


def describe(owners: Counter[str]) -> str:
    shares = ", ".join(f"{owner} {count}" for owner, count in owners.most_common())
    return f"{sum(owners.values()):5} failed: {shares}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--short",
        action="store_true",
        help="fail only the first allocation below each chain of Locum's own calls",
    )
    parser.add_argument("--only", default="*", metavar="GLOB", help=f"of {', '.join(PATHS)}")
    parser.add_argument("--jobs", type=int, default=2 * (os.cpu_count() or 1))
    arguments = parser.parse_args()
    names = fnmatch.filter(PATHS, arguments.only)
    if not names:
        parser.error(f"no path matches {arguments.only}; --help lists them")

    total = Result()
    with ProcessPoolExecutor(arguments.jobs) as pool:
        results = pool.map(partial(run, short=arguments.short), names)
        for name, result in zip(names, results, strict=True):
            print(f"{name:22} {result.seconds:4.0f} s {describe(result.owners)}", flush=True)
            for breach in result.breaches:
                print(f"BREACH in {name}: {breach}", flush=True)
            total.owners += result.owners
            total.breaches += result.breaches
    print(f"{'In all':29} {describe(total.owners)}")
    print(f"{len(total.breaches)} breach(es).")
    return bool(total.breaches)


if __name__ == "__main__":
    sys.exit(main())
