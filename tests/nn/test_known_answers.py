"""Examples from textbooks, and arithmetic that is easy to get wrong."""

import numpy as np
import pytest

import convlens
from convlens import nn
from convlens.nn import functional as F


def grid(rows):
    """One channel, from rows such as "1 2; 3 4"."""
    return convlens.tensor([[[float(cell) for cell in row.split()] for row in rows.split(";")]])


def counting(side):
    return convlens.arange(1.0, side * side + 1).view(1, side, side)


def test_conv1d_of_ones_on_one_signal():
    conv = nn.Conv1d(1, 1, 3, stride=3, bias=0)
    nn.init.constant_(conv.weight, 1)
    assert conv(convlens.Tensor([[1, 2, 3, 4, 5, 6, 7, 8, 9]])).tolist() == [[6, 15, 24]]


def test_conv2d_of_ones_on_one_image():
    conv = nn.Conv2d(1, 1, 3, bias=0)
    nn.init.constant_(conv.weight, 1)
    image = grid(" ".join("110011;001010;011100;010011;101100;111001"))
    assert conv(image).tolist() == grid(" ".join("5554;4554;5654;6544")).tolist()


def test_nine_windows():
    output = F.conv2d(grid("1 2 3 0; 4 5 6 0; 7 8 9 0; 0 0 0 0"), grid("1 0; 0 -1")[None])
    assert output.tolist() == grid("-4 -4 3; -4 -4 6; 7 8 9").tolist()


def test_an_edge_kernel_finds_nothing_in_a_ramp():
    output = F.conv2d(counting(5), grid("-1 -1 -1; -1 8 -1; -1 -1 -1")[None], padding="valid")
    assert output.tolist() == [[[0] * 3] * 3]


def test_a_mean_blur_of_each_colour():
    red, green = grid("146 132 118; 130 119 112; 124 115 111"), grid("75 60 49; 59 47 43; 53 43 42")
    image = convlens.cat([red, green, grid("57 45 33; 41 32 27; 35 28 26")])
    blurred = F.conv2d(image, convlens.ones(3, 1, 3, 3) / 9, groups=3)
    assert [round(value) for value in blurred.flatten().tolist()] == [123, 52, 36]


def test_pools_of_a_grid():
    assert nn.MaxPool2d(2)(counting(4)).tolist() == [[[6, 8], [14, 16]]]
    assert nn.AvgPool2d(2)(counting(4)).tolist() == [[[3.5, 5.5], [11.5, 13.5]]]


@pytest.mark.parametrize(
    ("layer", "before", "after"),
    [
        (nn.MaxPool2d(2), (1, 7, 7), (1, 3, 3)),
        (nn.MaxPool2d(2, ceil_mode=True), (1, 7, 7), (1, 4, 4)),
        (nn.MaxPool1d(2, 2, 1, ceil_mode=True), (1, 5), (1, 3)),
        (nn.Conv2d(3, 16, 5), (2, 3, 32, 32), (2, 16, 28, 28)),
    ],
)
def test_output_shapes(layer, before, after):
    assert layer(convlens.zeros(before)).shape == after


def test_parameter_counts():
    def count(layer):
        return sum(parameter.numel() for parameter in layer.parameters())

    class Unfilled(nn.Linear):
        def reset_parameters(self):
            """Leaves 600 MB of zeros untouched."""

    conv = nn.Conv2d(1, 8, 3)
    assert count(conv) == count(nn.Sequential(conv, conv)) == 80
    assert count(Unfilled(224 * 224 * 3, 1000, bias=False)) == 150_528_000
    assert count(nn.Conv2d(3, 64, 3, bias=False)) == 1728


def test_same_padding_with_an_even_kernel():
    assert F.conv1d(grid("1 2 3"), grid("1 1"), padding="same").tolist() == [[[3, 5, 3]]]


def test_the_first_of_a_tie_gets_the_gradient():
    x = grid("1 1 0 2; 1 1 2 2").requires_grad_()
    F.max_pool2d(x, 2).sum().backward()
    assert x.grad.tolist() == [[[1, 0, 0, 1], [0, 0, 0, 0]]]


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize("kind", [nn.Dropout, nn.Dropout2d])
def test_dropout_keeps_the_mean_and_masks_its_gradient(kind, inplace):
    convlens.manual_seed(0)
    layer, x = kind(0.25, inplace), convlens.ones(100, 50, 2, 3, requires_grad=True)
    output = layer(x * 1)
    output.sum().backward()
    values = output.detach().numpy()
    np.testing.assert_allclose(np.unique(values), [0, 4 / 3], rtol=1e-6)
    assert values.mean() == pytest.approx(1, abs=0.03)
    assert (np.ptp(values, axis=(2, 3)).max() == 0) == (kind is nn.Dropout2d)
    np.testing.assert_array_equal(x.grad.numpy(), values)
    assert layer(x * 1).tolist() != values.tolist()
    convlens.manual_seed(0)
    assert layer(x * 1).tolist() == values.tolist()
    assert layer.eval()(x) is x


def test_dropout_of_everything():
    assert F.dropout(convlens.ones(5), 1).tolist() == [0] * 5


def test_an_empty_batch():
    layers = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model = nn.Sequential(*layers, nn.Linear(8, 3))
    output = model(convlens.zeros(0, 1, 6, 6))
    assert output.shape == (0, 3)
    output.sum().backward()
    assert all((parameter.grad == 0).all() for parameter in model.parameters())
    assert model[1].running_var.tolist() == [1, 1]


def test_a_nan_reaches_the_loss():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten())
    x = convlens.ones(1, 1, 6, 6)
    x[0, 0, 5, 5] = float("nan")
    assert np.isnan(F.cross_entropy(model(x), convlens.tensor([0])).item())
