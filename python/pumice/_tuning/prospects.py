"""Bayesian optimization: picks a dispatch's next schedule from the times of similar ones."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

# Times are modelled by their logarithms, and the distance between two schedules is the number of
# doublings of parameters between them. These constants were chosen by replaying searches over the
# times of about 100 schedules for each of 32 layers on an H200.

# The prior mean grows by this much with each doubling away from the first schedule of a kind.
_SLOWDOWN_PER_STEP = 0.025
# The kernel's standard deviation and length scale, and the standard deviation of a measurement.
_SPREAD, _LENGTH_SCALE, _NOISE = 0.25, 16, 0.02
# The widths of the confidence bound, in standard deviations. Trials alternate between them.
_OPTIMISMS = (0.5, 1.5)
# The prior mean of another kind of schedule than the starting one is higher by this much.
_OTHER_KIND = 0.3
# Times are capped here, because a very slow schedule says little about its neighbours.
_WORST = 0.7
# Each observation stores a number for every candidate, so there is a limit.
_MAX_OBSERVATIONS = 400


class Prospects:
    """A Gaussian process over the logarithm of the time, relative to that of `start`.

    The next schedule is the one with the lowest confidence bound. One that is still being timed
    counts as observed at its predicted time, so parallel trials spread out.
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
        self._observations: dict[int, tuple[NDArray[np.float64], float]] = {}
        self._observe(0)

    def take(self) -> str | None:
        """Returns the next schedule to try. The caller enters its time in `times` when known."""
        if self._returned:
            return self._returned.pop()
        if not self._is_open.any():
            return None
        bounds = self._predict() - next(self._optimisms) * np.sqrt(self._variances.clip(0))
        number = int(np.argmin(np.where(self._is_open, bounds, np.inf)))
        self._is_open[number] = False
        if len(self._observations) < _MAX_OBSERVATIONS:
            self._observe(number)
        return self._schedules[number]

    def put_back(self, schedule: str) -> None:
        """Makes `take` return this schedule again."""
        self._returned.append(schedule)

    def _predict(self) -> NDArray[np.float64]:
        means: NDArray[np.float64] = self._prior.copy()
        for number, (column, diagonal) in self._observations.items():
            if time := self.times.get(self._schedules[number]):
                means += column * ((min(math.log(time), _WORST) - means[number]) / diagonal)
        return means

    def _observe(self, number: int) -> None:
        covariances = _SPREAD**2 * np.exp(-self._measure_from(number) / _LENGTH_SCALE)
        for column, _ in self._observations.values():
            covariances -= column * column[number]
        diagonal = math.sqrt(covariances[number] + _NOISE**2)
        self._observations[number] = covariances / diagonal, diagonal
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
