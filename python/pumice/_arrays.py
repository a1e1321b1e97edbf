"""NumPy arrays in the form that the extension takes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """The elements, aligned, little-endian and in row-major order. A view if they already are."""
    dense = np.require(array, array.dtype.newbyteorder("<"), ["C_CONTIGUOUS", "ALIGNED"])
    return dense.reshape(-1).view(np.uint8)
