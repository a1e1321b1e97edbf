"""`torch.compile(net, backend="pumice")`.

On every call, Dynamo passes a graph its tensors, weights, sizes and numbers. Only the tensors
become the module's inputs. The weights and numbers are compiled in, so others need another module.
"""

import weakref
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from .._compile import compile
from .._device import Device
from .._device import device as open_device
from .._dim import Dim
from .._errors import BadInputError, UnsupportedError, quoted
from .._model import Model
from .._onnx.graphs import fed_inputs
from . import require_packages
from .capture import Arguments, Specialized
from .converting import convert, exporter

_OPTIONS = ("device", "target", "precision", "storage")
_KEPT_VARIANTS = 64

_shared_device = cache(open_device)


def compile_graph(
    graph: torch.fx.GraphModule, examples: Sequence[Any], options: Mapping[str, Any] | None = None
) -> "_CompiledGraph":
    """The entry point in the group `torch_dynamo_backends`."""
    require_packages()
    options = dict(options or {})
    if unknown := [name for name in options if name not in _OPTIONS]:
        raise BadInputError(f"unknown option {quoted(unknown)}\n  choose from {quoted(_OPTIONS)}")
    device = options.pop("device", "llvm" if options.get("target") == "llvm" else "vulkan")
    device = device if isinstance(device, Device) else _shared_device(device)
    return _CompiledGraph(graph, device, {"target": device.target, **options})


class _CompiledGraph:
    def __init__(
        self, graph: torch.fx.GraphModule, device: Device, options: Mapping[str, Any]
    ) -> None:
        self._graph = graph
        self._arguments = Arguments(graph)
        self._device = device
        self._options = options
        self._variants: dict[tuple[Any, ...], _Variant] = {}

    def __call__(self, *values: Any) -> list[Any]:
        # Modules of one class share a graph.
        weights = [values[position] for position in self._arguments.weights]
        key = (*map(id, weights), *map(repr, self._arguments.numbers_in(values).values()))
        variant = self._variants.get(key)
        if variant is None or not variant.has(weights):
            alive = [(k, v) for k, v in self._variants.items() if v.is_alive() and k != key]
            self._variants = dict(alive[1 - _KEPT_VARIANTS :])
            variant = _Variant(Specialized(self._graph, self._arguments, values), values)
            self._variants[key] = variant
        return variant.run(values, self._device, self._options)


class _Variant:
    """The graph with one set of weights and numbers."""

    def __init__(self, module: Specialized, values: Sequence[Any]) -> None:
        self._arguments = arguments = module.arguments
        weights = [values[position] for position in arguments.weights]
        self._weights = [weakref.ref(weight) for weight in weights]
        self._stamps = _stamps(weights)

        # Inference mode would hide which tensors change.
        with torch.inference_mode(False), exporter("export the graph"):
            examples = tuple(values[position].detach().clone() for position in arguments.tensors)
            axes = [dict.fromkeys(s, torch.export.Dim.AUTO) for s in arguments.symbols.values()]
            dimensions = (tuple(axes),) if axes else None
            program = torch.export.export(module, examples, dynamic_shapes=dimensions, strict=False)
        self._model = convert(program)
        self._inputs = {v.name: v.type.tensor_type.shape.dim for v in fed_inputs(self._model.graph)}
        self._traced = module.traced
        self._loaded: list[tuple[list[Any], Model]] = []

    def is_alive(self) -> bool:
        return all(weight() is not None for weight in self._weights)

    def has(self, weights: Sequence[torch.Tensor]) -> bool:
        return self.is_alive() and _stamps(weights) == self._stamps

    def run(self, values: Sequence[Any], device: Device, options: Mapping[str, Any]) -> list[Any]:
        tensors = [values[position] for position in self._arguments.tensors]
        sizes = [size for tensor in tensors for size in tensor.shape]
        model = next((m for shapes, m in self._loaded if all(map(_fits, sizes, shapes))), None)
        model = model or self._load(tensors, device, options)
        arrays = model.run(dict(zip(self._inputs, map(_to_array, tensors), strict=True)))

        place = tensors[0].device if tensors else "cpu"
        computed = (_to_tensor(array).to(place) for array in arrays.values())
        results = [read(computed) for read in self._traced.readers]
        with torch.no_grad():
            for position, tensor in zip(self._traced.changed, computed, strict=True):
                values[position].copy_(tensor)
        return results

    def _load(
        self, tensors: Sequence[torch.Tensor], device: Device, options: Mapping[str, Any]
    ) -> Model:
        shapes: dict[str, Any] = {}
        inputs = zip(self._inputs.items(), tensors, self._arguments.symbols.values(), strict=True)
        for (name, declared), tensor, symbols in inputs:
            shapes[name] = [
                symbols[axis].dim(size) if declared[axis].dim_param else size
                for axis, size in enumerate(tensor.shape)
            ]
        fixed = {name: list(t.shape) for name, t in zip(self._inputs, tensors, strict=True)}
        try:
            module = compile(self._model, shapes=shapes, **options)
        except UnsupportedError:
            # Dynamo opens a size unasked, as soon as it has seen two, and some must be numbers.
            if shapes == fixed:
                raise
            shapes = fixed
            module = compile(self._model, shapes=shapes, **options)
        model = device.load(module)
        sizes = [size for shape in shapes.values() for size in shape]
        wider = [entry for entry in self._loaded if not all(map(_fits, entry[0], sizes))]
        self._loaded = [*wider[1 - _KEPT_VARIANTS :], (sizes, model)]
        return model


def _fits(size: int | Dim, allowed: int | Dim) -> bool:
    if isinstance(allowed, int):
        return size == allowed
    return (size.max if isinstance(size, Dim) else size) <= allowed.max


def _stamps(weights: Sequence[torch.Tensor]) -> list[tuple[int, int]]:
    """These change when a weight is replaced or written to."""
    return [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in weights]


def _to_array(tensor: torch.Tensor) -> Any:
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16)
    return tensor.numpy(force=True)


def _to_tensor(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)
