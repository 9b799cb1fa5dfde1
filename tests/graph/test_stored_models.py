"""A model that is frozen and thawed must be the same model, at any batch size."""

import copy
import json
import tracemalloc

import numpy as np
import pytest
from random_nets import random_net

import convlens as torch
import convlens.nn.functional as F
from convlens import nn, optim
from convlens.autograd import recording
from convlens.autograd.tracing import trace
from convlens.errors import RunError, ShapeError
from convlens.graph.ir import Ref, map_output
from convlens.nn.graph_module import freeze, thaw

SHAPE = (3, 8, 8)


def stored(model, shape=SHAPE):
    description, constants = freeze(model, shape)
    arrays = {key: value.numpy() for key, value in model.state_dict().items()}
    return json.loads(json.dumps(description, allow_nan=False)), arrays | constants


def reopened(model, shape=SHAPE):
    return thaw(*stored(model, shape)).train(model.training)


def assert_same(a, b):
    np.testing.assert_allclose(a.detach().numpy(), b.detach().numpy(), rtol=1e-4, atol=1e-5)


def assert_same_pass(original, twin, x):
    """The outputs, the gradients, and what the pass did to the buffers."""
    outputs = []
    for model in (original, twin):
        torch.manual_seed(0)
        model.zero_grad()
        outputs.append(model(x.clone()))
        (outputs[-1] * torch.randn(outputs[-1].shape)).sum().backward()
    assert_same(*outputs)
    for a, b in zip(original.parameters(), twin.parameters(), strict=True):
        assert (a.grad is None) == (b.grad is None)
        if a.grad is not None:
            assert_same(a.grad, b.grad)
    for key, value in original.state_dict().items():
        assert_same(value, twin.state_dict()[key])


class Net(nn.Module):
    """A convolution, and then whatever `tail(self, x)` does."""

    def __init__(self, tail):
        super().__init__()
        self.conv, self.tail = nn.Conv2d(3, 3, 3, padding=1), tail
        self.register_buffer("seen", torch.zeros(3))
        self.register_buffer("unsaved", torch.tensor([1.0, 2, 3]), persistent=False)
        self.plain = torch.tensor([3.0, 1, 2])

    def forward(self, x):
        return self.tail(self, self.conv(x))


def classifier():
    torch.manual_seed(0)
    features = nn.Sequential(
        nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.ReLU(inplace=True), nn.MaxPool2d(2)
    )
    return nn.Sequential(features, nn.Flatten(), nn.Dropout(), nn.Linear(48, 3))


def add_in_place(net, x):
    y = net.conv(x)
    y += x
    return y.relu_()


def write_through_a_view(net, x):
    x = x * 2
    x[:, :2] *= 3
    x.view(len(x), -1).add_(1)
    return x


def write_into_zeros(net, x):
    wider = torch.zeros(len(x), 5, 8, 8)
    wider[:, 1:4] += x
    return wider


def write_into_a_constant(net, x):
    table = torch.arange(6.0)
    tail = table[3:]
    table[2:5].add_(x.mean((0, 2, 3)))
    return tail


def write_a_buffer(net, x):
    with torch.no_grad():
        net.seen.mul_(0.5).add_(x.mean((0, 2, 3)))
    return x - net.seen.clone().view(3, 1, 1)


def without_gradients(net, x):
    with torch.no_grad():
        gate = net.conv(x)
    return x * gate


TAILS = {
    "view": lambda net, x: x.contiguous().view(x.size(0), -1),
    "rows": lambda net, x: x.permute(0, 2, 3, 1).reshape(-1, 3).softmax(1),
    "divide by the batch": lambda net, x: x.sum(0) / len(x),
    "constants": lambda net, x: x * net.unsaved.view(3, 1, 1) + (net.plain * 2)[:, None, None],
    "join": lambda net, x: torch.cat([x, torch.zeros_like(x), x.flip(3)], 1)[..., 1::2],
    "pick": lambda net, x: x[:, [2, 0]].max(1).values.clamp(max=float("inf")),
    "mask": lambda net, x: torch.where(x > 0, x, x.exp()).masked_fill(x < -0.5, 0.0),
    "detach": lambda net, x: x * x.detach(),
    "weights as values": lambda net, x: F.conv2d(x, net.conv.weight.flip(2) * 2),
    "unsqueeze in place": lambda net, x: x.mean(1).unsqueeze_(1),
    "dropout by mode": lambda net, x: F.dropout(x, 0.3, net.training),
    "branch on mode": lambda net, x: net.conv(x) if net.training else -x,
    "attention": lambda net, x: x.flatten(2) @ x.flatten(2).transpose(1, 2),
} | {
    tail.__name__: tail
    for tail in (
        add_in_place,
        write_through_a_view,
        write_into_zeros,
        write_into_a_constant,
        write_a_buffer,
        without_gradients,
    )
}


@pytest.mark.parametrize("name", TAILS)
def test_habits_of_forward_survive(name):
    model = Net(TAILS[name])
    twin = reopened(model)
    again = reopened(twin)
    assert list(twin.state_dict()) == list(again.state_dict()) == list(model.state_dict())
    assert_same_pass(copy.deepcopy(twin), again, torch.randn(2, *SHAPE))
    for training, batch in [(True, 5), (False, 1), (True, 5)]:
        assert_same_pass(model.train(training), twin.train(training), torch.randn(batch, *SHAPE))


@pytest.mark.parametrize("name", TAILS)
def test_traced_shapes_are_the_real_ones(name):
    model = Net(TAILS[name]).eval()
    traced = trace(model, (4, *SHAPE))
    assert traced.shapes[traced.graph.output] == model(torch.randn(4, *SHAPE)).shape


@pytest.mark.parametrize("seed", range(8))
def test_random_nets_survive(seed):
    model, shape = random_net(torch, seed)
    twin = reopened(model, shape[1:])
    assert [path for path, _ in twin.named_modules()] == [path for path, _ in model.named_modules()]
    assert_same_pass(model, twin, torch.randn(shape))


def test_nested_outputs_keep_their_form():
    model = Net(lambda net, x: {"scores": x.mean((2, 3)), "rest": (x, [len(x), None])})
    x = torch.randn(5, *SHAPE)
    as_lists = [
        map_output(lambda v: v.tolist() if torch.is_tensor(v) else v, net(x))
        for net in (model, reopened(model))
    ]
    assert as_lists[0] == as_lists[1]


def test_shared_modules_and_tied_weights_stay_one():
    conv, tied = nn.Conv2d(3, 3, 3, padding=1), nn.Conv2d(3, 3, 3, padding=1)
    tied.weight = conv.weight
    tied.bias.requires_grad = False
    model = nn.Sequential(conv, conv, tied)
    twin = reopened(model)
    assert list(twin.state_dict()) == list(model.state_dict())
    assert twin[0] is twin[1]
    assert twin[2].weight is twin[0].weight
    assert_same_pass(model, twin, torch.randn(2, *SHAPE))


def test_training_goes_on_as_in_the_original():
    model = classifier()
    twin = reopened(model)
    x, labels = torch.randn(6, *SHAPE), torch.arange(6) % 3
    for net in (model, twin):
        torch.manual_seed(1)
        optimizer = optim.SGD(net.parameters(), lr=0.05)
        for _ in range(3):
            optimizer.zero_grad()
            F.cross_entropy(net(x), labels).backward()
            optimizer.step()
    assert twin[0][1].num_batches_tracked.item() == 3
    assert_same_pass(model.eval(), twin.eval(), x)


def test_parts_can_be_hooked_called_frozen_and_replaced():
    model, x = classifier(), torch.randn(4, *SHAPE)
    twin, seen, head = reopened(model), [], nn.Linear(48, 8)
    for net in (model, twin):
        net[0][1].eval()
        net.get_submodule("0.3").register_forward_hook(lambda *call: seen.append(call[2]))
        net.add_module("3", head)
    assert_same_pass(model, twin, x)
    assert_same(*seen)
    assert_same(model[0](x), twin[0](x))
    assert twin[0][1].num_batches_tracked.item() == 0


def test_replay_holds_no_more_values_than_the_original(monkeypatch):
    """A value that is held when the recording runs cannot be fused away."""
    model = Net(lambda net, x: F.max_pool2d(F.relu(net.conv(F.relu(x))), 2).exp())
    twin, held, flush = reopened(model), [], recording.flush

    def counting_flush():
        if recording.state.recording.nodes:
            held.append(sum(result() is not None for result in recording.state.recording.results))
        flush()

    monkeypatch.setattr(recording, "flush", counting_flush)
    twin(torch.randn(2, *SHAPE))
    assert held == [1]


def test_tracing_changes_nothing():
    def tail(net, x):
        net.plain += 1
        return write_a_buffer(net, x) + torch.randn(1)

    model = nn.Sequential(Net(tail), classifier())
    model[1][2].eval()
    before = copy.deepcopy(model.state_dict())
    torch.manual_seed(0)
    trace(model, (4, *SHAPE), training=True)
    drawn = torch.rand(3)
    torch.manual_seed(0)
    assert_same(drawn, torch.rand(3))
    assert model[0].plain.tolist() == [3, 1, 2]
    assert [module.training for module in model.modules()].count(False) == 1
    assert all(torch.equal(value, before[key]) for key, value in model.state_dict().items())


def test_tracing_allocates_no_activations():
    def tail(net, x):
        x = F.pad(torch.cat([x * 2 + 1, x.exp()], 1), (1, 1, 1, 1))
        return (x - x.mean((2, 3), keepdim=True)).permute(0, 2, 3, 1).flatten(1).softmax(1)

    model = Net(tail)
    tracemalloc.start()
    trace(model, (64, 3, 1024, 1024))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_nodes_know_their_module_and_weights():
    graph = trace(classifier(), (2, *SHAPE)).graph
    paths = [graph.calls[node.call].path for node in graph.nodes]
    assert paths == ["0.0", "0.1", "0.2", "0.3", "1", "2", "3"]
    assert graph.nodes[-1].operands[1] == Ref("tensor", "3.weight")


@pytest.mark.parametrize(
    ("tail", "cause"),
    [
        (lambda net, x: x if x.sum() > 0 else -x, "reads a tensor's values"),
        (lambda net, x: torch.from_numpy(x.detach().numpy() * 2), "reads a tensor's values"),
        (lambda net, x: x[x > 0], "picks cells by their values"),
        (lambda net, x: x + torch.randn_like(x), "draws random numbers"),
        (lambda net, x: torch.stack([image.sum() for image in x]), "loop over images"),
        (lambda net, x: x.view(2, 192), "fails on a batch of 3"),
        (lambda net, x: x * (1 / len(x)), "with the batch size"),
        (lambda net, x: x.mean((1, 2, 3)) + torch.arange(len(x)), "with the batch size"),
        (lambda net, x: x * 2 if len(x) > 16 else x + 2, "with the batch size"),
    ],
)
def test_a_graph_that_would_not_replay_is_refused(tail, cause):
    with pytest.raises(RunError, match=cause):
        freeze(Net(tail), SHAPE)


def test_noise_in_training_still_leaves_a_model_that_predicts():
    model = Net(lambda net, x: x + torch.randn_like(x) if net.training else x)
    twin, x = reopened(model), torch.randn(2, *SHAPE)
    with pytest.raises(RunError, match="evaluation only"):
        twin(x)
    assert_same(model.eval()(x), reopened(twin).eval()(x))


def test_another_input_size_is_refused():
    with pytest.raises(ShapeError, match=r"stored for \(N, 3, 8, 8\)"):
        reopened(classifier())(torch.zeros(1, 3, 9, 9))


def node(description, index):
    return description["graphs"]["train"]["nodes"][index]


@pytest.mark.parametrize(
    "damage",
    [
        lambda d: node(d, 0)["fields"].update(stride=[0, 1]),
        lambda d: node(d, 0)["fields"].update(stride=[1.0, 1]),
        lambda d: node(d, 0)["fields"].update(stride=[1, 1, 1]),
        lambda d: node(d, 0)["fields"].update(padding=[[-1, 3], [1, 1]]),
        lambda d: node(d, 0)["fields"].update(groups=0),
        lambda d: node(d, 0)["fields"].update(padding_mode="mirror"),
        lambda d: node(d, 0).update(operation="Pool"),
        lambda d: node(d, 0).update(operation="os.system"),
        lambda d: node(d, 0).update(operands=[{"node": 3}, {"tensor": "0.0.weight"}, None]),
        lambda d: node(d, 0).update(operands=[{"input": 0}, {"tensor": "3.weight"}, None]),
        lambda d: node(d, 1)["operands"].pop(),
        lambda d: node(d, 2)["fields"].update(function="eval"),
        lambda d: node(d, 2).update(operands=[1.0]),
        lambda d: node(d, 2).update(call=2),
        lambda d: node(d, 5)["fields"].update(p=2),
        lambda d: d["modules"].update(forward={"type": "ReLU", "settings": ""}),
        lambda d: d["modules"].update({"0.loop": {"same_as": "0"}}),
        lambda d: d["tensors"]["3.bias"].update(shape=[4]),
        lambda d: d.update(input_shape=[3, 0, 8]),
        lambda d: d.pop("format"),
    ],
)
def test_a_damaged_graph_is_refused(damage):
    description, arrays = stored(classifier())
    damage(description)
    with pytest.raises(RunError, match="damaged"):
        thaw(description, arrays)


def test_a_setting_that_goes_bad_at_another_batch_size_is_refused_there():
    description, arrays = stored(classifier())
    node(description, 0)["fields"]["dilation"] = [{"batch": [-1, 3]}, 1]
    with pytest.raises(RunError, match="damaged"):
        thaw(description, arrays)(torch.zeros(3, *SHAPE))


def test_a_newer_format_asks_for_an_upgrade():
    description, arrays = stored(classifier())
    with pytest.raises(RunError, match="Upgrade"):
        thaw(description | {"format": 99}, arrays)


def places(value):
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_one_wrong_value_is_refused_or_still_a_model():
    clean, arrays = stored(classifier())
    random = np.random.default_rng(0)
    wrong = [None, -1, 0, 10**30, 0.5, "x", [], {}, [[]], True, {"node": 99}]
    refused = 0
    for _ in range(300):
        description = copy.deepcopy(clean)
        spots = list(places(description))
        holder, key = spots[random.integers(len(spots))]
        holder[key] = wrong[random.integers(len(wrong))]
        try:
            model = thaw(description, arrays)
        except RunError:
            refused += 1
        else:
            trace(model, (5, *model.input_shape), training=True)
    assert refused > 200
