from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import pytest

pytest.register_assert_rewrite("matching")

import pumice  # noqa: E402
from graphs import Graph, normal, weight  # noqa: E402
from matching import open_device  # noqa: E402
from servers import Server  # noqa: E402


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--full", action="store_true", help="run every variant, not a covering few")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session")
def server() -> Iterator[Server]:
    with Server() as server:
        yield server


@pytest.fixture(scope="session", params=["local", "remote"])
def device(request: pytest.FixtureRequest) -> pumice.Device:
    """Every test of a device runs on the GPU, and on the same GPU through a server."""
    if request.param == "remote":
        return open_device(request.getfixturevalue("server").address)
    return open_device("vulkan")


@pytest.fixture(scope="session")
def classifier() -> Graph:
    """A tiny network with named nodes. Its inputs and outputs are not in alphabetical order."""
    return Graph(
        """
        [stem] a = Conv<pads=[1,1,1,1]>(image, w, b)
        [activation] r = Relu(a)
        [pool] p = GlobalAveragePool(r)
        [flatten] features = Flatten(p)
        [head] logits = Gemm<transB=1>(features, v, bias)
        [softmax] scores = Softmax(logits)
        """,
        outputs=["scores", "features"],
        image=normal(1, 3, 9, 7),
        bias=normal(5),
        w=weight(6, 3, 3, 3),
        b=weight(6),
        v=weight(5, 6),
    )


@pytest.fixture(scope="session")
def module(classifier: Graph) -> pumice.Module:
    return pumice.compile(classifier.model)


@pytest.fixture(scope="session")
def model(device: pumice.Device, module: pumice.Module) -> pumice.Model:
    return device.load(module)


@pytest.fixture
def folder(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, classifier: Graph, module: pumice.Module
) -> Path:
    """The working folder. It holds the classifier, as a model and as a module, and its inputs."""
    folder = tmp_path / "modèles de test"
    folder.mkdir()
    monkeypatch.chdir(folder)
    onnx.save(classifier.model, "classifier.onnx")
    module.save("classifier.pumice")
    np.savez("inputs.npz", **classifier.feeds)
    for name, array in classifier.feeds.items():
        np.save(f"{name}.npy", array)
    return folder
