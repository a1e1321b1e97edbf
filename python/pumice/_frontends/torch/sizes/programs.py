"""Converts one exported program, and reads the assumptions that PyTorch recorded in it."""

from collections.abc import Mapping
from typing import Any

import onnx
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, OutputKind

from ...._dim import Dim
from ...onnx.graphs import fed_inputs
from ...onnx.shapes import Size
from ..converting import convert
from ..dimensions import input_values
from .assertions import keep_assertions, restore_assertions
from .emitting import Axes
from .expressions import Assumption, Expression, Point, Symbols, all_of, spell
from .guards import read_guards
from .joining import Case, Check, join
from .shape_rules import find_shape_assumptions
from .space import Space, nearest_size
from .watching import Watch

_ASSERT = torch.ops.aten._assert_scalar.default


def convert_watched(
    program: ExportedProgram, symbols: Symbols, example: Point
) -> tuple[onnx.ModelProto, list[Assumption]]:
    """The model, and what its conversion assumed."""
    watch = Watch(symbols, example)
    with watch.conversion():
        model = convert(keep_assertions(program, symbols))
    restore_assertions(model)
    return model, watch.assumptions


def convert_checked(
    program: ExportedProgram, axes: Axes, bounds: Mapping[str, Size]
) -> onnx.ModelProto:
    """A model that refuses a run at any sizes for which the program may not be right."""
    sizes = traced_sizes(program, axes)
    symbols = Symbols(sizes)
    example = {name: hint_of(size) for name, size in sizes}
    dims = {n: s if isinstance(s, Dim) else Dim(n, min=s, max=s) for n, s in bounds.items()}
    space = Space(dims, {n: nearest_size(d, example[n]) for n, d in dims.items()})
    assumptions = recorded_assumptions(program, symbols, axes)
    region = space.where(all_of(assumption.condition for assumption in assumptions))
    assumptions += find_shape_assumptions(program, symbols, space, example, region)
    model, converting = convert_watched(program, symbols, example)
    name_axes(model, axes)
    origins = {a.condition: a.origin for a in reversed(assumptions + converting)}
    checks = [
        Check(
            condition,
            f"the program was exported for sizes with {spell(condition)}, {origin}\n"
            "  keep to such sizes, or compile the module itself with shapes=",
        )
        for condition, origin in reversed(origins.items())
        if not space.proves(condition)
    ]
    return join([Case(True, model, [], {})], checks, axes, space)


def recorded_assumptions(
    program: ExportedProgram, symbols: Symbols, axes: Axes
) -> list[Assumption]:
    """The relations of its dimensions, its guards, and its deferred assertions on sizes."""
    found = symbols.relations() + read_guards(program, axes)
    for node in program.graph.find_nodes(op="call_function", target=_ASSERT):
        test = node.args[0]
        condition = symbols.convert(test.meta["val"] if isinstance(test, torch.fx.Node) else test)
        if condition is not None:
            found.append(Assumption(condition, "which it asserts"))
    return found


def traced_sizes(program: ExportedProgram, axes: Axes) -> list[tuple[str, Any]]:
    values = input_values(program)
    return [(name, values[source].shape[axis]) for (source, axis), name in axes.items()]


def hint_of(size: Any) -> int:
    """The size in the example. A size that was marked as unbacked has none."""
    hint = size.node.hint if isinstance(size, torch.SymInt) else size
    return 2 if hint is None else int(hint)


def name_axes(model: onnx.ModelProto, axes: Axes) -> None:
    inputs = {value.name: value for value in fed_inputs(model.graph)}
    for (source, axis), name in axes.items():
        inputs[source].type.tensor_type.shape.dim[axis].dim_param = name


def result_shapes(program: ExportedProgram, symbols: Symbols) -> list[list[Expression | None]]:
    results = zip(
        program.graph_signature.output_specs, program.graph.output_node().args[0], strict=True
    )
    return [
        [symbols.convert(size) for size in getattr(node.meta["val"], "shape", ())]
        for spec, node in results
        if spec.kind == OutputKind.USER_OUTPUT and not isinstance(spec.arg, ConstantArgument)
    ]
