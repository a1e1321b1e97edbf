from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._arrays import as_dtype
from ._dim import Dim
from ._errors import BadInputError, quoted


class Port(NamedTuple):
    """The shape and element type of an input or an output. A size that varies is a `Dim`."""

    shape: tuple[int | Dim, ...]
    dtype: np.dtype[Any]

    def __str__(self) -> str:
        return f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"


class Signature(NamedTuple):
    """An entry point's inputs and outputs, by name and in the model's order."""

    inputs: dict[str, Port]
    outputs: dict[str, Port]

    def __str__(self) -> str:
        return f"({describe(self.inputs)}) -> ({describe(self.outputs)})"


@dataclass(frozen=True)
class Kernel:
    """A compute shader. Several dispatches may share it."""

    name: str
    spirv: bytes = field(repr=False)


class Module:
    """A compiled model, from `compile` or `load`. A `Device` loads it."""

    def __init__(self, handle: _native.Module, /) -> None:
        self._handle = handle

    @property
    def entries(self) -> dict[str, Signature]:
        """The entry points by name. A module of one model has only "main"."""
        plan = self._handle.plans[0]
        return {
            entry.name: Signature(_by_name(plan, entry.inputs), _by_name(plan, entry.outputs))
            for entry in plan.entries
        }

    @property
    def inputs(self) -> dict[str, Port]:
        """Those of the only entry point, by name and in the model's order."""
        return self._only_entry().inputs

    @property
    def outputs(self) -> dict[str, Port]:
        """Those of the only entry point, by name and in the model's order."""
        return self._only_entry().outputs

    @property
    def kernels(self) -> list[Kernel]:
        plans = self._handle.plans
        return [Kernel(kernel.name, kernel.spirv) for plan in plans for kernel in plan.kernels]

    @property
    def metadata(self) -> dict[str, str]:
        """The text that the model's file has for apps, and that of `compile(metadata=...)`."""
        pairs = self._handle.metadata.items()
        return {k.decode(errors="replace"): v.decode(errors="replace") for k, v in pairs}

    def save(self, path: str | PathLike[str]) -> None:
        """Writes a file for `load` and `pumice-run`, replacing any old one atomically."""
        self._handle.save(path)

    def __repr__(self) -> str:
        entries = self.entries
        spelled = (f"{name * (len(entries) > 1)}{ports}" for name, ports in entries.items())
        return f"<pumice.Module {'; '.join(spelled)}>"

    def _only_entry(self) -> Signature:
        first, *others = (entries := self.entries).values()
        if others:
            raise BadInputError(
                "the module has several entry points, each with its own inputs and outputs\n"
                f"  see module.entries[name], for one of {quoted(entries)}"
            )
        return first


def load(path: str | PathLike[str]) -> Module:
    """Reads a file that `Module.save` wrote. Large weights stay there until `Device.load`."""
    return Module(_native.Module.open(path))


def describe(ports: Mapping[str, Port]) -> str:
    return ", ".join(f"'{name}' as {port}" for name, port in ports.items())


def _by_name(plan: _native.Plan, ports: Iterable[_native.Port]) -> dict[str, Port]:
    return {
        port.name: Port(tuple(map(_size, plan.describe_axes(port))), as_dtype(port.dtype))
        for port in ports
    }


def _size(axis: _native.Axis) -> int | Dim:
    if not axis.name:
        return axis.max
    return Dim(axis.name, min=axis.min, max=axis.max, multiple_of=axis.multiple_of)
