"""Applies `outputs=`: makes the chosen tensors the results, and drops what they do not need."""

import difflib
from collections.abc import Container, Iterable, Mapping, Sequence

import onnx

from ..._errors import BadInputError, quoted
from .functions import unsupported_operators
from .graphs import names_read, qualified_op, weights_of


def cut(
    graph: onnx.GraphProto, outputs: Sequence[str], state: Mapping[str, str], fed: Iterable[str]
) -> set[str]:
    """Changes a sorted graph, and returns the names of the tensors that it still needs.

    The `state` keeps its inputs and outputs. `fed` are the inputs that a run would be given.
    """
    tensors = {value.name for value in graph.input} | weights_of(graph).keys()
    tensors |= {name for node in graph.node for name in node.output if name}
    _check_names(outputs, tensors, graph)
    results = list(dict.fromkeys([*outputs, *(name for name in state.values() if name in tensors)]))
    kept, needed = _trace(graph.node, {*results, *state})

    # An assertion has no result. It stays if it can be checked with the inputs that are left.
    dropped = set(fed) - needed
    for index, node in enumerate(graph.node):
        if qualified_op(node) == "pumice.Assert":
            sources, names = _trace(graph.node, set(node.input), kept)
            if not names & dropped and not unsupported_operators(graph.node[i] for i in sources):
                kept |= sources | {index}
                needed |= names

    nodes = [node for index, node in enumerate(graph.node) if index in kept]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.ClearField("output")
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in results)
    return needed


def _trace(
    nodes: Sequence[onnx.NodeProto], names: set[str], known: Container[int] = ()
) -> tuple[set[int], set[str]]:
    """The positions of the nodes that lead to these tensors, and the tensors that those read.

    The search ends at the `known` nodes.
    """
    found, needed = set(), names - {""}
    for index in reversed(range(len(nodes))):
        if index not in known and not needed.isdisjoint(nodes[index].output):
            found.add(index)
            needed |= names_read(nodes[index])
    return found, needed


def _check_names(outputs: Sequence[str], tensors: set[str], graph: onnx.GraphProto) -> None:
    own = [value.name for value in graph.output]
    if not outputs:
        raise BadInputError(f"outputs= is empty\n  name at least one tensor, such as {quoted(own)}")
    for position, name in enumerate(outputs):
        if not isinstance(name, str) or name not in tensors:
            similar = [out for node in graph.node if node.name == name for out in node.output]
            similar = similar or difflib.get_close_matches(str(name), tensors) or own
            raise BadInputError(
                f"outputs= names {name!r}, but the model's main graph has no such tensor\n"
                f"  give a name such as {quoted(similar)}"
            )
        if name in outputs[:position]:
            raise BadInputError(f"outputs= names '{name}' twice\n  drop one")
