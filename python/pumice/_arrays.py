"""NumPy arrays in the form that the extension takes."""

import sys
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._errors import BadInputError

Array = NDArray[Any]
Arrays = dict[str, Array]


def as_bytes(array: Array) -> NDArray[np.uint8]:
    """The elements, aligned, little-endian and in row-major order. A view if they already are."""
    dense = np.require(array, array.dtype.newbyteorder("<"), ["C_CONTIGUOUS", "ALIGNED"])
    return dense.reshape(-1).view(np.uint8)


def as_array(value: Any) -> Array:
    """Takes what offers DLPack or the buffer protocol without a copy, and converts the rest."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        try:
            return np.asarray(memoryview(value) if isinstance(value, bytes) else value)
        except ValueError:
            raise BadInputError(
                f"cannot make an array of this {type(value).__name__}\n"
                "  give its parts all the same shape"
            ) from None
    try:
        if str(getattr(value, "dtype", None)) == "torch.bfloat16":
            # NumPy's DLPack reader knows only NumPy's own types.
            return np.from_dlpack(value.view(sys.modules["torch"].int16)).view(ml_dtypes.bfloat16)
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise BadInputError(
            f"cannot read a {type(value).__name__} through DLPack: {error}\n"
            "  pass a plain array in the host's memory"
        ) from error


def as_dtype(name: str) -> np.dtype[Any]:
    """NumPy itself has no bfloat16."""
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def is_float(dtype: str) -> bool:
    return "float" in dtype


def as_element(dtype: DTypeLike) -> _native.DataType:
    return _element_of(np.dtype(dtype))


@cache  # Naming a type takes longer than all of the runtime's work for a run.
def _element_of(dtype: np.dtype[Any]) -> _native.DataType:
    name, known = dtype.name, _native.DataType.__members__
    if name not in known:
        raise BadInputError(f"no tensor holds {name}\n  choose from: {', '.join(known)}")
    return known[name]


def as_view(array: Array) -> _native.HostView:
    return _native.HostView(as_element(array.dtype), array.shape, as_bytes(array))
