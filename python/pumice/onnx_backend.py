"""The standard `onnx.backend` API, on Vulkan.

>>> (logits,) = pumice.onnx_backend.prepare(onnx.load("resnet50.onnx")).run([image])

A model is compiled for the shapes of the arrays that it is given, and for the values of those
inputs that carry shapes or axes. Inputs that carry data are never folded.
"""

from ._frontends.onnx.backend import is_compatible, prepare, run_model, run_node, supports_device

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]
