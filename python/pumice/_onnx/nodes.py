"""ONNX nodes, handed over one to one."""

from pathlib import Path

import onnx
from onnx import AttributeProto

from .. import _native
from .tensors import convert_tensor

_DEFAULT_DOMAIN = ("", "ai.onnx")


def default_opset(model: onnx.ModelProto) -> int:
    versions = (entry.version for entry in model.opset_import if entry.domain in _DEFAULT_DOMAIN)
    return max(versions, default=onnx.defs.onnx_opset_version())


def qualified_op(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _DEFAULT_DOMAIN else f"{node.domain}.{node.op_type}"


def convert_node(node: onnx.NodeProto, folder: Path) -> _native.OnnxNode:
    attributes = {
        attribute.name: value
        for attribute in node.attribute
        if (value := _convert_attribute(attribute, folder)) is not None
    }
    return _native.OnnxNode(
        node.name, qualified_op(node), list(node.input), list(node.output), attributes
    )


def _convert_attribute(attribute: AttributeProto, folder: Path) -> "_native._Attribute | None":
    """None for graphs and the like: only operators that the compiler reports have them."""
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
        case AttributeProto.TENSOR:
            return convert_tensor(attribute.t, folder)
    return None
