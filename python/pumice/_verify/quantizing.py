"""How far `quantize=` moves a model's outputs. It is measured on the CPU, apart from any driver."""

from typing import Any

import numpy as np

from .._arrays import Array, Arrays, is_float
from .._compile import Source, compile
from .._device import device


def measure_quantization(model: Source, feeds: Arrays, options: dict[str, Any]) -> dict[str, float]:
    """By output. It is empty unless the options ask for quantization."""
    if options.get("quantize") is None:
        return {}
    options = options | {"tuning": None, "_dump_ir": None}
    rounded, exact = (
        device("llvm").load(compile(model, "llvm", **each)).run(feeds)
        for each in (options, options | {"quantize": None})
    )
    return {name: _distance(rounded[name], exact[name]) for name in exact}


def _distance(actual: Array, expected: Array) -> float:
    """The relative L2 error of floats, and of other types the share of elements that differ."""
    if actual.shape != expected.shape:
        return 1.0
    if not is_float(expected.dtype.name):
        return np.count_nonzero(actual != expected) / max(expected.size, 1)
    finite = np.isfinite(expected)
    got, wanted = (each[finite].astype(np.float64) for each in (actual, expected))
    return float(np.linalg.norm(got - wanted) / (np.linalg.norm(wanted) or 1.0))
