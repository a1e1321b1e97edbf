"""Finds the inputs of a model that carry shapes or axes, whose values the compiler must know."""

from collections.abc import Sequence

import onnx

from .functions import expand_functions
from .graphs import all_nodes, default_opset, fed_inputs, qualified_op, subgraphs

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"

# The positions at which an operator takes axes, or something that decides the shape of its result.
_SHAPE_POSITIONS: dict[str, Sequence[int]] = {
    "AffineGrid": [1],
    "BlackmanWindow": [0],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "ConstantOfShape": [0],
    "CumProd": [1],
    "CumSum": [1],
    "DFT": [1, 2],
    "Expand": [1],
    "HammingWindow": [0],
    "HannWindow": [0],
    "MaxUnpool": [2],
    "MelWeightMatrix": [0, 1],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "STFT": [1, 3],
    "SequenceAt": [1],
    "SequenceErase": [1],
    "SequenceInsert": [2],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "SplitToSequence": [1],
    "Squeeze": [1],
    "Tile": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
} | {f"Reduce{kind}": [1] for kind in _REDUCTIONS.split()}

# From this input on, an operator reads only shapes or types, and no values.
_FIRST_UNREAD = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}


def shape_inputs(model: onnx.ModelProto) -> set[str]:
    """The scalars and vectors among the inputs from whose values a shape or an axis follows."""
    nodes = list(all_nodes(expand_functions(model).graph.node))
    opset = default_opset(model)
    # Two branches may use one name, which then has two sources.
    sources: dict[str, list[str]] = {}
    pending = []
    for node in nodes:
        pending += [node.input[p] for p in _shape_positions(node, opset) if p < len(node.input)]
        for position, name in enumerate(node.output):
            sources.setdefault(name, []).extend(_sources(node, position))
    needed = {""}
    while pending:
        if (name := pending.pop()) not in needed:
            needed.add(name)
            pending += sources.get(name, [])
    vectors = (v for v in fed_inputs(model.graph) if len(v.type.tensor_type.shape.dim) <= 1)
    return {value.name for value in vectors} & needed


def _shape_positions(node: onnx.NodeProto, opset: int) -> Sequence[int]:
    op = qualified_op(node)
    if op == "Resize" and opset == 10:
        return [1]
    if op == "Loop" and len(node.output) > len(node.input) - 2:
        return [0]  # The trip count is the length of the outputs that the loop stacks.
    return _SHAPE_POSITIONS.get(op, [])


def _sources(node: onnx.NodeProto, position: int) -> list[str]:
    """The tensors whose values go into one output."""
    op = qualified_op(node)
    part = slice(position, position + 1) if op == "If" else slice(None)
    inner = [value.name for graph in subgraphs(node) for value in graph.output[part]]
    return [*node.input[: _FIRST_UNREAD.get(op)], *inner]
