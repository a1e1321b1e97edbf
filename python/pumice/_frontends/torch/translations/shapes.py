"""Operators that only move elements."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from .building import (
    op,
    per_axis,
    positions,
    scalar,
    size_of,
    sizes_of,
    transpose,
    unsqueeze,
    vector,
)
from .tables import aten, decomposes, decomposes_each, distrust, is_fixed, translates, unsupported

# Some versions of the translations order the channels wrongly, or repeat along the wrong axis.
distrust(aten.pixel_unshuffle.default, aten.repeat_interleave.self_int)


@translates(aten.unbind.int)
def _unbind(self: Any, dim: int = 0) -> list[Any]:
    """The exporter's translation fails on an axis of size 1."""
    return [op.Gather(self, scalar(i), axis=dim) for i in range(self.shape[dim])]


@decomposes(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(x: Tensor, dim: int | Sequence[int] | None = None) -> Any:
    """PyTorch keeps an axis of any size but 1, and ONNX refuses it.

    A size that varies was traced as one other than 1, which each run checks.
    """
    asked = range(x.dim()) if dim is None else [dim] if isinstance(dim, int) else dim
    ones = {
        axis % x.dim() for axis in asked if x.dim() and statically_known_true(x.shape[axis] == 1)
    }
    return torch.ops.prims.squeeze(x, sorted(ones)) if ones else aten.alias(x)


@translates(aten.sym_numel.default)
def _count_elements(self: Any) -> Any:
    return op.Size(self)


@translates(aten.copy.default)
def _copy(self: Any, src: Any, non_blocking: bool = False) -> Any:
    return op.Expand(op.CastLike(src, self), op.Shape(self))


def _rotate(x: Any, shift: Any, axis: int, size: Any) -> Any:
    if size == 0:
        return x
    if isinstance(size, int) and isinstance(shift, int):
        cut = -shift % size
        parts = (
            op.Slice(x, vector(a), vector(b), vector(axis)) for a, b in [(cut, size), (0, cut)]
        )
        return op.Concat(*parts, axis=axis)
    return op.Gather(x, op.Mod(positions(size) - scalar(shift), scalar(size)), axis=axis)


@translates(aten.roll.default)
def _roll(self: Any, shifts: list[Any], dims: Any = ()) -> Any:
    """A shift may be longer than its axis."""
    if not dims or not len(self.shape):
        count = math.prod(sizes_of(self))
        flat = _rotate(op.Reshape(self, vector(count), allowzero=True), shifts[0], 0, count)
        return op.Reshape(flat, op.Shape(self), allowzero=True)
    result = self
    for shift, axis in zip(shifts, dims, strict=True):
        result = _rotate(result, shift, axis, size_of(self, axis))
    return result


@translates(aten.diagonal.default, aten.diagonal_copy.default)
def _diagonal(self: Any, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    """The exporter multiplies by a mask, through which NaN and infinity spread."""
    rank = len(self.shape)
    axes = [dim1 % rank, dim2 % rank]
    others = [axis for axis in range(rank) if axis not in axes]
    rows, columns = (scalar(size_of(self, axis)) for axis in axes)
    row, column = max(-offset, 0), max(offset, 0)
    length = op.Max(op.Min(rows - row, columns - column), scalar(0))
    shape = vector(*(size_of(self, axis) for axis in others), rows * columns)
    flat = op.Reshape(transpose(self, others + axes), shape, allowzero=True)
    return op.Gather(flat, positions(length) * (columns + 1) + columns * row + column, axis=-1)


@decomposes(aten.diagonal_scatter.default)
def _diagonal_scatter(x: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Any:
    if is_fixed(src.numel(), 0):
        return x.clone()
    index = torch.arange(src.shape[-1], device=x.device)
    places = [*[None] * (x.dim() - 2), index + max(-offset, 0), index + max(offset, 0)]
    result = aten.index_put(x.movedim((dim1, dim2), (-2, -1)), places, src.to(x.dtype))
    return result.movedim((-2, -1), (dim1, dim2)).contiguous()


def _addresses(
    x: Tensor, size: list[int], stride: list[int], offset: int | None
) -> tuple[list[int], Tensor]:
    """The order of the axes of `x` in memory, and where in that memory the strides lead."""
    order = list(range(x.dim()))
    if not x.is_contiguous():
        order.sort(key=x.stride, reverse=True)
    start = 0 if offset is None else offset - x.storage_offset()
    last = start + sum((n - 1) * step for n, step in zip(size, stride, strict=True))
    if not x.permute(order).is_contiguous() or (all(size) and (start < 0 or last >= x.numel())):
        raise unsupported("as_strided on a view that leaves out a part of its memory")
    index = torch.scalar_tensor(start, dtype=torch.int64, device=x.device)
    for n, step in zip(size, stride, strict=True):
        index = index.unsqueeze(-1) + torch.arange(n, device=x.device) * step
    return order, index


@decomposes(aten.as_strided.default)
def _as_strided(x: Tensor, size: list[int], stride: list[int], offset: int | None = None) -> Tensor:
    order, index = _addresses(x, size, stride, offset)
    return aten.index(x.permute(order).reshape(-1), [index])


@decomposes(aten.as_strided_scatter.default)
def _as_strided_scatter(
    x: Tensor, src: Tensor, size: list[int], stride: list[int], offset: int | None = None
) -> Tensor:
    order, index = _addresses(x, size, stride, offset)
    result = x.permute(order).put(index, src.to(x.dtype))
    return result.permute([order.index(axis) for axis in range(x.dim())])


@decomposes(aten.resize.default)
def _resize(x: Tensor, size: list[int], *, memory_format: Any = None) -> Tensor:
    """PyTorch keeps the start of the memory, and leaves any new elements undefined."""
    if not x.is_contiguous() or memory_format not in (None, torch.contiguous_format):
        raise unsupported("resize_ of a tensor that is not contiguous")
    return torch.constant_pad_nd(x.reshape(-1), [0, math.prod(size) - x.numel()]).view(size)


@decomposes(aten.empty_permuted.default)
def _empty_permuted(size: list[int], order: list[int], **options: Any) -> Tensor:
    stored = torch.zeros([size[axis] for axis in order], **options)
    return stored.permute([order.index(axis) for axis in range(len(size))])


@decomposes(aten.cat.default)
def _cat(tensors: list[Tensor], dim: int = 0) -> Any:
    """The translation skips each empty vector, and fails if that leaves nothing."""
    if not all(x.dim() == 1 and is_fixed(x.shape[0], 0) for x in tensors):
        return NotImplemented
    return tensors[0].new_zeros(
        0, dtype=functools.reduce(torch.promote_types, (x.dtype for x in tensors))
    )


@decomposes(aten.constant_pad_nd.default)
def _pad_complex(x: Tensor, pad: list[int], value: Any = 0) -> Any:
    if not x.is_complex() or value != 0:
        return NotImplemented
    padded = torch.constant_pad_nd(torch.view_as_real(x), [0, 0, *pad])
    return torch.view_as_complex(padded.contiguous())


@decomposes_each(
    aten.pad.default,
    *(aten.reflection_pad1d.default, aten.replication_pad1d.default),
    *(aten.reflection_pad2d.default, aten.replication_pad2d.default),
    *(aten.reflection_pad3d.default, aten.replication_pad3d.default),
)
def _cropping_last(operator: Any, x: Tensor, pad: list[int], *others: Any) -> Any:
    """A border repeats the elements of the whole tensor. ONNX would crop it first."""
    is_border = operator != aten.pad.default or others[:1] in (("reflect",), ("replicate",))
    if not is_border or not any(isinstance(n, int) and n < 0 for n in pad):
        return NotImplemented
    padded = operator(x, [torch.sym_max(n, 0) for n in pad], *others)
    return torch.constant_pad_nd(padded, [torch.sym_min(n, 0) for n in pad])


@translates(aten.im2col.default)
def _unfold_patches(self: Any, kernel_size: Any, dilation: Any, padding: Any, stride: Any) -> Any:
    """Counts the patches itself. The exporter uses Reshape's -1, which an empty batch defeats."""
    windows = [per_axis(values, 2) for values in (kernel_size, dilation, padding, stride)]
    *batch, channels, height, width = sizes_of(self)
    x, patches = op.Pad(self, vector(*windows[2], *windows[2]), None, vector(-2, -1)), 1
    for axis, size, taps, gap, pad, step in zip((-2, -1), (height, width), *windows, strict=True):
        count = op.Div(scalar(size + (2 * pad - gap * (taps - 1) - 1 + step)), scalar(step))
        x = op.Gather(x, unsqueeze(positions(taps) * gap, 1) + positions(count) * step, axis=axis)
        patches = count * patches
    first = len(batch) + 1
    x = transpose(x, [*range(first), first, first + 2, first + 1, first + 3])
    return op.Reshape(x, vector(*batch, channels * math.prod(windows[0]), patches), allowzero=True)
