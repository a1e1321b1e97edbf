"""ONNX tensors, lent to the compiler."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from .. import _native
from .._arrays import as_bytes
from .._errors import BadInputError, file_errors


def convert_tensor(tensor: onnx.TensorProto, folder: Path) -> _native.OnnxTensor:
    """`folder` is the model's, where external data lies."""
    shape = list(tensor.dims)
    try:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if dtype.isbuiltin != 1 or dtype.hasobject:
            # Strings and exotic numbers: the compiler names the type if the model uses the tensor.
            return _native.OnnxTensor(tensor.data_type, shape)
        if external_data_helper.uses_external_data(tensor):
            array = _map(tensor, dtype, folder)
        else:
            array = numpy_helper.to_array(tensor)
    except (KeyError, ValueError) as error:
        raise BadInputError(
            f"tensor '{tensor.name}' does not hold what its type and shape {shape} say: {error}\n"
            "  export or download the model again"
        ) from None
    return _native.OnnxTensor(tensor.data_type, shape, as_bytes(array))


def _map(tensor: onnx.TensorProto, dtype: np.dtype[Any], folder: Path) -> NDArray[Any]:
    place = external_data_helper.ExternalDataInfo(tensor)
    path = folder / place.location
    with file_errors("read", path):
        return np.memmap(path, dtype, "r", place.offset or 0, tuple(tensor.dims))
