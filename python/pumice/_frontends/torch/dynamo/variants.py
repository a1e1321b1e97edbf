"""A graph with one set of weights and numbers, and the modules that serve its sizes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import onnx
import torch
from torch.fx import GraphModule, Interpreter
from torch.utils._python_dispatch import _disable_current_modes

from ...._compile import compile
from ...._device import Device
from ...._dim import Dim
from ...._errors import UnsupportedError
from ...._model import Model
from ...onnx.graphs import all_nodes
from ..composites import replacing_composites
from ..converting import exporter
from ..sizes.expressions import Expression, Point, Symbols, evaluate
from ..sizes.programs import convert_watched, name_axes, recorded_assumptions, traced_sizes
from .tensors import to_array, to_tensor, with_layout

# How many entries each cache of compilations holds.
KEPT = 64
# A dynamic size is bounded by the next power of two, and by no less than this.
_LEAST_BOUND = 8


@dataclass(frozen=True)
class Settings:
    device: Device
    # For `compile`.
    options: Mapping[str, Any]
    freezing: bool


class Arguments:
    """Sorts the arguments that a graph uses, by their positions."""

    def __init__(
        self,
        tensors: Mapping[int, torch.Tensor],
        others: Mapping[int, Any],
        weights: Sequence[int],
        floats: Sequence[int],
    ) -> None:
        self.weights = weights
        self.tensors = [position for position in tensors if position not in weights]
        # The name of each dynamic size by its tensor and axis, and Dynamo's bound for it.
        self.axes: dict[tuple[int, int], str] = {}
        self.limits: dict[str, float] = {}
        for position in self.tensors:
            for axis, size in enumerate(tensors[position].shape):
                if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
                    self.axes[position, axis] = str(size)
                    bounds = size.node.shape_env.bound_sympy(size.node.expr)
                    self.limits[str(size)] = float(bounds.upper)
        places = {name: place for place, name in self.axes.items()}
        self.sizes = {p: places[str(size)] for p, size in others.items() if str(size) in places}
        self.numbers = [*floats, *(position for position in others if position not in self.sizes)]

    def numbers_in(self, values: Sequence[Any]) -> dict[int, Any]:
        return {
            p: values[p].item() if isinstance(values[p], torch.Tensor) else values[p]
            for p in self.numbers
        }

    def describe_numbers(self, values: Sequence[Any]) -> tuple[Any, ...]:
        """A weight's size is a number too, if Dynamo has made it dynamic."""
        return repr(self.numbers_in(values)), *(values[p].shape for p in self.weights)


class Variant:
    def __init__(self, graph: GraphModule, arguments: Arguments, settings: Settings) -> None:
        self._graph, self._arguments, self._settings = graph, arguments, settings
        self._keeps_sizes_open = bool(arguments.axes)
        self._exports: list[_Export] = []
        self._models: dict[tuple[int, ...], Model] = {}

    def run(self, values: Sequence[Any]) -> list[torch.Tensor]:
        sizes = {name: values[p].shape[axis] for (p, axis), name in self._arguments.axes.items()}
        key = tuple(sizes.values())
        if key not in self._models:
            self._models = dict(list(self._models.items())[1 - KEPT :])
            # AOTAutograd may watch a first call through a mode, which would break an export.
            with _disable_current_modes():
                self._models[key] = self._load(values, sizes)
        tensors = (values[position] for position in self._arguments.tensors)
        feeds = {f"tensors_{number}": to_array(tensor) for number, tensor in enumerate(tensors)}
        return [to_tensor(array) for array in self._models[key].run(feeds).values()]

    def _load(self, values: Sequence[Any], sizes: Point) -> Model:
        module = _Specialized(self._graph, self._arguments, values)
        if self._keeps_sizes_open:
            try:
                export = next((export for export in self._exports if export.fits(sizes)), None)
                if export is None:
                    export = _Export(module, values, sizes)
                    self._exports = [*self._exports[1 - KEPT :], export]
                return export.load(sizes, self._settings)
            except UnsupportedError:
                # Dynamo opens any size that has had two values, but some operators need it fixed.
                self._keeps_sizes_open, self._exports = False, []
        return _Export(module, values, {}).load({}, self._settings)


class _Export:
    """The graph in ONNX with some sizes open. It is valid for the sizes that `fits` accepts."""

    def __init__(self, module: "_Specialized", values: Sequence[Any], sizes: Point) -> None:
        arguments = module.arguments
        self._limits = arguments.limits
        axes = {
            (f"tensors_{arguments.tensors.index(position)}", axis): name
            for (position, axis), name in arguments.axes.items()
            if name in sizes
        }
        # An inference tensor cannot be traced.
        with torch.inference_mode(False), replacing_composites():
            examples = tuple(_example(values[position]) for position in arguments.tensors)
            dynamic = tuple(
                {axis: torch.export.Dim.AUTO for source, axis in axes if source == f"tensors_{n}"}
                for n in range(len(examples))
            )
            with exporter("export the graph"):
                program = torch.export.export(
                    module, examples, dynamic_shapes=(dynamic,) if axes else None, strict=False
                )
            traced = traced_sizes(program, axes)
            symbols = Symbols(traced)
            self._model, converting = convert_watched(program, symbols, sizes)
        _refuse_random_numbers(self._model)
        name_axes(self._model, axes)

        # Exporting again is always correct, so even the guards on strides count as conditions.
        assumptions = recorded_assumptions(program, symbols, axes) + converting
        self._conditions: list[Expression] = [assumption.condition for assumption in assumptions]
        for name, size in traced:
            if isinstance(size, torch.SymInt):
                bounds = size.node.shape_env.bound_sympy(size.node.expr)
                self._conditions += [
                    ("ge", name, int(bounds.lower)),
                    ("le", name, float(bounds.upper)),
                ]
        # A size that the export has made a number is compiled as one.
        self._fixed = {
            name for name, size in traced if not isinstance(symbols.convert(size), str | tuple)
        }
        self._loaded: list[tuple[dict[str, int], Model]] = []

    def fits(self, sizes: Point) -> bool:
        return all(evaluate(condition, sizes) for condition in self._conditions)

    def load(self, sizes: Point, settings: Settings) -> Model:
        for bounds, model in self._loaded:
            if _are_within(sizes, bounds):
                return model
        bounds = {
            name: int(min(max(1 << (size - 1).bit_length(), _LEAST_BOUND), self._limits[name]))
            for name, size in sizes.items()
        }
        shapes = {n: sizes[n] if n in self._fixed else Dim(n, max=b) for n, b in bounds.items()}
        model = settings.device.load(compile(self._model, shapes=shapes, **settings.options))
        wider = [entry for entry in self._loaded if not _are_within(entry[0], bounds)]
        self._loaded = [*wider[1 - KEPT :], (bounds, model)]
        return model


def _are_within(sizes: Point, bounds: Point) -> bool:
    return all(size <= bounds[name] for name, size in sizes.items())


def _example(tensor: torch.Tensor) -> torch.Tensor:
    """The graph's views were traced for the tensor's strides."""
    return with_layout(tensor.detach().clone(), tensor.stride(), tensor.storage_offset())


class _Specialized(torch.nn.Module):  # type: ignore[misc]
    """The graph as a module that takes nothing but its varying tensors."""

    def __init__(self, graph: GraphModule, arguments: Arguments, values: Sequence[Any]) -> None:
        super().__init__()
        # As a child, the graph would bring its constants along a second time.
        self.graph: Callable[[], GraphModule] = lambda: graph
        self.arguments = arguments
        self.numbers, self.count = arguments.numbers_in(values), len(values)
        for position in arguments.weights:
            self.register_buffer(f"weight_{position}", values[position].detach())
        for node in graph.graph.find_nodes(op="get_attr"):
            if isinstance(constant := attrgetter(node.target)(graph), torch.Tensor):
                self.register_buffer(f"constant_{node.name}", constant)

    def forward(self, *tensors: torch.Tensor) -> Any:
        arguments = self.arguments
        values = dict(zip(arguments.tensors, tensors, strict=True)) | self.numbers
        values |= {position: getattr(self, f"weight_{position}") for position in arguments.weights}
        values |= {p: values[source].shape[axis] for p, (source, axis) in arguments.sizes.items()}
        graph = self.graph()
        constants = {
            node: constant
            for node in graph.graph.find_nodes(op="get_attr")
            if (constant := getattr(self, f"constant_{node.name}", None)) is not None
        }
        return _Unwrapping(graph).run(*map(values.get, range(self.count)), initial_env=constants)


class _Unwrapping(Interpreter):  # type: ignore[misc]
    """Takes a number where the graph expects a tensor that wraps it."""

    def call_function(self, target: Any, args: Any, kwargs: Any) -> Any:
        if target == torch.ops.aten._local_scalar_dense.default and isinstance(args[0], float):
            return args[0]
        return super().call_function(target, args, kwargs)


def _refuse_random_numbers(model: onnx.ModelProto) -> None:
    """Compiled code has to follow `torch.manual_seed`, which only PyTorch's generator does."""
    if any(node.op_type.startswith("Random") for node in all_nodes(model.graph.node)):
        raise UnsupportedError(
            "it draws random numbers, which would not be PyTorch's\n"
            "  draw them outside the compiled function, and pass them in"
        )
