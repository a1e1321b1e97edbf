"""Runs a module in eager PyTorch, for `verify` to compare with."""

from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch.utils import _pytree as pytree

from ..._arrays import Arrays, as_array
from ..._dim import Dim
from ..._options import Shapes
from ..onnx.graphs import fed_inputs
from ..onnx.values import convert_values
from .dimensions import claim_name, input_name, output_name
from .exporting import bind_examples, evaluating


def run(
    module: torch.nn.Module,
    examples: Any,
    exported: onnx.ModelProto,
    feeds: Arrays,
    shapes: Shapes,
    values: Mapping[str, Any],
) -> Arrays:
    """Calls the module with the feeds in place of its examples, and names results as exported.

    There are none if `values` override a weight, because the module then computes something else.
    """
    if not values.keys() <= {value.name for value in fed_inputs(exported.graph)}:
        return {}
    fixed = convert_values(exported.graph, values)
    feeds = feeds | {name: onnx.numpy_helper.to_array(tensor) for name, tensor in fixed.items()}
    module = getattr(module, "_orig_mod", module)
    call = bind_examples(module, examples)

    def replace(path: Any, example: Any) -> Any:
        if not isinstance(example, torch.Tensor):
            return example
        name = input_name(call, path)
        if name in feeds:
            # PyTorch cannot read NumPy's bfloat16, and the module may write to its inputs.
            bits = torch.from_numpy(feeds[name].copy().reshape(-1).view("uint8"))
            return bits.view(example.dtype).reshape(feeds[name].shape)
        # It is a state, which starts empty or as zeros, or an input that no chosen output needs.
        sizes: Any = shapes.get(name, example.shape)
        return example.new_zeros([0 if isinstance(size, Dim) else size for size in sizes])

    call.arguments.update(pytree.tree_map_with_path(replace, dict(call.arguments)))
    with evaluating(module), torch.no_grad():
        leaves = pytree.tree_leaves_with_path(module(*call.args, **call.kwargs))
    taken = {value.name for value in fed_inputs(exported.graph)}
    results = {claim_name(output_name(path), taken): leaf for path, leaf in leaves}
    # A number among the results is an output only if it varies with the sizes.
    names = [output.name for output in exported.graph.output if output.name in results]
    return {name: as_array(torch.as_tensor(results[name]).detach()) for name in names}
