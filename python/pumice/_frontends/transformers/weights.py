"""Keeps a network's large parameters out of its trace.

Each becomes a property of its module. In a trace that gives a placeholder node, which `bind` later
connects to the stored weight in whatever type or packing it has. In an eager run it gives random
numbers of that shape, so checking a network's code never reads its weights.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import ml_dtypes
import onnx
import torch
from torch import Tensor

from ..onnx.graphs import all_nodes, qualified_op
from ..onnx.lending import LendingModel

# Adds a weight to a model, and returns the name of its elements as float32.
Weight = Callable[[LendingModel], str]

# The compiler neither quantizes smaller constants nor evaluates them lazily.
_SMALL = 4096
_FLOATS = torch.float32, torch.float16, torch.bfloat16


def is_large(parameter: Tensor) -> bool:
    return bool(parameter.dim() >= 2 and parameter.numel() > _SMALL)


def weights_of(network: torch.nn.Module) -> dict[str, Weight]:
    """The large parameters by name. Tied ones have the same `Weight`."""
    shared: dict[int, Weight] = {}
    return {
        name: shared.setdefault(id(parameter), partial(_add_parameter, parameter.detach()))
        for name, parameter in network.named_parameters(remove_duplicate=False)
        if is_large(parameter) and type(parameter.data) is Tensor and parameter.dtype in _FLOATS
    }


def _add_parameter(parameter: Tensor, model: LendingModel) -> str:
    parameter = parameter.cpu().contiguous()
    if parameter.dtype == torch.bfloat16:
        return model.add_floats(parameter.view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return model.add_floats(parameter.numpy())


@contextmanager
def withholding(network: torch.nn.Module, weights: Mapping[str, Weight]) -> Iterator[None]:
    """Also makes the other parameters and the buffers float32, on the CPU."""
    with ExitStack() as changes:
        for path, module in network.named_modules():
            properties = {}
            for table in module._parameters, module._buffers:
                changes.callback(_restore, table, dict(table))
                for name, tensor in list(table.items()):
                    if (full := f"{path}.{name}".lstrip(".")) in weights:
                        properties[name] = _stand_in(full, tuple(table.pop(name).shape))
                    elif tensor is not None:
                        table[name] = _widened(tensor)
            if properties:
                changes.callback(setattr, module, "__class__", kind := type(module))
                module.__class__ = type(kind.__name__, (kind,), properties)
        yield


def _restore(table: dict[str, Any], content: dict[str, Any]) -> None:
    table.clear()
    table.update(content)


def _widened(tensor: Tensor) -> Tensor:
    wide = tensor.to("cpu", torch.float32 if tensor.dtype in _FLOATS else tensor.dtype)
    if wide is not tensor and isinstance(tensor, torch.nn.Parameter):
        return torch.nn.Parameter(wide, requires_grad=False)
    return wide


def _stand_in(name: str, shape: tuple[int, ...]) -> property:
    # With strides of 1, a matrix is a Hankel matrix: it has full rank, and takes little memory.
    random = torch.Generator().manual_seed(sum(name.encode()))
    numbers = torch.randn(sum(shape), generator=random, dtype=torch.float32) / math.sqrt(shape[-1])
    elements = numbers.as_strided(shape, [1] * len(shape))

    def get(_: Any) -> Tensor:
        if not torch.compiler.is_exporting():
            return elements
        return torch.onnx.ops.symbolic(
            "pumice::Weight", [], {"name": name}, dtype=torch.float32, shape=shape, version=1
        )

    return property(get)


def bind(traced: onnx.ModelProto, weights: Mapping[str, Weight]) -> LendingModel:
    model = LendingModel(traced)
    added: dict[Weight, str] = {}
    for node in list(all_nodes(traced.graph.node)):
        if qualified_op(node) == "pumice.Weight":
            weight = weights[node.attribute.pop().s.decode()]
            if weight not in added:
                added[weight] = weight(model)
            node.domain, node.op_type = "", "Identity"
            node.input.append(added[weight])
    return model
