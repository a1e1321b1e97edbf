"""What `Model.benchmark` and `Model.profile` give."""

import csv
import io
import json
from dataclasses import asdict, dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

from . import _native
from ._errors import BadInputError, file_errors

# What measured the device's time: its own timestamps or, where it has none, the host's clock.
Clock = Literal["device", "host"]


def clock_name(clock: _native.Clock) -> Clock:
    return "device" if clock is _native.Clock.DEVICE else "host"


class Sample(NamedTuple):
    host_ms: float
    device_ms: float


@dataclass(frozen=True)
class Benchmark:
    """The median time of a run, as the host and the device saw it."""

    host_ms: float
    device_ms: float
    samples: list[Sample] = field(repr=False)
    clock: Clock


@dataclass(frozen=True)
class Row:
    """One dispatch: its kernel, the model's nodes that it computes, and its median time."""

    kernel: str
    nodes: list[str]
    device_us: float


@dataclass(frozen=True)
class Profile:
    """A row for each dispatch, in the order in which they run. Prints as a table."""

    rows: list[Row]
    clock: Clock

    def save(self, path: str | PathLike[str]) -> None:
        """Writes JSON or CSV, as the path's suffix says."""
        path = Path(path)
        match path.suffix.lower():
            case ".json":
                text = json.dumps(asdict(self), indent=2) + "\n"
            case ".csv":
                text = _csv(self.rows)
            case _:
                raise BadInputError(
                    f"cannot tell which format '{path}' should have\n  end it in .json or .csv"
                )
        with file_errors("write", path):
            path.write_text(text, encoding="utf-8", newline="")

    def __str__(self) -> str:
        return tabulate(self, self.rows)


def to_benchmark(result: _native.Benchmark) -> Benchmark:
    samples = [Sample(sample.host_ms, sample.device_ms) for sample in result.samples]
    return Benchmark(result.host_ms, result.device_ms, samples, clock_name(result.clock))


def to_profile(result: _native.Profile) -> Profile:
    rows = [Row(row.kernel, row.nodes, row.device_us) for row in result.rows]
    return Profile(rows, clock_name(result.clock))


def tabulate(profile: Profile, rows: list[Row]) -> str:
    """Some of a profile's rows as a table, above the total of them all."""
    total = sum(row.device_us for row in profile.rows)
    width = max(map(len, ["kernel", *(row.kernel for row in rows)]))
    clock = "GPU timestamps" if profile.clock == "device" else "the host's clock"

    def line(row: Row) -> str:
        share = row.device_us / total if total else 0
        return f"{row.device_us:10.1f}  {share:6.1%}  {row.kernel:{width}}  {_brief(row.nodes)}"

    header = f"{'us':>10}  {'share':>6}  {'kernel':{width}}  nodes"
    footer = f"{total:10.1f}  in {len(profile.rows)} dispatches, by {clock}"
    return "\n".join([header, *map(line, rows), footer])


def _brief(nodes: list[str]) -> str:
    return ", ".join(nodes) if len(nodes) <= 2 else f"{nodes[0]} and {len(nodes) - 1} more"


def _csv(rows: list[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["kernel", "nodes", "device_us"])
    for row in rows:
        writer.writerow([_as_text(row.kernel), _as_text(" ".join(row.nodes)), row.device_us])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Names come from the model, and a spreadsheet would run one that looks like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
