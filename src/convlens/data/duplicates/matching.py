"""Whether two thumbnails show one picture. Each function takes a batch of pairs."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data.duplicates.search import Floats, grey
from convlens.data.store import Pixels
from convlens.data.thumbnails import SIDE

INNER = np.s_[..., 3:-3, 3:-3]  # a crop leaves the edges unmatched
OFFSETS = np.arange(SIDE, dtype=np.float32) - (SIDE - 1) / 2
# Of the shift down and across in pixels, and of the zoom along each axis.
LARGEST_WARP = np.array([3, 3, 0.3, 0.3], np.float32)

# The bands of detail, as the two blurs that each lies between. Compression spares the coarse one.
FINE, COARSE = (0.1, 1.5), (1.0, 2.0)

# Different digits among MNIST's 70,000 differ by 0.09 or more.
RESAVED_DIFFERENCE = 0.07
# The detail of unrelated photos correlates by less than 0.4, and that of copies by about 0.9.
CORRELATION, HIGH_CORRELATION, COMMON_CORRELATION = 0.7, 0.92, 0.3
TEXTURED_AREA = 0.72  # the outline of a digit or a shape covers less
BACKGROUND_AREA, SHADED_AREA = 0.15, 0.25
LEAST_FREQUENCIES = 9  # stripes and checks have fewer


def is_resaved(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """Whether they are the same at every spot, but for exposure and slight noise."""
    return _largest_difference(first, second) < RESAVED_DIFFERENCE


def is_degraded(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """For small photos, whose fine detail is lost to compression or resizing.

    The test is weak, so it suits only pairs that are already known to be very near.
    """
    one, other = grey(first), grey(second)
    coarse = _compared(one, other, COARSE)
    return (coarse.correlation > CORRELATION) & _is_textured(coarse, (one + other) / 2)


def is_edited(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """Different things may share an outline, but only copies share their texture once aligned.

    A plain shape has none, and would match any other of its kind.
    """
    one, other = _aligned(grey(first), grey(second))
    fine, coarse = (_compared(one, other, band) for band in (FINE, COARSE))
    both = (one + other) / 2
    is_textured = _is_textured(coarse, both)
    # A thing on a plain background has to match better, and to be more than an outline.
    is_shaded = (_shaded_area(both) > SHADED_AREA) & _is_irregular(coarse.detail)
    least = np.select([is_textured, is_shaded], [CORRELATION, HIGH_CORRELATION], np.inf)
    return fine.correlation > least


def shares_detail(first: Pixels, second: Pixels) -> NDArray[np.bool_]:
    """Whether some detail is in the same place in both, as a fixed background is."""
    fine, coarse = (_compared(grey(first), grey(second), band) for band in (FINE, COARSE))
    return (fine.correlation + coarse.correlation) / 2 > COMMON_CORRELATION


def _largest_difference(first: Pixels, second: Pixels) -> NDArray[np.floating]:
    """At any one spot, as a share of the images' contrast, once their exposures are equal."""
    levelled = []
    for pixels in (first, second):
        light = grey(pixels)[:, None]
        planes = _blurred(light, 1)
        if pixels.shape[3] == 3:  # JPEG keeps little of the colours' detail
            planes = planes + _blurred(
                np.subtract(pixels.transpose(0, 3, 1, 2), light, order="C"), 5
            )
        values = planes.reshape(len(planes), -1)
        values -= values.mean(axis=1, keepdims=True)
        values /= np.sqrt(np.einsum("nv,nv->n", values, values) + 1e-6)[:, None]
        levelled.append(values)
    one, other = levelled
    share: Floats = np.abs(one - other).max(axis=1) / (np.ptp(one + other, axis=1) / 2 + 1e-9)
    return share


class _Comparison(NamedTuple):
    correlation: Floats
    area: Floats  # roughly the share of the image that has any detail
    detail: Floats  # of both images, summed


def _compared(first: Floats, second: Floats, band: tuple[float, float]) -> _Comparison:
    """Detail is what changes along both axes, which leaves out straight edges and streaks."""
    band_pass = _gaussian(SIDE, band[0]) - _gaussian(SIDE, band[1])
    floor = 0.3 * np.mean(np.sum(band_pass**2, axis=1)) ** 2  # above the noise of rounding
    one, other = (
        _equalised(band_pass @ images @ band_pass.T, 2, floor)[INNER] for images in (first, second)
    )
    area = np.sqrt((one**2).mean(axis=(1, 2)) * (other**2).mean(axis=(1, 2)))
    return _Comparison((one * other).mean(axis=(1, 2)) / (area + 1e-9), area, one + other)


def _is_textured(coarse: _Comparison, images: Floats) -> NDArray[np.bool_]:
    is_covered = (coarse.area > TEXTURED_AREA) & (_background_area(images) < BACKGROUND_AREA)
    return is_covered & _is_irregular(coarse.detail)


def _background_area(images: Floats) -> NDArray[np.floating]:
    """The share of the pixels that are level with the darkest, or else with the lightest."""
    values = images[INNER].reshape(len(images), -1)
    ends = np.stack([values.min(axis=1), values.max(axis=1)])[..., None]
    is_at_end = np.abs(values - ends) <= (ends[1] - ends[0]) / 50
    area: Floats = is_at_end.mean(axis=2).max(axis=0)
    return area


def _shaded_area(images: Floats) -> NDArray[np.floating]:
    """The share of the pixels that are neither in a flat region nor beside a hard edge."""
    slopes = np.hypot(*np.gradient(images, axis=(1, 2)))
    is_steep = slopes > np.ptp(images, axis=(1, 2), keepdims=True) / 6
    is_shaded = (slopes > 0.25) & (_blurred(is_steep.astype(np.float32), 0.6) < 0.01)
    area: Floats = is_shaded[INNER].mean(axis=(1, 2))
    return area


def _is_irregular(detail: Floats) -> NDArray[np.bool_]:
    """By how many frequencies share the power: the spectrum's participation ratio."""
    power = np.abs(np.fft.rfft2(detail)) ** 2
    count: Floats = power.sum(axis=(1, 2)) ** 2 / ((power**2).sum(axis=(1, 2)) + 1e-9)
    return count > LEAST_FREQUENCIES


def _aligned(first: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Lucas–Kanade, coarse and then fine. Each image moves half the way."""
    warp = np.zeros((len(first), 4), np.float32)
    for scale in (2, 1):
        one, other = (
            _blurred(_equalised(image - _blurred(image, 1.5 * scale), 3 * scale, 0.25), 0.6 * scale)
            for image in (first, second)
        )
        for _ in range(2):
            warp += _gauss_newton_step(_warped(one, warp / 2), _warped(other, -warp / 2))
            warp = warp.clip(-LARGEST_WARP, LARGEST_WARP)
    return _warped(first, warp / 2), _warped(second, -warp / 2)


def _gauss_newton_step(one: Floats, other: Floats) -> NDArray[np.floating]:
    down, across = np.gradient((one + other) / 2, axis=(1, 2))
    slopes = np.stack([down, across, down * OFFSETS[:, None], across * OFFSETS], axis=1)
    jacobian = slopes[INNER].reshape(len(one), 4, -1)
    errors = (other - one)[INNER].reshape(len(one), -1, 1)
    hessian = jacobian @ jacobian.mT + 0.01 * np.eye(4, dtype=np.float32)
    return np.linalg.solve(hessian, jacobian @ errors)[..., 0]


def _warped(images: Floats, warp: NDArray[np.floating]) -> Floats:
    """Linear interpolation, as one matrix for the rows and one for the columns."""
    places = (OFFSETS + warp[:, :2, None] + warp[:, 2:, None] * OFFSETS).clip(*OFFSETS[[0, -1]])
    weights: Floats = places[..., None] - OFFSETS
    np.subtract(1, np.abs(weights, out=weights), out=weights).clip(0, 1, out=weights)
    return weights[:, 0] @ images @ weights[:, 1].mT


def _equalised(values: Floats, sigma: float, floor: float) -> Floats:
    """With the same contrast everywhere, but where the variance is below `floor`."""
    result: Floats = values / np.sqrt(_blurred(values * values, sigma) + floor)
    return result


def _blurred(images: Floats, sigma: float) -> Floats:
    height, width = images.shape[-2:]
    return _gaussian(height, sigma) @ images @ _gaussian(width, sigma).T


@cache
def _gaussian(side: int, sigma: float) -> Floats:
    gaps = np.subtract.outer(range(side), range(side)) / sigma
    weights = np.exp(-(gaps**2) / 2) * (np.abs(gaps) < 4)  # denormal numbers are slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
