"""The steps of regression.py and compile_time.py that import Pumice.

Each process imports one of the two packages. Only the manual's API is used here, so that any
release can be timed.
"""

import hashlib
import os
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import oracle
from networks import RANDOM

# Each reading is short, so that the two packages alternate faster than a GPU's clocks drift.
SAMPLING = {"warm_up_s": 0.004, "duration_s": 0.012}

# A dispatch is known by its nodes, and by how many earlier dispatches have the same nodes.
Dispatch = tuple[tuple[str, ...], int]


@dataclass(frozen=True)
class Case:
    """A network of `networks.RANDOM`, or `llama-SIZE` for a decoder of `random_llama.SIZES`."""

    model: str
    target: str

    @property
    def is_decoder(self) -> bool:
        return self.model.startswith("llama-")

    @property
    def workloads(self) -> list[str]:
        return ["prompt", "token"] if self.is_decoder else [""]


def use_package(folder: Path) -> None:
    sys.path.insert(0, str(folder))


def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Turns errors into a built-in type, since the parent process cannot import Pumice's."""
    try:
        return function(*arguments)
    except Exception as error:
        raise RuntimeError(f"with the package in {sys.path[0]}: {error}") from error


@cache
def _open(spec: str) -> Any:
    import pumice

    return pumice.device(spec)


def _sizes(case: Case) -> Any:
    import random_llama

    return random_llama.SIZES[case.model.removeprefix("llama-")]


def export(case: Case, folder: Path) -> Path:
    if not case.is_decoder:
        return RANDOM[case.model].onnx_file()
    import random_llama

    path = folder / f"{case.model}.onnx"
    random_llama.write(path, _sizes(case), logits=False)
    return path


def build(case: Case, source: Path, spec: str, path: Path) -> dict[str, bytes]:
    """Saves the module, and returns a hash of each kernel's code by the kernel's name."""
    import pumice
    import random_llama

    if case.is_decoder:
        options = random_llama.options(_sizes(case))
    else:
        options = {"precision": "fp16", "shapes": RANDOM[case.model].shapes}
    device = _open(spec)
    target = device.target if case.target == "native" else case.target
    module = pumice.compile(source, target, **options)
    module.save(path)
    device.load(module)  # This fills the pipeline cache while other processes do the same.
    hashes: dict[str, bytes] = {}
    # The plans of one module may have kernels of the same name.
    for kernel in module.kernels:
        hashes[kernel.name] = hashlib.sha256(hashes.get(kernel.name, b"") + kernel.spirv).digest()
    return hashes


def time_compiling(
    source: Path, target: Any, shapes: dict[str, Any], bounds: dict[str, int]
) -> tuple[float, float]:
    """Returns the seconds that a process's first compilation takes, and its CPU time."""
    import pumice

    if target.endswith(".json"):
        target = pumice.Target.from_json(Path(target).read_text())
    shapes = shapes | {name: pumice.Dim(name, max=bound) for name, bound in bounds.items()}
    wall, cpu = time.perf_counter(), time.process_time()
    pumice.compile(source, target, precision="fp16", shapes=shapes)
    return time.perf_counter() - wall, time.process_time() - cpu


class _Loaded:
    """The model that this process is timing."""

    model: Any
    feeds: oracle.Arrays
    past: int | None
    """For a decoder, the length to which its caches go back after each run."""


_loaded = _Loaded()


def load(spec: str, path: Path) -> str:
    """Returns the device's name."""
    import pumice

    _loaded.model = None  # The last model's memory is freed first.
    _loaded.model = _open(spec).load(pumice.load(path))
    return _open(spec).name


def select(case: Case, workload: str) -> oracle.Arrays:
    """Chooses the inputs that the next readings use, and returns the outputs for them."""
    if case.is_decoder:
        sizes = _sizes(case)
        tokens = np.random.default_rng(0).integers(0, sizes.words, (1, sizes.prompt))
        _loaded.feeds, _loaded.past = {"input_ids": tokens}, 0
        _loaded.model.reset()
        if workload == "token":
            _loaded.model.run(_loaded.feeds)
            _loaded.feeds, _loaded.past = {"input_ids": tokens[:, :1]}, sizes.prompt
    else:
        _loaded.feeds, _loaded.past = RANDOM[case.model].feeds(), None
    return _run()[0]


def _run() -> tuple[oracle.Arrays, float]:
    start = time.perf_counter()
    outputs = _loaded.model.run(_loaded.feeds)
    seconds = time.perf_counter() - start
    if _loaded.past is not None:
        _loaded.model.truncate(_loaded.past)
    return outputs, seconds


def time_runs() -> tuple[float, float]:
    """Returns the median microseconds of the GPU's work, and of a whole `run()` on the host."""
    # Both packages are timed on the same core, since cores differ in their distance from the GPU.
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    device_ms = _loaded.model.benchmark(_loaded.feeds, **SAMPLING).device_ms
    times: list[float] = []
    while len(times) < 3 or sum(times) < SAMPLING["duration_s"]:
        times.append(_run()[1])
    os.sched_setaffinity(0, cores)
    return device_ms * 1e3, statistics.median(times) * 1e6


def time_dispatches() -> dict[Dispatch, tuple[str, float]]:
    """Returns the kernel and the microseconds of each dispatch that ran."""
    seen: Counter[tuple[str, ...]] = Counter()
    times = {}
    for row in _loaded.model.profile(_loaded.feeds, **SAMPLING).rows:
        if row.count:
            nodes = tuple(sorted(row.nodes))
            times[nodes, seen[nodes]] = row.kernel, row.device_us
            seen[nodes] += 1
    return times
