"""Runs programs as a user would."""

import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PUMICE = [sys.executable, "-m", "pumice"]

Result = subprocess.CompletedProcess[str]


def run(*command: str | Path) -> Result:
    return subprocess.run(command, capture_output=True, text=True)


def run_python(source: str) -> Result:
    return run(sys.executable, "-c", textwrap.dedent(source))


def output_of(*command: str | Path) -> str:
    """Runs a command, asserts that it succeeds, and returns its standard output."""
    result = run(*command)
    assert result.returncode == 0, result.stderr
    return result.stdout
