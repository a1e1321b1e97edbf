"""Operators that cut parts out of a tensor, or reverse it."""

import itertools

import numpy as np

from ..building import Value
from ..layouts import Tensor
from ..operators import Operator, rule
from ..tensors import RefusalError

# Past either end of any axis.
_FAR = 2**31

_Position = int | Value


def _entries(vector: Value) -> list[_Position]:
    if vector.shape[0] is None:
        raise RefusalError("with a number of axes that varies")
    entries = [vector.at(i).cast(np.int64) for i in range(vector.shape[0])]
    return [each if each.array is None else int(each.array) for each in entries]


def _slice(x: Tensor, cuts: dict[int, tuple[_Position, _Position, int]]) -> Tensor:
    """Takes a start, an end and a step along some axes."""
    if not cuts:
        return x.holding(x.value)
    starts, ends, steps = map(x.stored.graph.vector, zip(*cuts.values(), strict=True))
    return x.holding(x.value.apply("Slice", starts, ends, [x.place(axis) for axis in cuts], steps))


def _take(x: Tensor, axis: int, start: Value, count: int) -> Tensor:
    """Unlike a slice, this has a fixed size, and the host need not know where it starts."""
    places = start + start.graph.iota(start.graph.constant(count))
    return x.holding(x.value.apply("Gather", places, axis=x.place(axis)))


@rule("SLICE")
def _sized_slice(op: Operator) -> Tensor:
    x = op.tensor(0)
    cuts: dict[int, tuple[_Position, _Position, int]] = {}
    for axis, (start, size) in enumerate(zip(_entries(op[1]), _entries(op[2]), strict=True)):
        if isinstance(size, Value):
            cuts[axis] = start, size + start - size.apply("Min", 0) * _FAR, 1
        elif size == -1:
            cuts[axis] = start, _FAR, 1
        elif isinstance(start, Value):
            x = _take(x, axis, start, size)
        else:
            if min(start, size) < 0 or start + size > (x.shape[axis] or _FAR):
                raise ValueError(f"it cuts {size} elements from {start} on, along axis {axis}")
            cuts[axis] = start, start + size, 1
    return _slice(x, cuts)


@rule("STRIDED_SLICE")
def _strided_slice(op: Operator) -> Tensor:
    """Each entry of the bounds is a range, an index, a new axis or an ellipsis, as in NumPy."""
    x, steps = op.tensor(0), op.integers(3, "strides")
    names = "beginMask", "endMask", "ellipsisMask", "newAxisMask", "shrinkAxisMask"
    masks = [[op.option(name) >> i & 1 for i in range(len(steps))] for name in names]
    from_first, to_last, ellipses, added, indexed = masks
    is_relative = op.option("offset")
    named = sum(not (ellipses[i] or added[i]) for i in range(len(steps)))

    cuts: dict[int, tuple[_Position, _Position, int]] = {}
    dropped: list[int] = []
    inserted: list[int] = []
    axis = 0
    bounds = zip(_entries(op[1]), _entries(op[2]), steps, strict=True)
    for i, (start, end, step) in enumerate(bounds):
        if ellipses[i]:
            axis += x.rank - named
            continue
        if added[i]:
            inserted.append(axis - len(dropped) + len(inserted))
            continue
        if is_relative:
            end = end + start if isinstance(end, Value) else start + end
        if from_first[i]:
            start = 0 if step > 0 else -1
        if to_last[i]:
            end = _FAR if step > 0 else -_FAR
        if indexed[i]:
            dropped.append(axis)
            if isinstance(start, Value):
                x = _take(x, axis, start, 1)
            else:
                cuts[axis] = start, start + 1 or _FAR, 1
        elif step < 0 and isinstance(start, int) and start < -(x.shape[axis] or _FAR):
            # ONNX would move this start to the first element.
            cuts[axis] = 0, 0, 1
        elif not (from_first[i] and to_last[i] and step == 1):
            cuts[axis] = start, end, step
        axis += 1
    return _slice(x, cuts).without_axes(dropped).with_axes(inserted)


def _parts(x: Tensor, axis: int, sizes: list[Value]) -> list[Tensor]:
    edges = list(itertools.accumulate(sizes, initial=x.stored.graph.constant(0, np.int64)))
    return [_slice(x, {axis: (start, end, 1)}) for start, end in itertools.pairwise(edges)]


@rule("SPLIT")
def _split(op: Operator) -> list[Tensor]:
    x, [axis], count = op.tensor(1), op.integers(0, "axes"), len(op.outputs)
    if (x.shape[axis] or 0) % count:
        raise ValueError(f"{x.shape[axis]} elements do not divide into {count} parts")
    return _parts(x, axis, [x.stored.size(x.place(axis)) / count] * count)


@rule("SPLIT_V")
def _split_unevenly(op: Operator) -> list[Tensor]:
    """One size may be -1, for whatever the others leave."""
    x, [axis], given = op.tensor(0), op.integers(2, "axes"), op[1].cast(np.int64)
    sizes = [given.at(i) for i in range(len(op.outputs))]
    rest = x.stored.size(x.place(axis)) - sum(sizes[1:], sizes[0])
    return _parts(x, axis, [size - size.apply("Min", 0) * rest for size in sizes])


@rule("UNPACK")
def _unpack(op: Operator) -> list[Tensor]:
    x, axis = op.tensor(0), op.option("axis")
    rows = _parts(x, axis, [op.graph.constant(1, np.int64)] * len(op.outputs))
    return [row.without_axes([axis]) for row in rows]


@rule("REVERSE_V2")
def _reverse(op: Operator) -> Tensor:
    return _slice(op.tensor(0), dict.fromkeys(op.integers(1, "axes"), (-1, -_FAR, -1)))


@rule("REVERSE_SEQUENCE")
def _reverse_sequence(op: Operator) -> Tensor:
    x, front = op.tensor(0), [op.option("batchDim"), op.option("seqDim")]
    x = x.to(front + [axis for axis in x.order if axis not in front])
    lengths = op[1].cast(np.int64)
    return x.holding(x.value.apply("ReverseSequence", lengths, batch_axis=0, time_axis=1))
