"""Streams text from a language model on Hugging Face, on this machine's GPU or a remote one.

python generate.py HuggingFaceTB/SmolLM2-135M-Instruct "Why does pumice float?" --quantize int8
"""

import argparse
import hashlib
import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import transformers
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import pumice

# The most tokens in one run. It bounds the memory of activations, and the length of a dispatch.
CHUNK = 128


def main() -> None:
    arguments = parse_arguments()
    tokenizer, prompt = read_prompt(arguments.model, arguments.prompt)
    config = transformers.AutoConfig.from_pretrained(arguments.model)
    context = min(arguments.context, getattr(config, "max_position_embeddings", arguments.context))
    if len(prompt) > context:
        raise pumice.BadInputError(
            f"the prompt's {len(prompt)} tokens are more than the context of {context}\n"
            "  shorten it, or raise --context"
        )
    device = pumice.device(arguments.device)
    model = device.load(find_module(arguments, arguments.target or device.target))

    stops = {token for token, kind in tokenizer.get_added_tokens_decoder().items() if kind.special}
    text, times = DecodeStream(skip_special_tokens=True), [time.perf_counter()]
    answer = generate(model, prompt, context, arguments.temperature)
    for token in islice(answer, arguments.tokens):
        times.append(time.perf_counter())
        if token in stops:
            break
        print(text.step(tokenizer, token) or "", end="", flush=True)
    print()

    start, first, *later = times
    report(f"{device.name}\nPrompt: {len(prompt)} tokens, {len(prompt) / (first - start):.1f}/s")
    if later:
        report(f"Answer: {len(later) + 1} tokens, {len(later) / (later[-1] - first):.1f}/s")


def generate(
    model: pumice.Model, tokens: list[int], context: int, temperature: float = 1
) -> Iterator[int]:
    """Yields tokens until the context is full. The model's KV cache holds all earlier ones."""
    random = np.random.default_rng()
    for _ in range(len(tokens), context + 1):
        for start in range(0, len(tokens), CHUNK):
            best = model.run({"input_ids": np.array([tokens[start : start + CHUNK]])})
        # The Gumbel-max trick: after adding this noise, the argmax is a sample from the softmax.
        noise = random.gumbel(scale=temperature, size=len(best["tokens"]))
        tokens = [int(best["tokens"][np.argmax(best.get("logits", 0) + noise)])]
        yield tokens[0]


def read_prompt(name: str, text: str) -> tuple[Tokenizer, list[int]]:
    """Tokenizes the text, as a user's message if the model has a chat template."""
    if not text.strip():
        raise pumice.BadInputError("the prompt is empty\n  give some text to continue")
    wrapper = transformers.AutoTokenizer.from_pretrained(name)
    if wrapper.chat_template:
        chat = [{"role": "user", "content": text}]
        text = wrapper.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)
    tokenizer = wrapper.backend_tokenizer
    return tokenizer, tokenizer.encode(text, add_special_tokens=not wrapper.chat_template).ids


def find_module(arguments: argparse.Namespace, target: str | pumice.Target) -> pumice.Module:
    """Compiles the model, or loads it from a cache keyed by revisions, target and options."""
    options = {name: getattr(arguments, name) for name in ("context", "precision", "quantize")}
    config = Path(transformers.utils.cached_file(arguments.model, "config.json")).absolute()
    package = Path(pumice.__file__).parent
    compiler = sorted(file for file in package.rglob("*") if file.suffix in (".py", ".so"))
    sources = [config, Path(__file__).with_name("decoder.py"), *compiler]
    key = [(source, source.stat().st_mtime_ns) for source in sources]
    key += [options, arguments.top_k, CHUNK]
    key += [target if isinstance(target, str) else target.to_json()]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pumice", "decoders")
    path = folder / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.pumice"
    if not path.exists():
        from decoder import best, compile_decoder

        report(f"Compiling {arguments.model} to {path}")
        head = best(arguments.top_k)
        folder.mkdir(parents=True, exist_ok=True)
        compile_decoder(arguments.model, target, head, chunk=CHUNK, **options).save(path)
    return pumice.load(path)


def parse_arguments() -> argparse.Namespace:
    def count(text: str) -> int:
        if int(text) < 1:
            raise ValueError
        return int(text)

    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("model", help="a name on Hugging Face, or a folder")
    add("prompt", nargs="?", default="Once upon a time")
    add("--device", default="vulkan", help="such as adb or rpc://HOST:PORT (default: vulkan)")
    add("--target", help="such as adreno-750 (default: all that the device offers)")
    add("--precision", choices=["fp16", "fp32"], default="fp16")
    add("--quantize", choices=["int8", "int4"])
    add("--tokens", type=count, default=128, help="the most to generate (default: 128)")
    add("--context", type=count, default=1024, help="the most to remember (default: 1024)")
    add("--top-k", type=count, default=1, help="sample from so many tokens (default: 1, greedy)")
    add("--temperature", type=lambda text: abs(float(text)), default=0.8, help="(default: 0.8)")
    return parser.parse_args()


def report(line: str) -> None:
    print(line, file=sys.stderr)


if __name__ == "__main__":
    try:
        main()
    except (pumice.Error, OSError) as error:
        sys.exit(f"error: {error}")
