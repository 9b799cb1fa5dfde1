"""Memory, other processors, threads, NaN and bad input."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import convlens
from convlens import filters
from convlens.engine.memory import allocator
from convlens.errors import ArgumentError, DtypeError, ShapeError
from convlens.filters import pipeline, plain, plans
from convlens.filters.arguments import make_slide
from convlens.kernels.kernel import address
from convlens.kernels.runtime import cpu

GUARD = 1 << 14
POISON = 0xFF  # as float32, NaN


@pytest.fixture(autouse=True)
def fresh_plans():
    threads = convlens.get_num_threads()
    plans._plan.cache_clear()
    yield
    plans._plan.cache_clear()
    convlens.set_num_threads(threads)


class Guarded:
    """Hands out poisoned memory between guard zones."""

    def __init__(self):
        self.zones = []

    def array(self, shape, dtype):
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        whole = np.full(size + 2 * GUARD, POISON, np.uint8)
        start = GUARD - address(whole) % allocator.ALIGNMENT
        self.zones += [whole[:start], whole[start + size :]]
        return whole[start : start + size].view(dtype).reshape(shape)

    def scratch(self, size):
        block = allocator.Block(0)
        block.address = address(self.array((size or 1,), np.uint8))
        return block

    def is_intact(self):
        return all((zone == POISON).all() for zone in self.zones)


def expected(image, kernel, border="reflect"):
    slide = make_slide(image.shape, kernel.shape, border=border)
    return plain.correlate(image.astype(float), kernel, slide)


@pytest.mark.parametrize("unit", ["AVX512", "AVX2", "NEON", "OTHER"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_method_on_every_unit_keeps_to_its_memory(unit, dtype, monkeypatch):
    guarded, rng = Guarded(), np.random.default_rng(0)
    monkeypatch.setattr(cpu, "vector_unit", lambda: getattr(cpu, unit))
    monkeypatch.setattr(allocator, "LARGE", 0)
    monkeypatch.setattr(allocator, "large_result", guarded.array)
    monkeypatch.setattr(allocator, "scratch", guarded.scratch)
    # So that small images have many patches, and are fetched ahead and streamed.
    monkeypatch.setattr(pipeline, "PATCH", (8, 64))
    monkeypatch.setattr(pipeline, "UNCACHED_BYTES", 0)
    convlens.set_num_threads(3)
    shapes = [(1, 1, 1), (2, 275, 1), (37, 144, 1), (9, 3, 4), (131, 87, 3), (20, 64, 3)]
    for shape, border in zip(shapes, ["reflect", "replicate", "zeros"] * 2, strict=True):
        image = guarded.array(shape, dtype)
        image[...] = rng.integers(0, 255, shape)
        for size in ((3, 3), (5, 2), (7, 7), (13, 14), (23, 19)):
            kernel, mean = rng.standard_normal(size), np.full(size, 1 / np.prod(size))
            result = filters.correlate(image, kernel, border=border)
            assert_allclose(result, expected(image, kernel, border), rtol=0, atol=0.02)
            result = filters.box_blur(image, size, border=border)
            assert_allclose(result, expected(image, mean, border), rtol=0, atol=0.501)
        slopes = [expected(image, filters.KERNELS[name], border) for name in ("sobel_x", "sobel_y")]
        assert_allclose(filters.sobel(image, border=border), np.hypot(*slopes), atol=1e-3)
        assert guarded.is_intact()


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("side", [3, 7, 21])
def test_a_bad_value_spoils_only_the_windows_that_hold_it(value, side):
    rng = np.random.default_rng(side)
    image, kernel = rng.random((300, 90, 1), np.float32), rng.random((side, side)) + 0.1
    image[140, 50] = image[0, 89] = value
    assert_allclose(filters.correlate(image, kernel), expected(image, kernel), rtol=1e-4)
    mean = np.full((side, side), side**-2)
    assert_allclose(filters.box_blur(image, side), expected(image, mean), rtol=1e-4)


def test_one_huge_value_does_not_disturb_a_box_blur_elsewhere():
    image = np.ones((200, 200), np.float32)
    image[20, 20] = 1e30
    assert_allclose(filters.box_blur(image, 15)[30:], 1, rtol=1e-6)


def test_a_results_memory_is_reused_only_when_every_view_is_gone():
    image = np.ones((400, 400), np.float32)
    first = filters.box_blur(image)
    place, view = address(first), first[5:][::2]
    del first
    second = filters.box_blur(2 * image)
    assert_allclose(view, 1, rtol=1e-6)
    assert address(second) != place
    del view
    assert address(filters.box_blur(image)) == place


def test_callers_and_thread_counts_do_not_change_a_result():
    rng = np.random.default_rng(0)
    images, kernel = rng.random((24, 300, 260), np.float32), rng.random((15, 15))
    convlens.set_num_threads(1)
    alone = [filters.correlate(image, kernel) for image in images]
    convlens.set_num_threads(3)
    with ThreadPoolExecutor(4) as callers:
        assert_array_equal(list(callers.map(filters.correlate, images, [kernel] * 24)), alone)


IMAGE, KERNEL = np.ones((8, 8), np.uint8), np.ones((3, 3))
MISTAKES = [
    (lambda: filters.sobel("cat.png"), DtypeError, "read_image"),
    (lambda: filters.sobel(None), DtypeError, "real numbers"),
    (lambda: filters.sobel(IMAGE + 1j), DtypeError, "complex"),
    (lambda: filters.sobel(np.ones((3, 8, 8))), ShapeError, "moveaxis"),
    (lambda: filters.sobel(np.ones((0, 8))), ShapeError, "(0, 8)"),
    (lambda: filters.sobel([1, 2, 3]), ShapeError, "signal"),
    (lambda: filters.gradients([1, 2, 3]), ShapeError, "signal"),
    (lambda: filters.sobel(IMAGE, border="wrap"), ArgumentError, "replicate"),
    (lambda: filters.correlate(IMAGE, "edge"), DtypeError, "parse_kernel"),
    (lambda: filters.correlate(IMAGE, [1, 2, 1]), ShapeError, "is a row"),
    (lambda: filters.correlate(IMAGE, [[1, 2], [1]]), ShapeError, "ragged"),
    (lambda: filters.correlate(IMAGE, np.ones((0, 3))), ShapeError, "(0, 3)"),
    (lambda: filters.correlate(IMAGE, KERNEL + 1j), DtypeError, "complex"),
    (lambda: filters.correlate(IMAGE, KERNEL * np.nan), ArgumentError, "NaN"),
    (lambda: filters.correlate(IMAGE, np.ones((9, 1)), padding="valid"), ShapeError, "9 × 1"),
    (lambda: filters.correlate(IMAGE, KERNEL, padding="zeros"), ArgumentError, "valid"),
    (lambda: filters.correlate(IMAGE, KERNEL, padding=-1), ArgumentError, "padding"),
    (lambda: filters.correlate(IMAGE, KERNEL, stride=0), ArgumentError, "stride"),
    (lambda: filters.correlate(IMAGE, KERNEL, dilation=1.5), ArgumentError, "dilation"),
    (lambda: filters.bank(IMAGE, KERNEL), ShapeError, "list of 2-D"),
    (lambda: filters.box_blur(IMAGE, 0), ArgumentError, "size"),
    (lambda: filters.box_blur(IMAGE, 60000), ArgumentError, "at most"),
    (lambda: filters.gaussian_blur(IMAGE, 0), ArgumentError, "sigma"),
    (lambda: filters.gaussian_blur(IMAGE, np.nan), ArgumentError, "sigma"),
    (lambda: filters.gaussian_blur(IMAGE, (5, 5)), ArgumentError, "sigma"),
    (lambda: filters.gaussian_blur(IMAGE, 1, size=4), ArgumentError, "odd"),
    (lambda: filters.max_pool(IMAGE, 9), ShapeError, "does not fit"),
    (lambda: filters.to_uint8(IMAGE, "auto"), ArgumentError, "stretch"),
    (lambda: filters.parse_kernel("sharpn"), ArgumentError, "sharpen"),
    (lambda: filters.parse_kernel(""), ArgumentError, "no kernel"),
    (lambda: filters.parse_kernel("1 2; 3"), ArgumentError, "2, 1 numbers"),
    (lambda: filters.parse_kernel("1 nan"), ArgumentError, "'nan'"),
    (lambda: filters.parse_kernel("[[[1, 2]], [[3, 4]]]"), ArgumentError, "rows and columns"),
    (lambda: filters.parse_kernel("[[1, 2]], [[3, 4]]"), ArgumentError, "rows and columns"),
    (lambda: filters.parse_kernel("1/0"), ArgumentError, "'1/0'"),
]


@pytest.mark.parametrize(("mistake", "kind", "words"), MISTAKES)
def test_mistakes_are_named(mistake, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        mistake()
