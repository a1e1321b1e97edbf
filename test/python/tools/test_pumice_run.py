"""`pumice-run`, on modules that Python compiled."""

import os
import re
import shutil
import sys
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


@pytest.mark.parametrize("place", ["conda", "venv", "elsewhere"])
def test_the_loader_of_a_conda_environment_is_found(place: str, tmp_path: Path) -> None:
    conda = tmp_path.resolve() / "conda"
    for folder in ("conda/conda-meta", "conda/bin", "conda/lib", "venv/bin", "elsewhere/bin"):
        (tmp_path / folder).mkdir(parents=True)
    (conda / "lib/libvulkan.so.1").symlink_to(Path(sys.base_prefix, "lib/libvulkan.so.1"))
    (conda / "bin/python").touch()
    (tmp_path / "venv/bin/python").symlink_to(conda / "bin/python")
    # As in the wheel, the program does not lead to the toolchain.
    program = shutil.copy(shutil.which("pumice-run"), tmp_path / place / "bin")
    output_of("patchelf", "--remove-rpath", program)

    active = conda if place == "elsewhere" else ""
    settings = ["-uLD_LIBRARY_PATH", "PUMICE_VALIDATE=0", f"CONDA_PREFIX={active}", "LD_DEBUG=libs"]
    result = run("env", *settings, program, "--devices")
    assert result.returncode == 0
    (loader,) = re.findall(r"calling init: (.*/libvulkan.so.1)", result.stderr)
    # A program outside the environment prefers the system's loader, if there is one.
    assert os.path.normpath(loader) == f"{conda}/lib/libvulkan.so.1" or place == "elsewhere"
