"""Checks and times a decoder shaped like Llama 3.2 1B, with random 4-bit weights, beside PyTorch.

Nothing is downloaded. The exit status tells whether the check passed.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
import traceback
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import oracle
import pumice
import random_llama
from random_llama import SIZES, Sizes

STEPS = 32
ROUNDS = 5
SHOWN_KERNELS = 12


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", choices=SIZES, default="1b")
    parser.add_argument("--device", default="vulkan", help="one that `pumice devices` lists")
    parser.add_argument("--target", help="by default, all that the device offers")
    parser.add_argument("--no-pytorch", action="store_true", help="time only Pumice")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write all figures there too")
    return parser.parse_args()


def prompt_for(sizes: Sizes) -> oracle.Arrays:
    return {"input_ids": np.random.default_rng(0).integers(0, sizes.words, (1, sizes.prompt))}


def check(device: pumice.Device, target: str | pumice.Target, sizes: Sizes, folder: Path) -> float:
    """The worst error of two layers' logits against ONNX Runtime, over a prompt and three steps."""
    sizes = replace(sizes, layers=2)
    half, single = folder / "fp16.onnx", folder / "fp32.onnx"
    random_llama.write(half, sizes)
    random_llama.write(single, sizes, np.float32)
    model = device.load(random_llama.compile(half, sizes, target))

    feeds, errors = prompt_for(sizes), []
    pasts = {name: np.zeros(sizes.cache_shape(0), np.float32) for name in sizes.caches}
    for _ in range(4):
        actual, expected = model.run(feeds), oracle.reference(single, {**feeds, **pasts})
        errors.append(oracle.mismatch(actual["logits"], expected["logits"]))
        if actual["logits"][0, actual["token"][0]] != actual["logits"].max():
            errors.append(np.inf)
        feeds = {"input_ids": expected["token"][None]}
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
    with tempfile.TemporaryDirectory() as folder:
        error = check(device, target, sizes, Path(folder))
        print(f"Two layers are {error:.1e} from ONNX Runtime, on {device.name}.\n", flush=True)
        if error > oracle.TOLERANCE["fp16"]:
            sys.exit("The check FAILED, so nothing is timed.")
        path = Path(folder, "decoder.onnx")
        random_llama.write(path, sizes, logits=False)
        start = time.perf_counter()
        module = random_llama.compile(path, sizes, target)
        compile_s = time.perf_counter() - start

    ours = measure(device.load(module), sizes)
    print(f"Compiling took {compile_s:.1f} s.\n")
    print_kernels(f"A step at a context of {sizes.prompt}", ours["decode"])
    print_kernels(f"A prompt of {sizes.prompt} tokens", ours["prompt"])
    theirs = {} if arguments.no_pytorch else measure_pytorch(sizes)
    rates = {"Pumice int4": {run: ours[run]["tokens_per_s"] for run in ours}} | theirs
    rows = [[name, f"{r['decode']:,.0f}", f"{r['prompt']:,.0f}"] for name, r in rates.items()]
    print_table(["Engine", "Decode tokens/s", "Prompt tokens/s"], rows)
    if arguments.json:
        figures = {"device": device.name, "error": error, "compile_s": compile_s, **ours}
        arguments.json.write_text(json.dumps(figures | {"pytorch": theirs}, indent=2))


if __name__ == "__main__":
    main()
