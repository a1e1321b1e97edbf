"""Attention and rotary embedding against ONNX Runtime."""

import numpy as np
import pytest

from forms import without_oracle
from graphs import Graph, exactly, filled, integers, normal, parse, weight
from matching import Variant, count_dispatches, shared_out

ATTENTION = {
    "grouped-causal": Graph(
        "y = Attention<is_causal=1, q_num_heads=6, kv_num_heads=2>(q, k, v)",
        opset=23,
        q=normal(2, 37, 6 * 8),
        k=normal(2, 37, 2 * 8),
        v=normal(2, 37, 2 * 5),
    ),
    "boolean-mask": Graph(
        "y = Attention<scale=0.2>(q, k, v, mask)",
        opset=23,
        q=normal(2, 3, 5, 9),
        k=normal(2, 3, 7, 9),
        v=normal(2, 3, 7, 9),
        mask=lambda random: random.random((2, 1, 5, 7)) < 0.8,
    ),
    "capped": Graph("y = Attention<softcap=1.5>(q, q, q)", opset=23, q=normal(1, 2, 7, 5)),
    "past": Graph(
        "y, keys, values = Attention<is_causal=1>(q, k, v, mask, old_k, old_v)",
        opset=23,
        q=normal(1, 4, 3, 8),
        k=normal(1, 1, 3, 8),
        v=normal(1, 1, 3, 8),
        mask=normal(3, 14),
        old_k=normal(1, 1, 11, 8),
        old_v=normal(1, 1, 11, 8),
    ),
}

ROTARY = {
    "halves": Graph(
        "y = RotaryEmbedding(x, cos, sin, places)",
        opset=23,
        x=normal(2, 3, 5, 16),
        cos=weight(11, 8),
        sin=weight(11, 8),
        places=integers(2, 5, low=0, high=11),
    ),
    "interleaved-in-part": Graph(
        "y = RotaryEmbedding<interleaved=1, num_heads=3, rotary_embedding_dim=6>(x, cos, sin)",
        opset=23,
        x=normal(2, 5, 3 * 10),
        cos=normal(2, 5, 3),
        sin=normal(2, 5, 3),
    ),
}


@shared_out(ATTENTION | ROTARY)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize(("target", "kernels"), [("vulkan", 1), ("mali-g610", 3)])
def test_masks_and_shared_heads_cost_no_kernel_and_no_weight(target: str, kernels: int) -> None:
    model = parse(
        """main(float[1,8,512,16] q, float[1,2,512,16] k) => (float[1,8,512,16] y) {
            first = Attention<is_causal=1>(q, k, k)
            y = Attention<is_causal=1>(first, k, k)
        }""",
        opset=23,
    )
    module = Variant(target).compile(model)
    assert count_dispatches(module) == 2 * kernels
    assert not any(tensor.is_weight for tensor in module._handle.plans[0].tensors)


@pytest.mark.parametrize("variant", [Variant("vulkan", "fp16"), Variant("llvm")], ids=str)
def test_a_query_that_sees_no_key_gives_zeros(variant: Variant) -> None:
    graph = Graph(
        "y = Attention(q, q, q, mask)",
        opset=23,
        q=exactly([[[[1, 2], [3, 4]]]]),
        mask=exactly([[True, False], [False, False]], np.bool_),
    )
    assert variant.load(graph.model).run(graph.feeds)["y"].tolist() == [[[[1, 2], [0, 0]]]]


@pytest.mark.parametrize(
    ("attributes", "inputs", "seen"),
    [
        ("is_causal=1", "", [1, 2]),
        ("is_causal=0", ", flags", [2, 3]),
        ("is_causal=0", ", bias", [2, 3]),
        ("is_causal=0", ', "", "", "", length', [3, 3]),
        ("is_causal=1", ', "", "", "", length', [2, 3]),
    ],
)
def test_a_cap_leaves_hidden_keys_hidden(attributes: str, inputs: str, seen: list[int]) -> None:
    """The scores are equal and the values are an identity, so the result shows the weights."""
    graph = Graph(
        f"y = Attention<softcap=0.5, {attributes}>(q, k, v{inputs})",
        opset=24,
        q=filled(1, 1, 1, 2, 4),
        k=filled(1, 1, 1, 4, 4),
        v=exactly(np.eye(4)[None, None]),
        flags=exactly([[1, 1, 0], [1, 1, 1]], np.bool_),
        bias=exactly([[0, 0, -1e4, -np.inf], [0, 0, 0, np.finfo(np.float32).min]]),
        length=exactly([3], np.int64),
    )
    weights = Variant().load(without_oracle(graph)).run(graph.feeds)["y"][0, 0]
    np.testing.assert_allclose(weights, [(np.arange(4) < n) / n for n in seen], rtol=1e-5)
