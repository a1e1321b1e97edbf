"""Devices, and the models that they load."""

import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import pumice
from graphs import Graph, integers, parse
from matching import assert_match
from programs import run_python


def unaligned(array: NDArray[Any]) -> NDArray[Any]:
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def test_every_listed_device_opens() -> None:
    devices = pumice.devices()
    assert {"vulkan:0", "llvm"} <= devices.keys()
    for spec, target in devices.items():
        assert pumice.is_available(spec)
        assert pumice.device(spec).target == target


@pytest.mark.parametrize(("spec", "hint"), [("vulkan:99", "vulkan:0"), ("cuda", "vulkan")])
def test_an_unknown_device(spec: str, hint: str) -> None:
    assert not pumice.is_available(spec)
    with pytest.raises(pumice.BadInputError, match=f"(?s)'{spec}'.*{hint}"):
        pumice.device(spec)


def test_a_model_outlives_its_device(classifier: Graph, module: pumice.Module) -> None:
    with pumice.device("vulkan") as device:
        model = device.load(module)
    assert_match(model.run(classifier.feeds), classifier.expected)
    with pytest.raises(pumice.BadInputError, match="closed"):
        device.load(module)


def test_a_module_for_another_back_end_is_refused(module: pumice.Module) -> None:
    with pytest.raises(pumice.UnsupportedError, match="compile the model for this device"):
        pumice.device("llvm").load(module)


def test_a_device_loads_only_modules(device: pumice.Device) -> None:
    with pytest.raises(pumice.BadInputError, match=r"pumice\.load"):
        device.load("classifier.pumice")


@pytest.mark.parametrize(
    "rearrange",
    [
        np.asfortranarray,
        lambda array: array.astype(">f4"),
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[..., ::-1].copy()[..., ::-1],
        unaligned,
    ],
    ids=["column-major", "big-endian", "strided", "reversed", "unaligned"],
)
def test_inputs_in_any_order(
    classifier: Graph, model: pumice.Model, rearrange: Callable[[NDArray[Any]], NDArray[Any]]
) -> None:
    feeds = {name: rearrange(array) for name, array in classifier.feeds.items()}
    assert_match(model.run(feeds), classifier.expected)


def test_outputs_have_their_actual_shapes(device: pumice.Device) -> None:
    graphs = [
        Graph("y = NonZero(x)  z = Neg(x)", x=integers(size, low=0, high=2, dtype="int32"))
        for size in (7, 30, 1)
    ]
    source = parse("main(int32[n] x) => (int64[1,?] y, int32[n] z) { y = NonZero(x)  z = Neg(x) }")
    model = device.load(pumice.compile(source, shapes={"n": pumice.Dim("n", max=30)}))
    for graph in graphs:
        assert_match(model.run(graph.feeds), graph.expected)
        assert_match(model.submit(graph.feeds).wait(), graph.expected)


def test_a_run_leaves_earlier_outputs_alone(classifier: Graph, model: pumice.Model) -> None:
    first = model.run(classifier.feeds)
    second = model.run({name: -array for name, array in classifier.feeds.items()})
    assert not np.allclose(first["scores"], second["scores"])
    assert_match(first, classifier.expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"bias": None}, "input 'bias' is missing"),
        ({"extra": np.zeros(5, np.float32)}, "there is no input 'extra'"),
        ({"bias": np.zeros(4, np.float32)}, "'bias' must be float32[5], but is float32[4]"),
        ({"bias": np.zeros(5, np.int32)}, "'bias' must be float32[5], but is int32[5]"),
        ({"bias": np.zeros(5)}, "'bias' must be float32[5], but is float64[5]"),
        (
            {"bias": np.zeros(5, np.complex64)},
            "'bias' has elements of type complex64\n  the model takes 'image' as",
        ),
        ({"bias": "text"}, "'bias' has elements of type str"),
    ],
)
def test_a_wrong_input(
    classifier: Graph, model: pumice.Model, change: dict[str, Any], message: str
) -> None:
    feeds = {name: v for name, v in {**classifier.feeds, **change}.items() if v is not None}
    with pytest.raises(pumice.BadInputError, match=re.escape(message)):
        model.run(feeds)


@pytest.mark.parametrize("method", ["run", "benchmark", "profile"])
def test_inputs_without_names(classifier: Graph, model: pumice.Model, method: str) -> None:
    with pytest.raises(pumice.BadInputError, match="dict from name to array"):
        getattr(model, method)(classifier.feeds["image"])


@pytest.mark.parametrize("shared", [True, False], ids=["one-model", "a-model-each"])
def test_threads(
    classifier: Graph, device: pumice.Device, model: pumice.Model, shared: bool
) -> None:
    def work(scale: int) -> None:
        feeds = {name: array * scale for name, array in classifier.feeds.items()}
        own = model if shared else device.load(pumice.compile(classifier.model))
        first = own.run(feeds)
        for _ in range(20):
            np.testing.assert_equal(own.run(feeds), first)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_python_exits_cleanly_with_live_models(folder: Path) -> None:
    result = run_python("""
        import numpy, pumice
        device = pumice.device("vulkan")
        cycle = [device.load(pumice.load("classifier.pumice"))]
        cycle.append(cycle)
        outputs = cycle[0].run(numpy.load("inputs.npz"))
    """)
    assert (result.returncode, result.stderr) == (0, "")


def test_without_a_vulkan_driver(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("VK_DRIVER_FILES", str(folder / "missing.json"))
    result = run_python("""
        import pumice
        assert not pumice.is_available("vulkan")
        assert list(pumice.devices()) == ["llvm"]
        pumice.compile("classifier.onnx", "vulkan")
        pumice.device("vulkan")
    """)
    assert result.returncode == 1
    assert re.search(r"UnsupportedError: .*\n.*install your GPU's Vulkan driver", result.stderr)


def test_a_device_works_on_after_it_refuses_a_tensor(device: pumice.Device) -> None:
    with pytest.raises(pumice.OutOfMemoryError):
        device.empty((1 << 50,), "uint8")
    with pytest.raises(pumice.UnsupportedError, match="1000000"):
        device.empty((1_000_000, 4), "float16", "global.texture")
    assert device.tensor(b"\1\2").numpy().tolist() == [1, 2]
