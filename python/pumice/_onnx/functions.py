"""Replaces calls of functions, the model's own and the standard's, with their bodies."""

from collections.abc import Set

import onnx
from onnx import inliner

from .nodes import default_opset, qualified_op


def expand_functions(model: onnx.ModelProto, supported: Set[str]) -> onnx.ModelProto:
    """A model with equivalent nodes, and perhaps without the weights.

    A standard operator is expanded only if all of its body is supported. Otherwise it stays, so
    that the error names what the user wrote.
    """
    if not model.functions and _operators(model) <= supported:
        return model
    model = inliner.inline_local_functions(_without_weights(model), convert_version=True)
    for op in sorted(_operators(model) - supported):
        others = _operators(model) - {op}
        expanded = _expand(model, op, supported)
        if _operators(expanded) <= supported | others:
            model = expanded
    return model


def _operators(model: onnx.ModelProto) -> set[str]:
    return {qualified_op(node) for node in model.graph.node}


def _expand(model: onnx.ModelProto, op: str, supported: Set[str]) -> onnx.ModelProto:
    """Inlines `op` if the standard gives it a body, then the unsupported operators in that body."""
    if not onnx.defs.has(op, default_opset(model)):
        return model
    _state_defaults(model, op)
    expanded = inliner.inline_selected_functions(model, [("", op)], inline_schema_functions=True)
    for inner in sorted(_operators(expanded) - _operators(model) - supported):
        expanded = _expand(expanded, inner, supported)
    return expanded


def _state_defaults(model: onnx.ModelProto, op: str) -> None:
    """The inliner knows only the attributes that a node spells out."""
    schema = onnx.defs.get_schema(op, default_opset(model))
    defaults = [attribute.default_value for attribute in schema.attributes.values()]
    for node in model.graph.node:
        if qualified_op(node) == op:
            stated = {attribute.name for attribute in node.attribute}
            node.attribute.extend(d for d in defaults if d.name and d.name not in stated)


def _without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """The inliner copies its model several times, and needs only the weights' types."""
    graph = model.graph
    inputs = {value.name: value for value in graph.input} | {
        tensor.name: onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        for tensor in graph.initializer
    }
    return onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=onnx.GraphProto(
            name=graph.name,
            node=graph.node,
            input=inputs.values(),
            output=graph.output,
            value_info=graph.value_info,
        ),
    )
