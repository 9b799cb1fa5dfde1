"""The one rule for the files that commands write.

A command replaces only what a command wrote, unless `--overwrite` is passed, and never an input.
"""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from convlens import files
from convlens.cli import inputs
from convlens.errors import ArgumentError


class Guard:
    """Holds one command to the rule. `sources` are images, or whatever DATA can be."""

    def __init__(
        self,
        command: str,
        overwrite: bool,
        *,
        model: Iterable[str | Path | None] = (),
        sources: Iterable[str | Path | None] = (),
        encoding: str | None = None,
    ) -> None:
        self.command, self.overwrite, self.encoding = command, overwrite, encoding
        self.model = [str(part) for part in model if part]
        self.sources = [Path(source).expanduser() for source in sources if source]

    def check(self, path: Path | None) -> None:
        """Call it for every output before the work starts."""
        from convlens.runs.folder import run_files

        if path is None:
            return
        self.require_no_input(path)
        for folder in self._folders:
            if inputs.is_among_images(path, folder):
                raise ArgumentError(
                    f"{path} would lie among the images of {folder}.\n  Choose another folder."
                )
        files.require_writable(path)
        if not self.overwrite and files.is_users(path):
            cause = "convlens has no record of writing it as it is now"
            if files.real(path) in run_files(files.real(path).parent):
                cause = "is part of a run"
            raise ArgumentError(
                f"{path} already exists, and {cause}.\n"
                "  Choose another name, or pass --overwrite to replace it."
            )

    def require_no_input(self, path: Path) -> None:
        if self._is_input(path):
            raise ArgumentError(f"{path} is an input, and would be lost.\n  Choose another name.")

    @contextmanager
    def writing(self, path: Path) -> Iterator[None]:
        """Goes around the write itself. A file may have appeared while the work went on."""
        self.check(path)
        yield
        # A filtered image can equal a user's own of that name, byte for byte.
        files.record(path, self.command, may_move=self.command != "filter")

    def _is_input(self, path: Path) -> bool:
        identity = files.identity(path)
        if identity is None:
            return False
        if identity in self._named:
            return True
        # This command's earlier result may lie in the data's folder, and is no part of the data.
        return files.writer_of(path) != self.command and identity in self._within

    @cached_property
    def _folders(self) -> list[Path]:
        return [source for source in self.sources if source.is_dir()]

    @cached_property
    def _named(self) -> set[tuple[int, int] | None]:
        parts = [file for part in self.model for file in inputs.model_files(part)]
        return set(map(files.identity, [*parts, *self.sources]))

    @cached_property
    def _within(self) -> set[tuple[int, int] | None]:
        found = (inputs.data_files(source, self.encoding) for source in self.sources)
        return {files.identity(file) for some in found for file in some}


def unused_png(stem: str, first: str | None = None) -> Path:
    """The first of stem.png, stem-2.png and so on that does not exist."""
    names = itertools.chain([first or stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return next(path for name in names if not (path := Path(f"{name}.png")).exists())
