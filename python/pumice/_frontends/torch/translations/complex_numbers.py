"""Complex tensors, as rotary embeddings and Fourier layers use them, by their two real parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .tables import aten, by_definition, decomposes


def _parts(z: Tensor) -> tuple[Tensor, ...]:
    return torch.view_as_real(z).unbind(-1) if z.is_complex() else (z, torch.zeros_like(z))


def _join(real: Tensor, imaginary: Tensor) -> Tensor:
    return torch.view_as_complex(torch.stack([real, imaginary], -1))


def _viewing(view: Callable[..., Tensor]) -> Callable[..., Any]:
    """`view` takes the real tensor, whose last axis has the parts. The strides stay as traced."""

    def decompose(z: Tensor, *arguments: Any, **options: Any) -> Any:
        if not z.is_complex():
            return NotImplemented
        return torch.view_as_complex(view(torch.view_as_real(z), *arguments))

    return decompose


def _axis(dim: int) -> int:
    return dim - 1 if dim < 0 else dim


_VIEWS: dict[Any, Callable[..., Tensor]] = {
    aten.alias.default: aten.alias.default,
    aten.expand.default: lambda x, size: x.expand(*size, 2),
    aten.permute.default: lambda x, dims: x.permute(*map(_axis, dims), -1),
    aten.select.int: lambda x, dim, index: x.select(_axis(dim), index),
    aten.unsqueeze.default: lambda x, dim: x.unsqueeze(_axis(dim)),
}
for _operator, _view in _VIEWS.items():
    decomposes(_operator)(_viewing(_view))


def _on_each_part(operator: Any) -> Callable[..., Any]:
    """For an operator that is linear over the reals in its first operand."""

    def decompose(z: Tensor, *arguments: Any, **options: Any) -> Any:
        if not z.is_complex() or options.get("dtype") is not None:
            return NotImplemented
        return _join(*(operator(part, *arguments, **options) for part in _parts(z)))

    return decompose


for _operator in (
    *(aten.clone.default, aten.flip.default, aten.repeat.default),
    *(aten.gather.default, aten.index.Tensor, aten.index_select.default),
    *(aten.cumsum.default, aten.neg.default, aten.sum.default, aten.sum.dim_IntList),
):
    decomposes(_operator)(_on_each_part(_operator))


def _product(operator: Any) -> Callable[..., Any]:
    def decompose(x: Tensor, y: Tensor) -> Any:
        if not x.is_complex():
            return NotImplemented
        (a, b), (c, d) = _parts(x), _parts(y)
        return _join(operator(a, c) - operator(b, d), operator(a, d) + operator(b, c))

    return decompose


for _operator in aten.bmm.default, aten.matmul.default, aten.mm.default:
    decomposes(_operator)(_product(_operator))


def times_complex_number(x: Tensor, number: complex) -> Tensor:
    a, b = _parts(x)
    return _join(a * number.real - b * number.imag, a * number.imag + b * number.real)


@decomposes(aten.einsum.default)
def _einsum(equation: str, operands: list[Tensor], **options: Any) -> Any:
    if not any(x.is_complex() for x in operands):
        return NotImplemented
    return by_definition(aten.einsum.default, equation, operands, **options)


@decomposes(aten._conj.default, aten._conj_physical.default)
def _conjugate(z: Tensor) -> Tensor:
    if not z.is_complex():
        return z.clone()
    real, imaginary = _parts(z)
    return _join(real, -imaginary)


@decomposes(aten.exp.default)
def _exp(z: Tensor) -> Any:
    """An inverse STFT often takes its spectrum as `magnitude * exp(1j * phase)`."""
    if not z.is_complex():
        return NotImplemented
    real, angle = _parts(z)
    return _join(real.exp() * angle.cos(), real.exp() * angle.sin())
