"""Two speech encoders and a vocoder."""

from torch import Tensor, nn
from torch.nn import functional

from .recipes import Attention, Call, Recipe, noise, randomize


def wav2vec2() -> Recipe:
    """The base model, on five seconds."""
    import transformers

    net = randomize(transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config()))
    return Recipe(Call(net, lambda net, x: net(x).logits), noise((1, 80_000)))


class _ConformerBlock(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = (
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, 4 * width),
                nn.SiLU(),
                nn.Linear(4 * width, width),
            )
            for _ in range(2)
        )
        self.attend = nn.Sequential(nn.LayerNorm(width), Attention(width, 4))
        self.before, self.after = nn.LayerNorm(width), nn.LayerNorm(width)
        self.convolve = nn.Sequential(
            nn.Conv1d(width, 2 * width, 1),
            nn.GLU(1),
            nn.Conv1d(width, width, 31, padding=15, groups=width),
            nn.BatchNorm1d(width),
            nn.SiLU(),
            nn.Conv1d(width, width, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + 0.5 * self.first(x)
        x = x + self.attend(x)
        x = x + self.convolve(self.before(x).transpose(1, 2)).transpose(1, 2)
        return self.after(x + 0.5 * self.last(x))


def conformer() -> Recipe:
    """Twelve blocks of 256, on ten seconds in 80 bands."""
    stem = nn.Sequential(nn.Conv2d(1, 256, 3, 2), nn.ReLU(), nn.Conv2d(256, 256, 3, 2), nn.ReLU())
    net = nn.Sequential(
        Call(stem, lambda net, x: net(x).transpose(1, 2).flatten(2)),
        nn.Linear(256 * 19, 256),
        *(_ConformerBlock(256) for _ in range(12)),
        nn.Linear(256, 128),
    )
    return Recipe(randomize(net), noise((1, 1, 1000, 80)))


class _ReceptiveFields(nn.Module):
    """The mean of three stacks of dilated residual convolutions."""

    def __init__(self, width: int) -> None:
        super().__init__()

        def block(size: int, dilation: int) -> nn.Module:
            pair = nn.Sequential(
                nn.LeakyReLU(0.1),
                nn.Conv1d(width, width, size, padding=size // 2 * dilation, dilation=dilation),
                nn.LeakyReLU(0.1),
                nn.Conv1d(width, width, size, padding=size // 2),
            )
            return Call(pair, lambda net, x: x + net(x))

        self.stacks = nn.ModuleList(
            nn.Sequential(*(block(size, dilation) for dilation in (1, 3, 5))) for size in (3, 7, 11)
        )

    def forward(self, x: Tensor) -> Tensor:
        a, b, c = (stack(x) for stack in self.stacks)
        return functional.leaky_relu((a + b + c) / 3, 0.1)


def hifigan() -> Recipe:
    """The large generator, on 64 frames of 256 samples."""
    layers = [nn.Conv1d(80, 512, 7, padding=3), nn.LeakyReLU(0.1)]
    for width, stride in (256, 8), (128, 8), (64, 2), (32, 2):
        grow = nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)
        layers += [grow, _ReceptiveFields(width)]
    net = nn.Sequential(*layers, nn.Conv1d(32, 1, 7, padding=3), nn.Tanh())
    return Recipe(randomize(net), noise((1, 80, 64)))
