"""Images on a larger canvas, where they have room to move."""

from dataclasses import replace

import numpy as np

from convlens.data import Split
from convlens.data.augment import random_shift

MARGIN = 0.36  # on each side, as a share of the image's: 10 pixels for a digit
DISTANCES = 6
DIRECTIONS = ((0, 1), (1, 0), (0, -1), (-1, 0))


class Canvas:
    """Its colour is that of the training images' top edge."""

    def __init__(self, train: Split) -> None:
        self.margin = max(1, round(MARGIN * min(train.images.shape[1:3])))
        self.colour = np.median(train.images[:1000][:, 0], axis=(0, 1)).astype(np.uint8)

    @property
    def distances(self) -> list[int]:
        return sorted({round(distance) for distance in np.linspace(0, self.margin, DISTANCES)})

    def centred(self, split: Split) -> Split:
        count, height, width, channels = split.images.shape
        margin = self.margin
        canvases = np.full((count, height + 2 * margin, width + 2 * margin, channels), self.colour)
        canvases[:, margin:-margin, margin:-margin] = split.images[:]
        return replace(split, images=canvases)

    def scattered(self, split: Split) -> Split:
        """At random places, which are the same for every net that is tested."""
        centred = self.centred(split).images[:]
        return replace(split, images=random_shift(centred, self.margin, np.random.default_rng(0)))

    def moved(self, split: Split, distance: int) -> Split:
        """That many pixels from the centre: right, down, left and up in turn."""
        canvases = self.centred(split).images[:]
        for first, (down, right) in enumerate(DIRECTIONS):
            some = canvases[first :: len(DIRECTIONS)]
            some[:] = np.roll(some, (down * distance, right * distance), axis=(1, 2))
        return replace(split, images=canvases)
