"""Code generation for vectors."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from convlens.kernels import language
from convlens.kernels.compiler.types import F32, I32, I64, Mask, Vec, implements, llvm

_MIXED = ((Vec, Vec), (Vec, types.Number), (types.Number, Vec))
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127


def shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def broadcast(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(scalar.type, lanes), None)
    return shuffle(builder, builder.insert_element(empty, scalar, I32(0)), empty, [0] * lanes)


def as_vector(builder: Any, value: Any, lanes: int) -> Any:
    """A vector as it is, or a number of any type in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    if isinstance(value.type, ir.IntType):
        value = builder.sitofp(value, F32)
    return broadcast(builder, builder.fptrunc(value, F32), lanes)


def _vector_pointer(builder: Any, pointer: Any, lanes: int) -> Any:
    return builder.bitcast(pointer, ir.VectorType(F32, lanes).as_pointer())


def read(builder: Any, pointer: Any, lanes: int, mask: Any = None) -> Any:
    pointer = _vector_pointer(builder, pointer, lanes)
    if mask is None:
        return builder.load(pointer, align=4)
    zeros = ir.Constant(ir.VectorType(F32, lanes), None)
    return llvm(builder, f"masked.load.v{lanes}f32.p0", zeros.type, pointer, I32(4), mask, zeros)


def write(builder: Any, pointer: Any, value: Any, mask: Any = None) -> None:
    lanes = value.type.count
    pointer = _vector_pointer(builder, pointer, lanes)
    if mask is None:
        builder.store(value, pointer, align=4)
    else:
        llvm(builder, f"masked.store.v{lanes}f32.p0", ir.VoidType(), value, pointer, I32(4), mask)


def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return llvm(builder, f"fmuladd.v{a.type.count}f32", a.type, a, b, c)


def _iota(lanes: int) -> Any:
    return ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))


def lanes_below(builder: Any, count: Any, lanes: int) -> Any:
    count = llvm(builder, "smin.i64", I64, count, I64(lanes))
    count = llvm(builder, "smax.i64", I64, count, I64(0))
    limit = broadcast(builder, builder.trunc(count, I32), lanes)
    return builder.icmp_signed("<", _iota(lanes), limit)


def either(builder: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """An if-else. Returns the phi of the two branches' values, if they have any."""
    results = []
    with builder.if_else(condition, likely=True) as branches:
        for branch, build in zip(branches, (then, otherwise), strict=True):
            with branch:
                results.append((build(), builder.block))
    if results[0][0] is None:
        return None
    merged = builder.phi(results[0][0].type)
    for value, block in results:
        merged.add_incoming(value, block)
    return merged


def whole_or_masked(b: Any, count: Any, lanes: int, build: Any) -> Any:
    """`build(mask)`, with no mask where `count` covers the vector: only AVX-512 masks cheaply."""
    is_whole = b.icmp_signed(">=", count, I64(lanes))
    return either(b, is_whole, lambda: build(None), lambda: build(lanes_below(b, count, lanes)))


@implements(language.given)
def _given(pointer: Any) -> Any:
    return types.boolean, lambda b, pointer: b.icmp_unsigned("!=", pointer, pointer.type(None))


@implements(language.unwrap)
def _unwrap(pointer: Any) -> Any:
    return pointer, lambda b, pointer: pointer


@implements(language.load)
def _load(source: Any, lanes: Any) -> Any:
    return Vec(lanes.literal_value), lambda b, source, _: read(b, source, lanes.literal_value)


@implements(language.load_between)
def _load_between(source: Any, first: Any, last: Any, width: Any) -> Any:
    lanes = width.literal_value

    def build(b: Any, source: Any, first: Any, last: Any, _: Any) -> Any:
        def masked() -> Any:
            mask = b.and_(lanes_below(b, last, lanes), b.not_(lanes_below(b, first, lanes)))
            return read(b, source, lanes, mask)

        whole = b.and_(b.icmp_signed("<=", first, I64(0)), b.icmp_signed(">=", last, I64(lanes)))
        return either(b, whole, lambda: read(b, source, lanes), masked)

    return Vec(lanes), build


@implements(language.load_vecs)
def _load_vecs(source: Any, step: Any, first: Any, size: Any, count: Any, lanes: Any) -> Any:
    kind = Vec(lanes.literal_value)

    def build(b: Any, source: Any, step: Any, first: Any, size: Any, *_: Any) -> Any:
        # Choosing between two addresses is cheaper than a mask, and needs no branch.
        zeros = b.bitcast(cgutils.alloca_once_value(b, kind.ir_type()(None)), source.type)
        vectors = []
        for index in (b.add(first, I64(k)) for k in range(count.literal_value)):
            cell = b.gep(source, [b.mul(index, step)])
            chosen = b.select(b.icmp_unsigned("<", index, size), cell, zeros)
            vectors.append(read(b, chosen, *kind.sizes))
        return cgutils.pack_array(b, vectors)

    return types.UniTuple(kind, count.literal_value), build


@implements(language.store)
def _store(target: Any, value: Any) -> Any:
    return types.void, write


@implements(language.store_first)
def _store_first(target: Any, count: Any, kind: Any) -> Any:
    def build(b: Any, target: Any, count: Any, value: Any) -> None:
        whole_or_masked(b, count, kind.sizes[0], lambda mask: write(b, target, value, mask))

    return types.void, build


@implements(language.splat)
def _splat(value: Any, lanes: Any) -> Any:
    return Vec(lanes.literal_value), lambda b, value, _: as_vector(b, value, lanes.literal_value)


@implements(language.lane_numbers)
def _lane_numbers(lanes: Any) -> Any:
    kind = Vec(lanes.literal_value)
    return kind, lambda b, _: b.sitofp(_iota(lanes.literal_value), kind.ir_type())


def _binary(declaration: Any, result: type[Vec | Mask], emit: Any) -> None:
    @implements(declaration, *_MIXED)
    def rule(left: Any, right: Any) -> Any:
        (lanes,) = (left if isinstance(left, Vec) else right).sizes
        return result(lanes), lambda b, *pair: emit(b, *(as_vector(b, x, lanes) for x in pair))


# Only contraction into multiply-adds is allowed: the other fast-math flags would drop NaN.
for _python, _name in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _symbol in (getattr(operator, _python), getattr(operator, f"i{_python}")):
        _binary(_symbol, Vec, lambda b, x, y, n=_name: getattr(b, n)(x, y, flags=("contract",)))

_COMPARISONS = {operator.lt: "<", operator.le: "<=", operator.gt: ">", language.equal: "=="}
for _symbol, _name in _COMPARISONS.items():
    _binary(_symbol, Mask, lambda b, x, y, name=_name: b.fcmp_ordered(name, x, y))

implements(operator.and_, (Mask, Mask))(lambda a, _: (a, lambda b, x, y: b.and_(x, y)))
implements(operator.or_, (Mask, Mask))(lambda a, _: (a, lambda b, x, y: b.or_(x, y)))
implements(operator.invert, (Mask,))(lambda a: (a, lambda b, x: b.not_(x)))


@implements(language.where)
def _where(mask: Any, then: Any, otherwise: Any) -> Any:
    (lanes,) = mask.sizes
    return Vec(lanes), lambda b, m, *pair: b.select(m, *(as_vector(b, x, lanes) for x in pair))


@implements(language.all_lanes)
def _all_lanes(mask: Any) -> Any:
    bits = ir.IntType(*mask.sizes)
    return types.boolean, lambda b, m: b.icmp_unsigned("==", b.bitcast(m, bits), bits(-1))


def _unary(declaration: Any, name: str) -> None:
    implements(declaration)(
        lambda kind: (kind, lambda b, x: llvm(b, f"{name}.v{x.type.count}f32", x.type, x))
    )


_unary(language.absolute, "fabs")
_unary(language.square_root, "sqrt")


def _integers(value: int, lanes: int) -> Any:
    return ir.Constant(ir.VectorType(I32, lanes), [value] * lanes)


@implements(language.nearest_integer)
def _nearest_integer(kind: Any) -> Any:
    def build(b: Any, x: Any) -> Any:
        # At this size a float has no fraction, so adding it rounds, on any processor.
        large = as_vector(b, F32(1.5 * 2**_MANTISSA_BITS), *kind.sizes)
        return b.fsub(b.fadd(x, large), large)

    return kind, build


@implements(language.power_of_two)
def _power_of_two(kind: Any) -> Any:
    def build(b: Any, exponent: Any) -> Any:
        # The sum's lowest bits are the biased exponent. Unlike a cast, this is defined for NaN.
        offset = as_vector(b, F32(2**_MANTISSA_BITS + _EXPONENT_BIAS), *kind.sizes)
        biased = b.fadd(exponent, offset)
        shift = _integers(_MANTISSA_BITS, *kind.sizes)
        return b.bitcast(b.shl(b.bitcast(biased, shift.type), shift), exponent.type)

    return kind, build


@implements(language.binary_exponent)
def _binary_exponent(kind: Any) -> Any:
    def build(b: Any, x: Any) -> Any:
        shift = _integers(_MANTISSA_BITS, *kind.sizes)
        biased = b.lshr(b.bitcast(x, shift.type), shift)
        return b.sitofp(b.sub(biased, _integers(_EXPONENT_BIAS, *kind.sizes)), x.type)

    return kind, build


@implements(language.lane)
def _lane(x: Any, index: Any) -> Any:
    return types.float32, lambda b, x, index: b.extract_element(x, index)


def _reduction(declaration: Any, combine: Any) -> None:
    def build(b: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            low, high = (shuffle(b, x, x, list(range(at, at + half))) for at in (0, half))
            x = combine(b, low, high)
        return b.extract_element(x, I32(0))

    implements(declaration)(lambda kind: (types.float32, build))


_reduction(language.lane_sum, lambda b, x, y: b.fadd(x, y))
_reduction(language.lane_max, lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))


@implements(language.uniform)
def _uniform(seed: Any, index: Any, width: Any) -> Any:
    lanes = width.literal_value

    def build(b: Any, seed: Any, index: Any, _: Any) -> Any:
        def in_every_lane(word: Any) -> Any:
            return broadcast(b, b.trunc(word, I32), lanes)

        def mixed(bits: Any, shift: int, multiplier: int) -> Any:
            shifted = b.lshr(bits, _integers(shift, lanes))
            return b.mul(b.xor(bits, shifted), _integers(multiplier, lanes))

        # A counter-based hash: xor-shift and multiply, twice keyed with half of the seed.
        bits = b.add(in_every_lane(index), _iota(lanes))
        for key, multiplier in ((seed, 0x7FEB352D), (b.lshr(seed, I64(32)), 0x2C1B3C6D)):
            bits = mixed(b.add(bits, in_every_lane(key)), 16, multiplier)
        bits = mixed(bits, 15, 0x297A2D39)
        top = b.sitofp(b.lshr(bits, _integers(8, lanes)), Vec(lanes).ir_type())
        return b.fmul(top, as_vector(b, F32(2.0**-24), lanes))

    return Vec(lanes), build
