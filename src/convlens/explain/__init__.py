"""Looks inside a network."""

import importlib
from typing import TYPE_CHECKING, Any

from convlens.explain.summarizing import summary
from convlens.explain.table import Summary

__all__ = ["HeatMap", "Steps", "Summary", "grad_cam", "saliency", "steps", "summary"]

# Imported when first used.
_MODULE_OF = {
    "HeatMap": "heat",
    "Steps": "stepping",
    "grad_cam": "attribution",
    "saliency": "attribution",
    "steps": "stepping",
}

if TYPE_CHECKING:
    from convlens.explain.attribution import grad_cam, saliency
    from convlens.explain.heat import HeatMap
    from convlens.explain.stepping import Steps, steps
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
