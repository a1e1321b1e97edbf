"""A fake clock for the tuner's tests, under which a larger workgroup is always faster.

Everything is really compiled, loaded, run and timed. Only the times are then replaced.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

import pumice
from graphs import Graph, normal
from matching import schedules_of

# Two dispatches, with a handful of candidates each, that compile in no time.
TWO_STEPS = Graph(
    "y = ReduceSum<keepdims=0>(x, last)  z = Neg(v)", x=normal(3, 8), v=normal(8), last=[1]
)
WINNER = "threads = 256"

_profile, _benchmark = pumice.Model.profile, pumice.Model.benchmark


def time_of(schedule: str) -> float:
    return 1000 / min(int(re.search(r"threads = (\d+)", schedule)[1]), 256)


def profile(model: pumice.Model, feeds: Any = None, **_: float) -> Any:
    real = _profile(model, feeds, warm_up_s=0, duration_s=0, peaks=False)
    return replace(real, rows=[replace(row, device_us=time_of(row.schedule)) for row in real.rows])


def benchmark(model: pumice.Model, feeds: Any = None, **_: float) -> Any:
    real = _benchmark(model, feeds, warm_up_s=0, duration_s=0)
    return replace(real, device_ms=sum(map(time_of, schedules_of(model._module))) / 1000)


def rig(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(pumice.Model, "profile", profile)
    monkeypatch.setattr(pumice.Model, "benchmark", benchmark)


def records_in(path: Path, *results: str) -> list[dict[str, Any]]:
    records = [json.loads(line) for line in path.read_text().splitlines()]
    return [record for record in records if record["result"] in results]
