"""Seeded random networks, written once for convlens and PyTorch.

`random_net(library, seed)` gives the same architecture in either: a trunk of random layers and
branches on odd sizes, some layers used twice, and a linear head.
"""

import math
import random
from typing import Any, NamedTuple

import numpy as np

CLASSES = 5


class Sample(NamedTuple):
    model: Any  # already in train() or eval()
    input_shape: tuple[int, ...]  # with the batch


def random_net(library, seed):
    """`library` is the convlens or the torch package. Each draws its own weights."""
    builder = _Builder(library, random.Random(seed))
    batch = builder.dice.choice([2, 3, 7])
    input_shape = (batch, builder.channels, *builder.sides)
    layers = [builder.layer() for _ in range(builder.dice.randint(3, 7))]
    model = library.nn.Sequential(*layers, *builder.head())
    return Sample(model.train(builder.dice.random() < 0.6), input_shape)


def random_weights(model, seed):
    """A NumPy array for each floating-point entry of the state dict, of a size that trains."""
    numbers, arrays = np.random.default_rng(seed), {}
    for key, value in model.state_dict().items():
        shape = tuple(value.shape)
        if key.endswith("running_var") or (key.endswith("weight") and len(shape) == 1):
            arrays[key] = numbers.uniform(0.5, 1.5, shape).astype(np.float32)
        elif shape:
            spread = 1 / math.sqrt(math.prod(shape[1:])) if shape[1:] else 0.3
            arrays[key] = numbers.normal(0, spread, shape).astype(np.float32)
    return arrays


class _Builder:
    """Draws layers, and follows the shape that they give."""

    def __init__(self, library, dice):
        self.library, self.nn, self.dice = library, library.nn, dice
        self.axes = dice.choice([2, 2, 2, 1])
        self.channels = dice.choice([1, 2, 3, 5])
        self.sides = [dice.randint(7, 15) for _ in range(self.axes)]

    def layer(self):
        makers = [self.block, self.block, self.conv, self.residual, self.branches, self.shared]
        makers += [self.pool, self.norm, self.activation, self.enlarge]
        return self.dice.choice(makers)()

    def head(self):
        nn, layers = self.nn, []
        if self.dice.random() < 0.5:
            self.sides = [self.dice.choice([1, 1, 2, 3])] * self.axes
            kind = self.dice.choice(["AdaptiveAvgPool", "AdaptiveAvgPool", "AdaptiveMaxPool"])
            layers.append(self._make(kind, self.sides[0]))
        features = self.channels * math.prod(self.sides)
        layers.append(nn.Flatten())
        if self.dice.random() < 0.5:
            hidden = self.dice.choice([7, 16, 33])
            norm = self.dice.choice([nn.Identity, nn.LayerNorm])(hidden)
            layers += [nn.Linear(features, hidden), norm, self.activation()]
            features = hidden
        return [*layers, nn.Linear(features, CLASSES)]

    def block(self):
        layers = [self.conv()]
        makers = [self.norm, self.activation, self.pool]
        if self.dice.random() < 0.3:
            makers = [self.pool, self.norm, self.activation]
        layers += [make() for make in makers if self.dice.random() < 0.7]
        return self.nn.Sequential(*layers)

    def conv(self):
        dice, inputs = self.dice, self.channels
        groups = dice.choice([1, 1, *(g for g in range(1, inputs + 1) if inputs % g == 0)])
        self.channels = groups * dice.choice([1, 3, 6, 8, 17] if groups == 1 else [1, 2])
        kernel = [dice.choice([1, 2, 3, 3, 5]) for _ in self.sides]
        stride, dilation = dice.choice([(1, 1), (1, 1), (1, 1), (2, 1), (1, 2), (3, 1)])
        padding = []
        for axis, side in enumerate(self.sides):
            reach = dilation * (kernel[axis] - 1) + 1
            padding.append(max(dice.randint(0, reach // 2), math.ceil((reach - side) / 2)))
            self.sides[axis] = (side + 2 * padding[axis] - reach) // stride + 1
        settings = (tuple(kernel), stride, tuple(padding), dilation, groups, dice.random() < 0.7)
        return self._make("Conv", inputs, self.channels, *settings)

    def pool(self):
        kernel, stride, padding = self.dice.choice([(2, 2, 0), (2, 2, 0), (3, 2, 1), (3, 1, 0)])
        if min(self.sides) < 4:
            return self.nn.Identity()
        ceil_mode = padding == 0 and self.dice.random() < 0.3
        rounded = math.ceil if ceil_mode else math.floor
        self.sides = [rounded((side + 2 * padding - kernel) / stride) + 1 for side in self.sides]
        kind = self.dice.choice(["MaxPool", "MaxPool", "AvgPool"])
        return self._make(kind, kernel, stride, padding, ceil_mode=ceil_mode)

    def norm(self):
        # Batch statistics of a handful of values magnify rounding in both libraries.
        if math.prod(self.sides) < 6 or self.dice.random() < 0.15:
            return self.nn.LocalResponseNorm(self.dice.choice([2, 3]), alpha=0.5)
        return self._make("BatchNorm", self.channels, affine=self.dice.random() < 0.8)

    def activation(self):
        names = ["ReLU", "ReLU", "ReLU", "LeakyReLU", "Tanh", "Sigmoid", "GELU", "SiLU"]
        return getattr(self.nn, self.dice.choice(names))()

    def enlarge(self):
        if max(self.sides) > 15:
            return self.pool()
        self.sides = [2 * side for side in self.sides]
        if self.dice.random() < 0.5:
            mode = self.dice.choice(["nearest", "bilinear" if self.axes == 2 else "linear"])
            return self.nn.Upsample(scale_factor=2, mode=mode)
        inputs, self.channels = self.channels, self.dice.choice([2, 5])
        return self._make("ConvTranspose", inputs, self.channels, 3, 2, 1, 1)

    def residual(self):
        def add(parts, x):
            out = parts[0](x)
            out += x
            return parts[1](out)

        body = [
            self._same(self.channels),
            self.norm(),
            self.activation(),
            self._same(self.channels),
        ]
        return self._joined(add, self.nn.Sequential(*body), self.nn.ReLU(inplace=True))

    def branches(self):
        widths = [self.dice.choice([1, 3, 4]) for _ in range(self.dice.randint(2, 3))]
        parts = [self.nn.Sequential(self._same(width), self.activation()) for width in widths]
        self.channels = sum(widths)
        cat = self.library.cat
        return self._joined(lambda parts, x: cat([part(x) for part in parts], 1), *parts)

    def shared(self):
        twice = self.nn.Sequential(self._same(self.channels), self.norm())
        if self.dice.random() < 0.5:
            return self._joined(lambda p, x: p[0](p[1](p[0](x))), twice, self.activation())
        return self._joined(lambda p, x: p[0](x) + p[0](p[1](x)), twice, self.activation())

    def _same(self, outputs):
        kernel = self.dice.choice([1, 3, 3])
        return self._make("Conv", self.channels, outputs, kernel, padding=kernel // 2)

    def _make(self, kind, *args, **kwargs):
        return getattr(self.nn, f"{kind}{self.axes}d")(*args, **kwargs)

    def _joined(self, rule, *parts):
        nn = self.nn

        class Joined(nn.Module):
            def __init__(self):
                super().__init__()
                self.parts = nn.ModuleList(parts)

            def forward(self, x):
                return rule(self.parts, x)

        return Joined()
