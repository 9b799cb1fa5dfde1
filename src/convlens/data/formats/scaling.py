"""Numbers in any of the usual ranges as 8-bit pixels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from convlens.data.store import Pixels

SLACK = 1e-3


class Scale(NamedTuple):
    black: int
    white: int

    def __str__(self) -> str:
        return f"{self.black} to {self.white}"

    def is_outside(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return ~((values >= self.black - SLACK) & (values <= self.white + SLACK))

    def to_pixels(self, values: NDArray[Any]) -> Pixels:
        scaled = values.astype(np.float32)
        scaled -= self.black
        scaled *= 255 / (self.white - self.black)
        return np.rint(scaled, out=scaled).astype(np.uint8)


def scale_of(values: NDArray[Any]) -> Scale:
    """The range that most of these (N, ...) images use. A stray value must not rescale them all."""
    rows = values.reshape(len(values), -1)
    if values.dtype.kind == "u" and values.dtype.itemsize == 2 and rows.max() > 255:
        return Scale(0, 65535)
    highs, lows = rows.max(axis=1), rows.min(axis=1)
    is_blank = (highs == 0) & (lows == 0)
    if is_blank.all():
        return Scale(0, 255)
    highs, lows = highs[~is_blank], lows[~is_blank]
    # Small fractions above 1 are standardised values: as 0 to 255 they would round to black.
    is_fractional = values.dtype.kind == "f" and highs.max() < 16 and (rows % 1 > 0).any()
    if (highs > 1 + SLACK).mean() >= 0.5 and not is_fractional:
        return Scale(0, 255)
    return Scale(-1, 1) if (lows < -0.25).mean() >= 0.5 else Scale(0, 1)
