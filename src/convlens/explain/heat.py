"""The result of Grad-CAM, saliency and occlusion."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convlens.explain.subjects import Subject, probabilities
from convlens.explain.taps import titled
from convlens.figures import boards, overlays
from convlens.graph.operation import Array

SIDE = 256  # of a panel
MOST_DRAWN = 24


@dataclass(eq=False, repr=False)
class HeatMap(boards.Shown):
    """`np.asarray` gives the map at the size of the model's input: (H, W), or (N, H, W).

    Each image's map is scaled so that its largest size is 1. The fields have a row for each image.
    """

    method: str
    subject: Subject
    raw: Array  # (N, h, w): not scaled, and at the size at which it was computed
    targets: Array
    scores: Array  # (N, classes)
    meaning: str
    layer: str | None = None
    is_signed: bool = False
    is_spiky: bool = False  # then the colours end below the few largest values

    @cached_property
    def maps(self) -> Array:
        """(N, H, W), even for one image."""
        maps = overlays.resampled(self.raw, self.subject.x.shape[2:])
        peaks = np.abs(maps).max(axis=(1, 2), keepdims=True)
        return np.asarray(maps / np.where(peaks > 0, peaks, 1))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.asarray(self).shape

    @property
    def labels(self) -> list[str]:
        """The names of the classes that are explained."""
        names = self.subject.net.class_names(self.scores.shape[1])
        return [names[target] for target in self.targets]

    @property
    def probabilities(self) -> Array:
        return np.asarray(probabilities(self.scores)[np.arange(len(self.raw)), self.targets])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.maps if self.subject.is_batch else self.maps[0], dtype)

    def __getitem__(self, key: Any) -> Any:
        return np.asarray(self)[key]

    def on_photo(self, index: int = 0) -> Array:
        """One image's map at the size of its original photo."""
        return self.subject.photos[index].aligned(self.maps[index])

    def overlay(self, index: int = 0, side: int | None = None) -> overlays.Pixels:
        """The photo with its map on it, as RGB. `side` is the length of its longer side."""
        photo = self.subject.photos[index]
        photo = photo.fitted(side) if side else photo
        heat = self.maps[index]
        if self.is_spiky:
            heat = heat / (np.quantile(heat, 0.99) or 1)
        return overlays.with_heat(photo, heat, self.is_signed)

    def panel(self, index: int = 0, side: int = SIDE) -> boards.Board:
        label = f"{self.labels[index]} ({self.probabilities[index]:.1%})"
        meaning = self.meaning
        if not self.raw[index].any():
            meaning = "Empty: no evidence for it."
        source = f"From {titled(self.layer)}." if self.layer else ""
        overlay = self.overlay(index, side * boards.SCALE)
        return boards.captioned(overlay, self.method, label, meaning, source)

    def draw(self) -> boards.Board:
        count = len(self.raw)
        if count == 1:
            return boards.rows([photo_panel(self.subject), self.panel()])
        grid = boards.rows([self.panel(index, 200) for index in range(min(count, MOST_DRAWN))])
        note = [boards.text(f"The first {MOST_DRAWN} of {count:,} images.", 11)]
        return boards.column([grid, *note * (count > MOST_DRAWN)], 10)

    def __repr__(self) -> str:
        about = repr(self.labels[0]) if len(self.raw) == 1 else f"{len(self.raw)} images"
        return f"HeatMap({self.method} for {about}, shape {self.shape})"


def photo_panel(subject: Subject, side: int = SIDE, *notes: str) -> boards.Board:
    return boards.captioned(subject.photos[0].fitted(side * boards.SCALE).pixels, "Image", *notes)
