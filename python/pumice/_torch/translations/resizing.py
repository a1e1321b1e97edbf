"""`F.interpolate` as ONNX's Resize.

Given a scale factor, PyTorch maps coordinates by that factor and not by the ratio of the sizes,
unless it aligns the corners. It rounds the size in float64, and nearest neighbours in float32.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
import torch

from .building import INT32, INT64, constant, op, scalar, size_of, vector
from .tables import aten, translates, unsupported

# Open sizes are far below this.
_SIZE_BITS = 31


@dataclass(frozen=True)
class _Filter:
    mode: str
    antialias: bool = False

    def resize(
        self, x: Any, *, scales: Any = None, sizes: Any = None, corners: bool = False
    ) -> Any:
        transform = "asymmetric" if self.mode == "nearest" else "half_pixel"
        return op.Resize(
            x,
            None,
            scales,
            sizes,
            mode=self.mode,
            coordinate_transformation_mode="align_corners" if corners else transform,
            nearest_mode="floor",
            antialias=self.antialias,
            # With antialiasing, PyTorch follows Pillow.
            exclude_outside=self.antialias,
            cubic_coeff_a=-0.5 if self.antialias else -0.75,
        )


def _scaled_size(size: Any, factor: float) -> Any:
    """floor(size * factor) as float64 has it, in integers if the size is open."""
    if isinstance(size, int):
        return math.floor(size * factor)
    ratio = Fraction(factor).limit_denominator(1 << 16)
    if float(ratio) != factor:
        raise unsupported(f"scale_factor={factor} on an open size")
    p, q = ratio.as_integer_ratio()
    result = op.Div(size * p, scalar(q))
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


def _covering_scale(size: Any, wanted: Any, factor: float) -> float:
    """The factor in float32, raised if Resize would else make too few elements."""
    scale = np.float32(factor)
    while isinstance(size, int) and math.floor(np.float32(size) * scale) < wanted:
        scale = np.nextafter(scale, np.float32(np.inf))
    return float(scale)


def _nearest_sources(sizes: list[int], wanted: list[int], factors: Sequence[Any]) -> list[Any]:
    """For each axis, the elements that PyTorch itself picks."""
    operator = getattr(aten, f"upsample_nearest{len(sizes)}d").default
    sources = []
    for axis, size in enumerate(sizes):
        shape = [size if other == axis else 1 for other in range(len(sizes))]
        image = torch.arange(size, dtype=torch.float32).view(shape).expand(1, 1, *sizes)
        picked = operator(image.contiguous(), wanted, *factors)[0, 0].movedim(axis, -1)
        sources.append(picked[(0,) * (len(sizes) - 1)].long().numpy())
    return sources


def _interpolate(
    x: Any, filter: _Filter, wanted: list[Any], corners: bool, factors: Sequence[Any]
) -> Any:
    if filter.antialias and corners:
        raise unsupported("interpolation with both antialias=True and align_corners=True")
    axes = range(2, len(x.shape))
    sizes = [size_of(x, axis) for axis in axes]
    shape = vector(size_of(x, 0), size_of(x, 1), *wanted)
    if filter.mode == "nearest" and all(isinstance(size, int) for size in sizes + wanted):
        sources = _nearest_sources(sizes, wanted, factors)
        exact = (np.arange(m) * n // m for n, m in zip(sizes, wanted, strict=True))
        if all(map(np.array_equal, sources, exact)):
            return filter.resize(x, sizes=shape)
        for axis, source in zip(axes, sources, strict=True):
            x = op.Gather(x, constant(source.tolist(), INT32), axis=axis)
        return x
    if corners or not any(factors):
        return filter.resize(x, sizes=shape, corners=corners)
    if not all(factors):
        raise unsupported("interpolation with scale factors for only some axes")

    scales = [1.0, 1.0]
    for size, count, factor in zip(sizes, wanted, factors, strict=True):
        # These filters copy an axis whose size stays the same, whatever the factor.
        copies = (
            isinstance(size, int)
            and size == count
            and (filter.antialias or filter.mode == "linear")
        )
        scales.append(1.0 if copies else _covering_scale(size, count, factor))
    result = filter.resize(x, scales=op.Constant(value_floats=scales))
    if all(scale.is_integer() for scale in scales):
        return result
    return op.Slice(result, vector(*[0] * len(sizes)), vector(*wanted), vector(*axes))


def _with_size(filter: _Filter, count: int) -> Callable[..., Any]:
    def translate(self: Any, output_size: list[Any], *others: Any) -> Any:
        corners, *factors = (False, *others) if filter.mode == "nearest" else others
        factors = [factor if factor and factor > 0 else None for factor in factors]
        return _interpolate(self, filter, output_size, corners, [*factors, *[None] * count][:count])

    return translate


def _with_size_or_factors(filter: _Filter, count: int) -> Callable[..., Any]:
    def translate(input: Any, output_size: list[Any] | None, *others: Any) -> Any:
        corners, factors = (False, *others) if filter.mode == "nearest" else others
        if output_size is None:
            output_size = [_scaled_size(size_of(input, 2 + i), f) for i, f in enumerate(factors)]
        return _interpolate(input, filter, output_size, corners, factors or [None] * count)

    return translate


for _operator, _filter, _count in [
    (aten.upsample_nearest1d, _Filter("nearest"), 1),
    (aten.upsample_nearest2d, _Filter("nearest"), 2),
    (aten.upsample_nearest3d, _Filter("nearest"), 3),
    (aten.upsample_linear1d, _Filter("linear"), 1),
    (aten.upsample_bilinear2d, _Filter("linear"), 2),
    (aten.upsample_trilinear3d, _Filter("linear"), 3),
    (aten.upsample_bicubic2d, _Filter("cubic"), 2),
    (aten._upsample_bilinear2d_aa, _Filter("linear", antialias=True), 2),
    (aten._upsample_bicubic2d_aa, _Filter("cubic", antialias=True), 2),
]:
    translates(_operator.default)(_with_size(_filter, _count))
    translates(_operator.vec)(_with_size_or_factors(_filter, _count))
