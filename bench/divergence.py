"""Measures how far a language model's 4-bit weights move its predictions, and what they weigh.

PyTorch runs the rounded weights on Python's language reference, for the KL divergence from the
fp32 model. The module from `compile_language_model` must then agree with that on a prompt and a
token, which the exit status tells.
"""

import argparse
import copy
import itertools
import pydoc_data.topics
import sys
import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers

import oracle
import pumice

WINDOW = 256
PROMPT = 8
METHODS = "nearest", "search", "nonuniform"


def round_rows(rows: torch.Tensor, how: pumice.Quantize) -> torch.Tensor:
    """Reads the rows back from an embedding table that Pumice has quantized."""
    count, length = rows.shape
    model = onnx.parser.parse_model(f"""<ir_version: 9, opset_import: ["": 18]>
        main(int64[{count}] ids) => (float[{count}, {length}] y) {{ y = Gather(rows, ids) }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(rows.numpy(), "rows"))
    table = pumice.device("llvm").load(pumice.compile(model, "llvm", quantize=how))
    return torch.from_numpy(table.run({"ids": np.arange(count)})["y"])


def rounded(network: Any, how: pumice.Quantize) -> Any:
    """A copy with 8 bits in its output layer, and 4 in its other matrices."""
    twin, alike = copy.deepcopy(network), defaultdict(list)
    for weight in twin.parameters():
        if weight.ndim == 2:
            bits = 8 if weight is twin.get_output_embeddings().weight else 4
            alike[bits, weight.shape[1]].append(weight.data)
    for (bits, _), weights in alike.items():
        rows = round_rows(torch.cat(weights), replace(how, bits=bits))
        for weight, own in zip(weights, rows.split([len(w) for w in weights]), strict=True):
            weight.copy_(own)
    return twin


def read_windows(name: str, count: int) -> torch.Tensor:
    words = " ".join(text for _, text in sorted(pydoc_data.topics.topics.items())).split()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    ids = tokenizer(" ".join(words[: count * WINDOW]), verbose=False)["input_ids"]
    return torch.tensor(ids[: count * WINDOW]).reshape(count, 1, WINDOW)


def predict(network: Any, windows: torch.Tensor) -> torch.Tensor:
    """The logarithms of the probabilities after each token but a window's last."""
    return torch.cat([network(window).logits[0, :-1].log_softmax(-1) for window in windows])


def check(module: pumice.Module, twin: Any, ids: torch.Tensor) -> float:
    model, wanted = pumice.LanguageModel(pumice.device().load(module)), twin(ids).logits[0]
    return max(
        oracle.relative_error(model.logits(ids[0, start:end].tolist()), wanted[end - 1].numpy())
        for start, end in [(0, PROMPT), (PROMPT, PROMPT + 1)]
    )


def measure_bytes(module: pumice.Module) -> int:
    with tempfile.TemporaryDirectory() as folder:
        module.save(path := Path(folder, "model.pumice"))
        return path.stat().st_size


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a decoder of Linear layers")
    add("--windows", type=int, default=8, help=f"each has {WINDOW} tokens")
    add("--methods", nargs="*", choices=METHODS, default=METHODS)
    add("--group-sizes", nargs="+", type=int, default=[32, 64], metavar="N")
    add("--gguf", nargs="+", type=Path, default=[], metavar="FILE", help="files of the same model")
    arguments = parser.parse_args()
    load = transformers.AutoModelForCausalLM.from_pretrained
    network = load(arguments.model, dtype=torch.float32)
    windows = read_windows(arguments.model, arguments.windows)
    exact, errors = predict(network, windows), []

    def report(label: str, twin: Any, source: Any, **options: Any) -> None:
        guess = predict(twin, windows)
        divergence = torch.nn.functional.kl_div(
            guess, exact, reduction="batchmean", log_target=True
        )
        module = pumice.compile_language_model(source, context=WINDOW, **options)
        errors.append(check(module, twin, windows[0, :, : PROMPT + 1]))
        figures = f"{divergence:.3f} | {measure_bytes(module) / 1e6:.1f} | {errors[-1]:.2%}"
        print(f"| {label} | {figures} |", flush=True)

    print("| Weights | KL divergence | Module, MB | Module's logits from PyTorch's |")
    print("|---|--:|--:|--:|")
    for method, size in itertools.product(arguments.methods, arguments.group_sizes):
        how = pumice.Quantize(4, size, method=method)
        report(
            f"`{method}`, groups of {size}", rounded(network, how), arguments.model, quantize=how
        )
    for path in arguments.gguf:
        twin = load(path.parent, gguf_file=path.name, dtype=torch.float32)
        report(f"{path.name}, {path.stat().st_size / 1e6:.1f} MB", twin, path)
    sys.exit(0 if max(errors, default=0) <= oracle.TOLERANCE["fp16"] else "error: a module is off")


if __name__ == "__main__":
    main()
