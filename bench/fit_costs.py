"""Refits the cost model that chooses a desktop's matrix schedules.

It times schedules on seeded layers, and prints new factors for DesktopPolicy.cpp. It also prints
how much slower than the fastest schedule the old and the new factors choose, on layers that the fit
has not seen.
"""

import argparse
import json
import math
import multiprocessing
import os
import random
import re
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

import pumice
from clocks import hold_clocks
from pumice import _native
from pumice._tuning.trials import time_dispatch

POLICY = Path(__file__).resolve().parents[1] / "lib/Schedule/Policies/DesktopPolicy.cpp"
WIDTHS = [32, 64, 96, 128, 192, 256, 320, 384, 512, 768, 1024, 1536, 2048, 3072, 4096]


@dataclass(frozen=True)
class Layer:
    """A matmul of `side` rows if `taps` is 0, and otherwise a convolution of a square map."""

    side: int
    inputs: int
    outputs: int
    taps: int

    @property
    def sizes(self) -> tuple[int, int, int]:
        return (
            self.side ** (2 if self.taps else 1),
            self.outputs,
            self.inputs * max(self.taps, 1) ** 2,
        )

    def build(self) -> onnx.ModelProto:
        """The first Relu gives the layer an input in its own layout."""
        side, inputs, outputs, taps = astuple(self)
        x, w, node = [side, inputs], [inputs, outputs], "MatMul"
        if taps:
            x, w = [1, inputs, side, side], [outputs, inputs, taps, taps]
            node = f"Conv<pads={[taps // 2] * 4}>"
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g (float16{x} x) => (y)'
            f"{{ r = Relu(x)  y = {node}(r, w) }}"
        )
        weight = np.random.default_rng(0).standard_normal(w, np.float32) / 100
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight.astype(np.float16), "w"))
        return model


def draw_layer(seed: int) -> Layer:
    """From a third of a microsecond's arithmetic on an H200 to a hundred."""
    draw = random.Random(seed)
    while True:
        taps = draw.choice([0, 0, 1, 3])
        sides = [7, 14, 20, 28, 40, 56, 80, 128] if taps else [50, 77, 128, 197, 512, 1500, 4096]
        layer = Layer(draw.choice(sides), draw.choice(WIDTHS), draw.choice(WIDTHS), taps)
        if 2e7 < math.prod(layer.sizes) < 1.5e10 and layer.sizes[1] * layer.sizes[2] < 1e7:
            return layer


def read_factors() -> dict[str, float]:
    text = POLICY.read_text().split("namespace factors")[1]
    return {name: float(value) for name, value in re.findall(r"(k\w+) = ([^;]+);", text)}


def count_terms(layer: Layer, schedule: str, units: int) -> dict[str, float]:
    """What estimateMicroseconds() multiplies each factor by."""
    given = {name: json.loads(text) for name, text in re.findall(r"(\w+) = (\[.*?]|\w+)", schedule)}
    subgroups, fragments, splits = given["subgroups"], given["fragments"], given.get("splits", 1)
    m, n, k = map(math.prod, zip(given["shape"], subgroups, fragments, strict=True))
    rows, columns, depth = layer.sizes
    groups = math.ceil(rows / m) * math.ceil(columns / n) * splits
    steps = math.ceil(depth / (k * splits))
    threads, operands = math.prod(subgroups) * given["subgroup_size"], (m + n) * k
    prefetch, loaded = min(steps, given.get("prefetch", 1)), fragments[0] + fragments[1]
    registers = 32 + 8 * fragments[0] * fragments[1] + (8 if given.get("lag") else 4) * loaded
    registers += prefetch * operands // 2 // threads
    turns = math.ceil(groups / units)
    waits = math.ceil(turns / max(min(65536 // registers, 2048) // threads, 1))
    short_lines = 0 if k >= 64 else m + n if layer.taps else m
    return {
        "kOperand": turns * steps * operands,
        "kShortLine": turns * steps * short_lines * k,
        "kProduct": turns * steps * m * n * k,
        "kFragment": turns * steps * math.prod(subgroups) * fragments[2] * loaded,
        "kSum": turns * m * n * subgroups[2],
        "kStart": waits,
        "kFirstLoad": waits * operands / threads * prefetch,
        "kStep": waits * steps,
        "kLatency": waits * steps / prefetch,
        "kLoad": waits * steps * operands / threads,
        "kCombine": splits > 1,
        "kPartial": (splits > 1) * groups * m * n,
    }


def estimate(layer: Layer, schedule: str, units: int, factors: dict[str, float]) -> float:
    return sum(factors[name] * n for name, n in count_terms(layer, schedule, units).items())


def find_task(layer: Layer, target: pumice.Target) -> tuple[_native.TuningTask, list[str]]:
    """The layer's task, and its schedules on matrices. The policy's choice comes first."""
    tuning = _native.Tuning([], True)
    pumice.compile(layer.build(), target, precision="fp16", _tuning=tuning)
    (task,) = (task for task in tuning.tasks.values() if "matrices" in task.schedules[0])
    return task, [schedule for schedule in task.schedules if "matrices" in schedule]


def time_layer(seed: int, count: int, turn) -> dict[str, float]:
    """Times the schedules that the model likes best, and a random third of as many others."""
    layer, factors = draw_layer(seed), read_factors()
    with pumice.device("vulkan") as device:
        task, (usual, *others) = find_task(layer, device.target)
        others.sort(key=lambda each: estimate(layer, each, count_units(device.target), factors))
        liked = count * 2 // 3
        chosen = [usual, *others[:liked]]
        chosen += random.Random(seed).sample(others[liked : 8 * count], count - len(chosen))
        models = [device.load(pumice.Module(_native.compile_trial(task, s))) for s in chosen]
        with turn:
            return {s: time_dispatch(m).device_us for s, m in zip(chosen, models, strict=True)}


def count_units(target: pumice.Target) -> int:
    return json.loads(target.to_json())["compute_units"]


def measure(layers: int, count: int) -> dict:
    hold_clocks()
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(os.sched_getaffinity(0))) as pool:
        turn = manager.Lock()
        times = pool.starmap(time_layer, [(seed, count, turn) for seed in range(layers)], 1)
    with pumice.device("vulkan") as device:
        return {"device": device.name, "units": count_units(device.target), "times": times}


def fit(timings: dict, seeds: range) -> dict[str, float]:
    """Least squares of the relative error, with no negative factor, plus the launch's cost."""
    from scipy.optimize import nnls

    rows = [
        [*count_terms(draw_layer(seed), schedule, timings["units"]).values(), 1] / np.float64(us)
        for seed in seeds
        for schedule, us in timings["times"][seed].items()
    ]
    scales = np.linalg.norm(rows, axis=0) + 1e-30
    solution = nnls(rows / scales, np.ones(len(rows)))[0] / scales
    return dict(zip(read_factors(), solution[:-1], strict=True))


def regret(timings: dict, seeds: range, factors: dict[str, float]) -> float:
    """The geometric mean of the chosen schedule's time over the fastest one's."""
    ratios = []
    for seed in seeds:
        times, layer = timings["times"][seed], draw_layer(seed)
        chosen = min((estimate(layer, each, timings["units"], factors), each) for each in times)[1]
        ratios.append(times[chosen] / min(times.values()))
    return float(np.exp(np.mean(np.log(ratios))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "timings", type=Path, help="a JSON file, which is measured if it is missing"
    )
    parser.add_argument("--layers", type=int, default=96)
    parser.add_argument("--schedules", type=int, default=30, help="for each layer")
    arguments = parser.parse_args()
    if not arguments.timings.exists():
        arguments.timings.write_text(json.dumps(measure(arguments.layers, arguments.schedules)))
    timings = json.loads(arguments.timings.read_text())
    seeds = range(len(timings["times"]))
    old, new = (regret(timings, seeds[::2], f) for f in (read_factors(), fit(timings, seeds[1::2])))
    print(f"{timings['device']}: chosen over fastest, {old:.3f} now and {new:.3f} after a fit")
    for name, value in fit(timings, seeds).items():
        print(f"constexpr double {name} = {value:.3g};")


if __name__ == "__main__":
    main()
