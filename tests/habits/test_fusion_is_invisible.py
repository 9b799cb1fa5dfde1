"""Habits that break planned engines, each against the plain result.

`model.forward(x)` is the plain result: outside a module's call, each layer runs by itself.
"""

import copy
import gc
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import convlens
from convlens import nn, optim
from convlens.autograd import recording
from convlens.engine import segments
from convlens.engine.plan import Plan
from convlens.errors import GradientError, ShapeError
from convlens.nn import functional as F


class Net(nn.Module):
    """Convolution, batch norm, ReLU and a pool; a residual block; a global average; a linear."""

    def __init__(self, inplace=False, peek=None):
        super().__init__()
        self.stem, self.norm = nn.Conv2d(2, 8, 3, padding=1), nn.BatchNorm2d(8)
        self.relu, self.pool = nn.ReLU(inplace), nn.MaxPool2d(2)
        self.conv, self.fc = nn.Conv2d(8, 8, 3, padding=1), nn.Linear(8, 3)
        self.inplace, self.peek = inplace, peek or (lambda x: None)

    def forward(self, x):
        x = self.norm(self.stem(x))
        self.peek(x)
        x = self.pool(self.relu(x))
        out = self.conv(x)
        if self.inplace:
            out += x
        else:
            out = out + x
        return self.fc(F.adaptive_avg_pool2d(self.relu(out), 1).flatten(1))


def pair(**options):
    """A net to call as usual, and one with the same weights and no habits for the plain result."""
    convlens.manual_seed(0)
    model, plain = Net(**options), Net()
    plain.load_state_dict(model.state_dict())
    return model, plain


def images(seed=0, batch=5, height=8, width=8):
    draws = np.random.default_rng(seed).standard_normal((batch, 2, height, width))
    return convlens.tensor(draws.astype(np.float32))


def loss_of(scores):
    return F.cross_entropy(scores, convlens.arange(len(scores)) % 3)


def assert_close(got, expected):
    np.testing.assert_allclose(got.detach().numpy(), expected.detach().numpy(), 1e-4, 1e-5)


def assert_same_state(model, plain):
    for ours, theirs in zip(model.parameters(), plain.parameters(), strict=True):
        assert (ours.grad is None) == (theirs.grad is None)
        if ours.grad is not None:
            assert_close(ours.grad, theirs.grad)
    for key, value in plain.state_dict().items():
        assert_close(model.state_dict()[key], value)


def step_both(model, plain, x):
    ours, theirs = model(x), plain.forward(x)
    assert_close(ours, theirs)
    loss_of(ours).backward()
    loss_of(theirs).backward()
    assert_same_state(model, plain)


def test_a_whole_model_runs_as_one_plan():
    model = nn.Sequential(
        nn.Sequential(*list(Net().children())[:4]), nn.Flatten(), nn.Linear(128, 3)
    )
    edges = model(images()).grad_fn.edges
    assert {id(edge) for edge in edges if edge is not None} == set(map(id, model.parameters()))


def test_two_calls_then_one_backward_of_their_sum():
    model, plain = pair()
    (loss_of(model(images(1))) + loss_of(model(images(2)))).backward()
    for seed in (1, 2):
        loss_of(plain.forward(images(seed))).backward()
    assert_same_state(model, plain)


def test_two_calls_inside_one_forward():
    class Siamese(nn.Module):
        def __init__(self, tower):
            super().__init__()
            self.tower = tower

        def forward(self, first, second):
            return self.tower(first) + self.tower(second)

    model, plain = pair()
    loss_of(Siamese(model)(images(1), images(2))).backward()
    loss_of(plain.forward(images(1)) + plain.forward(images(2))).backward()
    assert_same_state(model, plain)


@pytest.mark.parametrize("follows_gradients", [True, False])
def test_outputs_kept_in_a_list(follows_gradients):
    model, plain = pair()
    with convlens.set_grad_enabled(follows_gradients):
        kept = [model(images(seed)) for seed in range(4)]
    for seed, output in enumerate(kept):
        assert_close(output, plain.forward(images(seed)))


def test_gradients_kept_across_steps():
    model, plain = pair()
    kept = []
    for seed in range(3):
        model.zero_grad()
        loss_of(model(images(seed))).backward()
        kept.append(model.conv.weight.grad)
    for seed, grad in enumerate(kept):
        plain.zero_grad()
        loss_of(plain.forward(images(seed))).backward()
        assert_close(grad, plain.conv.weight.grad)


def test_gradients_accumulate_over_batches_and_a_last_smaller_one():
    model, plain = pair()
    total = 0
    for seed, batch in enumerate([5, 5, 5, 2, 1]):
        loss_of(model(images(seed, batch))).backward()
        plain.zero_grad()
        loss_of(plain.forward(images(seed, batch))).backward()
        total = total + plain.stem.weight.grad
    assert_close(model.stem.weight.grad, total)


def test_images_whose_size_changes_on_every_call():
    model, plain = pair()
    for height, width in [(8, 8), (9, 5), (2, 13), (8, 8), (17, 16), (3, 3)]:
        step_both(model, plain, images(height, 3, height, width))


def test_the_plan_cache_stays_bounded():
    def plans():
        gc.collect()
        return sum(type(thing) is Plan for thing in gc.get_objects())

    model, room = nn.Sequential(nn.ReLU(), nn.MaxPool2d(2)), 5 * segments.CACHED_GRAPHS
    for index in range(room + 50):
        model(images(0, 1, 2 + index // 30, 2 + index % 30))
    assert 0 < plans() <= room


def by_descent(weight):
    with convlens.no_grad():
        weight -= 50 * weight.grad


def by_new_data(weight):
    weight.data = convlens.randn(*weight.shape)


def by_numpy(weight):
    weight.detach().numpy()[...] *= -2


CHANGES = [
    nn.init.normal_,
    by_descent,
    by_new_data,
    by_numpy,
    lambda weight: weight.data.mul_(3),
    lambda weight: weight.data[0].fill_(2),
    lambda weight: optim.SGD([weight], lr=50).step(),
]


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("change", CHANGES)
def test_weights_changed_between_calls_are_seen(change, training):
    model = pair()[0].train(training)
    for layer in (model.stem, model.norm, model.conv, model.fc):
        loss_of(model(images())).backward()
        with convlens.no_grad():
            before = model(images())
        change(layer.weight)
        with convlens.no_grad():
            after = model(images())
        assert not np.allclose(before.numpy(), after.numpy())
        assert_close(after, copy.deepcopy(model).forward(images()))
        assert_close(model(images()), after)


@pytest.mark.parametrize("key", ["stem.weight", "conv.bias", "norm.running_var", "fc.weight"])
def test_a_numpy_view_that_outlives_calls_is_seen(key):
    model = pair()[0].eval()
    view = model.state_dict()[key].numpy()
    with convlens.no_grad():
        for _ in range(3):
            view *= 1.5
            assert_close(model(images()), copy.deepcopy(model).forward(images()))


@pytest.mark.parametrize("training", [True, False])
def test_load_state_dict_between_calls(training):
    model, other = pair()[0].train(training), Net()
    other(images(3))
    with convlens.no_grad():
        model(images())
        model.load_state_dict(other.state_dict())
        assert_close(model(images()), other.train(training).forward(images()))


def test_weights_changed_before_backward_are_refused():
    model = pair()[0]
    loss = loss_of(model(images()))
    nn.init.zeros_(model.conv.weight)
    with pytest.raises(GradientError, match="changed in place"):
        loss.backward()


def test_an_input_array_refilled_between_calls():
    model, plain = pair()
    array = np.zeros((5, 2, 8, 8), np.float32)
    x, losses = convlens.from_numpy(array), []
    for seed in range(3):
        array[...] = images(seed).numpy()
        losses.append(loss_of(model(x)))
        loss_of(plain.forward(images(seed))).backward()
    sum(losses).backward()
    assert_same_state(model, plain)


def test_in_place_addition_and_relu():
    step_both(*pair(inplace=True), images())


def test_an_in_place_relu_shows_through_every_name():
    kept = []
    model, plain = pair(inplace=True, peek=kept.append)
    step_both(model, plain, images())
    assert kept[0].min() == 0
    x = images()
    assert nn.Sequential(nn.ReLU(inplace=True))(x) is x
    assert_close(x, images().clamp(min=0))


@pytest.mark.parametrize("inplace", [False, True])
@pytest.mark.parametrize(
    "peek", [lambda x: print(x.shape), print, lambda x: print("up" if x.sum() > 0 else "down")]
)
def test_looking_inside_forward(peek, inplace, capsys):
    step_both(*pair(peek=peek, inplace=inplace), images())
    assert capsys.readouterr().out


def test_a_branch_on_a_value():
    class Chooser(Net):
        def forward(self, x):
            x = self.stem(x)
            return self.conv(x) if x[0, 0, 0, 0] > 0 else self.pool(x)

    convlens.manual_seed(0)
    model, shapes = Chooser(), set()
    for seed in range(8):
        output = model(images(seed))
        assert_close(output, model.forward(images(seed)))
        shapes.add(output.shape)
    assert len(shapes) == 2


def test_a_held_value_has_its_numbers_and_its_gradient():
    def keep(x):
        kept.append(x)

    kept = []
    model, plain = pair(peek=keep)
    plain.peek = keep
    losses = loss_of(model(images())), loss_of(plain.forward(images()))
    for value, loss in zip(kept, losses, strict=True):
        value.retain_grad()
        loss.backward()
    model(images(1))
    assert_close(kept[0], kept[1])
    assert_close(kept[0].grad, kept[1].grad)


@pytest.mark.parametrize("name", ["stem", "norm", "relu", "pool", "conv"])
def test_hooks_see_values_and_gradients(name):
    def watch(net):
        seen, layer = [], getattr(net, name)
        layer.register_forward_hook(lambda _, inputs, output: seen.extend([*inputs, output]))
        layer.register_full_backward_hook(lambda _, grad_in, grad_out: seen.extend(grad_out))
        return seen

    model, plain = pair()
    ours, theirs = watch(model), watch(plain)
    step_both(model, plain, images())
    assert len(ours) == (6 if name == "relu" else 3)
    for got, expected in zip(ours, theirs, strict=True):
        assert_close(got, expected)


def test_one_module_used_twice():
    convlens.manual_seed(0)
    conv, norm = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2)
    model = nn.Sequential(conv, norm, nn.ReLU(), conv, norm, nn.Flatten(), nn.Linear(128, 3))
    step_both(model, copy.deepcopy(model), images())
    assert norm.num_batches_tracked.item() == 2


@pytest.mark.parametrize("frozen", ["stem", "norm", "conv", "fc", "stem norm", "stem norm conv"])
def test_frozen_parameters(frozen):
    model, plain = pair()
    for learns in (True, False, True):
        for net in (model, plain):
            net.zero_grad()
            for name in frozen.split():
                getattr(net, name).requires_grad_(learns)
        step_both(model, plain, images())
        assert (getattr(model, name).weight.grad is not None) == learns


@pytest.mark.parametrize("learns", [True, False])
def test_a_gradient_for_the_input(learns):
    model, plain = (net.requires_grad_(learns) for net in pair())
    ours, theirs = images().requires_grad_(), images().requires_grad_()
    loss_of(model(ours)).backward()
    loss_of(plain.forward(theirs)).backward()
    assert_close(ours.grad, theirs.grad)
    assert_same_state(model, plain)


def test_train_and_eval_in_turn():
    model, plain = pair()
    for seed, training in enumerate([True, False, True, False, False, True]):
        step_both(model.train(training), plain.train(training), images(seed))
        with convlens.no_grad():
            assert_close(model(images()), plain.forward(images()))
    assert model.norm.num_batches_tracked.item() == 6


def test_a_second_backward_needs_retain_graph():
    model, plain = pair()
    loss = loss_of(model(images()))
    loss.backward(retain_graph=True)
    loss.backward()
    (2 * loss_of(plain.forward(images()))).backward()
    assert_same_state(model, plain)
    with pytest.raises(GradientError, match="retain_graph=True"):
        loss.backward()


def test_an_exception_clears_the_recording():
    model, plain = (net.eval() for net in pair())
    with pytest.raises(ShapeError):
        model(images(height=1))
    assert not recording.state.modules
    assert not recording.state.recording.nodes
    step_both(model, plain, images())


def test_an_exception_caught_inside_forward_loses_nothing():
    def try_a_layer(x):
        with pytest.raises(ShapeError):
            nn.MaxPool2d(99)(x)

    step_both(*pair(peek=try_a_layer), images())


def gradient_of(run, weight, seed):
    return convlens.autograd.grad(loss_of(run(images(seed, 16))), [weight])[0]


def test_calls_from_two_threads_at_once():
    model = pair()[0].eval()
    expected = [gradient_of(model.forward, model.stem.weight, seed) for seed in range(40)]
    start = threading.Barrier(2)

    def work(seeds):
        start.wait(timeout=60)
        for seed in seeds:
            assert_close(gradient_of(model, model.stem.weight, seed), expected[seed])

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(work, [range(0, 40, 2), range(1, 40, 2)]))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_call_from_a_forked_child():
    model, plain = pair()
    x = images(0, 64, 32, 32)  # enough work to be shared among threads
    step_both(model, plain, x)
    child = multiprocessing.get_context("fork").Process(target=step_both, args=(model, plain, x))
    child.start()
    child.join(timeout=60)
    status = child.exitcode
    child.kill()
    assert status == 0
    step_both(model, plain, x)
