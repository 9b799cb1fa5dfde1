"""Which parts of an image made a model choose a class.

`model` is a module or a run. `x` is a float tensor or array that the model takes, or photos.
`target` is a class's number or name, or one for each image; by default, the predicted class.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from convlens.autograd.replay import Change
from convlens.errors import ArgumentError
from convlens.explain.attribution import backgrounds
from convlens.explain.attribution.heat_maps import SIGNED, HeatMap
from convlens.explain.inputs import Inputs, batch_size, prepare_inputs
from convlens.explain.probing import Probe
from convlens.explain.taps import Tap
from convlens.graph.operation import Array
from convlens.graph.ops.activation import Activation
from convlens.graph.ops.convolution import Conv
from convlens.graph.ops.normalization import BatchNorm, Dropout
from convlens.graph.ops.pooling import Pool, Resize

MIN_SIDE = 4
SMALL_SIDE = 64
EVIDENCE = "Bright: evidence for it."


def heat_map(model: Any, x: Any, target: Any = None) -> HeatMap:
    """The evidence for a class: by Grad-CAM where that can place it, or else integrated gradients.

    `.method` names the one that was used. All images of a batch get the same.
    """
    inputs = prepare_inputs(model, x)
    if _last_maps(inputs.probe) and (found := _trusted_grad_cam(inputs, target)):
        return found
    found = integrated_gradients(model, inputs, target)
    return replace(found, raw=np.maximum(found.raw, 0), meaning=EVIDENCE, is_signed=False)


def grad_cam(model: Any, x: Any, target: Any = None, layer: Any = None) -> HeatMap:
    """A layer's feature maps, each weighed by its mean gradient (Selvaraju and others, 2017).

    The layer is by default the last whose maps are fine enough to tell places apart. Where that
    cannot place the evidence, as on a digit, the default is the variant HiResCAM at the first
    activation, and `.method` says so. A `layer` that is given always gets plain Grad-CAM.
    """
    inputs = prepare_inputs(model, x)
    if layer is not None:
        return _grad_cam_at(inputs, target, layer_with_maps(inputs.probe, layer))
    return _trusted_grad_cam(inputs, target) or _hires_cam(inputs, target)


def saliency(model: Any, x: Any, target: Any = None) -> HeatMap:
    """The size of the class score's gradient at each pixel, in the channel where it is largest."""
    inputs = prepare_inputs(model, x)

    def sizes(batch: Array, weigh: Change) -> Array:
        return np.asarray(np.abs(inputs.probe.gradient(batch, "input", weigh).gradient).max(axis=1))

    found = _in_batches(inputs, target, sizes)
    return HeatMap("Saliency", inputs, *found, "Bright: most sensitive.", is_spiky=True)


def integrated_gradients(model: Any, x: Any, target: Any = None, *, steps: int = 16) -> HeatMap:
    """Each pixel's share of the rise in score from a blank image (Sundararajan and others, 2017).

    That is its difference from the background's colour, times its mean gradient at `steps` images
    between the blank one and this one.
    """
    if not isinstance(steps, Integral) or steps < 1:
        raise ArgumentError(f"integrated_gradients needs at least one step, not {steps!r}.")
    inputs = prepare_inputs(model, x)

    def shares(batch: Array, weigh: Change) -> Array:
        weights = weigh(inputs.probe.run(batch, until=inputs.probe.scores_ref).output)
        blank, total = backgrounds.blank(batch), np.zeros_like(batch)
        for step in range(steps):
            between = blank + (step + 0.5) / steps * (batch - blank)
            total += inputs.probe.gradient(between, "input", lambda _: weights).gradient
        return np.asarray(((batch - blank) * total / steps).sum(axis=1))

    found = _in_batches(inputs, target, shares)
    return HeatMap("Integrated gradients", inputs, *found, SIGNED, is_signed=True, is_spiky=True)


def _grad_cam_at(inputs: Inputs, target: Any, tap: Tap) -> HeatMap:
    def weighed_maps(batch: Array, weigh: Change) -> Array:
        slope = inputs.probe.gradient(batch, tap, weigh)
        weights = tap.channels_first(slope.gradient).mean(axis=(2, 3))
        return np.maximum(np.einsum("nc,nchw->nhw", weights, tap.channels_first(slope.value)), 0)

    found = _in_batches(inputs, target, weighed_maps)
    return HeatMap("Grad-CAM", inputs, *found, EVIDENCE, tap.name)


def _trusted_grad_cam(inputs: Inputs, target: Any) -> HeatMap | None:
    """Grad-CAM at its usual layer, unless it fails on these images.

    It gives a channel one weight everywhere, so whatever a channel answers to a plain background
    counts as evidence, and late cells are wider than a small image's strokes.
    """
    tap, x = _best_layer(inputs.probe), inputs.x
    is_plain = backgrounds.has_plain_background(x)
    are_plain = is_plain.mean() > 0.5
    if are_plain and max(x.shape[2:]) <= SMALL_SIDE:
        return None
    found = _grad_cam_at(inputs, target, tap)
    fails = ~found.raw.any(axis=(1, 2)) & (found.targets == found.scores.argmax(axis=1))
    for index in np.flatnonzero(is_plain).tolist():
        heat, mask = found.placed(index), backgrounds.foreground(x[index, None])[0]
        strongest = heat > heat.max() / 2
        fails[index] |= strongest.any() and (mask[strongest].mean() < 0.5 or heat[mask].max() < 1)
    # A few odd photos do not change the method for a whole batch.
    return None if fails.mean() > (0.05 if are_plain else 0.5) else found


def _hires_cam(inputs: Inputs, target: Any) -> HeatMap:
    """Each cell's rise from a blank image, times its own gradient (Draelos and Carin, 2020)."""
    probe = inputs.probe
    taps, nodes = layers_with_maps(probe), probe.traced.graph.nodes
    tap = next(
        (tap for tap in taps if isinstance(nodes[tap.ref.key].operation, Activation)), taps[0]
    )

    def weighed_cells(batch: Array, weigh: Change) -> Array:
        slope = probe.gradient(batch, tap, weigh)
        rise = slope.value - probe.run(backgrounds.blank(batch), until=tap).output
        return np.maximum(tap.channels_first(slope.gradient * rise).sum(axis=1), 0)

    found = _in_batches(inputs, target, weighed_cells)
    return HeatMap(
        "HiResCAM", inputs, *found, EVIDENCE, tap.name, is_spiky=True, is_stretched=False
    )


def layers_with_maps(probe: Probe) -> list[Tap]:
    """Without those that only show the same values in another way."""
    operations = [probe.traced.graph.nodes[tap.ref.key].operation for tap in probe.layers]
    return [
        tap
        for tap, operation in zip(probe.layers, operations, strict=True)
        if tap.map_shape and not operation.is_view and not isinstance(operation, Dropout)
    ]


def _last_maps(probe: Probe) -> Tap | None:
    nodes = probe.traced.graph.nodes
    taps = reversed(layers_with_maps(probe))
    return next(
        (t for t in taps if not isinstance(nodes[t.ref.key].operation, Pool | Resize)), None
    )


def last_maps(probe: Probe) -> Tap:
    if tap := _last_maps(probe):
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
        if is_block_end and tap.map_shape and max(tap.map_shape[1:]) >= MIN_SIDE:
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


def _in_batches(
    inputs: Inputs, target: Any, to_maps: Callable[[Array, Change], Array]
) -> tuple[Array, Array, Array]:
    """Maps, targets and scores. `to_maps` gets a batch, and calls `weigh` once on its outputs."""
    inputs.probe.require_classes()
    maps, targets, scores = [], [], []
    step = batch_size(inputs.x.shape)
    for first in range(0, len(inputs.x), step):
        batch = inputs.x[first : first + step]

        def one_hot(output: Array, first: int = first, count: int = len(batch)) -> Array:
            scores.append(inputs.probe.by_class(output.reshape(count, -1)))
            targets.append(inputs.targets(target, scores[-1], first))
            is_target = np.arange(scores[-1].shape[1]) == targets[-1][:, None]
            return inputs.probe.by_output(is_target.astype(np.float32))

        maps.append(to_maps(batch, one_hot))
    return np.concatenate(maps), np.concatenate(targets), np.concatenate(scores)
