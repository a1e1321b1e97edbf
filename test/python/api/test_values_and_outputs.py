"""The options that choose a model's ports: `values=`, `outputs=`, and `shapes=` for a weight."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import pumice
from graphs import parse
from matching import Variant

X = np.float32([[1, 2, 3], [4, 5, 6]])


def make_model() -> onnx.ModelProto:
    return parse("""
        main(float[n,3] x, int64[2] size, float[1] gain = {2}) => (y) <float[3] w = {1, 0, -1}> {
            [shift] shifted = Add(x, w)
            scaled = Mul(shifted, gain)
            y = Reshape(scaled, size)
        }
    """)


def run(model: onnx.ModelProto, feeds: dict[str, Any], **options: Any) -> dict[str, Any]:
    return {name: y.tolist() for name, y in Variant().load(model, **options).run(feeds).items()}


def test_values_fix_inputs_and_override_initializers() -> None:
    model = make_model()
    values = {"size": [1, -1], "gain": 10, "w": np.float64([0, 0, 0.5])}
    assert list(pumice.compile(model, shapes={"n": 2}, values=values).inputs) == ["x"]
    assert run(model, {"x": X}, shapes={"n": 2}, values=values) == {"y": [[10, 20, 35, 40, 50, 65]]}
    assert model == make_model()


def test_a_value_settles_a_named_dimension() -> None:
    model = parse("main(float[n,3] x, float[n,1] k) => (y) { y = Mul(x, k) }")
    assert run(model, {"x": X}, values={"k": [[1], [-1]]}) == {"y": [[1, 2, 3], [-4, -5, -6]]}


def test_a_value_overrides_a_large_initializer() -> None:
    model = parse("main(int64 i) => (y) { y = Gather(table, i) }")
    model.graph.initializer.append(numpy_helper.from_array(np.zeros(5000, np.float32), "table"))
    assert run(model, {"i": np.int64(4321)}, values={"table": np.arange(5000)}) == {"y": 4321}


def test_a_listed_initializer_becomes_an_input_if_it_has_a_shape() -> None:
    options = {"shapes": {"n": 2, "gain": (1,)}, "values": {"size": [6, 1]}}
    outputs = run(make_model(), {"x": X, "gain": np.float32([-1])}, **options)
    assert outputs == {"y": [[-2], [-2], [-2], [-5], [-5], [-5]]}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"gains": 1}, "no such input or initializer\n.*'x', 'size'"),
        ({"size": [1.5, 4]}, "'size' does not fit its type\n.*int64"),
        ({"gain": 1e300}, "'gain' does not fit its type"),
        ({"gain": "loud"}, "'gain' does not fit its type"),
        ({"size": [6]}, r"'size' is declared as \[2\] and cannot be \[1\]"),
        ({"w": [1, 2]}, r"shape \[2\]\n.*\[3\]"),
        ([1, 2], "give a dict"),
    ],
)
def test_bad_values(values: Any, message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(make_model(), shapes={"n": 2}, values=values)


def test_outputs_come_in_the_order_given_and_drop_the_rest() -> None:
    """`size` would be refused, because it decides a shape."""
    shapes = {"n": 2, "size": (2,)}
    outputs = run(make_model(), {"x": X}, shapes=shapes, outputs=["scaled", "w", "shifted", "x"])
    assert list(outputs.items()) == [
        ("scaled", [[4, 4, 4], [10, 10, 10]]),
        ("w", [1, 0, -1]),
        ("shifted", [[2, 2, 2], [5, 5, 5]]),
        ("x", X.tolist()),
    ]


def test_what_is_dropped_need_not_be_supported() -> None:
    model = parse("""
        main(float[2,3] x, bool c, string[n] words, seq(float) list) => (y) {
            outer = Neg(x)
            inner = If(c) <
                then_branch = yes() => (t) { t = Abs(outer) },
                else_branch = no() => (e) { e = Identity(outer) }
            >
            y = custom.Label(inner, words, list)
        }
    """)
    assert run(model, {"x": X, "c": np.array(False)}, outputs="inner") == {"inner": (-X).tolist()}


def test_outputs_keep_the_state() -> None:
    model = parse("""
        main(float[1] x, float[1] past) => (y, present) {
            present = Add(past, x)  twice = Add(past, past)  y = custom.Tail(twice)
        }
    """)
    for state in "auto", {"past": "present"}:
        loaded = Variant().load(model, state=state, outputs=["twice"])
        runs = [loaded.run({"x": np.float32([1])}) for _ in range(3)]
        assert [{name: y.item() for name, y in each.items()} for each in runs] == [
            {"twice": 0},
            {"twice": 2},
            {"twice": 4},
        ]


def test_outputs_keep_the_assertions_about_the_inputs_that_are_left() -> None:
    model = parse("""
        main(float x, float other) => (y) <float zero = {0}> {
            root = Sqrt(x)  y = Add(root, other)  a = Less(zero, x)  b = Less(zero, other)
        }
    """)
    model.graph.node.extend(
        helper.make_node("Assert", [name], [], domain="pumice", message=f"not {name}")
        for name in "ab"
    )
    assert run(model, {"x": np.float32(4)}, outputs=["root"]) == {"root": 2}
    with pytest.raises(pumice.BadInputError, match="not a"):
        run(model, {"x": np.float32(-4)}, outputs=["root"])


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (["shift"], "no such tensor\n  give a name such as 'shifted'$"),
        (["y", "y"], "'y' twice"),
        ([], "is empty"),
        ([0], "names 0"),
    ],
)
def test_bad_outputs(outputs: Any, message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(make_model(), shapes={"n": 2}, outputs=outputs)


def test_verify_takes_both_options() -> None:
    options = {"shapes": {"n": 2}, "values": {"gain": 3}, "outputs": ["scaled"]}
    result = pumice.verify(make_model(), repeats=1, **options)
    assert result
    assert "scaled" in str(result)


def test_tune_takes_both_options(tmp_path: Path) -> None:
    model = parse("main(float[8,8] x, float[8,8] w) => (y) { p = MatMul(x, w)  y = custom.No(p) }")
    options = {"values": {"w": np.arange(64).reshape(8, 8)}, "outputs": ["p"]}
    report = pumice.tune(model, tuning=tmp_path / "m.tuning", budget_s=0.5, **options)
    assert "ms" in str(report)


def test_each_entry_point_has_its_own() -> None:
    entries = {
        "head": pumice.Entry(make_model(), outputs=["shifted"]),
        "whole": pumice.Entry(make_model(), values={"size": [1, 6]}),
    }
    loaded = Variant().load(entries, shapes={"n": 2})
    assert loaded.run({"x": X}, entry="head")["shifted"].tolist() == [[2, 2, 2], [5, 5, 5]]
    assert loaded.run({"x": X}, entry="whole")["y"].tolist() == [[4, 4, 4, 10, 10, 10]]
