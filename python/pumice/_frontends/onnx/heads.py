"""Finds a decoder's head size, which ONNX Runtime GenAI's builder leaves open."""

from collections.abc import Container

import onnx

from .graphs import qualified_op

_PAST_KEY = 3


def find_head_sizes(graph: onnx.GraphProto, fed: Container[str]) -> dict[str, int]:
    """By the name of a past's last dimension. They follow from the declared width of the result."""
    inputs = {value.name: value for value in graph.input if value.name in fed}
    declared = {value.name: value for value in [*graph.value_info, *graph.output]}
    sizes = {}
    for node in graph.node:
        if (
            qualified_op(node) != "com.microsoft.GroupQueryAttention"
            or len(node.input) <= _PAST_KEY
        ):
            continue
        past, result = inputs.get(node.input[_PAST_KEY]), declared.get(next(iter(node.output), ""))
        heads = next((a.i for a in node.attribute if a.name == "num_heads"), 0)
        if past and result and heads > 0:
            name, width = _last_axis(past).dim_param, _last_axis(result).dim_value
            if name and width > 0:
                sizes[name] = width // heads
    return sizes


def _last_axis(value: onnx.ValueInfoProto) -> onnx.TensorShapeProto.Dimension:
    axes = value.type.tensor_type.shape.dim
    return axes[-1] if axes else onnx.TensorShapeProto.Dimension()
