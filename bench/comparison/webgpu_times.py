"""The times of ONNX Runtime's WebGPU provider, host to host. On Linux it runs on Vulkan.

Not every GPU gets fp16 from it, so it is timed in fp32 too.
"""

import os
from functools import lru_cache

import onnxruntime
import onnxruntime_ep_webgpu as webgpu
from onnxruntime.transformers.float16 import convert_float_to_float16

import oracle

from .cases import Case, Reference
from .results import PEER_TOLERANCE, Result, median_ms
from .workers import Timer, Worker

# Else it is offered only where ONNX Runtime sees a display adapter. It still takes the best GPU.
os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
onnxruntime.register_execution_provider_library("webgpu", webgpu.get_library_path())

_refer = lru_cache(1)(Reference)


def prepare(case: Case, result: Result, _: Worker) -> Timer:
    reference = _refer(case)
    result.runs_on = f"ONNX Runtime {onnxruntime.__version__} with its WebGPU provider"
    model = oracle.fold_constants(reference.model)
    if result.engine == "webgpu-fp16":
        model = convert_float_to_float16(model, keep_io_types=True)
    devices = [
        each for each in onnxruntime.get_ep_devices() if each.ep_name == webgpu.get_ep_name()
    ]
    if not devices:
        raise RuntimeError("the WebGPU provider finds no device")
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.add_provider_for_devices(devices[:1], {})
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)
    if session.get_providers()[0] != webgpu.get_ep_name():
        raise RuntimeError("ONNX Runtime fell back on the CPU")
    feeds = dict(reference.feeds)
    result.check(reference.error(session.run(None, feeds)[0]), PEER_TOLERANCE)

    def measure() -> None:
        result.round_trip_ms = median_ms(lambda: session.run(None, feeds))

    return measure
