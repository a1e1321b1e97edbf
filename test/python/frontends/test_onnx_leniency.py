"""Files that break the standard's rules as tools do, and that ONNX Runtime runs all the same."""

import random
from collections.abc import Callable

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import oracle
import pumice
from graphs import parse
from matching import Variant, assert_match

FEEDS = {"x": np.float32([[-3, 1, 2]]), "c": np.array(True)}


def make_model() -> onnx.ModelProto:
    """Only the branch reads `late`, so no input of the If says that it must come first."""
    return parse("""
        main(float[1,3] x, bool c) => (float[1,3] y) <float[3] w = {1, 2, 3}> {
            sum = Add(x, w)
            soft = com.microsoft.Gelu(sum)
            late = custom.Twice(soft)
            y = If(c) <
                then_branch = yes() => (float[1,3] t) { a = Neg(late)  b = Exp(a)  t = Sub(b, x) },
                else_branch = no() => (float[1,3] e) { e = Identity(x) }
            >
        }
        <domain: "custom", opset_import: ["": 20]>
        Twice(p) => (r) { q = Abs(p)  s = Sqrt(q)  r = Add(s, q) }
    """)


def check(model: onnx.ModelProto, **options: object) -> None:
    original = model.SerializeToString()
    actual = Variant("llvm").load(model, **options).run(FEEDS)
    assert_match(actual, oracle.reference(make_model(), FEEDS))
    assert model.SerializeToString() == original


@pytest.mark.parametrize("seed", range(4))
def test_nodes_in_any_order(seed: int) -> None:
    model = make_model()
    for body in [model.graph.node[-1].attribute[0].g, model.functions[0], model.graph]:
        nodes = random.Random(seed).sample(list(body.node), len(body.node))
        body.ClearField("node")
        body.node.extend(nodes)
    check(model)


def repeat_initializer(model: onnx.ModelProto) -> None:
    model.graph.initializer.insert(0, numpy_helper.from_array(np.float32([7, 7, 7]), "w"))


def spell_out_domain(model: onnx.ModelProto) -> None:
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"


CHANGES: dict[str, Callable[[onnx.ModelProto], object]] = {
    "output-without-type": lambda m: m.graph.output[0].ClearField("type"),
    "output-without-rank": lambda m: m.graph.output[0].type.tensor_type.ClearField("shape"),
    "initializer-listed-without-type": lambda m: m.graph.input.add(name="w"),
    "ir-version-3": lambda m: setattr(m, "ir_version", 3),
    "future-ir-version": lambda m: setattr(m, "ir_version", onnx.IR_VERSION + 1),
    "graph-without-name": lambda m: m.graph.ClearField("name"),
    "branch-without-name": lambda m: m.graph.node[-1].attribute[0].g.ClearField("name"),
    "domain-not-imported": lambda m: m.opset_import.pop(1),
    "domain-spelled-out": spell_out_domain,
    "repeated-initializer": repeat_initializer,
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_tools_leave_behind(change: str) -> None:
    model = make_model()
    CHANGES[change](model)
    check(model)


def test_an_input_without_a_rank_needs_its_shape() -> None:
    model = make_model()
    model.graph.input[0].type.tensor_type.ClearField("shape")
    check(model, shapes={"x": (pumice.Dim("rows", max=4), 3)})
    with pytest.raises(pumice.BadInputError, match=r"'x' declares no shape.*\n.*--shape x="):
        pumice.compile(model)


@pytest.mark.parametrize(
    ("text", "opset"),
    [
        ("main(x) => (y) { y = Relu(x) }", 20),
        ("main(float x) => (y) { y = Add(x, nowhere) }", 20),
        ("main(float x) => (y) { y = Relu(x)  y = Neg(x) }", 20),
        ("main(float[1] x) => (y) { y = Resize(x, x) }", 9),
    ],
)
def test_what_has_no_meaning_is_still_refused(text: str, opset: int) -> None:
    with pytest.raises(pumice.BadInputError, match="not valid ONNX"):
        pumice.compile(parse(text, opset))


def test_a_model_must_name_an_operator_set() -> None:
    model = parse("main(float x) => (y) { y = Relu(x) }")
    model.ClearField("opset_import")
    with pytest.raises(pumice.BadInputError, match="not valid ONNX"):
        pumice.compile(model)
