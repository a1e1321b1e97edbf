"""Reads a module file's plan, and lists the dispatches of one run.

docs/module-format.md describes the file. Fields go by their position in Module.fbs.
"""

import math
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PREAMBLE = struct.Struct("<8sIIQQQ")
_MAGIC, _FORMAT = b"\x89PUMICE\n", 2
_DISPATCH, _COPY, _READ_SIZE, _ASSIGN, _CHECK, _BRANCH, _LOOP = range(1, 8)
_SIZES_BINDING = 4
_MAX_RANK = 8
_MAX_ITERATIONS = 100_000


class UnmodelledError(Exception):
    """The model cannot give a figure for this module."""


class Table:
    """A table of a FlatBuffer, whose offset is stored at `pointer`."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self.data = data
        self.at = pointer + self._read("I", pointer)

    def _read(self, form: str, at: int) -> int:
        return int(struct.unpack_from("<" + form, self.data, at)[0])

    def find(self, field: int) -> int:
        """Returns where a field is stored, or 0 if it is absent."""
        layout, entry = self.at - self._read("i", self.at), 4 + 2 * field
        offset = self._read("H", layout + entry) if entry < self._read("H", layout) else 0
        return offset and self.at + offset

    def has(self, field: int) -> bool:
        return self.find(field) != 0

    def span(self, field: int) -> tuple[int, int]:
        """Returns where a vector's elements start, and their number."""
        if not (at := self.find(field)):
            return 0, 0
        at += self._read("I", at)
        return at + 4, self._read("I", at)

    def number(self, field: int, form: str = "I") -> int:
        return self._read(form, self.find(field)) if self.has(field) else 0

    def numbers(self, field: int, form: str = "I") -> tuple[Any, ...]:
        start, count = self.span(field)
        return struct.unpack_from(f"<{count}{form}", self.data, start)

    def text(self, field: int) -> str:
        return bytes(self.numbers(field, "B")).decode()

    def table(self, field: int) -> "Table":
        return Table(self.data, self.find(field))

    def tables(self, field: int) -> list["Table"]:
        start, count = self.span(field)
        return [Table(self.data, start + 4 * index) for index in range(count)]


@dataclass(frozen=True)
class Kernel:
    name: str
    spirv: tuple[int, ...]
    threads: int
    schedule: str
    offset: int
    """Of the SPIR-V in the module's header."""


@dataclass(frozen=True)
class Launch:
    kernel: int | None
    """A copy has none."""
    grid: tuple[int, int, int]
    records: tuple[tuple[int, tuple[int, ...]], ...]
    """For each binding of sizes, its number and the words of its SizesRecord."""
    traffic: int


class Plan:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            magic, version, size, *_ = PREAMBLE.unpack(
                file.read(PREAMBLE.size).ljust(PREAMBLE.size)
            )
            if (magic, version) != (_MAGIC, _FORMAT):
                raise UnmodelledError(
                    f"'{path}' is no module of format {_FORMAT}\n  compile the model again"
                )
            self.path, self.header = path, file.read(size)
        plans = Table(self.header, 0).tables(0)
        if len(plans) != 1:
            raise UnmodelledError(
                f"'{path}' has {len(plans)} plans\n  compile it for a single Adreno"
            )
        self.table = plans[0]
        self.kernels = [
            Kernel(each.text(0), each.numbers(1), each.number(3), each.text(5), each.span(1)[0])
            for each in self.table.tables(4)
        ]

    def launches(self, sizes: Mapping[str, int], past: int = 0) -> list[Launch]:
        """Lists the work of the first entry point, when its caches hold `past` rows.

        An open size that is not given is at its maximum, and so is a size that depends on data.
        """
        return [each for each in _Walk(self.table, sizes, past).run() if math.prod(each.grid)]


class _Walk:
    """Follows the steps as the runtime's PlanWalk does."""

    def __init__(self, plan: Table, sizes: Mapping[str, int], past: int) -> None:
        self.tensors, self.kernels, self.steps = plan.tables(3), plan.tables(4), plan.tables(5)
        self.variables, self.expressions = plan.tables(6), plan.tables(7)
        self.entry = plan.tables(10)[0]
        self.has_guessed = False

        names = [each.text(0) for each in self.variables]
        if unknown := set(sizes) - set(names):
            raise UnmodelledError(
                f"the module has no open size '{min(unknown)}'\n"
                f"  it has {sorted(set(filter(None, names)))}"
            )
        self.values = [
            sizes.get(name, each.number(2)) if name else each.number(1)
            for name, each in zip(names, self.variables, strict=True)
        ]
        for length in self.entry.tables(5):
            self.values[length.number(0)] = past
        for name, each, value in zip(names, self.variables, self.values, strict=True):
            if not each.number(1) <= value <= each.number(2):
                raise UnmodelledError(
                    f"the size '{name}' cannot be {value}\n"
                    f"  it goes from {each.number(1)} to {each.number(2)}"
                )

    def run(self) -> Iterator[Launch]:
        version = next(
            each for each in self.entry.tables(3) if not each.has(0) or self.value(each, 0)
        )
        return self.walk(version.number(1), version.number(1) + version.number(2))

    def value(self, table: Table, field: int) -> int:
        return self.evaluate(table.number(field))

    def evaluate(self, expression: int) -> int:
        node = self.expressions[expression]
        operation, value = node.number(0, "B"), node.number(1, "q")
        if operation < 2:
            return self.values[value] if operation else value
        a, b = self.value(node, 2), self.value(node, 3)
        return (a + b, a * b, a // max(b, 1), a % max(b, 1), min(a, b), max(a, b))[operation - 2]

    def walk(self, at: int, end: int) -> Iterator[Launch]:
        while at < end:
            kind, action = self.steps[at].number(0, "B"), self.steps[at].table(1)
            at += 1
            if kind == _DISPATCH:
                yield self.launch(action)
            elif kind == _COPY:
                yield Launch(None, (1, 1, 1), (), 2 * self.value(action, 2))
            elif kind == _READ_SIZE:
                self.values[action.number(1)] = self.variables[action.number(1)].number(2)
                self.has_guessed = True
            elif kind == _ASSIGN:
                self.values[action.number(0)] = self.value(action, 1)
            elif kind == _CHECK:
                # The sizes that stand in for the data's need not agree with each other.
                if not self.has_guessed and not self.value(action, 0):
                    raise UnmodelledError(action.text(1))
            elif kind == _BRANCH:
                at += 0 if self.value(action, 0) else action.number(1)
            elif kind == _LOOP:
                yield from self.repeat(action, at)
                at += action.number(1)
            else:
                raise UnmodelledError(f"the plan has a step of the unknown kind {kind}")

    def repeat(self, loop: Table, first: int) -> Iterator[Launch]:
        for _ in range(_MAX_ITERATIONS):
            if not self.value(loop, 0):
                return
            yield from self.walk(first, first + loop.number(1))
        raise UnmodelledError("only the data ends a loop of the plan\n  give the loop a count")

    def record(self, tensor: Table) -> tuple[int, ...]:
        shape = [self.evaluate(each) for each in tensor.numbers(8)] or list(tensor.numbers(7))
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        padding = [0] * (_MAX_RANK - len(shape))
        words = *shape, *padding, *strides, *padding, math.prod(shape), len(shape)
        return tuple(word % 2**32 for word in words)

    def launch(self, dispatch: Table) -> Launch:
        grid = dispatch.number(2), dispatch.number(3), dispatch.number(4)
        if dispatch.has(6):
            groups = self.value(dispatch, 6)
            grid = min(groups, grid[0]), -(-groups // grid[0]), 1
        kinds = self.kernels[dispatch.number(0)].numbers(2, "B")
        tensors = [self.tensors[index] for index in dispatch.numbers(1)]
        sizes = [at for at, kind in enumerate(kinds) if kind == _SIZES_BINDING]
        whole = sum(each.number(2, "Q") for at, each in enumerate(tensors) if at not in sizes)
        return Launch(
            dispatch.number(0),
            grid,
            tuple((at, self.record(tensors[at])) for at in sizes),
            self.value(dispatch, 8) if dispatch.has(8) else whole,
        )
