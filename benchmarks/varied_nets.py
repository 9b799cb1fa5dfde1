"""Networks of many kinds and sizes, so that no shape is left on a slow path."""

import importlib
from itertools import pairwise

from nets import Net


def unit(nn, inputs, outputs, kernel=3, activation="ReLU", **options):
    """A convolution that keeps the size, a batch norm and an activation."""
    options = {"padding": kernel // 2 * options.get("dilation", 1), "bias": False} | options
    convolution = nn.Conv2d(inputs, outputs, kernel, **options)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), getattr(nn, activation)())


def head(nn, channels):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def joined(nn, how, *branches):
    """The sum, the product or the concatenation of what the branches make of one input."""
    torch = importlib.import_module(nn.__name__.split(".")[0])

    class Joined(nn.ModuleList):
        def forward(self, x):
            results = [branch(x) for branch in self]
            if how == "cat":
                return torch.cat(results, 1)
            return results[0] + results[1] if how == "+" else results[0] * results[1]

    return Joined(branches)


def residual(nn, *layers):
    return joined(nn, "+", nn.Identity(), nn.Sequential(*layers))


def pooled(nn, channels, kernel, features, activation="ReLU", pool="MaxPool2d"):
    """The classic stack, with no padding and no norm."""
    layers = []
    for inputs, outputs in pairwise(channels):
        layers += [nn.Conv2d(inputs, outputs, kernel), getattr(nn, activation)()]
        layers += [getattr(nn, pool)(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(features, 10))


def strided(nn, channels, kernel, activation="ReLU"):
    units = [unit(nn, *pair, kernel, activation, stride=2) for pair in pairwise(channels)]
    return nn.Sequential(*units, head(nn, channels[-1]))


def dilated(nn):
    units = [unit(nn, 24, 24, dilation=gap) for gap in (1, 2, 4, 8)]
    return nn.Sequential(unit(nn, 3, 24), *units, head(nn, 24))


def grouped(nn, groups):
    def block():
        return residual(
            nn, unit(nn, 96, 96, 1), unit(nn, 96, 96, groups=groups), unit(nn, 96, 96, 1)
        )

    return nn.Sequential(unit(nn, 3, 96, stride=2), block(), block(), head(nn, 96))


def inverted(nn):
    def block(channels, kernel):
        wide = 6 * channels
        squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(wide, 9, 1), nn.SiLU(), nn.Conv2d(9, wide, 1)]
        return residual(
            nn,
            unit(nn, channels, wide, 1, "SiLU"),
            unit(nn, wide, wide, kernel, "SiLU", groups=wide),
            joined(nn, "*", nn.Identity(), nn.Sequential(*squeeze, nn.Sigmoid())),
            unit(nn, wide, channels, 1, "Identity"),
        )

    stem, down = unit(nn, 3, 20, stride=2), unit(nn, 20, 36, stride=2)
    return nn.Sequential(stem, block(20, 3), down, block(36, 5), head(nn, 36))


def mixer(nn):
    def block():
        spatial = residual(nn, unit(nn, 72, 72, 9, "GELU", groups=72))
        return nn.Sequential(spatial, unit(nn, 72, 72, 1, "GELU"))

    return nn.Sequential(nn.Conv2d(3, 72, 4, stride=4), block(), block(), head(nn, 72))


def inception(nn):
    def block(inputs):
        return joined(
            nn,
            "cat",
            unit(nn, inputs, 18, 1),
            nn.Sequential(unit(nn, inputs, 12, 1), unit(nn, 12, 26)),
            nn.Sequential(unit(nn, inputs, 6, 1), unit(nn, 6, 10, 5)),
            nn.Sequential(nn.MaxPool2d(3, 1, 1), unit(nn, inputs, 10, 1)),
        )

    return nn.Sequential(unit(nn, 3, 30), block(30), nn.MaxPool2d(2), block(64), head(nn, 64))


def dense(nn):
    def layer(inputs):
        grow = [nn.BatchNorm2d(inputs), nn.ReLU(), nn.Conv2d(inputs, 12, 3, padding=1)]
        return joined(nn, "cat", nn.Identity(), nn.Sequential(*grow))

    layers = [layer(channels) for channels in range(24, 84, 12)]
    return nn.Sequential(nn.Conv2d(3, 24, 3, padding=1), *layers, head(nn, 84))


def u_net(nn):
    def level(channels, *inner):
        down = [nn.MaxPool2d(2), unit(nn, channels, 2 * channels), *inner]
        up = nn.ConvTranspose2d(2 * channels, channels, 2, stride=2)
        skip = joined(nn, "cat", nn.Identity(), nn.Sequential(*down, up))
        return nn.Sequential(skip, unit(nn, 2 * channels, channels))

    return nn.Sequential(unit(nn, 1, 12), level(12, level(24)), head(nn, 12))


def hourglass(nn):
    return nn.Sequential(
        *[nn.Conv2d(3, 40, 4, 2, 1), nn.LeakyReLU(0.2), nn.Conv2d(40, 80, 4, 2, 1)],
        *[nn.LeakyReLU(0.2), nn.ConvTranspose2d(80, 40, 4, 2, 1), nn.ReLU()],
        *[nn.Upsample(scale_factor=2), nn.Conv2d(40, 3, 3, padding=1), nn.Tanh(), head(nn, 3)],
    )


def factorised(nn):
    def pair(inputs, outputs):
        across = nn.Conv2d(inputs, outputs, (1, 7), padding=(0, 3))
        down = nn.Conv2d(outputs, outputs, (7, 1), padding=(3, 0))
        return nn.Sequential(across, nn.ReLU(), down, nn.ReLU(), nn.AvgPool2d(2))

    return nn.Sequential(pair(1, 22), pair(22, 44), head(nn, 44))


def signals(nn, channels, kernel, stride=1, gaps=(1, 1, 1)):
    layers = []
    for (inputs, outputs), gap in zip(pairwise(channels), gaps, strict=True):
        layers += [nn.Conv1d(inputs, outputs, kernel, stride, dilation=gap)]
        layers += [nn.BatchNorm1d(outputs), nn.ReLU(), nn.MaxPool1d(2)]
    ending = [nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(channels[-1], 10)]
    return nn.Sequential(*layers, *ending)


def deep(nn):
    blocks = [residual(nn, unit(nn, 20, 20), unit(nn, 20, 20)) for _ in range(9)]
    return nn.Sequential(unit(nn, 3, 20), *blocks, head(nn, 20))


def perceptron(nn):
    layers = [nn.Linear(900, 700), nn.ReLU(), nn.Dropout(0.2), nn.Linear(700, 300), nn.Tanh()]
    return nn.Sequential(nn.Flatten(), *layers, nn.Linear(300, 10))


def wide(nn):
    return nn.Sequential(unit(nn, 200, 330), unit(nn, 330, 330, stride=2), head(nn, 330))


VARIED = {
    "thin": Net(lambda nn: pooled(nn, (1, 3, 5), 3, 125), (1024, 1, 28, 28)),
    "one-digit": Net(lambda nn: pooled(nn, (1, 10, 20), 5, 320), (1, 1, 28, 28)),
    "tanh": Net(lambda nn: pooled(nn, (3, 13, 27), 5, 972, "Tanh", "AvgPool2d"), (50, 3, 37, 37)),
    "7x7": Net(lambda nn: pooled(nn, (3, 19, 38), 7, 4598), (24, 3, 64, 64)),
    "11x11": Net(lambda nn: pooled(nn, (2, 9, 21), 11, 5376), (7, 2, 96, 96)),
    "512-pooled": Net(lambda nn: pooled(nn, (3, 8, 16, 24, 32), 3, 28800), (2, 3, 512, 512)),
    "512-strided": Net(lambda nn: strided(nn, (3, 17, 34, 68, 99), 3), (1, 3, 512, 512)),
    "5x5-strided": Net(lambda nn: strided(nn, (3, 48, 96, 192), 5, "LeakyReLU"), (32, 3, 64, 64)),
    "dilated": Net(dilated, (8, 3, 64, 64)),
    "3-groups": Net(lambda nn: grouped(nn, 3), (16, 3, 48, 48)),
    "24-groups": Net(lambda nn: grouped(nn, 24), (16, 3, 48, 48)),
    "inverted": Net(inverted, (12, 3, 96, 96)),
    "mixer": Net(mixer, (20, 3, 80, 80)),
    "inception": Net(inception, (33, 3, 32, 32)),
    "dense": Net(dense, (32, 3, 32, 32)),
    "u-net": Net(u_net, (3, 1, 160, 160)),
    "hourglass": Net(hourglass, (16, 3, 64, 64)),
    "factorised": Net(factorised, (16, 1, 40, 101)),
    "heartbeats": Net(lambda nn: signals(nn, (12, 28, 56, 56), 15), (16, 12, 5000)),
    "audio": Net(lambda nn: signals(nn, (1, 30, 30, 60), 9, 2, (1, 3, 9)), (4, 1, 100_000)),
    "deep": Net(deep, (128, 3, 16, 16)),
    "wide": Net(wide, (5, 200, 14, 14)),
    "perceptron": Net(perceptron, (256, 1, 30, 30)),
}
