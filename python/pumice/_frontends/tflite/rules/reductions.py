"""Reductions, normalizations, scans and sorts. Each renumbers its axes for its input's order."""

import math

import numpy as np

from ..building import Value
from ..layouts import Tensor, normalize
from ..operators import Operator, rule, to_onnx_name
from ..quantized import coding_of, round_twice, steps_of, to_codes, to_multiplier
from ..tensors import RefusalError

_NODES = {
    "MEAN": "ReduceMean",
    "REDUCE_ALL": "ReduceMin",
    "REDUCE_ANY": "ReduceMax",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "SUM": "ReduceSum",
}


def _sum_codes(op: Operator, x: Tensor, places: list[int], count: int) -> Value:
    """Returns the sum divided by `count`. As in LiteRT, that division is part of the multiplier."""
    mantissa, exponent = to_multiplier(float(coding_of(x).scale) / float(op.output_coding.scale))
    shift = min(count.bit_length() - 1, 32, 31 + int(exponent))
    multiplier = np.asarray((mantissa << shift) // count), np.asarray(exponent - shift)
    return to_codes(op, round_twice(steps_of(x).apply("ReduceSum", places), multiplier))


@rule(*_NODES)
def _reduce(op: Operator) -> Tensor:
    x, node, keeps = op.tensor(0), _NODES[op.name], op.option("keepDims")
    axes = {normalize(axis, x.rank) for axis in op.integers(1, "axes")} if x.rank else set()
    places = sorted(map(x.place, axes))
    count = math.prod(x.shape[axis] or 0 for axis in axes) if op.name == "MEAN" else 1
    if not axes:
        y = x.real
    elif node in ("ReduceMax", "ReduceMin"):
        y = x.value.apply(node, places)
    elif x.is_quantized and node != "ReduceProd" and count:
        y = _sum_codes(op, x, places, count)
    else:
        y = x.real.apply(node, places)
    return x.holding(y) if keeps else x.holding(y).without_axes(axes)


@rule("ARG_MAX", "ARG_MIN")
def _argument(op: Operator) -> Tensor:
    x, [axis] = op.tensor(0), op.integers(1, "axes")
    values = x.value.cast(np.uint8) if x.dtype == np.bool_ else x.value
    node = to_onnx_name(op.name)
    return x.holding(values.apply(node, axis=x.place(axis))).without_axes([axis])


@rule("CUMSUM")
def _cumulative_sum(op: Operator) -> Tensor:
    x, [axis] = op.tensor(0), op.integers(1, "axes")
    flags = {name: int(op.option(name)) for name in ("exclusive", "reverse")}
    return x.holding(x.real.apply("CumSum", np.array(x.place(axis)), **flags))


@rule("SOFTMAX")
def _softmax(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding((x.real * op.option("beta")).apply("Softmax", axis=x.place(-1)))


@rule("LOG_SOFTMAX")
def _log_softmax(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding(x.real.apply("LogSoftmax", axis=x.place(-1)))


@rule("L2_NORMALIZATION")
def _normalize(op: Operator) -> Tensor:
    x = op.tensor(0)
    return x.holding(x.real / x.real.apply("ReduceL2", [x.place(-1)]).apply("Max", 1e-6))


@rule("LOCAL_RESPONSE_NORMALIZATION")
def _local_response(op: Operator) -> Tensor:
    """ONNX divides alpha by the size of the window, and TensorFlow does not."""
    x, size = op.image(0), 2 * op.option("radius") + 1
    alpha, beta, bias = (float(op.option(name)) for name in ("alpha", "beta", "bias"))
    return x.holding(x.real.apply("LRN", size=size, alpha=alpha * size, beta=beta, bias=bias))


@rule("TOPK_V2")
def _top_k(op: Operator) -> list[Value]:
    return op.graph.add_many("TopK", 2, op[0], op[1].cast(np.int64).reshape([1]))


@rule("UNIQUE")
def _unique(op: Operator) -> list[Value]:
    if op[0].rank != 1:
        raise RefusalError("of a tensor that is not a vector")
    values, _, places = op.graph.add_many("Unique", 3, op[0], sorted=0)
    return [values, places]
