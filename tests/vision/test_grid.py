import numpy as np
import pytest
from peers import import_torchvision
from PIL import Image

import convlens
from convlens.errors import ShapeError
from convlens.utils import make_grid, save_image


def test_two_grey_pixels():
    grid = make_grid(convlens.tensor([1.0, 2.0]).view(2, 1, 1, 1), padding=1, pad_value=9)
    assert grid.tolist() == [[[9] * 5, [9, 1, 9, 2, 9], [9] * 5]] * 3


@pytest.mark.parametrize("shape", [(5, 4), (1, 5, 4), (3, 5, 4), (11, 1, 5, 4), (4, 3, 5, 4)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"nrow": 3, "padding": 1, "pad_value": 0.5},
        {"normalize": True, "padding": 0},
        {"normalize": True, "scale_each": True},
        {"normalize": True, "value_range": (-1, 1)},
    ],
)
def test_matches_torchvision(shape, options, tmp_path):
    vision, torch = import_torchvision(), pytest.importorskip("torch")
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    ours, theirs = convlens.tensor(values, requires_grad=True), torch.tensor(values)
    expected = vision.utils.make_grid(theirs, **options).numpy()
    np.testing.assert_allclose(make_grid(ours, **options).numpy(), expected, atol=1e-6, strict=True)

    save_image(ours, tmp_path / "ours.png", **options)
    vision.utils.save_image(theirs, tmp_path / "theirs.png", **options)
    with Image.open(tmp_path / "ours.png") as saved, Image.open(tmp_path / "theirs.png") as other:
        assert saved.tobytes() == other.tobytes()


def test_a_list_is_a_batch():
    images = convlens.rand(3, 1, 2, 2)
    assert make_grid(list(images)).tolist() == make_grid(images).tolist()


def test_a_flat_image_is_refused():
    with pytest.raises(ShapeError, match="view"):
        make_grid(convlens.ones(784))
