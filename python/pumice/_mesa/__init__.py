"""Runs Mesa's shader compilers for GPUs that this machine lacks.

Mesa's drm-shim fakes a GPU's kernel interface, so the real driver compiles shaders but executes
nothing. Debian's builds of both are unpacked into the user's cache, and `pumice-run` loads them.
"""

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from .._errors import BadInputError, Error, UnsupportedError
from .._module import Module
from .._places import cache_folder, find_program
from .._statistics import KernelStatistics, from_json


class _Gpu(NamedTuple):
    driver: str
    shim: str
    variable: str
    identity: str
    has_profile: bool = True
    machine: str | None = None
    """The only processor for which Debian builds the driver."""


GPUS = {
    **{
        f"adreno-{number}": _Gpu("freedreno", "freedreno", "FD_GPU_ID", number)
        for number in ("660", "730", "740", "750", "830")
    },
    "mali-g610": _Gpu("panfrost", "panfrost", "PAN_GPU_ID", "a867", machine="aarch64"),
    "navi31": _Gpu("radeon", "amdgpu", "AMDGPU_GPU_ID", "navi31", has_profile=False),
}

_DEBIAN_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def take_statistics(module: Module, gpu: str, listings: bool = False) -> list[KernelStatistics]:
    """Returns the compiler's statistics for each kernel of the plan that the GPU would load."""
    emulator: list[Path] = []
    if _find_gpu(gpu).machine in (None, platform.machine()):
        program = find_program("pumice-run")
    else:
        program = _find_arm_program()
        emulator = [_unpack("qemu", platform.machine(), "qemu-user") / "usr/bin/qemu-aarch64"]
    loader, environment = under_shim(gpu)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "module.pumice")
        module.save(path)
        command = [*emulator, *loader, program, path, "--stats"]
        command += ["--listings"] if listings else []
        result = subprocess.run(command, env=environment, capture_output=True, errors="replace")
    if result.returncode != 0:
        _, sign, message = result.stderr.rpartition("error: ")
        if sign and result.returncode == 1:
            raise UnsupportedError(message.rstrip())
        raise Error(f"Mesa's {gpu} ended with status {result.returncode}\n{result.stderr}".rstrip())
    return from_json(result.stdout)


def target_of(gpu: str) -> str:
    """Returns the default target for a model whose statistics are taken on this GPU."""
    return gpu if _find_gpu(gpu).has_profile else "vulkan"


def _find_gpu(gpu: str) -> _Gpu:
    if gpu not in GPUS:
        raise BadInputError(f"unknown GPU '{gpu}'\n  choose from {', '.join(GPUS)}")
    return GPUS[gpu]


def under_shim(name: str) -> tuple[list[str | Path], dict[str, str]]:
    """Returns the command prefix and the environment that run a program on the faked GPU."""
    gpu = _find_gpu(name)
    machine = gpu.machine or platform.machine()
    root = _unpack("mesa", machine, "mesa-vulkan-drivers", "mesa-drm-shim")
    libraries = root / f"usr/lib/{machine}-linux-gnu"
    shim = libraries / f"lib{gpu.shim}_noop_drm_shim.so"
    loader = next(libraries.glob("ld-linux-*"))
    # No other variable is inherited, because layers and Mesa's debug options would change the code.
    return [loader, "--library-path", libraries, "--preload", shim], {
        gpu.variable: gpu.identity,
        "MESA_SHADER_CACHE_DISABLE": "true",
        "VK_DRIVER_FILES": str(root / f"usr/share/vulkan/icd.d/{gpu.driver}_icd.json"),
        "VK_LOADER_LAYERS_DISABLE": "~all~",
    }


def _find_arm_program() -> str:
    program = os.environ.get("PUMICE_AARCH64_RUN", "")
    if not Path(program).is_file():
        raise UnsupportedError(
            "Mesa's Mali driver runs here only in an emulator, with a pumice-run for aarch64\n"
            "  build one with Pumice's CMake preset aarch64 and name it in PUMICE_AARCH64_RUN, "
            "or use an Arm machine"
        )
    return program


def _unpack(name: str, machine: str, *packages: str) -> Path:
    """Unpacks packages of Debian 13 into the cache, on first use, and returns their folder."""
    architecture = _DEBIAN_ARCHITECTURES[machine]
    root = cache_folder() / "debian" / f"{name}-{architecture}"
    script = Path(__file__).with_name("unpack-debian")
    command: list[str | Path] = ["bash", script, root, architecture, *packages]
    if subprocess.run(command, env=os.environ | {"SUITE": "trixie"}).returncode != 0:
        raise UnsupportedError(
            f"cannot fetch {packages[0]} from Debian 13's backports\n"
            "  this takes apt-get, and Debian's mirror and keys: where the system is not Debian, "
            "name a mirror in PUMICE_DEBIAN_MIRROR\n"
            f"  or copy '{root}' from a machine that has it"
        )
    return root
