"""Converts ONNX graphs and nodes, one to one, into the compiler's own classes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto

from ... import _native
from ..._dim import Dim
from .graphs import Weight, fed_inputs, qualified_op, weights_of
from .names import full_name
from .shapes import Size
from .tensors import Tensors


def convert_graph(
    inputs: Iterable[tuple[onnx.ValueInfoProto, Sequence[Size]]],
    weights: Mapping[str, Weight],
    nodes: Iterable[onnx.NodeProto],
    outputs: Iterable[onnx.ValueInfoProto],
    tensors: Tensors,
) -> _native.OnnxGraph:
    return _native.OnnxGraph(
        inputs=[_convert_input(value, shape) for value, shape in inputs],
        initializers=[
            (name, tensors.convert(w) if isinstance(w, onnx.TensorProto) else tensors.densify(w))
            for name, w in weights.items()
        ],
        nodes=[_convert_node(node, tensors) for node in nodes],
        outputs=[value.name for value in outputs],
    )


def _convert_input(value: onnx.ValueInfoProto, shape: Sequence[Size]) -> _native.OnnxInput:
    sizes = [
        _native.OnnxDimension(s.name, s.min, s.max, s.multiple_of) if isinstance(s, Dim) else s
        for s in shape
    ]
    return _native.OnnxInput(value.name, value.type.tensor_type.elem_type, sizes)


def _convert_node(node: onnx.NodeProto, tensors: Tensors) -> _native.OnnxNode:
    attributes = {
        "value" if attribute.name == "sparse_value" else attribute.name: _convert_attribute(
            attribute, tensors
        )
        for attribute in node.attribute
    }
    return _native.OnnxNode(
        full_name(node), qualified_op(node), list(node.input), list(node.output), attributes
    )


def _convert_attribute(attribute: AttributeProto, tensors: Tensors) -> Any:
    """Types, and lists of tensors or graphs, become the name of their kind. No rule reads them."""
    match attribute.type:
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.STRING:
            return attribute.s.decode(errors="replace")
        case AttributeProto.INTS:
            return list(attribute.ints)
        case AttributeProto.FLOATS:
            return list(attribute.floats)
        case AttributeProto.STRINGS:
            return [string.decode(errors="replace") for string in attribute.strings]
        case AttributeProto.TENSOR:
            return tensors.convert(attribute.t)
        case AttributeProto.SPARSE_TENSOR:
            return tensors.densify(attribute.sparse_tensor)
        case AttributeProto.GRAPH:
            # A subgraph's inputs get their shapes from the node.
            graph = attribute.g
            inputs = [(value, ()) for value in fed_inputs(graph)]
            return convert_graph(inputs, weights_of(graph), graph.node, graph.output, tensors)
    return str(AttributeProto.AttributeType.Name(attribute.type))
