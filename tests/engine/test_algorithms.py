"""Winograd and the depthwise kernels, against the plain convolution in float64."""

import layer_cases
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from layer_cases import noise, twin
from twin_checks import as_tensor, assert_close, check_layer, force_winograd

import convlens
from convlens import nn, optim
from convlens.autograd import apply
from convlens.graph.ops.convolution import Conv, ConvTranspose
from convlens.kernels.runtime import cpu
from convlens.nn import functional as F

PADDED = Conv((1, 1), ((1, 1), (1, 1)), (1, 1))


def normed(inputs, outputs):
    return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]


@pytest.fixture(scope="module")
def real_layers():
    """The input, weight and output's gradient of two convolutions in a net that learned digits."""
    convlens.manual_seed(0)
    digits = convlens.data.load("sample").train
    images = convlens.tensor(np.float32(digits.images[:512]).reshape(-1, 1, 28, 28) / 255)
    labels = convlens.tensor(digits.labels[:512]).long()
    model = nn.Sequential(
        *[*normed(1, 32), *normed(32, 32), nn.MaxPool2d(2), *normed(32, 64)],
        *[nn.MaxPool2d(2), nn.Flatten(), nn.Linear(64 * 49, 10)],
    )
    optimizer = optim.Adam(model.parameters(), lr=3e-3)
    for batch, answers in zip(images.split(32), labels.split(32), strict=True):
        optimizer.zero_grad()
        F.cross_entropy(model(batch), answers).backward()
        optimizer.step()
    values = [images[:16]]
    for layer in model:
        values.append(layer(values[-1]))
        values[-1].retain_grad()
    F.cross_entropy(values[-1], labels[:16]).backward()
    found = [(values[index], model[index].weight, values[index + 1].grad) for index in (3, 7)]
    return [[tensor.detach().numpy().astype(float) for tensor in layer] for layer in found]


@pytest.mark.parametrize("index", [0, 1])
def test_winograd_keeps_the_bound_on_real_activations(real_layers, index, algorithms):
    x, weight, upstream = real_layers[index]
    expected, backward = twin(PADDED, [x, weight, None])
    tensors = as_tensor(x, True), as_tensor(weight, True)
    output = apply(PADDED, *tensors, None)
    output.backward(as_tensor(upstream))
    assert algorithms == ["Winograd"]
    assert_close(output, expected, "output")
    for tensor, gradient in zip(tensors, backward(upstream), strict=False):
        assert_close(tensor.grad, gradient, f"gradient of shape {gradient.shape}")


@settings(max_examples=25)
@given(layer_cases.three_by_three_convs(st.sampled_from([8, 17, 70])), st.sampled_from([-1, 0, 1]))
def test_winograd_on_sizes_that_fill_no_tile(monkeypatch, fresh_plans, case, frozen):
    force_winograd(monkeypatch, (3, 3))
    check_layer(*case, frozen)


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation", "pieces"),
    [
        ((5, 5), (1, 1), (1, 1), (5, 5)),
        ((3, 3), (1, 1), (2, 2), (3, 3)),
        ((2, 4), (1, 1), (3, 1), (2, 4)),
        ((7, 8), (1, 1), (1, 1), (3, 3)),
        ((5, 6), (2, 2), (1, 1), (3, 3)),
        ((3, 7), (2, 3), (2, 1), (3, 3)),
        ((1, 3), (1, 1), (1, 1), (1, 3)),
        ((2, 9), (3, 2), (2, 1), (1, 3)),
        ((7, 1), (1, 2), (1, 1), (4, 1)),
    ],
)
@settings(max_examples=15)
@given(st.data())
def test_winograd_on_any_window(monkeypatch, algorithms, kernel, stride, dilation, pieces, data):
    force_winograd(monkeypatch, pieces)
    shares = [(1, 17, 70), (1, 32, 9), (1, 3, 16)] + [(3, 16, 32)] * (kernel == pieces)
    groups, inputs, outputs = data.draw(st.sampled_from(shares))
    mode = data.draw(st.sampled_from(["zeros", "zeros", "reflect", "circular"]))
    padding = data.draw(st.tuples(*[st.tuples(st.integers(0, 5), st.integers(0, 5))] * 2))
    batch, size = data.draw(st.integers(1, 3)), data.draw(st.tuples(*[st.integers(10, 19)] * 2))
    shapes = (batch, groups * inputs, *size), (groups * outputs, inputs, *kernel)
    layer = Conv(stride, padding, dilation, groups, mode)
    check_layer(layer, noise(0, *shapes, (groups * outputs,)), data.draw(st.integers(-1, 1)))
    assert set(algorithms) == {"Winograd"}


@pytest.mark.parametrize("length", [64, 301])
def test_winograd_on_signals_and_transposed(length, algorithms):
    check_layer(Conv((1,), ((7, 7),), (1,)), noise(0, (4, 48, length), (64, 48, 15), (64,)))
    layer = ConvTranspose((2, 2), (2, 2), (1, 1), (1, 1))
    check_layer(layer, noise(0, (8, 64, 12, 12), (64, 32, 5, 5), (32,)))
    assert algorithms == ["Winograd"] * 2


@pytest.mark.parametrize("threads", [1, 3])
def test_winograd_in_a_deep_layer(threads, set_threads, algorithms):
    """Its weight gradient is too large for each thread to have a copy."""
    set_threads(threads)
    x, weight = noise(0, (9, 192, 7, 8), (192, 192, 3, 3))
    check_layer(PADDED, [np.maximum(x, 0), weight, None])
    assert algorithms == ["Winograd"]


@pytest.mark.parametrize("images", [(2, 32, 14, 14), (1, 17, 9, 23), (3, 70, 7, 5), (2, 32, 1, 1)])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (11, 1)])
def test_depthwise_shapes(kernel, stride, images, algorithms):
    channels, padding = images[1], (kernel // 2,) * 2
    layer = Conv((stride, stride), (padding, padding), (1, 1), channels)
    check_layer(layer, noise(0, images, (channels, 1, kernel, kernel), (channels,)))
    assert algorithms == ["Depthwise"]


@pytest.mark.parametrize("padding", [((0, 0), (0, 0)), ((0, 1), (0, 1)), ((4, 3), (3, 4))])
@pytest.mark.parametrize("stride", [(1, 1), (2, 2), (3, 1)])
def test_depthwise_with_uneven_padding(stride, padding):
    check_layer(Conv(stride, padding, (1, 1), 32), noise(0, (2, 32, 10, 12), (32, 1, 2, 3), None))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 2), (2, 2), (7, 3)])
@pytest.mark.parametrize("threads", [2, 3])
def test_threads_share_the_input_gradient_of_one_image(kernel, stride, threads, set_threads):
    set_threads(threads)
    layer = Conv((stride, stride), ((1, 1), (1, 1)), (1, 1))
    check_layer(layer, noise(0, (1, 5, 91, 87), (7, 5, kernel, kernel), None))


def test_large_batches_fetch_ahead_and_compute_again(monkeypatch, fresh_plans):
    """Neither may change a number."""

    def gradients():
        convlens.manual_seed(0)
        model = nn.Sequential(*normed(3, 32), *normed(32, 32), nn.Conv2d(32, 32, 1))
        model(convlens.randn(6, 3, 16, 16)).square().sum().backward()
        return [parameter.grad.numpy() for parameter in model.parameters()]

    expected = gradients()
    monkeypatch.setattr("convlens.engine.lowering.builder._LARGE_BATCH", 0)
    monkeypatch.setattr("convlens.engine.schedule.prefetch._MIN_BYTES", 0)
    fresh_plans()
    for got, wanted in zip(gradients(), expected, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-5 * np.abs(wanted).max())


@pytest.mark.parametrize("outputs", [1, 3, 7])
@pytest.mark.parametrize("width", [16, 23])
@pytest.mark.parametrize("mode", ["zeros", "replicate"])
@pytest.mark.parametrize("stride", [1, 2])
def test_narrow_outputs_side_by_side(outputs, width, mode, stride, algorithms):
    layer = Conv((1, stride), ((1, 1), (2, 2)), (1, 1), 1, mode)
    check_layer(layer, noise(0, (3, 2, 9, width), (outputs, 2, 3, 5), (outputs,)))
    if mode == "zeros" and stride == 1 and 2 * outputs < cpu.vector_unit().lanes:
        assert algorithms == ["Narrow"]
