"""Results that kernels store elsewhere than their own tensor: through views, or into a concat."""

import pytest

from forms import check_sizes
from graphs import Graph, normal, weight
from matching import COVERING, Variant, count_dispatches, shared_out

PHONE = Variant("adreno-750", "fp16")


def upsampled(attributes: str, window: tuple[int, ...], channels: int = 8, batch: int = 2) -> Graph:
    """A transposed convolution with an epilogue, and a convolution that reads it."""
    groups, ones = 2 if "group" in attributes else 1, [1] * len(window)
    return Graph(
        f"u = ConvTranspose<{attributes}>(x, w, b)  r = Relu(u)  y = Conv(r, v)",
        x=normal(batch, 6, *(5, 7, 3)[: len(window)]),
        w=weight(6, channels // groups, *window),
        b=weight(channels),
        v=weight(3, channels, *ones),
    )


def concatenated(nodes: str, widths=(8, 12), batch: int = 2, out: int = 0) -> Graph:
    """`a` is a convolution of the input, and `b` one of `a`. With `out`, one more reads `c`."""
    return Graph(
        f"a = Conv(x, wa)  t = Conv<pads=[1,1,1,1]>(a, wb)  b = Relu(t)  {nodes}"
        + "  y = Conv(c, wc)" * bool(out),
        x=normal(batch, 3, 5, 7),
        wa=weight(widths[0], 3, 1, 1),
        wb=weight(widths[1], widths[0], 3, 3),
        **({"wc": weight(5, out, 1, 1)} if out else {}),
    )


# Each with its number of dispatches, of which one copies the input.
CASES = {
    "stride-2": (upsampled("strides=[2,2]", (2, 2)), 3),
    "padded": (upsampled("strides=[2,2], pads=[1,1,1,1]", (4, 4)), 3),
    "stride-8": (upsampled("strides=[8], pads=[4,4]", (16,)), 3),
    "three-axes": (upsampled("strides=[2,3,1], pads=[0,2,1,1,1,0]", (2, 6, 2)), 3),
    "channels-that-split-a-vec4": (upsampled("strides=[2,2]", (2, 2), channels=6), 4),
    "gaps-between-windows": (upsampled("strides=[3,3]", (2, 2)), 4),
    "depth-to-space": (
        Graph(
            "c = Conv(x, w)  d = DepthToSpace<blocksize=2>(c)  r = Tanh(d)  y = Conv(r, v)",
            x=normal(1, 3, 5, 7),
            w=weight(16, 3, 1, 1),
            v=weight(3, 4, 1, 1),
        ),
        3,
    ),
    "skip": (concatenated("c = Concat<axis=1>(a, b)", out=20), 4),
    "odd-last-piece": (concatenated("c = Concat<axis=1>(a, b)", (8, 5), out=13), 4),
    "odd-first-piece": (concatenated("c = Concat<axis=1>(a, b)", (5, 8), out=13), 5),
    "along-rows": (concatenated("c = Concat<axis=2>(b, a)", (6, 6), out=6), 4),
    "into-the-output": (concatenated("c = Concat<axis=1>(b, a)"), 3),
    "one-piece-twice": (concatenated("c = Concat<axis=1>(a, b, b)", out=32), 5),
    "beside-the-input": (concatenated("c = Concat<axis=1>(b, x)", out=15), 5),
    "two-of-three-pieces-left": (
        concatenated("n = Neg(x)  d = Concat<axis=1>(x, n)  c = Concat<axis=1>(b, d)", out=18),
        5,
    ),
    "nested": (
        concatenated(
            "d = Concat<axis=1>(a, b)  p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(b)"
            "q = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(p)  c = Concat<axis=1>(q, d, p)",
            out=44,
        ),
        6,
    ),
}


@shared_out({name: graph for name, (graph, _) in CASES.items()})
def test_results(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("name", CASES)
def test_dispatches(name: str) -> None:
    graph, count = CASES[name]
    assert count_dispatches(PHONE.compile(graph.model)) == count


@pytest.mark.parametrize("variant", COVERING[:2], ids=str)
def test_groups_of_a_transposed_convolution(variant: Variant) -> None:
    variant.check(upsampled("strides=[2,2], pads=[1,0,0,1], group=2", (4, 2), channels=16))


def test_an_open_batch() -> None:
    check_sizes(lambda n: upsampled("strides=[2,2], pads=[1,1,1,1]", (4, 4), batch=n), n=[3, 1])
    check_sizes(lambda n: concatenated("c = Concat<axis=1>(a, b)", batch=n, out=20), n=[3, 1])


@pytest.mark.parametrize(("side", "count"), [(8, 5), (512, 4)])
def test_only_large_kernels_give_up_running_side_by_side(side: int, count: int) -> None:
    graph = Graph(
        """a = Conv(x, wa)  b = Conv<pads=[1,1,1,1]>(x, wb)  c = Concat<axis=1>(a, b)
        y = Conv(c, w)""",
        x=normal(1, 4, side, side),
        wa=weight(4, 4, 1, 1),
        wb=weight(4, 4, 3, 3),
        w=weight(4, 8, 1, 1),
    )
    assert count_dispatches(PHONE.compile(graph.model)) == count
