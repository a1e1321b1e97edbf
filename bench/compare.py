"""Checks networks against ONNX Runtime, then times them in fp16 at batch 1, beside PyTorch.

The weights are random, so nothing is downloaded. The exit status tells whether all checks passed.
"""

import argparse
import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table

import pumice
from networks import RANDOM, Network
from pumice_times import CHECKED, TIMED, Check, Timing, Trial, Variant

CORES = len(os.sched_getaffinity(0))
TARGET_LABELS = {"native": "Pumice native", "vulkan": "Pumice portable"}


@dataclass
class Result:
    checks: list[Check]
    pumice: list[Timing] = field(default_factory=list)
    pytorch_ms: dict[str, float] = field(default_factory=dict)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=RANDOM, default=list(RANDOM))
    parser.add_argument("--device", default="vulkan", help="one that `pumice devices` lists")
    parser.add_argument("--quick", action="store_true", help="check only the variants it times")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures there too")
    return parser.parse_args()


def export(networks: list[Network]) -> None:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(min(CORES, len(networks)), context) as pool:
        list(pool.map(Network.onnx_file, networks))


def check(trial: Trial, variants: list[Variant]) -> list[Check]:
    # Most of the time goes to the driver's shader compiler, which threads can share out.
    with ThreadPoolExecutor(CORES) as pool:
        checks = list(pool.map(trial.check, variants))
    for each in checks:
        verdict = "ok" if each.passed else f"FAILED {each.failure}"
        print(
            f"{trial.network.name:16} {each.variant!s:20} {each.error:8.1e}  {verdict}", flush=True
        )
    return checks


def print_times(results: dict[str, Result]) -> None:
    figures = ["Host ms", "Device ms", "Dispatches", "Compile s"]
    table = Table("Network", "Engine", *(Column(f, justify="right") for f in figures))
    table.box = box.SIMPLE_HEAD
    for name, result in results.items():
        for timing in result.pumice:
            times = (f"{timing.host_ms:.3f}", f"{timing.device_ms:.3f}")
            costs = (str(timing.dispatches), f"{timing.compile_s:.2f}")
            table.add_row(name, TARGET_LABELS[timing.variant.target], *times, *costs)
        for way, host_ms in result.pytorch_ms.items():
            table.add_row(name, f"PyTorch {way}", f"{host_ms:.3f}")
        table.add_section()
    Console(width=100).print(table)


def main() -> None:
    arguments = parse_arguments()
    networks = [RANDOM[name] for name in arguments.models]
    device = pumice.device(arguments.device)
    print(f"Pumice on {device.name}")
    if device.name.startswith("llvmpipe"):
        print("No GPU is in use. This is lavapipe, a Vulkan driver that runs on the CPU.")
    export(networks)

    print("\nRelative L2 error against ONNX Runtime")
    trials = {network.name: Trial(network, device) for network in networks}
    variants = TIMED if arguments.quick else CHECKED + TIMED
    results = {name: Result(check(trial, variants)) for name, trial in trials.items()}

    for name, result in results.items():
        right = [each.variant for each in result.checks if each.passed]
        result.pumice = [trials[name].time(variant) for variant in TIMED if variant in right]

    import pytorch_times  # Only now: the exporting processes import this file too.

    for network in networks:
        results[network.name].pytorch_ms = pytorch_times.measure(network)

    print(f"\nfp16, batch 1, inputs on the device, medians\nPumice on {device.name}")
    print(pytorch_times.describe())
    print_times(results)
    if arguments.json:
        report = {
            "device": device.name,
            "pytorch": pytorch_times.describe(),
            "networks": {name: asdict(result) for name, result in results.items()},
        }
        arguments.json.write_text(json.dumps(report, indent=2) + "\n")
    sys.exit(not all(each.passed for result in results.values() for each in result.checks))


if __name__ == "__main__":
    try:
        main()
    except pumice.Error as error:
        sys.exit(f"error: {error}")
