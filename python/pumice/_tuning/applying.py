"""Which of a file's records `compile` uses for a target, and what it says about them."""

import re
import sys
import warnings
from os import PathLike
from pathlib import Path

from .. import _native
from .._errors import BadInputError, quoted
from .records import Record, find_winners, read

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
        winners = self._find_winners(target)
        return _native.Tuning({key: record.schedule for key, record in winners.items()}, False)

    def report(self, target: _native.Target, tuning: _native.Tuning) -> None:
        """After a compilation with what `select` gave."""
        winners, tasks, outdated = self._find_winners(target), tuning.tasks, tuning.outdated
        for key in sorted(outdated):
            warnings.warn(
                f"'{self._path}': skipped an outdated record for kernel {min(tasks[key].kernels)}: "
                f"{winners[key].schedule} is no schedule for it on {target.name!r}\n"
                "  tune again for this target",
                stacklevel=3,
            )
        used = len(winners.keys() & (tasks.keys() - outdated))
        device = self._choose_device(target)
        message = f"{self._path}: used {used} record{'s' * (used != 1)}"
        if device is not None:
            message += f" of {device!r} for {len(tasks)} distinct dispatches"
        if self._records and device is None:
            devices = quoted(dict.fromkeys(record.device for record in self._records))
            message += f"\n  it is for {devices}, and not for {target.name!r}"
        elif self._records and tasks.keys().isdisjoint(each.dispatch for each in self._records):
            message += "\n  it is for another model, or for other shapes, options or targets"
        print(message, file=sys.stderr)

    def _find_winners(self, target: _native.Target) -> dict[str, Record]:
        device = self._choose_device(target)
        records = [record for record in self._records if record.device == device]
        exact = [record for record in records if record.target == target.name]
        # Where a dispatch was tuned for this very target, that counts even if nothing won.
        settled = {record.dispatch for record in exact}
        return find_winners([each for each in records if each.dispatch not in settled] + exact)

    def _choose_device(self, target: _native.Target) -> str | None:
        """One device's winners are not mixed with another's."""
        suiting = [each for each in self._records if each.target == target.name] or [
            each for each in self._records if _covers(target.name, each.device)
        ]
        return suiting[-1].device if suiting else None


def _covers(target: str, device: str) -> bool:
    """The profile "adreno-750" covers the device "Adreno (TM) 750"."""
    words = re.findall(r"[a-z0-9]+", device.lower())
    return target in (device, *_PORTABLE) or all(word in words for word in target.split("-"))
