"""Inputs on which other inference engines have given wrong results."""

from pathlib import Path

import numpy as np
import pytest

from graphs import Constant, Graph, booleans, exactly, filled, integers, normal, weight
from matching import Variant, assert_match, for_each, in_every_variant, in_vulkan_variants
from programs import output_of

LOWEST = float(np.finfo(np.float32).min)

OVERFLOW = {
    "spelled-layer-norm": Graph(
        """
        mean = ReduceMean(x, last)
        offset = Sub(x, mean)
        square = Pow(offset, two)
        variance = ReduceMean(square, last)
        deviation = Sqrt(variance)
        y = Div(offset, deviation)
        """,
        x=exactly([[1, -2, 3, 800, 0, 2, -1, 4]]),
        last=[-1],
        two=2.0,
    ),
    "rms-norm": Graph(
        """
        square = Mul(x, x)
        mean = ReduceMean(square, last)
        root = Sqrt(mean)
        y = Div(x, root)
        """,
        x=filled(300, 1, 8),
        last=[-1],
    ),
    "mean-of-a-large-sum": Graph("y = GlobalAveragePool(x)", x=filled(300, 1, 4, 32, 32)),
    # Two readers make the compiler store the square, and a transposition the sum.
    "stored-square": Graph(
        """
        square = Mul(x, x)
        across = ReduceMean(square, last)
        down = ReduceMean(square, first)
        sum = Add(across, down)
        y = Sqrt(sum)
        """,
        x=normal(8, 8, scale=300),
        first=[0],
        last=[-1],
    ),
    "stored-sum": Graph(
        "sum = ReduceSum(x, last)  turned = Transpose(sum)  y = Div(x, turned)",
        x=filled(9000, 8, 8),
        last=[-1],
    ),
    # The second row is all padding: an infinite mask would make it NaN.
    "mask-of-the-lowest-float": Graph(
        """
        padding = Sub(one, mask)
        penalty = Mul(padding, lowest)
        scores = MatMul(x, w)
        masked = Add(scores, penalty)
        y = Softmax(masked)
        """,
        x=normal(2, 3, 4),
        w=weight(4, 5),
        mask=exactly([[[1, 1, 1, 0, 0]], [[0, 0, 0, 0, 0]]]),
        one=1.0,
        lowest=LOWEST,
    ),
    "stored-mask-of-the-lowest-float": Graph(
        "masked = Add(x, mask)  y = Softmax(masked)",
        x=normal(2, 4),
        mask=Constant(exactly([[0, 0, LOWEST, LOWEST], [LOWEST] * 4])),
    ),
}

MATH = {
    "gelu-tails": Graph(
        'exact = Gelu(x)  approximate = Gelu<approximate="tanh">(x)', x=exactly([-13.24, 20.625])
    ),
    "saturation": Graph("a = Tanh(x)  b = Sigmoid(x)  c = Erf(x)", x=exactly([-100, 100])),
    "negative-base": Graph(
        "y = Pow(base, exponent)",
        base=exactly([-2, -2, -2, 0, 0]),
        exponent=exactly([3, 2, 0, 0, 2]),
    ),
}

SPARE_LANES = {
    "softmax-of-very-negative": Graph("y = Softmax(x)", x=filled(-200, 1, 12)),
    "softmax-of-odd-channels": Graph(
        "c = Conv(x, w, b)  y = Softmax<axis=1>(c)",
        x=normal(1, 3, 3, 3),
        w=weight(5, 3, 1, 1),
        b=[-9.0] * 5,
    ),
    "idle-threads": Graph("y = ReduceSum(x)", x=normal(1, 384)),
}

INTEGERS = {
    "booleans-in-and-out": Graph(
        "n = Not(c)  y = Where(n, a, b)",
        outputs=["n", "y"],
        c=booleans(5),
        a=normal(5),
        b=normal(5),
    ),
    "integers-through-floats": Graph(
        """
        real = Cast<to=1>(i)
        turned = Transpose(real)
        difference = Sub(real, turned)
        y = Cast<to=7>(difference)
        """,
        i=integers(5, 5, low=2**20, high=2**22),
    ),
    "gather-at-minus-one": Graph(
        "y = Gather(x, i)", x=integers(5, low=2**40, high=2**50), i=exactly([-1], np.int64)
    ),
    "slice-to-int64-max": Graph(
        "y = Slice(x, start, end)", x=normal(7), start=[2], end=[2**63 - 1]
    ),
    "slice-to-int64-min": Graph(
        "y = Slice(x, start, end, axis, start)", x=normal(7), start=[-1], end=[-(2**63)], axis=[0]
    ),
}

EMPTY = {
    "gather-of-nothing": Graph("y = Gather(x, i)", x=normal(3, 4), i=integers(0)),
    "concat-with-nothing": Graph("y = Concat<axis=0>(a, b)", a=normal(0, 4), b=normal(2, 4)),
    "sum-of-nothing": Graph("y = ReduceSum(x, axes)", x=normal(3, 0), axes=[1]),
    "product-over-nothing": Graph("y = MatMul(a, b)", a=normal(2, 0), b=normal(0, 3)),
    "scalars": Graph("s = Add(a, b)  y = Sigmoid(s)", a=exactly(1.5), b=exactly(-0.25)),
}

ODD_SHAPES = {
    "tiny-convolution": Graph(
        "y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 3, 7, 7), w=weight(5, 3, 3, 3)
    ),
    "linear-on-1500-rows": Graph(
        "p = MatMul(x, w)  y = Add(p, b)", x=normal(1, 1500, 384), w=weight(384, 384), b=weight(384)
    ),
    "convolution-48-to-168": Graph(
        "y = Conv<pads=[1,1,1,1]>(x, w)", x=normal(1, 48, 64, 64), w=weight(168, 48, 3, 3)
    ),
}


@in_every_variant
@for_each(OVERFLOW | MATH | SPARE_LANES | INTEGERS | EMPTY | ODD_SHAPES)
def test_matches(graph: Graph, variant: Variant) -> None:
    variant.check(graph)


@pytest.mark.parametrize("target", ["vulkan", "native"])
def test_named_nodes_are_kept_in_fp32(target: str) -> None:
    # The first product is far beyond fp16, and the second brings it back.
    graph = Graph(
        "[up] large = MatMul(x, w)  [down] y = MatMul(large, v)",
        x=normal(9, 16, scale=1e3),
        w=Constant(normal(16, 16, scale=1e3)),
        v=Constant(normal(16, 8, scale=1e-3)),
    )
    variant = Variant(target, "fp16")
    kept = variant.load(graph.model, keep_fp32=["up", "down"])
    assert_match(kept.run(graph.feeds), graph.expected, "fp32")


@in_vulkan_variants
def test_replays_on_reused_memory_give_the_same_result(variant: Variant) -> None:
    graph = Graph(
        "\n".join(f"x{n + 1} = Conv<pads=[1,1,1,1]>(x{n}, w{n})" for n in range(4)),
        x0=normal(1, 8, 9, 9),
        **{f"w{n}": weight(8, 8, 3, 3) for n in range(4)},
    )
    model = variant.load(graph.model)
    first = model.run(graph.feeds)
    assert_match(first, graph.expected, variant.precision)
    for _ in range(100):
        np.testing.assert_equal(model.run(graph.feeds), first)


@in_vulkan_variants
def test_no_access_is_out_of_bounds(
    variant: Variant, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    variant.compile(ODD_SHAPES["tiny-convolution"].model).save(tmp_path / "tiny.pumice")
    monkeypatch.setenv("PUMICE_VALIDATE", "gpu")  # A process chooses its validation once.
    output_of("pumice-run", tmp_path / "tiny.pumice")
