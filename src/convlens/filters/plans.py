"""Caches each filter's plan by the image's shape and type, so that a later call only runs it."""

import functools
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from convlens.engine.memory import allocator
from convlens.filters.arguments import as_numbers, check_type, without_added_axes
from convlens.filters.pipeline import FLOAT32, Compiled, Task
from convlens.kernels.kernel import address
from convlens.kernels.plain.windows import Array
from convlens.kernels.runtime.threads import get_num_threads

Plan = Callable[[Array], Array]
Planner = Callable[..., Plan]
"""Takes the image's shape and type, and the filter's settings. It checks them."""


def apply(planner: Planner, image: Any, *settings: Any) -> Array:
    pixels = image if type(image) is np.ndarray else as_numbers(image, "image")
    try:
        plan = _plan(planner, get_num_threads(), pixels.shape, pixels.dtype, *settings)
    except TypeError:
        if all(isinstance(setting, Hashable) for setting in settings):
            raise
        plan = _plan.__wrapped__(planner, 0, pixels.shape, pixels.dtype, *settings)
    return plan(pixels)


@functools.lru_cache(maxsize=128, typed=True)
def _plan(planner: Planner, threads: int, shape: Any, dtype: np.dtype[Any], *settings: Any) -> Plan:
    check_type(dtype, "image")
    return planner(shape, dtype, *settings)


def kernel_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type in which the kernels read such pixels."""
    is_direct = dtype.kind == "u" and dtype.itemsize <= 2
    return dtype.newbyteorder("=") if is_direct else FLOAT32


def plan_for(task: Task, compiled: Compiled, has_planes: bool = False) -> Plan:
    """With `has_planes`, the result's first axis counts the kernels."""
    height, width = task.size
    shape = without_added_axes((height, width // task.channels), task.shape)
    shape = (task.planes, *shape) if has_planes else shape
    source_type, target_type = task.source, task.target
    allocate = allocator.for_results(shape, target_type)
    run, scratch_bytes = compiled.program.run, compiled.scratch_bytes

    def plan(pixels: Array) -> Array:
        source, result = np.ascontiguousarray(pixels, source_type), allocate(shape, target_type)
        scratch = allocator.scratch(scratch_bytes)
        run((address(source), address(result), scratch.address))
        return result

    return plan
