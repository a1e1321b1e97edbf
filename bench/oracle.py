"""The right answers, from ONNX Runtime, and how close to them Pumice must come."""

import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]

# The largest relative L2 error that counts as a match, by precision.
TOLERANCE = {"fp32": 1e-4, "fp16": 1e-2}
# One element may be this many times as far off. Normally distributed errors that just meet the L2
# bound have it as their standard deviation, and about one in two million is beyond five of those.
ELEMENT_FACTOR = 5


def prepare(model: Path | onnx.ModelProto, threads: int = 0) -> Callable[[Arrays], Arrays]:
    """Runs the model as it is written: ONNX Runtime rewrites nothing. 0 threads means all cores."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3  # Errors only.
    session = onnxruntime.InferenceSession(
        model if isinstance(model, Path) else model.SerializeToString(),
        options,
        providers=["CPUExecutionProvider"],
    )
    names = [output.name for output in session.get_outputs()]
    return lambda feeds: dict(zip(names, session.run(names, dict(feeds)), strict=True))


def reference(model: Path | onnx.ModelProto, feeds: Arrays) -> Arrays:
    return prepare(model)(feeds)


def fold_constants(model: Path) -> onnx.ModelProto:
    """The model in standard operators, with its constants and batch norms folded."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.log_severity_level = 3
    with tempfile.TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch, model.name))
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        return onnx.load(options.optimized_model_filepath)


def relative_error(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The L2 error over the norm of `expected`; infinite if `actual` holds a NaN."""
    expected = expected.astype(np.float64)
    error = np.linalg.norm(actual - expected) / (np.linalg.norm(expected) or 1.0)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))


def element_errors(actual: NDArray[Any], expected: NDArray[Any]) -> NDArray[np.float64]:
    """Each element's error over its size, or over the tensor's root mean square if that is more.

    A small element may be what is left of a sum of typical ones, and then has their error.
    """
    expected = expected.astype(np.float64)
    typical = np.linalg.norm(expected) / np.sqrt(expected.size or 1) or 1.0
    errors = np.abs(actual - expected) / np.maximum(np.abs(expected), typical)
    return np.nan_to_num(errors, nan=np.inf, posinf=np.inf)


def mismatch(actual: NDArray[Any], expected: NDArray[Any]) -> float:
    """The least tolerance under which the tensor matches, as a whole and in every element."""
    worst = float(element_errors(actual, expected).max(initial=0))
    return max(relative_error(actual, expected), worst / ELEMENT_FACTOR)


def worst_mismatch(actual: Arrays, expected: Arrays) -> float:
    return max(mismatch(actual[name], expected[name]) for name in expected)


def worst_error(actual: Arrays, expected: Arrays) -> float:
    return max(relative_error(actual[name], expected[name]) for name in expected)
