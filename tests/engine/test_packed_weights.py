"""In inference, packed weights are kept from call to call, and are never stale."""

import copy

import numpy as np
import pytest
from twin_checks import assert_close

import convlens
from convlens import nn, optim
from convlens.engine.schedule.program import Program

KEYS = ["0.weight", "1.running_mean", "3.weight", "3.bias", "4.weight", "7.weight"]


def build():
    """A direct, a Winograd and a depthwise convolution, a folded batch norm and a linear layer."""
    return nn.Sequential(
        *[nn.Conv2d(3, 32, 3, padding=1), nn.BatchNorm2d(32), nn.ReLU()],
        *[nn.Conv2d(32, 32, 3, padding=1), nn.Conv2d(32, 32, 3, groups=32)],
        *[nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32 * 49, 17)],
    ).eval()


@pytest.fixture
def model():
    convlens.manual_seed(0)
    return build()


@pytest.fixture
def x():
    return convlens.tensor(np.random.default_rng(0).standard_normal((32, 3, 16, 16), np.float32))


def assert_fresh(model, x):
    """Compares with a new model, which has nothing packed. Returns the output."""
    new = build()
    new.load_state_dict(copy.deepcopy(model.state_dict()))
    with convlens.no_grad():
        output = model(x).numpy()
        assert_close(new(x), output, "output")
    return output


def by_optimizer(kind):
    def step(tensor, new):
        tensor.grad = new
        kind([tensor], lr=0.1).step()

    return step


def by_numpy(view):
    return lambda tensor, new: np.copyto(view(tensor.detach()), new.numpy())


CHANGES = {
    "copy_": lambda tensor, new: tensor.copy_(new),
    "+=": lambda tensor, new: tensor.__iadd__(new),
    "assignment": lambda tensor, new: tensor.__setitem__(slice(1, None), new[1:]),
    "a mask": lambda tensor, new: tensor.__setitem__(new > 0, 1.0),
    "a row": lambda tensor, new: tensor[1].add_(3),
    "each row": lambda tensor, new: [row.add_(1) for row in tensor],
    "a view": lambda tensor, new: tensor.view(-1).add_(new.view(-1)),
    "detach": lambda tensor, new: tensor.detach().zero_().add_(new),
    "data in place": lambda tensor, new: tensor.data.clamp_(min=0.01),
    "new data": lambda tensor, new: setattr(tensor, "data", new),
    "init": lambda tensor, new: nn.init.uniform_(tensor),
    "normal_": lambda tensor, new: tensor.normal_(),
    "numpy": by_numpy(lambda tensor: tensor.numpy()),
    "asarray": by_numpy(np.asarray),
    "from_numpy": lambda tensor, new: convlens.from_numpy(tensor.detach().numpy()).add_(new),
    "SGD": by_optimizer(optim.SGD),
    "Adam": by_optimizer(optim.Adam),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_change_is_seen(change, model, x):
    before = assert_fresh(model, x)
    for key in KEYS:
        tensor = model.state_dict(keep_vars=True)[key]
        with convlens.no_grad():
            CHANGES[change](tensor, convlens.randn(*tensor.shape))
        after = assert_fresh(model, x)
        assert not np.array_equal(before, after), key
        before = after


@pytest.mark.parametrize("key", KEYS)
def test_memory_that_the_user_can_still_write_to(key, model, x):
    tensor = model.state_dict(keep_vars=True)[key]
    assert_fresh(model, x)
    part = tensor.detach().numpy()[1:]  # it outlives the array that it is a view of
    for _ in range(2):
        assert_fresh(model, x)
        part += 1
    own = part.copy()
    del part
    assert_fresh(model, x)
    own = np.concatenate([own[:1], own])
    tensor.data = convlens.from_numpy(own)
    for _ in range(2):
        own *= -1
        assert_fresh(model, x)


def test_new_parameters_and_loaded_ones(model, x):
    assert_fresh(model, x)
    model[3].weight = nn.Parameter(convlens.randn(32, 32, 3, 3))
    assert_fresh(model, x)
    model.load_state_dict(build().state_dict())
    assert_fresh(model, x)


def test_training_between_evaluations(model, x):
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        assert_fresh(model, x)
        model.train()(x).mean().backward()
        assert_fresh(model.eval(), x)  # only the running statistics have moved
        optimizer.step()
    assert_fresh(model, x)


def test_weights_that_are_views_of_one_block(x):
    block = convlens.randn(2, 8, 3, 3, 3)
    for weight in (block[0], block[1], block[1].transpose(2, 3), block[0]):
        expected = nn.functional.conv2d(x, weight.clone()).numpy()
        assert_close(nn.functional.conv2d(x, weight), expected, "output")


def test_unchanged_weights_are_packed_once(model, x, monkeypatch):
    runs, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda *given: runs.append(run(*given)))
    with convlens.no_grad():
        model(x)
        first = len(runs)
        model(x)
    assert first > 1
    assert len(runs) == first + 1
