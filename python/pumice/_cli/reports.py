"""What the commands print."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console
from rich.filesize import decimal
from rich.table import Column, Table

from .. import _native
from .._android.adb import Phone
from .._measurements import Benchmark, Profile
from .._module import Module, Port
from .._reports import printable, tabulate

# Names come from models, so nothing in a string may be read as markup.
_console = Console(markup=False, emoji=False, highlight=False)


def print_devices(devices: Iterable[_native.DeviceInfo], phones: Iterable[Phone]) -> None:
    rows = [(d.spec, "CPU" if d.is_software else "GPU", d.target.name) for d in devices]
    rows += [(f"adb:{p.serial}", "Android", p.model if p.is_ready else p.state) for p in phones]
    print_table(["Device", "Runs on", "Name"], rows)


def print_outputs(outputs: Mapping[str, NDArray[Any]]) -> None:
    for name, array in outputs.items():
        print(f"{printable(name)}: {Port(array.shape, array.dtype)}")
        print(np.array2string(array, threshold=64, precision=5))


def print_benchmark(device_name: str, benchmark: Benchmark) -> None:
    print(f"{device_name}: median of {len(benchmark.samples)} runs, inputs on the device")
    print(f"  host    {benchmark.host_ms:.3f} ms")
    if benchmark.clock == "device":
        print(f"  device  {benchmark.device_ms:.3f} ms")


def print_profile(profile: Profile, top: int | None) -> None:
    """All rows in their order, or the `top` slowest."""
    slowest = sorted(profile.rows, key=lambda row: row.device_us, reverse=True)[:top]
    print(f"\n{tabulate(profile, slowest if top else profile.rows)}")


def summarize(plan: _native.Plan) -> str:
    weights = sum(tensor.size for tensor in plan.tensors if tensor.is_weight)
    return (
        f"{len(plan.dispatches)} dispatches of {len(plan.kernels)} kernels, "
        f"{decimal(weights)} of weights, for '{plan.needs.name}'"
    )


def print_module(module: Module) -> None:
    ports = [("input", name, port) for name, port in module.inputs.items()]
    ports += [("output", name, port) for name, port in module.outputs.items()]
    print_table(["Port", "Name", "Type"], ports)
    for plan in module._handle.plans:
        print(f"\n{summarize(plan)}")
        for print_part in (_print_needs, _print_tensors, _print_kernels):
            print()
            print_part(plan)


def _print_needs(plan: _native.Plan) -> None:
    needs = json.loads(plan.needs.to_json())
    needs |= needs.pop("limits", {})
    needs["features"] = ", ".join(needs.get("features", []))
    needs["matrix_shapes"] = ", ".join(
        "{m}x{n}x{k} of {operand} into {accumulator}".format_map(shape)
        for shape in needs.get("matrix_shapes", [])
    )
    rows = [(key, value) for key, value in needs.items() if value and key not in ("name", "family")]
    print_table(["Needs", ""], rows)


def _print_tensors(plan: _native.Plan) -> None:
    sizes = defaultdict(list)
    for tensor in plan.tensors:
        sizes["weights" if tensor.is_weight else "activations", tensor.scope].append(tensor.size)
    rows = [(*kind, len(group), decimal(sum(group))) for kind, group in sorted(sizes.items())]
    print_table(["Tensors", "Scope", "Count", "Size"], rows)


def _print_kernels(plan: _native.Plan) -> None:
    uses = Counter(dispatch.kernel for dispatch in plan.dispatches)
    rows = [
        (kernel.name, uses[index], kernel.workgroup_size, decimal(len(kernel.spirv)))
        for index, kernel in enumerate(plan.kernels)
    ]
    print_table(["Kernel", "Dispatches", "Workgroup", "SPIR-V"], rows)


def print_table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    table = Table(
        *(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False
    )
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    _console.print(table)
