"""Benchmarks and profiles. No test depends on how long anything takes."""

import csv
import json
import statistics
from pathlib import Path

import pytest

import pumice
from graphs import Graph, integers, normal, weight
from matching import Variant, count_dispatches
from pumice._measurements import Profile


@pytest.fixture(scope="module")
def profile(model: pumice.Model) -> Profile:
    return model.profile()


def test_a_benchmark_gives_the_medians_of_its_samples(
    classifier: Graph, model: pumice.Model
) -> None:
    result = model.benchmark(classifier.feeds)
    assert result.clock == "device"
    assert result.host_ms == statistics.median(sample.host_ms for sample in result.samples) > 0
    assert result.device_ms == statistics.median(sample.device_ms for sample in result.samples) > 0


@pytest.mark.parametrize("target", ["vulkan", "llvm"])
def test_random_inputs_are_valid_indices(target: str) -> None:
    graph = Graph("y = Gather(w, ids)", w=weight(2, 4), ids=integers(9, low=0, high=2))
    assert Variant(target).load(graph.model).benchmark().samples


def test_a_profile_has_a_row_for_each_dispatch(module: pumice.Module, profile: Profile) -> None:
    assert len(profile.rows) == count_dispatches(module)
    assert {row.kernel for row in profile.rows} == {kernel.name for kernel in module.kernels}
    assert all(row.device_us > 0 for row in profile.rows)


def test_a_row_names_the_nodes_that_were_fused(profile: Profile) -> None:
    assert any({"stem", "activation"} <= set(row.nodes) for row in profile.rows)


def test_a_profile_prints_as_a_table(profile: Profile) -> None:
    header, *lines, total = str(profile).splitlines()
    assert header.split() == ["us", "share", "kernel", "nodes"]
    assert [line.split()[2] for line in lines] == [row.kernel for row in profile.rows]
    assert total.endswith(f"in {len(lines)} dispatches, by GPU timestamps")


def test_a_profile_saves_as_json(profile: Profile, tmp_path: Path) -> None:
    profile.save(tmp_path / "profile.json")
    rows = json.loads((tmp_path / "profile.json").read_text())["rows"]
    assert rows == [vars(row) for row in profile.rows]


def test_a_csv_file_keeps_formulas_as_text(tmp_path: Path) -> None:
    model = Graph("y = Relu(x)", x=normal(4)).model
    model.graph.node[0].name = '=SUM(1, "é")'
    profile = Variant().load(model).profile()
    profile.save(tmp_path / "profile.csv")
    with (tmp_path / "profile.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert '\'=SUM(1, "é")' in [row["nodes"] for row in rows]
    assert [float(row["device_us"]) for row in rows] == [row.device_us for row in profile.rows]


@pytest.mark.parametrize(
    ("name", "message"), [("profile.txt", r"\.json or \.csv"), ("no/such.csv", "cannot write")]
)
def test_a_profile_that_cannot_be_saved(
    profile: Profile, tmp_path: Path, name: str, message: str
) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        profile.save(tmp_path / name)
