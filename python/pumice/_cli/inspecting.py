"""The `inspect` command. Its docstring is its help."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .. import _device, _mesa
from .._errors import BadInputError
from .._module import Module
from .._statistics import KernelStatistics, take_statistics
from . import reports
from .options import Recipe, SourceArgument, with_groups


@with_groups
def inspect(
    source: SourceArgument,
    recipe: Recipe,
    kernel: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="Print only this kernel: its SPIR-V, or with --stats all that the driver says "
            "of it, and its assembly.",
        ),
    ] = None,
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
    """Show a module's ports, needs, tensors and kernels."""
    if gpu is not None and device is not None:
        raise BadInputError("--gpu stands in for a device\n  give either --gpu or --device")
    if stats or gpu is not None or device is not None:
        statistics = _take_statistics(source, recipe, kernel or "", gpu, device or "vulkan")
        if kernel:
            _print_details(statistics[0])
        else:
            _print_summaries(statistics)
    elif kernel is None:
        reports.print_module(recipe.open(source, "vulkan", {}))
    else:
        _print_spirv(recipe.open(source, "vulkan", {}), kernel)


def _take_statistics(
    source: Path, recipe: Recipe, kernel: str, gpu: str | None, device: str
) -> list[KernelStatistics]:
    if gpu is None:
        with _device.device(device) as opened:
            module = recipe.open(source, opened.target, {})
            return take_statistics(module, opened, kernel, listings=bool(kernel))
    module = recipe.open(source, _mesa.target_of(gpu), {})
    return _mesa.take_statistics(module, gpu, kernel, listings=bool(kernel))


def _print_spirv(module: Module, name: str) -> None:
    """Where several plans have such a kernel, the first's."""
    kernels = [each for plan in module._handle.plans for each in plan.kernels if each.name == name]
    if not kernels:
        raise BadInputError(f"there is no kernel '{name}'\n  leave out --kernel to list them")
    print(kernels[0].disassemble().rstrip())


def _print_summaries(statistics: list[KernelStatistics]) -> None:
    """A driver whose names for them are not known shows all its figures."""
    shown = [each.summary or each.figures for each in statistics]
    headings = list(dict.fromkeys(heading for figures in shown for heading in figures))
    rows = [
        [each.kernel, *(figures.get(heading, "") for heading in headings)]
        for each, figures in zip(statistics, shown, strict=True)
    ]
    reports.print_table(["Kernel", *headings], rows)


def _print_details(statistics: KernelStatistics) -> None:
    reports.print_table([statistics.kernel, ""], statistics.figures.items())
    print(f"\n{statistics.assembly}".rstrip())
