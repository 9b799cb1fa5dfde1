import json

import numpy as np
import pytest
from data_files import digits, noise, smooth_colours, write_folders, write_image, zip_of
from PIL import Image, ImageDraw, ImageFilter

from convlens.data import Preprocessing, load, read_batches
from convlens.data.reading import Crop
from convlens.errors import ArgumentError, DataError, ShapeError

IMAGES, LABELS = digits(200)
FOR_DIGITS = Preprocessing.from_images(IMAGES[..., None])
FOR_COLOURS = Preprocessing.from_images(smooth_colours(10, side=8))


def only_batch(inputs, preprocessing=FOR_DIGITS, **options):
    (batch,) = read_batches(inputs, preprocessing, **options)
    return batch


def test_preprocessing_normalises_each_channel():
    images = smooth_colours(10, side=8)
    batch = FOR_COLOURS(images)
    assert (batch.dtype, batch.shape, batch.flags.c_contiguous) == (np.float32, (10, 3, 8, 8), True)
    right = (images - images.mean(axis=(0, 1, 2))) / images.std(axis=(0, 1, 2))
    np.testing.assert_allclose(batch, right.transpose(0, 3, 1, 2), atol=1e-4)


@pytest.mark.parametrize("preprocessing", [FOR_DIGITS, FOR_COLOURS])
def test_preprocessing_survives_json(preprocessing):
    assert Preprocessing.from_json(json.loads(json.dumps(preprocessing.to_json()))) == preprocessing


def test_preprocessing_of_flat_images_and_of_wrong_ones():
    flat = np.full((3, 8, 8, 1), 7, np.uint8)
    assert np.abs(Preprocessing.from_images(flat)(flat)).max() < 1e-5
    with pytest.raises(ShapeError):
        FOR_DIGITS(flat)
    with pytest.raises(ArgumentError):
        Preprocessing((1, 8, 8), (0.5,), (0.0,))


def test_only_centred_light_strokes_are_taken_for_such():
    assert FOR_DIGITS.strokes.extent == pytest.approx(20 / 28, abs=0.01)
    padded = np.pad(IMAGES, ((0, 0), (14, 14), (14, 14)))
    scattered = np.stack([np.roll(image, n % 25 - 12, axis=1) for n, image in enumerate(padded)])
    for images in (255 - IMAGES, scattered, noise(0, (50, 28, 28))):
        assert Preprocessing.from_images(images[..., None]).strokes is None


def test_prediction_sees_the_pixels_that_training_saw(tmp_path):
    folder = write_folders(tmp_path / "set", {"a": 5, "b": 5}, shape=(130, 200, 3))
    train = load(folder).train
    batch = only_batch(list(train.names), Preprocessing.from_images(train.images))
    assert np.array_equal(batch.images, train.images)


def test_every_kind_of_input_in_one_call(tmp_path):
    file = write_image(tmp_path / "one.png", IMAGES[0])
    write_image(tmp_path / "folder" / "deep" / "a.bmp", IMAGES[1])
    write_image(tmp_path / "packed" / "a.png", IMAGES[2])
    np.savetxt(tmp_path / "rows.csv", IMAGES[3:5].reshape(2, -1), "%d", ",")
    np.save(tmp_path / "stack.npy", IMAGES[5:7])
    inputs = [file, str(tmp_path / "folder"), zip_of(tmp_path / "packed"), tmp_path / "rows.csv"]
    inputs += [tmp_path / "stack.npy", Image.fromarray(IMAGES[7]).convert("RGB"), IMAGES[8] / 255]
    inputs += [IMAGES[9:12], IMAGES[12:14, None], IMAGES[14][None], IMAGES[15].ravel()]
    batches = list(read_batches(inputs, FOR_DIGITS, batch_size=6))
    assert [len(batch.names) for batch in batches] == [6, 6, 4]
    assert np.array_equal(np.concatenate([it.images for it in batches])[..., 0], IMAGES[:16])
    assert batches[0].names[::4] == [str(file), f"{tmp_path / 'rows.csv'}:2"]
    assert not any(batch.notices for batch in batches)


def test_one_colour_image_with_channels_first_or_last():
    for image in (noise(0), noise(0).transpose(2, 0, 1)):
        assert np.array_equal(only_batch(image, FOR_COLOURS).images, [noise(0)])


def test_bad_files_are_all_named_or_skipped(tmp_path):
    write_image(tmp_path / "good.png", IMAGES[0])
    for name in ("a.png", "z.png"):
        (tmp_path / name).touch()
    with pytest.raises(DataError, match=r"(?s)a\.png.*z\.png.*--skip-bad"):
        only_batch(tmp_path)
    batch = only_batch(tmp_path, skip_bad=True)
    assert len(batch.names) == 1
    assert "Skipped 2 images" in batch.notices[0]
    with pytest.raises(DataError, match="is empty"):
        only_batch(tmp_path / "a.png", skip_bad=True)


def photograph(digit, scene):
    """The digit in ink, off-centre on unevenly lit and grainy paper."""
    ink = Image.new("L", (800, 600))
    large = Image.fromarray(digit).resize((224, 224), Image.Resampling.BICUBIC)
    large = large.point(lambda level: 255 * (level > 110))
    ink.paste(large.filter(ImageFilter.MinFilter(5)) if scene == "thin pen" else large, (480, 90))
    draw = ImageDraw.Draw(ink)
    if scene == "specks":
        for x, y in ((60, 500), (200, 80), (700, 520)):
            draw.ellipse((x, y, x + 9, y + 9), fill=255)
    page = (1 - 0.8 * np.asarray(ink) / 255) * np.linspace(230, 170, 800)
    if scene == "ruled":
        page[::50] *= 0.7
        page[1::50] *= 0.7
    elif scene == "shadow":
        page[250:] *= 0.6
    elif scene == "table":
        page[:, :150] = page[520:] = 60
    elif scene == "dim":
        page *= 0.4
    elif scene == "blackboard":
        page = 255 - page
    page += np.random.default_rng(0).normal(0, 3, page.shape)
    return np.clip(page, 0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "scene", ["plain", "thin pen", "specks", "ruled", "shadow", "table", "dim", "blackboard"]
)
def test_a_photo_of_a_digit_becomes_that_digit_and_says_so(tmp_path, scene):
    for number in range(6):
        write_image(tmp_path / f"{number}.jpg", photograph(IMAGES[number], scene))
    batch = only_batch(tmp_path)
    likeness = np.corrcoef(batch.images.reshape(6, -1), IMAGES.reshape(200, -1))[:6, 6:]
    assert LABELS[likeness.argmax(axis=1)].tolist() == LABELS[:6].tolist()
    assert likeness.diagonal().min() > 0.8
    (notice,) = batch.notices
    assert "cropped and centred" in notice
    assert ("inverted" in notice) == (scene != "blackboard")


def test_blank_paper_says_that_nothing_was_found():
    assert "no strokes" in only_batch(photograph(IMAGES[0] * 0, "plain")).notices[0]


def test_a_model_of_photos_gets_them_unchanged():
    batch = only_batch(Image.fromarray(photograph(IMAGES[0], "plain")), FOR_COLOURS)
    assert batch.images.mean() > 150
    assert not batch.notices


def test_one_image_as_a_grid_of_cells(tmp_path):
    np.savetxt(tmp_path / "digit.csv", IMAGES[0], "%d", ",")
    assert np.array_equal(only_batch(tmp_path / "digit.csv").images[..., 0], IMAGES[:1])


def test_preprocessing_takes_numpys_numbers():
    crop = Crop(0.875, "bilinear")
    given = Preprocessing(np.array([3, 8, 8]), np.zeros(3, "f"), np.ones(3, "f"), crop=crop)
    assert Preprocessing.from_json(json.loads(json.dumps(given.to_json()))) == given
    assert only_batch(Image.fromarray(noise(0, (20, 30, 3))), given).images.shape == (1, 8, 8, 3)
