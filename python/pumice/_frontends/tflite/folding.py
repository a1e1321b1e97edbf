"""Evaluates the few nodes on constants whose results the translation itself needs.

Those are the rearrangements of weights, which must come before a dequantization if that is to stay
packed, and arithmetic on fixed sizes, which keeps later shapes known.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ..._arrays import Array

# Larger integer tensors are data rather than sizes, and are left to the compiler.
_MAX_SIZES = 64


def _slice(x: Array, starts: Array, ends: Array, axes: Array, steps: Array | None = None) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes):
        index[axis] = slice(starts[i], ends[i], 1 if steps is None else steps[i])
    return x[tuple(index)]


_REARRANGEMENTS: dict[str, Callable[..., Any]] = {
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Reshape": lambda x, shape, allowzero: x.reshape(shape),
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}

_ON_SIZES: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Div": lambda a, b: (a - np.fmod(a, b)) // b,
    "Gather": np.take,
    "Max": lambda *all_: functools.reduce(np.maximum, all_),
    "Min": lambda *all_: functools.reduce(np.minimum, all_),
    "Mul": np.multiply,
    "Neg": np.negative,
    "Slice": _slice,
    "Sub": np.subtract,
}


def fold(op: str, inputs: Sequence[Array | None], attributes: dict[str, Any]) -> Array | None:
    """Returns the node's result, or None if the node has to stay. An input is None if it varies."""
    arrays = [each for each in inputs if each is not None]
    are_sizes = all(each.dtype.kind == "i" and each.size <= _MAX_SIZES for each in arrays)
    function = _REARRANGEMENTS.get(op) or (_ON_SIZES.get(op) if are_sizes else None)
    if function is None or len(arrays) < len(inputs):
        return None
    with np.errstate(all="ignore"):
        return np.asarray(function(*arrays, **attributes))
