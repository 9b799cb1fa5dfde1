"""What each layer's lowering works with: channels-last values, and lists of calls to add to."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from convlens.engine.program import Buffer, Call, Domain, Stage, in_sequence, side_by_side
from convlens.graph.activation import Activation
from convlens.graph.operation import Shape
from convlens.kernels.kernel import Kernel
from convlens.kernels.processor import VectorUnit

_CYCLES_PER_CALL = 2_000  # a call that does less spends much of its time on starting


class Maps(NamedTuple):
    """A batch's feature maps, as (N, height, width, pitch). Channels past the last are filler."""

    buffer: Buffer
    channels: int
    height: int
    width: int
    pitch: int
    lanes: int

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
    plain: Buffer | None = None
    maps: Maps | None = None
    gradients: list[Maps] = field(default_factory=list)  # one from each reader


class Step(NamedTuple):
    """An operation, and the neighbours that are fused into it."""

    operation: Any
    operands: list[Any]  # values, or None
    shape: Shape
    needs_grad: bool
    activation: Activation | None = None
    residual: Value | None = None


Lowered = tuple[Maps, Callable[[Maps], None]]
"""A step's result, and the function that adds its backward pass, given the result's gradient."""


@dataclass
class Pass:
    early: list[Call] = field(default_factory=list)  # these read only the plan's inputs
    calls: list[Call] = field(default_factory=list)
    late: list[Call] = field(default_factory=list)  # nothing reads what these write

    def stages(self) -> list[Stage]:
        return [*side_by_side(self.early), *in_sequence(self.calls), *side_by_side(self.late)]


class Builder:
    def __init__(self, unit: VectorUnit, threads: int, batch: int, slots: int) -> None:
        self.unit, self.threads, self.batch, self.slots = unit, threads, batch, slots
        self.images = Domain(batch)
        self.current = Pass()
        self.gradient_slots: list[tuple[Value, int]] = []
        # A few images cannot keep every thread busy, so each call is then split by itself.
        self.splits_batch = -(-batch // threads) * threads <= 1.25 * batch

    def new_maps(self, channels: int, height: int = 1, width: int = 1) -> Maps:
        pitch = self.unit.pitch(channels)
        buffer = Buffer(self.batch * height * width * pitch, self.images)
        return Maps(buffer, channels, height, width, pitch, self.unit.lanes_for(channels))

    def maps_for(self, shape: Shape) -> Maps:
        channels, *sizes = shape[1:]
        return self.new_maps(channels, *[1] * (2 - len(sizes)), *sizes)

    def like(self, maps: Maps) -> Maps:
        return maps._replace(buffer=Buffer(maps.buffer.size, self.images))

    def new_slot(self) -> int:
        self.slots += 1
        return self.slots - 1

    def new_gradient(self, value: Value) -> Buffer:
        """A fresh array in PyTorch's layout, which the plan returns as the input's gradient."""
        buffer = Buffer(math.prod(value.shape), slot=self.new_slot())
        self.gradient_slots.append((value, buffer.slot))
        return buffer

    def by_image(self, call: Call) -> None:
        """Adds a call whose items are images, or equal numbers of pieces of them."""
        if self.splits_batch:
            call.domain = self.images
            enough = _CYCLES_PER_CALL * self.batch / max(call.cycles, 1)
            call.grain = max(call.grain, min(int(enough), 4))
        self.current.calls.append(call)

    def by_pixel(self, kernel: Kernel, maps: Maps, cycles_per_vector: float, **fields: Any) -> None:
        """Adds a call whose items are the pixels of these maps."""
        cycles = cycles_per_vector * maps.buffer.size / maps.lanes
        fields |= {"lanes": maps.lanes, "pitch": maps.pitch}
        self.by_image(Call(kernel, self.batch * maps.pixels, cycles, fields))


def wants(value: Value | None) -> bool:
    return value is not None and value.needs_grad
