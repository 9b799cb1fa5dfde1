"""The report's small pictures: mistakes with their heat maps, and the first layer's kernels."""

from contextlib import suppress
from pathlib import PurePath
from typing import NamedTuple

from convlens import explain, nn
from convlens.autograd import read
from convlens.errors import ConvlensError
from convlens.explain.attribution.backgrounds import has_plain_background
from convlens.figures.inline import photo_address, png_address
from convlens.figures.overlays import Photo, with_heat
from convlens.figures.scales import colour_kernels, signed_colours
from convlens.runs.evaluation import Mistake
from convlens.runs.run import Run

MAX_KERNELS = 64
MAX_MACS_TO_OCCLUDE = 3_000_000


class Card(NamedTuple):
    mistake: Mistake
    short_name: str
    image: str
    heat: str | None
    method: str | None


class Kernels(NamedTuple):
    name: str
    shape: tuple[int, ...]
    pictures: list[str]


def heat_method(macs: int) -> str:
    """For photos: occlusion where its hundreds of passes are quick, and `heat_map` otherwise.

    Small nets mostly flatten their feature maps, and for those occlusion beats Grad-CAM.
    """
    return "occlusion" if macs <= MAX_MACS_TO_OCCLUDE else "heat_map"


def mistake_cards(run: Run, mistakes: list[Mistake], method: str) -> list[Card]:
    cards = []
    for mistake in mistakes:
        short_name = "/".join(PurePath(mistake.name).parts[-2:])
        card = Card(mistake, short_name, photo_address(mistake.image), None, None)
        with suppress(ConvlensError):  # as for a model that has no gradient
            heat = _heat_map(run, mistake, method)
            overlay = with_heat(Photo(mistake.image), heat.shown(), heat.is_signed)
            card = card._replace(heat=photo_address(overlay), method=heat.method)
        cards.append(card)
    return cards


def _heat_map(run: Run, mistake: Mistake, method: str) -> explain.HeatMap:
    x = run.preprocessing(mistake.image[None])
    # A grey patch on blank paper is a new mark, so occlusion would find evidence there.
    function = explain.heat_map if has_plain_background(x)[0] else getattr(explain, method)
    return function(run, x, mistake.said)


def first_kernels(model: nn.Module, channels: int) -> Kernels | None:
    """Those of the first convolution that reads the image's channels."""
    for name, parameter in model.named_parameters():
        if len(parameter.shape) != 4 or parameter.shape[1] != channels:
            continue
        kernels = read(parameter)[:MAX_KERNELS]
        tiles = colour_kernels(kernels) if channels == 3 else signed_colours(kernels[:, 0])
        pictures = [png_address(tile) for tile in tiles]
        return Kernels(name.removesuffix(".weight"), tuple(parameter.shape), pictures)
    return None
