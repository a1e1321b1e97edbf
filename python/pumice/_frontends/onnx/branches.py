"""Moves the growth of a cache out of an If, so that its new rows can be appended in place.

A merged decoder has one branch for its first run, which ignores the past, and one for later runs:

    present = If(cached) {Concat(past, rows)} else {rows}
      ->  present = Concat(past, If(cached) {rows} else {Assert(past is empty); rows})
"""

from collections.abc import Container, Mapping

import onnx
from onnx import helper

from .graphs import qualified_op, subgraphs


def hoist_appends(
    nodes: list[onnx.NodeProto], states: Mapping[str, str], constants: Container[str]
) -> list[onnx.NodeProto]:
    """`states` has the output for each input. An If whose condition is constant stays as it is."""
    pasts = {present: past for past, present in states.items() if present}
    result = []
    for node in nodes:
        result.append(node)
        if qualified_op(node) != "If" or node.input[0] in constants:
            continue
        for place, present in enumerate(list(node.output)):
            if present in pasts and (axis := _return_rows(node, place, pasts[present])) is not None:
                node.output[place] = rows = f"%rows of {present}"
                inputs = [pasts[present], rows]
                result.append(helper.make_node("Concat", inputs, [present], node.name, axis=axis))
    return result


def _return_rows(node: onnx.NodeProto, place: int, past: str) -> int | None:
    """If any branch appends to `past`, makes the output the new rows, and returns their axis."""
    branches = subgraphs(node)
    if any(len(branch.output) <= place for branch in branches):
        return None
    appends = [_find_append(branch, branch.output[place].name, past) for branch in branches]
    axes = {a.i for each in filter(None, appends) for a in each.attribute if a.name == "axis"}
    if len(axes) != 1:
        return None
    [axis] = axes
    for branch, append in zip(branches, appends, strict=True):
        if append:
            rows = branch.output[place].name = f"%new rows of {past}"
            branch.node.append(helper.make_node("Concat", append.input[1:], [rows], axis=axis))
        else:
            branch.node.extend(_require_empty(past))
    return int(axis)


def _find_append(branch: onnx.GraphProto, name: str, past: str) -> onnx.NodeProto | None:
    for node in reversed(branch.node):
        if name in node.output and qualified_op(node) == "Identity":
            name = node.input[0]
        elif name in node.output:
            is_append = qualified_op(node) == "Concat" and node.input[0] == past
            return node if is_append and len(node.input) > 1 else None
    return None


def _require_empty(past: str) -> list[onnx.NodeProto]:
    size, is_filled, is_empty = (f"%{word} {past}" for word in ("size of", "filled", "empty"))
    message = (
        f"this run starts the cache '{past}' anew, but it is not empty\n  reset the model first"
    )
    return [
        helper.make_node("Size", [past], [size]),
        helper.make_node("Cast", [size], [is_filled], to=onnx.TensorProto.BOOL),
        helper.make_node("Not", [is_filled], [is_empty]),
        helper.make_node("Assert", [is_empty], [], domain="pumice", message=message),
    ]
