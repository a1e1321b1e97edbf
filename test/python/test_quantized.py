"""Quantization and integer products against ONNX Runtime. Integers must be equal in fp16 too."""

from typing import Any

import numpy as np

from graphs import Constant, Draw, Graph, exactly, filled, integers, normal, positive, weight
from matching import Variant, count_dispatches, shared_out


def any_of(dtype: Any, *shape: int) -> Draw:
    limits = np.iinfo(dtype)
    return integers(*shape, low=limits.min, high=limits.max + 1, dtype=dtype)


def scales(size: float, *shape: int) -> Constant:
    return Constant(lambda random: positive(*shape)(random) * np.float32(size))


def zero(value: int, dtype: Any = np.uint8) -> Constant:
    return Constant(exactly(value, dtype))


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
