"""The tensor functions that `convlens` itself offers. Every public name here is one of them."""

import math as _math

import numpy as _numpy

from convlens.autograd import devices as _devices
from convlens.autograd import dtypes as _dtypes
from convlens.autograd import grad_mode as _grad_mode
from convlens.autograd import random as _random
from convlens.autograd import serialization as _serialization
from convlens.autograd import size as _size
from convlens.autograd import tensor as _core
from convlens.autograd.arguments import public as _public
from convlens.autograd.ops import arithmetic as _arithmetic
from convlens.autograd.ops import conversion as _conversion
from convlens.autograd.ops import creation as _creation
from convlens.autograd.ops import elementwise as _elementwise
from convlens.autograd.ops import indexing as _indexing
from convlens.autograd.ops import joining as _joining
from convlens.autograd.ops import ordering as _ordering
from convlens.autograd.ops import printing as _printing
from convlens.autograd.ops import products as _products
from convlens.autograd.ops import reductions as _reductions
from convlens.autograd.ops import sampling as _sampling
from convlens.autograd.ops import shapes as _shapes

add = _public(_arithmetic.add)
sub = _public(_arithmetic.sub)
mul = _public(_arithmetic.mul)
div = _public(_arithmetic.div)
floor_divide = _public(_arithmetic.floor_divide)
remainder = _public(_arithmetic.remainder)
pow = _public(_arithmetic.pow)
maximum = _arithmetic.maximum
minimum = _arithmetic.minimum
addcmul = _arithmetic.addcmul
addcdiv = _arithmetic.addcdiv
lerp = _arithmetic.lerp
clamp = _arithmetic.clamp
clamp_min = _arithmetic.clamp_min
clamp_max = _arithmetic.clamp_max
masked_fill = _arithmetic.masked_fill
eq = _public(_arithmetic.eq)
ne = _public(_arithmetic.ne)
lt = _public(_arithmetic.lt)
le = _public(_arithmetic.le)
gt = _public(_arithmetic.gt)
ge = _public(_arithmetic.ge)
logical_and = _arithmetic.logical_and
logical_or = _arithmetic.logical_or
logical_xor = _arithmetic.logical_xor
bitwise_and = _arithmetic.bitwise_and
bitwise_or = _arithmetic.bitwise_or
bitwise_xor = _arithmetic.bitwise_xor
isclose = _arithmetic.isclose
allclose = _arithmetic.allclose
equal = _arithmetic.equal
subtract = sub
multiply = mul
divide = div
true_divide = div
clip = _arithmetic.clamp
where = _arithmetic.where

neg = _elementwise.neg
abs = _elementwise.abs
sign = _elementwise.sign
floor = _elementwise.floor
ceil = _elementwise.ceil
trunc = _elementwise.trunc
round = _elementwise.round
exp = _elementwise.exp
expm1 = _elementwise.expm1
sqrt = _elementwise.sqrt
rsqrt = _elementwise.rsqrt
square = _elementwise.square
reciprocal = _elementwise.reciprocal
log = _elementwise.log
log2 = _elementwise.log2
log10 = _elementwise.log10
log1p = _elementwise.log1p
sin = _elementwise.sin
cos = _elementwise.cos
tan = _elementwise.tan
asin = _elementwise.asin
acos = _elementwise.acos
atan = _elementwise.atan
relu = _elementwise.relu
sigmoid = _elementwise.sigmoid
tanh = _elementwise.tanh
softmax = _elementwise.softmax
log_softmax = _elementwise.log_softmax
isnan = _elementwise.isnan
isinf = _elementwise.isinf
isfinite = _elementwise.isfinite
nan_to_num = _elementwise.nan_to_num
logical_not = _elementwise.logical_not
bitwise_not = _elementwise.bitwise_not
clone = _elementwise.clone

sum = _reductions.sum
prod = _reductions.prod
mean = _reductions.mean
var = _reductions.var
std = _reductions.std
norm = _reductions.norm
logsumexp = _reductions.logsumexp
cumsum = _reductions.cumsum
any = _reductions.any
all = _reductions.all
count_nonzero = _reductions.count_nonzero

max = _ordering.max
min = _ordering.min
amax = _ordering.amax
amin = _ordering.amin
argmax = _ordering.argmax
argmin = _ordering.argmin
argsort = _ordering.argsort
sort = _ordering.sort
topk = _ordering.topk
median = _ordering.median
unique = _ordering.unique
bincount = _ordering.bincount
histc = _ordering.histc

reshape = _shapes.reshape
flatten = _shapes.flatten
ravel = _shapes.ravel
unflatten = _shapes.unflatten
squeeze = _shapes.squeeze
unsqueeze = _shapes.unsqueeze
permute = _shapes.permute
transpose = _shapes.transpose
t = _shapes.t
movedim = _shapes.movedim
diagonal = _shapes.diagonal
swapaxes = _shapes.transpose
moveaxis = _shapes.movedim
broadcast_to = _shapes.expand

split = _joining.split
chunk = _joining.chunk
unbind = _joining.unbind
tile = _joining.tile
repeat_interleave = _joining.repeat_interleave
flip = _joining.flip
rot90 = _joining.rot90
roll = _joining.roll
cat = _joining.cat
concat = _joining.cat
concatenate = _joining.cat
stack = _joining.stack
vstack = _joining.vstack
hstack = _joining.hstack
meshgrid = _joining.meshgrid

select = _indexing.select
narrow = _indexing.narrow
index_select = _indexing.index_select
masked_select = _indexing.masked_select
gather = _indexing.gather
scatter = _indexing.scatter
scatter_add = _indexing.scatter_add
nonzero = _indexing.nonzero

matmul = _products.matmul
mm = _products.mm
bmm = _products.bmm
mv = _products.mv
dot = _products.dot
outer = _products.outer
trace = _products.trace
diag = _products.diag
tril = _products.tril
triu = _products.triu
einsum = _products.einsum

bernoulli = _sampling.bernoulli
multinomial = _sampling.multinomial
rand = _sampling.rand
randn = _sampling.randn
randint = _sampling.randint
randperm = _sampling.randperm
rand_like = _sampling.rand_like
randn_like = _sampling.randn_like
randint_like = _sampling.randint_like
normal = _sampling.normal

tensor = _creation.tensor
as_tensor = _creation.as_tensor
from_numpy = _creation.from_numpy
zeros = _creation.zeros
ones = _creation.ones
full = _creation.full
zeros_like = _creation.zeros_like
ones_like = _creation.ones_like
full_like = _creation.full_like
arange = _creation.arange
linspace = _creation.linspace
eye = _creation.eye
empty = _creation.zeros
empty_like = _creation.zeros_like

BoolTensor = _conversion.BoolTensor
ByteTensor = _conversion.ByteTensor
CharTensor = _conversion.CharTensor
ShortTensor = _conversion.ShortTensor
IntTensor = _conversion.IntTensor
LongTensor = _conversion.LongTensor
HalfTensor = _conversion.HalfTensor
FloatTensor = _conversion.FloatTensor
DoubleTensor = _conversion.DoubleTensor

uint8 = _dtypes.uint8
int8 = _dtypes.int8
int16 = _dtypes.int16
int32 = _dtypes.int32
int64 = _dtypes.int64
float16 = _dtypes.float16
float32 = _dtypes.float32
float64 = _dtypes.float64
bool = _dtypes.bool_
short = _dtypes.int16
int = _dtypes.int32
long = _dtypes.int64
half = _dtypes.float16
float = _dtypes.float32
double = _dtypes.float64
get_default_dtype = _dtypes.get_default_dtype
promote_types = _dtypes.promote_types

no_grad = _grad_mode.no_grad
enable_grad = _grad_mode.enable_grad
inference_mode = _grad_mode.inference_mode
set_grad_enabled = _grad_mode.set_grad_enabled
is_grad_enabled = _grad_mode.is_grad_enabled

Generator = _random.Generator
default_generator = _random.default_generator
manual_seed = _random.manual_seed
initial_seed = _random.initial_seed
seed = _random.seed
use_deterministic_algorithms = _random.use_deterministic_algorithms
random = _random

set_printoptions = _printing.set_printoptions

save = _serialization.save
load = _serialization.load

device = _devices.device
get_default_device = _devices.get_default_device
set_default_device = _devices.set_default_device
set_float32_matmul_precision = _devices.set_float32_matmul_precision

Size = _size.Size

Tensor = _core.Tensor
is_tensor = _core.is_tensor

numel = Tensor.numel
is_floating_point = Tensor.is_floating_point
detach = Tensor.detach
dtype = _numpy.dtype
finfo = _numpy.finfo
iinfo = _numpy.iinfo
e = _math.e
inf = _math.inf
nan = _math.nan
pi = _math.pi
newaxis = None
