"""Layers that change an image's size and treat each channel alike: pools and upsampling."""

from convlens.errors import ShapeError
from convlens.graph.operation import Layer, Shape
from convlens.graph.windows import Window, require_images, slide


class Pool(Layer):
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    ceil_mode: bool = False

    def windows(self) -> tuple[Window, ...]:
        axes = zip(self.kernel, self.stride, self.padding, self.dilation, strict=True)
        return tuple(Window(k, s, p, p, d, self.ceil_mode) for k, s, p, d in axes)

    def shape(self, x: Shape) -> Shape:
        name = f"{type(self).__name__}{len(self.kernel)}d"
        require_images(name, x, len(self.kernel))
        if any(window.before > window.kernel // 2 for window in self.windows()):
            raise ShapeError(
                f"{name} got padding {self.padding} for a kernel of {self.kernel}.\n"
                "  Padding can be at most half the kernel, or a window would hold nothing else."
            )
        return (*x[:2], *slide(name, self.windows(), x))

    def display_name(self, output: Shape) -> str:
        return f"{type(self).__name__}{len(self.kernel)}d"


class MaxPool(Pool):
    """The largest value of each window. In a tie the first one gets the gradient."""


class AvgPool(Pool):
    count_include_pad: bool = True
    divisor: int | None = None


class Resize(Layer):
    size: tuple[int, ...]

    def shape(self, x: Shape) -> Shape:
        name = f"{type(self).__name__}{len(self.size)}d"
        require_images(name, x, len(self.size))
        if min(self.size) < 1:
            raise ShapeError(f"{name} cannot make an output of size {self.size} from {x}.")
        return (*x[:2], *self.size)

    def display_name(self, output: Shape) -> str:
        return f"{type(self).__name__}{len(self.size)}d"


class AdaptiveAvgPool(Resize):
    """Averages over as many windows as `size` asks for."""


class AdaptiveMaxPool(Resize):
    """Maxima over as many windows as `size` asks for."""


class Upsample(Resize):
    mode: str = "nearest"  # or "linear", on any number of axes
    align_corners: bool = False
    scale: tuple[float, ...] | None = None  # where the user gave a factor and not a size

    def display_name(self, output: Shape) -> str:
        return "Upsample"
