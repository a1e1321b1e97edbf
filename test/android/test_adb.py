"""`pumice.device("adb")`, with the real adb and adbd."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import pumice
from graphs import Graph, normal
from matching import assert_match
from phones import Phone, adb, attach, attach_locked, forwards, processes, wait_until
from programs import output_of, run
from pumice._android import server

PUMICE = [sys.executable, "-m", "pumice"]
SMALL = Graph("[turn] y = Neg(x)", x=normal(3, 5))


def wait_for_clean_up() -> None:
    wait_until(lambda: not processes("--exit-with-stdin"))
    assert forwards() == []


def use_script_as_server(file: Path, body: str, monkeypatch: pytest.MonkeyPatch) -> None:
    file.write_text(f"#!/bin/sh\n{body}\n")
    monkeypatch.setenv("PUMICE_SERVER", str(file))


def test_from_push_to_profile_to_clean_up(phone: Phone, network: Graph) -> None:
    with pumice.device("adb") as device:
        assert phone.server.read_bytes() == Path(os.environ["PUMICE_SERVER"]).read_bytes()
        assert len(forwards()) == 1
        assert f"adb:{phone.serial} " in repr(device)
        model = device.load(pumice.compile(network.model))
        assert_match(model.run(network.feeds), network.expected)
        rows = model.profile().rows
        assert {"stem", "depthwise", "head"} <= {node for row in rows for node in row.nodes}
        assert all(row.device_us > 0 for row in rows)
        del model
    wait_for_clean_up()
    assert {file.name for file in phone.server.parent.iterdir()} == {"cache", "pumice-server"}


def test_one_command_profiles_a_model(phone: Phone, network: Graph, tmp_path: Path) -> None:
    onnx.save(network.model, tmp_path / "model.onnx")
    table = output_of(*PUMICE, "profile", tmp_path / "model.onnx", "--device", "adb")
    assert "stem" in table
    assert phone.server.exists()
    wait_for_clean_up()


def test_models_and_tensors_outlive_a_closed_device(phone: Phone) -> None:
    with pumice.device("adb") as device:
        model = device.load(pumice.compile(SMALL.model))
        tensor = device.tensor(SMALL.feeds["x"])
    assert_match(model.run({"x": tensor}), SMALL.expected)
    del model
    np.testing.assert_array_equal(tensor.numpy(), SMALL.feeds["x"])
    del tensor
    wait_for_clean_up()


@pytest.mark.parametrize("kill", [signal.SIGKILL, signal.SIGINT], ids=lambda kill: kill.name)
def test_a_killed_client_leaves_nothing(phone: Phone, kill: signal.Signals) -> None:
    source = "import pumice; phone = pumice.device('adb'); print('open', flush=True); input()"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", source], process_group=0, **pipes) as client:
        assert client.stdout.readline() == b"open\n"
        assert len(forwards()) == 1
        os.killpg(client.pid, kill)
    wait_for_clean_up()


def test_the_server_is_pushed_only_if_it_differs(phone: Phone) -> None:
    pumice.device("adb").close()
    pushed = phone.server.stat()
    pumice.device("adb").close()
    wait_for_clean_up()
    assert phone.server.stat().st_ctime_ns == pushed.st_ctime_ns

    phone.server.write_bytes(bytes(pushed.st_size))
    pumice.device("adb").close()
    assert phone.server.read_bytes() == Path(os.environ["PUMICE_SERVER"]).read_bytes()
    wait_for_clean_up()


def test_two_clients_share_a_device(phone: Phone) -> None:
    with pumice.device("adb") as first:
        with pumice.device("adb?timeout=100"):
            assert len(forwards()) == 2
        wait_until(lambda: len(forwards()) == 1)
        assert first.tensor(np.float32([1.5])).numpy() == [1.5]
    wait_for_clean_up()


def test_the_tuner_reopens_a_device_with_its_options(phone: Phone) -> None:
    with pumice.device("adb?timeout=100") as device:
        assert device._address == f"adb:{phone.serial}?timeout=100"
    wait_for_clean_up()


def test_the_token_is_on_no_command_line(phone: Phone) -> None:
    chosen = server.Phone(phone.serial, "device", "")
    server.install_server(chosen)
    with server.start_server(chosen) as address:
        token = address.removeprefix("rpc://").split("@")[0]
        assert len(token) >= 16
        assert processes(token) == []
        pumice.device(address).close()
    wait_for_clean_up()


def test_paths_are_never_read_by_a_shell(
    phone: Phone, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    odd = Path('-l\'outil "$(touch ran)"; `touch ran` *')
    odd.mkdir()
    for variable in ("ADB", "PUMICE_SERVER"):
        monkeypatch.setenv(variable, shutil.copy(os.environ[variable], odd.resolve()))
    pumice.device("adb").close()
    wait_for_clean_up()
    assert server.Phone(phone.serial, "device", "").shell("echo", str(odd)) == f"{odd}\n"
    assert list(tmp_path.rglob("ran")) == []


def test_choosing_among_several(
    phone: Phone, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    with attach(tmp_path / "other") as other:
        with pytest.raises(pumice.BadInputError, match="several Android devices") as error:
            pumice.device("adb")
        assert all(f"'adb:{each.serial}'" in str(error.value) for each in (phone, other))
        assert not pumice.is_available("adb")
        assert pumice.is_available(f"adb:{other.serial}")
        with pytest.raises(pumice.UnsupportedError, match="has the serial 'R58; x'"):
            pumice.device("adb:R58; x")

        monkeypatch.setenv("ANDROID_SERIAL", other.serial)
        pumice.device("adb").close()
        assert (phone.server.exists(), other.server.exists()) == (False, True)
        pumice.device(f"adb:{phone.serial}").close()
        assert phone.server.exists()
        wait_for_clean_up()


def test_the_command_lists_devices_and_starts_nothing(phone: Phone) -> None:
    with attach_locked() as locked:
        rows = {row.split()[0]: row for row in output_of(*PUMICE, "devices").splitlines()}
    assert "unauthorized" in rows[f"adb:{locked}"]
    assert "Android" in rows[f"adb:{phone.serial}"]
    assert not phone.server.exists()


def test_no_device() -> None:
    assert not pumice.is_available("adb")
    result = run(*PUMICE, "devices", "--json", "adb")
    assert result.stderr.startswith("error: no Android device is attached\n  plug one in")


def test_no_adb(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("ADB", "missing")
    with pytest.raises(pumice.UnsupportedError, match="ADB is set to 'missing'"):
        pumice.device("adb")
    monkeypatch.delenv("ADB")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("ANDROID_HOME", str(tmp_path))
    assert not pumice.is_available("adb")
    with pytest.raises(pumice.UnsupportedError, match="adb was not found"):
        pumice.device("adb")


def test_the_adb_of_the_sdk(phone: Phone, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "platform-tools").mkdir()
    shutil.copy(os.environ["ADB"], tmp_path / "platform-tools")
    with monkeypatch.context() as patch:
        patch.delenv("ADB")
        patch.setenv("PATH", str(tmp_path))
        patch.setenv("ANDROID_HOME", str(tmp_path))
        assert pumice.is_available("adb")


def test_an_unauthorized_device() -> None:
    with attach_locked():
        assert not pumice.is_available("adb")
        with pytest.raises(pumice.UnsupportedError, match=r"unauthorized\n  unlock it"):
            pumice.device("adb")


def test_a_device_that_goes_away(phone: Phone) -> None:
    tensor = pumice.device("adb").tensor(np.float32([1.5]))
    phone.switch_off()
    wait_until(lambda: "offline" in adb("devices"))
    with pytest.raises(pumice.DeviceLostError):
        tensor.numpy()
    with pytest.raises(pumice.UnsupportedError, match=r"offline\n  plug it in again"):
        pumice.device("adb")
    wait_for_clean_up()


def test_a_device_without_vulkan(phone: Phone, tmp_path: Path) -> None:
    with attach(tmp_path / "other", VK_DRIVER_FILES="missing.json") as other:
        with pytest.raises(pumice.UnsupportedError, match="Vulkan: no Vulkan driver") as error:
            pumice.device(f"adb:{other.serial}")
        assert "Debian" not in str(error.value)
        wait_for_clean_up()


def test_a_server_that_fails(phone: Phone, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    use_script_as_server(tmp_path / "server", "echo CANNOT LINK >&2; exit 1", monkeypatch)
    with pytest.raises(pumice.Error, match=r"did not start on .*: CANNOT LINK\n"):
        pumice.device("adb")
    wait_for_clean_up()

    monkeypatch.setenv("PUMICE_SERVER", str(tmp_path / "missing"))
    with pytest.raises(pumice.BadInputError, match=r"cannot read .*missing"):
        pumice.device("adb")


def test_a_server_that_hangs(phone: Phone, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    use_script_as_server(tmp_path / "server", "exec sleep 987", monkeypatch)
    monkeypatch.setattr(server, "TIMEOUT_SECONDS", 1)
    with pytest.raises(pumice.DeviceLostError, match=r"did not start on .* in 1 s"):
        pumice.device("adb")
    wait_until(lambda: not processes("sleep\x00987"))
    wait_for_clean_up()


@pytest.mark.parametrize(
    ("abis", "level", "message"),
    [
        ("armeabi-v7a,armeabi", "30", "runs only the ABIs 'armeabi-v7a', 'armeabi'"),
        ("arm64-v8a,armeabi-v7a", "27", "has API level 27"),
    ],
)
def test_a_device_that_is_too_old(
    phone: Phone, monkeypatch: pytest.MonkeyPatch, abis: str, level: str, message: str
) -> None:
    monkeypatch.delenv("PUMICE_SERVER")
    phone.set_property("ro.product.cpu.abilist", abis)
    phone.set_property("ro.build.version.sdk", level)
    with pytest.raises(pumice.UnsupportedError, match=message):
        pumice.device("adb")


def test_an_arm_device_gets_the_server_that_was_built_for_it(
    phone: Phone, built: Path, stand_in_ndk: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("PUMICE_SERVER")
    monkeypatch.setenv("ANDROID_NDK_HOME", str(stand_in_ndk))
    phone.set_property("ro.product.cpu.abilist", "arm64-v8a,armeabi-v7a")
    phone.set_property("ro.build.version.sdk", "28")
    with pytest.raises(pumice.Error, match="did not start"):  # It only claims to be one.
        pumice.device("adb")
    assert phone.server.read_bytes() == (built / "pumice-server").read_bytes()
    wait_for_clean_up()
