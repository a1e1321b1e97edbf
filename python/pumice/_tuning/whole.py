"""The whole model on one target: its tasks, where its time goes, and whether winners hold in it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from .. import _native
from .._compile import Source, compile
from .._device import Device
from .._model import Feeds, Model
from .._module import Module
from .._target import Target
from .._verify import random_feeds
from .search import Search
from .timing import alternate, medians, wins

# A winner that costs less than this, in the model or to the model, has not lost.
_MARGIN = 0.01
_WARM_UP_S, _DURATION_S = 0.02, 0.08


@dataclass(frozen=True)
class _Build:
    module: Module
    tuning: _native.Tuning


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
        winners = search.winners
        if any(schedule not in self.tasks[key].schedules for key, schedule in winners.items()):
            search.withdraw(self._build(winners).tuning.outdated, "outdated")

    def confirm(self, search: Search, device: Device) -> tuple[float, float]:
        """Withdraws the winners that lose among their neighbours, and all if the model loses.

        Gives the model's milliseconds without the winners that remain, and with them.
        """
        default = device.load(self._default.module)
        if winners := search.winners:
            build = self._build(winners)
            tuned = device.load(build.module)
            subjects = (default, self._default), (tuned, build)
            rounds = list(alternate(lambda each: self._profile(*each), *subjects))
            losers = [k for k in winners if wins([(d[k], t[k]) for d, t in rounds], _MARGIN)]
            search.withdraw(losers, "slower in the model")
            if losers and search.winners:
                tuned = device.load(self._build(search.winners).module)
        if not search.winners:
            return (self._benchmark(default),) * 2

        pairs = list(alternate(self._benchmark, default, tuned))
        default_ms, tuned_ms = medians(pairs)
        if not wins(pairs, _MARGIN):
            return default_ms, tuned_ms
        search.withdraw(search.winners, "the model is slower")
        return default_ms, default_ms

    def _build(self, schedules: dict[str, str], lists_candidates: bool = False) -> _Build:
        tuning = _native.Tuning(schedules, lists_candidates)
        return _Build(compile(self._model, self._target, **self._options, _tuning=tuning), tuning)

    def _profile(self, model: Model, build: _Build) -> dict[str, float]:
        by_kernel: dict[str, float] = defaultdict(float)
        for row in model.profile(self._feeds, warm_up_s=_WARM_UP_S, duration_s=_DURATION_S).rows:
            by_kernel[row.kernel] += row.device_us
        tasks = build.tuning.tasks.items()
        return {key: sum(by_kernel[kernel] for kernel in task.kernels) for key, task in tasks}

    def _benchmark(self, model: Model) -> float:
        return model.benchmark(self._feeds, warm_up_s=_WARM_UP_S, duration_s=_DURATION_S).device_ms
