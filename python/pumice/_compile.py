from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from . import _native, _text_ir
from ._entry import Entry, as_entries, naming_entry
from ._entry import Source as Source
from ._errors import BadInputError
from ._frontends import tflite as tflite_frontend
from ._frontends import torch as torch_frontend
from ._images import Image
from ._max_sizes import MaxSizes, split_max_sizes
from ._metadata import check_metadata, merge_metadata
from ._module import Module
from ._options import PRECISIONS, STORAGES, Precision, Shapes, Storage, choose, resolve_targets
from ._quantize import METHODS, Quantize, Shorthand, resolve_quantize
from ._state import State
from ._target import Target
from ._tuning.applying import TuningFile


def compile(
    model: "Source | Mapping[str, Entry]",
    target: str | Target | Sequence[str | Target] = "vulkan",
    *,
    example_inputs: Any = None,
    precision: Precision | None = None,
    accumulate: Precision = "fp32",
    storage: Storage = "auto",
    shapes: Shapes | None = None,
    max_sizes: MaxSizes | None = None,
    values: Mapping[str, Any] | None = None,
    outputs: Iterable[str] | None = None,
    keep_fp32: Iterable[str] = (),
    quantize: Quantize | Shorthand | None = None,
    state: State | None = None,
    images: Mapping[str, Image] | None = None,
    tuning: str | PathLike[str] | None = None,
    metadata: Mapping[str, str] | None = None,
    _dump_ir: str | PathLike[str] | None = None,
    _schedule: str = "",
    _expose: bool = False,
    _tuning: _native.Tuning | None = None,
) -> Module:
    """Compiles a model.

    Args:
        model: An ONNX file or `ModelProto`; a `torch.nn.Module`, an `ExportedProgram` or its `.pt2`
            file; a `.tflite` file, whose signatures become entry points; or a `.mlir` file of
            Pumice's IR. A dict of `Entry` objects gives a module with those entry points, which
            share equal weights, states of the same name, and the arena.
        target: "vulkan" runs on any GPU and needs none to compile. "native" uses all that this
            machine's best GPU offers, and a `Target` all that its device does. "llvm" is the CPU.
            A profile, such as "adreno-750", is for that GPU. A list gives a plan for each.
        example_inputs: The arguments to trace a `torch.nn.Module` with, as a tuple or a dict.
        precision: How tensors are stored inside the model; by default, in the model's own types.
            Inputs and outputs keep their types.
        accumulate: With "fp16", a phone may sum the products of fp16 tensors in fp16. That takes
            fewer registers and instructions, but is less exact, and a sum beyond 65,504 overflows.
        storage: Whether tensors live in buffers or, wherever they fit, in textures.
        shapes: Sizes for open dimensions, by input, `{"ids": (1, 128)}`, or by the dimension's
            name, `{"batch": 1, "sequence": 128}`. A `Dim` in place of a size lets it vary.
            An initializer that the file lists as an input becomes one if it is named here.
        max_sizes: Bounds the sizes and the stacked iterations that depend on data. A number applies
            wherever the graph gives no bound. A dict has a bound for each node that it names,
            which also lowers the graph's own. A run that passes a bound fails.
        values: Arrays or numbers by name. Each fixes an input, or overrides an initializer.
        outputs: The tensors to give as results, inner ones included. What they do not need is
            dropped, inputs too.
        keep_fp32: Nodes whose operands and results stay in fp32. A name also stands for all the
            nodes below it: "encoder.norm" for "encoder.norm/Mul".
        quantize: Rounds the weights of products and embedding tables, which then stay packed on the
            device. "int8" and "int4" stand for `Quantize(8)` and `Quantize(4)`.
        state: Inputs that stay on the device between runs, each with the output that gives its
            next value. "auto" pairs the names with "past" and "present". A `Dim` among their sizes
            makes them caches that grow from empty, up to its `max`. An entry point only reads a
            state whose output is None, and only writes one that is none of its inputs.
        images: Inputs that take camera frames, which are converted, resized and normalized on the
            device. Each gets a second input, "NAME.geometry", for its strides, crop and rotation.
        tuning: A file that `tune` wrote. Standard error gets how many of its records were used.
        metadata: Text for `Module.metadata`, beside or in place of the file's own.
    """
    metadata = check_metadata(metadata)
    targets = resolve_targets(target)
    entries = as_entries(tflite_frontend.to_entries(model, shapes, state))
    records = None if tuning is None else TuningFile(tuning)
    common = {
        "example_inputs": example_inputs,
        "precision": precision,
        "accumulate": accumulate,
        "storage": storage,
        "shapes": shapes,
        "max_sizes": max_sizes,
        "values": values,
        "outputs": _list_outputs(outputs),
        "keep_fp32": [keep_fp32] if isinstance(keep_fp32, str) else list(keep_fp32),
        "quantize": quantize,
        "state": state,
        "images": images,
    }
    sources, own_metadata = [], {}
    for name, entry in entries.items():
        with naming_entry(name, len(entries)):
            source, options = _prepare(entry.model, **(common | entry.options))
        own_metadata[name] = {} if isinstance(source, Path) else source.metadata
        options.schedule = _schedule
        options.expose = _expose
        if _dump_ir is not None:
            options.dump_directory = Path(_dump_ir)
        sources.append(_native.EntrySource(name, source, options))

    tunings = [records.select(each) if records else _tuning for each in targets]
    plans = list(map(_native.PlanTarget, targets, tunings))
    module = _native.compile(sources, plans, merge_metadata(own_metadata) | metadata)
    for each, used in zip(targets, tunings, strict=True):
        if records and used and not _expose:
            records.report(each, used)
    return Module(module)


def export_once(model: Source, options: dict[str, Any]) -> tuple[Source, dict[str, Any]]:
    """For `tune` and `verify`, which compile a model several times: PyTorch's export is slow."""
    if isinstance(model, Mapping | Entry):
        raise BadInputError(
            "entry points cannot be tuned or verified together\n"
            "  give each one's model and options in turn, without the states that it only reads "
            "or only writes"
        )
    options = options | {"outputs": _list_outputs(options.get("outputs"))}
    examples, shapes = options.pop("example_inputs", None), options.get("shapes") or {}
    model, shapes, options["state"] = tflite_frontend.to_onnx(model, shapes, options.get("state"))
    model, options["shapes"] = torch_frontend.to_onnx(
        model, examples, shapes or {}, options.get("values"), bool(options["state"])
    )
    return model, options


def _prepare(
    model: Source,
    *,
    example_inputs: Any,
    precision: Precision | None,
    accumulate: Precision,
    storage: Storage,
    shapes: Shapes | None,
    max_sizes: MaxSizes | None,
    values: Mapping[str, Any] | None,
    outputs: Iterable[str] | None,
    keep_fp32: Iterable[str],
    quantize: Quantize | Shorthand | None,
    state: State | None,
    images: Mapping[str, Image] | None,
) -> tuple[_native.OnnxModel | Path, _native.CompileOptions]:
    """One entry point's model and options, as the compiler takes them."""
    options = _native.CompileOptions()
    options.precision = choose("precision", precision, PRECISIONS)
    options.accumulate = choose("accumulate", accumulate, PRECISIONS)
    options.storage = choose("storage", storage, STORAGES)
    kept = [keep_fp32] if isinstance(keep_fp32, str) else list(keep_fp32)
    rounding = None if quantize is None else resolve_quantize(quantize)
    named = {"keep_fp32": kept, "skip": list(rounding.skip) if rounding else []}
    widths = rounding.overrides if rounding else {}
    named |= {f"overrides[{name!r}]": [name] for name in widths}
    bound, bounds = split_max_sizes(max_sizes)
    named |= {f"max_sizes[{name!r}]": [name] for name in bounds}
    model, shapes, state = tflite_frontend.to_onnx(model, shapes, state)
    model, shapes = torch_frontend.to_onnx(model, example_inputs, shapes or {}, values, bool(state))
    outputs = _list_outputs(outputs)
    source: _native.OnnxModel | Path
    if isinstance(model, str | PathLike) and Path(model).suffix.lower() == ".mlir":
        source, nodes = Path(model), named
        cuts = outputs is not None
        _text_ir.check(
            source, shapes=shapes, values=values, outputs=cuts, state=state, images=images
        )
    else:
        # Programs that only run modules are spared the import of onnx.
        from ._frontends.onnx import read

        source, nodes, options.state = read(model, shapes, named, values, outputs, state, images)
    options.keep_fp32 = nodes["keep_fp32"]
    if bound is not None:
        options.max_size = bound
    # A longer name says more, so its bound replaces that of a module around it.
    options.max_sizes = {
        node: bounds[name]
        for name in sorted(bounds, key=len)
        for node in nodes[f"max_sizes[{name!r}]"]
    }
    if rounding:
        options.quantize = _native.Quantization(
            rounding.bits, rounding.group_size, rounding.symmetric, nodes["skip"]
        )
        options.quantize.method = METHODS[rounding.method]
        options.quantize.overrides = {
            node: widths[name]
            for name in sorted(widths, key=len)
            for node in nodes[f"overrides[{name!r}]"]
        }
        options.quantize.rounds_activations = rounding.activations == "int8"
    return source, options


def _list_outputs(outputs: Iterable[str] | None) -> list[str] | None:
    if outputs is None:
        return None
    is_one = isinstance(outputs, str) or not isinstance(outputs, Iterable)
    return [str(outputs)] if is_one else list(outputs)
