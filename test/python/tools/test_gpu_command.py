"""test/gpu/run.py, on whichever Vulkan device is at hand."""

import shutil
import sys
from pathlib import Path

from programs import ROOT, output_of, run

COMMAND = [sys.executable, ROOT / "test/gpu/run.py"]

CONFTEST = "def pytest_addoption(parser): parser.addoption('--full', action='store_true')"
FAULTS = """
import os, signal

def test_first(): pass
def test_crashing(): os.kill(os.getpid(), signal.SIGKILL)
def test_wrong(): assert 1 == 2
def test_last(): pass
"""


def test_it_runs_the_seeds_that_it_is_given() -> None:
    printed = output_of(*COMMAND, "--graphs=2", "--first-seed=5000", "--tests")
    assert "random graphs: 2 passed\n" in printed


def test_a_crash_is_reported_and_the_batch_goes_on(tmp_path: Path) -> None:
    copy = shutil.copytree(ROOT / "test/gpu", tmp_path / "test/gpu")
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_faults.py").write_text(FAULTS)
    result = run(sys.executable, copy / "run.py", "--graphs=0", "--tests", "test_faults.py")
    assert result.returncode == 1
    assert "CRASHED test_faults.py::test_crashing\nstatus -9" in result.stdout
    assert "FAILED test_faults.py::test_wrong" in result.stdout
    assert "operator tests: 2 passed, 1 crashed, 1 failed\n" in result.stdout


def test_what_the_time_limit_leaves_out_is_no_success() -> None:
    result = run(*COMMAND, "--graphs=250", "--time-limit=0", "--tests")
    assert result.returncode == 1
    assert "random graphs: 250 not run\n" in result.stdout
