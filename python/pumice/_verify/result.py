"""What `verify` gives."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from .._errors import printable, quoted

Kind = Literal["wrong", "flaky", "disturbed"]

_PROBLEMS: dict[Kind, str] = {
    "wrong": "differs from the CPU's",
    "flaky": "changes from run to run",
    "disturbed": "is right only while every dispatch is observed: suspect barriers or the arena",
}


def _as_percent(error: float) -> str:
    if np.isinf(error):
        return "its shape, or its NaNs and infinities"
    return np.format_float_positional(100 * error, 2, fractional=False, trim="-") + "%"


@dataclass(frozen=True)
class Difference:
    """A dispatch whose result is at fault. `error` is the largest relative one of any element."""

    kind: Kind
    kernel: str
    nodes: list[str]
    error: float
    details: str

    def __str__(self) -> str:
        subject = f"node{'s' * (len(self.nodes) != 1)} {quoted(self.nodes)}"
        return (
            f"{subject}: the result of kernel {printable(self.kernel)} {_PROBLEMS[self.kind]}\n"
            f"  {self.details}"
        )


@dataclass(frozen=True)
class Verification:
    """True if nothing differs. Prints what does, in the order of the dispatches."""

    _device_name: str
    # Those that were compared, and those in loops and branches, which were not.
    _dispatches: int
    _skipped: int
    _repeats: int
    _differences: list[Difference]
    # For each output, how far `quantize=` moves it on the CPU.
    _quantization_errors: dict[str, float]
    # For each reference, such as "PyTorch", how far each of the device's outputs is from its own.
    _distances: dict[str, dict[str, float]]

    def __bool__(self) -> bool:
        return not self._differences

    def __str__(self) -> str:
        if self:
            verdict = f"{self._dispatches} dispatches match the CPU"
            verdict += f", and {self._repeats} runs agree bit for bit" * (self._repeats > 1)
        else:
            verdict = f"{len(self._differences)} of {self._dispatches} dispatches differ"
        lines = [f"{printable(self._device_name)}: {verdict}", *map(str, self._differences)]
        if self._skipped:
            lines.append(f"note: {self._skipped} more, in loops or branches, were not compared")
        lines += [
            f"note: output {quoted([name])} differs from {reference} by {_as_percent(error)}"
            for reference, errors in self._distances.items()
            for name, error in errors.items()
        ]
        lines += [
            f"note: quantizing the weights changes output {quoted([name])} by {error:.2%}"
            for name, error in self._quantization_errors.items()
        ]
        return "\n".join(lines)
