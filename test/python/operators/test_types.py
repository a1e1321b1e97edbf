"""Element types that ONNX Runtime has few kernels for, against NumPy."""

import ml_dtypes
import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import parse
from matching import Variant, open_device

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def arithmetic(name: str) -> onnx.ModelProto:
    results = ["sum", "product", "quotient", "largest", "mixed"]
    outputs = ", ".join(f"{name}[5, 7] {result}" for result in results)
    return parse(f"""
        main({name}[5, 7] a, {name}[5, 7] b) => ({outputs}, bool[5, 7] below, float[5, 7] real) {{
            sum = Add(a, b)
            product = Mul(a, b)
            quotient = Div(a, b)
            largest = Max(a, b)
            mixed = BitwiseXor(a, b)
            below = Less(a, b)
            real = Cast<to=1>(a)
        }}""")


@pytest.mark.parametrize("way", ["device", "cpu", "folded"])
@pytest.mark.parametrize("name", INTEGERS)
def test_integers_are_exact_over_their_whole_range(name: str, way: str) -> None:
    random, limits = np.random.default_rng(0), np.iinfo(name)
    a, b = random.integers(limits.min, limits.max, (2, 5, 7), name, endpoint=True)
    a[0, :2], b[0, :2] = (limits.min, limits.max), limits.max
    b[1:] = b[1:] >> random.integers(0, limits.bits - 1, (4, 7), name) | 1
    model, feeds = arithmetic(name), {"a": a, "b": b}
    if way == "folded":
        model.graph.initializer.extend(onnx.numpy_helper.from_array(feeds.pop(n), n) for n in "ab")

    # Folded, the cast gives a float weight, which fp16 would round.
    precision = "fp32" if way == "folded" else "fp16"
    actual = Variant("llvm" if way == "cpu" else "android-2022", precision).load(model).run(feeds)
    whole_a, whole_b = a.astype(object), b.astype(object)
    quotient = abs(whole_a) // abs(whole_b) * np.sign(whole_a * whole_b)
    np.testing.assert_allclose(actual.pop("real"), a.astype(np.float32), rtol=2e-7)
    expected = {"sum": a + b, "product": a * b, "quotient": quotient.astype(name)}
    expected |= {"largest": np.maximum(a, b), "mixed": a ^ b, "below": a < b}
    np.testing.assert_equal(actual, expected)


def layer(name: str, dtype: type, weights: np.ndarray) -> onnx.ModelProto:
    model = parse(
        f"""main({name}[3, 9, 24] x) => ({name}[3, 9, 11] y) {{
            product = MatMul(x, w)
            active = Gelu(product)
            turned = Transpose<perm=[0, 2, 1]>(active)
            scores = MatMul(turned, active)
            weights = Softmax(scores)
            y = MatMul(active, weights)
        }}"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(dtype), "w"))
    return model


@pytest.mark.parametrize("precision", [None, "fp32", "fp16"])
@pytest.mark.parametrize("target", ["vulkan", "native", "llvm"])
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16], ids=["float16", "bfloat16"])
def test_a_narrow_model_keeps_its_type(dtype: type, target: str, precision: str | None) -> None:
    random = np.random.default_rng(0)
    x, w = random.normal(0, 1, (3, 9, 24)).astype(dtype), random.normal(0, 0.1, (24, 11))
    module = pumice.compile(layer(np.dtype(dtype).name, dtype, w), target, precision=precision)
    y = open_device("llvm" if target == "llvm" else "vulkan").load(module).run({"x": x})["y"]
    exact = layer("float", np.float32, w.astype(dtype))
    expected = oracle.reference(exact, {"x": x.astype(np.float32)})["y"]
    assert y.dtype == dtype
    assert oracle.mismatch(y.astype(np.float32), expected) <= oracle.TOLERANCE["fp16"]


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
@pytest.mark.parametrize(("dtype", "code"), [(np.float16, 10), (ml_dtypes.bfloat16, 16)])
def test_a_cast_rounds_to_the_nearest_even(dtype: type, code: int, target: str) -> None:
    ties = [1 + n * step for step in (2.0**-11, 2.0**-8) for n in (1, 3, 5)]
    x = np.array([*ties, -0.1, 65519, 65520, 3.4e38, np.inf, np.nan], np.float32)
    name = np.dtype(dtype).name
    model = parse(f"main(float[12] x) => ({name}[12] y) {{ y = Cast<to={code}>(x) }}")
    y = open_device(target).load(pumice.compile(model, target)).run({"x": x})["y"]
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(y.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
@pytest.mark.parametrize("name", ["int64", "uint64"])
def test_a_long_integer_is_rounded_to_a_float_only_once(name: str, target: str) -> None:
    # These lie at and beside the ties, where a second rounding goes the wrong way.
    ties = [(2**24 + odd) << shift for odd in (1, 3) for shift in range(39)]
    x = np.array([tie + step for tie in ties for step in (-1, 0, 1)] + [0, 2**63 - 1], name)
    x = np.concatenate([x, -x])
    model = parse(f"main({name}[{x.size}] x) => (float[{x.size}] y) {{ y = Cast<to=1>(x) }}")
    y = open_device(target).load(pumice.compile(model, target)).run({"x": x})["y"]
    np.testing.assert_array_equal(y, x.astype(np.float32))


def test_constants_convert_to_fp16_and_back_as_in_numpy() -> None:
    # Each finite f16, the tie beyond it, and the floats on either side of both.
    halves = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (halves + np.append(halves[1:], np.float32(2**16))) / 2
    x = np.concatenate([halves, ties, np.array([1e30, np.inf, np.nan], np.float32)])
    x = np.concatenate([x, np.nextafter(x, np.inf), np.nextafter(x, 0)])
    x = np.concatenate([x, -x])
    model = parse(f"main() => (float[{x.size}] y) {{ h = Cast<to=10>(x)  y = Cast<to=1>(h) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(x, "x"))
    y = open_device("llvm").load(pumice.compile(model, "llvm")).run({})["y"]
    with np.errstate(over="ignore", invalid="ignore"):
        expected = x.astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(y, expected)
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(expected[y == 0]))
