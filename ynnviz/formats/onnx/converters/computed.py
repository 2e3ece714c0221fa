"""Operators whose shapes, axes or positions are computed from data during the run.

Each works out the sizes of its result as formulas of those operands' elements, and binds them to symbols.
What follows is an ordinary operator on symbolic sizes. An operand that simply lists sizes needs nothing here,
since `NodeArguments.sizes` binds it.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, constant
from ynncore.ir import build
from ynncore.ir.expr import Const, Dim, Expr, Op
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.slicing import from_end
from ynncore.ops.composing.precision import converted
from ynncore.ops.dynamic.reading import Stretch
from ynncore.ops.dynamic.stretching import stretched
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast, Reshape, Slice
from ynncore.ops.movement.sources import Iota, Sizes
from ynncore.ops.pointwise.elementwise import Math
from ynnviz.formats.onnx.call import CONVERTERS, Converter, NodeArguments


@dataclass(frozen=True)
class _Fallback:
    convert: Converter
    sizes: tuple[str, ...]
    """The operands that the usual converter needs to follow from the inputs' shapes."""
    constants: tuple[str, ...]
    """Those that it needs to be constant."""


_FALLBACKS: dict[str, _Fallback] = {}
_BROADCASTING = {
    *("Add", "Sub", "Mul", "Div", "Mod", "Pow", "Min", "Max", "Sum", "Mean", "Where", "And", "Or", "Xor"),
    *("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"),
    *("BitShift", "BitwiseAnd", "BitwiseOr", "BitwiseXor"),
}


def _if_computed(
    *kinds: str, sizes: tuple[str, ...] = (), constants: tuple[str, ...] = ()
) -> Callable[[Converter], Converter]:
    def register(convert: Converter) -> Converter:
        _FALLBACKS.update(dict.fromkeys(kinds, _Fallback(convert, sizes, constants)))
        return convert

    return register


def converter_for(call: NodeArguments, usual: Converter) -> Converter:
    """The usual converter, unless it needs to know an operand that comes from data."""
    if (operands := _stretched(call)) is not None:
        return lambda call: usual(call.with_operands(*operands))
    fallback = _FALLBACKS.get(call.kind)
    if fallback is None or (
        all(map(call.is_size, fallback.sizes)) and all(map(call.is_constant, fallback.constants))
    ):
        return usual
    return fallback.convert


def _stretched(call: NodeArguments) -> list[Value] | None:
    """The operands at one shape, if one has a size that may be a 1 that broadcasts."""
    if call.kind in _BROADCASTING and call.opset >= 7:
        operands = stretched([*call.inputs], call.data_sizes.is_from_data)
    elif call.kind == "MatMul":
        operands = stretched([*call.inputs], kept=2)
    elif call.kind == "Expand" and call.is_size("shape"):
        operands = [*stretched([call.x], beside=call.sizes("shape")), *call.inputs[1:]]
    else:
        return None
    return None if all(map(operator.is_, operands, call.inputs)) else operands


def _integers(call: NodeArguments, name: str) -> list[Expr]:
    value = call.operand(name)
    return list(map(build.const, call.integers(name))) if value is None else call.formulas(value)


def _axes(call: NodeArguments, name: str, rank: int) -> list[Expr]:
    message = f"an axis is out of range for {rank} dimensions."
    axes = [build.const(from_end(axis, rank)) for axis in _integers(call, name)]
    from_data = [axis for axis in axes if call.data_sizes.reads_data(axis)]
    require(build.all_of((axis >= 0) & (axis < rank) for axis in axes if axis not in from_data), message)
    return [build.checked(axis, rank, message) if axis in from_data else axis for axis in axes]


def _by_axis(axes: Sequence[Expr], given: Sequence[Dim], defaults: Sequence[Dim]) -> list[Expr]:
    """For each axis, the number that is given for it, or else its default."""
    chosen = list(map(build.const, defaults))
    for axis, number in zip(axes, given, strict=True):
        chosen = [build.select(build.equal(axis, place), number, old) for place, old in enumerate(chosen)]
    return chosen


def _among(axes: Sequence[Expr], rank: int) -> list[Expr]:
    """For each axis, 1 if it is one of `axes`, and 0 if not."""
    return _by_axis(axes, [1] * len(axes), [0] * rank)


def _without(shape: Sequence[Dim], axes: Sequence[Expr]) -> list[Expr]:
    """The sizes that are left once those of `axes` are taken out."""
    is_gone = _among(axes, len(shape))
    places = [
        build.select(build.equal(gone, 1), -1, axis - sum(is_gone[:axis]))
        for axis, gone in enumerate(is_gone)
    ]
    return _by_axis(places, shape, [1] * (len(shape) - len(axes)))


@_if_computed("Reshape", sizes=("shape",))
def reshape(call: NodeArguments) -> Value:
    x, wanted = call.x, _integers(call, "shape")
    if not call.attribute("allowzero"):
        copied = (
            build.select(build.equal(size, 0), own, size) for size, own in zip(wanted, x.shape, strict=False)
        )
        wanted[: x.rank] = copied
    if -1 not in map(build.dim, wanted):
        given = build.product(build.select(build.equal(size, -1), 1, size) for size in wanted)
        rest = build.const(build.product(x.shape)) // given
        wanted = [
            size if isinstance(size, Const) else build.select(build.equal(size, -1), rest, size)
            for size in wanted
        ]
    return Reshape(call.data_sizes.bind("size", wanted))(x)


@_if_computed("Expand", sizes=("shape",))
def expand(call: NodeArguments) -> Value:
    x, wanted = call.x, _integers(call, "shape")
    for back, own in enumerate(x.shape[::-1][: len(wanted)], 1):
        wanted[-back] = build.select(build.equal(wanted[-back], 1), own, wanted[-back])
    shape = call.data_sizes.bind("size", wanted)
    target = list(x.shape)
    for back, (own, size) in enumerate(zip(x.shape[::-1], shape[::-1], strict=False), 1):
        target[-back] = size if isinstance(own, Expr) else own
    return Broadcast(shape)(x if tuple(target) == x.shape else Stretch(tuple(target))(x))


@_if_computed("Squeeze", constants=("axes",))
def squeeze(call: NodeArguments) -> Value:
    x = call.x
    return Reshape(call.data_sizes.bind("size", _without(x.shape, _axes(call, "axes", x.rank))))(x)


@_if_computed("Unsqueeze", constants=("axes",))
def unsqueeze(call: NodeArguments) -> Value:
    x = call.x
    rank = x.rank + len(_integers(call, "axes"))
    places = _without(range(rank), _axes(call, "axes", rank))
    return Reshape(call.data_sizes.bind("size", _by_axis(places, x.shape, [1] * rank)))(x)


@_if_computed(
    *(f"Reduce{kind}" for kind in ("Sum", "Prod", "Min", "Max", "Mean", "SumSquare", "L1", "L2")),
    "ReduceLogSum",
    "ReduceLogSumExp",
    constants=("axes",),
)
def reduction(call: NodeArguments) -> Value:
    """Each axis becomes two, of which one has size 1. The second of each pair is reduced."""
    x = call.x
    axes = _axes(call, "axes", x.rank)
    kept = _by_axis(axes, [1] * len(axes), x.shape)
    is_reduced = _among(axes, x.rank)
    reduced = [
        build.select(build.equal(flag, 1), size, 1) for flag, size in zip(is_reduced, x.shape, strict=True)
    ]
    final = kept if call.attribute("keepdims") else _without(x.shape, axes)
    bound = call.data_sizes.bind(
        "size", [*(size for pair in zip(kept, reduced, strict=True) for size in pair), *final]
    )
    paired, odd = Reshape(bound[: 2 * x.rank])(x), constant(np.arange(1, 2 * x.rank, 2))
    return Reshape(bound[2 * x.rank :])(_usual(call.with_operands(paired, odd)))


@_if_computed("CumSum", "CumProd", constants=("axis",))
def cumulative(call: NodeArguments) -> Value:
    """The axes before the given one become one axis, and so do those after it."""
    x = call.x
    (axis,) = _axes(call, "axis", x.rank)
    parts = (
        build.product(build.select(test(place), size, 1) for place, size in enumerate(x.shape))
        for test in (lambda p: axis > p, lambda p: build.equal(axis, p), lambda p: axis < p)
    )
    grouped = Reshape(call.data_sizes.bind("size", parts))(x)
    return Reshape(x.shape)(_usual(call.with_operands(grouped, constant(np.array(1)))))


def _usual(call: NodeArguments) -> Value:
    result = CONVERTERS[call.kind](call)
    assert isinstance(result, Value)
    return result


@_if_computed("Pad", sizes=("pads",), constants=("axes",))
def pad(call: NodeArguments) -> Value:
    x, pads = call.x, _integers(call, "pads")
    axes = _axes(call, "axes", x.rank) or list(map(build.const, range(x.rank)))
    require(len(pads) == 2 * len(axes), f"{len(axes)} axes need twice as many pads, not {len(pads)}.")
    sides = (_by_axis(axes, side, [0] * x.rank) for side in (pads[: len(axes)], pads[len(axes) :]))
    amounts = call.data_sizes.bind_signed("padding", [amount for side in sides for amount in side])
    return _usual(call.with_operands(x, call.known(Sizes(amounts)()), call.operand("constant_value")))


@_if_computed("Slice", sizes=("starts", "ends"), constants=("axes", "steps"))
def strided_slice(call: NodeArguments) -> Value:
    x, firsts = call.x, _integers(call, "starts")
    axes = _axes(call, "axes", x.rank) or list(map(build.const, range(len(firsts))))
    steps = _by_axis(axes, _integers(call, "steps") or [1] * len(axes), [1] * x.rank)
    begins, ends = _by_axis(axes, firsts, [0] * x.rank), _by_axis(axes, _integers(call, "ends"), x.shape)
    is_sliced = _among(axes, x.rank)
    spans = [
        (0, extent) if build.dim(flag) == 0 else _span(begin, end, step, extent)
        for flag, begin, end, step, extent in zip(is_sliced, begins, ends, steps, x.shape, strict=True)
    ]
    bound = call.data_sizes.bind("slice", [number for span in spans for number in span])
    starts, sizes = list(bound[::2]), list(bound[1::2])
    strides = call.data_sizes.bind_signed("step", steps)
    for axis, stride in enumerate(strides):
        if not isinstance(stride, int):
            x = Gather(axis)(x, Iota((sizes[axis],), DType.I64, starts[axis], (stride,))())
            starts[axis] = 0
    fixed = tuple(stride if isinstance(stride, int) else 1 for stride in strides)
    return Slice(tuple(starts), tuple(sizes), fixed)(x)


def _span(begin: Expr, end: Expr, step: Expr, extent: Dim) -> tuple[Expr, Expr]:
    """The first position of a slice and its length. A step of 0 gives a negative length, which is refused."""
    is_forwards = step > 0
    highest = build.select(is_forwards, extent, extent - 1)
    first = build.maximum(build.minimum(from_end(begin, extent), highest), 0)
    stop = build.minimum(build.maximum(from_end(end, extent), build.select(is_forwards, 0, -1)), highest)
    distance = build.select(is_forwards, stop - first, build.minimum(first, highest) - stop)
    length = build.ceil_div(build.maximum(distance, 0), build.maximum(abs(step), 1))
    return first, build.select(build.equal(step, 0), -1, length)


@_if_computed("Range", sizes=("start", "limit"), constants=("delta",))
def arange(call: NodeArguments) -> Value:
    dtype = call.x.dtype
    (start,), (limit,), (step,) = map(call.formulas, call.inputs)
    if dtype.is_float:
        start, limit, step = (build.cast(number, DType.F64) for number in (start, limit, step))
        steps = build.minimum(build.apply(Op.CEIL, (limit - start) / step), float(1 << 60))
        length = build.cast(build.cast(build.maximum(steps, 0), DType.I64), INDEX)
    else:
        distance = build.select(step > 0, limit - start, start - limit)
        length = build.const(build.ceil_div(build.maximum(distance, 0), build.maximum(abs(step), 1)))
    (count,) = call.data_sizes.bind("length", [build.select(build.equal(step, 0), -1, length)])
    if count == -1:
        raise ShapeError("delta cannot be 0.")
    if isinstance(start, Const) and isinstance(step, Const):
        return Iota((count,), dtype, start.value, (step.value,))()
    first, stride = (converted(Reshape(())(value), dtype.arithmetic) for value in call.inputs[::2])
    return converted(Math(Op.ADD)(first, Math(Op.MUL)(Iota((count,), dtype.arithmetic)(), stride)), dtype)
