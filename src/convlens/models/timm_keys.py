"""timm's names for the weights of the classic nets, turned into torchvision's."""

import re
from collections.abc import Mapping

from convlens.graph.operation import Array

_VGG = {
    "pre_logits.fc1": "classifier.0",
    "pre_logits.fc2": "classifier.3",
    "head.fc": "classifier.6",
}
_EFFICIENTNET = {
    "conv_stem": "features.0.0",
    "bn1": "features.0.1",
    "conv_head": "features.8.0",
    "bn2": "features.8.1",
    "classifier": "classifier.1",
}
# The first stage has no convolution that widens, so its parts are numbered one lower.
_FIRST_MBCONV = {
    **{"conv_dw": "0.0", "bn1": "0.1", "se.conv_reduce": "1.fc1", "se.conv_expand": "1.fc2"},
    **{"conv_pw": "2.0", "bn2": "2.1"},
}
_MBCONV = {
    **{"conv_pw": "0.0", "bn1": "0.1", "conv_dw": "1.0", "bn2": "1.1"},
    **{"se.conv_reduce": "2.fc1", "se.conv_expand": "2.fc2", "conv_pwl": "3.0", "bn3": "3.1"},
}
_CONVNEXT = {
    "stem.0": "features.0.0",
    "stem.1": "features.0.1",
    "head.norm": "classifier.0",
    "head.fc": "classifier.2",
}
_CNBLOCK = {"conv_dw": "0", "norm": "2", "mlp.fc1": "3", "mlp.fc2": "5"}


def with_torchvision_keys(state: Mapping[str, Array]) -> dict[str, Array]:
    """Renames timm's VGG, EfficientNet or ConvNeXt. Any other state dict comes back as it is."""
    renamed = {}
    for key, value in state.items():
        layer, _, tensor = key.rpartition(".")
        if "pre_logits.fc1.weight" in state:
            if layer.startswith("pre_logits") and value.ndim == 4:  # timm's are convolutions
                value = value.reshape(len(value), -1)
            key = f"{_VGG.get(layer, layer)}.{tensor}"
        elif "conv_stem.weight" in state:
            key = f"{_efficientnet_layer(layer)}.{tensor}"
        elif "stages.0.blocks.0.gamma" in state:
            if tensor == "gamma":
                tensor, value = "layer_scale", value.reshape(-1, 1, 1)
            key = f"{_convnext_layer(layer)}.{tensor}"
        renamed[key] = value
    return renamed


def _efficientnet_layer(layer: str) -> str:
    if found := re.fullmatch(r"blocks\.(\d+)\.(\d+)\.(.+)", layer):
        stage, block, part = found.groups()
        parts = _FIRST_MBCONV if stage == "0" else _MBCONV
        return f"features.{int(stage) + 1}.{block}.block.{parts.get(part, part)}"
    return _EFFICIENTNET.get(layer, layer)


def _convnext_layer(layer: str) -> str:
    if found := re.fullmatch(r"stages\.(\d+)\.downsample\.(\d+)", layer):
        return f"features.{2 * int(found[1])}.{found[2]}"
    if found := re.fullmatch(r"stages\.(\d+)\.blocks\.(\d+)\.?(.*)", layer):
        stage, block, part = found.groups()
        path = f"features.{2 * int(stage) + 1}.{block}"
        return f"{path}.block.{_CNBLOCK.get(part, part)}" if part else path
    return _CONVNEXT.get(layer, layer)
