"""`convlens filter`."""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from convlens.errors import ArgumentError, DataError, ShapeError

# A typed kernel may start with a minus sign, and is then still no option.
SETTINGS = {"ignore_unknown_options": True}
KERNEL_HELP = (
    'Numbers such as "1 0; 0 -1", or one of identity, edge, sharpen, emboss, box, gaussian, '
    "laplacian, sobel_x, sobel_y, prewitt_x, prewitt_y, scharr_x, scharr_y, sobel and edge_map."
)
OUT_HELP = "The picture to write, or an .npy for the numbers themselves. For a folder, a folder."
SCALE_HELP = "stretch, signed, absolute or clip. By default it follows from the kernel's sum."
FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".npy")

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
) -> str:
    """Apply a named or typed kernel to an image, or to every image in a folder."""
    from convlens import filters
    from convlens.data import read_image
    from convlens.data.files import existing_path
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
        label, write = "gallery", _write_gallery
    else:
        label, write = _writer(kernel, flip, is_moved, scale, {"border": border, **moves})

    source = PHOTO if image == "sample" and not Path(image).exists() else existing_path(image)
    place, jobs = _places(source, out, label)
    failures = []
    for file, target in jobs:
        try:
            pixels = read_image(file)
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
        _save(function(pixels, **options), scale, target)

    return name, write


def _save(response: Any, scale: str, target: Path) -> None:
    import numpy as np
    from PIL import Image

    from convlens.filters import to_uint8

    suffix = target.suffix.lower()
    if suffix not in FORMATS:
        raise ArgumentError(
            f"An image cannot be saved as {target}.\n"
            f"  End the name with one of {', '.join(FORMATS)}."
        )
    # Encoded in memory first, so a failure cannot leave half a picture over an older one.
    encoded = io.BytesIO()
    if suffix == ".npy":
        np.save(encoded, response)
    else:
        picture = Image.fromarray(to_uint8(response, scale))
        try:
            picture.save(encoded, Image.registered_extensions()[suffix])
        except (OSError, ValueError) as error:
            raise ArgumentError(f"{target} cannot be written: {error}.\n  Try a .png.") from error
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(encoded.getvalue())


def _write_gallery(pixels: Any, file: Path, target: Path) -> None:
    from convlens import figures, filters

    for notice in figures.save(filters.gallery(pixels, file.name), target):
        print(notice, file=sys.stderr)


def _places(source: Path, out: Path | None, label: str) -> tuple[Path, list[tuple[Path, Path]]]:
    """Where the results go, and each input with its output. No output is an input."""
    if source.is_dir():
        place = (out or Path(f"{source.resolve().name}-{label}")).expanduser()
        jobs = _folder_jobs(source, place)
    else:
        name = f"{source.stem}-{label}.png"
        place = (out or Path(name)).expanduser()
        place = place / name if out and place.is_dir() else place
        jobs = [(source, place)]
    if out is None and place.exists():
        raise ArgumentError(f"{place} already exists.\n  Name it with --out to replace it.")
    inputs = {_identity(file) for file, _ in jobs if file.exists()}
    for _, target in jobs:
        if target.exists() and _identity(target) in inputs:
            raise ArgumentError(
                f"{target} is an input, and would be lost.\n  Choose another --out."
            )
    return place, jobs


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to one file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _folder_jobs(folder: Path, out: Path) -> list[tuple[Path, Path]]:
    from convlens.data.files import list_folder
    from convlens.data.reading import Reading

    if out.is_file() or (out.suffix.lower() in FORMATS and not out.is_dir()):
        raise ArgumentError(f"{folder} is a folder, so --out must name a folder, not {out}.")
    files = [file for file in list_folder(folder, Reading()) if file.is_image]
    if not files:
        raise DataError(f"There are no images in {folder}.")
    targets = [out.joinpath(*file.parts) for file in files]
    names = [target.with_suffix(".png") for target in targets]
    if len({str(name).casefold() for name in names}) < len(names):
        # Two files such as a.jpg and a.png would share a name, so all keep their endings.
        names = [Path(f"{target}.png") for target in targets]
    return [(file.path or Path(file.name), name) for file, name in zip(files, names, strict=True)]
