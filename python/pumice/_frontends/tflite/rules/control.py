"""Operators that call subgraphs, and those that read and write variables."""

from dataclasses import replace

import numpy as np

from ..building import Value
from ..layouts import Tensor
from ..operators import Operator, rule
from ..reading import as_list, as_text, open_shape_of
from ..tensors import RefusalError


@rule("STABLEHLO_COMPOSITE")
def _composite(op: Operator) -> list[Tensor]:
    """The decomposition defines the result, whatever the composite is called."""
    op.option("name")
    op.option("version")
    return op.frame.call(op.option("decompositionSubgraphIndex"), op.tensors())


@rule("IF")
def _if(op: Operator) -> list[Tensor]:
    condition, arguments = op[0].reshape([]), op.tensors()[1:]
    # The first branch decides the order of each result.
    first: list[Tensor] = []

    def branch(option: str) -> list[Value]:
        results = op.frame.call(op.option(option), arguments)
        if not first:
            first.extend(results)
        if [each.rank for each in results] != [each.rank for each in first]:
            raise RefusalError("with branches whose results differ in rank")
        return [each.to(like.order).value for each, like in zip(results, first, strict=True)]

    then, ours = op.graph.subgraph([], lambda: branch("thenSubgraphIndex"))
    otherwise, theirs = op.graph.subgraph([], lambda: branch("elseSubgraphIndex"))
    outputs = [
        op.graph.placeholder(
            a.dtype, [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)]
        )
        for a, b in zip(ours, theirs, strict=True)
    ]
    op.graph.emit("If", [condition], outputs, then_branch=then, else_branch=otherwise)
    return [like.holding(value) for like, value in zip(first, outputs, strict=True)]


def _in_shape_of(new: Value, old: Value) -> Value:
    """Gives a carried tensor its old sizes, which the run checks if they are computed.

    The converter writes row i of a list as the join of rows[:i], the row and rows[i + 1:]. That
    keeps the list's length, but only because i is in range.
    """
    changes = "with a tensor that changes its shape from step to step"
    if new.rank != old.rank:
        raise RefusalError(changes)
    for axis, sizes in enumerate(zip(old.shape, new.shape, strict=True)):
        if None in sizes:
            is_same = new.size(axis).equals(old.size(axis))
            message = f"Pumice does not support WHILE {changes}"
            new.graph.emit("Assert", [is_same], [], domain="pumice", message=message)
        elif sizes[0] != sizes[1]:
            raise RefusalError(changes)
    return new.reshape(old.sizes()) if None in new.shape else new


@rule("WHILE")
def _while(op: Operator) -> list[Tensor]:
    """Only the tensors that the body changes are carried, so that weights stay constants."""
    graph, initial = op.graph, op.tensors()
    test, step = op.option("condSubgraphIndex"), op.option("bodySubgraphIndex")
    source = op.frame.file.subgraphs[step]
    ports = zip(as_list(source.inputs), as_list(source.outputs), strict=True)
    carried = [position for position, (old, new) in enumerate(ports) if old != new]
    first = [initial[position].value for position in carried]

    def goes_on(tensors: list[Tensor]) -> Value:
        return op.frame.call(test, tensors)[0].value.reshape([])

    def with_carried(values: list[Value]) -> list[Tensor]:
        tensors = list(initial)
        for position, value in zip(carried, values, strict=True):
            old = initial[position]
            coding = old.quantization if old.is_quantized else None
            tensors[position] = replace(old.holding(value), quantization=coding)
        return tensors

    def body() -> list[Value]:
        results = op.frame.call(step, with_carried(before))
        values = [results[position].to(initial[position].order).value for position in carried]
        return [goes_on(results), *map(_in_shape_of, values, before)]

    before, after = ([graph.placeholder(each.dtype, each.shape) for each in first] for _ in "ab")
    counters = [graph.placeholder(np.int64, ()), graph.placeholder(np.bool_, ())]
    loop, _ = graph.subgraph(counters + before, body)
    graph.emit("Loop", [None, goes_on(initial), *first], after, body=loop)
    return with_carried(after)


@rule("CALL_ONCE")
def _initialize(op: Operator) -> list[Tensor]:
    variables = op.frame.variables
    variables.is_initializing = True
    try:
        return op.frame.call(op.option("initSubgraphIndex"), [])
    finally:
        variables.is_initializing = False


@rule("VAR_HANDLE")
def _handle(op: Operator) -> list[Tensor]:
    names = (as_text(op.option(name, None)) for name in ("container", "sharedName"))
    op.frame.handles[op.outputs[0]] = "/".join(filter(None, names))
    return []


def _variable(op: Operator) -> str:
    if op.inputs[0] not in op.frame.handles:
        raise RefusalError("with a variable that another subgraph passes in")
    return op.frame.handles[op.inputs[0]]


@rule("READ_VARIABLE")
def _read(op: Operator) -> Value:
    shape = open_shape_of(op.frame.tensors[op.outputs[0]])
    return op.frame.variables.read_resource(_variable(op), op.output_type, shape)


@rule("ASSIGN_VARIABLE")
def _assign(op: Operator) -> list[Tensor]:
    op.frame.variables.write_resource(_variable(op), op[1])
    return []
