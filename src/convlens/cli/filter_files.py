"""Where `convlens filter` puts its results, and how it writes them."""

import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

from convlens import files
from convlens.errors import ArgumentError, DataError

if TYPE_CHECKING:
    from convlens.data.files import File

FORMATS = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".bmp", ".npy")


def write_response(response: Any, scale: str, target: Path) -> None:
    import numpy as np
    from PIL import Image

    from convlens.filters import to_uint8

    suffix = target.suffix.lower()
    encoded = io.BytesIO()
    if suffix == ".npy":
        np.save(encoded, response)
    else:
        picture = Image.fromarray(to_uint8(response, scale))
        try:
            picture.save(encoded, Image.registered_extensions()[suffix])
        except (OSError, ValueError) as error:
            raise ArgumentError(f"{target} cannot be written: {error}.\n  Try a .png.") from error
    files.write(target, encoded.getvalue())


def write_gallery(pixels: Any, file: Path, target: Path) -> None:
    from convlens import figures, filters
    from convlens.runs.progress import Progress

    Progress().say(*figures.save(filters.gallery(pixels, file.name), target))


def places_for(source: Path, out: Path | None, label: str) -> tuple[Path, list[tuple[Path, Path]]]:
    """Where the results go, and each input with its output."""
    if source.is_dir():
        place = (out or Path(f"{source.resolve().name}-{label}")).expanduser()
        jobs = _folder_jobs(source, place)
    else:
        name = f"{source.stem}-{label}.png"
        place = (out or Path(name)).expanduser()
        place = place / name if out and place.is_dir() else place
        jobs = [(source, place)]
    return place, jobs


def _folder_jobs(folder: Path, out: Path) -> list[tuple[Path, Path]]:
    from convlens.data.files import list_folder
    from convlens.data.reading import Reading

    if out.is_file() or (out.suffix.lower() in FORMATS and not out.is_dir()):
        raise ArgumentError(f"{folder} is a folder, so --out must name a folder, not {out}.")
    images = [file for file in list_folder(folder, Reading()) if file.is_image]
    images = _without_results(images, out)
    if not images:
        raise DataError(f"There are no images in {folder}.")
    targets = [out.joinpath(*file.parts) for file in images]
    names = [target.with_suffix(".png") for target in targets]
    if len({str(name).casefold() for name in names}) < len(names):
        # Two files such as a.jpg and a.png would share a name, so all keep their endings.
        names = [Path(f"{target}.png") for target in targets]
    return [(_path_of(file), name) for file, name in zip(images, names, strict=True)]


def _without_results(images: list["File"], out: Path) -> list["File"]:
    """Where `out` lies in the folder, an earlier result of one of its images is not an input."""
    results = set()
    for file in images:
        target = out.joinpath(*file.parts)
        found = {files.identity(target.with_suffix(".png")), files.identity(Path(f"{target}.png"))}
        results |= found - {None, files.identity(_path_of(file))}

    def is_result(path: Path) -> bool:
        return files.identity(path) in results and files.writer_of(path) == "filter"

    return [file for file in images if not is_result(_path_of(file))]


def _path_of(file: "File") -> Path:
    return file.path or Path(file.name)
