import os
import sys
import unicodedata
import zipfile

import numpy as np
import pytest
from data_files import contents, noise, write_folders, write_image, zip_of

from convlens.data import Preprocessing, limits, list_class_folders, load, load_test
from convlens.errors import ArgumentError, DataError


def sizes(data):
    return len(data.train), len(data.test)


@pytest.mark.parametrize(
    "form",
    [
        ("train/{}", "test/{}"),
        ("train/{}", "val/{}"),
        ("pets/pets/Training/{}", "pets/pets/Validation/{}"),
        ("seg_train/seg_train/{}", "seg_test/seg_test/{}"),
        ("{}/train", "{}/test"),
        ("训练集/{}", "测试集/{}"),
    ],
)
def test_a_split_in_folders_is_kept_and_a_zip_is_the_same(tmp_path, form):
    counts = {part.format(name): 3 - n for n, part in enumerate(form) for name in ("cat", "dog")}
    folder = write_folders(tmp_path / "set", counts)
    data = load(folder)
    assert (data.classes, sizes(data), data.has_own_split) == (["cat", "dog"], (6, 4), True)
    zipped = load(zip_of(folder))
    assert np.array_equal(zipped.train.images, data.train.images)
    assert contents(zipped) == contents(data)


def test_val_beside_test_is_the_validation_split(tmp_path):
    counts = {"train/a": 3, "train/b": 3, "val/a": 1, "val/b": 1, "test/a": 2, "test/b": 2}
    data = load(write_folders(tmp_path, counts))
    assert sizes(data) == (6, 4)
    assert list(data.validation.names) == [str(tmp_path / "val" / c / "0.png") for c in "ab"]
    assert data.validation.labels.tolist() == [0, 1]
    assert not data.ignored


@pytest.mark.parametrize("unlabelled", ["test", "test/test", "predict"])
def test_unlabelled_images_beside_train_are_no_class(tmp_path, unlabelled):
    data = load(write_folders(tmp_path, {"train/a": 5, "train/b": 5, unlabelled: 2}))
    assert (data.classes, sizes(data), len(data.ignored)) == (["a", "b"], (8, 2), 2)


def test_train_may_be_a_vehicle(tmp_path):
    data = load(write_folders(tmp_path, {"bus": 5, "test tube": 5, "train": 5}))
    assert data.classes == ["bus", "test tube", "train"]


def test_a_test_folder_that_lacks_a_class_is_matched_by_name(tmp_path):
    counts = {"train/ant": 2, "train/bee": 2, "train/cat": 2, "test/Bee": 1, "test/cat": 1}
    data = load(write_folders(tmp_path, counts))
    assert (data.classes, data.test.labels.tolist()) == (["ant", "bee", "cat"], [1, 2])
    assert any("no image of ant" in notice for notice in data.notices)


def test_clutter_is_neither_a_class_nor_an_image(tmp_path):
    folder = write_folders(tmp_path / "set", {"a": 5, "b": 5})
    right = contents(load(folder))
    write_folders(folder, {".ipynb_checkpoints": 1, "a/.ipynb_checkpoints": 1, "__MACOSX/a": 1})
    for name in (".DS_Store", "a/Thumbs.db", "a/._x.jpg", "README.txt", "b/desktop.ini"):
        (folder / name).write_text("not an image")
    for source in (folder, zip_of(folder)):
        data = load(source)
        assert (contents(data), data.notices, len(data.ignored)) == (right, [], 8)


def test_a_run_and_its_predictions_inside_the_data_change_nothing(tmp_path):
    right = contents(load(write_folders(tmp_path, {"a": 5, "b": 5})))
    write_image(tmp_path / "runs" / "1" / "curves.png", noise(0))
    (tmp_path / "runs" / "1" / "weights.safetensors").touch()
    (tmp_path / "results.csv").write_text("path,label\na/0.png,b\nb/0.png,a\n")
    assert contents(load(tmp_path)) == right


def test_names_are_read_and_shown_as_written(tmp_path):
    names = ["crème brûlée", "price $5 [new]", "猫"]
    folder = tmp_path / "我的 photos"
    for place, name in enumerate(names):
        for number in range(2):
            stored = unicodedata.normalize("NFD", name)
            write_image(folder / stored / f"é {number}.JPG", noise((place, number)))
    assert load(folder).classes == load(zip_of(folder)).classes == names


def test_numbered_classes_are_in_order_of_value(tmp_path):
    assert load(write_folders(tmp_path, {"10": 2, "9": 2, "1": 2})).classes == ["1", "9", "10"]


def test_a_zip_from_chinese_windows_asks_for_its_encoding(tmp_path):
    path = zip_of(write_folders(tmp_path / "set", {"QQQQ": 2, "ZZZZ": 2}))
    packed = path.read_bytes().replace(b"QQQQ", "小猫".encode("gbk"))
    path.write_bytes(packed.replace(b"ZZZZ", "小狗".encode("gbk")))
    with pytest.raises(DataError, match="--encoding"):
        load(path)
    assert load(path, encoding="gbk").classes == ["小狗", "小猫"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows names that are not Unicode")
def test_so_does_that_zip_once_unpacked(tmp_path):
    write_folders(tmp_path, {os.fsdecode(name.encode("gbk")): 2 for name in "猫狗"})
    with pytest.raises(DataError, match="--encoding"):
        load(tmp_path)
    assert load(tmp_path, encoding="gbk").classes == ["狗", "猫"]


def test_all_bad_files_are_named_at_once_or_skipped(tmp_path):
    counts = {"train/a": 3, "train/b": 3, "test/a": 1, "test/b": 1}
    right = contents(load(write_folders(tmp_path, counts)))
    cut = write_image(tmp_path / "train/a/cut.jpg", noise(0, (400, 400, 3)))
    cut.write_bytes(cut.read_bytes()[:-3000])
    (tmp_path / "train/b/empty.png").touch()
    (tmp_path / "test/b/page.jpg").write_text("<html>")
    with pytest.raises(DataError, match=r"(?s)3 images.*cut\.jpg.*empty\.png.*page\.jpg.*skip-bad"):
        load(tmp_path)
    data = load(tmp_path, skip_bad=True)
    assert (contents(data), len(data.ignored)) == (right, 3)


def test_one_coloured_image_among_grey_ones_keeps_its_colours(tmp_path):
    write_folders(tmp_path, {"a": 9, "b": 9}, shape=(8, 8))
    write_image(tmp_path / "a" / "grey saved as colour.png", noise(1, (8, 8, 1)).repeat(3, axis=2))
    assert load(tmp_path).shape == (1, 8, 8)
    write_image(tmp_path / "b" / "z.png", noise(2))
    data = load(tmp_path)
    assert data.shape == (3, 8, 8)
    assert ("b", noise(2).tobytes()) in contents(data)
    assert ("a", noise((0, 0), (8, 8, 1)).repeat(3, axis=2).tobytes()) in contents(data)


def test_a_subject_at_the_edge_of_a_wide_photo_stays(tmp_path):
    for number in range(4):
        photo = np.full((300, 500, 3), number, np.uint8)
        photo[100:200, -40:] = (255, 0, 0)
        write_image(tmp_path / "ab"[number % 2] / f"{number}.jpg", photo)
    data = load(tmp_path)
    assert data.shape == (3, 64, 64)
    assert data.train.images[:, 32, -2, 0].min() > 240
    assert load(tmp_path, size=(20, 30)).shape == (3, 20, 30)
    assert load(tmp_path, shape=(1, 16, 16)).shape == (1, 16, 16)


@pytest.mark.parametrize(
    "options", [{"size": 0}, {"size": 10**6}, {"encoding": "no"}, {"seed": -1}]
)
def test_options_out_of_range(options):
    with pytest.raises(ArgumentError):
        load("sample", **options)


def test_a_link_to_a_folder_above_is_not_followed(tmp_path):
    write_folders(tmp_path, {"a": 2, "b": 2})
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert len(contents(load(tmp_path))) == 4


@pytest.mark.parametrize(
    ("counts", "message"),
    [({}, "No images"), ({".": 3}, "no labels"), ({"cat": 3}, "one class")],
)
def test_folders_that_are_no_data_set(tmp_path, counts, message):
    with pytest.raises(DataError, match=message):
        load(write_folders(tmp_path, counts))


def test_a_zip_that_is_cut_short_or_past_the_limit(tmp_path, monkeypatch):
    path = zip_of(write_folders(tmp_path / "set", {"a": 2, "b": 2}))
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 500)
    monkeypatch.delattr(zipfile.ZipFile, "open")
    with pytest.raises(DataError, match="limit"):
        load(path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(DataError, match="cut short"):
        load(path)


def test_listing_for_image_folder(tmp_path):
    write_folders(tmp_path, {"9": 1, "10": 1, "10/0": 1, ".hidden": 1})
    paths = [str(tmp_path / name) for name in ("10/0.png", "10/0/0.png", "9/0.png")]
    assert list_class_folders(tmp_path) == (["10", "9"], list(zip(paths, [0, 0, 1], strict=True)))


def test_real_photos_with_a_gif_among_them(shared):
    data = load(shared / "ants-bees.zip")
    assert (data.classes, sizes(data), data.ignored) == (["ants", "bees"], (245, 153), [])


@pytest.mark.parametrize("left", [None, ".DS_Store"])
def test_an_empty_class_folder_is_named(tmp_path, left):
    folder = write_folders(tmp_path / "set", {"cat": 3, "dog": 3})
    (folder / "ant").mkdir()
    if left:
        (folder / "ant" / left).touch()
    for source in (folder, zip_of(folder)):
        (notice,) = load(source).notices
        assert notice.endswith("ant: an empty folder.")


def test_the_listing_keeps_empty_classes_and_composes_accents(tmp_path):
    write_folders(tmp_path, {unicodedata.normalize("NFD", "café"): 1})
    (tmp_path / "ant").mkdir()
    classes, samples = list_class_folders(tmp_path)
    assert (classes, [label for _, label in samples]) == (["ant", "café"], [1])


def test_a_test_split_that_was_trained_on_is_scored_with_a_notice(tmp_path):
    write_folders(tmp_path, {"train/a": 3, "train/b": 3, "test/a": 5, "test/b": 5})
    seen = load(tmp_path / "test").train
    preprocessing = Preprocessing.from_images(seen.images)
    data = load_test(tmp_path, preprocessing, ["a", "b"], trained_on=seen.fingerprints)
    assert len(data.test) == 10
    assert list(data.test.take(data.leaked).names) == list(seen.names)
    (notice,) = data.notices
    assert notice.startswith(f"The run trained on copies of {len(seen)} test images, which inflate")
