"""One denoising step of a U-Net and of a transformer, and the decoder of their latents."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from .recipes import Attention, Recipe, noise, randomize

_CONTEXT_WIDTH = 768


class _Timestep(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("rates", torch.exp(-math.log(10_000) * torch.arange(128) / 128))
        self.net = nn.Sequential(nn.Linear(256, width), nn.SiLU(), nn.Linear(width, width))

    def forward(self, time: Tensor) -> Tensor:
        angles = time[:, None] * self.rates
        return functional.silu(self.net(torch.cat([angles.cos(), angles.sin()], 1)))


def _normed_convolution(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, 1, 1))


def _upsample(width: int) -> nn.Module:
    return nn.Sequential(nn.Upsample(scale_factor=2), nn.Conv2d(width, width, 3, 1, 1))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, time_width: int = 0) -> None:
        super().__init__()
        self.first, self.second = (_normed_convolution(n, outputs) for n in (inputs, outputs))
        self.time = nn.Linear(time_width, outputs) if time_width else None
        self.skip = nn.Conv2d(inputs, outputs, 1) if inputs != outputs else nn.Identity()

    def forward(self, x: Tensor, time: Tensor | None = None) -> Tensor:
        y = self.first(x)
        if self.time is not None:
            y = y + self.time(time)[:, :, None, None]
        return self.skip(x) + self.second(y)


class _Transformer(nn.Module):
    """Attends among the pixels and then to the text, and ends in a gated feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.GroupNorm(32, width), nn.Conv2d(width, width, 1))
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(3))
        self.own, self.cross = Attention(width, 4), Attention(width, 4, _CONTEXT_WIDTH)
        self.widen, self.narrow = nn.Linear(width, 8 * width), nn.Linear(4 * width, width)
        self.leave = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor, context: Tensor) -> Tensor:
        y = self.enter(x).flatten(2).transpose(1, 2)
        y = y + self.own(self.norms[0](y))
        y = y + self.cross(self.norms[1](y), context)
        value, gate = self.widen(self.norms[2](y)).chunk(2, -1)
        y = y + self.narrow(value * functional.gelu(gate))
        return x + self.leave(y.transpose(1, 2).reshape(x.shape))


class _Level(nn.Module):
    """One level of the U-Net, with all the levels below it."""

    def __init__(self, inputs: int, widths: list[int], time_width: int) -> None:
        super().__init__()
        width, *below = widths
        self.down = _Residual(inputs, width, time_width)
        self.up = _Residual(width + (below[0] if below else 0), width, time_width)
        self.first, self.second = _Transformer(width), _Transformer(width)
        self.inner = _Level(width, below, time_width) if below else None
        if below:
            self.shrink, self.grow = nn.Conv2d(width, width, 3, 2, 1), _upsample(below[0])

    def forward(self, x: Tensor, time: Tensor, context: Tensor) -> Tensor:
        x = self.first(self.down(x, time), context)
        if self.inner is not None:
            x = torch.cat([self.grow(self.inner(self.shrink(x), time, context)), x], 1)
        return self.second(self.up(x, time), context)


class _UNet(nn.Module):
    """Stable Diffusion's blocks and widths of heads, at half its width."""

    def __init__(self) -> None:
        super().__init__()
        self.time, self.enter = _Timestep(640), nn.Conv2d(4, 160, 3, 1, 1)
        self.levels, self.leave = _Level(160, [160, 320, 640], 640), _normed_convolution(160, 4)

    def forward(self, x: Tensor, time: Tensor, context: Tensor) -> Tensor:
        return self.leave(self.levels(self.enter(x), self.time(time), context))


def diffusion_unet() -> Recipe:
    return Recipe(randomize(_UNet()), noise((1, 4, 64, 64), (1,), (1, 77, _CONTEXT_WIDTH)))


class _PixelAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.attend = nn.GroupNorm(32, width), Attention(width, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.attend(self.norm(x).flatten(2).transpose(1, 2))
        return x + y.transpose(1, 2).reshape(x.shape)


def vae_decoder() -> Recipe:
    """From latents of 32 x 32 to an image of 256 x 256."""
    layers = [nn.Conv2d(4, 512, 3, 1, 1), _Residual(512, 512), _PixelAttention(512)]
    for width in 512, 256, 128:
        layers += [_Residual(width, width // 2), _Residual(width // 2, width // 2)]
        layers.append(_upsample(width // 2))
    net = nn.Sequential(*layers, _Residual(64, 64), _normed_convolution(64, 3))
    return Recipe(randomize(net), noise((1, 4, 32, 32)))


class _ModulatedBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.modulate = nn.Linear(width, 6 * width)
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.parts = nn.ModuleList(
            [Attention(width, 6), nn.Sequential(widen, nn.GELU("tanh"), narrow)]
        )

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        factors = self.modulate(time)[:, None].chunk(6, -1)
        for part, (shift, scale, gate) in zip(self.parts, (factors[:3], factors[3:]), strict=True):
            x = x + gate * part(self.norm(x) * (1 + scale) + shift)
        return x


class _DiT(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.time, self.enter = _Timestep(width), nn.Conv2d(4, width, 2, 2)
        self.positions = nn.Parameter(torch.randn(1, 256, width))
        self.blocks = nn.ModuleList(_ModulatedBlock(width) for _ in range(12))
        self.leave = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 32))

    def forward(self, x: Tensor, time: Tensor) -> Tensor:
        x, time = self.enter(x).flatten(2).transpose(1, 2) + self.positions, self.time(time)
        for block in self.blocks:
            x = block(x, time)
        patches = self.leave(x).reshape(1, 16, 16, 2, 2, 8)
        return patches.permute(0, 5, 1, 3, 2, 4).reshape(1, 8, 32, 32)


def dit() -> Recipe:
    return Recipe(randomize(_DiT(384)), noise((1, 4, 32, 32), (1,)))
