"""Runs trials on one device."""

from dataclasses import dataclass

from .. import _native
from .._device import Device
from .._errors import DeviceLostError, Error
from .._measurements import Row
from .._model import Model
from .._module import Module
from .._verify.comparing import Array, find_error
from .._verify.reference import tolerance_for
from .search import Outcome, Trial
from .timing import alternate, may_win, medians, wins

# A smaller gain is as likely to be noise.
_MARGIN = 0.03
# A candidate that takes this many times as long as the best needs no second round.
_HOPELESS = 1.3
_WARM_UP_S, _DURATION_S = 0.002, 0.01
# Sums in fp16 depend on their order far more than a result's last rounding does.
_HALF_SUMS_TOLERANCE = 0.05
# What the dispatches that wait for their next trials may hold, on the device and here.
_KEPT_BYTES = 256 << 20


@dataclass
class _Standard:
    """The result that a dispatch's candidates must match, and the model that they must beat."""

    expected: Array
    row: Row
    schedule: str
    model: Model


class Runner:
    """It is of no more use after an outcome of "crashed"."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._standards: dict[str, _Standard] = {}

    def run(self, trial: Trial) -> Outcome:
        suspect = trial.default
        try:
            standard = self._find_standard(trial)
            suspect = trial.best
            if standard.schedule != trial.best:
                standard.model, standard.schedule = self._load(trial, trial.best), trial.best
            suspect = trial.candidate
            return self._compete(trial, standard)
        except Error as error:
            reason = str(error).splitlines()[0]
            is_lost = isinstance(error, DeviceLostError)
            return Outcome(suspect, "crashed" if is_lost else "failed", {"reason": reason})

    def _find_standard(self, trial: Trial) -> _Standard:
        key = trial.task.key
        if key not in self._standards:
            kept = sum(each.row.bytes + each.expected.nbytes for each in self._standards.values())
            if kept > _KEPT_BYTES:
                self._standards.clear()
            model = self._load(trial, trial.default)
            self._standards[key] = _Standard(_compute(model), _profile(model), trial.default, model)
        return self._standards[key]

    def _load(self, trial: Trial, schedule: str) -> Model:
        return self._device.load(Module(_native.compile_trial(trial.task, schedule)))

    def _compete(self, trial: Trial, standard: _Standard) -> Outcome:
        model = self._load(trial, trial.candidate)
        storage, tolerance = standard.row.outputs[0].storage, _tolerance(trial, standard.row)
        if mismatch := find_error(_compute(model), [standard.expected], storage, tolerance):
            return Outcome(trial.candidate, "wrong", {"reason": mismatch.details})

        pairs = []
        for time, rival in alternate(lambda each: _profile(each).device_us, model, standard.model):
            pairs.append((time, rival))
            if not may_win(pairs) or time > _HOPELESS * rival:
                break
        time, rival = medians(pairs)
        notes: dict[str, float | str] = {"us": round(time, 3), "rival_us": round(rival, 3)}
        if not wins(pairs, _MARGIN):
            return Outcome(trial.candidate, "lost", notes)
        standard.model, standard.schedule = model, trial.candidate
        return Outcome(trial.candidate, "won", notes)


def _compute(model: Model) -> Array:
    result: Array
    (result,) = model.run({}).values()
    return result


def _profile(model: Model) -> Row:
    """The dispatches before it make its inputs, and the one after it copies its result."""
    return model.profile(warm_up_s=_WARM_UP_S, duration_s=_DURATION_S).rows[-2]


def _tolerance(trial: Trial, row: Row) -> float:
    schedules = trial.default + trial.candidate
    types = {operand.storage for operand in row.inputs + row.outputs}
    tolerance = tolerance_for(types, halves="matrices" in schedules)
    return max(tolerance, _HALF_SUMS_TOLERANCE) if "half_sums" in schedules else tolerance
