"""GroupQueryAttention, and the decoders that are published with it, against ONNX Runtime."""

from typing import Any

import numpy as np
import pytest
from onnx import helper

import oracle
import pumice
from graphs import Constant, Graph, exactly, integers, normal, parse, weight
from matching import Variant, assert_match, shared_out


def attention(
    settings: str = "",
    more: str = "",
    *,
    past: int = 5,
    tokens: int = 3,
    lengths: tuple[int, ...] = (8,),
    is_known: bool = False,
    is_packed: bool = False,
    **tensors: Any,
) -> Graph:
    """Four heads of 32 features share two. `lengths` count each sample's old and new tokens."""
    batch = len(lengths)
    if is_packed:
        tensors |= {"q": normal(batch, tokens, 256)}
    else:
        tensors |= {"q": normal(batch, tokens, 128)}
        tensors |= {name: normal(batch, tokens, 64) for name in "kv"}
    if past:
        tensors |= {name: normal(batch, 2, past, 32) for name in ("old_k", "old_v")}
    sizes = {
        "last": exactly(np.subtract(lengths, 1), np.int32),
        "total": exactly(max(lengths), np.int32),
    }
    tensors |= {name: Constant(draw) for name, draw in sizes.items()}
    if not is_known:
        tensors["last"] = sizes["last"]
    absent = '"", ""'
    return Graph(
        f"""y, keys, values = com.microsoft.GroupQueryAttention
            <num_heads=4, kv_num_heads=2 {settings}>
            (q, {absent if is_packed else "k, v"}, {"old_k, old_v" if past else absent},
             last, total {more})""",
        **tensors,
    )


def angles(pairs: int = 16) -> dict[str, Constant]:
    return {"cos": weight(12, pairs), "sin": weight(12, pairs)}


ROTARY = (", do_rotary=1", ", cos, sin")

GRAPHS = {
    "growing-packed-rotary": attention(*ROTARY, is_known=True, is_packed=True, **angles()),
    "first-prompt-window": attention(
        ", local_window_size=3, scale=0.3", past=0, tokens=7, lengths=(7,), is_known=True
    ),
    "capped-interleaved-in-part": attention(
        ", do_rotary=1, rotary_interleaved=1, softcap=0.7", ", cos, sin", **angles(8)
    ),
    "ragged-batch": attention(*ROTARY, tokens=1, lengths=(6, 2, 4), **angles()),
    "room-to-spare": attention(", local_window_size=4", past=11, lengths=(7,), is_packed=True),
    "positions-bias-sinks": attention(
        ", do_rotary=1",
        ", cos, sin, places, bias, sinks",
        places=integers(1, 3, low=0, high=12),
        bias=normal(1, 4, 3, 8),
        sinks=normal(4),
        **angles(),
    ),
    "smooth-first-positions": attention(
        ", do_rotary=1, smooth_softmax=1",
        ", cos, sin, places",
        past=0,
        lengths=(3, 3),
        places=integers(2, 3, low=0, high=9),
        **angles(),
    ),
}


@shared_out(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize(
    ("past", "tokens", "lengths"), [(5, 3, (8,)), (11, 3, (7,)), (5, 1, (6, 2)), (0, 4, (4, 2))]
)
def test_without_causal_a_query_sees_all_of_its_sequence(
    past: int, tokens: int, lengths: tuple[int, ...]
) -> None:
    """Older releases of ONNX Runtime lack the attribute, so they give only the caches."""
    graph = attention(past=past, tokens=tokens, lengths=lengths, is_known=lengths == (8,))
    model = graph.model
    model.graph.node[0].attribute.append(helper.make_attribute("causal", 0))
    actual = Variant().load(model).run(graph.feeds)["y"]
    for sample, length in enumerate(lengths):
        queries = graph.feeds["q"][sample].reshape(tokens, 4, 32).swapaxes(0, 1)
        keys, values = (
            graph.expected[n][sample, :, :length].repeat(2, 0) for n in ("keys", "values")
        )
        powers = np.exp(queries @ keys.swapaxes(1, 2) / np.sqrt(32))
        expected = (powers / powers.sum(2, keepdims=True) @ values).swapaxes(0, 1)
        np.testing.assert_allclose(actual[sample], expected.reshape(tokens, 128), atol=1e-5)


# Two layers take their lengths from a mask, as ONNX Runtime GenAI's models do.
PUBLISHED = parse("""
    main(float[batch, seq, 32] x, int64[batch, total] attention_mask,
         float[batch, 1, past, 8] past_key_values_0, float[batch, 1, past, 8] past_key_values_1,
         float[batch, 1, past, 8] past_key_values_2, float[batch, 1, past, 8] past_key_values_3)
    => (float[batch, seq, 16] y,
        float[batch, 1, total, 8] present_0, float[batch, 1, total, 8] present_1,
        float[batch, 1, total, 8] present_2, float[batch, 1, total, 8] present_3)
    <int64[1] ones = {1}, int64 one = {1}> {
        counts = ReduceSum(attention_mask, ones)
        less = Sub(counts, ones)
        last = Cast<to=6>(less)
        shape = Shape(attention_mask)
        width = Gather(shape, one)
        total = Cast<to=6>(width)
        a, present_0, present_1 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            x, "", "", past_key_values_0, past_key_values_1, last, total)
        twice = Concat<axis=2>(a, a)
        y, present_2, present_3 = com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
            twice, "", "", past_key_values_2, past_key_values_3, last, total)
    }""")
SHAPES = {
    "batch": 1,
    "seq": pumice.Dim("seq", max=8),
    "past": pumice.Dim("past", min=0, max=16),
    "total": pumice.Dim("total", max=16),
}


def published_feeds(mask: list[list[int]], past: int, tokens: int) -> oracle.Arrays:
    random, batch = np.random.default_rng(past), len(mask)
    feeds = {"x": normal(batch, tokens, 32)(random), "attention_mask": np.array(mask)}
    return feeds | {f"past_key_values_{n}": normal(batch, 1, past, 8)(random) for n in range(4)}


def test_lengths_may_come_from_a_mask() -> None:
    model = Variant().load(PUBLISHED, shapes=SHAPES)
    for past, tokens in [(0, 5), (5, 1), (6, 3)]:
        feeds = published_feeds([[1] * (past + tokens)], past, tokens)
        assert_match(model.run(feeds), oracle.reference(PUBLISHED, feeds))
    with pytest.raises(pumice.BadInputError, match="leave out padding"):
        model.run(published_feeds([[1, 1, 1, 0]], past=3, tokens=1))


def test_the_cache_may_stay_on_the_device() -> None:
    model = Variant().load(PUBLISHED, shapes=SHAPES, state="auto")
    pasts = {f"past_key_values_{n}": np.zeros((1, 1, 0, 8), np.float32) for n in range(4)}
    for past, tokens in [(0, 5), (5, 1), (6, 3), (9, 1)]:
        feeds = published_feeds([[1] * (past + tokens)], past, tokens) | pasts
        expected = oracle.reference(PUBLISHED, feeds)
        actual = model.run({name: feeds[name] for name in ("x", "attention_mask")})
        assert_match(actual, {"y": expected["y"]})
        pasts = {name: expected[f"present_{n}"] for n, name in enumerate(pasts)}


def test_a_batch_may_be_padded() -> None:
    model = Variant("llvm").load(PUBLISHED, shapes=SHAPES | {"batch": 2})
    feeds = published_feeds([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], past=4, tokens=1)
    assert_match(model.run(feeds), oracle.reference(PUBLISHED, feeds))


@pytest.mark.parametrize(
    ("settings", "inputs", "message"),
    [
        ("num_heads=3, kv_num_heads=2", 'x, "", ""', "3 query heads cannot share 2"),
        ("num_heads=3, kv_num_heads=1", 'x, "", ""', "32 features do not form 5 equal heads"),
        ("num_heads=2, kv_num_heads=1", "x, x, x", r"the key has the shape \[1, 4, 32\]"),
        ("num_heads=2, kv_num_heads=1, do_rotary=1", 'x, "", ""', "longer than the tables"),
    ],
)
def test_what_does_not_fit_is_refused(settings: str, inputs: str, message: str) -> None:
    model = parse(f"""main(float[1,4,32] x, float[3,4] table) => (float[1,4,16] y)
        <int32[1] last = {{3}}, int32 total = {{4}}> {{
            y, k, v = com.microsoft.GroupQueryAttention<{settings}>(
                {inputs}, "", "", last, total, table, table)
        }}""")
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(model)
