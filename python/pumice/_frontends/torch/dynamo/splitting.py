"""Cuts a graph that Pumice cannot compile at the operators which only PyTorch can run.

    linear, relu, linalg_eigh, linear  ->  [linear, relu]  [linalg_eigh]  [linear]
                                           device          PyTorch        device

The parts keep the graph's order, so PyTorch draws the random numbers that eager mode does.
"""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import _disable_current_modes

from ...._errors import UnsupportedError
from ..converting import exporter
from ..lowering import decompositions, is_translated
from ..sizes.programs import hint_of

# An operator that may draw random numbers does not if one of these arguments is 0 or False.
_SWITCHES = "dropout_p", "train", "training"


@dataclass(frozen=True)
class Part:
    graph: GraphModule
    # The nodes of the whole graph whose values it takes and gives.
    inputs: list[Node]
    results: list[Any]
    is_for_pytorch: bool


def split(module: GraphModule) -> list[Part]:
    """The last part gives the whole graph's results. There are none if no operator is to blame."""
    calls = [node for node in module.graph.nodes if node.op == "call_function"]
    left: set[Node] = set()
    for node in calls:
        # Neither a tuple nor a complex tensor can be the input of a module.
        is_tied = any(x in left and _is_compound(node, x) for x in node.all_input_nodes)
        if is_tied or _draws_random_numbers(node) or not _can_translate(node):
            left.add(node)
    if not left:
        return []
    parts = []
    for is_left, group in itertools.groupby(calls, left.__contains__):
        nodes = dict.fromkeys(group)
        results = [node for node in nodes if not node.users.keys() <= nodes.keys()]
        parts.append(_extract(module, list(nodes), results, is_left))
    return [*parts, _extract(module, [], module.graph.output_node().args[0], True)]


def _extract(module: GraphModule, nodes: list[Node], results: Sequence[Any], is_left: bool) -> Part:
    """Each part takes all the graph's sizes, on which the strides of its results may depend."""
    placeholders = module.graph.find_nodes(op="placeholder")
    needed = [node for node in placeholders if isinstance(node.meta.get("val"), torch.SymInt)]
    needed += [x for node in nodes for x in node.all_input_nodes]
    needed += [result for result in results if isinstance(result, Node)]
    own = set(nodes)
    outside = [node for node in dict.fromkeys(needed) if node not in own]
    inputs = [node for node in outside if node.op != "get_attr"]
    graph, copies = torch.fx.Graph(), dict[Node, Node]()
    for node in inputs:
        copies[node] = graph.placeholder(node.name)
        copies[node].meta["val"] = node.meta.get("val")
    for node in [*(node for node in outside if node.op == "get_attr"), *nodes]:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(torch.fx.node.map_arg(tuple(results), copies.__getitem__))
    return Part(GraphModule(module, graph), inputs, list(results), is_left)


def _is_compound(node: Node, operand: Node) -> bool:
    value = operand.meta.get("val")
    is_complex = isinstance(value, torch.Tensor) and value.is_complex()
    return is_complex or node.target is operator.getitem


def _draws_random_numbers(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    schema = node.target._schema.arguments
    given = dict(zip((argument.name for argument in schema), node.args, strict=False)) | node.kwargs
    return all(given.get(a.name, a.default_value) != 0 for a in schema if a.name in _SWITCHES)


def _can_translate(node: Node) -> bool:
    """Decomposes the call alone, at the sizes of its example, and looks at what remains."""
    if not isinstance(node.target, torch._ops.OpOverload) or is_translated(node.target):
        return True
    operands = node.all_input_nodes

    def call(*values: Any) -> Any:
        known = dict(zip(operands, values, strict=True))
        args, kwargs = torch.fx.node.map_arg((node.args, node.kwargs), known.__getitem__)
        return node.target(*args, **kwargs)

    try:
        with _disable_current_modes(), exporter("decompose an operator"):
            examples = pytree.tree_map(_example, [x.meta["val"] for x in operands])
            traced = make_fx(call, decompositions(), tracing_mode="fake")(*examples)
    except UnsupportedError:
        return False
    targets = (each.target for each in traced.graph.nodes)
    return all(is_translated(each) for each in targets if isinstance(each, torch._ops.OpOverload))


def _example(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return torch.empty([*map(hint_of, value.shape)], dtype=value.dtype)
    return hint_of(value) if isinstance(value, torch.SymInt | torch.SymFloat) else value
