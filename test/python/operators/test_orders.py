"""Scans, sorts, scatters and the selections whose size depends on the data."""

import numpy as np
import pytest

import oracle
import pumice
from graphs import Constant, Graph, booleans, exactly, integers, normal, parse, quarters
from matching import Variant, assert_match, count_dispatches, for_each, open_device, shared_out

# The kernels that scan, sort and suppress are the same in all variants. This target has the fewest
# bindings.
on_both_back_ends = pytest.mark.parametrize(
    "variant", [Variant("android-2022"), Variant("llvm")], ids=str
)


def boxes(*shape, field=100):
    def draw(random):
        corner = random.integers(0, field, (*shape, 2))
        other = corner + random.integers(-30, 30, (*shape, 2))
        return np.concatenate([corner, other], -1).astype(np.float32)

    return draw


def suppression(attributes="", *, most, overlap=0.5, **tensors):
    lowest = ", lowest" if "lowest" in tensors else ""
    return Graph(
        f"y = NonMaxSuppression{attributes}(boxes, scores, most, overlap{lowest})",
        most=most,
        overlap=overlap,
        **tensors,
    )


BETWEEN_OTHER_OPERATORS = {
    "cumsum": Graph(
        "r = Relu(x)  s = CumSum<reverse=1, exclusive=1>(r, axis)  y = Sqrt(s)",
        x=normal(3, 70, 5),
        axis=1,
    ),
    "topk": Graph("r = Neg(x)  v, i = TopK<axis=1>(r, k)  y = Exp(v)", x=quarters(3, 11, 5), k=[4]),
    "scatter": Graph(
        'r = Relu(x)  s = ScatterND<reduction="add">(r, i, u)  y = Tanh(s)',
        x=normal(5, 3, 7),
        i=integers(4, 5, 2, low=-3, high=3),
        u=normal(4, 5, 7),
    ),
}

SCANS = {
    "three-levels": Graph(
        "y = CumSum(x, axis)", x=integers(2, 9001, low=-(2**45), high=2**45), axis=-1
    ),
    "whole-blocks": Graph("y = CumSum(x, axis)", x=normal(128, 3), axis=0),
    "many-rows": Graph("y = CumSum(x, axis)", x=integers(65, 4099, dtype=np.int32), axis=0),
    "one-and-none": Graph(
        "a = CumSum<exclusive=1>(x, axis)  b = CumSum(z, axis)",
        x=normal(1, 3),
        z=normal(0, 3),
        axis=0,
    ),
}

SORTS = {
    "whole-rows": Graph("v, i = TopK<largest=0>(x, k)", x=quarters(3, 1031), k=[1031]),
    "few-of-many": Graph("v, i = TopK(x, k)", x=normal(2, 5003), k=[7]),
    "more-than-a-run": Graph("v, i = TopK(x, k)", x=quarters(4096), k=[300]),
    "int64": Graph("v, i = TopK(x, k)", x=integers(300, low=-(2**63), high=2**63), k=[300]),
    "k-on-the-device": Graph("v, i = TopK(x, k)", x=normal(2, 9), k=exactly([4], np.int64)),
    "opset-9": Graph("v, i = TopK<k=2, axis=0>(x)", opset=9, x=normal(5, 3)),
    "unique": Graph("y, first, inverse, counts = Unique(x)", x=integers(7, 43)),
    "unique-slices": Graph(
        "y, first, inverse, counts = Unique<axis=1, sorted=0>(x)",
        x=integers(3, 70, 2, low=0, high=2),
    ),
}

SCATTERS = {
    "few": Graph(
        "y = ScatterElements<axis=1>(x, i, u)",
        x=booleans(3, 5, 7),
        i=integers(2, 9, 3, low=-5, high=5, dtype=np.int32),
        u=booleans(2, 9, 3),
    ),
    "many": Graph(
        "y = ScatterElements(x, i, u)",
        x=integers(301, 2),
        i=integers(700, 2, low=-301, high=301),
        u=integers(700, 2, low=-(2**62), high=2**62),
    ),
    "crowded": Graph(
        'y = ScatterElements<reduction="add">(x, i, u)',
        x=integers(5),
        i=integers(5000, low=1, high=4),
        u=integers(5000),
    ),
    "narrow": Graph(
        'a = ScatterND<reduction="max">(x, i, u)  b = ScatterND<reduction="mul">(x, i, u)',
        x=integers(9, 3, dtype=np.int8),
        i=integers(20, 1, low=0, high=9),
        u=integers(20, 3, dtype=np.int8),
    ),
    "constant-indices": Graph(
        'a = ScatterND(x, i, u)  b = ScatterND<reduction="min">(x, i, u)',
        x=normal(4, 6),
        i=Constant(exactly([[3, 1], [0, -1], [2, 2]], np.int64)),
        u=normal(3),
    ),
    "no-updates": Graph("y = ScatterND(x, i, u)", x=normal(3), i=integers(0, 1), u=normal(0)),
}

SELECTIONS = {
    "nonzero": Graph("y = NonZero(x)", x=quarters(5, 7, 131)),
    "nothing-is-nonzero": Graph("y = NonZero(x)", x=integers(3, 2, low=0, high=1)),
    "compress": Graph(
        "a = Compress<axis=-2>(x, c)  b = Compress(x, c)", x=normal(3, 11, 5), c=booleans(9)
    ),
    "boxes-in-blocks": suppression(
        boxes=boxes(2, 700), scores=quarters(2, 3, 700), most=[2**63 - 1], overlap=0.3
    ),
    "enough-boxes": suppression(
        "<center_point_box=1>",
        boxes=lambda random: np.abs(boxes(1, 600, field=400)(random)),
        scores=normal(1, 2, 600),
        most=exactly([40], np.int64),
        overlap=exactly([0.25]),
        lowest=exactly([-0.5]),
    ),
}

# These take many passes over their rows.
LONG = {
    "scan": Graph("y = CumSum(x, axis)", x=integers(5_000_001), axis=0),
    "sort": Graph("v, i = TopK(x, k)", x=normal(300_001), k=[300_001]),
    "scatter": Graph(
        'y = ScatterND<reduction="add">(x, i, u)',
        x=integers(3, 2),
        i=integers(200_000, 1, low=0, high=2),
        u=integers(200_000, 2),
    ),
    "suppression": suppression(
        boxes=boxes(1, 70_000, field=300), scores=normal(1, 1, 70_000), most=[70_000], overlap=0.1
    ),
}


@shared_out(BETWEEN_OTHER_OPERATORS)
def test_matches_between_other_operators(graph, variant):
    variant.check(graph)


@on_both_back_ends
@for_each(SCANS | SORTS | SCATTERS | SELECTIONS)
def test_matches(graph, variant):
    variant.check(graph)


@pytest.mark.full
@on_both_back_ends
@for_each(LONG)
def test_matches_on_long_rows(graph, variant):
    variant.check(graph)


@on_both_back_ends
def test_special_values_have_their_places(variant):
    model = parse("""
        main(float[8] x, uint64[4] u) => (float[8] v, int64[8] i, uint64[4] w, int64[4] j)
        <int64[1] eight = {8}, int64[1] four = {4}>
        { v, i = TopK(x, eight)  w, j = TopK(u, four) }
    """)
    x = np.array([-0.0, np.inf, -np.nan, 0, -np.inf, 3e38, np.nan, -1e-30], np.float32)
    u = np.array([2**63, 1, 2**64 - 1, 2**63 - 1], np.uint64)
    outputs = variant.load(model).run({"x": x, "u": u})
    assert outputs["i"].tolist() == [2, 6, 1, 5, 0, 3, 7, 4]
    assert outputs["j"].tolist() == [2, 0, 3, 1]


def test_a_long_fp16_sum_is_rounded_only_once():
    model = parse("main(float16[5000] x) => (float16[5000] y) <int64 a = {0}> { y = CumSum(x, a) }")
    y = Variant(precision="fp16").load(model).run({"x": np.ones(5000, np.float16)})["y"]
    np.testing.assert_allclose(y, np.arange(1, 5001), rtol=2**-11)


@on_both_back_ends
def test_one_module_serves_every_length(variant):
    # What a detector does with each class, and more.
    model = parse("""
        main(float[n] scores, float[n, 4] boxes, int64[n] labels)
            => (int64[a, 3] kept, float[n] sums, float[n] spread, int64[b] used, int64[b] counts)
        <float low = {0.0}, float overlap = {0.4}, int64 axis = {0}, int64[1] most = {300},
         int64[1] first = {0}, int64[2] two = {0, 1}>
        {
            passes = Greater(scores, low)
            found = NonZero(passes)
            where = Squeeze(found, first)
            candidates = Gather(scores, where)
            count = Shape(candidates)
            k = Min(count, most)
            best, places = TopK(candidates, k)
            ranked = Gather(where, places)
            corners = Gather(boxes, ranked)
            batch = Unsqueeze(corners, first)
            classes = Unsqueeze(best, two)
            kept = NonMaxSuppression(batch, classes, most, overlap)
            sums = CumSum<reverse=1>(scores, axis)
            spread = ScatterElements<reduction="add">(scores, labels, scores)
            used, f, i, counts = Unique(labels)
        }
    """)
    loaded = variant.load(model, shapes={"n": pumice.Dim("n", max=900)})
    random = np.random.default_rng(0)
    for n, shift in [(900, 0), (1, 9), (513, 9), (64, -9), (65, 0)]:
        feeds = {
            "scores": normal(n)(random) + shift,
            "boxes": boxes(n)(random),
            "labels": integers(n, low=0, high=n)(random),
        }
        assert_match(loaded.run(feeds), oracle.reference(model, feeds))


def test_constants_are_evaluated_when_compiling():
    graph = Graph(
        """
        ones = ConstantOfShape<value=int64[1] {1}>(length)
        range = NonZero(ones)
        sums = CumSum(range, axis)
        early = Less(sums, limit)
        found = NonZero(early)
        places = Transpose(found)
        zeros = ConstantOfShape(shape)
        marks = ConstantOfShape<value=float[1] {3}>(half)
        mask = ScatterND(zeros, places, marks)
        y = Add(x, mask)
        """,
        x=normal(1, 3000),
        length=[3000],
        half=[1500],
        shape=[1, 3000],
        axis=1,
        limit=sum(range(1501)),
    )
    assert count_dispatches(Variant().compile(graph.model)) == 1
    Variant("llvm").check(graph)


def test_a_range_spelled_as_nonzero_keeps_its_symbol():
    model = parse("""
        main(float[n] x) => (int64[1, m] y)
        { shape = Shape(x)  ones = ConstantOfShape<value=int64[1] {1}>(shape)  y = NonZero(ones) }
    """)
    n = pumice.Dim("n", max=500)
    module = pumice.compile(model, "llvm", shapes={"n": n})
    assert module.outputs["y"].shape == (1, n)
    y = open_device("llvm").load(module).run({"x": np.zeros(4, np.float32)})["y"]
    assert y.tolist() == [[0, 1, 2, 3]]


def test_selections_of_equal_bounds_share_their_kernels():
    def count_kernels(classes):
        inputs = ", ".join(f"float[700] x{i}" for i in range(classes))
        outputs = ", ".join(f"int64[1, n{i}] y{i}" for i in range(classes))
        nodes = "".join(f"f{i} = NonZero(x{i})  y{i} = CumSum(f{i}, a) " for i in range(classes))
        model = parse(f"main({inputs}) => ({outputs}) <int64 a = {{1}}> {{ {nodes} }}")
        return len(pumice.compile(model).kernels)

    assert count_kernels(3) == count_kernels(1)


def test_a_k_beyond_the_axis_fails_the_run():
    model = parse("main(float[5] x, int64[1] k) => (float[n] v, int64[n] i) { v, i = TopK(x, k) }")
    loaded = Variant("llvm").load(model)
    for k in [6, -1, 2**40]:
        with pytest.raises(pumice.Error, match="k must be from 0 to the length"):
            loaded.run({"x": np.zeros(5, np.float32), "k": np.array([k])})


@pytest.mark.parametrize(
    ("inputs", "node", "message"),
    [
        ("float[3] x, int64[2, 2] i, float[2] u", "ScatterND(x, i, u)", "has 2 coordinates"),
        ("float[3] x, int64[2, 1] i, float[3] u", "ScatterND(x, i, u)", r"but needs \[2\]"),
        ("float[3, 2] x, int64[1, 3] i, float[1, 3] u", "ScatterElements(x, i, u)", "larger than"),
        ("float[3] x, int64[3] i", 'ScatterElements<reduction="or">(x, i, x)', "not 'or'"),
        ("float[3] x, bool[3, 1] c", "Compress(x, c)", "vector of booleans"),
        ("float[1, 3, 4] b, float[1, 1, 2] s", "NonMaxSuppression(b, s)", "the boxes must be"),
    ],
)
def test_refuses(inputs, node, message):
    with pytest.raises(pumice.Error, match=message):
        pumice.compile(parse(f"main({inputs}) => (float[n] y) {{ y = {node} }}"))
