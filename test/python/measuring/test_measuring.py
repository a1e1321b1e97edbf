"""Benchmarks and profiles. No test depends on how long anything takes."""

import csv
import json
import statistics
from dataclasses import astuple, replace
from pathlib import Path

import pytest

import pumice
from graphs import Graph, integers, normal, weight
from matching import Variant, count_dispatches
from pumice._measurements import Operand, Peaks, Profile

BRIEFLY = {"warm_up_s": 0, "duration_s": 0}


@pytest.fixture(scope="module")
def profile(model: pumice.Model) -> Profile:
    return model.profile(**BRIEFLY)


def test_a_benchmark_gives_the_medians_of_its_samples(
    classifier: Graph, model: pumice.Model
) -> None:
    result = model.benchmark(classifier.feeds)
    assert result._clock == "device"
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


def test_a_row_describes_its_dispatch() -> None:
    graph = Graph("y = MatMul(x, w)", x=normal(12, 40), w=weight(40, 28))
    profile = Variant(precision="fp16", storage="buffer").load(graph.model).profile(**BRIEFLY)
    [row] = [row for row in profile.rows if row.kernel.startswith("matmul")]
    assert row.schedule
    assert Operand((40, 28), "global", "float16") in row.inputs
    assert [operand.shape for operand in row.outputs] == [(12, 28)]
    assert (row.count, row._operations) == (1, 2 * 12 * 40 * 28)
    assert row.gflop_per_s == pytest.approx(row._operations / 1e9 / (row.device_us / 1e6))
    assert row.gb_per_s == pytest.approx(row._bytes / 1e9 / (row.device_us / 1e6))
    assert row._bytes >= 2 * (12 * 40 + 40 * 28 + 12 * 28)


def test_the_shares_make_up_the_sum(device: pumice.Device, profile: Profile) -> None:
    times = [row.share * profile.sum_us for row in profile.rows]
    assert times == pytest.approx([row.device_us for row in profile.rows])
    assert profile.run_us > 0
    assert profile._device_name == device.name


def test_a_profile_prints_as_a_table(profile: Profile) -> None:
    header, *lines = str(profile).splitlines()
    lines, (total, real) = lines[: len(profile.rows)], lines[-2:]
    assert (
        " ".join(header.split())
        == "us share GFLOP/s GB/s ALU memory ! kernel schedule writes nodes"
    )
    for line, row in zip(lines, profile.rows, strict=True):
        assert line.index(row.kernel) == header.index("kernel")
    assert total.lstrip().startswith(f"{profile.sum_us:.1f}  in {len(lines)} dispatches")
    assert real.lstrip() == f"{profile.run_us:.1f}  in a real run, by GPU timestamps"


def test_rows_are_compared_with_the_peaks_of_their_device(profile: Profile) -> None:
    assert min(astuple(profile.peaks)) > 0
    [stem] = [row for row in profile.rows if "stem" in row.nodes]
    assert stem.arithmetic_share == stem.gflop_per_s / profile.peaks.fp32_gflop_per_s
    assert stem.memory_share == stem.gb_per_s / profile.peaks.gb_per_s


def test_a_cliff_is_slow_for_no_reason(profile: Profile) -> None:
    peaks = Peaks(fp16_gflop_per_s=1000, fp32_gflop_per_s=100, gb_per_s=10, dispatch_us=5)

    def row(operations, traffic, storage="float16", count=1):
        work = {"_operations": operations, "_bytes": traffic, "_peaks": peaks, "count": count}
        inputs = [Operand((4,), "global", storage)]
        return replace(profile.rows[0], device_us=100, inputs=inputs, **work)

    cliff = row(5e6, 5e4)
    assert (cliff.arithmetic_share, cliff.memory_share, cliff.is_cliff) == (0.05, 0.05, True)
    others = [row(5e7, 5e4), row(5e6, 5e5), row(5e6, 5e4, "float32"), row(5e6, 5e4, count=10)]
    assert not any(each.is_cliff for each in others)
    table = str(replace(profile, rows=[cliff, *others]))
    assert "5%      5%  !  " in table
    assert "100.0  in 1 marked with !" in table


@pytest.mark.parametrize(
    ("nodes", "read"),
    [
        ("a = Slice(x, zero, four, one)  b = Slice(x, four, eight, one)  y = Mul(a, b)", 8 * 16),
        ("r = Reshape(x, rows)  s = Slice(r, zero, four, zero)  y = Neg(s)", 4 * 4),
    ],
)
def test_traffic_counts_only_what_views_read(nodes: str, read: int) -> None:
    numbers = {"zero": [0], "one": [1], "four": [4], "eight": [8], "rows": [-1, 4]}
    graph = Graph(nodes, x=normal(16, 64), **{k: v for k, v in numbers.items() if k in nodes})
    [row] = Variant().load(graph.model).profile(**BRIEFLY, peaks=False).rows
    assert row._bytes == 4 * (read + graph.expected["y"].size)


def test_traffic_counts_only_the_gathered_rows_of_a_quantized_table() -> None:
    graph = Graph("y = Gather(table, ids)", table=weight(4096, 64), ids=integers(3, low=0))
    rows = Variant().load(graph.model, quantize="int8").profile(**BRIEFLY, peaks=False).rows
    assert 3 * 64 * (1 + 4) <= max(row._bytes for row in rows) < 3 * 64 * (2 + 4)


def test_a_name_cannot_steer_the_terminal(profile: Profile) -> None:
    row = replace(profile.rows[0], nodes=["é\x1b[2J\nx"])
    assert str(replace(profile, rows=[row])).splitlines()[1].endswith(r"é\x1b[2J\nx")


def test_a_profile_saves_as_a_trace(profile: Profile, tmp_path: Path) -> None:
    profile.save(tmp_path / "profile.json")
    events = json.loads((tmp_path / "profile.json").read_text())["traceEvents"]
    run, *slices = [event for event in events if event["ph"] == "X"]
    assert run["dur"] == pytest.approx(profile.run_us, abs=1e-3)
    end = 0
    for event, row in zip(slices, profile.rows, strict=True):
        assert (event["name"], event["args"]["nodes"]) == (row.kernel, row.nodes)
        assert event["tid"] != run["tid"]
        assert event["dur"] == pytest.approx(row.device_us, abs=1e-3)
        assert round(event["ts"] * 1e3) == end
        end += round(event["dur"] * 1e3)


def read_csv(profile: Profile, path: Path) -> list[dict[str, str]]:
    profile.save(path)
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_profile_saves_as_csv(profile: Profile, tmp_path: Path) -> None:
    for cells, row in zip(read_csv(profile, tmp_path / "p.CSV"), profile.rows, strict=True):
        assert (cells["kernel"], cells["schedule"]) == (row.kernel, row.schedule)
        assert cells["nodes"] == "; ".join(row.nodes)
        assert cells["outputs"] == str(row.outputs[0])
        for figure in ["device_us", "share", "gflop_per_s", "gb_per_s"]:
            assert float(cells[figure]) == getattr(row, figure)


def test_a_formula_in_a_node_name_stays_text(tmp_path: Path) -> None:
    model = Graph("y = Relu(x)", x=normal(4)).model
    model.graph.node[0].name = '=SUM(1, "é")'
    rows = read_csv(Variant().load(model).profile(**BRIEFLY), tmp_path / "profile.csv")
    assert '\'=SUM(1, "é")' in [row["nodes"] for row in rows]


@pytest.mark.parametrize("name", ["+1", "-1", "@A1", "\t=1", "\r=1"])
def test_so_does_any_other_formula(profile: Profile, tmp_path: Path, name: str) -> None:
    row = replace(profile.rows[0], kernel=name, schedule=name, nodes=["a", name])
    [cells] = read_csv(replace(profile, rows=[row]), tmp_path / "profile.csv")
    assert cells["kernel"] == cells["schedule"] == f"'{name}"
    assert cells["nodes"] == f"a; '{name}"


def test_saving_does_not_disturb_a_reader(profile: Profile, tmp_path: Path) -> None:
    path = tmp_path / "profile.html"
    path.write_text("old")
    with path.open() as reader:
        profile.save(path)
        assert reader.read() == "old"
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text().startswith("<!doctype html>")


@pytest.mark.parametrize(
    ("name", "message"), [("profile.txt", "which format"), ("no/such.csv", "cannot write")]
)
def test_a_profile_that_cannot_be_saved(
    profile: Profile, tmp_path: Path, name: str, message: str
) -> None:
    with pytest.raises(pumice.BadInputError, match=message):
        profile.save(tmp_path / name)
