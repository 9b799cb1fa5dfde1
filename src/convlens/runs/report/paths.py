"""People pass a page on, so it leaves out the folders above their files."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from convlens.data.loading import SAMPLE
from convlens.data.store import cache_folder


class PathShortener:
    """In any text, it cuts what lies above these paths, and the user's usual folders."""

    def __init__(self, paths: Iterable[str | Path | None]) -> None:
        given = [Path(os.path.expanduser(path)) for path in paths if path]  # noqa: PTH111
        folders = {Path.cwd(), Path.home(), cache_folder(), SAMPLE.parent}
        folders |= {place.parent for path in given for place in (path.absolute(), path.resolve())}
        # A table can name images that lie beside its own folder.
        folders |= {above for folder in folders for above in folder.parents}
        starts = [f"{folder}{os.sep}" for folder in folders if folder.name]
        longest_first = "|".join(map(re.escape, sorted(starts, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w.~/-])(?:{longest_first})")

    def __call__(self, text: str) -> str:
        return self._pattern.sub("", text)
