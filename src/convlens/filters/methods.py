"""Chooses how each filter is computed. Costs are cycles for one vector of the result."""

import numpy as np

from convlens.filters.pipeline import Compiled, Pipeline, Task, small_box_program
from convlens.kernels.plain.windows import Array
from convlens.kernels.runtime import cpu

Factors = tuple[Array, Array]  # a column and a row whose product is the kernel

FFT_SIZES = tuple(2**power for power in range(5, 13))
_MAX_DIRECT_TAPS = 9  # with more, two passes beat one
_LONGEST_DIRECT_SUM = 8  # with more values, partial sums beat adding them one by one


def for_kernels(task: Task, kernels: Array) -> Compiled:
    """Direct sums, separable passes or Fourier transforms, whichever is cheapest."""
    factors = [_factors(kernel) for kernel in kernels]
    size = None if all(factors) else _fft_size(task)
    if size:
        pipeline = Pipeline(task, rows=2 * (size - task.halo[0]))
        pipeline.correlate_by_fft(kernels, size)
        return pipeline.compiled()
    pipeline = Pipeline(task)
    for plane, (kernel, pair) in enumerate(zip(kernels, factors, strict=True)):
        if pair:
            _separably(pipeline, pair, plane)
        else:
            pipeline.correlate(pipeline.gathered, kernel, pipeline.to_result(plane))
    return pipeline.compiled()


def for_factors(task: Task, factors: Factors) -> Compiled:
    pipeline = Pipeline(task)
    _separably(pipeline, factors)
    return pipeline.compiled()


def for_box(task: Task) -> Compiled:
    (rows, columns), lanes = task.kernel, 4 * cpu.vector_unit().lanes
    is_small = task.kernel == (3, 3) and task.source == np.uint8
    if is_small and task.slide.padding_mode != "zeros" and task.size[1] >= 4 * lanes:
        return small_box_program(task, lanes)
    weight = 1 / (rows * columns)
    if max(task.kernel) <= _LONGEST_DIRECT_SUM:
        return for_factors(task, (np.ones(rows), np.full(columns, weight)))

    pipeline = Pipeline(task)
    sums = pipeline.new_plane()
    pipeline.column_sums(pipeline.gathered, sums)
    # Along a row: sums of short runs, which replace the gathered patch, and then sums of those.
    run = min(range(1, columns + 1), key=lambda run: run + columns // run + columns % run)
    runs, whole = pipeline.gathered, columns // run * run
    to_runs = pipeline.to_scratch(runs, (whole - run) * task.tap_stride)
    pipeline.correlate(sums, np.ones((1, run)), to_runs)
    offsets = [j * task.tap_stride for j in range(0, whole, run)]
    offsets += [sums.offset - runs.offset + j * task.tap_stride for j in range(whole, columns)]
    pipeline.correlate(runs, np.full((1, len(offsets)), weight), pipeline.to_result(), offsets)
    return pipeline.compiled()


def for_sobel(task: Task) -> Compiled:
    pipeline = Pipeline(task)
    pipeline.sobel()
    return pipeline.compiled()


def _separably(pipeline: Pipeline, factors: Factors, plane: int = 0) -> None:
    column, row = factors
    if min(len(column), len(row)) == 1 or column.size * row.size <= _MAX_DIRECT_TAPS:
        pipeline.correlate(pipeline.gathered, np.outer(column, row), pipeline.to_result(plane))
        return
    between = pipeline.new_plane()
    to_between = pipeline.to_scratch(between, pipeline.task.halo[1])
    pipeline.correlate(pipeline.gathered, column[:, None], to_between)
    pipeline.correlate(between, row[None], pipeline.to_result(plane))


def _factors(kernel: Array) -> Factors | None:
    """None for a kernel that is not separable, or that would gain nothing."""
    magnitudes = np.abs(kernel)
    if kernel.size <= _MAX_DIRECT_TAPS or min(kernel.shape) == 1 or not kernel.any():
        return None
    # Dividing by the smallest weight usually keeps whole numbers whole, and so the sums exact.
    is_whole = (kernel == np.rint(kernel)).all()
    pivot = np.where(kernel, magnitudes, np.inf).argmin() if is_whole else magnitudes.argmax()
    i, j = np.unravel_index(pivot, kernel.shape)
    column, row = kernel[:, j], kernel[i].astype(np.float64) / kernel[i, j]
    if np.allclose(np.outer(column, row), kernel, rtol=5e-7, atol=1e-9 * magnitudes.max()):
        return column, row
    return None


def _fft_size(task: Task) -> int | None:
    """The rows of the best Fourier transform, or None where direct sums are about as fast."""
    (rows, columns), height = task.kernel, task.size[0]

    def cost(size: int) -> float:
        patches = -(-height // (2 * (size - rows + 1)))
        return (columns + 2.5 * size.bit_length() + size / 32) * patches * 2 * size / height

    sizes = [size for size in FFT_SIZES if size > rows]
    if task.slide.dilation[0] > 1 or not sizes:
        return None
    best = min(sizes, key=cost)
    return best if cost(best) < rows * columns / 2 else None
