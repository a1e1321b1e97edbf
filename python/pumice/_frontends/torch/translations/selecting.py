"""Operators that pick elements by their values, so that a result's size may depend on data."""

import math
from typing import Any

import torch
from torch import Tensor

from .building import INT64, constant, op, positions, scalar, sizes_of, unsqueeze, vector
from .tables import aten, decomposes, is_fixed, replaces_composite, translates, unsupported


@translates(aten.masked_select.default)
def _masked_select(self: Any, mask: Any) -> Any:
    x = op.Expand(self, op.Shape(mask))
    flags = op.Reshape(op.Expand(mask, op.Shape(x)), vector(-1))
    return op.Compress(op.Reshape(x, vector(-1)), flags, axis=0)


def places_of(x: Tensor, size: Any, fill: int = -1) -> Tensor:
    """The coordinates of the first `size` elements that are not 0. The host waits for nothing."""
    if x.dim() == 0 or is_fixed(x.numel(), 0) or is_fixed(size, 0):
        return x.new_full([size, x.dim()], fill, dtype=torch.int64)
    chosen = x.reshape(-1).bool()
    # One more slot takes the elements that are not wanted.
    slots = (chosen.cumsum(0) - 1).clamp(max=size)
    slots = torch.where(chosen, slots, torch.full_like(slots, size))
    index = torch.arange(chosen.shape[0], device=x.device)
    found = index.new_full([size + 1], -1).scatter(0, slots, index)[:size]
    rest, columns = found.clamp(min=0), list[Tensor]()
    for extent in reversed(x.shape):
        columns.insert(0, (rest % extent).masked_fill(found < 0, fill))
        rest = rest // extent
    return torch.stack(columns, 1)


@decomposes(aten.nonzero_static.default)
def _nonzero_static(x: Tensor, *, size: int, fill_value: int = -1) -> Tensor:
    return places_of(x, size, fill_value)


@replaces_composite(aten.combinations.default)
def _combinations(x: Tensor, r: int = 2, with_replacement: bool = False) -> Any:
    if not isinstance(size := x.shape[0], int):
        raise unsupported("combinations of an open number of elements")
    if r == 0:
        return x.new_zeros(0)
    count = math.comb(size + r - 1 if with_replacement else size, r)
    index = torch.arange(size, device=x.device)
    follows = index[:, None] <= index if with_replacement else index[:, None] < index
    is_ordered = torch.ones_like(index, dtype=torch.bool)
    for _ in range(r - 1):
        is_ordered = is_ordered[..., None] & follows
    return aten.index(x, [places_of(is_ordered, count)]) if count else x.new_zeros(0, r)


@translates(aten.unique_consecutive.default)
def _unique_consecutive(
    self: Any, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> tuple[Any, Any, Any]:
    sizes = sizes_of(self)
    if dim is None or not sizes:
        x, axis, others, length = op.Reshape(self, vector(-1)), 0, [], math.prod(sizes)
    else:
        x, axis, length = self, dim % len(sizes), sizes[dim]
        others = [other for other in range(len(sizes)) if other != axis]
    index = positions(length)
    is_same = op.Cast(op.Equal(x, op.Gather(x, op.Max(index - 1, scalar(0)), axis=axis)), to=INT64)
    is_same = op.ReduceMin(is_same, vector(*others), keepdims=0) if others else is_same
    begins = op.Or(op.Equal(index, scalar(0)), op.Equal(is_same, scalar(0)))
    starts = op.Compress(index, begins, axis=0)
    ends = op.Gather(op.Concat(starts, vector(length), axis=0), positions(op.Size(starts)) + 1)
    inverse = op.CumSum(op.Cast(begins, to=INT64), scalar(0)) - 1
    if dim is None:
        inverse = op.Reshape(inverse, op.Shape(self), allowzero=True)
    nothing = constant([], INT64)
    # Along an axis, PyTorch computes all three results whether or not they are asked for.
    return (
        op.Gather(x, starts, axis=axis),
        inverse if return_inverse or dim is not None else nothing,
        ends - starts if return_counts or dim is not None else nothing,
    )


@translates(aten.repeat_interleave.Tensor)
def _repeat_interleave(repeats: Any, *, output_size: Any = None) -> Any:
    """Gives the element that each position of the result repeats, by counting those that ended."""
    counts = op.Cast(repeats, to=INT64)
    total = op.ReduceSum(counts, keepdims=0) if output_size is None else output_size
    has_ended = unsqueeze(positions(total), 1) >= op.CumSum(counts, scalar(0))
    return op.Cast(
        op.ReduceSum(op.Cast(has_ended, to=INT64), vector(1), keepdims=0), to=repeats.dtype
    )
