"""In fp16, a tensor at risk is kept in fp32, and a store that still overflows fails the run."""

import numpy as np
import pytest

import pumice
from graphs import Constant, Graph, exactly, filled, normal, parse, weight
from matching import Variant, assert_match, for_each, schedules_of

IN_FP16 = pytest.mark.parametrize(
    "variant",
    [Variant("vulkan", "fp16", "texture"), Variant("native", "fp16"), Variant("llvm", "fp16")],
    ids=str,
)
LOWEST = float(np.finfo(np.float32).min)


def rms_norm(x, y):
    return f"""
        {y}_square = Mul({x}, {x})
        {y}_mean = ReduceMean({y}_square, last)
        {y}_root = Sqrt({y}_mean)
        {y} = Div({x}, {y}_root)"""


def with_one(value, *shape):
    def draw(random):
        array = random.normal(0, 0.1, shape).astype(np.float32)
        array.flat[array.size // 3] = value
        return array

    return Constant(draw)


BLOCK = """
    up{n} = MatMul(n{n}, w)  r{n} = Relu(up{n})  down{n} = MatMul(r{n}, v)
    h{next} = Add(h{n}, down{n})"""

AT_RISK = {
    "residual-stream": Graph(
        "".join(rms_norm(f"h{n}", f"n{n}") + BLOCK.format(n=n, next=n + 1) for n in range(2))
        + rms_norm("h2", "y"),
        h0=normal(1, 6, 32),
        w=Constant(normal(32, 64, scale=8)),
        v=Constant(normal(64, 32, scale=400)),
        last=[-1],
    ),
    "operand-of-a-product": Graph(
        "large = MatMul(x, w)  y = MatMul(large, v)",
        x=normal(32, 32),
        w=Constant(normal(32, 32, scale=2e4)),
        v=Constant(normal(32, 32, scale=1e-2)),
    ),
    "one-large-weight": Graph(
        "y = MatMul(x, w)", x=normal(32, 96, scale=0.01), w=with_one(3e6, 96, 96)
    ),
    "tiny-activations": Graph(
        "small = MatMul(x, w)" + rms_norm("small", "y"),
        x=normal(32, 32),
        w=Constant(normal(32, 32, scale=1e-8)),
        last=[-1],
    ),
    "raw-scores": Graph(
        "s = MatMul(q, k)  y = Softmax(s)",
        q=lambda random: random.integers(-400, 400, (2, 12, 32)).astype(np.float32),
        k=lambda random: random.integers(-400, 400, (2, 32, 12)).astype(np.float32),
    ),
    # The second row is masked throughout, and gets equal weights.
    "mask": Graph(
        "m = Mul(hidden, lowest)  p = MatMul(x, w)  s = Add(p, m)  y = Softmax(s)",
        hidden=exactly([[0, 1, 0, 1], [1, 1, 1, 1]]),
        lowest=LOWEST,
        x=normal(3, 2, 8),
        w=weight(8, 4),
    ),
    "phase": Graph(
        """
        turns = CumSum(pitch, two)
        radians = Mul(turns, circle)
        phase = Resize<mode="linear">(radians, "", stretch)
        y = Sin(phase)
        """,
        pitch=lambda random: random.uniform(4, 5, (1, 1, 50)).astype(np.float32),
        two=2,
        circle=2 * np.pi,
        stretch=[1.0, 1.0, 160.0],
    ),
    # Most of these probabilities are too small for fp16.
    "logarithm-of-probabilities": Graph(
        "p = Softmax(x)  mixed = MatMul(p, shuffle)  y = Log(mixed)",
        x=normal(32, 32, scale=8),
        shuffle=Constant(lambda random: random.permutation(np.eye(32, dtype=np.float32))),
    ),
    "fourier-features": Graph(
        "angles = MatMul(x, w)  y = Cos(angles)",
        x=normal(32, 32, scale=5),
        w=Constant(normal(32, 32, scale=10)),
    ),
}


@IN_FP16
@for_each(AT_RISK)
def test_tensors_at_risk_are_kept_in_fp32(graph, variant):
    variant.check(graph)


TWO_LAYERS = Graph(
    "[first] h = MatMul(x, w)  [second] y = MatMul(h, v)",
    x=filled(1, 33, 32),
    w=Constant(filled(1, 32, 30)),
    v=Constant(filled(1 / 64, 30, 32)),
)


def with_last_row(value):
    x = TWO_LAYERS.feeds["x"].copy()
    x[-1] = value
    return {"x": x}


@IN_FP16
def test_a_store_that_overflows_fails_the_run(variant):
    model = variant.load(TWO_LAYERS.model)
    for value in 2048, -2048, 6e4:
        with pytest.raises(pumice.BadInputError, match=r"^node 'first': its result .* 65504"):
            model.run(with_last_row(value))
    # 32 times this is the largest fp16.
    assert model.run(with_last_row(2047))["y"][-1, 0] == 65504 * 30 / 64
    kept = variant.load(TWO_LAYERS.model, keep_fp32=["first", "second"])
    assert kept.run(with_last_row(2048))["y"][-1, 0] == 65536 * 30 / 64


@IN_FP16
@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
def test_infinities_and_nan_are_no_overflow(variant, special):
    y = variant.load(TWO_LAYERS.model).run(with_last_row(special))["y"]
    np.testing.assert_equal(y[-1], special)
    np.testing.assert_equal(y[:-1], TWO_LAYERS.expected["y"][:-1])


def test_an_input_that_is_too_large_for_matrices_fails_the_run():
    graph = Graph("[product] y = MatMul(x, w)", x=normal(64, 64), w=weight(64, 64))
    module = Variant("native", "fp16").compile(graph.model)
    assert schedules_of(module)[0].startswith("matrices")
    x = graph.feeds["x"].copy()
    x[40, 9] = 1e5
    with pytest.raises(pumice.BadInputError, match=r"^node 'product': an operand .* 65504"):
        pumice.device("vulkan").load(module).run({"x": x})


@IN_FP16
def test_rows_beyond_an_open_size_are_not_checked(variant):
    source = TWO_LAYERS.model
    for port in source.graph.input[0], source.graph.output[0]:
        port.type.tensor_type.shape.dim[0].dim_param = "rows"
    model = variant.load(source, shapes={"rows": pumice.Dim("rows", max=33)})
    x = TWO_LAYERS.feeds["x"]
    with pytest.raises(pumice.BadInputError, match="65504"):
        model.run({"x": x * 1e6})
    assert_match(model.run({"x": x[:3]}), {"y": TWO_LAYERS.expected["y"][:3]})


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
def test_a_float16_model_overflows_to_infinity(target):
    source = parse("main(float16[4] x, float16[4] z) => (float16[4] y) { y = Add(x, z) }")
    model = pumice.device(target).load(pumice.compile(source, target))
    x, z = np.float16([65504, -65504, 65504, 1]), np.float16([16, -16, 15, 2])
    assert model.run({"x": x, "z": z})["y"].tolist() == [np.inf, -np.inf, 65504, 3]


@pytest.mark.parametrize("rows", [1, 33], ids=["split-sums", "tiles"])
def test_a_sum_in_fp16_that_overflows_fails_the_run(rows):
    """Clip would hide the overflow from the check of the stored result.

    A driver may keep such sums in fp32, as lavapipe does. The infinite inputs then stand for
    partial sums that overflow on a phone.
    """
    graph = Graph(
        "[product] s = MatMul(x, w)  c = Clip(s, low, high)  y = MatMul(c, v)",
        x=filled(1, rows, 64),
        w=Constant(filled(1, 64, 30)),
        v=Constant(filled(1 / 64, 30, 32)),
        low=0.0,
        high=6.0,
    )
    model = Variant("adreno-750", "fp16").load(graph.model, accumulate="fp16")
    x = graph.feeds["x"].copy()
    for value in 1024, -1024, np.inf, [np.inf, -np.inf] * 32:
        x[-1] = value
        with pytest.raises(pumice.BadInputError, match=r"^node 'product': a sum in fp16 is near"):
            model.run({"x": x})
    x[-1] = 255
    assert_match(model.run({"x": x}), graph.expected, "fp16")
