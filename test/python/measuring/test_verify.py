"""`verify`, on a sound driver and on ones that are made to fail."""

import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import pytest
from typer.testing import CliRunner

import oracle
import pumice
from graphs import Graph, exactly, integers, normal, parse, weight
from matching import COVERING, Variant, count_dispatches, for_each, open_device
from module_files import replace_in_kernel
from networks import PRETRAINED, RANDOM
from programs import output_of
from pumice._cli.commands import app
from pumice._verify.comparing import find_change, find_error

# Only the kernel of 'middle' holds the constant 1.25.
TOWER = Graph(
    """
    [first] a = Conv<pads=[1,1,1,1]>(x, u)
    [rectify] b = Relu(a)
    [middle] c = Conv<pads=[1,1,1,1]>(b, v)
    [squash] d = Sigmoid(c)
    [amplify] e = Mul(d, gain)
    [last] f = Conv(e, w)
    [softmax] y = Softmax<axis=1>(f)
    """,
    x=normal(1, 3, 9, 7),
    u=weight(8, 3, 3, 3),
    v=weight(6, 8, 3, 3),
    w=weight(5, 6, 1, 1),
    gain=1.25,
)


class FaultyDevice(pumice.Device):
    """Runs a kernel whose 1.25 is 3% too large, in those runs for which `fails` says so."""

    def __init__(self, folder: Path, fails: Callable[[bool, int], bool]) -> None:
        """`fails` is told whether the dispatches are observed, and the run's number."""
        super().__init__(pumice._native.open_device("vulkan"), "vulkan", "vulkan")
        self._folder = folder
        self._fails = fails

    def load(self, module: pumice.Module) -> Any:
        is_observed = "#0" in module.outputs
        constants = struct.pack("<f", 1.25), struct.pack("<f", 1.25 * 1.03)
        sound = super().load(module)
        faulty = super().load(
            replace_in_kernel(module, *constants, self._folder / f"{is_observed}.pumice")
        )
        return Alternating(lambda run: faulty if self._fails(is_observed, run) else sound)


class Alternating:
    def __init__(self, model_for: Callable[[int], pumice.Model]) -> None:
        self._model_for = model_for
        self._runs = 0

    def run(self, feeds: Any) -> Any:
        self._runs += 1
        return self._model_for(self._runs).run(feeds)

    def reset(self) -> None:
        """Its models have no state."""

    def seed(self, seed: int) -> None:
        """Its models draw no random numbers."""


def verify(model: Any, variant: Variant, device: Any = None, **options: Any) -> Any:
    return pumice.verify(model, device or open_device("vulkan"), **vars(variant), **options)


@pytest.mark.parametrize("variant", COVERING, ids=str)
def test_a_sound_driver_passes(variant: Variant) -> None:
    result = verify(TOWER.model, variant)
    assert result, result
    assert (result._dispatches, result._skipped) == (
        count_dispatches(variant.compile(TOWER.model)),
        0,
    )


@pytest.mark.parametrize("variant", COVERING, ids=str)
def test_a_fault_is_blamed_on_its_node_alone(tmp_path: Path, variant: Variant) -> None:
    result = verify(TOWER.model, variant, FaultyDevice(tmp_path, lambda *_: True))
    assert not result
    [difference] = result._differences
    assert (difference.kind, set(difference.nodes)) == ("wrong", {"middle", "squash", "amplify"})
    assert difference.kernel.startswith("conv3x3")
    assert difference.error == pytest.approx(0.03, abs=0.002)


@pytest.mark.parametrize("bad_run", [1, 4])
def test_a_flaky_kernel_is_found(tmp_path: Path, bad_run: int) -> None:
    device = FaultyDevice(tmp_path, lambda _, run: run == bad_run)
    [difference] = pumice.verify(TOWER.model, device, repeats=4)._differences
    assert difference.kind == "flaky"
    assert "middle" in difference.nodes


@pytest.mark.parametrize(("bad_runs", "kind"), [({1, 2}, "disturbed"), ({2}, "flaky")])
def test_a_fault_that_hides_when_observed(tmp_path: Path, bad_runs: set[int], kind: str) -> None:
    device = FaultyDevice(tmp_path, lambda is_observed, run: not is_observed and run in bad_runs)
    [difference] = pumice.verify(TOWER.model, device, repeats=2)._differences
    assert difference.kind == kind
    assert "softmax" in difference.nodes


def test_a_fault_is_found_where_sizes_vary(tmp_path: Path) -> None:
    model = TOWER.model
    for port in [*model.graph.input, *model.graph.output]:
        port.type.tensor_type.shape.dim[2].dim_param = "height"
    options = {"shapes": {"height": pumice.Dim("height", max=12)}, "precision": "fp16"}
    assert pumice.verify(model, **options)
    device = FaultyDevice(tmp_path, lambda *_: True)
    [difference] = pumice.verify(model, device, feeds=TOWER.feeds, **options)._differences
    assert "middle" in difference.nodes


def test_dispatches_in_a_loop_are_counted_as_skipped() -> None:
    model = parse("""main(float[5] x, int64 n) => (float[5] y) {
        a = Neg(x)
        y = Loop(n, "", a) <body = turn(int64 i, bool go, float[5] v) => (bool more, float[5] w) {
            more = Identity(go)
            w = Sin(v)
        }>
    }""")
    result = pumice.verify(model, feeds={"x": np.arange(5, dtype=np.float32), "n": np.int64(3)})
    assert result, result
    assert result._dispatches > 0
    assert f"note: {result._skipped} more, in loops or branches" in str(result)


def test_a_concatenation_that_is_stored_in_place_is_compared_too() -> None:
    model = parse("""main(float[8, 8] x) => (float[8, 16] y) {
        a = MatMul(x, x)  b = MatMul(a, a)  c = Concat<axis=1>(a, b)  y = MatMul(x, c)
    }""")
    result = pumice.verify(model, repeats=1)
    assert result, result
    assert (result._dispatches, result._skipped) == (4, 0)


# In each, a rounding error upstream makes a large one downstream.
TOUCHY = {
    "steep softmax": Graph(
        "a = MatMul(x, w)  b = Mul(a, gain)  y = Softmax(b)",
        x=normal(33, 200),
        w=weight(200, 50),
        gain=60.0,
    ),
    "ties": Graph(
        "a = MatMul(x, w)  b = Mul(a, gain)  y = Floor(b)  z = Greater(a, y)",
        x=normal(300, 256),
        w=weight(256, 100),
        gain=500.0,
    ),
    "cancelling sum": Graph(
        "a = ReduceMean(x)  b = Sub(x, a)  y = ReduceSum(b)", x=normal(3000, scale=100)
    ),
    "sizes from data": Graph(
        "a = Sin(x)  b = Greater(a, half)  c = NonZero(b)  y = Cast<to=1>(c)",
        x=normal(7, 9),
        half=0.5,
    ),
    "not finite": Graph("y = Div(x, z)", x=exactly([1, -1, 0, 2]), z=exactly([0, 0, 0, 4])),
    "integers": Graph("a = Mul(x, x)  y = Gather(a, i)", x=integers(9), i=integers(4, high=9)),
}


@for_each(TOUCHY)
@pytest.mark.parametrize("variant", COVERING[1:3], ids=str)
def test_rounding_is_no_fault(graph: Graph, variant: Variant) -> None:
    result = verify(graph.model, variant, feeds=graph.feeds, repeats=1)
    assert result, result
    assert not result._skipped


@pytest.mark.full
@pytest.mark.parametrize("variant", COVERING, ids=str)
@pytest.mark.parametrize(
    "network", [RANDOM["mobilenet_v2"], PRETRAINED["minilm"]], ids=["cnn", "bert"]
)
def test_a_network_passes(network: Any, variant: Variant) -> None:
    options = {"shapes": network.shapes, "feeds": network.feeds(), "repeats": 2}
    result = verify(network.onnx_file(), variant, **options)
    assert result, result


@pytest.mark.parametrize(
    ("actual", "expected", "error"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], None),
        ([1, np.nan], [np.nan, 1], np.inf),
        ([-np.inf, 1], [np.inf, 1], np.inf),
        ([np.inf, 1], [60000, 1], np.inf),
        ([0, 0], [3e-5, -3e-5], None),
        ([-65504, 1], [-1e38, 1], 1.0),
        ([-10000, 1.05], [-10000, 1], 0.05),
        ([1] * 9999 + [1.05], [1] * 10000, 0.05),
        (2.5, 2, 0.25),
    ],
    ids=["same", "moved", "sign", "overflow", "flushed", "saturated", "masked", "one", "scalar"],
)
def test_floats_are_compared_by_position(actual: Any, expected: Any, error: float | None) -> None:
    found = find_error(np.array(actual, "f4"), [np.array(expected, "f4")], "float16", 1e-2)
    assert (found and found.error) == (error and pytest.approx(error, rel=1e-4))


def test_integers_are_exact() -> None:
    found = find_error(np.array([5, 2**60 + 1]), [np.array([5, 2**60])], "int64", 1e-2)
    assert found.details == f"1 of 2 elements differ: [1] is {2**60 + 1}, not {2**60}"


def test_repeats_are_compared_bit_for_bit() -> None:
    assert not find_change(np.array([np.nan]), np.array([np.nan]))
    assert find_change(np.array([0.0]), np.array([-0.0]))
    assert find_change(np.nextafter(np.ones(1), 2), np.ones(1))


def test_feeds_may_be_on_the_device(device: pumice.Device) -> None:
    assert pumice.verify(TOWER.model, device, feeds={"x": device.tensor(TOWER.feeds["x"])})


@pytest.mark.full
def test_a_pytorch_module() -> None:
    import torch

    result = pumice.verify(torch.nn.Linear(6, 5).eval(), example_inputs=(torch.zeros(2, 6),))
    assert result, result
    assert result._dispatches > 0


def test_it_reports_the_distance_from_fp32() -> None:
    result = pumice.verify(TOWER.model, precision="fp16", feeds=TOWER.feeds)
    outputs = Variant("native", "fp16").load(TOWER.model).run(TOWER.feeds)
    wanted = {name: oracle.relative_error(outputs[name], TOWER.expected[name]) for name in outputs}
    assert min(wanted.values()) > 1e-5
    assert result._distances == {"the model in fp32": pytest.approx(wanted, rel=0.01)}
    assert "differs from the model in fp32 by 0.0" in str(result)


def test_mistakes(module: pumice.Module) -> None:
    with pytest.raises(pumice.BadInputError, match="give the model"):
        pumice.verify(module)
    with pytest.raises(pumice.BadInputError, match="1 or more repeats"):
        pumice.verify(TOWER.model, repeats=0)
    with pytest.raises(pumice.BadInputError, match="input 'x' is missing"):
        pumice.verify(TOWER.model, feeds={})


def test_the_command_passes(folder: Path) -> None:
    command = ["verify", "classifier.onnx", "-i", "inputs.npz", "--repeats", "3"]
    printed = output_of(sys.executable, "-m", "pumice", *command)
    verdict, *notes = printed.splitlines()
    assert verdict.endswith("dispatches match the CPU, and 3 runs agree bit for bit")
    assert [note.split("'")[1] for note in notes] == ["scores", "features"]


def test_the_command_fails_on_a_fault(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    faulty = FaultyDevice(tmp_path, lambda *_: True)
    monkeypatch.setattr("pumice._device.device", lambda _: faulty)
    onnx.save(TOWER.model, tmp_path / "tower.onnx")
    result = CliRunner().invoke(app, ["verify", str(tmp_path / "tower.onnx")])
    assert result.exit_code == 1
    for part in ["'middle'", "kernel conv3x3", "differs from the CPU's", "by up to 3%"]:
        assert part in result.output
