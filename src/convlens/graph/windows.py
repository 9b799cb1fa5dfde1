"""The arithmetic of a sliding window along one axis."""

import math
from typing import NamedTuple

from convlens.errors import ShapeError
from convlens.graph.operation import Shape


class Window(NamedTuple):
    """How a kernel slides along one axis."""

    kernel: int
    stride: int = 1
    before: int = 0
    after: int = 0
    dilation: int = 1
    ceil_mode: bool = False

    @property
    def reach(self) -> int:
        """How many input cells lie between the first tap and the last, both included."""
        return self.dilation * (self.kernel - 1) + 1

    def count(self, size: int) -> int:
        """How many places the window takes on an axis of this size."""
        room = size + self.before + self.after - self.reach
        if not self.ceil_mode:
            return room // self.stride + 1
        count = -(-room // self.stride) + 1
        starts_in_padding = (count - 1) * self.stride >= size + self.before
        return count - starts_in_padding

    def taps(self, place: int) -> range:
        """The cells under the window at one place. Those outside the input are padding."""
        first = place * self.stride - self.before
        return range(first, first + self.reach, self.dilation)

    def reach_formula(self) -> str:
        if self.dilation == 1:
            return str(self.kernel)
        return f"({self.dilation} * {self.kernel - 1} + 1)"

    def count_formula(self, size: int) -> str:
        """Python arithmetic that gives `count`."""
        padding = self.before + self.after
        room = f"{size} + {padding}" if padding else str(size)
        room = f"({room} - {self.reach_formula()})"
        if not self.ceil_mode:
            return f"{room} // {self.stride} + 1"
        # The last window is dropped if it would start in the padding.
        steps = math.ceil((size + padding - self.reach) / self.stride)
        return f"ceil({room} / {self.stride})" + (" + 1" if self.count(size) > steps else "")


def times(sizes: Shape, sign: str = " × ") -> str:
    return sign.join(map(str, sizes))


def slide(name: str, windows: tuple[Window, ...], shape: Shape) -> Shape:
    """The output's size along each spatial axis of `shape`."""
    sizes = shape[2:]
    counts = tuple(window.count(size) for window, size in zip(windows, sizes, strict=True))
    if min(counts) < 1:
        padded = tuple(s + w.before + w.after for w, s in zip(windows, sizes, strict=True))
        raise ShapeError(
            f"{name} has a kernel larger than its input.\n"
            f"  The kernel covers {times(tuple(w.reach for w in windows))}, and its input "
            f"{shape} is {times(padded)} with padding.\n"
            "  Use a smaller kernel, more padding or larger images, or pool less before it."
        )
    return counts


def require_images(name: str, shape: Shape, axes: int) -> None:
    """Refuses a shape that is not a batch of non-empty images with this many spatial axes."""
    layout = "(N, C, H, W)" if axes == 2 else "(N, C, L)"
    if len(shape) != axes + 2:
        raise ShapeError(
            f"{name} expects {layout}, or one item without N, but got {shape}.\n"
            f"  Reshape its input to {layout}."
        )
    if 0 in shape[1:]:
        raise ShapeError(f"{name} got an empty input, {shape}.\n  Check the slicing before it.")
