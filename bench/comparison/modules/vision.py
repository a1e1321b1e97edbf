"""Networks that classify, segment, restyle and detect."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .recipes import Call, Recipe, calibrate, images, randomize


def _vision(net: nn.Module, side: int, calibration_side: int = 128) -> Recipe:
    net = calibrate(randomize(net), images(3, calibration_side, calibration_side))
    return Recipe(net, lambda: [images(1, side, side)], channels_last=True)


def _torchvision(name: str, **options: object) -> nn.Module:
    import torchvision  # Each library takes seconds to import, so only its own cases do.

    return torchvision.models.get_model(name, **options)


def _timm(name: str, **options: object) -> nn.Module:
    import timm

    return timm.create_model(name, **options)


def densenet121() -> Recipe:
    return _vision(_torchvision("densenet121"), 224)


def resnext50() -> Recipe:
    return _vision(_torchvision("resnext50_32x4d"), 224)


def regnet_y() -> Recipe:
    return _vision(_torchvision("regnet_y_1_6gf"), 224)


def inception_v3() -> Recipe:
    return _vision(_torchvision("inception_v3", aux_logits=False, init_weights=False), 299, 171)


def shufflenet_v2() -> Recipe:
    return _vision(_torchvision("shufflenet_v2_x1_0"), 224)


def swin_t() -> Recipe:
    return _vision(_torchvision("swin_t"), 224)


def mobilevit_s() -> Recipe:
    return _vision(_timm("mobilevit_s"), 256)


def dinov2_s() -> Recipe:
    # By default each block is scaled by 1e-5, which would hide its faults.
    net = _timm("vit_small_patch14_dinov2", init_values=0.5)
    return _vision(Call(net, lambda net, x: net.forward_features(x)), 518)


def deeplab_v3() -> Recipe:
    net = _torchvision("deeplabv3_resnet50", weights_backbone=None)
    return _vision(Call(net, lambda net, x: net(x)["out"]), 320, 96)


def _unit(
    inputs: int, outputs: int, size: int, stride: int = 1, activation: type = nn.SiLU
) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), activation())


class _UNet(nn.Module):
    """One level of a U-Net, with all the levels below it."""

    def __init__(self, inputs: int, width: int, below: int) -> None:
        super().__init__()

        def twice(first: int) -> nn.Module:
            return nn.Sequential(*(_unit(n, width, 3, activation=nn.ReLU) for n in (first, width)))

        self.down = twice(inputs)
        self.inner = _UNet(width, 2 * width, below - 1) if below else None
        if below:
            self.up, self.merge = nn.ConvTranspose2d(2 * width, width, 2, 2), twice(2 * width)

    def forward(self, x: Tensor) -> Tensor:
        x = self.down(x)
        if self.inner is None:
            return x
        return self.merge(torch.cat([x, self.up(self.inner(functional.max_pool2d(x, 2)))], 1))


def unet() -> Recipe:
    return _vision(nn.Sequential(_UNet(3, 32, below=4), nn.Conv2d(32, 2, 1)), 256, 64)


def style_transfer() -> Recipe:
    """A feed-forward network with reflected padding and instance norms."""

    def convolve(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        return [nn.ReflectionPad2d(size // 2), nn.Conv2d(inputs, outputs, size, stride)]

    def unit(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
        norm = nn.InstanceNorm2d(outputs, affine=True)
        return [*convolve(inputs, outputs, size, stride), norm, nn.ReLU()]

    layers = unit(3, 32, 9) + unit(32, 64, 3, 2) + unit(64, 128, 3, 2)
    for _ in range(5):
        block = nn.Sequential(*unit(128, 128, 3), *unit(128, 128, 3)[:-1])
        layers.append(Call(block, lambda net, x: x + net(x)))
    for width in 128, 64:
        layers += [nn.Upsample(scale_factor=2), *unit(width, width // 2, 3)]
    net = randomize(nn.Sequential(*layers, *convolve(32, 3, 9)))
    return Recipe(net, lambda: [images(1, 256, 256)])


class _CrossStage(nn.Module):
    """Half of the channels pass through bottlenecks, and every step is concatenated."""

    def __init__(self, inputs: int, outputs: int, blocks: int) -> None:
        super().__init__()
        half = outputs // 2
        self.split, self.merge = _unit(inputs, outputs, 1), _unit((2 + blocks) * half, outputs, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(_unit(half, half, 3), _unit(half, half, 3)) for _ in range(blocks)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = list(self.split(x).chunk(2, 1))
        for block in self.blocks:
            parts.append(parts[-1] + block(parts[-1]))
        return self.merge(torch.cat(parts, 1))


class _Detector(nn.Module):
    """In the manner of the small YOLO models: a backbone, a pyramid of three levels, and heads."""

    def __init__(self) -> None:
        super().__init__()

        def stage(width: int, blocks: int) -> nn.Module:
            return nn.Sequential(_unit(width // 2, width, 3, 2), _CrossStage(width, width, blocks))

        self.fine = nn.Sequential(_unit(3, 16, 3, 2), stage(32, 1), stage(64, 2))
        self.middle, self.coarse = stage(128, 2), nn.Sequential(stage(256, 1), _unit(256, 128, 1))
        self.pooled = _unit(512, 256, 1)
        self.up = nn.ModuleList(_CrossStage(3 * width, width, 1) for width in (128, 64))
        self.shrink = nn.ModuleList(_unit(width, width, 3, 2) for width in (64, 128))
        self.down = nn.ModuleList(_CrossStage(3 * width // 2, width, 1) for width in (128, 256))
        self.heads = nn.ModuleList(
            nn.Sequential(_unit(width, 80, 3), _unit(80, 80, 3), nn.Conv2d(80, 84, 1))
            for width in (64, 128, 256)
        )

    def forward(self, x: Tensor) -> Tensor:
        def grow(coarser: Tensor, finer: Tensor) -> Tensor:
            return torch.cat([functional.interpolate(coarser, scale_factor=2), finer], 1)

        fine = self.fine(x)
        middle = self.middle(fine)
        pools = [self.coarse(middle)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, 1, 2))
        coarse = self.pooled(torch.cat(pools, 1))
        middle = self.up[0](grow(coarse, middle))
        levels = [self.up[1](grow(middle, fine))]
        for shrink, down, other in zip(self.shrink, self.down, (middle, coarse), strict=True):
            levels.append(down(torch.cat([shrink(levels[-1]), other], 1)))
        found = [head(level).flatten(2) for head, level in zip(self.heads, levels, strict=True)]
        boxes, scores = torch.cat(found, 2).split([4, 80], 1)
        return torch.cat([boxes, scores.sigmoid()], 1)


def csp_detector() -> Recipe:
    net = _Detector()
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.weight.fill_(0.5)  # At full gain, so many activations amplify rounding errors.
    return _vision(net, 640, 320)
