"""Random changes to a whole batch of uint8 (N, H, W, C) images that keep their labels valid."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from convlens.data.store import Pixels


def random_shift(images: Pixels, max_shift: int, random: np.random.Generator) -> Pixels:
    """Moves each image by up to `max_shift` pixels along each axis. Its border fills the gap."""
    count, height, width, channels = images.shape
    padded = np.pad(
        images, ((0, 0), (max_shift, max_shift), (max_shift, max_shift), (0, 0)), mode="edge"
    )
    # Every possible crop, as a view. With a row's channels merged, whole rows are copied at once.
    rows = padded.reshape(count, height + 2 * max_shift, -1)
    crops = sliding_window_view(rows, (height, width * channels), axis=(1, 2))
    top, left = random.integers(0, 2 * max_shift + 1, (2, count))
    return crops[np.arange(count), top, left * channels].reshape(images.shape)


def random_flip(images: Pixels, random: np.random.Generator) -> Pixels:
    """Mirrors about half of the images from left to right."""
    chosen = random.random(len(images)) < 0.5
    flipped = images.copy()
    flipped[chosen] = images[chosen, :, ::-1]
    return flipped
