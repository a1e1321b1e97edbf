"""How far a model's outputs are from those of the model that the user started from."""

from typing import Any

import numpy as np

from .._arrays import Array, Arrays, is_float
from .._compile import Source, compile
from .._device import device

# By output.
Distances = dict[str, float]

# These options trade accuracy for speed or size, or only concern the GPU's compilation.
_EXACT = {
    "precision": "fp32",
    "accumulate": "fp32",
    "quantize": None,
    "tuning": None,
    "_dump_ir": None,
}


def run_in_fp32(model: Source, feeds: Arrays, options: dict[str, Any]) -> Arrays:
    """On the CPU, with nothing rounded that the model does not round itself."""
    return _run_on_cpu(model, feeds, options | _EXACT)


def measure_quantization(
    model: Source, feeds: Arrays, options: dict[str, Any], exact: Arrays
) -> Distances:
    """What `quantize=` alone changes, apart from any driver. It is empty without that option."""
    if options.get("quantize") is None:
        return {}
    rounded = _run_on_cpu(model, feeds, options | _EXACT | {"quantize": options["quantize"]})
    return measure_distances(rounded, exact)


def measure_distances(actual: Arrays, expected: Arrays) -> Distances:
    return {name: _distance(array, expected[name]) for name, array in actual.items()}


def _run_on_cpu(model: Source, feeds: Arrays, options: dict[str, Any]) -> Arrays:
    return device("llvm").load(compile(model, "llvm", **options)).run(feeds)


def _distance(actual: Array, expected: Array) -> float:
    """The relative L2 error of floats, and of other types the share of elements that differ.

    It is infinite if the shapes differ, or the places of NaN and infinities.
    """
    if actual.shape != expected.shape:
        return np.inf
    if not is_float(expected.dtype.name):
        return np.count_nonzero(actual != expected) / max(expected.size, 1)
    got, wanted = actual.astype(np.float64), expected.astype(np.float64)
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return np.inf
    got, wanted = got[finite], wanted[finite]
    return float(np.linalg.norm(got - wanted) / (np.linalg.norm(wanted) or 1.0))
