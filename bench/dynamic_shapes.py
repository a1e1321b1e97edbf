"""Checks one MiniLM module at many sizes, then times it beside a static compile at each."""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np

import architectures
import oracle
import pumice
import samples

BOUNDS = {"batch": pumice.Dim("batch", max=8), "length": pumice.Dim("length", max=512)}
CHECKED = [(1, 128), (8, 512), (1, 1), (3, 77), (2, 511), (8, 1), (5, 130), (1, 128)]
TIMED = [(1, 128), (1, 16), (1, 512), (8, 128), (8, 512)]
ROUNDS = 3


def texts(batch: int, length: int) -> oracle.Arrays:
    """Each text is padded by another amount."""
    random = np.random.default_rng(0)
    mask = (np.arange(length) <= random.integers(length // 2, length, (batch, 1))).astype(np.int64)
    ids = mask * random.integers(1000, samples.VOCABULARY, mask.shape)
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": ids % 2}


def export(folder: Path) -> Path:
    file = folder / "minilm.onnx"
    architectures.export(architectures.build("minilm"), texts(2, 9), file, open_axes=list(BOUNDS))
    return file


def main(folder: Path) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="vulkan", help="one that `pumice devices` lists")
    device = pumice.device(parser.parse_args().device)
    file = export(folder)

    def load(shapes: dict[str, pumice.Dim] | dict[str, int]) -> pumice.Model:
        return device.load(pumice.compile(file, device.target, precision="fp16", shapes=shapes))

    print(f"MiniLM in fp16 on {device.name}\n\nbatch length  error against ONNX Runtime")
    dynamic = load(BOUNDS)
    errors = []
    for batch, length in CHECKED:
        feeds = texts(batch, length)
        errors.append(oracle.worst_mismatch(dynamic.run(feeds), oracle.reference(file, feeds)))
        print(f"{batch:5} {length:6}  {errors[-1]:.1e}")

    print("\nbatch length  dynamic ms  static ms  ratio")
    for batch, length in TIMED:
        feeds = texts(batch, length)
        models = dynamic, load({"batch": batch, "length": length})
        times = [[model.benchmark(feeds).host_ms for model in models] for _ in range(ROUNDS)]
        ours, static = np.median(times, axis=0)
        print(f"{batch:5} {length:6}  {ours:10.3f} {static:10.3f}  {ours / static:5.2f}")
    sys.exit(max(errors) > oracle.TOLERANCE["fp16"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
