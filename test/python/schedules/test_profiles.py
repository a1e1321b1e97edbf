"""The built-in profiles, and modules for several targets."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest

import adreno
import oracle
import pumice
from graphs import Graph, normal, weight
from matching import assert_match, assert_partners, needs, open_device, take_detections
from module_files import without_first_plan
from programs import PUMICE, ROOT, output_of
from pumice import _mesa, _native
from pumice._verify.reference import changed
from servers import Server
from small_networks import CONVOLUTIONAL, SMALL, TRANSFORMER

PROFILES = {
    path.stem: json.loads(path.read_text())
    for path in sorted((ROOT / "lib/Target/profiles").glob("*.json"))
}


def test_each_profile_is_named_as_its_file() -> None:
    assert [profile["name"] for profile in PROFILES.values()] == list(PROFILES)
    assert {"adreno-660", "adreno-830", "mali-g610", "android-2022"} < set(PROFILES)


def test_an_unknown_target_lists_the_profiles() -> None:
    with pytest.raises(pumice.BadInputError, match=r"no target 'adreno-1'\n.* adreno-660, "):
        pumice.compile(CONVOLUTIONAL.model, "adreno-1")


def assert_within(module: pumice.Module, profile: str, family: str = "") -> None:
    used, offered = needs(module), PROFILES[profile]
    assert used["family"] == (family or offered["family"])
    assert used["vulkan_version"] <= offered["vulkan_version"]
    assert set(used.get("features", [])) <= set(offered["features"])
    assert used["subgroup_size"] == 0
    for limit, amount in used["limits"].items():
        assert amount <= offered["limits"][limit], limit


@pytest.fixture(scope="module")
def lavapipe() -> pumice.Device:
    return open_device("vulkan")


@pytest.fixture(scope="module")
def swiftshader() -> Iterator[pumice.Device]:
    """In a server, since a process keeps the drivers that it first found."""
    driver = Path(os.environ["PUMICE_DEBIAN"], "chromium/usr/lib/chromium/vk_swiftshader_icd.json")
    with Server(VK_DRIVER_FILES=str(driver)) as server, server.open() as device:
        assert "SwiftShader" in device.name
        yield device


on_each_profile = pytest.mark.parametrize(
    ("profile", "driver"),
    [*((profile, "lavapipe") for profile in PROFILES), ("android-2022", "swiftshader")],
)


@on_each_profile
@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL.keys())
def test_a_small_network_keeps_to_the_profile_and_matches(
    graph: Graph, profile: str, driver: str, request: pytest.FixtureRequest
) -> None:
    module = pumice.compile(graph.model, profile, precision="fp16")
    assert_within(module, profile)
    actual = request.getfixturevalue(driver).load(module).run(graph.feeds)
    assert_match(actual, graph.expected, "fp16")


def read_families() -> list[str]:
    schema = re.sub(r"//.*|\(.*?\)", "", (ROOT / "runtime/schema/Target.fbs").read_text())
    [values] = re.findall(r"enum Family : ubyte {(.*?)}", schema, re.DOTALL)
    return re.findall(r"\w+", values)


@pytest.mark.parametrize("family", read_families())
@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL.keys())
def test_a_small_network_matches_with_the_policy_of_each_family(
    graph: Graph, family: str, lavapipe: pumice.Device
) -> None:
    """A new family needs no profile to be tested."""
    module = pumice.compile(graph.model, changed(lavapipe.target, family=family), precision="fp16")
    assert needs(module)["family"] == family
    assert_match(lavapipe.load(module).run(graph.feeds), graph.expected, "fp16")


@pytest.mark.full
@on_each_profile
@pytest.mark.parametrize("name", adreno.NETWORKS)
def test_a_whole_network_keeps_to_the_profile_and_matches(
    name: str, profile: str, driver: str, request: pytest.FixtureRequest
) -> None:
    module = adreno.compile_network(name, profile)
    assert_within(module, profile)
    network = adreno.find_network(name)
    actual = request.getfixturevalue(driver).load(module).run(network.feeds())
    expected = dict(oracle.reference(network.onnx_file(), network.feeds()))
    if name == "ssdlite":
        assert_partners(take_detections(actual), take_detections(expected))
    assert_match(actual, expected, "fp16")


def plan_names(module: pumice.Module) -> list[str]:
    return [plan.needs.name for plan in module._handle.plans]


def test_several_targets_give_a_plan_each_and_share_equal_weights(tmp_path: Path) -> None:
    def size(target: str | list[str]) -> tuple[int, int]:
        module = pumice.compile(TRANSFORMER.model, target)
        module.save(tmp_path / "module.pumice")
        assert plan_names(pumice.load(tmp_path / "module.pumice")) == list(np.ravel(target))
        weights = sum(tensor.size for tensor in module._handle.plans[0].tensors if tensor.is_weight)
        return (tmp_path / "module.pumice").stat().st_size, weights

    alone, weights = size("adreno-750")
    together, _ = size(["adreno-750", "adreno-660"])
    assert together <= 2 * alone - weights


@pytest.mark.parametrize("last", ["vulkan", "native"])
def test_a_device_takes_the_plan_that_suits_it(last: str, device: pumice.Device) -> None:
    """Lavapipe could run any of them."""
    graph = CONVOLUTIONAL
    model = device.load(
        pumice.compile(graph.model, ["adreno-750", "mali-g610", last], precision="fp16")
    )
    assert_match(model.run(graph.feeds), graph.expected, "fp16")
    (alone,) = pumice.compile(graph.model, last, precision="fp16")._handle.plans
    rows = model.profile(graph.feeds, warm_up_s=0, duration_s=0).rows
    assert [row.schedule for row in rows] == [
        alone.kernels[dispatch.kernel].schedule for dispatch in alone.dispatches
    ]


def test_a_large_portable_module_has_a_plan_for_desktops(tmp_path: Path) -> None:
    graph = Graph(
        "a = Conv<pads=[1,1,1,1]>(x, w)  r = Relu(a)  c = Conv(r, v)  y = Softmax<axis=1>(c)",
        x=normal(1, 300, 7, 7),
        w=weight(510, 300, 3, 3),
        v=weight(70, 510, 1, 1),
    )
    module = pumice.compile(graph.model, "vulkan", precision="fp16")
    first, second = module._handle.plans
    assert_within(module, "vulkan")
    desktop = without_first_plan(module, tmp_path / "desktop.pumice")
    assert_within(desktop, "vulkan", family="Desktop")
    assert_match(open_device("vulkan").load(desktop).run(graph.feeds), graph.expected, "fp16")

    def count_threads(plan: _native.Plan) -> int:
        products = (each for each in plan.dispatches if "conv" in plan.kernels[each.kernel].name)
        return sum(each.groups * plan.kernels[each.kernel].workgroup_size for each in products)

    assert count_threads(second) > 3 * count_threads(first)
    weights = sum(tensor.size for tensor in first.tensors if tensor.is_weight)
    assert (tmp_path / "desktop.pumice").stat().st_size < 1.1 * weights
    on_amd = _mesa.take_statistics(module, "navi31")
    assert on_amd == _mesa.take_statistics(desktop, "navi31")
    assert plan_names(pumice.compile(graph.model, "android-2022")) == ["android-2022"]


# Winograd's algorithm, attention and a gate each make the two plans' dispatches differ.
MIXED = Graph(
    """
    c = Conv<pads=[1,1,1,1]>(x, w)  r = Reshape(c, rows)  t = Transpose<perm=[0,2,1]>(r)
    s = MatMul(t, r)  p = Softmax(s)  a = MatMul(p, t)
    g = MatMul(a, u)  h = MatMul(a, v)  e = Sigmoid(g)  y = Mul(e, h)
    """,
    x=normal(1, 192, 16, 16, scale=0.3),
    w=weight(192, 192, 3, 3),
    rows=[1, 192, 256],
    u=weight(192, 256),
    v=weight(192, 256),
)


def test_the_plan_for_desktops_has_its_own_dispatches_and_no_weights(tmp_path: Path) -> None:
    module = pumice.compile(MIXED.model, "vulkan", precision="fp16")
    first, second = module._handle.plans
    assert len(second.dispatches) < len(first.dispatches)
    desktop = without_first_plan(module, tmp_path / "desktop.pumice")
    assert_match(open_device("vulkan").load(desktop).run(MIXED.feeds), MIXED.expected, "fp16")
    weights = sum(tensor.size for tensor in first.tensors if tensor.is_weight)
    assert (tmp_path / "desktop.pumice").stat().st_size < weights + 200_000


@pytest.mark.parametrize("family", ["Portable", "Desktop"])
def test_verify_compares_either_plan_of_the_portable_target(family: str) -> None:
    target = pumice.Target.from_json(json.dumps(PROFILES["vulkan"] | {"family": family}))
    result = pumice.verify(MIXED.model, open_device("vulkan"), target=target, repeats=1)
    plans = pumice.compile(MIXED.model, "vulkan")._handle.plans
    assert result
    # A desktop GPU takes the second plan of either target.
    own = json.loads(open_device("vulkan").target.to_json())["family"]
    assert result._dispatches == len(plans["Desktop" in (family, own)].dispatches)


def test_each_target_dumps_into_a_folder_of_its_own(tmp_path: Path) -> None:
    pumice.compile(CONVOLUTIONAL.model, ["adreno-750", "vulkan"], _dump_ir=tmp_path)
    assert sorted(path.parent.name for path in tmp_path.glob("*/00-source.mlir")) == ["0", "1"]


@pytest.mark.parametrize(
    ("targets", "message"),
    [([], "list of targets is empty"), (["vulkan", "llvm"], "'llvm' cannot be one of several")],
)
def test_a_bad_list_is_refused(targets: list[str], message: str) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        pumice.compile(CONVOLUTIONAL.model, targets)


def test_verify_takes_one_target() -> None:
    with pytest.raises(pumice.BadInputError, match="give one target"):
        pumice.verify(CONVOLUTIONAL.model, "vulkan", target=["adreno-750", "vulkan"])


def test_the_command_line_takes_several_targets(folder: Path) -> None:
    targets = ["--target", "mali-g610", "--target", ROOT / "test/python/profiles/navi31.json"]
    lines = output_of(*PUMICE, "compile", "classifier.onnx", *targets).splitlines()
    assert [line.split()[-1] for line in lines] == ["'mali-g610'", "'navi31'"]
    assert plan_names(pumice.load("classifier.pumice")) == ["mali-g610", "navi31"]
