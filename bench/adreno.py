"""Figures of the machine code that Mesa makes of seven networks in fp16. They are not timings.

docs/internals/adreno.md gives the method. The exit status is 1 if a figure is worse than in
adreno.json.
"""

import argparse
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.table import Table

import oracle
import pumice
from machine_code import read_assembly, read_spirv
from networks import RANDOM, Network
from pumice import _mesa, _native
from zoo import Export

NAVI31 = Path(__file__).resolve().parents[1] / "test/python/profiles/navi31.json"
RECORD = Path(__file__).with_suffix(".json")

NETWORKS = ["resnet50", "mobilenet_v2", "efficientnet_b0", "deeplab_v3", "ssdlite", "vit", "minilm"]
# On these, loops are counted, with both kinds of sums.
COUNTED = ["adreno-660", "adreno-750"]
# An Adreno issues each instruction for at least this many threads.
WAVE = 64

HIGHER_IS_BETTER = {"waves", "share", "textures"}
# A figure is worse once it is off by more than this part of the recorded one.
MARGIN = 0.01

# By the type of the sums. The tuner also allows 5% for those in fp16.
TOLERANCE = {"fp32": oracle.TOLERANCE["fp16"], "fp16": 0.05}

Figures = dict[str, float]


def find_network(name: str) -> Network | Export:
    return RANDOM.get(name) or Export(name, dynamo=False)


def compile_network(name: str, target: str | pumice.Target, sums: str = "fp32") -> pumice.Module:
    network = find_network(name)
    shapes = {port: array.shape for port, array in network.feeds().items()}
    return pumice.compile(
        network.onnx_file(), target, precision="fp16", accumulate=sums, shapes=shapes
    )


def target_for(gpu: str) -> str | pumice.Target:
    if gpu == "navi31":
        return pumice.Target.from_json(NAVI31.read_text())
    return gpu


@dataclass(frozen=True)
class MainLoop:
    """That of one dispatch of a convolution or a matrix product."""

    kernel: str
    work: float
    """The multiply-adds that the model asks for."""
    density: float
    """The share of the issue slots that multiply-adds fill."""
    real: float
    """The share of those that are not for padding."""
    fetches: float
    """For each real multiply-add."""
    divisions: int

    @property
    def share(self) -> float:
        return self.density * self.real


def find_main_loops(plan: _native.Plan, assemblies: list[str]) -> Iterator[MainLoop]:
    for dispatch, operations in zip(plan.dispatches, plan.operations, strict=True):
        kernel = plan.kernels[dispatch.kernel]
        if not any(word in kernel.name for word in ("conv", "depthwise", "matmul")):
            continue
        source = read_spirv(kernel.disassemble())
        nest = source.main_nest
        issued = read_assembly(assemblies[dispatch.kernel], [loop.trips for loop in nest])
        threads = dispatch.groups * math.ceil(kernel.workgroup_size / WAVE) * WAVE
        work = operations / 2
        # The assembly also multiplies to find coordinates.
        products = min(issued.multiply_adds, (nest or [source])[0].all_multiplies)
        real = min(1.0, work / (threads * source.all_multiplies))
        yield MainLoop(
            kernel.name,
            work,
            density=products / issued.slots,
            real=real,
            fetches=issued.fetches / (products * real),
            divisions=sum(loop.divisions for loop in nest),
        )


def summarize_loops(loops: list[MainLoop]) -> Figures:
    def mean(figure: str, among: list[MainLoop]) -> float:
        total = sum(loop.work for loop in among)
        return round(sum(getattr(loop, figure) * loop.work for loop in among) / total, 4)

    dense = [loop for loop in loops if "depthwise" not in loop.kernel]
    depthwise = [loop for loop in loops if "depthwise" in loop.kernel]
    return {
        "share": mean("share", dense),
        "divisions": sum(loop.divisions for loop in dense),
        "fetches": mean("fetches", dense),
    } | ({"depthwise fetches": mean("fetches", depthwise)} if depthwise else {})


def summarize_tensors(plan: _native.Plan) -> Figures:
    """A copy only moves elements. Those that read an input or write an output are not counted."""
    ports = {port.tensor for port in (*plan.entries[0].inputs, *plan.entries[0].outputs)}
    copies = [
        dispatch
        for dispatch in plan.dispatches
        if plan.kernels[dispatch.kernel].name.startswith("copy")
        and ports.isdisjoint(dispatch.tensors)
    ]
    inner = [t for at, t in enumerate(plan.tensors) if not t.is_weight and at not in ports]
    textures = sum(tensor.size for tensor in inner if tensor.scope != "global")
    return {"copies": len(copies), "textures": round(textures / sum(t.size for t in inner), 4)}


def measure(module: pumice.Module, gpu: str, show_loops: bool = False) -> Figures:
    """Raises an error unless Mesa compiles every kernel."""
    (plan,) = module._handle.plans
    statistics = _mesa.take_statistics(module, gpu, listings=gpu in COUNTED)
    figures: Figures = {"kernels": len(statistics)}
    figures["spills"] = sum(each.summary["Spills"] for each in statistics)
    if gpu.startswith("adreno"):
        figures["waves"] = min(each.summary["Waves"] for each in statistics)
    if gpu in COUNTED:
        loops = list(find_main_loops(plan, [each.assembly for each in statistics]))
        figures |= summarize_loops(loops) | summarize_tensors(plan)
        if show_loops:
            print_loops(loops)
    return figures


def measure_network(name: str, gpus: list[str], show_loops: bool = False) -> dict[str, Figures]:
    """By the network, the GPU and the type of the sums."""
    return {
        f"{name} {gpu} {sums}": measure(
            compile_network(name, target_for(gpu), sums), gpu, show_loops
        )
        for gpu in gpus
        for sums in (["fp32", "fp16"] if gpu in COUNTED else ["fp32"])
    }


def find_regressions(results: dict[str, Figures], recorded: dict[str, Figures]) -> list[str]:
    def is_worse(figure: str, now: float, before: float) -> bool:
        loss = before - now if figure in HIGHER_IS_BETTER else now - before
        return loss > MARGIN * before

    return [f"{case}: nothing is recorded" for case in results if case not in recorded] + [
        f"{case}: {figure} went from {before} to {figures[figure]}"
        for case, figures in results.items()
        for figure, before in recorded.get(case, {}).items()
        if figure != "kernels" and is_worse(figure, figures[figure], before)
    ]


def read_record() -> dict[str, Figures]:
    return json.loads(RECORD.read_text())


def write_record(results: dict[str, Figures]) -> None:
    lines = [f'  "{case}": {json.dumps(figures)}' for case, figures in sorted(results.items())]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def print_table(headings: list[str], rows: list[list[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=140, highlight=False).print(table)


def print_loops(loops: list[MainLoop]) -> None:
    headings = ["kernel", "work", "share", "density", "real", "fetches", "divisions"]
    total = sum(loop.work for loop in loops)
    rows = [[x.kernel, x.work / total, *(getattr(x, h) for h in headings[2:])] for x in loops]
    print_table(headings, rows)


def print_times(spec: str, names: list[str]) -> None:
    """Also checks each first output against ONNX Runtime, and exits with status 1 if one is off."""
    wrong = []
    rows: list[list[object]] = []
    with pumice.device(spec) as device:
        for name in names:
            network = find_network(name)
            feeds = network.feeds()
            port, expected = next(iter(oracle.reference(network.onnx_file(), feeds).items()))
            for sums in ("fp32", "fp16"):
                model = device.load(compile_network(name, device.target, sums))
                error = oracle.mismatch(model.run(feeds)[port], expected)
                if error > TOLERANCE[sums]:
                    wrong.append(f"{name} with {sums} sums is off by {error:.2%}")
                times = model.benchmark(feeds)
                rows.append([name, sums, times.host_ms, times.device_ms, f"{error:.2%}"])
        print(device.name)
    print_table(["network", "sums", "host, ms", "device, ms", "error"], rows)
    if wrong:
        sys.exit("\n".join(wrong))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--gpus", nargs="+", choices=_mesa.GPUS, default=list(_mesa.GPUS))
    parser.add_argument("--loops", action="store_true", help="also show each dispatch's main loop")
    parser.add_argument("--record", action="store_true", help="write the figures to adreno.json")
    parser.add_argument("--device", help="time the networks there instead, such as on adb")
    arguments = parser.parse_args()
    if arguments.device:
        print_times(arguments.device, arguments.networks)
        return

    results: dict[str, Figures] = {}
    for name in arguments.networks:
        results |= measure_network(name, arguments.gpus, arguments.loops)
    headings = list(dict.fromkeys(figure for figures in results.values() for figure in figures))
    rows = [[*case.split(), *(each.get(h, "") for h in headings)] for case, each in results.items()]
    print_table(["network", "GPU", "sums", *headings], rows)

    if arguments.record:
        write_record(read_record() | results)
    elif regressions := find_regressions(results, read_record()):
        sys.exit("\n".join(regressions))


if __name__ == "__main__":
    try:
        main()
    except pumice.Error as error:
        sys.exit(f"error: {error}")
