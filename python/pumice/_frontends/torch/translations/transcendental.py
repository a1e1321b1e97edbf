"""Logarithms, exponentials and angles that neither overflow nor lose their digits near zero."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes, distrust

# PyTorch's own decompositions are stable, and pass NaN on.
distrust(
    aten.log_sigmoid.default,
    aten.logit.default,
    aten.xlogy.Tensor,
    aten.xlogy.Scalar_Self,
    aten.xlogy.Scalar_Other,
)

# With t = 1 / (1 + x / 2), log(erfcx(x) / t) is this polynomial in t to within 1.2e-7, for x >= 0.
# The fit is that of Press et al., Numerical Recipes, section 6.2.
_ERFCX = [
    -1.26551223, 1.00002368, 0.37409196, 0.09678418, -0.18628806,
    0.27886807, -1.13520398, 1.48851587, -0.82215223, 0.17087277,
]  # fmt: skip


def on_floats(formula: Callable[..., Tensor]) -> Callable[..., Any]:
    """Integers give floats, and narrow floats are computed in float32."""

    @functools.wraps(formula)
    def decompose(*operands: Tensor) -> Any:
        dtype = torch.result_type(operands[0], operands[-1])
        if dtype.is_complex:
            return NotImplemented
        dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        wide = torch.promote_types(dtype, torch.float32)
        return formula(*(x.to(wide) for x in operands)).to(dtype)

    return decompose


def polynomial(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    """Horner's rule. The coefficients start at the constant term."""
    result = x * coefficients[-1]
    for coefficient in reversed(coefficients[1:-1]):
        result = (result + coefficient) * x
    return result + coefficients[0]


@decomposes(aten.log1p.default)
@on_floats
def _log1p(x: Tensor) -> Tensor:
    # The compiler's hyperbolic functions are accurate near zero, and a GPU's log and exp are not.
    return torch.where(x.abs() < 0.5, (x / (x + 2.0)).atanh() * 2.0, (x + 1.0).log())


@decomposes(aten.expm1.default, aten.special_expm1.default)
@on_floats
def _expm1(x: Tensor) -> Tensor:
    half = x * 0.5
    return torch.where(x.abs() < 0.5, half.sinh() * half.exp() * 2.0, x.exp() - 1.0)


def _logarithm(base: float) -> Callable[..., Any]:
    """Takes out the nearest power of the base first, so that floor and ceil get the right side.

    For example, log2(1025) is computed as 10 + log2(1025 / 1024), and log2(1024) is exactly 10.
    """
    # A GPU cannot divide by more than 2^126.
    limit = math.floor(math.log(2.0**126, base))

    def formula(x: Tensor) -> Tensor:
        whole = (x.log() / math.log(base)).round().clamp(-limit, limit)
        power = torch.pow(base, whole)
        return torch.where(power == x, whole, whole + (x / power).log() / math.log(base))

    return on_floats(formula)


decomposes(aten.log2.default)(_logarithm(2.0))
decomposes(aten.log10.default)(_logarithm(10.0))


def _distance(a: Tensor, b: Tensor) -> Tensor:
    """Returns |a - b|, but 0 instead of NaN for equal infinities."""
    return torch.where(a == b, 0.0, (a - b).abs())


@decomposes(aten.logaddexp.default)
@on_floats
def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a < b, b, a) + (-_distance(a, b)).exp().log1p()


@decomposes(aten.logaddexp2.default)
@on_floats
def _logaddexp2(a: Tensor, b: Tensor) -> Tensor:
    return torch.where(a < b, b, a) + (_distance(a, b) * -math.log(2)).exp().log1p() / math.log(2)


def _erfcx_of_magnitude(x: Tensor) -> Tensor:
    t = (x.abs() * 0.5 + 1.0).reciprocal()
    return polynomial(t, _ERFCX).exp() * t


@decomposes(aten.special_erfcx.default)
@on_floats
def _erfcx(x: Tensor) -> Tensor:
    mirrored = _erfcx_of_magnitude(x)
    return torch.where(x < 0.0, (x * x).exp() * 2.0 - mirrored, mirrored)


@decomposes(aten.erfc.default, aten.special_erfc.default)
@on_floats
def _erfc(x: Tensor) -> Tensor:
    return torch.where(x < 0.5, 1.0 - x.erf(), _erfcx_of_magnitude(x) * (-x * x).exp())


def _erfinv_coefficients(count: int) -> list[float]:
    """Of the Maclaurin series, for the powers 1, 3, 5, ..."""
    c = [1.0]
    for k in range(1, count):
        c.append(sum(c[m] * c[k - 1 - m] / ((m + 1) * (2 * m + 1)) for m in range(k)))
    return [c[k] / (2 * k + 1) * (math.sqrt(math.pi) / 2) ** (2 * k + 1) for k in range(count)]


def _inverse_error_function(y: Tensor, tail: Tensor) -> Tensor:
    """`tail` is 1 - |y|, which the caller may know to more digits than `y` has.

    Near zero this sums the series. Elsewhere, Newton's method solves log(erfc(x)) = log(tail).
    """
    depth = -tail.log()
    x = (depth - (depth * math.pi + 1.0).log() * 0.5).sqrt()
    for _ in range(3):
        scaled = _erfcx_of_magnitude(x)
        x = x + (scaled.log() - x * x + depth) * scaled * (math.sqrt(math.pi) / 2)
    x = x.masked_fill(tail == 0, math.inf)
    near = y * polynomial(y * y, _erfinv_coefficients(10))
    return torch.where(tail > 0.5, near, torch.where(y < 0, -x, x))


@decomposes(aten.erfinv.default)
@on_floats
def _erfinv(y: Tensor) -> Tensor:
    return _inverse_error_function(y, 1.0 - y.abs())


@decomposes(aten.special_ndtri.default)
@on_floats
def _normal_quantile(p: Tensor) -> Tensor:
    return _inverse_error_function(p * 2.0 - 1.0, torch.minimum(p, 1.0 - p) * 2.0) * math.sqrt(2)


@decomposes(aten.atan2.default)
@on_floats
def _atan2(y: Tensor, x: Tensor) -> Tensor:
    rise, run = y.abs(), x.abs()
    # Two zeros have the slope 0, and two infinities the slope 1.
    slope = torch.where(rise == run, rise.sign(), rise / run)
    acute = slope.atan()
    angle = torch.where(x.signbit(), math.pi - acute, acute)
    return torch.where(y.signbit(), -angle, angle)


@decomposes(aten.angle.default)
def _angle(z: Tensor) -> Tensor:
    if z.is_complex():
        parts = torch.view_as_real(z)
        return torch.atan2(parts[..., 1], parts[..., 0])
    x = z if z.is_floating_point() else z.to(torch.get_default_dtype())
    return torch.where(x.isnan(), x, (x < 0).to(x.dtype) * math.pi)


@decomposes(aten.hypot.default)
@on_floats
def _hypot(a: Tensor, b: Tensor) -> Tensor:
    """The squares may overflow or vanish, so large and small operands are scaled first."""
    larger = torch.maximum(a.abs(), b.abs())
    scale = torch.ones_like(larger).masked_fill(larger > 2.0**50, 2.0**-80)
    scale = scale.masked_fill(larger < 2.0**-50, 2.0**80)
    length = ((a * scale).square() + (b * scale).square()).sqrt() / scale
    return length.masked_fill(a.isinf() | b.isinf(), math.inf)


@decomposes(aten.frexp.Tensor)
def _frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    is_tiny = wide.abs() < 2.0**-100
    wide = torch.where(is_tiny, wide * 2.0**64, wide)
    is_special = (wide == 0) | ~wide.isfinite()
    # The nearest normal power of two leaves a magnitude from 1/2 to 4.
    power = (wide.abs().log() / math.log(2)).round().masked_fill(is_special, 0).clamp(-126, 126)
    scaled = wide * torch.pow(2.0, -power)
    rest = (scaled.abs() >= 1).to(wide.dtype) + (scaled.abs() >= 2).to(wide.dtype)
    rest = rest.masked_fill(is_special, 0)
    exponent = power + rest - (is_tiny & ~is_special) * 64
    return (scaled * torch.pow(2.0, -rest)).to(x.dtype), exponent.int()
