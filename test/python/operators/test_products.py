"""Convolutions, matrix products and pools against ONNX Runtime."""

from graphs import Constant, Graph, integers, normal, positive, weight
from matching import Variant, for_each, in_every_variant


def conv(x: tuple[int, ...], w: tuple[int, ...], attributes: str = "group=1") -> Graph:
    return Graph(f"y = Conv<{attributes}>(x, w, b)", x=normal(*x), w=weight(*w), b=weight(w[0]))


def matmul(a: tuple[int, ...], b: tuple[int, ...]) -> Graph:
    """Once with a weight, which is packed, and once with an input, which is not."""
    return Graph("y = MatMul(a, w)  z = MatMul(a, b)", a=normal(*a), b=normal(*b), w=weight(*b))


def pools(x: tuple[int, ...], attributes: str, opset: int = 20) -> Graph:
    return Graph(
        f"""
        max = MaxPool<{attributes}>(x)
        mean = AveragePool<{attributes}>(x)
        padded_mean = AveragePool<{attributes}, count_include_pad=1>(x)
        """,
        opset=opset,
        x=normal(*x),
    )


CONVOLUTIONS = {
    "1x1": conv((1, 19, 5, 7), (13, 19, 1, 1)),
    "1x1-aligned": conv((1, 64, 8, 8), (32, 64, 1, 1)),
    "1x1-strided": conv((2, 16, 9, 9), (24, 16, 1, 1), "strides=[2,2]"),
    "3x3": conv((2, 5, 9, 11), (7, 5, 3, 3), "pads=[1,1,1,1]"),
    "3x3-deep": conv((1, 136, 7, 7), (40, 136, 3, 3), "pads=[1,1,1,1]"),
    "7x7-stem": conv((1, 3, 23, 21), (16, 3, 7, 7), "pads=[3,3,3,3], strides=[2,2]"),
    "lopsided": conv((1, 6, 11, 13), (5, 6, 2, 3), "pads=[0,2,1,0], strides=[3,1]"),
    "dilated": conv((1, 8, 13, 11), (9, 8, 3, 3), "dilations=[2,3], pads=[2,3,2,3]"),
    "same-upper": conv((1, 3, 8, 7), (5, 3, 4, 3), 'auto_pad="SAME_UPPER", strides=[1,2]'),
    "same-lower": conv((1, 3, 8, 7), (5, 3, 4, 2), 'auto_pad="SAME_LOWER"'),
    "valid": conv((1, 4, 5, 5), (1, 4, 5, 5), 'auto_pad="VALID"'),
    "grouped": conv((2, 6, 7, 5), (9, 2, 3, 3), "group=3, pads=[1,1,1,1]"),
    "grouped-aligned": conv((1, 32, 7, 5), (16, 16, 3, 3), "group=2"),
    "depthwise": conv((2, 7, 9, 11), (7, 1, 3, 3), "group=7, pads=[1,1,1,1]"),
    "depthwise-strided": conv(
        (1, 24, 13, 13), (24, 1, 5, 5), "group=24, pads=[2,2,2,2], strides=[2,2]"
    ),
    "depthwise-multiplier": conv((1, 3, 7, 7), (6, 1, 3, 3), "group=3"),
    "1d": conv((2, 5, 37), (7, 5, 5), "pads=[2,1], strides=[2]"),
    "3d": conv((1, 3, 5, 7, 6), (5, 3, 3, 2, 3), "pads=[1,0,1,1,1,1], strides=[1,2,1]"),
    "run-time-weights": Graph("y = Conv(x, w)", x=normal(1, 5, 7, 7), w=normal(6, 5, 3, 3)),
    "shared-weight": Graph(
        "a = Conv<pads=[1,1,1,1]>(x, w)  y = Conv<strides=[2,2]>(a, w)",
        x=normal(1, 8, 9, 9),
        w=weight(8, 8, 3, 3),
    ),
    # Padding must stay zero, although the operator before it does not keep zero.
    "padding-after-sigmoid": Graph(
        "s = Sigmoid(x)  y = Conv<pads=[1,1,1,1]>(s, w)", x=normal(1, 5, 6, 7), w=weight(3, 5, 3, 3)
    ),
    "residual-block": Graph(
        """
        c = Conv<pads=[1,1,1,1]>(x, w)
        n = BatchNormalization(c, scale, bias, mean, variance)
        r = Relu(n)
        d = Conv(r, v)
        s = Add(d, x)
        y = Relu(s)
        """,
        x=normal(1, 10, 7, 9),
        w=weight(18, 10, 3, 3),
        v=weight(10, 18, 1, 1),
        **dict.fromkeys(["scale", "bias", "mean"], weight(18)),
        variance=Constant(positive(18)),
    ),
    "squeeze-and-excite": Graph(
        """
        d = Conv<group=10, pads=[1,1,1,1]>(x, w)
        p = GlobalAveragePool(d)
        e = Conv(p, v)
        s = Sigmoid(e)
        y = Mul(d, s)
        """,
        x=normal(2, 10, 5, 7),
        w=weight(10, 1, 3, 3),
        v=weight(10, 10, 1, 1),
    ),
}

PRODUCTS = {
    "matmul": matmul((13, 19), (19, 7)),
    "matmul-aligned": matmul((64, 128), (128, 32)),
    "matmul-deep": matmul((3, 1031), (1031, 9)),
    "matmul-one-row": matmul((1, 67), (67, 101)),
    "matmul-outer": matmul((9, 1), (1, 5)),
    "matmul-batched": matmul((2, 3, 9, 17), (2, 3, 17, 5)),
    "matmul-broadcast": matmul((2, 1, 5, 7), (3, 7, 9)),
    "matmul-stacked-rows": matmul((3, 5, 24), (24, 11)),
    "vector-matrix": matmul((7,), (2, 7, 5)),
    "matrix-vector": matmul((2, 5, 7), (7,)),
    "dot": matmul((33,), (33,)),
    "matmul-int32": Graph(
        "y = MatMul(a, b)", a=integers(5, 7, dtype="int32"), b=integers(7, 3, dtype="int32")
    ),
    "matmul-float16": Graph(
        "y = MatMul(a, b)", a=normal(9, 40, dtype="float16"), b=normal(40, 7, dtype="float16")
    ),
    "gemm": Graph("y = Gemm<transB=1>(a, w, c)", a=normal(3, 21), w=weight(10, 21), c=weight(10)),
    "gemm-scaled": Graph(
        "y = Gemm<transA=1, alpha=0.5, beta=-2.0>(a, b, c)",
        a=normal(9, 5),
        b=normal(9, 7),
        c=normal(5, 1),
    ),
    "gemm-without-bias": Graph("y = Gemm(a, w)", a=normal(5, 9), w=weight(9, 3)),
    "attention": Graph(
        """
        projected = MatMul(x, w)
        heads = Reshape(projected, split)
        q = Transpose<perm=[0,2,1,3]>(heads)
        k = Transpose<perm=[0,2,3,1]>(heads)
        scores = MatMul(q, k)
        scaled = Div(scores, eight)
        shares = Softmax(scaled)
        mixed = MatMul(shares, q)
        rows = Transpose<perm=[0,2,1,3]>(mixed)
        y = Reshape(rows, join)
        """,
        x=normal(2, 11, 18),
        w=weight(18, 18),
        split=[2, 11, 3, 6],
        join=[2, 11, 18],
        eight=8.0,
    ),
}

POOLS = {
    "pool": pools((2, 5, 9, 11), "kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]"),
    "pool-lopsided": pools((1, 8, 7, 9), "kernel_shape=[2,3], pads=[1,0,0,2]"),
    "pool-ceil": pools((1, 3, 8, 10), "kernel_shape=[3,3], strides=[2,2], ceil_mode=1"),
    "pool-dilated": pools((1, 3, 9, 9), "kernel_shape=[2,3], dilations=[3,2]"),
    # From operator set 19 on, ONNX Runtime miscounts this padding; onnx.reference agrees with 18.
    "pool-same": pools(
        (1, 3, 7, 8), 'kernel_shape=[2,3], strides=[2,2], auto_pad="SAME_UPPER"', opset=18
    ),
    "pool-1d": pools((2, 3, 17), "kernel_shape=[4], strides=[3], pads=[1,2]"),
    "pool-3d": pools((1, 2, 5, 6, 7), "kernel_shape=[2,3,2], strides=[2,1,2]"),
    "max-pool-of-negatives": Graph(
        "n = Neg(x)  y = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(n)", x=positive(1, 5, 4, 5)
    ),
    "global-pools": Graph(
        "mean = GlobalAveragePool(x)  max = GlobalMaxPool(x)", x=normal(2, 13, 7, 9)
    ),
    "global-pools-1d": Graph(
        "mean = GlobalAveragePool(x)  max = GlobalMaxPool(x)", x=normal(1, 3, 301)
    ),
}


@in_every_variant
@for_each(CONVOLUTIONS | PRODUCTS | POOLS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)
