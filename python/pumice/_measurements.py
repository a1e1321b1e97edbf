"""What `Model.benchmark` and `Model.profile` give."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal, NamedTuple

from . import _native

# What measured the device's time: its own timestamps or, where it has none, the host's clock.
Clock = Literal["device", "host"]


# A cliff is below this share of both peaks, and takes longer than this many empty dispatches.
_CLIFF_SHARE, _CLIFF_DISPATCHES = 0.1, 3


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
    _clock: Clock = field(repr=False)


@dataclass(frozen=True)
class Peaks:
    """The best rates of Pumice's own kernels on a device, and the time of one that does nothing."""

    fp16_gflop_per_s: float
    fp32_gflop_per_s: float
    gb_per_s: float
    dispatch_us: float


@dataclass(frozen=True)
class Operand:
    """A tensor that a dispatch reads or writes."""

    shape: tuple[int, ...]
    scope: str
    # The type of its elements in memory.
    _storage: str = field(repr=False)

    def __str__(self) -> str:
        return f"{self._storage}{list(self.shape)} in {self.scope}"


@dataclass(frozen=True)
class Row:
    """One dispatch, timed alone. Its figures cover all `count` times that it ran in one run."""

    kernel: str
    nodes: list[str]
    schedule: str
    inputs: list[Operand]
    outputs: list[Operand]
    count: int
    device_us: float
    share: float
    _operations: int = field(repr=False)
    _bytes: int = field(repr=False)
    _peaks: Peaks | None = field(default=None, repr=False)

    @property
    def gflop_per_s(self) -> float:
        return self._billions_per_s(self._operations)

    @property
    def gb_per_s(self) -> float:
        return self._billions_per_s(self._bytes)

    @property
    def arithmetic_share(self) -> float:
        """Of the device's peak in fp32 if it reads only that, and else of its peak in fp16."""
        if not self._peaks:
            return 0.0
        is_single = all(each._storage == "float32" for each in self.inputs)
        peak = self._peaks.fp32_gflop_per_s if is_single else self._peaks.fp16_gflop_per_s
        return self.gflop_per_s / peak if peak else 0.0

    @property
    def memory_share(self) -> float:
        return self.gb_per_s / self._peaks.gb_per_s if self._peaks and self._peaks.gb_per_s else 0.0

    @property
    def is_cliff(self) -> bool:
        """Whether neither arithmetic, nor memory, nor the cost of a dispatch explains its time."""
        return (
            self._peaks is not None
            and 0 < max(self.arithmetic_share, self.memory_share) < _CLIFF_SHARE
            and self.device_us > _CLIFF_DISPATCHES * self.count * self._peaks.dispatch_us
        )

    def _billions_per_s(self, amount: int) -> float:
        return amount / self.device_us / 1e3 if self.device_us else 0.0


@dataclass(frozen=True)
class Profile:
    """A row for each dispatch, in the order in which they run. Prints as a table.

    `run_us` is the device's time for a real run, in which dispatches may overlap.
    """

    rows: list[Row]
    run_us: float
    _device_name: str = field(repr=False)
    _clock: Clock = field(repr=False)
    peaks: Peaks | None = None

    @property
    def sum_us(self) -> float:
        """What the rows add up to."""
        return sum(row.device_us for row in self.rows)

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a .csv table, a .json trace or an .html page, replacing any old one atomically."""
        from ._reports import format_of  # That package imports this module.

        _native.write_file(path, format_of(Path(path))(self).encode())

    def __str__(self) -> str:
        from ._reports.table import tabulate

        return tabulate(self)


def to_benchmark(result: _native.Benchmark) -> Benchmark:
    samples = [Sample(sample.host_ms, sample.device_ms) for sample in result.samples]
    return Benchmark(result.host_ms, result.device_ms, samples, clock_name(result.clock))


def to_profile(result: _native.Profile, peaks: Peaks | None) -> Profile:
    total_us = sum(row.device_us for row in result.rows)
    rows = [_to_row(row, total_us, peaks) for row in result.rows]
    return Profile(rows, result.run_us, result.device, clock_name(result.clock), peaks)


def _to_row(row: _native.Row, total_us: float, peaks: Peaks | None) -> Row:
    def operands(is_written: bool) -> list[Operand]:
        chosen = (each for each in row.operands if each.is_written == is_written)
        return [Operand(tuple(each.shape), each.scope, each.dtype) for each in chosen]

    return Row(
        kernel=row.kernel,
        nodes=row.nodes,
        schedule=row.schedule,
        inputs=operands(is_written=False),
        outputs=operands(is_written=True),
        count=row.count,
        device_us=row.device_us,
        share=row.device_us / total_us if total_us else 0.0,
        _operations=row.operations,
        _bytes=row.bytes,
        _peaks=peaks,
    )
