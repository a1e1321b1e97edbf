"""ncnn's times on Vulkan, host to host, with its default options: fp16 storage and arithmetic."""

import tempfile
from pathlib import Path

import ncnn
import numpy as np

import oracle

from . import ncnn_files
from .cases import Case, Reference
from .results import PEER_TOLERANCE, Result, median_ms
from .workers import Timer, Worker


def prepare(case: Case, result: Result, _: Worker) -> Timer:
    reference = Reference(case)
    if ncnn.get_gpu_count() == 0:
        raise RuntimeError("ncnn finds no Vulkan device")
    device = ncnn.get_gpu_info(ncnn.get_default_gpu_index()).device_name()
    result.runs_on = f"ncnn {ncnn.__version__} on {device}"
    net = ncnn.Net()
    net.opt.use_vulkan_compute = True
    with tempfile.TemporaryDirectory() as scratch:
        structure, weights = Path(scratch, "net.param"), Path(scratch, "net.bin")
        ncnn_files.write(oracle.fold_constants(reference.model), structure, weights)
        if net.load_param(str(structure)) or net.load_model(str(weights)):
            raise RuntimeError("ncnn cannot load the network")
    if not net.opt.use_vulkan_compute:
        raise RuntimeError("ncnn fell back on the CPU")
    ((name, images),) = reference.feeds.items()

    def run() -> np.ndarray:
        with net.create_extractor() as extractor:
            extractor.input(name, ncnn.Mat(images[0]))
            status, output = extractor.extract("output")
            if status:
                raise RuntimeError(f"ncnn fails with status {status}")
            return np.array(output).reshape(1, -1)

    result.check(reference.error(run()), PEER_TOLERANCE)

    def measure() -> None:
        result.round_trip_ms = median_ms(run)

    return measure
