"""Ways to walk and to change ONNX graphs."""

import math
from collections.abc import Callable, Container, Iterable, Iterator

import onnx
from onnx import helper
from onnx.external_data_helper import uses_external_data

Weight = onnx.TensorProto | onnx.SparseTensorProto

_DEFAULT_DOMAIN = ("", "ai.onnx")

# Shapes and axes, whose values shape inference reads, have fewer elements than this.
_SMALLEST_WEIGHT = 1024


def default_opset(model: onnx.ModelProto) -> int:
    """A model of nothing but calls may leave it to its functions to name the operator set."""
    for imports in [model.opset_import, *(function.opset_import for function in model.functions)]:
        if versions := [entry.version for entry in imports if entry.domain in _DEFAULT_DOMAIN]:
            return int(max(versions))
    return onnx.defs.onnx_opset_version()


def qualified_op(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _DEFAULT_DOMAIN else f"{node.domain}.{node.op_type}"


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Each node, followed by those in its subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def names_read(node: onnx.NodeProto) -> set[str]:
    """The node's inputs, and the tensors that its subgraphs take from the graphs around them."""
    names = set(node.input)
    for graph in subgraphs(node):
        read = {value.name for value in graph.output}.union(*map(names_read, graph.node))
        own = {value.name for value in graph.input}.union(*(inner.output for inner in graph.node))
        names |= read - own - weights_of(graph).keys()
    return names - {""}


def weights_of(graph: onnx.GraphProto) -> dict[str, Weight]:
    """Of two initializers with one name, the last counts, as in ONNX Runtime."""
    dense: dict[str, Weight] = {tensor.name: tensor for tensor in graph.initializer}
    return dense | {tensor.values.name: tensor for tensor in graph.sparse_initializer}


def declare(name: str, weight: Weight) -> onnx.ValueInfoProto:
    elements = weight if isinstance(weight, onnx.TensorProto) else weight.values
    return helper.make_tensor_value_info(name, elements.data_type, weight.dims)


def fed_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """An initializer may be listed as an input too. It is still a weight."""
    weights = weights_of(graph)
    return [value for value in graph.input if value.name not in weights]


def rename_tensors(graph: onnx.GraphProto, rename: Callable[[str], str]) -> None:
    for value in [*graph.input, *graph.output, *graph.value_info]:
        value.name = rename(value.name)
    for tensor in [*graph.initializer, *(sparse.values for sparse in graph.sparse_initializer)]:
        tensor.name = rename(tensor.name)
    for node in graph.node:
        node.input[:] = map(rename, list(node.input))
        node.output[:] = map(rename, list(node.output))
        for inner in subgraphs(node):
            rename_tensors(inner, rename)


def without_weights(model: onnx.ModelProto, replaced: Container[str] = ()) -> onnx.ModelProto:
    """A copy that is quick to serialize. Large and `replaced` initializers have become inputs."""
    graph = model.graph
    weights = weights_of(graph)
    copy = onnx.GraphProto(
        name=graph.name,
        node=graph.node,
        input=fed_inputs(graph),
        output=graph.output,
        value_info=graph.value_info,
    )
    for name, weight in weights.items():
        if name in replaced:
            copy.input.append(declare(name, weight))
        elif isinstance(weight, onnx.SparseTensorProto):
            copy.sparse_initializer.append(weight)
        elif math.prod(weight.dims) < _SMALLEST_WEIGHT or uses_external_data(weight):
            copy.initializer.append(weight)
        else:
            copy.input.append(declare(name, weight))
    return onnx.ModelProto(
        ir_version=model.ir_version,
        opset_import=model.opset_import,
        functions=model.functions,
        graph=copy,
    )
