"""Each round's figures, printed with their ratio to a baseline's in the same round."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Measure:
    title: str
    digits: int
    baseline: str | None = None


def with_spread(values: list[float], digits: int) -> str:
    low, middle, high = min(values), statistics.median(values), max(values)
    return f"{middle:10.{digits}f}  ({low:.{digits}f} to {high:.{digits}f})"


def with_quartiles(ratios: list[float]) -> str:
    """The extremes of many short rounds would show only the machine's noise."""
    if len(ratios) < 2:
        return with_spread(ratios, 2)
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return f"{middle:10.2f}  ({low:.2f} to {high:.2f})"


def in_turn(rivals: Sequence[T], rounds: int) -> Iterator[list[T]]:
    """The order for each round, so that none always goes first."""
    for number in range(rounds):
        first = number % len(rivals)
        yield [*rivals[first:], *rivals[:first]]


class Figures:
    def __init__(self) -> None:
        self._rounds: dict[Measure, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))

    def add(self, measure: Measure, name: str, value: float) -> None:
        self._rounds[measure][name].append(value)

    def print(self) -> None:
        for measure, rivals in self._rounds.items():
            against = f"Ratio to {measure.baseline}" if measure.baseline else ""
            print(f"\n{measure.title:<60}{against}".rstrip())
            for name, values in rivals.items():
                ratio = ""
                if measure.baseline not in (None, name):
                    pairs = zip(values, rivals[str(measure.baseline)], strict=True)
                    ratio = with_quartiles([ours / theirs for ours, theirs in pairs])
                print(f"  {name:<14}{with_spread(values, measure.digits):<38}{ratio}".rstrip())
