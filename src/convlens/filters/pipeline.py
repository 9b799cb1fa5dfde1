"""Builds the kernel calls that take each patch of an image from its pixels to the result."""

import math
from typing import Any, NamedTuple

import numpy as np

from convlens.engine.memory import placement
from convlens.engine.schedule.program import Buffer, Call, Place, Program, Stage, partition
from convlens.filters.arguments import grid
from convlens.kernels.image import gathering, small_box, spectra, windows
from convlens.kernels.kernel import Kernel
from convlens.kernels.plain.windows import NUMPY_MODES, Array, Pair, Shape, Slide, output_size
from convlens.kernels.runtime import cpu
from convlens.kernels.runtime.cpu import LINE, round_up
from convlens.kernels.runtime.threads import get_num_threads

SOURCE, TARGET, SCRATCH = range(3)  # a program's slots
UNCACHED_BYTES = 16 << 20  # an array this large is fetched ahead, or written past the cache
PATCH = (16, 2048)  # its usual rows and values
NARROWEST_STRIP = 256
FLOAT32 = np.dtype(np.float32)


class Task(NamedTuple):
    """What a filter reads and writes, whichever way it is computed. The stride is 1."""

    shape: Shape
    source: np.dtype[Any]  # uint8, uint16 or float32, like the target
    target: np.dtype[Any]
    kernel: Pair
    slide: Slide
    planes: int = 1  # results, one after another

    @property
    def channels(self) -> int:
        return grid(self.shape)[2]

    @property
    def step(self) -> int:
        """The values from one column of the kernel to the next."""
        return self.slide.dilation[1] * self.channels

    @property
    def reach(self) -> Pair:
        """The rows and the values that a window covers beyond its first."""
        return (self.kernel[0] - 1) * self.slide.dilation[0], (self.kernel[1] - 1) * self.step

    @property
    def size(self) -> Pair:
        """The result's rows, and the values in each."""
        height, width = output_size(grid(self.shape)[:2], self.kernel, self.slide)
        return height, width * self.channels


class Compiled(NamedTuple):
    program: Program
    scratch_bytes: int


class Pipeline:
    """Starts by gathering a patch. Each method adds a pass, and most give the place it writes."""

    def __init__(self, task: Task, rows: int | None = None) -> None:
        self.task, self.unit = task, cpu.vector_unit()
        self.tile = self.unit.registers // 4, 2 * self.unit.lanes
        (height, width), (more_rows, more_columns) = task.size, task.reach
        # A patch grows with the kernel, since its neighbours repeat the work on its margins.
        self.rows = rows or min(height, round_up(max(PATCH[0], 2 * more_rows), self.tile[0]))
        strips = _strips(width, more_columns, bands=-(-height // self.rows))
        columns = round_up(-(-width // strips), 4 * LINE)
        self.patches = _patches(task.size, (self.rows, columns))
        # An odd number of lines to a row spreads a column over all the cache's sets.
        self.pitch = round_up(columns + more_columns + 4 * LINE, 2 * LINE) + LINE
        self.scratch, self.calls = Buffer(0, slot=SCRATCH), list[Call]()
        self.gathered = self.new_plane(self.rows + more_rows)
        self._add(
            gathering.gather,
            2,
            lanes=self.unit.lanes,
            itemsize=task.source.itemsize,
            **_reading(task),
            left=task.slide.padding[1][0] * task.channels,
            more_rows=more_rows,
            more_columns=more_columns,
            target=self.gathered,
            pitch=self.pitch,
        )

    def new_plane(self, rows: int | None = None) -> Place:
        plane = self.scratch.own + self.scratch.size
        self.scratch.size += ((rows or self.rows) + self.tile[0]) * self.pitch
        return plane

    def to_scratch(self, plane: Place, more_columns: int) -> dict[str, Any]:
        """The fields of a pass that writes this many columns more than the patch has."""
        place = {"target": plane, "target_pitch": self.pitch, "more_columns": more_columns}
        return {"destination": windows.SCRATCH, "itemsize": FLOAT32.itemsize, **place}

    def to_result(self, plane: int = 0) -> dict[str, Any]:
        """The fields of a last pass. Only float32 results have several planes."""
        (height, width), itemsize = self.task.size, self.task.target.itemsize
        is_large = self.task.planes * height * width * itemsize >= UNCACHED_BYTES
        streams = is_large and self.task.target == FLOAT32 and width % LINE == 0
        return {
            "destination": windows.STREAMED_RESULT if streams else windows.RESULT,
            "itemsize": itemsize,
            "target": Buffer(0, slot=TARGET) + plane * height * width,
            "target_pitch": width,
        }

    def correlate(
        self, source: Place, weights: Array, to: dict[str, Any], offsets: Any = None
    ) -> None:
        rows, columns = weights.shape
        offsets = np.arange(columns) * self.task.step if offsets is None else offsets
        self._add_pass(
            windows.correlate,
            weights.size / 2 + 1,
            source=source,
            weights=np.array(weights.T, np.float32, order="C"),
            kernel_rows=rows,
            kernel_columns=columns,
            row_gap=self.task.slide.dilation[0],
            offsets=np.array(offsets, np.int64),
            **to,
        )

    def column_sums(self, source: Place, to: dict[str, Any]) -> None:
        self._add_pass(windows.column_sums, 3, source=source, kernel_rows=self.task.kernel[0], **to)

    def sobel(self) -> None:
        offsets = np.arange(3, dtype=np.int64) * self.task.step
        self._add_pass(windows.sobel, 6, source=self.gathered, offsets=offsets, **self.to_result())

    def through_spectra(self, kernels: Array, size: int) -> None:
        """The patches must have the rows of two transforms of this size."""
        spectrum, is_done = self.new_plane(2 * size), self.new_plane(1)
        turns = np.exp(-2j * np.pi * np.arange(size) / size).astype(np.complex64)
        for plane, kernel in enumerate(kernels):
            weights = np.fft.fft(kernel.astype(np.float64), size, axis=0).conj() / size
            to = self.to_result(plane) | {"is_done": is_done}
            self._add(
                spectra.correlate_spectra,
                kernel.shape[1] + 16,
                lanes=self.unit.lanes,
                width=self.unit.panel,
                source=self.gathered,
                pitch=self.pitch,
                size=size,
                half=self.rows // 2,
                turns=turns.view(np.float32),
                weights=np.array(weights[_bit_reversed(size)], np.complex64, order="C"),
                kernel_columns=kernel.shape[1],
                step=self.task.step,
                spectrum=spectrum,
                **to,
            )
            self.correlate(self.gathered, kernel, to)

    def compiled(self) -> Compiled:
        return _compiled(Stage(self.calls, len(self.patches), 1), self.scratch)

    def _add_pass(self, kernel: Kernel, cycles: float, **fields: Any) -> None:
        height, width = self.tile
        if fields["destination"] != windows.SCRATCH:
            fields |= self._upcoming()
        self._add(kernel, cycles, height=height, width=width, pitch=self.pitch, **fields)

    def _upcoming(self) -> dict[str, Any]:
        """The fields that make a pass fetch the next patch. Only one pass gets them."""
        task = self.task
        is_large = math.prod(task.shape) * task.source.itemsize >= UNCACHED_BYTES
        if not is_large or any("upcoming" in call.fields for call in self.calls):
            return {}
        # The patch above has already read the first rows.
        pitch, rows = grid(task.shape)[1] * task.channels, task.slide.padding[0][1]
        first = rows * pitch * task.source.itemsize // FLOAT32.itemsize
        image = Buffer(0, slot=SOURCE) + first
        return {
            "upcoming": image,
            "upcoming_pitch": pitch,
            "upcoming_itemsize": task.source.itemsize,
        }

    def _add(self, kernel: Kernel, cycles_per_vector: float, **fields: Any) -> None:
        height, width = self.task.size
        cycles = cycles_per_vector * height * width / self.unit.lanes
        fields["patches"] = self.patches
        self.calls.append(Call(kernel, len(self.patches), cycles, fields))


def small_box_program(task: Task, lanes: int) -> Compiled:
    height, width = task.size
    bands = -(-height // small_box.BAND)
    fields = {"lanes": lanes, "height": height, "channels": task.channels, **_reading(task)}
    fields["target"] = Buffer(0, slot=TARGET)
    call = Call(small_box.small_box, bands, 4 * height * width / lanes, fields)
    return _compiled(Stage([call], bands, bands), Buffer(0))


def _compiled(stage: Stage, scratch: Buffer) -> Compiled:
    partition([stage], get_num_threads())
    scratch.spacing = scratch.size + placement.APART // 4
    size = scratch.spacing * (stage.parts - 1) + scratch.size
    return Compiled(Program([stage]), size * FLOAT32.itemsize)


def _strips(width: int, margin: int, bands: int) -> int:
    """How many patches lie side by side. Where there are few, each thread should get as many."""
    strips, threads = max(1, round(width / max(PATCH[1], 4 * margin))), get_num_threads()
    most = max(strips, width // max(NARROWEST_STRIP, 2 * margin))
    for count in range(strips, most + 1):
        if count * bands % threads == 0 or count * bands >= 8 * threads:
            return count
    return most


def _patches(size: Pair, patch: Pair) -> Array:
    """The top, left, rows and columns of each."""
    corners = np.mgrid[: size[0] : patch[0], : size[1] : patch[1]].reshape(2, -1).T
    table = np.zeros((len(corners) + 1, 4), np.int64)  # the last patch looks at a next one too
    table[:-1] = np.hstack([corners, np.minimum(patch, size - corners)])
    return table[:-1]


def _reading(task: Task) -> dict[str, Any]:
    """The fields that say where each value of the padded image comes from."""
    height, width, channels = grid(task.shape)
    rows, columns = (
        _origins(length, widths, task.slide.padding_mode)
        for length, widths in zip((height, width), task.slide.padding, strict=True)
    )
    left = task.slide.padding[1][0]
    border = np.concatenate([columns[:left], columns[left + width :]])[:, None]
    values = np.where(border < 0, gathering.NOWHERE, border * channels + np.arange(channels))
    return {
        "source": Buffer(0, slot=SOURCE),
        "width": width * channels,
        "row_origins": rows,
        "border_origins": values,
    }


def _origins(length: int, widths: Pair, border: str) -> Array:
    numbers = np.arange(length, dtype=np.int64)
    if border == "zeros":
        return np.pad(numbers, widths, constant_values=gathering.NOWHERE)
    return np.pad(numbers, widths, NUMPY_MODES[border])


def _bit_reversed(size: int) -> Array:
    bits = size.bit_length() - 1
    return np.arange(size).reshape((2,) * bits).T.reshape(-1)
