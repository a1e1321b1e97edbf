"""What phones get for small layers, sums in fp16, 8-bit networks, prompts and long attention."""

import json
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from onnx import numpy_helper

import oracle
import pumice
from adreno import plan_of
from adreno_model.costs import GPU, find_costs
from adreno_model.machine_code import compile_kernels
from adreno_model.trips import instructions
from graphs import Constant, Graph, any_of, normal, parse, scales, weight, zero
from matching import Variant, assert_match, count_dispatches, for_each, needs, open_device
from module_files import rewrite_kernels
from programs import ROOT
from pumice import Dim, Quantize
from quantization import round_to_nearest, weight_bytes

PHONE = Variant(GPU, "fp16")


def changed_phone(**fields) -> pumice.Target:
    profile = json.loads((ROOT / f"lib/Target/profiles/{GPU}.json").read_text())
    return pumice.Target.from_json(json.dumps(profile | fields))


def code_of(module: pumice.Module) -> str:
    return "".join(kernel.disassemble() for kernel in module._handle.plans[0].kernels)


@pytest.mark.parametrize("sums", ["fp32", "fp16"])
def test_a_deep_layer_on_a_small_image_fills_the_gpu(sums: str) -> None:
    graph = Graph("c = Conv(x, w)  y = Relu(c)", x=normal(1, 1024, 7, 7), w=weight(256, 1024, 1, 1))
    module = PHONE.compile(graph.model, accumulate=sums)
    with plan_of(module) as plan:
        (cost,) = (each for each in find_costs(plan) if "conv" in each.name)
    limits = cost.limits()
    assert limits["serial"] < max(limits["alu"], limits["fetch"])
    assert cost.resident >= 8
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected, "fp16")


def schedules_of(module: pumice.Module) -> str:
    return "".join(f"#schedule.{kernel.schedule}" for kernel in module._handle.plans[0].kernels)


@pytest.mark.parametrize(("depth", "group"), [(440, 1), (116, 1), (120, 2)])
def test_any_depth_is_split(depth: int, group: int) -> None:
    """110 vec4s take a team of an odd size, and 29 a partial last iteration."""
    graph = Graph(
        f"c = Conv<group={group}>(x, w)  y = Relu(c)",
        x=normal(1, depth * group, 5, 7),
        w=weight(40, depth, 1, 1),
    )
    assert re.search(r"split = ([3-9]|1\d)", schedules_of(PHONE.compile(graph.model)))
    PHONE.check(graph)


def separable(size: tuple[int, ...], outputs: int, window: int, more: str = "") -> Graph:
    channels, axes = size[1], len(size) - 2
    return Graph(
        f"""d = Conv<group={channels}, pads={[window // 2] * 2 * axes}{more}>(x, w, b)
            r = HardSwish(d)  p = Conv(r, v, c)  y = Relu(p)""",
        x=normal(*size),
        w=weight(channels, 1, *[window] * axes),
        b=weight(channels),
        v=weight(outputs, channels, *[1] * axes),
        c=weight(outputs),
    )


SEPARABLE = {
    "split": separable((1, 144, 15, 14), 24, 3),
    "strided": separable((2, 40, 23, 21), 37, 5, ", strides=[2,2]"),
    "dilated": separable((1, 8, 70, 67), 3, 3, ", dilations=[2,2]"),
    "one-axis": separable((1, 32, 203), 64, 7),
}


@for_each(SEPARABLE)
@pytest.mark.parametrize("target", ["adreno-660", GPU])
def test_a_depthwise_convolution_joins_the_next(target: str, graph: Graph) -> None:
    module = Variant(target).compile(graph.model)
    (fused,) = (kernel for kernel in module.kernels if "conv" in kernel.name)
    assert fused.name.startswith("depthwise")
    assert "OpControlBarrier" in code_of(module)
    assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected)


def test_a_depthwise_convolution_with_another_reader_is_stored() -> None:
    graph = Graph(
        "d = Conv<group=8, pads=[1,1,1,1]>(x, w)  p = Conv(d, v)  y = Add(p, d)",
        x=normal(1, 8, 16, 16),
        w=weight(8, 1, 3, 3),
        v=weight(8, 8, 1, 1),
    )
    PHONE.check(graph)
    assert not any(re.match("depthwise.*conv", k.name) for k in PHONE.compile(graph.model).kernels)


def test_a_separable_convolution_can_be_tuned_and_verified() -> None:
    graph = SEPARABLE["split"]
    ((key, task),) = (
        t for t in PHONE.list_tasks(graph.model).items() if "graph.conv" in t[1].source
    )
    for schedule in task.schedules[1], task.schedules[-1]:
        module = PHONE.compile_tuned(graph.model, {key: schedule})
        assert schedule in schedules_of(module)
        assert_match(open_device("vulkan").load(module).run(graph.feeds), graph.expected, "fp16")
    assert pumice.verify(graph.model, "vulkan", target=GPU, precision="fp16")


def test_a_squeeze_and_excite_scales_the_next_operand() -> None:
    graph = Graph(
        """a = Conv(x, w)  p = GlobalAveragePool(a)  s = Sigmoid(p)  m = Mul(a, s)
           y = Conv(m, v)""",
        x=normal(1, 8, 9, 9),
        w=weight(48, 8, 1, 1),
        v=weight(16, 48, 1, 1),
    )
    assert not any(kernel.name.startswith("mul") for kernel in PHONE.compile(graph.model).kernels)
    PHONE.check(graph)


def round_relaxed_results(words: tuple[int, ...]) -> list[int]:
    """Rounds each relaxed sum and product to 11 bits, which lavapipe would not do.

    That is Veltkamp's splitting: with t = x * 8193, the result is t - (t - x).
    """
    type_float, constant, function, decorate, add, subtract, multiply = (
        22,
        43,
        54,
        71,
        129,
        131,
        133,
    )
    vector_times_scalar, relaxed_precision, no_contraction = 142, 0, 42
    code = [(op, list(operands)) for _, op, operands in instructions(words)]
    relaxed = {args[0] for op, args in code if op == decorate and args[1] == relaxed_precision}
    if not relaxed:
        return list(words)
    (scalar,) = (args[0] for op, args in code if op == type_float)
    factor = last = words[3]
    body, exact = [], []
    for op, args in code:
        if op == function:
            body.append((constant, [scalar, factor, *struct.unpack("I", struct.pack("f", 8193))]))
        if op not in (add, multiply) or args[1] not in relaxed:
            body.append((op, args))
            continue
        kind, result, x, t, rest = *args[:2], last + 1, last + 2, last + 3
        last += 3
        body += [
            (op, [kind, x, *args[2:]]),
            (multiply if kind == scalar else vector_times_scalar, [kind, t, x, factor]),
            (subtract, [kind, rest, t, x]),
            (subtract, [kind, result, t, rest]),
        ]
        exact += [(decorate, [each, no_contraction]) for each in (x, t, rest, result)]
    first = next(at for at, (op, _) in enumerate(body) if op == decorate)
    body[first:first] = exact
    flat = (word for op, args in body for word in ((len(args) + 1) << 16 | op, *args))
    return [*words[:3], last + 1, 0, *flat]


@for_each(
    {
        "window": Graph(
            "r = Relu(x)  y = Conv<pads=[1,1,1,1]>(r, w)",
            x=normal(1, 512, 7, 7),
            w=weight(16, 512, 3, 3),
        ),
        "ragged": Graph("r = Relu(x)  y = MatMul(r, w)", x=normal(29, 4006), w=weight(4006, 24)),
    }
)
def test_long_sums_in_fp16_are_as_exact_as_short_ones(graph: Graph, tmp_path: Path) -> None:
    """One sum of all these terms in fp16 would be off by about 1%."""
    module = PHONE.compile(graph.model, accumulate="fp16")
    errors = [
        oracle.relative_error(
            open_device("vulkan").load(each).run(graph.feeds)["y"], graph.expected["y"]
        )
        for each in (module, rewrite_kernels(module, round_relaxed_results, tmp_path / "a.pumice"))
    ]
    assert 2 * errors[0] < errors[1] < 0.003


def quantized_block() -> Graph:
    """A stem, a pooling, and two residual additions, as ONNX Runtime's quantizer writes them."""
    nodes, tensors = [], {"x": normal(1, 3, 20, 20), "middle": zero(-3, np.int8)}

    def through_bytes(name: str, node: str, scale: float) -> None:
        tensors[f"{name}_s"] = scale
        nodes.append(f"{name}_f = {node}  {name}_q = QuantizeLinear({name}_f, {name}_s, middle)")
        nodes.append(f"{name} = DequantizeLinear({name}_q, {name}_s, middle)")

    def convolve(name: str, x: str, *shape: int, group: int = 1) -> None:
        size = 0.01 / np.sqrt(np.prod(shape[1:]))
        tensors[f"{name}_w"] = Constant(any_of(np.int8, *shape))
        tensors[f"{name}_ws"], tensors[f"{name}_b"] = scales(size, shape[0]), weight(shape[0])
        nodes.append(f"{name}_v = DequantizeLinear<axis=0>({name}_w, {name}_ws)")
        pads = [shape[-1] // 2] * 4
        through_bytes(name, f"Conv<pads={pads}, group={group}>({x}, {name}_v, {name}_b)", 0.041)

    through_bytes("a", "Identity(x)", 0.031)
    convolve("b", "a", 80, 3, 5, 5)
    through_bytes("c", "MaxPool<kernel_shape=[2,2], strides=[2,2]>(b)", 0.041)
    convolve("d", "c", 80, 1, 3, 3, group=80)
    convolve("e", "d", 64, 80, 3, 3)
    convolve("shortcut", "c", 64, 80, 1, 1)
    through_bytes("f", "Add(e, shortcut)", 0.053)
    convolve("g", "f", 64, 64, 3, 3)
    through_bytes("h", "Add(g, f)", 0.067)
    convolve("y", "h", 72, 64, 1, 1)
    return Graph("\n".join(nodes), **tensors)


@pytest.mark.parametrize("signed", [False, True])
def test_a_quantized_network_stays_in_bytes(signed: bool) -> None:
    graph = quantized_block()
    module = Variant(changed_phone(prefers_signed_dots=signed), "fp16").compile(graph.model)
    (plan,) = module._handle.plans
    # One quantizes the input, one pools, and six convolve.
    assert count_dispatches(module) == 8
    ports = {port.tensor for port in (*plan.entries[0].inputs, *plan.entries[0].outputs)}
    inner = [each for at, each in enumerate(plan.tensors) if not each.is_weight and at not in ports]
    assert {each.dtype for each in inner if each.size > 256} == {"int8"}
    # Sums in floats and in integers round differently near a tie.
    actual = open_device("vulkan").load(module).run(graph.feeds)["y"]
    levels = np.round(abs(actual - graph.expected["y"]) / 0.041)
    assert levels.max() <= 1
    assert levels.mean() < 0.05


def test_a_quantized_network_takes_a_desktops_matrices_of_bytes() -> None:
    desktop = json.loads((ROOT / "test/lit/Inputs/desktop.json").read_text())
    desktop["features"].append("IntegerDot")
    desktop["matrix_shapes"].append(
        {"m": 16, "n": 16, "k": 32, "operand": "I8", "accumulator": "I32"}
    )
    target = pumice.Target.from_json(json.dumps(desktop))
    for precision in "fp32", "fp16":
        module = pumice.compile(quantized_block().model, target, precision=precision)
        assert count_dispatches(module) == 8
        assert schedules_of(module).count("#schedule.matrices<shape = [16, 16, 32]") == 5


def prompt(weights: np.ndarray):
    model = parse(f"main(float[1,M,{len(weights)}] x) => (float[1,M,N] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return model


ROUNDINGS = {
    "int4": Quantize(4, activations="int8"),
    "zero-points": Quantize(4, 64, symmetric=False, activations="int8"),
    "int8": Quantize(8, activations="int8"),
}
OPEN_ROWS = {"shapes": {"M": Dim("M", max=150)}}
WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (256, 70)).astype(np.float32)


@pytest.mark.parametrize("how", ROUNDINGS.values(), ids=ROUNDINGS.keys())
@pytest.mark.parametrize(
    "target",
    [GPU, changed_phone(prefers_signed_dots=True, family="Mali"), changed_phone(family="Desktop")],
    ids=["adreno", "mali", "desktop"],
)
def test_activations_are_rounded_by_block(how: Quantize, target) -> None:
    module = Variant(target, "fp16").compile(prompt(WEIGHTS), quantize=how, **OPEN_ROWS)
    assert "IntegerDot" in needs(module)["features"]
    # The rows range from far below fp16's to far above 1, and one is all zeros.
    x = np.random.default_rng(1).normal(size=(1, 37, 8, 32)).astype(np.float32)
    x *= np.float32([0, *np.geomspace(1e-6, 1e3, 36)]).reshape(-1, 1, 1)
    step = np.maximum(abs(x).max(-1, keepdims=True) * np.float32(1 / 127), 1e-30)
    rows = (np.round(x / step) * step).reshape(1, 37, -1)
    expected = rows @ round_to_nearest(WEIGHTS.T, how).T
    actual = open_device("vulkan").load(module).run({"x": x.reshape(rows.shape)})["y"]
    assert abs(actual[0, 0]).max() < 1e-20
    # Unrounded rows would be off by 0.5%.
    assert max(map(oracle.relative_error, actual[0, 1:], expected[0, 1:])) < 1e-3


@pytest.mark.parametrize(
    ("target", "rows"),
    [("adreno-660", 64), (changed_phone(emulates_dots=True), 64), (GPU, 1)],
    ids=["no-dots", "slow-dots", "one-row"],
)
def test_activations_stay_floats_where_rounding_gains_nothing(target, rows: int) -> None:
    rounded, plain = (
        Variant(target, "fp16").compile(prompt(WEIGHTS), quantize=how, shapes={"M": rows})
        for how in (ROUNDINGS["int4"], "int4")
    )
    assert code_of(rounded) == code_of(plain)


def test_only_int8_activations_are_known() -> None:
    with pytest.raises(pumice.BadInputError, match=r"activations is 'int4'\n  give 'int8'"):
        Quantize(4, activations="int4")


def test_a_prompt_unpacks_each_weight_for_many_rows() -> None:
    weights = np.tile(WEIGHTS[:, :64], (2, 16))
    slots = {}
    for how in "int4", ROUNDINGS["int4"]:
        module = PHONE.compile(prompt(weights), quantize=how, shapes={"M": 240})
        assert weight_bytes(module) == weights.size // 32 * (16 + 2)
        with plan_of(module) as plan:
            assert not any(each.summary["Spills"] for each in compile_kernels(plan, GPU))
            (cost,) = (each for each in find_costs(plan) if "matmul" in each.name)
        slots[how == "int4"] = cost.total("slots") / (240 * weights.size)
    assert slots[True] < 1.6
    assert slots[False] < 0.55


def test_a_tall_tile_reads_merged_heads_without_spills() -> None:
    text = """main(float[1,1024,256] q, float[1,1024,64] k) => (float[1,1024,N] y) {
        a = Attention<q_num_heads=16, kv_num_heads=4>(q, k, k)  y = MatMul(a, w) }"""
    model = parse(text, opset=23)
    model.graph.initializer.append(numpy_helper.from_array(np.tile(WEIGHTS[:, :64], 8), "w"))
    module = PHONE.compile(model, quantize="int4")
    assert "attention_tiles" in schedules_of(module)
    assert "rows = 12" in schedules_of(module)
    with plan_of(module) as plan:
        assert not any(each.summary["Spills"] for each in compile_kernels(plan, GPU))


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("target", ["adreno-660", GPU, "mali-g610"])
def test_long_attention_stores_no_scores(target: str, causal: int) -> None:
    text = f"""main(float[1,2,Q,32] q, float[1,2,K,32] k, float[1,2,K,32] v) => (float[1,2,Q,32] y)
        {{ y = Attention<is_causal={causal}>(q, k, v) }}"""
    model = parse(text, opset=23)
    shapes = {name: Dim(name, max=4096) for name in "QK"}
    module = Variant(target, "fp16").compile(model, shapes=shapes)
    assert max(each.size for each in module._handle.plans[0].tensors) <= 2 * 4096 * 32 * 4
    loaded, random = open_device("vulkan").load(module), np.random.default_rng(0)
    for length in 1, 77:
        feeds = {name: normal(1, 2, length, 32)(random) for name in "qkv"}
        assert_match(loaded.run(feeds), oracle.reference(model, feeds), "fp16")


@pytest.mark.parametrize("target", [GPU, "native"])
def test_many_pieces_whose_lengths_depend_on_data(target: str) -> None:
    """The slice makes a nested concatenation shorter than its pieces."""
    count = 11
    nodes = "".join(f"m{i} = Greater(x, t{i})  p{i} = Compress(x, m{i})\n" for i in range(count))
    pieces = ", ".join(f"p{i}" for i in range(count))
    graph = Graph(
        f"""{nodes} all = Concat<axis=0>({pieces})  front = Slice(all, zero, end)
        twice = Concat<axis=0>(front, all, x)  y = Mul(twice, twice)""",
        x=normal(13),
        zero=[0],
        end=[-5],
        **{f"t{i}": i / 2 - 2 for i in range(count)},
    )
    model = graph.model
    model.graph.output[0].type.tensor_type.shape.dim[0].dim_param = "length"
    assert_match(Variant(target).load(model).run(graph.feeds), graph.expected)
