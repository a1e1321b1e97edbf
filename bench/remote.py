"""Measures what a remote device costs on loopback: a run's latency, and the speed of uploads."""

import argparse
import multiprocessing
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx

import pumice

MAX_EXTRA_MS = 0.5
MIN_SHARE_OF_SOCKET = 0.5
RUNS = 2000
UPLOADS = 9


def parse(text: str, **weights: np.ndarray) -> onnx.ModelProto:
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 20]>' + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    return model


def take_turns(repeats: int, *actions: Callable[[], object]) -> list[float]:
    """The median seconds of each. They alternate, so that other load falls on all alike."""
    times: list[list[float]] = [[] for _ in actions]
    for _ in range(repeats + 1):
        for action, samples in zip(actions, times, strict=True):
            start = time.perf_counter()
            action()
            samples.append(time.perf_counter() - start)
    return [statistics.median(samples[1:]) for samples in times]


def measure_runs(local: pumice.Device, remote: pumice.Device) -> bool:
    random = np.random.default_rng(0)
    text = """main(float[1,3,32,32] x) => (float[1,8,1,1] y) {
        a = Conv(x, w)
        b = Relu(a)
        y = GlobalAveragePool(b)
    }"""
    module = pumice.compile(parse(text, w=random.random((8, 3, 3, 3), np.float32)))
    feeds = {"x": random.random((1, 3, 32, 32), np.float32)}
    here, there = local.load(module), remote.load(module)
    np.testing.assert_array_equal(there.run(feeds)["y"], here.run(feeds)["y"])
    near, far = (
        1e3 * s for s in take_turns(RUNS, lambda: here.run(feeds), lambda: there.run(feeds))
    )
    print(f"A run: {near:.3f} ms local, {far:.3f} ms remote, {far - near:+.3f} ms")
    return far - near <= MAX_EXTRA_MS


def sink(address: tuple[str, int], size: int) -> None:
    """Reads into memory of the payload's size, and answers each payload with a byte."""
    memory = bytearray(size)
    with socket.create_connection(address) as peer:
        while peer.recv_into(memory, size, socket.MSG_WAITALL):
            peer.sendall(b"\0")


@contextmanager
def plain_copier(payload: np.ndarray) -> Iterator[Callable[[], None]]:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        arguments = (listener.getsockname(), payload.nbytes)
        multiprocessing.get_context("spawn").Process(target=sink, args=arguments).start()
        with listener.accept()[0] as peer:
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

            def copy() -> None:
                peer.sendall(payload)
                peer.recv(1)

            yield copy


def measure_uploads(local: pumice.Device, remote: pumice.Device, cache: Path, size: int) -> bool:
    table = np.random.default_rng(0).random((size // 1024, 256), np.float32)
    tensor = remote.empty(table.shape, table.dtype)
    text = "main(int64[1] i) => (float[1,256] y) { y = Gather(w, i) }"
    module = pumice.compile(parse(text, w=table))

    def load_afresh() -> None:
        for path in cache.glob("modules/*"):
            path.unlink()
        remote.load(module)

    with plain_copier(table) as copy:
        plain, upload = take_turns(UPLOADS, copy, lambda: tensor.copy_from(table))
    np.testing.assert_array_equal(tensor.numpy(), table)
    gigabytes = table.nbytes / 1e9
    print(
        f"{gigabytes * 1e3:.0f} MB: {gigabytes / plain:.2f} GB/s through a plain socket,",
        f"{gigabytes / upload:.2f} GB/s into a remote tensor, {plain / upload:.0%}",
    )
    loads = take_turns(
        UPLOADS, lambda: local.load(module), load_afresh, lambda: remote.load(module)
    )
    near, sent, cached = (1e3 * seconds for seconds in loads)
    print(f"A load of as much: {near:.0f} ms local, {sent:.0f} ms sent, {cached:.0f} ms cached")
    print(
        f"Sending and caching it adds {sent - cached:.0f} ms, {1e3 * plain / (sent - cached):.0%}"
    )
    return plain / upload >= MIN_SHARE_OF_SOCKET


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--megabytes", type=int, default=100, help="the size of an upload")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as cache:
        command = ["pumice-server", "--exit-with-stdin", "--device", options.device]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*command, "--cache", cache], text=True, **pipes) as server:
            local = pumice.device(options.device)
            remote = pumice.device(server.stdout.readline().strip())
            print(local.name)
            is_quick = measure_runs(local, remote)
            is_fast = measure_uploads(local, remote, Path(cache), options.megabytes * 10**6)
    if not (is_quick and is_fast):
        sys.exit(
            f"The goals are at most {MAX_EXTRA_MS} ms more for a run, "
            f"and {MIN_SHARE_OF_SOCKET:.0%} of a plain socket's speed for a tensor."
        )


if __name__ == "__main__":
    main()
