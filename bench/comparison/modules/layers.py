"""Single layers, of the kinds that are easily left off a compiler's fast paths."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .recipes import Call, Recipe, noise, randomize

# A query sees this many keys on either side.
_WINDOW = 128


def _single(layer: nn.Module, *shape: int) -> Recipe:
    return Recipe(randomize(layer), noise(shape), is_traced=False)


def lstm() -> Recipe:
    net = nn.LSTM(256, 256, num_layers=2, bidirectional=True)
    return Recipe(Call(net, lambda net, x: net(x)[0]), noise((200, 1, 256)))


def gru() -> Recipe:
    return Recipe(Call(nn.GRU(128, 128), lambda net, x: net(x)[0]), noise((300, 1, 128)))


def grouped_conv1d() -> Recipe:
    return _single(nn.Conv1d(768, 768, 128, padding=64, groups=16), 1, 768, 249)


def grouped_conv2d() -> Recipe:
    return _single(nn.Conv2d(256, 256, 3, padding=1, groups=8), 1, 256, 56, 56)


def transposed_conv() -> Recipe:
    return _single(nn.ConvTranspose2d(256, 128, 4, stride=2, padding=1), 1, 256, 64, 64)


def dilated_conv() -> Recipe:
    return _single(nn.Conv2d(512, 256, 3, padding=12, dilation=12), 1, 512, 65, 65)


def conv3d() -> Recipe:
    return _single(nn.Conv3d(64, 64, 3, padding=1), 1, 64, 16, 56, 56)


def narrow_conv() -> Recipe:
    return _single(nn.Conv2d(64, 3, 9, padding=4), 1, 64, 512, 512)


def large_product() -> Recipe:
    return _single(nn.Linear(4096, 4096, bias=False), 4096, 4096)


def between_convolutions(channels: int, side: int, kind: str = "") -> Recipe:
    """The convolutions are light, so that the time without the norm can be subtracted."""
    middle = []
    if kind == "Group":
        middle = [nn.GroupNorm(32, channels), nn.SiLU()]
    elif kind == "Instance":
        middle = [nn.InstanceNorm2d(channels, affine=True), nn.ReLU()]
    for parameter in nn.Sequential(*middle).parameters():
        parameter.uniform_(0.5, 1.5)
    net = nn.Sequential(nn.Conv2d(16, channels, 1), *middle, nn.Conv2d(channels, 16, 1))
    return _single(net, 1, 16, side, side)


class _Attention(nn.Module):
    def __init__(self, tokens: int, mask: str) -> None:
        super().__init__()
        at = torch.arange(tokens)
        self.is_causal = mask == "causal"
        window = (at[:, None] - at).abs() <= _WINDOW if mask == "window" else None
        self.register_buffer("mask", window)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, self.mask, is_causal=self.is_causal)


def attention(heads: int, tokens: int, width: int, mask: str) -> Recipe:
    sample = noise(*[(1, heads, tokens, width)] * 3)
    return Recipe(_Attention(tokens, mask), sample, is_traced=False)


class _Product(nn.Module):
    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b


def deep_product() -> Recipe:
    return Recipe(_Product(), noise((64, 65536), (65536, 64)), is_traced=False)


class _Assign(nn.Module):
    def forward(self, x: Tensor, values: Tensor, columns: Tensor | None = None) -> Tensor:
        x = x.clone()
        x[:, slice(1000, 1100) if columns is None else columns] = values
        return x


def assign_slice() -> Recipe:
    return Recipe(_Assign(), noise((1024, 4096), (1024, 100)), is_traced=False)


def assign_columns() -> Recipe:
    values = noise((1024, 4096), (1024, 100))
    return Recipe(_Assign(), lambda: [*values(), torch.randperm(4096)[:100]], is_traced=False)


class _ScatterAdd(nn.Module):
    def forward(self, x: Tensor, values: Tensor, rows: Tensor) -> Tensor:
        return x.index_add(0, rows, values)


def scatter_add() -> Recipe:
    values = noise((10_000, 64), (100_000, 64))
    return Recipe(
        _ScatterAdd(), lambda: [*values(), torch.randint(10_000, (100_000,))], is_traced=False
    )


class _Stft(nn.Module):
    """That of Whisper. It computes in fp32, because cuFFT has fp16 only for powers of two."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(400))

    def forward(self, x: Tensor) -> Tensor:
        spectrum = torch.stft(x.float(), 400, 160, window=self.window.float(), return_complex=True)
        return torch.view_as_real(spectrum).to(x.dtype)


def stft() -> Recipe:
    return Recipe(_Stft(), noise((1, 30 * 16_000)), is_traced=False)
