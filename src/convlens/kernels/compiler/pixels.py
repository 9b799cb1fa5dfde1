"""Code generation for pixels: the uint8, uint16 or float32 values that image kernels use."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import register_model

from convlens.kernels import language
from convlens.kernels.compiler import vectors
from convlens.kernels.compiler.tiles import packed, unpacked
from convlens.kernels.compiler.types import F32, I32, I64, Model, Register, Vec, implements, llvm
from convlens.kernels.compiler.vectors import as_vector, broadcast, read, whole_or_masked

I8, I16 = ir.IntType(8), ir.IntType(16)
_BY_ITEMSIZE = {1: (types.uint8, I8), 2: (types.uint16, I16), 4: (types.float32, F32)}
_NO_FRACTION = 2.0**23  # adding this to a float leaves it, rounded, in the lowest bits


class Shorts(Register):
    def ir_type(self) -> Any:
        return ir.VectorType(I16, *self.sizes)


register_model(Shorts)(Model)


def _element(pointer: Any) -> Any:
    return _BY_ITEMSIZE[pointer.dtype.bitwidth // 8][1]


def _load(b: Any, source: Any, element: Any, lanes: int) -> Any:
    return b.load(b.bitcast(source, ir.VectorType(element, lanes).as_pointer()), align=1)


def _store(b: Any, target: Any, value: Any, align: int = 1) -> Any:
    return b.store(value, b.bitcast(target, value.type.as_pointer()), align=align)


def _narrowed(b: Any, value: Any, element: Any) -> Any:
    if element == F32:
        return value
    lanes = value.type.count
    largest = as_vector(b, F32(2**element.width - 1), lanes)
    value = b.select(b.fcmp_ordered("<", value, largest), value, largest)
    rounded = b.fadd(value, as_vector(b, F32(_NO_FRACTION), lanes))
    return b.trunc(b.bitcast(rounded, ir.VectorType(I32, lanes)), ir.VectorType(element, lanes))


def _stream(b: Any, target: Any, value: Any, pointer: Any) -> None:
    size = value.type.count * pointer.dtype.bitwidth // 8
    store = _store(b, target, _narrowed(b, value, _element(pointer)), align=min(size, 64))
    store.set_metadata("nontemporal", b.module.add_metadata([I32(1)]))


def _row(b: Any, first: Any, pitch: Any, index: int) -> Any:
    return b.gep(first, [b.mul(pitch, I64(index))])


@implements(language.pixels_at)
def _pixels_at(address: Any, itemsize: Any) -> Any:
    kind, element = _BY_ITEMSIZE[itemsize.literal_value]
    return types.CPointer(kind), lambda b, address, _: b.inttoptr(address, element.as_pointer())


@implements(language.load_pixels)
def _load_pixels(pointer: Any, width: Any) -> Any:
    kind, element = Vec(width.literal_value), _element(pointer)

    def build(b: Any, source: Any, _: Any) -> Any:
        values = _load(b, source, element, *kind.sizes)
        return values if element == F32 else b.uitofp(values, kind.ir_type())

    return kind, build


@implements(language.store_pixels)
def _store_pixels(pointer: Any, count: Any, kind: Any) -> Any:
    (lanes,), element = kind.sizes, _element(pointer)
    name = f"masked.store.v{lanes}{element.intrinsic_name}.p0"

    def build(b: Any, target: Any, count: Any, value: Any) -> None:
        value = _narrowed(b, value, element)

        def write(mask: Any) -> None:
            if mask is None:
                _store(b, target, value)
            else:
                place = b.bitcast(target, value.type.as_pointer())
                llvm(b, name, ir.VoidType(), value, place, I32(1), mask)

        whole_or_masked(b, count, lanes, write)

    return types.void, build


@implements(language.stream)
def _stream_vector(pointer: Any, kind: Any) -> Any:
    return types.void, lambda b, target, value: _stream(b, target, value, pointer)


@implements(language.tile_filter)
def _tile_filter(kind: Any, source: Any, pitch: Any, weights: Any, count: Any) -> Any:
    (height, width), taps = kind.sizes, count.literal_value

    def build(b: Any, tile: Any, source: Any, pitch: Any, weights: Any, _: Any) -> Any:
        sums = unpacked(b, tile)
        factors = [broadcast(b, b.load(b.gep(weights, [I64(t)])), width) for t in range(taps)]
        for row in range(height + taps - 1):
            values = read(b, _row(b, source, pitch, row), width)
            for i in range(max(0, row - taps + 1), min(height, row + 1)):
                sums[i] = vectors.multiply_add(b, values, factors[row - i], sums[i])
        return packed(b, sums)

    return kind, build


@implements(language.tile_store_pixels)
def _tile_store_pixels(pointer: Any, pitch: Any, kind: Any) -> Any:
    def build(b: Any, target: Any, pitch: Any, tile: Any) -> None:
        for i, value in enumerate(unpacked(b, tile)):
            _store(b, _row(b, target, pitch, i), _narrowed(b, value, _element(pointer)))

    return types.void, build


@implements(language.tile_stream)
def _tile_stream(pointer: Any, pitch: Any, kind: Any) -> Any:
    def build(b: Any, target: Any, pitch: Any, tile: Any) -> None:
        for i, value in enumerate(unpacked(b, tile)):
            _stream(b, _row(b, target, pitch, i), value, pointer)

    return types.void, build


@implements(operator.add, (Shorts, Shorts))
def _add_shorts(kind: Any, other: Any) -> Any:
    return kind, lambda b, x, y: b.add(x, y)


@implements(language.load_shorts)
def _load_shorts(pointer: Any, width: Any) -> Any:
    kind = Shorts(width.literal_value)
    return kind, lambda b, source, _: b.zext(_load(b, source, I8, *kind.sizes), kind.ir_type())


@implements(language.store_means)
def _store_means(pointer: Any, kind: Any, count: Any) -> Any:
    (lanes,), divisor = kind.sizes, count.literal_value

    def build(b: Any, target: Any, sums: Any, _: Any) -> None:
        half, whole = (broadcast(b, I16(number), lanes) for number in (divisor // 2, divisor))
        _store(b, target, b.trunc(b.udiv(b.add(sums, half), whole), ir.VectorType(I8, lanes)))

    return types.void, build
