"""Damaged files, absurd models, full disks and Ctrl-C. None loses a file, or shows a traceback."""

import os
import re
import signal
import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import pumice
from graphs import Graph, exactly, normal, parse
from matching import Variant
from programs import PUMICE, run
from pumice._cli import app
from pumice._tuning import records
from servers import PATIENCE, Server

pytestmark = pytest.mark.usefixtures("folder")

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def list_files() -> dict[Path, bytes]:
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def refusal(command: str) -> str:
    """In this process, which is many times as quick. `main` prints such an error as one message."""
    before = list_files()
    with pytest.raises(pumice.Error) as raised:
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert type(raised.value) is not pumice.Error
    assert list_files() == before
    return str(raised.value)


def failure(*command: str) -> str:
    before = list_files()
    result = run(*command)
    assert (result.returncode, result.stderr[:7]) == (1, "error: "), result.stderr
    assert len(result.stderr.splitlines()) <= 2
    assert list_files() == before
    return result.stderr


DAMAGE = {
    "truncated": lambda file: file[:-100],
    "weights do not match": lambda file: file[:-1] + b"\xff",
    "header does not match": lambda file: file[:100] + b"damage" + file[106:],
    "format version 99": lambda file: file[:8] + bytes([99]) + file[9:],
    "not a Pumice module": lambda file: file.replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize(("message", "damage"), DAMAGE.items(), ids=DAMAGE.keys())
def test_a_damaged_module(message: str, damage: Callable[[bytes], bytes]) -> None:
    Path("bad.pumice").write_bytes(damage(Path("classifier.pumice").read_bytes()))
    assert message in refusal("run bad.pumice -i inputs.npz -o out.npz")
    assert message in failure("pumice-run", "bad.pumice", "-o", "results")


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("a.onnx", "compile a.onnx"),
        ("a.pt2", "verify a.pt2"),
        ("a.mlir", "compile a.mlir"),
        ("a.pumice", "inspect a.pumice"),
        ("a.npz", "run classifier.pumice -i a.npz"),
        ("a.json", "compile classifier.onnx --target a.json"),
        ("a.tuning", "tune classifier.onnx --tuning a.tuning"),
    ],
)
def test_a_git_lfs_pointer(file: str, command: str) -> None:
    Path(file).write_bytes(POINTER)
    assert "git lfs pull" in refusal(command)


def npy_file(header: str) -> bytes:
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode()


@pytest.mark.parametrize(
    "shape", ["(1000000000000000,)", f"({2**70},)", "(-1, 3)", "(" * 5000, "(3,"], ids=len
)
def test_an_input_with_an_absurd_shape(shape: str) -> None:
    content = npy_file(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")
    Path("x.npy").write_bytes(content)
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.writestr("image.npy", content)
    assert "'x.npy'" in refusal("run classifier.pumice -i image=x.npy")
    assert "'x.npz'" in refusal("run classifier.pumice -i x.npz")
    assert "'x.npy'" in failure("pumice-run", "classifier.pumice", "-i", "image=x.npy")


def test_an_input_whose_external_data_is_missing(classifier: Graph) -> None:
    tensor = onnx.numpy_helper.from_array(classifier.feeds["bias"], "bias")
    onnx.external_data_helper.set_external_data(tensor, "gone.bin")
    tensor.ClearField("raw_data")
    onnx.save_tensor(tensor, "bias.pb")
    assert "gone.bin" in refusal("run classifier.pumice -i bias.pb")


@pytest.mark.parametrize(
    ("x", "nodes", "message"),
    [
        ("[4611686018427387904, 4]", "y = Relu(x)", "more than 2147483647 elements"),
        ("[0, 65536, 65536]", "y = Relu(x)", "more than 2147483647 elements"),
        ("[2000000000]", "y = Relu(x)", "make the tensors smaller"),
        ("[1]", "c = ConstantOfShape(huge)  y = Add(x, c)", "more than 2147483647 elements"),
        ("[4, 4]", "y = Tile(x, huge)", "more than 2147483647 elements"),
        ("[1, 1, 4]", "y = MaxPool<kernel_shape=[4000000000]>(x)", "kernel_shape"),
    ],
)
def test_a_model_with_absurd_sizes(x: str, nodes: str, message: str) -> None:
    huge = "<int64[2] huge = {2000000000, 2000000000}>"
    onnx.save(parse(f"main(float{x} x) => (float[1] y) {huge} {{ {nodes} }}"), "absurd.onnx")
    assert message in refusal("compile absurd.onnx")


@pytest.mark.parametrize(
    "shape", [f"{2**31}x1", f"{2**63}x1", f"1x1..{2**31}", "9" * 5000], ids=len
)
def test_an_option_with_absurd_sizes(shape: str) -> None:
    onnx.save(parse("main(float[n, m] x) => (float[n, m] y) { y = Neg(x) }"), "open.onnx")
    assert re.search("'x'|'axis1'|--shape x", refusal(f"compile open.onnx --shape x={shape}"))


def test_a_cyclic_graph() -> None:
    onnx.save(parse("main(float x) => (float y) { a = Add(x, y)  y = Relu(a) }"), "cyclic.onnx")
    assert re.search(r"(?s)'cyclic.onnx'.*'y'", refusal("compile cyclic.onnx"))


def nest(op: str, depth: int) -> onnx.ModelProto:
    """It is built in place: protocol buffers would not copy it."""
    model = parse("main(float x, bool c) => (float y0) <int64 n = {8}> {}")
    graph = model.graph
    for level in range(depth):
        inner = f"y{level + 1}"
        body = f"b(int64 i{level}, bool c{level}, float x{level}) => (bool c{level}, float {inner})"
        text = {
            "If": f"If(c) <else_branch = e() => (float e) {{ e = Neg(x) }}, "
            f"then_branch = t() => (float {inner}) {{}}>",
            "Loop": f"Loop(n, c, x) <body = {body} {{}}>",
        }
        graph.node.append(onnx.parser.parse_node(f"y{level} = {text[op]}"))
        graph = graph.node[0].attribute[-1].g
    graph.node.add(op_type="Relu", input=["x"], output=[f"y{depth}"])
    return model


@pytest.mark.parametrize(("op", "limit"), [("If", 24), ("Loop", 4)])
def test_control_flow_that_nests_too_deeply(op: str, limit: int) -> None:
    assert pumice.compile(nest(op, limit)).kernels
    for depth in (limit + 1, 2000):
        with pytest.raises(pumice.UnsupportedError, match=f"'y{limit}' is nested too deeply"):
            pumice.compile(nest(op, depth))
    Path("deep.onnx").write_bytes(nest(op, 40).SerializeToString())
    assert "nests more than 24 graphs" in refusal("compile deep.onnx")


def test_external_data_that_is_not_beside_its_model(classifier: Graph) -> None:
    Path("net").mkdir()
    external = {"save_as_external_data": True, "location": "a.data", "size_threshold": 0}
    onnx.save(classifier.model, "net/a.onnx", **external)
    data = Path("net/a.data")
    outside = data.rename("a.data")
    assert "a.data" in refusal("compile net/a.onnx")
    data.symlink_to(outside.absolute())
    assert "outside" in refusal("compile net/a.onnx")
    data.unlink()
    data.write_bytes(POINTER)
    assert "git lfs pull" in refusal("compile net/a.onnx")


@pytest.mark.parametrize("opening", ["module {", "module attributes {a = [", "// }\n{"])
def test_text_that_nests_without_end(opening: str) -> None:
    Path("deep.mlir").write_text(opening * 100_000)
    assert "nested more than 200 deep" in refusal("compile deep.mlir")
    Path("deep.json").write_text('{"limits": ' + "[" * 100_000)
    assert "deep.json" in refusal("compile classifier.onnx --target deep.json")


@pytest.mark.parametrize(
    "command",
    [
        "compile classifier.onnx -o ./classifier.onnx",
        "run classifier.pumice -i inputs.npz -o inputs.npz",
        "run classifier.pumice -i inputs.npz -o classifier.pumice",
        "profile classifier.onnx --target gpu.json -o gpu.json",
    ],
)
def test_an_output_never_replaces_an_input(command: str) -> None:
    Path("gpu.json").write_text("{}")
    assert "give the output another name" in refusal(command)


def test_an_output_never_replaces_a_pipe_or_a_device() -> None:
    os.mkfifo("pipe")
    assert "no regular file" in refusal("compile classifier.onnx -o pipe")
    assert Path("pipe").is_fifo()


def with_room(size: int) -> list[str]:
    """Goes before a command. A limit on each file's size fails a write as a full disk does."""
    script = f"""
import os, resource, sys
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
os.execvp(sys.argv[1], sys.argv[1:])
"""
    return [sys.executable, "-c", script]


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ([*PUMICE, "compile", "classifier.onnx", "-o", "old.pumice"], "old.pumice"),
        ([*PUMICE, "run", "classifier.pumice", "-i", "inputs.npz", "-o", "old.npz"], "old.npz"),
        ([*PUMICE, "profile", "classifier.pumice", "--duration=0", "-o", "old.csv"], "old.csv"),
        (["pumice-run", "classifier.pumice", "-o", "."], "scores.npy"),
    ],
    ids=["compile", "run", "profile", "pumice-run"],
)
def test_a_full_disk_leaves_the_old_file(command: list[str], output: str, server: Server) -> None:
    if "compile" not in command:
        command = [*command, "--device", server.address]  # Lavapipe's memory is files too.
    Path(output).write_text("the result of an earlier day")
    assert f"{output}': File too large" in failure(*with_room(64), *command)


def test_a_full_disk_leaves_no_part_of_a_dump() -> None:
    command = [*PUMICE, "compile", "classifier.onnx", "--dump-ir", "stages"]
    assert "File too large" in failure(*with_room(64), *command)


def test_a_full_disk_leaves_a_tuning_files_records(server: Server) -> None:
    """Records are appended, and a reader skips one that was cut."""
    path = Path("classifier.tuning")
    records.Log(path).add(earlier := records.Record("key", "gpu", "gpu", "won", "schedule"))
    command = [*PUMICE, "tune", "classifier.onnx", "--device", server.address]
    result = run(*with_room(path.stat().st_size + 20), *command)
    assert result.returncode == 1
    assert result.stderr == "error: cannot write 'classifier.tuning': File too large\n"
    with pytest.warns(UserWarning, match="skipped a cut record"):
        assert records.read(path) == [earlier]


@pytest.mark.parametrize(
    "command", [[*PUMICE, "devices", "--json", "vulkan"], ["pumice-run", "--devices"]], ids=len
)
def test_a_report_to_a_full_disk_fails(command: list[str]) -> None:
    failure("sh", "-c", '"$@" > /dev/full', "sh", *command)


@pytest.mark.parametrize("command", ["compile", "run", "bench", "profile", "verify", "inspect"])
def test_ctrl_c_stops_a_command(command: str) -> None:
    """It comes while the command waits for a file. test_tuning.py interrupts the tuner."""
    before = list_files()
    os.mkfifo("slow.json")
    arguments = [*PUMICE, command, "classifier.onnx", "--target", "slow.json"]
    with (
        subprocess.Popen(arguments, stderr=subprocess.PIPE, preexec_fn=heed_ctrl_c) as process,
        Path("slow.json").open("w"),
    ):
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE)[1] == b""
    assert process.returncode == 128 + signal.SIGINT
    assert list_files() == before


def heed_ctrl_c() -> None:
    """A background job ignores it."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_ctrl_c_stops_a_command_that_python_cannot() -> None:
    """The benchmark would take a day, in one call."""
    arguments = ["bench", "classifier.pumice", "--warm-up", "86400"]
    announce = """
import pumice, pumice._cli
benchmark = pumice.Model.benchmark
pumice.Model.benchmark = lambda *a, **k: print("started", flush=True) or benchmark(*a, **k)
pumice._cli.main()
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", announce, *arguments]
    with subprocess.Popen(command, preexec_fn=heed_ctrl_c, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.2)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60) == ("", "")
        finally:
            process.kill()
    assert process.returncode == 128 + signal.SIGINT


WILD = [2**63 - 1, -(2**63), 2**32 + 1, 2**31, -(2**31), 10**6, -6, 5]
FAR = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e9, -1e9, 2.0]

# Each node takes its places from an input. They are tame here, so that the graph has a reference.
INDEXED = Graph(
    """
    gathered = Gather(x, at)
    column = Unsqueeze(at, one)
    elements = GatherElements(x, column)
    rows = GatherND(x, column)
    scattered = ScatterND(x, column, gathered)
    placed = ScatterElements<reduction="add">(x, column, elements)
    hot = OneHot(at, five, pair)
    sampled = GridSample(image, grid)
    regions = RoiAlign<sampling_ratio=2>(image, boxes, batch)
    """,
    outputs=["gathered", "elements", "rows", "scattered", "placed", "hot", "sampled", "regions"],
    x=normal(5, 3),
    at=exactly([0] * 8, np.int64),
    one=[1],
    five=5,
    pair=[0.0, 1.0],
    image=normal(1, 2, 3, 3),
    grid=normal(1, 2, 2, 2),
    boxes=exactly([[0, 0, 1, 1]] * 2),
    batch=exactly([0, 0], np.int64),
)
OUT_OF_RANGE = "node 'gathered': an index is out of range for an axis of 5 elements"
WILD_FEEDS = {
    "at": np.int64(WILD),
    "grid": np.float32(FAR).reshape(1, 2, 2, 2),
    "boxes": np.float32(FAR).reshape(2, 4),
    "batch": np.int64([10**6, -(10**6)]),
}


@pytest.mark.parametrize("variant", [Variant("vulkan", "fp16"), Variant("native")], ids=str)
def test_wild_indices_touch_no_memory_out_of_bounds(
    variant: Variant, monkeypatch: pytest.MonkeyPatch
) -> None:
    variant.compile(INDEXED.model).save("indexed.pumice")
    feeds = INDEXED.feeds | WILD_FEEDS
    for name, array in feeds.items():
        np.save(name, array)
    monkeypatch.setenv("PUMICE_VALIDATE", "gpu")  # A process chooses its validation once.
    result = run("pumice-run", "indexed.pumice", *(f"-i{n}={n}.npy" for n in feeds), "-o", ".")
    # Every kernel runs before the check is read, and a report of the layer's would come first.
    assert result.returncode != 0
    assert result.stderr.splitlines() == [f"error: {OUT_OF_RANGE}"]
    assert not Path("gathered.npy").exists()


def test_wild_indices_on_the_cpu() -> None:
    with pytest.raises(pumice.BadInputError, match=OUT_OF_RANGE):
        Variant("llvm").load(INDEXED.model).run(INDEXED.feeds | WILD_FEEDS)


def test_one_hot_gives_zeros_for_wild_indices() -> None:
    graph = Graph("y = OneHot(at, five, pair)", at=exactly([0] * 8, np.int64), five=5, pair=[0, 1])
    assert not Variant().load(graph.model).run({"at": np.int64(WILD)})["y"].any()
