"""Layers, losses and the modules that hold them, with PyTorch's names."""

import importlib
from typing import TYPE_CHECKING

from convlens.nn import functional, init, utils
from convlens.nn.layers.activation import (
    GELU,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Tanh,
)
from convlens.nn.layers.containers import ModuleDict, ModuleList, Sequential
from convlens.nn.layers.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d, Linear
from convlens.nn.layers.losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
)
from convlens.nn.layers.normalization import (
    BatchNorm1d,
    BatchNorm2d,
    Dropout,
    Dropout2d,
    LayerNorm,
    LocalResponseNorm,
)
from convlens.nn.layers.padding import (
    ConstantPad1d,
    ConstantPad2d,
    ReflectionPad1d,
    ReflectionPad2d,
    ReplicationPad1d,
    ReplicationPad2d,
    ZeroPad1d,
    ZeroPad2d,
)
from convlens.nn.layers.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveMaxPool1d,
    AdaptiveMaxPool2d,
    AvgPool1d,
    AvgPool2d,
    MaxPool1d,
    MaxPool2d,
    Upsample,
)
from convlens.nn.layers.shapes import Flatten, Identity, Unflatten
from convlens.nn.missing import lacks
from convlens.nn.module import Module
from convlens.nn.parameter import Parameter

__all__ = [
    "GELU",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BCELoss",
    "BCEWithLogitsLoss",
    "BatchNorm1d",
    "BatchNorm2d",
    "ConstantPad1d",
    "ConstantPad2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "CrossEntropyLoss",
    "Dropout",
    "Dropout2d",
    "Flatten",
    "GraphModule",
    "Identity",
    "L1Loss",
    "LayerNorm",
    "LeakyReLU",
    "Linear",
    "LocalResponseNorm",
    "LogSoftmax",
    "MSELoss",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "ReLU",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Tanh",
    "Unflatten",
    "Upsample",
    "ZeroPad1d",
    "ZeroPad2d",
    "functional",
    "init",
    "utils",
]


if TYPE_CHECKING:
    from convlens.nn.graph_module import GraphModule
else:

    def __getattr__(name):
        if name == "GraphModule":  # it brings the tracer with it, which training does not need
            return importlib.import_module("convlens.nn.graph_module").GraphModule
        raise lacks(__name__, name)
