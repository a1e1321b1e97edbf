"""Replaces calls of functions, the model's own and the standard's, with their bodies.

ONNX's inliner would lose the name of the call, which errors, profiles and `keep_fp32` go by.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto

from ... import _native
from ..._errors import BadInputError, UnsupportedError
from .graphs import (
    all_nodes,
    default_opset,
    qualified_op,
    rename_tensors,
    subgraphs,
    without_weights,
)
from .names import own_name
from .nesting import check_nesting

_SUPPORTED = frozenset(_native.supported_onnx_ops())

# If each function calls the next one twice, the number of calls grows exponentially.
_MAX_DEPTH = 100
_MAX_CALLS = 100_000


def expand_functions(model: ModelProto) -> ModelProto:
    """Returns a model whose calls are inlined. It may lack the weights.

    A standard operator is kept if its body has unsupported operators, so that the error names it.
    """
    if not model.functions and not unsupported_operators(model.graph.node):
        return model
    model = without_weights(model)
    calls = itertools.count()
    for _ in range(_MAX_DEPTH):
        if not _Round(model, calls.__next__).expand(model.graph):
            return model
        check_nesting(model.graph.node)
    raise BadInputError(
        f"the model's functions call each other more than {_MAX_DEPTH} deep\n"
        "  ONNX allows no recursion: write a Loop"
    )


def unsupported_operators(nodes: Iterable[NodeProto]) -> set[str]:
    return {qualified_op(node) for node in all_nodes(nodes)} - _SUPPORTED


class _Round:
    """Inlines one level of calls. Types are inferred between rounds, as bodies depend on them."""

    def __init__(self, model: ModelProto, count: Callable[[], int]) -> None:
        self._model = model
        self._count = count
        self._opset = default_opset(model)
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}

    def expand(self, graph: GraphProto) -> bool:
        """Inlines the graph's calls, and returns whether there were any."""
        nodes: list[NodeProto] = []
        changed = False
        for node in graph.node:
            body = self._body(node)
            nodes += [node] if body is None else body
            changed |= body is not None
            if body is None:
                for inner in subgraphs(node):
                    changed |= self.expand(inner)
        if changed:
            graph.ClearField("node")
            graph.node.extend(nodes)
        return changed

    def _body(self, call: NodeProto) -> list[NodeProto] | None:
        if local := self._functions.get((call.domain, call.op_type, call.overload)):
            nodes = self._instantiate(local, call, local.attribute_proto)
            for node in all_nodes(nodes):
                node.name = f"{own_name(call)}/{node.name or node.op_type}"
            return nodes

        op = qualified_op(call)
        if op in _SUPPORTED or not self._has_body(op):
            return None
        schema = onnx.defs.get_schema(op, self._opset)
        function = FunctionProto.FromString(self._standard_function(schema, call))
        if not function.node or not all(map(self._has_body, unsupported_operators(function.node))):
            return None
        defaults = [attribute.default_value for attribute in schema.attributes.values()]
        nodes = self._instantiate(function, call, defaults)
        for node in all_nodes(nodes):
            node.name = own_name(call)
        return nodes

    def _has_body(self, op: str) -> bool:
        if not onnx.defs.has(op, self._opset):
            return False
        schema: Any = onnx.defs.get_schema(op, self._opset)
        return bool(schema.has_function or schema.has_context_dependent_function)

    def _standard_function(self, schema: Any, call: NodeProto) -> bytes:
        """Returns the serialized body, or nothing if this operator set and types have none."""
        if not schema.has_context_dependent_function:
            return bytes(schema.get_function_with_opset_version(self._opset))
        versions = [v for v in schema.context_dependent_function_opset_versions if v <= self._opset]
        if not versions:
            return b""
        build = schema.get_context_dependent_function_with_opset_version
        types = [self._types.get(name, onnx.TypeProto()).SerializeToString() for name in call.input]
        try:
            return bytes(build(max(versions), call.SerializeToString(), types))
        except (IndexError, RuntimeError, ValueError):
            return b""

    @cached_property
    def _types(self) -> dict[str, onnx.TypeProto]:
        outline = ModelProto()
        outline.CopyFrom(self._model)
        # What the model declares of its outputs may be wrong, and the compiler never reads it.
        outline.graph.ClearField("output")
        main = onnx.shape_inference.infer_shapes(outline).graph
        types = {}
        for graph in [main, *(inner for node in all_nodes(main.node) for inner in subgraphs(node))]:
            for tensor in graph.initializer:
                types[tensor.name] = onnx.helper.make_tensor_type_proto(
                    tensor.data_type, tensor.dims
                )
            for value in [*graph.input, *graph.value_info, *graph.output]:
                types[value.name] = value.type
        return types

    def _instantiate(
        self, function: FunctionProto, call: NodeProto, defaults: Iterable[AttributeProto]
    ) -> list[NodeProto]:
        number = self._count()
        if number > _MAX_CALLS:
            raise UnsupportedError(
                f"the model makes more than {_MAX_CALLS} calls of functions\n"
                "  write what repeats as a Loop"
            )
        names = {"": ""} | dict.fromkeys(function.input, "")
        names |= zip(function.input, call.input, strict=False)

        def rename(name: str) -> str:
            return names.get(name, f"{name}@{number}")

        body = GraphProto(node=function.node)
        rename_tensors(body, rename)
        _bind(body, {attribute.name: attribute for attribute in [*defaults, *call.attribute]})
        # An output may be one of the inputs, or be named twice.
        body.node.extend(
            onnx.helper.make_node("Identity", [rename(formal)], [actual])
            for formal, actual in zip(function.output, call.output, strict=False)
            if actual
        )
        for node in all_nodes(body.node):
            node.metadata_props.extend(call.metadata_props)
        return list(body.node)


def _bind(graph: GraphProto, values: Mapping[str, AttributeProto]) -> None:
    """Fills in the attributes that refer to the call's, and drops those that it lacks."""
    for node in list(all_nodes(graph.node)):
        for position, attribute in reversed(list(enumerate(node.attribute))):
            name, reference = attribute.name, attribute.ref_attr_name
            if reference and reference in values:
                attribute.CopyFrom(values[reference])
                attribute.name = name
            elif reference:
                del node.attribute[position]
