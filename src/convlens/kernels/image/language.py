"""What image kernels can use besides `kernels.language`. `compiler/pixels.py` has the code."""

# mypy: disable-error-code="empty-body"

from convlens.kernels.language import Floats, Pointer, Tile, Vec

# The columns of the table that says where each patch lies in the result.
TOP, LEFT, ROWS, COLUMNS, PATCH_SIZE = range(5)


class Pixels(Pointer[float]):
    """uint8, uint16 or float32"""


def pixels_at(address: int, itemsize: int) -> Pixels: ...
def stack_floats(count: int) -> Floats: ...
def load_pixels(source: Pixels, lanes: int) -> Vec: ...


def store_pixels(target: Pixels, count: int, value: Vec) -> None:
    """Writes the first `count` lanes. Whole-number pixels are rounded, and must not be negative."""


def stream(target: Pixels, value: Vec) -> None:
    """Writes past the cache. The target must be aligned to the vector's size, or to 64 bytes.

    Other threads see the values after this one's next atomic operation.
    """


def prefetch(place: Pixels) -> None:
    """Asks for a line of memory that will soon be read. Any address is allowed."""


def tile_correlate(tile: Tile, source: Floats, pitch: int, weights: Floats, taps: int) -> Tile:
    """tile[i, j] + Σ weights[t] * source[(i + t) * pitch + j]. Each row is loaded only once."""


def tile_store_pixels(target: Pixels, pitch: int, tile: Tile) -> None: ...
def tile_stream(target: Pixels, pitch: int, tile: Tile) -> None: ...


class Counts:
    """uint16 lanes, which hold sums of uint8 pixels in half the room of a Vec."""

    def __add__(self, other: "Counts") -> "Counts": ...


def load_counts(source: Pixels, lanes: int) -> Counts: ...


def store_means(target: Pixels, sums: Counts, divisor: int) -> None:
    """Writes the sums over a constant divisor, rounded."""
