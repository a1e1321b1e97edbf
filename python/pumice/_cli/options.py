"""The options that several commands share, and how they become a module."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from .._arrays import Arrays
from .._compile import compile
from .._errors import BadInputError, refuse_lfs_pointer
from .._frontends.formats import refuse_by_content, refuse_by_name
from .._frontends.tflite import is_tflite
from .._images import GEOMETRY
from .._model import DURATION_S, WARM_UP_S
from .._module import Module, load
from .._options import Precision, Storage
from .._quantize import Method, Quantize, Shorthand, resolve_quantize
from .._target import Target
from .parsing import (
    metadata_files,
    parse_images,
    parse_max_sizes,
    parse_metadata,
    parse_shapes,
    parse_state,
    parse_target,
    parse_widths,
)
from .tensor_files import files_of, is_literal, read_values

ModelArgument = Annotated[
    Path, Argument(metavar="MODEL", help="An .onnx, .tflite, .pt2 or .mlir file.")
]
SourceArgument = Annotated[
    Path,
    Argument(
        metavar="FILE", help="A module, or a model (.onnx, .tflite, .pt2 or .mlir) to compile."
    ),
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
LowPriorityOption = Annotated[
    bool, Option("--low-priority", help="Let the GPU's other work go first.")
]
EntryOption = Annotated[
    str | None, Option(metavar="NAME", help="The entry point, if the module has several.")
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


def compiling(*names: str, help: str, metavar: str | None = None) -> Any:
    return Option(*names, metavar=metavar, help=help, rich_help_panel="Compiling")


def _seconds(name: str, help: str) -> Any:
    return Option(name, metavar="SECONDS", help=help, rich_help_panel="Measuring")


@dataclass(frozen=True)
class Recipe:
    """How to compile, as the command line spelled it."""

    target: Annotated[
        list[str] | None,
        compiling(
            metavar="NAME|FILE",
            help="vulkan (any GPU), native (this machine's), llvm (the CPU), a profile such as "
            "adreno-750, or a .json file. Repeat it for one module with a plan for each.",
        ),
    ] = None
    precision: Annotated[Precision | None, compiling(help="By default, the model's own types.")] = (
        None
    )
    accumulate: Annotated[Precision, compiling(help="The type of a phone's sums of products.")] = (
        "fp32"
    )
    storage: Annotated[Storage, compiling(help="Where tensors live on the GPU.")] = "auto"
    shapes: Annotated[
        list[str] | None,
        compiling(
            "--shape",
            metavar="NAME=SIZES",
            help="An input's shape, image=1x3x224x224, or a dimension's size, batch=1. "
            "A range, seq=1..512, lets a size vary, and h=32..640:32 only among the multiples "
            "of 32. Repeatable.",
        ),
    ] = None
    max_sizes: Annotated[
        list[str] | None,
        compiling(
            "--max-size",
            metavar="[NODE=]N",
            help="Bound the sizes that depend on data: all that the graph does not bound, or "
            "those of one node. Repeat it for several nodes.",
        ),
    ] = None
    values: Annotated[
        list[str] | None,
        compiling(
            "--value",
            metavar="NAME=VALUE",
            help="Fix an input, or override an initializer: rate=16000, size=[1,3], or a file as "
            "for --input. Repeatable.",
        ),
    ] = None
    results: Annotated[
        list[str] | None,
        compiling(
            "--result",
            metavar="TENSOR",
            help="Give this tensor as an output, and drop what none needs. Repeatable.",
        ),
    ] = None
    keep_fp32: Annotated[
        list[str] | None,
        compiling(metavar="NODE", help="Leave a node and those below it in fp32. Repeatable."),
    ] = None
    state: Annotated[
        list[str] | None,
        compiling(
            metavar="INPUT=OUTPUT",
            help="Keep an input on the device, with that output as its next value. Repeatable. "
            "auto pairs the names with past and present.",
        ),
    ] = None
    images: Annotated[
        list[str] | None,
        compiling(
            "--image",
            metavar="INPUT=FORMAT,HxW",
            help="Let an input take camera frames of nv21, yuv420 or rgba, as in "
            "x=nv21,1080x1920,mean=0.5,std=0.23/0.22/0.22,max_row_stride=2048. Repeatable.",
        ),
    ] = None
    quantize: Annotated[
        Shorthand | None, compiling(help="Round the weights, and keep them packed on the device.")
    ] = None
    group_size: Annotated[
        int | None,
        compiling(metavar="N", help="How many quantized weights share a scale. By default, 32."),
    ] = None
    asymmetric: Annotated[
        bool, compiling("--asymmetric", help="Give each group of weights a zero point too.")
    ] = False
    skip_quantizing: Annotated[
        list[str] | None,
        compiling(metavar="NODE", help="Keep the weights of a node as floats. Repeatable."),
    ] = None
    node_bits: Annotated[
        list[str] | None,
        compiling(metavar="NODE=BITS", help="Quantize a node to 4 or 8 bits. Repeatable."),
    ] = None
    method: Annotated[
        Method | None, compiling("--quantize-method", help="How 4-bit weights are rounded.")
    ] = None
    activations: Annotated[
        Literal["int8"] | None,
        compiling(help="Let matmuls of many rows by quantized weights round those rows too."),
    ] = None
    tuning: Annotated[
        Path | None, compiling(metavar="FILE", help="The records of `pumice tune`.")
    ] = None
    metadata: Annotated[
        list[str] | None,
        compiling(
            metavar="KEY=TEXT",
            help="Store text in the module. KEY=@FILE takes it from a file. Repeatable.",
        ),
    ] = None
    dump_ir: Annotated[
        Path | None,
        compiling(
            metavar="DIR",
            help="Write the IR after every pass, and each kernel's SPIR-V disassembly.",
        ),
    ] = None

    @property
    def files(self) -> list[Path]:
        """Those that the options name."""
        named = [Path(name) for name in [*(self.target or []), self.tuning] if name]
        named += metadata_files(self.metadata or [])
        return named + files_of(o for o in self.values or [] if not is_literal(o))

    def options(
        self, model: Path, default_target: str | Target, feeds: Arrays, shares_state: bool = False
    ) -> dict[str, Any]:
        """For `compile`. Unless a size is to vary, the inputs at hand give their own shapes."""
        if model.suffix.lower() == ".pumice":
            raise BadInputError(f"'{model}' is already compiled\n  give the model in its place")
        for file in model, *self.files:
            refuse_lfs_pointer(file)
        shapes = parse_shapes(self.shapes or [])
        images = parse_images(self.images or [])
        has_ranges = any(".." in option for option in self.shapes or [])
        if model.suffix.lower() != ".mlir" and not has_ranges:
            frames = {name + suffix for name in images for suffix in ("", GEOMETRY)}
            shapes = {n: array.shape for n, array in feeds.items() if n not in frames} | shapes
        targets = [parse_target(text) for text in self.target or []] or [default_target]
        return {
            "target": targets if len(targets) > 1 else targets[0],
            "precision": self.precision,
            "accumulate": self.accumulate,
            "storage": self.storage,
            "shapes": shapes,
            "max_sizes": parse_max_sizes(self.max_sizes or []),
            "values": read_values(self.values or []),
            "outputs": self.results or None,
            "keep_fp32": self.keep_fp32 or (),
            "quantize": self._quantization(),
            "state": parse_state(self.state, shares_state),
            "images": images,
            "tuning": self.tuning,
            "metadata": parse_metadata(self.metadata or []),
            "_dump_ir": self.dump_ir,
        }

    def _quantization(self) -> Quantize | None:
        if self.quantize is None:
            if self.activations:
                raise BadInputError(
                    "--activations needs --quantize\n  add --quantize int8 or --quantize int4"
                )
            if self.group_size is not None or self.asymmetric or self.skip_quantizing:
                raise BadInputError(
                    "--group-size, --asymmetric and --skip-quantizing need --quantize\n"
                    "  add --quantize int8 or --quantize int4"
                )
            if self.node_bits or self.method:
                raise BadInputError(
                    "--node-bits and --quantize-method need --quantize\n  add --quantize int4"
                )
            return None
        usual = resolve_quantize(self.quantize)
        size = usual.group_size if self.group_size is None else self.group_size
        return Quantize(
            usual.bits,
            size,
            not self.asymmetric,
            self.skip_quantizing or (),
            overrides=parse_widths(self.node_bits or []),
            method=self.method or usual.method,
            activations=self.activations,
        )

    def open(self, source: Path, default_target: str | Target, feeds: Arrays) -> Module:
        """Compiles a model, or loads a module."""
        if _is_model(source):
            return compile(source, **self.options(source, default_target, feeds))
        refuse_lfs_pointer(source)
        try:
            module = load(source)
        except BadInputError:
            if source.suffix.lower() != ".pumice":
                refuse_by_content(source)
                refuse_by_name(source)
            raise
        if self != Recipe():
            raise BadInputError(
                f"'{source}' is already compiled\n"
                "  leave out the options for compiling, or give the model in its place"
            )
        return module


@dataclass(frozen=True)
class Sampling:
    """For `Model.benchmark` and `Model.profile`."""

    warm_up_s: Annotated[float, _seconds("--warm-up", "Discard runs for this long.")] = WARM_UP_S
    duration_s: Annotated[float, _seconds("--duration", "Take samples for this long.")] = DURATION_S
    cool_down_s: Annotated[
        float, _seconds("--cool-down", "Rest before each sample, for a phone that throttles.")
    ] = 0


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Makes an option of each field of a command's dataclass parameters, such as `Recipe`."""
    parameters = dict(inspect.signature(command).parameters)
    groups: dict[str, Any] = {
        n: p.annotation for n, p in parameters.items() if is_dataclass(p.annotation)
    }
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


def _is_model(source: Path) -> bool:
    return source.suffix.lower() in (".onnx", ".pt2", ".mlir") or is_tflite(source)
