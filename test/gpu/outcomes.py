"""A pytest plugin for run.py. It writes each outcome at once, since the next test may crash."""

import json
import os
from pathlib import Path

import pytest


def pytest_runtest_logreport(report: pytest.TestReport) -> None:
    if report.when == "call" or not report.passed:
        details = "" if report.passed else f"{report.longreprtext}\n{report.capstdout}"
        outcome = {"test": report.nodeid, "verdict": report.outcome, "details": details}
        with Path(os.environ["PUMICE_OUTCOMES"]).open("a") as file:
            print(json.dumps(outcome), file=file)
