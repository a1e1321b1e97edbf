"""ncnn's times on Vulkan, host to host, with its default options: fp16 storage and arithmetic."""

import subprocess
import tempfile
from pathlib import Path

import ncnn
import numpy as np
import pnnx
import torch

import architectures

from .cases import Reference, Whole
from .results import PEER_TOLERANCE, Result, median_ms
from .workers import Timer, Worker


def _convert(case: Whole, folder: Path) -> tuple[Path, Path]:
    """Has pnnx, ncnn's own converter, write the network's structure and its weights."""
    (images,) = case.feeds().values()
    module = architectures.build(case.network.name)
    torch.jit.trace(module, torch.from_numpy(images), check_trace=False).save(folder / "net.pt")
    shape = ",".join(map(str, images.shape))
    subprocess.run([pnnx.EXEC_PATH, "net.pt", f"inputshape=[{shape}]"], cwd=folder, check=True)
    return folder / "net.ncnn.param", folder / "net.ncnn.bin"


def prepare(case: Whole, result: Result, _: Worker) -> Timer:
    reference = Reference(case)
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")
    device = ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()
    result.runs_on = f"ncnn {ncnn.__version__} on {device}"
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    with tempfile.TemporaryDirectory() as scratch:
        structure, weights = _convert(case, Path(scratch))
        if net.load_param(str(structure)) or net.load_model(str(weights)):
            raise RuntimeError("ncnn cannot load the network")
    if not net.opt.use_vulkan_compute:
        raise RuntimeError("ncnn fell back on the CPU")
    (images,) = reference.feeds.values()

    def run() -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input("in0", ncnn.Mat(images[0]))
            status, output = extractor.extract("out0")
            if status:
                raise RuntimeError(f"ncnn fails with status {status}")
            return np.array(output).reshape(1, -1)

    result.check(reference.error(run()), PEER_TOLERANCE)

    def measure() -> None:
        result.round_trip_ms = median_ms(run)

    return measure
