"""A graph that Dynamo captured, as a module that takes nothing but its varying tensors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from .._dim import Dim

# A dynamic size is bounded by the next power of two, and by no less than this.
_LEAST_BOUND = 8


@dataclass(frozen=True)
class Symbol:
    name: str
    upper: float

    def dim(self, size: int) -> Dim:
        """A range that holds `size`."""
        guess = max(1 << (size - 1).bit_length(), _LEAST_BOUND)
        return Dim(self.name, max=int(min(guess, self.upper)))


class Arguments:
    """Sorts a graph's arguments, by their positions."""

    def __init__(self, graph: torch.fx.GraphModule) -> None:
        self.weights: list[int] = []
        # For each varying tensor, the axes that are dynamic.
        self.symbols: dict[int, dict[int, Symbol]] = {}
        # The tensor and the axis that each size is taken from.
        self.sizes: dict[int, tuple[int, int]] = {}
        self.numbers: list[int] = []

        others = {}
        for position, node in enumerate(graph.graph.find_nodes(op="placeholder")):
            example = node.meta["example_value"]
            if not isinstance(example, torch.Tensor) or _wraps_a_float(node):
                others[position] = str(example)
            elif _is_weight(node):
                self.weights.append(position)
            else:
                self.symbols[position] = _symbols(example)
        axes = {s.name: (p, axis) for p, all_ in self.symbols.items() for axis, s in all_.items()}
        for position, name in others.items():
            if name in axes:
                self.sizes[position] = axes[name]
            else:
                self.numbers.append(position)
        self.tensors = list(self.symbols)

    def numbers_in(self, values: Sequence[Any]) -> dict[int, Any]:
        return {
            p: values[p].item() if isinstance(values[p], torch.Tensor) else values[p]
            for p in self.numbers
        }


def _wraps_a_float(node: torch.fx.Node) -> bool:
    """Dynamo passes a Python float that has changed as a tensor, and unwraps it in the graph."""
    is_double = node.meta["example_value"].dtype == torch.float64
    return is_double and all(user.target == "item" for user in node.users)


def _is_weight(node: torch.fx.Node) -> bool:
    is_buffer = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_buffer or isinstance(node.meta["example_value"], torch.nn.Parameter)


def _symbols(example: torch.Tensor) -> dict[int, Symbol]:
    return {
        axis: Symbol(str(size), float(size.node.shape_env.bound_sympy(size.node.expr).upper))
        for axis, size in enumerate(example.shape)
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number
    }


class Specialized(torch.nn.Module):  # type: ignore[misc]
    """Gives what the graph computes, followed by the inputs that it has changed in place."""

    def __init__(
        self, graph: torch.fx.GraphModule, arguments: Arguments, values: Sequence[Any]
    ) -> None:
        super().__init__()
        self.graph = graph
        self.arguments = arguments
        self.constants = arguments.numbers_in(values)
        for position, number in self.constants.items():
            if isinstance(values[position], torch.Tensor):
                self.constants[position] = SimpleNamespace(item=lambda number=number: number)
        nodes = graph.graph.find_nodes(op="placeholder")
        self.names = {position: nodes[position].name for position in arguments.weights}
        for position, name in self.names.items():
            self.register_buffer(name, values[position].detach())

        # Tracing fills these in. PyTorch would undo a change to an attribute, but not to an object.
        self.traced = _Traced([], [])

    def forward(self, *tensors: torch.Tensor) -> list[Any]:
        copies = dict(zip(self.arguments.tensors, (t.clone() for t in tensors), strict=True))
        values = copies | self.constants
        values |= {position: getattr(self, name) for position, name in self.names.items()}
        values |= {
            p: copies[source].shape[axis] for p, (source, axis) in self.arguments.sizes.items()
        }
        results = self.graph(*(values[position] for position in sorted(values)))

        self.traced.readers = [_reader(result) for result in results]
        self.traced.changed = [position for position, copy in copies.items() if copy._version]
        computed = [result for result in results if isinstance(result, _COMPUTED)]
        return computed + [copies[position] for position in self.traced.changed]


_COMPUTED = torch.Tensor | torch.SymInt | torch.SymFloat | torch.SymBool

# Makes one of the graph's results, taking what it needs from the module's outputs.
_Reader = Callable[[Iterator[torch.Tensor]], Any]


@dataclass
class _Traced:
    readers: list[_Reader]
    changed: list[int]


def _reader(result: Any) -> _Reader:
    if isinstance(result, torch.Tensor):
        return next
    if isinstance(result, _COMPUTED):
        return lambda outputs: next(outputs).item()
    return lambda _: result
