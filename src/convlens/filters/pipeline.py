"""Builds the kernel calls that take each patch of an image from its pixels to the result."""

import math
from typing import Any, NamedTuple, TypeVar

import numpy as np

from convlens.engine.memory import placement
from convlens.engine.schedule.program import Buffer, Call, Place, Program, Stage, partition
from convlens.filters.arguments import grid
from convlens.kernels.image import gathering, small_box, spectra, windows
from convlens.kernels.kernel import Arguments, Kernel, floats, longs
from convlens.kernels.language import Floats, Longs
from convlens.kernels.plain.windows import NUMPY_MODES, Array, Pair, Shape, Slide, output_size
from convlens.kernels.runtime import cpu
from convlens.kernels.runtime.cpu import LINE, round_up
from convlens.kernels.runtime.threads import get_num_threads

SOURCE, TARGET, SCRATCH = range(3)  # a program's slots
UNCACHED_BYTES = 16 << 20  # an array this large is prefetched, or written past the cache
PATCH = (16, 2048)  # its usual rows and values
NARROWEST_STRIP = 256
FLOAT32 = np.dtype(np.float32)
_Pass = TypeVar("_Pass", windows.Correlation, windows.Sobel)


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
    def tap_stride(self) -> int:
        """The values from one column of the kernel to the next."""
        return self.slide.dilation[1] * self.channels

    @property
    def halo(self) -> Pair:
        """The rows and the values that a window covers beyond its first."""
        return (self.kernel[0] - 1) * self.slide.dilation[0], (self.kernel[1] - 1) * self.tap_stride

    @property
    def size(self) -> Pair:
        """The result's rows, and the values in each."""
        height, width = output_size(grid(self.shape)[:2], self.kernel, self.slide)
        return height, width * self.channels


class Compiled(NamedTuple):
    program: Program
    scratch_bytes: int


class Target(NamedTuple):
    """Where a pass writes."""

    destination: int  # scratch memory or the result, as `windows` numbers them
    start: Place
    pitch: int
    itemsize: int = FLOAT32.itemsize
    halo_columns: int = 0  # to write past the patch, for a later pass


class Pipeline:
    """The passes over each patch. The first gathers it, and each method adds another."""

    def __init__(self, task: Task, rows: int | None = None) -> None:
        self.task, self.unit = task, cpu.vector_unit()
        self.tile = self.unit.registers // 4, 2 * self.unit.lanes
        (height, width), (halo_rows, halo_columns) = task.size, task.halo
        # A patch grows with the kernel, since its neighbours repeat the work on its halo.
        self.rows = rows or min(height, round_up(max(PATCH[0], 2 * halo_rows), self.tile[0]))
        strips = _strips(width, halo_columns, patch_rows=-(-height // self.rows))
        columns = round_up(-(-width // strips), 4 * LINE)
        self.patches = _patches(task.size, (self.rows, columns))
        # An odd number of cache lines in a row avoids cache-set conflicts down a column.
        self.pitch = round_up(columns + halo_columns + 4 * LINE, 2 * LINE) + LINE
        self.scratch, self.calls = Buffer(0, slot=SCRATCH), list[Call[Any]]()
        self.gathered = self.new_plane(self.rows + halo_rows)
        self.is_prefetching = False
        arguments = gathering.Gather(
            self.unit.lanes,
            task.source.itemsize,
            longs(self.patches),
            *_reading(task),
            left=task.slide.padding[1][0] * task.channels,
            halo_rows=halo_rows,
            halo_columns=halo_columns,
            target=self.gathered,
            pitch=self.pitch,
        )
        self._add(gathering.gather, arguments, 2)

    def new_plane(self, rows: int | None = None) -> Place:
        plane = self.scratch.private + self.scratch.size
        self.scratch.size += ((rows or self.rows) + self.tile[0]) * self.pitch
        return plane

    def to_scratch(self, plane: Place, halo_columns: int) -> Target:
        return Target(windows.SCRATCH, plane, self.pitch, halo_columns=halo_columns)

    def to_result(self, plane: int = 0) -> Target:
        """The target of a last pass. Only float32 results have several planes."""
        (height, width), itemsize = self.task.size, self.task.target.itemsize
        is_large = self.task.planes * height * width * itemsize >= UNCACHED_BYTES
        streams = is_large and self.task.target == FLOAT32 and width % LINE == 0
        start = Buffer(0, slot=TARGET) + plane * height * width
        destination = windows.STREAMED_RESULT if streams else windows.RESULT
        return Target(destination, start, width, itemsize)

    def correlate(
        self,
        source: Place,
        weights: Array,
        to: Target,
        offsets: Any = None,
        is_done: Place | None = None,
    ) -> None:
        rows, columns = weights.shape
        offsets = np.arange(columns) * self.task.tap_stride if offsets is None else offsets
        arguments = windows.Correlation(
            *self.tile,
            itemsize=to.itemsize,
            patches=longs(self.patches),
            source=source,
            pitch=self.pitch,
            weights=floats(weights.T),
            kernel_rows=rows,
            kernel_columns=columns,
            row_gap=self.task.slide.dilation[0],
            offsets=longs(offsets),
            halo_columns=to.halo_columns,
            destination=to.destination,
            target=to.start,
            target_pitch=to.pitch,
            is_done=is_done,
        )
        arguments = self._with_prefetch(arguments)
        self._add(windows.correlate, arguments, weights.size / 2 + 1)

    def column_sums(self, source: Place, target: Place) -> None:
        """Writes to a plane of scratch memory, with the whole halo."""
        reading = longs(self.patches), source, self.pitch, self.task.kernel[0]
        arguments = windows.ColumnSums(self.tile[1], *reading, self.task.halo[1], target)
        self._add(windows.column_sums, arguments, 3)

    def sobel(self) -> None:
        to, offsets = self.to_result(), longs(np.arange(3) * self.task.tap_stride)
        reading = longs(self.patches), self.gathered, self.pitch, offsets
        width = self.tile[1]
        arguments = windows.Sobel(width, to.itemsize, *reading, to.destination, to.start, to.pitch)
        self._add(windows.sobel, self._with_prefetch(arguments), 6)

    def correlate_by_fft(self, kernels: Array, size: int) -> None:
        """The patches must have the rows of two FFTs of this size. Direct sums are the fallback."""
        spectrum, is_done = self.new_plane(2 * size), self.new_plane(1)
        twiddles = _complex_pairs(np.exp(-2j * np.pi * np.arange(size) / size))
        for plane, kernel in enumerate(kernels):
            to, columns = self.to_result(plane), kernel.shape[1]
            weights = np.fft.fft(kernel.astype(np.float64), size, axis=0).conj() / size
            arguments = spectra.Spectral(
                lanes=self.unit.lanes,
                width=self.unit.panel,
                itemsize=to.itemsize,
                patches=longs(self.patches),
                source=self.gathered,
                pitch=self.pitch,
                size=size,
                half=self.rows // 2,
                twiddles=twiddles,
                weights=_complex_pairs(weights[_bit_reversed(size)]),
                kernel_columns=columns,
                step=self.task.tap_stride,
                spectrum=spectrum,
                is_done=is_done,
                destination=to.destination,
                target=to.start,
                target_pitch=to.pitch,
            )
            self._add(spectra.correlate_spectra, arguments, columns + 16)
            self.correlate(self.gathered, kernel, to, is_done=is_done)

    def compiled(self) -> Compiled:
        return _compiled(Stage(self.calls, len(self.patches), 1), self.scratch)

    def _with_prefetch(self, arguments: _Pass) -> _Pass:
        """Makes the first pass that writes the result prefetch the next patch of a large image."""
        task, itemsize = self.task, self.task.source.itemsize
        is_large = math.prod(task.shape) * itemsize >= UNCACHED_BYTES
        if not is_large or self.is_prefetching or arguments.destination == windows.SCRATCH:
            return arguments
        self.is_prefetching = True
        # The patch above has already read the first rows.
        pitch, rows = grid(task.shape)[1] * task.channels, task.slide.padding[0][1]
        image = Buffer(0, slot=SOURCE) + rows * pitch * itemsize // FLOAT32.itemsize
        return arguments._replace(image=image, image_pitch=pitch, image_itemsize=itemsize)

    def _add(self, kernel: Kernel[Arguments], arguments: Arguments, cycles: float) -> None:
        """`cycles` is for one vector of the result."""
        height, width = self.task.size
        cycles = cycles * height * width / self.unit.lanes
        self.calls.append(Call(kernel, arguments, len(self.patches), cycles))


def small_box_program(task: Task, lanes: int) -> Compiled:
    (height, width), target = task.size, Buffer(0, slot=TARGET)
    items = -(-height // small_box.ITEM_ROWS)
    arguments = small_box.SmallBox(lanes, *_reading(task), height, task.channels, target)
    call = Call(small_box.small_box, arguments, items, 4 * height * width / lanes)
    return _compiled(Stage([call], items, items), Buffer(0))


def _compiled(stage: Stage, scratch: Buffer) -> Compiled:
    partition([stage], get_num_threads())
    scratch.copy_stride = scratch.size + placement.APART // 4
    size = scratch.copy_stride * (stage.parts - 1) + scratch.size
    return Compiled(Program([stage]), size * FLOAT32.itemsize)


def _strips(width: int, halo: int, patch_rows: int) -> int:
    """How many patches lie side by side. Where there are few, each thread should get as many."""
    strips, threads = max(1, round(width / max(PATCH[1], 4 * halo))), get_num_threads()
    most = max(strips, width // max(NARROWEST_STRIP, 2 * halo))
    for count in range(strips, most + 1):
        if count * patch_rows % threads == 0 or count * patch_rows >= 8 * threads:
            return count
    return most


def _patches(size: Pair, patch: Pair) -> Array:
    """The top, left, rows and columns of each."""
    corners = np.mgrid[: size[0] : patch[0], : size[1] : patch[1]].reshape(2, -1).T
    table = np.zeros((len(corners) + 1, 4), np.int64)  # the last patch prefetches a next one
    table[:-1] = np.hstack([corners, np.minimum(patch, size - corners)])
    return table[:-1]


def _reading(task: Task) -> tuple[Buffer, int, Longs, Longs]:
    """The image, its width in values, and what each padded row and border column copies."""
    height, width, channels = grid(task.shape)
    rows, columns = (
        _origins(length, widths, task.slide.padding_mode)
        for length, widths in zip((height, width), task.slide.padding, strict=True)
    )
    left = task.slide.padding[1][0]
    border = np.concatenate([columns[:left], columns[left + width :]])[:, None]
    values = np.where(border < 0, gathering.NOWHERE, border * channels + np.arange(channels))
    return Buffer(0, slot=SOURCE), width * channels, longs(rows), longs(values)


def _origins(length: int, widths: Pair, border: str) -> Array:
    numbers = np.arange(length, dtype=np.int64)
    if border == "zeros":
        return np.pad(numbers, widths, constant_values=gathering.NOWHERE)
    return np.pad(numbers, widths, NUMPY_MODES[border])


def _complex_pairs(values: Array) -> Floats:
    return floats(np.ascontiguousarray(values, np.complex64).view(np.float32))


def _bit_reversed(size: int) -> Array:
    bits = size.bit_length() - 1
    return np.arange(size).reshape((2,) * bits).T.reshape(-1)
