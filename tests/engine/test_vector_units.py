"""The tile shapes of every instruction set, on whatever processor runs the tests.

Each new tile has to be compiled, so there are few channel counts: 3 fills no vector, and 21 ends
in a part of one on every unit.
"""

import numpy as np
import pytest
from layer_cases import noise
from twin_checks import as_tensor, assert_close, check_layer, force_winograd

from convlens import nn, optim
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.convolution import Conv, ConvTranspose, Linear
from convlens.graph.ops.normalization import BatchNorm, LayerNorm, LocalResponseNorm
from convlens.graph.ops.pooling import AvgPool, MaxPool
from convlens.kernels import plain
from convlens.kernels.runtime import cpu

IMAGES, ONES, SAME = (3, 21, 9, 11), (1, 1), ((1, 1), (1, 1))
CASES = {
    "first conv": (Conv(ONES, SAME, ONES), (3, 3, 9, 11), (21, 3, 3, 3), (21,)),
    "strided conv": (Conv((2, 2), SAME, ONES), IMAGES, (21, 21, 3, 3), (21,)),
    "depthwise": (Conv(ONES, SAME, ONES, 21), IMAGES, (21, 1, 3, 3), (21,)),
    "transposed": (ConvTranspose((2, 2), ONES, (0, 0), ONES, 1), IMAGES, (21, 21, 3, 3), None),
    "linear": (Linear(), (13, 21), (21, 21), (21,)),
    "max pool": (MaxPool((2, 2), (2, 2), (0, 0), ONES, False), IMAGES),
    "average pool": (AvgPool((3, 3), (2, 2), ONES, ONES, False), IMAGES),
    "layer norm": (LayerNorm(1e-5), (13, 21), (21,), (21,)),
    "response norm": (LocalResponseNorm(5, 0.5, 0.75, 1.0), IMAGES),
    "gelu": (Activation("gelu"), IMAGES),
}


@pytest.fixture(autouse=True, params=["AVX512", "AVX2", "NEON", "OTHER"])
def unit(request, monkeypatch, fresh_plans):
    asked = []

    def vector_unit():
        asked.append(True)
        return getattr(cpu, request.param)

    monkeypatch.setattr(cpu, "vector_unit", vector_unit)
    yield
    assert asked


@pytest.mark.parametrize("name", CASES)
def test_layers(name):
    layer, *shapes = CASES[name]
    check_layer(layer, noise(0, *shapes))


def test_winograd(monkeypatch):
    force_winograd(monkeypatch, (3, 3))
    check_layer(Conv(ONES, SAME, ONES), noise(0, IMAGES, (21, 21, 3, 3), (21,)))


def test_batch_norm():
    check_layer(BatchNorm(True), [*noise(0, IMAGES, (21,), (21,)), None, None, 0.1])


def test_a_fused_block_and_a_step():
    model = nn.Sequential(nn.Conv2d(3, 21, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2))
    x, weight, bias, upstream = noise(0, (3, 3, 8, 10), (21, 3, 3, 3), (21,), (3, 21, 4, 5))
    model.load_state_dict({"0.weight": as_tensor(weight), "0.bias": as_tensor(bias)})
    output = model(as_tensor(x))
    output.backward(as_tensor(upstream))
    optim.SGD(model.parameters(), lr=1).step()

    padded, halving = plain.Slide(ONES, SAME), ((2, 2), plain.Slide((2, 2)))
    active = np.maximum(plain.conv(x, weight, bias, padded), 0)
    assert_close(output, plain.max_pool(active, *halving), "output")
    grad = plain.max_pool_backward(upstream, active, *halving) * (active > 0)
    assert_close(
        model[0].weight, weight - plain.conv_backward(grad, x, weight, padded)[1], "weight"
    )
