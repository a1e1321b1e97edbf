"""Running products, extremes and log-sum-exps, for which operator set 20 has no scan."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes

# No axis is longer than 2^31.
_MOST_DOUBLINGS = 31


def doublings(size: Any) -> Iterator[int]:
    """Yields 1, 2, 4, ... below a size, or below the bound of an open one."""
    if isinstance(size, torch.SymInt):
        size = float(size.node.shape_env.bound_sympy(size.node.expr).upper)
    return (1 << step for step in range(_MOST_DOUBLINGS) if 1 << step < size)


def scan(combine: Callable[..., list[Tensor]], dim: int, *rows: Tensor) -> list[Tensor]:
    """A Hillis-Steele scan. `combine` takes the earlier element of each tensor, then the later."""
    if rows[0].dim() == 0:
        return [row.clone() for row in rows]
    later = [row.transpose(dim, -1) for row in rows]
    index = torch.arange(later[0].shape[-1], device=rows[0].device)
    for distance in doublings(index.shape[0]):
        earlier = [row.index_select(-1, (index - distance).clamp(min=0)) for row in later]
        pairs = zip(later, combine(*earlier, *later), strict=True)
        later = [torch.where(index < distance, own, combined) for own, combined in pairs]
    return [row.transpose(dim, -1).clone(memory_format=torch.contiguous_format) for row in later]


def positions_along(x: Tensor, dim: int) -> Tensor:
    """Each element's position on one axis, in the shape of `x`."""
    if x.dim() == 0:
        return torch.zeros_like(x, dtype=torch.int64)
    index = torch.arange(x.shape[dim], device=x.device)
    return index[(..., *[None] * (x.dim() - 1 - dim % x.dim()))].expand(x.shape)


def _widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32)) if x.is_floating_point() else x


@decomposes(aten.logcumsumexp.default)
def _logcumsumexp(x: Tensor, dim: int) -> Tensor:
    """Subtracting the row's maximum would flush early terms to zero."""
    return scan(lambda a, b: [torch.logaddexp(b, a)], dim, _widened(x))[0].to(x.dtype)


@decomposes(aten.cumprod.default)
def _cumprod(x: Tensor, dim: int, *, dtype: Any = None) -> Tensor:
    x = x.to(dtype or (x.dtype if x.is_floating_point() or x.is_complex() else torch.int64))
    return scan(lambda a, b: [a * b], dim, _widened(x))[0].to(x.dtype)


def _running_extreme(holds: Callable[[Tensor, Tensor], Tensor]) -> Callable[..., Any]:
    """Of equal elements the last wins, and NaN wins over every number."""

    def combine(a: Tensor, at_a: Tensor, b: Tensor, at_b: Tensor) -> list[Tensor]:
        wins = holds(b, a) | b.isnan() if b.is_floating_point() else holds(b, a)
        return [torch.where(wins, b, a), torch.where(wins, at_b, at_a)]

    def decompose(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        numbers = x.int() if x.dtype == torch.bool else x
        values, places = scan(combine, dim, numbers, positions_along(x, dim))
        return values.to(x.dtype), places

    return decompose


decomposes(aten.cummax.default)(_running_extreme(torch.ge))
decomposes(aten.cummin.default)(_running_extreme(torch.le))
