"""Published quantized weights, large enough to stay packed, against ONNX Runtime."""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import pumice
from graphs import Constant, Graph, any_of, exactly, integers, normal, parse, scales, zero
from matching import (
    Variant,
    assert_match,
    count_dispatches,
    for_each,
    needs,
    open_device,
    shared_out,
)
from programs import ROOT
from pumice._verify.reference import changed
from quantization import weight_bytes

INT4, UINT4 = (helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.INT4, TensorProto.UINT4))
DESKTOP = pumice.Target.from_json((ROOT / "test/python/profiles/navi31.json").read_bytes())


def codes(dtype: Any, *shape: int) -> Constant:
    if dtype not in (INT4, UINT4):
        return Constant(any_of(dtype, *shape))
    low = -8 if dtype == INT4 else 0
    return Constant(lambda random: random.integers(low, low + 16, shape).astype(dtype))


def n_bits(rows: int, k: int, n: int, bits: int, block: int, more: str = "", **tensors) -> Graph:
    blocks = math.ceil(k / block)
    return Graph(
        f"y = com.microsoft.MatMulNBits<K={k}, N={n}, bits={bits}, block_size={block}>"
        f"(x, w, s{more})",
        x=normal(1, rows, k),
        w=codes(np.uint8, n, blocks, block * bits // 8),
        s=scales(0.01, n * blocks),
        **tensors,
    )


def blocked(dtype: Any, zeros: bool) -> Graph:
    return Graph(
        f"v = DequantizeLinear<axis=0, block_size=16>(w, s{', z' * zeros})  y = MatMul(x, v)",
        opset=21,
        x=normal(5, 75),
        w=codes(dtype, 75, 67),
        s=scales(0.01, 5, 67),
        **({"z": codes(dtype, 5, 67)} if zeros else {}),
    )


def sliced(starts: list[int], ends: list[int]) -> Graph:
    return Graph(
        """
        v = DequantizeLinear<axis=0, block_size=16>(w, s)
        part = Slice(v, starts, ends)  y = MatMul(x, part)
        """,
        opset=21,
        x=normal(19, ends[0] - starts[0]),
        w=codes(INT4, 96, 80),
        s=scales(0.01, 6, 80),
        starts=starts,
        ends=ends,
    )


def table(dtype: Any, width: int, blocks: int, zeros: Constant | None) -> Graph:
    return Graph(
        f"y = com.microsoft.GatherBlockQuantized<block_size=16>(w, ids, s{', z' * bool(zeros)})",
        opset=21,
        ids=integers(2, 5, low=-99, high=99),
        w=codes(dtype, 99, width),
        s=scales(0.01, 99, blocks),
        **({"z": zeros} if zeros else {}),
    )


def qdq(product: str, x: tuple[int, ...], w: tuple[int, ...], axis: int, x_zero: Constant) -> Graph:
    return Graph(
        f"""
        a = DequantizeLinear(x, x_scale, x_zero)
        v = DequantizeLinear<axis={axis}>(w, w_scale, w_zero)
        y = {product}(a, v)
        """,
        x=any_of(x_zero.draw(None).dtype, *x),
        x_scale=0.02,
        x_zero=x_zero,
        w=codes(np.int8, *w),
        w_scale=scales(0.003, w[axis]),
        w_zero=Constant(exactly([0] * w[axis], np.int8)),
    )


BLOCKED = {
    "4-bits": n_bits(9, 96, 70, 4, 32),
    "4-bits-one-row": n_bits(1, 256, 36, 4, 32),
    "4-bits-ragged": n_bits(3, 75, 67, 4, 16, ", z", z=codes(np.uint8, 67 * 3)),
    "4-bits-float-zeros": n_bits(
        3, 96, 70, 4, 32, ', z, "", b', z=scales(7, 70, 3), b=Constant(normal(70))
    ),
    "2-bits": n_bits(9, 96, 70, 2, 32),
    "8-bits": n_bits(9, 100, 45, 8, 32, ", z", z=codes(np.uint8, 45, 4)),
    "int4": blocked(INT4, zeros=False),
    "uint4": blocked(UINT4, zeros=True),
    "int4-zeros": blocked(INT4, zeros=True),
    "int8-blocks": blocked(np.int8, zeros=True),
    "table-of-bytes": table(np.uint8, 24, 3, None),
    # With an odd number of blocks, ONNX Runtime overlooks the padding of each row of zero points.
    "table-of-bytes-zeros": table(np.uint8, 32, 4, codes(np.uint8, 99, 2)),
    "table-of-int4": table(INT4, 45, 3, None),
    "table-of-uint4": table(UINT4, 45, 3, codes(UINT4, 99, 3)),
    "scales-below-fp16": Graph(
        "v = DequantizeLinear<axis=0, block_size=16>(w, s)  y = MatMul(x, v)",
        opset=21,
        x=normal(3, 80),
        w=codes(np.int8, 80, 64),
        s=scales(1e-7, 5, 64),
    ),
    "depthwise": qdq("Conv<group=172>", (1, 172, 6, 7), (172, 1, 5, 5), 0, zero(3)),
}

# With integer dot products, these use them.
BYTES = {
    "qdq-matmul": qdq("MatMul", (2, 5, 72), (72, 67), 1, zero(-7, np.int8)),
    "qdq-gemm": qdq("Gemm<transB=1>", (3, 72), (67, 72), 0, zero(0)),
    "qdq-conv": qdq(
        "Conv<pads=[1,0,2,1], strides=[2,1]>", (1, 20, 7, 5), (23, 20, 3, 3), 0, zero(99)
    ),
    "qdq-groups": qdq(
        "Conv<pads=[1,1,1,1], group=2>", (1, 40, 5, 5), (24, 20, 3, 3), 0, zero(-128, np.int8)
    ),
    "zeros-on-both-sides": Graph(
        "y = MatMulInteger(a, b, a_zero, b_zero)",
        a=any_of(np.uint8, 2, 3, 76),
        b=codes(np.uint8, 76, 55),
        a_zero=exactly(131, np.uint8),
        b_zero=codes(np.uint8, 55),
    ),
    "convolution-with-zeros": Graph(
        "y = ConvInteger<pads=[2,1,0,1], dilations=[2,1]>(x, w, x_zero, w_zero)",
        x=any_of(np.uint8, 2, 20, 6, 5),
        w=codes(np.uint8, 23, 20, 3, 3),
        x_zero=zero(201),
        w_zero=zero(77),
    ),
    "ragged-depth": Graph(
        "y = MatMulInteger(a, b)", a=any_of(np.uint8, 3, 75), b=codes(np.uint8, 75, 55)
    ),
    "first-layer": qdq(
        "Conv<pads=[3,3,3,3], strides=[2,2]>", (1, 3, 9, 11), (30, 3, 7, 7), 0, zero(-14, np.int8)
    ),
}

# These cannot.
OTHER_INTEGERS = {
    "ragged-groups": qdq("Conv<group=2>", (1, 38, 5, 5), (26, 19, 3, 3), 0, zero(7)),
    "padding-that-varies": Graph(
        "y = ConvInteger<pads=[1,1,1,1]>(x, w, x_zero)",
        x=any_of(np.uint8, 1, 20, 5, 5),
        w=codes(np.uint8, 23, 20, 3, 3),
        x_zero=exactly(201, np.uint8),
    ),
}


@shared_out(BLOCKED | BYTES | OTHER_INTEGERS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize(
    "graph",
    [
        n_bits(19, 88, 70, 4, 32, ", z", z=codes(np.uint8, 70, 2)),
        n_bits(19, 88, 70, 8, 16),
        n_bits(19, 96, 70, 4, 32, ", z", z=scales(7, 70, 3)),
        qdq("Conv<pads=[1,1,1,1]>", (1, 24, 5, 4), (23, 24, 3, 3), 0, zero(99)),
        sliced([0, 5], [96, 75]),
        sliced([0, 0], [76, 80]),
    ],
    ids=["4-bits", "8-bits", "float-zeros", "conv", "some-columns", "slice-ends-within-a-word"],
)
def test_cooperative_matrices_fetch_whole_words(graph: Graph) -> None:
    # With matrices of bytes, the convolution would not dequantize its weights.
    target = json.loads(open_device("vulkan").target.to_json())
    target["matrix_shapes"] = [each for each in target["matrix_shapes"] if each["operand"] == "F16"]
    variant = Variant(pumice.Target.from_json(json.dumps(target)), "fp16", "buffer")
    assert "CooperativeMatrix" in needs(variant.compile(graph.model))["features"]
    variant.check(graph)


@for_each(BYTES)
def test_integer_dot_products(graph: Graph) -> None:
    variant = Variant("native", "fp32")
    assert "IntegerDot" in needs(variant.compile(graph.model))["features"]
    assert "IntegerDot" not in needs(Variant().compile(graph.model)).get("features", [])
    variant.check(graph)


@for_each(BYTES)
def test_dot_products_of_signed_bytes(graph: Graph) -> None:
    variant = Variant(changed(open_device("vulkan").target, prefers_signed_dots=True))
    code = "".join(k.disassemble() for k in variant.compile(graph.model)._handle.plans[0].kernels)
    assert "OpSDot" in code
    assert "OpSUDot" not in code
    variant.check(graph)


QUALCOMM, TURNIP = 8, 18


@pytest.mark.parametrize(("driver", "is_trusted"), [(0, False), (QUALCOMM, False), (TURNIP, True)])
def test_an_adreno_with_cooperative_matrices(driver: int, is_trusted: bool) -> None:
    variant = Variant(
        changed(open_device("vulkan").target, family="Adreno", driver_id=driver), "fp16"
    )
    assert "IntegerDot" in needs(variant.compile(BYTES["qdq-conv"].model))["features"]
    graph = Graph("y = MatMul(a, b)", a=normal(64, 64), b=normal(64, 64))
    (task,) = variant.list_tasks(graph.model).values()
    assert any("matrices" in schedule for schedule in task.schedules) == is_trusted


@pytest.mark.parametrize("target", ["vulkan", "adreno-750", DESKTOP], ids=["vulkan", "phone", "pc"])
@pytest.mark.parametrize("rows", [1, 64])
def test_weights_stay_packed(target: str | pumice.Target, rows: int) -> None:
    graph = n_bits(rows, 512, 256, 4, 32, ", z", z=codes(np.uint8, 256, 8))
    module = Variant(target, "fp16").compile(graph.model)
    groups = 256 * 512 // 32
    assert weight_bytes(module) == groups * (16 + 2 + 1)
    assert count_dispatches(module) == 1


def test_a_tied_table_is_stored_once() -> None:
    graph = Graph(
        """
        rows = Reshape(w, shape)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(rows, ids, s)
        y = com.microsoft.MatMulNBits<K=128, N=200, bits=4, block_size=32>(x, w, s)
        """,
        ids=integers(1, 3, low=0, high=200),
        w=codes(np.uint8, 200, 4, 16),
        s=scales(0.01, 200, 4),
        shape=[200, -1],
    )
    variant = Variant("vulkan", "fp16")
    assert weight_bytes(variant.compile(graph.model)) == 200 * 4 * (16 + 2)
    variant.check(graph)


def test_nibbles_in_a_file_of_their_own(tmp_path: Path) -> None:
    graph, path = BLOCKED["int4-zeros"], tmp_path / "model.onnx"
    onnx.save(graph.model, path, save_as_external_data=True, size_threshold=0)
    assert_match(Variant("llvm").load(path).run(graph.feeds), graph.expected)


def test_weights_that_are_inputs() -> None:
    graph = Graph(
        "y = com.microsoft.MatMulNBits<K=48, N=7, bits=4, block_size=16>(x, w, s, z)",
        x=normal(3, 48),
        w=any_of(np.uint8, 7, 3, 8),
        s=normal(7, 3),
        z=any_of(np.uint8, 7, 2),
    )
    Variant().check(graph)


def test_only_dequantizing_reads_nibbles() -> None:
    model = parse("main(float[4] x, float s) => (int4[4] y) { y = QuantizeLinear(x, s, z) }", 21)
    model.graph.initializer.append(helper.make_tensor("z", TensorProto.INT4, [], [0]))
    with pytest.raises(pumice.UnsupportedError, match="tensor of int4: at 'z'"):
        pumice.compile(model)


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("bits", 3, pumice.UnsupportedError, "with 3 bits"),
        ("block_size", 0, pumice.BadInputError, "'block_size' cannot be 0"),
        ("block_size", 16, pumice.BadInputError, "the tensor of scales has the shape"),
        ("N", 71, pumice.BadInputError, "the tensor of codes has the shape"),
        ("K", 95, pumice.BadInputError, "cannot be multiplied"),
    ],
)
def test_refusals(name: str, value: int, error: type[Exception], message: str) -> None:
    model = BLOCKED["4-bits"].model
    next(each for each in model.graph.node[0].attribute if each.name == name).i = value
    with pytest.raises(error, match=message):
        pumice.compile(model)
