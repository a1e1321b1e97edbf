"""Checks and times a phone, and writes a report with measured and modelled figures side by side.

python bench/adreno_report.py --device adb

It measures the constants of the model in docs/internals/adreno.md, checks the operators and the
networks against ONNX Runtime, and times the networks. The exit status is 1 if a check failed.
"""

import argparse
import importlib
import sys
from collections.abc import Iterator
from pathlib import Path

import oracle
import pumice
from adreno import compile_network, find_network
from adreno_model.costs import GPU, USUAL, milliseconds
from adreno_model.plan import UnmodelledError
from adreno_model.rates import Rates, measure_rates
from adreno_time import model_module
from networks import RANDOM

TESTS = Path(__file__).resolve().parents[1] / "test/python"
sys.path += [str(TESTS), str(TESTS / "operators")]

from graphs import Graph  # noqa: E402
from matching import assert_match  # noqa: E402

# The files of operator tests that have a list of plain graphs, by the ends of their names.
OPERATORS = [
    path.stem.removeprefix("test_")
    for path in sorted(TESTS.glob("operators/test_*.py"))
    if "\ndef test_matches(graph" in path.read_text()
]
NETWORKS = ["resnet50", "mobilenet_v2", "efficientnet_b0", "vit_b_16", "minilm"]
# By the type of the sums. The tuner also allows 5% for those in fp16.
TOLERANCE = {"fp32": oracle.TOLERANCE["fp16"], "fp16": 0.05}


def list_graphs(tests: str) -> dict[str, Graph]:
    """Returns the graphs with which a file's `test_matches` is parametrized, by their names."""
    marks = importlib.import_module(f"test_{tests}").test_matches.pytestmark
    (mark,) = (each for each in marks if "graph" in each.args[0])
    if "ids" in mark.kwargs:
        return dict(zip(mark.kwargs["ids"], mark.args[1], strict=True))
    return {case.id.removesuffix(f"-{case.values[1]}"): case.values[0] for case in mark.args[1]}


def table_row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def table_head(title: str, *headings: str) -> str:
    return f"\n## {title}\n\n{table_row(*headings)}\n{'|---' * len(headings)}|"


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


class Report:
    def __init__(self, device: pumice.Device, duration_s: float) -> None:
        self.device, self.duration_s = device, duration_s
        self.failures: list[str] = []

    def lines(self, operators: list[str], networks: list[str]) -> Iterator[str]:
        yield f"# Pumice on {self.device.name}"
        rates = measure_rates(self.device, self.duration_s)
        yield from self.describe_rates(rates)
        yield table_head("Operators", "Tests", "Checks", "Failed")
        yield from map(self.check_operators, operators)
        headings = "Error", "Host, ms", "Device, ms", "Modelled, ms", "With measured constants, ms"
        yield table_head("Networks", "Network", "Sums", *headings)
        for name in networks:
            yield from self.time_network(name, rates)
        yield "\n## Failures\n"
        yield from (f"- {each}" for each in self.failures or ["None."])
        yield f"\n## Target\n\n```json\n{self.device.target.to_json().strip()}\n```"

    @staticmethod
    def describe_rates(rates: Rates) -> Iterator[str]:
        peak = USUAL.lanes * USUAL.hertz
        yield table_head("Constants", "Constant", "Measured", f"In the model of `{GPU}`")
        for name, unit, measured, modelled in [
            ("fp32, G multiply-adds/s", 1e9, rates.fp32, peak),
            ("fp16, G multiply-adds/s", 1e9, rates.fp16, peak),
            ("int8, G multiply-adds/s", 1e9, rates.int8, 4 * peak),
            (
                "Fetches, G texels/s",
                1e9,
                rates.texels_per_second,
                USUAL.texels_per_clock * USUAL.hertz,
            ),
            ("Bandwidth, GB/s", 1e9, rates.bytes_per_second, USUAL.bytes_per_second),
            ("Dispatch, µs", 1e-6, rates.dispatch_seconds, USUAL.dispatch_seconds),
        ]:
            figure = "Not supported" if measured is None else f"{measured / unit:,.2f}"
            yield table_row(name, figure, f"{modelled / unit:,.2f}")

    def check_operators(self, tests: str) -> str:
        graphs = list_graphs(tests)
        before = len(self.failures)
        for name, graph in graphs.items():
            for precision in oracle.TOLERANCE:
                try:
                    module = pumice.compile(graph.model, self.device.target, precision=precision)
                    actual = self.device.load(module).run(graph.feeds)
                    assert_match(actual, graph.expected, precision)
                except (AssertionError, pumice.Error) as error:
                    self.failures.append(f"{tests}, {name}, {precision}: {first_line(error)}")
        return table_row(tests, len(graphs) * len(oracle.TOLERANCE), len(self.failures) - before)

    def time_network(self, name: str, rates: Rates) -> Iterator[str]:
        network = find_network(name)
        feeds = network.feeds()
        port, expected = next(iter(oracle.reference(network.onnx_file(), feeds).items()))
        for sums, tolerance in TOLERANCE.items():
            try:
                model = self.device.load(compile_network(name, self.device.target, sums))
                error = oracle.mismatch(model.run(feeds)[port], expected)
                times = model.benchmark(
                    feeds, warm_up_s=self.duration_s / 4, duration_s=self.duration_s
                )
            except pumice.Error as failure:
                self.failures.append(f"{name} with {sums} sums: {first_line(failure)}")
                continue
            if error > tolerance:
                self.failures.append(f"{name} with {sums} sums is off by {error:.2%}")
            measured = f"{error:.2%}", f"{times.host_ms:.3f}", f"{times.device_ms:.3f}"
            yield table_row(name, sums, *measured, *self.model_network(name, sums, rates))

    @staticmethod
    def model_network(name: str, sums: str, rates: Rates) -> list[str]:
        """The measurements are worth having even on a machine that cannot run Mesa."""
        try:
            costs = model_module(compile_network(name, GPU, sums))
        except (pumice.UnsupportedError, UnmodelledError) as error:
            return [first_line(error), ""]
        return [f"{milliseconds(costs, each):.3f}" for each in (USUAL, rates.to_constants())]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--device", default="adb")
    parser.add_argument("--output", "-o", type=Path, default=Path("phone-report.md"))
    parser.add_argument("--operators", nargs="*", choices=OPERATORS, default=OPERATORS)
    parser.add_argument("--networks", nargs="*", choices=RANDOM, default=NETWORKS)
    parser.add_argument("--duration", type=float, default=1, help="seconds for each timing")
    arguments = parser.parse_args()
    # Each line is written at once, so that a driver's crash leaves what came before it.
    with pumice.device(arguments.device) as device, arguments.output.open("w") as file:
        report = Report(device, arguments.duration)
        for line in report.lines(arguments.operators, arguments.networks):
            print(line, flush=True)
            print(line, file=file, flush=True)
    if report.failures:
        sys.exit(f"error: {len(report.failures)} checks failed\n  '{arguments.output}' lists them")


if __name__ == "__main__":
    try:
        main()
    except (pumice.Error, OSError) as error:
        sys.exit(f"error: {error}")
