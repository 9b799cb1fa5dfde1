"""Images of more than 8 bits, and further bands."""

import struct
import zlib

import numpy as np
import pytest
import tifffile
from data_files import contents, digits, expected, noise, smooth_colours, write_image, zip_of
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from convlens import datasets
from convlens.data import Preprocessing, limits, load, load_test, read_batches, read_image
from convlens.errors import DataError

LABELS = np.arange(20) % 2
# Each image has every count, so that none of them is an outlier.
COUNTS = np.random.default_rng(0).permuted(np.tile(np.arange(256) % 71, (20, 1)), axis=1)
COUNTS = COUNTS.reshape(20, 16, 16)
LEVELS = np.rint(COUNTS * (255 / 70)).astype(np.uint8)
COLOURS = np.stack([COUNTS, COUNTS[:, ::-1], COUNTS[:, :, ::-1]], axis=3)


def write_png16(path, values):
    height, width, channels = values.shape
    kind = {2: 4, 3: 2, 4: 6}[channels]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", width, height, 16, kind, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    packed = (struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))


def write_ppm16(path, values):
    path.write_bytes(b"P6 16 16 65535\n" + values.astype(">u2").tobytes())


def write_set(root, images, suffix="tif", write=write_image):
    for number, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        write(root / str(label) / f"{number}.{suffix}", image)
    return root


def levels_of(data):
    parts = (data.train, data.test)
    pairs = [pair for part in parts for pair in zip(part.names, part.images[:], strict=True)]
    pairs.sort(key=lambda pair: int(pair[0].replace(":", "/").split("/")[-1].split(".")[0]))
    return np.stack([image for _, image in pairs]).squeeze().astype(int)


def for_model(value_range, channels=1):
    return Preprocessing(
        (channels, 16, 16), [0] * channels, [1] * channels, value_range=value_range
    )


KINDS = [("u2", 40, 1), ("u2", 0, 58), ("i2", -1000, 20), ("i4", 10**9, 1), ("f4", 0.001, 1e-5)]


@pytest.mark.parametrize(("dtype", "black", "step"), KINDS)
@pytest.mark.parametrize("form", ["files", "zip", "npz", "arrays", "pillow"])
def test_a_deep_set_fills_the_grey_levels(tmp_path, form, dtype, black, step):
    images = (black + step * COUNTS).astype(dtype)
    np.savez(tmp_path / "set.npz", images=images, labels=LABELS)
    source = {
        "files": write_set(tmp_path / "set", images),
        "zip": zip_of(tmp_path / "set"),
        "npz": tmp_path / "set.npz",
        "arrays": (images, LABELS),
        "pillow": (list(map(Image.fromarray, images)), LABELS),
    }[form]
    data = load(source)
    assert data.value_range == pytest.approx((black, black + 70 * step))
    assert np.abs(levels_of(data) - LEVELS).max() <= 1
    assert len(data.test) in (range(2, 7) if form in ("files", "zip") else [4])
    assert any(str(data.value_range) in notice for notice in data.notices)


def test_a_table_of_deep_pixels(tmp_path):
    rows = np.column_stack([LABELS, 1000 + 30 * COUNTS.reshape(20, -1)])
    np.savetxt(tmp_path / "set.csv", rows, "%d", ",")
    data = load(tmp_path / "set.csv", label_column="first")
    assert data.value_range == (1000, 3100)
    assert np.abs(levels_of(data) - LEVELS).max() <= 1


@pytest.mark.parametrize(("suffix", "write"), [("png", write_png16), ("ppm", write_ppm16)])
def test_16_bit_colour_keeps_its_low_byte(tmp_path, suffix, write):
    data = load(write_set(tmp_path, 240 + COLOURS, suffix, write))
    assert data.value_range == (240, 310)
    assert np.abs(levels_of(data)[..., 0] - LEVELS).max() <= 1


@pytest.mark.parametrize(
    ("dtype", "black", "options"),
    [
        ("u2", 240, {}),
        ("u2", 240, {"byteorder": ">", "compression": "zlib"}),
        ("u2", 240, {"tile": (16, 16)}),
        ("u2", 240, {"planarconfig": "separate"}),
        ("i2", -30, {}),
        ("f4", 500, {}),
        ("f8", 500, {"photometric": "minisblack"}),
        ("u4", 2**31 - 30, {"photometric": "minisblack"}),
        ("i1", -30, {"photometric": "minisblack"}),
    ],
)
def test_every_kind_of_tiff(tmp_path, dtype, black, options):
    images = COUNTS if "photometric" in options else COLOURS
    images = images.transpose(0, 3, 1, 2) if "planarconfig" in options else images

    def write(path, image):
        tifffile.imwrite(path, (black + image).astype(dtype), **{"photometric": "rgb"} | options)

    data = load(write_set(tmp_path, images, write=write))
    assert data.value_range == (black, black + 70)
    assert np.abs(levels_of(data).reshape(20, 16, 16, -1)[..., 0] - LEVELS).max() <= 1


@given(st.sampled_from([5000, 65535, -9999, 3e38, np.inf, -np.inf, np.nan]), st.booleans())
def test_a_stray_value_changes_no_other_pixel(stray, in_every_image):
    images = (40 + COUNTS).astype("f4")
    images[slice(None) if in_every_image else 3, 0, 0] = stray
    data = load((images, LABELS))
    assert data.value_range == (40, 110)
    assert np.abs(levels_of(data) - LEVELS)[:, 1:].max() <= 1


def test_floats_just_past_1_share_the_range_of_the_rest(tmp_path):
    images = (COUNTS / 70).astype("f4")
    images[:5, 0, 0] = 1.02
    data = load(write_set(tmp_path, images))
    assert data.value_range == (0, 1)
    assert np.abs(levels_of(data) - LEVELS)[:, 1:].max() <= 1


def test_test_images_have_no_say_in_the_range(tmp_path):
    write_set(tmp_path / "train", (40 + COUNTS).astype("u2"))
    write_set(tmp_path / "test", (90 + COUNTS).astype("u2"))
    assert load(tmp_path).value_range == (40, 110)

    brighter = (COUNTS + 3 * np.arange(20)[:, None, None]).astype("u2")
    for seed in range(8):
        data = load((brighter, LABELS), seed=seed)
        trained_on = brighter[data.train.names.numbers]
        assert data.value_range == (trained_on.min(), trained_on.max())
        again = load((brighter, LABELS), seed=seed, value_range=data.value_range)
        assert np.array_equal(again.train.images, data.train.images)


def test_deep_images_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMORY_BYTES", 1000)
    monkeypatch.setattr("convlens.data.store.cache_folder", lambda: tmp_path / "cache")
    data = load(write_set(tmp_path / "set", (40 + COUNTS).astype("u2")))
    assert not isinstance(data.train.images, np.ndarray)
    assert np.abs(levels_of(data) - LEVELS).max() <= 1


def test_8_bit_pixels_held_as_other_numbers_need_no_range():
    images, labels = digits()
    for values in (images / 255, images.astype(int), images / 127.5 - 1):
        assert load((values, labels)).value_range is None
    standardised = load(((images / 255 - 0.13) / 0.3, labels))
    assert contents(standardised) == expected(images, labels)


def test_a_model_reads_every_form_by_its_own_range(tmp_path):
    image = (40 + COUNTS[0] // 2).astype("u2")
    np.save(tmp_path / "a.npy", image)
    np.savetxt(tmp_path / "a.csv", image, "%d", ",")
    files = [write_image(tmp_path / name, image) for name in ("a.png", "a.tif")]
    forms = [*files, tmp_path / "a.npy", tmp_path / "a.csv", image, Image.fromarray(image)]
    (batch,) = read_batches(forms, for_model((40, 110)))
    assert np.abs(batch.images[..., 0] - (COUNTS[0] // 2) * (255 / 70)).max() <= 0.51
    assert not batch.notices


@pytest.mark.parametrize(
    ("value_range", "image", "message"),
    [
        ((40, 110), LEVELS[0], "8 bits"),
        ((40, 110), (3000 + COUNTS[0]).astype("u2"), "unlike the training images' 40 to 110"),
        ((0, 4095), (COUNTS[0] / 70).astype("f4"), "unlike the training images"),
        (None, (300 + COUNTS[0]).astype("u2"), "few grey levels"),
    ],
)
def test_images_of_another_depth_than_the_model_knows(tmp_path, value_range, image, message):
    for form in (image, write_image(tmp_path / "a.tif", image)):
        (batch,) = read_batches(form, for_model(value_range))
        assert message in " ".join(batch.notices)


def test_a_model_without_a_range_reads_16_bits_by_their_type(tmp_path):
    path = write_image(tmp_path / "a.png", LEVELS[0].astype("u2") * 257)
    (batch,) = read_batches(path, for_model(None))
    assert np.array_equal(batch.images[0, ..., 0], LEVELS[0])
    assert not batch.notices


def test_data_that_was_loaded_with_another_range_is_refused():
    data = load(((40 + COUNTS).astype("u2"), LABELS))
    with pytest.raises(DataError, match=r"value_range=\(0.0, 4095.0\)"):
        load_test(data, for_model((0, 4095)), data.classes)


@pytest.mark.parametrize("value_range", [None, (40, 110)])
def test_an_image_without_a_number_gets_no_label(tmp_path, value_range):
    blank = np.full((16, 16), np.nan, "f4")
    for form in (blank, Image.fromarray(blank), write_image(tmp_path / "a.tif", blank)):
        with pytest.raises(DataError, match=r"NaN|nan"):
            list(read_batches(form, for_model(value_range)))


def test_an_image_without_a_number_can_be_skipped(tmp_path):
    images = (40 + COUNTS).astype("f4")
    images[4] = np.nan
    with pytest.raises(DataError, match=r"4\.tif: every pixel is NaN"):
        load(write_set(tmp_path, images))
    assert len(contents(load(tmp_path, skip_bad=True))) == 19


def test_a_dim_image_by_itself_is_never_silently_black(tmp_path):
    write_set(tmp_path, (40 + COUNTS).astype("u2"))
    assert np.abs(read_image(tmp_path / "0" / "0.tif") - LEVELS[0].astype(int)).max() <= 1
    with pytest.raises(DataError, match="more than 8 bits"):
        datasets.ImageFolder(tmp_path)[0]


@pytest.mark.parametrize(
    "band", [noise(0, (16, 16)), 200 * np.eye(16), smooth_colours(1, 16, 1)[0, ..., 0], 10, 0]
)
def test_a_fourth_band_that_is_not_transparency_is_left_out(tmp_path, band):
    colours = smooth_colours(1, 16)[0] // 4
    image = np.dstack([colours, np.broadcast_to(np.uint8(band), (16, 16))])
    files = [write_image(tmp_path / name, image) for name in ("a.tif", "a.png")]
    for form in (*files, image):
        (batch,) = read_batches(form, for_model(None, 3))
        assert np.array_equal(batch.images[0], colours)
        assert "not transparency" in " ".join(batch.notices)


def test_a_deep_fourth_band_has_no_say_in_the_range(tmp_path):
    images = np.concatenate([40 + COLOURS, 900 * COUNTS[..., None]], axis=3).astype("u2")
    for source in ((images, LABELS), write_set(tmp_path, images, "png", write_png16)):
        assert np.abs(levels_of(load(source))[..., 0] - LEVELS).max() <= 1


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_cut_out_still_lies_on_white(tmp_path, suffix):
    alpha = np.pad(np.full((4, 4), 255, np.uint8), 2)
    image = read_image(write_image(tmp_path / f"a.{suffix}", np.dstack([noise(0), alpha])))
    assert np.array_equal(image, np.where(alpha[..., None], noise(0), 255))


@pytest.mark.parametrize("mark", ",.")
def test_thousands_are_not_taken_for_fractions(tmp_path, mark):
    rows = np.column_stack([LABELS, 100 + 30 * COUNTS.reshape(20, -1)]).tolist()
    lines = (";".join(f"{value:,}".replace(",", mark) for value in row) for row in rows)
    (tmp_path / "set.csv").write_text("\n".join(lines))
    with pytest.raises(DataError, match=r"Line 1 .* thousands"):
        load(tmp_path / "set.csv", label_column="first")
