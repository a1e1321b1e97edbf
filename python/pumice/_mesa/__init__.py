"""Mesa's compilers, for GPUs that this machine lacks.

Under Mesa's DRM shim, a driver takes itself to have a GPU: it compiles, and executes nothing.
Debian's build of both is unpacked into the user's cache, and `pumice-run` is started on it.
"""

import json
import os
import platform
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

from .._errors import BadInputError, Error, UnsupportedError
from .._module import Module
from .._statistics import KernelStatistics


class _Gpu(NamedTuple):
    driver: str
    shim: str
    variable: str
    identity: str


GPUS = {
    **{
        f"adreno-{number}": _Gpu("freedreno", "freedreno", "FD_GPU_ID", number)
        for number in ("660", "730", "740", "750", "830")
    },
    "mali-g610": _Gpu("panfrost", "panfrost", "PAN_GPU_ID", "a867"),
    "navi31": _Gpu("radeon", "amdgpu", "AMDGPU_GPU_ID", "navi31"),
}

_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def take_statistics(module: Module, gpu: str, listings: bool = False) -> list[KernelStatistics]:
    """For each kernel of the plan that the GPU would load."""
    check_gpu(gpu)
    command, environment = _under_shim(GPUS[gpu])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.pumice")
        module.save(path)
        command += [path, "--stats", *(["--listings"] if listings else [])]
        result = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    if result.returncode != 0:
        _, sign, message = result.stderr.rpartition("error: ")
        if sign and result.returncode == 1:
            raise UnsupportedError(message.rstrip())
        raise Error(f"Mesa's {gpu} ended with status {result.returncode}\n{result.stderr}".rstrip())
    return [KernelStatistics(**kernel) for kernel in json.loads(result.stdout)]


def check_gpu(gpu: str) -> None:
    if gpu not in GPUS:
        raise BadInputError(f"unknown GPU '{gpu}'\n  choose from {', '.join(GPUS)}")


def _under_shim(gpu: _Gpu) -> tuple[list[str | Path], dict[str, str]]:
    """The command and the environment that start `pumice-run` on a GPU."""
    machine = platform.machine()
    program = _find_program()
    root = _unpack(machine, "mesa-vulkan-drivers", "mesa-drm-shim")
    libraries = root / f"usr/lib/{machine}-linux-gnu"
    shim = libraries / f"lib{gpu.shim}_noop_drm_shim.so"
    loader = next(libraries.glob("ld-linux-*"))
    # Nothing else is passed on: layers and Mesa's own switches would change the code.
    return [loader, "--library-path", libraries, "--preload", shim, program], {
        gpu.variable: gpu.identity,
        "MESA_SHADER_CACHE_DISABLE": "true",
        "VK_DRIVER_FILES": str(root / f"usr/share/vulkan/icd.d/{gpu.driver}_icd.json"),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
    }


def _find_program() -> str:
    folders = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if program := shutil.which("pumice-run", path=folders):
        return program
    raise UnsupportedError("pumice-run was not found\n  put the folder that has it on PATH")


def _unpack(machine: str, *packages: str) -> Path:
    """The folder that holds Debian 13's packages. They are fetched unless it is there already."""
    architecture = _DEBIAN_ARCHITECTURES[machine]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = cache / "pumice/debian" / f"mesa-{architecture}"
    script = Path(__file__).with_name("unpack-debian")
    command: list[str | Path] = ["bash", script, root, architecture, *packages]
    if subprocess.run(command, env=os.environ | {"SUITE": "trixie"}).returncode != 0:
        raise UnsupportedError(
            "cannot fetch Mesa from Debian 13's backports\n"
            "  this takes apt-get, and Debian's mirror and keys: where the system is not Debian, "
            "name a mirror in PUMICE_DEBIAN_MIRROR\n"
            f"  or copy '{root}' from a machine that has it"
        )
    return root
