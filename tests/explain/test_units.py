import random

import numpy as np
import pytest
from lens_nets import images
from numpy.testing import assert_array_equal

import convlens
from convlens import explain, nn
from convlens.errors import ArgumentError, UnsupportedError
from convlens.figures.drawing import Picture
from convlens.nn import functional as F

HEIGHT, WIDTH = 19, 16


class Lambda(nn.Module):
    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def conv(size=3, **options):
    return nn.Conv2d(2, 2, size, bias=False, **options)


LAYERS = [
    lambda: conv(stride=2, padding=1),
    lambda: conv(dilation=2, padding=2),
    lambda: conv((1, 2), stride=(1, 3)),
    lambda: conv(padding=1, padding_mode="circular", groups=2),
    lambda: conv((3, 1), padding=(1, 0), padding_mode="reflect"),
    lambda: nn.MaxPool2d(2, ceil_mode=True),
    lambda: nn.AvgPool2d(3, 1, 1),
    lambda: nn.AdaptiveAvgPool2d((7, 6)),
    lambda: nn.Upsample(scale_factor=2, mode="bilinear"),
    lambda: nn.Upsample(scale_factor=1.5),
    lambda: nn.ConvTranspose2d(2, 2, 3, stride=2, padding=1, bias=False),
    lambda: nn.Sequential(nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.Dropout()),
    lambda: Lambda(lambda x, a: x + a(x), conv(dilation=3, padding=3)),
    lambda: Lambda(
        lambda x, a, b: convlens.cat([a(x)[:, :1], b(x)[:, 1:]], dim=1),
        conv((1, 5), padding=(0, 2)),
        conv((5, 1), padding=(2, 0)),
    ),
    lambda: Lambda(lambda x: F.pad(x, (2, 0, 0, 1)).flip(3).transpose(2, 3)),
    lambda: Lambda(lambda x: x + x.mean(dim=3, keepdim=True)),
]


def by_trial(model):
    """(H, W, C, h, w): whether a pixel moves a unit. With positive weights, nothing cancels."""
    for layer in model.modules():
        if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d):
            nn.init.ones_(layer.weight)
    dots = np.eye(HEIGHT * WIDTH, dtype=np.float32).reshape(-1, 1, HEIGHT, WIDTH).repeat(2, axis=1)
    with convlens.no_grad():
        moved = model.eval()(convlens.tensor(dots)).numpy() > 1e-6
    return moved.reshape(HEIGHT, WIDTH, *moved.shape[1:])


@pytest.mark.parametrize("seed", range(2 * len(LAYERS)))
def test_the_field_is_the_set_of_pixels_that_can_affect_the_unit(seed):
    dice = random.Random(seed)
    makers = [LAYERS[seed % len(LAYERS)], *dice.sample(LAYERS, 2)]
    dice.shuffle(makers)
    model = nn.Sequential(*[make() for make in makers])
    moved, x = by_trial(model), images(2, HEIGHT, WIDTH)
    height, width = moved.shape[3:]
    for unit in [(0, 0), (height - 1, width - 1), (dice.randrange(height), dice.randrange(width))]:
        found = explain.receptive_field(model, x, model[-1], unit)
        assert_array_equal(found, moved[..., *unit].any(axis=2))
        found = explain.receptive_field(model, x, model[-1], unit, channel=1)
        assert_array_equal(found, moved[..., 1, *unit])


def test_the_drawing_leaves_exactly_the_field_undimmed():
    found = explain.receptive_field(conv(dilation=3), np.ones((2, 16, 16)))
    assert found.mask.sum() == 9
    drawn = [shape for shape in found.draw().shapes if isinstance(shape, Picture)][1].pixels
    assert_array_equal(drawn[16::32, 16::32].min(axis=2) == 255, found.mask)


def test_what_cannot_be_followed_or_found_is_refused():
    x = images(2, 8, 8)
    with pytest.raises(ArgumentError, match="no row 6"):
        explain.receptive_field(conv(), x, unit=(6, 0))
    sorting = nn.Sequential(Lambda(lambda x: x.sort(dim=3).values), conv())
    with pytest.raises(UnsupportedError, match="cannot be followed"):
        explain.receptive_field(sorting, x)


def test_top_patches_finds_the_pattern_that_a_kernel_looks_for(monkeypatch):
    monkeypatch.setattr("convlens.explain.inputs.PIXELS_IN_A_BATCH", 4 * 144)
    model = nn.Conv2d(1, 1, 3, bias=False)
    model.load_state_dict({"weight": convlens.eye(3)[None, None]})
    x = np.zeros((10, 1, 12, 12), np.float32)
    x[7, 0, 2:5, 6:9], x[1, 0, 8:11, 0:3] = np.eye(3), np.eye(3) / 2
    first, second = explain.top_patches(model, x, count=2).patches[0]
    assert (first.image, first.activation, first.unit) == (7, 3, (2, 6))
    assert (second.image, second.box) == (1, (slice(8, 11), slice(0, 3)))
    assert_array_equal(first.pixels[..., 0], 255 * np.eye(3))
