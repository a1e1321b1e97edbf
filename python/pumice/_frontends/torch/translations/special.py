"""The gamma functions that probability distributions need, and the Bessel functions of windows."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes, unsupported
from .transcendental import on_floats, polynomial

# The Bernoulli numbers B2, B4, ... of Stirling's series, which is exact in float32 from _SHIFT on.
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30}
_SHIFT = 4

# Bessel functions take their power series below this, and their asymptotic series from it on.
_BESSEL_SPLIT = 9.0
_POWER_TERMS, _ASYMPTOTIC_TERMS = 17, 9


def _reflected(x: Tensor) -> tuple[Tensor, Tensor]:
    """Gives a number that is not negative, and the angle of Euler's reflection formula."""
    return torch.where(x < 0, 1.0 - x, x), (x - x.round()) * math.pi


@decomposes(aten.lgamma.default)
@on_floats
def _lgamma(x: Tensor) -> Tensor:
    """Moves a small argument up by Γ(x + 1) = x Γ(x), and then sums Stirling's series."""
    y, angle = _reflected(x)
    z = torch.where(y < _SHIFT, y + _SHIFT, y)
    series = polynomial((z * z).reciprocal(), [b / (n * (n - 1)) for n, b in _BERNOULLI.items()])
    result = (z - 0.5) * (z.log() - 1.0) + (math.log(2 * math.pi) - 1) / 2 + series / z
    factors = math.prod((y + step for step in range(1, _SHIFT)), start=y)
    result = torch.where(y < _SHIFT, result - factors.log(), result)
    result = result.masked_fill((y == 1) | (y == 2), 0)
    result = torch.where(x < 0, math.log(math.pi) - angle.sin().abs().log() - result, result)
    return result.masked_fill(x.isinf(), math.inf)


@decomposes(aten.digamma.default)
@on_floats
def _digamma(x: Tensor) -> Tensor:
    y, angle = _reflected(x)
    z = y + _SHIFT
    inverse = (z * z).reciprocal()
    result = (
        z.log() - 0.5 / z - inverse * polynomial(inverse, [b / n for n, b in _BERNOULLI.items()])
    )
    for step in reversed(range(1, _SHIFT)):
        result = result - (y + step).reciprocal()
    result = result - y.reciprocal()
    mirrored = (result - angle.cos() / angle.sin() * math.pi).masked_fill(angle == 0, math.nan)
    return torch.where(x < 0, mirrored, result)


@decomposes(aten.polygamma.default)
def _polygamma(n: int, x: Tensor) -> Tensor:
    if n != 0:
        raise unsupported(f"polygamma of the order {n}")
    return x.digamma()


@decomposes(aten.special_entr.default)
@on_floats
def _entropy(x: Tensor) -> Tensor:
    return (-x * x.log()).masked_fill(x == 0, 0).masked_fill(x < 0, -math.inf)


def _bessel(order: int, is_scaled: bool) -> Callable[..., Any]:
    """The modified function of the first kind. The scaled one is divided by exp(|x|)."""
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_POWER_TERMS)]
    asymptote = [(2 * math.pi) ** -0.5]
    for k in range(1, _ASYMPTOTIC_TERMS):
        asymptote.append(asymptote[-1] * ((2 * k - 1) ** 2 - 4 * order**2) / (8 * k))

    def formula(x: Tensor) -> Tensor:
        size = x.abs()
        near = polynomial(x * x * 0.25, powers)
        far = polynomial(size.reciprocal(), asymptote) / size.sqrt()
        if order:
            near, far = near * x * 0.5, torch.where(x < 0, -far, far)
        near, far = (near * (-size).exp(), far) if is_scaled else (near, far * size.exp())
        return torch.where(size < _BESSEL_SPLIT, near, far)

    return on_floats(formula)


decomposes(aten.i0.default, aten.special_modified_bessel_i0.default)(_bessel(0, False))
decomposes(aten.special_i1.default, aten.special_modified_bessel_i1.default)(_bessel(1, False))
decomposes(aten.special_i0e.default)(_bessel(0, True))
decomposes(aten.special_i1e.default)(_bessel(1, True))
