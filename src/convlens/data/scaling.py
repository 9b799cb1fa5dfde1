"""Numbers in any range as 8-bit pixels, and choosing that range.

Images are called deep if they hold more than 8 bits: 16 or 32-bit integers, or floats.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Pixels
from convlens.errors import ArgumentError

SLACK = 1e-3
# An outlier is further from the bulk of the values than this many times their span.
OUTLIER_SPANS = 3


class ValueRange(NamedTuple):
    """The values that become 0 and 255."""

    black: float
    white: float

    @classmethod
    def of(cls, pair: Any) -> "ValueRange":
        is_pair = np.shape(pair) == (2,) and np.asarray(pair).dtype.kind in "uif"
        if not (is_pair and all(map(math.isfinite, pair)) and pair[0] < pair[1]):
            raise ArgumentError(f"A value range is two rising numbers, not {pair!r}.")
        return cls(float(pair[0]), float(pair[1]))

    def __str__(self) -> str:
        return " to ".join(f"{end:.10g}" if end % 1 == 0 else f"{end:.6g}" for end in self)

    @property
    def span(self) -> float:
        return self.white - self.black

    def is_outside(self, values: NDArray[Any], slack: float = SLACK) -> NDArray[np.bool_]:
        low, high = np.float64(self.black - slack), np.float64(self.white + slack)
        return ~((values >= low) & (values <= high))

    def to_pixels(self, values: NDArray[Any]) -> Pixels:
        """Values beyond the ends are clipped, and NaN is black."""
        # float32 cannot tell large counts apart.
        with np.errstate(over="ignore"):
            scaled: NDArray[Any] = values.astype(np.float32 if self in USUAL else np.float64)
            scaled -= self.black
            scaled *= 255 / self.span
        np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)
        return np.rint(scaled, out=scaled).astype(np.uint8)


USUAL = (ValueRange(0, 1), ValueRange(-1, 1), ValueRange(0, 255), ValueRange(0, 65535))


def usual_range(values: NDArray[Any]) -> ValueRange:
    """The usual range that most of these (N, ...) images use. A stray value must not change it."""
    rows = values.reshape(len(values), -1)
    if values.dtype.kind == "u" and values.dtype.itemsize == 2 and rows.max() > 255:
        return ValueRange(0, 65535)
    highs, lows = rows.max(axis=1), rows.min(axis=1)
    is_blank = (highs == 0) & (lows == 0)
    if is_blank.all():
        return ValueRange(0, 255)
    highs, lows = highs[~is_blank], lows[~is_blank]
    # Small fractions above 1 are standardised values: as 0 to 255 they would round to black.
    is_fractional = values.dtype.kind == "f" and highs.max() < 16 and (rows % 1 > 0).any()
    if (highs > 1 + SLACK).mean() >= 0.5 and not is_fractional:
        return ValueRange(0, 255)
    return ValueRange(-1, 1) if (lows < -0.25).mean() >= 0.5 else ValueRange(0, 1)


def loses_detail(scale: ValueRange, values: NDArray[Any]) -> bool:
    """Whether these are fractions that would be left with under a quarter of the levels."""
    return bool(np.ptp(values.astype(float)) < scale.span / 4 and (values % 1).any())


class Extent(NamedTuple):
    """What is kept of a deep image while the range is still to be chosen."""

    low: float
    robust_low: float  # without a dead pixel, or a value that stands for no data
    robust_high: float  # without a hot pixel
    high: float
    fingerprint: int

    @classmethod
    def of(cls, values: NDArray[Any]) -> "Extent":
        finite = values[np.isfinite(values)]
        low, high = float(finite.min()), float(finite.max())
        inner = finite[(finite > finite.min()) & (finite < finite.max())]
        few = max(2, finite.size // 1000)
        robust_low, robust_high = low, high
        if inner.size and (low <= -999 or (finite == low).sum() <= few):
            robust_low = float(inner.min())
        if inner.size and (high >= 65535 or (finite == high).sum() <= few):
            robust_high = float(inner.max())
        digest = hashlib.blake2b(np.ascontiguousarray(values).data, digest_size=8).digest()
        return cls(low, robust_low, robust_high, high, int.from_bytes(digest, "little"))


def choose_range(extents: Sequence[Extent], enough: float = 0.75) -> ValueRange:
    """From the darkest value to the lightest, but for outliers.

    Images that fill `enough` of a usual range get that one, so that they match 8-bit copies.
    """
    ends = np.array([extent[:4] for extent in extents])
    spared = 0 if len(ends) < 8 else 1 + len(ends) // 50  # a few whole images may be outliers
    low, high = np.sort(ends[:, 1])[spared], np.sort(ends[:, 2])[-1 - spared]
    if high > low:
        ends = ends[~ValueRange(low, high).is_outside(ends, OUTLIER_SPANS * (high - low))]
    low, high = float(ends.min()), float(ends.max())
    for usual in USUAL:
        is_within = not usual.is_outside(np.array([low, high]), usual.span / 20).any()
        if is_within and high - low >= enough * usual.span:
            return usual
    return (
        ValueRange(low, high)
        if high > low
        else ValueRange(min(low, 0), max(high, 0) if high else 1)
    )
