"""The backend through which pip builds Pumice.

It is scikit-build-core, with two additions. A machine that lacks the toolchain gets the one of
environment.yml, in the user's cache. The wheel then gets its own copy of each library that it took
from there, so it outlives that cache.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import build_sdist, get_requires_for_build_sdist

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
]

Settings = dict[str, str | list[str]] | None

ROOT = Path(__file__).resolve().parents[1]
MLIR_VERSION = 21
PROGRAMS = ["clang++", "ld.lld", "ccache", "flatc", "auditwheel", "patchelf"]


def get_requires_for_build_wheel(config_settings: Settings = None) -> list[str]:
    use_toolchain()  # It has CMake and Ninja, which would else be asked for.
    return build.get_requires_for_build_wheel(config_settings)


def build_wheel(
    wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None
) -> str:
    use_toolchain()
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, build.build_wheel(scratch, config_settings))
        # auditwheel also tags the wheel with the oldest glibc that it runs on.
        run("auditwheel", "repair", "--wheel-dir", Path(scratch, "whole"), draft)
        (wheel,) = Path(scratch, "whole").iterdir()
        shutil.copy(wheel, wheel_directory)
        return wheel.name


def use_toolchain() -> None:
    missing = [program for program in PROGRAMS if not shutil.which(program)]
    if not has_mlir():
        missing.insert(0, f"MLIR {MLIR_VERSION} (mlir-tblgen)")
    if not missing:
        return
    print(
        f"Not on PATH: {', '.join(missing)}. Taking the toolchain of environment.yml.", flush=True
    )
    try:
        lines = run(ROOT / "dev", "toolchain").splitlines()
    except subprocess.CalledProcessError:
        raise SystemExit(
            f"error: building Pumice needs {', '.join(missing)}, and could not install them\n"
            "  mend the error above, or activate an environment that has all of environment.yml"
        ) from None
    for line in lines:
        name, value = line.split("=", 1)
        os.environ[name] = value


def has_mlir() -> bool:
    program = shutil.which("mlir-tblgen")
    return program is not None and f"version {MLIR_VERSION}." in run(program, "--version")


def run(*command: str | Path) -> str:
    """Runs a command without pip's PYTHONPATH, which would break the toolchain's own Python."""
    environment = os.environ | {"PYTHONPATH": ""}
    return subprocess.check_output(command, env=environment, text=True)
