"""Data sets as they are published: with masks, tables beside folders, and WordNet IDs."""

import numpy as np
import pytest
from data_files import contents, noise, smooth_colours, write_folders, write_image, zip_of
from PIL import Image, ImageFilter

from convlens.data import Preprocessing, load, load_test
from convlens.errors import DataError
from convlens.models.published import imagenet_classes

FOR_NOISE = Preprocessing((3, 8, 8), [0] * 3, [1] * 3)
PHOTOS = smooth_colours(24)


def mask(number, colour=255):
    inside = np.zeros((32, 32), bool)
    inside[number : number + 12, 8:24] = True
    return np.multiply.outer(inside, colour).astype(np.uint8)


def write_pairs(root, photo_path, other_path, other):
    for number in range(12):
        names = {"c": "ab"[number % 2], "n": number}
        write_image(root / photo_path.format(**names), PHOTOS[number])
        write_image(root / other_path.format(**names), other(number))
    return root


def names_in(data):
    return sorted([*data.train.names, *data.test.names])


@pytest.mark.parametrize("colour", [255, 1, (128, 0, 64)])
@pytest.mark.parametrize(
    ("photo_path", "mask_path"),
    [
        ("{c}/x{n}.jpg", "{c}/x{n}.png"),
        ("{c}/x{n}.png", "{c}/x{n}_mask.png"),
        ("{c}/x ({n}).png", "{c}/x ({n})_mask_1.png"),
        ("{c}/img_{n}.png", "{c}/mask_{n}.png"),
        ("{c}/ISIC_{n}.jpg", "{c}/ISIC_{n}_segmentation.png"),
        ("{c}/{n}.bmp", "{c}/{n}-GT.bmp"),
        ("{c}/images/{n}.png", "{c}/masks/{n}.png"),
        ("{c}/Images/p{n}.png", "{c}/Lung Masks/q{n}.png"),
        ("{c}/{n}.png", "{c}/ground_truth/{n}.png"),
        ("images/{c}/{n}.jpg", "annotations/{c}/{n}.png"),
        ("{c}/{n}.jpg", "{c}_masks/{n}.png"),
        ("train/{c}/{n}.jpg", "train_labels/{c}/{n}.png"),
    ],
)
def test_masks_are_left_out(tmp_path, photo_path, mask_path, colour):
    root = write_pairs(tmp_path / "set", photo_path, mask_path, lambda n: mask(n, colour))
    data = load(root)
    photos = [root / photo_path.format(c="ab"[n % 2], n=n) for n in range(12)]
    assert (data.classes, names_in(data)) == (["a", "b"], sorted(map(str, photos)))
    assert any("9 more: segmentation masks" in notice for notice in data.notices)
    assert contents(load(zip_of(root))) == contents(data)


@pytest.mark.parametrize(
    ("photo_path", "other_path"),
    [
        ("no_mask/{n}.jpg", "mask/{n}.jpg"),
        ("face/{n}.png", "mask/{n}.png"),
        ("images/{n}.png", "masks/{n}.png"),
        ("{c}/{n}.jpg", "{c}/{n}_mask.jpg"),
        ("{c}/{n}.jpg", "{c}/{n}.png"),
    ],
)
def test_photos_are_kept_whatever_they_are_called(tmp_path, photo_path, other_path):
    data = load(write_pairs(tmp_path, photo_path, other_path, lambda n: PHOTOS[12 + n]))
    assert len(names_in(data)) == 24


def test_drawings_are_no_masks(tmp_path):
    for number in range(6):
        for name in (f"mask/{number}.png", f"hat/{number}.png", f"hat/{number}.bmp"):
            write_image(tmp_path / name, mask(number))
    assert len(names_in(load(tmp_path))) == 18


def test_a_photo_among_masks_is_kept(tmp_path):
    write_pairs(tmp_path, "{c}/{n}.jpg", "{c}/{n}.png", lambda n: mask(n) if n else PHOTOS[20])
    assert len(names_in(load(tmp_path))) == 13


def test_the_magnetic_tiles(shared):
    names = names_in(load(shared / "tiles.zip", size=8))
    assert (len(names), {name[-4:] for name in names}) == (1344, {".jpg"})


def write_table(path, header, rows):
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in [header, *rows]))


def write_one_hot(root, classes, marks=(0, 1), extra=()):
    count = 2 * len(classes)
    write_folders(root, {".": count})
    rows = [
        [
            f"{n}.png",
            *(n for _ in extra),
            *(marks[n % len(classes) == c] for c in range(len(classes))),
        ]
        for n in range(count)
    ]
    write_table(root / "labels.csv", ["file", *extra, *classes], rows)
    return sorted((classes[n % len(classes)], noise((0, n)).tobytes()) for n in range(count))


@pytest.mark.parametrize("marks", [(0, 1), ("0.0", "1.0"), ("False", "True"), ("", 1)])
@pytest.mark.parametrize("extra", [(), ("id", "age")])
@pytest.mark.parametrize(
    "classes",
    [
        ["crack", "no crack"],
        ["glioma", "meningioma", "no-tumor"],
        ["yes", "no"],
        ["x", "y", "z"],
        ["first class", "economy", "id card"],
        ["0", "1", "2"],
        [f"breed {letter}" for letter in "abcdefghijklmnopqrst"],
    ],
)
def test_one_hot_columns_may_have_any_heading(tmp_path, classes, marks, extra):
    right = write_one_hot(tmp_path, classes, marks, extra)
    assert contents(load(tmp_path)) == contents(load(tmp_path / "labels.csv")) == right


@pytest.mark.parametrize(("marks", "message"), [("1,1", "crack and no crack"), ("0,0", "missing")])
def test_a_one_hot_row_that_marks_no_single_class(tmp_path, marks, message):
    right = write_one_hot(tmp_path, ["crack", "no crack"])
    write_image(tmp_path / "odd.png", noise(9))
    with (tmp_path / "labels.csv").open("a") as table:
        table.write(f"odd.png,{marks}\n")
    with pytest.raises(DataError, match=f"line 6: .*{message}"):
        load(tmp_path)
    assert contents(load(tmp_path, skip_bad=True)) == right


@pytest.mark.parametrize("with_train_table", [True, False])
@pytest.mark.parametrize("above", ["Train/", ""])
def test_a_test_table_beside_class_folders(tmp_path, above, with_train_table):
    write_folders(tmp_path, {f"{above}0": 3, f"{above}1": 3, "Test": 4})
    header = ["Width", "Height", "Roi.X1", "ClassId", "Path"]
    write_table(
        tmp_path / "Test.csv", header, [[8, 8, 1, n % 2, f"Test/{n}.png"] for n in range(4)]
    )
    if with_train_table:
        rows = [[8, 8, 1, c, f"{above}{c}/{n}.png"] for c in (0, 1) for n in range(3)]
        write_table(tmp_path / "Train.csv", header, rows)
    if above:
        write_folders(tmp_path, {"Meta": 2})
        write_table(tmp_path / "Meta.csv", ["Path", "ClassId"], [["Meta/0.png", 0]])
    data = load(tmp_path)
    assert (data.classes, len(data.train), data.has_own_split) == (["0", "1"], 6, True)
    for test in (data.test, load_test(tmp_path, FOR_NOISE, data.classes).test):
        assert test.labels.tolist() == [0, 1, 0, 1]


def test_a_test_table_without_labels_changes_nothing(tmp_path):
    write_folders(tmp_path, {"train/a": 5, "train/b": 5, "test": 3})
    rows = [[f"test/{n}.png", 640, 480] for n in range(3)]
    write_table(tmp_path / "test.csv", ["file", "width", "height"], rows)
    data = load(tmp_path)
    assert (data.classes, len(data.train), len(data.test)) == (["a", "b"], 8, 2)


@pytest.mark.parametrize("val", ["val", "valid", "validation"])
@pytest.mark.parametrize("tables_for", [("train", "val", "test"), ("train", "test"), ()])
def test_labelled_validation_images_are_the_validation_split(tmp_path, val, tables_for):
    for role, part in {"train": "train", "val": val, "test": "test"}.items():
        write_folders(tmp_path, {f"{part}/a": 2, f"{part}/b": 2})
        rows = [[f"{part}/{c}/{n}.png", c] for c in "ab" for n in range(2)]
        if role in tables_for:
            write_table(tmp_path / f"{part}.csv", ["file", "kind"], rows)
    data = load(tmp_path)
    assert all("/test/" in name for name in data.test.names)
    assert [f"/{val}/" in name for name in data.validation.names] == [True] * 4
    assert not data.ignored


@pytest.mark.parametrize(
    "numbers",
    [
        {"n01440764": 0, "n02102040": 217, "n03888257": 701},
        {"n02113186-Cardigan": 264, "n02963159": 474, "n02012849": 134, "n03126707": 517},
        {"n15075141": 999},
    ],
)
def test_wordnet_ids_stand_for_imagenets_classes(tmp_path, numbers):
    write_folders(tmp_path, {f"{part}/{name}": 1 for part in ("train", "val") for name in numbers})
    test = load_test(tmp_path, FOR_NOISE, imagenet_classes()).test
    assert test.labels.tolist() == [numbers[name] for name in sorted(numbers)]


def test_a_slip_in_a_one_hot_column_does_not_rename_the_classes(tmp_path):
    right = write_one_hot(tmp_path, ["crack", "no crack"])
    with (tmp_path / "labels.csv").open("a") as table:
        table.write("0.png,1,#N/A\n")
    assert set(contents(load(tmp_path))) == set(right)


@pytest.mark.parametrize(
    "classes", [["crack", "no crack"], ["glioma", "meningioma", "no-tumor"], ["label_0", "label_1"]]
)
def test_one_hot_columns_beside_pixels(tmp_path, classes):
    images, marks = noise(0, (12, 16)), np.eye(len(classes), dtype=int)
    rows = [[n, *images[n], *marks[n % len(classes)]] for n in range(12)]
    write_table(tmp_path / "a.csv", ["id", *(f"pixel{n}" for n in range(16)), *classes], rows)
    right = sorted((classes[n % len(classes)], images[n].tobytes()) for n in range(12))
    assert contents(load(tmp_path / "a.csv")) == right


@pytest.mark.parametrize("radius", [0, 1.5])
def test_masks_with_soft_edges_or_jpeg_noise(tmp_path, radius):
    def soft(number):
        return np.asarray(Image.fromarray(mask(number)).filter(ImageFilter.GaussianBlur(radius)))

    data = load(write_pairs(tmp_path, "{c}/{n}.png", "{c}/{n}_mask.jpg", soft))
    assert {name[-4:] for name in names_in(data)} == {".png"}


def test_masks_beside_the_images_of_an_npz():
    data = load({"images": PHOTOS, "masks": PHOTOS[..., 0] > 99, "labels": np.arange(24) % 2})
    assert (data.shape, data.ignored[0].name) == ((3, 32, 32), "masks")


def test_the_traffic_signs_original_layout(tmp_path):
    folders = {f"Final_Training/Images/{n:05}": 2 for n in range(9)} | {"Final_Test/Images": 3}
    write_folders(tmp_path, folders)
    rows = [[f"{n}.png", 8, 8, n] for n in range(3)]
    header = ["Filename", "Width", "Height", "ClassId"]
    unlabelled = tmp_path / "Final_Test/Images/GT-final_test.test.csv"
    write_table(unlabelled, header[:3], [row[:3] for row in rows])
    assert not load(tmp_path).has_own_split
    write_table(tmp_path / "GT-final_test.csv", header, rows)
    data = load(tmp_path)
    assert (len(data.train), data.test.labels.tolist()) == (18, [0, 1, 2])
