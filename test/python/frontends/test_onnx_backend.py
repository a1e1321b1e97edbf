"""`pumice.onnx_backend`: its calls, and which inputs it compiles into a model."""

import re
from contextlib import nullcontext
from typing import Any

import numpy as np
import onnx
import pytest

import pumice
from graphs import Graph, parse
from matching import assert_match
from pumice import onnx_backend
from pumice._frontends.onnx import backend

PAD = parse("""
    main(float[n] x, int64[1] before, float fill) => (float[m] y) <int64[1] after = {1}> {
        pads = Concat<axis=0>(before, after)
        y = Pad(x, pads, fill)
    }
""")


@pytest.fixture
def modules(monkeypatch: pytest.MonkeyPatch) -> list[pumice.Module]:
    """All that the back end compiles."""
    compiled = []

    def record(*arguments: Any, **options: Any) -> pumice.Module:
        compiled.append(pumice.compile(*arguments, **options))
        return compiled[-1]

    monkeypatch.setattr(backend, "compile", record)
    return compiled


def pad(prepared: Any, x: list[float], before: int, fill: float) -> list[float]:
    return prepared.run([np.float32(x), np.int64([before]), np.float32(fill)])["y"].tolist()


def test_inputs_come_in_order_or_by_name(classifier: Graph, modules: list[pumice.Module]) -> None:
    prepared = onnx_backend.prepare(classifier.model, "CPU", precision="fp16")
    assert len(modules) == 1
    for inputs in [classifier.feeds, list(classifier.feeds.values())]:
        outputs = prepared.run(inputs)
        assert_match(
            {"scores": outputs[0], "features": outputs["features"]}, classifier.expected, "fp16"
        )
    assert len(modules) == 1


def test_it_compiles_again_for_shapes_but_not_for_data(modules: list[pumice.Module]) -> None:
    prepared = onnx_backend.prepare(PAD)
    assert pad(prepared, [1, 2], 1, 9) == [9, 1, 2, 9]
    assert pad(prepared, [3, 4], 1, 7) == [7, 3, 4, 7]
    assert len(modules) == 1
    assert pad(prepared, [3, 4], 0, 7) == [3, 4, 7]
    assert pad(prepared, [5], 1, 7) == [7, 5, 7]
    assert pad(prepared, [1, 2], 1, 8) == [8, 1, 2, 8]
    assert [list(module.inputs) for module in modules] == [["x", "fill"]] * 3


def test_shapes_are_followed_through_functions_but_not_through_shape(
    modules: list[pumice.Module],
) -> None:
    model = parse("""
        main(float[6] x, int64[1] rows, int64[2] like) => (float[a, b] y) {
            columns = Shape(like)
            y = custom.Fold(x, rows, columns)
        }
        <domain: "custom", opset_import: ["": 20]>
        Fold(v, r, c) => (m) { shape = Concat<axis=0>(r, c)  m = Reshape(v, shape) }
    """)
    (y,) = onnx_backend.run_model(model, [np.zeros(6, np.float32), np.int64([3]), np.int64([8, 9])])
    assert y.shape == (3, 2)
    assert list(modules[0].inputs) == ["x", "like"]


def test_run_node() -> None:
    x = np.float32([[1, 2], [3, 4]])
    (product,) = onnx_backend.run_node(onnx.helper.make_node("Mul", ["x", "x"], ["y"]), [x, x])
    assert product.tolist() == [[1, 4], [9, 16]]
    node = onnx.helper.make_node("ReduceSum", ["x"], ["y"], axes=[0], keepdims=0)
    assert onnx_backend.run_node(node, x, opset_version=11).y.tolist() == [4, 6]
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onnx_backend.run_node(node, [x, np.float32(2)]).y.tolist() == [[1, 2], [2, 2]]


def test_devices() -> None:
    supported = {name: onnx_backend.supports_device(name) for name in ["CPU", "vulkan", "CUDA"]}
    assert supported == {"CPU": True, "vulkan": True, "CUDA": False}


def test_a_model_is_compatible_if_its_operators_are_supported() -> None:
    unknown = parse("main(float[2] x) => (float[2] y) { y = custom.Twiddle(x) }")
    assert onnx_backend.is_compatible(PAD, "CPU")
    assert not onnx_backend.is_compatible(PAD, "CUDA")
    assert not onnx_backend.is_compatible(unknown)


@pytest.mark.parametrize("size", ["2", "n"])
@pytest.mark.parametrize(
    ("element", "node", "options", "expected"),
    [
        ("double", "Relu(x)", {}, False),
        ("double", "Relu(x)", {"precision": "fp32"}, True),
        ("string", "Identity(x)", {}, False),
        ("float", "com.microsoft.Gelu<novel=1>(x)", {}, False),
        ("float", "custom.Twiddle(x)", {"outputs": ["same"]}, True),
    ],
)
def test_compatibility_agrees_with_compile(
    size: str, element: str, node: str, options: dict[str, object], expected: bool
) -> None:
    model = parse(f"main({element}[{size}] x) => (y) {{ same = Identity(x)  y = {node} }}")
    assert onnx_backend.is_compatible(model, **options) == expected
    with nullcontext() if expected else pytest.raises(pumice.UnsupportedError):
        pumice.compile(model, shapes={"x": (2,)}, **options)


def test_a_model_that_rejects_the_trial_sizes_is_judged_by_its_operators() -> None:
    text = "main(float[n] x) => (y) <int64[2] s = {3, 5}> { r = Reshape(x, s)  y = %s(r) }"
    assert onnx_backend.is_compatible(parse(text % "Relu"))
    assert not onnx_backend.is_compatible(parse(text % "custom.Twiddle"))


def test_values_outputs_and_an_input_without_a_rank() -> None:
    model = parse("main(float[] x, float k, float z) => (y) { p = Mul(x, k)  y = Add(p, z) }")
    prepared = onnx_backend.prepare(model, values={"k": 3}, outputs=["p"])
    assert prepared.run([np.float32([[1, 2]]), np.float32(9)]).p.tolist() == [[3, 6]]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.float32([1])], "takes 3 inputs, not 1\n  give 'x', 'before', 'fill'"),
        ({"image": np.float32([1])}, "cannot take 'image'"),
        (
            [np.float32([1]), np.float32([1]), np.float32(0)],
            "'before' has elements of type float32",
        ),
    ],
)
def test_wrong_inputs_are_explained(inputs: Any, message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=re.escape(message)):
        onnx_backend.run_model(PAD, inputs)
