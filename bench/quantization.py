"""Measures what quantization costs in accuracy, beside PyTorch and ONNX Runtime.

python bench/quantization.py perplexity   # a language model, with quantize="int8" and "int4"
python bench/quantization.py activations  # the same, with and without activations="int8"
python bench/quantization.py networks     # ResNet-50 and MiniLM, as ONNX Runtime quantizes them
"""

import argparse
import copy
import logging
import math
import pydoc_data.topics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

import oracle
import pumice
from networks import PRETRAINED, Network

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
WINDOW = 256
# A target that rounds activations. Any device with integer dot products can run its modules.
WITH_DOTS = "adreno-750"
# Of the perplexities.
MAX_DRIFT = 0.01
# Of the distances from the fp32 model, Pumice's over ONNX Runtime's.
MAX_RATIO = 1.25
# Of the module's weights, over the bytes of the quantized file.
MAX_GROWTH = 1.15

FORMS = {"resnet50": ["qdq", "qlinear"], "minilm": ["dynamic", "qdq", "qlinear"]}
_CALIBRATION_SEEDS, _TEST_SEEDS = range(100, 108), range(4)


def round_to_nearest(rows: NDArray[Any], how: pumice.Quantize) -> NDArray[np.float32]:
    """The formulas of docs/quantization.md along the last axis, for scales that suit fp16."""
    length, top = rows.shape[-1], 2**how.bits - 1
    padding = [(0, 0)] * (rows.ndim - 1) + [(0, -length % how.group_size)]
    groups = np.pad(rows.astype(np.float32), padding).reshape(*rows.shape[:-1], -1, how.group_size)
    least, most = groups.min(-1, initial=0, keepdims=True), groups.max(-1, initial=0, keepdims=True)
    middle = (top + 1) // 2
    exact = np.where(-least > most, least, most) / -middle
    exact = exact if how.symmetric else most / top - least / top
    scale = np.copysign(np.maximum(abs(exact), 2.0**-14), exact).astype(np.float16).astype("f")
    zero = middle if how.symmetric else np.minimum(np.round(-least / scale), top)
    values = (np.clip(np.round(groups / scale) + zero, 0, top) - zero) * scale
    return np.asarray(values.reshape(*rows.shape[:-1], -1)[..., :length], np.float32)


def weight_bytes(module: pumice.Module) -> int:
    return sum(tensor.size for tensor in module._handle.plans[0].tensors if tensor.is_weight)


@dataclass(frozen=True)
class Perplexity:
    """`rounded` is PyTorch's with the weights rounded as Pumice rounds them."""

    option: str
    tokens: int
    exact: float
    rounded: float
    pumice: float

    @property
    def drift(self) -> float:
        """From the fp32 model for 8 bits, and from the rounded one for 4."""
        return self.pumice / (self.exact if self.option == "int8" else self.rounded) - 1


class Decoder:
    """A model that reads Python's language reference, in windows that each start afresh."""

    def __init__(self, name: str, tokens: int, folder: Path) -> None:
        import torch
        import transformers

        import architectures

        class Logits(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.decoder = transformers.AutoModelForCausalLM.from_pretrained(
                    name, dtype=torch.float32, attn_implementation="eager"
                )

            def forward(self, ids: torch.Tensor) -> Any:
                mask = torch.full((1, 1, WINDOW, WINDOW), torch.finfo(torch.float32).min).triu(1)
                return self.decoder(ids, attention_mask=mask, use_cache=False).logits

        count = math.ceil(tokens / (WINDOW - 1))
        words = " ".join(text for _, text in sorted(pydoc_data.topics.topics.items())).split()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        ids = tokenizer(" ".join(words[: count * WINDOW]), verbose=False)["input_ids"]
        self.windows = np.array(ids[: count * WINDOW], np.int64).reshape(count, 1, WINDOW)
        self.tokens = count * (WINDOW - 1)
        self.network, self.path = Logits().eval(), folder / "decoder.onnx"
        architectures.export(self.network, {"ids": self.windows[0]}, self.path)

    def perplexity(self, predict: Callable[[Any], Any]) -> float:
        import torch

        losses = []
        with torch.no_grad():
            for window in torch.from_numpy(self.windows):
                logits = torch.as_tensor(predict(window))[0, :-1]
                losses.append(torch.nn.functional.cross_entropy(logits, window[0, 1:]).item())
                print(".", end="", file=sys.stderr, flush=True)
        return math.exp(np.mean(losses))

    def in_pytorch(self, how: pumice.Quantize) -> float:
        twin = copy.deepcopy(self.network)
        for weight in twin.parameters():
            if weight.ndim == 2:
                weight.data = weight.new_tensor(round_to_nearest(weight.data.numpy(), how))
        return self.perplexity(twin)

    def on_device(self, device: pumice.Device, target: str, how: pumice.Quantize) -> float:
        model = device.load(pumice.compile(self.path, target, precision="fp16", quantize=how))
        return self.perplexity(lambda window: model.run({"ids": window.numpy()})["output"])


def measure_perplexity(
    decoder: Decoder, widths: Sequence[int], device: pumice.Device
) -> Iterator[Perplexity]:
    exact = decoder.perplexity(decoder.network)
    for how in map(pumice.Quantize, widths):
        figures = decoder.in_pytorch(how), decoder.on_device(device, "vulkan", how)
        yield Perplexity(f"int{how.bits}", decoder.tokens, exact, *figures)


def quantize_with_onnx_runtime(network: Network, form: str, path: Path) -> None:
    """With its tools' defaults, but a scale for each channel where that works.

    QDQ needs operator set 13 for that. For QOperator, ONNX Runtime 1.24 fails at ResNet-50's
    channels with tiny weights.
    """

    class Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
        def __init__(self) -> None:
            self.feeds = map(network.feeds, _CALIBRATION_SEEDS)

        def get_next(self) -> oracle.Arrays | None:
            return next(self.feeds, None)

    model = oracle.fold_constants(network.onnx_file())
    onnx.save(model, path)
    options: dict[str, Any] = {}
    if form == "qdq":
        options["per_channel"] = any(o.version >= 13 for o in model.opset_import if not o.domain)
    else:
        options["quant_format"] = quantization.QuantFormat.QOperator
        options["activation_type"] = quantization.QuantType.QUInt8
    if "attention_mask" in network.shapes:
        # The masked scores span all floats. In 8 bits, nothing would be left of the model.
        options["op_types_to_quantize"] = ["MatMul", "Gather"]
        options["extra_options"] = {"MatMulConstBOnly": True}
    logging.disable(logging.WARNING)
    try:
        if form == "dynamic":
            quantization.quantize_dynamic(path, path, per_channel=True)
        else:
            quantization.quantize_static(path, path, Calibration(), **options)
    finally:
        logging.disable(logging.NOTSET)


@dataclass(frozen=True)
class Distance:
    """The relative L2 errors against the fp32 model, and the sizes of the weights."""

    target: str
    precision: str
    onnx_runtime: float
    pumice: float
    file_bytes: int
    device_bytes: int

    @property
    def is_met(self) -> bool:
        is_close = self.pumice <= MAX_RATIO * self.onnx_runtime
        return is_close and self.device_bytes <= MAX_GROWTH * self.file_bytes


def measure_distances(
    network: Network, form: str, device: pumice.Device, variants: Sequence[tuple[str, Any]]
) -> Iterator[Distance]:
    """For each pair of a target and a precision."""

    def outputs(run: Callable[[oracle.Arrays], oracle.Arrays]) -> NDArray[Any]:
        results = (run(network.feeds(seed)).values() for seed in _TEST_SEEDS)
        return np.concatenate([array.ravel() for arrays in results for array in arrays])

    exact = outputs(lambda feeds: oracle.reference(network.onnx_file(), feeds))
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "quantized.onnx")
        quantize_with_onnx_runtime(network, form, path)
        theirs = oracle.relative_error(outputs(lambda feeds: oracle.reference(path, feeds)), exact)
        for target, precision in variants:
            module = pumice.compile(path, target, precision=precision, shapes=network.shapes)
            ours = oracle.relative_error(outputs(device.load(module).run), exact)
            yield Distance(
                target, precision, theirs, ours, path.stat().st_size, weight_bytes(module)
            )


def report_perplexity(device: pumice.Device, decoder: Decoder, widths: Sequence[int]) -> bool:
    print("| `quantize=` | Tokens | PyTorch, fp32 | PyTorch, rounded | Pumice, fp16 | Drift |")
    print("|---|---|---|---|---|---|")
    drifts = []
    for row in measure_perplexity(decoder, widths, device):
        figures = f"{row.exact:.3f} | {row.rounded:.3f} | {row.pumice:.3f} | {row.drift:+.2%}"
        print(f"| {row.option} | {row.tokens:,} | {figures} |", flush=True)
        drifts.append(abs(row.drift))
    return all(drift <= MAX_DRIFT for drift in drifts)


def report_activations(device: pumice.Device, decoder: Decoder, widths: Sequence[int]) -> bool:
    print("| Bits | Tokens | PyTorch, float activations | Pumice, int8 activations | Drift |")
    print("|---|---|---|---|---|")
    drifts = []
    for how in (pumice.Quantize(bits, activations="int8") for bits in widths):
        theirs, ours = decoder.in_pytorch(how), decoder.on_device(device, WITH_DOTS, how)
        figures = f"{theirs:.3f} | {ours:.3f} | {ours / theirs - 1:+.2%}"
        print(f"| {how.bits} | {decoder.tokens:,} | {figures} |", flush=True)
        drifts.append(abs(ours / theirs - 1))
    return all(drift <= MAX_DRIFT for drift in drifts)


def report_networks(device: pumice.Device, names: Sequence[str]) -> bool:
    print("| Model | Form | Target | ONNX Runtime | Pumice | Ratio | File, MB | On device, MB |")
    print("|---|---|---|---|---|---|---|---|")
    rows = []
    for name in names:
        for form in FORMS[name]:
            variants = [("vulkan", "fp16"), ("native", "fp32")]
            for row in measure_distances(PRETRAINED[name], form, device, variants):
                print(
                    f"| {name} | {form} | {row.target}, {row.precision} | {row.onnx_runtime:.2%} "
                    f"| {row.pumice:.2%} | {row.pumice / row.onnx_runtime:.2f} "
                    f"| {row.file_bytes / 1e6:.1f} | {row.device_bytes / 1e6:.1f} |",
                    flush=True,
                )
                rows.append(row)
    return all(row.is_met for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["perplexity", "activations", "networks"])
    parser.add_argument("--model", default=LANGUAGE_MODEL, help="a decoder of Linear layers")
    parser.add_argument("--tokens", type=int, default=8000, help="how many to predict, at least")
    parser.add_argument("--bits", type=int, nargs="+", choices=[8, 4], default=[8, 4])
    parser.add_argument("--networks", nargs="+", choices=FORMS, default=list(FORMS))
    arguments = parser.parse_args()
    device = pumice.device("vulkan")
    print(f"On {device.name}:\n")
    if arguments.what == "networks":
        is_met = report_networks(device, arguments.networks)
    else:
        report = report_perplexity if arguments.what == "perplexity" else report_activations
        with tempfile.TemporaryDirectory() as folder:
            decoder = Decoder(arguments.model, arguments.tokens, Path(folder))
            is_met = report(device, decoder, arguments.bits)
    sys.exit(0 if is_met else "error: a figure is beyond its limit")


if __name__ == "__main__":
    main()
