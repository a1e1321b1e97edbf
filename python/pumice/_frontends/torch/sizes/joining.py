"""Makes one ONNX model of several traces, each of which is right for a region of sizes.

    Assert(the sizes are in some region)
    outputs = If(in the last region, its trace, If(in the one before, its trace, the first trace))

The weights stay in the main graph, where all branches share them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import onnx
from onnx import helper

from ...._errors import UnsupportedError
from ...onnx.graphs import fed_inputs, rename_tensors
from .emitting import DOMAIN, Axes, Emitter
from .expressions import Expression
from .space import Space

# The inputs of an attention that hold its past keys and values. Its outputs 1 and 2 extend them.
_PAST_INPUTS = {"GroupQueryAttention": (3, 4), "Attention": (4, 5)}
_PAST_AXIS = 2

_CONTENT = "data_type", "dims", "raw_data"


@dataclass
class Case:
    region: Expression
    model: onnx.ModelProto
    # The traced shape of each output. A size that depends on data is None.
    results: list[list[Expression | None]]
    # The sizes that were traced as numbers.
    pinned: dict[str, int]


@dataclass(frozen=True)
class Check:
    condition: Expression
    message: str


def share_weights(model: onnx.ModelProto, first: onnx.ModelProto, number: int) -> None:
    """Drops the weights that `first` has too, and makes all other names the model's own."""
    graph, theirs = model.graph, {tensor.name: tensor for tensor in first.graph.initializer}
    shared = {""} | {value.name for value in fed_inputs(graph)}
    for position, tensor in reversed(list(enumerate(graph.initializer))):
        other = theirs.get(tensor.name)
        if other and all(getattr(tensor, f) == getattr(other, f) for f in _CONTENT):
            shared.add(tensor.name)
            del graph.initializer[position]
    rename_tensors(graph, lambda name: name if name in shared else f"{name}#{number}")


def join(
    cases: Sequence[Case], checks: Sequence[Check], axes: Axes, space: Space
) -> onnx.ModelProto:
    """Changes the first case's model."""
    model, emitter = cases[0].model, Emitter(axes, space)
    for check in checks:
        emitter.require(check.condition, check.message)
    if len(cases) > 1:
        _branch(cases, emitter, space)
    graph = model.graph
    for position, node in enumerate(emitter.nodes):
        graph.node.insert(position, node)
    if checks and DOMAIN not in model.opset_import:
        model.opset_import.append(DOMAIN)
    return model


def _branch(cases: Sequence[Case], emitter: Emitter, space: Space) -> None:
    main = cases[0].model
    outputs = [value.name for value in main.graph.output]
    arms = [_Arm(case, number, emitter, space) for number, case in enumerate(cases)]
    joined, after = [], []
    for position, output in enumerate(outputs):
        cache = arms[0].find_cache(position)
        if cache and all(arm.extends(position, *cache) for arm in arms):
            # A cache can be kept as state only if the main graph appends to it.
            past, axis = cache
            joined.append(f"{output}#rows")
            after.append(helper.make_node("Concat", [past, joined[-1]], [output], axis=axis))
            for arm in arms:
                arm.keep_new_rows(position, past, axis)
        else:
            joined.append(output)
        # Then the compiler knows the output's shape, whichever branch runs.
        shape = arms[0].shapes[position]
        if shape and all(arm.has_shape(position, shape) for arm in arms):
            # Otherwise the branches tell it, as they must if the host cannot work it out.
            with suppress(UnsupportedError):
                for arm in arms:
                    arm.reshape_result(position, shape)

    graph = arms[0].finish()
    for number, (case, arm) in enumerate(zip(cases[1:], arms[1:], strict=True), 1):
        names = joined if arm is arms[-1] else [f"{name}#if{number}" for name in joined]
        choice = helper.make_node(
            "If", [emitter.size(case.region)], names, then_branch=arm.finish(), else_branch=graph
        )
        graph = _make_graph([choice], names)
        main.graph.initializer.extend(case.model.graph.initializer)
        domains = {entry.domain for entry in main.opset_import}
        main.opset_import.extend(e for e in case.model.opset_import if e.domain not in domains)
        functions = {(f.domain, f.name, f.overload) for f in main.functions}
        main.functions.extend(
            f for f in case.model.functions if (f.domain, f.name, f.overload) not in functions
        )
    main.graph.ClearField("value_info")
    main.graph.ClearField("node")
    main.graph.node.extend([*graph.node, *after])


def _make_graph(nodes: Sequence[onnx.NodeProto], results: Sequence[str]) -> onnx.GraphProto:
    return helper.make_graph(nodes, "case", [], [onnx.ValueInfoProto(name=r) for r in results])


class _Arm:
    """A case as a branch."""

    def __init__(self, case: Case, number: int, emitter: Emitter, space: Space) -> None:
        self._number, self._emitter, self._space = number, emitter, space
        self._region, self._pinned, self._count = space.where(case.region), case.pinned, 0
        self._inputs = {
            value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in fed_inputs(case.model.graph)
        }
        self._body = onnx.GraphProto(node=case.model.graph.node)
        self.results = [value.name for value in case.model.graph.output]
        if number == 0:
            outputs = {name: f"{name}#0" for name in self.results}
            rename_tensors(self._body, lambda name: outputs.get(name, name))
            self.results = list(outputs.values())
        self.shapes: list[list[Any]] = [list(shape) for shape in case.results]
        # For each result that is a cache's new rows, what the branch's own Concat makes of them.
        self._appends: dict[int, str] = {}
        self._makers = {name: node for node in self._body.node for name in node.output}

    def find_cache(self, position: int) -> tuple[str, int] | None:
        """The input that the output extends along an open axis, and that axis."""
        name, node = self._find_maker(self.results[position])
        past, axis = "", _PAST_AXIS
        if node.op_type == "Concat":
            past, axis = node.input[0], node.attribute[0].i % len(self.shapes[position])
        elif node.op_type in _PAST_INPUTS and name in node.output[1:3]:
            source = _PAST_INPUTS[node.op_type][list(node.output).index(name) - 1]
            past = "".join(node.input[source : source + 1])
        past, _ = self._find_maker(past)
        is_open = past in self._inputs and isinstance(self._inputs[past][axis], str)
        return (past, axis) if is_open and None not in self.shapes[position] else None

    def extends(self, position: int, past: str, axis: int) -> bool:
        """An input without rows is extended by any output that fits it."""
        shape = list(self._inputs[past])
        is_empty, shape[axis] = self._pinned.get(shape[axis]) == 0, self.shapes[position][axis]
        return self.find_cache(position) == (past, axis) or (
            is_empty and self.has_shape(position, shape)
        )

    def keep_new_rows(self, position: int, past: str, axis: int) -> None:
        _, node = self._find_maker(self.results[position])
        length, shape = self._inputs[past][axis], self.shapes[position]
        if (
            self.find_cache(position) == (past, axis)
            and node.op_type == "Concat"
            and len(node.input) == 2
        ):
            self.results[position], self._appends[position] = node.input[1], node.output[0]
        elif self._pinned.get(length) != 0:
            bounds = map(self._emitter.size, (length, shape[axis], axis))
            self.results[position] = self._add("Slice", self.results[position], *bounds)
        shape[axis] = "sub", shape[axis], length

    def has_shape(self, position: int, shape: Sequence[Any]) -> bool:
        pairs = list(zip(self.shapes[position], shape, strict=True))
        return all(a is not None and b is not None and self._is(a, b) for a, b in pairs)

    def reshape_result(self, position: int, shape: Sequence[Any]) -> None:
        self.results[position] = self._reshape(self.results[position], shape)
        if position in self._appends:
            # If the branch is inlined, its Concat is then the main graph's, and copies nothing.
            nodes = self._body.node
            index = next(
                n for n, node in enumerate(nodes) if self._appends[position] in node.output
            )
            nodes[index].input[1] = self.results[position]
            nodes.insert(index, nodes.pop())

    def _reshape(self, name: str, shape: Sequence[Any]) -> str:
        return self._add("Reshape", name, self._emitter.shape(shape), allowzero=1)

    def finish(self) -> onnx.GraphProto:
        """The inputs first get the shapes that they were traced with."""
        results = [self._add("Identity", name) for name in self.results]
        body, self._body = self._body, onnx.GraphProto()
        fixed = {}
        for name, shape in self._inputs.items():
            if self._pinned.keys() & shape:
                fixed[name] = self._reshape(name, [self._pinned.get(s, s) for s in shape])
        rename_tensors(body, lambda name: fixed.get(name, name))
        return _make_graph([*self._body.node, *body.node], results)

    def _find_maker(self, name: str) -> tuple[str, onnx.NodeProto]:
        """Returns the tensor behind any Identity nodes, and its node. An input's is empty."""
        while (node := self._makers.get(name, onnx.NodeProto())).op_type == "Identity":
            name = node.input[0]
        return name, node

    def _is(self, a: Expression, b: Expression) -> bool:
        return bool(self._space.where(("eq", a, b))[self._region].all())

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._count += 1
        result = f"%%case_{self._number}_{self._count}"
        self._body.node.append(helper.make_node(operator, inputs, [result], **attributes))
        return result
