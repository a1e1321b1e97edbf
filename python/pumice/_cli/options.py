"""The options that several commands share, and how they become a module."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .._compile import compile
from .._errors import BadInputError, Error, file_errors
from .._module import Module, load
from .._options import Precision, Shapes, Storage
from .._target import Target

_COMPILING = "Compiling"

SourceArgument = Annotated[
    Path, Argument(metavar="FILE", help="A module, or a model (.onnx or .mlir) to compile first.")
]
DeviceOption = Annotated[
    str, Option("--device", "-d", metavar="SPEC", help="One that `pumice devices` lists.")
]
InputOption = Annotated[
    list[str] | None,
    Option(
        "--input",
        "-i",
        metavar="[NAME=]FILE",
        help="An input from a .npy or ONNX .pb file, or several from a .npz file. Repeatable.",
    ),
]
TargetOption = Annotated[
    str | None,
    Option(
        metavar="NAME|FILE",
        help="vulkan (any GPU), native (this machine's), llvm (the CPU), or a target's .json file.",
        rich_help_panel=_COMPILING,
    ),
]
PrecisionOption = Annotated[
    Precision | None,
    Option(help="By default, the model's own types.", rich_help_panel=_COMPILING),
]
StorageOption = Annotated[
    Storage, Option(help="Where tensors live on the GPU.", rich_help_panel=_COMPILING)
]
ShapeOption = Annotated[
    list[str] | None,
    Option(
        "--shape",
        metavar="NAME=SIZES",
        help="An input's shape, image=1x3x224x224, or a dimension's size, batch=1. Repeatable.",
        rich_help_panel=_COMPILING,
    ),
]
DumpOption = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Write the IR after every stage, and each kernel's SPIR-V disassembly.",
        rich_help_panel=_COMPILING,
    ),
]


@dataclass(frozen=True)
class Recipe:
    """How to compile, as the command line spelled it."""

    target: str | None = None
    precision: Precision | None = None
    storage: Storage = "auto"
    shapes: list[str] | None = None
    dump_ir: Path | None = None

    def compile(self, model: Path, default_target: str | Target, shapes: Shapes) -> Module:
        """The options' shapes come on top of `shapes`."""
        return compile(
            model,
            _parse_target(self.target) if self.target else default_target,
            precision=self.precision,
            storage=self.storage,
            shapes={**shapes, **_parse_shapes(self.shapes or [])},
            dump_ir=self.dump_ir,
        )

    def open(self, source: Path, default_target: str | Target, shapes: Shapes) -> Module:
        """Compiles a model, or loads a module."""
        if source.suffix in (".onnx", ".mlir"):
            return self.compile(source, default_target, shapes)
        module = load(source)
        if self != Recipe():
            raise BadInputError(
                f"'{source}' is already compiled\n"
                "  leave out the options for compiling, or give the model in its place"
            )
        return module


def _parse_target(text: str) -> str | Target:
    path = Path(text)
    if path.suffix.lower() != ".json":
        return text
    with file_errors("read", path):
        content = path.read_bytes()
    try:
        return Target.from_json(content)
    except Error as error:
        raise type(error)(f"cannot use '{path}': {error}") from None


def _parse_shapes(options: Iterable[str]) -> Shapes:
    shapes: dict[str, int | list[int]] = {}
    for option in options:
        name, _, spelled = option.rpartition("=")
        words = re.split("[x,]", spelled)
        if not name or not all(word.strip().isdecimal() for word in words):
            raise BadInputError(
                f"cannot read --shape {option}\n"
                "  write image=1x3x224x224, image=1,3,224,224 or sequence=128"
            )
        sizes = [int(word) for word in words]
        shapes[name] = sizes if len(sizes) > 1 else sizes[0]
    return shapes
