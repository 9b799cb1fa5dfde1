"""What a kernel can use besides Python's loops and numbers: pointers, vectors and tiles.

These are only declarations, so that importing a kernel does not import Numba. `compiler/` gives
each its machine code. No access is checked: whoever calls a kernel answers for its bounds.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, Generic, Self, TypeVar

from convlens.kernels.runtime import sources

_Element = TypeVar("_Element")
_Function = TypeVar("_Function", bound=Callable[..., Any])

Fixed = Annotated[int, "fixed"]
"""An argument that is compiled in: each value gets its own copy of the kernel."""
FixedFunction = Annotated[Callable[..., Any], "fixed"]

FLOAT32_TERMS = 64
"""A float32 sum drifts, so a longer one than this is cut up, and its pieces added in float64."""

HELPERS: list[Callable[..., Any]] = []


def helper(function: _Function) -> _Function:
    """Marks a function that kernels call. It is inlined into them."""
    sources.note(function)
    HELPERS.append(function)
    return function


class Pointer(Generic[_Element]):
    def __getitem__(self, index: int) -> _Element: ...
    def __setitem__(self, index: int, value: _Element) -> None: ...
    def __add__(self, count: int) -> Self: ...


class Floats(Pointer[float]):
    """float32"""


class Doubles(Pointer[float]):
    """float64"""


class Ints(Pointer[int]):
    """int32"""


class Longs(Pointer[int]):
    """int64"""


class Mask:
    """One truth value for each lane."""

    def __and__(self, other: Mask) -> Mask: ...
    def __or__(self, other: Mask) -> Mask: ...
    def __invert__(self) -> Mask: ...


class Vec:
    """float32 lanes. It may be wider than a register: 16 lanes are one zmm, two ymm or four q."""

    def __add__(self, other: Vec | float) -> Vec: ...
    def __sub__(self, other: Vec | float) -> Vec: ...
    def __mul__(self, other: Vec | float) -> Vec: ...
    def __truediv__(self, other: Vec | float) -> Vec: ...
    def __radd__(self, other: float) -> Vec: ...
    def __rsub__(self, other: float) -> Vec: ...
    def __rmul__(self, other: float) -> Vec: ...
    def __rtruediv__(self, other: float) -> Vec: ...
    def __lt__(self, other: Vec | float) -> Mask: ...
    def __le__(self, other: Vec | float) -> Mask: ...
    def __gt__(self, other: Vec | float) -> Mask: ...


class Rows:
    """A few pointers that stay in registers."""


class Tile:
    """A few vectors that stay in registers."""


Run = tuple[Vec, ...]


def given(pointer: Pointer[Any]) -> bool:
    """Whether the caller passed an array, and not None."""


def load(source: Floats, lanes: int) -> Vec: ...


def load_between(source: Floats, first: int, last: int, lanes: int) -> Vec:
    """Reads only the lanes from `first` up to `last`. The others are zero."""


def store(target: Floats, value: Vec) -> None: ...


def store_first(target: Floats, count: int, value: Vec) -> None:
    """Writes only the first `count` lanes."""


def splat(value: float, lanes: int) -> Vec: ...


def lane_numbers(lanes: int) -> Vec:
    """0, 1, 2, …"""


def equal(a: Vec, b: Vec | float) -> Mask: ...
def where(mask: Mask, then: Vec | float, otherwise: Vec | float) -> Vec: ...
def all_lanes(mask: Mask) -> bool: ...
def absolute(x: Vec) -> Vec: ...
def square_root(x: Vec) -> Vec: ...
def nearest_integer(x: Vec) -> Vec: ...


def power_of_two(exponent: Vec) -> Vec:
    """2 ** exponent for whole numbers from -126 to 127. It is 0 at -127 and infinite at 128."""


def binary_exponent(x: Vec) -> Vec:
    """floor(log2(x)) of positive numbers."""


def lane(x: Vec, index: int) -> float: ...
def lane_sum(x: Vec) -> float: ...


def lane_max(x: Vec) -> float:
    """The largest lane. It may miss a NaN."""


def uniform(seed: int, index: int, lanes: int) -> Vec:
    """Numbers `index`, `index + 1`, … of the seed's random stream, in [0, 1)."""


def rows_at(base: Floats, table: Ints, step: int, valid: int, height: int) -> Rows:
    """Row i is base + table[i * step]. Rows from `valid` on repeat the last valid one."""


def rows_every(base: Floats, stride: int, valid: int, height: int) -> Rows:
    """Row i is base + i * stride. Rows from `valid` on repeat the last valid one."""


def row(rows: Rows, index: int) -> Floats: ...


def tile_of(value: Vec, height: int) -> Tile:
    """`value` in every row."""


def tile_zeros(height: int, width: int) -> Tile:
    """The width need not be a power of two, as a vector's must."""


def tile_start(values: Floats, offset: int, height: int, width: int) -> Tile:
    """The values from this offset on in every row, or zeros if they are not given."""


def tile_update(tile: Tile, rows: Rows, column: int, right: Floats, by_lane: int) -> Tile:
    """tile[i, j] + rows[i][column] * right[j]. With `by_lane` it is rows[i][column + j]."""


def tile_at_least(tile: Tile, floor: float) -> Tile:
    """Raises values to `floor`, and keeps NaN."""


def tile_scale(tile: Tile, scale: Floats, shift: Floats) -> Tile:
    """tile[i, j] * scale[j] + shift[j]"""


def tile_plus(tile: Tile, rows: Rows) -> Tile: ...


def load_run(source: Floats, step: int, first: int, size: int, count: int, lanes: int) -> Run:
    """The vectors at source + k * step for `count` k from `first`. Outside 0 to `size`, zeros."""


def tile_slide(tile: Tile, cells: Run, weights: Run, stride: int, spread: int, phase: int) -> Tile:
    """tile[i] + Σ weights[k] * cells[(i * stride + k + phase) / spread], where that divides."""


def tile_correlate(tile: Tile, cells: Run, grads: Run, stride: int) -> Tile:
    """tile[k] + Σ grads[i] * cells[i * stride + k]"""


def tile_load(rows: Rows, valid: int, count: int, lanes: int) -> Tile:
    """The first `count` values of the first `valid` rows. All else is zero."""


def tile_store(rows: Rows, tile: Tile) -> None: ...


def tile_store_first(rows: Rows, count: int, tile: Tile) -> None:
    """Writes the first `count` values of each row, last row first, so that a repeat loses."""


def tile_add(rows: Rows, valid: int, tile: Tile) -> None:
    """Adds to the first `valid` rows, one after another, so they may overlap."""


def tile_sum(a: Tile, b: Tile) -> Tile: ...
def tile_transpose(tile: Tile) -> Tile: ...


def tile_lane_sums(a: Tile, b: Tile, c: Tile, d: Tile) -> Tile:
    """Row i holds four values: the sums of the lanes of a[i], b[i], c[i] and d[i]."""


def longs_at(address: int) -> Longs: ...
def floats_at(address: int) -> Floats: ...
def address_of(pointer: Longs) -> int: ...
def stack_longs(count: int) -> Longs: ...
def stack_floats(lanes: int, vectors: int) -> Floats: ...
def prefetch(source: Floats) -> None: ...


def call(address: int, arguments: Longs, start: int, stop: int) -> None:
    """Calls another kernel."""


def atomic_read(pointer: Longs) -> int: ...


def atomic_swap(pointer: Longs, value: int) -> int:
    """Writes `value`, and gives what was there."""


def atomic_add(pointer: Longs, value: int) -> int: ...


def pause() -> None:
    """Tells the processor that this thread is only waiting."""


def flush_denormals() -> int:
    """Treats values below 1e-38, which are very slow on x86, as zero. Gives the earlier mode."""


def restore_denormals(mode: int) -> None: ...
