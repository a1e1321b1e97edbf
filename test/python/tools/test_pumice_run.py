"""`pumice-run`, on modules that Python compiled."""

from pathlib import Path

import numpy as np
import pytest

import pumice
from graphs import Graph
from matching import assert_match
from programs import output_of, run

pytestmark = pytest.mark.usefixtures("folder")


def test_outputs_match(classifier: Graph) -> None:
    inputs = ["-i", "image=image.npy", "-i", "bias=bias.npy"]
    output_of("pumice-run", "classifier.pumice", *inputs, "-o", "results")
    outputs = {name: np.load(f"results/{name}.npy") for name in classifier.expected}
    assert_match(outputs, classifier.expected)


def test_a_profile_names_every_kernel(module: pumice.Module) -> None:
    printed = output_of("pumice-run", "classifier.pumice", "--bench", "--profile")
    assert all(kernel.name in printed for kernel in module.kernels)


def test_a_truncated_module_is_refused() -> None:
    Path("short.pumice").write_bytes(Path("classifier.pumice").read_bytes()[:-1])
    result = run("pumice-run", "short.pumice")
    assert result.returncode == 1
    assert "truncated" in result.stderr
