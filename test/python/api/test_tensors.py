"""Tensors, timers and submissions, on the GPU, through a server and on the host alike."""

import array
import itertools
from typing import Any

import ml_dtypes
import numpy as np
import pytest

import pumice
from graphs import Graph
from matching import assert_match
from programs import run_python

SCOPES = ["global", "global.texture", "global.texture-nhwc", "global.texture-weight"]


class DLPackOnly:
    def __init__(self, source: Any) -> None:
        self.__dlpack__ = source.__dlpack__
        self.__dlpack_device__ = source.__dlpack_device__


@pytest.fixture(scope="module", params=["vulkan", "remote", "llvm"])
def spec(request: pytest.FixtureRequest) -> str:
    return request.param


@pytest.fixture(scope="module")
def device(spec: str, request: pytest.FixtureRequest) -> pumice.Device:
    return request.getfixturevalue("server").open() if spec == "remote" else pumice.device(spec)


@pytest.fixture(scope="module")
def model(spec: str, device: pumice.Device, classifier: Graph) -> pumice.Model:
    return device.load(pumice.compile(classifier.model, "llvm" if spec == "llvm" else "vulkan"))


@pytest.mark.parametrize("dtype", ["float16", "uint32", "int8"])
def test_a_tensor_passes_through_every_scope(device: pumice.Device, dtype: str) -> None:
    values = np.arange(2 * 3 * 5 * 7 * 4).astype(dtype).reshape(2, 3, 5, 7, 4)
    tensor = device.tensor(values)
    for scope in reversed(SCOPES):
        tensor = tensor.to(scope)
        assert (tensor.shape, tensor.dtype, tensor.scope) == (values.shape, dtype, scope)
        np.testing.assert_array_equal(tensor.numpy(), values, strict=True)


def test_copies_go_between_any_two_scopes(device: pumice.Device) -> None:
    for first, (source, target) in enumerate(itertools.product(SCOPES, SCOPES)):
        values = np.arange(first, first + 120, dtype=np.float32).reshape(2, 3, 5, 4)
        tensor = device.empty(values.shape, values.dtype, target)
        tensor.copy_from(device.tensor(values, source))
        np.testing.assert_array_equal(tensor.numpy(), values)


@pytest.mark.parametrize("shape", [(), (0, 3), (5_000_001,)])
def test_copies_go_between_devices(device: pumice.Device, shape: tuple[int, ...]) -> None:
    values = np.random.default_rng(0).integers(1 << 16, size=shape, dtype=np.uint16)
    there, back = pumice.device("llvm").empty(shape, "uint16"), device.empty(shape, "uint16")
    there.copy_from(device.tensor(values))
    back.copy_from(there)
    np.testing.assert_array_equal(back.numpy(), values, strict=True)


def test_arrays_come_through_dlpack_and_buffers_with_any_strides(device: pumice.Device) -> None:
    strided = np.arange(30, dtype=np.float32).reshape(6, 5).T[:, ::2]
    for source in (strided, memoryview(strided), DLPackOnly(strided)):
        np.testing.assert_array_equal(device.tensor(source).numpy(), strided, strict=True)
    for source in (array.array("h", [1, 2]), b"\1\2"):
        assert device.tensor(source).numpy().tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [np.uint64, ml_dtypes.bfloat16])
def test_some_types_live_only_in_buffers(device: pumice.Device, dtype: Any) -> None:
    values = np.array([[0, 1, 3, 2**63]], np.uint64).astype(dtype).repeat(2, 0)[:, ::-1]
    tensor = device.tensor(values)
    np.testing.assert_array_equal(tensor.numpy(), values, strict=True)
    with pytest.raises(pumice.BadInputError, match=f"cannot hold {values.dtype.name}"):
        tensor.to("global.texture")


def test_bfloat16_comes_from_pytorch(device: pumice.Device) -> None:
    import torch

    source = torch.tensor([[1.5, -2], [2.0**100, 0]], dtype=torch.bfloat16).T
    expected = source.float().numpy().astype(ml_dtypes.bfloat16)
    np.testing.assert_array_equal(device.tensor(source).numpy(), expected, strict=True)


def test_an_alias_shares_memory(device: pumice.Device) -> None:
    words = device.empty((2,), np.uint32)
    words.alias((8,), np.uint8, "global").copy_from(device.tensor(b"\1\0\0\0\0\1\0\0"))
    assert words.numpy().tolist() == [1, 256]
    with pytest.raises(pumice.BadInputError, match="the alias needs"):
        words.alias((1000,), np.uint32, "global")


def test_mistakes_are_named(device: pumice.Device, model: pumice.Model, classifier: Graph) -> None:
    with pytest.raises(pumice.BadInputError, match="no tensor holds complex128"):
        device.tensor([1j])
    with pytest.raises(pumice.BadInputError, match="DLPack"):
        device.tensor(DLPackOnly(np.zeros(2, ">f4")))
    with pytest.raises(pumice.BadInputError, match="unknown scope 'local'"):
        device.empty((4,), "float32", "local")
    with pytest.raises(pumice.BadInputError, match=r"(?s)'score'.*scores"):
        model.run(classifier.feeds, {"score": device.empty((1, 5), "float32")})
    with pytest.raises(pumice.BadInputError, match="not started"):
        _ = device.timer().elapsed_us
    with device.timer() as timer, pytest.raises(pumice.BadInputError, match="still running"):
        _ = timer.elapsed_us
    foreign = pumice.device("llvm").tensor(classifier.feeds["bias"])
    with pytest.raises(pumice.BadInputError, match="'bias' is a tensor of another device"):
        model.run(classifier.feeds | {"bias": foreign})


def test_inputs_and_outputs_stay_on_the_device(
    device: pumice.Device, model: pumice.Model, classifier: Graph
) -> None:
    scores = device.empty((1, 5), "float32")
    feeds = classifier.feeds | {"image": device.tensor(classifier.feeds["image"])}
    results = model.run(feeds, {"scores": scores})
    assert results["scores"] is scores
    assert_match(results | {"scores": scores.numpy()}, classifier.expected)


def test_two_frames_are_in_flight(model: pumice.Model, classifier: Graph) -> None:
    frames = [classifier.feeds | {"image": classifier.feeds["image"] * gain} for gain in range(5)]
    lanes = [model, model.clone()]
    model.clone().submit(frames[0])
    submissions = [lanes[index % 2].submit(frame) for index, frame in enumerate(frames)]
    for frame, submission in zip(frames, submissions, strict=True):
        np.testing.assert_equal(submission.wait(), model.run(frame))


def test_timers_nest(
    spec: str, device: pumice.Device, model: pumice.Model, classifier: Graph
) -> None:
    with device.timer() as outer:
        with device.timer() as inner:
            model.run(classifier.feeds)
        model.run(classifier.feeds)
    assert 0 < inner.elapsed_us < outer.elapsed_us
    assert outer.clock == ("host" if spec == "llvm" else "device")


@pytest.mark.usefixtures("folder")
def test_python_exits_with_work_in_flight() -> None:
    result = run_python("""
        import numpy as np, pumice
        device = pumice.device("vulkan")
        timer = device.timer().__enter__()
        feeds = {name: device.tensor(array) for name, array in np.load("inputs.npz").items()}
        model = device.load(pumice.load("classifier.pumice"))
        image = device.empty((5, 4), "float16").to("global.texture")
        alive = [model.submit(feeds), model.clone().submit(feeds), image]
        alive.append(alive)
    """)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_ragged_list_is_no_tensor(device: pumice.Device) -> None:
    with pytest.raises(pumice.BadInputError, match="same shape"):
        device.tensor([[1, 2], [3]])
