"""Resizing, and the operators that move blocks between space and the channels or the batch."""

import math

import numpy as np

from ...._arrays import Array
from ..building import Value
from ..layouts import Tensor
from ..operators import Operator, rule, to_onnx_name
from ..quantized import round_away
from ..tensors import RefusalError

# The fraction bits of the positions at which LiteRT interpolates signed codes.
_BITS = 10

# Those positions are int32. The limit also keeps a damaged size from filling the memory.
_MAX_SIDE = 2 ** (31 - _BITS)


def _coordinates(op: Operator) -> str:
    aligns, centers = op.option("alignCorners"), op.option("halfPixelCenters")
    if aligns and centers:
        raise RefusalError("with both 'alignCorners' and 'halfPixelCenters'")
    return "align_corners" if aligns else "half_pixel" if centers else "asymmetric"


def _resize(op: Operator, x: Value, **attributes: str) -> Value:
    sizes, mode = op[1].cast(np.int64), _coordinates(op)
    return x.apply(
        "Resize", None, None, sizes, axes=[2, 3], coordinate_transformation_mode=mode, **attributes
    )


def _fixed_sizes(op: Operator, x: Value) -> list[tuple[int, int]] | None:
    """Returns the old and the new size of each spatial axis, if all are known."""
    height, width = x.shape[2:]
    if op[1].array is None or height is None or width is None:
        return None
    sizes = op.integers(1, "sizes")
    if not 1 <= min(sizes) <= max(sizes) <= _MAX_SIDE:
        raise ValueError(f"it resizes to {sizes}")
    return list(zip([height, width], sizes, strict=True))


def _ratio(mode: str, old: int, new: int) -> tuple[int, int]:
    return (old - 1, new - 1) if mode == "align_corners" and new > 1 else (old, new)


@rule("RESIZE_BILINEAR")
def _bilinear(op: Operator) -> Tensor:
    x = op.image(0)
    y, mode = x.value, _coordinates(op)
    if y.is_float:
        return x.holding(_resize(op, y, mode="linear"))
    if y.dtype == np.uint8 or (sizes := _fixed_sizes(op, y)) is None:
        codes = y.apply("DequantizeLinear", np.array(1, np.float32))
        return x.holding(round_away(_resize(op, codes, mode="linear")).cast(y.dtype))

    one = 2**_BITS
    y = y.cast(np.int32 if y.dtype == np.int8 else np.int64)
    for axis, (old, new) in enumerate(sizes, 2):
        span, count = _ratio(mode, old, new)
        step = (span * one + count // 2) // count
        places = np.arange(new) * step + (step // 2 - one // 2 if mode == "half_pixel" else 0)
        below, above = (places // one).clip(0, old - 1), (-(-places // one)).clip(0, old - 1)
        share = (places - below * one).astype(y.dtype).reshape([-1] + [1] * (3 - axis))
        first, second = (y.apply("Gather", each, axis=axis) for each in (below, above))
        y = first * one + (second - first) * share
    half = one * one // 2
    return x.holding(((y < 0).where(y - half, y + half) / (one * one)).cast(x.dtype))


def _nearest_sources(mode: str, old: int, new: int) -> tuple[Array, Array]:
    """Returns the elements that LiteRT picks in float32, and those that exact arithmetic picks."""
    span, count = _ratio(mode, old, new)
    halves = 2 * np.arange(new) + (mode == "half_pixel")
    rounds = mode == "align_corners"
    places = (halves / 2).astype(np.float32) * (np.float32(span) / np.float32(count))
    picked = np.floor(places.astype(np.float64) + rounds / 2).astype(np.int64)
    return picked.clip(0, old - 1), (halves * span + rounds * count) // (2 * count)


@rule("RESIZE_NEAREST_NEIGHBOR")
def _nearest(op: Operator) -> Tensor:
    x, mode = op.image(0), _coordinates(op)
    sources = [_nearest_sources(mode, *sizes) for sizes in _fixed_sizes(op, x.value) or []]
    if all(np.array_equal(*pair) for pair in sources):
        rounding = "floor" if mode == "asymmetric" else "round_prefer_ceil"
        return x.holding(_resize(op, x.value, mode="nearest", nearest_mode=rounding))
    rows = x.value.apply("Gather", sources[0][0], axis=2)
    return x.holding(rows.apply("Gather", sources[1][0], axis=3))


@rule("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def _move_depth(op: Operator) -> Tensor:
    x, node = op.image(0), to_onnx_name(op.name)
    return x.holding(x.value.apply(node, blocksize=op.option("blockSize")))


def _margins(op: Operator) -> Value:
    """Returns ONNX's pads, from input 2, which has a pair for each spatial axis."""
    sides = op[2].cast(np.int64).transpose([1, 0])
    return op.graph.add("Concat", np.zeros((2, 2), np.int64), sides, axis=1).reshape([-1])


@rule("SPACE_TO_BATCH_ND")
def _space_to_batch(op: Operator) -> Tensor:
    blocks = op.integers(1, "blocks")
    x, count = op.image(0, len(blocks) + 2), len(blocks)
    fill = op.output_coding.zero if x.is_quantized else 0
    padded = x.value.apply("Pad", _margins(op), np.array(fill, x.dtype))
    batch, channels, *space = padded.sizes()
    coarse = [size / block for size, block in zip(space, blocks, strict=True)]
    pairs = [each for pair in zip(coarse, blocks, strict=True) for each in pair]
    order = [*range(3, 2 + 2 * count, 2), 0, 1, *range(2, 2 + 2 * count, 2)]
    moved = padded.reshape([batch, channels, *pairs]).transpose(order)
    return x.holding(moved.reshape([batch * math.prod(blocks), channels, *coarse]))


@rule("BATCH_TO_SPACE_ND")
def _batch_to_space(op: Operator) -> Tensor:
    blocks = op.integers(1, "blocks")
    x, count = op.image(0, len(blocks) + 2), len(blocks)
    batch, channels, *space = x.value.sizes()
    batch = batch / math.prod(blocks)
    order = [count, count + 1, *(each for i in range(count) for each in (count + 2 + i, i))]
    moved = x.value.reshape([*blocks, batch, channels, *space]).transpose(order)
    fine = [size * block for size, block in zip(space, blocks, strict=True)]
    return x.holding(moved.reshape([batch, channels, *fine]).apply("Pad", -_margins(op)))
