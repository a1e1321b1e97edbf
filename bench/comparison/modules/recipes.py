"""What the recipes share: their result, random inputs, and ways to keep random weights healthy."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

_CONVOLUTIONS = nn.Conv1d, nn.Conv2d, nn.Conv3d


@dataclass
class Recipe:
    module: nn.Module
    sample: Callable[[], list[Tensor]]
    """Draws new inputs on each call."""
    is_traced: bool = True
    """Whether Pumice gets a traced export, which is several times quicker, or else the module."""
    channels_last: bool = False
    """Whether PyTorch is faster in that format. Its group norm and instance norm are not."""


class Call(nn.Module):
    """A module of one input that calls `function(net, x)`."""

    def __init__(self, net: nn.Module, function: Callable[[nn.Module, Tensor], Tensor]) -> None:
        super().__init__()
        self.net, self.function = net, function

    def forward(self, x: Tensor) -> Tensor:
        return self.function(self.net, x)


def noise(*shapes: tuple[int, ...]) -> Callable[[], list[Tensor]]:
    return lambda: [torch.randn(shape) for shape in shapes]


def tokens(count: int, vocabulary: int) -> Callable[[], list[Tensor]]:
    return lambda: [torch.randint(vocabulary, (1, count))]


def images(batch: int, height: int, width: int) -> Tensor:
    """Coloured patches under noise. White noise alone would pool to the same features each time."""
    patches = functional.interpolate(torch.randn(batch, 3, 7, 7), (height, width))
    return 0.6 * (torch.randn(batch, 3, 1, 1) + patches + torch.randn_like(patches))


def randomize(net: nn.Module) -> nn.Module:
    """Gives each product a gain of 1. With the usual small weights, a signal fades away."""
    for layer in net.modules():
        if isinstance(layer, (nn.Linear, *_CONVOLUTIONS)):
            terms = layer.weight[0].numel()
        elif isinstance(layer, nn.ConvTranspose1d | nn.ConvTranspose2d):
            terms = layer.weight[:, 0].numel() / layer.stride[0] ** len(layer.stride)
        else:
            continue
        layer.weight.uniform_(-1, 1).mul_((3 / terms) ** 0.5)
        if layer.bias is not None:
            layer.bias.normal_(std=0.1)
    return net


def calibrate(net: nn.Module, batch: Tensor) -> nn.Module:
    """Has each batch norm take its statistics from one batch.

    A bias of 1 holds most activations in their linear range, so that fp16 is not chaotic. A floor
    under the variances keeps a small batch from amplifying a channel.
    """

    def measure(norm: nn.Module, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0].transpose(0, 1).flatten(1), 1)
        norm.running_var.copy_(variance.clamp(min=variance.mean() / 2))
        norm.running_mean.copy_(mean)
        norm.bias.fill_(1)

    norms = [each for each in net.modules() if isinstance(each, nn.BatchNorm1d | nn.BatchNorm2d)]
    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    if norms:
        net.eval()(batch)
    for hook in hooks:
        hook.remove()
    return net


def fold_batch_norms(net: nn.Module, inputs: list[Tensor]) -> None:
    """Folds each batch norm that directly follows a convolution, as seen in one run."""
    made: list[tuple[nn.Module, Tensor]] = []
    pairs = {}

    def note(layer: nn.Module, arguments: tuple[Tensor, ...], result: Tensor) -> None:
        if isinstance(layer, _CONVOLUTIONS):
            made[:] = [(layer, result)]
        elif made and made[0][1] is arguments[0]:
            pairs[layer] = made[0][0]

    kinds = *_CONVOLUTIONS, nn.BatchNorm1d, nn.BatchNorm2d
    hooks = [each.register_forward_hook(note) for each in net.modules() if isinstance(each, kinds)]
    if any(isinstance(each, kinds[-2:]) for each in net.modules()):
        net(*inputs)
    for hook in hooks:
        hook.remove()
    for name, norm in list(net.named_modules()):
        if convolution := pairs.get(norm):
            folded = nn.utils.fuse_conv_bn_eval(convolution, norm)
            convolution.weight, convolution.bias = folded.weight, folded.bias
            # The norms of timm include their activation.
            net.set_submodule(name, getattr(norm, "act", nn.Identity()))


class Attention(nn.Module):
    """Multi-head attention to the input itself, or to a context."""

    def __init__(self, width: int, heads: int, context_width: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.output = nn.Linear(width, width), nn.Linear(width, width)
        self.key, self.value = (nn.Linear(context_width or width, width) for _ in range(2))

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        context = x if context is None else context
        parts = self.query(x), self.key(context), self.value(context)
        heads = (each.reshape(1, each.shape[1], self.heads, -1).transpose(1, 2) for each in parts)
        mixed = functional.scaled_dot_product_attention(*heads)
        return self.output(mixed.transpose(1, 2).flatten(2))
