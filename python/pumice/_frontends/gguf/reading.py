"""A GGUF file  ->  a network of Transformers without its large weights, and those weights.

Transformers knows which settings and which parameters the names in a file stand for, and how the
converter has rearranged each tensor. It would dequantize them first. So it gets a tensor of row
numbers in place of a quantized one, and the packed rows are then put in the order that it gives.

Every tensor must find its parameter, and every parameter its tensor.
"""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import gguf
import ml_dtypes
import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers import modeling_gguf_pytorch_utils as conversions

from ..._errors import BadInputError, UnsupportedError, file_errors, refuse_lfs_pointer
from ..onnx.lending import LendingModel
from ..transformers.loading import Checkpoint, loading
from ..transformers.weights import Weight, is_large
from .blocks import FORMATS, add_blocks
from .tokenizer import describe_text

_FLOATS = {"F32": np.float32, "F16": np.float16, "BF16": ml_dtypes.bfloat16}
# Llama 3 stores the divisors of its rotary frequencies as a tensor.
_DIVISORS = "rope_freqs.weight"
# The numbers of layers of Gemma 2 and 3 with 27B weights, which scale their queries differently.
_LARGEST_GEMMAS = 46, 62


def load_gguf(path: Path) -> Checkpoint:
    refuse_lfs_pointer(path)
    try:
        with file_errors("read", path):
            reader = gguf.GGUFReader(path)
    except (IndexError, KeyError, OverflowError, ValueError) as error:
        raise BadInputError(
            f"'{path}' is no GGUF file, or is damaged: {error}\n  download it again"
        ) from None
    with loading(path):
        return _File(path, reader).load()


class _File:
    def __init__(self, path: Path, reader: Any) -> None:
        self._path, self._reader = path, reader
        self._architecture = self._look_up("general.architecture", "")
        if self._look_up("split.count", 1) > 1:
            raise self._refusal("is one of several parts", "join them with llama-gguf-split")
        if reader.byte_order != "I":
            raise self._refusal("is big-endian", "convert it with gguf-convert-endian")
        # Parsing a file's vocabulary takes seconds, so Transformers must not do it again.
        with patch.object(gguf, "GGUFReader", lambda _: reader):
            self._settings = conversions.load_gguf_checkpoint(str(path))["config"]
        kind = conversions.TENSOR_PROCESSORS.get(self._architecture, conversions.TensorProcessor)
        self._processor = kind(config=self._settings)

    def load(self) -> Checkpoint:
        network = _build_without_weights(self._configure())
        self._names = conversions.get_gguf_hf_weights_map(network, self._processor)
        tensors = {tensor.name: tensor for tensor in self._reader.tensors}
        self._set_frequencies(network, tensors.pop(_DIVISORS, None))

        wanted = network.state_dict(keep_vars=True)
        small: dict[str, Any] = {}
        pieces: dict[str, list[tuple[Weight, tuple[int, ...]]]] = defaultdict(list)
        # The gates of experts come before their other projections, in a name and in a parameter.
        for _, tensor in sorted(tensors.items()):
            name, weight, shape = self._convert(tensor, network, wanted)
            if isinstance(weight, np.ndarray):
                small[name] = torch.from_numpy(weight.astype(np.float32))
            else:
                pieces[name].append((weight, shape))
        weights = {name: self._join(name, each, wanted[name]) for name, each in pieces.items()}

        # A tied parameter has two names, of which the file has one.
        given = {id(wanted[name]): name for name in [*small, *weights]}
        for name, parameter in wanted.items():
            if (twin := given.get(id(parameter))) is None and parameter.is_meta:
                raise self._refusal(f"has no tensor for the parameter '{name}'")
            if twin in weights:
                weights.setdefault(name, weights[twin])
            elif twin:
                small.setdefault(name, small[twin])
        network.load_state_dict(small, strict=False, assign=True)
        return Checkpoint(network, weights, describe_text(self._look_up))

    def _look_up(self, key: str, default: Any) -> Any:
        field = self._reader.get_field(key)
        return default if field is None else field.contents()

    def _own(self, key: str, default: Any = None) -> Any:
        return self._look_up(f"{self._architecture}.{key}", default)

    def _configure(self) -> Any:
        """Adds the settings that Transformers does not read."""
        settings = dict(self._settings)
        if head_size := self._own("attention.key_length"):
            settings["head_dim"] = head_size
        factor = self._own("rope.scaling.factor") or self._own("rope.scale_linear") or 1
        scaling = self._own("rope.scaling.type", "linear")
        if factor != 1 and scaling != "none":
            settings["rope_scaling"] = {"rope_type": scaling, "factor": factor}
            if scaling == "yarn":
                original = self._own("rope.scaling.original_context_length")
                settings["rope_scaling"]["original_max_position_embeddings"] = original
        config = transformers.AutoConfig.for_model(**settings)
        if hasattr(config, "query_pre_attn_scalar"):
            is_largest = config.num_hidden_layers in _LARGEST_GEMMAS
            share = config.hidden_size // config.num_attention_heads
            config.query_pre_attn_scalar = share if is_largest else config.head_dim
        return config

    def _set_frequencies(self, network: Any, divisors: Any) -> None:
        rotated = self._own("rope.dimension_count")
        for name, frequencies in network.named_buffers():
            if not name.endswith("inv_freq"):
                continue
            if rotated not in (None, 2 * len(frequencies)):
                raise self._refusal(f"rotates {rotated} features, and not {2 * len(frequencies)}")
            if divisors is not None:
                frequencies /= torch.tensor(divisors.data)

    def _convert(self, tensor: Any, network: Any, wanted: Any) -> tuple[str, Any, tuple[int, ...]]:
        """Returns the parameter's name, a `Weight` or a small array, and the shape."""
        kind, data = tensor.tensor_type.name, tensor.data
        if kind not in _FLOATS and kind not in FORMATS:
            known = ", ".join([*_FLOATS, *FORMATS])
            raise self._refusal(
                f"has '{tensor.name}' as {kind}", f"choose a file with only {known}"
            )
        shape = tuple(int(size) for size in reversed(tensor.shape))
        if re.search(r"_exps\.weight$", tensor.name):
            name = self._name_experts(tensor.name, network)
            return name, partial(_add_rows, kind, data, None, False), shape

        if kind in FORMATS and len(shape) == 2:
            rows = np.arange(shape[0], dtype=np.float64)[:, None].repeat(2, 1)
            name, moved = self._process(tensor.name, rows)
            is_transposed = moved.shape != rows.shape
            order = (moved.T if is_transposed else moved)[:, 0]
            if is_large(wanted[name]) and np.array_equal(np.sort(order), rows[:, 0]):
                indices = None if np.array_equal(order, rows[:, 0]) else order.astype(np.int64)
                weight = partial(_add_rows, kind, data, indices, is_transposed)
                return name, weight, shape[::-1] if is_transposed else shape
        is_float = kind in _FLOATS
        elements = (
            data.view(_FLOATS[kind]) if is_float else gguf.dequantize(data, tensor.tensor_type)
        )
        name, elements = self._process(tensor.name, elements)
        if not is_large(wanted[name]):
            return name, elements, elements.shape
        return name, partial(LendingModel.add_floats, array=elements), elements.shape

    def _process(self, name: str, elements: NDArray[Any]) -> tuple[str, NDArray[Any]]:
        # A processor either returns a tensor, or stores it under the parameter's name.
        stored: dict[str, Any] = {}
        result = self._processor.process(
            elements, name, tensor_key_mapping=self._names, parsed_parameters={"tensors": stored}
        )
        if stored:
            return next(iter(stored)), result.weights
        if result.name not in self._names:
            raise self._refusal(f"has the tensor '{name}', which is no parameter in Transformers")
        return self._names[result.name], result.weights

    def _name_experts(self, name: str, network: Any) -> str:
        stem = name.removesuffix(".weight")
        joined = re.sub("ffn_(gate|up)_exps", "ffn_gate_up_exps", stem)
        found: str | None = self._names.get(stem) or self._names.get(joined)
        owner = found and network.get_submodule(found.rpartition(".")[0])
        if not found or getattr(owner, "is_transposed", True):
            raise self._refusal(f"has the experts '{name}', which Transformers arranges otherwise")
        return found

    def _join(self, name: str, pieces: list[tuple[Weight, tuple[int, ...]]], wanted: Any) -> Weight:
        """Concatenates the rows of each expert."""
        weights, shapes = zip(*pieces, strict=True)
        shape = (shapes[0][0], sum(each[1] for each in shapes), *shapes[0][2:])
        if shape != wanted.shape:
            raise self._refusal(f"has '{name}' as {list(shape)}, and not {list(wanted.shape)}")
        if len(pieces) == 1:
            return pieces[0][0]
        return lambda model: model.add_node("Concat", *(add(model) for add in weights), axis=1)

    def _refusal(self, problem: str, advice: str = "compile the original model") -> Exception:
        return UnsupportedError(
            f"the {self._architecture} file '{self._path}' {problem}\n  {advice}"
        )


def _build_without_weights(config: Any) -> Any:
    """The parameters have only their shapes. Buffers, such as rotary frequencies, are computed."""

    def withhold(module: Any, name: str, parameter: Any) -> Any:
        return parameter if parameter.is_meta else torch.nn.Parameter(parameter.to("meta"))

    with torch.nn.modules.module.register_module_parameter_registration_hook(withhold):
        return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32)


def _add_rows(
    kind: str, data: NDArray[Any], order: Any, is_transposed: bool, model: LendingModel
) -> str:
    if kind in _FLOATS:
        return model.add_floats(data.view(_FLOATS[kind]))
    rows = add_blocks(model, kind, data if order is None else data[order])
    return model.add_node("Transpose", rows, perm=[1, 0]) if is_transposed else rows
