import numpy as np
import pytest
from lens_nets import images, residual_net
from numpy.testing import assert_allclose, assert_array_equal
from peers import import_torchvision
from PIL import Image, ImageDraw

import convlens
from convlens import explain, models, nn
from convlens.data import Preprocessing
from convlens.data.reading import Crop
from convlens.errors import ArgumentError, LabelError, RunError
from convlens.runs.run import Run

X = images(3, 3, 16, 12)


def copy_weights(torch, ours, theirs):
    theirs.load_state_dict({k: torch.tensor(v.numpy()) for k, v in ours.state_dict().items()})
    return theirs.eval()


def torch_maps(torch, below, above, x, targets):
    x = torch.tensor(x, requires_grad=True)
    maps = below(x)
    chosen = above(maps)[range(len(x)), targets].sum()
    at_maps, at_input = torch.autograd.grad(chosen, [maps, x])
    cam = (at_maps.mean((2, 3), keepdim=True) * maps).sum(1, keepdim=True).relu().detach()
    cam = torch.nn.functional.interpolate(cam, x.shape[2:], mode="bilinear")[:, 0]
    found = cam, at_input.abs().amax(1)
    return [(one / one.amax((1, 2), keepdim=True).clamp_min(1e-30)).numpy() for one in found]


def test_grad_cam_and_saliency_match_pytorch():
    torch = pytest.importorskip("torch")
    ours, targets = residual_net(), [4, 0, 2]
    ours(convlens.tensor(2 * X + 1))  # moves the batch norm's statistics
    theirs = copy_weights(torch, ours, residual_net(torch))
    cam, saliency = torch_maps(torch, theirs.maps, theirs.scores, X, targets)
    assert cam.max() == 1
    assert_allclose(explain.grad_cam(ours, X, targets), cam, atol=1e-3)
    assert_allclose(explain.saliency(ours, X, targets), saliency, atol=1e-3)


def test_resnet_matches_pytorch_at_any_layer():
    torch = pytest.importorskip("torch")
    convlens.manual_seed(0)
    ours, x = models.resnet18(num_classes=7), images(1, 3, 128, 64)
    parts = list(
        copy_weights(torch, ours, import_torchvision().models.resnet18(num_classes=7)).children()
    )
    parts.insert(-1, torch.nn.Flatten())
    for layer, cut in ((None, 8), ("layer2", 6)):
        found = explain.grad_cam(ours, x, layer=layer)
        below, above = torch.nn.Sequential(*parts[:cut]), torch.nn.Sequential(*parts[cut:])
        cam, saliency = torch_maps(torch, below, above, x, found.targets)
        assert cam.max() == 1
        assert_allclose(found, cam, atol=1e-3)
    assert_allclose(explain.saliency(ours, x), saliency, atol=1e-3)


def scattered(part, count, seed):
    """Digits at random places on a 56 × 56 canvas, and the box around each one's ink."""
    x, boxes = np.zeros((count, 1, 56, 56), np.float32), np.zeros((count, 56, 56), bool)
    corners = np.random.default_rng(seed).integers(0, 29, (count, 2))
    for canvas, box, digit, (top, left) in zip(x, boxes, part.images[:count], corners, strict=True):
        canvas[0, top : top + 28, left : left + 28] = digit[..., 0] / 255
        rows, columns = np.nonzero(canvas[0])
        box[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1] = True
    return x, boxes


def scattered_digits_net(seed):
    convlens.manual_seed(seed)
    layers = []
    for inputs, outputs in ((1, 16), (16, 32)):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(outputs), nn.ReLU()]
    layers += [nn.Conv2d(32, 64, 3, padding=1), nn.BatchNorm2d(64), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def test_grad_cam_finds_a_digit_placed_at_random():
    data = convlens.data.load("sample")
    images, labels = scattered(data.train, 10_000, 0)[0], data.train.labels
    (x, boxes), hits = scattered(data.test, 300, 1), []
    for seed in range(4):  # one net's share moves by a few points with the rounding of its training
        model = scattered_digits_net(seed)
        optimizer = convlens.optim.Adam(model.parameters())
        schedule = convlens.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, total_steps=600)
        for rows in np.random.default_rng(seed).integers(0, len(images), (600, 32)):
            optimizer.zero_grad()
            scores = model(convlens.tensor(images[rows]))
            nn.functional.cross_entropy(scores, convlens.tensor(labels[rows])).backward()
            optimizer.step()
            schedule.step()
        maps = np.asarray(explain.grad_cam(model, x, layer="10")).reshape(300, -1)
        hits.append(boxes.reshape(300, -1)[range(300), maps.argmax(axis=1)].mean())
    assert np.mean(hits) >= 0.9, hits
    others = np.asarray(explain.grad_cam(scattered_digits_net(0), x, layer="10")).reshape(300, -1)
    assert np.abs(maps - others).max(axis=1).mean() > 0.5


def finder():
    """Class "light" counts the light in the image, and class "dark" its lack."""
    model = nn.Sequential(
        nn.Conv2d(1, 1, 1, bias=False),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(1, 2, bias=False),
    )
    model.load_state_dict(
        {"0.weight": convlens.ones(1, 1, 1, 1), "4.weight": convlens.tensor([[1.0], [-1.0]])}
    )
    return model


def as_run(preprocessing):
    return Run(finder(), ["light", "dark"], preprocessing)


def test_a_class_that_no_channel_supports_gets_zeros_and_the_picture_says_so(tmp_path):
    found = explain.grad_cam(finder(), np.abs(images(1, 8, 8)), target=1)
    assert_array_equal(found, np.zeros((8, 8)))
    found.save(tmp_path / "empty.svg")
    assert "Empty: no evidence for it." in (tmp_path / "empty.svg").read_text("utf-8")


def centre(values):
    return [np.average(places, weights=values) for places in np.indices(values.shape)]


@pytest.mark.parametrize("crop", [None, Crop(0.875, "bilinear")])
@pytest.mark.parametrize("kind", ["file", "turned", "pillow", "array"])
def test_heat_lies_on_the_original_photo(tmp_path, kind, crop):
    pixels = np.zeros((200, 330), np.uint8)
    pixels[40:70, 200:230] = 255
    photo = {"pillow": Image.fromarray(pixels), "array": pixels}.get(kind, tmp_path / "photo.png")
    exif = Image.Exif()
    exif[0x0112] = 6 if kind == "turned" else 1
    Image.fromarray(np.rot90(pixels, kind == "turned")).save(tmp_path / "photo.png", exif=exif)
    found = explain.grad_cam(as_run(Preprocessing((1, 56, 56), (0.0,), (1.0,), crop=crop)), photo)
    assert (found.shape, found.labels) == ((56, 56), ["light"])
    assert found.overlay().shape == (200, 330, 3)
    assert_allclose(centre(found.on_photo()), centre(pixels), atol=2)


def test_heat_is_drawn_in_place_behind_a_convolution_without_padding():
    model, x = finder(), np.zeros((1, 30, 24), np.float32)
    model[0] = nn.Conv2d(1, 1, 9, stride=2, bias=False)
    nn.init.zeros_(model[0].weight)
    model[0].weight.data[0, 0, 4, 4] = 1
    x[0, 6, 16] = 1
    assert_allclose(centre(explain.grad_cam(model, x).on_photo()), (6, 16), atol=0.01)


@pytest.mark.parametrize(
    ("build", "side", "layer"),
    [(models.digit_cnn, 28, "4"), (models.bn_cnn, 28, "10"), (models.photo_cnn, 56, "16")],
)
def test_the_layer_that_grad_cam_picks(build, side, layer):
    assert explain.grad_cam(build((1, side, side)), images(1, side, side)).layer == layer


def test_heat_lies_on_handwriting_that_was_cropped_and_centred():
    page = Image.new("L", (900, 700), 230)
    ImageDraw.Draw(page).line([(600, 120), (720, 115), (650, 330)], fill=20, width=14)
    ImageDraw.Draw(page).ellipse((100, 600, 106, 606), fill=20)  # a speck
    digits = Preprocessing.from_images(convlens.data.load("sample").test.images)
    heat = explain.grad_cam(as_run(digits), page).on_photo()
    assert_allclose(centre(heat), centre(np.asarray(page)[:500] < 128), atol=8)


def test_occlusion_is_the_mean_fall_over_the_patches_that_cover_a_pixel():
    model = residual_net().eval()

    def score(x):
        return model.scores(model.maps(convlens.tensor(x[None])))[0, 3].item()

    falls = np.full((9, 16, 12), np.nan)
    corners = [(top, left) for top in (0, 5, 10) for left in (0, 5, 6)]
    for fall, (top, left) in zip(falls, corners, strict=True):
        hidden = X[0].copy()
        hidden[:, top : top + 6, left : left + 6] = 0.5
        fall[top : top + 6, left : left + 6] = score(X[0]) - score(hidden)
    found = explain.occlusion(model, X, 3, size=6, stride=5, fill=0.5)
    assert_allclose(found.raw[0], np.nanmean(falls, axis=0), atol=1e-5)


@pytest.mark.parametrize("method", [explain.grad_cam, explain.saliency, explain.occlusion])
def test_a_batch_gives_what_its_images_give_alone(method, monkeypatch):
    model, targets = residual_net(), convlens.tensor([1, 4, 2])
    alone = [method(model, x, target) for x, target in zip(X, targets, strict=True)]
    monkeypatch.setattr("convlens.explain.inputs.PIXELS_IN_A_BATCH", 2 * 16 * 12)
    assert_allclose(method(model, convlens.tensor(X), targets), alone, atol=1e-4)


def test_mistakes_are_named():
    run, x = as_run(Preprocessing((1, 8, 8), (0.0,), (1.0,))), images(1, 8, 8)
    assert explain.saliency(run, x, "Dark").targets == [1]
    for error, words, call in [
        (LabelError, "such as 'light'", lambda: explain.grad_cam(run, x, "lihgt")),
        (LabelError, "0 to 1", lambda: explain.grad_cam(run, x, 2)),
        (ArgumentError, "2 targets", lambda: explain.grad_cam(run, x, [0, 1])),
        (ArgumentError, "no height and width", lambda: explain.grad_cam(run, x, layer="4")),
        (
            ArgumentError,
            "saliency or occlusion",
            lambda: explain.grad_cam(models.mlp((1, 8, 8)), x),
        ),
        (ArgumentError, "load_run", lambda: explain.grad_cam("runs/1", x)),
        (ArgumentError, "number of pixels", lambda: explain.occlusion(run, x, stride=0)),
        (RunError, "not finite", lambda: explain.grad_cam(run, x * np.nan)),
    ]:
        with pytest.raises(error, match=words):
            call()
