"""The functions that are also a Tensor's methods and operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from convlens.autograd import tensor as core
from convlens.autograd.ops import (
    arithmetic,
    conversion,
    elementwise,
    in_place,
    indexing,
    joining,
    ordering,
    printing,
    products,
    reductions,
    sampling,
    shapes,
)
from convlens.autograd.ops.in_place import reshaping, writing

if TYPE_CHECKING:
    from convlens.autograd.tensor import Tensor


def _reflected(function: Callable[[Any, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    return lambda right, left: function(left, right)


def _equality(function: Callable[[Any, Any], Tensor]) -> Callable[[Any, Any], Any]:
    """Leaves `x == None` and the like to Python, which answers False."""

    def operator(left: Tensor, right: Any) -> Any:
        if isinstance(right, (core.Tensor, int, float, np.ndarray, np.number, np.bool_)):
            return function(left, right)
        return NotImplemented

    return operator


class Methods:
    """The part of Tensor that is written elsewhere."""

    add = arithmetic.add
    sub = arithmetic.sub
    mul = arithmetic.mul
    div = arithmetic.div
    floor_divide = arithmetic.floor_divide
    remainder = arithmetic.remainder
    pow = arithmetic.pow
    maximum = arithmetic.maximum
    minimum = arithmetic.minimum
    addcmul = arithmetic.addcmul
    addcdiv = arithmetic.addcdiv
    lerp = arithmetic.lerp
    clamp = arithmetic.clamp
    clamp_min = arithmetic.clamp_min
    clamp_max = arithmetic.clamp_max
    masked_fill = arithmetic.masked_fill
    eq = arithmetic.eq
    ne = arithmetic.ne
    lt = arithmetic.lt
    le = arithmetic.le
    gt = arithmetic.gt
    ge = arithmetic.ge
    logical_and = arithmetic.logical_and
    logical_or = arithmetic.logical_or
    logical_xor = arithmetic.logical_xor
    bitwise_and = arithmetic.bitwise_and
    bitwise_or = arithmetic.bitwise_or
    bitwise_xor = arithmetic.bitwise_xor
    isclose = arithmetic.isclose
    allclose = arithmetic.allclose
    equal = arithmetic.equal
    subtract = arithmetic.sub
    multiply = arithmetic.mul
    divide = arithmetic.div
    true_divide = arithmetic.div
    clip = arithmetic.clamp

    neg = elementwise.neg
    abs = elementwise.abs
    sign = elementwise.sign
    floor = elementwise.floor
    ceil = elementwise.ceil
    trunc = elementwise.trunc
    round = elementwise.round
    exp = elementwise.exp
    expm1 = elementwise.expm1
    sqrt = elementwise.sqrt
    rsqrt = elementwise.rsqrt
    square = elementwise.square
    reciprocal = elementwise.reciprocal
    log = elementwise.log
    log2 = elementwise.log2
    log10 = elementwise.log10
    log1p = elementwise.log1p
    sin = elementwise.sin
    cos = elementwise.cos
    tan = elementwise.tan
    asin = elementwise.asin
    acos = elementwise.acos
    atan = elementwise.atan
    relu = elementwise.relu
    sigmoid = elementwise.sigmoid
    tanh = elementwise.tanh
    softmax = elementwise.softmax
    log_softmax = elementwise.log_softmax
    isnan = elementwise.isnan
    isinf = elementwise.isinf
    isfinite = elementwise.isfinite
    nan_to_num = elementwise.nan_to_num
    logical_not = elementwise.logical_not
    bitwise_not = elementwise.bitwise_not
    clone = elementwise.clone

    sum = reductions.sum
    prod = reductions.prod
    mean = reductions.mean
    var = reductions.var
    std = reductions.std
    norm = reductions.norm
    logsumexp = reductions.logsumexp
    cumsum = reductions.cumsum
    any = reductions.any
    all = reductions.all
    count_nonzero = reductions.count_nonzero

    max = ordering.max
    min = ordering.min
    amax = ordering.amax
    amin = ordering.amin
    argmax = ordering.argmax
    argmin = ordering.argmin
    argsort = ordering.argsort
    sort = ordering.sort
    topk = ordering.topk
    median = ordering.median
    unique = ordering.unique
    bincount = ordering.bincount
    histc = ordering.histc

    reshape = shapes.reshape
    flatten = shapes.flatten
    ravel = shapes.ravel
    unflatten = shapes.unflatten
    squeeze = shapes.squeeze
    unsqueeze = shapes.unsqueeze
    permute = shapes.permute
    transpose = shapes.transpose
    t = shapes.t
    movedim = shapes.movedim
    diagonal = shapes.diagonal
    swapaxes = shapes.transpose
    moveaxis = shapes.movedim
    broadcast_to = shapes.expand
    view = shapes.view
    view_as = shapes.view_as
    reshape_as = shapes.view_as
    expand = shapes.expand
    expand_as = shapes.expand_as
    unfold = shapes.unfold
    contiguous = shapes.contiguous
    is_contiguous = shapes.is_contiguous

    split = joining.split
    chunk = joining.chunk
    unbind = joining.unbind
    tile = joining.tile
    repeat_interleave = joining.repeat_interleave
    flip = joining.flip
    rot90 = joining.rot90
    roll = joining.roll
    repeat = joining.repeat

    select = indexing.select
    narrow = indexing.narrow
    index_select = indexing.index_select
    masked_select = indexing.masked_select
    gather = indexing.gather
    scatter = indexing.scatter
    scatter_add = indexing.scatter_add
    nonzero = indexing.nonzero

    matmul = products.matmul
    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot
    outer = products.outer
    trace = products.trace
    diag = products.diag
    tril = products.tril
    triu = products.triu

    bernoulli = sampling.bernoulli
    multinomial = sampling.multinomial

    to = conversion.to
    type = conversion.tensor_type
    cuda = conversion.cuda
    item = conversion.item
    tolist = conversion.tolist

    fill_ = in_place.fill_
    zero_ = in_place.zero_
    copy_ = in_place.copy_
    uniform_ = in_place.uniform_
    normal_ = in_place.normal_
    bernoulli_ = in_place.bernoulli_
    random_ = in_place.random_
    detach_ = in_place.detach_

    add_ = writing(arithmetic.add)
    sub_ = writing(arithmetic.sub)
    mul_ = writing(arithmetic.mul)
    div_ = writing(arithmetic.div)
    floor_divide_ = writing(arithmetic.floor_divide)
    remainder_ = writing(arithmetic.remainder)
    pow_ = writing(arithmetic.pow)
    addcmul_ = writing(arithmetic.addcmul)
    addcdiv_ = writing(arithmetic.addcdiv)
    lerp_ = writing(arithmetic.lerp)
    clamp_ = writing(arithmetic.clamp)
    clamp_min_ = writing(arithmetic.clamp_min)
    clamp_max_ = writing(arithmetic.clamp_max)
    masked_fill_ = writing(arithmetic.masked_fill)
    clip_ = writing(arithmetic.clamp)
    neg_ = writing(elementwise.neg)
    abs_ = writing(elementwise.abs)
    sign_ = writing(elementwise.sign)
    floor_ = writing(elementwise.floor)
    ceil_ = writing(elementwise.ceil)
    round_ = writing(elementwise.round)
    exp_ = writing(elementwise.exp)
    sqrt_ = writing(elementwise.sqrt)
    log_ = writing(elementwise.log)
    relu_ = writing(elementwise.relu)
    sigmoid_ = writing(elementwise.sigmoid)
    tanh_ = writing(elementwise.tanh)
    scatter_ = writing(indexing.scatter)
    scatter_add_ = writing(indexing.scatter_add)
    squeeze_ = reshaping(shapes.squeeze)
    unsqueeze_ = reshaping(shapes.unsqueeze)
    transpose_ = reshaping(shapes.transpose)
    t_ = reshaping(shapes.t)

    bool = conversion.caster(conversion.BoolTensor)
    byte = conversion.caster(conversion.ByteTensor)
    char = conversion.caster(conversion.CharTensor)
    short = conversion.caster(conversion.ShortTensor)
    int = conversion.caster(conversion.IntTensor)
    long = conversion.caster(conversion.LongTensor)
    half = conversion.caster(conversion.HalfTensor)
    float = conversion.caster(conversion.FloatTensor)
    double = conversion.caster(conversion.DoubleTensor)

    __add__ = arithmetic.add
    __radd__ = _reflected(arithmetic.add)
    __iadd__ = writing(arithmetic.add)
    __sub__ = arithmetic.sub
    __rsub__ = _reflected(arithmetic.sub)
    __isub__ = writing(arithmetic.sub)
    __mul__ = arithmetic.mul
    __rmul__ = _reflected(arithmetic.mul)
    __imul__ = writing(arithmetic.mul)
    __truediv__ = arithmetic.div
    __rtruediv__ = _reflected(arithmetic.div)
    __itruediv__ = writing(arithmetic.div)
    __floordiv__ = arithmetic.floor_divide
    __rfloordiv__ = _reflected(arithmetic.floor_divide)
    __ifloordiv__ = writing(arithmetic.floor_divide)
    __mod__ = arithmetic.remainder
    __rmod__ = _reflected(arithmetic.remainder)
    __imod__ = writing(arithmetic.remainder)
    __pow__ = arithmetic.pow
    __rpow__ = _reflected(arithmetic.pow)
    __ipow__ = writing(arithmetic.pow)
    __and__ = arithmetic.bitwise_and
    __rand__ = _reflected(arithmetic.bitwise_and)
    __iand__ = writing(arithmetic.bitwise_and)
    __or__ = arithmetic.bitwise_or
    __ror__ = _reflected(arithmetic.bitwise_or)
    __ior__ = writing(arithmetic.bitwise_or)
    __xor__ = arithmetic.bitwise_xor
    __rxor__ = _reflected(arithmetic.bitwise_xor)
    __ixor__ = writing(arithmetic.bitwise_xor)
    __matmul__ = products.matmul
    __eq__ = _equality(arithmetic.eq)
    __ne__ = _equality(arithmetic.ne)
    __lt__ = arithmetic.lt
    __le__ = arithmetic.le
    __gt__ = arithmetic.gt
    __ge__ = arithmetic.ge
    __hash__ = object.__hash__
    __neg__ = elementwise.neg
    __abs__ = elementwise.abs
    __invert__ = elementwise.bitwise_not
    __getitem__ = indexing.getitem
    __setitem__ = indexing.setitem
    __iter__ = indexing.iterate
    __bool__ = conversion.truth
    __index__ = conversion.as_index
    __repr__ = printing.describe
    __format__ = printing.formatted
    __array__ = conversion.as_array
    __array_function__ = conversion.numpy_call
    __array_wrap__ = conversion.from_array
    __array_priority__ = 1000  # so that `array * tensor` is left to the tensor
