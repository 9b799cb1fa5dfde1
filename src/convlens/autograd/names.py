"""The tensor functions that `convlens` itself offers. Every public name here is one of them."""

import math as _math
import typing as _typing

import numpy as _numpy

from convlens.autograd import arguments as _arguments
from convlens.autograd import devices as _devices
from convlens.autograd import dtypes as _dtypes
from convlens.autograd import grad_mode as _grad_mode
from convlens.autograd import random as _random
from convlens.autograd import serialization as _serialization
from convlens.autograd import size as _size
from convlens.autograd import tensor as _tensor
from convlens.autograd.ops import arithmetic as _arithmetic
from convlens.autograd.ops import conversion as _conversion
from convlens.autograd.ops import creation as _creation
from convlens.autograd.ops import joining as _joining
from convlens.autograd.ops import methods as _methods
from convlens.autograd.ops import printing as _printing
from convlens.autograd.ops import products as _products
from convlens.autograd.ops import sampling as _sampling

# The functions that are also methods are listed once, in ops/methods.py.
if _typing.TYPE_CHECKING:
    from convlens.autograd.ops.arithmetic import *  # noqa: F403
    from convlens.autograd.ops.elementwise import *  # noqa: F403
    from convlens.autograd.ops.indexing import *  # noqa: F403
    from convlens.autograd.ops.joining import *  # noqa: F403
    from convlens.autograd.ops.ordering import *  # noqa: F403
    from convlens.autograd.ops.products import *  # noqa: F403
    from convlens.autograd.ops.reductions import *  # noqa: F403
    from convlens.autograd.ops.sampling import *  # noqa: F403
    from convlens.autograd.ops.shapes import *  # noqa: F403
else:
    for _name, _function in vars(_methods.Functions).items():
        if callable(_function):
            _is_checked = hasattr(_function, "__wrapped__")
            globals()[_name] = _function if _is_checked else _arguments.public(_function)

where = _arithmetic.where
einsum = _products.einsum

cat = concat = concatenate = _joining.cat
stack = _joining.stack
vstack = _joining.vstack
hstack = _joining.hstack
meshgrid = _joining.meshgrid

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

Tensor = _tensor.Tensor
is_tensor = _tensor.is_tensor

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
