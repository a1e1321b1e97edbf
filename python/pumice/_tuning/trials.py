"""Runs trials on one device. Several runners compile at once, and take turns to use the device."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from .. import _native
from .._arrays import Array
from .._device import Device
from .._errors import DeviceLostError, Error
from .._measurements import Row
from .._model import Model
from .._module import Module
from .._verify.comparing import find_error
from .._verify.reference import tolerance_for
from .connection import HostLostError
from .search import Outcome, Trial
from .timing import alternate, may_win, medians, wins

# A smaller gain is as likely to be noise.
_MARGIN = 0.03
# A candidate that takes this many times as long as the best needs no second round.
_HOPELESS = 1.2
_WARM_UP_S, _DURATION_S = 0.001, 0.003
# Sums in fp16 depend on their order far more than a result's last rounding does.
_HALF_SUMS_TOLERANCE = 0.05
# A limit on the bytes that are cached between trials: for expected results, and for each runner.
_KEPT_BYTES = 256 << 20


@dataclass(frozen=True)
class _Standard:
    """The result of a dispatch's default schedule, which candidates must match, and its profile."""

    expected: Array
    row: Row


class Shared:
    """What the runners of one device have in common."""

    def __init__(self) -> None:
        self.turn = threading.RLock()
        self.crashes = 0
        self.standards: dict[str, _Standard] = {}
        self.making_standard: dict[str, threading.Lock] = defaultdict(threading.Lock)


class Runner:
    """Runs trials over its own connection. Once `is_lost` is set, it must be replaced."""

    def __init__(self, device: Device, shared: Shared) -> None:
        self.is_lost = False
        self._device, self._shared = device, shared
        self._crashes = shared.crashes
        self._is_guilty = False
        # By dispatch, the best schedule when this runner last saw it, its model and its size.
        self._rivals: dict[str, tuple[str, Model, int]] = {}

    def run(self, trial: Trial) -> Outcome:
        suspect = trial.default
        try:
            standard = self._find_standard(trial)
            suspect = trial.best
            # The rival shares the kernels that fill the inputs, so the driver compiles them once.
            rival = self._find_rival(trial, standard.row._bytes)
            suspect = trial.candidate
            return self._compete(trial, standard, rival)
        except Error as error:
            notes: dict[str, float | str] = {"reason": str(error).splitlines()[0]}
            self.is_lost = isinstance(error, DeviceLostError)
            if not self.is_lost:
                return Outcome(suspect, "failed", notes)
            is_guilty = not isinstance(error, HostLostError) and self._take_blame()
            return Outcome(suspect, "crashed" if is_guilty else "stopped", notes)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._shared.turn:
            try:
                yield
            except DeviceLostError:
                self._take_blame()  # Do this before another runner gets its turn.
                raise
            self._crashes = self._shared.crashes  # Its connection survived those crashes.

    def _take_blame(self) -> bool:
        """A GPU reset may end every connection, so only the first runner to notice is blamed."""
        with self._shared.turn:
            if self._shared.crashes == self._crashes:
                self._shared.crashes += 1
                self._is_guilty = True
            return self._is_guilty

    def _find_standard(self, trial: Trial) -> _Standard:
        key, standards = trial.task.key, self._shared.standards
        with self._shared.making_standard[key]:
            if not (standard := standards.get(key)):
                if sum(each.expected.nbytes for each in list(standards.values())) > _KEPT_BYTES:
                    standards.clear()
                model = self._load(trial, trial.default)
                with self._turn():
                    standard = standards[key] = _Standard(_compute(model), time_dispatch(model))
                self._keep(key, trial.default, model, standard.row._bytes)
            return standard

    def _find_rival(self, trial: Trial, size: int) -> Model:
        key = trial.task.key
        if key not in self._rivals or self._rivals[key][0] != trial.best:
            self._keep(key, trial.best, self._load(trial, trial.best), size)
        return self._rivals[key][1]

    def _keep(self, key: str, schedule: str, model: Model, size: int) -> None:
        if sum(kept for *_, kept in self._rivals.values()) > _KEPT_BYTES:
            self._rivals.clear()
        self._rivals[key] = schedule, model, size

    def _load(self, trial: Trial, schedule: str) -> Model:
        return self._device.load(Module(_native.compile_trial(trial.task, schedule)))

    def _compete(self, trial: Trial, standard: _Standard, rival: Model) -> Outcome:
        model, row = self._load(trial, trial.candidate), standard.row
        with self._turn():
            result = _compute(model)
        if not np.array_equal(result.view(np.uint8), standard.expected.view(np.uint8)):
            storage, tolerance = row.outputs[0]._storage, _tolerance(trial, row)
            if mismatch := find_error(result, [standard.expected], storage, tolerance):
                return Outcome(trial.candidate, "wrong", {"reason": mismatch.details})

        pairs = []
        with self._turn():
            for own, other in alternate(lambda each: time_dispatch(each).device_us, model, rival):
                pairs.append((own, other))
                if not may_win(pairs) or own > _HOPELESS * other:
                    break
        own, other = medians(pairs)
        notes: dict[str, float | str] = {"us": round(own, 3), "rival_us": round(other, 3)}
        has_won = wins(pairs, _MARGIN)
        if has_won:
            self._keep(trial.task.key, trial.candidate, model, row._bytes)
        return Outcome(trial.candidate, "won" if has_won else "lost", notes, other and own / other)


def _compute(model: Model) -> Array:
    result: Array
    (result,) = model.run({}).values()
    return result


def time_dispatch(model: Model) -> Row:
    """Times the tuned dispatch. It is the last but one, before the copy of its result."""
    rows = model.profile(warm_up_s=_WARM_UP_S, duration_s=_DURATION_S, peaks=False).rows
    if "splits" not in rows[-2].schedule:
        return rows[-2]
    # With `splits`, that dispatch only combines the partial results of the one before it.
    return replace(rows[-2], device_us=rows[-3].device_us + rows[-2].device_us)


def _tolerance(trial: Trial, row: Row) -> float:
    schedules = trial.default + trial.candidate
    types = {operand._storage for operand in row.inputs + row.outputs}
    tolerance = tolerance_for(types, halves="fragments =" in schedules)
    return max(tolerance, _HALF_SUMS_TOLERANCE) if "half_sums" in schedules else tolerance
