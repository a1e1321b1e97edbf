"""Finds the sizes at which an operator's result does not have the shape that it was traced with.

    x[:5]          is traced with 5 rows, which it has only if x has 5 or more
    x.squeeze(0)   is traced with all its axes, which it has only if the first is not 1

The operator itself is converted for any size, but its traced shape goes into the rest of the graph.
Each distinct call is run again on its symbolic operands, to list the tests of sizes it makes. Most
of those concern strides. To tell which do not, it is then run on empty operands of sizes that give
other answers.
"""

from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode
from torch.utils import _pytree as pytree

from ..converting import exporter
from ..translations import COMPOSITES
from .expressions import SYMBOLIC, Assumption, Expression, Point, Symbols, evaluate, names_in
from .space import Mask, Space
from .watching import Watch, is_users

aten = torch.ops.aten

# These fail, or change their operand, for reasons that have nothing to do with the result's shape.
_STAND_INS = {
    aten.view.default: aten.reshape.default,
    aten.squeeze_.dim: aten.squeeze.dim,
    aten.squeeze_.dims: aten.squeeze.dims,
    aten.squeeze_.default: aten.squeeze.default,
}


@exporter("work out the shapes of the operators")
def find_shape_assumptions(
    program: torch.export.ExportedProgram,
    symbols: Symbols,
    space: Space,
    example: Point,
    region: Mask,
) -> list[Assumption]:
    """Looks only within `region`, where the trace's other assumptions hold."""
    found, seen, mode = [], set(), FakeTensorMode()
    for node in all_operators(program.graph_module):
        call = _Call(node, symbols, mode)
        if not call.names or call.key in seen:
            continue
        seen.add(call.key)
        small = [("ne", name, size) for name in sorted(call.names) for size in (0, 1)]
        for condition in [*call.ask(example), *small]:
            holds = space.where(condition)
            others = map(space.point, _spread(np.flatnonzero(region & ~holds)))
            if not all(map(call.is_right_at, others)) and call.is_right_at(example):
                found.append(Assumption(condition, f"for {node.target}{describe_place(node)}"))
                region = region & holds
    return found


def describe_place(node: torch.fx.Node) -> str:
    """The last place in its stack trace, which is a line "File ..." and a line of code."""
    *_, place = ("\n" + (node.meta.get("stack_trace") or "")).split('File "')
    file, _, rest = place.partition('", line ')
    line, code = rest.partition(",")[0], rest.partition("\n")[2].strip().partition("\n")[0]
    return f" at {file}:{line}: {code}".removesuffix(": ") if line and is_users(file) else ""


def all_operators(module: torch.fx.GraphModule) -> Iterator[torch.fx.Node]:
    for part in module.modules():
        if isinstance(part, torch.fx.GraphModule):
            yield from (n for n in part.graph.nodes if isinstance(n.target, torch._ops.OpOverload))


def _spread(indices: Any) -> Any:
    """The nearest few, since both answers may give one shape at the boundary, and some far ones."""
    count = len(indices)
    return indices[[0, 1, 2, count // 3, 2 * count // 3, -1]] if count > 6 else indices


class _Call:
    """One operator with the traced shapes of its operands and results."""

    def __init__(self, node: torch.fx.Node, symbols: Symbols, mode: Any) -> None:
        self._operator = _STAND_INS.get(node.target, node.target)
        self._symbols, self._mode = symbols, mode
        values = torch.fx.node.map_arg((node.args, node.kwargs), lambda n: n.meta.get("val"))
        self._operands, self._structure = pytree.tree_flatten(values)
        self._sizes = [self._sizes_of(operand) for operand in self._operands]
        results = pytree.tree_leaves(node.meta.get("val"))
        self._results = [self._sizes_of(x) for x in results if isinstance(x, torch.Tensor)]
        self._verdicts: dict[tuple[int, ...], bool] = {}

        # Sizes that depend on data are not assumed, but computed.
        sizes = [size for sizes in self._sizes + self._results for size in sizes]
        is_plain = None not in sizes and torch.Tag.inplace_view not in self._operator.tags
        self.names: set[str] = set().union(*map(names_in, sizes if is_plain and results else []))
        fixed = (getattr(x, "dtype", x) for x in self._operands if not isinstance(x, SYMBOLIC))
        self.key = self._operator, tuple(self._sizes), repr(list(fixed))

    def ask(self, example: Point) -> list[Expression]:
        """Returns the operator's tests of its sizes, each in the form that the example meets."""
        watch = Watch(self._symbols, example)
        mode = torch._guards.detect_fake_mode(self._operands) or self._mode
        symbolic = [x for x in self._operands if isinstance(x, SYMBOLIC)]
        environment = mode.shape_env or symbolic[0].node.shape_env
        args, kwargs = pytree.tree_unflatten(self._operands, self._structure)
        # The fake tensors' cache would skip the operator's tests of sizes.
        was_cached, mode.cache_enabled = mode.cache_enabled, False
        try:
            with (
                mode,
                environment.suppress_guards(),
                enable_python_dispatcher(),
                watch.operator(),
                suppress(Exception),
            ):
                self._operator(*args, **kwargs)
        finally:
            mode.cache_enabled = was_cached
        return [assumption.condition for assumption in watch.assumptions]

    def is_right_at(self, point: Point) -> bool:
        key = tuple(point[name] for name in self.names)
        if key not in self._verdicts:
            traced = [[evaluate(size, point) for size in sizes] for sizes in self._results]
            self._verdicts[key] = self._shapes_at(point) == traced
        return self._verdicts[key]

    def _shapes_at(self, point: Point) -> list[list[int]] | None:
        """None if PyTorch refuses these sizes."""

        def resize(operand: Any, sizes: tuple[Any, ...]) -> Any:
            numbers = [np.asarray(evaluate(size, point)).item() for size in sizes]
            if isinstance(operand, torch.Tensor):
                return torch.empty(numbers, dtype=operand.dtype, device=operand.device)
            return numbers[0] if numbers else operand

        # Only the Python dispatcher finds a replaced composite.
        dispatcher = enable_python_dispatcher if self._operator in COMPOSITES else nullcontext
        with self._mode, dispatcher(), suppress(Exception):
            operands = map(resize, self._operands, self._sizes)
            args, kwargs = pytree.tree_unflatten(list(operands), self._structure)
            results = pytree.tree_leaves(self._operator(*args, **kwargs))
            return [list(x.shape) for x in results if isinstance(x, torch.Tensor)]
        return None

    def _sizes_of(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, torch.Tensor):
            return tuple(map(self._symbols.convert, value.shape))
        return (self._symbols.convert(value),) if isinstance(value, SYMBOLIC) else ()
