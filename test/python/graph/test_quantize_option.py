"""`quantize=`, against ONNX Runtime on weights that NumPy has rounded."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oracle
import pumice
import quantization
from graphs import Constant, Graph, exactly, integers, normal, parse, weight
from matching import COVERING, Variant, assert_match, count_dispatches, open_device
from networks import RANDOM
from programs import PUMICE, output_of, run
from pumice import Quantize
from quantization import round_to_nearest, weight_bytes

NETWORK = Graph(
    """
    [embed] e = Gather(table, ids)
    ["block/up"] u = MatMul(e, up)
    r = Relu(u)
    ["block/down"] d = Gemm<transB=1>(r, down)
    head = Transpose(table)
    [head] y = MatMul(d, head)
    """,
    ids=integers(5, low=0, high=99),
    table=weight(99, 72),
    up=weight(72, 75),
    down=weight(72, 75),
)
# The axis along which each weight is summed.
DEPTHS = {"table": 1, "up": 0, "down": 1}


def rounded(graph: Graph, depths: Mapping[str, int], how: Quantize) -> oracle.Arrays:
    model = graph.model
    for tensor in model.graph.initializer:
        if tensor.name in depths:
            rows = np.moveaxis(numpy_helper.to_array(tensor), depths[tensor.name], -1)
            values = np.moveaxis(round_to_nearest(rows, how), -1, depths[tensor.name])
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return oracle.reference(model, graph.feeds)


def on_cpu(graph: Graph, how: Any) -> oracle.Arrays:
    return Variant("llvm").load(graph.model, quantize=how).run(graph.feeds)


WAYS = [Quantize(4), Quantize(4, 16, symmetric=False), Quantize(8, 1024), Quantize(8, 24, False)]


@pytest.mark.parametrize(("how", "variant"), list(zip(WAYS, COVERING, strict=True)), ids=str)
def test_matches_rounded_weights(how: Quantize, variant: Variant) -> None:
    expected = rounded(NETWORK, DEPTHS, how)
    assert oracle.worst_error(expected, NETWORK.expected) > 10 * oracle.TOLERANCE["fp32"]
    assert_match(on_cpu(NETWORK, how), expected)
    actual = variant.load(NETWORK.model, quantize=how).run(NETWORK.feeds)
    assert_match(actual, expected, variant.precision)


def test_filters_and_left_operands() -> None:
    graph = Graph(
        "c = Conv<pads=[1,1,1,1]>(x, w)  y = MatMul(left, c)",
        x=normal(1, 20, 33, 3),
        w=weight(23, 20, 3, 3),
        left=weight(130, 33),
    )
    expected = rounded(graph, {"w": 1, "left": 1}, Quantize(4))
    assert_match(Variant().load(graph.model, quantize="int4").run(graph.feeds), expected)


@pytest.mark.parametrize("how", [Quantize(4), Quantize(8, symmetric=False)], ids=["int4", "int8"])
def test_products_of_one_input_are_still_merged(how: Quantize) -> None:
    graph = Graph(
        "g = MatMul(x, gate)  u = MatMul(x, up)  s = Sigmoid(g)  y = Mul(s, u)",
        x=normal(9, 64),
        gate=weight(64, 80),
        up=weight(64, 80),
    )
    variant = Variant("native", "fp32", "buffer")
    assert count_dispatches(variant.compile(graph.model, quantize=how)) == 1
    actual = variant.load(graph.model, quantize=how).run(graph.feeds)
    assert_match(actual, rounded(graph, {"gate": 0, "up": 0}, how))


def test_a_prompt_and_a_step_share_their_weights() -> None:
    model = parse("""
        main(float[1, seq, 64] x, float[1, 1, past, 128] past) => (
            float[1, 1, total, 128] present, float[1, 1, 1, 128] y
        ) <int64[1] one = {1}, int64[1] two = {2}> {
            before = Shape<start=2, end=3>(past)
            length = Shape<start=1, end=2>(x)
            after = Add(before, length)
            first = Squeeze(before)
            end = Squeeze(after)
            step = Squeeze(one)
            positions = Range(first, end, step)
            rows = Gather(table, positions)
            placed = Add(x, rows)
            k = MatMul(placed, w)
            u = Unsqueeze(k, one)
            present = Concat<axis=2>(past, u)
            y = ReduceSum(present, two)
        }""")
    random = np.random.default_rng(0)
    for name, shape in ("w", (64, 128)), ("table", (128, 64)):
        model.graph.initializer.append(numpy_helper.from_array(normal(*shape)(random), name))
    shapes = {"seq": pumice.Dim("seq", max=64), "past": pumice.Dim("past", max=128)}
    module = pumice.compile(model, "adreno-750", quantize="int4", state="auto", shapes=shapes)
    assert weight_bytes(module) == 2 * 64 * 128 // 32 * (16 + 2)


def test_skipped_nodes_keep_their_floats() -> None:
    actual = on_cpu(NETWORK, Quantize(4, skip="block"))
    assert_match(actual, rounded(NETWORK, {"table": 1}, Quantize(4)))


def test_rotary_tables_keep_their_floats() -> None:
    graph = Graph(
        "c = Gather(cosines, positions)  u = Unsqueeze(c, axes)  y = Mul(x, u)",
        x=normal(2, 5, 64),
        positions=integers(5, low=0, high=99),
        cosines=weight(99, 64),
        axes=[0],
    )
    assert_match(on_cpu(graph, "int4"), graph.expected)


@pytest.mark.parametrize("size", [0, 1e-9, 1e9, np.inf])
def test_weights_of_any_magnitude(size: float) -> None:
    def draw(random: np.random.Generator) -> Any:
        values = normal(64, 80, scale=size if size < np.inf else 1)(random)
        values[0, 0] = size
        return values

    graph = Graph("y = MatMul(x, w)", x=normal(3, 64), w=Constant(draw))
    assert_match(on_cpu(graph, "int8"), graph.expected, "fp16")


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_tied_table_is_stored_once(is_copied: bool) -> None:
    """Some exporters write the head's matrix out again."""
    table = normal(200, 128)(np.random.default_rng(0))
    transposing = "" if is_copied else "head = Transpose(table)"
    graph = Graph(
        f"e = Gather(table, ids)  {transposing}  y = MatMul(e, head)",
        ids=integers(3, low=0, high=200),
        table=Constant(lambda _: table),
        **({"head": Constant(lambda _: table.T)} if is_copied else {}),
    )
    module = pumice.compile(graph.model, quantize="int4")
    assert weight_bytes(module) == table.size // 32 * (16 + 2)
    assert count_dispatches(module) == count_dispatches(pumice.compile(graph.model))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "int3", "unknown quantization 'int3'"),
        (lambda: 4, "quantize is 4"),
        (lambda: Quantize(5), "cannot quantize to 5 bits"),
        (lambda: Quantize(4, 12), "cannot quantize in groups of 12"),
        (lambda: Quantize(4, 0), "cannot quantize in groups of 0"),
        (lambda: Quantize(4, symmetric="no"), "symmetric is 'no'"),
        (lambda: Quantize(4, skip=3), "skip is 3"),
        (lambda: Quantize(4, skip=["haed"]), "skip names 'haed'.*\n.*'head'"),
    ],
)
def test_refusals(make, message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(NETWORK.model, quantize=make())


def test_verify_tells_rounding_from_faults() -> None:
    options = {"feeds": NETWORK.feeds, "repeats": 1, "target": "vulkan"}
    result = pumice.verify(NETWORK.model, open_device("vulkan"), quantize="int4", **options)
    error = oracle.worst_error(rounded(NETWORK, DEPTHS, Quantize(4)), NETWORK.expected)
    assert result
    assert result._quantization_errors == {"y": pytest.approx(error, rel=1e-3)}
    assert f"quantizing the weights changes output 'y' by {error:.1%}"[:-2] in str(result)


def test_command_line(tmp_path: Path) -> None:
    source, module = tmp_path / "model.onnx", tmp_path / "model.pumice"
    onnx.save(NETWORK.model, source)
    command = [*PUMICE, "compile", source, "-o", module]
    details = shlex.split("--group-size 16 --asymmetric --skip-quantizing block.up")
    assert "need --quantize" in run(*command, *details).stderr
    output_of(*command, "--quantize", "int4", *details)
    actual = open_device("vulkan").load(pumice.load(module)).run(NETWORK.feeds)
    assert_match(actual, rounded(NETWORK, {"table": 1, "down": 1}, Quantize(4, 16, False)))


@pytest.mark.parametrize("form", ["qdq", "qlinear"])
def test_a_small_network_from_onnx_runtimes_quantizer(form: str) -> None:
    (found,) = quantization.measure_distances(
        RANDOM["tiny"], form, open_device("llvm"), [("llvm", "fp16")]
    )
    assert found.pumice <= quantization.MAX_RATIO * found.onnx_runtime


@pytest.mark.full
@pytest.mark.parametrize("name", quantization.FORMS)
def test_networks_from_onnx_runtimes_quantizer(name: str) -> None:
    assert quantization.report_networks(open_device("vulkan"), [name])


@pytest.mark.full
@pytest.mark.parametrize("bits", [8, 4])
def test_perplexity(bits: int) -> None:
    assert quantization.report_perplexity(
        open_device("vulkan"), quantization.LANGUAGE_MODEL, 8000, [bits]
    )


def test_a_node_can_have_its_own_width() -> None:
    how = Quantize(4, overrides={"block": 8, "block/down": 4})
    wide = {"up": DEPTHS["up"]}
    model = NETWORK.model
    for tensor in model.graph.initializer:
        axis, own = DEPTHS[tensor.name], Quantize(8 if tensor.name in wide else 4)
        values = round_to_nearest(np.moveaxis(numpy_helper.to_array(tensor), axis, -1), own)
        tensor.CopyFrom(numpy_helper.from_array(np.moveaxis(values, -1, axis), tensor.name))
    assert_match(on_cpu(NETWORK, how), oracle.reference(model, NETWORK.feeds))
    with pytest.raises(pumice.BadInputError, match=r"overrides\['tail'\] names 'tail'"):
        on_cpu(NETWORK, Quantize(4, overrides={"tail": 8}))


def test_each_method_is_closer_to_normal_weights_than_the_last() -> None:
    table = np.random.default_rng(0).normal(size=(64, 200)).astype(np.float32)
    table[0] = 0
    graph = Graph(
        "y = Gather(table, ids)", ids=exactly(range(64), np.int64), table=Constant(lambda _: table)
    )
    results = [
        on_cpu(graph, Quantize(4, method=m))["y"] for m in ("nearest", "search", "nonuniform")
    ]
    nearest, search, nonuniform = (oracle.relative_error(rows, table) for rows in results)
    assert nonuniform < 0.98 * search < 0.96 * nearest
    assert not results[2][0].any()
    assert all(len(np.unique(row[:32])) <= 16 for row in results[2])


@pytest.mark.parametrize("variant", COVERING[:2], ids=str)
def test_nonuniform_levels_match_the_cpu(variant: Variant) -> None:
    how = Quantize(4, method="nonuniform")
    actual = variant.load(NETWORK.model, quantize=how).run(NETWORK.feeds)
    assert_match(actual, on_cpu(NETWORK, how), variant.precision)


@pytest.mark.parametrize(
    ("nodes", "depth", "variant"),
    [
        ("m = Gather(w, ids) c = Transpose<perm=[0,2,1]>(x) y = MatMul(m, c)", 2, COVERING[0]),
        ("m = Gather(w, ids) y = MatMul(x, m)", 1, COVERING[1]),
    ],
    ids=["on the left", "on the right"],
)
def test_experts_are_quantized_and_read_in_place(nodes: str, depth: int, variant: Variant) -> None:
    graph = Graph(
        nodes, x=normal(24, 1, 64), ids=integers(24, low=0, high=16), w=weight(16, 64, 64)
    )
    model = variant.load(graph.model, quantize="int4")
    assert_match(
        model.run(graph.feeds), rounded(graph, {"w": depth}, Quantize(4)), variant.precision
    )
    assert model._handle.memory.arena < weight_bytes(model._module) < 16 * 64 * 64 * 0.65


def test_a_tied_table_of_floats_is_stored_once() -> None:
    graph = Graph(
        "e = Gather(table, ids) t = Transpose(table) y = MatMul(e, t)",
        ids=integers(1, low=0, high=99),
        table=weight(99, 72),
    )
    for target in "vulkan", "adreno-750":
        module = pumice.compile(graph.model, target, precision="fp16")
        assert weight_bytes(module) < 1.1 * 2 * 99 * 72
        actual = open_device("vulkan").load(module).run(graph.feeds)
        assert_match(actual, oracle.reference(graph.model, graph.feeds), "fp16")
