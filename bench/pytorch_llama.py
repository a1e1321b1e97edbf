"""PyTorch's rates for a Llama of the same sizes: fp16, merged products, and a static cache."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional as f

from random_llama import Sizes


class Llama:
    """Its token and its position live on the device, so that a CUDA graph can replay a step."""

    def __init__(self, sizes: Sizes, context: int, device: str) -> None:
        def weight(outputs: int, inputs: int) -> Tensor:
            return torch.randn(outputs, inputs, dtype=torch.float16, device=device) * inputs**-0.5

        s = self.sizes = sizes
        packed = s.width + 2 * s.kv_heads * s.head
        shapes = [(packed, s.width), (s.width,) * 2, (2 * s.hidden, s.width), (s.width, s.hidden)]
        self.layers = [[weight(*shape) for shape in shapes] for _ in range(s.layers)]
        self.table = weight(s.words, s.width)
        self.gain = self.table.new_ones(s.width)
        self.cache = self.table.new_zeros(s.layers, 2, *s.cache_shape(context))
        self.places = torch.arange(context, device=device)
        rates = 500000.0 ** (-torch.arange(0, s.head, 2, device=device) / s.head)
        angles = self.places[:, None] * torch.cat([-rates, rates])
        self.cos, self.sin = angles.cos().half(), angles.sin().half()
        self.prompt = torch.randint(s.words, (1, s.prompt), device=device)
        self.token, self.position = self.places.new_zeros(1, 1), self.places.new_zeros(1)

    def read_prompt(self) -> None:
        self.run(self.prompt, self.places[: self.sizes.prompt])

    def step(self) -> None:
        self.run(self.token, self.position)

    def run(self, ids: Tensor, places: Tensor) -> None:
        s, x = self.sizes, f.embedding(ids, self.table)
        cos, sin = self.cos[places], self.sin[places]
        mask = torch.where(self.places <= places[-1:, None], 0.0, -torch.inf).half()
        for (qkv, out, gate_up, down), cache in zip(self.layers, self.cache, strict=True):
            heads = f.linear(self.norm(x), qkv).unflatten(2, (-1, s.head)).transpose(1, 2)
            turning, v = heads.split([s.heads + s.kv_heads, s.kv_heads], 1)
            turned = torch.addcmul(turning * cos, turning.roll(s.head // 2, 3), sin)
            q, k = turned.split([s.heads, s.kv_heads], 1)
            keys, values = cache[0].index_copy_(2, places, k), cache[1].index_copy_(2, places, v)
            if len(places) == 1:
                # The heads that share their keys are the rows of one query.
                rows = q.reshape(1, s.kv_heads, -1, s.head)
                seen = f.scaled_dot_product_attention(rows, keys, values, mask)
            else:
                seen = f.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
                seen = seen.transpose(1, 2)
            x = x + f.linear(seen.reshape(x.shape), out)
            gate, up = f.linear(self.norm(x), gate_up).chunk(2, 2)
            x = x + f.linear(f.silu(gate) * up, down)
        self.token.copy_(f.linear(self.norm(x[:, -1:]), self.table).argmax(2))
        self.position.copy_(places[-1:] + 1)

    def norm(self, x: Tensor) -> Tensor:
        return f.rms_norm(x, self.gain.shape, self.gain, eps=1e-5)


@torch.no_grad()
def measure(sizes: Sizes, steps: int, rounds: int) -> dict[str, dict[str, float]]:
    """Tokens per second, by way of running. The host reads each token."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    llama = Llama(sizes, sizes.prompt + steps, device)

    def rates(read_prompt: Callable[[], None], step: Callable[[], None]) -> dict[str, float]:
        def seconds(run: Callable[[], None], count: int) -> float:
            start = time.perf_counter()
            for _ in range(count):
                run()
                llama.token.item()
            return time.perf_counter() - start

        times = [(seconds(read_prompt, 1), seconds(step, steps)) for _ in range(1 + rounds)]
        reading, stepping = map(statistics.median, zip(*times[1:], strict=True))
        return {"decode": steps / stepping, "prompt": sizes.prompt / reading}

    results = {f"PyTorch fp16, {device.upper()} eager": rates(llama.read_prompt, llama.step)}
    if device == "cuda":
        reading, stepping = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        with torch.cuda.graph(reading):
            llama.read_prompt()
        with torch.cuda.graph(stepping):
            llama.step()
        results["PyTorch fp16, CUDA graph"] = rates(reading.replay, stepping.replay)
    return results
