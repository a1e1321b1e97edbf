"""The commands. Their docstrings are their help."""

import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from .. import _device, _native, _reports, _verify
from .._android.adb import list_phones
from .._arrays import Arrays
from .._errors import BadInputError, Error, UnsupportedError, printable, quoted
from .._model import Model
from . import reports
from .build_android import build_android
from .entries import compile_entries, parse_models
from .inspecting import inspect
from .interrupts import saving
from .language import chat, generate
from .options import (
    DeviceOption,
    EntryOption,
    InputOption,
    LowPriorityOption,
    ModelArgument,
    Recipe,
    Sampling,
    SourceArgument,
    with_groups,
)
from .paths import check_output
from .tensor_files import files_of, read_inputs, write_outputs
from .tuning import tune

app = Typer(
    help="Compile neural networks to SPIR-V and run them on any Vulkan GPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@dataclass(frozen=True)
class _Call:
    """What to run, and where."""

    inputs: InputOption = None
    entry: EntryOption = None
    device: DeviceOption = "vulkan"
    low_priority: LowPriorityOption = False

    def load(self, source: Path, recipe: Recipe) -> tuple[_device.Device, Model, Arrays]:
        feeds = read_inputs(self.inputs or [])
        device = _device.device(self.device, low_priority=self.low_priority)
        module = recipe.open(source, device.target, feeds)
        entry, names = self.entry, list(module.entries)
        if entry not in names and (entry is not None or len(names) > 1):
            problem = "several entry points" if entry is None else f"no entry point {entry!r}"
            advice = f"give --entry one of {quoted(names)}"
            raise BadInputError(f"'{source}' has {problem}\n  {advice}")
        return device, device.load(module), feeds


@app.command()
def devices(
    json: Annotated[
        str | None, Option(metavar="SPEC", help="Print that device's target, for --target.")
    ] = None,
) -> None:
    """List the devices of this machine, and those that adb sees."""
    if json is not None:
        print(_device.device(json).target.to_json().rstrip())
        return
    phones = []
    with suppress(Error):  # Most machines have no adb. `--device adb` says what is wrong.
        phones = list_phones()
    reports.print_devices(_native.list_devices(), phones)
    try:
        _device.device("vulkan")
    except UnsupportedError as reason:
        print(f"\nnote: {reason}", file=sys.stderr)


@app.command()
@with_groups
def compile(
    arguments: Annotated[
        list[str],
        Argument(
            metavar="MODEL",
            help="An .onnx, .tflite, .pt2 or .mlir file. Several, as NAME=FILE, become entry "
            "points. A value of --shape, --value, --result, --state, --keep-fp32 or "
            "--skip-quantizing that starts with NAME: is for that one alone.",
        ),
    ],
    recipe: Recipe,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, MODEL's name with .pumice."),
    ] = None,
) -> None:
    """Compile a model into a module file."""
    models = parse_models(arguments)
    output = output or Path(f"{next(iter(models.values())).stem}.pumice")
    check_output(output, [*models.values(), *recipe.files])
    module = compile_entries(models, recipe)
    with saving:
        module.save(output)
    for plan in module._handle.plans:
        print(f"{output}: {reports.summarize(plan)}")


@app.command()
@with_groups
def run(
    source: SourceArgument,
    recipe: Recipe,
    call: _Call,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .npz file for the outputs.")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="For the model's random operators.")] = 0,
) -> None:
    """Run a model once, and print its outputs."""
    if output:
        check_output(output, [source, *recipe.files, *files_of(call.inputs or [])])
    _, model, feeds = call.load(source, recipe)
    if seed:  # A server of an earlier release knows no seeds.
        model.seed(seed)
    outputs = model.run(feeds, entry=call.entry)
    reports.print_outputs(outputs)
    if output:
        with saving:
            write_outputs(output, outputs)


@app.command()
@with_groups
def bench(
    source: SourceArgument,
    recipe: Recipe,
    call: _Call,
    sampling: Sampling,
) -> None:
    """Time a model, on random inputs unless some are given."""
    device, model, feeds = call.load(source, recipe)
    result = model.benchmark(feeds, entry=call.entry, **asdict(sampling))
    reports.print_benchmark(device.name, result)


@app.command()
@with_groups
def profile(
    source: SourceArgument,
    recipe: Recipe,
    call: _Call,
    sampling: Sampling,
    outputs: Annotated[
        list[Path] | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Save a .csv table, a .json trace for Perfetto, or an .html page. Repeatable.",
        ),
    ] = None,
    no_peaks: Annotated[
        bool, Option("--no-peaks", help="Do not measure the device's peak rates to compare with.")
    ] = False,
) -> None:
    """Time each dispatch of a model, on random inputs unless some are given."""
    for output in outputs or []:
        _reports.format_of(output)  # Before a measurement that may be long.
        check_output(output, [source, *recipe.files])
    device, model, feeds = call.load(source, recipe)
    result = model.profile(feeds, entry=call.entry, peaks=not no_peaks, **asdict(sampling))
    print(f"{printable(device.name)}\n\n{result}")
    for output in outputs or []:
        with saving:
            result.save(output)


@app.command()
@with_groups
def verify(
    model: ModelArgument,
    recipe: Recipe,
    inputs: InputOption = None,
    repeats: Annotated[
        int, Option(min=1, metavar="N", help="How many runs must agree bit for bit.")
    ] = 5,
    device: DeviceOption = "vulkan",
) -> None:
    """Compare each dispatch with the CPU, on random inputs unless some are given."""
    feeds = read_inputs(inputs or [])
    with _device.device(device) as opened:
        options = recipe.options(model, opened.target, feeds)
        result = _verify.verify(model, opened, feeds=feeds or None, repeats=repeats, **options)
    print(result)
    if not result:
        raise Exit(1)


app.command()(inspect)
app.command()(tune)
app.command()(generate)
app.command()(chat)
app.command()(build_android)
