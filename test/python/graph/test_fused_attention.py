"""Attention as one dispatch: the forms that are found, and the kernels that run them."""

import random

import numpy as np
import onnx
import pytest

import pumice
from forms import open_axes, without_oracle
from graphs import Constant, Graph, booleans, exactly, normal, positive, weight
from matching import (
    Variant,
    assert_match,
    count_dispatches,
    for_each,
    matrix_shape,
    only_with_full,
    open_device,
    schedules_of,
    splitting,
)
from pumice import _mesa

HALVES, FLOATS = Variant("native", "fp16", "buffer"), Variant("native", "fp32", "texture")


def all_but_one_row(*shape: int):
    def draw(random):
        mask = random.random(shape) < 0.7
        mask[..., 1, :] = False
        return mask

    return draw


FORMS = {
    "pytorch": Graph(
        """
        a, b, c = Split<axis=2, num_outputs=3>(x)
        ar = Reshape(a, heads)  q = Transpose<perm=[0,2,1,3]>(ar)  qs = Mul(q, root)
        br = Reshape(b, heads)  bs = Mul(root, br)  k = Transpose<perm=[0,2,3,1]>(bs)
        cr = Reshape(c, heads)  v = Transpose<perm=[0,2,1,3]>(cr)
        product = MatMul(qs, k)
        bias = Where(mask, zero, never)
        scores = Add(product, bias)
        weights = Softmax(scores)
        empty = IsNaN(weights)
        guarded = Where(empty, zero, weights)
        mixed = MatMul(guarded, v)
        back = Transpose<perm=[0,2,1,3]>(mixed)
        y = Reshape(back, whole)
        """,
        x=normal(2, 19, 3 * 24),
        mask=all_but_one_row(2, 1, 19, 19),
        heads=[2, 19, 3, 8],
        whole=[2, 19, 24],
        root=0.6,
        zero=0.0,
        never=-np.inf,
    ),
    "repeated-heads": Graph(
        """
        wide = Expand(cache, groups)  v = Reshape(wide, heads)  k = Transpose<perm=[0,1,3,2]>(v)
        product = MatMul(q, k)
        scaled = Div(product, root)
        scores = Where(mask, lowest, scaled)
        weights = Softmax(scores)
        y = MatMul(weights, v)
        """,
        q=normal(1, 6, 1, 12),
        cache=normal(1, 2, 1, 45, 12),
        mask=booleans(45),
        groups=[1, 2, 3, 45, 12],
        heads=[1, 6, 45, 12],
        root=3.0,
        lowest=float(np.finfo(np.float32).min),
    ),
    "flat-batch": Graph(
        """
        product = MatMul(q, k)
        apart = Reshape(product, heads)
        biased = Add(apart, bias)
        scores = Reshape(biased, flat)
        weights = Softmax(scores)
        mixed = MatMul(weights, v)
        y = Mul(mixed, gate)
        """,
        q=normal(6, 5, 7, scale=0.5),
        gate=normal(5, 3),
        k=normal(6, 7, 11),
        v=normal(6, 11, 3),
        bias=weight(3, 5, 11),
        heads=[2, 3, 5, 11],
        flat=[6, 5, 11],
    ),
    "half-model": Graph(
        """
        product = MatMul(q, k)
        scores = Cast<to=1>(product)
        weights = Softmax(scores)
        narrow = Cast<to=10>(weights)
        y = MatMul(narrow, v)
        """,
        q=normal(9, 8, scale=0.4, dtype=np.float16),
        k=normal(8, 21, dtype=np.float16),
        v=normal(21, 8, dtype=np.float16),
    ),
    "operator": Graph(
        "y = Attention<softcap=1.5, q_num_heads=4, kv_num_heads=2>(q, k, v)",
        opset=23,
        q=normal(2, 13, 4 * 10),
        k=normal(2, 13, 2 * 10),
        v=normal(2, 13, 2 * 4),
    ),
}


def attention(queries: int, keys: int, size: int = 8, width: int = 8, causal: int = 0) -> Graph:
    """Large scores, so that a row's peak rises far from one step to the next."""
    return Graph(
        f"y = Attention<is_causal={causal}>(q, k, v, bias)",
        opset=23,
        q=normal(1, 4, queries, size, scale=3),
        k=normal(1, 2, keys, size),
        v=normal(1, 2, keys, width),
        bias=normal(queries, keys),
    )


def fused_schedules(module: pumice.Module) -> list[str]:
    return [schedule for schedule in schedules_of(module) if "attention" in schedule]


def run(module: pumice.Module, feeds):
    return open_device("vulkan").load(module).run(feeds)


def teams(threads: int, slices: int, parts: int, rows: int, keys: int = 4, splits: int = 1) -> str:
    return (
        f"#schedule.attention_teams<threads = {threads}, slices = {slices}, parts = {parts}, "
        f"rows = {rows}, keys = {keys}{splitting(splits)}>"
    )


def tiles(threads: int, columns: int, rows: int) -> str:
    return f"#schedule.attention_tiles<threads = {threads}, columns = {columns}, rows = {rows}>"


def matrices(subgroups: list[int], fragments: list[int]) -> str:
    shape, size = matrix_shape()
    return (
        f"#schedule.attention_matrices<shape = {shape}, subgroups = {subgroups}, "
        f"fragments = {fragments}, subgroup_size = {size}>"
    )


def by_subgroups(subgroups: list[int], fragments: list[int], more: str = "") -> str:
    return f"#schedule.attention_subgroups<subgroups = {subgroups}, fragments = {fragments}{more}>"


def compile_with(schedule: str, model: onnx.ModelProto, **options) -> pumice.Module:
    module = HALVES.compile(model, _schedule=schedule, **options)
    assert {f"#schedule.{each}" for each in fused_schedules(module)} == {schedule}
    return module


@for_each(FORMS)
@pytest.mark.parametrize("variant", [HALVES, FLOATS], ids=str)
def test_each_form_is_one_dispatch(graph: Graph, variant: Variant) -> None:
    module = variant.compile(graph.model)
    assert count_dispatches(module) == len(fused_schedules(module)) == 1
    assert_match(run(module, graph.feeds), graph.expected, variant.precision)


@pytest.mark.parametrize("name", ["pytorch", "repeated-heads"])
def test_the_cpu_runs_the_same_dispatch_for_verify(name: str) -> None:
    graph = FORMS[name]
    verification = pumice.verify(graph.model, open_device("vulkan"), feeds=graph.feeds, repeats=2)
    assert verification, str(verification)
    assert verification._dispatches == 1


@pytest.mark.parametrize(
    ("axis", "outputs"), [(-1, ["y", "weights"]), (-1, ["y", "scores"]), (0, ["y"])]
)
def test_what_is_no_attention_stays_apart(axis: int, outputs: list[str]) -> None:
    graph = Graph(
        f"scores = MatMul(x, x)  weights = Softmax<axis={axis}>(scores)  y = MatMul(weights, x)",
        outputs=outputs,
        x=normal(6, 6),
    )
    module = FLOATS.compile(graph.model)
    assert not fused_schedules(module)
    assert_match(run(module, graph.feeds), graph.expected)


@pytest.mark.parametrize("variant", [HALVES, FLOATS], ids=str)
@pytest.mark.parametrize(
    "node",
    [
        "Attention<softcap=1.5, is_causal=1>(q, k, v)",
        "Attention<softcap=1.5>(q, k, v, seen)",
        "Attention<softcap=1.5>(q, k, v, bias)",
        "Attention<softcap=1.5, is_causal=1>(q, k, v, slopes)",
    ],
    ids=["causal", "booleans", "bias", "slopes"],
)
def test_a_cap_comes_before_the_mask(node: str, variant: Variant) -> None:
    """ONNX Runtime 1.24 caps afterwards. The last query's scores are all far below any mask."""
    seen = np.tri(11, dtype=np.bool_)
    queries = np.random.default_rng(0).normal(size=(1, 2, 11, 8))
    queries[:, :, -1] = -4000
    graph = Graph(
        f"y = {node}",
        opset=23,
        q=exactly(queries),
        k=positive(1, 2, 11, 8),
        v=normal(1, 2, 11, 8),
        seen=exactly(seen, np.bool_),
        bias=exactly(np.where(seen, 0, -1e4)),
        slopes=normal(11, 11),
    )
    q, k, v = (graph.feeds[name] for name in "qkv")
    slopes = graph.feeds["slopes"] if "slopes" in node else 0
    weights = np.exp(np.tanh(q @ k.swapaxes(2, 3) / 8**0.5 / 1.5) * 1.5 + slopes) * seen
    expected = (weights / weights.sum(3, keepdims=True) @ v).astype(np.float32)
    module = variant.compile(graph.model)
    assert count_dispatches(module) == len(fused_schedules(module)) == 1
    assert_match(run(module, graph.feeds), {"y": expected}, variant.precision)


def test_a_plain_softmax_of_hidden_keys_is_nan() -> None:
    graph = Graph(
        "p = MatMul(x, x)  s = Where(mask, p, never)  w = Softmax(s)  y = MatMul(w, x)",
        x=normal(6, 6),
        mask=all_but_one_row(6, 6),
        never=-np.inf,
    )
    assert np.isnan(graph.expected["y"][1]).all()
    FLOATS.check(graph)


@pytest.mark.parametrize(
    ("schedule", "graph"),
    [
        (teams(64, 1, 1, 1), attention(5, 11)),
        (teams(64, 2, 4, 2, keys=8), attention(7, 70, size=14, width=5, causal=1)),
        (teams(128, 2, 64, 2), attention(1, 300, size=8, width=16)),
        (teams(64, 4, 1, 4), attention(6, 9, size=20)),
        (teams(64, 2, 4, 3, splits=4), attention(5, 150, size=14, width=5, causal=1)),
        (teams(64, 1, 2, 1, splits=8), attention(1, 43)),
    ],
    ids=["alone", "ragged", "two-rounds", "one-part", "splits", "idle-splits"],
)
def test_teams(schedule: str, graph: Graph) -> None:
    assert_match(run(compile_with(schedule, graph.model), graph.feeds), graph.expected, "fp16")


@pytest.mark.parametrize(
    ("subgroups", "fragments", "graph"),
    [
        ([1, 3], [1, 1], attention(11, 21, size=5, width=11)),
        ([2, 1], [1, 1], attention(37, 37, size=16, causal=1)),
        ([1, 2], [2, 1], attention(19, 41)),
    ],
    ids=["one-step", "causal", "teams-and-steps"],
)
def test_matrices(subgroups: list[int], fragments: list[int], graph: Graph) -> None:
    module = compile_with(matrices(subgroups, fragments), graph.model)
    assert_match(run(module, graph.feeds), graph.expected, "fp16")


def windowed(tokens: int, reach: int) -> Graph:
    """Most blocks are hidden whole, and so are the first ones of most queries."""
    at = np.arange(tokens)
    return Graph(
        "y = Attention(q, k, v, near)",
        opset=23,
        q=normal(1, 1, tokens, 8, scale=3),
        k=normal(1, 1, tokens, 8),
        v=normal(1, 1, tokens, 8),
        near=exactly(abs(at[:, None] - at) <= reach, np.bool_),
    )


def rising(keys: int) -> Graph:
    """Scores rise through the keys, in each row at another rate, so most blocks raise a maximum."""
    return Graph(
        "p = MatMul(q, k)  w = Softmax(p)  y = MatMul(w, v)",
        q=exactly([[rate, 1] for rate in np.arange(-4, 15) / 8]),
        k=exactly([np.arange(keys), np.arange(keys) % 3]),
        v=normal(keys, 5),
    )


IN_TILES = {
    "whole": (tiles(64, 4, 4), attention(64, 32, size=16, width=16)),
    "ragged": (tiles(60, 5, 3), attention(41, 47, size=7, width=23)),
    "whole-vec4s": (tiles(64, 8, 2), attention(9, 44, size=3, width=70)),
    "one-block": (tiles(64, 16, 1), attention(5, 3)),
    "causal": (tiles(8, 2, 6), attention(53, 53, size=14, width=5, causal=1)),
    "rising": (tiles(64, 2, 2), rising(96)),
    "window": (tiles(4, 2, 4), windowed(70, 5)),
    **{name: (tiles(16, 2, 3), graph) for name, graph in FORMS.items()},
}


@pytest.mark.parametrize("name", IN_TILES)
def test_tiles(name: str) -> None:
    schedule, graph = IN_TILES[name]
    assert_match(run(compile_with(schedule, graph.model), graph.feeds), graph.expected, "fp16")


@pytest.mark.parametrize("precision", ["fp16", "fp32"])
@pytest.mark.parametrize("target", ["vulkan", "adreno-750"])
@pytest.mark.parametrize(
    ("graph", "kind"),
    [
        (attention(37, 70, size=20, width=20), "attention_tiles"),
        (attention(300, 300, causal=1), "attention_tiles"),
        (attention(9, 70), None),
    ],
    ids=["short", "long", "few-queries"],
)
def test_a_phone_fuses_what_fills_its_tiles(
    graph: Graph, kind, target: str, precision: str
) -> None:
    variant = Variant(target, precision)
    fused = fused_schedules(variant.compile(graph.model))
    assert [each.partition("<")[0] for each in fused] == [kind] * bool(kind)
    variant.check(graph)


BY_SUBGROUPS = {
    "causal": ([2, 1], [1, 1], ", double_buffer = true", attention(37, 37, causal=1)),
    "rising": ([1, 1], [2, 1], "", rising(96)),
    "window": ([2, 1], [1, 1], ", splits = 2", windowed(70, 5)),
    "one-line-mask": ([1, 2], [1, 1], "", FORMS["repeated-heads"]),
    "hidden-row": ([2, 1], [1, 1], "", FORMS["pytorch"]),
    "wide": ([2, 3], [1, 1], ", double_buffer = true", attention(9, 101, size=20, width=36)),
    "flat-batch": ([1, 1], [1, 1], "", FORMS["flat-batch"]),
    "soft-cap": ([1, 1], [1, 1], "", FORMS["operator"]),
    "half-model": ([1, 1], [1, 2], "", FORMS["half-model"]),
    "large": ([2, 2], [2, 2], ", splits = 2", attention(70, 161, size=12, width=10, causal=1)),
}


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=only_with_full(i > 5)) for i, name in enumerate(BY_SUBGROUPS)],
)
def test_subgroups(name: str) -> None:
    *parameters, graph = BY_SUBGROUPS[name]
    module = compile_with(by_subgroups(*parameters), graph.model)
    assert_match(run(module, graph.feeds), graph.expected, "fp16")


@pytest.mark.parametrize("kind", ["teams", "split-teams", "tiles", "matrices", "subgroups"])
def test_lengths_may_be_open(kind: str) -> None:
    """The keys are computed, so that the rest of their room holds what earlier runs left there."""

    def family(tokens: int, past: int, scale: float = 1) -> Graph:
        return Graph(
            'y, keys, values = Attention<is_causal=1>(q, k, k, "", old, old)',
            opset=23,
            outputs=["y"],
            q=normal(1, 2, tokens, 8),
            k=normal(1, 1, tokens, 8, scale=scale),
            old=normal(1, 1, past, 8, scale=scale),
        )

    model = open_axes(family, tokens=[11, 12], past=[13, 14])
    shapes = {"tokens": pumice.Dim("tokens", max=20), "past": pumice.Dim("past", min=0, max=30)}
    schedule = {
        "teams": teams(64, 2, 4, 2),
        "split-teams": teams(64, 2, 2, 2, splits=4),
        "tiles": tiles(8, 2, 3),
        "matrices": matrices([1, 2], [1, 1]),
        "subgroups": by_subgroups([2, 1], [1, 1]),
    }[kind]
    loaded = open_device("vulkan").load(compile_with(schedule, model, shapes=shapes))
    assert np.isnan(loaded.run(family(20, 30, np.nan).feeds)["y"]).all()
    for graph in family(1, 17), family(9, 1), family(20, 30):
        assert_match(loaded.run(graph.feeds), graph.expected, "fp16")


def spoil(feeds, first: int):
    """With NaN in the values from a key on."""
    values = feeds["v"].copy()
    values[..., first:, :] = np.nan
    return {**feeds, "v": values}


@pytest.mark.parametrize(
    ("mask", "seen"),
    [
        ("m = LessOrEqual(keys, query)  s = Where(m, p, never)", 4201),
        ("m = Less(keys, query)  b = Where(m, zero, never)  s = Add(p, b)", 4200),
        ("m = Greater(keys, query)  s = Where(m, never, p)", 4201),
        ("m = GreaterOrEqual(keys, query)  s = Where(m, never, p)", 4200),
    ],
)
def test_keys_after_the_query_are_not_read(mask: str, seen: int) -> None:
    """There are too many keys for the mask to become a constant. The last ones weigh most."""
    graph = Graph(
        f"keys = Range(first, last, step)  p = MatMul(q, k)  {mask}"
        "  w = Softmax(s)  y = MatMul(w, v)",
        q=exactly([[0.5, 0.5]]),
        k=exactly([np.arange(-4200, 100)] * 2),
        v=normal(4300, 4),
        first=0,
        last=4300,
        step=1,
        query=4200,
        zero=0.0,
        never=-np.inf,
    )
    assert_match(FLOATS.load(graph.model).run(spoil(graph.feeds, seen)), graph.expected)


@pytest.mark.parametrize(
    ("first", "last", "kind", "schedule"),
    [
        (-999, 0, "booleans", None),
        (-7, 90, "floats", teams(64, 1, 2, 2, splits=2)),
        (150, 170, "booleans", teams(64, 1, 1, 1)),
        (100, 130, "booleans", tiles(16, 4, 3)),
        (100, 130, "floats", (matrices, [1, 1], [1, 1])),
        (100, 130, "booleans", (by_subgroups, [2, 1], [1, 1])),
    ],
)
def test_keys_outside_a_constant_band_are_not_read(first, last, kind, schedule) -> None:
    queries, keys = 20, 320
    distance = np.arange(keys) - np.arange(queries)[:, None]
    seen = (first <= distance) & (distance <= last)
    graph = Graph(
        "y = Attention(q, k, v, band)",
        opset=23,
        q=normal(1, 2, queries, 8),
        k=normal(1, 2, keys, 8),
        v=normal(1, 2, keys, 8),
        band=Constant(
            exactly(seen, np.bool_) if kind == "booleans" else exactly(np.where(seen, 0, -np.inf))
        ),
    )
    if isinstance(schedule, tuple):
        schedule = schedule[0](*schedule[1:])
    module = compile_with(schedule, graph.model) if schedule else HALVES.compile(graph.model)
    # A workgroup takes up to 64 queries, and starts at a whole block of keys.
    feeds = spoil(graph.feeds, last + 64)
    feeds["v"][..., : max(first - 32, 0), :] = np.nan
    assert_match(run(module, feeds), graph.expected, "fp16")


def test_a_constant_mask_that_is_nearly_a_band_is_kept() -> None:
    seen = np.stack([np.tri(20, 300, 100, np.bool_)] * 2)
    seen[1, 17, 250] = True
    graph = Graph(
        "y = Attention(q, k, v, mask)",
        opset=23,
        q=normal(1, 2, 20, 8, scale=0.01),
        k=normal(1, 2, 300, 8),
        v=exactly(np.where(np.arange(300)[:, None] == 250, 100, np.ones((1, 2, 1, 8)))),
        mask=Constant(exactly(seen[None], np.bool_)),
    )
    FLOATS.check(graph)


def test_a_cache_is_read_up_to_the_length_on_the_device() -> None:
    graph = Graph(
        'y = Attention<is_causal=1>(q, k, v, "", "", "", length)',
        opset=24,
        q=normal(2, 2, 1, 8),
        k=normal(2, 1, 2100, 8),
        v=normal(2, 1, 2100, 8),
        length=exactly([5, 37], np.int64),
    )
    q, k, v = (graph.feeds[name] for name in "qkv")
    weights = np.exp(q @ k.swapaxes(2, 3) / 8**0.5)
    weights *= np.arange(2100) < graph.feeds["length"][:, None, None, None]
    expected = weights / weights.sum(3, keepdims=True) @ v
    assert_match(FLOATS.load(without_oracle(graph)).run(spoil(graph.feeds, 37)), {"y": expected})


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=only_with_full(seed > 1)) for seed in range(12)]
)
def test_candidates_match(seed: int) -> None:
    graph = attention(seed * 5 % 23 + 9, seed * 7 % 19 + 12, causal=seed % 2)
    ((key, task),) = HALVES.list_tasks(graph.model).items()
    # Lavapipe takes half a second to compile each matrix product in a kernel's text.
    for kind in "attention_teams", "fragments = [1, 1]" if seed < 2 else "attention_matrices":
        schedule = random.Random(seed).choice([each for each in task.schedules if kind in each])
        module = HALVES.compile_tuned(graph.model, {key: schedule})
        assert [f"#schedule.{each}" for each in schedules_of(module)] == [schedule]
        assert_match(run(module, graph.feeds), graph.expected, "fp16")


def test_the_profile_counts_both_products_and_no_stored_score() -> None:
    graph = Graph("y = Attention(q, q, q)", opset=23, q=normal(1, 2, 40, 32))
    (row,) = FLOATS.load(graph.model).profile(graph.feeds, warm_up_s=0, duration_s=0).rows
    assert row.kernel.startswith("attention")
    assert 1 < row._operations / (2 * 2 * 2 * 40 * 40 * 32) < 1.1
    assert row._bytes == 2 * graph.feeds["q"].nbytes


DECODE = Graph(
    "q = Relu(a)  k = Relu(b)  v = Neg(b)  y = Attention(q, k, v)",
    opset=23,
    a=normal(1, 32, 1, 64),
    b=normal(1, 8, 515, 64),
)


@pytest.mark.parametrize("target", ["vulkan", "android-2022"])
def test_one_query_is_fused_on_any_device(target: str) -> None:
    variant = Variant(target, "fp16")
    assert len(fused_schedules(variant.compile(DECODE.model))) == 1
    variant.check(DECODE)


@pytest.mark.parametrize(
    "graph",
    [DECODE, attention(4, 300, 128, 128, causal=1), attention(300, 300, 64, 64, causal=1)],
    ids=["one", "few", "many"],
)
def test_an_adreno_660_keeps_six_waves(graph: Graph) -> None:
    module = pumice.compile(graph.model, "adreno-660", precision="fp16")
    statistics = _mesa.take_statistics(module, "adreno-660")
    (summary,) = (each.summary for each in statistics if each.kernel.startswith("attention"))
    assert summary["Spills"] == 0
    assert summary["Waves"] >= 6


@pytest.mark.parametrize("variant", [HALVES, FLOATS], ids=str)
@pytest.mark.parametrize("reader", ["Conv(mixed, w)", "MaxPool<kernel_shape=[2,2]>(mixed)"])
def test_a_window_reads_the_result(reader: str, variant: Variant) -> None:
    """It would rather have the heads in a texel, but the kernel makes texels of features."""
    graph = Graph(
        f"scores = MatMul(q, k)  p = Softmax(scores)  mixed = MatMul(p, v)  y = {reader}",
        q=normal(2, 5, 2, 3),
        k=normal(2, 5, 3, 2),
        v=normal(2, 5, 2, 3),
        w=weight(3, 5, 1, 1),
    )
    assert any("attention" in each for each in schedules_of(variant.compile(graph.model)))
    variant.check(graph)
