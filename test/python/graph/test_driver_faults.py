"""Graphs that drivers have got wrong. lib/Target/Workarounds.cpp has the faults and remedies.

Lavapipe has none of these faults, so there these only show that the remedies compute the same.
test/gpu/run.py runs them on a real GPU.
"""

from collections.abc import Callable

import numpy as np
import pytest

import pumice
from forms import open_axes
from graphs import Constant, Graph, any_of, exactly, integers, normal, positive, weight, zero
from matching import Variant, assert_match


def check(make: Callable[..., Graph], precision: str = "fp32", **sizes: list[int]) -> None:
    dims = {name: pumice.Dim(name, max=max(values)) for name, values in sizes.items()}
    model = Variant("native", precision, "buffer").load(open_axes(make, **sizes), shapes=dims)
    for graph in map(make, *sizes.values()):
        assert_match(model.run(graph.feeds), graph.expected, precision)


# NVIDIA's driver 580 read a kernel's first open size in place of its second.


def test_two_open_sizes_in_a_wide_concatenation() -> None:
    def make(batch: int, length: int) -> Graph:
        return Graph(
            """
            joined = Concat<axis=2>(a, a, fixed, b, a, a, a, a)
            mixed = Einsum<equation="abcd,zd->azbc">(joined, v)
            y = ConvTranspose<dilations=[1,3], pads=[3,3,3,3], strides=[2,1]>(mixed, w, bias)
            """,
            a=normal(batch, 16, length, 5),
            b=normal(batch, 16, batch, 5),
            fixed=normal(batch, 16, 34, 5),
            v=weight(3, 5),
            w=weight(3, 7, 7, 2),
            bias=weight(7),
        )

    check(make, batch=[1, 8], length=[17, 2])


def test_two_open_sizes_in_a_scatter_of_bytes() -> None:
    def make(height: int, width: int) -> Graph:
        return Graph(
            """
            inverted = BitwiseNot(x)
            scattered = ScatterND(inverted, rows, updates)
            signed = Cast<to=3>(scattered)
            least = Min(limit, signed)
            real = DequantizeLinear(least, scale, offset)
            y = MatMul(real, w)
            larger = GreaterOrEqual(inverted, x)
            """,
            x=any_of(np.uint8, 16, height, width),
            rows=Constant(exactly([[1], [6], [5], [9], [15], [0], [8], [4], [13], [3]], np.int64)),
            updates=any_of(np.uint8, 10, height, width),
            limit=any_of(np.int8, 16, height, width),
            scale=1 / 32,
            offset=zero(5, np.int8),
            w=normal(16, width, height),
        )

    check(make, height=[1, 5], width=[32, 33])


def test_two_open_sizes_in_depthwise_convolutions() -> None:
    def make(height: int, width: int) -> Graph:
        return Graph(
            """
            small = Conv<auto_pad="SAME_UPPER", group=13, strides=[3,3]>(x, v)
            y = Conv<dilations=[3,3], group=13, pads=[3,6,3,6], strides=[2,2]>(small, w, bias)
            """,
            x=normal(1, 13, height, width),
            v=weight(13, 1, 3, 3),
            w=normal(26, 1, 3, 5),
            bias=weight(26),
        )

    check(make, height=[5, 3], width=[8, 1])


def test_each_of_many_open_sizes_reaches_its_kernel() -> None:
    """They fill both vectors of one record, and go on in the next."""

    def make(*lengths: int) -> Graph:
        pieces = {f"x{number}": normal(length) for number, length in enumerate(lengths)}
        return Graph(f"y = Concat<axis=0>({', '.join(pieces)})", **pieces)

    check(make, **{f"n{number}": [number + 1, 12 - number] for number in range(11)})


@pytest.mark.parametrize("bound", [9, 17, 32])
def test_a_product_of_at_most_two_steps_along_an_open_size(bound: int) -> None:
    """The mask of the second step's loads is computed before the loop, and carried through it.

    NVIDIA's driver 580 crashed on that. A step has 16 terms there, and 8 on lavapipe.
    """

    def make(depth: int) -> Graph:
        return Graph(
            "turned = Transpose(x)  logs = LogSoftmax<axis=0>(turned)  y = MatMul(logs, w)",
            x=normal(depth, 6),
            w=positive(depth, 3),
        )

    check(make, "fp16", depth=[bound, 1, bound - 1])


# It multiplied a constant scale into the two large terms whose difference is a quantized value.


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_table_with_one_scale(dtype) -> None:
    def make(length: int) -> Graph:
        return Graph(
            """
            table = DequantizeLinear(codes, scale, middle)
            rows = Gather(table, ids)
            y = Add(rows, x)
            """,
            codes=Constant(any_of(dtype, 500, 12)),
            scale=0.01,
            middle=zero(100, dtype),
            ids=integers(length, low=0, high=500),
            x=normal(length, 12, scale=0.01),
        )

    check(make, length=[40, 3])
