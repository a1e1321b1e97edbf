"""Checks that ten times the nodes, or the weights, cost at most twelve times the time and memory.

Each compile and each load has a fresh process. That first does the same to a model of one node, so
that imports, the start of the compiler and the opening of the device are not counted. Time is the
CPU's, over all threads. Memory is how far the resident set grows at its peak.
"""

import argparse
import mmap
import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import onnx

import large_graphs
import pumice

GROWTH = 10
MAX_RATIO = 12
NODES = 2000
# Ten times this is the largest matrix that the portable target can bind in one kernel.
WEIGHT_BYTES = 80 * 10**6
# Each with the size of its smaller model.
CASES = {
    "residual": (large_graphs.residual, NODES),
    "transformer": (large_graphs.transformer, NODES),
    "chain": (large_graphs.chain, NODES),
    "concatenated": (large_graphs.concatenated, NODES),
    "summed": (large_graphs.summed, NODES),
    "shuffled": (large_graphs.shuffled, NODES),
    "one_matrix": (large_graphs.one_matrix, WEIGHT_BYTES),
    "many_matrices": (large_graphs.many_matrices, WEIGHT_BYTES),
}


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]) * 1024e-6


def measure(action: Callable[[], Any], source: Path) -> tuple[Cost, Any]:
    # A virtual machine may have given its free memory back to its host. Touching that again costs
    # five times as much, and would fall on the larger model alone.
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | mmap.MAP_POPULATE
    mmap.mmap(-1, 3 * source.stat().st_size, flags).close()
    Path("/proc/self/clear_refs").write_text("5")  # The peak starts again from what is resident.
    megabytes, seconds = peak_megabytes(), time.process_time()
    result = action()
    return Cost(time.process_time() - seconds, peak_megabytes() - megabytes), result


def compile_file(path: Path, target: str) -> pumice.Module:
    is_open = path.stem == "transformer"
    shapes = {"length": pumice.Dim("length", max=64)} if is_open else None
    return pumice.compile(path, target, shapes=shapes)


def cost_to_compile(path: Path, target: str) -> Cost:
    pumice.compile(large_graphs.chain(1), target)
    cost, module = measure(lambda: compile_file(path, target), path)
    module.save(path.with_suffix(".pumice"))
    return cost


def cost_to_load(path: Path, spec: str) -> Cost:
    """No cache has the kernels yet."""
    os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=path.parent)
    # Lavapipe may keep the device's memory in a file there, or else on a disk.
    os.environ.setdefault("XDG_RUNTIME_DIR", "/dev/shm")
    device = pumice.device(spec)
    device.load(pumice.load(path.with_name("tiny.pumice")))
    module = path.with_suffix(".pumice")
    return measure(lambda: device.load(pumice.load(module)), module)[0]


def in_fresh_process(function: Callable[..., Cost], *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def report(case: str, step: str, small: Cost, large: Cost) -> bool:
    ratios = Cost(large.seconds / small.seconds, large.megabytes / small.megabytes)
    print(
        f"{case:14} {step:8} {small.seconds:7.3f} {large.seconds:7.3f} {ratios.seconds:6.1f}",
        f"{small.megabytes:8.1f} {large.megabytes:7.1f} {ratios.megabytes:6.1f}",
        flush=True,
    )
    return max(ratios) <= MAX_RATIO


def check(case: str, options: argparse.Namespace, folder: Path) -> bool:
    make, size = CASES[case]
    paths = [folder / name / f"{case}.onnx" for name in ("small", "large")]
    for path, factor in zip(paths, (1, GROWTH), strict=True):
        path.parent.mkdir()
        onnx.save(make(size * factor), path)
        pumice.compile(large_graphs.chain(1)).save(path.with_name("tiny.pumice"))

    verdicts = []
    for step, function, where in (
        ("compile", cost_to_compile, options.target),
        ("load", cost_to_load, options.device),
    ):
        # The sizes take turns, so that other load falls on both alike. It can only add.
        rounds = [
            [in_fresh_process(function, path, where) for path in paths]
            for _ in range(options.repeats)
        ]
        small, large = (min(costs) for costs in zip(*rounds, strict=True))
        verdicts.append(report(case, step, small, large))
    return all(verdicts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=CASES)
    parser.add_argument("--target", default="vulkan")
    parser.add_argument("--device", default="vulkan", help="a local one")
    parser.add_argument("--repeats", type=int, default=3, help="of which the quickest counts")
    options = parser.parse_args()

    print(f"{'':23} {'CPU seconds':^22} {'MB':^23}")
    print(f"{'':23} {'1x':>7} {'10x':>7} {'ratio':>6} {'1x':>8} {'10x':>7} {'ratio':>6}")
    beyond = []
    for case in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            if not check(case, options, Path(folder)):
                beyond.append(case)
    if beyond:
        sys.exit(f"The goal is a ratio of at most {MAX_RATIO}. Beyond it: {', '.join(beyond)}")


if __name__ == "__main__":
    main()
