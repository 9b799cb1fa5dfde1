"""Looks inside a network."""

import importlib
from typing import TYPE_CHECKING, Any

from convlens.explain.summaries.summarizing import summary
from convlens.explain.summaries.table import Summary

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
    "HeatMap": "attribution.heat_maps",
    "Steps": "stepping",
    "diagram": "summaries.diagrams",
    "feature_maps": "features.maps",
    "grad_cam": "attribution.methods",
    "heat_map": "attribution.methods",
    "integrated_gradients": "attribution.methods",
    "kernels": "features.weights",
    "maximize": "features.maximization",
    "occlusion": "attribution.occlusion",
    "overview": "attribution.overviews",
    "receptive_field": "receptive_fields.units",
    "saliency": "attribution.methods",
    "steps": "stepping",
    "top_patches": "features.patches",
}

if TYPE_CHECKING:
    from convlens.explain.attribution.heat_maps import HeatMap
    from convlens.explain.attribution.methods import (
        grad_cam,
        heat_map,
        integrated_gradients,
        saliency,
    )
    from convlens.explain.attribution.occlusion import occlusion
    from convlens.explain.attribution.overviews import overview
    from convlens.explain.features.maps import feature_maps
    from convlens.explain.features.maximization import maximize
    from convlens.explain.features.patches import top_patches
    from convlens.explain.features.weights import kernels
    from convlens.explain.receptive_fields.units import receptive_field
    from convlens.explain.stepping import Steps, steps
    from convlens.explain.summaries.diagrams import diagram
else:

    def __getattr__(name: str) -> Any:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
