"""Fixing and bounding open dimensions with `shapes=`."""

import re
from typing import Any

import numpy as np
import pytest

import pumice
from graphs import parse

MODEL = parse("""
    main(float[batch, sequence, 4] x, float[batch, sequence, 1] mask)
        => (float[batch, sequence, 4] y) { y = Mul(x, mask) }
""")
LENGTH = pumice.Dim("length", max=9)


@pytest.mark.parametrize(
    "shapes",
    [
        {"batch": 2, "sequence": 7},
        {"x": (2, 7, 4), "mask": [2, 7, 1]},
        {"x": (2, 7, 4)},
        {"x": np.array([2, 7, 4]), "batch": np.int64(2)},
    ],
    ids=str,
)
def test_by_dimension_or_by_input(shapes: dict[str, Any]) -> None:
    module = pumice.compile(MODEL, shapes=shapes)
    assert [port.shape for port in module.inputs.values()] == [(2, 7, 4), (2, 7, 1)]
    assert module.outputs["y"].shape == (2, 7, 4)


@pytest.mark.parametrize(
    "shapes", [{"batch": 2, "sequence": LENGTH}, {"x": (2, LENGTH, 4)}], ids=["dimension", "input"]
)
def test_a_dim_in_place_of_a_size(shapes: dict[str, Any]) -> None:
    module = pumice.compile(MODEL, shapes=shapes)
    assert [port.shape for port in module.inputs.values()] == [(2, LENGTH, 4), (2, LENGTH, 1)]
    assert module.outputs["y"].shape == (2, LENGTH, 4)


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ({"batch": 1}, "input 'x' has the open dimension 'sequence'\n  give its size or its bound"),
        ({"batch": 1}, "--shape sequence=128, or --shape sequence=1..512"),
        ({}, "input 'x' has the open dimensions 'batch', 'sequence'"),
        ({"seq": 7}, "no input or dimension 'seq'\n  its inputs: 'x', 'mask'; its open dimensions"),
        ({"x": (2, 7, 5)}, "[batch, sequence, 4] and cannot be [2, 7, 5]\n  keep axis 2 at 4"),
        ({"x": (2, 7)}, "cannot be [2, 7]\n  give 3 dimensions"),
        ({"x": (2, 7, 4), "batch": 3}, "'batch' is also given as 3"),
        ({"x": (2, 7, LENGTH)}, "cannot be [2, 7, length=1..9]\n  keep axis 2 at 4"),
        ({"batch": pumice.Dim("length", max=4), "sequence": LENGTH}, "two ranges: length=1..4 and"),
        ({"batch": -1}, "-1 is no size for 'batch'"),
        ({"batch": (1, 2)}, "(1, 2) is no size for 'batch'"),
        ({"x": (2, 7.5, 4)}, "7.5 is no size for 'x'"),
    ],
)
def test_a_mistake_is_explained(shapes: dict[str, Any], message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=re.escape(message)):
        pumice.compile(MODEL, shapes=shapes)


@pytest.mark.parametrize("dimension", ["?", "-1"])
def test_an_unnamed_dimension_is_fixed_through_its_input(dimension: str) -> None:
    model = parse(f"main(float[{dimension}, 4] x) => (float[?, 4] y) {{ y = Relu(x) }}")
    with pytest.raises(pumice.BadInputError, match="--shape x=1x4"):
        pumice.compile(model)
    assert pumice.compile(model, shapes={"x": (3, 4)}).outputs["y"].shape == (3, 4)


def test_one_name_may_stand_for_different_sizes() -> None:
    model = parse("main(float[any, any] x) => (float[any, any] y) { y = Relu(x) }")
    assert pumice.compile(model, shapes={"x": (3, 4)}).outputs["y"].shape == (3, 4)


def test_an_absurd_size_is_refused() -> None:
    with pytest.raises(pumice.Error, match="'x'"):
        pumice.compile(MODEL, shapes={"batch": 2**40, "sequence": 2**40})
