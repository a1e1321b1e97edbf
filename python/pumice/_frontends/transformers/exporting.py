"""Checks that a network can decode step by step, and exports its entry points.

1. The original network runs on a short sequence as a whole, with no cache.
2. The adapted one runs on the same tokens in steps, and must give the same logits. If it does not,
   it gets its own attention function back, and then also takes only one token at a time.
3. The first way that works is traced.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..._dim import Dim
from ..._entry import Entry
from ..._errors import UnsupportedError
from ..._language.description import DECODE, EMBED, ENCODE
from ..onnx.graphs import all_nodes, rename_tensors
from ..torch.buffers import refuse_buffers
from ..torch.exporting import evaluating, export
from ..torch.libraries import adapting_libraries
from .attention import Masks, attending
from .caches import Tensors, emptied, grows
from .loading import Checkpoint
from .rotary import Rotations
from .steps import Encode, Step, next_name
from .weights import bind, withholding

# The lengths after each step of the check: a prompt, a chunk and two single tokens.
_ENDS = 4, 7, 8, 9
# Of the relative L2 error. Rounding causes about 1e-6, and a lost state or mask at least 1e-2.
_TOLERANCE = 1e-3


@dataclass
class Exported:
    entries: dict[str, Entry]
    vocabulary: int
    rotary_switch: int | None


def export_entries(
    checkpoint: Checkpoint, context: int, chunk: int, is_int8: bool, takes_embeddings: bool
) -> Exported:
    network = checkpoint.network
    with withholding(network, checkpoint.weights), evaluating(network), torch.no_grad():
        failures = []
        for most, is_replaced in itertools.product(dict.fromkeys([chunk, 1]), [True, False]):
            exporter = _Exporter(checkpoint, context, most, is_replaced)
            try:
                exporter.check()
            except MemoryError:
                raise
            except Exception as error:
                failures.append(error)
            else:
                return exporter.export(is_int8, takes_embeddings)
    reason = str(first := failures[0]).strip().partition("\n")[0]
    if not isinstance(first, UnsupportedError):
        reason = f"it raises {type(first).__name__}: {reason}"
    raise UnsupportedError(
        f"cannot decode with this {network.config.model_type} model: {reason}\n"
        "  choose another model, or compile it without a cache, with pumice.compile"
    ) from first


class _Exporter:
    def __init__(self, checkpoint: Checkpoint, context: int, chunk: int, is_replaced: bool) -> None:
        self._checkpoint, self._network = checkpoint, checkpoint.network
        self._context, self._chunk, self._is_replaced = context, chunk, is_replaced
        self._rotations = Rotations(context, chunk)
        suppressed = checkpoint.description.suppressed_tokens
        self._step = Step(self._network, Masks(context), self._rotations, suppressed)
        self._tokens = torch.arange(3, 3 + min(_ENDS[-1], context))[None]
        self._source = _example_source(self._network)
        # The inputs of every step besides its tokens and its own states.
        self._given: Tensors = {}

    @contextmanager
    def _adapted(self) -> Iterator[None]:
        with attending(self._network, self._is_replaced), self._rotations.tabulating(self._network):
            yield

    def check(self) -> None:
        name = "decoder_input_ids" if self._source else "input_ids"
        with adapting_libraries(self._network):
            with attending(self._network, is_replaced=False):
                arguments = {name: self._tokens, "use_cache": False, "return_dict": True}
                wanted = self._network(**arguments, **self._source).logits[0]
            with self._adapted():
                for end, logits in self._decode():
                    error = (logits - wanted[end - 1]).norm() / wanted[end - 1].norm()
                    if not error <= _TOLERANCE:
                        raise UnsupportedError(
                            f"its logits for token {end} change by {error:.1%} when it runs in "
                            "steps, so it is not causal or keeps state outside its cache"
                        )

    def _decode(self) -> Iterator[tuple[int, Tensor]]:
        if self._source:
            self._given = _as_inputs(Encode(self._step)(self._source))
            # A step makes fewer masks than a run with the encoder.
            self._step.masks = Masks(self._context)
        states = emptied(self._first_states())
        if not states:
            raise UnsupportedError("it leaves its cache empty")
        # Transformers' code for several tokens of a recurrence loops over them, or over blocks.
        if any("recurrent" in name for name in states):
            self._chunk = 1
        count = self._tokens.shape[1]
        if self._rotations.switch:
            self._given["planned_length"] = torch.tensor([count])
        ends = [n for n in range(1, count + 1) if n in (*_ENDS, count) or self._chunk == 1]
        for start, end in itertools.pairwise([0, *ends]):
            outputs = self._step({"input_ids": self._tokens[:, start:end]} | states | self._given)
            states = _as_inputs(outputs)
            self._vocabulary = len(outputs["logits"])
            yield end, outputs["logits"]

    def _first_states(self) -> Tensors:
        return _as_inputs(self._step({"input_ids": self._tokens[:, :3]} | self._given))

    def export(self, is_int8: bool, takes_embeddings: bool) -> Exported:
        self._step.is_int8 = is_int8
        with self._adapted():
            with adapting_libraries(self._network):
                states = self._first_states()
            tokens = self._tokens[:, :2]
            entries = {DECODE: self._export_step("input_ids", tokens, states)}
            if takes_embeddings:
                rows = self._network.get_input_embeddings()(tokens)
                entries[EMBED] = self._export_step("embeddings", rows, states)
            if self._source:
                entries[ENCODE] = self._export_encoder()
        return Exported(entries, self._vocabulary, self._rotations.switch)

    def _export_step(self, name: str, example: Tensor, states: Tensors) -> Entry:
        past, source = Dim("past", min=0, max=self._context), self._source_length()
        tokens = Dim("tokens", max=self._chunk) if self._chunk > 1 else 1
        shapes = {name: (1, tokens, *example.shape[2:])}
        shapes |= _cache_shapes(states, past) | _cache_shapes(self._given, source)
        pairs = {state: next_name(state) for state in states}
        read = dict.fromkeys(filter(grows, self._given))
        return self._trace(self._step, {name: example} | states | self._given, shapes, pairs | read)

    def _export_encoder(self) -> Entry:
        encode = Encode(self._step)
        self._step.masks = Masks(self._context)
        encode(self._source)
        cross = {name: x for name, x in self._given.items() if grows(name)}
        shapes = _cache_shapes(cross, self._source_length())
        if "input_ids" in self._source:
            shapes["input_ids"] = 1, Dim("source_tokens", max=self._context)
        pairs = {state: next_name(state) for state in cross}
        return self._trace(encode, self._source | cross, shapes, pairs)

    def _source_length(self) -> Dim:
        """Text has any length up to the context, and audio always gives the same number of rows."""
        rows = [x.shape[-2] for name, x in self._given.items() if grows(name)]
        is_fixed = "input_features" in self._source
        return Dim("source", min=0, max=rows[0] if is_fixed else self._context)

    def _trace(self, module: Any, examples: Tensors, shapes: Any, state: Any) -> Entry:
        # PyTorch names a tensor in a dict after the parameter and the key.
        prefix = "inputs_"
        general = {prefix + name: [*map(_general, shape)] for name, shape in shapes.items()}
        traced, _ = export(module, (examples,), general, None, has_state=True)
        refuse_buffers(traced.graph)
        rename_tensors(traced.graph, lambda name: name.removeprefix(prefix))
        # Options and profiles name a node by its path in the network, without our wrapper.
        for node in all_nodes(traced.graph.node):
            for note in node.metadata_props:
                note.value = note.value.replace("'network.", "'")
        return Entry(bind(traced, self._checkpoint.weights), shapes=shapes, state=state)


def _example_source(network: Any) -> Tensors:
    """An input for the encoder, by its name. It is empty for a model without one."""
    config = network.config
    if not config.is_encoder_decoder:
        return {}
    if network.main_input_name == "input_ids":
        return {"input_ids": torch.arange(3, 8)[None]}
    if network.main_input_name == "input_features" and hasattr(config, "num_mel_bins"):
        # The encoder's convolutions halve the number of frames.
        shape = 1, config.num_mel_bins, 2 * config.max_source_positions
        return {"input_features": torch.randn(shape, generator=torch.Generator().manual_seed(0))}
    raise UnsupportedError(
        f"the encoder of this {config.model_type} model takes '{network.main_input_name}', "
        "whose shape is not known\n  compile its encoder and its decoder with pumice.compile"
    )


def _general(size: int | Dim) -> int | Dim:
    """Leaves out the sizes 0 and 1, for each of which PyTorch would trace the network again.

    The check has shown that an empty cache and a single token are right. The ways that Transformers
    has for them are only shortcuts.
    """
    return Dim(size.name, min=2, max=max(size.max, 3)) if isinstance(size, Dim) else size


def _as_inputs(outputs: Tensors) -> Tensors:
    prefix = next_name("")
    return {name.removeprefix(prefix): x for name, x in outputs.items() if name.startswith(prefix)}


def _cache_shapes(states: Tensors, length: Dim) -> dict[str, Any]:
    return {n: (*x.shape[:-2], length, x.shape[-1]) for n, x in states.items() if grows(n)}
