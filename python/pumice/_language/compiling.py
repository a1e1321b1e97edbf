from collections.abc import Iterable, Sequence
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from .._compile import compile
from .._dim import is_integer
from .._entry import Entry
from .._errors import BadInputError, require_packages
from .._module import Module
from .._options import PRECISIONS, Precision, choose, resolve_targets
from .._progress import showing_progress
from .._quantize import Quantize, Shorthand, resolve_quantize
from .._target import Target
from .description import SAMPLE
from .sources import is_gguf

if TYPE_CHECKING:
    from .._frontends.onnx.lending import LendingModel
    from .._frontends.transformers.loading import Checkpoint

CHUNK = 128
# The longer groups pay for the output layer's 8 bits, so the module is smaller than a Q4_0 file.
INT4 = Quantize(4, 64, method="nonuniform")


def compile_language_model(
    source: Any,
    target: str | Target | Sequence[str | Target] = "vulkan",
    *,
    context: int,
    precision: Precision = "fp16",
    quantize: Quantize | Shorthand | None = None,
    cache: Literal["int8"] | None = None,
    chunk: int = CHUNK,
    embeddings: bool = False,
) -> Module:
    """Compiles a language model for `LanguageModel`, with its tokenizer and chat template.

    Args:
        source: A name on the Hugging Face hub, a folder, a Transformers model or a `.gguf` file.
            A PEFT adapter is merged into its base model.
        target: As for `compile`.
        context: The most tokens that the model remembers, up to its own limit.
        precision: How tensors are stored inside the model.
        quantize: Rounds the weights. "int4" stands for `Quantize(4, 64, method="nonuniform")`.
            The output layer has 8 bits, unless `overrides` names it.
        cache: With "int8", the keys and values take about half their memory in fp16.
        chunk: The most tokens in one run. More make a long prompt faster, and the arena larger.
        embeddings: Whether the decoder also takes embeddings in place of tokens.
    """
    for name, number, least in ("context", context, 2), ("chunk", chunk, 1):
        if not is_integer(number) or not least <= number < 2**24:
            raise BadInputError(f"{name} is {number!r}\n  give a number from {least} to 2**24 - 1")
    # Loading and tracing take long, so mistakes in the options come first.
    resolve_targets(target)
    choose("precision", precision, PRECISIONS)
    is_int8 = choose("cache", cache, {None: False, "int8": True})
    rounding = None if quantize is None else resolve_quantize(quantize)
    if quantize == "int4":
        rounding = INT4
    packages = "torch", "onnxscript", "transformers"
    require_packages("compiling a language model", *packages, extra="transformers")

    with showing_progress("Loading the model"):
        checkpoint = _load(source)
    description = checkpoint.description
    description.context = context = min(int(context), _longest_context(checkpoint) or context)
    with showing_progress("Tracing the model"):
        from .._frontends.transformers.exporting import export_entries
        from .sampler import make_sampler

        exported = export_entries(checkpoint, context, min(chunk, context), is_int8, embeddings)
    description.rotary_switch = exported.rotary_switch
    if rounding:
        _set_rounding(rounding, checkpoint.network, exported.entries.values())
    entries = exported.entries | {SAMPLE: make_sampler(exported.vocabulary, description)}
    with showing_progress("Compiling the model"):
        return compile(entries, target, precision=precision, metadata=description.to_metadata())


def _load(source: Any) -> "Checkpoint":
    if is_gguf(source):
        require_packages("a GGUF file", "gguf", extra="transformers")
        from .._frontends.gguf.reading import load_gguf

        return load_gguf(Path(source))
    from .._frontends.transformers.loading import load_checkpoint

    return load_checkpoint(fspath(source) if isinstance(source, PathLike) else source)


def _longest_context(checkpoint: "Checkpoint") -> int | None:
    config = checkpoint.network.config.get_text_config(decoder=True)
    names = "max_target_positions", "max_position_embeddings", "max_seq_len"
    return next((n for name in names if (n := getattr(config, name, None) or 0) > 0), None)


def _set_rounding(rounding: Quantize, network: Any, entries: Iterable[Entry]) -> None:
    """Gives each entry point the option, with those of its names that are nodes there."""
    from .._frontends.onnx.names import has_node, select_nodes

    graphs = {entry: cast("LendingModel", entry.model).proto.graph.node for entry in entries}
    nodes = [node for graph in graphs.values() for node in graph]
    select_nodes(nodes, rounding.skip, "skip")
    select_nodes(nodes, list(rounding.overrides), "overrides")

    # The output layer loses the most at 4 bits. A table that is tied to it has the same width.
    head = network.get_output_embeddings()
    modules = network.named_modules()
    tied = [name for name, m in modules if head and getattr(m, "weight", None) is head.weight]
    bits = next((rounding.overrides[name] for name in tied if name in rounding.overrides), 8)
    widths = dict.fromkeys(tied, bits) | dict(rounding.overrides)
    for entry, graph in graphs.items():
        entry.options["quantize"] = replace(
            rounding,
            skip=[name for name in rounding.skip if has_node(graph, name)],
            overrides={name: width for name, width in widths.items() if has_node(graph, name)},
        )
