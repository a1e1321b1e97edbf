"""The server answers every call of a client that knows only version 1 of the protocol."""

import json
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pytest
import xxhash

import pumice
from graphs import Graph, normal
from programs import ROOT, output_of
from servers import Server

SCHEMA = ROOT / "test/released/1/Wire.fbs"
SIGNATURE = b"\x89PUMRPC\n" + struct.pack("<I", 1)
FRAME_HEADER = struct.Struct("<QQ")

FOUR_FLOATS = {"element": "F32", "shape": [{"size": 4}]}
X = np.float32([-1, 2, -3, 4]).tobytes()
RELU_OF_X = np.float32([0, 2, 0, 4]).tobytes()


class Client:
    """Has flatc turn its messages from and into JSON, by the released schema."""

    def __init__(self, peer: socket.socket, token: str, folder: Path) -> None:
        self._peer = peer
        self._folder = folder
        # What came with the last result.
        self.data = b""
        peer.sendall(SIGNATURE + xxhash.xxh128_digest(token.encode()))
        assert self._receive(16) == SIGNATURE + struct.pack("<I", 0)

    def call(self, name: str, expected: str, data: bytes = b"", released=(), **fields) -> dict:
        request = {"call_type": name, "call": fields, "released": released}
        message = self._encode(request)
        self._peer.sendall(FRAME_HEADER.pack(len(message), len(data)) + message + data)
        sizes = (0, 0)
        while sizes == (0, 0):
            sizes = FRAME_HEADER.unpack(self._receive(FRAME_HEADER.size))
        reply = self._decode(self._receive(sizes[0]))
        self.data = self._receive(sizes[1])
        assert reply["result_type"] == expected, reply
        return reply["result"]

    def _receive(self, count: int) -> bytes:
        received = b""
        while len(received) < count:
            part = self._peer.recv(count - len(received))
            assert part
            received += part
        return received

    def _encode(self, request: dict) -> bytes:
        path = self._folder / "request.json"
        path.write_text(json.dumps(request))
        output_of(
            "flatc",
            "--binary",
            "--root-type",
            "pumice.wire.Request",
            "-o",
            self._folder,
            SCHEMA,
            path,
        )
        return path.with_suffix(".bin").read_bytes()

    def _decode(self, message: bytes) -> dict:
        path = self._folder / "reply.bin"
        path.write_bytes(message)
        options = ["--json", "--strict-json", "--defaults-json", "--raw-binary"]
        output_of(
            "flatc",
            *options,
            "--root-type",
            "pumice.wire.Reply",
            "-o",
            self._folder,
            SCHEMA,
            "--",
            path,
        )
        return json.loads(path.with_suffix(".json").read_text())


@pytest.fixture(scope="module")
def client(server: Server, tmp_path_factory: pytest.TempPathFactory) -> Iterator[Client]:
    with server.connect() as peer:
        client = Client(peer, server.token, tmp_path_factory.mktemp("messages"))
        assert client.call("Open", "Opened")["target"]["name"] == pumice.device().name
        yield client


@pytest.fixture(scope="module")
def relu(tmp_path_factory: pytest.TempPathFactory) -> bytes:
    path = tmp_path_factory.mktemp("module") / "relu.pumice"
    pumice.compile(Graph("[released] y = Relu(x)", x=normal(4)).model).save(path)
    return path.read_bytes()


def digest_of(module: bytes) -> list[int]:
    return list(xxhash.xxh128_digest(module[:40]))


def test_tensors(client: Client) -> None:
    buffer = client.call("CreateTensor", "NewTensor", type=FOUR_FLOATS)["tensor"]
    image = client.call("CreateTensor", "NewTensor", type=FOUR_FLOATS, scope="Texture")["tensor"]
    alias = client.call("CreateTensor", "NewTensor", type=FOUR_FLOATS, original=buffer)["tensor"]
    client.call("WriteTensor", "Done", X, tensor=image)
    client.call("CopyTensor", "Done", source=image, target=buffer)
    client.call("ReadTensor", "Done", tensor=alias)
    assert client.data == X
    assert client.call("CountMemory", "Memory")["allocated_bytes"] > 0
    assert (
        client.call("ReadTensor", "Failure", tensor=image, released=[image])["kind"] == "BadInput"
    )


def test_timers(client: Client) -> None:
    made = client.call("StartTimer", "NewTimer")
    assert made["clock"] == "Device"
    client.call("StopTimer", "Done", timer=made["timer"])
    assert client.call("ReadTimer", "Elapsed", timer=made["timer"])["seconds"] > 0


def test_runs(client: Client, relu: bytes) -> None:
    assert client.call("Load", "NewModel", digest=[0] * 16)["model"] == 0
    client.call("Load", "NewModel", relu, digest=digest_of(relu))
    model = client.call("Load", "NewModel", digest=digest_of(relu))["model"]
    ports = {"inputs": [{"type": FOUR_FLOATS}], "outputs": [0]}
    assert client.call("Run", "Outputs", X, model=model, **ports)["types"] == [FOUR_FLOATS]
    assert client.data == RELU_OF_X

    clone = client.call("Clone", "NewModel", model=model)["model"]
    client.call("Run", "Done", X, model=clone, is_submission=True, **ports)
    client.call("Wait", "Outputs", model=clone)
    assert client.data == RELU_OF_X
    client.call("Truncate", "Done", model=clone, rows=0)


def test_measurements(client: Client, relu: bytes) -> None:
    model = client.call("Load", "NewModel", relu, digest=digest_of(relu))["model"]
    sampling = {"model": model, "min_samples": 2, "max_samples": 2}
    assert len(client.call("Measure", "Benchmark", **sampling)["samples"]) == 2
    (row,) = client.call("Measure", "Profile", is_profile=True, **sampling)["rows"]
    assert row["nodes"] == ["released"]
    assert client.call("TakeStatistics", "Statistics", digest=[0] * 16)["is_missing"]
