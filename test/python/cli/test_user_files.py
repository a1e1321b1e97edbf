"""Files and options as people really have them. Each gives the result of the clean form."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import pumice
from graphs import Graph, parse
from matching import assert_match
from programs import PUMICE, ROOT, output_of, run
from pumice._cli import app

pytestmark = pytest.mark.usefixtures("folder")


def succeed(*arguments: str) -> None:
    """In this process, which is many times as quick."""
    assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0


def assert_outputs(classifier: Graph) -> None:
    with np.load("out.npz") as outputs:
        assert_match(dict(outputs), classifier.expected)


ORDERS = {
    "big-endian": lambda array: array.astype(">f4"),
    "column-major": np.asfortranarray,
    "both": lambda array: np.asfortranarray(array.astype(">f4")),
}


@pytest.mark.parametrize("reorder", ORDERS.values(), ids=ORDERS.keys())
def test_inputs_in_any_order(classifier: Graph, reorder: Callable) -> None:
    feeds = {name: reorder(array) for name, array in classifier.feeds.items()}
    np.savez_compressed("inputs.npz", **feeds)
    succeed("run", "classifier.pumice", "-i", "inputs.npz", "-o", "out.npz")
    assert_outputs(classifier)

    for name, array in feeds.items():
        np.save(name, array)
    output_of("pumice-run", "classifier.pumice", "-iimage=image.npy", "-ibias=bias.npy", "-o", ".")
    assert_match({n: np.load(f"{n}.npy") for n in classifier.expected}, classifier.expected)


def test_onnx_tensors_that_list_their_numbers(classifier: Graph) -> None:
    for name, array in classifier.feeds.items():
        tensor = onnx.helper.make_tensor("", onnx.TensorProto.FLOAT, array.shape, array.ravel())
        onnx.save_tensor(tensor, f"{name}.pb")
    succeed("run", "classifier.pumice", "-iimage=image.pb", "-ibias=bias.pb", "-o", "out.npz")
    assert_outputs(classifier)


@pytest.mark.parametrize("file", ["inputs.npz", "image.pb"])
def test_pumice_run_names_the_one_format_that_it_takes(classifier: Graph, file: str) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(classifier.feeds["image"]), "image.pb")
    result = run("pumice-run", "classifier.pumice", "-i", f"image={file}")
    assert result.returncode == 1
    assert file in result.stderr
    assert ".npy" in result.stderr


@pytest.mark.parametrize(
    "name", ["Bjørn's réseau 模型 (1)", "lr=0.1", os.fsdecode(b"r\xe9seau")], ids=ascii
)
def test_paths(classifier: Graph, name: str) -> None:
    Path("saved").mkdir()
    onnx.save(classifier.model, "saved/NET.ONNX", save_as_external_data=True, size_threshold=0)
    Path("inputs.npz").rename("saved/INPUTS.NPZ")
    Path("saved").rename(name)
    succeed("run", f"{name}/NET.ONNX", "-d", "llvm", "-i", f"{name}/INPUTS.NPZ", "-o", "out.npz")
    assert_outputs(classifier)
    output_of(*PUMICE, "compile", f"{name}/NET.ONNX", "-o", f"{name}/{name}.pumice")
    assert Path(name, f"{name}.pumice").read_bytes() == Path("classifier.pumice").read_bytes()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_target_file_from_a_windows_editor(encoding: str) -> None:
    text = (ROOT / "lib/Target/profiles/mali-g610.json").read_text()
    Path("GPU.JSON").write_text(text, encoding, newline="\r\n")
    succeed("compile", "classifier.onnx", "--target", "GPU.JSON", "-o", "out")
    assert pumice.load("out").kernels == pumice.compile("classifier.onnx", "mali-g610").kernels


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_tuning_file_from_a_windows_editor(encoding: str) -> None:
    released = ROOT / "test/released/1"
    text = "# Größe\n" + (released / "layers.tuning").read_text()
    Path("edited.txt").write_text(text, encoding, newline="\r\n")
    command = ["compile", f"{released}/layers.onnx", "--target", f"{released}/lavapipe.json"]
    command += ["--precision", "fp16"]
    succeed(*command, "-o", "untuned")
    succeed(*command, "-o", "clean", "--tuning", f"{released}/layers.tuning")
    succeed(*command, "-o", "edited", "--tuning", "edited.txt")
    untuned, clean, edited = (pumice.load(name).kernels for name in ("untuned", "clean", "edited"))
    assert edited == clean != untuned


def test_text_ir_with_its_suffix_in_capitals() -> None:
    clean = ROOT / "examples/blend.mlir"
    Path("BLEND.MLIR").write_bytes(clean.read_bytes())
    succeed("compile", "BLEND.MLIR")
    assert pumice.load("BLEND.pumice").kernels == pumice.compile(clean).kernels


@pytest.mark.parametrize(
    "shape", ["2x7", "2,7", "2X7", "2 x 7", "2\N{MULTIPLICATION SIGN}7", "[2, 7]", "(2, 7)"]
)
def test_shapes_as_they_are_typed_or_pasted(shape: str) -> None:
    onnx.save(parse("main(float[n, m] x) => (float[n, m] y) { y = Neg(x) }"), "open.onnx")
    succeed("compile", "open.onnx", "--shape", f"x={shape}")
    assert pumice.load("open.pumice").inputs["x"].shape == (2, 7)
