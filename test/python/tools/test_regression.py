"""bench/regression.py and compile_time.py: small runs, and verdicts. No time is asserted."""

import sys
from pathlib import Path

import pytest

import pumice
from programs import ROOT, output_of
from regression import Readings, report
from regression_worker import Case


@pytest.mark.full
def test_it_times_two_packages() -> None:
    package = Path(pumice.__file__).parents[1]
    options = ["--models", "tiny", "llama-small", "--targets", "vulkan"]
    options += ["--passes", "1", "--rounds", "1", "--limit", "inf"]
    printed = output_of(sys.executable, ROOT / "bench/regression.py", package, package, *options)
    for title in "tiny vulkan", "llama-small vulkan prompt", "llama-small vulkan token":
        assert f"| {title} | " in printed
    assert "Changed kernel" not in printed


@pytest.mark.full
def test_it_times_the_compilers_of_two_packages() -> None:
    package = Path(pumice.__file__).parents[1]
    options = ["--models", "tiny", "--rounds", "1", "--limit", "inf"]
    printed = output_of(sys.executable, ROOT / "bench/compile_time.py", package, package, *options)
    [row] = (line for line in printed.splitlines() if line.startswith("| tiny | "))
    assert len([float(cell) for cell in row.strip("| ").split(" | ")[1:]]) == 6


def test_the_median_ratio_of_the_rounds_decides(capsys: pytest.CaptureFixture[str]) -> None:
    # Each round has the old and the new times. The clocks drop in one, and an outlier hits another.
    rounds = [((100, 200), (101, 210)), ((300, 600), (303, 630)), ((100, 200), (900, 210))]
    kernels = {"gains": [(10, 5)], "loses": [(10, 20)]}
    readings = {(Case("minilm", "native"), ""): Readings(rounds, kernels, mismatch=0.5)}
    assert report(readings, kernels=1, limit=3) == [
        "minilm native takes 5.0% longer in run()",
        "minilm native gives outputs that are 50.0% apart",
    ]
    printed = capsys.readouterr().out
    assert "| minilm native | loses | 10.0 | 20.0 | 2.000 |" in printed
    assert "gains" not in printed
