"""Results go to standard output. Notices and errors go to standard error."""

import codecs
import functools
import io
import json
import sys
from collections.abc import Callable, Collection
from contextlib import redirect_stdout
from typing import Any

import typer

from convlens.cli.advice import without_options
from convlens.errors import ConvlensError

_PLAIN_SIGNS = str.maketrans(
    {"×": "x", "−": "-", "÷": "/", "·": "*", "±": "+-", "→": "->", "…": "...", "∞": "inf"}
)


def suit_any_encoding() -> None:
    """A sign that the console lacks gets a plain spelling, and any other letter an escape."""

    def respell(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        plain = error.object[error.start : error.end].translate(_PLAIN_SIGNS)
        return plain.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("convlens", respell)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="convlens")


def reporting(
    command: Callable[..., str], lacking: Callable[[], Collection[str]]
) -> Callable[..., None]:
    """Prints the text that a command returns, or a user's mistake as a sentence.

    `lacking` gives the options that only other commands have.
    """

    @functools.wraps(command)
    def run(**options: Any) -> None:
        try:
            # Whatever a user's model prints must not end up among the results.
            with redirect_stdout(sys.stderr):
                result = command(**options)
            if result:
                print(result, flush=True)
        except BrokenPipeError:
            raise  # as in `| head`, which Typer ends quietly
        except Exception as error:
            message = _explain(error)
            if message is None:
                raise

            from convlens.runs.progress import Progress

            Progress().say(f"Error: {without_options(message, lacking())}")
            raise typer.Exit(1) from None

    return run


def _explain(error: Exception) -> str | None:
    """None for a fault in convlens itself, whose traceback is worth having."""
    from convlens.models.user_file import place_in_users_file

    place = place_in_users_file(error)
    if isinstance(error, ConvlensError):
        return f"{error}\n  (at {place})" if place else str(error)
    if place:
        return f"{place}: {type(error).__name__}: {error}"
    if isinstance(error, MemoryError):
        return (
            "There is not enough memory.\n  Use smaller images, or a smaller --size, or a smaller "
            "--input, or a smaller --batch-size."
        )
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}." if error.filename else str(error)
    return None


def as_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)
