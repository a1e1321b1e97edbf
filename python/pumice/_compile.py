from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from . import _native
from ._errors import BadInputError
from ._module import Module
from ._options import PRECISIONS, STORAGES, Precision, Shapes, Storage, choose, resolve_target
from ._target import Target

if TYPE_CHECKING:
    from onnx import ModelProto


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
    options.target = resolve_target(target)
    options.precision = choose("precision", precision, PRECISIONS)
    options.storage = choose("storage", storage, STORAGES)
    options.schedule = _schedule
    if dump_ir is not None:
        options.dump_directory = Path(dump_ir)
    return Module(_native.compile(_read(model, shapes or {}), options))


def _read(model: "str | PathLike[str] | ModelProto", shapes: Shapes) -> _native.OnnxModel | Path:
    if isinstance(model, str | PathLike) and Path(model).suffix == ".mlir":
        if shapes:
            raise BadInputError(f"'{model}' states its own shapes\n  leave the option out")
        return Path(model)

    from . import _onnx  # Programs that only run modules are spared the import of onnx.

    return _onnx.read(model, shapes)
