"""Converts ONNX graphs and nodes, one to one, into the compiler's own classes."""

from collections.abc import Iterable, Mapping, Sequence

import onnx
from onnx import AttributeProto

from ... import _native
from ..._dim import Dim
from .graphs import fed_inputs, qualified_op
from .names import full_name
from .shapes import Size
from .tensors import Tensors


def convert_graph(
    graph: onnx.GraphProto,
    nodes: Iterable[onnx.NodeProto],
    shapes: Mapping[str, Sequence[Size]],
    tensors: Tensors,
) -> _native.OnnxGraph:
    """`nodes` take the place of the graph's own. A subgraph's inputs need no `shapes`."""
    return _native.OnnxGraph(
        inputs=[_convert_input(value, shapes.get(value.name, [])) for value in fed_inputs(graph)],
        initializers=[(tensor.name, tensors.convert(tensor)) for tensor in graph.initializer]
        + [(tensor.values.name, tensors.densify(tensor)) for tensor in graph.sparse_initializer],
        nodes=[_convert_node(node, tensors) for node in nodes],
        outputs=[value.name for value in graph.output],
    )


def _convert_input(value: onnx.ValueInfoProto, shape: Sequence[Size]) -> _native.OnnxInput:
    sizes = [
        _native.OnnxDimension(s.name, s.min, s.max) if isinstance(s, Dim) else s for s in shape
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


def _convert_attribute(attribute: AttributeProto, tensors: Tensors) -> "_native._Attribute":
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
            return convert_graph(attribute.g, attribute.g.node, {}, tensors)
    return str(AttributeProto.AttributeType.Name(attribute.type))
