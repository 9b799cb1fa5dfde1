"""Redrawing a photo of one handwritten sign as light strokes centred on a dark background."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from convlens.data.store import Pixels
from convlens.data.strokes import Strokes, box_around, centre_of_mass, pen_width
from convlens.figures.overlays import Frame

Floats = NDArray[np.float32]
Cell = tuple[int, int]

WORKING_SIDE = 640
DRAWING_SIDE = 224  # the sign is placed at about this size, and then reduced
GRID = 64  # marks closer than 1/64 of the photo are taken to touch
LEAST_CONTRAST = 0.1


def redraw(
    photo: Image.Image, like: Strokes, size: tuple[int, int]
) -> tuple[Pixels, Frame, bool] | None:
    """The (H, W) drawing, where it lies in the photo, and whether it was inverted.

    None if the photo shows no strokes.
    """
    grey = photo.convert("L")
    grey.thumbnail((WORKING_SIDE, WORKING_SIDE))
    values = np.asarray(grey, np.float32)
    is_paper = has_light_background(grey)
    ink = find_ink(values if is_paper else 255 - values)
    if ink is None:
        return None
    sign = main_sign(ink)
    return *place_sign(sign, sign > 0.25 * sign.max(), like, size), is_paper


def has_light_background(grey: Image.Image) -> bool:
    small = grey.resize((GRID, GRID), Image.Resampling.BOX)
    values = np.asarray(small, np.float32)
    if np.median(values) > 128:
        return True
    # Paper in dim light, or a blackboard? Strokes are what departs from their surroundings.
    departures = values - np.asarray(small.filter(ImageFilter.MedianFilter(15)))
    return bool((departures**3).sum() < 0)


def _rank_filter(values: Floats, radius: int, pick: Any = np.maximum) -> Floats:
    """Dilation with a square, or erosion if `pick` is `np.minimum`."""
    for _ in range(2):
        padded = np.pad(values, ((radius, radius), (0, 0)), mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis=0)
        values = np.ascontiguousarray(pick.reduce(windows, axis=-1).T)
    return values


def find_ink(page: Floats) -> Floats | None:
    """0 for paper to 1 for ink, whatever the light and the shadows."""
    # A morphological closing removes the strokes, but keeps shadows and table tops.
    radius = max(2, max(page.shape) // 8)
    margined = np.pad(page, radius, mode="edge")
    paper = _rank_filter(_rank_filter(margined, radius), radius, np.minimum)[
        radius:-radius, radius:-radius
    ]
    ink = (paper - page) / np.maximum(paper, max(1, paper.max() / 2))
    ink -= np.median(ink)  # the paper's grain
    darkest = np.quantile(ink, 0.9998)
    if darkest < LEAST_CONTRAST:
        return None
    for axis in (0, 1):
        ruling = np.quantile(ink, 0.1, axis=axis, keepdims=True)
        ink -= np.where(ruling < 0.7 * darkest, np.maximum(ruling, 0), 0)
    ink = np.clip((ink / darkest - 0.3) / 0.4, 0, 1).astype(np.float32)
    return ink if ink.max() > 0.5 else None


def main_sign(ink: Floats) -> Floats:
    """The heaviest mark and the marks that belong to it, in place. Specks are erased."""
    height, width = ink.shape
    step = max(1, max(ink.shape) // GRID)
    ink = np.pad(ink, [(0, -side % step) for side in ink.shape])
    cells = ink.reshape(ink.shape[0] // step, step, -1, step).sum(axis=(1, 3))
    last = np.array(cells.shape) - 1

    def weight(mark: NDArray[np.intp]) -> float:
        # What runs off the photo is more often the paper's edge or a finger.
        runs_off = (mark == 0).any() or (mark == last).any()
        return float(cells[tuple(mark.T)].sum()) * (0.2 if runs_off else 1)

    main, *others = sorted(_marks(cells > 0), key=weight, reverse=True)
    low, high = main.min(axis=0), main.max(axis=0)
    reach = 0.5 * (high - low + 1).max()
    least_weight = 0.05 * weight(main)
    kept = np.zeros_like(cells)
    kept[tuple(main.T)] = 1
    for mark in others:
        gap = np.maximum(mark.min(axis=0) - high, low - mark.max(axis=0)).max()
        if gap <= reach and weight(mark) >= least_weight:
            kept[tuple(mark.T)] = 1
    return (ink * kept.repeat(step, axis=0).repeat(step, axis=1))[:height, :width]


def _marks(inked: NDArray[np.bool_]) -> list[NDArray[np.intp]]:
    """The connected components, each as rows of (y, x)."""
    unvisited: set[Cell] = {(y, x) for y, x in np.argwhere(inked).tolist()}
    marks = []
    while unvisited:
        mark = [unvisited.pop()]
        for y, x in mark:
            around = {(y + down, x + right) for down in (-1, 0, 1) for right in (-1, 0, 1)}
            mark.extend(around & unvisited)
            unvisited -= around
        marks.append(np.array(mark))
    return marks


def place_sign(
    ink: Floats, mask: NDArray[np.bool_], like: Strokes, size: tuple[int, int]
) -> tuple[Pixels, Frame]:
    """Crops `ink` to `mask`, and gives it the training images' size, stroke width and position.

    Also returns the region of `ink` that the result covers, with its padding.
    """
    box = box_around(mask)
    sign = ink[box]
    zoom = max(1, DRAWING_SIDE // max(size))
    page = np.array(size) * zoom
    scale = float(np.min(like.extent * page / sign.shape))
    thickening = max(0, round((like.pen * page.max() - pen_width(sign) * scale) / 2))
    scale = float(np.min(np.maximum(1, like.extent * page - 2 * thickening) / sign.shape))
    height, width = (max(1, round(side * scale)) for side in sign.shape)
    scaled = np.asarray(Image.fromarray(sign).resize((width, height), Image.Resampling.BILINEAR))
    drawn = _rank_filter(np.pad(scaled, thickening), thickening)

    centre = np.multiply(centre_of_mass(drawn), drawn.shape)
    corner = page * (like.centre_y, like.centre_x) - centre
    top, left = np.clip(corner, 0, np.maximum(0, page - drawn.shape)).round().astype(int).tolist()
    canvas = Image.new("F", (int(page[1]), int(page[0])))
    canvas.paste(Image.fromarray(drawn), (left, top))
    reduced = np.asarray(canvas.reduce(zoom))
    origin = np.array([box[0].start, box[1].start]) - np.add((top, left), thickening) / scale
    frame = Frame(*origin / ink.shape, *page / scale / ink.shape)
    return np.rint(reduced * (255 / reduced.max())).astype(np.uint8), frame
