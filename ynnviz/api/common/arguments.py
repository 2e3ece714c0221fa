"""Checks on the arguments that users give the builder."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from functools import wraps
from numbers import Real
from reprlib import repr as brief
from typing import Any, ParamSpec, TypeAlias, TypeVar

import numpy as np

from ynncore.arrays import to_numpy
from ynncore.counts import is_whole
from ynncore.errors import ArgumentError, DTypeError, Error, ShapeError
from ynncore.graph.limits import MAX_ELEMENTS as MAX_ELEMENTS
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol
from ynncore.ir.types import INDEX, Data, DType

MAX_RANK = 8

Size: TypeAlias = int | str | Expr
"""A number, a symbol's name, or an entry of some tensor's shape."""
Axes: TypeAlias = int | Sequence[int] | None
P = ParamSpec("P")
T = TypeVar("T")


def reported(function: Callable[P, T]) -> Callable[P, T]:
    """Makes each failure of a builder call begin with the call's name."""

    @wraps(function)
    def call(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except Error as error:
            if hasattr(error, "cause"):  # a node has named it already
                raise
            failure = error
        except TypeError as error:
            signature = inspect.signature(function)
            try:
                signature.bind(*arguments, **options)
            except TypeError as mismatch:
                names = ", ".join(name for name in signature.parameters if name != "self")
                failure = ArgumentError(f"{mismatch}. The parameters are: {names or 'none'}.")
            else:
                raise error from None
        label, name = function.__name__.strip("_"), options.get("name")
        named = type(failure)(
            f"{label} '{name}': {failure}" if isinstance(name, str) else f"{label}: {failure}"
        )
        vars(named)["cause"] = str(failure)
        raise named from None

    return call


def is_list(given: object) -> bool:
    return isinstance(given, list | tuple | range) or (isinstance(given, np.ndarray) and given.ndim > 0)


def listed(given: Any) -> tuple[Any, ...]:
    """The items of a sequence, or a lone item."""
    return tuple(given) if is_list(given) else (given,)


def integer(given: object, role: str, least: float = -MAX_ELEMENTS) -> int:
    if not is_whole(given):
        raise ArgumentError(f"{role} must be an integer, not {brief(given)}.")
    if not least <= int(given) <= MAX_ELEMENTS:
        bound = f"{least} or more" if int(given) < least else f"at most {MAX_ELEMENTS}"
        raise ArgumentError(f"{role} must be {bound}, not {brief(given)}.")
    return int(given)


def optional_integer(given: object, role: str) -> int | None:
    return None if given is None else integer(given, role)


def integers(given: object, role: str) -> tuple[int, ...]:
    return tuple(integer(item, role) for item in listed(given))


def per_axis(given: object, role: str, count: int, least: int = 1) -> tuple[int, ...]:
    """One integer for all spatial axes, or one for each."""
    items = listed(given) if is_list(given) else (given,) * count
    if len(items) != count:
        raise ArgumentError(f"{role} must be one integer or {count} of them, not {brief(given)}.")
    return tuple(integer(item, role, least) for item in items)


def number(given: object, role: str, least: float = -math.inf, nan: bool = False) -> float:
    """A real number. Integers stay integers, since a float does not hold every int64."""
    if isinstance(given, np.generic | np.ndarray) and given.ndim == 0:
        given = given.item()
    if isinstance(given, int | float) and (least <= given or (nan and given != given)):
        if isinstance(given, float) or abs(given) <= 1 << 64:
            return given
    elif isinstance(given, Real) and given == given:
        raise ArgumentError(f"{role} must be {least} or more, not {given}.")
    raise ArgumentError(f"{role} must be a number, not {brief(given)}.")


def flag(given: object, role: str) -> bool:
    if not isinstance(given, int | np.bool_) or given not in (0, 1):
        raise ArgumentError(f"{role} must be True or False, not {brief(given)}.")
    return bool(given)


def choice(given: object, role: str, options: Sequence[T]) -> T:
    for option in options:
        if isinstance(given, str) and given.lower() == option:
            return option
    raise ArgumentError(f"{role} must be one of {', '.join(map(repr, options))}, not {brief(given)}.")


def optional_name(given: object) -> str | None:
    if given is not None and not isinstance(given, str):
        raise ArgumentError(f"name must be a string, not {brief(given)}.")
    return given


def size(given: object, role: str = "a size", least: float = 0) -> Dim:
    if isinstance(given, Expr) and given.dtype is INDEX:
        known = build.dim(given)
        return known if isinstance(known, Expr) else integer(known, role, least)
    if isinstance(given, str):
        if not given.isidentifier():
            raise ArgumentError(f"a symbolic size must be a name such as 'N', not {brief(given)}.")
        return Symbol(given)
    if given is None:
        raise ArgumentError(f"{role} cannot be None. For a size that varies, give a name such as 'N'.")
    return integer(given, role, least)


def sizes(given: object, role: str = "a size", least: float = 0) -> tuple[Dim, ...]:
    shape = tuple(size(item, role, least) for item in listed(given))
    check_shape(shape)
    return shape


def pairs(given: Any, role: str, count: int, least: float = 0) -> tuple[tuple[Dim, Dim], ...]:
    """(before, after) for each axis, from one number, or from a number or a pair for each axis."""
    rows = [listed(row) for row in (given if is_list(given) else (given,) * count)]
    if len(rows) != count or any(len(row) not in (1, 2) for row in rows):
        raise ArgumentError(
            f"{role} must be one integer or {count} (before, after) pairs, not {brief(given)}."
        )
    return tuple((size(row[0], role, least), size(row[-1], role, least)) for row in rows)


def check_shape(shape: Sequence[Dim]) -> None:
    if len(shape) > MAX_RANK:
        raise ShapeError(f"a tensor has at most {MAX_RANK} axes, but this one would have {len(shape)}.")
    if math.prod(extent for extent in shape if isinstance(extent, int) and extent) > MAX_ELEMENTS:
        raise ShapeError(f"shape {tuple(shape)} has more than {MAX_ELEMENTS} elements.")


def array(given: object, role: str) -> Data:
    """Numbers as an array of a known element type. It may be the user's own, so copy it to keep it."""
    try:
        data = to_numpy(given)
        DType.of(data.dtype)
    except (TypeError, ValueError):
        raise DTypeError(
            f"{role} must be a tensor or an array of real numbers, not {brief(given)}."
        ) from None
    check_shape(data.shape)
    return data


def copy_as(data: Data, dtype: DType, role: str) -> Data:
    """A private copy. Floats may round, but integers must hold every value exactly."""
    with np.errstate(all="ignore"):
        wide = data.astype(DType.of(data.dtype).arithmetic.numpy, copy=False)
        copy = wide.astype(dtype.numpy, order="C")
    if not dtype.is_float and not np.array_equal(copy.astype(dtype.arithmetic.numpy), wide):
        raise DTypeError(f"{role} has values that {dtype.numpy} cannot hold. Convert the tensor with astype.")
    return copy
