"""A profile as text for a terminal. It omits details that would make its lines too long."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .._errors import printable
from .._measurements import Operand, Profile, Row
from .records import describe_clock


class _Column(NamedTuple):
    title: str
    align: Callable[[str, int], str]
    cell: Callable[[Row], str]


_COLUMNS = [
    _Column("us", str.rjust, lambda row: f"{row.device_us:.1f}"),
    _Column("share", str.rjust, lambda row: f"{row.share:.1%}"),
    _Column("GFLOP/s", str.rjust, lambda row: _rate(row.gflop_per_s)),
    _Column("GB/s", str.rjust, lambda row: _rate(row.gb_per_s)),
    _Column("ALU", str.rjust, lambda row: _percent(row.arithmetic_share)),
    _Column("memory", str.rjust, lambda row: _percent(row.memory_share)),
    _Column("!", str.ljust, lambda row: "!" * row.is_cliff),
    _Column("kernel", str.ljust, lambda row: row.kernel + f" x{row.count}" * (row.count != 1)),
    _Column("schedule", str.ljust, lambda row: row.schedule.partition("<")[0] or "-"),
    _Column("writes", str.ljust, lambda row: ", ".join(map(_operand, row.outputs))),
    _Column("nodes", str.ljust, lambda row: _brief(row.nodes)),
]


def tabulate(profile: Profile) -> str:
    """Formats the rows, followed by their sum and the time of a whole run."""
    rows = profile.rows
    totals = {
        f"in {len(rows)} dispatches, each timed alone": f"{profile.sum_us:.1f}",
        f"in a real run, by {describe_clock(profile)}": f"{profile.run_us:.1f}",
    }
    if cliffs := [row.device_us for row in rows if row.is_cliff]:
        what = f"in {len(cliffs)} marked with !, far below the peaks of both the ALU and the memory"
        totals = {what: f"{sum(cliffs):.1f}", **totals}
    columns = [[each.title, *(printable(each.cell(row)) for row in rows)] for each in _COLUMNS]
    widths = [max(map(len, cells)) for cells in columns]
    widths[0] = max(widths[0], *map(len, totals.values()))
    lines = [
        "  ".join(
            column.align(cell, width)
            for column, cell, width in zip(_COLUMNS, cells, widths, strict=True)
        ).rstrip()
        for cells in zip(*columns, strict=True)
    ]
    return "\n".join(lines + [f"{us:>{widths[0]}}  {what}" for what, us in totals.items()])


def _brief(nodes: Sequence[str]) -> str:
    return f"{nodes[0]} and {len(nodes) - 1} more" if len(nodes) > 1 else "".join(nodes)


def _rate(rate: float) -> str:
    return "-" if rate == 0 else f"{rate:.1f}" if rate >= 1 else f"{rate:.2g}"


def _percent(share: float) -> str:
    return "-" if share == 0 else f"{share:.0%}"


def _operand(operand: Operand) -> str:
    shape = "x".join(map(str, operand.shape)) or "scalar"
    return f"{shape} {operand._storage} {operand.scope.removeprefix('global.')}"
