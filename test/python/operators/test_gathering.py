"""Operators that pick, pad and repeat elements, against ONNX Runtime."""

import numpy as np
import pytest

from forms import (
    ReferenceGraph,
    check_refused,
    check_sizes,
    each_of,
    in_one_variant,
    without_oracle,
)
from graphs import Constant, Graph, booleans, exactly, integers, normal, weight
from matching import Variant, for_each, in_every_variant

X = normal(2, 5, 3, 7)
PADS = each_of('Pad<mode="{}">(x, pads)', ["edge", "reflect", "wrap"])

# These run in every variant, since layouts bear on them.
COMMON = {
    "between-convolutions": Graph(
        """
        a = Conv(x, w)
        padded = Pad<mode="reflect">(a, pads)
        b = Conv(padded, v)
        shuffled = DepthToSpace<blocksize=2, mode="CRD">(b)
        y = GatherElements<axis=1>(shuffled, ids)
        """,
        x=X,
        w=weight(6, 5, 1, 1),
        v=weight(12, 6, 3, 3),
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
        ids=integers(2, 5, 6, 13, low=-3, high=3),
    ),
    "gather-nd-booleans": Graph(
        "y = GatherND(x, ids)", x=booleans(3, 7), ids=integers(5, 1, 3, 2, low=-3, high=3)
    ),
}

FORMS = {
    **{
        f"gather-{name}": Graph(
            "starts = Mul(frames, step)  ids = Add(starts, offsets)  y = Gather<axis=1>(x, ids)",
            x=normal(2, 23, 3),
            frames=[[0], [1], [2], [3]],
            step=step,
            offsets=offsets,
        )
        for name, step, offsets in [
            ("frames", 5, [1, 3, 5, 7]),
            ("frames-backwards", -4, [22, 21, 20]),
            ("frames-from-the-end", 5, [-3, -2, -1]),
            ("uneven-frames", 5, [0, 1, 3]),
        ]
    },
    "gather-nd-batch": Graph(
        "y = GatherND<batch_dims=1>(x, ids)", x=X, ids=integers(2, 4, 2, low=-3, high=3)
    ),
    "gather-nd-many-coordinates": Graph(
        "y = GatherND(x, ids)  z = GatherND(x, fixed)",
        x=X,
        ids=integers(6, 3, low=-2, high=2),
        fixed=Constant(integers(3, 2, 4, low=-2, high=2)),
    ),
    "tile": Graph(
        "a = Tile(x, some)  b = Tile(x, none)", x=X, some=[2, 1, 3, 2], none=[1, 0, 1, 2]
    ),
    "trilu": Graph(
        "a = Trilu(x)  b = Trilu<upper=0>(x, k)  c = Trilu(x, far)",
        x=normal(2, 47, 53),
        k=exactly(-3, "int64"),
        far=exactly(2**32, "int64"),
    ),
    "eye": Graph("a = EyeLike(x)  b = EyeLike<k=-2, dtype=6>(x)", x=normal(70, 61)),
    "one-hot": Graph(
        "y = OneHot<axis=1>(ids, depth, values)",
        ids=integers(3, 9, low=-7, high=7),
        depth=5,
        values=exactly([-1.5, 2]),
    ),
    "blocks": Graph(
        "deep = SpaceToDepth<blocksize=3>(x)  y = DepthToSpace<blocksize=2>(deep)",
        x=normal(2, 4, 6, 9),
    ),
    "reverse-sequence": Graph(
        "y = ReverseSequence<batch_axis=0, time_axis=1>(x, lengths)",
        x=X,
        lengths=exactly([5, 2], "int64"),
    ),
    "center-crop-pad": Graph("y = CenterCropPad<axes=[-1,1]>(x, shape)", x=X, shape=[4, 8]),
    "pad-modes": Graph(PADS, x=X, pads=[1, 2, 0, 3, 0, 4, 2, 1]),
    "pad-modes-and-crop": Graph(PADS, x=normal(5, 9), pads=[-1, 2, 2, -3]),
    "pad-run-time-value": Graph(
        "y = Pad(x, pads, value)",
        x=integers(3, 5),
        pads=[1, -1, 2, 3],
        value=exactly(2**40 + 1, "int64"),
    ),
    "pad-nothing": Graph(
        "y = Pad(x, pads, value)", x=normal(0, 3), pads=[1, 0, 1, 1], value=exactly(2)
    ),
    "cache": ReferenceGraph(
        'y = TensorScatter<mode="circular">(x, update, at)',
        opset=24,
        x=normal(2, 3, 7, 5),
        update=normal(2, 3, 4, 5),
        at=exactly([1, 19], "int64"),
    ),
}


@in_every_variant
@for_each(COMMON)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@in_one_variant
@for_each(FORMS)
def test_forms_match(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_padding_may_be_longer_than_the_axis(mode: str) -> None:
    graph = Graph(f'y = Pad<mode="{mode}">(x, pads)', x=normal(1, 3), pads=[2, 7, 1, 8])
    model = without_oracle(graph)
    expected = np.pad(graph.feeds["x"], [(2, 1), (7, 8)], mode)
    np.testing.assert_array_equal(Variant("llvm").load(model).run(graph.feeds)["y"], expected)


@pytest.mark.parametrize(
    "nodes",
    [
        PADS,
        "a = Tile(x, repeats)  b = Trilu(a)  c = EyeLike(x)  d = CenterCropPad(x, shape)",
        "a = GatherND(x, pairs)  b = GatherElements(x, ids)",
    ],
    ids=["pad", "views", "gathers"],
)
def test_sizes_may_vary(nodes: str) -> None:
    check_sizes(
        lambda h, w: Graph(
            nodes,
            x=normal(h, w),
            pairs=integers(w, 2, low=-3, high=3),
            ids=integers(2, w, low=-h, high=h),
            pads=[2, 1, 0, 2],
            repeats=[2, 3],
            shape=[6, 5],
        ),
        h=[3, 11, 8],
        w=[13, 4, 7],
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = GatherND(x, ids)", "do not suit the data"),
        ("y = GatherElements(x, ids)", "needs 4 axes"),
        ("y = Tile(x, pads)", "has 8 entries, but needs 4"),
        ('y = Pad<mode="edge">(x, pads)', "no elements to pad it with"),
        ("y = DepthToSpace<blocksize=2>(x)", "do not divide into blocks"),
        ("y = SpaceToDepth<blocksize=0>(x)", "out of range"),
    ],
)
def test_malformed_nodes_are_refused(nodes: str, message: str) -> None:
    check_refused(Graph(nodes, x=X, ids=integers(3, 5), pads=[-2, 0, 0, 0, 1, 0, 0, 0]), message)
