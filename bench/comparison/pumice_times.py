"""Pumice's times."""

import itertools
import re
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import oracle
import pumice

from .cases import SECTIONS, Case, Reference
from .module_cases import HELD_OUT, ModuleCase
from .results import DURATION_S, WARM_UP_S, Result, median_ms
from .workers import Timer, Worker

# Each is an engine that is checked, and not timed.
VARIANTS = [
    " ".join(choice)
    for choice in itertools.product(["vulkan", "native"], ["fp32", "fp16"], ["buffer", "texture"])
]

_PROFILE_S = 0.05

_open = cache(pumice.device)


@lru_cache(1)
def _refer(case: Case | ModuleCase) -> Any:
    if isinstance(case, Case):
        return Reference(case)
    from .modules import refer  # It imports PyTorch, which the other cases do without.

    return refer(case)


def tuning_file(folder: Path, case: Case) -> Path:
    return folder / f"{case.name}.tuning"


def prepare(
    case: Case | ModuleCase,
    result: Result,
    _: Worker,
    spec: str,
    tuning: Path | None,
    profile: bool,
) -> Timer | None:
    reference, device = _refer(case), _open(spec)
    result.runs_on = f"Pumice on {device.name}"
    options: dict[str, Any] = {
        "target": "vulkan" if result.engine == "portable" else device.target,
        "precision": "fp16",
        **reference.options,
    }
    if result.engine in VARIANTS:
        target, options["precision"], options["storage"] = result.engine.split()
        options["target"] = device.target if target == "native" else target
    if result.engine == "tuned":
        options["tuning"] = tuning_file(tuning, case)
        notes = re.findall(r"^# Tuned for ([\d.]+) s", options["tuning"].read_text(), re.MULTILINE)
        result.tuning_s = sum(map(float, notes)) or None

    module = pumice.compile(reference.model, **options)
    result.dispatches = len(module._handle.plans[0].dispatches)
    model, feeds = device.load(module), reference.feeds
    (output,) = model.run(feeds).values()
    result.check(reference.error(output), oracle.TOLERANCE[options["precision"]])

    def measure() -> None:
        times = model.benchmark(feeds, warm_up_s=WARM_UP_S, duration_s=DURATION_S)
        result.host_ms, result.device_ms = times.host_ms, times.device_ms
        if profile and case not in HELD_OUT:
            result.profile = str(model.profile(feeds, warm_up_s=0, duration_s=_PROFILE_S))
        if case in SECTIONS["networks"]:
            result.round_trip_ms = median_ms(lambda: model.run(feeds))

    return None if result.engine in VARIANTS else measure
