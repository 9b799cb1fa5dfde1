"""The column of a table, such as `patient_id`, whose images stay on one side of a split."""

import re
from collections.abc import Sequence

from convlens.data.reading import RawSplit, Reading, counted
from convlens.data.roles import role_of, words_of
from convlens.errors import DataError

NO_COLUMN = "none"
# The larger unit comes first, and wins: a patient has several lesions.
UNITS = (
    *("patient", "participant", "subject", "person", "individual", "writer", "animal", "case"),
    *("group", "study", "specimen", "slide", "lesion", "video", "sequence", "scene", "session"),
)
UNIT = re.compile(f"({'|'.join(UNITS)})s?(ids?|uid|no|nr|num|number|name|code)?")
# Without `id`, the others are as likely to be labels or traits.
PLAIN_UNITS = {"patient", "participant", "subject", "writer", "group", "specimen", "lesion"}
NEVER_LABELS = {"patient", "participant"}
MISSING = {"", "na", "n/a", "nan", "none", "null", "unknown", "?", "-", "-1"}


def _unit_of(heading: str) -> str | None:
    found = UNIT.fullmatch("".join(word for word in words_of(heading) if role_of(word) == "all"))
    is_numbered = any(map(str.isdigit, heading))
    return found[1] if found and not is_numbered and (found[2] or found[1] in PLAIN_UNITS) else None


def candidates(header: Sequence[str] | None, width: int, reading: Reading) -> dict[str, int]:
    """The column that the user named, or else those whose heading is obvious, by their names."""
    choice = None if reading.group_column is None else str(reading.group_column)
    if reading.split_version == 1 or (choice and choice.casefold() == NO_COLUMN):
        return {}
    headings = list(enumerate(header or []))
    if choice is None:
        return {name: column for column, name in headings if _unit_of(name)}
    if choice.isdecimal():
        return {choice: int(choice) - 1} if 1 <= int(choice) <= width else {}
    named = [column for column, name in headings if name.casefold() == choice.casefold()]
    return {choice: named[0]} if named else {}


def never_labels(header: Sequence[str] | None, width: int, reading: Reading) -> list[int]:
    """The candidates that are passed over when a table's label is sought among several columns."""
    found = candidates(header, width, reading).items()
    is_chosen = reading.group_column is not None
    return [column for name, column in found if is_chosen or _unit_of(name) in NEVER_LABELS]


def group_names(subsets: Sequence[RawSplit], reading: Reading) -> tuple[str, list[str]] | None:
    """The column to group by, and its value for each image: empty where it has none."""
    headings = list(dict.fromkeys(name for subset in subsets for name in subset.columns or ()))
    choice = reading.group_column
    if choice is not None and not headings and str(choice).casefold() != NO_COLUMN:
        problem = f"No table of the data has a column {str(choice)!r} to group the images by."
        if not reading.is_for_model:
            raise DataError(
                f"{problem}\n  --group-column takes a heading or a number counted from 1. "
                "Beside class folders, put a CSV of the file names and that column."
            )
        reading.notice(problem)
    if choice is None:
        headings.sort(key=lambda name: UNITS.index(_unit_of(name) or ""))
    for heading in headings:
        values = [
            "" if cell.casefold() in MISSING else cell
            for subset in subsets
            for cell in (subset.columns or {}).get(heading, [""] * len(subset.split))
        ]
        if choice is not None or _is_useful(heading, values, subsets, reading):
            _announce(heading, values, reading)
            return heading, values
    return None


def _is_useful(
    heading: str, values: list[str], subsets: Sequence[RawSplit], reading: Reading
) -> bool:
    filled = list(filter(None, values))
    if len(set(filled)) == len(filled):
        return False
    classes = [subset.classes[label] for subset in subsets for label in subset.split.labels]
    # Where the task is to tell people apart, each class is one person.
    if len({*zip(classes, values, strict=True)}) < 2 * len(set(classes)):
        reading.notice(
            f"The images are not grouped by {heading}, since it has too few values in each class "
            f"to test on new ones. --group-column {heading} insists."
        )
        return False
    return True


def _announce(heading: str, values: list[str], reading: Reading) -> None:
    message = (
        f"The images are grouped by the column {heading}, which has "
        f"{counted(len(set(values) - {''}), 'value')}."
    )
    if missing := values.count(""):
        message += f" It has none for {counted(missing, 'image')}."
    if reading.group_column is None:
        message += " --group-column names another, or none."
    reading.notice(message)
