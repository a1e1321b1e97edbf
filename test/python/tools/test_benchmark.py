"""bench/compare.py: a small run, its tables, and its processes. No time is asserted."""

import os
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from comparison.cases import CASES
from comparison.module_cases import HELD_OUT, LAYERS, WIDE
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


@pytest.mark.full
def test_it_checks_and_profiles_a_single_layer(tmp_path: Path) -> None:
    options = ["--cases", "instance_norm_64", "--profile", "--out", tmp_path]
    printed = output_of(sys.executable, ROOT / "bench" / "compare.py", *options)
    assert "| 1500 GB/s + 10 µs | 12.8 |" in printed
    results = Results.load(tmp_path / "results.json")
    assert 0 < results.get("instance_norm_64", "native", "error") < 0.01
    assert "around_instance_norm_64, native" in (tmp_path / "profiles.txt").read_text()


def test_a_layer_holds_if_it_is_right_and_within_its_goal() -> None:
    rows = [Result(case, "cuda-graph", host_ms=0.1) for case in ("stft", "conv3d", "gru")]
    rows += [Result("stft", "native", host_ms=0.16), Result("conv3d", "native", host_ms=0.16)]
    rows += [Result("gru", "native", host_ms=0.1, failure="its output is off")]
    rows += [Result("group_norm_64", "native", device_ms=0.032)]
    rows += [Result("around_group_norm_64", "native", device_ms=0.02)]
    tables = tabulate(Results(rows))
    assert "| 160.0 | 100.0 | 1.60 |  | 1.5 x + 20 µs | 170.0 | yes |" in tables
    assert "| 160.0 | 100.0 | 1.60 |  | 1.3 x + 20 µs | 150.0 | no |" in tables
    assert "|  | 100.0 |  |  | 4 x |  | no |" in tables
    assert "| 12.0 |  |  | 437 GB/s | 1500 GB/s + 10 µs | 13.5 | yes |" in tables


def test_the_held_out_networks_never_change() -> None:
    assert " ".join(case.name for case in HELD_OUT) == (
        "densenet121 dinov2_s unet csp_detector hifigan t5_encoder modernbert diffusion_unet crnn"
    )


def test_every_module_has_a_recipe() -> None:
    from comparison.modules import RECIPES

    assert {case.recipe for case in LAYERS + WIDE + HELD_OUT} == set(RECIPES)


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
