"""TensorFlow Lite files as a whole: layouts, ports, open sizes, the commands, and bad files."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import pumice
from graphs import Graph, normal, weight
from matching import Variant, assert_match, count_dispatches, open_device, schedules_of
from programs import PUMICE, ROOT, output_of
from pumice._frontends import tflite
from pumice._frontends.tflite import translating
from quantization import weight_bytes
from tflite_files import Net, Q, Ref, make, open_litert, run_litert

ONE, TWO = {"strideH": 1, "strideW": 1}, {"strideH": 2, "strideW": 2}
CPU = Variant("llvm")


def mobile_network(open_axes: tuple[int, ...] = ()) -> Net:
    """A stem, a residual block with squeeze and excitation, a skip connection and a classifier."""
    n = Net()
    x = n.x(1, 16, 16, 3, open_axes=open_axes)
    stem = n("PRELU", n("CONV_2D", x, n.w(8, 3, 3, 3), n.w(8), **TWO), n.w(1, 1, 8))
    padded = n("PAD", stem, [[0, 0], [1, 1], [1, 1], [0, 0]])
    options = {"padding": 1, "depthMultiplier": 1, "fusedActivationFunction": 3}
    deep = n("DEPTHWISE_CONV_2D", padded, n.w(1, 3, 3, 8), n.w(8), **ONE, **options)
    means = n("RESHAPE", n("MEAN", deep, [1, 2]), [-1, 1, 1, 8])
    gate = n("LOGISTIC", n("CONV_2D", means, n.w(8, 1, 1, 8), n.w(8), **ONE))
    block = n("ADD", n("CONV_2D", n("MUL", deep, gate), n.w(8, 1, 1, 8), n.w(8), **ONE), stem)
    small = n("MAX_POOL_2D", block, filterHeight=2, filterWidth=2, **TWO)
    size = n("STRIDED_SLICE", n("SHAPE", block, to="int32", outType=2), [1], [3], [1])
    both = n(
        "CONCATENATION", block, n("RESIZE_BILINEAR", small, size, halfPixelCenters=True), axis=3
    )
    features = n("MEAN", n("CONV_2D", both, n.w(12, 3, 3, 16), n.w(12), **ONE), [1, 2])
    n("SOFTMAX", n("FULLY_CONNECTED", features, n.w(5, 12), n.w(5)), beta=1)
    return n


TWIN = Graph(
    """
    a = Conv<strides=[2,2], pads=[0,0,1,1]>(x, w1, b1)
    stem = PRelu(a, slope)
    padded = Pad(stem, pads)
    d = Conv<group=8>(padded, w2, b2)
    deep = Clip(d, low, high)
    means = GlobalAveragePool(deep)
    g = Conv(means, w3, b3)
    gate = Sigmoid(g)
    gated = Mul(deep, gate)
    p = Conv(gated, w4, b4)
    block = Add(p, stem)
    small = MaxPool<kernel_shape=[2,2], strides=[2,2]>(block)
    large = Resize<mode="linear">(small, , , sizes)
    both = Concat<axis=1>(block, large)
    c = Conv<pads=[1,1,1,1]>(both, w5, b5)
    pooled = GlobalAveragePool(c)
    features = Flatten(pooled)
    logits = Gemm<transB=1>(features, w6, b6)
    y = Softmax(logits)
    """,
    x=normal(1, 3, 16, 16),
    **{
        f"w{i}": weight(8, *rest)
        for i, rest in enumerate([(3, 3, 3), (1, 3, 3), (8, 1, 1), (8, 1, 1)], 1)
    },
    **{f"b{i}": weight(size) for i, size in enumerate([8, 8, 8, 8, 12, 5], 1)},
    w5=weight(12, 16, 3, 3),
    w6=weight(5, 12),
    slope=weight(8, 1, 1),
    pads=[0, 0, 1, 1, 0, 0, 1, 1],
    low=0.0,
    high=6.0,
    sizes=[1, 8, 8, 8],
)


@pytest.fixture
def path(tmp_path: Path) -> Path:
    return tmp_path / "model.tflite"


@pytest.mark.parametrize("target", ["vulkan", "adreno-750"])
def test_nhwc_has_the_dispatches_of_its_nchw_twin(target: str, path: Path) -> None:
    variant = Variant(target, "fp16")
    ours, twin = variant.compile(mobile_network().save(path)), variant.compile(TWIN.model)
    # The twin first copies its input to put the channels last, where ours already are.
    assert count_dispatches(ours) == count_dispatches(twin) - 1
    assert schedules_of(ours) == schedules_of(twin)[1:]
    assert ours.inputs["t0"].shape == (1, 16, 16, 3)
    nodes = tflite.to_onnx(path, None, None)[0].graph.node
    assert [node.input for node in nodes if node.op_type == "Transpose"] == [["t0"]]


def test_a_network_runs_in_fp16_on_textures(path: Path) -> None:
    net = mobile_network()
    actual = Variant("adreno-750", "fp16").load(net.save(path)).run(net.feeds)
    assert_match(actual, run_litert(open_litert(path), net.feeds), "fp16")


def test_quantized_layers_stay_packed_and_exact_in_fp16(path: Path) -> None:
    n = Net()
    x = n("QUANTIZE", n.x(1, 6, 6, 32), to=Q("int8", 0.03, 5))
    filters = n.w(32, 3, 3, 32, kind=Q("int8", np.linspace(0.001, 0.002, 32)))
    bias = n.w(32, kind=Q("int32", 0.03 * np.linspace(0.001, 0.002, 32)))
    y = n("CONV_2D", x, filters, bias, to=Q("int8", 0.05, -3), **ONE)
    n("MEAN", n("ADD", x, y, to=Q("int8", 0.07, 1)), [1, 2], to=Q("int8", 0.02))
    module = Variant("native", "fp16").compile(n.save(path))
    actual = open_device("vulkan").load(module).run(n.feeds)
    assert_match(actual, run_litert(open_litert(path), n.feeds))
    assert weight_bytes(module) < 1.25 * 32 * 3 * 3 * 32


def test_open_sizes_have_the_files_defaults_or_those_asked_for(path: Path) -> None:
    mobile_network(open_axes=(0, 1, 2)).save(path)
    assert pumice.compile(path, "llvm").inputs["t0"].shape == (1, 16, 16, 3)
    shape = pumice.Dim("batch", max=3), pumice.Dim("height", min=4, max=20), 10, 3
    model, litert = CPU.load(path, shapes={"t0": shape}), open_litert(path)
    for sizes in (1, 20, 10, 3), (3, 7, 10, 3):
        feeds = {"t0": Net().draw(sizes, "float32")}
        assert_match(model.run(feeds), run_litert(litert, feeds))
    with pytest.raises(pumice.BadInputError, match="keep axis 3 at 3"):
        pumice.compile(path, shapes={"t0": (1, 16, 16, 4)})
    with pytest.raises(pumice.BadInputError, match="has no input 'batch'\n  its inputs: 't0'"):
        pumice.compile(path, shapes={"batch": 2})


def test_shapes_are_computed_from_open_sizes(path: Path) -> None:
    """These are the forms in which Keras's layers are converted if the batch is open."""
    n = Net()
    x = n.x(1, 4, 6, 2, open_axes=(0, 1))
    shape = n("SHAPE", x, to="int32", outType=2)
    batch, height = (n("STRIDED_SLICE", shape, [i], [i + 1], [1], shrinkAxisMask=1) for i in (0, 1))
    larger = n("PACK", batch, n("MUL", height, 2), 12, 3, valuesCount=4)
    y = n("TRANSPOSE_CONV", larger, n.w(3, 3, 3, 2), x, to="float32", **TWO)
    rows = n("RESHAPE", y, n("PACK", batch, -1, 3, valuesCount=3))
    n("SLICE", rows, [0, 1, 0], n("PACK", batch, -1, 2, valuesCount=3))
    n("FILL", n("PACK", batch, 2, valuesCount=2), 1.5, to="float32")
    n("RANGE", 0, height, 1)
    n("SPACE_TO_BATCH_ND", x, [2, 2], [[0, 0], [1, 1]])
    n("MIRROR_PAD", x, [[0, 0], [1, 2], [0, 0], [0, 0]], mode=1)
    shapes = {"t0": (pumice.Dim("batch", max=3), pumice.Dim("height", min=2, max=8), 6, 2)}
    feeds = {"t0": n.draw((2, 6, 6, 2), "float32")}
    actual = CPU.load(n.save(path), shapes=shapes).run(feeds)
    assert_match(actual, run_litert(open_litert(path), feeds))


def test_a_loop_whose_tensor_grows_fails(path: Path) -> None:
    n = Net()
    test, body = Net(parent=n), Net(parent=n)
    step, _ = test.x(kind="int32"), test.x(2)
    test("LESS", step, 4, to="bool")
    step, rows = body.x(kind="int32"), body.x(2)
    head = body("SLICE", rows, [0], body("RESHAPE", step, [1]))
    body.returns(body("ADD", step, 1), body("CONCATENATION", head, [1.0, 2.0]))
    n("WHILE", 0, n.x(2), to=["int32", "float32"], condSubgraphIndex=1, bodySubgraphIndex=2)
    model = CPU.load(n.save(path))
    with pytest.raises(pumice.BadInputError, match="changes its shape from step to step"):
        model.run(n.feeds)


def test_ports_have_the_signatures_names(path: Path) -> None:
    n = Net()
    b, a = n.x(3), n.x(3)
    n.sign("serving_default", {"a": a, "b": b}, {"a": n("SUB", a, b), "same": b})
    n.graph.outputs.append(b.index)
    outputs = CPU.load(n.save(path)).run({"a": np.float32([5, 6, 7]), "b": np.float32([1, 2, 4])})
    assert {name: each.tolist() for name, each in outputs.items()} == {
        "a_1": [4, 4, 3],
        "same": [1, 2, 4],
    }


def test_signatures_are_entry_points_that_share_variables(path: Path) -> None:
    add = Net()
    scale, start = Net(parent=add), Net(parent=add)

    def total(n: Net) -> tuple[Ref, Ref]:
        n("CALL_ONCE", to=[], initSubgraphIndex=start.number)
        handle = n("VAR_HANDLE", to="resource", sharedName="total")
        return handle, n("READ_VARIABLE", handle, to="float32", shape=[2])

    start(
        "ASSIGN_VARIABLE", start("VAR_HANDLE", to="resource", sharedName="total"), [1.0, 2.0], to=[]
    )
    (handle, old), x = total(add), add.x(2)
    new = add("ADD", old, x)
    add("ASSIGN_VARIABLE", handle, new, to=[])
    add.returns(new)
    add.sign("add", {"x": x}, {"total": new})
    rows = scale.x(1, 2, open_axes=(0,))
    scale.sign("scale", {"rows": rows}, {"y": scale("MUL", rows, total(scale)[1])})

    module = CPU.compile(add.save(path), shapes={"rows": (3, 2)})
    assert list(module.entries) == ["add", "scale"]
    model, litert = open_device("llvm").load(module), open_litert(path)
    feeds = {"add": {"x": np.float32([3, 5])}, "scale": {"rows": add.draw((3, 2), "float32")}}
    for name in "scale", "add", "add", "scale":
        expected = litert.get_signature_runner(name)(**feeds[name])
        assert_match(model.run(feeds[name], entry=name), expected)

    assert list(CPU.compile(f"{path}#scale").entries) == ["scale"]
    assert list(CPU.compile({"step": pumice.Entry(f"{path}#add")}).inputs) == ["x"]
    assert pumice.verify(f"{path}#add")
    with pytest.raises(
        pumice.BadInputError, match="several signatures\n  name one of 'add', 'scale'"
    ):
        pumice.verify(path)
    with pytest.raises(pumice.BadInputError, match="has no signature 'other'"):
        pumice.compile(f"{path}#other")


def test_reset_restores_a_variable(path: Path) -> None:
    n = Net()
    n("RNN", n.x(2, 3), n.w(4, 3), n.w(4, 4), n.w(4), n.variable(2, 4), fusedActivationFunction=4)
    model = CPU.load(n.save(path))
    [first], [second] = (model.run(n.feeds).values() for _ in range(2))
    assert not np.allclose(first, second)
    model.reset()
    np.testing.assert_array_equal(*model.run(n.feeds).values(), first)


def test_a_weight_may_follow_the_flatbuffer(path: Path) -> None:
    n = Net()
    n("ADD", n.x(2), [0.0, 0.0])
    n.model.buffers[1] = make("Buffer", offset=4096, size=8)
    outline = n.save(path).read_bytes().ljust(4096, b"\0")
    path.write_bytes(outline + np.float32([1, 2]).tobytes())
    [total] = CPU.load(path).run({"t0": np.float32([10, 20])}).values()
    assert total.tolist() == [11, 22]
    path.write_bytes(outline)
    with pytest.raises(pumice.BadInputError, match="a buffer ends after the file"):
        pumice.compile(path)


def test_the_commands_take_such_a_file(path: Path) -> None:
    n = Net()
    n("TANH", n.x(1, 4, open_axes=(0,)))
    n.save(path)
    assert "tanh" in output_of(*PUMICE, "profile", path, "--shape", "t0=2x4").lower()
    assert pumice.verify(path, shapes={"t0": (2, 4)})
    pumice.tune(path, "vulkan", tuning=path.with_suffix(".tuning"), budget_s=1)
    assert path.with_suffix(".tuning").exists()


def test_one_error_lists_all_that_is_unsupported(path: Path) -> None:
    n = Net()
    x = n("Mystery", n.x(1, 4, 4, 2), shape=(1, 4, 4, 2), custom=b"")
    n("SKIP_GRAM", n("EXP", x))
    n("FULLY_CONNECTED", x, n.w(3, 2), None, weightsFormat=1)
    n("ADD", x, x, fusedActivationFunction=5)
    n("MEAN", x, n.feed(np.int32([1])))
    n("CAST", x, to="string")
    with pytest.raises(pumice.UnsupportedError) as error:
        pumice.compile(n.save(path))
    assert [line.strip().partition(" (at")[0] for line in str(error.value).splitlines()[1:-1]] == [
        "Mystery",
        "SKIP_GRAM",
        "FULLY_CONNECTED with the option 'weightsFormat'",
        "ADD with a fused activation other than a ReLU",
        "MEAN with computed axes",
        "CAST with a tensor of STRING",
        "an output of STRING",
    ]
    assert "Mystery (at 't1')" in str(error.value)


def test_an_option_from_a_later_schema_is_refused(path: Path) -> None:
    """The options of a convolution stand in for those of ADD with more fields."""
    n = Net()
    n("ADD", n.x(2), n.x(2))
    n.graph.operators[0].builtinOptions = schema.Conv2DOptionsT(strideH=2)
    with pytest.raises(pumice.UnsupportedError, match="ADD with an option that is newer"):
        pumice.compile(n.save(path))


def test_operands_that_do_not_fit_are_named(path: Path) -> None:
    n = Net()
    n("ADD", n.x(2), n.x(3))
    with pytest.raises(pumice.BadInputError, match=r"ADD at 't2' is invalid: the sizes \(2, 3\)"):
        pumice.compile(n.save(path))


def test_subgraphs_that_call_themselves_are_refused(path: Path) -> None:
    n = Net()
    n("STABLEHLO_COMPOSITE", n.x(2), decompositionSubgraphIndex=0)
    with pytest.raises(pumice.BadInputError, match="nest more than"):
        pumice.compile(n.save(path))


def test_a_truncated_file_is_refused(path: Path) -> None:
    content = mobile_network().save(path).read_bytes()
    for length in [0, 7, *range(8, len(content) - 8, len(content) // 20)]:
        path.write_bytes(content[:length])
        with pytest.raises(pumice.BadInputError, match=r"truncated|not a TensorFlow Lite model"):
            pumice.compile(path)


def test_a_damaged_file_compiles_or_gets_an_error(path: Path) -> None:
    n = Net()
    x = n("QUANTIZE", n.x(1, 4, 4, 2), to=Q("int8", 0.1))
    y = n("CONV_2D", x, n.w(2, 1, 1, 2, kind=Q("int8", 0.1)), None, **TWO)
    n("RESHAPE", n("MEAN", y, [1, 2]), [2, 1])
    content = n.save(path).read_bytes()
    errors = 0
    for _ in range(150):
        damaged = bytearray(content)
        damaged[n.random.integers(len(content))] = n.random.choice([1, 3, 127, 255])
        path.write_bytes(damaged)
        try:
            tflite.to_onnx(path, None, None)
        except pumice.Error:
            errors += 1
    assert errors > 30


def test_a_missing_package_is_named(path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    with pytest.raises(pumice.UnsupportedError, match=r"pip install 'pumice\[tflite\]'"):
        pumice.compile(path)


def test_the_manual_lists_the_operators() -> None:
    table = (ROOT / "docs/tflite.md").read_text().partition("| Kind |")[2].partition("\n\n")[0]
    rows = [row.split("|")[2].strip() for row in table.splitlines()[2:]]
    assert sorted(", ".join(rows).split(", ")) == sorted(translating.RULES)
