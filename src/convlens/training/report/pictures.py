"""The report's small pictures: mistakes with their heat maps, and the first layer's kernels."""

from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from convlens import explain, nn
from convlens.autograd import read, wrap
from convlens.errors import ConvlensError
from convlens.figures.inline import photo_address, png_address
from convlens.figures.overlays import Photo, with_heat
from convlens.figures.scales import colour_kernels, signed_colours
from convlens.training.evaluation import Mistake
from convlens.training.run import Run

MOST_KERNELS = 64
MOST_MACS_TO_OCCLUDE = 3_000_000


class Card(NamedTuple):
    mistake: Mistake
    short_name: str
    image: str
    heat: str | None


class Kernels(NamedTuple):
    name: str
    shape: tuple[int, ...]
    pictures: list[str]


def heat_method(macs: int) -> str:
    """Occlusion where its hundreds of passes are quick, and Grad-CAM for larger nets.

    Small nets mostly flatten their feature maps, and for those occlusion is the better guide.
    """
    return "occlusion" if macs <= MOST_MACS_TO_OCCLUDE else "grad_cam"


def mistake_cards(run: Run, mistakes: list[Mistake], method: str) -> list[Card]:
    heats = _heat_maps(run, mistakes, method) if mistakes else None
    cards = []
    for index, mistake in enumerate(mistakes):
        short_name = "/".join(PurePath(mistake.name).parts[-2:])
        heat = heats[index] if heats else None
        cards.append(Card(mistake, short_name, photo_address(mistake.image), heat))
    return cards


def _heat_maps(run: Run, mistakes: list[Mistake], method: str) -> list[str] | None:
    images = np.stack([mistake.image for mistake in mistakes])
    said = [mistake.said for mistake in mistakes]
    try:
        heat = getattr(explain, method)(run.model, wrap(run.preprocessing(images)), said)
    except ConvlensError:  # as for Grad-CAM on a net with no convolution
        return None
    return [
        photo_address(with_heat(Photo(image), heat.placed(index), heat.is_signed))
        for index, image in enumerate(images)
    ]


def first_kernels(model: nn.Module, channels: int) -> Kernels | None:
    """Those of the first convolution that reads the image's channels."""
    for name, parameter in model.named_parameters():
        if len(parameter.shape) != 4 or parameter.shape[1] != channels:
            continue
        kernels = read(parameter)[:MOST_KERNELS]
        tiles = colour_kernels(kernels) if channels == 3 else signed_colours(kernels[:, 0])
        pictures = [png_address(tile) for tile in tiles]
        return Kernels(name.removesuffix(".weight"), tuple(parameter.shape), pictures)
    return None
