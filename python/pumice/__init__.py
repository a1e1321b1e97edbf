"""Compiles neural networks to SPIR-V and runs them on any Vulkan GPU.

>>> module = pumice.compile("resnet50.onnx", target="vulkan", precision="fp16")
>>> model = pumice.device("vulkan").load(module)
>>> outputs = model.run({"input": image})
"""

import typing as _typing

from ._compile import compile
from ._device import Device, device, devices, is_available
from ._dim import Dim
from ._entry import Entry
from ._errors import (
    BadInputError,
    CancelledError,
    DeviceLostError,
    Error,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
)
from ._images import Frame, Image
from ._language.compiling import compile_language_model
from ._language.model import LanguageModel
from ._model import Model
from ._module import Module, load
from ._quantize import Quantize
from ._target import Target
from ._tensor import Tensor
from ._tuning.tune import tune
from ._verify import verify

__all__ = [
    "BadInputError",
    "CancelledError",
    "Device",
    "DeviceLostError",
    "Dim",
    "Entry",
    "Error",
    "Frame",
    "Image",
    "LanguageModel",
    "Model",
    "Module",
    "OutOfMemoryError",
    "Quantize",
    "Target",
    "Tensor",
    "TimedOutError",
    "UnsupportedError",
    "compile",
    "compile_language_model",
    "device",
    "devices",
    "is_available",
    "load",
    "onnx_backend",
    "tune",
    "verify",
]

if _typing.TYPE_CHECKING:
    from . import onnx_backend
else:

    def __getattr__(name: str) -> object:
        """Programs that only run modules are spared the import of onnx."""
        if name != "onnx_backend":
            raise AttributeError(f"module 'pumice' has no attribute '{name}'")
        import pumice.onnx_backend

        return pumice.onnx_backend
