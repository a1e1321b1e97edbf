"""Pooling over windows."""

import math

import numpy as np

from ..building import Value
from ..layouts import Tensor
from ..operators import Operator, rule
from ..quantized import clamp, clamp_codes, round_away
from .products import is_same

_OVER_WHOLE_IMAGE = {"AveragePool": "GlobalAveragePool", "MaxPool": "GlobalMaxPool"}


def _kernel(op: Operator) -> list[int]:
    return [op.option("filterHeight"), op.option("filterWidth")]


def _pool(op: Operator, node: str, x: Value) -> Value:
    kernel, strides = _kernel(op), [op.option("strideH"), op.option("strideW")]
    if min(kernel + strides) < 1:
        raise ValueError("a stride or a size of the window is not positive")
    pads_same = is_same(op)
    # Converters write a global pooling as one window. As a reduction it has many threads.
    is_single = not pads_same or all(s >= k for s, k in zip(strides, kernel, strict=True))
    if x.is_float and is_single and list(x.shape[2:]) == kernel:
        return x.apply(_OVER_WHOLE_IMAGE[node])
    padding = "SAME_UPPER" if pads_same else "VALID"
    return x.apply(node, kernel_shape=kernel, strides=strides, auto_pad=padding)


@rule("MAX_POOL_2D")
def _max_pool(op: Operator) -> Tensor:
    x = op.image(0)
    y, bounds = _pool(op, "MaxPool", x.value), op.activation()
    if x.is_quantized and bounds != (None, None):
        return x.holding(clamp_codes(op, y, bounds))
    return x.holding(clamp(y, bounds))


@rule("AVERAGE_POOL_2D")
def _average_pool(op: Operator) -> Tensor:
    x = op.image(0)
    if not x.is_quantized:
        return x.holding(clamp(_pool(op, "AveragePool", x.value), op.activation()))
    # The codes themselves are averaged. The nudge is less than the distance from a tie to any other
    # mean, and keeps an inexact division from rounding a tie towards zero.
    mean = _pool(op, "AveragePool", x.value.apply("DequantizeLinear", np.array(1, np.float32)))
    nudged = mean + mean.apply("Sign") * (0.25 / math.prod(_kernel(op)))
    return x.holding(clamp_codes(op, round_away(nudged), op.activation()))


@rule("L2_POOL_2D")
def _l2_pool(op: Operator) -> Tensor:
    x = op.image(0)
    mean = _pool(op, "AveragePool", x.real * x.real)
    return x.holding(clamp(mean.apply("Sqrt"), op.activation()))
