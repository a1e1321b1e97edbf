"""Each fault ends with a clear error, and the server then serves the next client."""

import os
import random
import signal
import socket
import struct
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pytest
import xxhash

import pumice
from graphs import Graph, integers, normal, weight
from matching import assert_match
from servers import Relay, Server, find_parent, wait_until

MAGIC = b"\x89PUMRPC\n"
WELCOME, WRONG_MAGIC, WRONG_VERSION, WRONG_TOKEN, BUSY, LATE = range(6)

RELU = Graph("y = Relu(x)", x=normal(4))
# No test waits for the end of a benchmark this long.
FOREVER = 3600


@pytest.fixture(scope="module")
def relu() -> pumice.Module:
    return pumice.compile(RELU.model)


@pytest.fixture(scope="module")
def manifest(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A manifest that the server's Vulkan loader tries to read. As a pipe, it hangs the loader."""
    return tmp_path_factory.mktemp("driver") / "manifest.json"


@pytest.fixture(scope="module")
def shared_server(manifest: Path) -> Iterator[Server]:
    real = os.environ.get("VK_DRIVER_FILES") or os.environ["VK_ADD_DRIVER_FILES"]
    options = ["--silence", "2", "--max-connections", "2"]
    with Server(*options, VK_DRIVER_FILES=f"{manifest}:{real}") as server:
        yield server


@pytest.fixture
def server(shared_server: Server, relu: pumice.Module) -> Iterator[Server]:
    """It has no clients before a test, and must serve one after it."""
    wait_until(lambda: not shared_server.list_children())
    yield shared_server
    assert_match(shared_server.open().load(relu).run(RELU.feeds), RELU.expected)
    assert shared_server.token not in shared_server.log.read_text()


@contextmanager
def signal_soon(process: int, number: int) -> Iterator[None]:
    timer = threading.Timer(0.2, os.kill, (process, number))
    timer.start()
    yield
    timer.join()


def hello(token: str, version: int = 1) -> bytes:
    digest = xxhash.xxh128_digest(token.encode())
    return MAGIC + struct.pack("<I", version) + digest


def greeting(verdict: int, version: int = 1) -> bytes:
    return MAGIC + struct.pack("<II", version, verdict)


def exchange(server: Server, data: bytes) -> bytes:
    """All that the server says to these bytes, before it hangs up."""
    with server.connect() as peer:
        peer.sendall(data)
        said = b""
        while True:
            try:
                part = peer.recv(1 << 16)
            except ConnectionResetError:
                part = b""
            if not part:
                return said
            said += part


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSEGV], ids=["killed", "crashed"])
def test_a_connection_dies_mid_call(server: Server, relu: pumice.Module, number: int) -> None:
    model = server.open().load(relu)
    (child,) = server.list_children()
    bystander = server.open().tensor(b"\1")
    with signal_soon(child, number), pytest.raises(pumice.DeviceLostError, match="it closed"):
        model.benchmark(warm_up_s=FOREVER)
    with pytest.raises(pumice.DeviceLostError, match=r"(?s)it closed.*open the device again"):
        model.run(RELU.feeds)
    assert bystander.numpy().tolist() == [1]
    assert f"was ended by signal {number}" in server.log.read_text()


def test_the_whole_server_is_killed_mid_call(relu: pumice.Module) -> None:
    with Server() as first:
        model = first.open().load(relu)
        (child,) = first.list_children()
        with (
            signal_soon(first.process.pid, signal.SIGKILL),
            pytest.raises(pumice.DeviceLostError, match="it closed"),
        ):
            model.benchmark(warm_up_s=FOREVER)
        wait_until(lambda: find_parent(child) is None)
    with Server("--listen", first.place) as second:
        assert second.token != first.token
        assert_match(second.open().load(relu).run(RELU.feeds), RELU.expected)


def test_a_long_call_is_not_mistaken_for_a_fault(server: Server, relu: pumice.Module) -> None:
    model = server.open("?silence=2").load(relu)
    assert len(model.benchmark(duration_s=0, cool_down_s=0.5).samples) == 5


@pytest.mark.parametrize("size", [1, 50_000_000], ids=["awaiting", "sending"])
def test_the_server_stalls(server: Server, size: int) -> None:
    tensor = server.open("?silence=2").empty((size,), "uint8")
    (child,) = server.list_children()
    os.kill(child, signal.SIGSTOP)
    with pytest.raises(pumice.DeviceLostError, match="silent for 2 s"):
        tensor.copy_from(np.zeros(size, np.uint8))
    wait_until(lambda: find_parent(child) is None)


def test_the_driver_hangs(server: Server, manifest: Path) -> None:
    os.mkfifo(manifest)
    with pytest.raises(pumice.DeviceLostError, match=r"(?s)not returned in 0.5 s.*\?timeout="):
        server.open("?timeout=0.5")
    wait_until(lambda: not server.list_children())
    manifest.unlink()


def test_ctrl_c_ends_a_call_on_both_sides(server: Server, relu: pumice.Module) -> None:
    model = server.open().load(relu)
    logged = server.log.read_text()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt), signal_soon(os.getpid(), signal.SIGINT):
        model.benchmark(warm_up_s=FOREVER)
    signal.signal(signal.SIGINT, previous)
    wait_until(lambda: not server.list_children())
    assert server.log.read_text() == logged
    with pytest.raises(pumice.DeviceLostError, match="a call was interrupted"):
        model.run(RELU.feeds)


def test_another_thread_drops_a_submission_during_a_call(
    server: Server, relu: pumice.Module
) -> None:
    model = server.open().load(relu)
    submissions = [model.submit(RELU.feeds)]
    timer = threading.Timer(0.1, submissions.clear)
    timer.start()
    assert model.benchmark(duration_s=0, cool_down_s=0.1).samples
    timer.join()


def test_clients_stall(server: Server) -> None:
    request = hello(server.token) + struct.pack("<QQ", 100, 0) + bytes(50)
    stalls = [b"", hello(server.token)[:20], request]
    with ThreadPoolExecutor(len(stalls)) as pool:
        silent, partial, within = pool.map(lambda data: exchange(server, data), stalls)
    assert silent == partial == greeting(LATE)
    assert b"dropped the client: it has been silent for 2 s" in within


def test_silent_peers_lock_no_client_out(server: Server) -> None:
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(server.connect())
        device = server.open()
        assert len(server.list_children()) == 1
        assert device.tensor(b"\1").numpy().tolist() == [1]


def test_there_are_too_many_clients(server: Server) -> None:
    devices = [server.open(), server.open()]
    with pytest.raises(pumice.UnsupportedError, match="--max-connections"):
        server.open()
    for device in devices:
        device.close()


def test_an_upload_is_cut(server: Server) -> None:
    graph = Graph("y = Gather(w, ids)", w=weight(50_000, 4), ids=integers(3, low=0, high=99))
    module = pumice.compile(graph.model)
    cached = set(server.cache.glob("modules/*"))
    relay = Relay(server)
    relay.on_send = lambda sent: sent > 400_000
    with pytest.raises(pumice.DeviceLostError, match="it closed the connection"):
        pumice.device(relay.address).load(module)
    wait_until(lambda: not server.list_children())
    assert set(server.cache.glob("modules/*")) == cached
    assert_match(server.open().load(module).run(graph.feeds), graph.expected)


def test_strangers_are_turned_away(server: Server) -> None:
    assert exchange(server, hello("guess")) == greeting(WRONG_TOKEN)
    assert exchange(server, hello(server.token, version=2)[:12]) == greeting(WRONG_VERSION)
    assert exchange(server, random.Random(0).randbytes(1000)) == greeting(WRONG_MAGIC)
    assert not server.list_children()


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (struct.pack("<QQ", 1000, 0) + random.Random(0).randbytes(1000), b"not a valid FlatBuffer"),
        (struct.pack("<QQ", 0, 0), b"not a valid FlatBuffer"),
        (struct.pack("<QQ", (16 << 20) + 1, 0), b"16777217 bytes, and the limit is 16777216"),
        (struct.pack("<QQ", 8, 2**64 - 1), b"bytes of data, and the limit is 34359738368"),
    ],
    ids=["random", "empty", "long-message", "long-data"],
)
def test_a_client_sends_a_bad_frame(server: Server, frame: bytes, message: bytes) -> None:
    said = exchange(server, hello(server.token) + frame)
    assert said.startswith(greeting(WELCOME))
    assert message in said


@pytest.mark.parametrize(
    ("answer", "kind", "message"),
    [
        (b"", pumice.DeviceLostError, "no greeting.*silent for 0.5 s"),
        (b"HTTP/1.1 400 Bad Request\r\n", pumice.BadInputError, "is not pumice-server"),
        (greeting(WRONG_VERSION, 2), pumice.UnsupportedError, "speaks version 2.*version 1"),
        (greeting(WELCOME) + struct.pack("<QQ", 1 << 40, 0), pumice.DeviceLostError, "the limit"),
        (
            greeting(WELCOME) + struct.pack("<QQ", 64, 0) + random.Random(0).randbytes(64),
            pumice.DeviceLostError,
            "not a valid FlatBuffer",
        ),
    ],
    ids=["silence", "another-protocol", "another-version", "long-message", "random"],
)
def test_the_client_meets_a_bad_server(answer: bytes, kind: type[Exception], message: str) -> None:
    patience = "" if answer else "?silence=0.5"
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        address = f"rpc://sesame@127.0.0.1:{listener.getsockname()[1]}{patience}"
        opening = pool.submit(pumice.device, address)
        with listener.accept()[0] as peer:
            peer.sendall(answer)
            with pytest.raises(kind, match=message) as error:
                opening.result()
    assert "sesame" not in str(error.value)
