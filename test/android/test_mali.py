"""Mesa's Mali compiler, which Debian builds only for Arm: under qemu, behind the aarch64 server."""

import json
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

import pumice
from graphs import Graph
from pumice._statistics import take_statistics
from servers import serve_on_mesa
from small_networks import SMALL


@pytest.fixture
def mali(built: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[pumice.Device]:
    debian = Path(os.environ["PUMICE_DEBIAN"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(debian.parents[1]))  # Where ./dev has put Mesa.
    qemu = debian / "adb/usr/bin/qemu-aarch64"
    with serve_on_mesa("mali-g610", built / "pumice-server", tmp_path, [qemu]) as device:
        yield device


@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL.keys())
def test_a_mali_takes_its_own_plan_and_compiles_it(mali: pumice.Device, graph: Graph) -> None:
    assert json.loads(mali.target.to_json())["family"] == "Mali"
    several = pumice.compile(graph.model, ["adreno-750", "mali-g610", "vulkan"], precision="fp16")
    statistics = take_statistics(several, mali)
    alone = pumice.compile(graph.model, "mali-g610", precision="fp16")
    assert statistics == take_statistics(alone, mali)
    assert [each.summary["Spills"] for each in statistics] == [0] * len(alone.kernels)
