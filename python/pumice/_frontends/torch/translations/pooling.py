"""Average pooling of integers or with a given divisor, and adaptive pooling at any size."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .building import (
    FLOAT,
    INT32,
    INT64,
    constant,
    op,
    per_axis,
    positions,
    scalar,
    size_of,
    unsqueeze,
    vector,
    with_trailing_axes,
)
from .tables import aten, decomposes_each, replaces_composite, translates


@decomposes_each(aten.avg_pool2d.default, aten.avg_pool3d.default)
def _average_pool(
    operator: Any,
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    count = 2 if operator == aten.avg_pool2d.default else 3
    lists = kernel_size, stride or kernel_size, padding
    kernel, strides, pads = (per_axis(values, count) for values in lists)
    if divisor_override is None and x.is_floating_point():
        if len(kernel_size) == len(stride or kernel_size) == count:
            return NotImplemented
        return operator(x, kernel, strides, pads, ceil_mode, count_include_pad)
    # With explicit zeros, every window is whole. None may start beyond the image.
    border, overhang = [], []
    for size, step, pad in reversed(list(zip(kernel, strides, pads, strict=True))):
        border += [pad, pad]
        overhang += [0, min(step - 1, size - 1 - pad) if ceil_mode else 0]

    def padded(image: Tensor, fill: int) -> Tensor:
        return torch.constant_pad_nd(torch.constant_pad_nd(image, border, fill), overhang)

    def sums(image: Tensor) -> Tensor:
        for size, step in zip(kernel, strides, strict=True):
            image = image.unfold(-count, size, step)
        return image.sum(list(range(-count, 0)))

    if divisor_override and x.is_floating_point():
        return operator(padded(x, 0), kernel, strides) * (math.prod(kernel) / divisor_override)
    divisor = divisor_override or sums(padded(x.new_ones(x.shape[-count:]), int(count_include_pad)))
    return torch.div(sums(padded(x, 0)), divisor, rounding_mode="trunc")


@replaces_composite(aten.max_pool1d.default)
def _max_pool_rows(
    x: Tensor,
    kernel_size: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> Any:
    """PyTorch's own kernel for one axis would fix an open length."""
    windows = [1, *kernel_size], [1, *(stride or kernel_size)], [0, *padding], [1, *dilation]
    return torch.max_pool2d(x.unsqueeze(-2), *windows, ceil_mode).squeeze(-2)


class _Windows:
    """Window i of an axis reaches from floor(i size / count) to ceil((i + 1) size / count)."""

    def __init__(self, size: Any, count: Any, axis: int) -> None:
        self.axis = axis
        if isinstance(size, int) and isinstance(count, int):
            longest = (size + count - math.gcd(size, count) + count - 1) // count
        else:
            longest = op.Div(scalar(size), scalar(count)) + 2
        index, size, count = positions(count), scalar(size), scalar(count)
        start, end = (index * size) / count, (index * size + (size + count - 1)) / count
        taps = unsqueeze(start, 1) + positions(longest)
        self._lengths = end - start
        self._is_inside = taps < unsqueeze(end, 1)
        # A short window repeats its last element.
        self._taps = op.Cast(op.Min(taps, unsqueeze(end, 1) - 1), to=INT32)

    def gather(self, x: Any) -> Any:
        """Gathers each window's elements along a new axis at `axis`, which counts from the end."""
        return op.Gather(x, self._taps, axis=self.axis)

    def average(self, x: Any) -> Any:
        is_inside, lengths = (
            with_trailing_axes(v, -1 - self.axis) for v in (self._is_inside, self._lengths)
        )
        terms = op.Where(is_inside, self.gather(x), op.CastLike(constant(0, FLOAT), x))
        return op.ReduceSum(terms / op.CastLike(unsqueeze(lengths, 1), x), [self.axis], keepdims=0)


def _spatial(x: Any, output_size: Sequence[Any]) -> list[tuple[Any, Any, int]]:
    """Each axis with its size before and after pooling, from the last to the first."""
    return [(size_of(x, -n), count, -n) for n, count in enumerate(reversed(output_size), 1)]


@translates(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def _adaptive_average_pool(self: Any, output_size: Sequence[Any]) -> Any:
    axes = _spatial(self, output_size)
    if all(isinstance(n, int) and isinstance(m, int) and n % m == 0 for n, m, _ in axes):
        kernel = [size // count for size, count, _ in reversed(axes)]
        if math.prod(kernel) == 1:
            return self
        if len(self.shape) == len(axes) + 2:
            return op.AveragePool(self, kernel_shape=kernel, strides=kernel)
    result = self
    for axis in axes:
        result = _Windows(*axis).average(result)
    return result


@translates(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def _adaptive_max_pool(self: Any, output_size: Sequence[Any]) -> tuple[Any, Any]:
    """The last axis goes first, so that of equal elements the first in memory wins."""
    axes = _spatial(self, output_size)
    sizes = [size for size, _, _ in reversed(axes)]
    places = op.Reshape(positions(math.prod(sizes)), vector(*sizes))
    values, places = self, op.Expand(op.Cast(places, to=INT32), op.Shape(self))
    for size, count, axis in axes:
        windows = _Windows(size, count, axis)
        candidates = windows.gather(values)
        best = op.ArgMax(candidates, axis=axis, keepdims=1)
        places = op.Squeeze(op.GatherElements(windows.gather(places), best, axis=axis), [axis])
        values = op.ReduceMax(candidates, [axis], keepdims=0)
    return values, op.Cast(places, to=INT64)
