"""Turns the arrays of `values=` into initializers, of the types that the model declares."""

import difflib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..._arrays import Array, as_array, is_float
from ..._errors import BadInputError, UnsupportedError, quoted
from .graphs import declare, fed_inputs, weights_of


def convert_values(
    graph: onnx.GraphProto, values: Mapping[str, Any]
) -> dict[str, onnx.TensorProto]:
    """An input's shape is left to `fix_shapes`, in which it also settles named dimensions."""
    if not isinstance(values, Mapping):
        raise BadInputError(
            f"values= has the type {type(values).__name__}\n  give a dict: {{'name': value}}"
        )
    inputs = {value.name: value for value in graph.input}
    weights = weights_of(graph)
    converted = {}
    for name, value in values.items():
        if name not in inputs and name not in weights:
            similar = difflib.get_close_matches(str(name), weights)
            raise BadInputError(
                f"values= names {name!r}, but the model has no such input or initializer\n"
                f"  give a name such as {quoted([*similar, *(v.name for v in fed_inputs(graph))])}"
            )
        declared = inputs[name] if name in inputs else declare(name, weights[name])
        tensor = declared.type.tensor_type
        array = _convert(name, as_array(value), tensor.elem_type)
        shape = tuple(dim.dim_value for dim in tensor.shape.dim)
        # Many exporters declare a number as a vector of one element.
        if array.ndim == 0 and set(shape) == {1}:
            array = array.reshape(shape)
        if name not in inputs and array.shape != shape:
            raise BadInputError(
                f"the value for '{name}' has the shape {list(array.shape)}\n"
                f"  give the initializer's shape, {list(shape)}"
            )
        converted[name] = numpy_helper.from_array(array, name)
    return converted


def _convert(name: str, array: Array, element: int) -> Array:
    """Floats are rounded. Any other change of a value is refused."""
    if element not in helper.get_all_tensor_dtypes() or element == onnx.TensorProto.STRING:
        raise UnsupportedError(f"input '{name}' is no tensor of numbers\n  leave it out of values=")
    dtype = helper.tensor_dtype_to_np_dtype(element)
    if array.dtype.kind in "biu" or is_float(array.dtype.name):
        with np.errstate(all="ignore"):
            converted = array.astype(dtype)
            if is_float(dtype.name):
                fits = np.array_equal(np.isfinite(converted), np.isfinite(array))
            else:
                fits = np.array_equal(converted, array)
        if fits:
            return converted
    raise BadInputError(
        f"the value for '{name}' does not fit its type\n  give numbers that {dtype.name} can hold"
    )
