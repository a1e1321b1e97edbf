"""bench/compare.py: a small run, its tables, and its processes. No time is asserted."""

import os
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from comparison.cases import CASES
from comparison.results import Result, Results
from comparison.tables import tabulate
from comparison.workers import Job, Wave
from programs import ROOT, output_of


def test_it_checks_and_times_a_network(tmp_path: Path) -> None:
    options = ["--cases", "tiny", "--engines", "native", "eager", "--out", tmp_path]
    printed = output_of(sys.executable, ROOT / "bench" / "compare.py", *options)
    assert "|  | Untuned | PyTorch eager |" in printed
    ours, theirs = Results.load(tmp_path / "results.json").rows
    assert 0 < ours.error < 0.01
    assert 0 < theirs.error < 0.01
    assert f"| Tiny | {ours.host_ms:.3f} | {theirs.host_ms:.3f} |" in printed
    chart = ElementTree.parse(tmp_path / "chart.svg").getroot()
    assert f"{ours.round_trip_ms:.3g}" in chart.itertext()


def test_means_are_geometric_and_leave_wrong_results_out() -> None:
    rows = [Result(case, "torch.compile", host_ms=2) for case in ("resnet18", "resnet50", "minilm")]
    rows += [Result("resnet18", "tuned", host_ms=1), Result("resnet50", "tuned", host_ms=16)]
    rows += [Result("minilm", "tuned", host_ms=1), Result("4096x4096x4096", "native", device_ms=1)]
    rows[-2].check(error=0.5, tolerance=0.01)
    tables = tabulate(Results(rows))
    assert "| Geometric mean |  |  | 2.00 (of 2) |" in tables
    assert "- minilm, tuned: its output is off by 5.0e-01" in tables
    assert "| 4096 x 4096 x 4096 | 1000.0 | 137 |" in tables


def prepare(case, result, worker):
    """An engine that does what its name says."""
    worker.take_device()

    def misbehave(stage):
        if result.engine == f"crashes in {stage}":
            os._exit(7)
        if result.engine == f"raises in {stage}":
            raise ValueError("no")
        if result.engine == f"hangs in {stage}":
            time.sleep(1000)
        result.host_ms = 1

    misbehave("preparing")
    return lambda: misbehave("timing")


@pytest.mark.parametrize(
    ("timeout_s", "failures"),
    [
        (120, {"crashes in preparing": "it crashed (7)", "raises in timing": "ValueError: no"}),
        pytest.param(
            20,
            {"hangs in preparing": "it hung for 20 s", "crashes in timing": "it crashed (7)"},
            marks=pytest.mark.full,
        ),
    ],
)
def test_a_failing_engine_loses_nothing_else(tmp_path: Path, timeout_s, failures) -> None:
    results = []
    jobs = [Job(__name__, [CASES["tiny"]], [engine]) for engine in [*failures, "works"]]
    Wave(results.append, tmp_path / "log.txt", timeout_s).run(jobs)
    assert {each.engine: each.failure for each in results} == failures | {"works": ""}
    assert results[-1].host_ms == 1
