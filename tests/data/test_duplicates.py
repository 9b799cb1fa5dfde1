import io

import numpy as np
import pytest
from data_files import digits, noise, photo
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageEnhance

from convlens.data import load
from convlens.data.duplicates import near_duplicates, search
from convlens.data.duplicates.linking import joined


def as_jpeg(image, quality):
    stream = io.BytesIO()
    image.save(stream, "JPEG", quality=quality)
    return Image.open(stream)


def stacked(images, side=64):
    return np.stack([np.atleast_3d(image.resize((side, side))) for image in images])


EDITS = {
    "saved again": lambda image: as_jpeg(image, 30),
    "halved": lambda image: image.reduce(2),
    "lighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "gamma": lambda image: image.point(lambda level: 255 * (level / 255) ** 0.6),
    "grey": lambda image: image.convert("L").convert("RGB"),
    "cropped": lambda image: image.crop((5, 4, 123, 92)),
    "cropped on one side": lambda image: as_jpeg(image.crop((6, 0, 128, 96)), 70),
}


@pytest.mark.parametrize("count", [2, 50])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_photo_is_joined_to_its_original_alone(edit, count):
    photos = [Image.fromarray(photo(seed)) for seed in range(count)]
    groups = near_duplicates(stacked([*photos, *map(EDITS[edit], photos)]))
    assert groups.tolist() == [*range(count)] * 2


def test_copies_are_found_among_more_images_than_a_bucket_holds(monkeypatch):
    monkeypatch.setattr(search, "BUCKET", 64)
    photos = [Image.fromarray(photo(seed)) for seed in range(300)]
    groups = near_duplicates(stacked([*photos, *map(EDITS["cropped"], photos[:40])], 32))
    assert groups[:300].tolist() == [*range(300)]
    assert (groups[300:] == groups[:40]).sum() >= 36


def test_different_digits_are_apart_and_saved_ones_are_joined():
    images, _ = digits(10_000)
    saved = [np.asarray(as_jpeg(Image.fromarray(image), 85)) for image in images[:20]]
    groups = near_duplicates(np.concatenate([images, saved])[..., None])
    assert groups.tolist() == [*range(10_000), *range(20)]


def shapes(count, background, grain):
    random = np.random.default_rng(0)
    for number in range(count):
        image = background.resize((48, 48))
        x, y, radius = *random.uniform(16, 32, 2), random.uniform(6, 14)
        pen = ImageDraw.Draw(image)
        (pen.ellipse, pen.rectangle)[number % 2](
            (x - radius, y - radius, x + radius, y + radius), 255
        )
        yield (np.asarray(image) + random.normal(0, grain, (48, 48))).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("count", [20, 200])
@pytest.mark.parametrize("grain", [0, 10])
@pytest.mark.parametrize("is_plain", [True, False])
def test_look_alike_shapes_are_not_copies(count, grain, is_plain):
    background = Image.new("L", (1, 1)) if is_plain else Image.fromarray(photo(0)).convert("L")
    data = load((np.stack(list(shapes(count, background, grain))), np.arange(count) % 2))
    assert data.split["copies"] <= count / 20
    assert np.bincount(data.test.labels).tolist() == [count // 10] * 2


@pytest.mark.parametrize("count", [10, 40])
def test_classes_of_nearly_equal_images_keep_their_test_split(count):
    images = np.stack([photo(n % 2) // 2 + noise(n, (96, 128, 3)) // 64 for n in range(count)])
    data = load((images, np.arange(count) % 2))
    assert np.bincount(data.test.labels).tolist() == [count // 10] * 2
    assert data.notices[0].startswith(f"{count} images are nearly the same")


@pytest.mark.parametrize("shape", [(1, 1, 1), (16, 17, 3), (32, 32, 1), (2, 600, 3)])
def test_blank_images_are_copies_only_if_identical(shape):
    images = np.stack([np.full(shape, level, np.uint8) for level in (0, 9, 0, 255)])
    assert near_duplicates(images).tolist() == [0, 1, 0, 2]
    assert near_duplicates(images[:0]).tolist() == []


@given(st.lists(st.tuples(st.integers(0, 11), st.integers(0, 11)), min_size=1))
def test_joining_gives_each_row_the_lowest_that_it_can_reach(pairs):
    first, second = np.array(pairs).T
    reaches = np.eye(12, dtype=bool)
    reaches[first, second] = reaches[second, first] = True
    lowest = np.linalg.matrix_power(reaches, 12).argmax(axis=1)
    assert joined(np.arange(12), first, second).tolist() == lowest.tolist()
