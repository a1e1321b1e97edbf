"""The `tune` command. Its docstring is its help."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from .._tuning import tune as _tune
from .options import InputOption, ModelArgument, Recipe, with_groups
from .tensor_files import read_inputs


@with_groups
def tune(
    model: ModelArgument,
    recipe: Recipe,
    inputs: InputOption = None,
    budget: Annotated[
        float, Option(metavar="SECONDS", help="About how long to take.")
    ] = _tune.BUDGET_S,
    devices: Annotated[
        list[str] | None,
        Option(
            "--device",
            "-d",
            metavar="SPEC",
            help="One that `pumice devices` lists, adb[:SERIAL], rpc://TOKEN@HOST:PORT or "
            "ray:KEY. Repeat it to use several at once. By default, vulkan.",
        ),
    ] = None,
) -> None:
    """Search for faster schedules, and add them to --tuning: by default, MODEL's name with .tuning.

    Run it again to go on from there.
    """
    feeds = read_inputs(inputs or [])
    options = recipe.options(model, "vulkan", feeds)
    options["tuning"] = recipe.tuning or Path(f"{model.stem}.tuning")
    if not recipe.target:
        del options["target"]
    try:
        report = _tune.tune(model, devices or "vulkan", budget_s=budget, feeds=feeds, **options)
    except KeyboardInterrupt:
        print(f"stopped\n  run it again to go on from {options['tuning']}", file=sys.stderr)
        os._exit(128 + signal.SIGINT)  # A thread may still be in the compiler.
    print(report)
