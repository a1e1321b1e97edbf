"""The examples and the benchmark, run as scripts."""

import json
import sys
from pathlib import Path

from programs import ROOT, output_of


def test_the_demo_sees_a_cat() -> None:
    printed = output_of(sys.executable, ROOT / "examples" / "classify.py")
    best_label = printed.split("The photo shows:\n")[1].splitlines()[0]
    assert " cat" in best_label
    assert "This is lavapipe" in printed
    assert "The slowest kernels" in printed


def test_the_benchmark_checks_and_times_both_engines(tmp_path: Path) -> None:
    options = ["--models", "resnet18", "--quick", "--json", tmp_path / "times.json"]
    printed = output_of(sys.executable, ROOT / "bench" / "compare.py", *options)
    for engine in ["Pumice native", "Pumice portable", "PyTorch CPU eager"]:
        assert engine in printed
    result = json.loads((tmp_path / "times.json").read_text())["networks"]["resnet18"]
    assert len(result["checks"]) == len(result["pumice"]) == 2


def test_the_hand_written_kernel_is_right_and_timed() -> None:
    printed = output_of(sys.executable, ROOT / "examples" / "blend.py")
    assert "matches NumPy" in printed
    assert "blend" in printed
