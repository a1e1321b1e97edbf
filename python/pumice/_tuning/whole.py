"""The whole model on one target: its tasks, where its time goes, and whether winners hold in it."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import Any

from .. import _native
from .._compile import Source, compile
from .._device import Device
from .._feeds import random_feeds
from .._model import Feeds, Model
from .._module import Module
from .._target import Target
from .search import Search
from .threads import start
from .timing import alternate, medians, wins

# A winner is withdrawn only if it makes its dispatch, or the whole model, slower by this share.
_MARGIN = 0.01
# A runner-up must gain this much, as in a trial.
_CHALLENGER_MARGIN = 0.03
_RUNNERS_UP = 2
_WARM_UP_S, _DURATION_S = 0.01, 0.03


@dataclass(frozen=True)
class _Build:
    module: Module
    tuning: _native.Tuning


def with_winners(schedules: dict[str, str], lists_candidates: bool = False) -> _native.Tuning:
    """A session in which each schedule has won for the task that has its key."""
    records = [_native.TuningRecord(key, "", "won", each) for key, each in schedules.items()]
    return _native.Tuning(records, lists_candidates)


class Whole:
    def __init__(
        self, model: Source, target: Target, feeds: Feeds | None, options: dict[str, Any]
    ) -> None:
        self._model, self._target, self._options = model, target, options
        self._default = self._build({}, lists_candidates=True)
        self.tasks = self._default.tuning.tasks
        sizes = self._default.tuning.typical_sizes
        # With fixed shapes, the device makes random inputs itself.
        self._feeds = feeds or (random_feeds(self._default.module, sizes) if sizes else None)

    def time_tasks(self, device: Device) -> dict[str, float]:
        """The microseconds that each task's dispatches take in one run, untuned."""
        return self._profile(device.load(self._default.module), self._default)

    def drop_outdated(self, search: Search) -> None:
        """Withdraws the winners from the file that `compile` would no longer accept."""
        winners = search.winners
        if any(schedule not in self.tasks[key].schedules for key, schedule in winners.items()):
            search.withdraw(self._build(winners).tuning.outdated, "outdated")

    def play_off(self, search: Search, device: Device) -> None:
        """Times the default, the winner and the runners-up of each dispatch inside the model.

        Alone, a dispatch finds its weights in the caches. Among its neighbours it may not.
        """
        winners = search.winners
        challengers = [search.find_runners_up(place) for place in range(_RUNNERS_UP)]
        fields = [winners, *(winners | each for each in challengers if each)]
        if not any(fields):
            return
        compiling = [start(partial(self._build, each)) for each in fields]
        builds = [self._default, *(each.result() for each in compiling)]
        subjects = [(device.load(build.module), build) for build in builds]
        rounds = list(alternate(lambda each: self._profile(*each), *subjects))

        def beats(key: str, one: int, other: int, margin: float) -> bool:
            return wins([(times[one][key], times[other][key]) for times in rounds], margin)

        promoted = {}
        for key in self.tasks:
            best = 1 if key in winners and not beats(key, 0, 1, _MARGIN) else 0
            if best == 0:
                search.withdraw([key], "slower in the model")
            for number, schedules in enumerate(fields[1:], start=2):
                is_new = schedules.get(key) != winners.get(key)
                if is_new and beats(key, number, best, _CHALLENGER_MARGIN):
                    best, promoted[key] = number, schedules[key]
        search.promote(promoted, "faster in the model")

    def confirm(self, search: Search, device: Device) -> tuple[float, float]:
        """Withdraws all the winners if the model is slower with them.

        Returns the model's milliseconds without the winners that remain, and with them.
        """
        default = device.load(self._default.module)
        if not search.winners:
            return (self._benchmark(default),) * 2
        tuned = device.load(self._build(search.winners).module)
        pairs = list(alternate(self._benchmark, default, tuned))
        default_ms, tuned_ms = medians(pairs)
        if not wins(pairs, _MARGIN):
            return default_ms, tuned_ms
        search.withdraw(search.winners, "the model is slower")
        return default_ms, default_ms

    def _build(self, schedules: dict[str, str], lists_candidates: bool = False) -> _Build:
        tuning = with_winners(schedules, lists_candidates)
        return _Build(compile(self._model, self._target, **self._options, _tuning=tuning), tuning)

    def _profile(self, model: Model, build: _Build) -> dict[str, float]:
        by_kernel: dict[str, float] = defaultdict(float)
        for row in model.profile(
            self._feeds, warm_up_s=_WARM_UP_S, duration_s=_DURATION_S, peaks=False
        ).rows:
            by_kernel[row.kernel] += row.device_us
        tasks = build.tuning.tasks.items()
        return {key: sum(by_kernel[kernel] for kernel in task.kernels) for key, task in tasks}

    def _benchmark(self, model: Model) -> float:
        return model.benchmark(self._feeds, warm_up_s=_WARM_UP_S, duration_s=_DURATION_S).device_ms
