"""Products with few rows, the prologues that they compute themselves, and rows that are cut."""

import random

import numpy as np
import pytest

import pumice
from graphs import Constant, Graph, exactly, filled, integers, normal, positive, quarters, weight
from matching import (
    COVERING,
    Variant,
    assert_match,
    count_dispatches,
    for_each,
    only_with_full,
    open_device,
    schedules_of,
    shared_out,
)
from pumice import _mesa

NORM = "n = RMSNormalization(x, g)"


def quantized(bits: int, depth: int, columns: int, group: int, **more) -> Graph:
    """Fewer than 4,097 weights would be folded to floats."""
    groups = -(-depth // group)
    zeros = ", z" if "z" in more else ""
    return Graph(
        f"{NORM}  y = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits}, "
        f"block_size={group}>(n, w, s{zeros})",
        opset=23,
        g=Constant(positive(depth)),
        w=Constant(integers(columns, groups, group * bits // 8, low=0, high=256, dtype=np.uint8)),
        s=Constant(normal(columns, groups, scale=2.0**-bits / depth**0.5)),
        **{"x": normal(1, depth)} | more,
    )


def excite(channels: int, squeezed: int, side: int, batch: int = 1) -> Graph:
    return Graph(
        """
        p = GlobalAveragePool(x)  a = Conv(p, w, b)  r = Sigmoid(a)  s = Mul(a, r)
        e = Conv(s, v, c)  y = Sigmoid(e)
        """,
        x=lambda draw: draw.normal(1, 1, (batch, channels, side, side)).astype(np.float32),
        w=weight(squeezed, channels, 1, 1),
        b=weight(squeezed),
        v=weight(channels, squeezed, 1, 1),
        c=weight(channels),
    )


# Each is one dispatch, but a phone computes the norm before quantized weights apart.
PRODUCTS = {
    "ragged": Graph(
        "m = Gemm<transB=1>(x, w, b)  y = Add(m, r)",
        x=normal(3, 533),
        r=normal(3, 23),
        w=weight(23, 533),
        b=weight(23),
    ),
    "rms-norm": Graph(
        f"{NORM}  m = MatMul(n, w)  y = Add(m, x)",
        opset=23,
        x=normal(1, 1, 136),
        g=Constant(positive(136)),
        w=weight(136, 136),
    ),
    "layer-norm": Graph(
        "n = LayerNormalization(x, g, b)  y = MatMul(n, w)",
        x=normal(2, 70),
        g=Constant(positive(70)),
        b=weight(70),
        w=weight(70, 9),
    ),
    "gated": Graph(
        "s = Sigmoid(a)  t = Mul(a, s)  h = Mul(t, b)  y = MatMul(h, w)",
        a=normal(1, 1100),
        b=normal(1, 1100),
        w=weight(1100, 10),
    ),
    "softmax": Graph("p = Softmax(x)  y = MatMul(p, w)", x=normal(1, 45), w=weight(45, 6)),
    "two-products": Graph(
        "a = MatMul(x, w)  r = Relu(a)  y = MatMul(r, v)",
        x=normal(2, 37),
        w=weight(37, 11),
        v=weight(11, 50),
    ),
    "maximum-between-products": Graph(
        """
        a = MatMul(x, w)  m = ReduceMax(a)  s = Sub(a, m)  e = Exp(s)  z = ReduceSum(e)
        l = Log(z)  p = Sub(s, l)  y = MatMul(p, v)
        """,
        x=normal(1, 9),
        w=weight(9, 21),
        v=weight(21, 6),
    ),
    "gated-products": Graph(
        """
        a = MatMul(x, u)  b = MatMul(x, w)  s = Sigmoid(a)  t = Mul(a, s)  h = Mul(t, b)
        y = MatMul(h, v)
        """,
        x=normal(1, 24),
        u=weight(24, 16),
        w=weight(24, 16),
        v=weight(16, 24),
    ),
    "excite": excite(22, 6, 5),
    "int4": quantized(4, 608, 10, 32),
    "int4-small-groups": quantized(4, 80, 55, 16, x=normal(2, 80)),
    "int8-zeros": quantized(
        8, 256, 18, 64, z=Constant(integers(18, 4, low=100, high=156, dtype=np.uint8))
    ),
}


@shared_out(PRODUCTS)
def test_a_product_computes_its_own_vector(graph: Graph, variant: Variant) -> None:
    variant.check(graph)
    if variant.target != "llvm":
        model = graph.model
        module = variant.compile(model)
        is_apart = variant.target == "vulkan" and model.graph.node[-1].op_type == "MatMulNBits"
        kinds = [schedule.partition("<")[0] for schedule in schedules_of(module)]
        assert kinds == ["rows"] * is_apart + ["vectors"]


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param(name, seed, marks=only_with_full(seed > 0))
        for name in PRODUCTS
        for seed in range(8)
    ],
)
def test_candidates(name: str, seed: int) -> None:
    graph, draw = PRODUCTS[name], random.Random(f"{name}{seed}")
    variant = draw.choice(COVERING)
    tasks = variant.list_tasks(graph.model)
    ((key, task),) = (each for each in tasks.items() if ".vectors<" in each[1].schedules[0])
    chosen = draw.choice([each for each in task.schedules[1:] if ".vectors<" in each])
    module = variant.compile_tuned(graph.model, {key: chosen})
    assert f"#schedule.{schedules_of(module)[-1]}" == chosen
    outputs = open_device("vulkan").load(module).run(graph.feeds)
    assert_match(outputs, graph.expected, variant.precision)


@for_each({name: PRODUCTS[name] for name in ["layer-norm", "excite"]})
def test_tiles_can_run_a_prologue_too(graph: Graph) -> None:
    tiles = "tiles<threads = 64, columns = 8, rows = 1, texels = 1, unroll = 1, split = 1>"
    module = Variant().compile(graph.model, _schedule=f"#schedule.{tiles}")
    assert list(schedules_of(module)) == [tiles]
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected)


def test_an_infinite_weight_spoils_only_its_own_column() -> None:
    weights = np.ones((21, 5), np.float32)
    weights[:, 2] = np.inf
    Variant().check(Graph("y = MatMul(x, w)", x=filled(1, 1, 21), w=Constant(exactly(weights))))


def test_a_batch_that_varies() -> None:
    graph = Graph("y = MatMul(x, w)", x=normal(3, 40), w=weight(40, 9))
    model = graph.model
    for port in [model.graph.input[0], model.graph.output[0]]:
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    module = Variant().compile(model, shapes={"batch": pumice.Dim("batch", max=5)})
    assert all(schedule.startswith("vectors") for schedule in schedules_of(module))
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected)


def test_verify_compares_a_product_with_its_prologue() -> None:
    verified = pumice.verify(PRODUCTS["excite"].model, open_device("vulkan"), repeats=1)
    assert verified
    assert verified._dispatches == 1


@for_each(
    {
        "fp16": Graph(
            f"{NORM}  y = MatMul(n, w)",
            opset=23,
            x=normal(1, 2048),
            g=Constant(positive(2048)),
            w=weight(2048, 800),
        ),
        "int8": quantized(8, 2048, 800, 32),
        "int4": quantized(4, 2048, 800, 32),
    }
)
def test_a_decoders_products_leave_an_adreno_six_waves(graph: Graph) -> None:
    module = pumice.compile(graph.model, "adreno-660", precision="fp16")
    product = _mesa.take_statistics(module, "adreno-660")[-1].summary
    assert product["Spills"] == 0
    assert product["Waves"] >= 6


@pytest.mark.full
def test_weights_beyond_a_binding() -> None:
    Variant(storage="buffer").check(
        Graph("y = Gemm<transB=1>(x, w)", x=normal(1, 4000), w=weight(8400, 4000))
    )


def peaks(*places: int):
    return exactly(np.isin(np.arange(20001), places)[None])


# Each is two dispatches.
LONG_ROWS = {
    "argmax": Graph("y = ArgMax<axis=1>(x)", x=quarters(2, 20001)),
    "first-of-equals": Graph("y = ArgMax<axis=1>(x)", x=peaks(7000, 7001, 19999)),
    "last-of-equals": Graph("y = ArgMax<axis=1, select_last_index=1>(x)", x=peaks(3, 7000, 7001)),
    "last-of-infinities": Graph("y = ArgMin<select_last_index=1>(x)", x=filled(np.inf, 20001, 2)),
    "sum": Graph("y = ReduceSum(x)", x=positive(3, 7001)),
    "least": Graph("y = ReduceMin(x, axes)", x=positive(5003, 6), axes=[0]),
    "wide": Graph("y = ReduceSum(x)", x=integers(3001, low=-(2**40), high=2**40)),
    "pool": Graph("y = GlobalMaxPool(x)", x=normal(1, 6, 67, 71)),
}


@shared_out(LONG_ROWS)
def test_long_rows_are_cut(graph: Graph, variant: Variant) -> None:
    variant.check(graph)
    assert count_dispatches(variant.compile(graph.model)) == 2 or variant.target == "llvm"


@pytest.mark.parametrize("variant", COVERING[:2], ids=str)
def test_an_extreme_still_equals_its_element(variant: Variant) -> None:
    text = "m = ReduceMax(x)  y = Equal(x, m)"
    variant.check(Graph(text, x=lambda draw: draw.permutation(140000).astype(np.float32) / 7))
