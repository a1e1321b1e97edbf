"""Starting `pumice-server`, reaching it, and what travels to it."""

import os
import pty
import re
import subprocess
import sys
import time
import uuid
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xxhash

import pumice
from graphs import Graph, integers, normal, weight
from matching import assert_match
from programs import output_of, run
from servers import PATIENCE, Relay, Server, find_parent, wait_until

# Each has 256 kB of weights.
TABLES = [
    Graph("y = Gather(w, ids)", w=weight(16_000 + extra, 4), ids=integers(3, low=0, high=99))
    for extra in range(3)
]


@pytest.fixture(scope="module")
def tables() -> list[pumice.Module]:
    return [pumice.compile(graph.model) for graph in TABLES]


def name_in_cache(module: pumice.Module, folder: Path) -> str:
    module.save(folder / "module")
    return xxhash.xxh128_hexdigest((folder / "module").read_bytes()[:40]) + ".pumice"


def is_uploaded(server: Server, tables: list[pumice.Module], index: int) -> bool:
    """Whether a new client has to send a table, which must then give the right answer."""
    relay = Relay(server)
    model = pumice.device(relay.address).load(tables[index])
    assert_match(model.run(TABLES[index].feeds), TABLES[index].expected)
    return relay.sent > 100_000


def test_it_lends_its_device_on_loopback_for_a_random_token(server: Server) -> None:
    assert re.fullmatch(r"rpc://[0-9a-f]{32}@127\.0\.0\.1:\d+", server.address)
    assert server.open().target == pumice.device("vulkan").target
    assert pumice.is_available(server.address)
    assert not pumice.is_available(f"rpc://wrong@{server.place}")
    assert "vulkan" not in Path(f"/proc/{server.process.pid}/maps").read_text()


def test_an_abstract_socket_and_a_token_from_the_environment(
    monkeypatch: pytest.MonkeyPatch,
) -> None:
    place = f"localabstract:pumice-{uuid.uuid4()}"
    monkeypatch.setenv("PUMICE_TOKEN", "open@sesame?")
    with Server("--listen", place) as server:
        assert server.address == f"rpc://open@sesame?@{place}"
        for address in (server.address, f"rpc://{place}"):
            assert pumice.device(address).tensor(b"\7").numpy().tolist() == [7]


def test_a_device_never_shows_its_token(server: Server) -> None:
    with server.open("?timeout=99") as device:
        assert f" rpc://{server.place} " in repr(device)
    with pytest.raises(pumice.BadInputError, match="closed") as closed:
        device.timer()
    assert server.token not in repr(device) + str(closed.value) + server.log.read_text()


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("rpc://sesame@PLACE", "refused the token"),
        ("rpc://sesame", "not of the form"),
        ("rpc:sesame@PLACE", "not of the form"),
        ("rpc://sesame@127.0.0.1", "not of the form"),
        ("rpc://sesame@PLACE?sesame=1", "wrong option"),
        ("rcp://sesame@PLACE", "unknown device 'rcp://...@"),
        ("sesame@PLACE", "unknown device '...@"),
        ("rpc://PLACE", "has no token"),
    ],
)
def test_a_wrong_address_is_explained_without_its_token(
    server: Server, monkeypatch: pytest.MonkeyPatch, address: str, message: str
) -> None:
    monkeypatch.delenv("PUMICE_TOKEN", raising=False)
    with pytest.raises(pumice.BadInputError, match=message) as error:
        pumice.device(address.replace("PLACE", server.place))
    assert "sesame" not in str(error.value)


@pytest.mark.parametrize(
    ("options", "environment", "message"),
    [
        ([], {"VK_DRIVER_FILES": "missing.json"}, "install your GPU's Vulkan driver"),
        (["--device", "llvm"], {}, "unknown device 'llvm'"),
        (["--listen", "8000"], {}, "HOST:PORT"),
        (["--listen", "PLACE"], {}, "already in use"),
        ([], {"PUMICE_TOKEN": "two\nlines"}, "PUMICE_TOKEN cannot stand"),
    ],
)
def test_a_server_that_cannot_start_prints_no_address(
    server: Server,
    monkeypatch: pytest.MonkeyPatch,
    options: list[str],
    environment: dict[str, str],
    message: str,
) -> None:
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    result = run("pumice-server", *(option.replace("PLACE", server.place) for option in options))
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr


def test_all_its_processes_end_with_its_input() -> None:
    with Server() as server:
        device = server.open()
        (child,) = server.list_children()
    assert server.process.returncode == 0
    wait_until(lambda: find_parent(child) is None)
    with pytest.raises(pumice.DeviceLostError, match="closed the connection"):
        device.tensor(b"\1")
    with pytest.raises(pumice.DeviceLostError, match=r"cannot connect.*refused"):
        server.open()


def test_with_once_it_lasts_as_long_as_its_first_client() -> None:
    with Server("--once") as server:
        assert not pumice.is_available(f"rpc://wrong@{server.place}")
        tensor = server.open().tensor(b"\1")
        server.open().close()
        wait_until(lambda: len(server.list_children()) == 1)
        assert tensor.numpy().tolist() == [1]
        del tensor
        assert server.process.wait(PATIENCE) == 0


@pytest.mark.usefixtures("folder")
def test_pumice_run_reaches_it(server: Server, classifier: Graph) -> None:
    inputs = ["-i", "image=image.npy", "-i", "bias=bias.npy"]
    printed = output_of("pumice-run", "classifier.pumice", "-d", server.address, *inputs, "-o", ".")
    assert server.token not in printed
    outputs = {name: np.load(f"{name}.npy") for name in classifier.expected}
    assert_match(outputs, classifier.expected)


def test_a_run_and_a_measurement_are_one_round_trip_each(server: Server) -> None:
    graph = Graph("y = Relu(x)", x=normal(4))
    relay = Relay(server)
    model = pumice.device(relay.address).load(pumice.compile(graph.model))
    before = relay.round_trips
    model.run(graph.feeds)
    model.benchmark(warm_up_s=0, duration_s=0)
    model.profile(graph.feeds, warm_up_s=0, duration_s=0, peaks=False)
    assert relay.round_trips == before + 3


def test_a_profile_differs_from_a_local_one_only_in_its_times(
    server: Server, module: pumice.Module
) -> None:
    devices = [pumice.device("vulkan"), server.open()]
    profiles = [
        device.load(module).profile(warm_up_s=0, duration_s=0, peaks=False) for device in devices
    ]
    local, remote = ([replace(row, device_us=0, share=0) for row in p.rows] for p in profiles)
    assert remote == local != []


def test_a_module_for_the_cpu_is_not_sent(server: Server) -> None:
    relay = Relay(server)
    with pytest.raises(pumice.UnsupportedError, match="compile the model for this device"):
        pumice.device(relay.address).load(pumice.compile(TABLES[0].model, "llvm"))
    assert relay.sent < 1000


def test_the_cache_keeps_the_last_used_modules_within_its_limit(
    tables: list[pumice.Module], tmp_path: Path
) -> None:
    names = [name_in_cache(module, tmp_path) for module in tables]
    with Server("--cache-limit", "600kB") as server:
        uploads = [is_uploaded(server, tables, index) for index in (0, 1, 0, 2)]
        assert uploads == [True, True, False, True]
        assert {path.name for path in server.cache.glob("modules/*")} == {names[0], names[2]}

        damaged = server.cache / "modules" / names[2]
        damaged.write_bytes(damaged.read_bytes()[:-4] + b"oops")
        assert is_uploaded(server, tables, 2)
        assert name_in_cache(pumice.load(damaged), tmp_path) == names[2]


def test_a_cache_that_cannot_be_written_stops_no_load(tables: list[pumice.Module]) -> None:
    with Server() as server:
        server.cache.write_text("not a folder")
        assert is_uploaded(server, tables, 0)
        assert "module cache: " in server.log.read_text()


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_upload_shows_progress_on_a_terminal(server: Server, is_terminal: bool) -> None:
    relay = Relay(server)
    relay.on_send = lambda sent: time.sleep(0.005 if sent < 8_000_000 else 0)
    reader, writer = pty.openpty() if is_terminal else os.pipe()
    source = "import pumice, sys; pumice.device(sys.argv[1]).tensor(bytes(30_000_000))"
    command = [sys.executable, "-c", source, relay.address]
    subprocess.run(command, stderr=writer, env=os.environ | {"TERM": "xterm"}, check=True)
    os.write(writer, b"$")
    shown = b""
    while not shown.endswith(b"$"):
        shown += os.read(reader, 1 << 16)
    os.close(reader)
    os.close(writer)
    expected = rb".*uploading [\d.]+ MB of 30.0 MB (\r\x1b\[2K)+\$" if is_terminal else rb"\$"
    assert re.fullmatch(expected, shown, re.DOTALL)
