"""The operators that ONNX Runtime's optimizers write, against ONNX Runtime."""

from typing import Any

import numpy as np
import pytest

from graphs import (
    Constant,
    Graph,
    any_of,
    exactly,
    integers,
    normal,
    parse,
    quarters,
    scales,
    weight,
    zero,
)
from matching import Variant, assert_match, count_dispatches, shared_out


def int32(values: list[Any]) -> Any:
    return exactly(values, np.int32)


def attention(rest: str, attributes: str = "", outputs: str = "y", **tensors: Any) -> Graph:
    nodes = f"{outputs} = com.microsoft.Attention<num_heads=3{attributes}>(x, w, b, {rest})"
    return Graph(nodes, x=normal(2, 5, 11), w=weight(11, 36), b=weight(36), **tensors)


def quantized_attention(
    rest: str, attributes: str = "", outputs: str = "y", **tensors: Any
) -> Graph:
    inputs = f"x, w, b, x_scale, w_scale, {rest}"
    nodes = f"{outputs} = com.microsoft.QAttention<num_heads=3{attributes}>({inputs})"
    return Graph(nodes, x=any_of(np.uint8, 2, 5, 120), b=weight(36), x_scale=0.01, **tensors)


def quantized_embedding(dtype: Any, has_segments: bool) -> Graph:
    shapes = {
        "words": (500, 12),
        "places": (7, 12),
        "kinds": (2, 12),
        "gamma": (12,),
        "beta": (12,),
    }
    tensors: dict[str, Any] = {"ids": integers(2, 5, low=0, high=500, dtype=np.int32)}
    if has_segments:
        tensors["segments"] = integers(2, 5, low=0, high=2, dtype=np.int32)
    else:
        del shapes["kinds"]
    for position, (name, shape) in enumerate(shapes.items()):
        tensors[name] = Constant(any_of(dtype, *shape))
        tensors[f"{name}_scale"] = 0.01 * (position + 1)
        tensors[f"{name}_zero"] = zero(100 + position, dtype)
    weights = ["words", "places", "kinds", "gamma", "beta"]
    parameters = [f"{name}_{part}" for part in ("scale", "zero") for name in weights]
    names = ["ids", "segments", *weights, "mask", *parameters]
    tensors["mask"] = KEY_MASK
    inputs = ", ".join(name if name in tensors else '""' for name in names)
    node = f"y, lengths = com.microsoft.QEmbedLayerNormalization<epsilon=0.1>({inputs})"
    return Graph(node, **tensors)


def bitsandbytes(kind: int, depth: int, columns: int) -> Graph:
    count = depth * columns
    attributes = f"K={depth}, N={columns}, block_size=16, quant_type={kind}"
    return Graph(
        f"y = com.microsoft.MatMulBnb4<{attributes}>(x, w, s)",
        x=normal(2, 3, depth),
        w=Constant(any_of(np.uint8, -(-count // 2))),
        s=scales(0.2, -(-count // 16)),
    )


KEY_MASK = int32([[1, 1, 1, 0, 0], [0, 1, 1, 1, 1]])

GRAPHS = {
    "gelus": Graph(
        """
        plain = com.microsoft.Gelu(x)
        biased = com.microsoft.BiasGelu(x, b)
        fast = com.microsoft.FastGelu(x, b)
        quick = com.microsoft.QuickGelu<alpha=1.3>(x)
        """,
        x=normal(3, 11, scale=2),
        b=weight(11),
    ),
    "skip-norms": Graph(
        """
        a, "", "", sum = com.microsoft.SkipLayerNormalization(x, skip, gamma, beta, bias)
        b = com.microsoft.SkipSimplifiedLayerNormalization<epsilon=0.1>(x, skip, gamma, bias)
        c = SimplifiedLayerNormalization<axis=-1, epsilon=0.1>(x, gamma)
        """,
        outputs=["a", "sum", "b", "c"],
        x=normal(2, 5, 19),
        skip=normal(1, 5, 19),
        **dict.fromkeys(["gamma", "beta", "bias"], weight(19)),
    ),
    "embedding": Graph(
        """
        y, lengths, sum = com.microsoft.EmbedLayerNormalization(
            ids, kinds, words, places, segments, gamma, beta, mask)
        """,
        ids=integers(2, 5, low=0, high=23, dtype=np.int32),
        kinds=integers(2, 5, low=0, high=2, dtype=np.int32),
        mask=KEY_MASK,
        words=weight(23, 9),
        places=weight(7, 9),
        segments=weight(2, 9),
        **dict.fromkeys(["gamma", "beta"], weight(9)),
    ),
    "attention-lengths": attention("mask", ", qkv_hidden_sizes=[9,9,18]", mask=int32([2, 5])),
    "attention-ends-and-starts": attention("mask", ", scale=0.3", mask=int32([4, 5, 0, 2])),
    "attention-bias": attention('mask, "", bias', mask=KEY_MASK, bias=normal(1, 3, 5, 5)),
    "attention-past": attention(
        "mask, past",
        ", unidirectional=1",
        "y, present",
        mask=lambda random: (random.random((2, 5, 9)) < 0.8).astype(np.int32),
        past=normal(2, 2, 3, 4, 4),
    ),
    "quantized-attention": quantized_attention(
        "mask, x_zero, w_zero",
        mask=KEY_MASK,
        w=Constant(any_of(np.uint8, 120, 36)),
        w_scale=0.001,
        x_zero=exactly(120, np.uint8),
        w_zero=zero(131),
    ),
    # Weights of 7 bits, with which ONNX Runtime's sums do not saturate on AVX2.
    "quantized-attention-past": quantized_attention(
        '"", x_zero, w_zero, past',
        ", unidirectional=1",
        "y, present",
        w=Constant(integers(120, 36, low=-64, high=64, dtype=np.int8)),
        w_scale=scales(0.002, 36),
        x_zero=zero(125),
        w_zero=Constant(integers(36, dtype=np.int8)),
        past=normal(2, 2, 3, 4, 4),
    ),
    "quantized-embedding": quantized_embedding(np.uint8, has_segments=True),
    "quantized-embedding-signed": quantized_embedding(np.int8, has_segments=False),
    "nf4": bitsandbytes(1, 128, 72),
    "fp4-ragged": bitsandbytes(0, 201, 47),
    "withdrawn": Graph(
        """
        image = ImageScaler<scale=0.3, bias=[-0.4, 0.5, 2.0]>(x)
        affine = Affine<alpha=0.7, beta=-2.0>(x)
        scaled = Scale<scale=1.5>(x)
        tanh = ScaledTanh<alpha=1.7, beta=0.6>(x)
        soft = ParametricSoftplus<alpha=1.7, beta=0.6>(x)
        inner = Crop<border=[1, 2, 3, 0]>(x)
        sized = Crop<border=[2, 1, 0, 0], scale=[3, 4]>(x)
        sliced = DynamicSlice(x, starts, ends, axes)
        """,
        opset=7,
        x=normal(2, 3, 5, 7),
        starts=[1, -4],
        ends=[3, 99],
        axes=[1, 3],
    ),
    "before-their-operator-sets": Graph(
        """
        layer = LayerNormalization<axis=-1, epsilon=0.1>(x, gamma, beta)
        cut = ThresholdedRelu<alpha=0.25>(x)
        each = MeanVarianceNormalization<across_channels=0, normalize_variance=1>(x)
        across = MeanVarianceNormalization<across_channels=1, normalize_variance=0>(x)
        """,
        opset=8,
        x=quarters(2, 3, 5, 7),
        **dict.fromkeys(["gamma", "beta"], weight(7)),
    ),
    "multi-head": Graph(
        "y = com.microsoft.MultiHeadAttention<num_heads=3>(q, k, v, b, mask, bias)",
        q=normal(2, 7, 12),
        k=normal(2, 5, 12),
        v=normal(2, 5, 9),
        b=weight(33),
        mask=KEY_MASK,
        bias=normal(2, 1, 7, 5),
    ),
    "multi-head-past": Graph(
        """
        y, keys, values = com.microsoft.MultiHeadAttention<num_heads=3, unidirectional=1>(
            q, k, v, "", "", "", old_k, old_v)
        """,
        **dict.fromkeys(["q", "k", "v"], normal(2, 3, 12)),
        **dict.fromkeys(["old_k", "old_v"], normal(2, 3, 5, 4)),
    ),
    "multi-head-cached-cross": Graph(
        "y = com.microsoft.MultiHeadAttention<num_heads=3>(q, k, v, b)",
        q=normal(2, 1, 12),
        **dict.fromkeys(["k", "v"], normal(2, 3, 5, 4)),
        b=weight(36),
    ),
    "rotary": Graph(
        """
        a = com.microsoft.RotaryEmbedding(x, first, cos, sin)
        b = com.microsoft.RotaryEmbedding<interleaved=1>(heads, places, cos, sin)
        """,
        x=normal(2, 5, 18),
        heads=normal(2, 3, 5, 6),
        first=exactly([4], np.int64),
        places=integers(2, 5, low=0, high=11),
        **dict.fromkeys(["cos", "sin"], weight(11, 3)),
    ),
    "products": Graph(
        """
        a = com.microsoft.FusedMatMul<alpha=0.3, transA=1, transBatchA=1, transB=1>(x, y)
        b = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.2, transB=1>(m, m, c)
        """,
        x=normal(5, 2, 3, 7),
        y=normal(2, 3, 9, 5),
        m=normal(5, 7),
        c=weight(5),
    ),
    "convolution": Graph(
        """
        y = com.microsoft.FusedConv<
            activation="Clip", activation_params=[-0.5, 1.5], pads=[1,1,1,1]>(x, w, b, z)
        """,
        x=normal(1, 3, 7, 5),
        w=weight(5, 3, 3, 3),
        b=weight(5),
        z=normal(1, 5, 7, 5),
    ),
}


@shared_out(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("name", ["nf4", "fp4-ragged"])
def test_a_weight_of_bitsandbytes_is_decoded_at_compile_time(name: str) -> None:
    assert count_dispatches(Variant().compile(GRAPHS[name].model)) == 1


@pytest.mark.parametrize(
    ("inputs", "packed"), [("x", "qkv"), ("q, x", "kv")], ids=["all", "keys-and-values"]
)
def test_packed_attention_equals_unpacked(inputs: str, packed: str) -> None:
    """ONNX Runtime has the packed forms only for CUDA."""
    node = "y = com.microsoft.MultiHeadAttention<num_heads=3>"
    graph = Graph(f"{node}(q, k, v)", **dict.fromkeys(["q", "k", "v"], normal(2, 5, 12)))
    parts = [graph.feeds[name].reshape(2, 5, 3, 4) for name in packed]
    feeds = {"q": graph.feeds["q"], "x": np.stack(parts, axis=3)}
    model = parse(f"""
        main(float[2,5,12] q, float[2,5,3,{len(packed)},4] x) => (float[2,5,12] y) {{
            {node}({inputs})
        }}""")
    assert_match(Variant("llvm").load(model).run(feeds), graph.expected)
