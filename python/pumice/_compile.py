from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

from . import _native
from ._device import device
from ._errors import BadInputError, quoted
from ._module import Module
from ._target import Target

if TYPE_CHECKING:
    from onnx import ModelProto

Precision = Literal["fp32", "fp16"]
Storage = Literal["auto", "buffer", "texture"]
Shapes = Mapping[str, int | Sequence[int]]

_PRECISIONS = {
    None: _native.Precision.MODEL,
    "fp32": _native.Precision.FP32,
    "fp16": _native.Precision.FP16,
}
_STORAGES = {
    "auto": _native.Storage.AUTO,
    "buffer": _native.Storage.BUFFER,
    "texture": _native.Storage.TEXTURE,
}

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


def compile(
    model: "str | PathLike[str] | ModelProto",
    target: str | Target = "vulkan",
    *,
    precision: Precision | None = None,
    storage: Storage = "auto",
    shapes: Shapes | None = None,
    dump_ir: str | PathLike[str] | None = None,
    _schedule: str = "",
) -> Module:
    """Compiles a model.

    Args:
        model: An ONNX file or `ModelProto`, or a `.mlir` file of Pumice's IR.
        target: "vulkan" runs on any GPU and needs none to compile. "native" uses all that this
            machine's best GPU offers, and a `Target` all that its device does. "llvm" is the CPU.
        precision: How tensors are stored inside the model; by default, in the model's own types.
            Inputs and outputs keep their types, and sums are in fp32.
        storage: Whether tensors live in buffers or, wherever they fit, in textures.
        shapes: Sizes for open dimensions, by input, `{"ids": (1, 128)}`, or by the dimension's
            name, `{"batch": 1, "sequence": 128}`.
        dump_ir: A folder that receives the IR after every stage, and each kernel's disassembly.
    """
    options = _native.CompileOptions()
    options.target = _resolve(target)
    options.precision = _choose("precision", precision, _PRECISIONS)
    options.storage = _choose("storage", storage, _STORAGES)
    options.schedule = _schedule
    if dump_ir is not None:
        options.dump_directory = Path(dump_ir)
    return Module(_native.compile(_read(model, shapes or {}), options))


def _resolve(target: str | Target) -> _native.Target:
    if isinstance(target, Target):
        return target._handle
    if target == "native":
        return device("vulkan").target._handle
    return _native.Target.builtin(str(target))


def _choose(option: str, key: _Key, choices: Mapping[_Key, _Value]) -> _Value:
    if key not in choices:
        raise BadInputError(f"unknown {option} {key!r}\n  choose from {quoted(choices)}")
    return choices[key]


def _read(model: "str | PathLike[str] | ModelProto", shapes: Shapes) -> _native.OnnxModel | Path:
    if isinstance(model, str | PathLike) and Path(model).suffix == ".mlir":
        if shapes:
            raise BadInputError(f"'{model}' states its own shapes\n  leave the option out")
        return Path(model)

    from . import _onnx  # Programs that only run modules are spared the import of onnx.

    return _onnx.read(model, shapes)
