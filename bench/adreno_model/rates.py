"""Measures the model's constants on a device, with kernels that each do only one thing."""

import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import pumice

from .costs import USUAL, Constants

_THREADS, _TRIPS, _SUMS, _UNROLL = 64, 128, 8, 8
_ROWS = 32
# A kernel's grid grows until it takes this long. That hides its start, and stays far from a phone's
# watchdog.
_LONG_ENOUGH_MS, _MOST_GROUPS = 2.0, 2**15
_STREAMED_FLOATS = 2**23
_CHAIN = 200

_VEC4, _WORD = "vector<4xf32>", "i32"
_INPUT = f"{_ROWS}x{_THREADS}x4xf32"


@dataclass(frozen=True)
class Rates:
    """The first three are multiply-adds a second. `int8` is None without integer dot products."""

    fp32: float
    fp16: float
    int8: float | None
    texels_per_second: float
    bytes_per_second: float
    dispatch_seconds: float

    def to_constants(self) -> Constants:
        """The clock, the share of the peak and the length of a wait stay as they are assumed."""
        return replace(
            USUAL,
            lanes=self.fp32 / USUAL.hertz,
            texels_per_clock=self.texels_per_second / USUAL.hertz,
            bytes_per_second=self.bytes_per_second,
            dispatch_seconds=self.dispatch_seconds,
        )


# Given the names of a sum, of another sum and of the result, and the step's number in the loop's
# body, these return the text IR of one step.
Step = Callable[[str, str, str, int], str]


def _multiply_add(attributes: str) -> Step:
    return lambda own, _, result, __: (
        f"{result}_p = arith.mulf {own}, %x {attributes} : {_VEC4}\n"
        f"{result} = arith.addf {result}_p, %x {attributes} : {_VEC4}\n"
    )


def _dot(own: str, other: str, result: str, _: int) -> str:
    return (
        f"{result}_p = kernel.dot {other}, %word\n{result} = arith.addi {own}, {result}_p : i32\n"
    )


def _fetch(own: str, _: str, result: str, number: int) -> str:
    return (
        f"{result}_n = arith.constant {number} : index\n"
        f"{result}_s = arith.addi %trip, {result}_n : index\n"
        f"{result}_y = arith.andi {result}_s, %last : index\n"
        f"{result}_t = kernel.texture2d_load %source[%thread, {result}_y, %zero]"
        f" : !image -> {_VEC4}\n"
        f"{result} = arith.addf {own}, {result}_t : {_VEC4}\n"
    )


def _loop_module(step: Step, kind: str, unroll: int, groups: int) -> str:
    """Returns a module whose kernel takes `unroll` steps for each of its sums in each trip."""
    sums = range(_SUMS)
    starts = "".join(
        f"%row{i} = arith.constant {i} : index\n"
        f"%texel{i} = kernel.texture2d_load %source[%thread, %row{i}, %zero] : !image -> {_VEC4}\n"
        f"%float{i} = vector.extract %texel{i}[0] : f32 from {_VEC4}\n"
        f"%word{i} = arith.bitcast %float{i} : f32 to i32\n"
        for i in sums
    )
    first = "%texel" if kind == _VEC4 else "%word"
    body = "".join(
        step(f"%s{j}_{i}", f"%s{j}_{(i + 1) % _SUMS}", f"%s{j + 1}_{i}", j * _SUMS + i)
        for j in range(unroll)
        for i in sums
    )
    add, types = "addf" if kind == _VEC4 else "addi", ", ".join([kind] * _SUMS)
    totals = "".join(
        f"%total{i} = arith.{add} {f'%total{i - 1}' if i > 1 else '%all#0'}, %all#{i} : {kind}\n"
        for i in sums[1:]
    )
    element = "f32" if kind == _VEC4 else "i32"
    output = f"{groups * _THREADS * 4}x{element}"
    return f"""
        !image = memref<{_INPUT}, #graph.layout<"global.texture", storage = f16>>
        func.func @loop(%source: !image, %target: memref<{output}>) attributes
            {{kernel.launch = #kernel.launch<threads = {_THREADS}, groups = [{groups}]>}} {{
          %thread = kernel.thread_id
          %group = kernel.group_id 0
          %zero = arith.constant 0 : index
          %one = arith.constant 1 : index
          %last = arith.constant {_ROWS - 1} : index
          %trips = arith.constant {_TRIPS} : index
          %x = kernel.texture2d_load %source[%thread, %last, %zero] : !image -> {_VEC4}
          %float = vector.extract %x[1] : f32 from {_VEC4}
          %word = arith.bitcast %float : f32 to i32
          {starts}
          %all:{_SUMS} = scf.for %trip = %zero to %trips step %one
              iter_args({", ".join(f"%s0_{i} = {first}{i}" for i in sums)}) -> ({types}) {{
            {body}
            scf.yield {", ".join(f"%s{unroll}_{i}" for i in sums)} : {types}
          }}
          {totals}
          %lane = kernel.lane
          %value = vector.broadcast %total{_SUMS - 1} : {kind} to vector<4x{element}>
          kernel.store %value, %target[%group * {4 * _THREADS} + %thread * 4 + %lane]
              : vector<4x{element}> -> memref<{output}>
          return
        }}
        func.func @main(%x: tensor<{_INPUT}> {{graph.name = "x"}})
            -> (tensor<{output}> {{graph.name = "y"}}) {{
          %y = graph.dispatch @loop(%x) : (tensor<{_INPUT}>) -> tensor<{output}>
          return %y : tensor<{output}>
        }}
    """


def _chain_module(floats: int, length: int) -> str:
    """Returns a module of `length` dispatches, each of which copies the result of the last."""
    tensor, memory = f"tensor<{floats}xf32>", f"memref<{floats}xf32>"
    chain = "".join(
        f"%x{i + 1} = graph.dispatch @loop(%x{i}) : ({tensor}) -> {tensor}\n" for i in range(length)
    )
    place = f"[%group * {4 * _THREADS} + %thread * 4 + %lane]"
    return f"""
        func.func @loop(%source: {memory}, %target: {memory}) attributes {{kernel.launch =
            #kernel.launch<threads = {_THREADS}, groups = [{floats // 4 // _THREADS}]>}} {{
          %thread = kernel.thread_id
          %group = kernel.group_id 0
          %lane = kernel.lane
          %value = kernel.load %source{place} : {memory} -> {_VEC4}
          kernel.store %value, %target{place} : {_VEC4} -> {memory}
          return
        }}
        func.func @main(%x0: {tensor} {{graph.name = "x"}}) -> ({tensor} {{graph.name = "y"}}) {{
          {chain}
          return %x{length} : {tensor}
        }}
    """


class _Timer:
    def __init__(self, device: pumice.Device, duration_s: float) -> None:
        self.device, self.sampling = device, {"warm_up_s": duration_s / 4, "duration_s": duration_s}

    def load(self, text: str) -> pumice.Model:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "kernel.mlir").write_text(text)
            return self.device.load(pumice.compile(Path(folder, "kernel.mlir"), self.device.target))

    def time_kernel(self, text: str, shape: tuple[int, ...]) -> float:
        """Returns the seconds of the module's own kernel, without the copies around it."""
        x = np.random.default_rng(0).uniform(0.1, 0.5, shape).astype(np.float32)
        rows = self.load(text).profile({"x": x}, peaks=False, **self.sampling).rows
        return next(row.device_us for row in rows if row.kernel == "loop") / 1e6

    def count_steps(self, step: Step, kind: str, unroll: int) -> float:
        """Returns how many steps all threads together take in a second."""
        groups = 2
        while True:
            module = _loop_module(step, kind, unroll, groups)
            seconds = self.time_kernel(module, (_ROWS, _THREADS, 4))
            if seconds * 1e3 >= _LONG_ENOUGH_MS or groups >= _MOST_GROUPS:
                return groups * _THREADS * _TRIPS * _SUMS * unroll / seconds
            groups *= 4


def measure_rates(device: pumice.Device, duration_s: float) -> Rates:
    """Each kernel is timed for `duration_s`."""
    timer = _Timer(device, duration_s)
    has_dots = "IntegerDot" in json.loads(device.target.to_json()).get("features", [])
    copy = timer.time_kernel(_chain_module(_STREAMED_FLOATS, 1), (_STREAMED_FLOATS,))
    chain = timer.load(_chain_module(4 * _THREADS, _CHAIN))
    times = chain.benchmark({"x": np.zeros(4 * _THREADS, np.float32)}, **timer.sampling)
    return Rates(
        fp32=4 * timer.count_steps(_multiply_add(""), _VEC4, _UNROLL),
        fp16=4 * timer.count_steps(_multiply_add("{kernel.relaxed}"), _VEC4, _UNROLL),
        int8=4 * timer.count_steps(_dot, _WORD, 4 * _UNROLL) if has_dots else None,
        texels_per_second=timer.count_steps(_fetch, _VEC4, 1),
        bytes_per_second=2 * 4 * _STREAMED_FLOATS / copy,
        dispatch_seconds=times.device_ms / 1e3 / _CHAIN,
    )
