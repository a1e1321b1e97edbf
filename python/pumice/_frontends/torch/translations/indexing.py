"""Gathers, and x[indices] = values, with any mixture of masks, integer tensors and slices."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .building import (
    BOOL,
    INT64,
    as_vector,
    constant,
    ir,
    op,
    scalar,
    size_of,
    transpose,
    vector,
    with_trailing_axes,
    without_wrapping,
)
from .tables import aten, decomposes, is_fixed, translates, unsupported


def _is_mask(index: Any) -> bool:
    return index.dtype in (BOOL, ir.DataType.UINT8)


@dataclass
class _Selection:
    """The indices as GatherND and ScatterND take them, once the indexed axes come first."""

    coordinates: Any
    # The shape to which the indices broadcast, and its rank.
    shape: Any
    rank: int
    indexed: list[int]
    sliced: list[int]

    @property
    def order(self) -> list[int]:
        """GatherND puts the indices' axes first. PyTorch leaves adjacent ones in their place."""
        are_adjacent = self.indexed[-1] - self.indexed[0] == len(self.indexed) - 1
        before = self.indexed[0] if are_adjacent else 0
        axes = list(range(self.rank + len(self.sliced)))
        return axes[self.rank : self.rank + before] + axes[: self.rank] + axes[self.rank + before :]


def _select(x: Any, indices: Sequence[Any]) -> _Selection:
    # A mask stands for one vector of positions for each of its axes.
    columns: list[Any] = []
    rank = 0
    for index in indices:
        if index is None:
            columns.append(None)
        elif not _is_mask(index):
            columns.append(op.Cast(index, to=INT64))
            rank = max(rank, len(index.shape))
        elif len(index.shape) == 0:
            raise unsupported("indexing with a mask that has no axes")
        else:
            found = op.NonZero(index)
            columns += [op.Gather(found, scalar(axis)) for axis in range(len(index.shape))]
            rank = max(rank, 1)
    indexed = [axis for axis, column in enumerate(columns) if column is not None]
    given = [columns[axis] for axis in indexed]
    shape = op.Shape(op.Max(*given))
    parts = (with_trailing_axes(op.Expand(column, shape), 1) for column in given)
    sliced = [axis for axis in range(len(x.shape)) if axis not in indexed]
    return _Selection(op.Concat(*parts, axis=-1), shape, rank, indexed, sliced)


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


@translates(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(self: Any, indices: Sequence[Any]) -> Any:
    chosen = _select(self, indices)
    found = op.GatherND(transpose(self, chosen.indexed + chosen.sliced), chosen.coordinates)
    return transpose(found, chosen.order)


def _with_rank(values: Any, rank: int) -> Any:
    """Adds or removes leading axes of size 1."""
    sizes = [1] * rank + [size_of(values, axis) for axis in range(len(values.shape))]
    return op.Reshape(values, vector(*sizes[len(sizes) - rank :]), allowzero=True)


@translates(aten.index_put.default, aten._unsafe_index_put.default)
def _index_put(self: Any, indices: Sequence[Any], values: Any, accumulate: bool = False) -> Any:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) == 1 and _is_mask(given[0][1]):
        axis, mask = given[0]
        after = len(self.shape) - axis - len(mask.shape)
        # If every selected place gets the same values, the places need not be counted.
        if all(size == 1 for size in list(values.shape)[: max(len(values.shape) - after, 0)]):
            new = op.CastLike(_with_rank(values, after), self)
            mask = with_trailing_axes(op.Cast(mask, to=BOOL), after)
            combine = op.Or if self.dtype == BOOL else op.Add
            return op.Where(mask, combine(self, new) if accumulate else new, self)

    chosen = _select(self, indices)
    shape = op.Concat(chosen.shape, vector(*(size_of(self, a) for a in chosen.sliced)), axis=0)
    updates = transpose(_with_rank(values, len(chosen.order)), _inverse(chosen.order))
    order = chosen.indexed + chosen.sliced
    result = op.ScatterND(
        transpose(self, order),
        chosen.coordinates,
        op.Expand(op.CastLike(updates, self), shape),
        reduction="add" if accumulate else "none",
    )
    return transpose(result, _inverse(order))


@translates(aten.masked_scatter.default)
def _masked_scatter(self: Any, mask: Any, source: Any) -> Any:
    x = op.Expand(self, op.Shape(mask))
    places = op.Transpose(op.NonZero(op.Expand(mask, op.Shape(x))), perm=[1, 0])
    flat = op.Reshape(source, vector(-1))
    return op.ScatterND(x, places, op.Slice(flat, vector(0), op.Shape(places, end=1)))


@translates(aten.embedding.default)
def _embedding(
    weight: Any,
    indices: Any,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Any:
    return op.Gather(weight, without_wrapping(indices))


@translates(aten.index_select.default)
def _index_select(self: Any, dim: int, index: Any) -> Any:
    result = op.Gather(as_vector(self), without_wrapping(as_vector(index)), axis=dim)
    return result if len(self.shape) else op.Reshape(result, vector())


@translates(aten.gather.default)
def _gather(self: Any, dim: int, index: Any, *, sparse_grad: bool = False) -> Any:
    if 0 in list(index.shape):
        return op.Expand(constant(0, self.dtype), op.Shape(index))
    result = op.GatherElements(as_vector(self), without_wrapping(as_vector(index)), axis=dim)
    return result if len(index.shape) else op.Reshape(result, vector())


@decomposes(aten.take_along_dim.default)
def _take_along_dim(x: Tensor, indices: Tensor, dim: int | None = None) -> Any:
    """PyTorch 2.11 wraps the indices around at the traced length of the axis."""
    if dim is None:
        return x.reshape(-1).gather(0, indices.reshape(-1))
    if x.dim() == 0:
        return x.gather(dim, indices)
    dim %= x.dim()
    shape = list(
        torch.broadcast_shapes(*((*t.shape[:dim], 1, *t.shape[dim + 1 :]) for t in (x, indices)))
    )
    x, indices = (t.expand(*shape[:dim], t.shape[dim], *shape[dim + 1 :]) for t in (x, indices))
    return x.gather(dim, torch.where(indices < 0, indices + x.shape[dim], indices))


@decomposes(aten.take.default)
def _take(x: Tensor, index: Tensor) -> Any:
    if is_fixed(index.numel(), 0):
        return x.new_zeros(index.shape)
    return aten.index(x.reshape(-1), [index.reshape(-1)]).view(index.shape)


@decomposes(aten.put.default)
def _put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Any:
    if is_fixed(index.numel(), 0):
        return x.clone()
    flat = x.reshape(-1).index_put([index.reshape(-1)], source.reshape(-1), accumulate)
    return flat.view(x.shape)
