"""Runs a graph of ATen operators that has no side effects, as AOTAutograd gives it.

On every call it is passed its tensors, weights, sizes and numbers. Only the tensors become the
inputs of a module. The weights and numbers are compiled in, so others need another `Variant`.

Results must have eager mode's strides and aliasing. So each gets the strides that it was traced
with. A view of an argument is taken on the host, and so are several views of one tensor.

A graph that Pumice cannot compile is split, or else runs in PyTorch as a whole.
"""

import operator
import warnings
import weakref
from collections import Counter
from collections.abc import Callable, Sequence, Set
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ...._errors import UnsupportedError
from ..sizes.expressions import SYMBOLIC, Symbols, evaluate
from .overlap import refuse_hidden_overlap
from .splitting import split
from .tensors import with_layout
from .variants import KEPT, Arguments, Settings, Variant
from .weights import snapshot

# A buffer that has changed this often is state, such as a cache, and is passed in like any tensor.
_MAX_CHANGES = 2

# Each reason for leaving work to PyTorch is given once, however often Dynamo compiles its graph.
GIVEN_REASONS: set[str] = set()

_Run = Callable[[Sequence[Any], Set[int]], list[Any]]


class FunctionalGraph:
    def __init__(self, graph: GraphModule, written: Set[int], settings: Settings) -> None:
        """`written` are the positions of the arguments whose new values are among the results."""
        self._settings = settings
        self._whole = graph
        self._fallback: _Run | None = None
        self._inputs = graph.graph.find_nodes(op="placeholder")
        self._results = list(graph.graph.output_node().args[0])
        self._computed = _find_computed(graph.graph, self._results)
        self._graph = _with_results(graph, self._computed)

        examples = [node.meta.get("val") for node in self._inputs]
        used = [p for p, n in enumerate(self._graph.graph.find_nodes(op="placeholder")) if n.users]
        self._floats = [p for p in used if _wraps_a_float(self._inputs[p])]
        self._tensors = {
            p: examples[p]
            for p in used
            if isinstance(examples[p], torch.Tensor) and p not in self._floats
        }
        self._others = {p: examples[p] for p in used if not isinstance(examples[p], torch.Tensor)}
        self._written, self._varying = written, set(written)
        self._sizes = [p for p, example in enumerate(examples) if isinstance(example, torch.SymInt)]
        self._symbols = Symbols((str(p), examples[p]) for p in self._sizes)
        self._arguments: dict[tuple[int, ...], Arguments] = {}
        self._variants: dict[Any, tuple[list[Callable[[], Any]], Variant]] = {}

    def __call__(self, values: Sequence[Any], weights: Set[int]) -> list[Any]:
        """`weights` are the identities of the parameters and buffers."""
        if self._written:
            refuse_hidden_overlap(values, self._written)
            weights = weights - {id(values[position]) for position in self._written}
        if self._fallback:
            return self._fallback(values, weights)
        known = dict(zip(self._inputs, values, strict=True))
        if self._computed:
            try:
                tensors = self._find_variant(values, weights).run(values)
            except UnsupportedError as reason:
                self._fallback = _fall_back(self._whole, str(reason), self._settings)
                return self._fallback(values, weights)
            sizes = {str(position): values[position] for position in self._sizes}
            for node, tensor in zip(self._computed, tensors, strict=True):
                known[node] = self._as_traced(tensor, node.meta["val"], sizes)

        def replay(node: Node) -> Any:
            if node not in known:
                args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), replay)
                known[node] = node.target(*args, **kwargs)
            return known[node]

        return list(torch.fx.node.map_arg(self._results, replay))

    def _find_variant(self, values: Sequence[Any], weights: Set[int]) -> Variant:
        stamps = {}
        for position in self._tensors.keys() - self._varying:
            if id(weight := values[position]) in weights:
                stamp = None if self._settings.freezing else snapshot(weight)
                if stamp and stamp.changes >= _MAX_CHANGES and not _is_parameter(weight):
                    self._varying.add(position)
                else:
                    stamps[position] = stamp
        fixed = tuple(stamps)
        if fixed not in self._arguments:
            self._arguments[fixed] = Arguments(self._tensors, self._others, fixed, self._floats)
        arguments = self._arguments[fixed]

        # Modules of one class share a graph.
        owner = fixed, tuple(id(values[position]) for position in fixed)
        key = owner, tuple(stamps.values()), arguments.describe_numbers(values)
        entry = self._variants.get(key)
        if entry is None or not _are_alive(entry[0]):
            current = [
                (other, entry)
                for other, entry in self._variants.items()
                if _are_alive(entry[0]) and (other[0] != owner or other[1] == key[1])
            ]
            self._variants = dict(current[1 - KEPT :])
            references: list[Any] = [weakref.ref(values[position]) for position in fixed]
            entry = references, Variant(self._graph, arguments, self._settings)
            self._variants[key] = entry
        return entry[1]

    def _as_traced(self, tensor: torch.Tensor, traced: Any, sizes: dict[str, int]) -> Any:
        if not isinstance(traced, torch.Tensor):
            return tensor.item()
        tensor = tensor.to(traced.device)
        layout = [self._symbols.convert(n) for n in (*traced.stride(), traced.storage_offset())]
        # A stride may depend on data, as a size may.
        if None in layout:
            return tensor
        *strides, offset = (int(evaluate(number or 0, sizes)) for number in layout)
        return with_layout(tensor, strides, offset)


def _fall_back(graph: GraphModule, reason: str, settings: Settings) -> _Run:
    parts = split(graph)
    if reason not in GIVEN_REASONS:
        GIVEN_REASONS.add(reason)
        what = "a part of a graph" if parts else "a graph"
        warnings.warn(f"Pumice leaves {what} to PyTorch: {reason}", stacklevel=1)
    if not parts:
        return _in_pytorch(graph)
    inputs = graph.graph.find_nodes(op="placeholder")
    steps = [
        _in_pytorch(p.graph) if p.is_for_pytorch else FunctionalGraph(p.graph, set(), settings)
        for p in parts
    ]

    def run(values: Sequence[Any], weights: Set[int]) -> list[Any]:
        known = dict(zip(inputs, values, strict=True))
        for part, step in zip(parts, steps, strict=True):
            results = step([known[node] for node in part.inputs], weights)
            known.update(zip(part.results, results, strict=True))
        return results

    return run


def _in_pytorch(graph: GraphModule) -> _Run:
    return lambda values, _: list(graph(*values))


def _find_computed(graph: torch.fx.Graph, results: Sequence[Any]) -> list[Node]:
    """What the device has to give, for the host to make the results of."""
    on_host = set(graph.find_nodes(op="placeholder"))
    for node in graph.nodes:
        is_number = isinstance(node.meta.get("val"), SYMBOLIC | int | float)
        if (_is_view(node) or is_number) and on_host.issuperset(node.all_input_nodes):
            on_host.add(node)
    nodes = dict.fromkeys(result for result in results if isinstance(result, Node))
    bases = Counter(map(_find_base, nodes))
    computed: dict[Node, None] = {}

    def need(node: Node) -> None:
        if node in on_host:
            return
        if _is_view(node) and bases[_find_base(node)] > 1:
            for operand in node.all_input_nodes:
                need(operand)
        else:
            computed[node] = None

    for node in nodes:
        need(node)
    return list(computed)


def _is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return _is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and node.target.is_view


def _find_base(node: Node) -> Node:
    return _find_base(node.args[0]) if _is_view(node) else node


def _wraps_a_float(node: Node) -> bool:
    """Dynamo passes a Python float that has changed as a tensor, and unwraps it in the graph."""
    example, unwrap = node.meta.get("val"), torch.ops.aten._local_scalar_dense.default
    is_double = isinstance(example, torch.Tensor) and example.dtype == torch.float64
    return is_double and all(user.target == unwrap for user in node.users)


def _is_parameter(weight: torch.Tensor) -> bool:
    return isinstance(weight, torch.nn.Parameter)


def _are_alive(references: Sequence[Callable[[], Any]]) -> bool:
    return all(reference() is not None for reference in references)


def _with_results(module: GraphModule, results: Sequence[Node]) -> GraphModule:
    graph = torch.fx.Graph()
    copies: dict[Node, Node] = {}
    graph.graph_copy(module.graph, copies)
    graph.output(tuple(copies[result] for result in results))
    trimmed = GraphModule(module, graph)
    graph.eliminate_dead_code()
    trimmed.recompile()
    return trimmed
