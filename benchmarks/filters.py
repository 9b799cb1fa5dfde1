"""The filter benchmark's cases, and one function for each side.

`SIDES[side](case)` prepares the inputs and gives the call to time. Both libraries get the same
pixels, borders and output type, and return a new array from each call.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

SIZES = ((2160, 3840), (480, 640), (28, 28))
# The number is a kernel's side, a Gaussian's sigma, or how many 3×3 kernels are in the bank.
FILTERS = (
    *(("correlate", side) for side in (3, 5, 7, 11, 15, 31)),
    *(("box_blur", side) for side in (3, 7, 31)),
    *(("gaussian_blur", sigma) for sigma in (1, 2, 5)),
    ("sobel", 3),
    ("bank", 8),
)


class Case(NamedTuple):
    size: tuple[int, int]
    channels: int
    dtype: str
    filter: str
    number: int

    def __str__(self) -> str:
        (height, width), colour = self.size, "grey" if self.channels == 1 else "RGB"
        return f"{self.filter} {self.number}, {width}×{height} {colour} {self.dtype}"

    def image(self) -> np.ndarray:
        shape = self.size if self.channels == 1 else (*self.size, self.channels)
        return np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(self.dtype)

    def kernels(self) -> np.ndarray:
        """Random, so that none is separable or symmetric."""
        shape = (self.number, 3, 3) if self.filter == "bank" else (self.number, self.number)
        return np.random.default_rng(1).standard_normal(shape, np.float32)


CASES = [
    Case(size, channels, dtype, *chosen)
    for size, channels, dtype, chosen in itertools.product(
        SIZES, (1, 3), ("uint8", "float32"), FILTERS
    )
]


def with_convlens(case: Case) -> Callable[[], Any]:
    from convlens import filters

    image, kernels, number = case.image(), case.kernels(), case.number
    return {
        "correlate": lambda: filters.correlate(image, kernels),
        "box_blur": lambda: filters.box_blur(image, number),
        "gaussian_blur": lambda: filters.gaussian_blur(image, number),
        "sobel": lambda: filters.sobel(image),
        "bank": lambda: filters.bank(image, kernels),
    }[case.filter]


def with_opencv(case: Case) -> Callable[[], Any]:
    import cv2

    image, kernels, number = case.image(), case.kernels(), case.number

    def sobel() -> np.ndarray:
        across, down = cv2.Sobel(image, cv2.CV_32F, 1, 0), cv2.Sobel(image, cv2.CV_32F, 0, 1)
        return cv2.magnitude(across, down, across)

    def bank() -> np.ndarray:
        # One plane for each kernel, as convlens stores them. The image is converted only once.
        pixels = image.astype(np.float32, copy=False)
        planes = np.empty((len(kernels), *image.shape), np.float32)
        for kernel, plane in zip(kernels, planes, strict=True):
            cv2.filter2D(pixels, cv2.CV_32F, kernel, plane)
        return planes.transpose(*range(1, planes.ndim), 0)

    return {
        "correlate": lambda: cv2.filter2D(image, cv2.CV_32F, kernels),
        "box_blur": lambda: cv2.blur(image, (number, number)),
        "gaussian_blur": lambda: cv2.GaussianBlur(image, (0, 0), number),
        "sobel": sobel,
        "bank": bank,
    }[case.filter]


def with_memory_copy(case: Case) -> Callable[[], Any]:
    """One thread copies as many bytes as the result has, into memory that it has used before."""
    image = case.image()
    source = image if case.filter.endswith("blur") else image.astype(np.float32)
    target = np.empty((case.number if case.filter == "bank" else 1, *image.shape), source.dtype)
    return lambda: np.copyto(target, source)


SIDES = {"convlens": with_convlens, "OpenCV": with_opencv, "memory copy": with_memory_copy}
