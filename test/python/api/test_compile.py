"""`pumice.compile`, its options, and the module that it gives."""

import json
from pathlib import Path

import numpy as np
import pytest

import pumice
from graphs import Constant, Graph, filled, normal, weight
from matching import Variant, assert_match, in_vulkan_variants, needs

SPIRV_MAGIC = (0x07230203).to_bytes(4, "little")


def scopes(module: pumice.Module) -> set[str]:
    return {tensor.scope for tensor in module._handle.plans[0].tensors}


@pytest.mark.parametrize("precision", [None, "fp16"])
def test_ports_keep_the_models_order_and_types(classifier: Graph, precision: str | None) -> None:
    module = pumice.compile(classifier.model, precision=precision)
    assert list(module.inputs.items()) == [
        ("image", ((1, 3, 9, 7), np.float32)),
        ("bias", ((5,), np.float32)),
    ]
    assert list(module.outputs) == ["scores", "features"]
    assert module.outputs["scores"].shape == (1, 5)
    assert module.outputs["scores"].dtype == np.float32


def test_kernels_are_spirv_with_distinct_names(module: pumice.Module) -> None:
    assert module.kernels
    assert all(kernel.spirv.startswith(SPIRV_MAGIC) for kernel in module.kernels)
    assert len({kernel.name for kernel in module.kernels}) == len(module.kernels)


def test_the_portable_target_needs_only_vulkan_1_1(module: pumice.Module) -> None:
    assert needs(module)["vulkan_version"] == 11
    assert "CooperativeMatrix" not in needs(module).get("features", [])


def test_native_uses_cooperative_matrices() -> None:
    graph = Graph("y = MatMul(x, w)", x=normal(64, 64), w=weight(64, 64))
    module = pumice.compile(graph.model, "native", precision="fp16")
    assert "CooperativeMatrix" in needs(module)["features"]


def test_storage_chooses_the_scopes(classifier: Graph, module: pumice.Module) -> None:
    assert scopes(pumice.compile(classifier.model, storage="buffer")) == {"global"}
    assert scopes(pumice.compile(classifier.model, "native", storage="texture")) > {"global"}
    assert scopes(module) > {"global"}


def test_fp16_halves_the_weights(tmp_path: Path) -> None:
    graph = Graph("y = MatMul(x, w)", x=normal(8, 512), w=weight(512, 512))
    for precision in ["fp32", "fp16"]:
        pumice.compile(graph.model, precision=precision).save(tmp_path / precision)
    assert (tmp_path / "fp16").stat().st_size < 0.6 * (tmp_path / "fp32").stat().st_size


OVERFLOW = Graph(
    """
    ["/net/scale/up"] large = MatMul(x, up)
    ["/net/scale/down"] y = MatMul(large, down)
    """,
    x=filled(300, 4, 4),
    up=Constant(filled(300, 4, 4)),
    down=Constant(filled(1 / 1024, 4, 4)),
)


@pytest.mark.parametrize("names", [["/net/scale/up", "/net/scale/down"], ["net.scale"], "net"])
def test_keep_fp32_takes_nodes_and_modules(names: list[str] | str) -> None:
    model = Variant(precision="fp16").load(OVERFLOW.model, keep_fp32=names)
    assert_match(model.run(OVERFLOW.feeds), OVERFLOW.expected, "fp16")


def test_without_keep_fp32_the_same_run_fails() -> None:
    with pytest.raises(pumice.BadInputError, match="node '/net/scale/up': its result has a value"):
        Variant(precision="fp16").load(OVERFLOW.model).run(OVERFLOW.feeds)


def test_keep_fp32_takes_only_whole_parts_of_a_name() -> None:
    with pytest.raises(pumice.BadInputError, match=r"'/net/sca', .*\n.*'/net/scale/up'"):
        pumice.compile(OVERFLOW.model, keep_fp32=["/net/sca"])


@in_vulkan_variants
def test_output_is_deterministic(folder: Path, classifier: Graph, variant: Variant) -> None:
    variant.compile(classifier.model).save("from proto")
    variant.compile("classifier.onnx").save("from file")
    assert Path("from proto").read_bytes() == Path("from file").read_bytes()


def test_a_saved_module_loads_and_runs(
    folder: Path, classifier: Graph, module: pumice.Module, device: pumice.Device
) -> None:
    loaded = pumice.load(folder / "classifier.pumice")
    assert (loaded.inputs, loaded.outputs) == (module.inputs, module.outputs)
    assert loaded.kernels == module.kernels
    loaded.save("classifier.pumice")  # Over the file that it has mapped.
    assert_match(device.load(loaded).run(classifier.feeds), classifier.expected)


def test_a_dumped_stage_compiles_again(tmp_path: Path, device: pumice.Device) -> None:
    graph = Graph("s = Add(a, b)  y = Softmax(s)", a=normal(3, 5), b=normal(5))
    module = pumice.compile(graph.model, _dump_ir=tmp_path / "new" / "ir")

    dumped = sorted((tmp_path / "new" / "ir").rglob("*.*"))
    stages = [path for path in dumped if path.suffix == ".mlir"]
    assert len(stages) > 3
    disassemblies = [path for path in dumped if "OpEntryPoint" in path.read_text()]
    assert len(disassemblies) == len(module.kernels)
    assert_match(device.load(pumice.compile(stages[0])).run(graph.feeds), graph.expected)


def test_a_target_survives_json(classifier: Graph, device: pumice.Device) -> None:
    text = device.target.to_json()
    assert json.loads(text)["name"] == device.name
    target = pumice.Target.from_json(text)
    assert target == device.target
    native = pumice.compile(classifier.model, "native")
    assert pumice.compile(classifier.model, target).kernels == native.kernels


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_target_may_come_from_a_windows_editor(device: pumice.Device, encoding: str) -> None:
    content = device.target.to_json().replace("\n", "\r\n").encode(encoding)
    assert pumice.Target.from_json(content) == device.target


@pytest.mark.parametrize("text", ["", "{", "[]", "{}", '{"limits": 3}', '{"colour": "red"}'])
def test_a_bad_target_is_refused(text: str) -> None:
    with pytest.raises(pumice.BadInputError, match="target"):
        pumice.Target.from_json(text)


def test_a_target_with_absurd_numbers_is_refused(device: pumice.Device) -> None:
    target = json.loads(device.target.to_json())
    empty = {"m": 0, "n": 16, "k": 16, "operand": "F16", "accumulator": "F32"}
    for name, change in [
        ("matrix_shapes", {"matrix_shapes": [empty]}),
        ("storage_buffer_bytes", {"limits": target["limits"] | {"storage_buffer_bytes": 2**63}}),
    ]:
        with pytest.raises(pumice.BadInputError, match=f"'{name}'.*\n  correct the file"):
            pumice.Target.from_json(json.dumps(target | change))


def test_a_target_of_a_later_format_is_refused() -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"of format 2, .*\n  upgrade"):
        pumice.Target.from_json('{"added_later": 1, "format": 2}')


@pytest.mark.parametrize(
    ("option", "value", "choice"),
    [("target", "cuda", "llvm"), ("precision", "int8", "fp16"), ("storage", "image", "texture")],
)
def test_a_bad_option_lists_the_choices(
    classifier: Graph, option: str, value: str, choice: str
) -> None:
    with pytest.raises(pumice.BadInputError, match=rf"(?s){option} '{value}'.*{choice}"):
        pumice.compile(classifier.model, **{option: value})


def test_bad_text_ir_is_located(tmp_path: Path) -> None:
    (tmp_path / "kernel.mlir").write_text("\nnonsense")
    with pytest.raises(pumice.BadInputError, match=r"kernel\.mlir:2"):
        pumice.compile(tmp_path / "kernel.mlir")


@pytest.mark.parametrize(
    ("option", "value"),
    [("shapes", {"x": (1,)}), ("values", {"x": 1}), ("outputs", []), ("state", "auto")],
)
def test_text_ir_takes_no_option_that_changes_its_ports(option, value, tmp_path):
    (tmp_path / "kernel.mlir").write_text("")
    with pytest.raises(pumice.BadInputError, match=f"states its own ports\n  leave out {option}=$"):
        pumice.compile(tmp_path / "kernel.mlir", **{option: value})


def test_a_cpu_module_cannot_be_saved(classifier: Graph, tmp_path: Path) -> None:
    with pytest.raises(pumice.UnsupportedError, match="cannot be saved"):
        pumice.compile(classifier.model, "llvm").save(tmp_path / "cpu.pumice")


@pytest.mark.parametrize("name", ["classifier.onnx", "missing.pumice"])
def test_load_takes_only_modules(folder: Path, name: str) -> None:
    with pytest.raises(pumice.BadInputError, match=name):
        pumice.load(name)
