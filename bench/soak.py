"""Checks that runs, loads and connections leave memory and handle counts flat.

It works on a local device, and then on the same device through a pumice-server on loopback. Each
count is read after a warm-up and at the end. The exit status is 0 only if none has grown.

Lavapipe's LLVM loses about 2 KB for each logical device, and 300 bytes whenever a new pipeline
first runs. So one device stays open throughout, and the models that run share their pipelines.
"""

# pathlib would intern each process's number, and Python's table of such strings would then grow.
# ruff: noqa: PTH123, PTH208

import argparse
import ctypes
import gc
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx

import pumice

# malloc's own lists and holes move these by up to a third as much. No other count may grow at all.
SLACK = {"heap bytes": 128 << 10, "resident bytes": 1 << 20}
# With more than one arena, malloc maps another whenever threads first happen to collide. Perturbing
# touches all that it hands out: else blocks that wander in a heap of fixed size add resident pages.
STEADY_MALLOC = {"MALLOC_ARENA_MAX": "1", "MALLOC_PERTURB_": "1"}
# Pools and caches fill during a first tenth, and at least this many steps.
MIN_WARM_UP = 12
# The server ends a connection's process at most a second after its client has gone.
PATIENCE_S = 10

ROWS = 4
MODEL = """<ir_version: 10, opset_import: ["": 20]>
main(float[1,4,rows,4] x) => (float[1,4,rows,4] y) {
    a = Conv(x, w)
    y = Conv(a, w)
}"""

Counts = Counter[str]
# Is given its number.
Step = Callable[[int], None]


class Files(NamedTuple):
    """One model, with its ports in buffers and the rest in textures."""

    static: Path
    dynamic: Path
    # Its kernels differ from those of both.
    other: Path


def compile_files(folder: Path) -> Files:
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((4, 4, 1, 1), "f"), "w"))

    def save(name: str, rows: int | pumice.Dim) -> Path:
        pumice.compile(model, storage="texture", shapes={"rows": rows}).save(folder / name)
        return folder / name

    open_rows = pumice.Dim("rows", max=ROWS)
    return Files(save("static", ROWS), save("dynamic", open_rows), save("other", ROWS + 1))


def make_feeds(rows: int = ROWS) -> dict[str, np.ndarray]:
    return {"x": np.ones((1, 4, rows, 4), np.float32)}


def prepare_runs(device: pumice.Device, files: Files) -> Step:
    """Each step is one run, in one of six ways."""
    model = device.load(pumice.load(files.static))
    dynamic = device.load(pumice.load(files.dynamic))
    clone = model.clone()
    random = np.random.default_rng(0)
    feeds = make_feeds()

    def run_on_tensors() -> None:
        x = device.tensor(feeds["x"]).to("global.texture")
        y = device.empty(x.shape, x.dtype)
        model.run({"x": x}, outputs={"y": y})
        y.alias(y.shape, y.dtype, "global").numpy()

    def time_the_clone() -> float:
        with device.timer() as timer:
            clone.run(feeds)
        return timer.elapsed_us

    ways = [
        lambda: model.run(feeds),
        lambda: dynamic.run(make_feeds(random.integers(1, ROWS + 1))),
        lambda: model.submit(feeds).wait(),
        lambda: clone.submit(feeds),
        run_on_tensors,
        time_the_clone,
    ]
    return lambda number: ways[number % len(ways)]()


def prepare_loads(device: pumice.Device, files: Files) -> Step:
    """Each step loads a file and drops the model: unused, or after use and with a run in flight."""
    sharers = {path: device.load(pumice.load(path)) for path in (files.static, files.dynamic)}
    # A server is sent each file the first time, and has it in its cache the second.
    paths = [path for path in (*sharers, files.other) for _ in range(2)]

    def load_and_drop(number: int) -> None:
        path = paths[number % len(paths)]
        model = device.load(pumice.load(path))
        if path in sharers:
            model.run(make_feeds())
            model.profile(warm_up_s=0, duration_s=0)
            model.clone().submit(make_feeds())

    return load_and_drop


def prepare_openings(spec: str) -> Step:
    def open_and_close(number: int) -> None:
        with pumice.device(spec) as device:
            device.tensor(make_feeds()["x"], "global.texture").numpy()

    return open_and_close


class MallocInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in NAMES.split()]


LIBC = ctypes.CDLL(None)
LIBC.mallinfo2.restype = MallocInfo
M_ARENA_MAX = -8


def read_status(process: int) -> dict[str, str]:
    """Empty once the process has gone."""
    try:
        with open(f"/proc/{process}/status") as lines:
            return dict(line.strip().partition(":\t")[::2] for line in lines)
    except (FileNotFoundError, ProcessLookupError):
        return {}


def count_process(process: int) -> Counts:
    status = read_status(process)
    with open(f"/proc/{process}/maps") as mappings:
        return Counter(
            {
                "resident bytes": int(status["RssAnon"].removesuffix("kB")) << 10,
                "mappings": len(mappings.readlines()),
                "descriptors": len(os.listdir(f"/proc/{process}/fd")),
                "threads": int(status["Threads"]),
            }
        )


def count_client() -> Counts:
    """Only a process itself can tell how much of its heap is in use, or give the rest back."""
    gc.collect()
    LIBC.malloc_trim(0)
    heap = LIBC.mallinfo2()
    return Counter({"heap bytes": heap.uordblks + heap.hblkhd}) + count_process(os.getpid())


def find_children(parent: int) -> list[int]:
    everyone = map(int, filter(str.isdecimal, os.listdir("/proc")))
    return [process for process in everyone if read_status(process).get("PPid") == str(parent)]


def count_server(listener: int) -> Counts:
    """The sums over its processes, once only the open connection has one."""
    deadline = time.monotonic() + PATIENCE_S
    while len(find_children(listener)) > 1 and time.monotonic() < deadline:
        time.sleep(0.02)
    return sum(map(count_process, [listener, *find_children(listener)]), Counter())


def count_all(device: pumice.Device, listener: int | None) -> dict[str, Counts]:
    # This call also frees what was dropped with work in flight.
    device.tensor(make_feeds()["x"], "global.texture").numpy()
    owners = {"device": Counter({"allocated bytes": device._open.allocated_bytes})}
    if listener:
        owners["server"] = count_server(listener)
    return owners | {"client": count_client()}


def is_flat(title: str, step: Step, steps: int, count: Callable[[], dict[str, Counts]]) -> bool:
    for number in range(max(steps // 10, MIN_WARM_UP)):
        step(number)
    count()  # Counting takes memory too, the first time.
    before = count()
    for number in range(steps):
        step(number)
    after = count()

    print(f"\n{steps:,} {title}")
    verdicts = []
    for owner, counts in after.items():
        for name, value in counts.items():
            growth = value - before[owner][name]
            verdicts.append(growth <= SLACK.get(name, 0))
            mark = "" if verdicts[-1] else "  GROWS"
            print(f"  {owner:7}{name:16}{value:>13,}{growth:>+12,}{mark}", flush=True)
    return all(verdicts)


def soak(spec: str, listener: int | None, files: Files, options: argparse.Namespace) -> bool:
    where = "remote" if listener else "local"
    device = pumice.device(spec)
    count = partial(count_all, device, listener)
    verdicts = [
        is_flat(f"{where} runs", prepare_runs(device, files), options.runs, count),
        is_flat(f"{where} loads", prepare_loads(device, files), options.loads, count),
        is_flat(f"{where} openings", prepare_openings(spec), options.openings, count),
    ]
    return all(verdicts)


@contextmanager
def serve(spec: str, cache: Path, files: Files) -> Iterator[tuple[str, int]]:
    """Gives the server's address, and the process that listens. Its cache holds one file."""
    command = ["pumice-server", "--exit-with-stdin", "--device", spec, "--cache", cache]
    command += ["--cache-limit", str(max(path.stat().st_size for path in files))]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | STEADY_MALLOC, text=True, **pipes) as server:
        yield server.stdout.readline().strip(), server.pid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--loads", type=int, default=1000)
    parser.add_argument("--openings", type=int, default=100)
    options = parser.parse_args()

    LIBC.mallopt(M_ARENA_MAX, 1)
    print(pumice.device(options.device).name)
    with tempfile.TemporaryDirectory() as folder:
        files = compile_files(Path(folder))
        is_local_flat = soak(options.device, None, files, options)
        with serve(options.device, Path(folder, "cache"), files) as (address, listener):
            is_remote_flat = soak(address, listener, files, options)
    if not (is_local_flat and is_remote_flat):
        sys.exit("Not every count is flat.")


if __name__ == "__main__":
    main()
