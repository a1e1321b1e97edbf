"""NaN, infinities, rounding and large angles mean what IEEE 754 says, element by element."""

import numpy as np
import onnx
import pytest
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

import pumice
from graphs import parse
from matching import Variant

# "native" has SpecialFloats and subgroups, and "vulkan" neither.
in_each_way = pytest.mark.parametrize("way", ["vulkan", "native", "llvm", "folded"])

SPECIAL = np.float32([nan, -nan, inf, -inf, 0, -0.0, 0.3, -1.7, 2.5, 9, 3e38, -3e38, 1e-30])


def check(way, cases, feeds, constants=None, precision="fp32", rtol=1e-6, atol=0.0):
    """Each case is some nodes, whose last result is `@`, with the value that it must have."""
    nodes = " ".join(text.replace("@", f"y{number}") for number, text in enumerate(cases))
    model = parse(f"main() => () {{ {nodes} }}")

    def port(name, array):
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        return helper.make_tensor_value_info(name, element, array.shape)

    constants = (constants or {}) | (feeds if way == "folded" else {})
    feeds = {} if way == "folded" else feeds
    graph = model.graph
    graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in constants.items())
    graph.input.extend(port(name, array) for name, array in feeds.items())
    graph.output.extend(port(f"y{number}", a) for number, a in enumerate(cases.values()))
    results = Variant("llvm" if way == "folded" else way, precision).load(model).run(feeds)
    wrong = {
        text: actual[~np.isclose(actual, expected, rtol, atol, equal_nan=True)]
        for (text, expected), actual in zip(cases.items(), results.values(), strict=True)
        if not np.allclose(actual, expected, rtol, atol, equal_nan=True)
    }
    assert not wrong
    assert [y.shape for y in results.values()] == [y.shape for y in cases.values()]


def numbers(**values):
    return {name: np.array(value, np.float32) for name, value in values.items()}


@pytest.fixture(autouse=True)
def _quiet():
    with np.errstate(all="ignore"):
        yield


@in_each_way
def test_nan_passes_through_extremes(way):
    x, other = np.meshgrid(SPECIAL, SPECIAL)
    cases = {
        "@ = Relu(x)": np.maximum(x, 0),
        "@ = Clip(x, zero, six)": np.clip(x, 0, 6),
        '@ = Clip(x, "", zero)': np.minimum(x, 0),
        "@ = Clip(x, undefined, six)": x * nan,
        "@ = Max(zero, x)": np.maximum(x, 0),
        "@ = Max(x, other)": np.maximum(x, other),
        "@ = Min(x, other, six)": np.minimum(np.minimum(x, other), 6),
        "@ = HardSigmoid<alpha=0.25>(x)": np.clip(x / 4 + 0.5, 0, 1),
    }
    check(way, cases, {"x": x, "other": other}, numbers(zero=0, six=6, undefined=nan))


@in_each_way
@pytest.mark.parametrize("length", [5, 300, 20_001])
def test_nan_passes_through_reductions(way, length):
    x = np.random.default_rng(0).normal(size=(4, length)).astype(np.float32)
    x[0, 0] = x[1, length // 2] = x[1, -2] = x[2, -1] = nan
    powers = np.exp(x - x.max(1, keepdims=True))
    cases = {
        "@ = ReduceMax(x, rows)": x.max(1, keepdims=True),
        "@ = ReduceMin(x, rows)": x.min(1, keepdims=True),
        "@ = ArgMax<axis=1>(x)": x.argmax(1, keepdims=True),
        "@ = ArgMin<axis=1>(x)": x.argmin(1, keepdims=True),
    }
    check(way, cases, {"x": x}, {"rows": np.array([1])})
    cases = {
        "@ = Softmax(x)": powers / powers.sum(1, keepdims=True),
        "@ = ReduceMax(x, columns)": x.max(0, keepdims=True),
    }
    check(way, cases, {"x": x}, {"columns": np.array([0])}, rtol=1e-4)


@in_each_way
def test_a_maximum_keeps_nan_where_no_sum_follows(way):
    x = np.float32([[1, nan, 3, 4], [1, 2, 3, 4]])
    cases = {"p = ReduceMax(x, rows) d = Sub(x, p) @ = Exp(d)": np.exp(x - x.max(1, keepdims=True))}
    check(way, cases, {"x": x}, {"rows": np.array([1])})


@in_each_way
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_nan_passes_through_layers(way, precision):
    x = np.random.default_rng(0).integers(-9, 9, (1, 8, 11)).astype(np.float32)
    x[0, 2, 4] = x[0, 7, 10] = nan
    active = np.maximum(x.sum(1, keepdims=True).repeat(8, 1), 0)
    cases = {
        "c = Conv(x, w) r = Relu(c) @ = MaxPool<kernel_shape=[3]>(r)": (
            sliding_window_view(active, 3, 2).max(-1)
        ),
        "@ = GlobalMaxPool(x)": x.max(2, keepdims=True),
        "m, @ = MaxPool<kernel_shape=[11]>(x)": (
            x.argmax(2, keepdims=True) + np.arange(0, 88, 11).reshape(1, 8, 1)
        ),
    }
    check(way, cases, {"x": x}, {"w": np.ones((8, 8, 1), np.float32)}, precision)


@in_each_way
def test_arithmetic_is_not_folded(way):
    x, big = SPECIAL, np.float32(3 << 22)
    cases = {
        "@ = Sub(x, x)": x - x,
        "@ = Div(x, x)": np.where(np.isfinite(x) & (x != 0), 1, nan).astype(np.float32),
        "@ = Mul(zero, x)": x * 0,
        "@ = Equal(x, x)": ~np.isnan(x),
        "@ = LessOrEqual(x, x)": ~np.isnan(x),
        "n = Neg(x) @ = Add(x, n)": x - x,
        "m = Mul(x, minus) @ = Add(m, x)": x - x,
        "p = Abs(x) q = Abs(x) @ = Sub(p, q)": x - x,
        "r = Less(x, zero) s = Where(r, zero, big) @ = Mul(x, s)": x * np.where(x < 0, 0, big),
        "t = Add(x, large) @ = Sub(t, x)": x + big - x,
        "a = Add(x, big) @ = Sub(a, big)": x + big - big,
        "b = Add(x, large) @ = Sub(b, large)": x + big - big,
        "c = Mul(x, big) @ = Div(c, big)": x * big / big,
        "e = Less(x, zero) f = Cast<to=1>(e) @ = Mul(x, f)": x * (x < 0),
        "u = Less(x, zero) v = Cast<to=6>(u) w = Cast<to=1>(v) @ = Mul(w, x)": x * (x < 0),
        "g = Abs(x) @ = Less(g, top)": abs(x) < inf,
        "@ = Equal(x, top)": x == inf,
        "h = Neg(top) @ = Greater(x, h)": x > -inf,
        "@ = GreaterOrEqual(x, top)": x >= inf,
        "@ = LessOrEqual(x, top)": x <= inf,
        "@ = Greater(x, top)": x > inf,
    }
    check(
        way,
        cases,
        {"x": x, "large": np.full_like(x, big)},
        numbers(zero=0, big=big, top=inf, minus=-1),
    )


@in_each_way
def test_a_logarithm_does_not_cancel_its_exponential(way):
    x = np.float32([-2, 3, 100])
    cases = {
        "a = Log(x) @ = Exp(a)": np.exp(np.log(x)),
        "b = Exp(x) @ = Log(b)": np.log(np.exp(x)),
        "c = Sqrt(x) @ = Mul(c, c)": np.sqrt(x) ** 2,
    }
    check(way, cases, {"x": x}, rtol=1e-5)


@in_each_way
def test_an_epilogue_is_not_folded_into_its_product(way):
    x, w = np.float32([[0.3, 1.7], [2.5, inf]]), np.float32([[1, 2], [-1, 1]])
    big = np.float32(3 << 22)
    cases = {
        "a = MatMul(x, w) b = Add(a, up) @ = Add(b, down)": x @ w + big - big,
        "c = Gemm<transB=1>(x, w) @ = Mul(c, top)": x @ w.T * inf,
        "@ = MatMul(x, zeros)": (x[..., None] * 0).sum(1).repeat(2, 1),
    }
    constants = numbers(w=w, up=big, down=-big, top=inf, zeros=np.zeros((2, 2)))
    check(way, cases, {"x": x}, constants)


@pytest.mark.parametrize("way", ["vulkan", "llvm"])
@pytest.mark.parametrize(
    ("window", "strides", "dilations"),
    [((3, 3), (2, 2), (1, 1)), ((5, 2), (3, 3), (2, 1)), ((7, 4), (4, 2), (3, 1))],
)
def test_conv_transpose_keeps_nan_in_its_window(way, window, strides, dilations):
    random = np.random.default_rng(0)
    x = random.normal(size=(1, 2, 4, 5)).astype(np.float32)
    w = random.normal(size=(2, 3, *window)).astype(np.float32)
    x[0, 0, 1, 1], x[0, 1, 3, 4] = nan, inf
    reach = (np.array(x.shape[2:]) - 1) * strides + 1
    y = np.zeros((1, 3, *(reach + (np.array(window) - 1) * dilations)), np.float32)
    for tap in np.ndindex(window):
        starts = np.multiply(tap, dilations)
        reached = map(slice, starts, starts + reach, strides)
        y[..., *reached] += (x[:, :, None] * w[..., *tap, None, None]).sum(1)
    node = f"@ = ConvTranspose<strides={list(strides)}, dilations={list(dilations)}>(x, w)"
    check(way, {node: y}, {"x": x}, {"w": w}, atol=1e-5)


def test_antialiasing_keeps_nan_within_its_filter():
    x = np.ones((1, 1, 20), np.float32)
    x[..., 9] = nan
    centres = (np.arange(8) + 0.5) * 2.5 - 0.5
    y = np.where(abs(centres - 9) < 2.5, nan, 1).astype(np.float32).reshape(1, 1, 8)
    node = '@ = Resize<mode="linear", antialias=1>(x, "", "", sizes)'
    check("vulkan", {node: y}, {"x": x}, {"sizes": np.array(y.shape)})


@in_each_way
def test_sines_of_any_angle(way):
    random = np.random.default_rng(0)
    everywhere = random.integers(0, 2**32, 2000, np.uint32).view(np.float32)
    zeros = np.pi / 2 * np.unique(np.geomspace(1, 1e9, 500).round())
    # The last is as near to a multiple of pi / 2 as a float gets.
    edges = [8191.9995, 8192, -8192, 3.4028235e38, inf, -inf, nan, 16367173 * 2.0**72]
    x = np.float32([*everywhere, *random.uniform(-2e4, 2e4, 1000), *zeros, *edges])
    exact = x.astype(np.float64)
    cases = {"@ = Sin(x)": np.float32(np.sin(exact)), "@ = Cos(x)": np.float32(np.cos(exact))}
    check(way, cases, {"x": x}, rtol=1e-6, atol=1e-10)


def test_kernels_tell_the_driver_what_to_keep():
    model = parse("""main(float[8] x, bool[8] keep) => (float[8] y) <float low = {0}> {
        masked = Where(keep, x, low)  y = Sin(masked) }""")
    low = numpy_helper.from_array(np.array(-inf, np.float32), "low")
    model.graph.initializer[0].CopyFrom(low)

    def code(model: onnx.ModelProto, target: str) -> str:
        (kernel,) = pumice.compile(model, target)._handle.plans[0].kernels
        return kernel.disassemble()

    native, portable = code(model, "native"), code(model, "vulkan")
    assert "SignedZeroInfNanPreserve 32" in native
    assert "SignedZeroInfNanPreserve" not in portable
    assert "NoContraction" in portable
    # This is how infinities and NaN are printed.
    assert "p+128" in native
    assert "p+128" not in portable
