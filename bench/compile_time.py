"""Times `pumice.compile` in two builds alternately, and prints the new times over the old.

It needs no GPU. The exit status is 1 if a model takes longer than --limit allows, by either clock.
docs/contributing.md gives the method.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import regression_worker as worker
from networks import RANDOM
from regression import NETWORKS, NEW, OLD, call_in_new_process, print_headings, print_row, unpack

# MiniLM with an open batch and length, as dynamic_shapes.py compiles it.
OPEN = "minilm-open"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    for side in "old", "new":
        add(side, type=Path, help="a wheel, or the folder that holds the package `pumice`")
    add("--models", nargs="+", choices=[*RANDOM, OPEN], default=[*NETWORKS, OPEN])
    add("--target", default="vulkan", help="a target's name, or its JSON file")
    add("--old-target", help="for an old build that describes the same GPU otherwise")
    add("--rounds", type=int, default=5, help="how often each build compiles each model")
    add("--limit", type=float, default=25, metavar="PERCENT", help="the slowdown that is allowed")
    return parser.parse_args()


def export_open_minilm(folder: Path) -> tuple[Path, dict[str, int]]:
    """Returns the file and its bounds. They are numbers, because each build has its own `Dim`."""
    from dynamic_shapes import BOUNDS, export

    return export(folder), {name: size.max for name, size in BOUNDS.items()}


def time_model(
    model: str, packages: list[Path], targets: list[str], rounds: int, folder: Path
) -> np.ndarray:
    """Returns seconds by round, build and clock. The two builds take turns at going first."""
    if model == OPEN:
        source, bounds = call_in_new_process(packages[NEW], export_open_minilm, folder)
        shapes = {}
    else:
        source, shapes, bounds = RANDOM[model].onnx_file(), RANDOM[model].shapes, {}
    seconds = np.zeros((rounds, 2, 2))
    for number in range(rounds):
        for side in (OLD, NEW) if number % 2 else (NEW, OLD):
            seconds[number, side] = call_in_new_process(
                packages[side], worker.time_compiling, source, targets[side], shapes, bounds
            )
    return seconds


def main(folder: Path) -> None:
    arguments = parse_arguments()
    packages = [unpack(arguments.old, folder / "old"), unpack(arguments.new, folder / "new")]
    targets = [arguments.old_target or arguments.target, arguments.target]
    times = ["old s", "new s", "ratio"]
    print_headings("Model", *(f"{clock}, {time}" for clock in ("Wall", "CPU") for time in times))
    worst = 0.0
    for model in arguments.models:
        seconds = time_model(model, packages, targets, arguments.rounds, folder)
        old, new = np.median(seconds, axis=0)
        ratios = np.median(seconds[:, NEW] / seconds[:, OLD], axis=0)
        print_row(model, *(f"{figure:.2f}" for figure in np.transpose([old, new, ratios]).flat))
        worst = max(worst, *ratios)
    if worst > 1 + arguments.limit / 100:
        sys.exit(f"a model takes {worst - 1:.0%} longer to compile")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
