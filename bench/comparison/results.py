"""The figures of a run, and their JSON file."""

import json
import statistics
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

WARM_UP_S, DURATION_S = 0.1, 0.3
_MIN_SAMPLES = 5
# Peers sum in fp16, or round more often. The outputs for two inputs are at least 5% apart.
PEER_TOLERANCE = 0.03


@dataclass
class Result:
    """Of one case on one engine. Times are medians, and only `round_trip_ms` includes copies."""

    case: str
    engine: str
    error: float | None = None
    failure: str = ""
    host_ms: float | None = None
    device_ms: float | None = None
    round_trip_ms: float | None = None
    dispatches: int | None = None
    tuning_s: float | None = None
    runs_on: str = ""
    profile: str = ""

    def check(self, error: float, tolerance: float) -> None:
        self.error = min(error, 1e9)  # JSON has no infinity.
        if error > tolerance:
            self.failure = f"its output is off by {error:.1e}"


@dataclass
class Results:
    rows: list[Result] = field(default_factory=list)
    decode: Any = None
    """The JSON of decode.py."""
    decode_tables: str = ""

    def get(self, case: str, engine: str, figure: str) -> float | None:
        """The time of a wrong result does not count."""
        rows = (row for row in self.rows if (row.case, row.engine) == (case, engine))
        return next((getattr(row, figure) for row in rows if not row.failure), None)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".draft")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Results":
        entries = json.loads(path.read_text())
        return cls(**entries | {"rows": [Result(**row) for row in entries["rows"]]})


def median_ms(call: Callable[[], object]) -> float:
    """By the host's clock, sampled as `Model.benchmark` does."""

    def sample(seconds: float, at_least: int) -> list[float]:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while len(times) < at_least or time.perf_counter() < end:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        return times

    sample(WARM_UP_S, at_least=1)
    return 1000 * statistics.median(sample(DURATION_S, _MIN_SAMPLES))
