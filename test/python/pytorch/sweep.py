"""Compiles samples of PyTorch's operator database, and compares each with eager PyTorch.

A sample is right if every element, shape and type is, and refused if Pumice raises one of its own
errors. One that draws random numbers is counted apart, if its shapes and types are right. Anything
else is wrong, a crash or a hang too, and makes the exit status 1.
"""

import argparse
import faulthandler
import fnmatch
import gc
import multiprocessing
import os
import sys
import threading
import warnings
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch

import pumice
from operator_samples import MODES, OTHER_MODES, Sample, Together, draw, operators

VERDICTS = ["right", "random", "refused", "wrong"]

# An element may be off by this share of itself. For sums that cancel, it may also be off by a
# fifth of this share of the typical element, or of 1.
TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}
FLOAT32_TOLERANCE = 1e-4

SECONDS_AN_OPERATOR = 900

UNTRANSLATED = "has no translation"


@dataclass(frozen=True)
class Outcome:
    label: str
    mode: str
    verdict: str
    reason: str = ""


@cache
def open_device(spec: str) -> pumice.Device:
    return pumice.device(spec)


def difference(got: np.ndarray, expected: torch.Tensor, is_random: bool = False) -> str:
    """Empty if there is none."""
    # Where there is a CUDA device, some samples ask for their results on it.
    kind, expected = str(expected.dtype).removeprefix("torch."), expected.cpu()
    if (got.shape, str(got.dtype)) != (expected.shape, kind):
        return f"{got.dtype}{list(got.shape)} in place of {kind}{list(expected.shape)}"
    if is_random:
        return ""
    if expected.is_floating_point():
        got, wanted = got.astype(np.float64), expected.double().numpy()
        finite = np.abs(wanted[np.isfinite(wanted)])
        typical = max(np.median(finite), 1) if finite.size else 1
        share = TOLERANCE.get(expected.dtype, FLOAT32_TOLERANCE)
        agrees = np.isclose(got, wanted, rtol=share, atol=share / 5 * typical, equal_nan=True)
    else:
        wanted = expected.numpy()
        agrees = got == wanted
    if agrees.all():
        return ""
    first = tuple(np.argwhere(~agrees)[0].tolist())
    return f"{(~agrees).sum()} of {got.size} differ; at {first}, {got[first]} for {wanted[first]}"


def compare(samples: Sequence[Sample], device: str) -> list[str]:
    """Compiles the samples as one module, and gives the first difference in each."""
    examples, shapes = [], {}
    for number, sample in enumerate(samples):
        for position, x in enumerate(sample.runs[0][0]):
            shapes[f"x_{len(examples)}"] = [
                pumice.Dim(f"n{number}_{size}", min=size, max=2 * size + 2)
                if (position, axis) in sample.open_axes
                else size
                for axis, size in enumerate(x.shape)
            ]
            examples.append(x)
    target = open_device(device).target
    module = pumice.compile(Together(samples), target, example_inputs=examples, shapes=shapes)
    model = open_device(device).load(module)
    differences = [""] * len(samples)
    for runs in zip(*(sample.runs for sample in samples), strict=True):
        feeds = dict(zip(shapes, (x for inputs, _ in runs for x in inputs), strict=True))
        outputs = list(model.run(feeds).values())
        assert len(outputs) == sum(len(expected) for _, expected in runs)
        for number, (_, expected) in enumerate(runs):
            is_random = samples[number].is_random
            found = [difference(outputs.pop(0), tensor, is_random) for tensor in expected]
            differences[number] = differences[number] or next(filter(None, found), "")
    return differences


def judge(samples: Sequence[Sample], mode: str, device: str) -> list[Outcome]:
    """If a module of several samples fails, each gets one of its own."""
    try:
        verdicts = [
            ("wrong" if text else "random" if sample.is_random else "right", text)
            for sample, text in zip(samples, compare(samples, device), strict=True)
        ]
    except Exception as error:
        verdict = "refused" if isinstance(error, pumice.Error) else "wrong"
        verdicts = [(verdict, " ".join(f"{type(error).__name__}: {error}".split()))] * len(samples)
        if len(samples) > 1:
            first, last = (judge([samples[end]], mode, device)[0] for end in (0, -1))
            # An operator that has no translation fails alike for all its samples.
            if not (UNTRANSLATED in first.reason and UNTRANSLATED in last.reason):
                return [first, *(judge([s], mode, device)[0] for s in samples[1:-1]), last]
    return [Outcome(s.label, mode, *verdict) for s, verdict in zip(samples, verdicts, strict=True)]


def sweep(name: str, modes: Sequence[str], count: int, seed: int, device: str) -> list[Outcome]:
    outcomes = []
    with warnings.catch_warnings(action="ignore"):
        for mode in modes:
            if samples := list(draw(name, mode, count, seed)):
                outcomes += judge(samples, mode, device)
    return outcomes


@cache
def _prepare_process() -> None:
    torch.set_num_threads(1)
    operators()
    # Collecting garbage would otherwise walk through the whole database again and again.
    gc.freeze()


def _sweep_in_time(*arguments) -> list[Outcome]:
    _prepare_process()
    faulthandler.dump_traceback_later(SECONDS_AN_OPERATOR, exit=True)
    try:
        return sweep(*arguments)
    finally:
        faulthandler.cancel_dump_traceback_later()


def _names() -> list[str]:
    return list(operators())


class Workers(threading.local):
    """Each thread has a process to itself, so that a crash is put down to the right operator."""

    process = None

    def call(self, function, *arguments):
        self.process = self.process or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self.process.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.process = None
            raise


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="operators, as in 'fft.*'")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes to use")
    parser.add_argument("--modes", nargs="+", choices=MODES + OTHER_MODES, default=MODES)
    parser.add_argument("--samples", type=int, default=6, help="for each operator and mode")
    parser.add_argument("--seed", type=int, default=0, help="chooses the samples")
    parser.add_argument("--device", default="llvm", help="as for pumice.device")
    parser.add_argument("--verbose", action="store_true", help="list all samples")
    options = parser.parse_args()
    workers = Workers()

    def work(name: str) -> list[Outcome]:
        settings = options.modes, options.samples, options.seed, options.device
        try:
            outcomes = workers.call(_sweep_in_time, name, *settings)
        except BrokenProcessPool:
            outcomes = [Outcome(name, options.modes[0], "wrong", "its process crashed or hung")]
        for each in outcomes:
            if options.verbose or each.verdict == "wrong":
                print(f"{each.verdict}: {each.label[:300]} {each.reason[:400]}", flush=True)
        return outcomes

    with ThreadPoolExecutor(options.jobs) as threads:
        names = threads.submit(workers.call, _names).result()
        names = [n for n in names if any(fnmatch.fnmatchcase(n, p) for p in options.patterns)]
        if not names:
            parser.error("no operator matches")
        counts = Counter((o.mode, o.verdict) for some in threads.map(work, names) for o in some)
    print(f"\nPyTorch {torch.__version__}, {len(names)} operators")
    print(" " * 8 + "".join(f"{verdict:>9}" for verdict in VERDICTS))
    for mode in options.modes:
        print(f"{mode:8}" + "".join(f"{counts[mode, verdict]:9}" for verdict in VERDICTS))
    return int(any(verdict == "wrong" for _, verdict in counts))


if __name__ == "__main__":
    sys.exit(main())
