"""Operators that read, change or fill a shape, and those that join tensors or pad them."""

import math
from dataclasses import replace

import numpy as np

from ..building import Value
from ..layouts import Tensor, align, normalize
from ..operators import Operator, rule
from ..quantized import coding_of, quantize
from ..reading import as_list
from ..tensors import RefusalError


@rule("SHAPE")
def _shape(op: Operator) -> Value:
    x = op.frame.read(op.inputs[0])
    return op.graph.vector([x.stored.size(x.place(axis)) for axis in range(x.rank)])


@rule("RANK")
def _rank(op: Operator) -> Value:
    return op.graph.constant(op.tensor(0).rank, np.int32)


@rule("RESHAPE")
def _reshape(op: Operator) -> Tensor | Value:
    x, stated = op.tensor(0), as_list(op.option("newShape", None))
    if op.has(1) and op.tensor(1).rank == 1:
        if op[1].array is None:
            if op[1].shape[0] is None:
                raise RefusalError("to a rank that varies")
            return op[0].reshape(op[1])
        sizes = op.integers(1, "sizes")
    else:
        # Old converters wrote the shape of a scalar like this.
        sizes = [] if stated == [0] else stated

    if sizes.count(-1) == 1 and None not in x.shape and 0 not in sizes:
        rest = math.prod(size or 0 for size in x.shape) // -math.prod(sizes)
        sizes = [rest if size == -1 else size for size in sizes]
    # The order can stay if only axes of length 1 come and go, as around a 1-D convolution.
    if [-1 if size is None else size for size in x.shape if size != 1] == [
        size for size in sizes if size != 1
    ]:
        bare = x.without_axes(axis for axis, size in enumerate(x.shape) if size == 1)
        return bare.with_axes(axis for axis, size in enumerate(sizes) if size == 1)
    return op[0].reshape(sizes)


@rule("SQUEEZE")
def _squeeze(op: Operator) -> Tensor:
    x, axes = op.tensor(0), as_list(op.option("squeezeDims", None))
    if not axes and None in x.shape:
        raise RefusalError("without axes, of a tensor whose sizes vary")
    return x.without_axes(axes or [axis for axis, size in enumerate(x.shape) if size == 1])


@rule("EXPAND_DIMS")
def _expand_dims(op: Operator) -> Tensor:
    x, [axis] = op.tensor(0), op.integers(1, "axes")
    return x.with_axes([normalize(axis, x.rank + 1)])


@rule("TRANSPOSE")
def _transpose(op: Operator) -> Tensor:
    x = op.tensor(0)
    sources = [normalize(axis, x.rank) for axis in op.integers(1, "axes")]
    if len(sources) != x.rank:
        raise ValueError(f"it has {len(sources)} axes for a tensor of rank {x.rank}")
    order = tuple(sources.index(axis) for axis in x.order)
    if x.is_packed and x.quantization and not x.quantization.block:
        moved = replace(x.quantization, axis=sources.index(x.quantization.axis))
        return replace(x, order=order, quantization=moved)
    return Tensor(x.value, order)


def _join(op: Operator, parts: list[Tensor], axis: int) -> Tensor:
    def codes(part: Tensor) -> Value:
        if not part.is_quantized:
            return part.value
        own, target = coding_of(part), op.output_coding
        if (own.scale, own.zero) == (target.scale, target.zero):
            return part.value
        return quantize(part.real, target, op.output_type)

    parts = align(parts)
    return parts[0].holding(op.graph.add("Concat", *map(codes, parts), axis=parts[0].place(axis)))


@rule("CONCATENATION")
def _concatenate(op: Operator) -> Tensor:
    parts = [each if each.rank else each.with_axes([0]) for each in op.tensors()]
    return _join(op, parts, op.option("axis"))


@rule("PACK")
def _pack(op: Operator) -> Tensor:
    axis = normalize(op.option("axis"), op.tensor(0).rank + 1)
    return _join(op, [each.with_axes([axis]) for each in op.tensors()], axis)


@rule("PAD", "PADV2")
def _pad(op: Operator) -> Tensor:
    x = op.tensor(0)
    zero = np.array(op.output_coding.zero if x.is_quantized else 0, x.dtype)
    return x.holding(x.value.apply("Pad", _pads(op, x), op[2].reshape([]) if op.has(2) else zero))


def _pads(op: Operator, x: Tensor) -> Value:
    return op[1].cast(np.int64).apply("Gather", x.order, axis=0).transpose([1, 0]).reshape([-1])


@rule("MIRROR_PAD")
def _mirror_pad(op: Operator) -> Tensor:
    x = op.tensor(0)
    if op.option("mode") == 0:
        return x.holding(x.value.apply("Pad", _pads(op, x), mode="reflect"))
    # The symmetric mode repeats the edges, which ONNX's Pad cannot.
    y = x.value
    for axis, (before, after) in enumerate(op.constant(1, "symmetric pads").tolist()):
        if before or after:
            size = y.size(x.place(axis))
            places = op.graph.iota(size + before + after) - before
            places = places.apply("Max", -1 - places)
            places = places.apply("Min", size * 2 - 1 - places)
            y = y.apply("Gather", places, axis=x.place(axis))
    return x.holding(y)


@rule("TILE")
def _tile(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding(x.value.apply("Tile", op[1].cast(np.int64).apply("Gather", x.order, axis=0)))


@rule("BROADCAST_TO")
def _broadcast_to(op: Operator) -> Value:
    return op[0].expand(op[1])


@rule("BROADCAST_ARGS")
def _broadcast_shapes(op: Operator) -> Value:
    lengths = [op[position].shape[0] for position in (0, 1)]
    if lengths[0] is None or lengths[1] is None:
        raise RefusalError("of a rank that varies")
    rank = max(lengths[0], lengths[1])
    a, b = (
        op.graph.add("Concat", np.ones(rank - length, op[i].dtype), op[i], axis=0)
        for i, length in enumerate([lengths[0], lengths[1]])
    )
    # A size of 0 wins against 1.
    return a.apply("Max", b) * a.apply("Min", b).apply("Min", 1)


@rule("FILL")
def _fill(op: Operator) -> Value:
    return op[1].reshape([]).expand(op[0])


@rule("ZEROS_LIKE")
def _zeros_like(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding(op.graph.constant(0, x.dtype).expand(x.stored.sizes()))


@rule("RANGE")
def _range(op: Operator) -> Value:
    start, end, step = (op[position].reshape([]) for position in range(3))
    return start.apply("Range", end, step, rank=1)
