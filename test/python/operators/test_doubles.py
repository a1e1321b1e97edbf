"""float64 is exact on constants and sizes. On data it is refused, unless `precision` says so."""

import numpy as np
import pytest
import torch

import oracle
import pumice
from graphs import Constant, Graph, booleans, exactly, integers, normal, parse
from matching import open_device

on_each_target = pytest.mark.parametrize("target", ["vulkan", "llvm"])


def doubles(*shape):
    return normal(*shape, dtype=np.float64)


def constant(values):
    return Constant(exactly(values, np.float64))


def load(model, target="vulkan", **options):
    return open_device(target).load(pumice.compile(model, target, **options))


EXACT = {
    "integers-beyond-float32": Graph(
        "a = Div(time, unit)  b = Floor(a)  c = Cast<to=7>(b)  y = Add(x, c)",
        x=integers(2),
        time=constant([1700000123456, 16777217000]),
        unit=constant(1000),
    ),
    "a-size-that-float32-would-round": Graph(
        """s = Shape(x)  a = Cast<to=11>(s)  b = Mul(a, share)  c = Floor(b)  n = Cast<to=7>(c)
           y = Slice(x, start, n)""",
        x=normal(100),
        share=constant(0.29),
        start=[0],
    ),
    "a-table-of-angles": Graph(
        """steps = Range(zero, length, one)  column = Unsqueeze(steps, last)
           rates = Pow(base, powers)  angles = Mul(column, rates)  late = Add(angles, offset)
           rests = Mod<fmod=1>(late, base)  waves = Sin(rests)  sums = CumSum(waves, axis)
           table = Cast<to=1>(sums)  y = Add(x, table)""",
        x=normal(5000, 2),
        zero=constant(0),
        one=constant(1),
        length=constant(5000),
        base=constant(1e4),
        powers=constant([0, -0.25]),
        offset=constant(1e9),
        last=[1],
        axis=0,
    ),
    "a-mask-of-two-scalars": Graph(
        "mask = Where(keep, zero, low)  bias = Cast<to=1>(mask)  y = Add(x, bias)",
        x=normal(3, 5),
        keep=booleans(3, 5),
        zero=constant(0),
        low=constant(-1e300),
    ),
    "moved-and-narrowed": Graph(
        """a = Transpose(x)  b = Concat<axis=0>(a, a)  c = Pad(b, pads, fill)  d = Gather(c, rows)
           y = Cast<to=1>(d)  same = Identity(d)""",
        x=doubles(3, 5),
        rows=integers(7, low=0, high=11),
        pads=[1, 0, 0, 1],
        fill=constant(0.1),
    ),
    "widened": Graph("a = Cast<to=11>(x)  y = Transpose(a)", x=normal(3, 5)),
}


@on_each_target
@pytest.mark.parametrize("name", EXACT)
def test_needs_no_option(name, target):
    graph = EXACT[name]
    for port, actual in load(graph.model, target).run(graph.feeds).items():
        np.testing.assert_array_equal(actual, graph.expected[port], strict=True)


def test_functions_of_constants_have_all_their_digits():
    functions = {"Atan": np.arctan, "Sinh": np.sinh, "Tan": np.tan, "Exp": np.exp, "Log": np.log}
    outputs = ", ".join(f"double[2] {name}_y" for name in functions)
    nodes = " ".join(f"{name}_y = {name}(x)" for name in functions)
    model = parse(f"main() => ({outputs}) <double[2] x = {{0.1, 1.3}}> {{ {nodes} }}")
    for function, actual in zip(functions.values(), load(model).run({}).values(), strict=True):
        np.testing.assert_allclose(actual, function([0.1, 1.3]), rtol=1e-15)


@on_each_target
def test_an_input_may_be_cast_to_a_narrower_type(target):
    random = np.random.default_rng(0)
    ties = 1 + np.arange(1, 8) * 2.0**-24
    edges = [0, -0.0, np.nan, np.inf, -np.inf, 1e300, 1e-300, 3.4028235e38, 3.4028236e38, 2 - 1e-9]
    x = np.array([*ties, *(ties + 2.0**-52), *edges, *random.normal(0, 1e9, 40)])
    whole = random.normal(size=64) * 2.0 ** random.integers(-3, 61, 64)
    model = parse("""main(double[64] x, double[64] whole)
        => (float[64] y, bool[64] b, int64[64] n) {
        y = Cast<to=1>(x)  b = Cast<to=9>(x)  n = Cast<to=7>(whole) }""")
    actual = load(model, target).run({"x": x, "whole": whole})
    with np.errstate(over="ignore"):
        expected = {"y": x.astype(np.float32), "b": x != 0, "n": whole.astype(np.int64)}
    np.testing.assert_equal(actual, expected)


def test_a_number_from_open_sizes_is_exact():
    model = parse("""main(float[rows, columns] x) => (float[rows, columns] y, int64 n)
        <double share = {0.29}, double power = {-0.5}, int64 first = {0}, int64 second = {1}> {
        shape = Shape(x)  sizes = Cast<to=11>(shape)
        height = Gather(sizes, first)  width = Gather(sizes, second)
        part = Mul(height, share)  n = Cast<to=7>(part)
        ratio = Div(height, width)  root = Pow(ratio, power)  scale = Cast<to=1>(root)
        y = Mul(x, scale) }""")
    shapes = {"rows": pumice.Dim("rows", max=200), "columns": pumice.Dim("columns", min=2, max=9)}
    loaded = load(model, shapes=shapes)
    for shape in [(1, 2), (100, 7), (200, 9)]:
        feeds = {"x": np.ones(shape, np.float32)}
        np.testing.assert_equal(loaded.run(feeds), oracle.reference(model, feeds))


ON_DATA = {
    "regressor": Graph(
        "h = MatMul(x, w)  t = Tanh(h)  y = MatMul(t, v)",
        x=doubles(5, 70),
        w=Constant(doubles(70, 90)),
        v=Constant(doubles(90, 2)),
    ),
    "between-casts": Graph(
        "a = Cast<to=11>(x)  b = Div(a, unit)  y = Cast<to=1>(b)", x=integers(4), unit=constant(7)
    ),
    "norm": Graph("y = LayerNormalization(x, w)", x=doubles(3, 9), w=Constant(doubles(9))),
    "comparison": Graph("y = Less(x, limit)", x=doubles(9), limit=constant(0.1)),
    "sorted-and-summed": Graph(
        "top, at = TopK(x, k)  y = CumSum(top, axis)", x=doubles(2, 9), k=[4], axis=1
    ),
    "loop": Graph(
        """y = Loop(count, "", x) <body = pass (int64 i, bool go, double[3] a)
           => (bool more, double[3] b) { more = Identity(go)  b = Add(a, step) }>""",
        x=doubles(3),
        step=doubles(3),
        count=12,
    ),
}


@pytest.mark.parametrize("name", ON_DATA)
def test_work_on_data_is_refused(name):
    with pytest.raises(pumice.UnsupportedError, match=r'(?s)float64.*precision="fp32"'):
        pumice.compile(ON_DATA[name].model)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", ON_DATA)
def test_precision_allows_less(name, precision, tmp_path):
    graph = ON_DATA[name]
    pumice.compile(graph.model, precision=precision).save(tmp_path / "m.pumice")
    results = open_device("vulkan").load(pumice.load(tmp_path / "m.pumice")).run(graph.feeds)
    for port, expected in graph.expected.items():
        assert results[port].dtype == expected.dtype
        tolerance = oracle.TOLERANCE[precision] * abs(expected.astype(float)).max()
        np.testing.assert_allclose(results[port], expected, rtol=0, atol=tolerance)


def test_verify_compares_outputs_as_numbers():
    graph = ON_DATA["regressor"]
    assert pumice.verify(graph.model, "vulkan", feeds=graph.feeds, precision="fp32")


def test_a_state_may_be_float64():
    model = parse(
        "main(double[3] x, double[3] sum) => (double[3] y, double[3] next) {"
        "next = Add(x, sum)  y = Neg(next) }"
    )
    loaded = load(model, precision="fp32", state={"sum": "next"})
    for count in (1, 2):
        np.testing.assert_array_equal(loaded.run({"x": np.ones(3)})["y"], np.full(3, -count))


def test_a_module_may_hold_float64_constants():
    class Scaled(torch.nn.Module):
        def forward(self, x):
            rates = 1e4 ** -(torch.arange(4, dtype=torch.float64) / 4)
            waves = torch.outer(torch.arange(3, dtype=torch.float64) + 1e6, rates).cos()
            return x * torch.tensor(0.3, dtype=torch.float64) + waves.float()

    x = torch.ones(3, 4)
    actual = load(Scaled(), example_inputs=(x,)).run({"x": x})["output"]
    np.testing.assert_allclose(actual, Scaled()(x), atol=1e-6)
