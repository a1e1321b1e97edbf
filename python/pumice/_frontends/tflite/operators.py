"""What a rule sees of the operator that it translates, and the table of rules."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ..._arrays import Array
from .building import Value
from .layouts import Tensor, channels_first
from .reading import as_list, dtype_of, shape_of
from .tensors import Quantization, RefusalError

if TYPE_CHECKING:
    from .translating import Frame

# A bare value is in the file's order. A float result for a quantized output is then quantized, and
# any other result is cast to its output's type.
Result: TypeAlias = Value | Tensor
Rule: TypeAlias = Callable[["Operator"], Result | Sequence[Result]]

RULES: dict[str, Rule] = {}

# These options repeat what the tensors say, or change no result of a valid model.
_REDUNDANT = {
    "compositeAttributes",
    "compositeAttributesFormat",
    "idxOutType",
    "inDataType",
    "num",
    "numSplits",
    "outDataType",
    "outType",
    "outputType",
    "quantizedBiasType",
    "validateIndices",
    "valuesCount",
}

# The bounds of each ActivationFunctionType that only clamps.
_CLAMPS = {0: (None, None), 1: (0.0, None), 2: (-1.0, 1.0), 3: (0.0, 6.0)}

Bounds = tuple[float | None, float | None]


def rule(*names: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


def to_onnx_name(name: str) -> str:
    """Spells "ARG_MAX" as "ArgMax"."""
    return name.title().replace("_", "")


def bounds_of(activation: int) -> Bounds:
    if activation not in _CLAMPS:
        raise RefusalError("with a fused activation other than a ReLU")
    return _CLAMPS[activation]


class Operator:
    def __init__(self, frame: "Frame", name: str, source: Any) -> None:
        self.frame = frame
        self.graph = frame.graph
        self.name = name
        self.source = source
        self.inputs: list[int] = as_list(source.inputs)
        self.outputs: list[int] = as_list(source.outputs)
        self._options = source.builtinOptions or source.builtinOptions2
        self._read = set(_REDUNDANT)

    def __getitem__(self, position: int) -> Value:
        """Returns an input in the file's order."""
        return self.tensor(position).to().value

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] >= 0

    def tensor(self, position: int) -> Tensor:
        if not self.has(position):
            raise ValueError(f"it lacks input {position}")
        tensor = self.frame.read(self.inputs[position])
        if tensor.imaginary:
            raise RefusalError("with a tensor of COMPLEX64")
        return tensor

    def tensors(self) -> list[Tensor]:
        return [self.tensor(position) for position in range(len(self.inputs))]

    def image(self, position: int, rank: int = 4) -> Tensor:
        """Returns an input with its channels second."""
        return self.tensor(position).to(channels_first(rank))

    def constant(self, position: int, meaning: str) -> Array:
        if (array := self[position].array) is None:
            raise RefusalError(f"with computed {meaning}")
        return array

    def integers(self, position: int, meaning: str) -> list[int]:
        return [int(each) for each in self.constant(position, meaning).flat]

    def declared_shape(self, index: int) -> tuple[int, ...]:
        """Returns the shape that the file gives one of `inputs` or `outputs`."""
        return shape_of(self.frame.tensors[index])

    @property
    def output_type(self) -> np.dtype[Any]:
        return dtype_of(self.frame.tensors[self.outputs[0]])

    @property
    def output_coding(self) -> Quantization:
        if (coding := self.frame.quantization(self.outputs[0])) is None:
            raise RefusalError("from a quantized tensor to one that has no scale")
        return coding

    def option(self, name: str, default: Any = 0) -> Any:
        """Returns an option, which the rule thereby promises to honour."""
        self._read.add(name)
        return getattr(self._options, name, default)

    def activation(self) -> Bounds:
        return bounds_of(self.option("fusedActivationFunction"))

    def unread_options(self) -> list[str]:
        """Returns the options that are set, but that the rule has not asked for."""
        if self._options is None:
            return []
        defaults = vars(type(self._options)())
        return [
            name
            for name, value in vars(self._options).items()
            if name not in self._read and not np.array_equal(value, defaults[name])
        ]
