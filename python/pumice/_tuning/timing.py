"""Compares two times on a device whose speed drifts."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

ROUNDS = 5

_Subject = TypeVar("_Subject")
_Time = TypeVar("_Time")


def alternate(
    measure: Callable[[_Subject], _Time], *subjects: _Subject
) -> Iterator[tuple[_Time, ...]]:
    """Rounds of measurements, which go forwards and backwards in turn: AB, BA, AB..."""
    for number in range(ROUNDS):
        order = -1 if number % 2 else 1
        yield tuple([measure(subject) for subject in subjects[::order]][::order])


def may_win(pairs: Sequence[tuple[float, ...]]) -> bool:
    """Whether the first of each pair was the faster in all rounds but one."""
    return sum(one >= other for one, other in pairs) <= 1


def wins(pairs: Sequence[tuple[float, ...]], margin: float) -> bool:
    """Whether `may_win` holds, and the first was faster by `margin` in most rounds."""
    clear = sum(one < other * (1 - margin) for one, other in pairs)
    return may_win(pairs) and clear > ROUNDS // 2


def medians(pairs: Sequence[tuple[float, ...]]) -> tuple[float, float]:
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)
