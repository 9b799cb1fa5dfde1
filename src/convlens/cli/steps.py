"""`convlens steps`."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from convlens.cli import options
from convlens.cli.output import as_json
from convlens.cli.overwriting import Guard
from convlens.errors import ArgumentError

INPUT_HELP = (
    'Numbers such as "1 2; 3 4", with | between channels; an image file; or sample, a photo. '
    "By default, a 4×4 example."
)
KERNEL_HELP = "Numbers, or a name such as edge. Repeat it for several kernels."


def steps(
    input: Annotated[str | None, Option(metavar="NUMBERS|FILE", help=INPUT_HELP)] = None,
    kernel: Annotated[list[str] | None, Option(metavar="NUMBERS|NAME", help=KERNEL_HELP)] = None,
    stride: Annotated[
        str | None, Option(metavar="N|HxW", help="1 by default, or a pool's window.")
    ] = None,
    padding: Annotated[str, Option(metavar="N|HxW|same", help="Cells added on each side.")] = "0",
    dilation: Annotated[str, Option(metavar="N|HxW", help="The spacing of a window.")] = "1",
    bias: Annotated[str | None, Option(metavar="NUMBERS", help="One for each kernel.")] = None,
    flip: Annotated[bool, Option("--flip", help="True convolution: flip the kernel.")] = False,
    im2col: Annotated[bool, Option("--im2col", help="Show it as a matrix product.")] = False,
    transposed: Annotated[bool, Option("--transposed", help="Transposed convolution.")] = False,
    output_padding: Annotated[
        str, Option(metavar="N|HxW", help="Rows and columns added to a transposed output.")
    ] = "0",
    pool: Annotated[str | None, Option(metavar="max|avg", help="Pool, with no kernel.")] = None,
    window: Annotated[str | None, Option(metavar="N|HxW", help="A pool's: 2 by default.")] = None,
    ceil_mode: Annotated[
        bool, Option("--ceil-mode", help="Let a pool's last window hang over the edge.")
    ] = False,
    backward: Annotated[bool, Option("--backward", help="Show the backward pass.")] = False,
    upstream: Annotated[
        str | None, Option(metavar="NUMBERS", help="The output's gradient, for --backward.")
    ] = None,
    at: Annotated[
        str | None, Option(metavar="ROW,COLUMN", help="Where an image's patch starts, from 0.")
    ] = None,
    size: Annotated[
        str | None, Option(metavar="N|HxW", help="Of an image's patch: 6 by default.")
    ] = None,
    show: Annotated[
        str | None, Option(metavar="STEPS", help="The steps to show, such as 1-3,9.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="A .png or .svg sheet, an .html slider, or a .gif."),
    ] = None,
    overwrite: options.Overwrite = False,
    json: options.Json = False,
) -> str:
    """Show a convolution or a pooling one window at a time."""
    from convlens import explain
    from convlens.explain.stepping.inputs import image_file
    from convlens.filters.catalog import PHOTO
    from convlens.runs.progress import Progress

    guard = Guard("steps", overwrite, sources=[PHOTO if input == "sample" else image_file(input)])
    guard.check(out)
    worked = explain.steps(
        input,
        kernel[0] if kernel and len(kernel) == 1 else kernel or None,
        stride=_numbers("--stride", stride),
        padding=padding if padding.isalpha() else _numbers("--padding", padding),
        dilation=_numbers("--dilation", dilation),
        bias=bias,
        flip=flip,
        im2col=im2col,
        transposed=transposed,
        output_padding=_numbers("--output-padding", output_padding),
        pool=pool,
        window=_numbers("--window", window),
        ceil_mode=ceil_mode,
        backward=backward,
        upstream=upstream,
        at=_numbers("--at", at),
        size=options.parse_size(size),
        show=None if show is None else _step_numbers(show),
    )
    if out:
        with guard.writing(out):
            notices = worked.save(out)
        Progress().say(*notices, f"The steps are in {out}.")
    if json:
        return as_json(worked.to_json())
    return worked.results_text() if out else worked.text()


def _numbers(option: str, text: str | None) -> Any:
    problem = f"{option} is a whole number, or one for rows and one for columns such as 2,1"
    return options.parse_numbers(text, problem)


def _step_numbers(text: str) -> list[int]:
    numbers: list[int] = []
    for part in text.split(","):
        found = re.fullmatch(r"\s*([0-9]{1,4})(?:-([0-9]{1,4}))?\s*", part)
        run = range(int(found[1]), int(found[2] or found[1]) + 1) if found else None
        if not run:
            raise ArgumentError(f"--show lists steps, such as 1,2,9 or 1-3, not {text!r}.")
        numbers += run
    return numbers
