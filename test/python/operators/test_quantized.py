"""Quantization and integer products against ONNX Runtime. Integers must be equal in fp16 too."""

import re
from typing import Any

import numpy as np
import onnx
import pytest

import oracle
from graphs import (
    Constant,
    Graph,
    any_of,
    exactly,
    filled,
    integers,
    normal,
    positive,
    scales,
    weight,
    zero,
)
from matching import Variant, assert_match, count_dispatches, for_each, shared_out

GRAPHS = {
    "there-and-back": Graph(
        "q = QuantizeLinear(x, scale, zero)  y = DequantizeLinear(q, scale, zero)",
        outputs=["q", "y"],
        x=normal(2, 5, 9, 7, scale=2),
        scale=scales(0.02, 5),
        zero=Constant(integers(5, dtype=np.int8)),
    ),
    "blocks": Graph(
        """
        q = QuantizeLinear<axis=-1, block_size=4>(x, scale, zero)
        y = DequantizeLinear<axis=-1, block_size=4>(q, scale, zero)
        """,
        opset=21,
        outputs=["q", "y"],
        x=normal(5, 11, scale=9000),
        scale=positive(5, 3),
        zero=integers(5, 3, dtype=np.int16),
    ),
    "scales-below-fp16": Graph(
        "y = DequantizeLinear<axis=0>(x, scale)", x=any_of(np.int32, 7, 3), scale=scales(1e-9, 7)
    ),
    "quantized-weight": Graph(
        """
        q = QuantizeLinear(w, scale, zero)
        v = DequantizeLinear(q, scale, zero)
        y = MatMul(x, v)
        """,
        x=normal(3, 67),
        w=Constant(normal(67, 71)),
        scale=scales(0.02, 71),
        zero=Constant(integers(71, dtype=np.int8)),
    ),
    "dynamic": Graph("y, scale, zero = DynamicQuantizeLinear(x)", x=normal(3, 17, 33)),
    "dynamic-zeros": Graph("y, scale, zero = DynamicQuantizeLinear(x)", x=filled(0, 5)),
    "sums-beyond-fp32": Graph(
        "y = MatMulInteger(a, b, a_zero, b_zero)",
        a=integers(2, 3, 1001, low=200, high=256, dtype=np.uint8),
        b=Constant(integers(1001, 7, low=200, high=256, dtype=np.uint8)),
        a_zero=exactly(3, np.uint8),
        b_zero=Constant(integers(7, low=0, dtype=np.uint8)),
    ),
    "product": Graph(
        "y = QLinearMatMul(a, a_scale, a_zero, b, b_scale, b_zero, scale, zero)",
        a=any_of(np.uint8, 9, 37),
        b=Constant(any_of(np.uint8, 37, 11)),
        a_scale=exactly(0.013),
        b_scale=scales(0.01, 11),
        scale=exactly(0.07),
        a_zero=zero(120),
        b_zero=Constant(integers(11, low=120, high=136, dtype=np.uint8)),
        zero=zero(131),
    ),
    "integer-convolution": Graph(
        "y = ConvInteger<pads=[1,2,0,1], strides=[2,1], group=2>(x, w, zero, zero)",
        x=any_of(np.uint8, 2, 6, 9, 7),
        w=Constant(any_of(np.uint8, 10, 3, 3, 3)),
        zero=zero(117),
    ),
    "convolution": Graph(
        "y = QLinearConv<pads=[1,1,1,1]>(x, x_scale, zero, w, w_scale, zero, scale, zero, b)",
        x=any_of(np.uint8, 1, 5, 9, 7),
        w=Constant(any_of(np.uint8, 7, 5, 3, 3)),
        b=Constant(integers(7, low=-9999, high=9999, dtype=np.int32)),
        x_scale=0.02,
        w_scale=scales(0.003, 7),
        scale=0.03,
        zero=zero(125),
    ),
}


@shared_out(GRAPHS)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


def rearranged(scale: float, zero_point: int) -> Graph:
    return Graph(
        """
        d = DequantizeLinear(x, scale, zero)
        t = Transpose<perm=[1,0,2]>(d)
        f = Flatten(t)
        y = QuantizeLinear(f, new_scale, new_zero)
        """,
        x=any_of(np.uint8, 5, 9, 7),
        scale=0.013,
        zero=zero(120),
        new_scale=scale,
        new_zero=zero(zero_point),
    )


@pytest.mark.parametrize(
    ("scale", "zero_point", "is_copy"), [(0.013, 120, True), (0.029, 120, False), (0.013, 7, False)]
)
def test_bytes_that_keep_their_scale_only_move(
    scale: float, zero_point: int, is_copy: bool
) -> None:
    graph = rearranged(scale, zero_point)
    kernels = Variant().compile(graph.model)._handle.plans[0].kernels
    assert all(kernel.name.startswith("copy") for kernel in kernels) == is_copy
    assert_match(Variant().load(graph.model).run(graph.feeds), graph.expected)


def test_layers_that_differ_in_their_scales_share_a_kernel() -> None:
    """ONNX Runtime's results are exact here, because each scale is a power of two."""
    layers, tensors = 5, {}
    nodes = [
        f"x{n + 1} = QLinearConv(x{n}, s{n}, z{n}, w{n}, ws, wz, s{n + 1}, z{n + 1})"
        for n in range(layers)
    ]
    for n, power in enumerate([0, 1, 3, 4, 6, 7]):
        tensors |= {f"s{n}": 2.0**power, f"z{n}": zero(110 + 7 * n)}
    for n in range(layers):
        tensors[f"w{n}"] = Constant(integers(16, 16, 1, 1, low=-30, high=31, dtype=np.int8))
    graph = Graph(
        "  ".join(nodes),
        outputs=[f"x{layers}"],
        x0=any_of(np.uint8, 1, 16, 9, 7),
        ws=2.0**-5,
        wz=Constant(exactly(0, np.int8)),
        **tensors,
    )
    module = Variant("native").compile(graph.model)
    assert sum("conv" in kernel.name for kernel in module._handle.plans[0].kernels) <= 3
    assert_match(Variant("native").load(graph.model).run(graph.feeds), graph.expected)


def test_quantizing_a_result_and_back_costs_no_kernel() -> None:
    def count(nodes: str) -> int:
        graph = Graph(
            f"a = Conv(x, w)  {nodes}  y = Conv(d, w)",
            x=normal(1, 8, 32, 32),
            w=weight(8, 8, 3, 3),
            scale=0.1,
        )
        return count_dispatches(Variant().compile(graph.model))

    there_and_back = "q = QuantizeLinear(a, scale)  d = DequantizeLinear(q, scale)"
    assert count(there_and_back) == count("d = Relu(a)")


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
def test_a_constant_scale_rounds_exactly_around_every_tie(target: str) -> None:
    """A multiplication by the reciprocal gets some of these wrong for each scale but the first."""
    steps = np.float32([0.25, 0.1, 0.013, 7e-6, 6.1, 1e-25])
    ties = (np.arange(-260, 260, dtype=np.float32) + 0.5) * steps[:, np.newaxis]
    near = (ties.view(np.int32)[..., np.newaxis] + np.arange(-3, 4, dtype=np.int32)).view("f")
    far = np.float32([np.inf, -np.inf, 3e38, -3e38, 0])
    tensors, nodes = {}, ""
    for i, (step, x) in enumerate(zip(steps, near, strict=True)):
        tensors |= {f"x{i}": exactly(np.append(x, far)), f"s{i}": float(step)}
        nodes += f"a{i} = QuantizeLinear(x{i}, s{i}, low)  b{i} = QuantizeLinear(x{i}, s{i}, high) "
    graph = Graph(nodes, low=zero(0), high=zero(127, np.int8), **tensors)
    actual = Variant(target).load(graph.model).run(graph.feeds)
    for i, step in enumerate(steps):
        with np.errstate(over="ignore"):
            levels = np.round(graph.feeds[f"x{i}"] / step)
        np.testing.assert_array_equal(actual[f"a{i}"], levels.clip(0, 255))
        np.testing.assert_array_equal(actual[f"b{i}"], (levels + 127).clip(-128, 127))


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
def test_the_exact_sums_of_a_quantized_product_keep_their_ties(target: str) -> None:
    """With scales of few digits nothing is rounded before the division, so its ties are real."""
    graph = Graph(
        """
        a = DequantizeLinear(x, half)  b = DequantizeLinear(w, quarter)  p = MatMul(a, b)
        y = QuantizeLinear(p, step, middle)
        """,
        x=integers(64, 8, dtype=np.int8),
        w=Constant(integers(8, 64, dtype=np.int8)),
        half=0.5,
        quarter=0.25,
        step=1.75,
        middle=zero(128),
    )
    codes = onnx.numpy_helper.to_array(graph.model.graph.initializer[0])
    levels = np.round(graph.feeds["x"].astype(int) @ codes / 14)
    actual = Variant(target).load(graph.model).run(graph.feeds)["y"]
    np.testing.assert_array_equal(actual, levels + 128)


def around(node: str, **tensors: Any) -> Graph:
    """$A and $B stand for inputs with their scales and zero points, and $Y for the result's."""
    for letter, names in {"A": "a, sa, za", "B": "b, sb, zb", "Y": "sy, zy"}.items():
        node = node.replace(f"${letter}", names)
    every = {
        "a": any_of(np.uint8, 2, 5, 6, 7),
        "b": any_of(np.uint8, 2, 5, 6, 7),
        "sa": 0.021,
        "sb": 0.013,
        "sy": 0.017,
        "za": zero(120),
        "zb": zero(97),
        "zy": zero(110),
    }
    used = {
        name: each for name, each in (every | tensors).items() if name in re.findall(r"\w+", node)
    }
    return Graph(f"y = com.microsoft.{node}", **used)


QLINEAR = {
    "add": around("QLinearAdd($A, $B, $Y)", b=any_of(np.uint8, 5, 1, 1)),
    "mul": around("QLinearMul($A, $B, $Y)"),
    "sigmoid": around("QLinearSigmoid($A, $Y)", sy=0.004, zy=zero(0)),
    "leaky": around("QLinearLeakyRelu<alpha=0.2>($A, $Y)"),
    "softmax": around("QLinearSoftmax<axis=2, opset=13>($A, $Y)", sy=1 / 256, zy=zero(0)),
    "global": around("QLinearGlobalAveragePool($A, $Y)"),
    "global-last": around("QLinearGlobalAveragePool<channels_last=1>($A, $Y)"),
    "pool": around("QLinearAveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>($A, $Y)"),
    "concat": around("QLinearConcat<axis=1>($Y, $A, $B)"),
    "where": around(
        "QLinearWhere(mask, $A, $B, $Y)", mask=integers(6, 7, low=0, high=2, dtype=np.bool_)
    ),
    "gemm": around(
        "QGemm<transB=1, alpha=0.5>($A, $B, offsets, $Y)",
        a=integers(3, 76, low=0, high=128, dtype=np.uint8),
        b=Constant(any_of(np.int8, 55, 76)),
        sb=scales(0.001, 55),
        zb=Constant(exactly([0] * 55, np.int8)),
        offsets=Constant(integers(55, low=-9999, high=9999, dtype=np.int32)),
    ),
    "to-floats": around(
        "MatMulIntegerToFloat(a, b, sa, sb, za, zb, offsets)",
        b=Constant(any_of(np.uint8, 7, 9)),
        sb=scales(0.01, 9),
        zb=Constant(any_of(np.uint8, 9)),
        offsets=Constant(normal(9)),
    ),
    "dynamic": around(
        "DynamicQuantizeMatMul(a, b, sb, zb)", a=normal(3, 76), b=Constant(any_of(np.uint8, 76, 55))
    ),
}


@for_each(QLINEAR)
def test_operators_of_the_quantizer(graph: Graph) -> None:
    """ONNX Runtime arranges the scales in other ways, which tips a few roundings."""
    actual, expected = Variant("llvm", "fp16").load(graph.model).run(graph.feeds), graph.expected
    if expected["y"].dtype.kind == "f":
        assert oracle.mismatch(actual["y"], expected["y"]) < oracle.TOLERANCE["fp32"]
    else:
        steps = abs(actual["y"].astype(int) - expected["y"])
        assert (steps.max() <= 1, steps.mean() < 0.02) == (True, True)
