import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from data_files import noise, smooth_colours, write_image
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from convlens.data import read_image
from convlens.errors import DataError

STORED_AS = {
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: np.rot90,
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


def difference(one, other):
    assert one.shape == other.shape
    return np.abs(one.astype(float) - other)


@pytest.mark.parametrize("suffix", ["png", "bmp", "tiff", "webp", "gif"])
def test_lossless_formats(tmp_path, suffix):
    path = write_image(tmp_path / f"a.{suffix}", noise(0), lossless=True)
    assert np.array_equal(read_image(path), noise(0))


def test_heic(tmp_path):
    pillow_heif = pytest.importorskip("pillow_heif")
    image = smooth_colours(1, 64)[0]
    pillow_heif.from_pillow(Image.fromarray(image)).save(tmp_path / "a.HEIC", quality=95)
    assert difference(read_image(tmp_path / "a.HEIC"), image).mean() < 4


@pytest.mark.parametrize("suffix", ["jpg", "png", "tiff", "webp"])
@pytest.mark.parametrize("orientation", STORED_AS)
def test_exif_orientation(tmp_path, suffix, orientation):
    upright = smooth_colours(1, 64)[0, :40]
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    stored = STORED_AS[orientation](upright)
    path = write_image(tmp_path / f"a.{suffix}", stored, exif=exif.tobytes())
    assert difference(read_image(path), upright).mean() < 5


@pytest.mark.parametrize(
    ("suffix", "dtype", "white"),
    [("png", "u2", 65535), ("tiff", "u2", 65535), ("tiff", "i4", 65535), ("tiff", "f4", 1)],
)
def test_deep_greys_are_scaled_not_clipped(tmp_path, suffix, dtype, white):
    ramp = np.arange(256).reshape(16, 16)
    path = write_image(tmp_path / f"a.{suffix}", (ramp * white / 255).astype(dtype))
    assert np.array_equal(read_image(path), ramp)


@pytest.mark.parametrize(("mode", "suffix"), [("1", "png"), ("P", "png"), ("CMYK", "tiff")])
def test_other_modes_show_their_true_colours(tmp_path, mode, suffix):
    image = Image.fromarray(noise(0)).convert(mode)
    image.save(tmp_path / f"a.{suffix}")
    right = image.convert("L" if mode == "1" else "RGB")
    assert np.array_equal(read_image(tmp_path / f"a.{suffix}"), right)


@pytest.mark.parametrize("channels", [2, 4])
@pytest.mark.parametrize("stroke", [0, 255])
def test_strokes_on_a_transparent_ground_stay_visible(tmp_path, channels, stroke):
    drawing = np.full((4, 4, channels), stroke, np.uint8)
    drawing[..., -1] = 255 * np.eye(4)
    grey = np.atleast_3d(read_image(write_image(tmp_path / "a.png", drawing)))[..., 0]
    assert np.array_equal(grey, np.where(np.eye(4), stroke, 255 - stroke))


@pytest.mark.parametrize("side", [17_000, 100_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    packed = bytearray(write_image(tmp_path / "a.png", noise(0)).read_bytes())
    packed[16:24] = struct.pack(">II", side, side)
    packed[29:33] = struct.pack(">I", zlib.crc32(packed[12:29]))
    (tmp_path / "a.png").write_bytes(packed)
    with pytest.raises(DataError, match="250,000,000 pixels"):
        read_image(tmp_path / "a.png")


def test_postscript_is_never_opened(tmp_path):
    path = write_image(tmp_path / "a.png", noise(0), format="EPS")
    with pytest.raises(DataError, match="not a PNG"):
        read_image(path)


@given(st.sampled_from(["png", "jpg", "gif", "bmp", "webp"]), st.floats(0, 0.9))
def test_a_file_cut_anywhere_is_refused(tmp_path, suffix, share):
    path = write_image(tmp_path / f"a.{suffix}", noise(0, (40, 40, 3)))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(DataError, match=path.name):
        read_image(path)


def test_pngsuite(shared):
    with np.load(shared / "pngsuite" / "expected.npz") as right_pixels:
        assert len(right_pixels) == 161
        for name, rgba in right_pixels.items():
            colours, alpha = np.split(rgba / np.iinfo(rgba.dtype).max, [3], axis=2)
            on_white = 255 * (colours * alpha + 1 - alpha)
            image = np.atleast_3d(read_image(shared / "pngsuite" / f"{name}.png"))
            assert np.abs(image - on_white).max() <= 1.01, name


@pytest.mark.parametrize("orientation", range(2, 9))
def test_real_exif_photos(shared, orientation):
    photos = [read_image(shared / "exif" / f"Landscape_{n}.jpg") for n in (1, orientation)]
    assert difference(*photos).mean() < 5


def test_broken_metadata_is_passed_over_in_silence(tmp_path):
    path = write_image(tmp_path / "a.jpg", noise(0), exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    script = "import sys, convlens.data as d; print(d.read_image(sys.argv[1]).shape)"
    done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(8, 8, 3)\n", "")
    with pytest.warns(UserWarning, match="EXIF"):  # to those who ask
        read_image(path)


def test_decoding_on_threads_is_silent_and_restores_pillows_settings(tmp_path):
    for seed in range(40):
        path = tmp_path / "ab"[seed % 2] / f"{seed}.jpg"
        write_image(path, noise(seed), exif=b"Exif\0\0II*\0\x08\0\0\0\x05\0")
    script = """
import sys, warnings
from PIL import Image
from convlens.data import load
before = list(warnings.filters), Image.MAX_IMAGE_PIXELS
data = load(sys.argv[1])
print(len(data.train) + len(data.test), before == (warnings.filters, Image.MAX_IMAGE_PIXELS))
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("40 True\n", "")


def test_pillows_lower_limit_on_pixels_does_not_apply(tmp_path, monkeypatch):
    path = write_image(tmp_path / "a.png", noise(0))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(path).shape == (8, 8, 3)
    assert Image.MAX_IMAGE_PIXELS == 10
