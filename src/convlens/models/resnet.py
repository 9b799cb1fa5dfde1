"""ResNet (He, Zhang, Ren and Sun, 2015): each block learns what to add to its input.

The sum gives the gradient a path around every block, so a deep net trains as easily as a shallow
one. No convolution has a bias, since the batch norm after it would subtract that again.
"""

from collections.abc import Sequence
from typing import Any

from convlens import nn
from convlens.autograd import Tensor
from convlens.models.blocks import init_convolutions
from convlens.models.pretrained import takes_weights

__all__ = ["ResNet", "resnet18", "resnet20", "resnet34", "resnet50"]


def conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False)


def projection(inputs: int, outputs: int, stride: int) -> nn.Sequential | None:
    """Brings a block's input to the shape of its output, where the two differ."""
    if stride == 1 and inputs == outputs:
        return None
    return nn.Sequential(conv(inputs, outputs, 1, stride), nn.BatchNorm2d(outputs))


class BasicBlock(nn.Module):
    """Two 3 × 3 convolutions, and the shortcut around them."""

    expansion = 1

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1 = conv(inputs, width, 3, stride)
        self.bn1 = nn.BatchNorm2d(width)
        self.relu = nn.ReLU()
        self.conv2 = conv(width, width, 3)
        self.bn2 = nn.BatchNorm2d(width)
        self.downsample = projection(inputs, width, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.bn2(self.conv2(out))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


class Bottleneck(nn.Module):
    """1 × 1 convolutions narrow the channels and widen them again, so the 3 × 3 one is cheap."""

    expansion = 4

    def __init__(self, inputs: int, width: int, stride: int = 1) -> None:
        super().__init__()
        outputs = width * self.expansion
        self.conv1 = conv(inputs, width, 1)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = conv(width, width, 3, stride)
        self.bn2 = nn.BatchNorm2d(width)
        self.conv3 = conv(width, outputs, 1)
        self.bn3 = nn.BatchNorm2d(outputs)
        self.relu = nn.ReLU()
        self.downsample = projection(inputs, outputs, stride)

    def forward(self, x: Tensor) -> Tensor:
        out = self.relu(self.bn1(self.conv1(x)))
        out = self.relu(self.bn2(self.conv2(out)))
        out = self.bn3(self.conv3(out))
        out += x if self.downsample is None else self.downsample(x)
        return self.relu(out)


Block = type[BasicBlock] | type[Bottleneck]


def stage(block: Block, inputs: int, width: int, depth: int, stride: int) -> nn.Sequential:
    """Blocks of one width. Only the first changes the shape."""
    first = block(inputs, width, stride)
    return nn.Sequential(first, *[block(width * block.expansion, width) for _ in range(depth - 1)])


class ResNet(nn.Module):
    """A residual network: a strided stem, four stages of blocks, and one linear layer.

    Each block computes:

        y = relu(convolutions(x) + shortcut(x))

    Args:
        block: `BasicBlock` or `Bottleneck`.
        layers: The number of blocks in each of the four stages.
        num_classes: The number of logits.
        zero_init_residual: Start each block's last batch norm at zero, so that the block starts as
            its shortcut.
        in_channels: The channels of the input.

    Shape:
        Input: (N, in_channels, H, W), usually 224 × 224
        Output: logits, (N, num_classes)

    Example:
        >>> from convlens.models.resnet import BasicBlock
        >>> convlens.models.ResNet(BasicBlock, (1, 1, 1, 1), num_classes=10).fc
        Linear(in_features=512, out_features=10, bias=True)
    """

    def __init__(
        self,
        block: Block,
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
        in_channels: int = 3,
    ) -> None:
        super().__init__()
        wider = block.expansion
        self.conv1 = conv(in_channels, 64, 7, stride=2)  # 224 × 224 becomes 112 × 112
        self.bn1 = nn.BatchNorm2d(64)
        self.relu = nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        self.layer1 = stage(block, 64, 64, layers[0], stride=1)  # 56 × 56
        self.layer2 = stage(block, 64 * wider, 128, layers[1], stride=2)  # 28 × 28
        self.layer3 = stage(block, 128 * wider, 256, layers[2], stride=2)  # 14 × 14
        self.layer4 = stage(block, 256 * wider, 512, layers[3], stride=2)  # 7 × 7
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(512 * wider, num_classes)
        init_convolutions(self)
        for part in self.modules():
            if zero_init_residual and isinstance(part, BasicBlock | Bottleneck):
                last_norm = part.bn3 if isinstance(part, Bottleneck) else part.bn2
                nn.init.zeros_(last_norm.get_parameter("weight"))

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class SmallResNet(nn.Module):
    """For 32 × 32 images, which cannot spare ResNet's first stride and pool: three thin stages."""

    def __init__(self, depth: int, num_classes: int = 10, in_channels: int = 3) -> None:
        super().__init__()
        self.conv1 = conv(in_channels, 16, 3)
        self.bn1 = nn.BatchNorm2d(16)
        self.relu = nn.ReLU()
        self.layer1 = stage(BasicBlock, 16, 16, depth, stride=1)  # 32 × 32
        self.layer2 = stage(BasicBlock, 16, 32, depth, stride=2)  # 16 × 16
        self.layer3 = stage(BasicBlock, 32, 64, depth, stride=2)  # 8 × 8
        self.avgpool = nn.AdaptiveAvgPool2d((1, 1))
        self.fc = nn.Linear(64, num_classes)
        init_convolutions(self)

    def forward(self, x: Tensor) -> Tensor:
        x = self.relu(self.bn1(self.conv1(x)))
        x = self.layer3(self.layer2(self.layer1(x)))
        return self.fc(self.avgpool(x).flatten(1))


@takes_weights
def resnet18(**options: Any) -> ResNet:
    """ResNet-18: four stages of 2, 2, 2 and 2 basic blocks.

    Args:
        weights: None for random weights, "DEFAULT" for the published ImageNet weights, or the path
            of a state dict.
        pretrained: True means weights="DEFAULT".
        progress: Show the progress of a download.
        options: `num_classes`, `in_channels` and the other settings of `ResNet`.

    Shape:
        Input: (N, in_channels, H, W), usually 224 × 224
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.resnet18()
        >>> sum(p.numel() for p in model.parameters())
        11689512
    """
    return ResNet(BasicBlock, (2, 2, 2, 2), **options)


@takes_weights
def resnet34(**options: Any) -> ResNet:
    """ResNet-34: four stages of 3, 4, 6 and 3 basic blocks.

    Args:
        weights: None for random weights, or the path of a state dict.
        options: `num_classes`, `in_channels` and the other settings of `ResNet`.

    Shape:
        Input: (N, in_channels, H, W), usually 224 × 224
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.resnet34()
        >>> sum(p.numel() for p in model.parameters())
        21797672
    """
    return ResNet(BasicBlock, (3, 4, 6, 3), **options)


@takes_weights
def resnet50(**options: Any) -> ResNet:
    """ResNet-50: four stages of 3, 4, 6 and 3 bottleneck blocks.

    Args:
        weights: None for random weights, "DEFAULT" for the published ImageNet weights, or the path
            of a state dict.
        pretrained: True means weights="DEFAULT".
        progress: Show the progress of a download.
        options: `num_classes`, `in_channels` and the other settings of `ResNet`.

    Shape:
        Input: (N, in_channels, H, W), usually 224 × 224
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.resnet50()
        >>> sum(p.numel() for p in model.parameters())
        25557032
    """
    return ResNet(Bottleneck, (3, 4, 6, 3), **options)


@takes_weights
def resnet20(**options: Any) -> SmallResNet:
    """ResNet-20, the paper's net for CIFAR-10, with the 1 × 1 projections of its larger nets.

    Args:
        weights: None for random weights, or the path of a state dict.
        options: `num_classes`, which is 10 by default, and `in_channels`.

    Shape:
        Input: (N, in_channels, H, W), usually 32 × 32
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.resnet20()
        >>> sum(p.numel() for p in model.parameters())
        272474
    """
    return SmallResNet(3, **options)
