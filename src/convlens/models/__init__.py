"""Built-in networks.

The small ones take the shape of an image, (C, H, W), and the number of classes. The classic ones
have torchvision's names, and take `weights`, `num_classes` and `in_channels`.
"""

from typing import TYPE_CHECKING, Any

from convlens.models.alexnet import AlexNet, alexnet, alexnet_original
from convlens.models.classics import bn_cnn, lenet5, mlp, one_block, two_block
from convlens.models.convnext import ConvNeXt, convnext_tiny
from convlens.models.defaults import digit_cnn, grey_cnn, photo_cnn
from convlens.models.efficientnet import EfficientNet, efficientnet_b0
from convlens.models.published import Versions
from convlens.models.resnet import ResNet, resnet18, resnet20, resnet34, resnet50
from convlens.models.vgg import (
    VGG,
    vgg11,
    vgg11_bn,
    vgg13,
    vgg13_bn,
    vgg16,
    vgg16_bn,
    vgg19,
    vgg19_bn,
    vgg_small,
)
from convlens.nn.missing import MissingNameError

AlexNet_Weights = Versions("alexnet")
ConvNeXt_Tiny_Weights = Versions("convnext_tiny")
EfficientNet_B0_Weights = Versions("efficientnet_b0")
ResNet18_Weights = Versions("resnet18")
ResNet34_Weights = Versions("resnet34")
ResNet50_Weights = Versions("resnet50")
VGG11_Weights = Versions("vgg11")
VGG11_BN_Weights = Versions("vgg11_bn")
VGG13_Weights = Versions("vgg13")
VGG13_BN_Weights = Versions("vgg13_bn")
VGG16_Weights = Versions("vgg16")
VGG16_BN_Weights = Versions("vgg16_bn")
VGG19_Weights = Versions("vgg19")
VGG19_BN_Weights = Versions("vgg19_bn")

__all__ = [
    "VGG",
    "AlexNet",
    "AlexNet_Weights",
    "ConvNeXt",
    "ConvNeXt_Tiny_Weights",
    "EfficientNet",
    "EfficientNet_B0_Weights",
    "ResNet",
    "ResNet18_Weights",
    "ResNet34_Weights",
    "ResNet50_Weights",
    "VGG11_BN_Weights",
    "VGG11_Weights",
    "VGG13_BN_Weights",
    "VGG13_Weights",
    "VGG16_BN_Weights",
    "VGG16_Weights",
    "VGG19_BN_Weights",
    "VGG19_Weights",
    "alexnet",
    "alexnet_original",
    "bn_cnn",
    "convnext_tiny",
    "digit_cnn",
    "efficientnet_b0",
    "grey_cnn",
    "lenet5",
    "mlp",
    "one_block",
    "photo_cnn",
    "resnet18",
    "resnet20",
    "resnet34",
    "resnet50",
    "two_block",
    "vgg11",
    "vgg11_bn",
    "vgg13",
    "vgg13_bn",
    "vgg16",
    "vgg16_bn",
    "vgg19",
    "vgg19_bn",
    "vgg_small",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        nets = ", ".join(net for net in __all__ if net.islower())
        raise MissingNameError(f"convlens lacks models.{name}.\n  It has {nets}.")
