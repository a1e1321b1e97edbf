"""Tells whether two traces compute the same within a region of sizes, by numbering their values.

Two values get one number if the same operator makes them from the same operands, in the same shape.
A size is numbered by its values within the region, so `length` and 1 agree where the length is 1.
"""

import hashlib
from typing import Any

import numpy as np
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils import _pytree as pytree

from .assertions import asserts_on_data
from .expressions import SYMBOLIC, Expression, Symbols
from .space import Mask, Space

aten = torch.ops.aten

# These operators return their operand unchanged whenever the result has its shape.
_NO_OPS = {
    aten.alias.default,
    aten.expand.default,
    aten.reshape.default,
    aten.slice.Tensor,
    aten.view.default,
}
# These return a copy in that case, which counts as the operand only if nothing is written later.
_COPIES = {aten.cat.default, aten.clone.default, aten.contiguous.default}


class Numbering:
    def __init__(self, space: Space, region: Mask) -> None:
        self._space, self._region = space, region
        self._numbers: dict[Any, int] = {}
        self._sizes: dict[Expression, Any] = {}

    def summarize(self, program: ExportedProgram, symbols: Symbols) -> Any:
        """Equal for two programs only if they have the same results and effects."""
        inputs: list[Any] = []
        for spec in program.graph_signature.input_specs:
            if spec.kind == InputKind.CONSTANT_TENSOR:
                inputs.append(_digest(program.constants[spec.target]))
            else:
                inputs.append(repr((spec.kind, spec.target or spec.arg.name)))
        return program.call_spec.out_spec, self._visit(program.graph_module, inputs, symbols)

    def _visit(self, module: torch.fx.GraphModule, inputs: list[Any], symbols: Symbols) -> Any:
        values: dict[torch.fx.Node, Any] = {}
        # A value is also numbered by how many writes precede it, since one may change its operands.
        effects: list[Any] = []
        writes = any(map(_writes, module.graph.nodes))

        def describe(value: Any) -> Any:
            if isinstance(value, torch.fx.Node):
                return values[value]
            if isinstance(value, torch.Tensor):
                return value.dtype, describe(value.shape)
            if isinstance(value, dict):
                return describe(sorted(value.items()))
            if isinstance(value, list | tuple):
                return tuple(map(describe, value))
            return self._size(value, symbols) if isinstance(value, SYMBOLIC) else repr(value)

        def shape(node: torch.fx.Node) -> Any:
            return describe(node.meta.get("val"))

        sources = iter(inputs)
        for node in module.graph.nodes:
            value, target = node.meta.get("val"), node.target
            if node.op == "output":
                return describe(node.args), tuple(effects)
            if node.op == "placeholder":
                key = next(sources)
            elif node.op == "get_attr":
                inner = getattr(module, target)
                key = self._visit(inner, list(range(len(inner.graph.nodes))), symbols)
            elif isinstance(value, int | float) or (
                isinstance(value, SYMBOLIC) and symbols.convert(value) is not None
            ):
                values[node] = describe(value)
                continue
            else:
                if target in _NO_OPS or (target in _COPIES and not writes):
                    # The other operands of such a concatenation are empty.
                    same = (x for x in pytree.tree_leaves(node.args[0]) if shape(x) == shape(node))
                    if operand := next(same, None):
                        values[node] = values[operand]
                        continue
                key = target, describe(node.args), describe(node.kwargs), len(effects)
            values[node] = self._numbers.setdefault((key, shape(node)), len(self._numbers))
            if _writes(node) or asserts_on_data(node, symbols):
                effects.append(values[node])
        raise AssertionError("a graph ends in its output")

    def _size(self, value: Any, symbols: Symbols) -> Any:
        """One that never varies is spelled as a plain number is."""
        size = symbols.convert(value)
        if size is None:
            return str(value)
        if size not in self._sizes:
            sizes = self._space.values(size)[self._region]
            is_fixed = (sizes == sizes[0]).all()
            self._sizes[size] = repr(sizes[0].item()) if is_fixed else _hash(sizes)
        return self._sizes[size]


def _writes(node: torch.fx.Node) -> bool:
    if isinstance(node.target, torch._ops.HigherOrderOperator):
        inner = (x for x in node.all_input_nodes if x.op == "get_attr")
        graphs = (getattr(node.graph.owning_module, x.target).graph for x in inner)
        return any(_writes(each) for graph in graphs for each in graph.nodes)
    # A constant is lifted as a copy, which is then detached in place.
    is_operator = isinstance(node.target, torch._ops.OpOverload)
    return is_operator and node.target._schema.is_mutable and node.target != aten.detach_.default


def _digest(tensor: torch.Tensor) -> bytes:
    return _hash(tensor.detach().contiguous().view(-1).view(torch.uint8).numpy(force=True))


def _hash(array: Any) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array)).digest()
