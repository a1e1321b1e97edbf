"""Passes ONNX tensors to the compiler, without copying those that lie in external files."""

import math
import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import external_data_helper, numpy_helper

from ... import _native
from ..._arrays import as_bytes
from ..._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer

# As in the compiler.
_MAX_ELEMENTS = 2**31

# These have two elements in a byte, and the compiler takes them packed.
_NIBBLES = (onnx.TensorProto.INT4, onnx.TensorProto.UINT4)


class Tensors:
    """Reads one model's tensors. External data is `lent`, or in the folder of its `path`."""

    def __init__(self, path: Path, lent: Mapping[str, NDArray[np.uint8]] | None = None) -> None:
        self._path = path
        # A mapping holds a file descriptor, so the tensors of a file share one.
        self._files = dict(lent or {})

    def convert(self, tensor: onnx.TensorProto) -> _native.OnnxTensor:
        shape = list(tensor.dims)
        with _reading(tensor.name, shape):
            if tensor.data_type in _NIBBLES:
                return _native.OnnxTensor(tensor.data_type, shape, self._read_pairs(tensor))
            if not _is_lent(tensor.data_type):
                return _native.OnnxTensor(tensor.data_type, shape)
            return _native.OnnxTensor(tensor.data_type, shape, as_bytes(self._read(tensor)))

    def densify(self, tensor: onnx.SparseTensorProto) -> _native.OnnxTensor:
        name, data_type, shape = tensor.values.name, tensor.values.data_type, list(tensor.dims)
        if math.prod(shape) > _MAX_ELEMENTS:
            raise UnsupportedError(
                f"sparse tensor '{name}' of shape {shape} has more than 2^31 elements\n  split it"
            )
        with _reading(name, shape):
            if not _is_lent(data_type):
                return _native.OnnxTensor(data_type, shape)
            values = self._read(tensor.values)
            dense = np.zeros(shape, values.dtype)
            if values.size:
                indices = self._read(tensor.indices)
                if indices.ndim == 1:
                    dense.flat[indices] = values
                else:
                    dense[tuple(indices.T)] = values
            return _native.OnnxTensor(data_type, shape, as_bytes(dense))

    def _read(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        """NumPy has no bfloat16 of its own, so that comes as its bits."""
        dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)
        if external_data_helper.uses_external_data(tensor):
            array = self._map(tensor, dtype, tuple(tensor.dims))
        else:
            array = numpy_helper.to_array(tensor)
        return array.view(np.uint16) if tensor.data_type == onnx.TensorProto.BFLOAT16 else array

    def _read_pairs(self, tensor: onnx.TensorProto) -> NDArray[np.uint8]:
        if external_data_helper.uses_external_data(tensor):
            return self._map(tensor, np.dtype(np.uint8), ((math.prod(tensor.dims) + 1) // 2,))
        if tensor.HasField("raw_data"):
            return np.frombuffer(tensor.raw_data, np.uint8)
        return np.array(tensor.int32_data).astype(np.uint8)

    def _map(
        self, tensor: onnx.TensorProto, dtype: np.dtype[Any], shape: tuple[int, ...]
    ) -> NDArray[Any]:
        if 0 in shape:
            return np.empty(shape, dtype)
        place = external_data_helper.ExternalDataInfo(tensor)
        if place.location not in self._files:
            self._files[place.location] = self._open(place.location)
        content = self._files[place.location]
        return np.frombuffer(content, dtype, math.prod(shape), place.offset or 0).reshape(shape)

    def _open(self, location: str) -> NDArray[np.uint8]:
        path = self._path.parent / location
        with file_errors("read", path):
            # In Hugging Face's cache, the model and its data are links into one other folder.
            folders = self._path.parent.resolve(), self._path.resolve().parent
            real = Path(os.path.realpath(path))
            if not any(map(real.is_relative_to, folders)):
                raise BadInputError(
                    f"the external data '{location}' lies outside the model's folder\n"
                    "  save the model again, with its data beside it"
                )
            if not stat.S_ISREG(real.stat().st_mode):
                raise BadInputError(
                    f"the external data '{path}' is no file\n  export or download the model again"
                )
            refuse_lfs_pointer(path)
            return np.memmap(real, np.uint8, "r")


def _is_lent(data_type: int) -> bool:
    """Whether the compiler can read this type. If not, it refuses a model that uses the tensor."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(data_type)
    return data_type == onnx.TensorProto.BFLOAT16 or (dtype.isbuiltin == 1 and not dtype.hasobject)


@contextmanager
def _reading(name: str, shape: Sequence[int]) -> Iterator[None]:
    try:
        if min(shape, default=0) < 0:
            raise ValueError("a size is negative")
        yield
    except (IndexError, KeyError, OverflowError, ValueError) as error:
        raise BadInputError(
            f"tensor '{name}' does not hold what its type and shape {shape} say: {error}\n"
            "  export or download the model again"
        ) from None
