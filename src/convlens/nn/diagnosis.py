"""Works out which layer of a model a mistake is about. It costs nothing in a normal step."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from convlens.autograd import Tensor
from convlens.errors import ConvlensError
from convlens.graph.operation import Shape
from convlens.graph.ops.layout import Reshape

if TYPE_CHECKING:
    from convlens.nn.module import Module


def name_layer(error: BaseException, calls: Sequence[Module]) -> None:
    """Turns "Linear expects" into "Linear (fc) expects", with the innermost call's path."""
    if not isinstance(error, ConvlensError) or hasattr(error, "layer") or len(calls) < 2:
        return
    layer = calls[-1]
    paths = (path for path, module in calls[0].named_modules() if module is layer)
    path = next(paths, "")
    vars(error)["layer"] = path
    kind, _, rest = str(error).partition(" ")
    if not path:
        return
    # An operation serves both ranks, so it may call a Conv2d just "Conv".
    if any(base.__name__ in (kind, f"{kind}1d", f"{kind}2d") for base in type(layer).__mro__):
        error.args = (f"{type(layer).__name__} ({path}) {rest}",)
    else:
        error.args = (f"{error}\n  This happened in {type(layer).__name__} ({path}).",)


def shape_before_flattening(x: Tensor) -> Shape | None:
    """The shape of the tensor that `x` is a reshape of, if it is one."""
    if x._recording is not None:
        operation, sources, _, _ = x._recording.nodes[x._node]
        if isinstance(operation, Reshape) and sources[0] >= 0:
            return x._recording.nodes[sources[0]][2]
    elif x._view is not None and isinstance(x._view.operation, Reshape):
        return x._view.parent._shape
    return None


def warn_if_unregistered(layer: Module, calls: Sequence[Module]) -> None:
    """Warns, once, of weights that the model uses but that no optimiser will be given."""
    caller = calls[-1]
    caller._require_init()
    for child in caller.children():  # all at once, or a deep net would take quadratic time
        for module in child.modules():
            module._registration_checked = True
    if layer._registration_checked:
        return
    layer._registration_checked = True
    trained = {id(parameter) for parameter in layer.parameters() if parameter.requires_grad}
    if trained and trained - {id(known) for module in calls for known in module.parameters()}:
        owner = type(caller).__name__
        warnings.warn(
            f"{owner} uses a {type(layer).__name__} in forward that it has not registered, so "
            "that layer will never learn, nor be saved.\n"
            "  Make it in __init__ and assign it to self. For a list or a dictionary of layers, "
            "use nn.ModuleList or nn.ModuleDict.",
            stacklevel=3,
        )
