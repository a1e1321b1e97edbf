"""What to try next on one kind of device. It knows nothing of where or how trials run."""

import math
import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from .. import _native
from .records import Log, Record, find_winners

Result = Literal["won", "lost", "wrong", "failed", "crashed", "withdrawn", "started", "stopped"]

# A trial that was started so often, and never ended, may be what takes the machine down.
_MAX_STARTS = 2
# A default has run in the whole model, so its first failure alone may be the device's.
_MAX_FAILURES = 2
# Another kind of schedule comes after those that differ from the best in one parameter.
_OTHER_KIND = 3.5


@dataclass(frozen=True)
class Trial:
    """Whether `candidate` computes what `default` does, and is faster than `best`."""

    task: _native.TuningTask
    default: str
    best: str
    candidate: str


@dataclass(frozen=True)
class Outcome:
    """It is about the candidate, unless one of the trial's other schedules is at fault."""

    schedule: str
    result: Result
    notes: dict[str, float | str] = field(default_factory=dict)


@dataclass
class _Dispatch:
    task: _native.TuningTask
    schedules: list[str]
    time_us: float
    records: list[Record] = field(default_factory=list)
    tried: set[str] = field(default_factory=set)
    # Of its default, in this run.
    failures: int = 0

    @property
    def best(self) -> str:
        winners = list(find_winners(self.records).values())
        return winners[0].schedule if winners else self.schedules[0]

    @property
    def untried(self) -> list[str]:
        return [schedule for schedule in self.schedules[1:] if schedule not in self.tried]


class Search:
    """Hands out trials to any number of threads, one at a time for each dispatch.

    Each dispatch gets trials in proportion to its time in the model. Its next candidate is the
    nearest to its best so far, so the search climbs while it can and then looks further out.
    """

    def __init__(
        self,
        tasks: Mapping[str, _native.TuningTask],
        times_us: Mapping[str, float],
        log: Log,
        device: str,
        target: str,
    ) -> None:
        self.counts: Counter[str] = Counter()
        self._log, self._device, self._target = log, device, target
        self._dispatches = {
            key: _Dispatch(t, t.schedules, times_us[key]) for key, t in tasks.items()
        }
        self._running: dict[str, Trial] = {}
        self._is_closed = False
        self._changed = threading.Condition()
        for record in log.records:
            if (record.device, record.target) == (device, target) and record.dispatch in tasks:
                self._dispatches[record.dispatch].records.append(record)
        for dispatch in self._dispatches.values():
            dispatch.tried = _find_tried(dispatch.records)

    @property
    def winners(self) -> dict[str, str]:
        with self._changed:
            dispatches = self._dispatches.items()
            return {key: d.best for key, d in dispatches if d.best != d.schedules[0]}

    @property
    def untried(self) -> int:
        with self._changed:
            return sum(len(dispatch.untried) for dispatch in self._dispatches.values())

    def take(self) -> Trial | None:
        """Waits while others hold every dispatch that has candidates left. None is the end."""
        with self._changed:
            while not self._is_closed:
                if trial := self._choose():
                    self._running[trial.task.key] = trial
                    self._note(trial.task.key, Outcome(trial.candidate, "started"))
                    return trial
                if not self._running:
                    break
                self._changed.wait()
            return None

    def finish(self, trial: Trial, outcome: Outcome) -> None:
        key = trial.task.key
        with self._changed:
            if self._running.pop(key, None) is None:
                return
            self._changed.notify_all()
            self._note(key, outcome)
            self.counts[outcome.result] += 1
            dispatch = self._dispatches[key]
            dispatch.tried.add(outcome.schedule)
            if outcome.schedule != trial.candidate:
                self._note(key, Outcome(trial.candidate, "stopped"))
            dispatch.failures += outcome.schedule == trial.default

    def withdraw(self, keys: Iterable[str], reason: str) -> None:
        """Puts these dispatches back on their defaults."""
        with self._changed:
            for key in () if self._is_closed else keys:
                while winner := find_winners(self._dispatches[key].records).get(key):
                    self._note(key, Outcome(winner.schedule, "withdrawn", {"reason": reason}))

    def close(self) -> None:
        """Ends the search. Trials that are under way are not blamed for what becomes of them."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            while self._running:
                key, trial = self._running.popitem()
                self._note(key, Outcome(trial.candidate, "stopped"))

    def _choose(self) -> Trial | None:
        dispatches = self._dispatches.values()
        for each in sorted(dispatches, key=lambda d: d.time_us / (1 + len(d.tried)), reverse=True):
            if (
                each.task.key not in self._running
                and each.failures < _MAX_FAILURES
                and each.untried
            ):
                return Trial(each.task, each.schedules[0], each.best, _find_nearest(each))
        return None

    def _note(self, key: str, outcome: Outcome) -> None:
        record = Record(key, self._device, self._target, outcome.result, outcome.schedule)
        self._dispatches[key].records.append(record)
        self._log.add(record, **outcome.notes)


def _find_tried(records: list[Record]) -> set[str]:
    starts = Counter(record.schedule for record in records if record.result == "started")
    starts.subtract(record.schedule for record in records if record.result == "stopped")
    ended = {record.schedule for record in records if record.result not in ("started", "stopped")}
    return ended | {schedule for schedule, count in starts.items() if count >= _MAX_STARTS}


def _find_nearest(dispatch: _Dispatch) -> str:
    best = dispatch.best
    origins = {_kind_of(schedule): schedule for schedule in [*reversed(dispatch.schedules), best]}

    def distance(schedule: str) -> float:
        origin = origins[_kind_of(schedule)]
        return _OTHER_KIND * (origin != best) + _distance(schedule, origin)

    return min(dispatch.untried, key=distance)


def _kind_of(schedule: str) -> str:
    return schedule.partition("<")[0]


def _distance(one: str, other: str) -> float:
    """Each parameter that differs counts 1, and 1 more for each doubling."""
    left, right = _locate(one), _locate(other)
    steps = (abs(left.get(name, 0) - right.get(name, 0)) for name in left | right)
    return sum(1 + step for step in steps if step)


@cache
def _locate(schedule: str) -> dict[tuple[str, int], float]:
    """The logarithm of each number, by its parameter and its place in a list. A flag counts 1."""
    return {
        (name, place): 1 if word == "true" else math.log2(max(int(word), 1))
        for name, value in re.findall(r"(\w+) = (\[.*?\]|\w+)", schedule)
        for place, word in enumerate(re.findall(r"\d+|true", value))
    }
