"""Statistics of kernels, from drivers and from Mesa's compilers, and the figures made of them."""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

import adreno
import pumice
from graphs import Graph
from mesa_server import serve_on_mesa
from programs import PUMICE, output_of, run
from pumice import _mesa
from pumice._statistics import take_statistics
from small_networks import CONVOLUTIONAL, SMALL

# Mali's compiler needs the build of `./dev android`, which tests it.
GPUS = [gpu for gpu in _mesa.GPUS if gpu != "mali-g610"]


@pytest.mark.parametrize("graph", SMALL.values(), ids=SMALL.keys())
@pytest.mark.parametrize("gpu", GPUS)
def test_mesa_compiles_every_kernel_without_spills(gpu: str, graph: Graph) -> None:
    module = pumice.compile(graph.model, adreno.target_for(gpu), precision="fp16")
    statistics = _mesa.take_statistics(module, gpu)
    assert [each.kernel for each in statistics] == [kernel.name for kernel in module.kernels]
    for each in statistics:
        assert each.summary["Spills"] == 0, each.kernel
        assert min(each.summary[name] for name in ("Registers", "Waves", "Instructions")) > 0


@pytest.mark.parametrize(
    ("network", "gpus"),
    [
        *((name, adreno.COUNTED) for name in ["resnet50", "mobilenet_v2", "minilm"]),
        *(pytest.param(name, GPUS, marks=pytest.mark.full) for name in adreno.NETWORKS),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_no_figure_is_worse_than_the_recorded_one(network: str, gpus: list[str]) -> None:
    results = adreno.measure_network(network, gpus)
    assert adreno.find_regressions(results, adreno.read_record()) == []


def test_the_gate_tells_worse_from_better() -> None:
    before = {"ms": 7.0, "waves": 8, "spills": 0}
    better = before | {"ms": 6.0, "waves": 10}
    worse = {"ms": 7.1, "waves": 6, "spills": 1}
    assert adreno.find_regressions({"case": better}, {"case": before}) == []
    assert len(adreno.find_regressions({"case": worse}, {"case": before})) == len(worse)
    assert adreno.find_regressions({"new": better}, {"case": before}) != []
    assert adreno.find_regressions({"case": better | {"new": 0}}, {"case": before}) != []


def test_inspect_shows_a_table(folder: Path, module: pumice.Module) -> None:
    command = [*PUMICE, "inspect", "classifier.pumice", "--stats", "--gpu", "adreno-660"]
    heading, *rows = map(str.split, output_of(*command).splitlines())
    assert heading == ["Kernel", "Registers", "Waves", "Spills", "Instructions"]
    assert [row[0] for row in rows] == [kernel.name for kernel in module.kernels]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--gpu adreno-1", "unknown GPU 'adreno-1'\n  choose from adreno-660"),
        ("--gpu adreno-750 --device vulkan", "either --gpu or --device"),
        ("--device llvm", "'llvm' has no statistics"),
    ],
)
def test_inspect_says_what_is_wrong(folder: Path, options: str, message: str) -> None:
    result = run(*PUMICE, "inspect", "classifier.pumice", "--stats", *options.split())
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert message in result.stderr


def test_a_machine_that_cannot_fetch_mesa_is_told(
    module: pumice.Module, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("PUMICE_DEBIAN_MIRROR", (tmp_path / "empty").as_uri())
    with pytest.raises(pumice.UnsupportedError, match=r"cannot fetch mesa.*\n.*DEBIAN_MIRROR"):
        _mesa.take_statistics(module, "adreno-750")


def test_mali_says_what_it_needs(module: pumice.Module, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.delenv("PUMICE_AARCH64_RUN", raising=False)
    with pytest.raises(pumice.UnsupportedError, match=r"only in an emulator.*\n.*AARCH64_RUN"):
        _mesa.take_statistics(module, "mali-g610")


def test_a_driver_without_statistics_says_so(device: pumice.Device, module: pumice.Module) -> None:
    with pytest.raises(pumice.UnsupportedError, match=r"lacks VK_KHR_pipeline_exec.*\n.*--gpu"):
        take_statistics(module, device)


@pytest.fixture
def remote_adreno(tmp_path: Path) -> Iterator[pumice.Device]:
    with serve_on_mesa("adreno-750", shutil.which("pumice-server"), tmp_path) as device:
        yield device


def test_a_remote_adreno_gives_its_family_and_its_statistics(remote_adreno: pumice.Device) -> None:
    assert json.loads(remote_adreno.target.to_json())["family"] == "Adreno"
    wanted = pumice.compile(CONVOLUTIONAL.model, "adreno-750", precision="fp16")
    # The other two plans have other kernels.
    merged = pumice.compile(
        CONVOLUTIONAL.model, ["vulkan", "adreno-660", "adreno-750"], precision="fp16"
    )
    expected = _mesa.take_statistics(wanted, "adreno-750")
    assert take_statistics(merged, remote_adreno) == expected
    one = take_statistics(merged, remote_adreno, listings=True)[1]
    assert one.figures == expected[1].figures
    assert "mad.f32" in one.assembly
