"""Telling training, validation and test splits by their names."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

from convlens.data.reading import Reading, some_of
from convlens.errors import DataError

Role = Literal["train", "val", "test", "all"]
Found = TypeVar("Found")

ROLE_WORDS: dict[Role, str] = {
    "train": "train(ing)?(set|data)?|训练集?",
    "val": "val(id|idate|idation)?(set|data)?|验证集?",
    "test": "test(ing|s)?(set|data)?|t10k|测试集?",
}


def words_of(name: str) -> list[str]:
    """`mnist_train.csv` and `MnistTrain.csv` both give mnist, train, csv."""
    return re.findall(r"t10k|[^\W\d_]+", spaced(name))


def spaced(name: str) -> str:
    """In lower case, with camelCase taken apart."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()


def role_of(name: str) -> Role:
    """The split that a name stands for, or "all" if it names none or several."""
    words = words_of(name)
    roles = [
        role
        for role, pattern in ROLE_WORDS.items()
        if any(re.fullmatch(pattern, word) for word in words)
    ]
    return roles[0] if len(roles) == 1 else "all"


def role_of_path(parts: Sequence[str]) -> Role:
    """By the file's name or else its nearest folder's, as for `train/metadata.csv`."""
    return next((role for role in map(role_of, reversed(parts)) if role != "all"), "all")


def pick_splits(found: Iterable[tuple[Role, str, Found]], reading: Reading) -> dict[Role, Found]:
    """Choose what to read among (role, name, thing).

    Gives those of "train", "val" and "test" that `reading` wants, or only "all". A validation split
    serves as the test split if there is no other.
    """
    found = list(found)
    if len(found) == 1:
        return {"all": found[0][2]}
    splits = {role: (name, thing) for role, name, thing in found if role != "all"}
    others = [name for role, name, _ in found if role == "all"]
    is_usable = "train" in splits or reading.is_for_model
    if len(splits) < 2 or len(splits) + len(others) < len(found) or not is_usable:
        raise DataError(
            f"These are not one training split and one test split: "
            f"{some_of([name for _, name, _ in found], 8)}.\n  Name the one to read."
        )
    reading.ignore(others, "neither the training split nor the test split")
    if "test" not in splits:
        splits["test"] = splits.pop("val")
    return {
        role: splits[role][1] for role in ROLE_WORDS if role in splits and role in reading.roles
    }
