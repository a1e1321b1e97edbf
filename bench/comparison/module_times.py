"""Times a PyTorch module on all its engines in one process, which then builds it only once."""

from typing import Any

from . import pumice_times, pytorch_times
from .module_cases import ModuleCase
from .results import Result
from .tables import PYTORCH
from .workers import Timer, Worker


def prepare(case: ModuleCase, result: Result, worker: Worker, **ours: Any) -> Timer | None:
    if result.engine in PYTORCH:
        return pytorch_times.prepare(case, result, worker)
    return pumice_times.prepare(case, result, worker, **ours)
