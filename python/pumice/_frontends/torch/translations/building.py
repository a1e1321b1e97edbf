"""Help with building ONNX nodes. A size is a Python integer if it is fixed, or else a scalar."""

from collections.abc import Sequence
from typing import Any

import onnxscript

op: Any = onnxscript.opset18
ir: Any = onnxscript.ir

BOOL, FLOAT, INT32, INT64 = (ir.DataType[name] for name in ("BOOL", "FLOAT", "INT32", "INT64"))


def constant(value: Any, dtype: Any) -> Any:
    return op.Constant(value=ir.tensor(value, dtype=ir.DataType(dtype)))


def scalar(size: Any) -> Any:
    return constant(size, INT64) if isinstance(size, int) else size


def vector(*sizes: Any) -> Any:
    if all(isinstance(size, int) for size in sizes):
        return constant(list(sizes), INT64)
    return op.Concat(*(op.Reshape(scalar(size), vector(1)) for size in sizes), axis=0)


def size_of(x: Any, axis: int) -> Any:
    """Returns the size of an axis. `x` must be an operand, as new values have no known shape."""
    size = x.shape[axis]
    return size if isinstance(size, int) else op.Gather(op.Shape(x), scalar(axis))


def sizes_of(x: Any) -> list[Any]:
    return [size_of(x, axis) for axis in range(len(x.shape))]


def positions(size: Any) -> Any:
    """0, 1, ..., size - 1."""
    return op.Range(scalar(0), scalar(size), scalar(1))


def unsqueeze(x: Any, *axes: int) -> Any:
    return op.Unsqueeze(x, vector(*axes)) if axes else x


def with_trailing_axes(x: Any, count: int) -> Any:
    return unsqueeze(x, *range(-count, 0))


def as_vector(x: Any) -> Any:
    """Gives an operand that is a scalar one axis. PyTorch lets it be indexed along that."""
    return x if len(x.shape) else op.Reshape(x, vector(1))


def transpose(x: Any, order: Sequence[int]) -> Any:
    return x if list(order) == sorted(order) else op.Transpose(x, perm=list(order))


def without_wrapping(indices: Any) -> Any:
    """Puts negative indices out of range. ONNX counts them from the end, where PyTorch fails.

    Indices that follow from sizes alone stay as they are, so the compiler can prove their range.
    """
    pending, seen = [indices], set()
    while pending:
        if (node := pending.pop().producer()) is None:
            lowest = op.CastLike(scalar(-(1 << 31)), indices)
            return op.Where(op.Less(indices, op.CastLike(scalar(0), indices)), lowest, indices)
        if node not in seen and node.op_type not in ("Shape", "Size"):
            seen.add(node)
            pending += [value for value in node.inputs if value is not None]
    return indices


def per_axis(values: Sequence[Any], count: int) -> list[Any]:
    """Returns a value for each spatial axis. PyTorch lets one value stand for all of them."""
    return list(values) * count if len(values) == 1 else list(values)
