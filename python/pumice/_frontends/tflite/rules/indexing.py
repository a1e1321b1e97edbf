"""Operators that read or write elements at positions that a tensor gives."""

import numpy as np

from ..building import Value
from ..layouts import Tensor, normalize, plain
from ..operators import Operator, rule
from .products import hybrid_weight

_SEGMENTS = {
    "SEGMENT_SUM": "add",
    "UNSORTED_SEGMENT_MAX": "max",
    "UNSORTED_SEGMENT_MIN": "min",
    "UNSORTED_SEGMENT_PROD": "mul",
    "UNSORTED_SEGMENT_SUM": "add",
}


@rule("GATHER")
def _gather(op: Operator) -> Tensor | Value:
    x, indices = op.tensor(0), op[1].cast(np.int32) if op[1].dtype == np.int16 else op[1]
    axis, batch = normalize(op.option("axis"), x.rank), op.option("batchDims")
    batch += indices.rank if batch < 0 else 0
    if batch == 0 and indices.rank == 1:
        return x.holding(x.value.apply("Gather", indices, axis=x.place(axis)))
    if batch == 0:
        return op[0].apply("Gather", indices, axis=axis)
    # GatherND indexes the axis that follows the batch, and puts the indices' axes in its place.
    x = x.to([*range(batch), axis, *range(batch, axis), *range(axis + 1, x.rank)])
    y = x.value.apply("GatherND", indices.cast(np.int64).unsqueeze([-1]), batch_dims=batch)
    end = axis + indices.rank - batch
    return Tensor(y, (*range(batch), *range(axis, end), *range(batch, axis), *range(end, y.rank)))


@rule("GATHER_ND")
def _gather_nd(op: Operator) -> Value:
    return op[0].apply("GatherND", op[1].cast(np.int64))


@rule("EMBEDDING_LOOKUP")
def _embedding(op: Operator) -> Value:
    table = op.tensor(1).to()
    rows = hybrid_weight(table).real if op.output_type.kind == "f" else table.value
    return rows.apply("Gather", op[0], axis=0)


@rule("ONE_HOT")
def _one_hot(op: Operator) -> Value:
    """Unlike ONNX's, it gives a negative index no place."""
    indices = op[0].cast(np.int64)
    axis = normalize(op.option("axis"), indices.rank + 1)
    places = op.graph.iota(op[1].reshape([])).unsqueeze(range(1, 1 + indices.rank - axis))
    return indices.unsqueeze([axis]).equals(places).where(op[2].reshape([]), op[3].reshape([]))


@rule("WHERE")
def _where(op: Operator) -> Value:
    return op[0].apply("NonZero").transpose([1, 0])


@rule("SCATTER_ND")
def _scatter(op: Operator) -> Value:
    zeros = op.graph.constant(0, op[1].dtype).expand(op[2])
    return zeros.apply("ScatterND", op[0].cast(np.int64), op[1], reduction="add")


@rule("SPARSE_TO_DENSE")
def _sparse_to_dense(op: Operator) -> Value:
    indices = op[0].cast(np.int64)
    indices = indices if indices.rank == 2 else indices.reshape([-1, 1])
    background = op[3].reshape([]).expand(op[1])
    return background.apply("ScatterND", indices, op[2].expand([indices.size(0)]))


@rule(*_SEGMENTS)
def _segments(op: Operator) -> Value:
    """Rows with a negative segment go to an extra one, which is then cut off."""
    x, segments, reduction = op[0], op[1].cast(np.int64), _SEGMENTS[op.name]
    if op.has(2):
        count = op[2].cast(np.int64).reshape([])
    else:
        count = op.graph.constant(max(op.integers(1, "segments")) + 1, np.int64)
    limits = np.finfo(x.dtype) if x.is_float else np.iinfo(x.dtype)
    identity = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    empty = op.graph.constant(identity, x.dtype).expand([count + 1, *x.sizes()[segments.rank :]])
    rows = (segments < 0).where(count, segments).unsqueeze([-1])
    return empty.apply("ScatterND", rows, x, reduction=reduction).part(0, 0, count)


@rule("DYNAMIC_UPDATE_SLICE")
def _update_slice(op: Operator) -> Value:
    """Each element looks up the update's, so nothing is scattered. The starts are clamped."""
    x, update, is_inside = op[0], op[1], op.graph.constant(True)
    for axis in plain(x.rank):
        if x.shape[axis] is not None and x.shape[axis] == update.shape[axis]:
            continue
        size = update.size(axis)
        start = op[2].cast(np.int64).at(axis).apply("Min", x.size(axis) - size).apply("Max", 0)
        places = op.graph.iota(x.size(axis)) - start
        nearest = places.clip(0, size - 1)
        is_inside = is_inside & places.equals(nearest).unsqueeze(range(1, x.rank - axis))
        update = update.apply("Gather", nearest, axis=axis)
    return is_inside.where(update, x)


def _on_diagonal(rows: Value, columns: Value) -> Value:
    return rows.graph.iota(rows).unsqueeze([1]).equals(rows.graph.iota(columns))


@rule("MATRIX_DIAG")
def _diagonal(op: Operator) -> Value:
    return _on_diagonal(op[0].size(-1), op[0].size(-1)).where(op[0].unsqueeze([-1]), 0)


@rule("MATRIX_SET_DIAG")
def _set_diagonal(op: Operator) -> Value:
    x, diagonal = op[0], op[1]
    rows = op.graph.iota(x.size(-2)).apply("Min", diagonal.size(-1) - 1)
    column = diagonal.apply("Gather", rows, axis=-1).unsqueeze([-1])
    return _on_diagonal(x.size(-2), x.size(-1)).where(column, x)
