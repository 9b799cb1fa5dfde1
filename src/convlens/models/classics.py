"""The small networks that courses start with, from no convolution at all to batch norm.

Each takes the shape of one image, (channels, height, width), and the number of classes. Each
gives one logit for each class: the softmax is part of the loss.
"""

from convlens import nn
from convlens.errors import ShapeError

__all__ = ["bn_cnn", "lenet5", "mlp", "one_block", "two_block"]

ImageShape = tuple[int, int, int]


def require_side(name: str, input_shape: ImageShape, smallest: int) -> None:
    """Refuses images that the net's layers would shrink to nothing."""
    _, height, width = input_shape
    if min(height, width) < smallest:
        raise ShapeError(
            f"{name} needs images of at least {smallest} × {smallest} pixels, "
            f"but got {height} × {width}.\n  Use larger images (--size), or another model."
        )


def mlp(input_shape: ImageShape = (1, 28, 28), num_classes: int = 10) -> nn.Sequential:
    """A multilayer perceptron, 784-32-16-10 on digits: a baseline with no convolution.

    It flattens the image first, so it does not know which pixels are neighbours.

    Args:
        input_shape: The shape of one image, (C, H, W).
        num_classes: The number of logits.

    Shape:
        Input: (N, C, H, W)
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.mlp((1, 28, 28), num_classes=10).eval()
        >>> model(convlens.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """
    channels, height, width = input_shape
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(channels * height * width, 32),
        nn.ReLU(),
        nn.Linear(32, 16),
        nn.ReLU(),
        nn.Linear(16, num_classes),
    )


def one_block(input_shape: ImageShape = (1, 28, 28), num_classes: int = 10) -> nn.Sequential:
    """The smallest CNN: eight 3 × 3 filters, ReLU, max pooling and one linear layer.

    Args:
        input_shape: The shape of one image, (C, H, W), at least 2 × 2.
        num_classes: The number of logits.

    Shape:
        Input: (N, C, H, W)
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.one_block((1, 28, 28), num_classes=10).eval()
        >>> model(convlens.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """
    require_side("one-block", input_shape, 2)
    channels, height, width = input_shape
    return nn.Sequential(
        nn.Conv2d(channels, 8, 3, padding=1),  # the padding keeps the size: 8 × 28 × 28
        nn.ReLU(),
        nn.MaxPool2d(2),  # the pool halves it: 8 × 14 × 14
        nn.Flatten(),
        nn.Linear(8 * (height // 2) * (width // 2), num_classes),
    )


def two_block(input_shape: ImageShape = (1, 28, 28), num_classes: int = 10) -> nn.Sequential:
    """Two blocks of convolution, ReLU and max pooling, and one linear layer.

    The second block finds patterns in the feature maps of the first.

    Args:
        input_shape: The shape of one image, (C, H, W), at least 4 × 4.
        num_classes: The number of logits.

    Shape:
        Input: (N, C, H, W)
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.two_block((1, 28, 28), num_classes=10).eval()
        >>> model(convlens.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """
    require_side("two-block", input_shape, 4)
    channels, height, width = input_shape
    return nn.Sequential(
        nn.Conv2d(channels, 16, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),  # 16 × 14 × 14
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),  # 32 × 7 × 7
        nn.Flatten(),
        nn.Linear(32 * (height // 4) * (width // 4), num_classes),
    )


def lenet5(input_shape: ImageShape = (1, 32, 32), num_classes: int = 10) -> nn.Sequential:
    """LeCun's LeNet-5 of 1998 as it is taught today, with ReLU and max pooling.

    Args:
        input_shape: The shape of one image, (C, H, W), at least 16 × 16.
        num_classes: The number of logits.

    Shape:
        Input: (N, C, H, W)
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.lenet5((1, 32, 32), num_classes=10).eval()
        >>> model(convlens.zeros(2, 1, 32, 32)).shape
        torch.Size([2, 10])
    """
    require_side("lenet5", input_shape, 16)
    channels, height, width = input_shape
    # With no padding, a 5 × 5 filter takes 4 from each side's length before the pool halves it.
    for _ in range(2):
        height, width = (height - 4) // 2, (width - 4) // 2
    return nn.Sequential(
        nn.Conv2d(channels, 6, 5),  # 6 × 28 × 28
        nn.ReLU(),
        nn.MaxPool2d(2),  # 6 × 14 × 14
        nn.Conv2d(6, 16, 5),  # 16 × 10 × 10
        nn.ReLU(),
        nn.MaxPool2d(2),  # 16 × 5 × 5
        nn.Flatten(),
        nn.Linear(16 * height * width, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, num_classes),
    )


def bn_cnn(input_shape: ImageShape = (1, 28, 28), num_classes: int = 10) -> nn.Sequential:
    """Three convolutions with batch norm, then global average pooling and dropout.

    Args:
        input_shape: The shape of one image, (C, H, W), at least 4 × 4.
        num_classes: The number of logits.

    Shape:
        Input: (N, C, H, W)
        Output: logits, (N, num_classes)

    Example:
        >>> model = convlens.models.bn_cnn((1, 28, 28), num_classes=10).eval()
        >>> model(convlens.zeros(2, 1, 28, 28)).shape
        torch.Size([2, 10])
    """
    require_side("bn-cnn", input_shape, 4)
    return nn.Sequential(
        nn.Conv2d(input_shape[0], 32, 3, padding=1),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),  # 32 × 14 × 14
        nn.Conv2d(32, 64, 3, padding=1),
        nn.BatchNorm2d(64),
        nn.ReLU(),
        nn.MaxPool2d(2),  # 64 × 7 × 7
        nn.Conv2d(64, 128, 3, padding=1),
        nn.BatchNorm2d(128),
        nn.ReLU(),
        nn.AdaptiveAvgPool2d(1),  # 128 × 1 × 1, whatever the image's size
        nn.Flatten(),
        nn.Linear(128, 256),
        nn.ReLU(),
        nn.Dropout(0.5),
        nn.Linear(256, num_classes),
    )
