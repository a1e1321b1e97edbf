"""Times two builds of Pumice alternately on one GPU, and prints the new times over the old.

The exit status is 1 if a network has become slower than --limit allows, or if its outputs differ.
docs/contributing.md gives the method.
"""

import os

# Many processes prepare at once, so each keeps to a few threads. Libraries read this on import.
os.environ.setdefault("OMP_NUM_THREADS", "2")

import argparse
import multiprocessing
import sys
import tempfile
import time
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

import oracle
import regression_worker as worker
from clocks import hold_clocks
from networks import RANDOM
from regression_worker import Case

NETWORKS = ["resnet18", "resnet50", "mobilenet_v2", "efficientnet_b0"]
NETWORKS += ["vit_b_16", "bert_base", "minilm"]
DECODERS = ["llama-1b", "llama-small"]

OLD, NEW = 0, 1
# Each build may be a tolerance away from the right result.
TOLERANCE = 2 * oracle.TOLERANCE["fp16"]


@dataclass
class Readings:
    """What was measured of one workload. Each reading is a pair of the old and the new figure."""

    runs: list[Sequence[tuple[float, float]]] = field(default_factory=list)
    kernels: dict[str, list[Sequence[float]]] = field(default_factory=lambda: defaultdict(list))
    mismatch: float = 0


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for side in "old", "new":
        add(side, type=Path, help="a wheel, or the folder that holds the package `pumice`")
    add("--models", nargs="+", choices=[*RANDOM, *DECODERS], default=[*NETWORKS, DECODERS[0]])
    add("--targets", nargs="+", default=["native", "vulkan"], help="a decoder takes only the first")
    add("--device", default="vulkan", help="one that `pumice devices` lists")
    add("--passes", type=int, default=8, help="how often each module is loaded in a new process")
    add("--rounds", type=int, default=6, help="alternations after each load")
    add("--kernels", type=int, default=5, help="how many changed kernels to show for each model")
    add("--limit", type=float, default=3, metavar="PERCENT", help="the slowdown that is allowed")
    return parser.parse_args()


def unpack(package: Path, folder: Path) -> Path:
    """Returns the folder from which to import the package."""
    if zipfile.is_zipfile(package):
        with zipfile.ZipFile(package) as wheel:
            wheel.extractall(folder)
    else:
        folder = package
    if not (folder / "pumice" / "__init__.py").exists():
        sys.exit(f"error: '{package}' has no package pumice\n  give a wheel, or its parent folder")
    return folder.resolve()


def start_process(package: Path) -> ProcessPoolExecutor:
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(1, context, worker.use_package, (package,))


def call_in_new_process(package: Path, function: Callable[..., Any], *arguments: Any) -> Any:
    with start_process(package) as process:
        return process.submit(worker.call, function, *arguments).result()


def alternate(processes: Sequence[ProcessPoolExecutor], function: Any, rounds: int) -> Iterator:
    """Yields the old and the new result of each round. The two take turns at going first."""
    for number in range(rounds):
        order = (OLD, NEW) if number % 2 else (NEW, OLD)
        results = {side: processes[side].submit(worker.call, function).result() for side in order}
        yield results[OLD], results[NEW]


class Comparison:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self._arguments, self._folder = arguments, folder
        self._packages = [
            unpack(arguments.old, folder / "old"),
            unpack(arguments.new, folder / "new"),
        ]
        self._cases = [
            Case(model, target)
            for model in arguments.models
            for target in arguments.targets[: 1 if model in DECODERS else None]
        ]
        # The names of each case's new kernels whose code the old module does not have.
        self._changed: dict[Case, set[str]] = {}
        self.readings: dict[tuple[Case, str], Readings] = defaultdict(Readings)
        self.device = ""

    def _module(self, case: Case, side: int) -> Path:
        return self._folder / f"{self._cases.index(case)}-{side}.pumice"

    def build(self) -> None:
        """Exports and compiles on all cores."""

        def export(case: Case) -> Path:
            return call_in_new_process(self._packages[NEW], worker.export, case, self._folder)

        def build(case: Case, side: int) -> dict[str, bytes]:
            source = sources[case.model].result()
            arguments = case, source, self._arguments.device, self._module(case, side)
            return call_in_new_process(self._packages[side], worker.build, *arguments)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            models = {case.model: case for case in self._cases}
            sources = {model: threads.submit(export, case) for model, case in models.items()}
            builds = {
                c: [threads.submit(build, c, side) for side in (OLD, NEW)] for c in self._cases
            }
        for case, (old, new) in builds.items():
            known = set(old.result().values())
            self._changed[case] = {name for name, code in new.result().items() if code not in known}

    def time_all(self) -> None:
        """Makes one pass. Where a process's memory lies sways its times, so each has new ones."""
        with start_process(self._packages[OLD]) as old, start_process(self._packages[NEW]) as new:
            processes = old, new
            for case in self._cases:
                loads = [
                    process.submit(
                        worker.call, worker.load, self._arguments.device, self._module(case, side)
                    )
                    for side, process in enumerate(processes)
                ]
                self.device, _ = (load.result() for load in loads)
                for workload in case.workloads:
                    self._time(processes, case, workload)

    def _time(self, processes: Sequence[ProcessPoolExecutor], case: Case, workload: str) -> None:
        readings, rounds = self.readings[case, workload], self._arguments.rounds
        old, new = (
            process.submit(worker.call, worker.select, case, workload).result()
            for process in processes
        )
        # A decoder gives only its likeliest token, which rounding may change.
        if not case.is_decoder:
            readings.mismatch = max(readings.mismatch, oracle.worst_mismatch(new, old))
        readings.runs += alternate(processes, worker.time_runs, rounds)
        if not (self._changed[case] and self._arguments.kernels):
            return
        for old, new in alternate(processes, worker.time_dispatches, min(rounds, 2)):
            totals = defaultdict(lambda: np.zeros(2))
            for dispatch, (kernel, microseconds) in new.items():
                if kernel in self._changed[case] and dispatch in old:
                    totals[kernel] += old[dispatch][1], microseconds
            for kernel, pair in totals.items():
                readings.kernels[kernel].append(pair)


def summarize(pairs: Any) -> tuple[float, float, float]:
    """Returns the median old time, the median new time, and the median of the rounds' ratios."""
    old, new = np.transpose(pairs)
    return np.median(old), np.median(new), np.median(new / old)


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |")


def print_headings(*headings: str) -> None:
    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))


def format_times(old: float, new: float, ratio: float) -> list[str]:
    return [f"{old:.1f}", f"{new:.1f}", f"{ratio:.3f}"]


def report(readings: dict[tuple[Case, str], Readings], kernels: int, limit: float) -> list[str]:
    """Prints the tables, and returns the regressions."""
    titles = {key: f"{key[0].model} {key[0].target} {key[1]}".strip() for key in readings}
    regressions = []
    times = ["old µs", "new µs", "ratio"]
    print_headings("Model", *(f"{clock}, {time}" for clock in ("GPU", "run()") for time in times))
    for key, each in readings.items():
        device, host = (summarize(np.array(each.runs)[..., clock]) for clock in (0, 1))
        print_row(titles[key], *format_times(*device), *format_times(*host))
        for clock, (*_, ratio) in ("on the GPU", device), ("in run()", host):
            if ratio > 1 + limit / 100:
                regressions.append(f"{titles[key]} takes {ratio - 1:.1%} longer {clock}")
        if each.mismatch > TOLERANCE:
            regressions.append(f"{titles[key]} gives outputs that are {each.mismatch:.1%} apart")

    if any(each.kernels for each in readings.values()):
        print_headings("Model", "Changed kernel, by most time lost", *times)
    for key, each in readings.items():
        rows = [(name, *summarize(pairs)) for name, pairs in each.kernels.items()]
        for name, *figures in sorted(rows, key=lambda row: row[1] - row[2])[:kernels]:
            print_row(titles[key], name, *format_times(*figures))
    return regressions


def main() -> None:
    arguments, start = parse_arguments(), time.monotonic()
    hold_clocks()
    with tempfile.TemporaryDirectory() as folder:
        comparison = Comparison(arguments, Path(folder))
        comparison.build()
        print(f"{time.monotonic() - start:4.0f} s  compiled", file=sys.stderr)
        for number in range(arguments.passes):
            comparison.time_all()
            print(f"{time.monotonic() - start:4.0f} s  pass {number + 1}", file=sys.stderr)
    print(f"In fp16 on {comparison.device}. Ratios are new over old.")
    if regressions := report(comparison.readings, arguments.kernels, arguments.limit):
        sys.stdout.flush()
        sys.exit("\n".join(regressions))


if __name__ == "__main__":
    main()
