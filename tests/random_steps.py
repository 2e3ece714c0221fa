"""The layers that random graphs are made of.

A step takes the draws, a tensor and that tensor's entry. It gives a tensor, a list of them, or None if it
does not apply.
"""

import operator
from dataclasses import replace

import numpy as np

from ynncore.graph.node import constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.movement import selection
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.einsum import Einsum
from ynncore.ops.products.linear import Dense
from ynncore.ops.quantized.convert import Dequantize, Quantize
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.ops.statistics import channel_norms
from ynncore.ops.transformer.attention import Attention
from ynnviz.api.tensor import tensor
from ynnviz.api.tensor.tensor import Tensor

STEPS = []

_KINDS = {
    "any": lambda dtype: True,
    "float": lambda dtype: dtype.is_float and dtype.bits >= 16,
    "integer": lambda dtype: dtype.is_integer and dtype.bits >= 8,
    "number": lambda dtype: _KINDS["float"](dtype) or _KINDS["integer"](dtype),
    "bool": lambda dtype: dtype is DType.BOOL,
}
_SMOOTH = [
    "tanh",
    "approx_tanh",
    "sigmoid",
    "erf",
    "approx_erf",
    "sin",
    "cos",
    "elu",
    "selu",
    "celu",
    "gelu",
    "hardswish",
    "hard_sigmoid",
]
_SMOOTH += ["swish", "softplus", "softsign", "mish", "leaky_relu", "square"]


def step(kind, *, ranks=range(9), weight=1, rounds=False, needs_exact=False):
    """Registers a step. One that `rounds` gives inexact floats; the others keep their input's exactness."""

    def register(function):
        STEPS.extend([(function, kind, ranks, rounds, needs_exact)] * weight)
        return function

    return register


def take_step(draws, entry):
    """Pairs of a new tensor and whether it is exact."""
    x = entry.tensor
    function, kind, ranks, rounds, needs_exact = draws.pick(*STEPS)
    if not _KINDS[kind](x.value.dtype) or x.ndim not in ranks or needs_exact > entry.exact:
        return []
    made = function(draws, x, entry)
    results = [] if made is None else [made] if isinstance(made, Tensor) else made
    return [(y, entry.exact and not rounds) for y in results if y is not x and y.value.dtype in draws.types]


def _fixed(*sizes):
    return all(isinstance(size, int) and size > 0 for size in sizes)


def _some_padding(draws):
    return draws.pick("same", "same", "valid", [(draws.between(0, 1), draws.between(0, 1)) for _ in "hw"])


def _pair(draws, *options):
    return draws.pick(*options), draws.pick(*options)


@step("float", weight=5, rounds=True)
def smooth(draws, x, entry):
    return getattr(x, draws.pick(*_SMOOTH))()


@step("float", weight=3, rounds=True)
def special(draws, x, entry):
    match draws.between(0, 4):
        case 0:
            return getattr(abs(x) + 0.5, draws.pick("sqrt", "rsqrt", "cbrt", "log", "log1p", "reciprocal"))()
        case 1:
            return getattr(x.clip(-1, 1), draws.pick("exp", "expm1", "tan"))()
        case 2:
            return (abs(x) + 0.5) ** draws.pick(2, 0.5, -1, draws.partner(entry).clip(-1, 1))
        case 3:
            return x.arctan2(abs(draws.partner(entry)) + 0.5)
    return draws.pick(x.polynomial([0.5, -1, 0.25]), x.gelu(approximate=True))


@step("number", weight=3)
def bounded(draws, x, entry):
    other = draws.partner(entry)
    return draws.pick(x.relu(), x.relu6(), x.clip(1, 2), abs(x), -x, x.minimum(other), x.maximum(other))


@step("number", weight=4, rounds=True)
def arithmetic(draws, x, entry):
    other = draws.partner(replace(entry, exact=False))
    combine = draws.pick(operator.add, operator.sub, operator.mul, Tensor.squared_difference, Tensor.prelu)
    return combine(*draws.pick((x, other), (other, x)))


@step("float", rounds=True)
def divide(draws, x, entry):
    return x / (abs(draws.partner(entry)) + 1)


@step("float", weight=3, needs_exact=True)
def rounding(draws, x, entry):
    name = draws.pick("floor", "ceil", "round", "trunc", "sign", "round_to_bf16", "isnan", "isinf")
    return draws.pick(getattr(x, name)(), getattr(x, name)(), x.copysign(draws.partner(entry)), x.fmod(0.75))


@step("integer", weight=3)
def bits(draws, x, entry):
    other = draws.partner(entry)
    divisor = other.clip(1, 9)
    unary = (~x, x.bitwise_count(), x.leading_zeros(), x.sign(), x << (other & 7), x >> (other & 7))
    return draws.pick(*unary, x & other, x | other, x ^ other, x // divisor, x % divisor, x.fmod(divisor))


@step("bool", weight=2)
def logic(draws, x, entry):
    other = draws.partner(entry)
    return draws.pick(~x, x & other, x | other, x ^ other, x.any(), x.all(keepdims=True))


@step("number", needs_exact=True)
def compare(draws, x, entry):
    test = draws.pick(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
    mask = test(x, draws.partner(entry))
    return draws.pick(mask, tensor.where(mask, x, draws.partner(entry)))


@step("any", weight=2, needs_exact=True)
def convert(draws, x, entry):
    return x.astype(draws.pick(draws.types[0], draws.pick(*draws.types)))


@step("float", ranks=[4], weight=8, rounds=True)
def convolve(draws, x, entry):
    channels = x.shape[-1]
    if not _fixed(channels):
        return None
    options = {"stride": _pair(draws, 1, 1, 2, 3), "dilation": _pair(draws, 1, 1, 1, 2), "bias": draws.coin()}
    options |= {"padding": _some_padding(draws), "seed": draws.between(0, 99)}
    kernel = draws.pick(1, 3, 3, _pair(draws, 1, 2, 3, 5))
    groups = draws.pick(1, *(count for count in (1, 2, 3) if channels % count == 0))
    outputs = groups * draws.pick(1, 3, 4, 8, 17, 21)
    match draws.between(0, 5):
        case 0:
            return x.depthwise_conv2d(kernel, multiplier=draws.pick(1, 1, 2), **options)
        case 1:
            return x.deconv2d(outputs, kernel, groups=groups, output_padding=draws.between(0, 1), **options)
        case 2:
            return x.conv2d(outputs, draws.pick(1, 3), groups=groups)
    return x.conv2d(outputs, kernel, groups=groups, **options)


@step("float", ranks=range(1, 9), weight=2, rounds=True)
def product(draws, x, entry):
    if x.ndim > 1 and not draws.between(0, 2):
        return x.tanh() @ (x.mT * 0.25)
    return x.dense(draws.pick(1, 7, 16, 33), bias=draws.coin()) if _fixed(x.shape[-1]) else None


@step("integer", ranks=range(1, 9))
def integer_product(draws, x, entry):
    return x @ draws.data((x.shape[-1], draws.pick(1, 7, 17)), x.dtype) if _fixed(x.shape[-1]) else None


@step("float", ranks=[2, 3, 4], weight=2, needs_exact=True)
def quantized_layer(draws, x, entry):
    if not draws.quantized or not _fixed(x.shape[-1]):
        return None
    storage, zero = draws.pick((DType.I8, -3), (DType.U8, 120))
    outputs, window = draws.pick(1, 7, 17), (3, 3) * (x.ndim == 4)
    layer = Conv(_pair(draws, 1, 2), (1, 1), "same") if window else Dense()
    data = draws.data((outputs, *window, x.shape[-1]), draws.pick(DType.I8, DType.I8, DType.I4, DType.I2))
    scales = (1 + np.arange(outputs) % 3) / (2 ** DType.of(data.dtype).bits * np.sqrt(data[0].size))
    weights = constant(data, "weights", Quantization(scales, 0, 0))
    q = Quantize(Quantization(2**-5, zero), storage)(x.value)
    return Tensor(Dequantize()(Quantized(layer, Quantization(0.05, zero), storage)(q, weights)))


def _pool_options(draws):
    options = {"window": _pair(draws, 2, 3), "stride": _pair(draws, 1, 2, 3), "padding": _some_padding(draws)}
    return options | {"ceil_mode": draws.coin()}


@step("number", ranks=[4], weight=2)
def max_pool(draws, x, entry):
    return x.max_pool(**_pool_options(draws), dilation=draws.pick(1, 1, 2))


@step("float", ranks=[4], weight=2, rounds=True)
def average_pool(draws, x, entry):
    return x.average_pool(**_pool_options(draws), count_include_pad=draws.coin())


@step("number", ranks=[4], needs_exact=True)
def argmax_pool(draws, x, entry):
    window, stride = draws.pick((2, 2), (3, 2))
    values, positions = x.argmax_pool(window, stride)
    return draws.pick([values, positions], values.unpool(positions, window, stride, size=x.shape[1:3]))


@step("float", ranks=[3, 4], rounds=True)
def resize(draws, x, entry):
    sizes = [draws.pick(2 * size, size + 1, draws.between(1, 9)) for size in x.shape[1:-1]]
    coordinates = draws.pick("half_pixel", "asymmetric", "align_corners")
    mode = draws.pick("nearest", "linear", "linear", "cubic")
    return x.resize(sizes, mode, coordinates=coordinates, antialias=not draws.between(0, 3))


@step("float", ranks=range(1, 9), weight=2, rounds=True)
def normalize(draws, x, entry):
    axis, channels = draws.pick(-1, draws.axis(x)), x.shape[-1]
    options = [x.softmax(axis), x.log_softmax(axis), x.layer_norm(axis=draws.axes(x), epsilon=0.1)]
    if _fixed(channels):
        scale, bias, mean = draws.data((3, channels), "f32")
        options += [x.layer_norm(scale, bias, epsilon=0.1), x.rms_norm(scale, epsilon=0.1)]
        options += [x.batch_norm(scale, bias, mean, abs(bias) + 0.5)]
        angles = bias[: channels // 2]
        options += [x.rope(np.cos(angles), np.sin(angles), interleaved=draws.coin())] * (channels > 1)
    return draws.pick(*options)


@step("number", ranks=range(1, 9), weight=2, rounds=True)
def accumulate(draws, x, entry):
    axes, keepdims, axis = draws.axes(x), draws.coin(), draws.axis(x)
    if not draws.between(0, 4):
        return x.cumsum(axis, exclusive=draws.coin(), reverse=draws.coin())
    if not draws.between(0, 5):
        return draws.pick(x.clip(-1, 1).prod(axis), x.sum(axes, initial=2))
    names = ("sum", "sum_squared") + ("mean", "mean", "mean_squared", "var") * x.value.dtype.is_float
    return getattr(x, draws.pick(*names))(axes, keepdims)


@step("number", ranks=range(1, 8))
def extreme(draws, x, entry):
    return getattr(x, draws.pick("min", "max", "min_max"))(draws.axes(x), draws.coin())


@step("number", ranks=range(1, 9), needs_exact=True)
def rank(draws, x, entry):
    return draws.pick(x.argmax, x.argmin)(draws.axis(x), draws.coin(), last=draws.coin())


@step("any", ranks=range(1, 8), weight=2)
def regroup(draws, x, entry):
    axis = draws.between(0, x.ndim - 1)
    match draws.between(0, 6):
        case 0:
            return x.fuse_dims(axis) if axis + 1 < x.ndim else x.flatten()
        case 1:
            return x.split_dim(axis, (draws.pick(2, 3), -1)) if _fixed(x.shape[axis]) else x.copy()
        case 2:
            return draws.pick(x.expand_dims(axis), x.squeeze(), x.copy())
        case 3:
            return x.reshape(x.shape[::-1])
    return x.transpose(draws.generator.permutation(x.ndim))


@step("any", ranks=[4])
def shuffle(draws, x, entry):
    if draws.coin():
        return x.depth_to_space(2, depth_major=draws.coin()) if _fixed(x.shape[3]) else None
    even = x.pad([(0, 0), (0, x.shape[1] % 2), (0, x.shape[2] % 2), (0, 0)])
    return even.space_to_depth(2, depth_major=draws.coin())


@step("any", ranks=range(1, 9), weight=2)
def select(draws, x, entry):
    axis = draws.between(0, x.ndim - 1)
    match draws.between(0, 5):
        case 0:
            return x.split(draws.pick(2, 3) if _fixed(x.shape[axis]) and draws.coin() else [1], axis)
        case 1 if _fixed(x.shape[axis]):
            size = x.shape[axis]
            return x.gather(draws.generator.integers(-size, size, draws.pick((), (3,), (2, 2))), axis)
        case 2:
            return x.stencil(2, axis, stride=draws.between(1, 2), dilation=draws.between(1, 2))
    cut = draws.pick(np.s_[1:], np.s_[:-1], np.s_[::2], np.s_[::-1], np.s_[-2::-3], np.s_[1:4], 0, -1)
    return x[(slice(None),) * axis + (cut,)]


@step("integer", ranks=range(7))
def look_up(draws, x, entry):
    return tensor.constant(draws.data((8, 3), draws.pick(*draws.types))).gather(x & 7)


@step("any", ranks=range(1, 8), weight=2)
def enlarge(draws, x, entry):
    axis = draws.between(0, x.ndim - 1)
    other = draws.partner(entry).broadcast_to(x.shape)
    match draws.between(0, 5):
        case 0:
            return draws.pick(tensor.stack([x, other], axis), x.broadcast_to((2, *x.shape)))
        case 1:
            return x.tile([1 + (a == axis) for a in range(x.ndim)])
        case 2 | 3:
            return tensor.concatenate([x, other, x][: draws.between(2, 3)], axis)
    amounts = [_pair(draws, 0, 1, 2) if a == axis or draws.coin() else (0, 0) for a in range(x.ndim)]
    mode = draws.pick("constant", "constant", "edge", "reflect", "symmetric", "wrap")
    return x.pad(amounts, mode, draws.pick(0, 1))


@step("number", ranks=range(1, 9), rounds=True)
def count(draws, x, entry):
    return draws.pick(x + tensor.iota(x.shape, x.dtype, axis=draws.axis(x)), x.shape_tensor())


@step("float", ranks=[4], weight=2, rounds=True)
def imported_layer(draws, x, entry):
    """Operators that come from files, and have no method."""
    if not _fixed(x.shape[1]):
        x = x.transpose(0, 3, 1, 2)
    if not _fixed(x.shape[1]):
        return None
    scale, bias = map(constant, draws.data((2, x.shape[1]), x.dtype))
    bounded = x.tanh().value
    operator, *inputs = draws.pick(
        (channel_norms.GroupNorm(1, 0.1), x.value, scale, bias),
        (channel_norms.InstanceNorm(0.1), x.value, scale, bias),
        (channel_norms.LocalResponseNorm(3, 0.5), x.value),
        (channel_norms.LpNormalize(1, draws.pick(1, 2)), (abs(x) + 0.5).value),
        (Attention(ahead=draws.pick(None, 0)), bounded, bounded, x.value),
        (Einsum("nchw,c->wnh"), x.value, scale),
    )
    return Tensor(operator(*inputs))


@step("number", ranks=range(2, 9))
def imported_selection(draws, x, entry):
    if not _fixed(*x.shape) or not draws.between(0, 2):
        return Tensor(selection.Trilu(draws.coin(), draws.between(-1, 1))(x.value))
    positions = constant(draws.generator.integers(-x.shape[0], x.shape[0], (3, *x.shape[1:-1], 1)))
    return Tensor((selection.GatherNd() if x.ndim == 2 else selection.GatherElements())(x.value, positions))


@step("any", ranks=range(1, 9), weight=2)
def scatter(draws, x, entry):
    axis = draws.between(0, x.ndim - 1)
    if not _fixed(x.shape[axis]):
        return None
    indices = draws.generator.integers(-x.shape[axis], x.shape[axis], 3)
    updates = draws.partner(entry).broadcast_to(x.shape).gather(indices[::-1], axis)
    return x.scatter(indices, updates, axis, reduction=draws.pick("none", "max", "min"))


@step("float", ranks=[3, 4], weight=2, rounds=True)
def recur_or_sample(draws, x, entry):
    if not _fixed(x.shape[-1], *x.shape[1:3]):
        return None
    if x.ndim == 4:
        grid = tensor.constant(draws.generator.uniform(-1.3, 1.3, (1, 3, 5, 2)), x.dtype)
        padding = draws.pick("zeros", "border", "reflection")
        return x.grid_sample(grid.broadcast_to((x.shape[0], 3, 5, 2)), padding=padding)
    layer, direction = draws.pick(Tensor.lstm, Tensor.gru), draws.pick("forward", "reverse", "bidirectional")
    return layer(x.tanh(), 3, direction=direction, seed=draws.between(0, 999))
