"""The `inspect` command. Its docstring is its help."""

from typing import Annotated

from typer import Option

from .. import _device, _mesa
from .._errors import BadInputError
from .._statistics import take_statistics
from . import reports
from .options import Recipe, SourceArgument, with_groups


@with_groups
def inspect(
    source: SourceArgument,
    recipe: Recipe,
    stats: Annotated[
        bool,
        Option("--stats", help="Show each kernel's registers, waves, spills and instructions."),
    ] = False,
    gpu: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"For --stats, ask Mesa's compiler, with no device: {', '.join(_mesa.GPUS)}.",
        ),
    ] = None,
    device: Annotated[
        str | None,
        Option(
            "--device",
            "-d",
            metavar="SPEC",
            help="For --stats, whose driver to ask. By default, that of this machine's best GPU.",
        ),
    ] = None,
) -> None:
    """Show a module's ports, metadata, needs, tensors and kernels."""
    if gpu is not None and device is not None:
        raise BadInputError("--gpu stands in for a device\n  give either --gpu or --device")
    if gpu is not None:
        module = recipe.open(source, _mesa.target_of(gpu), {})
        reports.print_statistics(_mesa.take_statistics(module, gpu))
    elif stats or device is not None:
        with _device.device(device or "vulkan") as opened:
            module = recipe.open(source, opened.target, {})
            reports.print_statistics(take_statistics(module, opened))
    else:
        reports.print_module(recipe.open(source, "vulkan", {}))
