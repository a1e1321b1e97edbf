"""Linear and cubic interpolation as ONNX's Resize.

Given a scale factor, PyTorch maps coordinates by that factor and not by the ratio of the sizes,
unless it aligns the corners. It rounds the size in float64.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from .building import FLOAT, INT64, constant, op, positions, scalar, size_of, vector
from .tables import aten, translates, unsupported

# Open sizes are far below this.
_SIZE_BITS = 31
# No fraction with a smaller denominator lies between a factor and its nearest one of these.
_LARGEST_DENOMINATOR = 1 << 20
# The compiler recovers a fraction with such a denominator from its float32.
_SIMPLE_DENOMINATOR = 256
# Two products of this and the largest denominator add up to less than 2^31.
_DIGIT = 1 << 10


@dataclass(frozen=True)
class _Filter:
    mode: str
    antialias: bool = False

    def resize(
        self, x: Any, *, scales: Any = None, sizes: Any = None, corners: bool = False
    ) -> Any:
        return op.Resize(
            x,
            None,
            scales,
            sizes,
            mode=self.mode,
            coordinate_transformation_mode="align_corners" if corners else "half_pixel",
            antialias=self.antialias,
            # With antialiasing, PyTorch follows Pillow.
            exclude_outside=self.antialias,
            cubic_coeff_a=-0.5 if self.antialias else -0.75,
        )


def _times_fraction(size: Any, p: int, q: int) -> Any:
    """floor(size * p / q). Kernels evaluate sizes in 32 bits, so a large product is split."""
    if p <= _DIGIT:
        return op.Div(size * p, scalar(q))
    high, low = op.Div(size, scalar(_DIGIT)), op.Mod(size, scalar(_DIGIT))
    rest = high * (_DIGIT * p % q) + low * (p % q)
    return high * (_DIGIT * p // q) + low * (p // q) + op.Div(rest, scalar(q))


def _scaled_size(size: Any, factor: float) -> Any:
    """floor(size * factor) as float64 has it, in integers if the size is open."""
    if isinstance(size, int):
        return math.floor(size * factor)
    ratio = Fraction(factor).limit_denominator(_LARGEST_DENOMINATOR)
    p, q = ratio.as_integer_ratio()
    result = _times_fraction(size, p, q)
    # A float64 just below the ratio makes some whole products one too small: 90 * 0.7 gives 62.
    # That happens to 2^e < product <= 2^(e + 1) once the deficit exceeds half a last place.
    if (deficit := ratio - Fraction(factor)) > 0:
        is_whole = op.Cast(op.Equal(op.Mod(size, scalar(q)), scalar(0)), to=INT64)
        for e in range(-1, _SIZE_BITS):
            low, high = Fraction(2) ** e / ratio, Fraction(2) ** (e + 1) / ratio
            first = math.floor(max(low, Fraction(2) ** (e - 53) / deficit)) + 1
            if first <= (last := math.floor(high)):
                within = op.And(size >= scalar(first), size <= scalar(last))
                result = result - is_whole * op.Cast(within, to=INT64)
    return result


def read_request(
    x: Any, output_size: Any, others: Sequence[Any], count: int, is_vector: bool
) -> tuple[list[Any], list[float | None]]:
    """The new size and any factor for each axis. The `vec` overloads take one list or the other."""
    given = (others[0] or []) if is_vector else others
    factors = [f if f and f > 0 else None for f in [*given, *[None] * count][:count]]
    if output_size is None:
        output_size = [_scaled_size(size_of(x, axis), f) for axis, f in enumerate(given, 2)]
    return output_size, factors


def _covering_scale(size: Any, wanted: Any, factor: float) -> float:
    """Returns the factor in float32, rounded up if Resize would otherwise be an element short."""
    scale = np.float32(factor)
    if not isinstance(size, int):
        is_simple = float(Fraction(factor).limit_denominator(_SIMPLE_DENOMINATOR)) == factor
        return float(scale if is_simple else np.nextafter(scale, np.float32(np.inf)))
    while math.floor(np.float32(size) * scale) < wanted:
        scale = np.nextafter(scale, np.float32(np.inf))
    return float(scale)


def _interpolate(
    x: Any, filter: _Filter, wanted: list[Any], corners: bool, factors: Sequence[Any]
) -> Any:
    # PyTorch rounds bytes in fixed point after each axis, in ways that depend on the processor.
    if not x.dtype.is_floating_point():
        raise unsupported("linear or cubic interpolation of integers")
    if filter.antialias and corners:
        raise unsupported("interpolation with both antialias=True and align_corners=True")
    if corners or not any(factors):
        return filter.resize(
            x, sizes=vector(size_of(x, 0), size_of(x, 1), *wanted), corners=corners
        )
    if not all(factors):
        raise unsupported("interpolation with scale factors for only some axes")

    # These filters copy an axis whose size stays the same, whatever the factor.
    copies = filter.antialias or filter.mode == "linear"
    rank, result = len(x.shape), x
    scales = [1.0] * rank
    for axis, count, factor in zip(range(2, rank), wanted, factors, strict=True):
        size = size_of(x, axis)
        scale = _covering_scale(size, count, factor)
        if copies and not isinstance(size, int) and 1 < factor < 1.5:
            alone = [scale if other == axis else 1.0 for other in range(rank)]
            resized = filter.resize(result, scales=constant(alone, FLOAT))
            resized = op.Gather(resized, positions(count), axis=axis)
            copied = op.Gather(result, op.Min(positions(count), size - 1), axis=axis)
            result = op.Where(op.Equal(size, count), copied, resized)
        elif not (copies and size == count):
            scales[axis] = scale
    result = filter.resize(result, scales=constant(scales, FLOAT))
    if all(scale.is_integer() for scale in scales):
        return result
    return op.Slice(result, vector(*[0] * (rank - 2)), vector(*wanted), vector(*range(2, rank)))


def _filtering(filter: _Filter, count: int, is_vector: bool) -> Callable[..., Any]:
    def translate(self: Any, output_size: Any, align_corners: bool, *others: Any) -> Any:
        wanted, factors = read_request(self, output_size, others, count, is_vector)
        return _interpolate(self, filter, wanted, align_corners, factors)

    return translate


for _operator, _filter, _count in [
    (aten.upsample_linear1d, _Filter("linear"), 1),
    (aten.upsample_bilinear2d, _Filter("linear"), 2),
    (aten.upsample_trilinear3d, _Filter("linear"), 3),
    (aten.upsample_bicubic2d, _Filter("cubic"), 2),
    (aten._upsample_bilinear2d_aa, _Filter("linear", antialias=True), 2),
    (aten._upsample_bicubic2d_aa, _Filter("cubic", antialias=True), 2),
]:
    translates(_operator.default)(_filtering(_filter, _count, is_vector=False))
    translates(_operator.vec)(_filtering(_filter, _count, is_vector=True))


@translates(aten.grid_sampler_3d.default)
def _sample_volume(input: Any, grid: Any, mode: int, padding: int, align_corners: bool) -> Any:
    return op.GridSample(
        input,
        grid,
        mode=["linear", "nearest"][mode],
        padding_mode=["zeros", "border", "reflection"][padding],
        align_corners=align_corners,
    )
