"""Small modules that the tests of PyTorch's three ways in share."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn


class Call(nn.Module):
    """A function as a module. Its inputs are named x_0, x_1 and so on."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *x: Tensor) -> Any:
        return self.function(*x)


class Gate(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(6, 6)
        self.register_buffer("offset", torch.randn(6))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.linear(x).sigmoid() + self.offset


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 6, 3), nn.BatchNorm2d(6), nn.GELU(), nn.Dropout())
        self.stem[1].running_mean.normal_()
        self.words = nn.Embedding(11, 6)
        self.gate = Gate()

    def forward(self, image: Tensor, ids: Tensor, scale: float = 1.0) -> dict[str, Tensor]:
        pixels = self.stem(image).flatten(2)
        scores = (self.gate(self.words(ids)) @ pixels * scale).softmax(-1)
        return {"scores": scores, "mean": pixels.mean(-1) / ids.shape[1]}


def sample(batch: int = 1, length: int = 5) -> dict[str, Tensor]:
    return {"image": torch.randn(batch, 3, 7, 5), "ids": torch.randint(11, (batch, length))}


def arrays(tensors: dict[str, Tensor]) -> dict[str, Any]:
    return {name: tensor.numpy(force=True) for name, tensor in tensors.items()}
