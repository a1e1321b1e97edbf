"""Checks and times a decoder shaped like Llama 3.2 1B, with random 4-bit weights.

It runs beside PyTorch, and beside llama.cpp if llama-bench is on the path. Nothing is downloaded.
The exit status tells whether the check passed.
"""

import argparse
import functools
import itertools
import json
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import oracle
import pumice
import random_llama
from clocks import hold_clocks
from random_llama import SIZES, Sizes

STEPS = 32
ROUNDS = 5
SHOWN_KERNELS = 12
# The tokens in a step. Speculative decoding checks several at once.
STEP_SIZES = 1, 2, 4, 8
RUNS = "prompt", "decode"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="1b")
    parser.add_argument("--device", default="vulkan", help="one that `pumice devices` lists")
    parser.add_argument("--target", help="by default, all that the device offers")
    parser.add_argument(
        "--depths",
        type=int,
        nargs="*",
        metavar="TOKENS",
        help="also time runs after so many tokens; by default, after 1 and after 16 prompts",
    )
    parser.add_argument("--no-pytorch", action="store_true", help="leave PyTorch out")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures there too")
    return parser.parse_args()


def prompt_for(sizes: Sizes) -> oracle.Arrays:
    return {"input_ids": np.random.default_rng(0).integers(0, sizes.words, (1, sizes.prompt))}


def check(device: pumice.Device, target: str | pumice.Target, sizes: Sizes, folder: Path) -> float:
    """The worst error of two layers' logits against ONNX Runtime, over a prompt and steps."""
    sizes = replace(sizes, layers=2)
    half, single = folder / "fp16.onnx", folder / "fp32.onnx"
    random_llama.write(half, sizes)
    random_llama.write(single, sizes, np.float32)
    model = device.load(random_llama.compile(half, sizes, target))

    feeds, errors = prompt_for(sizes), []
    pasts = {name: np.zeros(sizes.cache_shape(0), np.float32) for name in sizes.caches}
    for count in (1, *STEP_SIZES, 0):
        actual, expected = model.run(feeds), oracle.reference(single, {**feeds, **pasts})
        errors.append(oracle.mismatch(actual["logits"], expected["logits"]))
        if actual["logits"][0, actual["token"][0]] != actual["logits"].max():
            errors.append(np.inf)
        feeds = {"input_ids": (expected["token"][None] + np.arange(count)) % sizes.words}
        pasts = {past: expected[present] for past, present in sizes.caches.items()}
    return max(errors)


def measure(model: pumice.Model, sizes: Sizes) -> dict[str, Any]:
    """By the host's clock. Each step's token comes back to Python, which sends it to the next."""
    prompt, reading, stepping = prompt_for(sizes), [], []
    for _ in range(1 + ROUNDS):
        model.reset()
        start = time.perf_counter()
        token = model.run(prompt)["token"]
        middle = time.perf_counter()
        for _ in range(STEPS):
            token = model.run({"input_ids": token[None]})["token"]
        stepping.append(time.perf_counter() - middle)
        reading.append(middle - start)

    model.truncate(sizes.prompt)
    step = summarize(model, {"input_ids": token[None]}, STEPS / statistics.median(stepping[1:]))
    model.reset()
    whole = summarize(model, prompt, sizes.prompt / statistics.median(reading[1:]))
    return {"decode": step, "prompt": whole}


def measure_at(model: pumice.Model, sizes: Sizes, depth: int) -> dict[str, Any]:
    """After `depth` tokens: the rates of a prompt and of decoding, and the times of steps."""
    ids = prompt_for(sizes)["input_ids"]
    model.reset()
    while model.length < depth:
        model.run({"input_ids": ids[:, : depth - model.length]})

    def time_runs(count: int, runs: int) -> float:
        seconds = []
        for _ in range(1 + ROUNDS):
            model.truncate(depth)
            start = time.perf_counter()
            for _ in range(runs):
                model.run({"input_ids": ids[:, :count]})
            seconds.append((time.perf_counter() - start) / runs)
        return statistics.median(seconds[1:])

    steps = {count: time_runs(count, STEPS // count) for count in STEP_SIZES}
    return {
        "prompt": sizes.prompt / time_runs(sizes.prompt, 1),
        "decode": 1 / steps[1],
        "step_ms": {count: seconds * 1e3 for count, seconds in steps.items()},
    }


def report_depths(
    load: Callable[[Sizes], pumice.Model], sizes: Sizes, depths: Sequence[int], folder: Path
) -> dict[int, dict[str, Any]]:
    """As in llama-bench, each depth gets a cache that is just long enough."""
    longest = {n: replace(sizes, context=max(n + sizes.prompt, sizes.context)) for n in depths}
    figures = {depth: measure_at(load(longest[depth]), sizes, depth) for depth in depths}
    rows = [
        [f"{depth:,}", *(f"{ms:.3f} ({ms / each[1]:.2f})" for ms in each.values())]
        for depth, each in ((depth, figures[depth]["step_ms"]) for depth in depths)
    ]
    print_table(["After tokens", *(f"Step of {n}, ms (over 1)" for n in STEP_SIZES)], rows)

    rows = [[f"{depth:,}", run, f"{figures[depth][run]:,.0f}"] for depth in depths for run in RUNS]
    headings = ["After tokens", "Run", "Pumice, tokens/s"]
    if shutil.which("llama-bench"):
        import llama_cpp

        llama_cpp.write(path := folder / "decoder.gguf", longest[max(depths)])
        device, theirs = llama_cpp.measure(path, sizes, depths, STEPS, ROUNDS)
        headings += [f"llama.cpp Q4_0 on {device}", "Ratio"]
        for row, (depth, run) in zip(rows, itertools.product(depths, RUNS), strict=True):
            row += [f"{theirs[depth][run]:,.0f}", f"{figures[depth][run] / theirs[depth][run]:.2f}"]
            figures[depth]["llama_cpp"] = theirs[depth]
    print_table(headings, rows)
    return figures


def summarize(model: pumice.Model, feeds: oracle.Arrays, tokens_per_s: float) -> dict[str, Any]:
    profile = model.profile(feeds, warm_up_s=0.02, duration_s=0.1)
    dispatches, kernels = [row for row in profile.rows if row.count], []
    for name, count in Counter(row.kernel for row in dispatches).items():
        rows = [row for row in dispatches if row.kernel == name]
        device_us = sum(row.device_us for row in rows)
        kernels.append(
            {
                "kernel": name,
                "node": max(rows[-1].nodes, key=len, default=""),
                "schedule": rows[0].schedule,
                "count": count,
                "device_us": device_us,
                "gb_per_s": statistics.mean(row.gb_per_s for row in rows),
                "gflop_per_s": statistics.mean(row.gflop_per_s for row in rows),
            }
        )
    return {
        "tokens_per_s": tokens_per_s,
        "device_ms": profile.run_us / 1e3,
        "dispatches": len(dispatches),
        "kernels": sorted(kernels, key=lambda kernel: -kernel["device_us"]),
    }


def print_table(headings: list[str], rows: list[list[str]]) -> None:
    lines = [headings, ["---"] * len(headings), *rows]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)


def print_kernels(title: str, run: dict[str, Any]) -> None:
    print(f"{title}: {run['dispatches']} dispatches, {run['device_ms']:.3f} ms on the device.\n")
    rows = [
        [
            *(f"`{kernel[key]}`" for key in ("kernel", "node", "schedule")),
            str(kernel["count"]),
            f"{kernel['device_us'] / kernel['count']:.1f}",
            *(f"{kernel[key]:.0f}" for key in ("device_us", "gb_per_s", "gflop_per_s")),
        ]
        for kernel in run["kernels"][:SHOWN_KERNELS]
    ]
    figures = ["Count", "Each µs", "All µs", "GB/s", "GFLOP/s"]
    print_table(["Kernel", "Node", "Schedule", *figures], rows)


def measure_pytorch(sizes: Sizes) -> dict[str, dict[str, float]]:
    """A failure here costs only the comparison."""
    try:
        import pytorch_llama

        return pytorch_llama.measure(sizes, STEPS, ROUNDS)
    except (ImportError, RuntimeError):
        traceback.print_exc()
        return {}


def main() -> None:
    arguments = parse_arguments()
    sizes, device = SIZES[arguments.size], pumice.device(arguments.device)
    target = arguments.target or device.target
    depths = [sizes.prompt, 16 * sizes.prompt] if arguments.depths is None else arguments.depths
    hold_clocks()
    with tempfile.TemporaryDirectory() as folder:
        error = check(device, target, sizes, Path(folder))
        print(f"Two layers are {error:.1e} from ONNX Runtime, on {device.name}.\n", flush=True)
        if error > oracle.TOLERANCE["fp16"]:
            sys.exit("The check FAILED, so nothing is timed.")
        path, compile_times = Path(folder, "decoder.onnx"), []

        @functools.cache
        def load(sizes: Sizes) -> pumice.Model:
            random_llama.write(path, sizes, logits=False)
            start = time.perf_counter()
            module = random_llama.compile(path, sizes, target)
            compile_times.append(time.perf_counter() - start)
            return device.load(module)

        ours, compile_s = measure(load(sizes), sizes), compile_times[0]
        deep = report_depths(load, sizes, depths, Path(folder)) if depths else {}

    print(f"Compiling took {compile_s:.1f} s.\n")
    print_kernels(f"A step at a context of {sizes.prompt}", ours["decode"])
    print_kernels(f"A prompt of {sizes.prompt} tokens", ours["prompt"])
    theirs = {} if arguments.no_pytorch else measure_pytorch(sizes)
    rates = {"Pumice int4": {run: ours[run]["tokens_per_s"] for run in ours}} | theirs
    rows = [[name, f"{r['decode']:,.0f}", f"{r['prompt']:,.0f}"] for name, r in rates.items()]
    print_table(["Engine", "Decode tokens/s", "Prompt tokens/s"], rows)
    if arguments.json:
        figures = {"device": device.name, "error": error, "compile_s": compile_s, **ours}
        arguments.json.write_text(
            json.dumps(figures | {"pytorch": theirs, "depths": deep}, indent=2)
        )


if __name__ == "__main__":
    main()
