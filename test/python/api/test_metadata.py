"""The text that a module carries: its sources, its file, and the commands."""

import zipfile

import onnx
import pytest

import pumice
from graphs import parse
from programs import PUMICE, output_of, run
from tflite_files import Net, make


def relu(**metadata):
    model = parse("main(float[2] x) => (float[2] y) { y = Relu(x) }")
    onnx.helper.set_model_props(model, metadata)
    return model


def test_the_option_adds_to_the_files_own_and_replaces_it(tmp_path):
    given = {"rate": "16000", "": "", "größe": "a\0b\n🌋", "tokenizer": "x" * 3_000_000}
    module = pumice.compile(relu(rate="8000", author="someone"), metadata=given)
    assert module.metadata == {"author": "someone", **given}
    module.save(tmp_path / "relu.pumice")
    assert pumice.load(tmp_path / "relu.pumice").metadata == module.metadata
    assert pumice.compile(relu()).metadata == {}


def test_a_files_text_may_be_invalid():
    content = relu(name="?!?").SerializeToString().replace(b"?!?", b"a\xffb")
    assert pumice.compile(onnx.load_model_from_string(content)).metadata == {"name": "a\ufffdb"}


def test_entry_points_lose_no_value():
    first, second = relu(rate="1", kind="a"), relu(rate="1", kind="b", extra="c")
    module = pumice.compile({"first": pumice.Entry(first), "second": pumice.Entry(second)})
    assert module.metadata == {"rate": "1", "kind": "a", "second/kind": "b", "extra": "c"}


def test_a_tflite_file_gives_its_text_buffers_and_attached_files(tmp_path):
    net = Net()
    net("RELU", net.x(2))
    net.model.metadata = []
    for name, data in {"min_runtime_version": b"1.5.0\0\0", "TFLITE_METADATA": b"\4\0M0"}.items():
        net.model.metadata.append(make("Metadata", name=name, buffer=len(net.model.buffers)))
        net.model.buffers.append(make("Buffer", data=list(data)))
    path = net.save(tmp_path / "relu.tflite")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\n")
        archive.writestr("anchors.bin", b"\xff\xfe")
    expected = {"min_runtime_version": "1.5.0", "labels.txt": "cat\ndog\n"}
    assert pumice.compile(path).metadata == expected


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        (["a"], "type list"),
        ({1: "a"}, "the key 1"),
        ({"a\0": "b"}, "the key 'a"),
        ({"rate": 16000}, "'rate' is not text"),
        ({"a": "\udc80"}, "'a' is not text"),
    ],
)
def test_what_is_not_text_is_refused(metadata, message):
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(relu(), metadata=metadata)


def test_the_commands_store_and_show_it(folder):
    labels = "cat\r\n" * 100
    (folder / "labels.txt").write_bytes(labels.encode())
    options = ["--metadata", "formula=a=b", "--metadata", "labels=@labels.txt"]
    output_of(*PUMICE, "compile", "classifier.onnx", *options)
    assert pumice.load("classifier.pumice").metadata == {"formula": "a=b", "labels": labels}
    shown = " ".join(output_of(*PUMICE, "inspect", "classifier.pumice").split())
    assert "formula a=b" in shown
    assert "(500 characters)" in shown

    refused = run(*PUMICE, "compile", "classifier.onnx", *options, "-o", "labels.txt")
    assert "reads 'labels.txt'" in refused.stderr
