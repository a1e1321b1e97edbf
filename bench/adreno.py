"""Guards seven networks in fp16 against regressions on phones. Its times are modelled.

docs/internals/adreno.md gives the method. The exit status is 1 if a figure is worse than in
adreno.json.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.table import Table

import pumice
from adreno_model.costs import GPU, SETTINGS, find_costs, milliseconds
from adreno_model.machine_code import compile_kernels
from adreno_model.plan import Plan, UnmodelledError
from networks import RANDOM, Network
from pumice import _mesa, _native
from zoo import Export

NAVI31 = Path(__file__).resolve().parents[1] / "test/python/profiles/navi31.json"
RECORD = Path(__file__).with_suffix(".json")

NETWORKS = ["resnet50", "mobilenet_v2", "efficientnet_b0", "deeplab_v3", "ssdlite", "vit", "minilm"]
# These are compiled with both kinds of sums. The 660 has the fewest registers.
COUNTED = ["adreno-660", GPU]

HIGHER_IS_BETTER = {"waves", "textures"}
# A figure is worse once it is off by more than this part of the recorded one.
MARGIN = 0.01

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


@contextmanager
def plan_of(module: pumice.Module) -> Iterator[Plan]:
    with tempfile.TemporaryDirectory() as folder:
        module.save(Path(folder, "module.pumice"))
        yield Plan(Path(folder, "module.pumice"))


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


def measure(module: pumice.Module, gpu: str) -> Figures:
    """Raises an error unless Mesa compiles every kernel."""
    with plan_of(module) as plan:
        statistics = compile_kernels(plan, gpu)
        costs = find_costs(plan) if gpu == GPU else []
    figures: Figures = {"kernels": len(statistics)}
    figures["spills"] = sum(each.summary["Spills"] for each in statistics)
    if gpu.startswith("adreno"):
        figures["waves"] = min(each.summary["Waves"] for each in statistics)
    if gpu == GPU:
        figures |= {name: round(milliseconds(costs, each), 3) for name, each in SETTINGS.items()}
        figures |= summarize_tensors(module._handle.plans[0])
    return figures


def measure_network(name: str, gpus: list[str]) -> dict[str, Figures]:
    """By the network, the GPU and the type of the sums."""
    return {
        f"{name} {gpu} {sums}": measure(compile_network(name, target_for(gpu), sums), gpu)
        for gpu in gpus
        for sums in (["fp32", "fp16"] if gpu in COUNTED else ["fp32"])
    }


def find_regressions(results: dict[str, Figures], recorded: dict[str, Figures]) -> list[str]:
    def is_worse(figure: str, now: float, before: float) -> bool:
        loss = before - now if figure in HIGHER_IS_BETTER else now - before
        return loss > MARGIN * before

    def describe(case: str, figure: str, now: float) -> str:
        if figure not in recorded.get(case, {}):
            return f"{case}: '{figure}' is not recorded"
        before = recorded[case][figure]
        return f"{case}: {figure} went from {before} to {now}" * is_worse(figure, now, before)

    messages = (
        describe(case, figure, now)
        for case, figures in results.items()
        for figure, now in figures.items()
        if figure != "kernels"
    )
    return list(filter(None, messages))


def read_record() -> dict[str, Figures]:
    return json.loads(RECORD.read_text())


def write_record(results: dict[str, Figures]) -> None:
    lines = [f'  "{case}": {json.dumps(figures)}' for case, figures in sorted(results.items())]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def print_table(headings: list[str], rows: list[list[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=160, highlight=False).print(table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--gpus", nargs="+", choices=_mesa.GPUS, default=list(_mesa.GPUS))
    parser.add_argument("--record", action="store_true", help="write the figures to adreno.json")
    arguments = parser.parse_args()

    results: dict[str, Figures] = {}
    for name in arguments.networks:
        results |= measure_network(name, arguments.gpus)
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
    except (pumice.Error, UnmodelledError) as error:
        sys.exit(f"error: {error}")
