"""Constructors that check types and simplify. No rule here changes a floating-point result."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache

import numpy as np

from ynncore.errors import DTypeError
from ynncore.ir import algebra, scalars
from ynncore.ir.expr import (
    COMPARISONS,
    Apply,
    Bitcast,
    Cast,
    Checked,
    Const,
    Dim,
    Expr,
    Guard,
    Op,
    Operand,
    Previous,
    Reduce,
    Reducer,
    Select,
    Var,
)
from ynncore.ir.types import INDEX, DType
from ynncore.ir.value_ranges import ROUNDINGS, fits


def const(value: Operand, dtype: DType = INDEX) -> Expr:
    """A number as a constant of the given type. An expression passes through."""
    if isinstance(value, Expr):
        return value
    if dtype is INDEX and type(value) is int and abs(value) < 1 << 62:
        return algebra.number(value)
    if dtype.is_float:
        with np.errstate(over="ignore"):
            return Const(float(dtype.numpy.type(value)), dtype)
    if not (dtype.limits[0] <= value <= dtype.limits[1] and value == int(value)):
        raise DTypeError(f"{value} is not a value of type {dtype}. Convert the other operand first.")
    return Const(bool(value) if dtype is DType.BOOL else int(value), dtype)


def dim(size: Dim) -> Dim:
    """A size as a Python int, where it is known."""
    if isinstance(size, Const):
        return int(size.value)
    return size if isinstance(size, Expr) else int(size)


def product(sizes: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for size in sizes:
        total = total * size
    return dim(total)


def ceil_div(size: Dim, step: Dim) -> Dim:
    return dim((size + step - 1) // step)


def axis(name: str, extent: Dim) -> Var:
    return Var(name, const(extent), INDEX)


def _unify(operands: Sequence[Operand]) -> tuple[Expr, ...]:
    """Operands as expressions of one type, which plain numbers adopt."""
    dtypes = {operand.dtype for operand in operands if isinstance(operand, Expr)}
    if len(dtypes) > 1:
        found = " and ".join(sorted(map(str, dtypes)))
        raise DTypeError(f"operands have types {found}. Convert one of them.")
    dtype = dtypes.pop() if dtypes else INDEX
    return tuple(const(operand, dtype) for operand in operands)


def apply(op: Op, *arguments: Operand) -> Expr:
    """Index arithmetic repeats itself a great deal. What reads memory is not kept, so that arrays can go."""
    for argument in arguments:
        if type(argument) is not int and not (isinstance(argument, Expr) and not argument.reads):
            return _apply(op, *arguments)
    return _remembered(op, *arguments)


def _apply(op: Op, *arguments: Operand) -> Expr:
    operands = _unify(arguments)
    dtype = operands[0].dtype
    if dtype is INDEX and (result := _apply_to_indices(op, operands)) is not None:
        return result
    if (op.is_bitwise if dtype.is_float else op.needs_floats) or (dtype is DType.BOOL and not op.takes_bools):
        raise DTypeError(f"{op.name.lower()} is not defined for {dtype}. Convert the operand first.")
    if dtype.arithmetic is not dtype:
        return apply(op, *(cast(operand, dtype.arithmetic) for operand in operands))
    if op in ROUNDINGS and not dtype.is_float:
        return operands[0]
    constants = [operand for operand in operands if isinstance(operand, Const)]
    if len(constants) == len(operands):
        with np.errstate(all="ignore"):
            folded = scalars.FUNCTIONS[op](*(np.array(c.value, dtype.numpy) for c in constants))
        return const(folded.item(), DType.BOOL if op in COMPARISONS else dtype)
    if constants and len(operands) == 2 and (result := _drop_identity(op, *operands)) is not None:
        return result
    if (result := _cancelled(op, operands)) is not None:
        return result
    return Apply(op, operands)


_remembered = lru_cache(maxsize=1 << 13)(_apply)


def _drop_identity(op: Op, left: Expr, right: Expr) -> Expr | None:
    known, other = (right, left) if isinstance(right, Const) else (left, right)
    assert isinstance(known, Const)
    if known.dtype is DType.BOOL and op in (Op.AND, Op.OR):
        return other if known.value == (op is Op.AND) else known
    if known.value == 1 and (op is Op.MUL or (op is Op.DIV and known is right)):
        return other
    if known.value == 0 and known.dtype.is_integer and (op is Op.ADD or (op is Op.SUB and known is right)):
        return other
    least, most = known.dtype.limits
    if (op is Op.MAX and known.value == least) or (op is Op.MIN and known.value == most):
        return other
    return None


def _cancelled(op: Op, operands: tuple[Expr, ...]) -> Expr | None:
    """(n + c) − c is n, for integers. A zero point goes this way where a dequantize follows a quantize."""
    match op, operands:
        case Op.SUB, (Apply(Op.ADD, (number, Const() as added)), taken) if added is taken:
            return number if number.dtype.is_integer else None
    return None


def _apply_to_indices(op: Op, operands: tuple[Expr, ...]) -> Expr | None:
    match op:
        case Op.ADD:
            return algebra.add(operands[0], operands[1])
        case Op.SUB:
            return algebra.add(operands[0], operands[1], -1)
        case Op.MUL:
            return algebra.multiply(*operands)
        case Op.NEG:
            return algebra.add(const(0), operands[0], -1)
        case Op.FLOORDIV:
            return algebra.floordiv(*operands)
        case Op.MOD:
            return algebra.mod(*operands)
        case Op.MIN | Op.MAX:
            return algebra.extremum(op, *operands)
        case Op.ABS:
            return maximum(operands[0], -operands[0])
        case Op.DIV:
            raise DTypeError("sizes and indices divide with //, not /.")
    if op in COMPARISONS and (verdict := algebra.decide(op, *operands)) is not None:
        return const(verdict, DType.BOOL)
    if op in (Op.LT, Op.LE):
        left, right = operands
        if (part := algebra.deciding_part(right - left - 1 if op is Op.LT else right - left)) is not None:
            return part >= 0
    return None


def minimum(left: Operand, right: Operand) -> Expr:
    return apply(Op.MIN, left, right)


def maximum(left: Operand, right: Operand) -> Expr:
    return apply(Op.MAX, left, right)


def clamp(value: Operand, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(value, low), high)


def equal(left: Operand, right: Operand) -> Expr:
    return apply(Op.EQ, left, right)


def all_of(conditions: Iterable[Expr]) -> Expr:
    result = const(True, DType.BOOL)
    for condition in conditions:
        result = result & condition
    return result


def is_true(condition: Expr) -> bool:
    """Whether a condition is proven: it holds whatever its variables and symbols are."""
    return condition is const(True, DType.BOOL)


def cast(value: Operand, dtype: DType) -> Expr:
    if not isinstance(value, Expr):
        return const(value, dtype)
    if value.dtype is dtype:
        return value
    match value:
        case Const(number, source):
            with np.errstate(all="ignore"):
                return const(scalars.convert(np.array(number, source.numpy), source, dtype).item(), dtype)
        case Cast(inner, wide) if wide is inner.dtype.arithmetic and dtype is inner.dtype:
            return inner
        case Cast(inner, narrow) if narrow.is_integer and dtype is inner.dtype is DType.I32:
            if fits(inner, narrow):
                return inner
    if value.dtype.is_float and dtype.is_integer and dtype.bits < 8:
        # Floats saturate, and the step from a byte to the packed type alone would wrap.
        value = clamp(cast(value, dtype.arithmetic), *dtype.limits)
    # Storage types convert only to and from the type that they are computed in.
    for step in (value.dtype.arithmetic, dtype.arithmetic):
        if step not in (value.dtype, dtype):
            return cast(cast(value, step), dtype)
    return Cast(value, dtype)


def bitcast(value: Expr, dtype: DType) -> Expr:
    if isinstance(value, Bitcast):
        value = value.value
    return value if value.dtype is dtype else Bitcast(value, dtype)


def select(condition: Expr, then: Operand, otherwise: Operand, kind: type[Select] = Select) -> Expr:
    if condition.dtype is not DType.BOOL:
        raise DTypeError(f"a condition must be bool, not {condition.dtype}.")
    first, second = _unify((then, otherwise))
    if isinstance(condition, Const):
        return first if condition.value else second
    return first if first is second else kind(condition, first, second)


def guard(condition: Expr, then: Operand, otherwise: Operand) -> Expr:
    """A select for arms that would read out of bounds where they are not chosen."""
    return select(condition, then, otherwise, Guard)


def checked(index: Expr, extent: Dim, message: str) -> Expr:
    """An integer from data as an index below `extent`; any other value fails the run."""
    index = cast(index, INDEX)
    if all_of((index >= 0, index < extent)) is const(True, DType.BOOL):
        return index
    return Checked(index, const(extent), message)


def previous(along: Expr, initial: Expr, at: Sequence[Expr] = ()) -> Expr:
    """A scan's element one step back. An axis of size 1 comes as the constant 0, and has only the start."""
    return Previous(along, initial, tuple(at)) if isinstance(along, Var) else initial


def make_reducer(
    name: str,
    identities: Sequence[Expr],
    combine: Callable[[Sequence[Expr], Sequence[Expr]], Sequence[Expr]],
) -> Reducer:
    left, right = (
        tuple(Var(f"{side}{i}", None, identity.dtype) for i, identity in enumerate(identities))
        for side in ("left", "right")
    )
    return Reducer(name, left, right, tuple(combine(left, right)), tuple(identities))


@cache
def primitive_reducer(op: Op, dtype: DType) -> Reducer:
    """The reducer for `ADD`, `MUL`, `MIN` or `MAX`."""
    low, high = dtype.limits
    name, identity = {Op.ADD: ("sum", 0), Op.MUL: ("prod", 1), Op.MIN: ("min", high), Op.MAX: ("max", low)}[
        op
    ]
    return make_reducer(name, [const(identity, dtype)], lambda a, b: [apply(op, a[0], b[0])])


def reduce_tuple(reducer: Reducer, axes: Sequence[Var], sources: Sequence[Expr]) -> tuple[Expr, ...]:
    """Each component of `sources`, combined over `axes`."""
    from ynncore.ir.traverse import substitute

    single = {variable: const(0) for variable in axes if variable.extent is const(1)}
    looped = tuple(variable for variable in axes if variable not in single)
    parts = tuple(substitute(source, single) for source in sources)
    if any(variable.extent is const(0) for variable in looped):
        return reducer.identities
    return tuple(Reduce(reducer, looped, parts, i) for i in range(len(parts))) if looped else parts


def reduce(op: Op, axes: Sequence[Var], source: Expr) -> Expr:
    return reduce_tuple(primitive_reducer(op, source.dtype), axes, [source])[0]
