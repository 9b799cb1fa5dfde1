"""Looks inside a network."""

import importlib
from typing import TYPE_CHECKING, Any

from convlens.explain.summarizing import summary
from convlens.explain.table import Summary

__all__ = [
    "HeatMap",
    "Steps",
    "Summary",
    "diagram",
    "feature_maps",
    "grad_cam",
    "heat_map",
    "integrated_gradients",
    "kernels",
    "maximize",
    "occlusion",
    "overview",
    "receptive_field",
    "saliency",
    "steps",
    "summary",
    "top_patches",
]

# Imported when first used.
_MODULE_OF = {
    "HeatMap": "heat",
    "Steps": "stepping",
    "diagram": "diagrams",
    "feature_maps": "features",
    "grad_cam": "attribution",
    "heat_map": "attribution",
    "integrated_gradients": "attribution",
    "kernels": "weights",
    "maximize": "ascent",
    "occlusion": "occluding",
    "overview": "overviews",
    "receptive_field": "units",
    "saliency": "attribution",
    "steps": "stepping",
    "top_patches": "patches",
}

if TYPE_CHECKING:
    from convlens.explain.ascent import maximize
    from convlens.explain.attribution import grad_cam, heat_map, integrated_gradients, saliency
    from convlens.explain.diagrams import diagram
    from convlens.explain.features import feature_maps
    from convlens.explain.heat import HeatMap
    from convlens.explain.occluding import occlusion
    from convlens.explain.overviews import overview
    from convlens.explain.patches import top_patches
    from convlens.explain.stepping import Steps, steps
    from convlens.explain.units import receptive_field
    from convlens.explain.weights import kernels
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
