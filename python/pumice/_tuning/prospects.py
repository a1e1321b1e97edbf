"""Which of a dispatch's untried schedules looks best, from the times of those near it."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

# These are about logarithms of times, and distances in doublings of a parameter. They were chosen
# by replaying searches among the times of some 100 schedules for each of 32 layers on an H200.
_SLOWDOWN_PER_STEP = 0.025
_SPREAD, _REACH, _NOISE = 0.25, 16, 0.02
# In standard deviations. Trials take turns to stay near the best, and to look further out.
_OPTIMISMS = (0.5, 1.5)
# The policy preferred its own kind of schedule.
_OTHER_KIND = 0.3
# How much slower than this a schedule is says nothing more about its neighbours.
_WORST = 0.7
# Each schedule that is learnt from costs a number for every candidate.
_MAX_LESSONS = 400


class Prospects:
    """A Gaussian process over the logarithm of the time, relative to that of `start`.

    The next schedule is the one that may be the fastest, on an optimistic view of what is unknown.
    One that is still being timed counts as if it were as expected, so parallel trials spread out.
    """

    def __init__(self, schedules: Sequence[str], start: str, tried: Iterable[str]) -> None:
        self.times = {start: 1.0}
        self._schedules = list(dict.fromkeys([start, *schedules]))
        self._is_open = ~np.isin(self._schedules, [start, *tried])
        self._returned: list[str] = []
        self._optimisms = itertools.cycle(_OPTIMISMS)
        places = [_locate(schedule) for schedule in self._schedules]
        axes = sorted({axis for place in places for axis in place})
        self._places = np.array([[place.get(axis, 0) for axis in axes] for place in places])
        kinds = [schedule.partition("<")[0] for schedule in self._schedules]
        _, firsts, self._kinds = np.unique(kinds, return_index=True, return_inverse=True)
        distances = np.min([self._measure_from(first) for first in firsts], axis=0)
        self._prior = _SLOWDOWN_PER_STEP * distances + _OTHER_KIND * (self._kinds != self._kinds[0])
        self._variances = np.full(len(places), _SPREAD**2)
        # By schedule: a column of the covariances' Cholesky factor, and its diagonal element.
        self._lessons: dict[int, tuple[NDArray[np.float64], float]] = {}
        self._learn_from(0)

    def take(self) -> str | None:
        """Its time goes into `times`, once it is known."""
        if self._returned:
            return self._returned.pop()
        if not self._is_open.any():
            return None
        hopes = self._predict() - next(self._optimisms) * np.sqrt(self._variances.clip(0))
        number = int(np.argmin(np.where(self._is_open, hopes, np.inf)))
        self._is_open[number] = False
        if len(self._lessons) < _MAX_LESSONS:
            self._learn_from(number)
        return self._schedules[number]

    def put_back(self, schedule: str) -> None:
        """It is the next to be taken."""
        self._returned.append(schedule)

    def _predict(self) -> NDArray[np.float64]:
        means: NDArray[np.float64] = self._prior.copy()
        for number, (column, diagonal) in self._lessons.items():
            if time := self.times.get(self._schedules[number]):
                means += column * ((min(math.log(time), _WORST) - means[number]) / diagonal)
        return means

    def _learn_from(self, number: int) -> None:
        covariances = _SPREAD**2 * np.exp(-self._measure_from(number) / _REACH)
        for column, _ in self._lessons.values():
            covariances -= column * column[number]
        diagonal = math.sqrt(covariances[number] + _NOISE**2)
        self._lessons[number] = covariances / diagonal, diagonal
        self._variances -= (covariances / diagonal) ** 2

    def _measure_from(self, number: int) -> NDArray[np.float64]:
        distances = np.abs(self._places - self._places[number]).sum(axis=1)
        return np.where(self._kinds == self._kinds[number], distances, np.inf)


@cache
def _locate(schedule: str) -> dict[tuple[str, int], float]:
    """The logarithm of each number, by its parameter and its place in a list. A flag counts 1."""
    return {
        (name, place): 1 if word == "true" else math.log2(max(int(word), 1))
        for name, value in re.findall(r"(\w+) = (\[.*?\]|\w+)", schedule)
        for place, word in enumerate(re.findall(r"\d+|true", value))
    }
