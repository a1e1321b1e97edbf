"""Carries a program's assertions on data through the ONNX exporter, which would drop them.

The exporter keeps only what the outputs need. So each assertion is first threaded through an output
of its graph, and afterwards taken out again:

    _assert_async(ok); return y  ->  return pumice.Checked(y, ok)  ->  pumice.Assert(ok); return y
"""

import copy
import operator
from dataclasses import asdict
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols, statically_known_true
from torch.onnx.ops import _TORCH_DTYPE_TO_ONNX_DTYPE
from torch.onnx.ops._symbolic_impl import EncodedAttrs
from torch.utils import _pytree as pytree

from ...._errors import UnsupportedError
from ...onnx.graphs import subgraphs
from .emitting import DOMAIN, make_assert
from .expressions import Symbols
from .shape_rules import describe_place

aten = torch.ops.aten


def keep_assertions(program: ExportedProgram, symbols: Symbols) -> ExportedProgram:
    """Returns a copy with each assertion threaded through an output. It shares the weights."""
    program = copy.copy(program)
    # With examples, PyTorch would run the program's guards as Python code.
    program._example_inputs = None
    module = program.graph_module
    if any(_find_assertions(part, symbols) or _find_squeezes(part) for part in module.modules()):
        program._graph_module = _thread_assertions(module, symbols)
        program._graph_signature = signature = copy.deepcopy(program.graph_signature)
        for spec, node in zip(signature.output_specs, _results(program.graph), strict=True):
            if isinstance(node, torch.fx.Node):
                spec.arg = type(spec.arg)(node.name)
    return program


def restore_assertions(model: onnx.ModelProto) -> None:
    def restore(graph: onnx.GraphProto) -> None:
        for position, node in reversed(list(enumerate(graph.node))):
            for inner in subgraphs(node):
                restore(inner)
            if node.domain == DOMAIN.domain and node.op_type == "Checked":
                assertion = make_assert(node.input[1], node.attribute[0].s.decode(), node.name)
                node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], node.output))
                graph.node.insert(position, assertion)

    restore(model.graph)


def asserts_on_data(node: torch.fx.Node, symbols: Symbols) -> bool:
    """An assertion on input sizes alone does not count, because it is checked as an assumption."""
    if node.target == aten._assert_scalar.default and isinstance(node.args[0], torch.fx.Node):
        return symbols.convert(node.args[0].meta["val"]) is None
    return node.target in (aten._assert_async.default, aten._assert_async.msg)


def _find_assertions(module: torch.fx.GraphModule, symbols: Symbols) -> list[torch.fx.Node]:
    found = [node for node in module.graph.nodes if asserts_on_data(node, symbols)]
    return [node for node in found if not _is_idle_minimum(node.args[0])]


def _squeezed_sizes(node: torch.fx.Node) -> dict[int, Any]:
    """The size of each axis that a squeeze would drop at 1. Any other node has none."""
    if getattr(node.target, "_opname", "") not in ("squeeze", "squeeze_", "squeeze_copy"):
        return {}
    shape = node.args[0].meta["val"].shape
    axes = pytree.tree_leaves((node.args[1:], node.kwargs)) or range(len(shape))
    return {axis % len(shape): shape[axis] for axis in axes if shape}


def _find_squeezes(module: torch.fx.GraphModule) -> list[tuple[torch.fx.Node, int]]:
    """Finds the axes that a squeeze has kept, although the data may give them the size 1."""
    return [
        (node, axis)
        for node in module.graph.nodes
        for axis, size in _squeezed_sizes(node).items()
        if free_unbacked_symbols(size) and not statically_known_true(size != 1)
    ]


def _assert_kept(squeeze: torch.fx.Node, axis: int) -> None:
    """PyTorch assumes that size to be other than 1, and records no assertion."""
    graph, source = squeeze.graph, squeeze.args[0]
    traced = source.meta["val"].shape[axis]
    with graph.inserting_before(squeeze):
        size = graph.call_function(aten.sym_size.int, (source, axis))
        test = graph.call_function(operator.ne, (size, 1))
        reason = "the rank would depend on the data, so name the axes to squeeze or use flatten"
        assertion = graph.call_function(aten._assert_scalar.default, (test, reason))
    for node, value in (size, traced), (test, traced != 1), (assertion, None):
        node.meta.update(stack_trace=squeeze.meta.get("stack_trace"), val=value)


def _is_idle_minimum(test: Any) -> bool:
    """Whether this is torchvision's claim that nms keeps two boxes, and no shape relies on it.

    One does if a slice such as `keep[:2]` has a fixed size, or if a squeeze has kept that axis.
    """
    if getattr(test, "target", None) is not operator.ge or test.args[1] != 2:
        return False
    size = test.args[0]
    if size.target != aten.sym_size.int or str(size.args[0].target) != "torchvision.nms.default":
        return False
    symbols = set(free_unbacked_symbols(size.meta["val"]))

    def relies(node: torch.fx.Node) -> bool:
        sizes = list(_squeezed_sizes(node).values())
        if getattr(node.target, "_opname", "") == "slice":
            axis = node.args[1] if len(node.args) > 1 else 0
            if not free_unbacked_symbols(node.meta["val"].shape[axis]):
                sizes = [node.args[0].meta["val"].shape[axis]]
        return not symbols.isdisjoint(free_unbacked_symbols(sizes))

    return not any(map(relies, test.graph.nodes))


def _results(graph: torch.fx.Graph) -> list[Any]:
    return list(graph.output_node().args[0])


def _thread_assertions(original: torch.fx.GraphModule, symbols: Symbols) -> torch.fx.GraphModule:
    module = torch.fx.GraphModule(original, copy.deepcopy(original.graph))
    module.meta.update(original.meta)
    # Copying renames an input that has the name of a builtin.
    for node, source in zip(module.graph.nodes, original.graph.nodes, strict=True):
        node.name = source.name
    for name, inner in original.named_children():
        setattr(module, name, _thread_assertions(inner, symbols))
    for squeeze, axis in _find_squeezes(module):
        _assert_kept(squeeze, axis)
    graph, results = module.graph, _results(module.graph)
    is_tensor = [isinstance(getattr(r, "meta", {}).get("val"), torch.Tensor) for r in results]
    for assertion in _find_assertions(module, symbols):
        if not any(is_tensor):
            raise UnsupportedError(
                f"the model has an assertion{describe_place(assertion)}, in a graph that gives "
                "no tensor\n  return a tensor, or do without the assertion"
            )
        # Any outputs that stand for changed buffers come first.
        position = len(results) - 1 - is_tensor[::-1].index(True)
        with graph.inserting_before(graph.output_node()):
            results[position] = _add_check(graph, results[position], assertion)
    graph.output_node().args = (tuple(results),)
    module.recompile()
    return module


def _add_check(graph: torch.fx.Graph, result: torch.fx.Node, assertion: torch.fx.Node) -> Any:
    value = result.meta["val"]

    def call(target: Any, traced: Any, *args: Any, **kwargs: Any) -> torch.fx.Node:
        node = graph.call_function(target, args, kwargs)
        node.meta.update(assertion.meta, val=traced)
        return node

    test, *text = assertion.args
    if not isinstance(test.meta["val"], torch.Tensor):
        truth = value.new_empty((), dtype=torch.bool)
        test = call(aten.scalar_tensor.default, truth, test, dtype=torch.bool)
    reason = "".join(f": {line}" for line in text[:1])
    message = f"an assertion fails{describe_place(assertion)}{reason}\n  give inputs that meet it"
    return call(
        torch.ops.onnx_symbolic._symbolic.default,
        value,
        [result, test],
        "Checked",
        _TORCH_DTYPE_TO_ONNX_DTYPE[value.dtype],
        shape=[
            size if isinstance(size, int) else call(aten.sym_size.int, size, result, axis)
            for axis, size in enumerate(value.shape)
        ],
        domain=DOMAIN.domain,
        version=DOMAIN.version,
        metadata_props_keys=[],
        metadata_props_values=[],
        **asdict(EncodedAttrs.from_dict({"message": message})),
    )
