import csv
import json
from pathlib import Path

import numpy as np
import pytest
from data_files import digits, noise, photo, write_folders, write_image
from hypothesis import given
from hypothesis import strategies as st

from convlens.data import Preprocessing, Split, describe, load, load_test
from convlens.data.splitting import folds, hold_out
from convlens.errors import DataError

IMAGES, LABELS = digits(60)[0], np.arange(60) % 2
PATIENTS = [f"p{row // 4}" for row in range(60)]  # each has both classes


def write_table(path, rows):
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return path


def write_source(root, kind, heading, values=PATIENTS):
    if kind == "npz":
        np.savez(root / "a.npz", images=IMAGES, labels=LABELS, **{heading: values})
        return root / "a.npz"
    if kind == "pixels":
        header = [heading, "kind", *(f"pixel{n}" for n in range(784))]
        rows = [[values[n], LABELS[n], *IMAGES[n].ravel()] for n in range(60)]
        return write_table(root / "a.csv", [header, *rows])
    for n, image in enumerate(IMAGES):
        write_image(root / ("images" if kind == "names" else str(LABELS[n])) / f"i{n}.png", image)
    rows = [[values[n], f"i{n}", LABELS[n]] for n in range(60)]
    write_table(root / "metadata.csv", [[heading, "image_id", "kind"], *rows])
    return root


def patients(split):
    row_of = {image.tobytes(): row for row, image in enumerate(IMAGES)}
    return {PATIENTS[row_of[image.tobytes()]] for image in split.images}


def scored(source, data, **options):
    preprocessing = Preprocessing.from_images(data.train.images)
    seen = data.train.fingerprints
    return load_test(source, preprocessing, data.classes, trained_on=seen, **options)


KINDS = ["npz", "pixels", "names", "folders"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("heading", "choice"),
    [("lesion_id", None), ("PatientID", None), ("patient", None), ("farm", "Farm")],
)
def test_a_column_keeps_its_images_on_one_side(tmp_path, kind, heading, choice):
    source = write_source(tmp_path, kind, heading)
    data = load(source, group_column=choice)
    assert not patients(data.train) & patients(data.test)
    assert data.classes == ["0", "1"]
    assert 6 <= len(data.test) <= 20
    assert any(f"column {choice or heading}, which has 15 values" in it for it in data.notices)
    assert not data.ignored
    assert list(scored(source, data, group_column=choice).test.names) == list(data.test.names)


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_can_be_refused_and_must_exist(tmp_path, kind):
    source = write_source(tmp_path, kind, "patient_id")
    data = load(source, group_column="none")
    assert patients(data.train) & patients(data.test)
    with pytest.raises(DataError, match="has a column 'ward'"):
        load(source, group_column="ward")
    assert "has a column 'ward'" in scored(source, data, group_column="ward").notices[-2]


@pytest.mark.parametrize("kind", KINDS)
def test_a_column_that_follows_the_classes_is_not_used(tmp_path, kind):
    source = write_source(tmp_path, kind, "subject_id", [f"s{label}" for label in LABELS])
    assert load(source).split["group_column"] is None
    with pytest.raises(DataError, match="no class has a second group"):
        load(source, group_column="subject_id")


def test_missing_values_join_nothing(tmp_path):
    data = load(write_source(tmp_path, "names", "patient_id", PATIENTS[:40] + ["", "NA"] * 10))
    assert len({*data.train.groups, *data.test.groups}) == 10 + 20


def write_photos(root, seeds, qualities=(90,), size=(96, 128)):
    for seed in seeds:
        for quality in qualities:
            path = root / "ab"[seed % 2] / f"{seed}_{quality}.jpg"
            write_image(path, photo(seed, size), quality=quality)
    return root


def originals(split):
    return {Path(name).name.split("_")[0] for name in split.names}


def test_photos_saved_three_times_stay_together(tmp_path):
    data = load(write_photos(tmp_path, range(60), (95, 70, 40)))
    assert not originals(data.train) & originals(data.test)
    assert data.split["copies"] == 120


def test_the_size_does_not_change_the_split(tmp_path):
    write_photos(tmp_path, range(12), size=(700, 720))  # the decoder halves these for small sizes
    images = np.stack([photo(seed) for seed in range(20)])
    for source in (tmp_path, (images, LABELS[:20]), (IMAGES, LABELS)):
        shapes = [None, (1, 8, 8), (3, 224, 224), (3, 400, 400)]
        names = [describe(load(source, shape=shape))["test_names"] for shape in shapes]
        assert names[1:] == names[:-1]


@pytest.mark.parametrize("seed", range(3))
def test_added_images_move_no_old_ones(tmp_path, seed):
    before = load(write_folders(tmp_path, {"a": 100, "b": 100}), seed=seed)
    after = load(write_folders(tmp_path, {"a": 110, "b": 130, "c": 5}), seed=seed)
    assert set(before.test.names) < set(after.test.names)
    assert set(before.train.names) < set(after.train.names)
    shares = np.bincount(after.test.labels) / [110, 130, 5]
    assert ((shares >= 0.1) & (shares <= 0.3)).all()


def test_added_copies_follow_their_originals_and_are_not_scored(tmp_path):
    data = load(write_photos(tmp_path, range(40)))
    write_photos(tmp_path, range(40), (100,))
    assert originals(load(tmp_path).test) == originals(data.test)
    again = scored(tmp_path, data)
    assert originals(again.test) == originals(data.test)
    assert again.leaked is None
    old_run = scored(tmp_path, data, split_version=1)
    assert len(old_run.test) == 80 - len(data.train)
    assert originals(old_run.test.take(old_run.leaked)) == originals(data.train)


def test_leaks_into_the_users_own_splits_are_named(tmp_path):
    write_photos(tmp_path / "train", range(10))
    write_photos(tmp_path / "val", [1, 10, 11], (50,))
    write_photos(tmp_path / "test", [2, 12, 13], (50,))
    data = load(tmp_path)
    leak = str(tmp_path / "test/a/2_50.jpg")
    assert describe(data)["leaked_names"] == [leak]
    assert data.notices[-2].endswith(f"inflate the test accuracy: {leak}.")
    assert data.notices[-1].endswith(f"validation accuracy: {tmp_path / 'val/b/1_50.jpg'}.")
    (tmp_path / "train/a/broken.jpg").touch()
    for source in (tmp_path, data):
        assert scored(source, data).leaked.tolist() == data.leaked.tolist()


def test_a_patient_in_both_of_the_users_splits_is_a_leak():
    arrays = {"x_train": IMAGES[:42], "y_train": LABELS[:42], "patient_train": PATIENTS[:42]}
    arrays |= {"x_test": IMAGES[42:], "y_test": LABELS[42:], "patient_test": PATIENTS[42:]}
    assert np.flatnonzero(load(arrays).leaked).tolist() == [0, 1]


def test_a_class_that_only_validation_has_is_left_out(tmp_path):
    counts = {f"{part}/{name}": 2 for part in ("train", "val", "test") for name in "bc"}
    data = load(write_folders(tmp_path, counts | {"val/a": 1}))
    assert (data.classes, data.validation.labels.tolist()) == (["b", "c"], [0, 0, 1, 1])
    assert load(data, size=4).validation.images.shape == (4, 4, 4, 3)
    assert load(tmp_path, split_version=1).validation is None


def test_the_first_versions_split_never_changes():
    data = load((np.stack([noise(seed) for seed in range(20)]), LABELS[:20]), split_version=1)
    assert data.test.names.numbers.tolist() == [9, 13, 14, 16]
    assert "version" not in json.dumps(data.split)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 15)), min_size=1), st.integers(0, 9))
def test_holding_out_and_folding_keep_groups_whole(rows, seed):
    labels, groups = np.array(rows).T
    split = Split(np.zeros((len(rows), 1, 1, 1), np.uint8), labels, list(map(str, rows)), groups)
    rest, held = hold_out(split, 0.2, seed)
    assert sorted([*rest.names, *held.names]) == sorted(split.names)
    assert not set(rest.groups) & set(held.groups)
    assert set(rest.labels) == set(labels)
    fold_of = folds(split, 3, seed)
    assert len(set(zip(groups, fold_of, strict=True))) == len(set(groups))
    assert len(set(fold_of)) == min(3, len(set(groups)))


def test_a_named_label_column_counts_for_more_than_the_folders(tmp_path):
    write_folders(tmp_path, {"part1": 8, "part2": 8})
    rows = [[f"part{n % 2 + 1}/{n // 2}.png", "ab"[n // 8], n // 2] for n in range(16)]
    write_table(tmp_path / "metadata.csv", [["file", "dx", "lesion_id"], *rows])
    data = load(tmp_path, label_column="dx")
    assert (data.classes, data.split["groups"]) == (["a", "b"], 8)
