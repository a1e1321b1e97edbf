"""Very deep and very wide graphs. bench/scaling.py measures how their costs grow."""

import numpy as np
import pytest

import large_graphs
import oracle
from graphs import Graph, any_of, normal, parse, weight
from matching import Variant, assert_match, for_each


def test_a_chain_of_20000_nodes():
    links = " ".join(f"n{i} = Neg(x{i})  x{i + 1} = Sub(one, n{i})" for i in range(10000))
    model = parse(f"main(float[5] x0) => (float[5] x10000) <float one = {{1}}> {{ {links} }}")
    x = np.arange(5, dtype=np.float32)
    np.testing.assert_array_equal(Variant().load(model).run({"x0": x})["x10000"], x + 10000)


def shuffle(nodes: str, before: str = "", **tensors) -> Graph:
    """The nodes read s25, which is s0 after 25 shuffles. Their joint index has 2^25 terms."""
    links = " ".join(f"r{i} = Reshape(s{i}, shape)  s{i + 1} = Transpose(r{i})" for i in range(25))
    return Graph(f"{before} {links} {nodes}", shape=[20, 12], **tensors)


def attend(q: str, k: str, v: str) -> str:
    return f"scores = MatMul({q}, {k})  shares = Softmax(scores)  y = MatMul(shares, {v})"


X = normal(12, 20)
SHUFFLES = {
    "output": shuffle("", s0=X),
    "product": shuffle("y = MatMul(s25, w)", s0=X, w=weight(20, 8)),
    "vector": shuffle(
        "v = Reshape(s25, row)  y = MatMul(v, w)", s0=X, row=[1, 240], w=weight(240, 8)
    ),
    "weight": shuffle("y = MatMul(x, s25)", s0=weight(12, 20), x=normal(1, 12)),
    "codes": shuffle(
        "y = MatMul(x, s25)",
        before="s0 = DequantizeLinear(codes, scale)",
        codes=any_of(np.int8, 12, 20),
        scale=0.01,
        x=normal(1, 12),
    ),
    "slice": shuffle(
        "y = Gather(s25, last)", before="s0 = MatMul(x, w)", x=X, w=weight(20, 20), last=[11]
    ),
    "queries": shuffle(attend("s25", "k", "v"), s0=X, k=normal(20, 7), v=normal(7, 8)),
    "keys": shuffle(attend("q", "s25", "v"), s0=X, q=normal(1, 12), v=normal(20, 8)),
    "values": shuffle(attend("q", "k", "s25"), s0=X, q=normal(1, 8), k=normal(8, 12)),
    "mask": shuffle(
        "dots = MatMul(q, k)  sum = Add(dots, s25)  shares = Softmax(sum)  y = MatMul(shares, v)",
        s0=X,
        q=normal(12, 8),
        k=normal(8, 20),
        v=normal(20, 8),
    ),
}


@for_each(SHUFFLES)
@pytest.mark.parametrize("target", ["vulkan", "native"])
def test_a_chain_of_shuffles(graph, target):
    Variant(target).check(graph)


def test_more_scales_and_shifts_than_one_product_takes_in():
    links = (f"s{i} = Mul(y{i}, scale)  y{i + 1} = Add(s{i}, b)" for i in range(100))
    nodes = "y0 = MatMul(x, w) " + " ".join(links)
    Variant().check(Graph(nodes, x=normal(5, 8), w=weight(8, 8), b=weight(8), scale=0.99))


@pytest.mark.parametrize(
    ("make", "storage"),
    [
        (large_graphs.residual, "texture"),
        (large_graphs.concatenated, "texture"),
        (large_graphs.summed, "buffer"),
    ],
)
def test_a_thousand_nodes(make, storage):
    model = make(1000)
    loaded = Variant(storage=storage).load(model)
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    feeds = {"x": np.random.default_rng(0).standard_normal(shape, np.float32)}
    assert_match(loaded.run(feeds), oracle.reference(model, feeds))
