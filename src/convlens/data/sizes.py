"""Choosing a size where the user gave none."""

import math

from convlens.data.reading import Reading

LARGEST_KEPT = 96 * 96
REDUCED_SIDE = 64


def settle_size(native: tuple[int, int], reading: Reading) -> tuple[int, int]:
    """Small images keep their (H, W). Photos become square, unless they are long strips."""
    if reading.size is not None:
        return reading.size
    height, width = reading.size = native
    if height * width > LARGEST_KEPT and not reading.keeps_size:
        stretch = math.sqrt(width / height) if max(native) >= 2 * min(native) else 1
        height, width = (max(8, round(REDUCED_SIDE * by / 8) * 8) for by in (1 / stretch, stretch))
        reading.size = height, width
        reading.notice(
            f"The images, typically {native[0]}×{native[1]}, are resized to {height}×{width} "
            "without cropping. --size chooses another size."
        )
    return reading.size
