"""One page about one image: what the model says, why, and what its layers made of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from convlens.explain.attribution import methods
from convlens.explain.attribution.heat_maps import HeatMap, photo_panel
from convlens.explain.attribution.occlusion import occlusion
from convlens.explain.features.maps import FeatureMaps, feature_maps
from convlens.explain.subjects import Subject, subject_of
from convlens.explain.taps import Tap
from convlens.figures import boards

PANEL = 198
MOST_LAYERS = 8


@dataclass(eq=False, repr=False)
class Overview(boards.Shown):
    subject: Subject
    heat_maps: list[HeatMap]
    features: FeatureMaps | None

    def __repr__(self) -> str:
        return f"Overview({self.heat_maps[0].labels[0]!r})"

    def draw(self) -> boards.Board:
        best, *others = [f"{name} ({share:.1%})" for name, share in self.subject.ranking()]
        heading = [boards.text(f"The model says: {best}", 16, 830, is_bold=True)]
        heading += [boards.text(f"Then {', '.join(others)}.", 12, 830)] if others else []
        size = "×".join(map(str, self.subject.x.shape[1:]))
        panels = [photo_panel(self.subject, PANEL, f"The model gets it as {size}.")]
        panels += [heat.panel(side=PANEL) for heat in self.heat_maps]
        sheets = [self.features.sheet()] if self.features else []
        return boards.column([boards.column(heading), boards.rows(panels), *sheets], 16)


def overview(model: Any, x: Any, target: Any = None, layer: Any = None) -> Overview:
    """`heat_map`, saliency, occlusion and feature maps. A `layer` asks for Grad-CAM there first."""
    subject = subject_of(model, x).only_one("overview")
    taps = _some_layers(methods.layers_with_maps(subject.probe))
    if layer is None:
        maps = [methods.heat_map(model, subject, target)]
    else:
        maps = [methods.grad_cam(model, subject, target, layer)]
    maps += [methods.saliency(model, subject, target), occlusion(model, subject, target)]
    return Overview(subject, maps, feature_maps(model, subject, taps) if taps else None)


def _some_layers(taps: list[Tap]) -> list[Tap]:
    """All the layers of a small net. Of a deep one, the first and the last of each shape."""
    if len(taps) <= MOST_LAYERS:
        return taps
    ends = {tap.map_shape: tap for tap in taps}.values()
    chosen = [taps[0], *[tap for tap in taps[1:] if tap in ends]]
    places = np.linspace(0, len(chosen) - 1, min(len(chosen), MOST_LAYERS))
    return [chosen[round(place)] for place in places]
