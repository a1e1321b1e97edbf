"""The examples, run as scripts."""

import sys

from programs import ROOT, output_of


def test_the_demo_sees_a_cat() -> None:
    printed = output_of(sys.executable, ROOT / "examples" / "classify.py")
    best_label = printed.split("The photo shows:\n")[1].splitlines()[0]
    assert " cat" in best_label
    assert "This is lavapipe" in printed
    assert "The slowest kernels" in printed


def test_the_hand_written_kernel_is_right_and_timed() -> None:
    printed = output_of(sys.executable, ROOT / "examples" / "blend.py")
    assert "matches NumPy" in printed
    assert "blend" in printed
