"""Makes the working copy of a model, and mends the flaws that ONNX Runtime tolerates.

Tools that edit graphs append nodes out of order, use a domain without importing it, and keep an IR
version whose rules the graph no longer meets.
"""

import heapq
from collections import defaultdict
from collections.abc import Container

import onnx

from .graphs import all_nodes, default_opset, names_read, subgraphs, without_weights
from .nesting import check_nesting


def make_outline(model: onnx.ModelProto, replaced: Container[str] = ()) -> onnx.ModelProto:
    """The large initializers, and the `replaced` ones, are inputs in the copy."""
    for body in [model.graph, *model.functions]:
        check_nesting(body.node)
    outline = without_weights(model, replaced)
    outline.ir_version = onnx.IR_VERSION
    for body in [outline.graph, *outline.functions]:
        _sort(body)
    # Without any operator set, nothing says what the operators mean. The checker reports that.
    if outline.opset_import:
        opset = default_opset(outline)
        _import_domains(outline, outline.graph, opset)
        for function in outline.functions:
            _import_domains(function, function, opset)
    return outline


def _sort(body: onnx.GraphProto | onnx.FunctionProto) -> None:
    """A topological sort that keeps a valid order. A cycle goes last, for the checker to find."""
    nodes = list(body.node)
    for graph in (graph for node in nodes for graph in subgraphs(node)):
        _sort(graph)
    producers = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    awaited = [{producers[n] for n in names_read(node) if n in producers} for node in nodes]
    if all(source < index for index, sources in enumerate(awaited) for source in sources):
        return

    readers = defaultdict(list)
    for index, sources in enumerate(awaited):
        for source in sources:
            readers[source].append(index)
    ready = [index for index, sources in enumerate(awaited) if not sources]
    order = []
    while ready:
        order.append(index := heapq.heappop(ready))
        for reader in readers[index]:
            awaited[reader].remove(index)
            if not awaited[reader]:
                heapq.heappush(ready, reader)
    order += [index for index, sources in enumerate(awaited) if sources]
    body.ClearField("node")
    body.node.extend(nodes[index] for index in order)


def _import_domains(
    owner: onnx.ModelProto | onnx.FunctionProto,
    body: onnx.GraphProto | onnx.FunctionProto,
    opset: int,
) -> None:
    nodes = list(all_nodes(body.node))
    for entry in [*owner.opset_import, *nodes]:
        if entry.domain == "ai.onnx":
            entry.domain = ""
    imported = {entry.domain for entry in owner.opset_import}
    for domain in sorted({node.domain for node in nodes} - imported):
        owner.opset_import.add(domain=domain, version=1 if domain else opset)
