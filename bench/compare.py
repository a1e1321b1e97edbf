"""Checks networks and kernels against an oracle, then times them in fp16, beside other engines.

The weights are random, so nothing is downloaded. The exit status is 1 if anything of Pumice's
failed. docs/benchmarks.md gives the method.
"""

import os

# Many processes prepare at once, so each keeps to a few threads. Libraries read these on import.
os.environ.setdefault("OMP_NUM_THREADS", "2")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "4")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pumice
from clocks import hold_clocks
from comparison import chart
from comparison.cases import CASES, CONVOLUTIONAL, SECTIONS, UNLISTED, Case
from comparison.module_cases import Layer, ModuleCase
from comparison.pumice_times import VARIANTS, tuning_file
from comparison.results import Result, Results
from comparison.tables import LABELS, OURS, tabulate
from comparison.workers import Job, Wave

# Each process holds its models until it has been timed, which may take 2 GB.
WAVE_SIZE = 3 * len(os.sched_getaffinity(0))

ENGINES = {
    "networks": list(LABELS),
    "others": ["tuned", "native", "eager", "cuda-graph", "torch.compile"],
    "batches": ["tuned", "native", "cuda-graph"],
    "products": ["tuned", "native", "eager"],
    "bandwidth": ["tuned", "native", "eager"],
    "layers": ["native", "cuda-graph"],
    "wide": ["native", "cuda-graph", "torch.compile"],
    "held-out": ["native", "cuda-graph", "torch.compile"],
}
MODULES = {
    "pumice_times": [*OURS, *VARIANTS],
    "pytorch_times": ["eager", "cuda-graph", "torch.compile"],
    "ncnn_times": ["ncnn"],
    "webgpu_times": ["webgpu-fp32", "webgpu-fp16"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--sections", nargs="+", choices=[*SECTIONS, "decode"], default=[], help="by default, all")
    add("--cases", nargs="+", choices=CASES, default=[], help="these, beside any --sections")
    add("--engines", nargs="+", choices=LABELS, default=list(LABELS), help="by default, all")
    add("--device", default="vulkan", help="Pumice's: one that `pumice devices` lists")
    add(
        "--tuning", type=Path, metavar="FOLDER", help="a case with a file there is also timed tuned"
    )
    add("--tune", type=float, metavar="SECONDS", help="first tune each case, into --tuning")
    add("--check-all", action="store_true", help="also check the networks in fp32 and in textures")
    add("--profile", action="store_true", help="write profiles.txt, but not of held-out networks")
    add("--timeout", type=float, default=900, metavar="SECONDS", help="a longer step has hung")
    add("--out", type=Path, default=Path("build/bench"), metavar="FOLDER", help="for the results")
    add("--show", type=Path, metavar="JSON", help="time nothing, and present these results")
    arguments = parser.parse_args()
    if arguments.tune and not arguments.tuning:
        parser.error("--tune needs --tuning")
    if arguments.tuning and not arguments.tune and not arguments.tuning.is_dir():
        parser.error(f"--tuning: '{arguments.tuning}' is no folder")
    if not arguments.sections and not arguments.cases:
        arguments.sections = [*SECTIONS, "decode"]
    return arguments


def select(arguments: argparse.Namespace, section: str) -> list[Case | ModuleCase]:
    listed = {case.name for case in SECTIONS[section] if section in arguments.sections} - UNLISTED
    return [case for case in SECTIONS[section] if case.name in {*listed, *arguments.cases}]


def plan(arguments: argparse.Namespace) -> Iterator[Job]:
    def runs(section: str, case: Case | ModuleCase, engine: str) -> bool:
        if engine in VARIANTS:
            return arguments.check_all and section == "networks"
        if engine == "tuned" and not (
            arguments.tuning and tuning_file(arguments.tuning, case).exists()
        ):
            return False
        if engine == "ncnn" and case.name not in CONVOLUTIONAL:
            return False
        return engine in ENGINES[section] and engine in arguments.engines

    ours = {"spec": arguments.device, "tuning": arguments.tuning, "profile": arguments.profile}
    for section in SECTIONS:
        # PyTorch is slow to import, so single operators share its process.
        shared: list[Case] = []
        for case in select(arguments, section):
            if isinstance(case, ModuleCase):
                engines = [engine for engine in ENGINES[section] if runs(section, case, engine)]
                around = [case.surroundings] if isinstance(case, Layer) else []
                if engines:
                    yield Job(
                        "comparison.module_times", [case, *filter(None, around)], engines, ours
                    )
                continue
            for module, all_engines in MODULES.items():
                engines = [engine for engine in all_engines if runs(section, case, engine)]
                if engines == ["eager"] and section in ("products", "bandwidth"):
                    shared.append(case)
                elif engines:
                    options = ours if module == "pumice_times" else {}
                    yield Job(f"comparison.{module}", [case], engines, options)
        if shared:
            yield Job("comparison.pytorch_times", shared, ["eager"])


def plan_tuning(arguments: argparse.Namespace) -> Iterator[Job]:
    options = {"spec": arguments.device, "tuning": arguments.tuning, "budget_s": arguments.tune}
    for section in SECTIONS:
        for case in select(arguments, section):
            if "tuned" in ENGINES[section]:
                yield Job("comparison.pumice_tuning", [case], ["tuner"], options)


class Run:
    """Saves each result as it comes."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        self.results = Results()
        self._arguments, self._began = arguments, time.monotonic()
        self._log = arguments.out / "log.txt"
        self._log.write_text("")

    def run(self, jobs: list[Job], timeout_s: float) -> None:
        for first in range(0, len(jobs), WAVE_SIZE):
            Wave(self._add, self._log, timeout_s).run(jobs[first : first + WAVE_SIZE])

    def decode(self) -> None:
        file = self._arguments.out / "decode.json"
        script = Path(__file__).with_name("decode.py")
        command = [sys.executable, script, "--device", self._arguments.device, "--json", file]
        result = Result("decode", "native")
        try:
            with self._log.open("a") as log:
                self.results.decode_tables = subprocess.check_output(
                    command, stderr=log, text=True, timeout=self._arguments.timeout
                )
        except subprocess.SubprocessError as error:
            result.failure = str(error)
        if file.exists():
            self.results.decode = json.loads(file.read_text())
            file.unlink()
        self._add(result)

    def _add(self, result: Result) -> None:
        self.results.rows.append(result)
        self.results.save(self._arguments.out / "results.json")
        ms = result.host_ms or result.round_trip_ms or result.device_ms
        outcome = result.failure or (f"{ms:.3f} ms" if ms else "not timed")
        elapsed = time.monotonic() - self._began
        print(f"{elapsed:4.0f} s  {result.case}, {result.engine}: {outcome}", file=sys.stderr)


def measure(arguments: argparse.Namespace) -> Results:
    with pumice.device(arguments.device) as device:
        if device.name.startswith("llvmpipe"):
            print("No GPU is in use. This is lavapipe, a Vulkan driver that runs on the CPU.\n")
    hold_clocks()
    run = Run(arguments)
    if arguments.tune:
        arguments.tuning.mkdir(parents=True, exist_ok=True)
        run.run(list(plan_tuning(arguments)), arguments.timeout + arguments.tune)
    run.run(list(plan(arguments)), arguments.timeout)
    if "decode" in arguments.sections:
        run.decode()
    return run.results


def main() -> None:
    arguments = parse_arguments()
    arguments.out.mkdir(parents=True, exist_ok=True)
    results = Results.load(arguments.show) if arguments.show else measure(arguments)
    tables = tabulate(results)
    print(tables)
    (arguments.out / "tables.md").write_text(tables)
    if profiles := [f"{r.case}, {r.engine}\n{r.profile}\n" for r in results.rows if r.profile]:
        (arguments.out / "profiles.txt").write_text("\n".join(profiles))
    (arguments.out / "chart.svg").write_text(chart.draw(results))
    print(f"The results, their chart and the engines' log are in {arguments.out}", file=sys.stderr)
    sys.exit(any(row.failure for row in results.rows if row.engine in [*OURS, *VARIANTS, "tuner"]))


if __name__ == "__main__":
    try:
        main()
    except (pumice.Error, OSError) as error:
        sys.exit(f"error: {error}")
