"""What shares a dispatch, and that it is still right."""

import numpy as np
import pytest

import pumice
from forms import open_axes
from graphs import Graph, booleans, filled, integers, normal, weight
from matching import Variant, assert_match, count_dispatches, open_device, shared_out
from pumice import _native

# Gates are epilogues only where tensors are buffers.
BUFFERS = Variant("vulkan", "fp16", "buffer")


def attention_inputs(rows: int = 5) -> Graph:
    """The keys have no bias and fewer columns, and only the queries have a scale."""
    return Graph(
        """
        q0 = MatMul(x, wq)  q1 = Add(bq, q0)  q = Mul(q1, scale)
        k = MatMul(x, wk)
        v0 = MatMul(x, wv)  v = Add(v0, bv)
        y = Concat<axis=2>(v, k, q)
        """,
        x=normal(2, rows, 270),
        wq=weight(270, 24),
        wk=weight(270, 16),
        wv=weight(270, 16),
        bq=weight(24),
        bv=weight(16),
        scale=0.25,
    )


def gated(rows: int, ending: str = "y = MatMul(h, down)") -> Graph:
    return Graph(
        f"""
        g0 = MatMul(x, gate)  g = Add(g0, b)  s = Sigmoid(g)  a = Mul(g, s)
        u = MatMul(x, up)  h = Mul(a, u)
        {ending}
        """,
        x=normal(rows, 110),
        gate=weight(110, 40),
        up=weight(110, 40),
        b=weight(40),
        **({"down": weight(40, 7)} if "down" in ending else {}),
    )


def branches(second: str) -> Graph:
    return Graph(
        f"""
        a0 = Conv(x, wa, ba)  a = Relu(a0)
        b0 = Conv(x, wb)  b = {second}(b0)
        c = Conv<pads=[1,1,1,1]>(b, wc)
        y = Concat<axis=1>(a, c)
        """,
        x=normal(1, 6, 5, 7),
        wa=weight(8, 6, 1, 1),
        ba=weight(8),
        wb=weight(16, 6, 1, 1),
        wc=weight(8, 16, 3, 3),
    )


# Each with its number of dispatches.
CASES = {
    "queries-keys-values": (attention_inputs(), 2),
    "gate": (gated(19), 2),
    "branches": (branches("Relu"), 4),
    "gate-of-one-row": (gated(1, ""), 1),
    "branches-that-differ": (branches("Tanh"), 4),
    "excitation": (
        Graph(
            """
            c = Conv(x, v)  a = Relu(c)  s = Sigmoid(factors)  m = Mul(s, a)
            p = Conv(m, w)  y = Add(p, a)
            """,
            x=normal(2, 5, 5, 7),
            factors=normal(2, 24, 1, 1),
            v=weight(24, 5, 1, 1),
            w=weight(24, 24, 1, 1),
        ),
        4,
    ),
    "gate-of-halves": (
        Graph(
            """
            p = Gemm<transB=1>(x, w, b)  u, g = Split<axis=1, num_outputs=2>(p)
            a = Gelu(g)  h = Mul(u, a)  y = Softmax(h)
            """,
            x=normal(5, 9),
            w=weight(24, 9),
            b=weight(24),
        ),
        2,
    ),
    "siblings-that-are-outputs": (
        Graph("a = MatMul(x, v)  b = MatMul(x, w)", x=normal(3, 5), v=weight(5, 8), w=weight(5, 8)),
        2,
    ),
    "residual-behind-a-transpose": (
        Graph(
            """
            p = MatMul(x, w)  t = Transpose<perm=[0,3,1,2]>(p)  s = Mul(t, scale)  a = Add(s, r)
            y = MaxPool<kernel_shape=[2,2]>(a)
            """,
            x=normal(1, 5, 3, 9),
            w=weight(9, 6),
            scale=weight(6, 1, 1),
            r=normal(1, 6, 5, 3),
        ),
        2,
    ),
    "activation-behind-a-reshape": (
        Graph(
            "p = MatMul(x, w)  t = Reshape(p, shape)  a = Add(t, r)  y = Gelu(a)",
            x=normal(6, 9),
            w=weight(9, 10),
            shape=[2, 3, 2, 5],
            r=normal(3, 1, 5),
        ),
        1,
    ),
    "embedding-and-its-norm": (
        Graph(
            """
            e = Gather(table, ids)  n = LayerNormalization(e, scale)
            p = MatMul(n, w)  y = Add(p, e)
            """,
            table=weight(11, 22),
            ids=integers(2, 7),
            scale=weight(22),
            w=weight(22, 22),
        ),
        3,  # One of them checks the indices.
    ),
    "sum-and-its-activation": (
        Graph(
            """
            p = MatMul(x, v)  s = Add(p, x)  a = Relu(s)  positive = Less(zero, s)
            q = MatMul(a, w)  y = Where(positive, q, s)
            """,
            x=normal(9, 14),
            v=weight(14, 14),
            w=weight(14, 14),
            zero=0.0,
        ),
        2,
    ),
    "rotary-tables": (
        Graph(
            """
            real = Cast<to=1>(positions)  angles = MatMul(real, frequencies)
            both = Concat<axis=1>(angles, angles)  c = Cos(both)  s = Sin(both)
            """,
            positions=integers(7, 1, low=0, high=50),
            frequencies=weight(1, 5),
        ),
        1,
    ),
    "computed-indices": (
        Graph(
            "i = Cast<to=7>(flags)  negative = Neg(x)  y = Gather(negative, i)",
            flags=integers(7, low=0, high=256, dtype=np.uint8),
            x=normal(256, 9),
        ),
        1,
    ),
}


@shared_out({name: graph for name, (graph, _) in CASES.items()})
def test_fused_graphs_match(graph, variant):
    variant.check(graph)


@pytest.mark.parametrize(("graph", "dispatches"), CASES.values(), ids=CASES)
def test_dispatches(graph, dispatches):
    module = Variant("llvm", "fp16", "buffer").compile(graph.model)
    assert count_dispatches(module) == dispatches
    assert_match(open_device("llvm").load(module).run(graph.feeds), graph.expected, "fp16")


@pytest.mark.parametrize("ending", ["y = Less(h, u)", "y = Transpose(h)", "y = Add(h, g)"])
def test_a_gate_whose_result_cannot_be_stored_in_halves_is_still_right(ending):
    Variant("llvm", "fp32", "buffer").check(gated(3, ending))


@pytest.mark.parametrize(
    "ending",
    [
        "a, b = Split<axis=1, num_outputs=2>(p)  c = Mul(a, b)",
        "v = Neg(w)  q = MatMul(w, v)  c = Concat<axis=0>(p, q)",
    ],
    ids=["gate", "sibling"],
)
def test_the_square_of_a_weight_keeps_its_left_operand(ending):
    graph = Graph(f"p = MatMul(w, w)  {ending}  y = Mul(c, x)", x=normal(1), w=weight(72, 72))
    Variant("llvm", "fp32", "buffer").check(graph)


def test_a_gate_serves_any_number_of_rows():
    model = open_axes(gated, rows=[2, 3])
    module = BUFFERS.compile(model, shapes={"rows": pumice.Dim("rows", max=40)})
    assert count_dispatches(module) == 2
    loaded = open_device("vulkan").load(module)
    for graph in map(gated, (40, 1, 7)):
        assert_match(loaded.run(graph.feeds), graph.expected, "fp16")


def test_merged_products_name_all_their_nodes():
    model = attention_inputs().model
    for node in model.graph.node:
        node.name = node.output[0]
    product = BUFFERS.compile(model)._handle.plans[0].dispatches[0]
    assert set(product.nodes) == {"q0", "q1", "q", "k", "v0", "v"}


@pytest.mark.parametrize("name", ["gate", "sum-and-its-activation"])
def test_verify_compares_every_dispatch(name):
    graph, dispatches = CASES[name]
    found = pumice.verify(
        graph.model, open_device("vulkan"), precision="fp16", storage="buffer", repeats=1
    )
    assert found, str(found)
    assert found._dispatches == dispatches


@pytest.mark.parametrize("name", ["queries-keys-values", "gate"])
def test_quantized_weights_merge_too(name):
    graph, dispatches = CASES[name]
    options = {"quantize": pumice.Quantize(bits=8, group_size=32)}
    module = Variant("llvm", "fp32", "buffer").compile(graph.model, **options)
    assert count_dispatches(module) == dispatches
    assert "dequantize" in module.kernels[0].name
    assert_match(open_device("llvm").load(module).run(graph.feeds), graph.expected, "fp16")


def test_a_state_decides_the_lanes_of_the_results_beside_it():
    graph = Graph(
        "a = Tanh(x)  total = Add(a, before)  y = MaxPool<kernel_shape=[2,2]>(a)",
        x=normal(1, 6, 3, 5),
        before=filled(0, 1, 6, 3, 5),
    )
    module = BUFFERS.compile(graph.model, state={"before": "total"})
    assert count_dispatches(module) == 2
    found = open_device("vulkan").load(module).run({"x": graph.feeds["x"]})
    assert_match(found, {"y": graph.expected["y"]}, "fp16")


def test_a_trial_shows_every_result():
    graph = Graph("c = Cos(x)  s = Sin(x)", x=normal(3, 7))
    [task] = BUFFERS.list_tasks(graph.model).values()
    trial = pumice.Module(_native.compile_trial(task, task.schedules[0]))
    [both] = open_device("vulkan").load(trial).run({}).values()
    cosines, sines = both.reshape(2, 21)
    np.testing.assert_allclose(cosines**2 + sines**2, 1, rtol=1e-4)


@pytest.mark.parametrize("variant", [BUFFERS, Variant("llvm")], ids=str)
def test_groups_that_differ_in_an_offset_share_a_kernel(variant):
    starts = [0, 4, 8, 12, 20, 24, 36, 44, 48]
    graph = Graph(
        "\n".join(f"s{n} = Slice(x, a{n}, b{n}, axes)  y{n} = Softmax(s{n})" for n in starts),
        x=normal(3, 57),
        axes=[1],
        **{f"a{n}": [n] for n in starts},
        **{f"b{n}": [n + 9] for n in starts},
    )
    assert len(variant.compile(graph.model).kernels) == 1
    variant.check(graph)


def test_a_search_reads_a_scan_without_a_copy():
    graph = Graph("y = NonZero(x)", x=booleans(40))
    plan = BUFFERS.compile(graph.model)._handle.plans[0]
    tensors = {plan.kernels[each.kernel].name: each.tensors for each in plan.dispatches}
    assert tensors["search"][0] == tensors["scan_add"][1]
    # The other two convert the input and the output. The count needs no copy either.
    assert len(plan.dispatches) == 4
    BUFFERS.check(graph)


def test_a_large_weight_is_normalized_at_compile_time() -> None:
    graph = Graph(
        "n = ReduceL2(v, axes)  u = Div(v, n)  w = Mul(u, g)  y = MatMul(x, w)",
        x=normal(1, 2100),
        v=weight(2100, 512),
        g=weight(512),
        axes=[0],
    )
    variant = Variant("native", "fp32", "buffer")
    assert count_dispatches(variant.compile(graph.model)) == 1
    variant.check(graph)
