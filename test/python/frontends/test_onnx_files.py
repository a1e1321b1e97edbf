"""Reading ONNX: where weights lie, functions, and what is refused."""

import gc
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import oracle
import pumice
from graphs import Graph, exactly, normal, parse, weight
from matching import Variant, assert_match, for_each
from pumice._frontends.onnx import functions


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


def test_external_data_may_be_linked_only_to_where_the_model_lies(
    tmp_path: Path, classifier: Graph
) -> None:
    save_with_external_data(classifier.model, tmp_path / "blobs" / "model.onnx")
    (tmp_path / "snapshot").mkdir()
    for name in ["model.onnx", "weights.bin"]:
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert pumice.compile(tmp_path / "snapshot" / "model.onnx").kernels

    (tmp_path / "blobs" / "model.onnx").replace(tmp_path / "snapshot" / "model.onnx")
    with pytest.raises(pumice.BadInputError, match="outside"):
        pumice.compile(tmp_path / "snapshot" / "model.onnx")


def test_a_subgraph_has_weights_and_calls_of_its_own(tmp_path: Path) -> None:
    model = parse("""
        main(float[2] x, bool c) => (float[2] y) {
            y = If(c) <
                then_branch = yes() => (float[2] t) { t = custom.Twice(x) },
                else_branch = no() => (float[2] e) { e = Add(x, w) }
            >
        }
        <domain: "custom", opset_import: ["": 20]>
        Twice(a) => (b) { b = Add(a, a) }
    """)
    otherwise = model.graph.node[0].attribute[1].g
    otherwise.initializer.append(numpy_helper.from_array(np.float32([10, 20]), "w"))
    save_with_external_data(model, tmp_path / "model.onnx")
    loaded = Variant().load(tmp_path / "model.onnx")
    results = [loaded.run({"x": np.float32([1, 2]), "c": c})["y"].tolist() for c in (True, False)]
    assert results == [[2, 4], [11, 22]]


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_tensors_become_dense(indices: list[Any]) -> None:
    values = numpy_helper.from_array(np.float32([3, 4]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 3])
    model = parse("main(float[2,3] x) => (float[2,3] y) { y = Sum(x, w, c) }")
    model.graph.sparse_initializer.append(sparse)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    outputs = Variant().load(model).run({"x": np.ones((2, 3), np.float32)})
    assert outputs["y"].tolist() == [[1, 7, 1], [1, 1, 9]]


@pytest.mark.parametrize(
    ("dtype", "value"), [(ml_dtypes.bfloat16, 2.0**100), (np.uint32, 2**31), (np.uint64, 2**63)]
)
def test_weights_of_rarer_types(dtype: Any, value: float) -> None:
    graph = Graph("y = Concat<axis=0>(x, w)", x=exactly([1]), w=[2.0]).model
    for port in [*graph.graph.input, *graph.graph.output]:
        port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph.graph.initializer[0].CopyFrom(numpy_helper.from_array(np.array([value], dtype), "w"))
    outputs = Variant().load(graph).run({"x": np.array([1], dtype)})
    np.testing.assert_array_equal(outputs["y"], np.array([1, value], dtype), strict=True)


@pytest.mark.full
@pytest.mark.parametrize("source", ["file", "proto"])
def test_a_model_over_2_gb(tmp_path: Path, source: str) -> None:
    """Five tables of 440 MB, all zeros but for the last element of each."""
    rows, columns, names = 110_000, 1000, "abcde"
    gathers = " ".join(f"{name}_row = Gather({name}, row)" for name in names)
    model = parse(f"""
        main(int64 row) => (float[{columns}] y) {{
            {gathers}  y = Sum({", ".join(f"{name}_row" for name in names)})
        }}
    """)
    size = 4 * rows * columns
    with (tmp_path / "weights.bin").open("wb") as file:
        for index, name in enumerate(names):
            file.seek((index + 1) * size - 4)
            file.write(np.float32(2**index).tobytes())
            tensor = model.graph.initializer.add(name=name, dims=[rows, columns], raw_data=b"")
            tensor.data_type = onnx.TensorProto.FLOAT
            onnx.external_data_helper.set_external_data(tensor, "weights.bin", index * size, size)
            tensor.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())

    large = tmp_path / "model.onnx" if source == "file" else onnx.load(tmp_path / "model.onnx")
    outputs = Variant("native").load(large).run({"row": np.int64(rows - 1)})
    assert outputs["y"].tolist() == [0] * (columns - 1) + [31]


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


def test_a_call_lends_its_name_to_its_body() -> None:
    model = parse("""
        main(float[2,3] a) => (float[2,3] y) { [head] y = custom.Square(a) }
        <domain: "custom", opset_import: ["": 20]>
        Square(m) => (p) { [product] p = MatMul(m, m) }
    """)
    with pytest.raises(pumice.BadInputError, match="head/product"):
        pumice.compile(model)


def test_a_function_with_defaults_and_optional_values() -> None:
    model = parse("""
        main(float[3] x) => (float[3] y, float[3] same) { y, same = custom.Limit(x) }
        <domain: "custom", opset_import: ["": 20]>
        Limit<low: float = 1.0>(a, high) => (b, a, unused) {
            floor = Constant<value_float: float = @low>()
            b = Clip(a, floor, high)
            unused = Neg(a)
        }
    """)
    outputs = Variant().load(model).run({"x": np.float32([-5, 0, 5])})
    assert [array.tolist() for array in outputs.values()] == [[1, 1, 5], [-5, 0, 5]]


def test_a_recursive_function() -> None:
    model = parse("""
        main(float x) => (float y) { y = custom.Again(x) }
        <domain: "custom", opset_import: ["custom": 1]>
        Again(a) => (b) { b = custom.Again(a) }
    """)
    with pytest.raises(pumice.BadInputError, match=r"(?i)recursion|cycle"):
        pumice.compile(model)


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
        main(float[2,2] x) => (float[2,2] y) {
            r = Relu(x)
            [mystery] m = custom.Mystery(r)
            [words] y = StringNormalizer(m)
        }
    """)
    with pytest.raises(pumice.UnsupportedError) as raised:
        pumice.compile(model)
    message = str(raised.value)
    for word in ["custom.Mystery", "mystery", "StringNormalizer", "words"]:
        assert word in message
    assert "Relu" not in message


@pytest.mark.parametrize("shapes", [{"n": 2}, {}], ids=["with-shapes", "without"])
def test_the_list_has_what_the_import_does_not_reach(shapes: dict[str, int]) -> None:
    model = parse("""
        main(float[n] x, bool c) => (float[n] y) {
            m = Homemade(x)
            u = unimported.Mystery(m)
            y = If(c) <
                then_branch = yes() => (t) { [first] t = custom.Left(u) },
                else_branch = no() => (e) { r = custom.Right(u)  e = custom.Right(r) }
            >
        }
    """)
    with pytest.raises(pumice.UnsupportedError) as raised:
        pumice.compile(model, shapes=shapes)
    assert str(raised.value).splitlines()[1:5] == [
        "  Homemade: at 'm'",
        "  custom.Left: at 'first'",
        "  custom.Right: at 'r' and 1 more",
        "  unimported.Mystery: at 'u'",
    ]
    assert ("open dimension 'n'" in str(raised.value)) == (not shapes)


def test_a_function_with_an_unsupported_body_keeps_its_own_name(monkeypatch) -> None:
    model = parse("main(float[2] x) => (float[2] y) { y = Bernoulli(x) }")
    monkeypatch.setattr(functions, "_SUPPORTED", functions._SUPPORTED - {"Bernoulli"})
    assert functions.expand_functions(model).graph.node[0].op_type == "RandomUniformLike"
    monkeypatch.setattr(functions, "_SUPPORTED", functions._SUPPORTED - {"RandomUniformLike"})
    assert [node.op_type for node in functions.expand_functions(model).graph.node] == ["Bernoulli"]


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


def test_an_old_operator_set_is_refused_where_it_differs() -> None:
    assert pumice.compile(parse("main(float[2] x) => (float[2] y) { y = Relu(x) }", 6)).kernels
    with pytest.raises(pumice.UnsupportedError, match="operator set 6"):
        pumice.compile(parse("main(float[2] x) => (float[2] y) { y = Add(x, x) }", 6))


def test_a_new_operator_set_is_refused_where_it_differs(monkeypatch: pytest.MonkeyPatch) -> None:
    relu, mean = (
        f"main(float[1] x) => (float[1] y) {{ y = {op}(x) }}" for op in ("Relu", "ReduceMean")
    )
    with pytest.raises(pumice.UnsupportedError, match=r"operator set 99.*'Relu'"):
        pumice.compile(parse(relu, 99))
    monkeypatch.setattr("pumice._frontends.onnx.opsets.NEWEST", 17)
    assert pumice.compile(parse(relu, 18)).kernels
    with pytest.raises(pumice.UnsupportedError, match=r"operator set 18.*'ReduceMean'"):
        pumice.compile(parse(mean, 18))


def test_mismatched_shapes_name_the_node() -> None:
    model = parse("main(float[2,3] a, float[4,5] b) => (float[2,5] y) { [head] y = MatMul(a, b) }")
    with pytest.raises(pumice.BadInputError, match="head"):
        pumice.compile(model)


def test_a_cyclic_graph() -> None:
    with pytest.raises(pumice.BadInputError, match=r"(?s)not valid ONNX.*'y'.*has a cycle"):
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
    with pytest.raises(pumice.BadInputError, match="type list"):
        pumice.compile([])
