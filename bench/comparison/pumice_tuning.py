"""Makes the tuning files. Tuning counts as a timing: it has the machine to itself."""

import time
from pathlib import Path

import pumice

from .cases import Case
from .pumice_times import tuning_file
from .results import Result
from .workers import Timer, Worker


def prepare(
    case: Case, result: Result, _: Worker, spec: str, tuning: Path, budget_s: float
) -> Timer:
    model, file = case.model(), tuning_file(tuning, case)
    shapes = {name: array.shape for name, array in case.feeds().items()}

    def tune() -> None:
        start = time.perf_counter()
        report = pumice.tune(
            model, spec, tuning=file, budget_s=budget_s, precision="fp16", shapes=shapes
        )
        result.tuning_s = time.perf_counter() - start
        result.device_ms = report._summaries[0].tuned_ms
        print(f"{case.name}: {report}", flush=True)
        with file.open("a") as records:
            print(f"# Tuned for {result.tuning_s:.1f} s", file=records)

    return tune
