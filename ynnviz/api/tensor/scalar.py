"""One element, as users write it: NumPy's operators and promotion over the engine's expressions."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial, reduce
from reprlib import repr as brief
from typing import Any, ClassVar, NoReturn, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ynncore.errors import DTypeError, ShapeError, UnsupportedError
from ynncore.graph.node import Value
from ynncore.ir import build, printer
from ynncore.ir.expr import Const, Dim, Expr, Op, Read, Var
from ynncore.ir.stage import Array
from ynncore.ir.traverse import walk
from ynncore.ir.types import INDEX, DType
from ynncore.ops.movement.indexing import index_from_data
from ynncore.ordering import topological
from ynnviz.api.tensor.operands import TensorBase, float_type, real_type

ScalarLike: TypeAlias = "Scalar | Expr | TensorBase | float"

MAX_DEPTH = 100
_LONGEST_TEXT = 120
_serials = itertools.count()
_defining: ContextVar[bool] = ContextVar("defining an element", default=False)


def _forward(op: Op) -> Callable[[Scalar, ScalarLike], Scalar]:
    return lambda self, other: apply(op, self, other)


def _reflected(op: Op) -> Callable[[Scalar, ScalarLike], Scalar]:
    return lambda self, other: apply(op, other, self)


class Scalar:
    """An index, an element of a tensor, or anything computed from them.

    >>> x = yv.input("x", 4)
    >>> k = yv.reduce_axis(3)
    >>> np.exp(x[k + 1]) * k
    Scalar(exp(x[k + 1]) * f32(k): f32)
    """

    __slots__ = ("expr",)
    wraps_expression = True
    functions: ClassVar[dict[str, Callable[..., Any]]] = {}
    ufuncs: ClassVar[dict[np.ufunc, Callable[..., Scalar]]] = {}
    """What its methods and NumPy's functions stand for. `yv.expr`, built on this class, fills both."""

    def __init__(self, expr: Expr) -> None:
        self.expr = expr

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type, as NumPy's."""
        return self.expr.dtype.numpy

    def astype(self, dtype: DTypeLike | DType) -> Scalar:
        """The value in another type. Floats truncate and saturate to integers, and integers wrap."""
        target = DType.of(dtype)
        if target is DType.BOOL:
            return apply(Op.NE, self, 0)
        return Scalar(build.cast(build.cast(self.expr, target), target.arithmetic))

    __add__, __radd__ = _forward(Op.ADD), _reflected(Op.ADD)
    __sub__, __rsub__ = _forward(Op.SUB), _reflected(Op.SUB)
    __mul__, __rmul__ = _forward(Op.MUL), _reflected(Op.MUL)
    __truediv__, __rtruediv__ = _forward(Op.DIV), _reflected(Op.DIV)
    __floordiv__, __rfloordiv__ = _forward(Op.FLOORDIV), _reflected(Op.FLOORDIV)
    __mod__, __rmod__ = _forward(Op.MOD), _reflected(Op.MOD)
    __pow__, __rpow__ = _forward(Op.POW), _reflected(Op.POW)
    __and__, __rand__ = _forward(Op.AND), _reflected(Op.AND)
    __or__, __ror__ = _forward(Op.OR), _reflected(Op.OR)
    __xor__, __rxor__ = _forward(Op.XOR), _reflected(Op.XOR)
    __lshift__, __rlshift__ = _forward(Op.SHL), _reflected(Op.SHL)
    __rshift__, __rrshift__ = _forward(Op.SHR), _reflected(Op.SHR)
    __lt__, __gt__ = _forward(Op.LT), _reflected(Op.LT)
    __le__, __ge__ = _forward(Op.LE), _reflected(Op.LE)

    def __eq__(self, other: Any) -> Scalar:  # type: ignore[override]
        return apply(Op.EQ, self, other)

    def __ne__(self, other: Any) -> Scalar:  # type: ignore[override]
        return apply(Op.NE, self, other)

    def __neg__(self) -> Scalar:
        return apply(Op.NEG, self)

    def __pos__(self) -> Scalar:
        return self

    def __invert__(self) -> Scalar:
        return apply(Op.NOT, self)

    def __abs__(self) -> Scalar:
        return apply(Op.ABS, self)

    def __bool__(self) -> NoReturn:
        raise DTypeError(
            f"`{self}` stands for every element at once, so Python's `if`, `and`, `or`, `not`, `min` and "
            "`max` cannot decide it. Use yv.expr.select(condition, a, b), join conditions with &, | and ~, "
            "and use yv.expr.minimum and maximum."
        )

    def __float__(self) -> NoReturn:
        raise DTypeError(f"`{self}` is not a Python number. Use the functions in yv.expr, or astype.")

    def __index__(self) -> NoReturn:
        raise DTypeError(
            f"`{self}` is not a Python integer. To index a list or an array with it, wrap that in "
            "yv.constant. To loop up to it, use yv.reduce_axis."
        )

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise DTypeError(
            f"NumPy cannot read `{self}`. To index an array with it, wrap the array in yv.constant. "
            "For np.where and the like, use the functions in yv.expr."
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Scalar:
        if method != "__call__" or options or ufunc not in self.ufuncs:
            raise DTypeError(f"this use of np.{ufunc.__name__} takes no expressions. See yv.expr.")
        return self.ufuncs[ufunc](*inputs)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """The functions of `yv.expr` are methods too, as in `x[i].exp()`."""
        if name not in self.functions:
            raise AttributeError(f"an element has no attribute {name!r}. See yv.expr for its functions.")
        return partial(self.functions[name], self)

    def __str__(self) -> str:
        return text(self.expr)

    def __repr__(self) -> str:
        return f"Scalar({self}: {self.expr.dtype})"


@dataclass(frozen=True, eq=False, repr=False)
class Captured(Array):
    """A tensor that an expression reads."""

    value: Value

    @staticmethod
    def of(tensor: TensorBase) -> Captured:
        value = tensor.value
        name = tensor.name or (value.producer.operator.label if value.producer else "constant")
        return Captured(name, real_type(value), value.shape, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Captured) and other.value is self.value

    def __hash__(self) -> int:
        return hash(self.value)


class State:
    """A scan's values after the step before. Index it along the axes other than the scan's own."""

    def __init__(self, array: Array) -> None:
        self._array = array

    @property
    def shape(self) -> tuple[Dim, ...]:
        return self._array.shape

    def __getitem__(self, key: Any) -> Scalar:
        return element(self._array, key if isinstance(key, tuple) else (key,))

    def __repr__(self) -> str:
        return f"State({self._array})"


def new_axis(name: str, extent: Dim) -> Var:
    """An axis that differs from every other, whatever its name and extent."""
    return build.axis(f"{name}#{next(_serials)}", extent)


def plain_name(axis: Var) -> str:
    return re.sub(r"#\d+$", "", axis.name)


def _measure(expr: Expr, join: Callable[[list[int]], int]) -> int:
    """With `max`, the depth. With `sum`, the number of nodes when shared parts are written out."""
    found: dict[Expr, int] = {}
    for each in topological([expr], lambda node: node.children):
        found[each] = 1 + join([0, *(found[child] for child in each.children)])
    return found[expr]


def check_depth(expr: Expr) -> None:
    if (depth := _measure(expr, max)) > MAX_DEPTH:
        raise UnsupportedError(
            f"the expression is nested {depth} deep, and the limit is {MAX_DEPTH}. "
            "Use a reducer in place of a Python loop, or split it over several calls."
        )


def text(expr: Expr) -> str:
    """An expression with the names that its author gave."""
    if _measure(expr, sum) > _LONGEST_TEXT:
        return "a long expression"
    shown = printer.show(expr, {e: plain_name(e) for e in walk(expr) if isinstance(e, Var)})
    return re.sub(r"#\d+", "", shown)


@contextmanager
def defining() -> Iterator[None]:
    """While a user's function gives an element, `w[0]` is an element too, and not a tensor."""
    token = _defining.set(True)
    try:
        yield
    finally:
        _defining.reset(token)


def is_element(keys: Sequence[object], rank: int) -> bool:
    if any(isinstance(key, Scalar) for key in keys):
        return True
    return _defining.get() and len(keys) == rank and all(isinstance(k, int | np.integer | Expr) for k in keys)


def positions(array: Array, keys: Sequence[Any]) -> tuple[Expr, ...]:
    """Indices as the engine's. Negative numbers, and negative values from data, count from the end."""
    if len(keys) != array.rank or any(key is None or key is ... or isinstance(key, slice) for key in keys):
        raise ShapeError(
            f"an element of {array} takes {array.rank} indices and no slices, but got "
            f"[{', '.join(map(str, keys))}]. To run along an axis, use yv.reduce_axis."
        )
    indices = []
    for key, extent in zip(keys, array.shape, strict=True):
        index = unwrap(key)
        if not index.dtype.is_integer:
            raise DTypeError(
                f"index `{text(index)}` of '{array.name}' is {index.dtype}, not an integer. "
                "Divide with //, or convert it with astype."
            )
        if isinstance(key, int | np.integer) and key < 0:
            index = index + extent
        elif index.dtype is not INDEX and not isinstance(index, Const):
            index = index_from_data(index, extent)
        indices.append(build.cast(index, INDEX))
    return tuple(indices)


def element(array: Array, keys: Sequence[Any]) -> Scalar:
    return Scalar(build.cast(Read(array, positions(array, keys)), array.dtype.arithmetic))


def _operand(given: object) -> Expr | float:
    if isinstance(given, Scalar):
        return given.expr
    if isinstance(given, State):
        raise DTypeError(f"{given} is a whole state, where one element is needed. Index it.")
    if isinstance(given, TensorBase):
        if given.ndim:
            raise DTypeError(f"{given.value} is a whole tensor, where one element is needed. Index it.")
        return element(Captured.of(given), ()).expr
    if isinstance(given, np.generic | np.ndarray) and given.ndim == 0:
        given = given.item()
    if not isinstance(given, Expr | int | float):
        raise DTypeError(f"expected a number or an expression, not {brief(given)}.")
    return given


def _wider(left: DType, right: DType) -> DType:
    """As NumPy, except that an integer adopts a float's type, as it does among tensors."""
    if left is right or right is DType.BOOL or (left.is_float and not right.is_float):
        return left
    if left is DType.BOOL or (right.is_float and not left.is_float):
        return right
    return DType.of(np.promote_types(left.numpy, right.numpy))


def promoted(operands: Sequence[object], floats: bool = False, numbers: bool = False) -> list[Expr]:
    """The operands in one type, which Python's numbers adopt; a float, or any but bool, if asked for."""
    items = list(map(_operand, operands))
    dtype = reduce(_wider, (item.dtype.arithmetic for item in items if isinstance(item, Expr)), DType.BOOL)
    plain = [item for item in items if not isinstance(item, Expr)]
    if floats or any(isinstance(item, float) for item in plain):
        dtype = DType.F32 if dtype is INDEX else float_type(dtype)
    elif dtype is DType.BOOL and (numbers or not all(isinstance(item, bool) for item in plain)):
        dtype = INDEX
    return [build.cast(item, dtype) for item in items]


def unwrap(given: object, dtype: DType | None = None) -> Expr:
    """The engine's expression, in `dtype` if that is given."""
    return promoted([given])[0] if dtype is None else build.cast(_operand(given), dtype)


def as_data(value: Expr) -> Expr:
    """An index as the int64 that a tensor would hold, and any other value as it is."""
    return build.cast(value, DType.I64) if value.dtype is INDEX else value


def apply(op: Op, *operands: object) -> Scalar:
    if op is Op.POW and isinstance(exponent := _operand(operands[1]), int) and 1 <= exponent <= 4:
        return reduce(Scalar.__mul__, [Scalar(promoted(operands[:1], numbers=True)[0])] * exponent)
    values = promoted(operands, floats=op.needs_floats or op is Op.DIV, numbers=not op.takes_bools)
    if values[0].dtype is INDEX and (op.is_bitwise or op in (Op.REM, Op.POW)):
        # These may wrap, which indices never do, so the result is checked like data if it is used as one.
        values = [build.cast(value, DType.I64) for value in values]
    return Scalar(build.apply(op, *values))
