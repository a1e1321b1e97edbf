"""Refits the cost models that choose a desktop's schedules on cooperative matrices.

It times schedules on seeded layers, and prints new factors for each kind of schedule that the
device's policy chose. It also prints how much slower than the fastest schedule the old and the new
factors choose, on layers that the fit has not seen.
"""

import argparse
import json
import multiprocessing
import os
import random
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import pumice
from clocks import hold_clocks
from cost_layers import FLUSHED, Layer, draw_layer
from pumice import _native

Factors = dict[str, float]

# How much a layer's mean error counts in a fit, beside the error of its fastest schedule.
MEAN_WEIGHT = 1.5


@dataclass
class Timing:
    """One schedule's time on a layer, and how often each of the model's factors counts."""

    microseconds: float
    counts: dict[str, float]

    def estimate(self, factors: Factors) -> float:
        return sum(factors[name] * count for name, count in self.counts.items())


def kind_of(schedule: str) -> str:
    return schedule.removeprefix("#schedule.").partition("<")[0]


def find_task(seed: int, target: pumice.Target) -> _native.TuningTask:
    layer, tuning = draw_layer(seed), _native.Tuning([], True)
    pumice.compile(layer.build(), target, precision="fp16", _tuning=tuning, **layer.options)
    return max(tuning.tasks.values(), key=lambda task: len(task.schedules))


def estimate(task: _native.TuningTask, schedule: str) -> float:
    """Zero for a kind of schedule that has no cost model."""
    return sum(factor * count for factor, count in _native.list_cost_terms(task, schedule).values())


def choose_schedules(task: _native.TuningTask, count: int, seed: int) -> list[str]:
    """Half are those that the model likes best, and the others are drawn from the rest."""
    usual = task.schedules[0]
    if not estimate(task, usual):
        return []
    ranked = [each for each in task.schedules if kind_of(each) == kind_of(usual)]
    ranked.sort(key=lambda schedule: estimate(task, schedule))
    rest = ranked[count // 2 : 8 * count]
    return ranked[: count // 2] + random.Random(seed).sample(rest, min(count // 2, len(rest)))


def time_layer(seed: int, count: int, turn) -> dict[str, float]:
    layer = draw_layer(seed)
    with pumice.device("vulkan") as device:
        chosen = choose_schedules(find_task(seed, device.target), count, seed)
        models = load_each(layer, chosen, device)
        feeds = layer.feeds() | {"flushed": np.full(FLUSHED, -2, np.float32)}
        feeds = {name: device.tensor(array) for name, array in feeds.items()}
        with turn:
            return {schedule: time_in(models[schedule], schedule, feeds) for schedule in chosen}


def load_each(layer: Layer, schedules: list[str], device: pumice.Device) -> dict[str, pumice.Model]:
    source, options = layer.build(), {"precision": "fp16", **layer.options}
    return {
        schedule: device.load(pumice.compile(source, device.target, _schedule=schedule, **options))
        for schedule in schedules
    }


def time_in(model: pumice.Model, schedule: str, feeds: dict[str, pumice.Tensor]) -> float:
    """With `splits`, two dispatches have the schedule."""
    rows = model.profile(feeds, warm_up_s=0.001, duration_s=0.003, peaks=False).rows
    return sum(row.device_us for row in rows if schedule.endswith(row.schedule))


def measure(layers: int, count: int) -> dict:
    hold_clocks()
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(len(os.sched_getaffinity(0))) as pool:
        turn = manager.Lock()
        times = pool.starmap(time_layer, [(seed, count, turn) for seed in range(layers)], 1)
    with pumice.device("vulkan") as device:
        return {"target": json.loads(device.target.to_json()), "times": times}


def count_terms(measured: dict) -> dict[str, tuple[Factors, list[list[Timing]]]]:
    """For each kind of schedule, today's factors and the timings of each layer."""
    target = pumice.Target.from_json(json.dumps(measured["target"]))
    kinds = defaultdict(lambda: ({}, []))
    for seed, times in enumerate(measured["times"]):
        if not times:
            continue
        task, (factors, layers) = find_task(seed, target), kinds[kind_of(min(times))]
        layers.append([])
        for schedule, microseconds in times.items():
            terms = _native.list_cost_terms(task, schedule)
            factors |= {name: factor for name, (factor, _) in terms.items()}
            layers[-1].append(Timing(microseconds, {name: n for name, (_, n) in terms.items()}))
    return kinds


def fit(layers: list[list[Timing]]) -> Factors:
    """Least squares of the relative error, with no negative factor, plus the launch's cost.

    Only the order of a layer's schedules matters. So each error is measured from the mean of its
    layer, which counts apart, and slow schedules count for less.
    """
    from scipy.optimize import nnls

    rows, wanted = [], []
    for layer in layers:
        times = np.array([timing.microseconds for timing in layer])
        shares = np.array([[*timing.counts.values(), 1] for timing in layer]) / times[:, None]
        weights = times.min() / times
        mean = np.average(shares, axis=0, weights=weights**2)
        rows += [*(shares - mean) * weights[:, None], MEAN_WEIGHT * mean]
        wanted += [0] * len(layer) + [MEAN_WEIGHT]
    scales = np.linalg.norm(rows, axis=0) + 1e-30
    solution = nnls(rows / scales, np.array(wanted))[0] / scales
    return dict(zip(layers[0][0].counts, solution[:-1], strict=True))


def regret(layers: list[list[Timing]], factors: Factors) -> float:
    """The geometric mean of the chosen schedule's time over the fastest one's."""
    ratios = [
        min(layer, key=lambda timing: timing.estimate(factors)).microseconds
        / min(timing.microseconds for timing in layer)
        for layer in layers
    ]
    return float(np.exp(np.mean(np.log(ratios))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "timings", type=Path, help="a JSON file, which is measured if it is missing"
    )
    parser.add_argument("--layers", type=int, default=132)
    parser.add_argument("--schedules", type=int, default=30, help="for each layer")
    arguments = parser.parse_args()
    if not arguments.timings.exists():
        arguments.timings.write_text(json.dumps(measure(arguments.layers, arguments.schedules)))
    for kind, (factors, layers) in count_terms(json.loads(arguments.timings.read_text())).items():
        old, new = (regret(layers[::2], each) for each in (factors, fit(layers[1::2])))
        print(f"{kind}: chosen over fastest, {old:.3f} now and {new:.3f} after a fit")
        for name, value in fit(layers).items():
            print(f"  {name} {value:.3g}")


if __name__ == "__main__":
    main()
