"""Functions of one element over their whole range, and arithmetic that must be exact.

These are judged element by element against NumPy in float64, because a norm over all elements would
hide the small ones.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray
from onnx import helper

from graphs import parse
from matching import Variant

Array = NDArray[Any]

in_fp32 = pytest.mark.parametrize("variant", [Variant("vulkan"), Variant("llvm")], ids=str)


def run(variant: Variant, nodes: str, result: Any, opset: int = 26, **feeds: Array) -> Array:
    """The nodes compute `y`, which has the shape of the first input."""
    model = parse(f"main() => () {{ {nodes} }}", opset)

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, shape)

    model.graph.input.extend(port(name, x.dtype, x.shape) for name, x in feeds.items())
    model.graph.output.append(port("y", result, next(iter(feeds.values())).shape))
    return variant.load(model).run(feeds)["y"]


def softplus(x: Array) -> Array:
    return np.logaddexp(0, x)


def elu(x: Array) -> Array:
    return np.where(x < 0, np.expm1(x), x)


# Each has the largest magnitude that it is tried on.
FUNCTIONS: dict[str, tuple[Callable[[Array], Array], float]] = {
    "Acos": (np.arccos, 2),
    "Acosh": (np.arccosh, 1e38),
    "Asin": (np.arcsin, 2),
    "Asinh": (np.arcsinh, 1e38),
    "Atan": (np.arctan, 1e38),
    "Atanh": (np.arctanh, 2),
    "Cosh": (np.cosh, 89),
    "Sinh": (np.sinh, 89),
    "Tan": (np.tan, 20),
    "Elu": (elu, 1e38),
    "Celu": (elu, 1e38),
    "Selu": (lambda x: 1.050701 * np.where(x < 0, 1.673263, 1) * elu(x), 1e37),
    "Softplus": (softplus, 1e38),
    "Softsign": (lambda x: x / (1 + abs(x)), 1e37),
    "Mish": (lambda x: x * np.tanh(softplus(x)), 1e38),
    "Swish": (lambda x: x / (1 + np.exp(-x)), 1e38),
}


@in_fp32
@pytest.mark.parametrize("name", FUNCTIONS)
def test_accurate_near_zero_and_far_from_it(name: str, variant: Variant) -> None:
    function, limit = FUNCTIONS[name]
    near_one = np.geomspace(1e-7, 1, 200)
    sizes = [np.geomspace(1e-20, limit, 2000), np.linspace(0, 2, 401), 1 - near_one, 1 + near_one]
    x = np.concatenate([*sizes, *(-size for size in sizes), [np.nan]]).astype(np.float32)
    with np.errstate(all="ignore"):
        expected = function(x.astype(np.float64))
    got = run(variant, f"y = {name}(x)", np.float32, x=x)
    np.testing.assert_allclose(got, expected, rtol=2e-5, atol=1e-30)


@in_fp32
def test_the_remainder_of_floats_is_exact(variant: Variant) -> None:
    random = np.random.default_rng(0)
    special = [0, 0.1, -0.1, 3, -6, 1e30, np.inf, -np.inf, np.nan]
    pairs = np.stack(np.meshgrid(special, special)).reshape(2, -1)
    spread = random.normal(size=(2, 4000)) * 10.0 ** random.uniform(-20, 37, (2, 4000))
    a, b = np.concatenate([pairs, spread, random.integers(-99, 99, (2, 999))], 1).astype(np.float32)
    with np.errstate(invalid="ignore"):
        expected = np.fmod(a, b)
    np.testing.assert_array_equal(run(variant, "y = Mod<fmod=1>(a, b)", "f4", a=a, b=b), expected)


@in_fp32
def test_powers_of_integers_are_exact(variant: Variant) -> None:
    cases = [(3, 39), (-7, 21), (2, 62), (10, 18), (0, 0), (0, 64), (-1, 2**40 + 1), (1, 2**40)]
    reciprocals = {(2, -1): 0, (1, -5): 1, (-1, -3): -1, (-1, -4): 1}
    a, b = np.array([*cases, *reciprocals], np.int64).T.copy()
    expected = [base**exponent for base, exponent in cases] + list(reciprocals.values())
    assert run(variant, "y = Pow(a, b)", np.int64, a=a, b=b).tolist() == expected


@in_fp32
def test_powers_that_a_float_can_hold_are_exact(variant: Variant) -> None:
    cases = [(10, k) for k in range(11)] + [(2, k) for k in range(-126, 128)]
    cases += [(b, k) for b in [*range(-40, 0), *range(3, 300)] for k in range(16) if b**k < 2**24]
    cases += [(n**2, k) for n in range(1, 250) for k in (0.5, 1.5)] + [(0.25, -2.5), (6561, 0.125)]
    cases = [(base, exponent) for base, exponent in cases if base**exponent > -(2**24)]
    a, b = np.float32(cases).T.copy()
    expected = [base**exponent for base, exponent in cases]
    np.testing.assert_array_equal(run(variant, "y = Pow(a, b)", "f4", a=a, b=b), expected)


@in_fp32
def test_other_powers_are_within_one_last_place(variant: Variant) -> None:
    random = np.random.default_rng(0)
    near_one = 1 + random.normal(size=2000) * 10 ** random.uniform(-6, -1, 2000)
    a = np.float32([*10 ** random.uniform(-37, 38, 2000), *random.uniform(0, 9, 2000), *near_one])
    a = a[a != 1]
    b = np.float32(random.uniform(-20, 20, a.shape) / np.log2(a))
    expected = np.float32(a.astype(np.float64) ** b)
    np.testing.assert_array_max_ulp(run(variant, "y = Pow(a, b)", "f4", a=a, b=b), expected, 1)


@in_fp32
def test_powers_of_special_values(variant: Variant) -> None:
    special = [0, -0.0, 1, -1, 0.25, -0.25, 4, -4, 3, -3, 0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
    a, b = np.float32(np.meshgrid(special, special)).reshape(2, -1)
    with np.errstate(all="ignore"):
        expected = np.float32(a.astype(np.float64) ** b)
    got = run(variant, "y = Pow(a, b)", "f4", a=a, b=b)
    np.testing.assert_allclose(got, expected, rtol=2e-7)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(expected[numbers]))


@in_fp32
def test_a_large_integer_exponent_keeps_its_parity(variant: Variant) -> None:
    a = np.float32([-1, -1, -1, -2, -0.5, -0.0, 1, -3])
    b = np.int64([2**24 + 1, 2**24 + 2, -(2**40) - 1, 2**31 + 1, 2**31 + 1, -1, 2**24 + 1, 3])
    got = run(variant, "y = Pow(a, b)", "f4", a=a, b=b)
    assert got.tobytes() == np.float32([-1, 1, -1, -np.inf, -0.0, -np.inf, 1, -27]).tobytes()


@in_fp32
def test_a_constant_exponent_of_one_half_is_no_plain_root(variant: Variant) -> None:
    a = np.float32([-np.inf, -0.0, 9, np.inf, -4])
    got = run(variant, "half = Constant<value_float=0.5>() y = Pow(a, half)", "f4", a=a)
    assert got[:4].tobytes() == np.float32([np.inf, 0, 3, np.inf]).tobytes()
    assert np.isnan(got[4])


@in_fp32
@pytest.mark.parametrize(("name", "rounding"), [("Floor", np.floor), ("Ceil", np.ceil)])
def test_rounding_starts_from_the_nearest_float(name: str, rounding: Any, variant: Variant) -> None:
    """Each result is whole, or a last place from it. A GPU's own instructions often miss that."""
    whole, b = np.float32(np.meshgrid(range(-60, 60), [*range(1, 200), 0.1, 255, 0, np.inf]))
    nudges = np.random.default_rng(0).integers(-1, 2, b.shape) * 2.0**-23
    with np.errstate(all="ignore"):
        a = np.float32(np.where(np.isfinite(b) & (b != 0), b, 1) * whole * (1 + nudges))
        cases = {
            "r = Div(a, b)": a / b,
            "s = Mul(a, a)  r = Sqrt(s)": np.sqrt(a * a),
            "k = Constant<value_float=7.0>()  r = Div(a, k)": a / np.float32(7),
        }
    for nodes, real in cases.items():
        got = run(variant, f"{nodes}  y = {name}(r)", "f4", a=a, b=b)
        np.testing.assert_array_equal(got, rounding(real), nodes)


@in_fp32
def test_logarithmic_buckets(variant: Variant) -> None:
    """As for T5's relative positions, where powers of the base lie on the edges of buckets."""
    x, base = np.float32(np.meshgrid(range(1, 1100), [2, 3, 4, 10, 16]))
    top, bottom = np.float32(np.log([x, base], dtype=np.float64))
    nodes = "a = Log(x)  b = Log(base)  q = Div(a, b)  y = Cast<to=6>(q)"
    got = run(variant, nodes, np.int32, x=x, base=base)
    np.testing.assert_array_equal(got, np.int32(top / bottom))


@in_fp32
@pytest.mark.parametrize("dtype", [np.int8, np.uint16])
def test_quantization_rounds_as_a_correct_division_does(dtype: Any, variant: Variant) -> None:
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    scale = (10 ** random.uniform(-6, 3, 5000)).astype(np.float32)
    ties = (random.integers(limits.min - 3, limits.max + 3, scale.shape) + 0.5) * scale
    neighbours = random.integers(-2, 3, scale.shape, np.int32)
    x = (ties.astype(np.float32).view(np.int32) + neighbours).view(np.float32)
    x[:4] = [0, -0.0, np.inf, -3e38]
    with np.errstate(over="ignore"):
        expected = np.clip(np.rint(x / scale), limits.min, limits.max)
    nodes = "y = QuantizeLinear<axis=0>(x, scale, zero)"
    got = run(variant, nodes, dtype, x=x, scale=scale, zero=np.zeros(scale.shape, dtype))
    np.testing.assert_array_equal(got, expected)
