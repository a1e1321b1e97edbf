"""Scatters along one axis, with their reductions."""

import math
from typing import Any

import numpy as np

from .building import BOOL, INT64, as_vector, constant, op, vector, without_wrapping
from .tables import aten, translates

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
