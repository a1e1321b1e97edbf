"""What `pumice.onnx_backend` offers."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.backend import base

from ..._arrays import as_array
from ..._compile import compile
from ..._device import device as open_device
from ..._device import is_available
from ..._errors import BadInputError, DeviceLostError, quoted
from ..._model import Model
from .checking import check
from .functions import expand_functions, unsupported_operators
from .graphs import fed_inputs
from .opsets import NEWEST
from .specializing import shape_inputs

_KEPT_COMPILATIONS = 16

_shared_device = cache(open_device)


class _Signature(NamedTuple):
    """The shape of one input, and its value if that is compiled in."""

    shape: tuple[int, ...]
    value: bytes | None


class _Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, spec: str, options: Mapping[str, Any]) -> None:
        self._model = model
        self._device = _shared_device(spec)
        self._options = {"target": self._device.target, **options}
        self._inputs = {value.name: value.type.tensor_type for value in fed_inputs(model.graph)}
        self._folded = shape_inputs(model)
        self._outputs = base.namedtupledict("Outputs", [value.name for value in model.graph.output])
        self._loaded: dict[tuple[_Signature, ...], Model] = {}

        shapes = [tensor.shape.dim for tensor in self._inputs.values()]
        if not self._folded and all(dim.dim_value > 0 for shape in shapes for dim in shape):
            self._load(tuple(_Signature(tuple(d.dim_value for d in s), None) for s in shapes))

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The result can be indexed by position or by name."""
        arrays = _by_name(inputs, list(self._inputs))
        signatures = tuple(self._signature(name, array) for name, array in arrays.items())
        feeds = {name: array for name, array in arrays.items() if name not in self._folded}
        try:
            results = self._load(signatures).run(feeds)
        except DeviceLostError:
            _shared_device.cache_clear()
            raise
        return self._outputs(*(results[value.name] for value in self._model.graph.output))

    def _signature(self, name: str, array: NDArray[Any]) -> _Signature:
        if name not in self._folded:
            return _Signature(array.shape, None)
        dtype = self._dtype(name)
        if array.dtype.name != dtype.name:
            raise BadInputError(
                f"input '{name}' has elements of type {array.dtype.name}\n  give {dtype.name}"
            )
        return _Signature(array.shape, array.astype(dtype).tobytes())

    def _dtype(self, name: str) -> np.dtype[Any]:
        return helper.tensor_dtype_to_np_dtype(self._inputs[name].elem_type)

    def _load(self, signatures: tuple[_Signature, ...]) -> Model:
        loaded = self._loaded.pop(signatures, None) or self._compile(signatures)
        self._loaded = dict(list(self._loaded.items())[1 - _KEPT_COMPILATIONS :])
        self._loaded[signatures] = loaded
        return loaded

    def _compile(self, signatures: tuple[_Signature, ...]) -> Model:
        model, shapes = self._model, {}
        if self._folded:
            model = onnx.ModelProto()
            model.CopyFrom(self._model)
        for name, (shape, value) in zip(self._inputs, signatures, strict=True):
            if value is None:
                shapes[name] = shape
            else:
                array = np.frombuffer(value, self._dtype(name)).reshape(shape)
                model.graph.initializer.append(numpy_helper.from_array(array, name))
        return self._device.load(compile(model, shapes=shapes, **self._options))


def supports_device(device: str) -> bool:
    """Takes "CPU" or a spec of `pumice.device`."""
    return not device.startswith("CUDA") and is_available(_spec(device))


def is_compatible(model: onnx.ModelProto, device: str = "vulkan", **options: Any) -> bool:
    """Whether there is such a device, and Pumice has all the model's operators.

    This compiles nothing, so a type or an attribute may still be refused later.
    """
    _check(model)
    return supports_device(device) and not unsupported_operators(expand_functions(model).graph.node)


def prepare(model: onnx.ModelProto, device: str = "vulkan", **options: Any) -> base.BackendRep:
    """The options are those of `pumice.compile`. The target is by default the device's own."""
    _check(model)
    return _Prepared(model, _spec(device), options)


def run_model(
    model: onnx.ModelProto, inputs: Any, device: str = "vulkan", **options: Any
) -> tuple[Any, ...]:
    return prepare(model, device, **options).run(inputs)


def run_node(
    node: onnx.NodeProto,
    inputs: Any,
    device: str = "vulkan",
    outputs_info: object = None,
    *,
    opset_version: int | None = None,
    **options: Any,
) -> tuple[Any, ...]:
    """The compiler finds the outputs' types and shapes, and so ignores `outputs_info`."""
    arrays = _by_name(inputs, list(filter(None, node.input)))
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    any_type = onnx.TensorProto.FLOAT  # The checker wants one, and the compiler does not read it.
    outputs = [helper.make_tensor_value_info(name, any_type, []) for name in node.output if name]
    opsets = {node.domain: 1, "": opset_version or min(onnx.defs.onnx_opset_version(), NEWEST)}
    model = helper.make_model(
        helper.make_graph([node], "node", declared, outputs),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
    )
    return run_model(model, arrays, device, **options)


def _check(model: object) -> None:
    if not isinstance(model, onnx.ModelProto):
        raise BadInputError(
            f"cannot prepare an object of type {type(model).__name__}\n"
            "  give an onnx.ModelProto, from onnx.load"
        )
    check(model, "the model")


def _spec(device: str) -> str:
    """ONNX's tools ask for "CPU", which is taken to mean the default GPU with host arrays."""
    return "vulkan" if device == "CPU" else device


def _by_name(inputs: Any, names: Sequence[str]) -> dict[str, NDArray[Any]]:
    if not isinstance(inputs, Mapping):
        arrays = inputs if isinstance(inputs, list | tuple) else [inputs]
        if len(arrays) != len(names):
            raise BadInputError(
                f"the model takes {len(names)} inputs, not {len(arrays)}\n  give {quoted(names)}"
            )
        inputs = dict(zip(names, arrays, strict=True))
    if set(inputs) != set(names):
        raise BadInputError(f"the model cannot take {quoted(inputs)}\n  give {quoted(names)}")
    return {name: as_array(inputs[name]) for name in names}
