"""Which of a file's records `compile` uses for a target, and what it says about them."""

import re
import sys
import warnings
from os import PathLike
from pathlib import Path

from .. import _native
from .._errors import BadInputError, quoted
from .records import read

# Targets that stand for no GPU in particular.
_PORTABLE = ("vulkan", "android-2022")


def as_path(tuning: object) -> Path:
    if not isinstance(tuning, str | PathLike):
        raise BadInputError(
            f"tuning= takes a file's path, not an object of type {type(tuning).__name__}\n"
            "  give the file that pumice.tune writes"
        )
    return Path(tuning)


class TuningFile:
    def __init__(self, tuning: str | PathLike[str]) -> None:
        self._path = as_path(tuning)
        self._records = read(self._path)

    def select(self, target: _native.Target) -> _native.Tuning:
        """The records of the one device that suits the target, for a compilation to choose from."""
        device = self._choose_device(target)
        records = [
            _native.TuningRecord(each.dispatch, each.target, each.result, each.schedule)
            for each in self._records
            if each.device == device
        ]
        return _native.Tuning(records, False)

    def report(self, target: _native.Target, tuning: _native.Tuning) -> None:
        """Tells the user what a compilation made of the records that `select` gave it."""
        tasks, outdated = tuning.tasks, tuning.outdated
        for key in sorted(outdated):
            warnings.warn(
                f"'{self._path}': skipped an outdated record for kernel {min(tasks[key].kernels)}: "
                f"{tasks[key].winner} is no schedule for it on {target.name!r}\n"
                "  tune again for this target",
                stacklevel=3,
            )
        used = sum(task.winner is not None for task in tasks.values()) - len(outdated)
        keys = {key for task in tasks.values() for key in (task.key, task.format1_key)}
        device = self._choose_device(target)
        message = f"{self._path}: used {used} record{'s' * (used != 1)}"
        if device is not None:
            message += f" of {device!r} for {len(tasks)} distinct dispatches"
        if self._records and device is None:
            devices = quoted(dict.fromkeys(record.device for record in self._records))
            message += f"\n  it is for {devices}, and not for {target.name!r}"
        elif self._records and keys.isdisjoint(each.dispatch for each in self._records):
            message += "\n  it is for another model, or for other shapes, options or targets"
        print(message, file=sys.stderr)

    def _choose_device(self, target: _native.Target) -> str | None:
        """The device whose records the target takes. Those of two devices are never mixed."""
        suiting = [each for each in self._records if each.target == target.name] or [
            each for each in self._records if _covers(target.name, each.device)
        ]
        return suiting[-1].device if suiting else None


def _covers(target: str, device: str) -> bool:
    """Whether a target stands for a device, as "adreno-750" does for "Adreno (TM) 750"."""
    words = re.findall(r"[a-z0-9]+", device.lower())
    return target in (device, *_PORTABLE) or all(word in words for word in target.split("-"))
