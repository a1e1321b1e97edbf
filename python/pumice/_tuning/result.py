"""The report that `tune` returns."""

from dataclasses import dataclass
from pathlib import Path

from .._errors import printable


@dataclass(frozen=True)
class Summary:
    """The results for one kind of device. `trials`, `wrong` and `crashed` count only this run.

    Of the model's distinct `dispatches`, `improved` have a winner in the file. `untried` candidates
    are left for another run. The times are the device's, for the whole model.
    """

    device_name: str
    dispatches: int
    improved: int
    trials: int
    untried: int
    wrong: int
    crashed: int
    default_ms: float
    tuned_ms: float

    def __str__(self) -> str:
        text = (
            f"{printable(self.device_name)}: {self.default_ms:.4g} ms untuned, "
            f"{self.tuned_ms:.4g} ms tuned\n"
            f"  {self.improved} of {self.dispatches} distinct dispatches have a faster schedule; "
            f"{self.trials} trials ran, and {self.untried} candidates are left"
        )
        if self.wrong or self.crashed:
            text += (
                f"\n  {self.wrong} gave wrong results, and {self.crashed} crashed or hung: "
                "the file has the reasons"
            )
        return text


@dataclass(frozen=True)
class Report:
    """Prints a summary for each kind of device."""

    _path: Path
    _summaries: list[Summary]

    def __str__(self) -> str:
        return "\n".join([*map(str, self._summaries), f"the records are in {self._path}"])
