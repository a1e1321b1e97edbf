"""What `pumice.onnx_backend` offers."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper
from onnx.backend import base

from ..._arrays import as_array
from ..._compile import compile
from ..._device import device as open_device
from ..._device import is_available
from ..._errors import BadInputError, DeviceLostError, UnsupportedError, quoted
from ..._model import Model
from ..._module import Module
from .checking import check
from .cutting import cut
from .functions import expand_functions, unsupported_operators
from .graphs import fed_inputs
from .opsets import NEWEST
from .outline import make_outline
from .specializing import shape_inputs

_KEPT_COMPILATIONS = 16

# What `is_compatible` tries for an open axis, but for the first. A network can halve it six times.
_TRIAL_SIZE = 64

_shared_device = cache(open_device)


class _Signature(NamedTuple):
    """The shape of one input, and its value if that is compiled in."""

    shape: tuple[int, ...]
    value: bytes | None


class _Loaded(NamedTuple):
    model: Model
    # Without those that are compiled in, or that the chosen outputs do not need.
    inputs: list[str]


class _Prepared(base.BackendRep):
    def __init__(self, model: onnx.ModelProto, spec: str, options: Mapping[str, Any]) -> None:
        outline = _checked_outline(model, options.get("outputs"))
        self._model = model
        self._nodes = expand_functions(outline).graph.node
        self._device = _shared_device(spec)
        self._options = {"target": self._device.target, **options}
        self._values = self._options.pop("values", None) or {}
        self._inputs = {
            value.name: value.type.tensor_type
            for value in fed_inputs(model.graph)
            if value.name not in self._values
        }
        self._folded = shape_inputs(outline) & self._inputs.keys()
        self._names = [value.name for value in outline.graph.output]
        self._outputs = base.namedtupledict("Outputs", self._names)
        self._loaded: dict[tuple[_Signature, ...], _Loaded] = {}
        self._is_fixed = not self._folded and all(
            tensor.HasField("shape") and all(dim.dim_value > 0 for dim in tensor.shape.dim)
            for tensor in self._inputs.values()
        )

    def _preload(self) -> None:
        """Compiles a model that needs to know nothing about its inputs."""
        if self._is_fixed:
            self._load(self._guess_signatures())

    def _compiles(self) -> bool:
        """May raise `UnsupportedError`. If the guessed inputs do not fit, only names count."""
        try:
            self._compile(self._guess_signatures())
        except BadInputError:
            if self._is_fixed:
                raise
            return not unsupported_operators(self._nodes)
        return True

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict or one array. The result can be indexed by position or by name."""
        arrays = _by_name(inputs, list(self._inputs))
        signatures = tuple(self._signature(name, array) for name, array in arrays.items())
        try:
            model, names = self._load(signatures)
            results = model.run({name: arrays[name] for name in names})
        except DeviceLostError:
            _shared_device.cache_clear()
            raise
        return self._outputs(*(results[name] for name in self._names))

    def _guess_signatures(self) -> tuple[_Signature, ...]:
        """The declared sizes, trial sizes for the open ones, and ones for the values."""
        named: dict[str, int] = {}
        signatures = []
        for name, tensor in self._inputs.items():
            shape = []
            for axis, dim in enumerate(tensor.shape.dim):
                trial = _TRIAL_SIZE if axis else 1
                trial = named.setdefault(dim.dim_param, trial) if dim.dim_param else trial
                shape.append(dim.dim_value if dim.dim_value > 0 else trial)
            value = np.ones(shape, self._dtype(name)).tobytes() if name in self._folded else None
            signatures.append(_Signature(tuple(shape), value))
        return tuple(signatures)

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

    def _load(self, signatures: tuple[_Signature, ...]) -> _Loaded:
        loaded = self._loaded.pop(signatures, None)
        if loaded is None:
            module = self._compile(signatures)
            loaded = _Loaded(self._device.load(module), list(module.inputs))
        self._loaded = dict(list(self._loaded.items())[1 - _KEPT_COMPILATIONS :])
        self._loaded[signatures] = loaded
        return loaded

    def _compile(self, signatures: tuple[_Signature, ...]) -> Module:
        shapes, values = {}, dict(self._values)
        for name, (shape, value) in zip(self._inputs, signatures, strict=True):
            if value is None:
                shapes[name] = shape
            else:
                values[name] = np.frombuffer(value, self._dtype(name)).reshape(shape)
        return compile(self._model, **{"shapes": shapes, "values": values, **self._options})


def supports_device(device: str) -> bool:
    """Takes "CPU" or a spec of `pumice.device`."""
    return not device.startswith("CUDA") and is_available(_spec(device))


def is_compatible(model: onnx.ModelProto, device: str = "vulkan", **options: Any) -> bool:
    """Whether there is such a device, and the model compiles for it with these options."""
    try:
        return supports_device(device) and _Prepared(model, _spec(device), options)._compiles()
    except UnsupportedError:
        return False


def prepare(model: onnx.ModelProto, device: str = "vulkan", **options: Any) -> base.BackendRep:
    """The options are those of `pumice.compile`. The target is by default the device's own."""
    prepared = _Prepared(model, _spec(device), options)
    prepared._preload()
    return prepared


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
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output if name]
    opsets = {node.domain: 1, "": opset_version or min(onnx.defs.onnx_opset_version(), NEWEST)}
    model = helper.make_model(
        helper.make_graph([node], "node", declared, outputs),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
    )
    return run_model(model, arrays, device, **options)


def _checked_outline(model: object, outputs: Sequence[str] | None) -> onnx.ModelProto:
    if not isinstance(model, onnx.ModelProto):
        raise BadInputError(
            f"cannot prepare an object of type {type(model).__name__}\n"
            "  give an onnx.ModelProto, from onnx.load"
        )
    outline = make_outline(model)
    if outputs is not None:
        cut(outline.graph, [outputs] if isinstance(outputs, str) else outputs, {}, ())
    check(outline, "the model")
    return outline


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
