"""Decides what to try next on one kind of device, without knowing where or how trials run."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from .. import _native
from .prospects import Prospects
from .records import Log, Record, find_records, find_winners

Result = Literal["won", "lost", "wrong", "failed", "crashed", "withdrawn", "started", "stopped"]

# A candidate that was started this often and never finished may be crashing the machine.
_MAX_STARTS = 2
# A default schedule has already run in the whole model, so its first failure in a trial may be the
# device's fault. After this many, the dispatch gets no more trials.
_MAX_FAILURES = 2
# A schedule within this factor of the best in its trial may still beat it inside the model.
_CLOSE = 1.15


@dataclass(frozen=True)
class Trial:
    """Tests whether `candidate` computes what `default` does, and is faster than `best`."""

    task: _native.TuningTask
    default: str
    best: str
    candidate: str


@dataclass(frozen=True)
class Outcome:
    """How a trial ended. `schedule` is the candidate, unless the default or the best one failed.

    `ratio` is the candidate's time divided by the best's. A "stopped" candidate is tried again.
    """

    schedule: str
    result: Result
    notes: dict[str, float | str] = field(default_factory=dict)
    ratio: float | None = None


class _Dispatch:
    def __init__(self, task: _native.TuningTask, time_us: float, records: list[Record]) -> None:
        self.task, self.schedules, self.time_us = task, task.schedules, time_us
        self.records = records
        self.tried = _find_tried(records)
        # How often its default schedule has failed in this run.
        self.failures = 0

    @property
    def best(self) -> str:
        winners = list(find_winners(self.records).values())
        return winners[0].schedule if winners else self.schedules[0]

    @cached_property
    def prospects(self) -> Prospects:
        return Prospects(self.schedules, self.best, {self.schedules[0], *self.tried})


class Search:
    """Hands out trials to any number of threads.

    Each dispatch gets trials in proportion to its time in the model.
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
        records = [each for each in log.records if (each.device, each.target) == (device, target)]
        self._dispatches = {
            key: _Dispatch(task, times_us[key], find_records(records, task))
            for key, task in tasks.items()
        }
        self._running: set[Trial] = set()
        self._is_closed = False
        self._changed = threading.Condition()

    @property
    def winners(self) -> dict[str, str]:
        with self._changed:
            dispatches = self._dispatches.items()
            return {key: best for key, d in dispatches if (best := d.best) != d.schedules[0]}

    @property
    def untried(self) -> int:
        with self._changed:
            return sum(len({*d.schedules[1:]} - d.tried) for d in self._dispatches.values())

    def find_runners_up(self, place: int) -> dict[str, str]:
        """For each dispatch, this run's runner-up at `place`, from 0. The default is never one."""
        found = {}
        with self._changed:
            for key, dispatch in self._dispatches.items():
                times, best = dispatch.prospects.times, dispatch.best
                close = {
                    each for each, time in times.items() if time <= _CLOSE * times.get(best, 0)
                }
                ranked = sorted(close - {best, dispatch.schedules[0]}, key=lambda s: (times[s], s))
                if place < len(ranked):
                    found[key] = ranked[place]
        return found

    def take(self) -> Trial | None:
        """Returns the next trial, or None when the search is over.

        If there is none but some are still running, it waits, because they may be put back.
        """
        with self._changed:
            while not self._is_closed:
                if trial := self._choose():
                    self._running.add(trial)
                    self._note(trial.task.key, Outcome(trial.candidate, "started"))
                    return trial
                if not self._running:
                    break
                self._changed.wait()
            return None

    def finish(self, trial: Trial, outcome: Outcome) -> None:
        key = trial.task.key
        with self._changed:
            if trial not in self._running:
                return
            self._running.remove(trial)
            self._changed.notify_all()
            dispatch = self._dispatches[key]
            times = dispatch.prospects.times
            if outcome.ratio:
                time = times[trial.candidate] = outcome.ratio * times.get(trial.best, 1)
                # If another has won meanwhile, this one has yet to beat that.
                if outcome.result == "won" and dispatch.best != trial.best:
                    may_win = time < times.get(dispatch.best, 1)
                    outcome = replace(outcome, result="stopped" if may_win else "lost")
            if outcome.result != "stopped":
                self._note(key, outcome)
                self.counts[outcome.result] += 1
                dispatch.tried.add(outcome.schedule)
                dispatch.failures += outcome.schedule == trial.default
            if outcome.result == "stopped" or outcome.schedule != trial.candidate:
                self._note(key, Outcome(trial.candidate, "stopped"))
                dispatch.prospects.put_back(trial.candidate)

    def promote(self, schedules: Mapping[str, str], reason: str) -> None:
        """Makes these the winners."""
        with self._changed:
            for key, schedule in () if self._is_closed else schedules.items():
                self._note(key, Outcome(schedule, "won", {"reason": reason}))

    def withdraw(self, keys: Iterable[str], reason: str) -> None:
        """Puts these dispatches back on their defaults."""
        with self._changed:
            for key in () if self._is_closed else keys:
                while winner := find_winners(self._dispatches[key].records).get(key):
                    self._note(key, Outcome(winner.schedule, "withdrawn", {"reason": reason}))

    def close(self) -> None:
        """Ends the search. Trials that are still running are recorded as "stopped"."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()
            while self._running:
                trial = self._running.pop()
                self._note(trial.task.key, Outcome(trial.candidate, "stopped"))

    def _choose(self) -> Trial | None:
        running = Counter(trial.task.key for trial in self._running)

        def share(dispatch: _Dispatch) -> float:
            return dispatch.time_us / (1 + len(dispatch.tried) + running[dispatch.task.key])

        for each in sorted(self._dispatches.values(), key=share, reverse=True):
            if each.failures < _MAX_FAILURES and (candidate := each.prospects.take()):
                return Trial(each.task, each.schedules[0], each.best, candidate)
        return None

    def _note(self, key: str, outcome: Outcome) -> None:
        record = Record(key, self._device, self._target, outcome.result, outcome.schedule)
        self._dispatches[key].records.append(record)
        self._log.add(record, self._dispatches[key].task.problem, **outcome.notes)


def _find_tried(records: list[Record]) -> set[str]:
    """The schedules that have a verdict, or that were started too often without getting one."""
    starts = Counter(record.schedule for record in records if record.result == "started")
    starts.subtract(record.schedule for record in records if record.result == "stopped")
    ended = {record.schedule for record in records if record.result not in ("started", "stopped")}
    return ended | {schedule for schedule, count in starts.items() if count >= _MAX_STARTS}
