"""Reductions: their types, the axes that they keep, and empty ones."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .building import BOOL, FLOAT, INT32, constant, op, scalar, size_of, vector
from .tables import aten, decomposes, decomposes_each, translates


@decomposes_each(
    aten.log_softmax.int,
    aten.softmax.int,
    aten.mean.default,
    aten.mean.dim,
    aten.special_log_softmax.default,
    aten.special_softmax.default,
)
def _converting_first(operator: Any, *arguments: Any, dtype: Any = None, **options: Any) -> Any:
    """`dtype` is the type of the computation, and not only of its result."""
    place = [argument.name for argument in operator._schema.arguments].index("dtype")
    x, *others = arguments[:place]
    dtype = arguments[place] if len(arguments) > place else dtype
    return NotImplemented if dtype is None else operator(x.to(dtype), *others, **options)


def _reduce(kind: str, x: Any, rank: int, dim: Sequence[int] | None, keepdim: bool) -> Any:
    """Reduces as PyTorch does: no `dim` means all axes, and a scalar may be reduced on axis 0."""
    return getattr(op, kind)(x, vector(*dim) if dim and rank else None, keepdims=keepdim)


def _plain(kind: str) -> Callable[..., Any]:
    def translate(self: Any, dim: Any = None, keepdim: bool = False, *, dtype: Any = -1) -> Any:
        x = self if dtype == -1 else op.Cast(self, to=dtype)
        return _reduce(kind, x, len(self.shape), [dim] if isinstance(dim, int) else dim, keepdim)

    return translate


translates(aten.amax.default)(_plain("ReduceMax"))
translates(aten.amin.default)(_plain("ReduceMin"))
translates(aten.mean.dim)(_plain("ReduceMean"))
translates(aten.prod.default, aten.prod.dim_int)(_plain("ReduceProd"))


def _logical(kind: str) -> Callable[..., Any]:
    def translate(self: Any, dim: Any = None, keepdim: bool = False) -> Any:
        x = op.Cast(op.Cast(self, to=BOOL), to=INT32)
        # Here alone, an empty list of axes reduces nothing.
        if dim != []:
            x = _reduce(kind, x, len(self.shape), [dim] if isinstance(dim, int) else dim, keepdim)
        # The maximum of no elements is the lowest integer.
        return op.Greater(x, constant(0, INT32))

    return translate


translates(aten.all.default, aten.all.dim, aten.all.dims)(_logical("ReduceMin"))
translates(aten.any.default, aten.any.dim, aten.any.dims)(_logical("ReduceMax"))


@decomposes_each(aten.argmax.default, aten.argmin.default)
def _position_of(operator: Any, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return operator(x).view([1] * x.dim()) if dim is None and keepdim else NotImplemented


@decomposes(aten.linalg_vector_norm.default)
def _norm(x: Tensor, ord: float = 2, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
    if (dim is None and keepdim) or (dim is not None and x.dim() == 0):
        return torch.linalg.vector_norm(x, ord, **options).view([1] * x.dim())
    return NotImplemented


@decomposes(aten.sort.stable)
def _sort(x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    """The compiler's sorts are all stable."""
    return aten.sort.default(x, dim, descending)


@decomposes(aten.logsumexp.default)
def _logsumexp(x: Tensor, dim: list[int], keepdim: bool = False) -> Any:
    if x.is_floating_point() or x.is_complex():
        return NotImplemented
    return torch.logsumexp(x.to(torch.get_default_dtype()), dim, keepdim)


@translates(torch.ops.prims.sum.default)
def _sum(inp: Any, dims: Any, *, output_dtype: Any = None) -> Any:
    """Decompositions need it, and onnxscript 0.5 has no translation."""
    x = inp if output_dtype in (None, -1) else op.Cast(inp, to=output_dtype)
    return _reduce("ReduceSum", x, len(inp.shape), dims, False)


@translates(torch.ops.prims.var.default)
def _variance(inp: Any, dims: Any, correction: Any = 1, *, output_dtype: Any = None) -> Any:
    rank = len(inp.shape)
    deviation = inp - _reduce("ReduceMean", inp, rank, dims, True)
    result = _reduce("ReduceMean", deviation * deviation, rank, dims, False)
    if correction:
        axes = dims if dims and rank else range(rank)
        count = op.Cast(scalar(math.prod(size_of(inp, axis) for axis in axes)), to=FLOAT)
        freedom = op.Relu(count - float(correction))
        result = result * op.CastLike(count / freedom, inp)
    return result if output_dtype in (None, -1) else op.Cast(result, to=output_dtype)


@decomposes(aten._is_all_true.default)
def _is_all_true(x: Tensor) -> Any:
    """`torch._check_tensor_all`, with which Transformers checks its inputs, calls this."""
    return x.all()


@decomposes(aten._is_any_true.default)
def _is_any_true(x: Tensor) -> Any:
    return x.any()
