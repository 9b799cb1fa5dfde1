"""What a package with PyTorch's names exports, and the error for a name that it lacks.

Such a package star-imports its modules, so a new name is listed once: in its module's `__all__`.
Use these functions under `if not TYPE_CHECKING`, so that type checkers still catch a wrong name.
"""

import sys
from collections.abc import Callable
from types import ModuleType
from typing import NoReturn

from convlens.errors import UnsupportedError


class MissingNameError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` and imports work as usual."""


def public_names(package: str, *others: str) -> list[str]:
    """The package's `__all__`: its public names that are not modules, and `others`."""
    values = vars(sys.modules[package])
    names = [name for name, value in values.items() if not isinstance(value, ModuleType)]
    return sorted({name for name in names if name[0] != "_"}.union(others) - {"TYPE_CHECKING"})


def suggest_nearest(module: str) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`, whose error lists the most similar names in its `__all__`."""

    def refuse(name: str) -> NoReturn:
        import difflib

        offered = {known.lower(): known for known in sys.modules[module].__all__}
        near = [offered[key] for key in difflib.get_close_matches(name.lower(), offered)]
        advice = f"The nearest names are {', '.join(near)}" if near else "See docs/differences.md"
        place = module.removeprefix("convlens.")
        raise MissingNameError(f"convlens lacks {place}.{name}.\n  {advice}.")

    return refuse
