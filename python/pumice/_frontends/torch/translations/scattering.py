"""Scatters along one axis, with their reductions, and bags of embeddings."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .building import (
    BOOL,
    FLOAT,
    INT64,
    as_vector,
    constant,
    op,
    positions,
    scalar,
    size_of,
    unsqueeze,
    vector,
    without_wrapping,
)
from .tables import aten, decomposes, distrust, translates, unsupported

_REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "amax": "max", "amin": "min"}


def _identity(reduction: str, dtype: Any) -> Any:
    if reduction in ("add", "mul"):
        return constant(int(reduction == "mul"), dtype)
    if dtype == BOOL:
        return constant(reduction == "min", dtype)
    if dtype.is_floating_point():
        return constant(math.inf if reduction == "min" else -math.inf, dtype)
    limits = np.iinfo(dtype.numpy())
    return constant(limits.max if reduction == "min" else limits.min, dtype)


@translates(aten.scatter.src, aten.scatter_reduce.two)
def _scatter(
    self: Any, dim: int, index: Any, src: Any, reduce: str = "", *, include_self: bool = True
) -> Any:
    if 0 in list(index.shape):
        return self
    rank = max(len(self.shape), 1)
    x, index, updates = as_vector(self), without_wrapping(as_vector(index)), as_vector(src)
    # The source may be larger than the index.
    shape = op.Shape(index)
    updates = op.Slice(updates, vector(*[0] * rank), shape)

    def scatter(base: Any, values: Any, reduction: str) -> Any:
        return op.ScatterElements(base, index, values, axis=dim, reduction=reduction)

    reduction = _REDUCTIONS[reduce] if reduce else "none"
    if not include_self:
        x = scatter(x, op.Expand(_identity(reduction, self.dtype), shape), "none")
    result = scatter(x, updates, reduction)
    if reduce == "mean":
        one = constant(1, INT64)
        own = op.Expand(constant(int(include_self), INT64), op.Shape(x))
        count = op.Cast(op.Max(scatter(own, op.Expand(one, shape), "add"), one), to=self.dtype)
        # The mean of integers is rounded down.
        result = (result - op.Mod(result, count) if self.dtype.is_integer() else result) / count
    return result if len(self.shape) else op.Reshape(result, vector())


@translates(aten.scatter_add.default)
def _scatter_add(self: Any, dim: int, index: Any, src: Any) -> Any:
    return _scatter(self, dim, index, src, "sum")


@translates(aten.scatter.value)
def _scatter_value(self: Any, dim: int, index: Any, value: Any) -> Any:
    is_number = isinstance(value, int | float)
    element = constant(value, self.dtype) if is_number else op.Cast(value, to=self.dtype)
    source = op.Expand(element, op.Shape(index))
    source.shape = index.shape
    return _scatter(self, dim, index, source)


@decomposes(aten.scatter.reduce, aten.scatter.value_reduce)
def _scatter_with_reduce(x: Tensor, dim: int, index: Tensor, src: Any, *, reduce: str) -> Tensor:
    updates = src if isinstance(src, Tensor) else x.new_full(index.shape, src)
    return x.scatter_reduce(dim, index, updates, {"add": "sum", "multiply": "prod"}[reduce])


@translates(aten.bincount.default)
def _bincount(self: Any, weights: Any = None, minlength: Any = 0) -> Any:
    bins, dtype = op.Cast(self, to=INT64), INT64 if weights is None else weights.dtype
    if weights is not None and dtype != FLOAT:
        raise unsupported("bincount with weights other than float32, whose sums are float64,")
    size = op.ReduceMax(op.Concat(bins + 1, vector(minlength), axis=0))
    terms = op.Expand(scalar(1), op.Shape(bins)) if weights is None else weights
    zeros = op.Expand(constant(0, dtype), size)
    return op.ScatterElements(zeros, without_wrapping(bins), terms, reduction="add")


def _spread(index: Tensor, source: Tensor, dim: int) -> Tensor:
    """Repeats an index whose last axis is `dim`, to the shape of the source."""
    return index[(..., *[None] * (source.dim() - 1 - dim % source.dim()))].expand(source.shape)


@decomposes(aten.index_reduce.default)
def _index_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    source = torch.atleast_1d(source)
    places = _spread(index.reshape(-1).long(), source, dim)
    result = torch.atleast_1d(x).scatter_reduce(
        dim, places, source, reduce, include_self=include_self
    )
    return result if x.dim() else result[0].clone()


@decomposes(aten.segment_reduce.default)
def _segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """Scatters the rows into their segments. One more segment takes the rows that are in none."""
    if offsets is not None:
        starts, ends = offsets[..., :-1], offsets[..., 1:]
    elif lengths is not None:
        ends = lengths.cumsum(-1)
        starts = ends - lengths
    else:
        raise unsupported("segment_reduce without lengths or offsets")
    axis, count = axis % data.dim(), ends.shape[-1]
    rows = torch.arange(data.shape[axis], device=data.device)
    segment = (rows[:, None] >= ends[..., None, :]).sum(-1)
    segment = torch.where(rows < starts[..., :1], torch.full_like(segment, count), segment)
    kind = {"max": "amax", "min": "amin", "mean": "sum"}.get(reduce, reduce)
    neutral = {"amax": -math.inf, "amin": math.inf, "sum": 0, "prod": 1}[kind]
    shape = *data.shape[:axis], count + 1, *data.shape[axis + 1 :]
    result = data.new_full(shape, neutral if initial is None else initial)
    result = result.scatter_reduce(axis, _spread(segment, data, axis), data, kind)
    result = result.narrow(axis, 0, count).contiguous()
    if reduce != "mean":
        return result
    # The mean of an empty segment is NaN, unless there is an initial value.
    return result / _spread((ends - starts).clamp(min=int(initial is not None)), result, axis)


# Their translations take the last row for padding if there is none.
distrust(aten.embedding_bag.default, aten.embedding_bag.padding_idx)


@translates(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def _embedding_bag(
    weight: Any,
    indices: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> list[Any]:
    """Scatters the rows into their bags. One more bag takes the rows that do not count."""
    kind, dtype = ["sum", "mean", "amax"][mode], weight.dtype
    bags = scalar(size_of(offsets, 0) - int(include_last_offset))
    has_begun = unsqueeze(positions(size_of(indices, 0)), 1) >= op.Cast(offsets, to=INT64)
    bag = op.ReduceSum(op.Cast(has_begun, to=INT64), [1], keepdims=0) - 1
    # Only PyTorch's kernel for plain sums stops at the last offset.
    if kind != "sum" or padding_idx >= 0:
        bag = op.Min(bag, bags - 1)
    if padding_idx >= 0:
        bag = op.Where(op.Equal(indices, constant(padding_idx, indices.dtype)), bags, bag)
    rows = op.Gather(weight, without_wrapping(indices))
    if per_sample_weights is not None:
        rows = rows * unsqueeze(per_sample_weights, 1)

    def collect(values: Any, width: Any, reduction: str, dtype: Any) -> Any:
        empty = op.Expand(_identity(reduction, dtype), vector(bags + 1, width))
        filled = op.ScatterND(empty, unsqueeze(bag, 1), values, reduction=reduction)
        return op.Slice(filled, vector(0), vector(bags))

    result = collect(rows, size_of(weight, 1), _REDUCTIONS[kind], dtype)
    if kind == "sum":
        return [result]
    count = collect(op.Expand(scalar(1), vector(size_of(indices, 0), 1)), 1, "add", INT64)
    result = result / op.Cast(count, to=dtype) if kind == "mean" else result
    return [op.Where(op.Equal(count, scalar(0)), constant(0, dtype), result)]
