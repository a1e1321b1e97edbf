"""Reductions, softmax and normalizations against ONNX Runtime."""

from graphs import Constant, Draw, Graph, integers, normal, positive, weight
from matching import Variant, for_each, in_every_variant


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


@in_every_variant
@for_each(REDUCTIONS | NORMALIZATIONS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)
