import pytest
from data_files import contents, expected, noise, write_image, zip_of

from convlens.data import Preprocessing, load, load_test
from convlens.errors import DataError

IMAGES = [noise(number) for number in range(10)]
LABELS = ["cat", "dog"] * 5
RIGHT = expected(IMAGES, LABELS)


@pytest.fixture
def folder(tmp_path):
    for number, image in enumerate(IMAGES):
        write_image(tmp_path / "set" / "images" / f"p{number}.png", image)
    return tmp_path / "set"


def write(path, header, form, numbers=range(10)):
    lines = [form.format(n=n, label=LABELS[n], part="train" if n < 6 else "test") for n in numbers]
    path.write_text("\n".join([header, *lines]), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("file,label", "images/p{n}.png,{label}"),
        ("", "images/p{n}.png,{label}"),
        ("\ufeffspecies;photo", "{label};p{n}.png"),
        ("id,breed", "p{n},{label}"),
        (",filename,width,class", "{n},images\\p{n}.PNG,8,{label}"),
        ("Our pets, 2024\n\nfile,animal", '"./images/p{n}.png", {label} '),
        ("file\tlabel", "C:\\Users\\me\\images\\p{n}.png\t{label}"),
        ("file,label,notes", 'p{n}.png,{label},"two\nlines"'),
    ],
)
def test_names_and_labels_in_any_usual_form(folder, header, form):
    path = write(folder / "labels.csv", header, form)
    for source in (path, folder, zip_of(folder)):
        assert contents(load(source)) == RIGHT


def test_a_pair_of_tables_or_a_column_gives_the_split(folder):
    one = write(folder / "all.csv", "file,label,split", "p{n}.png,{label},{part}")
    by_column = load(one)
    one.unlink()
    write(folder / "train.csv", "file,label", "p{n}.png,{label}", range(6))
    write(folder / "test.csv", "file,label", "p{n}.png,{label}", range(6, 10))
    for data in (by_column, load(folder)):
        assert (len(data.train), len(data.test), data.has_own_split) == (6, 4, True)


@pytest.mark.parametrize("form", ["p{n}.png,{label}", "p{n},{label}"])
def test_every_missing_image_is_named_even_the_first(folder, form):
    path = write(folder / "labels.csv", "", form)
    for name in ("p0.png", "p7.png"):
        (folder / "images" / name).unlink()
    with pytest.raises(DataError, match=r"(?s)line 2: .*p0.*line 9: .*p7.*--skip-bad"):
        load(path)
    assert len(contents(load(path, skip_bad=True))) == 8


def test_images_that_the_table_leaves_out_are_reported(folder):
    write(folder / "labels.csv", "file,label", "p{n}.png,{label}", range(9))
    assert [item.name for item in load(folder).ignored] == [str(folder / "images" / "p9.png")]


def test_a_name_that_fits_two_images_is_refused(folder):
    write_image(folder / "more" / "p3.png", noise(99))
    with pytest.raises(DataError, match=r"'p3\.png' may be any of"):
        load(write(folder / "labels.csv", "file,label", "p{n}.png,{label}"))


def test_two_labels_for_one_image_are_refused(folder):
    with pytest.raises(DataError, match="'dog' here, but 'cat' above"):
        load(write(folder / "labels.csv", "file,label", "p0.png,{label}"))


def test_a_label_among_several_columns_is_asked_for(folder):
    path = write(folder / "labels.csv", "file,animal,place", "p{n}.png,{label},home")
    with pytest.raises(DataError, match=r"(?s)animal, place.*--label-column"):
        load(path)
    assert contents(load(path, label_column="Animal")) == RIGHT


def test_an_index_is_not_taken_for_numbered_file_names(tmp_path):
    for number, image in enumerate(IMAGES):
        write_image(tmp_path / f"{9 - number}.png", image)
    lines = [f"{number},{9 - number},{label}" for number, label in enumerate(LABELS)]
    (tmp_path / "labels.csv").write_text("\n".join([",id,label", *lines]))
    assert contents(load(tmp_path)) == RIGHT


@pytest.mark.parametrize("slip", ["CAT", "cat.", "\uff43\uff41\uff54"])
def test_labels_that_are_nearly_alike_are_pointed_out(folder, slip):
    path = write(folder / "labels.csv", f"file,label\np0.png,{slip}", "p{n}.png,{label}", [1, 2, 3])
    assert any("separate classes" in notice for notice in load(path).notices)


def test_scoring_reads_the_table_that_training_read(folder):
    write(folder / "pets.csv", "file,label", "p{n}.png,{label}")
    data = load(folder)
    assert (
        contents(load_test(folder, Preprocessing.from_images(data.train.images), data.classes))
        == RIGHT
    )


def test_a_list_of_classes_beside_class_folders_is_not_the_labels(tmp_path):
    for number, image in enumerate(IMAGES):
        write_image(tmp_path / LABELS[number] / f"{number}.png", image)
    (tmp_path / "labels.csv").write_text("id,name\n0,dog\n1,cat\n")
    assert contents(load(tmp_path)) == RIGHT


def test_a_table_in_each_part_takes_its_folders_role(tmp_path):
    for part, numbers in (("train", range(6)), ("valid", range(6, 10))):
        for number in numbers:
            write_image(tmp_path / part / f"p{number}.png", IMAGES[number])
        write(tmp_path / part / "metadata.csv", "file_name,label", "p{n}.png,{label}", numbers)
    data = load(tmp_path)
    assert (contents(data), len(data.train), data.has_own_split) == (RIGHT, 6, True)


def test_a_column_for_each_class(folder):
    path = folder / "_classes.csv"
    rows = "".join(f"p{n}.png, {1 - n % 2}.0, {n % 2}\n" for n in range(10))
    path.write_text(f"filename, cat, dog\n{rows}")
    assert contents(load(folder)) == RIGHT
    path.write_text(f"filename, cat, dog\n{rows}p0.png, 1, 1")
    with pytest.raises(DataError, match="line 12: it marks cat and dog"):
        load(folder)
