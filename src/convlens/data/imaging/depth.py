"""Deep images, those of over 8 bits, as 8-bit pixels. A data set or run has one value range."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from convlens.data.reading import Reading, Survey, counted
from convlens.data.scaling import USUAL, Extent, ValueRange, choose_range
from convlens.data.store import Pixels
from convlens.errors import DataError

NO_NUMBERS = "every pixel is NaN or infinite"
HAS_GAPS = "pixels that are NaN are read as black"
TOO_DARK = (
    "the values fill little of their type's range, and the model has no range of its own for deep "
    "images, so few grey levels are left. Give 8-bit images, or train a model on these"
)


def to_pixels(values: NDArray[Any], name: str, reading: Reading) -> tuple[Pixels, str | None]:
    """One deep (H, W, C) image with some finite value, and a remark on it.

    While the range is still to be chosen, the image's extremes are recorded, and it is scaled
    by its own range.
    """
    scale, colours = reading.value_range, without_last_band(values)
    if reading.survey is not None:
        extent = reading.survey[name] = Extent.of(colours)
        scale = scale or choose_range([extent])
    assert scale is not None
    pixels = scaled(values, scale)
    is_gap = np.isnan(colours)
    known = colours[~is_gap]
    is_lost = not pixels.any() and known.min() < known.max()
    if is_lost or scale.is_outside(known, scale.span / 2).mean() > 0.9:
        return pixels, f"the values are unlike the training images' {scale}, so little is left"
    return pixels, HAS_GAPS if is_gap.any() else None


def stack_to_pixels(stack: NDArray[Any], names: Sequence[str], reading: Reading) -> Pixels:
    """Deep (N, H, W, C) images, or (N, values) with one image in each row."""
    if stack.ndim == 2:
        return stack_to_pixels(stack[..., None, None], names, reading)[..., 0, 0]
    for name, values in zip(names, stack, strict=True):
        if not np.isfinite(without_last_band(values)).any():
            raise DataError(f"{name} cannot be read: {NO_NUMBERS}.\n  Remove that image.")
    results = [to_pixels(values, name, reading) for name, values in zip(names, stack, strict=True)]
    reading.report([(name, remark) for name, (_, remark) in zip(names, results, strict=True)])
    return np.stack([pixels for pixels, _ in results])


def without_last_band(values: NDArray[Any]) -> NDArray[Any]:
    """Of 2 or 4 channels, the last is transparency or a further band, with a range of its own."""
    return values[..., :-1] if values.shape[-1] in (2, 4) else values


def scaled(values: NDArray[Any], scale: ValueRange) -> Pixels:
    pixels = scale.to_pixels(values)
    if values.shape[-1] in (2, 4):
        band = values[..., -1]
        opaque = 65535 if band.dtype.name == "uint16" else float(np.nan_to_num(band).max())
        pixels[..., -1] = ValueRange(0, opaque or 1).to_pixels(band)
    return pixels


def is_too_dark(pixels: Pixels) -> bool:
    """Of a deep image that was read by its type's whole range."""
    return bool(pixels.max() < 32 or np.ptp(pixels) < 4)


def eight_bit_remark(reading: Reading | None) -> str | None:
    """An 8-bit image does not say which counts its levels stood for."""
    if reading is None or reading.value_range in (None, *USUAL):
        return None
    return (
        f"8 bits, among training images whose values run from {reading.value_range}. "
        "Black and white are taken for those ends. If they are not, give the original values"
    )


def range_of_training(names: Sequence[str], survey: Survey) -> ValueRange | None:
    extents = [survey[name] for name in names if name in survey]
    if not extents:
        return None
    # A few deep files among 8-bit ones are more likely pictures than measurements.
    return choose_range(extents, 0.75 if len(extents) >= len(names) / 2 else 0.125)


def range_notice(scale: ValueRange, survey: Survey) -> str:
    ends = np.array([(extent.low, extent.high) for extent in survey.values()])
    clipped = int(scale.is_outside(ends, 0).any(axis=1).sum())
    return (
        f"The images hold more than 8 bits. Values from {scale} become black to white: "
        "a range chosen from the training images, which a run keeps."
        + (f" Values beyond it are clipped, in {counted(clipped, 'image')}." if clipped else "")
    )
