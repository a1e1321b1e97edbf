"""The `inspect` command. Its docstring is its help."""

from typing import Annotated, TypeVar

from typer import Option

from .. import _mesa
from .._errors import BadInputError
from .._statistics import KernelStatistics
from . import reports
from .options import Recipe, SourceArgument, with_groups

_Value = TypeVar("_Value")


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
) -> None:
    """Show a module's ports, needs, tensors and kernels."""
    if gpu is not None:
        module = recipe.open(source, gpu, {})
        statistics = _mesa.take_statistics(module, gpu, listings=kernel is not None)
        if kernel is None:
            _print_summaries(statistics)
        else:
            _print_details(_choose(kernel, {each.kernel: each for each in statistics}))
        return
    module = recipe.open(source, "vulkan", {})
    if kernel is None:
        reports.print_module(module)
        return
    kernels = {each.name: each for plan in module._handle.plans for each in plan.kernels}
    print(_choose(kernel, kernels).disassemble().rstrip())


def _choose(name: str, kernels: dict[str, _Value]) -> _Value:
    if name not in kernels:
        raise BadInputError(f"there is no kernel '{name}'\n  leave out --kernel to list them")
    return kernels[name]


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
