"""Which parts of an image made a model choose a class.

`model` is a module or a run. `x` is a float tensor or array that the model takes, or photos.
`target` is a class's number or name, or one for each image; by default, the predicted class.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convlens.errors import ArgumentError
from convlens.explain.heat import HeatMap
from convlens.explain.probing import Probe, Slope
from convlens.explain.subjects import Subject, batch_size, subject_of
from convlens.explain.taps import Tap
from convlens.graph.activation import Activation
from convlens.graph.convolution import Conv
from convlens.graph.normalization import BatchNorm, Dropout
from convlens.graph.operation import Array
from convlens.graph.pooling import Pool, Resize

LEAST_SIDE = 4


def grad_cam(model: Any, x: Any, target: Any = None, layer: Any = None) -> HeatMap:
    """A layer's feature maps, each weighed by its mean gradient (Selvaraju and others, 2017).

    The layer is by default the last whose maps are fine enough to tell places apart.
    """
    subject = subject_of(model, x)
    tap = _best_layer(subject.probe) if layer is None else layer_with_maps(subject.probe, layer)

    def weighed_maps(slope: Slope) -> Array:
        weights = tap.channels_first(slope.gradient).mean(axis=(2, 3))
        return np.maximum(np.einsum("nc,nchw->nhw", weights, tap.channels_first(slope.value)), 0)

    raw, targets, scores = _from_gradients(subject, tap, target, weighed_maps)
    return HeatMap("Grad-CAM", subject, raw, targets, scores, "Bright: evidence for it.", tap.name)


def saliency(model: Any, x: Any, target: Any = None) -> HeatMap:
    """The size of the class score's gradient at each pixel, in the channel where it is largest."""
    subject = subject_of(model, x)
    found = _from_gradients(subject, "input", target, lambda s: np.abs(s.gradient).max(axis=1))
    return HeatMap("Saliency", subject, *found, "Bright: most sensitive.", is_spiky=True)


def layers_with_maps(probe: Probe) -> list[Tap]:
    """Without those that only show the same values in another way."""
    operations = [probe.traced.graph.nodes[tap.ref.key].operation for tap in probe.layers]
    return [
        tap
        for tap, operation in zip(probe.layers, operations, strict=True)
        if tap.map_shape and not operation.is_view and not isinstance(operation, Dropout)
    ]


def last_maps(probe: Probe) -> Tap:
    nodes = probe.traced.graph.nodes
    for tap in reversed(layers_with_maps(probe)):
        if not isinstance(nodes[tap.ref.key].operation, Pool | Resize):
            return tap
    raise ArgumentError(
        "The model has no layer with feature maps, as a convolution gives.\n"
        "  Use saliency or occlusion, which need none."
    )


def _best_layer(probe: Probe) -> Tap:
    nodes, last = probe.traced.graph.nodes, last_maps(probe)
    taps = {tap.ref: tap for tap in layers_with_maps(probe)}
    final = list(taps.values())[-1]
    flat = (final.shape[0], math.prod(final.shape[1:]))
    if any(tap.shape == flat for tap in probe.layers):
        # Behind a linear layer that knows positions, a mean gradient says little. At the
        # convolution, the ReLU and the pool have narrowed it to the cells that were active.
        ref = last.ref
        while ref in taps and isinstance(nodes[ref.key].operation, Activation | BatchNorm | Pool):
            ref = nodes[ref.key].operands[0]
        return taps[ref] if ref in taps and isinstance(nodes[ref.key].operation, Conv) else last
    for tap in reversed(taps.values()):
        is_block_end = tap is last or isinstance(nodes[tap.ref.key].operation, Activation)
        if is_block_end and tap.map_shape and max(tap.map_shape[1:]) >= LEAST_SIDE:
            return tap
    return last


def layer_with_maps(probe: Probe, layer: Any) -> Tap:
    tap = probe.find(layer)
    if tap.map_shape is None:
        raise ArgumentError(
            f"The layer {tap.name!r} gives {tap.shape[1:]}, which has no height and width.\n"
            f"  Choose one with feature maps, such as {last_maps(probe).name!r}."
        )
    return tap


def _from_gradients(
    subject: Subject, at: Any, target: Any, to_maps: Callable[[Slope], Array]
) -> tuple[Array, Array, Array]:
    """Maps, targets and scores, computed a batch at a time."""
    maps, targets, scores = [], [], []
    step = batch_size(subject.x.shape)
    for first in range(0, len(subject.x), step):
        batch = subject.x[first : first + step]

        def one_hot(output: Array, first: int = first, count: int = len(batch)) -> Array:
            scores.append(output.reshape(count, -1))
            targets.append(subject.targets(target, scores[-1], first))
            return np.asarray(np.arange(scores[-1].shape[1]) == targets[-1][:, None])

        maps.append(to_maps(subject.probe.gradient(batch, at, one_hot)))
    return np.concatenate(maps), np.concatenate(targets), np.concatenate(scores)
