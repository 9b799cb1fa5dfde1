import json
from pathlib import Path

import numpy as np
import pytest
from data_files import contents, digits, expected, noise, write_folders, write_idx, write_image
from hypothesis import given
from hypothesis import strategies as st

from convlens.data import Preprocessing, fingerprints, load, load_test
from convlens.errors import DataError

IMAGES, LABELS = digits(200)


def test_the_split_is_stratified_seeded_and_recorded():
    labels = np.repeat([0, 1], [190, 10])
    data = load((IMAGES, labels), seed=3)
    assert np.bincount(data.test.labels).tolist() == [38, 2]
    assert json.loads(json.dumps(data.split))["seed"] == 3
    reversed_rows = load((IMAGES[::-1], labels[::-1]), seed=3)
    assert set(reversed_rows.test.fingerprints) == set(data.test.fingerprints)
    assert set(load((IMAGES, labels), seed=4).test.fingerprints) != set(data.test.fingerprints)


@given(st.lists(st.integers(0, 29), max_size=80), st.integers(0, 99))
def test_copies_stay_on_one_side_and_nothing_is_lost(picks, seed):
    rows = np.array([0, 1, 2, 3, *picks])
    data = load((IMAGES[rows], rows % 2), seed=seed)
    assert contents(data) == expected(IMAGES[rows], rows % 2)
    assert set(data.train.labels) == set(data.test.labels) == {0, 1}
    assert not set(data.train.fingerprints) & set(data.test.fingerprints)


@pytest.mark.parametrize("seed", range(5))
def test_shots_stay_together_and_a_copy_joins_their_folders(tmp_path, seed):
    write_folders(tmp_path, {f"{name}/{shoot}": 3 for name in "ab" for shoot in "vwxyz"})
    for shoot in "vw":
        write_image(tmp_path / "a" / shoot / "copy.png", noise(99))
    data = load(tmp_path, seed=seed)
    train, test = ({Path(name).parent for name in part.names} for part in (data.train, data.test))
    assert len(test) in (2, 3)
    assert {folder.parent.name for folder in test} == {"a", "b"}
    assert not train & test
    assert (tmp_path / "a" / "v" in train) == (tmp_path / "a" / "w" in train)


def test_a_class_with_one_subfolder_is_still_split(tmp_path):
    assert len(load(write_folders(tmp_path, {"a/images": 5, "b/images": 5})).test) == 2


def test_copies_across_a_given_split_are_pointed_out():
    data = load(((IMAGES[:150], LABELS[:150]), (IMAGES[147:], LABELS[147:])))
    assert any("copies of 3 test images" in notice for notice in data.notices)


def test_fingerprints_never_change_and_see_every_pixel():
    assert fingerprints(np.array([[[[1]]]], np.uint8)).tolist() == [0xE220A8397B1DCDAF]
    one_pixel = np.eye(75, dtype=np.uint8).reshape(75, 5, 5, 3) * 128
    pairs = [a + b for n, a in enumerate(one_pixel) for b in one_pixel[:n]]
    images = np.concatenate([one_pixel, pairs])
    assert len(set(fingerprints(images))) == len(images)


def scored(source, data, **options):
    preprocessing = Preprocessing.from_images(data.train.images)
    seen = data.train.fingerprints
    return load_test(source, preprocessing, data.classes, trained_on=seen, **options)


def test_a_model_is_scored_on_what_it_did_not_train_on(tmp_path):
    write_folders(tmp_path, {"a": 10, "b": 10}, shape=(150, 120, 3))
    data = load(tmp_path, seed=7)
    for source in (tmp_path, data):
        test = scored(source, data).test
        assert list(test.names) == list(data.test.names)
        assert np.array_equal(test.images, data.test.images)
    with pytest.raises(DataError, match="trained on every image"):
        scored((data.train.images, np.array(data.classes)[data.train.labels]), data)


def test_a_given_test_part_is_scored_as_it_is():
    data = load("sample")
    assert np.array_equal(scored("sample", data).test.images, data.test.images)


def test_scoring_matches_classes_by_name_and_fits_the_shape(tmp_path):
    data = load(write_folders(tmp_path / "old", {"ant": 2, "bee": 2, "cat": 2}))
    new = write_folders(tmp_path / "new", {"cat": 2}, shape=(20, 30))
    test = scored(new, data).test
    assert (test.labels.tolist(), test.images.shape) == ([2, 2], (2, 8, 8, 3))
    write_folders(new, {"dog": 1})
    with pytest.raises(DataError, match="does not know: dog"):
        scored(new, data)
    assert scored(new, data, skip_bad=True).test.labels.tolist() == [2, 2]


def test_the_same_files_score_alike_with_and_without_class_names(tmp_path):
    named, bare = (write_idx(tmp_path / n, "train", IMAGES, LABELS) for n in ("fashion", "copy"))
    for trained, other in ((named, bare), (bare, named)):
        data = load(trained)
        assert np.array_equal(scored(other, data).test.labels, data.test.labels)


def test_large_drawings_are_recognised_again_though_a_model_would_redraw_them(tmp_path):
    for number, image in enumerate(IMAGES[:40]):
        large = image.repeat(20, axis=0).repeat(20, axis=1)
        off_centre = np.roll(large, 100 * (number == 0), axis=1)
        write_image(tmp_path / str(number % 2) / f"{number}.jpg", off_centre)
    data = load(tmp_path)
    assert Preprocessing.from_images(data.train.images).strokes
    assert list(scored(tmp_path, data).test.names) == list(data.test.names)
