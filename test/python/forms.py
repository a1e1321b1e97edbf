"""Helpers to test an operator's many forms: attributes, dynamic shapes and malformed nodes."""

from collections.abc import Callable, Iterable
from functools import cached_property

import pytest
from onnx import ModelProto, TensorProto, helper
from onnx.reference import ReferenceEvaluator

import oracle
import pumice
from graphs import Graph
from matching import COVERING, VULKAN_VARIANTS, Variant, assert_match, only_with_full

# Forms differ in arithmetic, not in layout, so one variant is enough. The CPU target is quickest.
in_one_variant = pytest.mark.parametrize(
    "variant",
    [
        pytest.param(variant, id=str(variant), marks=only_with_full(variant.target != "llvm"))
        for variant in [Variant("llvm"), *VULKAN_VARIANTS]
    ],
)


class ReferenceGraph(Graph):
    """A graph that ONNX Runtime cannot run, so the onnx package's evaluator is its oracle."""

    @cached_property
    def expected(self) -> oracle.Arrays:
        evaluator = ReferenceEvaluator(self._untyped_model())
        return dict(zip(evaluator.output_names, evaluator.run(None, self.feeds), strict=True))


def each_of(node: str, fillings: Iterable[str]) -> str:
    """Repeats the node with each filling in its `{}`. The outputs are y0, y1 and so on."""
    return "\n".join(f"y{i} = {node.format(filling)}" for i, filling in enumerate(fillings))


def open_axes(make: Callable[..., Graph], **sizes: list[int]) -> ModelProto:
    """Returns `make`'s model, with a dynamic axis wherever a size follows one of these lists."""
    graphs = [make(*values) for values in zip(*sizes.values(), strict=True)]
    names = {tuple(values): name for name, values in sizes.items()}
    model = graphs[0].model
    for port in model.graph.input:
        shapes = [graph.feeds[port.name].shape for graph in graphs]
        for axis, dim in enumerate(port.type.tensor_type.shape.dim):
            seen = tuple(shape[axis] for shape in shapes)
            if len(set(seen)) > 1:
                dim.dim_param = names[seen]
    for port in model.graph.output:
        for dim in port.type.tensor_type.shape.dim:
            dim.Clear()
    return model


def check_sizes(make: Callable[..., Graph], **sizes: list[int]) -> None:
    """Compiles one module with dynamic shapes, and checks it at each set of sizes in turn."""
    dims = {name: pumice.Dim(name, min=min(v), max=max(v)) for name, v in sizes.items()}
    variant = COVERING[-1]
    loaded = variant.load(open_axes(make, **sizes), shapes=dims)
    for graph in map(make, *sizes.values()):
        assert_match(loaded.run(graph.feeds), graph.expected, variant.precision)


def without_oracle(graph: Graph) -> ModelProto:
    """Builds the model without ONNX Runtime, which normally supplies the outputs' types."""
    model = graph._untyped_model()
    for port in model.graph.output:
        port.CopyFrom(helper.make_tensor_value_info(port.name, TensorProto.FLOAT, []))
    return model


def check_refused(graph: Graph, message: str) -> None:
    with pytest.raises(pumice.Error, match=message):
        pumice.compile(without_oracle(graph))
