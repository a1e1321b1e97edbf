"""Opens a .tflite file with the classes that LiteRT generates from its schema."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from ..._arrays import Array
from ..._errors import BadInputError, file_errors, printable, refuse_lfs_pointer
from .tensors import DTYPES, NARROW_BITS, Quantization, RefusalError, decode

# FlatBuffers has no verifier in Python. These are what its reader, NumPy and ONNX's shape inference
# raise for offsets, counts and shapes that make no sense.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)

# No list of labels is larger, and a compressed file may claim any size.
_MAX_ATTACHED_BYTES = 1 << 26


def _names(enumeration: type) -> dict[int, str]:
    return {number: name for name, number in vars(enumeration).items() if name[0] != "_"}


_OPERATORS = _names(schema.BuiltinOperator)
_TYPES = _names(schema.TensorType)


def as_list(vector: Any) -> list[Any]:
    """The reader gives None for a vector that the file leaves out, and an array for numbers."""
    return [] if vector is None else np.asarray(vector).tolist()


def as_text(string: bytes | None) -> str:
    return printable((string or b"").decode(errors="replace"))


@dataclass(frozen=True)
class Signature:
    """A subgraph that can be called, and the tensor for each of its ports, in their order."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


class File:
    def __init__(self, path: Path) -> None:
        self.path = path
        refuse_lfs_pointer(path)
        with file_errors("read", path):
            content = path.read_bytes()
        if content[4:8] != b"TFL3":
            raise BadInputError(
                f"'{path}' is not a TensorFlow Lite model\n  convert or download it again"
            )
        self._bytes = np.frombuffer(content, np.uint8)
        with self.checking():
            self._root = schema.Model.GetRootAs(content)
            self._model = schema.ModelT.InitFromObj(self._root)
            self.subgraphs: list[Any] = self._model.subgraphs
            self.signatures = self._read_signatures()
            self.metadata = self._read_metadata(content)

    @contextmanager
    def checking(self) -> Iterator[None]:
        try:
            yield
        except MALFORMED as error:
            raise self.damage(str(error)) from error

    def damage(self, reason: str) -> BadInputError:
        return BadInputError(
            f"'{self.path}' is damaged or truncated: {reason}\n  convert or download it again"
        )

    def name_of(self, operator: Any) -> str:
        """Returns a builtin operator's name in the schema, or a custom operator's own."""
        code = self._model.operatorCodes[operator.opcodeIndex]
        number = max(code.builtinCode, code.deprecatedBuiltinCode)
        name = _OPERATORS.get(number, f"builtin operator {number}")
        return as_text(code.customCode) if name == "CUSTOM" else name

    def has_unknown_options(self, subgraph: int, position: int) -> bool:
        """Whether an operator's options have a field that is newer than the installed schema."""
        operator = self.subgraphs[subgraph].operators[position]
        raw = self._root.Subgraphs(subgraph).Operators(position)
        table = raw.BuiltinOptions() or raw.BuiltinOptions2()
        options = operator.builtinOptions or operator.builtinOptions2
        if table is None or options is None:
            return table is not None and bool(raw.BuiltinOptionsType() or raw.BuiltinOptions2Type())
        # The function that starts such a table is the only place that has its number of fields.
        counts: list[int] = []
        start = getattr(schema, type(options).__name__.removesuffix("T") + "Start")
        start(SimpleNamespace(StartObject=counts.append))
        return any(table.Offset(4 + 2 * field) for field in range(counts[0], counts[0] + 16))

    def custom_options(self, operator: Any) -> bytes:
        if operator.largeCustomOptionsOffset > 1:
            return bytes(
                self._range(operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize)
            )
        return bytes(as_list(operator.customOptions))

    def elements(self, tensor: Any) -> Array | None:
        """Returns a constant's elements, or None for any other tensor."""
        if getattr(tensor, "externalBuffer", 0):
            raise RefusalError("with a weight in another file")
        if not len(content := self._buffer(tensor.buffer)):
            return None
        dtype_of(tensor)
        return decode(content, type_of(tensor), shape_of(tensor), tensor.sparsity)

    def quantization(self, subgraph: int, tensor: Any) -> Quantization | None:
        given, shape = tensor.quantization, shape_of(tensor)
        if given is None or dtype_of(tensor).kind not in "iu":
            return None
        is_narrow = type_of(tensor) in NARROW_BITS
        if given.detailsType:
            return self._blocks(subgraph, given.details, shape, is_narrow)
        scales = np.array(as_list(given.scale), np.float32)
        if not scales.any():
            return None
        if not (np.isfinite(scales) & (scales >= 0)).all():
            raise ValueError("a scale is negative or not finite")
        zeros = np.broadcast_to(np.array(as_list(given.zeroPoint) or [0]), scales.shape)
        if len(scales) == 1:
            return Quantization(scales.reshape(()), zeros.reshape(()), is_narrow=is_narrow)
        # Converters have given a bias the axis of its filter.
        axis = given.quantizedDimension if len(shape) > 1 else 0
        if shape[axis] != len(scales):
            raise ValueError(f"a tensor of the shape {list(shape)} has {len(scales)} scales")
        return Quantization(scales, zeros, axis, is_narrow=is_narrow)

    def _blocks(
        self, subgraph: int, details: Any, shape: tuple[int, ...], is_narrow: bool
    ) -> Quantization:
        is_known = isinstance(details, schema.BlockwiseQuantizationT)
        if not is_known or as_list(getattr(details, "blockShape", None)):
            raise RefusalError("with quantization other than by tensor, channel or block of a row")
        tensors = self.subgraphs[subgraph].tensors
        blocks = (*shape[:-1], -(-shape[-1] // details.blockSize))
        scales = np.asarray(self.elements(tensors[details.scales]), np.float32).reshape(blocks)
        zeros = np.zeros(blocks, np.int64)
        if details.zeroPoints >= 0:
            zeros = np.asarray(self.elements(tensors[details.zeroPoints]), np.int64).reshape(blocks)
        return Quantization(scales, zeros, len(shape) - 1, details.blockSize, is_narrow)

    def _buffer(self, number: int) -> Array:
        buffer = self._model.buffers[number]
        # The buffers of a large model follow the FlatBuffer, whose own offsets end at 2 GB.
        if buffer.offset > 1:
            return self._range(buffer.offset, buffer.size)
        return self._bytes[:0] if buffer.data is None else np.asarray(buffer.data)

    def _read_metadata(self, content: bytes) -> dict[str, str]:
        """The named buffers and the attached files that hold text. The others hold FlatBuffers."""
        found = {
            as_text(each.name): self._buffer(each.buffer).tobytes().rstrip(b"\0")
            for each in self._model.metadata or []
        }
        texts = {}
        for name, value in (found | _attached_files(content)).items():
            with suppress(UnicodeDecodeError):
                if b"\0" not in value:
                    texts[name] = value.decode()
        return texts

    def _range(self, offset: int, size: int) -> Array:
        if offset + size > len(self._bytes):
            raise ValueError("a buffer ends after the file")
        return self._bytes[offset : offset + size]

    def _read_signatures(self) -> dict[str, Signature]:
        signatures = {
            as_text(each.signatureKey) or "main": self._signature(each.subgraphIndex, each)
            for each in self._model.signatureDefs or []
        }
        return signatures or {"main": self._signature(0, None)}

    def _signature(self, number: int, definition: Any) -> Signature:
        """Ports have the signature's names or else their tensors', with a number if they clash."""
        subgraph = self.subgraphs[number]
        sides: dict[str, dict[str, int]] = {"inputs": {}, "outputs": {}}
        for side, ports in sides.items():
            named = getattr(definition, side, None) or []
            for index in dict.fromkeys(as_list(getattr(subgraph, side))):
                own = subgraph.tensors[index].name
                for name in [each.name for each in named if each.tensorIndex == index] or [own]:
                    unique = stem = as_text(name).lstrip("#") or side[:-1]
                    count = 0
                    while unique in ports or sides["inputs"].get(unique, index) != index:
                        count += 1
                        unique = f"{stem}_{count}"
                    ports[unique] = index
        return Signature(number, sides["inputs"], sides["outputs"])


def _attached_files(content: bytes) -> dict[str, bytes]:
    """Labels and vocabularies follow the model as a ZIP archive."""
    with (
        suppress(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, *MALFORMED),
        zipfile.ZipFile(io.BytesIO(content)) as archive,
    ):
        files = [each for each in archive.infolist() if each.file_size <= _MAX_ATTACHED_BYTES]
        return {printable(each.filename): archive.read(each) for each in files}
    return {}


def type_of(tensor: Any) -> str:
    return _TYPES.get(tensor.type, f"type {tensor.type}")


def dtype_of(tensor: Any) -> np.dtype[Any]:
    if type_of(tensor) not in DTYPES:
        raise RefusalError(f"with a tensor of {type_of(tensor)}")
    return DTYPES[type_of(tensor)]


def shape_of(tensor: Any) -> tuple[int, ...]:
    """Returns the shape that a tensor has with the file's default inputs."""
    return tuple(as_list(tensor.shape))


def open_shape_of(tensor: Any) -> tuple[int | None, ...]:
    sizes = as_list(tensor.shapeSignature) or shape_of(tensor)
    return tuple(None if size < 0 else size for size in sizes)
