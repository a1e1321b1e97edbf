"""Reading ONNX: where weights lie, functions, and what is refused."""

import gc
from pathlib import Path

import numpy as np
import onnx
import pytest

import oracle
import pumice
from graphs import Graph, normal, parse, weight
from matching import Variant, assert_match, for_each


def save_with_external_data(model: onnx.ModelProto, path: Path) -> None:
    path.parent.mkdir(exist_ok=True)
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)


def test_external_data_is_found_beside_the_model(tmp_path: Path, classifier: Graph) -> None:
    save_with_external_data(classifier.model, tmp_path / "model.onnx")
    outputs = Variant().load(tmp_path / "model.onnx").run(classifier.feeds)
    assert_match(outputs, classifier.expected)


def test_external_data_may_be_unaligned(tmp_path: Path) -> None:
    model = parse("main(float[2] x) => (float[2] y) { a = Where(c, x, w)  y = Add(a, w) }")
    weights = {"c": np.array([True]), "w": np.array([1, 2], np.float32)}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(a, n) for n, a in weights.items())
    save_with_external_data(model, tmp_path / "model.onnx")
    outputs = Variant().load(tmp_path / "model.onnx").run({"x": np.array([10, 20], np.float32)})
    assert outputs["y"].tolist() == [11, 22]


def test_missing_external_data(tmp_path: Path, classifier: Graph) -> None:
    save_with_external_data(classifier.model, tmp_path / "model.onnx")
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(pumice.BadInputError, match=r"weights\.bin"):
        pumice.compile(tmp_path / "model.onnx")


def test_truncated_external_data(tmp_path: Path, classifier: Graph) -> None:
    save_with_external_data(classifier.model, tmp_path / "model.onnx")
    (tmp_path / "weights.bin").write_bytes(bytes(16))
    with pytest.raises(pumice.BadInputError, match="tensor 'w'"):
        pumice.compile(tmp_path / "model.onnx")


def test_external_data_outside_the_models_folder(tmp_path: Path, classifier: Graph) -> None:
    save_with_external_data(classifier.model, tmp_path / "model.onnx")
    model = onnx.load(tmp_path / "model.onnx", load_external_data=False)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = "../weights.bin"
    inner = tmp_path / "inner" / "model.onnx"
    inner.parent.mkdir()
    inner.write_bytes(model.SerializeToString())
    with pytest.raises(pumice.BadInputError, match="outside"):
        pumice.compile(inner)


def test_a_module_outlives_its_model(classifier: Graph, device: pumice.Device) -> None:
    for target, runner in [("vulkan", device), ("llvm", pumice.device("llvm"))]:
        module = pumice.compile(classifier.model, target)
        gc.collect()
        assert_match(runner.load(module).run(classifier.feeds), classifier.expected)


def test_an_initializer_listed_as_an_input_is_a_weight() -> None:
    model = parse("main(float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }")
    assert list(pumice.compile(model).inputs) == ["x"]


def test_local_functions_are_inlined() -> None:
    model = parse("""
        main(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = custom.Outer(x, w) }
        <domain: "custom", opset_import: ["": 20, "custom": 1]>
        Outer(a, b) => (c) { s = Add(a, b)  c = custom.Inner<slope=0.5>(s) }
        <domain: "custom", opset_import: ["": 20]>
        Inner<slope>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
    """)
    original = model.SerializeToString()
    feeds = {"x": np.array([-5, 0, 5], np.float32)}
    assert_match(Variant().load(model).run(feeds), oracle.reference(model, feeds))
    assert model.SerializeToString() == original


@for_each(
    {
        "default-attributes": Graph("a = Elu(x)  b = Selu(x)  c = Softsign(x)", x=normal(3, 5)),
        "nested": Graph("y = Celu<alpha=2.0>(x)", x=normal(3, 5)),
        "by-type": Graph("y = RMSNormalization(x, s)", opset=23, x=normal(3, 5), s=weight(5)),
        "group-norm": Graph(
            "y = GroupNormalization<num_groups=2>(x, s, b)",
            opset=21,
            x=normal(2, 6, 3, 5),
            s=weight(6),
            b=weight(6),
        ),
    }
)
def test_standard_functions_are_expanded(graph: Graph) -> None:
    Variant().check(graph)


def test_every_unsupported_operator_is_listed_at_once() -> None:
    model = parse("""
        main(float[2,2] x, bool c) => (float y) {
            r = Relu(x)
            [mystery] m = custom.Mystery(r)
            [choice] i = If(c) <
                then_branch = yes() => (float[2,2] t) { t = Neg(m) },
                else_branch = no() => (float[2,2] e) { e = Abs(m) }
            >
            [determinant] y = Det(i)
        }
    """)
    with pytest.raises(pumice.UnsupportedError) as raised:
        pumice.compile(model)
    message = str(raised.value)
    for word in ["custom.Mystery", "mystery", "If", "choice", "Det", "determinant"]:
        assert word in message
    assert "Relu" not in message


def test_a_function_with_an_unsupported_body_is_reported_by_its_own_name() -> None:
    model = parse(
        "main(float[2,3] x, int64[2] c) => (float y) { y = SoftmaxCrossEntropyLoss(x, c) }"
    )
    with pytest.raises(pumice.UnsupportedError, match="SoftmaxCrossEntropyLoss"):
        pumice.compile(model)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("main(double[2] x) => (double[2] y) { y = Relu(x) }", "(?i)double|float64"),
        ('main() => (string[1] y) <string[1] s = {"a"}> { y = Identity(s) }', "(?i)string"),
        ("main(seq(float[2]) x) => (int64 y) { y = SequenceLength(x) }", "'x' is not a dense"),
    ],
)
def test_an_unsupported_type_is_named(text: str, name: str) -> None:
    with pytest.raises(pumice.UnsupportedError, match=name):
        pumice.compile(parse(text))


def test_mismatched_shapes_name_the_node() -> None:
    model = parse("main(float[2,3] a, float[4,5] b) => (float[2,5] y) { [head] y = MatMul(a, b) }")
    with pytest.raises(pumice.BadInputError, match="head"):
        pumice.compile(model)


def test_a_cyclic_graph() -> None:
    with pytest.raises(pumice.BadInputError, match="not valid ONNX"):
        pumice.compile(parse("main(float x) => (float y) { a = Add(x, y)  y = Relu(a) }"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"),
        (b"<!DOCTYPE html>", "not an ONNX model"),
        (b"", "not an ONNX model"),
    ],
)
def test_a_file_that_is_no_model(tmp_path: Path, content: bytes, message: str) -> None:
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(tmp_path / "model.onnx")


def test_a_truncated_model(tmp_path: Path, classifier: Graph) -> None:
    (tmp_path / "model.onnx").write_bytes(classifier.model.SerializeToString()[:500])
    with pytest.raises(pumice.BadInputError, match="truncated"):
        pumice.compile(tmp_path / "model.onnx")


@pytest.mark.parametrize("name", ["missing.onnx", "missing.mlir"])
def test_a_missing_file(tmp_path: Path, name: str) -> None:
    with pytest.raises(pumice.BadInputError, match=f"{name}.*No such file"):
        pumice.compile(tmp_path / name)


def test_an_object_that_is_no_model() -> None:
    with pytest.raises(pumice.BadInputError, match="type dict"):
        pumice.compile({})
