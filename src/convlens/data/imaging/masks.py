"""Finding the segmentation masks that many data sets keep beside their photos.

A name or a place only makes a file a candidate: `mask` may well be a class. Its pixels decide.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from convlens.data.files import File
from convlens.data.imaging import images
from convlens.data.reading import Reading
from convlens.data.roles import spaced, words_of

MASK_WORD = re.compile(
    r"\w*masks?|seg(s|m|ment|mented|mentations?|maps?)?|gts?|(ground)?truths?|ground"
    r"|labels?|lbls?|ann(o|ot|otations?)?|trimaps?|mattes?|掩膜|掩码|标注"
)
PHOTO_WORD = re.compile(r"images?|imgs?|photos?|pictures?|frames?|raw|rgb|originals?|inputs?")
SAMPLED = 16
FLAT = 0.95  # see `_flatness`
NEARLY_FLAT = 0.7  # enough among masks, or if it is named a mask and its photo is far less flat


class Candidate(NamedTuple):
    file: File
    photo: File | None
    is_named: bool  # its name or its folder's says mask
    is_paired: bool = False  # and it lies right beside its photo, or the folder of photos


def without_masks(files: list[File], reading: Reading) -> list[File]:
    groups = defaultdict(list)
    for kind, candidate in _candidates(files):
        groups[candidate.file.parts[:-1], kind].append(candidate)
    masks = {file.name for group in groups.values() for file in _masks_among(group)}
    left_out = [file.name for file in files if file.name in masks]
    reading.ignore(left_out, "segmentation masks, not photos")
    return [file for file in files if file.name not in masks]


def _candidates(files: list[File]) -> Iterator[tuple[str, Candidate]]:
    """Each with a word that it shares with the candidates of its kind in its folder."""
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
            yield "beside photos", Candidate(file, anywhere.get(key), True, True)  # masks/, images/
        elif is_marked and (folder, key) in in_folder:
            yield "marked", Candidate(file, in_folder[folder, key][0], True, True)  # x_mask, x
        elif twins:
            yield file.suffix, Candidate(file, twins[0], False)  # x.png beside x.jpg
        elif (is_marked or folder in of_masks) and key in anywhere:
            yield "elsewhere", Candidate(file, anywhere[key], True)  # cat_masks/x.png and cat/x.jpg


def _says_mask(name: str) -> bool:
    return any(map(MASK_WORD.fullmatch, words_of(name)))


def _says_photos(name: str) -> bool:
    return any(map(PHOTO_WORD.fullmatch, words_of(name))) and not _says_mask(name)


def _key(file: File) -> tuple[tuple[str, ...], bool]:
    """What `img_7.jpg`, `mask_7.png` and `7_mask_2.png` share, and whether the name says mask."""
    stem = file.parts[-1].rpartition(".")[0]
    tokens = re.findall(r"\d+|[^\W\d_]+", spaced(stem))
    marks = [place for place, token in enumerate(tokens) if MASK_WORD.fullmatch(token)]
    if marks and any(map(str.isdecimal, tokens[: marks[-1]])):
        tokens = tokens[: marks[-1]]
    kept = [it for it in tokens if not (MASK_WORD.fullmatch(it) or PHOTO_WORD.fullmatch(it))]
    return tuple(kept), bool(marks)


def _masks_among(group: list[Candidate]) -> list[File]:
    """A sample decides for the whole group, unless the sample is mixed."""
    sample = group[:: max(1, len(group) // SAMPLED)]
    scores = [_flatness(candidate.file) for candidate in sample]
    typical = np.median(scores)
    if typical < NEARLY_FLAT:
        return []
    if not (typical >= FLAT and group[0].is_paired):
        of_photos = np.median([_flatness(it.photo) for it in sample if it.photo] or 1)
        is_far_flatter = group[0].is_named and typical - of_photos > 0.5
        if not (is_far_flatter or typical >= FLAT > of_photos):
            return []
    if all(map(_is_mask, sample, scores)):
        return [candidate.file for candidate in group]
    return [candidate.file for candidate in group if _is_mask(candidate, _flatness(candidate.file))]


def _is_mask(candidate: Candidate, flatness: float) -> bool:
    file, photo, is_named, _ = candidate
    return flatness >= NEARLY_FLAT and (
        is_named or (photo is not None and images.upright_size(photo) == images.upright_size(file))
    )


def _flatness(file: File) -> float:
    """The share of pixels that are nearly black or white, of few colours, or like the next one."""
    try:
        with images.opened(file) as image:
            pixels = np.atleast_3d(np.asarray(images.to_picture(image, file.name, None).image))
    except images.BadImageError:  # it is reported when the images are read
        return 0
    extreme = ((pixels < 16) | (pixels > 239)).all(axis=2).mean()
    if extreme >= FLAT:
        return float(extreme)
    colours = pixels @ 256 ** np.arange(pixels.shape[2])
    commonest = np.sort(np.unique(colours, return_counts=True)[1])[-8:].sum()
    inner = colours[1:, 1:]
    flat = ((inner == colours[1:, :-1]) & (inner == colours[:-1, 1:])).sum()
    return float(max(extreme, commonest / colours.size, flat / colours.size))
