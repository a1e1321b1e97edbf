"""The options that several commands share, and how they become a module."""

import functools
import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from .._compile import compile
from .._dim import Dim
from .._errors import BadInputError, Error, file_errors
from .._module import Module, load
from .._options import Precision, Storage
from .._target import Target
from .tensor_files import Arrays

# A size or a range. No valid one has as many digits as this allows.
_SIZE = re.compile(r"(\d{1,30})(?:\.\.(\d{1,30}))?")

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="An .onnx, .pt2 or .mlir file.")]
SourceArgument = Annotated[
    Path,
    Argument(metavar="FILE", help="A module, or a model (.onnx, .pt2 or .mlir) to compile first."),
]
DeviceOption = Annotated[
    str,
    Option(
        "--device",
        "-d",
        metavar="SPEC",
        help="One that `pumice devices` lists, adb[:SERIAL] or rpc://TOKEN@HOST:PORT.",
    ),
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


def _compiling(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Compiling")


def _seconds(name: str, help: str) -> Any:
    return Option(name, metavar="SECONDS", help=help, rich_help_panel="Measuring")


@dataclass(frozen=True)
class Recipe:
    """How to compile, as the command line spelled it."""

    target: Annotated[
        list[str] | None,
        _compiling(
            metavar="NAME|FILE",
            help="vulkan (any GPU), native (this machine's), llvm (the CPU), a profile such as "
            "adreno-750, or a .json file. Repeat it for one module with a plan for each.",
        ),
    ] = None
    precision: Annotated[
        Precision | None, _compiling(help="By default, the model's own types.")
    ] = None
    accumulate: Annotated[
        Precision | None,
        _compiling(help="The type of a phone's sums of products. By default, fp32."),
    ] = None
    storage: Annotated[Storage, _compiling(help="Where tensors live on the GPU.")] = "auto"
    shapes: Annotated[
        list[str] | None,
        _compiling(
            "--shape",
            metavar="NAME=SIZES",
            help="An input's shape, image=1x3x224x224, or a dimension's size, batch=1. "
            "A range, seq=1..512, lets a size vary. Repeatable.",
        ),
    ] = None
    keep_fp32: Annotated[
        list[str] | None,
        _compiling(metavar="NODE", help="Leave a node and those below it in fp32. Repeatable."),
    ] = None
    tuning: Annotated[
        Path | None, _compiling(metavar="FILE", help="The records of `pumice tune`.")
    ] = None
    dump_ir: Annotated[
        Path | None,
        _compiling(
            metavar="DIR",
            help="Write the IR after every stage, and each kernel's SPIR-V disassembly.",
        ),
    ] = None

    def options(self, model: Path, default_target: str | Target, feeds: Arrays) -> dict[str, Any]:
        """For `compile`. Unless a size is to vary, the inputs at hand give their own shapes."""
        shapes = _parse_shapes(self.shapes or [])
        if model.suffix != ".mlir" and not any(".." in option for option in self.shapes or []):
            shapes = {name: array.shape for name, array in feeds.items()} | shapes
        targets = [_parse_target(text) for text in self.target or []] or [default_target]
        target = targets if len(targets) > 1 else targets[0]
        given = {name: value for name, value in asdict(self).items() if value is not None}
        return given | {"target": target, "shapes": shapes}

    def compile(self, model: Path, default_target: str | Target, feeds: Arrays) -> Module:
        return compile(model, **self.options(model, default_target, feeds))

    def open(self, source: Path, default_target: str | Target, feeds: Arrays) -> Module:
        """Compiles a model, or loads a module."""
        if is_model(source):
            return self.compile(source, default_target, feeds)
        module = load(source)
        if self != Recipe():
            raise BadInputError(
                f"'{source}' is already compiled\n"
                "  leave out the options for compiling, or give the model in its place"
            )
        return module


@dataclass(frozen=True)
class Sampling:
    """For `Model.benchmark` and `Model.profile`."""

    warm_up_s: Annotated[float, _seconds("--warm-up", "Discard runs for this long.")] = 0.1
    duration_s: Annotated[float, _seconds("--duration", "Take samples for this long.")] = 0.5
    cool_down_s: Annotated[
        float, _seconds("--cool-down", "Rest before each sample, for a phone that throttles.")
    ] = 0


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Makes an option of each field of a command's `Recipe` and `Sampling` parameters."""
    parameters = dict(inspect.signature(command).parameters)
    groups = {n: p.annotation for n, p in parameters.items() if p.annotation in (Recipe, Sampling)}
    for name, group in groups.items():
        del parameters[name]
        parameters |= inspect.signature(group).parameters

    @functools.wraps(command)
    def gather(**arguments: Any) -> None:
        for name, group in groups.items():
            arguments[name] = group(**{f.name: arguments.pop(f.name) for f in fields(group)})
        command(**arguments)

    vars(gather)["__signature__"] = inspect.Signature(list(parameters.values()))
    return gather


def is_model(source: Path) -> bool:
    return source.suffix in (".onnx", ".pt2", ".mlir")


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


def _parse_shapes(options: Iterable[str]) -> dict[str, Any]:
    shapes: dict[str, Any] = {}
    for option in options:
        name, _, spelled = option.rpartition("=")
        words = [_SIZE.fullmatch(word.strip()) for word in re.split("[x,]", spelled)]
        sizes = [
            _to_size(word, f"axis{axis}" if len(words) > 1 else name)
            for axis, word in enumerate(words)
            if name and word
        ]
        if len(sizes) < len(words):
            raise BadInputError(
                f"cannot read --shape {option}\n"
                "  write image=1x3x224x224, image=1,3,224,224, sequence=128 or sequence=1..512"
            )
        shapes[name] = sizes if len(sizes) > 1 else sizes[0]
    return shapes


def _to_size(word: re.Match[str], name: str) -> int | Dim:
    least, most = word.groups()
    return Dim(name, min=int(least), max=int(most)) if most else int(least)
