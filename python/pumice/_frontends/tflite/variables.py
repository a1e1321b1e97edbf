"""Turns a model's variables into states, so that they last from run to run as in LiteRT."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from .building import Graph, Value
from .tensors import RefusalError


class Variables:
    def __init__(self, graph: Graph, ports: Iterable[str]) -> None:
        self._graph = graph
        self._ports = set(ports)
        self._inputs: dict[str, Value] = {}
        self._current: dict[str, Value] = {}
        # What CALL_ONCE assigns.
        self.initial: dict[str, Value] = {}
        self.is_initializing = False

    def read(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Value:
        """Returns the variable's latest value, which is 0 at first."""
        if self._graph.depth:
            raise RefusalError("with a variable inside IF or WHILE")
        if name not in self._inputs:
            if None in shape:
                raise RefusalError("with a variable whose shape is open")
            port = f"variable/{name}"
            while {port, f"{port}/next"} & self._ports:
                port += "_"
            self._ports |= {port, f"{port}/next"}
            self._inputs[name] = self._current[name] = self._graph.placeholder(dtype, shape, port)
        return self._current[name]

    def write(self, name: str, value: Value) -> None:
        self.read(name, value.dtype, value.shape)
        self._current[name] = value

    def read_resource(self, name: str, dtype: DTypeLike, shape: tuple[int | None, ...]) -> Value:
        """A state starts as 0, so a second one says whether to use the initial value instead."""
        if (initial := self.initial.get(name)) is None:
            return self.read(name, dtype, shape)
        if self.is_initializing:
            return initial
        is_assigned = self.read(f"{name}/assigned", np.int32, ()) > 0
        return is_assigned.where(self.read(name, initial.dtype, initial.shape), initial)

    def write_resource(self, name: str, value: Value) -> None:
        if self.is_initializing:
            self.initial[name] = value
            return
        if initial := self.initial.get(name):
            self.read(name, initial.dtype, initial.shape)
        self.write(name, value)
        self.write(f"{name}/assigned", self._graph.constant(1, np.int32))

    def finish(self) -> list[tuple[Value, Value]]:
        """Returns each state's input, and the output that has its next value."""
        return [
            (port, self._graph.rename(self._current[name], f"{port.name}/next"))
            for name, port in self._inputs.items()
        ]
