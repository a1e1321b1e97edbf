"""Operators that move elements or compute shapes, against ONNX Runtime."""

import numpy as np
import pytest

import pumice
from graphs import Graph, booleans, exactly, integers, normal, parse, weight
from matching import Variant, for_each, in_every_variant

X = normal(2, 5, 3, 7)

VIEWS = {
    "reshape": Graph("y = Reshape(x, shape)", x=X, shape=[0, -1, 5]),
    "flatten": Graph("a = Flatten(x)  b = Flatten<axis=0>(x)  c = Flatten<axis=-1>(x)", x=X),
    "squeeze": Graph(
        "a = Squeeze(x)  b = Squeeze(x, axes)  c = Unsqueeze(x, places)",
        x=normal(1, 3, 1, 5),
        axes=[-2],
        places=[5, 0],
    ),
    "squeeze-opset-11": Graph(
        "a = Squeeze<axes=[0]>(x)  b = Unsqueeze<axes=[1,-1]>(x)", opset=11, x=normal(1, 3, 5)
    ),
    "transpose": Graph("a = Transpose(x)  b = Transpose<perm=[0,2,3,1]>(x)", x=X),
    "channel-shuffle": Graph(
        """
        c = Conv(x, w)
        groups = Reshape(c, split)
        swapped = Transpose<perm=[0,2,1,3,4]>(groups)
        shuffled = Reshape(swapped, join)
        y = Conv(shuffled, v)
        """,
        x=X,
        w=weight(6, 5, 1, 1),
        v=weight(3, 6, 1, 1),
        split=[2, 2, 3, 3, 7],
        join=[2, 6, 3, 7],
    ),
    "slice": Graph(
        "y = Slice(x, starts, ends, axes)", x=X, starts=[1, -5], ends=[4, 99], axes=[1, 3]
    ),
    "slice-steps": Graph(
        "y = Slice(x, starts, ends, axes, steps)",
        x=X,
        starts=[0, -1],
        ends=[5, -99],
        axes=[1, -1],
        steps=[2, -3],
    ),
    "mirrored-texture": Graph(
        "c = Conv(x, w)\n y = Slice(c, starts, ends, axes, steps)",
        x=normal(1, 3, 3, 4),
        w=weight(3, 3, 1, 1),
        starts=[1],
        ends=[-99],
        axes=[2],
        steps=[-1],
    ),
    "slice-opset-9": Graph("y = Slice<starts=[1], ends=[-1], axes=[3]>(x)", opset=9, x=X),
    "split": Graph("a, b, c = Split<axis=1>(x, sizes)", x=X, sizes=[1, 3, 1]),
    "split-uneven": Graph("a, b, c = Split<axis=-1, num_outputs=3>(x)", x=X),
    "split-opset-11": Graph("a, b = Split<axis=3, split=[2,5]>(x)  c, d = Split(x)", opset=11, x=X),
    "expand": Graph("y = Expand(x, shape)", x=normal(3, 1, 5), shape=[2, 1, 7, 1]),
    "narrow-types": Graph(
        "a = Transpose(bytes)  b = Transpose(flags)  c = Transpose(halves)",
        bytes=integers(3, 7, dtype="int8"),
        flags=booleans(5, 3),
        halves=normal(3, 3, dtype="float16"),
    ),
    "input-as-output": Graph(
        "a = Identity(x)  b = Identity(x)", outputs=["a", "x", "b"], x=normal(5)
    ),
    "unused-input": Graph("y = Relu(x)", x=normal(5), unused=normal(3)),
}

ASSEMBLY = {
    "concat-channels": Graph(
        "y = Concat<axis=1>(a, b, w)", a=X, b=normal(2, 2, 3, 7), w=weight(2, 6, 3, 7)
    ),
    "concat-last-axis": Graph("y = Concat<axis=-1>(a, b, a)", a=normal(3, 5), b=normal(3, 2)),
    "concat-bytes": Graph(
        "y = Concat<axis=0>(a, b)", a=integers(3, dtype="int8"), b=integers(6, dtype="int8")
    ),
    "concat-of-convolutions": Graph(
        "a = Conv(x, v)  b = Conv(x, w)  c = Concat<axis=1>(a, b)  y = Conv(c, u)",
        x=X,
        v=weight(3, 5, 1, 1),
        w=weight(6, 5, 1, 1),
        u=weight(4, 9, 3, 3),
    ),
    "pad": Graph("y = Pad(x, pads)", x=X, pads=[0, 1, 2, 0, 1, 2, 0, 3]),
    "pad-value-and-crop": Graph(
        "y = Pad(x, pads, value, axes)", x=X, pads=[2, -1, -2, 3], value=1.5, axes=[1, -1]
    ),
    "pad-opset-7": Graph("y = Pad<pads=[1,0,0,2], value=-1.0>(x)", opset=7, x=normal(3, 5)),
    "embedding": Graph(
        "y = Gather(w, ids)", w=weight(37, 10), ids=integers(2, 9, low=-37, high=37)
    ),
    "gather-inner-axis": Graph(
        "y = Gather<axis=1>(x, ids)", x=X, ids=integers(3, 2, low=0, high=5, dtype="int32")
    ),
    "gather-constant-indices": Graph(
        "a = Gather<axis=-1>(x, several)  b = Gather<axis=1>(x, one)",
        x=X,
        several=[6, 0, -2],
        one=3,
    ),
    "gather-of-gather": Graph(
        "ids = Gather(table, i)  y = Gather(x, ids)",
        table=exactly([2, 0, -1], "int64"),
        i=integers(5, low=0, high=3),
        x=normal(4, 3),
    ),
}

SHAPES = {
    "shape-and-size": Graph("a = Shape(x)  b = Shape<start=1, end=-1>(x)  c = Size(x)", x=X),
    "computed-reshape": Graph(
        """
        shape = Shape(x)
        channels = Gather(shape, one)
        doubled = Mul(channels, two)
        rows = Unsqueeze(doubled, zero)
        wanted = Concat<axis=0>(rows, rest)
        y = Reshape(x, wanted)
        """,
        x=X,
        one=1,
        two=2,
        zero=[0],
        rest=[-1],
    ),
    "constants": Graph(
        """
        a = Constant<value=float[2] {1.5, -2.0}>()
        b = Constant<value_float=0.1>()
        c = Constant<value_floats=[0.3, 7.0]>()
        d = Constant<value_int=7>()
        e = Constant<value_ints=[1, -2, 3]>()
        y = Sum(x, a, b, c)
        """,
        x=normal(3, 2),
    ),
    "constant-of-shape": Graph(
        """
        shape = Shape(x)
        zeros = ConstantOfShape(shape)
        sevens = ConstantOfShape<value=int32[1] {7}>(shape)
        """,
        x=normal(3, 5),
    ),
    "range": Graph(
        "down = Range(ten, one, back)  up = Range(start, limit, step)  y = Add(x, up)",
        x=normal(7),
        ten=10,
        one=1,
        back=-4,
        start=0.5,
        limit=2.2,
        step=0.25,
    ),
    "folded-weights": Graph(
        "t = Transpose(w)  e = Tanh(t)  s = MatMul(e, w)  y = MatMul(x, s)",
        x=normal(3, 7),
        w=weight(5, 7),
    ),
}


@in_every_variant
@for_each(VIEWS | ASSEMBLY | SHAPES)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def reshaping(own: str, asked: str, allowzero: int = 0):
    rank = asked.count(",") + 1
    return parse(f"""main(float[{own}] x) => (float[{",".join("?" * rank)}] y)
        <int64[{rank}] shape = {{{asked}}}> {{ y = Reshape<allowzero={allowzero}>(x, shape) }}""")


@pytest.mark.parametrize(
    ("own", "asked", "allowzero", "expected"),
    [
        ((0, 3, 4), "0,-1", 0, (0, 12)),
        ((2, 0, 4), "0,-1", 1, (0, 8)),
        ((2, 0, 4), "0,-1", 0, (2, 0)),
        ((0, 3, 0), "0,-1,0", 0, (0, 3, 0)),
        ((0, 3, 4), "-1,4", 0, (0, 4)),
    ],
)
def test_reshape_infers_a_size_beside_zero(own, asked, allowzero, expected) -> None:
    model = Variant().load(reshaping(",".join(map(str, own)), asked, allowzero))
    assert model.run({"x": np.zeros(own, np.float32)})["y"].shape == expected


@pytest.mark.parametrize("case", [("0,3,4", "0,5,-1"), ("0,3", "0,0,-1", 1), ("2,3", "0,-1", 1)])
def test_reshape_refuses_a_size_that_it_cannot_infer(case) -> None:
    with pytest.raises(pumice.BadInputError, match="cannot give"):
        pumice.compile(reshaping(*case))


def test_reshape_beside_an_open_size_of_zero() -> None:
    n, m = pumice.Dim("n", min=0, max=4), pumice.Dim("m", max=9)
    model = Variant().load(reshaping("n,m,2", "0,-1,3"), shapes={"n": n, "m": m})
    assert model.run({"x": np.zeros((0, 6, 2), np.float32)})["y"].shape == (0, 4, 3)

    borrowing = parse("""main(float[m] x, float[n] z) => (float[?,?] y) <int64[1] rest = {-1}> {
        rows = Shape(z)  shape = Concat<axis=0>(rows, rest)  y = Reshape(x, shape) }""")
    model = Variant().load(borrowing, shapes={"n": n, "m": pumice.Dim("m", min=0, max=9)})
    x = np.arange(6, dtype=np.float32)
    assert model.run({"x": x, "z": x[:2]})["y"].shape == (2, 3)
    with pytest.raises(pumice.BadInputError, match="-1 could stand for any size"):
        model.run({"x": x[:0], "z": x[:0]})
