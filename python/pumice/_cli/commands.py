"""The commands. Their docstrings are their help."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from .. import _device, _native
from .._errors import BadInputError, UnsupportedError
from .._model import Model
from . import reports
from .options import (
    DeviceOption,
    DumpOption,
    InputOption,
    PrecisionOption,
    Recipe,
    ShapeOption,
    SourceArgument,
    StorageOption,
    TargetOption,
)
from .tensor_files import Arrays, read_inputs, write_outputs

app = Typer(
    help="Compile neural networks to SPIR-V and run them on any Vulkan GPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command()
def devices(
    json: Annotated[
        str | None, Option(metavar="SPEC", help="Print that device's target, for --target.")
    ] = None,
) -> None:
    """List the devices of this machine."""
    if json is not None:
        print(_device.device(json).target.to_json().rstrip())
        return
    reports.print_devices(_native.list_devices())
    try:
        _device.device("vulkan")
    except UnsupportedError as reason:
        print(f"\nnote: {reason}", file=sys.stderr)


@app.command()
def compile(
    model: Annotated[Path, Argument(metavar="MODEL", help="An .onnx or .mlir file.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="By default, MODEL's name with .pumice."),
    ] = None,
    target: TargetOption = None,
    precision: PrecisionOption = None,
    storage: StorageOption = "auto",
    shapes: ShapeOption = None,
    dump_ir: DumpOption = None,
) -> None:
    """Compile a model into a module file."""
    module = Recipe(target, precision, storage, shapes, dump_ir).compile(model, "vulkan", {})
    output = output or Path(f"{model.stem}.pumice")
    module.save(output)
    print(f"{output}: {reports.summarize(module._handle.plans[0])}")


@app.command()
def run(
    source: SourceArgument,
    inputs: InputOption = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="A .npz file for the outputs.")
    ] = None,
    device: DeviceOption = "vulkan",
    target: TargetOption = None,
    precision: PrecisionOption = None,
    storage: StorageOption = "auto",
    shapes: ShapeOption = None,
    dump_ir: DumpOption = None,
) -> None:
    """Run a model once, and print its outputs."""
    feeds = read_inputs(inputs or [])
    recipe = Recipe(target, precision, storage, shapes, dump_ir)
    outputs = _prepare(source, recipe, _device.device(device), feeds).run(feeds)
    reports.print_outputs(outputs)
    if output:
        write_outputs(output, outputs)


@app.command()
def bench(
    source: SourceArgument,
    inputs: InputOption = None,
    profile: Annotated[bool, Option("--profile", help="Also show the slowest kernels.")] = False,
    top: Annotated[int, Option(min=1, metavar="N", help="How many --profile shows.")] = 10,
    device: DeviceOption = "vulkan",
    target: TargetOption = None,
    precision: PrecisionOption = None,
    storage: StorageOption = "auto",
    shapes: ShapeOption = None,
    dump_ir: DumpOption = None,
) -> None:
    """Time a model, on random inputs unless some are given."""
    feeds = read_inputs(inputs or [])
    opened = _device.device(device)
    model = _prepare(source, Recipe(target, precision, storage, shapes, dump_ir), opened, feeds)
    reports.print_benchmark(opened.name, model.benchmark(feeds))
    if profile:
        reports.print_slowest(model.profile(feeds), top)


@app.command()
def inspect(
    source: SourceArgument,
    kernel: Annotated[
        str | None, Option(metavar="NAME", help="Print only this kernel's SPIR-V disassembly.")
    ] = None,
    target: TargetOption = None,
    precision: PrecisionOption = None,
    storage: StorageOption = "auto",
    shapes: ShapeOption = None,
    dump_ir: DumpOption = None,
) -> None:
    """Show a module's ports, needs, tensors and kernels."""
    module = Recipe(target, precision, storage, shapes, dump_ir).open(source, "vulkan", {})
    if kernel is None:
        reports.print_module(module)
        return
    kernels = {each.name: each for plan in module._handle.plans for each in plan.kernels}
    if kernel not in kernels:
        raise BadInputError(f"there is no kernel '{kernel}'\n  leave out --kernel to list them")
    print(kernels[kernel].disassemble().rstrip())


def _prepare(source: Path, recipe: Recipe, device: _device.Device, feeds: Arrays) -> Model:
    """A model is compiled for the device, and for the shapes of the inputs at hand."""
    shapes = {name: array.shape for name, array in feeds.items() if source.suffix != ".mlir"}
    return device.load(recipe.open(source, device.target, shapes))
