"""The files of the first release, in test/released/1. Every release must still use them."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest

import oracle
import pumice
from matching import assert_match, schedules_of
from module_files import without_first_plan
from programs import ROOT, output_of

RELEASED = ROOT / "test/released/1"
KINDS_OF_SCHEDULE = {
    "tiles",
    "rows",
    "vectors",
    "matrices",
    "attention_teams",
    "attention_matrices",
}


def read_runs(name: str) -> list[tuple[oracle.Arrays, oracle.Arrays]]:
    """Each run's inputs, and the outputs that ONNX Runtime gave for them."""
    runs = {}
    with np.load(RELEASED / f"{name}.npz") as arrays:
        for key, array in arrays.items():
            run, side, port = key.split("/")
            runs.setdefault(run, {"in": {}, "out": {}})[side][port] = array
    assert runs
    return [(run["in"], run["out"]) for run in runs.values()]


def check_runs(model: pumice.Model, name: str, precision: str) -> None:
    for feeds, expected in read_runs(name):
        assert_match(model.run(feeds), expected, precision)


def test_a_portable_module_runs_by_either_plan(device: pumice.Device, tmp_path: Path) -> None:
    module = pumice.load(RELEASED / "network.pumice")
    assert module.inputs["image"] == ((1, 3, pumice.Dim("height", max=2048), 48), np.float32)
    check_runs(device.load(module), "network", "fp16")
    check_runs(device.load(without_first_plan(module, tmp_path / "desktop")), "network", "fp16")


def test_a_module_with_state_and_control_flow_runs(device: pumice.Device) -> None:
    model = device.load(pumice.load(RELEASED / "stateful.pumice"))
    check_runs(model, "stateful", "fp32")
    (feeds, _), *_ = read_runs("stateful")
    with pytest.raises(pumice.BadInputError, match="the context is full"):
        model.run(feeds)
    model.reset()
    with pytest.raises(pumice.BadInputError, match="do not broadcast"):
        model.run(feeds | {"gains": feeds["gains"][1:]})
    check_runs(model, "stateful", "fp32")


def test_pumice_run_runs_a_module(tmp_path: Path) -> None:
    (feeds, expected), *_ = read_runs("network")
    np.save(image := tmp_path / "image.npy", feeds["image"])
    output_of("pumice-run", RELEASED / "network.pumice", "-i", f"image={image}", "-o", tmp_path)
    assert_match({name: np.load(tmp_path / f"{name}.npy") for name in expected}, expected, "fp16")


@pytest.fixture(scope="module")
def target() -> pumice.Target:
    return pumice.Target.from_json((RELEASED / "lavapipe.json").read_bytes())


def test_a_target_file_keeps_every_field(target: pumice.Target) -> None:
    saved = json.loads((RELEASED / "lavapipe.json").read_text())
    again = json.loads(target.to_json())
    assert again.pop("limits").items() >= saved.pop("limits").items()
    assert again.items() >= saved.items()
    assert saved["format"] == 1


def test_every_winner_of_a_tuning_file_is_used(
    device: pumice.Device, target: pumice.Target, capsys: pytest.CaptureFixture[str]
) -> None:
    tuning = RELEASED / "layers.tuning"
    records = [json.loads(line) for line in tuning.read_text().splitlines() if line[0] != "#"]
    winners = [r["schedule"].removeprefix("#schedule.") for r in records if r["result"] == "won"]
    assert {schedule.partition("<")[0] for schedule in winners} == KINDS_OF_SCHEDULE

    module = pumice.compile(RELEASED / "layers.onnx", target, precision="fp16", tuning=tuning)
    assert f"used {len(winners)} records" in capsys.readouterr().err
    assert set(winners) <= set(schedules_of(module))
    check_runs(device.load(module), "layers", "fp16")


def test_a_newer_module_is_refused(tmp_path: Path) -> None:
    file = bytearray((RELEASED / "network.pumice").read_bytes())
    assert struct.unpack_from("<I", file, 8) == (1,)
    struct.pack_into("<I", file, 8, 99)
    (tmp_path / "newer.pumice").write_bytes(file)
    with pytest.raises(pumice.UnsupportedError, match=r"format version 99.*\n  "):
        pumice.load(tmp_path / "newer.pumice")


def test_a_newer_target_is_refused() -> None:
    saved = json.loads((RELEASED / "lavapipe.json").read_text())
    with pytest.raises(pumice.UnsupportedError, match=r"format 99.*\n  upgrade"):
        pumice.Target.from_json(json.dumps({"added_later": [1]} | saved | {"format": 99}))


def test_a_newer_tuning_file_is_refused(tmp_path: Path) -> None:
    newer = (RELEASED / "layers.tuning").read_text().replace('{"format": 1', '{"format": 99')
    (tmp_path / "newer.tuning").write_text(newer)
    with pytest.raises(pumice.UnsupportedError, match=r"format 99.*\n  upgrade"):
        pumice.compile(RELEASED / "layers.onnx", tuning=tmp_path / "newer.tuning")
