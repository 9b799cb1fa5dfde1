"""`convlens filter`."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from convlens.cli import options as shared
from convlens.cli.filter_files import FORMATS, places_for, write_gallery, write_response
from convlens.cli.overwriting import Guard
from convlens.errors import ArgumentError, DataError, ShapeError

# A typed kernel may start with a minus sign, and is then still no option.
SETTINGS = {"ignore_unknown_options": True}
KERNEL_HELP = (
    'Numbers such as "1 0; 0 -1", or one of identity, edge, sharpen, emboss, box, gaussian, '
    "laplacian, sobel_x, sobel_y, prewitt_x, prewitt_y, scharr_x, scharr_y, sobel and edge_map."
)
OUT_HELP = "The picture to write, or an .npy for the numbers themselves. For a folder, a folder."
SCALE_HELP = "stretch, signed, absolute or clip. By default it follows from the kernel's sum."
# For each value of a response: what its copies take, on the way to a file.
ARRAY_BYTES, PICTURE_BYTES = 4, 10

Writer = Callable[[Any, Path, Path], None]  # takes the pixels, their file, and the file to write


def filter_images(
    image: Annotated[
        str, Argument(metavar="IMAGE", help="An image, a folder of them, or the word sample.")
    ],
    kernel: Annotated[str | None, Argument(metavar="KERNEL", help=KERNEL_HELP)] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help=OUT_HELP)] = None,
    gallery: Annotated[bool, Option("--gallery", help="Draw every named filter.")] = False,
    grey: Annotated[bool, Option("--grey", "--gray", help="Turn the image grey first.")] = False,
    flip: Annotated[bool, Option("--flip", help="Flip the kernel: true convolution.")] = False,
    padding: Annotated[str, Option(metavar="N", help="same, valid, full or a number.")] = "same",
    border: Annotated[str, Option(metavar="HOW", help="reflect, replicate or zeros.")] = "reflect",
    stride: Annotated[int, Option(metavar="N", help="The step between windows.")] = 1,
    dilation: Annotated[int, Option(metavar="N", help="The step between a kernel's taps.")] = 1,
    scale: Annotated[str | None, Option(metavar="HOW", help=SCALE_HELP)] = None,
    overwrite: shared.Overwrite = False,
) -> str:
    """Apply a named or typed kernel to an image, or to every image in a folder."""
    from convlens import filters
    from convlens.data import read_image
    from convlens.data.files import existing_path
    from convlens.figures.saving import checked_path
    from convlens.filters.catalog import PHOTO

    if gallery == (kernel is not None):
        raise ArgumentError(
            "Give either a KERNEL or --gallery.\n"
            '  For example: convlens filter sample "1 0; 0 -1" --out edges.png'
        )
    moves = {"padding": int(padding) if padding.isdecimal() else padding}
    moves |= {"stride": stride, "dilation": dilation}
    is_moved = flip or (padding, stride, dilation) != ("same", 1, 1)
    write: Writer
    if kernel is None:
        _refuse_options(is_moved or border != "reflect" or scale is not None, "--gallery")
        label, write = "gallery", write_gallery
    else:
        label, write = _writer(kernel, flip, is_moved, scale, {"border": border, **moves})

    source = PHOTO if image == "sample" and not Path(image).exists() else existing_path(image)
    place, jobs = places_for(source, out, label)
    guard = Guard("filter", overwrite, sources=[file for file, _ in jobs])
    for _, target in jobs:
        guard.check(checked_path(target) if gallery else checked_path(target, FORMATS, "An image"))
    failures = []
    for file, target in jobs:
        try:
            pixels = read_image(file)
            with guard.writing(target):
                write(filters.to_grey(pixels) if grey else pixels, file, target)
        except (DataError, ShapeError) as error:
            if not source.is_dir():
                raise
            failures.append(str(error) if isinstance(error, DataError) else f"{file}: {error}")
    if not source.is_dir():
        return f"Wrote {place}."
    outcome = f"Wrote {len(jobs) - len(failures):,} of {len(jobs):,} images to {place}."
    if failures:
        raise DataError("\n  ".join([outcome, *failures]))
    return outcome


def _refuse_options(are_given: bool, what: str) -> None:
    if are_given:
        raise ArgumentError(
            f"{what} has fixed windows, so some of these options cannot apply.\n"
            "  Leave them out, or name a single kernel such as sobel_x."
        )


def _writer(
    text: str, flip: bool, is_moved: bool, scale: str | None, options: dict[str, Any]
) -> tuple[str, Writer]:
    """A word for the default file name, and what filters one image."""
    from convlens import filters
    from convlens.filters.arguments import make_slide, require_room
    from convlens.filters.catalog import normal_name
    from convlens.filters.pictures import MAGNITUDES, scale_for

    name = normal_name(text)
    if name in MAGNITUDES:
        _refuse_options(is_moved, name)
        function: Any = MAGNITUDES[name]
        options, scale = {"border": options["border"]}, scale or "absolute"
    elif text.startswith("--"):
        raise ArgumentError(f"There is no option {text}.\n  convlens filter --help lists them.")
    else:
        weights = filters.parse_kernel(text)
        function = filters.convolve if flip else filters.correlate
        options, scale = {"kernel": weights, **options}, scale or scale_for(weights)
        name = name if name in filters.KERNELS else "filtered"

    def write(pixels: Any, file: Path, target: Path) -> None:
        if "kernel" in options:
            moves = {key: value for key, value in options.items() if key != "kernel"}
            slide = make_slide(pixels.shape, options["kernel"].shape, **moves)
            copies = ARRAY_BYTES if target.suffix.lower() == ".npy" else PICTURE_BYTES
            require_room(pixels.shape, slide, 4 + copies / math.prod(slide.stride))
        write_response(function(pixels, **options), scale, target)

    return name, write
