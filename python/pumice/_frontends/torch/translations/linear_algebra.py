"""Inverses, determinants and linear systems, as camera models and normalizing flows use them.

Factorizations are unrolled column by column, which suits small matrices of a fixed size. A
triangular matrix is inverted in matrix products, whose number grows with the logarithm of its size.
"""

from typing import Any

import torch
from torch import Tensor

from .scans import doublings
from .tables import aten, decomposes, is_fixed, unsupported


def _order(a: Tensor) -> int:
    """The number of steps of a factorization."""
    if a.is_complex() or not all(isinstance(size, int) for size in a.shape[-2:]):
        raise unsupported("factorizing matrices that are complex or have an open size")
    return int(min(a.shape[-2:]))


def _coordinates(a: Tensor) -> tuple[Tensor, Tensor]:
    rows, columns = (torch.arange(size, device=a.device) for size in a.shape[-2:])
    return rows[:, None], columns


def _identity(a: Tensor) -> Tensor:
    return torch.eq(*_coordinates(a)).to(a.dtype)


def _by_columns(a: Tensor) -> Tensor:
    """Gives a result LAPACK's strides, on which the views that were traced after it rely."""
    return a.mT.clone(memory_format=torch.contiguous_format).mT


def _first_failure(fails: Tensor) -> Tensor:
    """LAPACK's `info`, which counts the steps from 1, and is 0 if none has failed."""
    if is_fixed(fails.numel(), 0):
        return fails.new_zeros(fails.shape[:-1], dtype=torch.int32)
    return ((fails.int().argmax(-1) + 1) * fails.any(-1)).int()


def _invert_triangle(a: Tensor, upper: bool, is_unit: bool = False) -> Tensor:
    """Doubles the size of the inverted blocks on the diagonal, and never reads the other triangle.

    [A 0]^-1   [     A^-1        0  ]
    [C B]    = [-B^-1 C A^-1   B^-1 ]
    """
    if upper:
        return _invert_triangle(a.mT, False, is_unit).mT
    rows, columns = _coordinates(a)
    result = (torch.ones_like(a) if is_unit else a.reciprocal()).masked_fill(rows != columns, 0)
    for size in doublings(a.shape[-1]):
        is_corner = (rows // size == columns // size + 1) & (columns // size % 2 == 0)
        result = torch.where(is_corner, -(result @ a.masked_fill(~is_corner, 0) @ result), result)
    return result


@decomposes(aten.linalg_solve_triangular.default)
def _solve_triangular(
    a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    inverse = _invert_triangle(a, upper, unitriangular)
    return _by_columns(inverse @ b if left else b @ inverse)


@decomposes(aten.triangular_solve.default)
def _triangular_solve(
    b: Tensor, a: Tensor, upper: bool = True, transpose: bool = False, unitriangular: bool = False
) -> tuple[Tensor, Tensor]:
    inverse = _invert_triangle(a, upper, unitriangular)
    x = (inverse.mT if transpose else inverse) @ b
    return _by_columns(x), _by_columns(a.expand(*x.shape[:-2], *a.shape[-2:]))


def _swapped(index: Tensor, step: int, other: Tensor) -> Tensor:
    return torch.where(index == step, other, torch.where(index == other, step, index))


@decomposes(aten.linalg_lu_factor_ex.default)
def _factorize(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> tuple[Tensor, ...]:
    """Gaussian elimination with partial pivoting. Gives L and U in one matrix, as LAPACK does."""
    steps = _order(a)
    rows, columns = _coordinates(a)
    pivots = a.new_zeros(*a.shape[:-2], steps, dtype=torch.int64)
    for step in range(0 if is_fixed(a.numel(), 0) else steps):
        best = a[..., step : None if pivot else step + 1, step].abs().argmax(-1, True) + step
        pivots = torch.where(columns[:steps] == step, best, pivots)
        a = a.gather(-2, _swapped(rows, step, best[..., None]).expand(a.shape))
        row, column = a[..., step, None, :], a[..., step, None]
        divisor = row[..., step, None]
        factors = column / divisor.masked_fill(divisor == 0, 1)
        updated = torch.where(columns == step, factors, a - factors * row)
        a = torch.where((rows > step) & (columns >= step), updated, a)
    return _by_columns(a), (pivots + 1).int(), _first_failure(a.diagonal(0, -2, -1) == 0)


def _permutation(lu: Tensor, pivots: Tensor) -> Tensor:
    """The matrix P of A = P L U. Its row i has a 1 where the swaps have taken row i of A."""
    index = torch.arange(lu.shape[-2], device=lu.device)
    places = index.expand(*pivots.shape[:-1], -1)
    for step in range(_order(lu)):
        places = _swapped(places, step, pivots[..., step, None].long() - 1)
    return (places[..., None] == index).to(lu.dtype)


@decomposes(aten.lu_unpack.default)
def _unpack(
    lu: Tensor, pivots: Tensor, unpack_data: bool = True, unpack_pivots: bool = True
) -> tuple[Tensor, ...]:
    size = _order(lu)
    lower, upper = lu[..., :size], lu[..., :size, :]
    return (
        _permutation(lu, pivots) if unpack_pivots else lu.new_zeros(0),
        lower.tril(-1) + _identity(lower) if unpack_data else lu.new_zeros(0),
        upper.triu() if unpack_data else lu.new_zeros(0),
    )


@decomposes(aten.linalg_lu.default)
def _lu(a: Tensor, *, pivot: bool = True) -> tuple[Tensor, ...]:
    lu, pivots, _ = _factorize(a, pivot=pivot)
    return _unpack(lu, pivots, True, pivot)


@decomposes(aten.linalg_lu_solve.default)
def _lu_solve(
    lu: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False
) -> Tensor:
    if not left:
        return _by_columns(_lu_solve(lu, pivots, b.mT, adjoint=not adjoint).mT)
    factors = [
        _permutation(lu, pivots).mT,
        _invert_triangle(lu, upper=False, is_unit=True),
        _invert_triangle(lu, upper=True),
    ]
    for factor in [factor.mT for factor in reversed(factors)] if adjoint else factors:
        b = factor @ b
    return _by_columns(b)


@decomposes(aten._linalg_solve_ex.default)
def _solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool = False) -> Any:
    lu, pivots, info = _factorize(a)
    if b.dim() == 1 or (b.dim() == a.dim() - 1 and b.shape == a.shape[:-1]):
        return _lu_solve(lu, pivots, b[..., None], left=left)[..., 0].clone(), lu, pivots, info
    return _lu_solve(lu, pivots, b, left=left), lu, pivots, info


@decomposes(aten.linalg_inv_ex.default)
def _invert(a: Tensor, *, check_errors: bool = False) -> tuple[Tensor, Tensor]:
    lu, pivots, info = _factorize(a)
    return _lu_solve(lu, pivots, _identity(a)), info


@decomposes(aten._linalg_check_errors.default)
def _check_errors(*arguments: Any, **options: Any) -> None:
    """Where PyTorch would raise an error, the result has infinities or NaN."""


@decomposes(aten._linalg_slogdet.default)
def _slogdet(a: Tensor) -> tuple[Tensor, ...]:
    """Sums the logarithms of the pivots, since the determinant itself may overflow."""
    lu, pivots, _ = _factorize(a)
    diagonal = lu.diagonal(0, -2, -1)
    signs = torch.where(pivots == _coordinates(a)[1] + 1, diagonal, -diagonal).sign()
    return signs.prod(-1), diagonal.abs().log().sum(-1), lu, pivots


@decomposes(aten.logdet.default)
def _logdet(a: Tensor) -> Tensor:
    sign, logarithm, *_ = _slogdet(a)
    return logarithm.masked_fill(sign < 0, torch.nan)


@decomposes(aten.linalg_cholesky_ex.default)
def _cholesky_ex(a: Tensor, *, upper: bool = False, check_errors: bool = False) -> Any:
    a = a.mT if upper else a
    rows, columns = _coordinates(a)
    for step in range(0 if is_fixed(a.numel(), 0) else _order(a)):
        column = a[..., step, None] / a[..., step, None, step, None].sqrt()
        a = torch.where(
            columns == step, column, torch.where(columns > step, a - column * column.mT, a)
        )
    lower = a.masked_fill(rows < columns, 0)
    return _by_columns(lower.mT if upper else lower), _first_failure(~(a.diagonal(0, -2, -1) > 0))


# Newer versions of PyTorch have removed this operator.
@decomposes("aten::cholesky")
def _cholesky(a: Tensor, upper: bool = False) -> Any:
    return _cholesky_ex(a, upper=upper)[0]


@decomposes(aten.cholesky_solve.default)
def _cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    inverse = _invert_triangle(factor.mT if upper else factor, upper=False)
    return _by_columns(inverse.mT @ (inverse @ b))


@decomposes(aten.cholesky_inverse.default)
def _cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    return _cholesky_solve(_identity(factor), factor, upper)
