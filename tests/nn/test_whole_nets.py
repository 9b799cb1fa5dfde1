"""Whole networks against PyTorch, from the same weights."""

import numpy as np
import pytest
from random_nets import CLASSES, random_net, random_weights

import convlens

torch = pytest.importorskip("torch")


def load(library, model, arrays):
    state = model.state_dict() | {key: library.tensor(array) for key, array in arrays.items()}
    model.load_state_dict(state)


def one_step(library, seed, exact=False):
    """The scores, every gradient and the running statistics, by name. `exact` is float64."""
    model, shape = random_net(library, seed)
    load(library, model, random_weights(model, seed))
    numbers = np.random.default_rng(seed)
    x = library.tensor(numbers.standard_normal(shape, np.float32))
    labels = library.tensor(numbers.integers(CLASSES, size=shape[0]))
    if exact:
        model, x = model.double(), x.double()
    scores = model(x.requires_grad_(seed % 2 == 0))
    library.nn.functional.cross_entropy(scores, labels).backward()
    values = {"scores": scores, **dict(model.named_buffers())}
    grads = {name: tensor.grad for name, tensor in [*model.named_parameters(), ("input", x)]}
    return [
        {name: tensor.detach().numpy() for name, tensor in group.items() if tensor is not None}
        for group in (values, grads)
    ]


@pytest.mark.parametrize("seed", range(200))
def test_random_net(seed):
    values, grads = one_step(convlens, seed)
    right_values, right_grads = one_step(torch, seed, exact=True)
    _, rounded_grads = one_step(torch, seed)
    assert list(values) == list(right_values)
    assert list(grads) == list(right_grads)
    for name, right in right_values.items():
        np.testing.assert_allclose(values[name], right, 0, 1e-4 * abs(right).max(), err_msg=name)
    largest = max(abs(right).max() for right in right_grads.values())
    for name, right in right_grads.items():
        # A bias before batch norm has a gradient of zero, so the net has to give it a scale.
        is_zero = abs(right).max() < 1e-9 * largest
        scale = largest if is_zero else max(abs(right).max(), 0.05 * largest)
        # Where float32 cannot do better, as in a near tie, PyTorch's own error is the measure.
        tolerance = max(1e-4 * scale, 2 * abs(rounded_grads[name] - right).max())
        np.testing.assert_allclose(grads[name], right, 0, tolerance, err_msg=name)


@pytest.mark.parametrize("seed", range(20))
def test_random_net_prints_as_in_pytorch(seed):
    ours, theirs = random_net(convlens, seed).model, random_net(torch, seed).model
    assert str(ours) == str(theirs)
    assert list(ours.state_dict()) == list(theirs.state_dict())
    assert list(dict(ours.named_modules())) == list(dict(theirs.named_modules()))


def classic(nn, name):
    def block(inputs, outputs, kernel=3, padding=1):
        return [nn.Conv2d(inputs, outputs, kernel, padding=padding), nn.ReLU(), nn.MaxPool2d(2)]

    def normed(inputs, outputs):
        return [nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs), nn.ReLU()]

    def dense(inputs, *widths):
        layers = [nn.Flatten()]
        for width in widths:
            layers += [nn.Linear(inputs, width), nn.ReLU()]
            inputs = width
        return [*layers, nn.Dropout(0), nn.Linear(inputs, 10)]

    pool, average = nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)
    nets = {
        "mlp": dense(784, 32, 16),
        "one-block": block(1, 8) + dense(1568),
        "two-block": block(1, 16) + block(16, 32) + dense(1568),
        "lenet5": [nn.ZeroPad2d(2), *block(1, 6, 5, 0), *block(6, 16, 5, 0), *dense(400, 120, 84)],
        "bn-cnn": [*normed(1, 32), pool, *normed(32, 64), pool, *normed(64, 128), average],
    }
    return nn.Sequential(*nets[name], *(dense(128, 256) if name == "bn-cnn" else []))


def twenty_losses(library, name, kind, arrays):
    model = classic(library.nn, name)
    load(library, model, arrays)
    settings = {"lr": 0.02, "momentum": 0.9} if kind == "SGD" else {"lr": 1e-3}
    optimizer = getattr(library.optim, kind)(model.parameters(), **settings)
    criterion, numbers = library.nn.CrossEntropyLoss(), np.random.default_rng(0)
    patterns = (
        numbers.random((10, 1, 28, 28), np.float32) < np.linspace(0.1, 0.9, 10)[:, None, None, None]
    )
    losses = []
    for _ in range(20):
        labels = numbers.integers(10, size=16)
        x = patterns[labels] + 0.3 * numbers.standard_normal((16, 1, 28, 28), np.float32)
        optimizer.zero_grad()
        loss = criterion(model(library.tensor(x)), library.tensor(labels))
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", ["mlp", "one-block", "two-block", "lenet5", "bn-cnn"])
def test_twenty_steps_follow_pytorchs_losses(name, kind):
    convlens.manual_seed(0)
    arrays = {key: value.numpy() for key, value in classic(convlens.nn, name).state_dict().items()}
    ours, theirs = (twenty_losses(library, name, kind, arrays) for library in (convlens, torch))
    np.testing.assert_allclose(ours, theirs, rtol=1e-3)
