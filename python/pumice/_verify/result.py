"""What `verify` gives."""

from dataclasses import dataclass
from typing import Literal

from .._errors import quoted
from .._reports import printable

Kind = Literal["wrong", "flaky", "disturbed"]

_PROBLEMS: dict[Kind, str] = {
    "wrong": "differs from the CPU's",
    "flaky": "changes from run to run",
    "disturbed": "is right only while every dispatch is observed: suspect barriers or the arena",
}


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
    """True if nothing differs. The differences are in the order of the dispatches.

    `dispatches` counts those that were compared, and `skipped` those in loops and branches.
    """

    device_name: str
    dispatches: int
    skipped: int
    repeats: int
    differences: list[Difference]

    def __bool__(self) -> bool:
        return not self.differences

    def __str__(self) -> str:
        if self:
            verdict = f"{self.dispatches} dispatches match the CPU"
            verdict += f", and {self.repeats} runs agree bit for bit" * (self.repeats > 1)
        else:
            verdict = f"{len(self.differences)} of {self.dispatches} dispatches differ"
        lines = [f"{printable(self.device_name)}: {verdict}", *map(str, self.differences)]
        if self.skipped:
            lines.append(f"note: {self.skipped} more, in loops or branches, were not compared")
        return "\n".join(lines)
