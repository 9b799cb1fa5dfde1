"""What each layer's lowering works with: channels-last values, and lists of calls to add to."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convlens.engine.schedule.program import ARENA, Buffer, Call
from convlens.engine.schedule.stages import Pass
from convlens.graph.operation import Shape
from convlens.graph.ops.activation import Activation
from convlens.kernels.kernel import Kernel
from convlens.kernels.runtime.cpu import VectorUnit

_SMALL_WEIGHTS = 128 * 1024  # floats; larger ones are packed just before use, so they stay in cache
_SMALL_IMAGE, _LARGE_BATCH = 64 * 1024, 256 * 1024  # floats

Levels = Sequence[Sequence[Call]]
"""Calls that may read what those in earlier levels wrote."""


class FeatureMaps(NamedTuple):
    """A batch's feature maps, as (N, height, width, pitch). Channels past the last are filler."""

    buffer: Buffer
    channels: int
    height: int
    width: int
    pitch: int
    lanes: int
    is_centred: bool = False  # each channel sums to zero over the batch

    @property
    def pixels(self) -> int:
        return self.height * self.width

    @property
    def stride(self) -> int:
        """From one image to the next."""
        return self.pixels * self.pitch

    @property
    def is_plain(self) -> bool:
        """Whether this is also PyTorch's layout."""
        return self.pitch == self.channels and 1 in (self.pixels, self.channels)


@dataclass(eq=False)
class Value:
    """A node's result, or an input. An input has `plain`, and gets `maps` when they are needed."""

    shape: Shape
    needs_grad: bool
    channels_last: bool = False
    plain: Buffer | None = None
    maps: FeatureMaps | None = None
    gradients: list[FeatureMaps] = field(default_factory=list)  # one from each reader

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class FusedNode(NamedTuple):
    """An operation, and the neighbours that are fused into it."""

    operation: Any
    operands: list[Any]  # values, or None
    shape: Shape
    needs_grad: bool
    activation: Activation | None = None
    residual: Value | None = None
    norm: FusedNode | None = None  # a batch norm that is folded in


Lowered = tuple[FeatureMaps, Callable[[FeatureMaps], None]]
"""A step's result, and the function that adds its backward pass, given the result's gradient."""


class Packing(NamedTuple):
    """Packs weights that are not being trained. The result is kept until they change."""

    weight: Value
    key: Hashable
    packed: Buffer
    levels: Levels


class Builder:
    def __init__(self, unit: VectorUnit, threads: int, batch: int, is_exact: bool) -> None:
        self.unit, self.threads, self.batch = unit, threads, batch
        self.is_exact = is_exact  # each output must be a plain sum over its own window
        self.winograd_weights: set[Value] = set()
        self.not_finite: Buffer | None = None  # a flag that Winograd's forward pass may set
        self.slots = ARENA + 1
        self.current = Pass()
        self.frozen: set[Value] = set()  # the weights whose packed form can be kept
        self.packings: list[Packing] = []
        self.recomputations: dict[
            Buffer, Callable[[], FeatureMaps]
        ] = {}  # for what is cheap to compute again
        self.gradient_slots: list[tuple[Value, int]] = []

    def new_maps(self, channels: int, height: int = 1, width: int = 1) -> FeatureMaps:
        pitch = self.unit.pitch(channels)
        buffer = Buffer(self.batch * height * width * pitch, by_image=True)
        return FeatureMaps(buffer, channels, height, width, pitch, self.unit.lanes_for(channels))

    def maps_for(self, shape: Shape, channels_last: bool = False) -> FeatureMaps:
        channels, *sizes = (shape[-1], *shape[1:-1]) if channels_last else shape[1:]
        return self.new_maps(channels, *[1] * (2 - len(sizes)), *sizes)

    def like(self, maps: FeatureMaps) -> FeatureMaps:
        return maps._replace(buffer=Buffer(maps.buffer.size, by_image=True), is_centred=False)

    def rematerialized(self, maps: FeatureMaps, is_pointwise: bool) -> FeatureMaps:
        """Maps of the forward pass, for the backward pass.

        Computing them again in the cache is quicker than a trip to memory and back.
        """
        buffer = maps.buffer
        stays_in_cache = is_pointwise or maps.stride <= _SMALL_IMAGE
        is_worthwhile = buffer.slot == ARENA and buffer.size >= _LARGE_BATCH and stays_in_cache
        return (
            self.recomputations[buffer]()
            if is_worthwhile and buffer in self.recomputations
            else maps
        )

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def new_gradient(self, value: Value) -> Buffer:
        """A fresh array in PyTorch's layout, which the plan returns as the input's gradient."""
        buffer = Buffer(value.size, slot=self.new_slot())
        self.gradient_slots.append((value, buffer.slot))
        return buffer

    def by_image(self, call: Call, bands: int = 1, around: Buffer | None = None) -> None:
        """Adds a call whose items are images, or equal numbers of pieces of them."""
        call.bands, call.around = bands, around
        self.current.calls.append(call)

    def by_pixel(
        self, kernel: Kernel, maps: FeatureMaps, cycles_per_vector: float, **fields: Any
    ) -> None:
        """Adds a call whose items are the pixels of these maps."""
        around, cycles = (
            fields.pop("around", None),
            cycles_per_vector * maps.buffer.size / maps.lanes,
        )
        fields |= {"lanes": maps.lanes, "pitch": maps.pitch}
        self.by_image(Call(kernel, self.batch * maps.pixels, cycles, fields), maps.pixels, around)

    def alone(self, call: Call) -> None:
        """Adds a call that waits for all before it, and that all after it wait for."""
        self.current.calls.append(call)

    def before(self, levels: Levels, size: int = 0) -> None:
        """Adds calls that read only the plan's inputs, and that fill so many floats."""
        self._add_aside(self.current.early, levels, size)

    def after(self, levels: Levels, size: int = 0) -> None:
        """Adds calls whose results only the caller reads."""
        self._add_aside(self.current.late, levels, size)

    def pack(self, weight: Value, key: Hashable, packed: Buffer, levels: Levels) -> None:
        """Adds the calls that fill `packed`. `key` names the layout, for this weight's shape."""
        if weight in self.frozen:
            packed.slot = self.new_slot()
            self.packings.append(Packing(weight, (key, weight.shape, self.unit), packed, levels))
        else:
            self.before(levels, packed.size)

    def _add_aside(self, shared: list[list[Call]], levels: Levels, size: int) -> None:
        for index, calls in enumerate(levels):
            (shared[index] if size <= _SMALL_WEIGHTS else self.current.calls).extend(calls)


def wants(value: Value | None) -> bool:
    return value is not None and value.needs_grad
