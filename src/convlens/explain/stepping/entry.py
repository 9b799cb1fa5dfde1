"""`steps`, which checks its arguments and chooses the example."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from convlens.errors import ArgumentError, ShapeError
from convlens.explain.stepping import forward, inputs
from convlens.explain.stepping.backward import convolution_backward, pooling_backward
from convlens.explain.stepping.example import Example, Grid, Numbers
from convlens.explain.stepping.forward import ConvWeights
from convlens.explain.stepping.pooling import POOLS, pooling
from convlens.explain.stepping.result import Steps
from convlens.explain.stepping.settings import Settings, Sizes
from convlens.explain.stepping.transposed import transposed_convolution
from convlens.explain.stepping.windows import MAX_CHANNELS
from convlens.nn.arguments import choice, integer

EXAMPLE_INPUT = "1 2 3 0; 4 5 6 0; 7 8 9 0; 0 0 0 0"
EXAMPLE_KERNEL = "1 0; 0 -1"

# The options that each kind of example has a use for.
_CONVOLVING = ("kernel", "bias", "dilation")
_POOLING = ("window", "ceil_mode", "backward", "upstream")
_USES = {
    "max pooling": (*_POOLING, "dilation"),
    "avg pooling": _POOLING,
    "transposed": (*_CONVOLVING, "transposed", "output_padding"),
    "im2col": (*_CONVOLVING, "im2col"),
    "flip": (*_CONVOLVING, "flip"),
    "convolution": (*_CONVOLVING, "backward", "upstream"),
}


def steps(
    input: Any = None,
    kernel: Any = None,
    *,
    stride: Sizes | None = None,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    bias: Any = None,
    flip: bool = False,
    im2col: bool = False,
    transposed: bool = False,
    output_padding: Sizes = 0,
    pool: str | None = None,
    window: Sizes | None = None,
    ceil_mode: bool = False,
    backward: bool = False,
    upstream: Any = None,
    at: Sequence[int] | None = None,
    size: Sizes | None = None,
    show: Sequence[int] | None = None,
) -> Steps:
    """Works through a convolution or a pooling, one window at a time.

    Args:
        input: (L,), (H, W) or (C, H, W) numbers; typed text; or an image, its path or "sample".
        kernel: Numbers or text, also (kernels, C, H, W), or a name in `filters.KERNELS`.
        stride, padding, dilation, bias: As in `nn.Conv2d`.
        flip: Flip the kernel, as true convolution does.
        im2col: Show the convolution as one matrix product.
        transposed, output_padding: As `nn.ConvTranspose2d` computes.
        pool, window, ceil_mode: "max" or "avg" pooling, in place of a kernel. The window is 2.
        backward, upstream: The backward pass, and the output's gradient: 1, -1, 2… by default.
        at, size: The top row and left column, and the size, of the patch of an image.
        show: The numbers of the steps to show, from 1.

    Returns:
        `Steps`, to print or `save`. Its `output` is the result.

    Example:
        >>> steps("1 2 3; 4 5 6", "1 -1", stride=(1, 2)).output.tolist()
        [[-1.0], [-1.0]]
    """
    given = {
        "transposed": transposed,
        "im2col": im2col,
        "flip": flip,
        "kernel": kernel is not None,
        "bias": bias is not None,
        "dilation": np.any(np.asarray(dilation) != 1),
        "output_padding": np.any(output_padding),
        "window": window is not None,
        "ceil_mode": ceil_mode,
        "backward": backward,
        "upstream": upstream is not None,
    }
    kind = _kind(pool, [name for name, is_given in given.items() if is_given])
    settings = Settings(stride, padding, dilation, output_padding, ceil_mode)
    input = EXAMPLE_INPUT if input is None else input

    if pool is not None:
        source, input_shape, origin = _source(input, at, size, in_colour=False)
        windows = settings.for_pooling(source.values.shape, 2 if window is None else window)
        example = pooling(source, pool, windows)
        if backward:
            example = pooling_backward(example, source, pool, windows, _upstream(upstream, example))
        kernel_shape, output_axes = None, len(input_shape)
    else:
        if kernel is None:
            is_1d = not _is_patch(input, at, size) and _is_one_row(input)
            kernel = "1 0 -1" if is_1d else EXAMPLE_KERNEL
        layer, kernel_shape = _layer(kernel, bias, transposed)
        source, input_shape, origin = _source(input, at, size, layer.kernels.shape[1] == 3)
        _check_channels(source, layer)
        if transposed:
            windows = settings.for_transposed(source.values.shape, layer.kernels.shape)
            example = transposed_convolution(source, layer, windows)
        else:
            windows = settings.for_convolution(source.values.shape, layer.kernels.shape)
            work = {"im2col": forward.im2col, "flip": forward.flipped_convolution}
            example = work.get(kind, forward.convolution)(source, layer, windows)
        if backward:
            output_gradient = _upstream(upstream, example)
            example = convolution_backward(example, source, layer, windows, output_gradient)
        output_axes = 3 if len(kernel_shape) == 4 else min(2, len(input_shape))
        if example.output.shape[1] > 1:
            output_axes = max(2, output_axes)

    example.origin = origin
    if len(source.values) > 1:
        example.settings = f"{len(source.values)} channels, {example.settings}"
    output_shape = (1, *example.output.shape)[-output_axes:]
    shapes = {
        "output": output_shape,
        "output_gradient": output_shape,
        "input_gradient": input_shape,
        "kernel_gradient": kernel_shape,
    }
    arrays = {
        name: array.reshape(shapes.get(name) or array.shape)
        for name, array in {"output": example.output, **example.extras}.items()
    }
    return Steps(example, arrays, _shown(show, example), inputs.image_file(input))


def _kind(pool: str | None, given: list[str]) -> str:
    kind = next((name for name in given if name in _USES), "convolution")
    if pool is not None:
        kind = f"{choice('steps', 'pool', pool, POOLS)} pooling"
    for name in given:
        if name not in _USES[kind]:
            repair = {
                "kernel": "Set the size of a pool with window",
                "window": "Give it with pool",
                "output_padding": "Give it with transposed",
            }.get(name, "Leave one of them out")
            raise ArgumentError(f"{name} does not go with {kind}.\n  {repair}.")
    if "upstream" in given and "backward" not in given:
        raise ArgumentError("upstream is the gradient that a backward pass gets.\n  Add backward.")
    return kind


def _is_patch(input: Any, at: Any, size: Any) -> bool:
    return inputs.is_image(input) or at is not None or size is not None


def _is_one_row(input: Any) -> bool:
    return inputs.numbers(input, "input").shape[-2:-1] in ((), (1,))


def _source(input: Any, at: Any, size: Any, in_colour: bool) -> tuple[Grid, tuple[int, ...], str]:
    """The input as a grid, its shape as given, and where in an image it lies."""
    is_pixels, origin = False, ""
    if _is_patch(input, at, size):
        input, origin = inputs.patch(input, at, size, in_colour)
        is_pixels = input.dtype == np.uint8
    array = inputs.numbers(input, "input")
    values = inputs.with_axes(array, 3, "input", "(L,), (H, W) or (C, H, W): one image at a time")
    if len(values) > MAX_CHANNELS:
        raise ShapeError(
            f"The input {array.shape} has {len(values)} channels, and {MAX_CHANNELS} is the most."
            "\n  Channels come first. For a patch of an (H, W, 3) image, give a size."
        )
    return Grid("Input", values, is_pixels=is_pixels), array.shape, origin


def _layer(kernel: Any, bias: Any, is_transposed: bool) -> tuple[ConvWeights, tuple[int, ...]]:
    array = inputs.numbers(kernel, "kernel")
    kernels = inputs.with_axes(array, 4, "kernel", "(H, W), (C, H, W) or (kernels, C, H, W)")
    is_typed = isinstance(kernel, list | tuple) and isinstance(kernel[0], str)
    if is_transposed and array.ndim == 4 and not is_typed:
        kernels = kernels.swapaxes(0, 1)  # nn.ConvTranspose2d's weight is (C, kernels, H, W)
    if len(kernels) > MAX_CHANNELS:
        raise ArgumentError(
            f"{len(kernels)} kernels are too many to write out.\n  Give {MAX_CHANNELS} at most."
        )
    if bias is not None:
        bias = inputs.numbers(bias, "bias").ravel()
        if len(bias) != len(kernels):
            raise ShapeError(
                f"The bias has {len(bias)} number(s) for {len(kernels)} kernel(s).\n"
                "  Give one for each kernel."
            )
    return ConvWeights(kernels, bias), array.shape


def _check_channels(source: Grid, layer: ConvWeights) -> None:
    channels, kernel_channels = len(source.values), layer.kernels.shape[1]
    if channels != kernel_channels:
        raise ShapeError(
            f"The input has {channels} channel(s) but the kernel has {kernel_channels}.\n"
            '  A kernel has a table for each channel, as in "1 0; 0 -1 | 0 1; 1 0" for two.'
        )


def _upstream(upstream: Any, forward_pass: Example) -> Numbers:
    shape = forward_pass.output.shape
    if upstream is None:
        # Unlike ones, different numbers can be followed through the sums.
        places = np.arange(forward_pass.output.size).reshape(shape)
        return (places // 2 + 1) * (-1.0) ** places
    values = inputs.numbers(upstream, "upstream gradient")
    values = inputs.with_axes(values, 3, "upstream gradient", f"the output is, {shape}")
    if values.shape != shape:
        raise ShapeError(
            f"The upstream gradient is {values.shape} but the output is {shape}, as channels, "
            "rows and columns.\n  Give one number for each cell of the output."
        )
    return values


def _shown(show: Sequence[int] | None, example: Example) -> list[int] | None:
    if show is None:
        return None
    numbers = [show] if np.isscalar(show) else show
    indices = {integer("steps", "show", number, 1, len(example.steps)) - 1 for number in numbers}
    if not indices:
        raise ArgumentError("show is empty.\n  List the steps to show, such as [1, 2, 9].")
    return sorted(indices)
