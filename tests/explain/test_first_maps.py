"""The map that is drawn when no method or layer is named, and which class it is about."""

import copy

import numpy as np
import pytest
from lens_nets import images, residual_net
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import convlens
from convlens import explain, models, nn
from convlens.errors import UnsupportedError
from convlens.explain.attribution.backgrounds import has_plain_background
from convlens.models.catalog import SMALL_NETS

X = images(6, 1, 12, 12)
METHODS = [
    explain.heat_map,
    explain.grad_cam,
    explain.saliency,
    explain.occlusion,
    explain.integrated_gradients,
]


@pytest.fixture(scope="module")
def digits():
    return convlens.data.load("sample")


def brief_run(model, digits, folder):
    few = digits.train.images[:2000], digits.train.labels[:2000]
    return convlens.fit(model, few, epochs=2, out=folder / "run", verbose=False)


def share_of_peaks_in(heat, masks):
    maps = np.asarray(heat).reshape(len(masks), -1)
    assert maps.any(axis=1).all()
    return masks.reshape(len(masks), -1)[range(len(masks)), maps.argmax(axis=1)].mean()


def likeness(first, second, masks):
    triples = zip(np.asarray(first), np.asarray(second), masks, strict=True)
    return np.mean([np.corrcoef(a[mask], b[mask])[0, 1] for a, b, mask in triples if b[mask].any()])


@pytest.mark.parametrize("name", SMALL_NETS)
def test_the_first_map_lies_on_the_digit_and_follows_the_class_and_weights(name, digits, tmp_path):
    run, pixels = brief_run(name, digits, tmp_path), digits.test.images[:100]
    x, ink = run.preprocessing(pixels), pixels[..., 0] > 50
    heat = explain.heat_map(run, x)
    assert heat.method == "Integrated gradients"
    assert share_of_peaks_in(heat, ink) >= 0.95
    assert likeness(heat, explain.heat_map(run, x, (heat.targets + 3) % 10), ink) < 0.5
    untrained = SMALL_NETS[name].build((1, 28, 28), 10)
    assert likeness(heat, explain.heat_map(untrained, x, heat.targets), ink) < 0.5
    assert_allclose(explain.overview(run, x[0]).heat_maps[0], heat[0], atol=0.05)
    if name != "mlp":
        beside_ink = nn.functional.max_pool2d(convlens.tensor(ink[:, None]).float(), 3, 1, 1)
        cam = explain.grad_cam(run, x)
        assert cam.method == "HiResCAM"
        assert share_of_peaks_in(cam, beside_ink.numpy()) >= 0.95
        assert explain.grad_cam(run, x[0], layer=cam.layer).method == "Grad-CAM"


def test_a_background_may_have_any_colour_and_some_noise(digits):
    x = digits.test.images[:50].transpose(0, 3, 1, 2) / 255
    noise = np.random.default_rng(0).normal(0, 0.05, x.shape)
    for plain in (x, 1 - x, x + noise, 7 - x * np.array([1, 0.5, 0]).reshape(3, 1, 1)):
        assert has_plain_background(plain).all()
    assert not has_plain_background(np.concatenate([noise, 0 * x])).any()


def blur_and_average(weight):
    pools = nn.AdaptiveAvgPool2d(1), nn.Flatten()
    model = nn.Sequential(nn.Conv2d(1, 1, 16, 16), nn.ReLU(), *pools, nn.Linear(1, 2))
    weights = {"0.weight": convlens.ones(1, 1, 16, 16) * weight, "0.bias": convlens.zeros(1)}
    weights |= {"4.weight": convlens.tensor([[1.0], [-1.0]]), "4.bias": convlens.tensor([1.0, 0])}
    model.load_state_dict(weights)
    return model


def test_a_large_image_keeps_grad_cam_where_that_lies_on_the_object():
    solid, thin = np.zeros((2, 1, 128, 128), np.float32)
    solid[0, 32:96, 32:96] = thin[0, 32:96, 50:52] = 1
    assert explain.heat_map(blur_and_average(1), solid).method == "Grad-CAM"
    assert explain.heat_map(blur_and_average(1), thin).method == "Integrated gradients"
    assert (
        explain.heat_map(blur_and_average(1), np.abs(X[0]).repeat(8, 1).repeat(8, 2)).layer == "1"
    )


def test_an_empty_grad_cam_for_the_predicted_class_is_replaced():
    photo = np.abs(images(1, 96, 96))
    assert explain.heat_map(blur_and_average(-1), photo).method == "Integrated gradients"


def test_integrated_gradients_add_up_to_the_rise_in_score():
    model, x = residual_net().eval(), np.pad(images(3, 3, 12, 8), [(0, 0), (0, 0), (2, 2), (2, 2)])
    found = explain.integrated_gradients(model, x + 0.5, 2, steps=128)
    blank = explain.saliency(model, 0 * x + 0.5).scores
    assert_allclose(found.raw.sum(axis=(1, 2)), (found.scores - blank)[:, 2], atol=5e-3)


class Binary(nn.Module):
    def __init__(self, ending):
        super().__init__()
        convlens.manual_seed(0)
        layers = nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Flatten(), nn.Linear(576, 1)
        self.body, self.ending = nn.Sequential(*layers), ending
        self.body[3].bias.data -= self.body(convlens.tensor(X)).mean().item()

    def forward(self, x):
        return self.ending(self.body(x))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "ending",
    [
        lambda z: z,
        lambda z: z.squeeze(),
        convlens.sigmoid,
        lambda z: z.sigmoid().squeeze(1),
        lambda z: z.view(-1).sigmoid(),
        lambda z: z.sigmoid()[:, 0],
    ],
)
def test_one_output_is_explained_as_two_classes(method, ending):
    model, twin = Binary(ending), Binary(lambda z: convlens.cat([-z, z], 1))
    chances = model.body(convlens.tensor(X)).sigmoid().detach().numpy()[:, 0]
    assert chances.min() < 0.5 < chances.max()
    found = method(model, X)
    assert_array_equal(found.targets, chances > 0.5)
    assert_allclose(found.probabilities, np.maximum(chances, 1 - chances), atol=1e-5)
    assert_allclose(method(model, X, 0).probabilities, 1 - chances, atol=1e-5)
    for target in (None, 0, 1):
        assert_allclose(method(model, X, target).raw, method(twin, X, target).raw, atol=1e-5)
    assert found.inputs.ranking()[0] == (found.labels[0], pytest.approx(found.probabilities[0]))


def test_each_class_of_one_output_can_be_grown():
    grown = explain.maximize(Binary(convlens.sigmoid), input_shape=(1, 12, 12), steps=20)
    assert explain.saliency(Binary(convlens.sigmoid), grown.images).labels == ["0", "1"]


def test_a_sigmoid_for_each_label_gives_its_own_probabilities():
    model = nn.Sequential(nn.Flatten(), nn.Linear(144, 3), nn.Sigmoid())
    expected = model(convlens.tensor(X)).detach().numpy().max(axis=1)
    assert_allclose(explain.saliency(model, X).probabilities, expected, atol=1e-6)


@pytest.mark.parametrize("method", [*METHODS, explain.overview])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_model_that_gives_a_map_is_refused(method, channels):
    model = nn.Sequential(nn.Conv2d(1, 4, 2, 2), nn.ReLU(), nn.ConvTranspose2d(4, channels, 2, 2))
    with pytest.raises(UnsupportedError, match="not one score for each class"):
        method(model, X[0])
    assert explain.feature_maps(model, X[0])["2"].shape[-2:] == (12, 12)


def test_a_fitted_module_takes_pictures_as_its_run_does(digits, tmp_path):
    model = models.bn_cnn()
    run = brief_run(model, digits, tmp_path)
    pixels = digits.test.images[0]
    page = Image.fromarray(255 - pixels[..., 0]).resize((90, 90))
    for picture in (pixels, page, pixels[..., 0] / 255):
        expected = explain.saliency(run, picture)
        for same in (model, copy.deepcopy(model), convlens.load_run(run.path).model):
            found = explain.saliency(same, picture)
            assert_array_equal(found.inputs.x, expected.inputs.x)
            assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
    assert_array_equal(explain.saliency(model, X).inputs.x, X)
