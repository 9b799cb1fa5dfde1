"""Flat backgrounds, whole numbers and NaN come out as plain sums give them, despite Winograd."""

import numpy as np
import pytest
from layer_cases import twin

import convlens
from convlens import nn
from convlens.graph.ops.convolution import Conv
from convlens.nn import functional as F

PADDED = Conv((1, 1), ((1, 1), (1, 1)), (1, 1))


@pytest.fixture(scope="module")
def digits():
    part = convlens.data.load("sample").train
    return np.float32(part.images[:32]).reshape(-1, 1, 28, 28) / 255, np.int64(part.labels[:32])


def digit_net(nn):
    layers = [nn.Conv2d(1, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(9216, 10))


@pytest.fixture
def both_nets():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    theirs, ours = digit_net(torch.nn), digit_net(nn)
    ours.load_state_dict({k: convlens.tensor(v.numpy()) for k, v in theirs.state_dict().items()})
    return (convlens, ours), (torch, theirs)


def assert_same(ours, theirs):
    ours, theirs = ours.numpy(), theirs.numpy()
    assert np.linalg.norm(ours - theirs) < 2e-3 * np.linalg.norm(theirs)


def learn_from(library, net, x, labels):
    library.nn.functional.cross_entropy(net(x), library.tensor(labels)).backward()


@pytest.mark.parametrize("leaf", ["image", "image before scaling", "parameter"])
def test_ties_send_the_input_gradient_where_pytorch_does(both_nets, digits, leaf):
    def gradient(library, net):
        x = library.tensor((digits[0] - 0.13) / 0.31, requires_grad=True)
        x = library.nn.Parameter(x.detach()) if leaf == "parameter" else x
        learn_from(library, net, x if leaf == "image" else x * 2 + 1, digits[1])
        return x.grad

    assert_same(*(gradient(*side) for side in both_nets))


def test_a_hook_sees_the_gradients_that_pytorch_gives(both_nets, digits):
    def gradient(library, net):
        kept = []
        net[1].register_forward_hook(lambda *call: (call[2].retain_grad(), kept.append(call[2]))[0])
        learn_from(library, net, library.tensor(digits[0] - 0.5), digits[1])
        return kept[0].grad

    assert_same(*(gradient(*side) for side in both_nets))


@pytest.mark.parametrize("background", [0, -0.42])
def test_training_keeps_winograd_and_pytorchs_gradients(both_nets, digits, background, algorithms):
    for library, net in both_nets:
        for layer in (net[0], net[2]):
            library.nn.init.zeros_(layer.bias)
        learn_from(library, net, library.tensor(digits[0] + np.float32(background)), digits[1])
    assert "Winograd" in algorithms
    for ours, theirs in zip(*(net.parameters() for _, net in both_nets), strict=True):
        assert_same(ours.grad, theirs.grad)


def extent(values):
    return [int(np.ptp(cells)) + 1 for cells in np.nonzero(values.detach().numpy())[2:]]


@pytest.mark.parametrize("seed", range(8))
def test_a_receptive_field_measures_the_same_in_both_passes(seed):
    convlens.manual_seed(seed)
    net = nn.Sequential(*[nn.Conv2d(16, 16, 3, padding=1, bias=False) for _ in range(3)])
    x = convlens.zeros(1, 16, 64, 64)
    x[0, :, 30 + seed, 33 - seed // 2] = 1
    assert extent(net(x)) == [7, 7]
    net(x.requires_grad_())[0, 0, 30 + seed, 31].backward()
    assert extent(x.grad) == [7, 7]


def as_function(x, weight):
    return F.conv2d(x, weight, padding=1)


def as_layer(x, weight):
    layer = nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, bias=False)
    layer.weight.data = weight
    return layer(x)


def inside_a_net(x, weight):
    net = nn.Sequential(nn.Conv2d(weight.shape[1], weight.shape[0], 3, padding=1, bias=False))
    net[0].weight.data = weight
    return net(x)


@pytest.fixture(params=[as_function, as_layer, inside_a_net])
def convolve(request):
    def both(x, weight):
        x, weight = np.float32(x), np.float32(weight)
        found = request.param(convlens.tensor(x), convlens.tensor(weight)).detach().numpy()
        with np.errstate(invalid="ignore"):
            return found, twin(PADDED, [x.astype(float), weight.astype(float), None])[0]

    return both


@pytest.mark.parametrize("weight", [1, 1 / 9])
def test_sums_of_squares_are_never_negative(convolve, weight):
    random = np.random.default_rng(0)
    x = random.standard_normal((2, 64, 32, 32)) * (random.random((2, 1, 32, 32)) < 0.03)
    found, expected = convolve(x * x, np.full((64, 64, 3, 3), weight))
    np.testing.assert_array_equal(np.sign(found), np.sign(expected))


@pytest.mark.parametrize("unit", [1, 1 / 16])
def test_whole_numbers_stay_whole(convolve, unit):
    random = np.random.default_rng(0)
    x, weight = random.integers(0, 256, (4, 16, 32, 32)), random.integers(-9, 10, (32, 16, 3, 3))
    np.testing.assert_array_equal(*convolve(x, weight * unit))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30])
def test_a_bad_value_reaches_only_its_windows(convolve, value):
    random = np.random.default_rng(0)
    x = random.standard_normal((4, 32, 24, 24))
    x[1, 3, 10, 13] = value
    np.testing.assert_allclose(*convolve(x, random.standard_normal((32, 32, 3, 3))), 1e-4, 1e-3)


def test_computing_again_updates_batch_norm_once(algorithms):
    net = nn.Sequential(nn.BatchNorm2d(32), nn.Conv2d(32, 32, 3))
    x = convlens.ones(4, 32, 24, 24)
    x[0, 0, 0, 0] = np.nan
    net(x)
    assert algorithms == ["Winograd", "Direct"]
    np.testing.assert_allclose(net[0].running_mean[1:].numpy(), 0.1)
    assert net[0].num_batches_tracked == 1
