"""Where `convlens filter` puts its results, and how it writes them."""

import io
import sys
from pathlib import Path
from typing import Any

from convlens.errors import ArgumentError, DataError

FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".npy")


def write_response(response: Any, scale: str, target: Path) -> None:
    import numpy as np
    from PIL import Image

    from convlens.figures.saving import checked_path, write_file
    from convlens.filters import to_uint8

    suffix = checked_path(target, FORMATS, "An image").suffix.lower()
    encoded = io.BytesIO()
    if suffix == ".npy":
        np.save(encoded, response)
    else:
        picture = Image.fromarray(to_uint8(response, scale))
        try:
            picture.save(encoded, Image.registered_extensions()[suffix])
        except (OSError, ValueError) as error:
            raise ArgumentError(f"{target} cannot be written: {error}.\n  Try a .png.") from error
    write_file(target, encoded.getvalue())


def write_gallery(pixels: Any, file: Path, target: Path) -> None:
    from convlens import figures, filters

    for notice in figures.save(filters.gallery(pixels, file.name), target):
        print(notice, file=sys.stderr)


def places_for(source: Path, out: Path | None, label: str) -> tuple[Path, list[tuple[Path, Path]]]:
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
