"""Grows the image that excites a channel or a class most, by gradient ascent.

Plain ascent on pixels finds noise. Two habits prevent that (Olah and others, 2017): the image is
kept as a spectrum in which slow waves and likely colours move most easily, and every step sees it
slightly shifted, turned and zoomed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlens.autograd.tracing import checked_input_shape
from convlens.errors import ArgumentError
from convlens.explain.features.patches import chosen_channels
from convlens.explain.inputs import ModelInfo
from convlens.explain.probing import Probe
from convlens.explain.taps import Tap, titled
from convlens.figures import layout, overlays
from convlens.figures.drawing import Drawing
from convlens.graph.operation import Array, Shape
from convlens.graph.ops.activation import Activation

RATE = 0.05
LONGEST_WAVE = 64  # pixels; longer ones move no more easily
SHIFT, TURN, ZOOM = 0.04, math.radians(8), 0.1  # the most, in each direction
SMOOTHING = 0.15  # the pull between neighbouring pixels, where the gradient has a size of 1
FADING = 0.8  # the pull towards black, for a model that knows strokes on a dark ground
# Columns: brightness, red against blue, green against purple. Photos vary most in the first.
COLOUR_AXES = np.array([[0.6, 0.2, -0.06], [0.6, 0.0, 0.12], [0.6, -0.2, -0.06]], np.float32)
TILE = 176


@dataclass(eq=False, repr=False)
class Maximized(layout.Visualization):
    """`np.asarray` gives pixels of 0 to 1: (C, H, W), or (N, C, H, W) for several channels."""

    names: list[str]
    images: Array
    activations: Array  # each one's mean activation, or its class's score
    title: str
    is_batch: bool

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.images if self.is_batch else self.images[0], dtype)

    def __repr__(self) -> str:
        return f"Maximized({', '.join(self.names)})"

    def draw(self) -> Drawing:
        tiles = []
        for name, image in zip(self.names, self.images, strict=True):
            photo = overlays.Photo(overlays.stretched_to_bytes(image.transpose(1, 2, 0)))
            shown = layout.picture(photo.fitted(TILE * layout.SCALE).pixels)
            tiles.append(layout.column([shown, layout.text(name, 10.5, TILE)], 3))
        grid = layout.rows(tiles, 8, 4.5 * TILE)
        return layout.column([layout.text(self.title, is_bold=True), grid], 6)


def maximize(
    model: Any,
    layer: Any = None,
    channel: Any = None,
    *,
    input_shape: Sequence[int] | None = None,
    steps: int = 200,
    seed: int = 0,
) -> Maximized:
    """An image for one channel of a layer, a list of them, or its first eight.

    With no layer, the channels are the classes, by number or by name. `input_shape` is needed for
    a model that is neither a run nor pretrained, and which then gets pixels of 0 to 1.
    """
    if steps < 1:
        raise ArgumentError(f"maximize needs at least one step, not {steps}.")
    net = ModelInfo.of(model)
    shape, mean, std = _input_of(net, input_shape)
    probe = Probe(net.model, (1, *shape))
    tap = probe.find(probe.scores_ref if layer is None else layer)
    if layer is None:
        probe.require_classes()
        count = 2 if probe.has_one_output else math.prod(tap.shape)
        listed = range(min(count, 10)) if channel is None else np.ravel(channel).tolist()
        channels = [net.class_number(one, count) for one in listed]
        names = [net.class_names(count)[number] for number in channels]
    else:
        channels = chosen_channels(channel, tap)
        names = [f"Channel {number}" for number in channels]
    source = None if layer is None else _before_its_relu(probe, tap)

    def chosen(output: Array) -> Array:
        if layer is None:
            return probe.by_output(np.equal.outer(channels, range(count)).astype(np.float32))
        weights = np.zeros(output.shape, np.float32)
        maps = tap.channels_first(weights)
        maps[range(len(channels)), channels] = 1 / maps[0, 0].size
        return weights

    def slope(pixels: Array) -> Array:
        return np.asarray(
            probe.gradient((pixels - mean) / std, "input", chosen, source).gradient / std
        )

    has_dark_ground = net.preprocessing is not None and net.preprocessing.strokes is not None
    images = _ascend(
        slope, FADING * has_dark_ground, (len(channels), *shape), steps, np.random.default_rng(seed)
    )
    x = (images - mean) / std
    if layer is None:
        reached = probe.scores(x)[range(len(channels)), channels]
    else:
        output = probe.run(x, until=tap).output
        reached = (chosen(output) * output).reshape(len(channels), -1).sum(axis=1)
    title = "What excites " + ("a class most" if layer is None else f"{titled(tap.name)} most")
    return Maximized(names, images, reached, title, channel is None or np.ndim(channel) > 0)


def _input_of(net: ModelInfo, given: Sequence[int] | None) -> tuple[Shape, Array, Array]:
    def shape() -> Shape:
        if given is None or len(checked_input_shape(given)) != 3:
            raise ArgumentError(
                "maximize needs the shape of this model's input.\n"
                "  Add input_shape=(channels, height, width), or give it a run."
            )
        return tuple(given)

    known = net.preprocessing_for(shape)
    mean, std = np.array([known.mean, known.std], np.float32)[..., None, None]
    return known.shape if given is None else shape(), mean, std


def _before_its_relu(probe: Probe, tap: Tap) -> Tap:
    """A ReLU that is shut passes no gradient. What raises its input raises it too."""
    if tap.ref.kind == "node":
        operation = probe.traced.graph.nodes[tap.ref.key].operation
        if isinstance(operation, Activation) and operation.function == "relu":
            return probe.find(probe.traced.graph.nodes[tap.ref.key].operands[0])
    return tap


def _ascend(
    slope: Callable[[Array], Array], fading: float, shape: Shape, steps: int, random: Any
) -> Array:
    """Adam, on the real and imaginary parts of each image's spectrum."""
    size = shape[2:]
    frequencies = np.hypot(np.fft.fftfreq(size[0])[:, None], np.fft.rfftfreq(size[1]))
    ease = (0.25 / np.maximum(frequencies, 1 / LONGEST_WAVE)).astype(np.float32)
    colours = COLOUR_AXES if shape[1] == 3 else np.eye(shape[1], dtype=np.float32)
    spectrum = 0.01 * random.standard_normal((*shape[:2], *ease.shape, 2), np.float32)
    mean, square = np.zeros((2, *spectrum.shape), np.float32)

    def pixels_of(spectrum: Array) -> Array:
        waves = np.fft.irfft2(spectrum.view(np.complex64)[..., 0] * ease, size, norm="ortho")
        return np.asarray(0.5 + 0.5 * np.tanh(np.einsum("ck,nkhw->nchw", colours, waves) / 2))

    for step in range(1, steps + 1):
        pixels = pixels_of(spectrum)
        sources = _shaken(size, random)
        shaken = pixels.reshape(*shape[:2], -1).take(sources, axis=2).reshape(shape)
        planes = slope(shaken).reshape(-1, len(sources))
        sums = [np.bincount(sources, plane, len(sources)) for plane in planes]
        grad = _smoothed(np.array(sums, np.float32).reshape(shape), pixels) - fading * pixels
        grad *= pixels * (1 - pixels)
        waves = np.fft.rfft2(np.einsum("ck,nchw->nkhw", colours, grad), norm="ortho")
        grad = np.ascontiguousarray(waves, np.complex64)[..., None].view(np.float32)
        mean += 0.1 * (grad - mean)
        square += 0.01 * (grad * grad - square)
        rate = RATE * min(1, 3 * (1 - step / (steps + 1)))  # small last steps leave less grain
        spectrum += rate / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.99**step)) + 1e-12)
    return pixels_of(spectrum)


def _shaken(size: Shape, random: Any) -> Array:
    """For each pixel of a slightly moved image, the flat index of the one that it comes from."""
    turn, zoom = random.uniform(-TURN, TURN), 1 + random.uniform(-ZOOM, ZOOM)
    middle = (np.array(size) - 1) / 2
    down, right = middle + random.uniform(-SHIFT, SHIFT, 2) * size
    y, x = np.arange(size[0])[:, None] - middle[0], np.arange(size[1]) - middle[1]
    rows = np.rint(down + zoom * (math.cos(turn) * y - math.sin(turn) * x)).astype(int)
    columns = np.rint(right + zoom * (math.sin(turn) * y + math.cos(turn) * x)).astype(int)
    return np.asarray(np.ravel_multi_index((rows, columns), size, mode="clip")).ravel()


def _smoothed(grad: Array, pixels: Array) -> Array:
    """The gradient at a size of 1, and a pull of each pixel towards its neighbours."""
    sizes = np.sqrt(np.square(grad).mean(axis=(1, 2, 3), keepdims=True))
    grad = grad / np.where(sizes > 0, sizes, 1)
    down, right = np.diff(pixels, axis=2), np.diff(pixels, axis=3)
    pull = np.diff(down, axis=2, prepend=0, append=0) + np.diff(right, axis=3, prepend=0, append=0)
    return np.asarray(grad + SMOOTHING * pull, np.float32)
