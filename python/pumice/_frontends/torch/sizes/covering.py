"""Traces a module as often as it takes to cover the sizes that its `Dim`s allow.

1. The first trace is at the example.
2. The nearest sizes that are in no region yet are traced next.
3. If that trace is equivalent to an earlier one within its own region, the earlier one takes the
   region over. Otherwise it is converted, and becomes a case of its own.
4. If it fails, as an `assert` on a size does, its region becomes a refusal with that error.

Nothing depends on the search being complete: a run at sizes that are in no case is refused.
"""

import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from torch.export import ExportedProgram

from ...._errors import Error, UnsupportedError
from .emitting import Axes
from .equivalence import Numbering
from .expressions import (
    Assumption,
    Expression,
    Point,
    Symbols,
    all_of,
    any_of,
    evaluate,
    names_in,
    negate,
    spell,
)
from .joining import Case, Check, join, share_weights
from .programs import convert_watched, name_axes, result_shapes
from .shape_rules import find_shape_assumptions
from .space import Space
from .watching import describe_line, is_users

# Four sizes that are each tested for 1 take 16 traces. Each case is compiled to kernels of its own.
_MAX_TRACES = 16
_MAX_CASES = 8


@dataclass
class Trace:
    """Tracing fills this in as it goes, so one that fails still has its assumptions."""

    example: Point
    symbols: Symbols = field(default_factory=lambda: Symbols([]))
    assumptions: list[Assumption] = field(default_factory=list)
    program: ExportedProgram | None = None


class Cover:
    def __init__(self, trace_at: Callable[[Trace], None], space: Space, axes: Axes) -> None:
        self._trace_at, self._space, self._axes = trace_at, space, axes
        self._first = Trace(space.point(0))
        self._cases: list[Case] = []
        # The trace that each case was converted from, and what its conversion assumed.
        self._sources: list[tuple[Trace, list[Assumption]]] = []
        self._refusals: list[Check] = []

    def run(self) -> onnx.ModelProto:
        left = ~self._space.where(self._add(self._first))
        for _ in range(_MAX_TRACES - 1):
            if not left.any() or len(self._cases) == _MAX_CASES:
                break
            index = np.argmax(left)
            trace = Trace(self._space.point(index))
            try:
                region = self._add(trace)
            except Error as error:
                region = self._refuse(trace, error)
            left &= ~self._space.where(region)
            left[index] = False
            self._refuse_enumeration()
        return join(self._cases, list(self._checks()), self._axes, self._space)

    def _add(self, trace: Trace) -> Expression:
        """Adds a trace as a new case, or to an equivalent one, and returns its region."""
        space = self._space
        self._trace_at(trace)
        program = trace.program
        trace.assumptions += trace.symbols.relations()
        trace.assumptions += find_shape_assumptions(
            program, trace.symbols, space, trace.example, space.where(self._region(trace))
        )
        for case, (source, converting) in zip(self._cases, self._sources, strict=True):
            region = self._region(trace, converting)
            # A case that has a size as a number cannot take over any other value of it.
            if not evaluate(region, trace.example) or case.pinned.items() - trace.example.items():
                continue
            numbering = Numbering(space, space.where(region))
            theirs = numbering.summarize(source.program, source.symbols)
            if numbering.summarize(program, trace.symbols) == theirs:
                case.region = "or", case.region, region
                return region

        model, converting = convert_watched(program, trace.symbols, trace.example)
        name_axes(model, self._axes)
        if self._cases:
            _check_fit(model, self._cases[0].model)
            share_weights(model, self._cases[0].model, len(self._cases))
        region = self._region(trace, converting)
        pinned = trace.symbols.numbers()
        shapes = result_shapes(program, trace.symbols)
        # The other outputs are the next values of buffers.
        shapes += [[None] for _ in model.graph.output[len(shapes) :]]
        self._cases.append(Case(region, model, shapes, pinned))
        self._sources.append((trace, converting))
        return region

    def _refuse_enumeration(self) -> None:
        """Refuses a module that seems to need a trace for every size, as a loop over rows does."""
        assumptions = [a for trace, more in self._sources for a in trace.assumptions + more]
        for name, dim in self._space.dims.items():
            origins: dict[int, str] = {}
            for assumption in assumptions:
                match assumption.condition:
                    case "eq", str() as other, int() as size if other == name and size > 1:
                        origins.setdefault(size, assumption.origin)
            if len(origins) > 2 and dim.max - dim.min >= _MAX_CASES * dim.multiple_of:
                raise UnsupportedError(
                    f"the module needs a trace for each size of '{name}', "
                    f"{next(iter(origins.values()))}\n"
                    f"  give that size as a number in shapes=, or allow at most {_MAX_CASES} sizes"
                )

    def _refuse(self, trace: Trace, error: Error) -> Expression:
        """The region is where the module takes the same way, and strays from the first trace."""
        point = trace.example
        bounds = []
        for assumption in self._assumed():
            if not evaluate(assumption.condition, point):
                # A size that failed as a symbol may yet work as 0 or 1, as by broadcasting.
                names = sorted(name for name in names_in(assumption.condition) if point[name] >= 2)
                bounds = [negate(assumption.condition), *(("ge", name, 2) for name in names)]
                break
        region = self._region(trace, [Assumption(bound, "") for bound in bounds])
        sizes = ", ".join(f"{name}={size}" for name, size in point.items())
        message = f"the module cannot be compiled for sizes such as {sizes}: {_summarize(error)}"
        self._refusals.append(Check(negate(region), f"{message}\n  keep to other sizes"))
        return region

    def _checks(self) -> Iterator[Check]:
        """Yields checks that allow just the cases' sizes. The first to fail gives the message."""
        covered = any_of(case.region for case in self._cases)
        if self._space.proves(covered):
            return
        left = ~self._space.where(covered)
        for check in self._refusals:
            left &= self._space.where(check.condition)
            yield Check(("or", covered, check.condition), check.message)
        for assumption in self._assumed():
            if (left & ~self._space.where(assumption.condition)).any():
                left &= self._space.where(assumption.condition)
                yield Check(("or", covered, assumption.condition), _explain(assumption))
        doubts = [a for a in self._assumed() if not self._space.proves(a.condition)]
        yield Check(covered, _explain(*doubts[:3]))

    def _assumed(self) -> list[Assumption]:
        return self._first.assumptions + self._sources[0][1]

    def _region(self, trace: Trace, more: Sequence[Assumption] = ()) -> Expression:
        conditions = dict.fromkeys(a.condition for a in [*trace.assumptions, *more])
        return all_of(c for c in conditions if not self._space.proves(c))


def _explain(*assumptions: Assumption) -> str:
    reasons = "; or ".join(f"{spell(a.condition)}, {a.origin}" for a in assumptions)
    return (
        f"the module has no trace for these sizes, which break the assumption {reasons}\n"
        "  narrow the Dims, or compile it with an example of these sizes"
    )


def _check_fit(model: onnx.ModelProto, first: onnx.ModelProto) -> None:
    def describe(model: onnx.ModelProto) -> list[str]:
        types = ((value.name, value.type.tensor_type) for value in model.graph.output)
        return [
            f"'{name}' of {len(type_.shape.dim)} axes of "
            + onnx.TensorProto.DataType.Name(type_.elem_type).lower()
            for name, type_ in types
        ]

    if describe(model) != describe(first):
        raise UnsupportedError(
            f"it then gives {', '.join(describe(model))}, "
            f"and otherwise {', '.join(describe(first))}"
        )


def _summarize(error: Error) -> str:
    """The module's own exception and the line that raised it, if there is one."""
    cause = error.__cause__
    if cause is None:
        return str(error).partition("\n")[0]
    frames = traceback.extract_tb(cause.__traceback__)
    lines = [describe_line(f.filename, f.lineno or 0) for f in frames if is_users(f.filename)]
    reason = str(cause).strip().partition("\n")[0]
    return ", ".join([f"{type(cause).__name__}: {reason}".removesuffix(": "), *lines[-1:]])
