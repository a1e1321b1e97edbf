"""One module serves every size up to its bounds."""

from collections.abc import Callable

import numpy as np
import pytest

import oracle
import pumice
from forms import open_axes
from graphs import Graph, integers, normal, parse, weight
from matching import COVERING, Variant, assert_match, in_every_variant, open_device
from networks import PRETRAINED

N = pumice.Dim("n", max=9)
M = pumice.Dim("m", min=3, max=70)
# Growing and shrinking, so that what a larger run leaves behind would show.
SIZES = [(2, 5), (9, 70), (1, 3), (4, 33), (3, 16)]
# Two of each size, by which `open_axes` tells the axes apart.
AXES = {"n": [5, 6], "m": [5, 7]}

FAMILIES: dict[str, Callable[[int, int], Graph]] = {
    "broadcast": lambda n, m: Graph(
        "s = Add(x, row)  y = Mul(s, column)", x=normal(n, m), row=normal(m), column=normal(n, 1)
    ),
    "statistics": lambda n, m: Graph(
        "a = Softmax(x)  b = Softmax<axis=0>(x)  c = ReduceMean(x)  d = ReduceMax(x, middle)",
        x=normal(n, m, 6),
        middle=[1],
    ),
    "attention": lambda n, m: Graph(
        """
        projected = MatMul(x, w)
        parted = Reshape(projected, heads)
        q = Transpose<perm=[0,2,1,3]>(parted)
        k = Transpose<perm=[0,2,3,1]>(parted)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, q)
        back = Transpose<perm=[0,2,1,3]>(mixed)
        y = Reshape(back, whole)
        """,
        x=normal(n, m, 12, scale=0.5),
        w=weight(12, 16),
        heads=[0, 0, 2, 8],
        whole=[0, 0, -1],
    ),
    "merged-axes": lambda n, m: Graph(
        """
        shape = Shape(x)
        flat = Reshape(x, rows)
        product = Gemm(flat, w)
        y = Reshape(product, shape)
        """,
        x=normal(n, m, 6),
        rows=[-1, 6],
        w=weight(6, 6),
    ),
    "windows": lambda n, m: Graph(
        """
        a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w)
        b = AveragePool<kernel_shape=[2,2], pads=[1,1,0,0], strides=[1,2], ceil_mode=1>(a)
        y = GlobalAveragePool(b)
        """,
        outputs=["b", "y"],
        x=normal(1, 3, n, m),
        w=weight(6, 3, 3, 3),
    ),
    "positions": lambda n, m: Graph(
        """
        shape = Shape(ids)
        length = Gather(shape, one)
        steps = Range(zero, length, one)
        places = Gather(table, steps)
        words = Gather(table, ids)
        y = Add(words, places)
        size = Size(ids)
        """,
        ids=integers(n, m, low=-70, high=70),
        table=weight(70, 5),
        zero=0,
        one=1,
    ),
    "slices": lambda n, m: Graph(
        """
        last = Slice(x, minus_one, far, one)
        odd = Slice(x, one, far, one, two)
        backwards = Slice(x, minus_one, near, one, minus_one)
        first = Slice(x, zero, two, zero)
        y = Concat<axis=1>(last, odd, backwards)
        padded = Pad(first, pads)
        """,
        x=normal(n, m),
        **{"minus_one": [-1], "zero": [0], "one": [1], "two": [2], "pads": [0, 2, 1, 1]},
        **{"far": [2**63 - 1], "near": [-(2**63)]},
    ),
    "narrow": lambda n, m: Graph(
        "t = Transpose(x)  y = Less(t, limit)",
        outputs=["t", "y"],
        x=integers(n, m, dtype=np.int8),
        limit=integers(n, dtype=np.int8),
    ),
}


@in_every_variant
@pytest.mark.parametrize("name", FAMILIES)
def test_one_module_serves_every_size(name: str, variant: Variant) -> None:
    model = variant.load(open_axes(FAMILIES[name], **AXES), shapes={"n": N, "m": M})
    for sizes in SIZES:
        graph = FAMILIES[name](*sizes)
        assert_match(model.run(graph.feeds), graph.expected, variant.precision)


def test_a_size_may_be_zero() -> None:
    def family(n, m):
        return Graph(
            "y = Concat<axis=0>(x, rows)  sum = ReduceSum(x)", x=normal(n, m), rows=normal(2, m)
        )

    model = Variant().load(
        open_axes(family, **AXES), shapes={"n": pumice.Dim("n", min=0, max=4), "m": M}
    )
    for graph in family(3, 7), family(0, 5):
        assert_match(model.run(graph.feeds), graph.expected)


def test_shape_arithmetic_never_runs_on_the_device() -> None:
    module = pumice.compile(open_axes(FAMILIES["merged-axes"], **AXES), shapes={"n": N, "m": M})
    assert [kernel.name.split("_")[0] for kernel in module.kernels] == ["matmul"]
    assert module.outputs["y"].shape == (N, M, 6)


@pytest.mark.parametrize("sizes", [(10, 5), (2, 2), (2, 71)])
def test_a_size_out_of_range_is_refused(sizes: tuple[int, int]) -> None:
    model = Variant().load(open_axes(FAMILIES["statistics"], **AXES), shapes={"n": N, "m": M})
    with pytest.raises(pumice.BadInputError, match="input 'x'"):
        model.run(FAMILIES["statistics"](*sizes).feeds)


def test_sizes_that_must_agree_are_checked_in_each_run() -> None:
    model = open_axes(lambda n, m: Graph("[sum] y = Add(a, b)", a=normal(n), b=normal(m)), **AXES)
    loaded = Variant().load(model, shapes={"n": N, "m": M})
    a = np.arange(5, dtype=np.float32)
    with pytest.raises(pumice.BadInputError, match=r"node 'sum'.*\[4\] and \[5\] do not broadcast"):
        loaded.run({"a": a[:4], "b": a})
    np.testing.assert_array_equal(loaded.run({"a": a, "b": a})["y"], 2 * a)


@in_every_variant
def test_a_slice_may_depend_on_data(variant: Variant) -> None:
    def family(start, end):
        return Graph(
            "part = Slice(x, start, end)  y = Softmax<axis=0>(part)",
            x=normal(9, 5),
            start=lambda _: np.array([start]),
            end=lambda _: np.array([end]),
        )

    model = variant.load(open_axes(family, start=[0], end=[9]))
    for graph in family(2, 7), family(-3, 2**63 - 1), family(5, 2), family(-(2**63), -1):
        assert_match(model.run(graph.feeds), graph.expected, variant.precision)


@pytest.mark.parametrize(("shape", "bounds"), [("0, -1, 5", (9, 14, 5)), ("0, 2, -1", (9, 2, 35))])
def test_an_inferred_size_has_a_tight_bound(shape: str, bounds: tuple[int, ...]) -> None:
    model = parse(f"""main(float[n, m] x) => (float[a, b, c] y) <int64[3] shape = {{{shape}}}> {{
        parts = Reshape(x, shape)  y = Softmax(parts) }}""")
    module = pumice.compile(model, shapes={"n": N, "m": M})
    assert tuple(getattr(size, "max", size) for size in module.outputs["y"].shape) == bounds
    loaded = open_device("vulkan").load(module)
    for sizes in (9, 70), (2, 10):
        feeds = {"x": normal(*sizes)(np.random.default_rng(0))}
        assert_match(loaded.run(feeds), oracle.reference(model, feeds))
    with pytest.raises(pumice.BadInputError, match="cannot give"):
        loaded.run({"x": np.zeros((2, 11), np.float32)})


@pytest.mark.full
@pytest.mark.parametrize("variant", COVERING[:2], ids=str)
def test_one_minilm_serves_batches_and_lengths_in_any_order(variant: Variant) -> None:
    file = PRETRAINED["minilm"].onnx_file()
    shape = (pumice.Dim("batch", max=8), pumice.Dim("length", max=512))
    model = variant.load(file, shapes={"input_ids": shape})
    random = np.random.default_rng(0)
    for batch, length in (2, 9), (1, 512), (8, 1), (1, 1), (8, 21), (3, 64):
        ids = random.integers(1000, 30000, (batch, length))
        feeds = {"input_ids": ids, "attention_mask": 1 * (ids > 4000), "token_type_ids": ids % 2}
        feeds["attention_mask"][:, 0] = 1
        assert_match(model.run(feeds), oracle.reference(file, feeds), variant.precision)


def test_a_size_may_pass_32_bits_on_its_way():
    source = parse("""main(float[n] x) => (float[m] y) <int64[1] up = {3126535},
        int64[1] down = {995207}, float[1] one = {1}> {
        n = Shape(x)  large = Mul(n, up)  m = Div(large, down)  y = Expand(one, m) }""")
    model = Variant().load(source, shapes={"n": pumice.Dim("n", max=6000)})
    assert model.run({"x": np.zeros(5741, np.float32)})["y"].tolist() == [1] * 18035


def test_a_size_that_a_kernel_cannot_hold_fails_the_run():
    source = parse("""main(int64[n] x) => (int64[n] y) <int64[1] scale = {1000000000}> {
        n = Shape(x)  large = Mul(n, scale)  y = Add(x, large) }""")
    model = Variant().load(source, shapes={"n": pumice.Dim("n", max=4)})
    assert model.run({"x": np.ones(2, np.int64)})["y"].tolist() == [2000000001] * 2
    with pytest.raises(pumice.BadInputError, match=r"passes 2\^31"):
        model.run({"x": np.ones(3, np.int64)})
