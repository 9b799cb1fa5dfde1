"""Finding the segmentation masks that many data sets keep beside their photos.

A name or a place only makes a file a suspect: `mask` may well be a class. Its pixels decide.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.data.files import File
from convlens.data.imaging import images
from convlens.data.reading import Reading
from convlens.data.roles import words_of
from convlens.data.store import Pixels

MASK_WORD = re.compile(
    r"\w*masks?|seg(s|m|ment|mented|mentations?|maps?)?|gts?|(ground)?truths?|ground"
    r"|labels?|lbls?|ann(o|ot|otations?)?|trimaps?|mattes?|掩膜|掩码|标注"
)
PHOTO_WORD = re.compile(r"images?|imgs?|photos?|pictures?|frames?|raw|rgb|originals?|inputs?")
SAMPLED = 16
PLAIN = 0.95  # see `_plainness`
NEARLY_PLAIN = 0.7  # enough among masks, or where the name says mask and the photos are far from it


class Suspect(NamedTuple):
    file: File
    photo: File | None
    is_named: bool  # its name or its folder's says mask
    is_paired: bool = False  # and it lies right beside its photo, or the folder of photos


class Look(NamedTuple):
    plainness: float
    size: tuple[int, int]


def without_masks(files: list[File], reading: Reading) -> list[File]:
    groups = defaultdict(list)
    for kind, suspect in _suspects(files):
        groups[suspect.file.parts[:-1], kind].append(suspect)
    masks = {file.name for group in groups.values() for file in _masks_among(group)}
    left_out = [file.name for file in files if file.name in masks]
    reading.ignore(left_out, "segmentation masks, not photos")
    return [file for file in files if file.name not in masks]


def _suspects(files: list[File]) -> Iterator[tuple[str, Suspect]]:
    """Each with a word that it shares with the suspects of its kind in its folder."""
    folders = {file.parts[:-1] for file in files}
    of_masks = {folder for folder in folders if any(map(_says_mask, folder))}
    beside_photos = {
        folder[:depth] for folder in folders for depth, it in enumerate(folder) if _says_photos(it)
    }
    keys = [_key(file) for file in files]
    in_folder, anywhere = defaultdict(list), {}
    for file, (key, is_marked) in zip(files, keys, strict=True):
        if not is_marked:
            in_folder[file.parts[:-1], key].append(file)
            if file.parts[:-1] not in of_masks:
                anywhere[key] = file

    for file, (key, is_marked) in zip(files, keys, strict=True):
        folder = file.parts[:-1]
        twins = [twin for twin in in_folder.get((folder, key), ()) if twin.suffix != file.suffix]
        if folder in of_masks and any(
            _says_mask(name) and folder[:depth] in beside_photos
            for depth, name in enumerate(folder)
        ):
            yield "beside photos", Suspect(file, anywhere.get(key), True, True)  # masks/, images/
        elif is_marked and (folder, key) in in_folder:
            yield "marked", Suspect(file, in_folder[folder, key][0], True, True)  # x_mask, x
        elif twins:
            yield file.suffix, Suspect(file, twins[0], False)  # x.png beside x.jpg
        elif (is_marked or folder in of_masks) and key in anywhere:
            yield "elsewhere", Suspect(file, anywhere[key], True)  # cat_masks/x.png and cat/x.jpg


def _says_mask(name: str) -> bool:
    return any(map(MASK_WORD.fullmatch, words_of(name)))


def _says_photos(name: str) -> bool:
    return any(map(PHOTO_WORD.fullmatch, words_of(name))) and not _says_mask(name)


def _key(file: File) -> tuple[tuple[str, ...], bool]:
    """What `img_7.jpg`, `mask_7.png` and `7_mask_2.png` share, and whether the name says mask."""
    stem = file.parts[-1].rpartition(".")[0]
    tokens = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).lower())
    marks = [place for place, token in enumerate(tokens) if MASK_WORD.fullmatch(token)]
    if marks and any(map(str.isdecimal, tokens[: marks[-1]])):
        tokens = tokens[: marks[-1]]
    kept = [it for it in tokens if not (MASK_WORD.fullmatch(it) or PHOTO_WORD.fullmatch(it))]
    return tuple(kept), bool(marks)


def _masks_among(group: list[Suspect]) -> list[File]:
    """A sample speaks for a group, unless the sample is mixed."""
    sample = group[:: max(1, len(group) // SAMPLED)]
    looks = [_look_at(suspect.file) for suspect in sample]
    typical = np.median([look.plainness for look in looks])
    if typical < NEARLY_PLAIN:
        return []
    if not (typical >= PLAIN and group[0].is_paired):
        photos = [_look_at(suspect.photo).plainness for suspect in sample if suspect.photo]
        of_photos = np.median(photos or 1)
        is_far_plainer = group[0].is_named and typical - of_photos > 0.5
        if not (is_far_plainer or typical >= PLAIN > of_photos):
            return []

    def is_mask(suspect: Suspect, look: Look) -> bool:
        is_alike = suspect.is_named or (suspect.photo and _size_of(suspect.photo) == look.size)
        return look.plainness >= NEARLY_PLAIN and bool(is_alike)

    if all(map(is_mask, sample, looks)):
        return [suspect.file for suspect in group]
    return [suspect.file for suspect in group if is_mask(suspect, _look_at(suspect.file))]


def _size_of(file: File) -> tuple[int, int]:
    try:
        with images.opened(file) as image:
            return images.upright_size(image)
    except images.BadImageError:
        return 0, 0


def _look_at(file: File) -> Look:
    try:
        with images.opened(file) as image:
            pixels = np.atleast_3d(np.asarray(images.to_picture(image, file.name, None).image))
    except images.BadImageError:  # it is reported when the images are read
        return Look(0, (0, 0))
    return Look(_plainness(pixels), (pixels.shape[0], pixels.shape[1]))


def _plainness(pixels: Pixels) -> float:
    """The share of pixels that are nearly black or white, of few colours, or like the next one."""
    extreme = ((pixels < 16) | (pixels > 239)).all(axis=2).mean()
    if extreme >= PLAIN:
        return float(extreme)
    colours = pixels @ 256 ** np.arange(pixels.shape[2])
    commonest = np.sort(np.unique(colours, return_counts=True)[1])[-8:].sum()
    inner = colours[1:, 1:]
    flat = ((inner == colours[1:, :-1]) & (inner == colours[:-1, 1:])).sum()
    return float(max(extreme, commonest / colours.size, flat / colours.size))
