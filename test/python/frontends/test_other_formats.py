"""A file of another engine is named as such, with the way to convert it."""

import io
import json
import struct
import zipfile
from pathlib import Path

import onnx
import onnxruntime
import pytest

import pumice
from graphs import Graph
from matching import Variant, assert_match


def archive(*names: str) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as file:
        for name in names:
            file.writestr(name, "")
    return content.getvalue()


def field(tag: int, content: bytes) -> bytes:
    """A short field of a protocol buffer."""
    return bytes([tag << 3 | 2, len(content)]) + content


HEADER = json.dumps({"w": {"dtype": "F32", "shape": [0], "data_offsets": [0, 0]}}).encode()
CONTENTS = {
    "safetensors file.*from_pretrained": struct.pack("<Q", len(HEADER)) + HEADER,
    "GGUF file.*compile_language_model": b"GGUF" + struct.pack("<IQQ", 3, 0, 0),
    "PyTorch checkpoint.*torch.nn.Module": archive("m/data.pkl", "m/version"),
    "TorchScript.*torch.onnx.export": archive("m/data.pkl", "m/constants.pkl"),
    r"exported program.*\.pt2": archive("m/archive_format"),
    "HDF5.*keras": b"\x89HDF\r\n\x1a\n",
    "Keras model.*export": archive("config.json", "model.weights.h5"),
    "TensorFlow graph.*tf2onnx": field(1, field(1, b"input") + field(2, b"Placeholder")),
    "SavedModel.*tf2onnx": b"\x08\x01" + field(2, field(1, field(4, b"serve"))),
    "Core ML": b"\x08\x04" + field(2, field(1, field(1, b"image"))),
    "ExecuTorch.*ExportedProgram": struct.pack("<I", 60) + b"ET12eh00",
    "ncnn": b"7767517\n3 3\n",
    "bundle.*unpack": archive("detector.tflite"),
}


@pytest.mark.parametrize("message", CONTENTS)
def test_a_format_is_known_by_its_content(tmp_path: Path, message: str) -> None:
    (tmp_path / "model.onnx").write_bytes(CONTENTS[message])
    with pytest.raises(pumice.UnsupportedError, match=f"(?s)model.onnx' is .*{message}"):
        pumice.compile(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("name", "message"), [("m.PTH", "PyTorch"), ("m.mnn", "MNN"), ("m.pumice", "pumice.load")]
)
def test_or_else_by_its_name(tmp_path: Path, name: str, message: str) -> None:
    (tmp_path / name).write_bytes(b"?")
    with pytest.raises(pumice.UnsupportedError, match=f"(?s)by its name.*{message}"):
        pumice.compile(tmp_path / name)


def test_a_folder_is_known_by_its_files(tmp_path: Path) -> None:
    (tmp_path / "saved_model.pb").touch()
    with pytest.raises(pumice.UnsupportedError, match="SavedModel"):
        pumice.compile(tmp_path)


@pytest.mark.parametrize("producer", ["", "ORTM", "onnx.quantize", "tensorflow"])
def test_onnx_under_any_name_compiles(tmp_path: Path, classifier: Graph, producer: str) -> None:
    model = classifier.model
    model.producer_name = producer
    (tmp_path / "model.pb").write_bytes(model.SerializeToString())
    assert (
        pumice.compile(tmp_path / "model.pb", "llvm").outputs.keys() == classifier.expected.keys()
    )


def test_the_way_back_from_the_ort_format(tmp_path: Path, classifier: Graph) -> None:
    def convert(source: str, result: str) -> None:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.optimized_model_filepath = str(tmp_path / result)
        onnxruntime.InferenceSession(tmp_path / source, options)

    onnx.save(classifier.model, tmp_path / "first.onnx")
    convert("first.onnx", "model.ort")
    with pytest.raises(pumice.UnsupportedError, match=r"(?s)ORT format.*optimized_model_filepath"):
        pumice.compile(tmp_path / "model.ort")
    convert("model.ort", "model.onnx")
    outputs = Variant("llvm").load(tmp_path / "model.onnx").run(classifier.feeds)
    assert_match(outputs, classifier.expected)
