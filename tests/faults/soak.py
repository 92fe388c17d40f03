"""Mixed traffic for a long time, with flat memory, descriptors and threads. See docs/faults.md."""

import itertools
import random
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from harness import SANITIZED, verdict
from soak_growth import DESCRIPTORS, MEMORY, THREADS, holdings, is_flat, levels, steady_growth
from soak_mix import ACTIONS, Agent, Upstreams
from subject import Subject, conduct, new_authority, parser_for, positive

SECONDS, SHORT_SECONDS = 1200, 30
AGENTS = 4
BURST_SECONDS, LEAST_BURSTS = 10, 18
REST_SECONDS = 0.2
ALLOWANCES = {MEMORY: 1024, DESCRIPTORS: 24, THREADS: 8}
# In a shorter soak the bounded caches are still filling, so only a gross leak can be told.
WARM_SECONDS, COLD_MEMORY_ALLOWANCE = 600, 32 * 1024
DAEMONS = ("broker", "injector")


def work(agent: Agent, turn: int, until: float) -> Counter[str]:
    """Between them the agents do each action at least once, so that a slow machine skips none."""
    done: Counter[str] = Counter()
    plan = list(ACTIONS)[turn % AGENTS :: AGENTS]
    while plan or time.monotonic() < until:
        action = plan.pop() if plan else agent.dice.choices(list(ACTIONS), [*ACTIONS.values()])[0]
        action(agent)
        done[action.__name__] += 1
    return done


def at_rest(pid: int) -> dict[str, int]:
    """The least of a few readings, since the last connections may still be closing."""
    readings = []
    for _ in range(4):
        time.sleep(REST_SECONDS / 8)
        readings.append(holdings(pid))
    return {measure: min(each[measure] for each in readings) for measure in readings[0]}


def growth(samples: dict[tuple[str, str], list[int]], is_warm: bool) -> Iterator[str]:
    print(f"{'':22}{'at first':>9}{'quarters after warm-up':>36}{'growth':>9}{'allowed':>9}")
    for (daemon, measure), series in samples.items():
        quarters = levels(series[len(series) // 3 :])
        allowance = ALLOWANCES[measure] if is_warm or measure != MEMORY else COLD_MEMORY_ALLOWANCE
        is_judged = measure != MEMORY or not SANITIZED  # it holds back what is freed
        print(
            f"{daemon:9}{measure:13}{series[0]:9}{''.join(f'{each:9.0f}' for each in quarters)}"
            f"{steady_growth(quarters):9.0f}{allowance if is_judged else 'any':>9}"
        )
        if is_judged and not is_flat(quarters, allowance):
            yield f"growth: the {daemon}'s {measure} went {series}"


def soak(locum: Subject, seed: int, seconds: int) -> Iterator[str]:
    print(f"A soak: seed {seed}, {seconds} s.")
    site, dice = Upstreams(locum), random.Random(seed)
    site.start()
    agents = [Agent(site, random.Random(dice.random())) for _ in range(AGENTS)]
    samples: dict[tuple[str, str], list[int]] = defaultdict(list)
    done: Counter[str] = Counter()
    bursts, began = max(LEAST_BURSTS, seconds // BURST_SECONDS), time.monotonic()
    with ThreadPoolExecutor(AGENTS) as pool:
        for burst in range(1, bursts + 1):
            until = began + seconds * burst / bursts - REST_SECONDS
            done = sum(pool.map(work, agents, itertools.count(burst), [until] * AGENTS), done)
            for daemon, pid in zip(DAEMONS, locum.pids, strict=True):
                for measure, amount in at_rest(pid).items():
                    samples[daemon, measure].append(amount)
            yield from (f"leak: {line}" for line in locum.leaks.search())
            locum.leaks.clear_outputs()
            site.forget()
    counts = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in done.most_common())
    print(f"{done.total()} actions in {time.monotonic() - began:.0f} s: {counts}.")
    yield from growth(samples, seconds >= WARM_SECONDS)
    yield from verdict.broken_chain(locum)


def main() -> int:
    parser = parser_for("test-soak", __doc__)
    parser.add_argument("--seconds", type=positive, help=f"{SECONDS}, or {SHORT_SECONDS} if short")
    arguments = parser.parse_args()
    seconds = arguments.seconds or (SHORT_SECONDS if arguments.short else SECONDS)
    return conduct(
        lambda: Subject(new_authority()),
        lambda locum: soak(locum, arguments.seed, seconds),
        "Every answer was right, and nothing grew by more than is allowed.",
    )


if __name__ == "__main__":
    sys.exit(main())
