"""Mesa's Mali compiler, which Debian builds only for Arm: under qemu, behind the aarch64 server."""

import json
import os
from pathlib import Path

import pytest

import pumice
from graphs import Graph
from mesa_server import serve_on_mesa
from pumice._statistics import KernelStatistics, take_statistics
from small_networks import SMALL


@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL.keys())
def test_a_mali_takes_its_own_plan_and_compiles_it(
    graph: Graph, built: Path, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    debian = Path(os.environ["PUMICE_DEBIAN"])
    monkeypatch.setenv("XDG_CACHE_HOME", str(debian.parents[1]))  # Where ./dev has put Mesa.
    qemu = debian / "adb/usr/bin/qemu-aarch64"

    # A server each: the shim has one page for all logical devices, which the first to go unmaps.
    def compile_on_mali(target: str | list[str]) -> list[KernelStatistics]:
        with serve_on_mesa("mali-g610", built / "pumice-server", tmp_path, [qemu]) as mali:
            assert json.loads(mali.target.to_json())["family"] == "Mali"
            return take_statistics(pumice.compile(graph.model, target, precision="fp16"), mali)

    statistics = compile_on_mali(["adreno-750", "mali-g610", "vulkan"])
    assert statistics == compile_on_mali("mali-g610")
    assert {each.summary["Spills"] for each in statistics} == {0}
