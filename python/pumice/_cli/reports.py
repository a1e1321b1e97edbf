"""What the commands print."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from .. import _native
from .._android.adb import Phone
from .._arrays import Arrays
from .._errors import printable
from .._measurements import Benchmark
from .._module import Module, Port
from .._statistics import KernelStatistics

# Names come from models, so nothing in a string may be read as markup.
_console = Console(markup=False, emoji=False, highlight=False)


def print_devices(devices: Iterable[_native.DeviceInfo], phones: Iterable[Phone]) -> None:
    rows = [(d.spec, "CPU" if d.is_software else "GPU", d.target.name) for d in devices]
    rows += [(f"adb:{p.serial}", "Android", p.model if p.is_ready else p.state) for p in phones]
    _print_table(["Device", "Runs on", "Name"], rows)


def print_outputs(outputs: Arrays) -> None:
    for name, array in outputs.items():
        print(f"{printable(name)}: {Port(array.shape, array.dtype)}")
        print(np.array2string(array, threshold=64, precision=5))


def print_benchmark(device_name: str, benchmark: Benchmark) -> None:
    print(
        f"{printable(device_name)}: median of {len(benchmark.samples)} runs, inputs on the device"
    )
    print(f"  host    {benchmark.host_ms:.3f} ms")
    if benchmark._clock == "device":
        print(f"  device  {benchmark.device_ms:.3f} ms")


def summarize(plan: _native.Plan) -> str:
    weights = sum(tensor.size for tensor in plan.tensors if tensor.is_weight)
    target = repr(plan.needs.name)
    if plan.needs.name == "vulkan" and json.loads(plan.needs.to_json())["family"] == "Desktop":
        target += " on a desktop GPU"  # The portable target has two plans.
    return (
        f"{len(plan.dispatches)} dispatches of {len(plan.kernels)} kernels, "
        f"{decimal(weights)} of weights, for {target}"
    )


def print_module(module: Module) -> None:
    entries = module.entries
    for number, (entry, (inputs, outputs)) in enumerate(entries.items()):
        if len(entries) > 1:
            print("\n" * (number > 0) + f"Entry point {printable(entry)}")
        ports = [("input", name, port) for name, port in inputs.items()]
        ports += [("output", name, port) for name, port in outputs.items()]
        _print_table(["Port", "Name", "Type"], ports)
    if metadata := module.metadata:
        print()
        _print_table(["Metadata", ""], [(key, _shorten(text)) for key, text in metadata.items()])
    for plan in module._handle.plans:
        print(f"\n{summarize(plan)}")
        for print_part in (_print_needs, _print_tensors, _print_kernels):
            print()
            print_part(plan)


def _shorten(text: str, most: int = 60) -> str:
    return text if len(text) <= most else f"{text[:most]}... ({len(text):,} characters)"


def _print_needs(plan: _native.Plan) -> None:
    needs = json.loads(plan.needs.to_json())
    needs |= needs.pop("limits", {})
    needs["features"] = ", ".join(needs.get("features", []))
    needs["matrix_shapes"] = ", ".join(
        "{m}x{n}x{k} of {operand} into {accumulator}".format_map(shape)
        for shape in needs.get("matrix_shapes", [])
    )
    labels = ("format", "name", "family")
    rows = [(key, value) for key, value in needs.items() if value and key not in labels]
    _print_table(["Needs", ""], rows)


def _print_tensors(plan: _native.Plan) -> None:
    sizes = defaultdict(list)
    states = set(plan.states.values())
    for index, tensor in enumerate(plan.tensors):
        if tensor.is_weight or index in states:
            sizes["weights" if tensor.is_weight else "state", tensor.scope].append(tensor.size)
    rows = [(*kind, len(group), decimal(sum(group))) for kind, group in sorted(sizes.items())]
    others = [t for i, t in enumerate(plan.tensors) if t.size and not (t.is_weight or i in states)]
    scopes = ", ".join(sorted({tensor.scope for tensor in others}))
    rows.insert(0, ("arena", scopes, len(others), f"about {decimal(plan.arena_estimate)}"))
    _print_table(["Tensors", "Scope", "Count", "Size"], rows)


def _print_kernels(plan: _native.Plan) -> None:
    uses = Counter(dispatch.kernel for dispatch in plan.dispatches)
    rows = [
        (kernel.name, uses[index], kernel.workgroup_size, decimal(len(kernel.spirv)))
        for index, kernel in enumerate(plan.kernels)
    ]
    _print_table(["Kernel", "Dispatches", "Workgroup", "SPIR-V"], rows)


def print_statistics(statistics: list[KernelStatistics]) -> None:
    """A driver whose names for them are not known shows all its figures."""
    shown = [each.summary or each.figures for each in statistics]
    headings = list(dict.fromkeys(heading for figures in shown for heading in figures))
    rows = [
        [each.kernel, *(figures.get(heading, "") for heading in headings)]
        for each, figures in zip(statistics, shown, strict=True)
    ]
    _print_table(["Kernel", *headings], rows)


def _print_table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console.print(table)
