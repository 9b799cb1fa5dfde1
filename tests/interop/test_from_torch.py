import pytest
from interop_cases import CASES, SHAPE, assert_same, images, model_of, outputs, with_random_weights
from random_nets import random_net

import convlens
from convlens.errors import RunError, UnsupportedError
from convlens.interop import from_onnx, from_torch, to_torch

torch = pytest.importorskip("torch")
nn = torch.nn


@pytest.mark.parametrize("seed", range(8))
def test_a_random_net_of_pytorch_s_is_the_same_in_both_modes(seed):
    torch.manual_seed(seed)
    module, (_, *shape) = random_net(torch, seed)
    model, x = from_torch(module, shape), images(shape)
    assert model.training == module.training
    assert list(model.state_dict()) == list(module.state_dict())
    for training in (True, False):
        assert_same(outputs(model.train(training), x), outputs(module.train(training), x, torch))
    state = [[value.numpy() for value in net.state_dict().values()] for net in (model, module)]
    assert_same(*state)


@pytest.mark.parametrize("seed", range(8, 20))
def test_a_random_net_comes_back(seed):
    model, (_, *shape) = random_net(convlens, seed)
    back = from_torch(to_torch(with_random_weights(model, seed), shape), shape)
    assert_same(outputs(back, images(shape)), outputs(model, images(shape)))


@pytest.mark.parametrize("name", ["run", "place", "finished", "model"])
def test_a_layer_keeps_any_name(name):
    module, x = nn.Sequential(), images((3,))
    module.add_module(name, nn.Linear(3, 2))
    model = from_torch(module, (3,))
    assert list(model.state_dict()) == list(module.state_dict())
    assert_same(outputs(model, x), outputs(module, x, torch))


@pytest.mark.parametrize("name", CASES)
def test_operations_go_both_ways(name):
    module, x = model_of(torch, CASES[name]), images(SHAPE)
    expected = outputs(module, x, torch)
    assert_same(outputs(from_torch(module, SHAPE), x), expected)
    assert_same(outputs(to_torch(model_of(convlens, CASES[name]), SHAPE), x, torch), expected)


class Net(nn.Module):
    """Mostly of layers that convlens lacks."""

    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(
            nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"),
            *(nn.BatchNorm2d(6), nn.ReLU6(inplace=True), nn.Hardswish(), nn.GroupNorm(2, 6)),
            *(nn.SiLU(), nn.GELU(), nn.PReLU(6), nn.ELU(), nn.InstanceNorm2d(6), nn.Mish()),
            nn.Upsample(scale_factor=2, mode="bilinear"),
            *(nn.MaxPool2d(3, 2, ceil_mode=True), nn.AvgPool2d(3), nn.Dropout2d()),
        )
        self.norm, self.fc = nn.LayerNorm(6), nn.Linear(54, 3)
        self.register_buffer("shift", torch.randn(6), persistent=False)

    def forward(self, x):
        left, right = self.features(x).chunk(2, 1)
        x = self.norm(torch.cat([right, left], 1).permute(0, 2, 3, 1)) + self.shift
        return self.fc(x.reshape(x.size(0), -1)).log_softmax(1)


def test_layers_keep_their_names_and_can_be_watched():
    module, x = Net().eval(), images(SHAPE)
    model, seen = from_torch(module, SHAPE), []
    model.features[0].register_forward_hook(lambda *call: seen.append(call[2].shape))
    assert_same(outputs(model, x), outputs(module, x, torch))
    assert seen == [(5, 6, 9, 10)]
    assert "GroupNorm" in str(convlens.summary(model, SHAPE))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "options",
    [
        {"dynamo": False, "opset_version": 13},
        {"dynamo": False, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}},
        {"dynamo": True, "verbose": False},
    ],
)
def test_files_of_pytorch_s_exporters_are_read(options, tmp_path):
    pytest.importorskip("onnxscript" if options["dynamo"] else "onnx")
    module, x = Net().eval(), images(SHAPE)
    torch.onnx.export(module, (torch.zeros(1, *SHAPE),), tmp_path / "net.onnx", **options)
    assert_same(outputs(from_onnx(tmp_path / "net.onnx"), x), outputs(module, x, torch))


def test_a_forward_that_reads_the_batch_size_follows_it():
    module = model_of(torch, lambda lib, F, x: x.view(len(x), -1) + len(x))
    x = images(SHAPE)
    assert_same(outputs(from_torch(module, SHAPE), x), outputs(module, x, torch))


def test_what_cannot_be_imported_is_explained():
    with pytest.raises(UnsupportedError, match="cosh, sinh"):
        from_torch(model_of(torch, lambda lib, F, x: x.sinh().cosh()), SHAPE)
    with pytest.raises(UnsupportedError, match="cannot follow"):
        from_torch(model_of(torch, lambda lib, F, x: x if x.sum() > 0 else -x), SHAPE)


def test_a_module_whose_training_cannot_be_imported_still_predicts():
    class Noisy(nn.Module):
        def forward(self, x):
            return x + torch.randn_like(x) if self.training else x * 2

    model = from_torch(Noisy(), (3,))
    assert model(convlens.ones(1, 3)).tolist() == [[2, 2, 2]]
    with pytest.raises(RunError, match="randn_like"):
        model.train()(convlens.ones(1, 3))
