"""Element-wise operators against ONNX Runtime."""

import numpy as np
from onnx import helper

from graphs import (
    Constant,
    Graph,
    any_of,
    booleans,
    exactly,
    integers,
    normal,
    positive,
    quarters,
    weight,
)
from matching import Variant, for_each, in_every_variant, shared_out

SHAPE = (2, 5, 3, 7)
INTEGER_TYPES = ["int64", "int32", "int16", "int8", "uint16", "uint8"]


def each_op(ops: str, arguments: str) -> str:
    """One graph with an output for each operator."""
    return "\n".join(f"{op.lower()} = {op}({arguments})" for op in ops.split())


def cast_to_all(source: str) -> Graph:
    targets = [t for t in ["float32", "float16", "bool", *INTEGER_TYPES] if t != source]
    nodes = (
        f"as_{t} = Cast<to={helper.np_dtype_to_tensor_dtype(np.dtype(t))}>(x)" for t in targets
    )
    return Graph("\n".join(nodes), x=exactly([0, 1, 2.75, 100, 127, 0.25, 63], source))


UNARY = {
    "signs": Graph(each_op("Abs Neg Identity", "x"), x=normal(*SHAPE)),
    "rectifiers": Graph(
        each_op("Relu LeakyRelu HardSigmoid HardSwish", "x"), x=normal(*SHAPE, scale=2)
    ),
    "curves": Graph(each_op("Erf Gelu Sigmoid Tanh", "x"), x=normal(*SHAPE, scale=2)),
    "waves-and-growth": Graph(each_op("Sin Cos Exp", "x"), x=normal(*SHAPE, scale=2)),
    "of-positives": Graph(each_op("Log Reciprocal Sqrt", "x"), x=positive(*SHAPE)),
    "rounding": Graph(each_op("Ceil Floor", "x"), x=quarters(*SHAPE)),
    "attributes": Graph(
        """
        gelu = Gelu<approximate="tanh">(x)
        leaky = LeakyRelu<alpha=0.3>(x)
        hard = HardSigmoid<alpha=0.4, beta=0.3>(x)
        """,
        x=normal(3, 11, scale=2),
    ),
    "clip": Graph(
        'both = Clip(x, low, high)  upper = Clip(x, "", high)  lower = Clip(x, low)',
        x=normal(*SHAPE),
        low=-0.5,
        high=exactly(0.75),
    ),
    "clip-opset-7": Graph("y = Clip<min=-0.5, max=0.25>(x)", opset=7, x=normal(13)),
    "dropout": Graph("y, mask = Dropout(x, ratio)", x=normal(3, 5), ratio=0.5),
}

BINARY = {
    "same-shape": Graph(
        each_op("Add Sub Mul Div Max Min", "a, b"), a=normal(*SHAPE), b=positive(*SHAPE)
    ),
    "broadcast": Graph(
        each_op("Add Sub Mul Div Max Min", "a, b"), a=normal(2, 1, 3, 1), b=positive(5, 1, 7)
    ),
    "constant-channels": Graph(
        each_op("Add Mul PRelu", "x, c"), x=normal(*SHAPE), c=weight(5, 1, 1)
    ),
    "constant-first": Graph(each_op("Sub Div Pow", "c, x"), x=positive(3, 9), c=1.5),
    "rank-6": Graph("y = Add(a, b)", a=normal(2, 1, 3, 2, 1, 5), b=normal(3, 1, 2, 3, 1)),
    "variadic": Graph(
        each_op("Sum Mean Max Min", "a, b, c"), a=normal(3, 5), b=normal(5), c=normal(2, 3, 1)
    ),
    "pow": Graph("y = Pow(a, b)", a=positive(3, 7), b=normal(3, 7)),
    "pow-constant": Graph(
        "square = Pow(x, two)  cube = Pow(x, three)  a = Abs(x)  root = Pow(a, half)",
        x=normal(3, 7),
        two=2.0,
        three=3,
        half=0.5,
    ),
    "comparisons": Graph(
        each_op("Equal Less LessOrEqual Greater GreaterOrEqual", "a, b"),
        a=quarters(*SHAPE),
        b=quarters(7),
    ),
    "logic": Graph(each_op("And Or Xor", "a, b") + " n = Not(a)", a=booleans(3, 7), b=booleans(7)),
    "where": Graph("y = Where(c, a, b)", c=booleans(5, 1, 7), a=normal(*SHAPE), b=normal(3, 1)),
    "shared-intermediate": Graph(
        "a = Add(x, x)  b = Sigmoid(a)  c = Mul(a, b)", outputs=["c", "a"], x=normal(*SHAPE)
    ),
}

TYPES = {
    **{
        f"arithmetic-{dtype}": Graph(
            each_op("Add Sub Mul Div Equal Less", "a, b"),
            a=integers(3, 7, low=0 if dtype.startswith("u") else -11, high=12, dtype=dtype),
            b=integers(7, low=1, dtype=dtype),
        )
        for dtype in INTEGER_TYPES
    },
    **{
        f"signs-{dtype}": Graph(
            each_op("Abs Neg", "a") + each_op("Max Min", "a, b"),
            a=integers(11, dtype=dtype),
            b=integers(11, dtype=dtype),
        )
        for dtype in ["int64", "int32"]
    },
    "int64-beyond-32-bits": Graph(
        each_op("Add Sub Mul Div Max Equal Less", "a, b"),
        a=exactly([2**40 + 3, -(2**35), 2**31, 2**32 + 5, -7], np.int64),
        b=exactly([5, 2**20, 2**31, 5, -(2**33)], np.int64),
    ),
    "integers-beyond-fp16": Graph("y = Add(a, a)", a=exactly([2049, 70001, 2**24 + 1], np.int32)),
    "wrapping-uint8": Graph(
        "s = Add(a, a)  y = Cast<to=6>(s)", a=exactly([200, 128, 127, 255, 1], np.uint8)
    ),
    "float16": Graph(
        "s = Add(a, b)  y = Tanh(s)",
        a=normal(3, 7, dtype=np.float16),
        b=normal(7, dtype=np.float16),
    ),
    **{f"cast-{t}": cast_to_all(t) for t in ["float32", "float16", "bool", *INTEGER_TYPES]},
    "cast-negative": Graph(
        "i = Cast<to=7>(x)  b = Cast<to=3>(i)  y = Cast<to=1>(b)",
        x=quarters(13),
        outputs=["i", "y"],
    ),
    "cast-like": Graph("y = CastLike(x, like)", x=quarters(9), like=integers(1, dtype=np.int32)),
}


NAN, INF = np.nan, np.inf
ALL_INTEGER_TYPES = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]


SPECIAL = {
    "steps": Graph(
        each_op("Round Sign Shrink ThresholdedRelu", "x") + " s = Shrink<lambd=1.5, bias=0.5>(x)",
        x=quarters(*SHAPE),
    ),
    "exponential-units": Graph(
        "a = Elu<alpha=0.3>(x)  b = Celu<alpha=1.7>(x)  c = Selu<alpha=2.0, gamma=3.0>(x)",
        x=normal(3, 11, scale=2),
    ),
    "not-finite": Graph(
        each_op("IsNaN IsInf Sign", "x")
        + each_op("Max Min", "x, other")
        + " up = IsInf<detect_negative=0>(x)  down = IsInf<detect_positive=0>(x)",
        x=exactly([NAN, INF, -INF, 0, -2, 3e4, -NAN]),
        other=exactly([[1], [NAN]]),
    ),
    "not-finite-float16": Graph(
        each_op("IsNaN IsInf", "x"), x=exactly([NAN, INF, -INF, 65504, 0], np.float16)
    ),
    **{
        f"bits-{dtype}": Graph(
            each_op("BitwiseAnd BitwiseOr BitwiseXor Mod", "a, b")
            + each_op("BitwiseNot Sign", "a"),
            a=any_of(dtype, 3, 7),
            b=lambda random, dtype=dtype: any_of(dtype, 7)(random) // 5 | 1,
        )
        for dtype in ALL_INTEGER_TYPES
    },
    **{
        f"shifts-{dtype}": Graph(
            'left = BitShift<direction="LEFT">(a, b)  right = BitShift<direction="RIGHT">(a, b)',
            a=any_of(dtype, 3, 17),
            b=integers(17, low=0, high=np.iinfo(dtype).bits, dtype=dtype),
        )
        for dtype in ["uint8", "uint32", "uint64"]
    },
    "remainders": Graph(
        "floats = Mod<fmod=1>(x, y)  whole = Mod<fmod=1>(a, b)",
        x=normal(3, 7, scale=1000),
        y=positive(7),
        a=integers(11, dtype=np.int32),
        b=exactly(-4, np.int32),
    ),
    "integer-powers": Graph(
        "whole = Pow(a, b)  roots = Pow(squares, half)",
        a=integers(3, 7, dtype=np.int32),
        b=integers(7, low=0, dtype=np.int32),
        squares=exactly([0, 1, 8, 9, 25, 49, 10000], np.int64),
        half=exactly(0.5),
    ),
    "dropout-switched-off": Graph(
        "y, mask = Dropout(x, ratio, on)",
        x=normal(3, 5),
        ratio=exactly(0.5),
        on=Constant(exactly(False, np.bool_)),
    ),
}


@shared_out(SPECIAL)
def test_special_cases_match(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_every_variant
@for_each(UNARY | BINARY | TYPES)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)
