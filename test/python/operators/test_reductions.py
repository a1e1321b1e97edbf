"""Reductions, softmax and normalizations against ONNX Runtime."""

import numpy as np

from graphs import (
    Constant,
    Draw,
    Graph,
    exactly,
    integers,
    normal,
    parse,
    positive,
    quarters,
    weight,
)
from matching import Variant, for_each, in_every_variant, shared_out


def reductions(x: Draw, axes: list[int], keepdims: int = 1) -> Graph:
    kinds = ["Sum", "Mean", "Max", "Min"]
    nodes = (f"{kind.lower()} = Reduce{kind}<keepdims={keepdims}>(x, axes)" for kind in kinds)
    return Graph("\n".join(nodes), x=x, axes=axes)


def softmaxes(shape: tuple[int, ...], axis: int, opset: int = 20) -> Graph:
    nodes = f"y = Softmax<axis={axis}>(x)  log = LogSoftmax<axis={axis}>(x)"
    return Graph(nodes, opset=opset, x=normal(*shape, scale=3))


REDUCTIONS = {
    "last-axis": reductions(normal(3, 5, 37), [-1]),
    "long-rows": reductions(normal(3, 2053), [1], keepdims=0),
    "first-axis": reductions(normal(67, 3, 5), [0], keepdims=0),
    "channels": reductions(normal(2, 7, 5, 3), [1]),
    "scattered-axes": reductions(normal(3, 5, 7, 9), [3, 1], keepdims=0),
    "all-axes": reductions(positive(3, 5, 7), [], keepdims=0),
    "axis-of-one": reductions(normal(5, 1, 3), [1]),
    "int32": reductions(integers(5, 9, dtype="int32"), [1]),
    "int64": reductions(integers(5, 9, low=-(2**40), high=2**40), [0]),
    "product": Graph("y = ReduceProd(x, axes)", x=positive(5, 7, 3), axes=[1]),
    "no-axes-no-op": Graph("y = ReduceSum<noop_with_empty_axes=1>(x)", x=normal(3, 5)),
    "axes-as-attribute": Graph(
        "sum = ReduceSum<axes=[0,2]>(x)  mean = ReduceMean<axes=[-1], keepdims=0>(x)",
        opset=11,
        x=normal(3, 5, 7),
    ),
    "rows-then-columns": Graph(
        "m = ReduceMax(x, one)  d = Sub(x, m)  y = ReduceSum(d, zero)",
        x=normal(7, 7),
        zero=[0],
        one=[1],
    ),
}

NORMALIZATIONS = {
    "softmax": softmaxes((2, 3, 37), -1),
    "softmax-long": softmaxes((2, 1001), 1),
    "softmax-channels": softmaxes((2, 7, 3, 5), 1),
    "softmax-first-axis": softmaxes((9, 6), 0),
    "softmax-opset-11": softmaxes((2, 3, 5), 1, opset=11),
    "layer-norm": Graph(
        "y = LayerNormalization(x, scale, bias)",
        x=normal(2, 5, 67),
        scale=weight(67),
        bias=weight(67),
    ),
    "layer-norm-statistics": Graph(
        "y, mean, inverse = LayerNormalization<axis=1, epsilon=0.1>(x, scale)",
        x=normal(3, 5, 7),
        scale=normal(5, 7),
    ),
    "residual-layer-norm": Graph(
        "s = Add(a, b)  y = LayerNormalization(s, scale)",
        outputs=["y", "s"],
        a=normal(1, 9, 384),
        b=normal(1, 9, 384),
        scale=weight(384),
    ),
    "instance-norm": Graph(
        "y = InstanceNormalization(x, scale, bias)",
        x=normal(2, 5, 7, 9),
        scale=weight(5),
        bias=weight(5),
    ),
    "batch-norm": Graph(
        "y = BatchNormalization<epsilon=0.01>(x, scale, bias, mean, variance)",
        x=normal(2, 5, 3, 7),
        **dict.fromkeys(["scale", "bias", "mean"], weight(5)),
        variance=Constant(positive(5)),
    ),
    "batch-norm-run-time": Graph(
        "y = BatchNormalization(x, scale, bias, mean, variance)",
        x=normal(3, 5),
        **dict.fromkeys(["scale", "bias", "mean"], normal(5)),
        variance=positive(5),
    ),
}


def each_reduction(kinds: str, x: Draw, axes: list[int]) -> Graph:
    nodes = (f"{kind.lower()} = Reduce{kind}(x, axes)" for kind in kinds.split())
    return Graph("\n".join(nodes), x=x, axes=axes)


def arguments(x: Draw, axis: int) -> Graph:
    nodes = f"""
        first = ArgMax<axis={axis}>(x)
        last = ArgMin<axis={axis}, keepdims=0, select_last_index=1>(x)
    """
    return Graph(nodes, x=x)


SPECIAL = {
    "norms": each_reduction("L1 L2 SumSquare LogSum LogSumExp", positive(3, 37, 5), [1]),
    "norms-beyond-fp16": each_reduction("L2 LogSumExp", normal(3, 301, scale=900), [1]),
    "norms-of-integers": each_reduction("L1 L2 SumSquare", integers(33, 2, dtype="int32"), [1]),
    "empty-sets": each_reduction("L1 L2 LogSumExp Max Min Prod Sum", normal(2, 0, 3), [1]),
    "booleans": each_reduction(
        "Max Min", lambda r: r.random((9, 301)) < r.random((9, 1)) ** 9, [1]
    ),
    "bytes": each_reduction("Max Min", integers(5, 9, low=0, high=256, dtype="uint8"), [0]),
    "arguments-with-ties": arguments(quarters(3, 5, 37), -1),
    "arguments-of-long-rows": arguments(normal(2, 5003), 1),
    "arguments-of-channels": arguments(normal(1, 21, 9, 7), 1),
    "arguments-of-integers": arguments(integers(9, 5, low=2**30, high=2**30 + 5, dtype="int32"), 0),
    "hardmax": Graph("y = Hardmax<axis=1>(x)", x=quarters(3, 19, 5)),
    "hardmax-opset-11": Graph("y = Hardmax<axis=1>(x)", opset=11, x=quarters(3, 7, 5)),
    "global-lp-pool": Graph(
        "a = GlobalLpPool(x)  b = GlobalLpPool<p=1>(x)  c = GlobalLpPool<p=3>(x)",
        x=normal(2, 5, 3, 7),
    ),
    "local-response-beyond-fp16": Graph("y = LRN<size=5>(x)", x=normal(2, 11, 3, 5, scale=400)),
    "lp-norms": Graph(
        "a = LpNormalization<axis=0, p=1>(x)  b = LpNormalization(x)",
        x=exactly([[0, 0, 0], [-300, 0, 400]]),
    ),
    "rms-norm-beyond-fp16": Graph(
        "y = RMSNormalization(x, scale)", opset=23, x=normal(3, 67, scale=300), scale=weight(67)
    ),
    "group-norm": Graph(
        "y = GroupNormalization<num_groups=3>(x, scale, bias)",
        opset=21,
        x=normal(2, 15, 3, 7),
        scale=weight(15),
        bias=weight(15),
    ),
    "mean-variance-norm": Graph("y = MeanVarianceNormalization(x)", x=normal(3, 5, 2, 7)),
    "batch-norm-of-each-element": Graph(
        "y = BatchNormalization<spatial=0>(x, scale, bias, mean, variance)",
        opset=7,
        x=normal(2, 5, 3),
        **dict.fromkeys(["scale", "bias", "mean"], weight(5, 3)),
        variance=Constant(positive(5, 3)),
    ),
}


@shared_out(SPECIAL)
def test_special_cases_match(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_every_variant
@for_each(REDUCTIONS | NORMALIZATIONS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_every_variant
def test_the_log_probability_of_a_nearly_certain_class_keeps_its_digits(variant: Variant) -> None:
    x = np.float32([[0, -18, -18], [5, 5, -20], [-9, 0, -np.inf]])
    y = variant.load(parse("main(float[3,3] x) => (y) { y = LogSoftmax(x) }")).run({"x": x})["y"]
    expected = x - np.logaddexp.reduce(x.astype(np.float64), axis=1, keepdims=True)
    np.testing.assert_allclose(y, expected, rtol=1e-4)
