import math

import numpy as np
import pytest

import convlens
from convlens import nn
from convlens.errors import ConvlensError

SHAPE = (96, 40, 3, 5)
FILLS = [
    ("uniform_", {"a": -1, "b": 3}),
    ("normal_", {"mean": 2, "std": 0.5}),
    ("trunc_normal_", {}),
    ("trunc_normal_", {"mean": 1, "std": 2, "a": 2, "b": 5}),
    ("xavier_uniform_", {"gain": 2}),
    ("xavier_normal_", {}),
    ("kaiming_uniform_", {}),
    ("kaiming_uniform_", {"a": math.sqrt(5)}),
    ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "relu"}),
    ("kaiming_normal_", {"nonlinearity": "tanh"}),
    ("orthogonal_", {"gain": 3}),
]


def assert_same_distribution(ours, theirs):
    ours, theirs = ours.detach().numpy(), theirs.detach().numpy()
    assert ours.shape == theirs.shape
    levels = [0.02, 0.25, 0.5, 0.75, 0.98]
    tolerance = 16 * theirs.std() / math.sqrt(theirs.size)  # four standard errors, in a tail
    np.testing.assert_allclose(np.quantile(ours, levels), np.quantile(theirs, levels), 0, tolerance)


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    convlens.manual_seed(0)
    return torch


@pytest.mark.parametrize(("name", "settings"), FILLS)
def test_initialisers_draw_as_pytorchs_do(torch, name, settings):
    ours = getattr(nn.init, name)(nn.Parameter(convlens.zeros(SHAPE)), **settings)
    assert_same_distribution(ours, getattr(torch.nn.init, name)(torch.zeros(SHAPE), **settings))


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.Linear(30, 6000),
        lambda nn: nn.Conv1d(4, 6000, 5),
        lambda nn: nn.Conv2d(6, 6000, (3, 2), groups=2),
        lambda nn: nn.ConvTranspose2d(4, 6000, 2, groups=2),
        lambda nn: nn.BatchNorm2d(5),
        lambda nn: nn.LayerNorm((5, 2)),
    ],
)
def test_layers_start_as_pytorchs_do(torch, make):
    ours, theirs = make(nn), make(torch.nn).state_dict()
    for _ in range(2):
        for key, value in ours.state_dict().items():
            assert_same_distribution(value, theirs[key])
            nn.init.constant_(value, 7)
        ours.reset_parameters()


@pytest.mark.parametrize("name", ["linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu"])
def test_gains(torch, name):
    assert nn.init.calculate_gain(name) == pytest.approx(torch.nn.init.calculate_gain(name))


@pytest.mark.parametrize("shape", [(3, 7), (7, 3), (4, 2, 2)])
def test_orthogonal_has_unit_singular_values(shape):
    matrix = nn.init.orthogonal_(convlens.zeros(shape)).numpy().reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix).S, 1, rtol=1e-5)


def test_fills_write_through_views():
    x = convlens.zeros(2, 3)
    nn.init.uniform_(x[:, 1], 5, 6)
    assert (x >= 5).tolist() == [[False, True, False]] * 2
    assert nn.init.eye_(x).tolist() == [[1, 0, 0], [0, 1, 0]]


def test_a_seed_repeats_the_weights():
    def weights(seed):
        convlens.manual_seed(seed)
        return nn.Conv2d(2, 2, 3).weight.tolist()

    assert weights(1) == weights(1) != weights(2)


@pytest.mark.parametrize(
    ("mistake", "repair"),
    [
        (lambda: nn.init.xavier_uniform_(nn.Linear(2, 2).bias), "constant_"),
        (lambda: nn.init.zeros_(nn.Linear(2, 2, bias=False).bias), "is not None"),
        (lambda: nn.init.normal_(convlens.arange(3)), r"float\(\)"),
        (lambda: nn.init.kaiming_normal_(convlens.ones(2, 2), nonlinearity="swish"), "'relu'"),
    ],
)
def test_mistakes(mistake, repair):
    with pytest.raises(ConvlensError, match=repair):
        mistake()
