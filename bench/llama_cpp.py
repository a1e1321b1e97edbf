"""llama.cpp's rates for a Llama of the same sizes, with random Q4_0 weights and FlashAttention."""

import json
import math
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path

import gguf
import numpy as np

from random_llama import DEVIATION, GROUP, Sizes

# A float16 scale, and the codes of one group.
_BLOCK_BYTES = 2 + GROUP // 2


def write(path: Path, sizes: Sizes) -> None:
    """The embedding is also the last product's weight, as in `random_llama`."""
    s, writer = sizes, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(s.layers)
    writer.add_context_length(s.context)
    writer.add_embedding_length(s.width)
    writer.add_feed_forward_length(s.hidden)
    writer.add_head_count(s.heads)
    writer.add_head_count_kv(s.kv_heads)
    writer.add_rope_dimension_count(s.head)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(s.words)
    writer.add_tokenizer_model("none")

    def matrix(inputs: int, outputs: int) -> np.ndarray:
        random = np.random.default_rng(0)
        shape = outputs, inputs // GROUP, _BLOCK_BYTES
        blocks = np.frombuffer(random.bytes(math.prod(shape)), np.uint8).reshape(shape).copy()
        scales = random.uniform(-1.7, 1.7, (*shape[:2], 1)) / (DEVIATION * math.sqrt(inputs))
        blocks[..., :2] = scales.astype(np.float16).view(np.uint8)
        return blocks.reshape(outputs, -1)

    square, narrow = matrix(s.width, s.width), matrix(s.width, s.kv_heads * s.head)
    wide, gain = matrix(s.width, s.hidden), np.ones(s.width, np.float32)
    layer = {"attn_norm": gain, "attn_q": square, "attn_k": narrow, "attn_v": narrow}
    layer |= {"attn_output": square, "ffn_norm": gain, "ffn_gate": wide, "ffn_up": wide}
    layer |= {"ffn_down": matrix(s.hidden, s.width)}
    tensors = {"token_embd": matrix(s.width, s.words), "output_norm": gain}
    tensors |= {f"blk.{n}.{name}": x for n in range(s.layers) for name, x in layer.items()}
    for name, x in tensors.items():
        kind = None if x is gain else gguf.GGMLQuantizationType.Q4_0
        writer.add_tensor(f"{name}.weight", x, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def measure(
    path: Path, sizes: Sizes, depths: Sequence[int], steps: int, rounds: int
) -> tuple[str, dict[int, dict[str, float]]]:
    """The device that it ran on, and the tokens a second at each depth."""
    options = {"-m": path, "-fa": 1, "-p": sizes.prompt, "-n": steps, "-r": rounds, "-o": "json"}
    options["-d"] = ",".join(map(str, depths))
    tests = json.loads(
        subprocess.check_output(
            ["llama-bench", *(str(x) for pair in options.items() for x in pair)]
        )
    )
    rates: dict[int, dict[str, float]] = {depth: {} for depth in depths}
    for test in tests:
        run = "prompt" if test["n_prompt"] else "decode"
        rates[test["n_depth"]][run] = statistics.median(test["samples_ts"])
    return tests[0]["gpu_info"] or "the CPU", rates
