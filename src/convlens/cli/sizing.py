"""Refuses a `--size` or an `--input` that cannot fit, before images are read or weights drawn.

The estimates are low ones, so that nothing is refused that would have run.
"""

import math
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from convlens.capacity import gigabytes, require_memory
from convlens.cli import options
from convlens.errors import ArgumentError, CapacityError, ConvlensError

# Looking ahead takes time, and images of up to this many pixels fit.
USUAL_PIXELS = 256 * 256


def checked_input(
    text: str | None, model: str | None, *, for_gradients: bool = False
) -> tuple[int, ...] | None:
    """`--input`, for a command that runs the model on images."""
    shape = options.parse_input(text)
    if shape and model and math.prod(shape) > 3 * USUAL_PIXELS:
        from convlens.data.limits import MAX_SIDE

        if max(shape) > MAX_SIDE:
            raise ArgumentError(
                f"An image's sides are {MAX_SIDE:,} at most, so {text} is too large.\n"
                "  Choose a smaller --input."
            )
        _require_memory(model, shape, 1, "Choose a smaller --input.", for_gradients)
    return shape


def checked_size(
    text: str | None,
    source: str,
    reading: dict[str, Any],
    models: list[str],
    *,
    batch_size: int | None = None,
    for_gradients: bool = True,
) -> tuple[int, int] | None:
    """`--size`, for a command that reads all of `source` and trains these models on it."""
    size = options.parse_size(text)
    if size is None or math.prod(size) <= USUAL_PIXELS:
        return size
    from convlens.data import Preprocessing, load
    from convlens.data.reading import Reading
    from convlens.data.store import cache_folder
    from convlens.training.defaults import choose_recipe

    Reading(size=size)  # refuses what is not a size
    try:
        small = load(source, size=8, **reading)
    except ConvlensError:  # the real reading says what is wrong
        return size
    count, shape = len(small.train) + len(small.test), (small.shape[0], *size)
    preprocessing = Preprocessing.from_images(small.train.images)
    batch = min(batch_size or choose_recipe(small, preprocessing, {}).batch_size, len(small.train))
    repair = "Choose a smaller --size, or a smaller --batch-size."
    for model in models:
        _require_memory(model, shape, batch if for_gradients else 1, repair, for_gradients)
    cache = next(folder for folder in cache_folder().parents if folder.exists())
    needed, free = count * math.prod(shape), shutil.disk_usage(cache).free
    if needed > free:
        raise CapacityError(
            f"{count:,} images of {size[0]}×{size[1]} would take {gigabytes(needed)}, and {cache} "
            f"has {gigabytes(free)} free.\n  Choose a smaller --size."
        )
    return size


def _require_memory(
    model: str, shape: tuple[int, ...], batch: int, repair: str, for_gradients: bool
) -> None:
    from convlens import explain, nn
    from convlens.training.opening import describe_model

    if Path(model).is_dir():  # a run has an input of its own
        return
    table = None
    with suppress(ConvlensError), nn.init.without_random_draws():
        table = describe_model(model, None, shape, explain.summary)
    if table is None:  # opening it for the work says what is wrong
        return
    outputs = [4 * math.prod(shape), *(row.memory for row in table.layers)]
    if for_gradients:  # fused layers share an output, but each output has a gradient
        needed = 2 * table.parameter_bytes + batch * sum(outputs) / 2
    else:
        needed = table.parameter_bytes + batch * (outputs[0] + max(outputs))
    images = f"batches of {batch} images" if batch > 1 else "an image"
    require_memory(needed, f"{model}, on {images} of {'x'.join(map(str, shape))},", repair)
