"""The comparison that the other tests rely on notices what it should."""

import numpy as np
import pytest

import oracle
from matching import assert_match

EXACT = np.random.default_rng(0).normal(size=(4, 500, 500))


@pytest.mark.parametrize(
    ("dtype", "precision", "error"),
    [(np.float16, "fp32", 0.1), (np.float32, "fp16", 0.1), (np.float32, "fp32", 1e-3)],
)
def test_one_wrong_element_in_a_million_fails(dtype: type, precision: str, error: float) -> None:
    expected = EXACT.astype(dtype)
    expected[2, 30, 400] = 0.5
    actual = expected.copy()
    actual[2, 30, 400] += error
    tolerance = oracle.TOLERANCE["fp16" if dtype == np.float16 else precision]
    assert oracle.relative_error(actual, expected) < tolerance / 50
    assert oracle.mismatch(actual, expected) > tolerance
    with pytest.raises(AssertionError, match=r"y is wrong in 1 of 1000000 .* at \[2, 30, 400\]"):
        assert_match({"y": actual}, {"y": expected}, precision)


@pytest.mark.parametrize("wrong", [np.nan, np.inf])
def test_one_element_that_is_not_finite_fails(wrong: float) -> None:
    actual = EXACT.copy()
    actual[3, 2, 1] = wrong
    with pytest.raises(AssertionError, match=r"at \[3, 2, 1\]"):
        assert_match({"y": actual}, {"y": EXACT}, "fp16")


def test_a_small_error_in_every_element_fails() -> None:
    actual = EXACT * 1.02
    assert oracle.element_errors(actual, EXACT).max() < oracle.ELEMENT_FACTOR * 0.01
    with pytest.raises(AssertionError):
        assert_match({"y": actual}, {"y": EXACT}, "fp16")


def test_rounding_passes_in_huge_elements_and_in_sums_that_cancel() -> None:
    terms = EXACT.copy()
    terms[0, 0, 0] = 1000.2
    rounded = terms.astype(np.float16).astype(np.float64)
    assert_match({"y": rounded.sum(0)}, {"y": terms.sum(0)}, "fp16")
