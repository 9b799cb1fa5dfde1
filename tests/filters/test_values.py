"""Known answers, and agreement with SciPy, OpenCV and the `nn` layers."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from convlens import filters
from convlens.filters import KERNELS, parse_kernel

PADS = {"reflect": "reflect", "replicate": "edge", "zeros": "constant"}
SCIPY_BORDERS = {"reflect": "mirror", "replicate": "nearest", "zeros": "constant"}
TYPES = ["uint8", "uint16", "float32", "float64"]


def random_image(rng, least=1, most=90):
    channels = [(), (1,), (3,), (4,)][rng.integers(4)]
    dtype = rng.choice(TYPES)
    shape = (*rng.integers(least, most, 2), *channels)
    return rng.integers(0, 65536 if dtype == "uint16" else 256, shape).astype(dtype)


def assert_close(result, expected):
    assert result.shape == expected.shape
    assert_allclose(result, expected, rtol=0, atol=1e-5 * np.abs(expected).max() + 1e-9)


def test_the_textbook_examples():
    image = parse_kernel("1 2 3 0; 4 5 6 0; 7 8 9 0; 0 0 0 0")
    result = filters.correlate(image, [[1, 0], [0, -1]], padding="valid")
    assert result.tolist() == [[-4, -4, 3], [-4, -4, 6], [7, 8, 9]]
    ramp = np.arange(1, 26).reshape(5, 5)
    assert_array_equal(filters.correlate(ramp, KERNELS["edge"], padding="valid"), np.zeros((3, 3)))
    assert filters.correlate([1, 2, 3], [1, 1], border="zeros").tolist() == [3, 5, 3]
    sums = filters.correlate(range(1, 10), [1, 1, 1], padding="valid", stride=3)
    assert sums.tolist() == [6, 15, 24]
    bits = [
        list(map(int, row)) for row in ["110011", "001010", "011100", "010011", "101100", "111001"]
    ]
    counts = filters.correlate(bits, np.ones((3, 3)), padding="valid")
    assert_array_equal(counts, parse_kernel("5 5 5 4; 4 5 5 4; 5 6 5 4; 6 5 4 4"))


def test_the_mean_blur_of_a_colour_pixel():
    red = parse_kernel("146 132 118; 130 119 112; 124 115 111")
    green = parse_kernel("75 60 49; 59 47 43; 53 43 42")
    blue = parse_kernel("57 45 33; 41 32 27; 35 28 26")
    image = np.dstack([red, green, blue]).astype(np.uint8)
    assert filters.box_blur(image, 3)[1, 1].tolist() == [123, 52, 36]


def test_the_pooling_examples():
    image = np.arange(1, 17, dtype=np.uint8).reshape(4, 4)
    assert filters.max_pool(image).tolist() == [[6, 8], [14, 16]]
    assert filters.max_pool(image).dtype == np.uint8
    assert filters.avg_pool(image).tolist() == [[3.5, 5.5], [11.5, 13.5]]
    assert filters.max_pool(np.ones((7, 7))).shape == (3, 3)
    assert filters.max_pool(np.ones((7, 7)), ceil_mode=True).shape == (4, 4)
    assert filters.avg_pool([1, 2, 3], ceil_mode=True).tolist() == [1.5, 3]


def test_gradients_neither_wrap_nor_clip():
    image = np.tile(np.array([0, 0, 255, 255, 255, 0, 0], np.uint8), (5, 1))
    across, down = filters.gradients(image)
    assert across[2].tolist() == [0, 1020, 1020, 0, -1020, -1020, 0]
    assert not down.any()
    assert_array_equal(filters.gradients(image.T)[1], across.T)
    assert_array_equal(filters.edge_map(image), np.abs(across))


def test_the_edge_map_sees_both_diagonals():
    step = np.triu(np.full((9, 9), 10.0))
    for image in (step, np.fliplr(step)):
        assert filters.edge_map(image)[4, 4] == 40
        assert np.abs(filters.gradients(image))[:, 4, 4].max() == 30


def test_scales_for_display():
    assert filters.to_uint8(np.full((2, 2), 7.0)).tolist() == [[128, 128], [128, 128]]
    assert filters.to_uint8([0, 0], "signed").tolist() == [128, 128]
    assert filters.to_uint8([0, 0], "absolute").tolist() == [0, 0]
    assert filters.to_uint8([-2, 0, 8]).tolist() == [0, 51, 255]
    assert filters.to_uint8([-2, 0, 10], "signed").tolist() == [102, 128, 255]
    assert filters.to_uint8([-2, 0, 10], "absolute").tolist() == [51, 0, 255]
    assert filters.to_uint8([-2, 7.6, 300], "clip").tolist() == [0, 8, 255]
    assert filters.to_uint8([np.nan, -np.inf, 1, 2, np.inf]).tolist() == [0, 0, 0, 255, 255]


def test_grey_is_pillows():
    photo = filters.sample_photo()
    assert (photo.shape, photo.dtype) == ((320, 480, 3), np.uint8)
    expected = np.asarray(Image.fromarray(photo).convert("L"))
    assert_allclose(filters.to_grey(photo).astype(int), expected, atol=1)
    assert filters.to_grey(np.full((1, 1, 4), 65535, np.uint16)).tolist() == [[65535]]


@pytest.mark.parametrize("seed", range(120))
def test_correlate_and_convolve_agree_with_scipy(seed):
    signal = pytest.importorskip("scipy.signal")
    rng = np.random.default_rng(seed)
    image, border = random_image(rng), rng.choice(list(PADS))
    kernel = rng.standard_normal(rng.integers(1, rng.choice([5, 9, 34]), 2))
    if seed % 4 == 0:
        kernel = np.outer(kernel[:, 0], kernel[0])
    stride, dilation = (tuple(rng.choice([1, 1, 1, 2, 3], 2)) for _ in range(2))
    stride = (17, 19) if seed % 15 == 0 else stride
    spread = np.zeros((np.array(kernel.shape) - 1) * dilation + 1)
    spread[:: dilation[0], :: dilation[1]] = kernel
    spans = np.array(spread.shape) - 1
    choices = {"same": (spans // 2, spans - spans // 2), "full": (spans, spans)}
    if (spans < image.shape[:2]).all():
        choices |= {"valid": ([0, 0], [0, 0]), (2, 5): ([2, 5], [2, 5])}
    padding = list(choices)[rng.integers(len(choices))]
    more = image.ndim - 2
    widths = [*zip(*choices[padding], strict=True), *[(0, 0)] * more]
    padded = np.pad(image.astype(float), widths, PADS[border])
    for name in ("correlate", "convolve"):
        expected = getattr(signal, name)(
            padded, spread.reshape(spread.shape + (1,) * more), "valid"
        )
        options = {"padding": padding, "border": border, "stride": stride, "dilation": dilation}
        result = getattr(filters, name)(image, kernel, **options)
        assert result.dtype == np.float32
        assert_close(result, expected[:: stride[0], :: stride[1]])


@pytest.mark.parametrize(("length", "taps"), [(1, 1), (9, 4), (5000, 3), (9000, 700)])
def test_signals_agree_with_numpy(length, taps):
    rng = np.random.default_rng(length)
    values, kernel = rng.standard_normal(length), rng.standard_normal(taps)
    for size in ("valid", "full"):
        options = {"padding": size, "border": "zeros"}
        assert_close(filters.convolve(values, kernel, **options), np.convolve(values, kernel, size))
    both = filters.bank(values, [kernel, -kernel], stride=2)
    assert_close(both[:, 1], -filters.correlate(values, kernel)[::2])
    assert_close(filters.box_blur(values, taps), filters.correlate(values, np.ones(taps) / taps))


@pytest.mark.parametrize("seed", range(60))
def test_blurs_and_sobel_agree_with_scipy(seed):
    ndimage = pytest.importorskip("scipy.ndimage")
    rng = np.random.default_rng(seed)
    image, border = random_image(rng, most=150), rng.choice(list(PADS))
    exact, options = image.astype(float), {"mode": SCIPY_BORDERS[border], "axes": (0, 1)}
    size = (3, 3) if seed % 2 else tuple(rng.integers(1, 40, 2))
    sigma, radius = rng.uniform(0.3, 6), int(rng.integers(20))
    origin = [side % 2 - 1 for side in size]
    box = ndimage.uniform_filter(exact, size, origin=origin, **options)
    bell = ndimage.gaussian_filter(exact, sigma, radius=radius, **options)
    for result, expected in (
        (filters.box_blur(image, size, border=border), box),
        (filters.gaussian_blur(image, sigma, size=2 * radius + 1, border=border), bell),
    ):
        assert (result.shape, result.dtype) == (image.shape, image.dtype)
        assert_allclose(result, expected, rtol=2e-6, atol=0.5 if image.dtype.kind == "u" else 1e-9)
    kernels = [
        KERNELS[name].reshape(3, 3, *[1] * (image.ndim - 2)) for name in ("sobel_x", "sobel_y")
    ]
    slopes = [ndimage.correlate(exact, kernel, mode=options["mode"]) for kernel in kernels]
    assert_close(filters.sobel(image, border=border), np.hypot(*slopes))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_blurs_are_within_one_grey_level_of_opencvs(dtype):
    cv2 = pytest.importorskip("cv2")
    image = filters.sample_photo().astype(dtype)
    for size in (3, 5, 15, 31):
        ours, theirs = filters.box_blur(image, size), cv2.blur(image, (size, size))
        assert_allclose(ours.astype(float), theirs, rtol=0, atol=1)
    for sigma in (0.8, 1, 2, 5):
        ours, theirs = filters.gaussian_blur(image, sigma), cv2.GaussianBlur(image, (0, 0), sigma)
        assert_allclose(ours.astype(float), theirs, rtol=0, atol=1)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", ">u2", "int32", "float16", "bool"])
def test_white_stays_white(dtype):
    white = np.iinfo(dtype).max % 65536 if np.dtype(dtype).kind in "ui" else 1
    image = np.full((40, 70), white, dtype)
    for blurred in (
        filters.box_blur(image),
        filters.box_blur(image, 99),
        filters.gaussian_blur(image, 9),
    ):
        assert blurred.dtype == image.dtype
        assert_array_equal(blurred, image)


@pytest.mark.parametrize("side", [3, 5, 17])
def test_a_bank_is_its_kernels_one_by_one(side):
    rng = np.random.default_rng(side)
    kernels = rng.standard_normal((3, side, side))
    kernels[1] = 1
    for shape, stride in (((70, 45), 1), ((33, 50, 3), 2), ((40, 40), 20)):
        image = rng.random(shape)
        expected = [filters.correlate(image, kernel, stride=stride) for kernel in kernels]
        assert_close(filters.bank(image, kernels, stride=stride), np.stack(expected, -1))


@pytest.mark.parametrize("seed", range(20))
def test_pooling_is_that_of_nn(seed):
    import convlens
    from convlens.nn import functional

    rng = np.random.default_rng(seed)
    image = rng.standard_normal((*rng.integers(4, 20, 2), 3), np.float32)
    size, stride = (tuple(rng.integers(1, 5, 2).tolist()) for _ in range(2))
    tensor = convlens.tensor(image.transpose(2, 0, 1))
    for name in ("max_pool", "avg_pool"):
        expected = getattr(functional, f"{name}2d")(tensor, size, stride, ceil_mode=bool(seed % 2))
        result = getattr(filters, name)(image, size, stride, ceil_mode=bool(seed % 2))
        assert_close(result, expected.numpy().transpose(1, 2, 0))


def test_any_layout_gives_the_same():
    photo = filters.sample_photo()[:50, :60]
    expected = filters.sobel(photo.copy())
    locked = photo.copy()
    locked.flags.writeable = False
    flipped = photo[::-1].copy()[::-1]
    for image in (photo, locked, flipped, np.asfortranarray(photo), photo.astype(">f4")):
        assert_array_equal(filters.sobel(image), expected)
    for image in (Image.fromarray(photo), photo.tolist()):
        assert_array_equal(filters.sobel(image), expected)
    palette = Image.fromarray(photo).quantize()
    assert_array_equal(filters.sobel(palette), filters.sobel(palette.convert("RGB")))


def test_a_kernel_that_changes_between_calls_is_seen():
    image, kernel = np.ones((5, 5)), np.ones((3, 3), np.float32)
    assert filters.correlate(image, kernel)[0, 0] == 9
    kernel[0, 0] = 2
    assert filters.correlate(image, kernel, stride=[1, 1])[0, 0] == 10
    assert filters.correlate(image, kernel)[0, 0] == 10


@pytest.mark.parametrize(
    "text", ["1 0; 0 -0.5", "[[1, 0], [0, -1/2]]", " 1,0\n0,−.5;", "[1 0;0 -5e-1]"]
)
def test_typed_kernels(text):
    assert parse_kernel(text).tolist() == [[1, 0], [0, -0.5]]


def test_named_kernels():
    assert_array_equal(parse_kernel("Sobel-X"), KERNELS["sobel_x"])
    for name in ("sobel", "prewitt", "scharr"):
        assert_array_equal(KERNELS[f"{name}_x"].T, KERNELS[f"{name}_y"])


def test_the_largest_whole_numbers_do_not_wrap():
    for dtype in ("int32", "uint32", "int64"):
        image = np.full((4, 4, 3), np.iinfo(dtype).max, dtype)
        assert_allclose(filters.box_blur(image), image, rtol=1e-6)
        assert_allclose(filters.to_grey(image), image[..., 0], rtol=1e-6)


def test_a_separable_kernel_of_whole_numbers_is_exact():
    image, kernel = filters.sample_photo()[:40, :40, 0], np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1])
    windows = np.lib.stride_tricks.sliding_window_view(image, (5, 5))
    expected = (windows * kernel).sum(axis=(2, 3))
    assert_array_equal(filters.correlate(image, kernel, padding="valid"), expected)


def test_both_sides_of_the_benchmark_compute_the_same():
    pytest.importorskip("cv2")
    benchmark = runpy.run_path(Path(__file__).resolve().parents[2] / "benchmarks" / "filters.py")
    for case in benchmark["CASES"]:
        if case.size == (28, 28):
            ours, theirs = (benchmark["SIDES"][side](case)() for side in ("convlens", "OpenCV"))
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), case
            assert_allclose(ours.astype(float), theirs, rtol=0, atol=1, err_msg=str(case))
