"""The `pumice` command."""

import shlex
from pathlib import Path

import numpy as np
import onnx
import pytest

import pumice
from graphs import Graph, parse
from matching import assert_match, count_dispatches
from programs import PUMICE, output_of, run

pytestmark = pytest.mark.usefixtures("folder")

OPEN_MODEL = parse("main(float[batch, sequence] x) => (float[batch, sequence] y) { y = Neg(x) }")


def succeed(arguments: str) -> str:
    return output_of(*PUMICE, *shlex.split(arguments))


def fail(arguments: str) -> str:
    result = run(*PUMICE, *shlex.split(arguments))
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("error: ") == 1
    assert "Traceback" not in result.stderr
    return result.stderr


def saved_outputs() -> dict[str, np.ndarray]:
    with np.load("out.npz") as archive:
        return dict(archive)


def test_devices() -> None:
    specs = [line.split()[0] for line in succeed("devices").splitlines()[1:] if line[0] != " "]
    assert specs == list(pumice.devices())


def test_without_a_vulkan_driver(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VK_DRIVER_FILES", "missing.json")
    listing = run(*PUMICE, "devices")
    assert (listing.returncode, "llvm" in listing.stdout) == (0, True)
    assert "install your GPU's Vulkan driver" in listing.stderr
    assert "install your GPU's Vulkan driver" in fail("bench classifier.pumice")
    assert "Dispatches" in succeed("inspect classifier.onnx")


def test_compile_writes_the_same_module_as_python() -> None:
    Path("classifier.pumice").rename("from-python")
    assert succeed("compile classifier.onnx").startswith("classifier.pumice: ")
    assert Path("classifier.pumice").read_bytes() == Path("from-python").read_bytes()


def test_values_and_results() -> None:
    text = """main(float[2] x, float[2] a, float[2] b, float gain = {1}) => (y) {
        sum = Sum(x, a, b)  scaled = Mul(sum, gain)  y = custom.Tail(scaled)
    }"""
    onnx.save(parse(text), "tail.onnx")
    np.save("b.npy", np.float32([100, 200]))
    np.savez("in.npz", x=np.float32([1, 2]), gain=np.float32(-1))
    succeed("compile tail.onnx --value a=[10,2e1] --value b=b.npy --shape gain=() --result scaled")
    succeed("run tail.pumice -i in.npz -o out.npz")
    assert {name: y.tolist() for name, y in saved_outputs().items()} == {"scaled": [-111, -222]}
    assert "cannot read --value a=1,2" in fail("compile tail.onnx --value a=1,2")


def test_a_file_of_another_engine_is_named() -> None:
    Path("model.bin").write_bytes(b"GGUF" + bytes(60))
    assert "is a GGUF file" in fail("run model.bin")


def test_compile_for_a_target_file() -> None:
    Path("gpu.json").write_text(succeed("devices --json vulkan"))
    succeed("compile classifier.onnx -o out --target gpu.json --precision fp16 --storage texture")
    native = pumice.compile("classifier.onnx", "native", precision="fp16", storage="texture")
    assert pumice.load("out").kernels == native.kernels


def test_compile_dumps_the_ir() -> None:
    succeed("compile classifier.onnx --dump-ir 'ir stages'")
    assert list(Path("ir stages").glob("*.mlir"))


@pytest.mark.parametrize("shapes", ["x=2x7", "x=2,7", "batch=2 --shape sequence=7"])
def test_shapes(shapes: str) -> None:
    onnx.save(OPEN_MODEL, "open.onnx")
    succeed(f"compile open.onnx --shape {shapes}")
    assert pumice.load("open.pumice").inputs["x"].shape == (2, 7)


@pytest.mark.parametrize(
    ("shapes", "name"), [("x=2x3..9", "axis1"), ("batch=2 --shape sequence=3..9", "sequence")]
)
def test_a_range_lets_a_size_vary(shapes: str, name: str) -> None:
    onnx.save(OPEN_MODEL, "open.onnx")
    succeed(f"compile open.onnx --shape {shapes}")
    assert pumice.load("open.pumice").inputs["x"].shape == (2, pumice.Dim(name, min=3, max=9))
    np.save("x.npy", np.ones((2, 5), np.float32))
    assert "y: float32[2, 5]" in succeed(f"run open.onnx --shape {shapes} -i x=x.npy")


def test_keep_fp32() -> None:
    succeed("compile classifier.onnx -o out --precision fp16 --keep-fp32 stem --keep-fp32 head")
    kept, halved = (
        pumice.compile("classifier.onnx", precision="fp16", keep_fp32=nodes).kernels
        for nodes in (["stem", "head"], [])
    )
    assert pumice.load("out").kernels == kept != halved


@pytest.mark.parametrize(
    "arguments",
    [
        "classifier.pumice -i inputs.npz",
        "classifier.onnx -i image=image.npy -i bias=bias.npy",
        "classifier.onnx -i inputs.npz --device llvm",
    ],
)
def test_run(classifier: Graph, arguments: str) -> None:
    assert "scores: float32[1, 5]" in succeed(f"run {arguments} -o out.npz")
    assert_match(saved_outputs(), classifier.expected)


def test_run_reads_onnx_tensors_and_any_array_order(classifier: Graph) -> None:
    onnx.save_tensor(onnx.numpy_helper.from_array(classifier.feeds["bias"], "bias"), "input_1.pb")
    np.save("image.npy", np.asfortranarray(classifier.feeds["image"]).astype(">f4"))
    succeed("run classifier.pumice -i input_1.pb -i image=image.npy -o out.npz")
    assert_match(saved_outputs(), classifier.expected)


def test_run_takes_open_shapes_from_its_inputs() -> None:
    onnx.save(OPEN_MODEL, "open.onnx")
    np.save("x.npy", np.ones((2, 3), np.float32))
    succeed("run open.onnx -i x=x.npy -o out.npz")
    assert saved_outputs()["y"].tolist() == [[-1] * 3] * 2


def test_bench_shows_both_clocks(device: pumice.Device) -> None:
    summary = succeed("bench classifier.onnx")
    assert summary.startswith(device.name)
    assert [line.split()[0] for line in summary.splitlines()[1:]] == ["host", "device"]


def test_bench_takes_as_few_samples_as_asked() -> None:
    options = "--warm-up 0 --duration 0 --cool-down 0.001"
    assert "median of 5 runs" in succeed(f"bench classifier.pumice {options}")


def test_profile_prints_a_table_and_saves_files(device: pumice.Device) -> None:
    printed = succeed("profile classifier.onnx --duration 0 -o p.csv -o p.json --output p.html")
    name, table = printed.split("\n\n")
    assert name == device.name
    header, *lines = table.splitlines()
    rows = [line for line in lines if not line.split(maxsplit=1)[1].startswith("in ")]
    kernels = [row[header.index("kernel") :].split()[0] for row in rows]
    assert set(kernels) == {k.name for k in pumice.compile("classifier.onnx", "native").kernels}
    for file in ["p.csv", "p.json", "p.html"]:
        assert all(kernel in Path(file).read_text() for kernel in kernels)


def test_inspect(module: pumice.Module) -> None:
    report = succeed("inspect classifier.pumice")
    for part in ["image", "float32[1, 3, 9, 7]", "scores", "vulkan_version", "global.texture"]:
        assert part in report
    assert f"{count_dispatches(module)} dispatches" in report
    assert all(kernel.name in report for kernel in module.kernels)


def test_names_are_not_markup() -> None:
    name = "[/bold] :smile: [red]"
    model = parse("main(float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = model.graph.node[0].name = name
    onnx.save(model, "marked.onnx")
    assert name in succeed("inspect marked.onnx")
    assert name in succeed("profile marked.onnx")
    assert name in fail("run marked.onnx")


def test_a_name_that_the_locale_lacks_is_escaped(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert succeed("compile classifier.onnx -o é").startswith(r"\xe9: ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compile missing.onnx", "cannot read 'missing.onnx'"),
        ("compile classifier.onnx -o no/such/folder", "no/such/folder"),
        ("compile classifier.onnx --shape image=1*3", "cannot read --shape image=1*3"),
        ("compile classifier.onnx --target missing.json", "cannot read 'missing.json'"),
        ("compile classifier.onnx --dump-ir image.npy", "image.npy"),
        ("run classifier.pumice --precision fp16", "already compiled"),
        ("run classifier.pumice -i image=image.npy", "input 'bias' is missing"),
        ("run classifier.pumice -i image.npy", "--input NAME=image.npy"),
        ("run classifier.pumice -i image=inputs.npz", "holds 2 tensors"),
        ("run classifier.pumice -i inputs.npz -i bias=bias.npy", "'bias' is given twice"),
        ("run classifier.pumice -i image=classifier.onnx", "give a .npy, .npz or .pb file"),
        ("run classifier.pumice -i inputs.npz -o no/such/folder", "cannot write"),
        ("bench classifier.pumice --cool-down -1", "cool"),
        ("profile missing.onnx -o profile.txt", "which format 'profile.txt'"),
        ("compile classifier.onnx --shape image=1x9..3", "range 9..3"),
        ("verify classifier.pumice", "give the model"),
        ("compile classifier.pumice -o out", "give the model"),
        ("inspect image.npy", "not a Pumice module"),
    ],
)
def test_a_mistake_prints_one_message(arguments: str, message: str) -> None:
    assert message in fail(arguments)


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pb"])
def test_a_damaged_input_file(suffix: str) -> None:
    Path(f"damaged{suffix}").write_text("not a tensor")
    assert f"is not a {suffix} file" in fail(f"run classifier.pumice -i image=damaged{suffix}")
