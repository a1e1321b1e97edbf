"""Translates a file's signatures into ONNX models, one operator at a time.

An operator that is refused gets placeholders for its outputs, and the translation goes on. So one
error can list all that is unsupported.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from ..._errors import BadInputError, UnsupportedError, quoted
from ..._options import Shapes
from ..onnx.shapes import Size, fix_shapes
from . import rules  # noqa: F401  (It fills RULES.)
from .building import Graph, Value, describe
from .layouts import Tensor
from .operators import RULES, Operator, Result
from .quantized import quantize
from .reading import (
    MALFORMED,
    File,
    Signature,
    as_list,
    as_text,
    dtype_of,
    open_shape_of,
    shape_of,
    type_of,
)
from .tensors import DTYPES, NARROW_BITS, Quantization, RefusalError
from .variables import Variables

_MISFITS = (
    *MALFORMED,
    RuntimeError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
)

# These only move the elements of their first input, so they can move complex numbers part by part.
_MOVES = {"EXPAND_DIMS", "RESHAPE", "SLICE", "SQUEEZE", "STRIDED_SLICE", "TRANSPOSE"}

# Subgraphs that call each other would otherwise never end.
_MAX_CALLS = 32


@dataclass(frozen=True)
class Translation:
    model: onnx.ModelProto
    shapes: dict[str, list[Size]]
    state: dict[str, str]


def translate(file: File, names: Sequence[str], shapes: Shapes) -> dict[str, Translation]:
    """Translates these signatures. Each takes the `shapes` of its own inputs."""
    inputs = dict.fromkeys(port for name in names for port in file.signatures[name].inputs)
    if unknown := [name for name in shapes if name not in inputs]:
        raise BadInputError(
            f"'{file.path}' has no input {quoted(unknown)}\n  its inputs: {quoted(inputs)}"
        )
    # Each thing that is unsupported, and the first place where it is needed.
    refusals: dict[str, str] = {}
    with file.checking():
        translations = {
            name: _Translator(file, file.signatures[name], refusals).run(shapes) for name in names
        }
    if refusals:
        listed = "".join(f"\n  {what} (at '{where}')" for what, where in refusals.items())
        raise UnsupportedError(
            f"'{file.path}' needs what Pumice does not support:{listed}\n"
            "  convert the model without these; docs/tflite.md lists what is supported"
        )
    return {name: each for name, each in translations.items() if each}


class _Translator:
    """What the subgraphs of one signature share."""

    def __init__(self, file: File, signature: Signature, refusals: dict[str, str]) -> None:
        self.file = file
        self.graph = Graph()
        self.variables = Variables(self.graph, [*signature.inputs, *signature.outputs])
        self.refusals = refusals
        # By buffer, so that tensors which share one become one weight.
        self.constants: dict[object, Value] = {}
        self._signature = signature

    def run(self, requested: Shapes) -> Translation | None:
        signature = self._signature
        frame = Frame(self, signature.subgraph, 0)
        shapes = self._fix_shapes(frame, requested)
        inputs = []
        for name, index in signature.inputs.items():
            sizes = [size if isinstance(size, int) else None for size in shapes[name]]
            inputs.append(self.graph.placeholder(_stand_in_type(frame.tensors[index]), sizes, name))
            frame.stand_in(index, inputs[-1])
            with self._refusing("an input", name):
                _check_port(frame.tensors[index])
                frame.write(index, inputs[-1])
        frame.run()
        outputs = []
        for name, index in signature.outputs.items():
            self.graph.node_name = frame.label(index)
            with self._refusing("an output", name):
                _check_port(frame.tensors[index])
                outputs.append(self.graph.rename(frame.read(index).to().value, name))
        if self.refusals:
            return None
        states = self.variables.finish()
        model = self.graph.finish(
            inputs + [old for old, _ in states], outputs + [new for _, new in states]
        )
        onnx.helper.set_model_props(model, self.file.metadata)
        return Translation(model, shapes, {old.name: new.name for old, new in states})

    @contextmanager
    def _refusing(self, what: str, where: str) -> Iterator[None]:
        try:
            yield
        except RefusalError as refusal:
            self.refusals.setdefault(f"{what} {refusal}", where)

    def _fix_shapes(self, frame: "Frame", requested: Shapes) -> dict[str, list[Size]]:
        """As in LiteRT, an input has the file's default shape unless another is asked for."""
        tensors = {name: frame.tensors[index] for name, index in self._signature.inputs.items()}
        declared = [
            describe(self.graph.placeholder(np.float32, open_shape_of(tensor), name))
            for name, tensor in tensors.items()
        ]
        shapes = {name: requested.get(name, shape_of(tensor)) for name, tensor in tensors.items()}
        return fix_shapes(declared, shapes)


def _check_port(tensor: Any) -> None:
    if (kind := type_of(tensor)) not in DTYPES or kind in NARROW_BITS:
        raise RefusalError(f"of {kind}")


def _stand_in_type(tensor: Any) -> np.dtype[Any]:
    """A type that is unsupported gets a stand-in, and is reported where it is used."""
    return DTYPES.get(type_of(tensor), DTYPES["FLOAT32"])


class Frame:
    """One call of a subgraph, with the tensors that it has computed so far."""

    def __init__(self, translator: _Translator, number: int, calls: int) -> None:
        self.file = translator.file
        self.graph = translator.graph
        self.variables = translator.variables
        self.tensors: list[Any] = self.file.subgraphs[number].tensors or []
        # The names of the variables that tensors of the type RESOURCE stand for.
        self.handles: dict[int, str] = {}
        self._translator = translator
        self._number = number
        self._calls = calls
        self._computed: dict[int, Tensor] = {}

    def call(self, number: int, arguments: Sequence[Tensor]) -> list[Tensor]:
        """Translates another subgraph in place."""
        if self._calls == _MAX_CALLS:
            raise self.file.damage(f"its subgraphs nest more than {_MAX_CALLS} deep")
        subgraph, name = self.file.subgraphs[number], self.graph.node_name
        callee = Frame(self._translator, number, self._calls + 1)
        callee._computed.update(zip(as_list(subgraph.inputs), arguments, strict=True))
        callee.run()
        self.graph.node_name = name
        return [callee.read(index) for index in as_list(subgraph.outputs)]

    def run(self) -> None:
        refusals = self._translator.refusals
        for position, source in enumerate(self.file.subgraphs[self._number].operators or []):
            op = Operator(self, self.file.name_of(source), source)
            where = self.graph.node_name = self.label(op.outputs[0]) if op.outputs else op.name
            try:
                self._translate(op, position)
                continue
            except RefusalError as refusal:
                refusals.setdefault(f"{op.name} {refusal}".strip(), where)
            except _MISFITS as error:
                # After a refusal, a placeholder may be to blame.
                if not refusals:
                    reason = " ".join(str(error).split())
                    raise self.file.damage(
                        f"{op.name} at '{where}' is invalid: {reason}"
                    ) from error
            for index in op.outputs:
                tensor = self.tensors[index]
                self.stand_in(
                    index, self.graph.placeholder(_stand_in_type(tensor), open_shape_of(tensor))
                )

    def stand_in(self, index: int, value: Value) -> None:
        """Gives a tensor a value even if its type or its quantization is unsupported."""
        self._computed[index] = Tensor.of(value)
        with suppress(RefusalError):
            self.write(index, value)

    def label(self, index: int) -> str:
        """The converter joins the names of all the nodes that it has fused. This is the first."""
        return as_text(self.tensors[index].name).partition(";")[0] or f"tensor_{index}"

    def quantization(self, index: int) -> Quantization | None:
        return self.file.quantization(self._number, self.tensors[index])

    def read(self, index: int) -> Tensor:
        if index in self._computed:
            return self._computed[index]
        tensor = self.tensors[index]
        dtype, shape = dtype_of(tensor), shape_of(tensor)
        key, constants = (tensor.buffer, tensor.type, shape), self._translator.constants
        if tensor.isVariable:
            # A quantized variable starts at its zero point, so it is kept as real numbers.
            kept = np.float32 if self.quantization(index) else dtype
            return Tensor.of(self.variables.read(self._variable(index), kept, shape))
        if key in constants:
            value = constants[key]
        elif (array := self.file.elements(tensor)) is not None:
            value = constants[key] = self.graph.constant(array)
        elif 0 in shape:
            value = self.graph.constant(np.zeros(shape, dtype))
        else:
            raise ValueError(f"nothing computes the tensor '{self.label(index)}'")
        return replace(Tensor.of(value), quantization=self.quantization(index))

    def write(self, index: int, result: Result) -> None:
        """Records a tensor's value, in the type that the file gives the tensor."""
        tensor = result if isinstance(result, Tensor) else Tensor.of(result)
        if not (tensor.is_packed or tensor.imaginary):
            value, coding = tensor.value, self.quantization(index)
            dtype = dtype_of(self.tensors[index])
            if coding and value.is_float and dtype.itemsize <= 2:
                if coding.is_narrow:
                    raise RefusalError("with a result of less than 8 bits")
                value = quantize(value, coding, dtype)
            tensor = Tensor(value.cast(dtype), tensor.order, coding)
        self._computed[index] = tensor

    def update(self, index: int, value: Value) -> None:
        """Gives a recurrent operator's state its next value."""
        if self.tensors[index].isVariable and index not in self._computed:
            self.variables.write(self._variable(index), value)

    def _variable(self, index: int) -> str:
        return f"{self._number}.{index}/{self.label(index)}"

    def _translate(self, op: Operator, position: int) -> None:
        if op.name not in RULES:
            raise RefusalError
        if self.file.has_unknown_options(self._number, position):
            raise RefusalError("with an option that is newer than the installed ai-edge-litert")
        results = self._apply(op)
        if unread := op.unread_options():
            raise RefusalError(f"with the option {quoted(unread)}")
        # VAR_HANDLE's output is no tensor.
        if results:
            for index, result in zip(op.outputs, results, strict=True):
                self.write(index, result)

    def _apply(self, op: Operator) -> list[Tensor]:
        first = self._computed.get(op.inputs[0]) if op.inputs else None
        if first and first.imaginary and op.name in _MOVES:
            parts = []
            for part in first.stored, first.imaginary:
                self._computed[op.inputs[0]] = first.holding(part)
                parts += self._apply(op)
            self._computed[op.inputs[0]] = first
            return [replace(parts[0], imaginary=parts[1].value)]
        given = RULES[op.name](op)
        results = given if isinstance(given, Sequence) else [given]
        return [each if isinstance(each, Tensor) else Tensor.of(each) for each in results]
