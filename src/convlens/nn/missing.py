"""The error for a name that a lesson asks for and convlens does not have."""

import sys

from convlens.errors import UnsupportedError


class MissingNameError(UnsupportedError, AttributeError):
    """Also an AttributeError, so that `hasattr` and imports work as usual."""


def lacks(module: str, name: str) -> MissingNameError:
    import difflib

    offered = {known.lower(): known for known in sys.modules[module].__all__}
    nearest = [offered[key] for key in difflib.get_close_matches(name.lower(), offered)]
    advice = f"The nearest names are {', '.join(nearest)}" if nearest else "See docs/differences.md"
    place = module.removeprefix("convlens.")
    return MissingNameError(f"convlens lacks {place}.{name}.\n  {advice}.")
