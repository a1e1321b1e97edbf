"""Networks around LSTMs and GRUs."""

from torch import nn

from .recipes import Call, Recipe, calibrate, images, noise, randomize, tokens


def _states(layer: nn.Module) -> nn.Module:
    return Call(layer, lambda net, x: net(x)[0])


def crnn() -> Recipe:
    """Reads a line of text of 32 x 256 pixels."""
    layers, inputs = [], 3
    for width, pool in (64, 2), (128, 2), (256, 1), (256, (2, 1)), (512, 1), (512, (4, 1)):
        layers += [nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU()]
        layers += [nn.MaxPool2d(pool)] * (pool != 1)
        inputs = width
    net = nn.Sequential(
        Call(nn.Sequential(*layers), lambda net, x: net(x).flatten(2).permute(2, 0, 1)),
        _states(nn.LSTM(512, 256, num_layers=2, bidirectional=True)),
        nn.Linear(512, 96),
    )
    net = calibrate(randomize(net), images(2, 32, 128))
    return Recipe(net, lambda: [images(1, 32, 256)], channels_last=True)


def lstm_language_model() -> Recipe:
    layers = nn.LSTM(650, 650, num_layers=2, batch_first=True)
    net = nn.Sequential(nn.Embedding(10_000, 650), _states(layers), nn.Linear(650, 10_000))
    return Recipe(randomize(net), tokens(70, 10_000))


def gru_denoiser() -> Recipe:
    """Gives a gain for each of 257 bins of 200 frames."""
    net = nn.Sequential(
        nn.Linear(257, 400),
        nn.ReLU(),
        _states(nn.GRU(400, 400, num_layers=2, batch_first=True)),
        nn.Linear(400, 600),
        nn.ReLU(),
        nn.Linear(600, 257),
        nn.Sigmoid(),
    )
    return Recipe(Call(randomize(net), lambda net, x: x * net(x)), noise((1, 200, 257)))
