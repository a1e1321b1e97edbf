"""Random operators, built on uniform and normal floats. They have PyTorch's distributions only."""

import math
from typing import Any

import torch
from torch import Tensor

from .tables import aten, decomposes

# A uniform float has at least this many random bits, and three of them fill an int64.
_BITS = 21


def _uniform(like: Tensor) -> Tensor:
    """Always float32, since a narrower type would round some numbers up to 1."""
    return torch.rand(like.shape, dtype=torch.float32, device=like.device)


@decomposes(aten.uniform.default)
def _between(x: Tensor, low: float = 0, high: float = 1, *, generator: None = None) -> Tensor:
    return (_uniform(x) * (high - low) + low).to(x.dtype)


@decomposes(aten.bernoulli.default, aten.bernoulli.p, aten.bernoulli.Tensor)
def _bernoulli(x: Tensor, p: Any = None, *, generator: None = None) -> Tensor:
    return (_uniform(x) < (x if p is None else p)).to(x.dtype)


@decomposes(aten.normal.Tensor_Tensor, aten.normal.Tensor_float, aten.normal.float_Tensor)
def _normal(mean: Any, std: Any = 1, *, generator: None = None) -> Any:
    return mean + std * torch.randn_like(mean + std)


@decomposes(aten.randint_like.default, aten.randint_like.low_dtype)
def _integers_like(x: Tensor, *bounds: int, dtype: Any = None, **placement: Any) -> Tensor:
    """One float would leave out some integers of a wide range, and favour others."""
    low, high = (0, *bounds)[-2:]
    bits = torch.zeros_like(x, dtype=torch.int64)
    for _ in range(3):
        bits = bits * 2**_BITS + (_uniform(x) * 2**_BITS).long()
    return (bits % (high - low) + low).to(dtype or x.dtype)


@decomposes(aten.randint.default, aten.randint.low)
def _integers(*arguments: Any, dtype: Any = None, device: Any = None, **placement: Any) -> Tensor:
    *bounds, size = arguments
    return _integers_like(torch.zeros(size, dtype=dtype or torch.int64, device=device), *bounds)


@decomposes(aten.randperm.default)
def _permutation(n: int, *, dtype: Any = None, device: Any = None, **placement: Any) -> Tensor:
    """Sorting twice, by independent keys, makes ties between the keys harmless."""
    first, second = (torch.rand(n, device=device).argsort() for _ in range(2))
    return first.gather(0, second).to(dtype or torch.int64)


@decomposes(aten.multinomial.default)
def _multinomial(
    weights: Tensor, count: int, replacement: bool = False, *, generator: None = None
) -> Any:
    """Each class waits for an exponential time at the rate of its weight. The first ones win."""
    weights = weights.float()
    if replacement and count != 1:
        # A parallel sum may grow by a last place at a class that has no weight.
        ends = weights.cumsum(-1).masked_fill(weights <= 0, 0).unsqueeze(-2)
        marks = (1 - torch.rand(*weights.shape[:-1], count, 1, device=weights.device)) * ends.amax(
            -1, True
        )
        return (ends >= marks).int().argmax(-1)
    waits = -(-_uniform(weights)).log1p()
    keys = (weights / waits.clamp(min=2.0**-30)).masked_fill(weights <= 0, -math.inf)
    return keys.argmax(-1, keepdim=True) if count == 1 else keys.topk(count).indices


@decomposes(aten.rrelu_with_noise_functional.default)
def _rrelu(
    x: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: None = None,
) -> tuple[Tensor, Tensor]:
    if not training:
        return torch.nn.functional.leaky_relu(x, (lower + upper) / 2), noise.clone()
    slopes = _between(x, lower, upper).masked_fill(x > 0, 1)
    return x * slopes, slopes
