"""Reduction axes, and reducers: users' own and the built-in ones."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Sequence
from reprlib import repr as brief
from typing import TYPE_CHECKING, Any

from numpy.typing import DTypeLike

from ynncore.analysis.reducer_laws import check_laws, with_neutral_identity
from ynncore.errors import ArgumentError, DTypeError
from ynncore.ir import build
from ynncore.ir import expr as ir
from ynncore.ir.expr import Expr, Op, Var
from ynncore.ir.traverse import substitute, walk
from ynncore.ir.types import INDEX, DType
from ynncore.ops.user import reducers
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import Size, reported
from ynnviz.api.tensor.scalar import (
    Scalar,
    ScalarLike,
    as_data,
    check_depth,
    new_axis,
    plain_name,
    promoted,
    text,
    unwrap,
)

if TYPE_CHECKING:
    from ynnviz.views.picture import Picture


class Axis(Scalar):
    """An index that a reducer runs over."""

    __slots__ = ("variable",)

    def __init__(self, variable: Var, start: Expr) -> None:
        super().__init__(variable + start)
        self.variable = variable


@reported
def reduce_axis(start: Size | Scalar, stop: Size | Scalar | None = None, *, name: str = "k") -> Axis:
    """An index for a reducer to run over, as `range` would. Its ends may depend on other indices.

    >>> x = yv.constant([1.0, 2.0, 3.0])
    >>> def suffix_sum(i):
    ...     k = yv.reduce_axis(i, 3)
    ...     return yv.expr.sum(x[k], k)
    >>> yv.compute(3, suffix_sum).numpy()
    array([6., 5., 3.], dtype=float32)
    """
    if not isinstance(name, str) or not name.isidentifier():
        raise ArgumentError(f"name must be a word such as 'k', not {brief(name)}.")
    first, last = (build.const(0), _end(start, 0)) if stop is None else (_end(start), _end(stop))
    return Axis(new_axis(name, build.maximum(last - first, 0)), first)


def _end(given: object, least: float = -arguments.MAX_ELEMENTS) -> Expr:
    if not isinstance(given, Scalar):
        return build.const(arguments.size(given, "an axis's end", least))
    if not given.expr.dtype.is_integer:
        raise DTypeError(f"an axis's end must be an integer, but `{given}` is {given.expr.dtype}.")
    return build.cast(given.expr, INDEX)


def _fold(reducer: ir.Reducer, sources: Sequence[Expr], axis: object, where: object) -> list[Scalar]:
    """Each component of the sources, combined over the axes where the condition holds."""
    axes = arguments.listed(axis)
    if not builtins.all(isinstance(each, Axis) for each in axes):
        raise ArgumentError(f"{reducer.name}: axis must come from yv.reduce_axis, not be {brief(axis)}.")
    variables = [each.variable for each in axes]
    if len(set(variables)) < len(variables):
        raise ArgumentError(
            f"{reducer.name}: an axis is listed twice. Make each with its own yv.reduce_axis."
        )
    condition = unwrap(True if where is None else where)
    if condition.dtype is not DType.BOOL:
        raise DTypeError(f"{reducer.name}: where must be bool, but `{text(condition)}` is {condition.dtype}.")
    parts = tuple(build.guard(condition, *pair) for pair in zip(sources, reducer.identities, strict=True))
    for part in parts:
        check_depth(part)
    while variables:
        # An axis whose extent depends on another is a reduction inside that one's.
        needed = {free for variable in variables for free in build.const(variable.size).free}
        inner = [variable for variable in variables if variable not in needed]
        variables = [variable for variable in variables if variable in needed]
        bound = {a for expr in walk(*parts) if isinstance(expr, ir.Reduce) for a in expr.axes}
        fresh = {a: new_axis(plain_name(a), a.size) for a in inner if a in bound}
        parts = tuple(substitute(part, fresh) for part in parts)
        parts = build.reduce_tuple(reducer, [fresh.get(a, a) for a in inner], parts)
    return list(map(Scalar, parts))


class Reducer:
    """Call it as `reducer(value, axis, where=condition)`, with a tuple of values if it has components."""

    def __init__(self, name: str, combine: Callable[..., Any], identity: object, dtype: object) -> None:
        self.name, self._combine = name, combine
        self._is_tuple = arguments.is_list(identity)
        self._identities = [_number(item) for item in arguments.listed(identity)]
        self._typed: dict[tuple[DType, ...], ir.Reducer] = {}
        count = len(self._identities)
        if not count:
            raise ArgumentError("identity must be a number, or a tuple with one for each component.")
        self._dtypes = None
        if dtype is not None:
            given = arguments.listed(dtype) if arguments.is_list(dtype) else (dtype,) * count
            self._dtypes = tuple(DType.of(each).arithmetic for each in self._components(given, "dtype"))
        self.engine = self._for(self._dtypes or self._own_types())

    def _own_types(self) -> tuple[DType, ...]:
        return self._settled(tuple(as_data(unwrap(identity)).dtype for identity in self._identities))

    def _components(self, given: object, role: str) -> tuple[Any, ...]:
        items = arguments.listed(given)
        if len(items) != len(self._identities):
            raise ArgumentError(
                f"'{self.name}' has {len(self._identities)} component(s), but {role} has {len(items)}."
            )
        return items

    def _results(self, left: Sequence[Expr], right: Sequence[Expr]) -> tuple[Any, ...]:
        sides = [tuple(map(Scalar, side)) if self._is_tuple else Scalar(side[0]) for side in (left, right)]
        return self._components(self._combine(*sides), "the combiner's result")

    def _settled(self, dtypes: tuple[DType, ...]) -> tuple[DType, ...]:
        """The types widened until they hold the combiner's results, as when it divides integers."""
        while True:
            left, right = ([Var(f"{side}{i}", None, t) for i, t in enumerate(dtypes)] for side in "ab")
            pairs = zip(left, self._results(left, right), strict=True)
            wider = tuple(as_data(promoted(pair)[0]).dtype for pair in pairs)
            if wider == dtypes:
                return dtypes
            dtypes = wider

    def _for(self, dtypes: tuple[DType, ...]) -> ir.Reducer:
        if dtypes not in self._typed:
            identities = list(map(_identity, self._identities, dtypes))
            made = build.make_reducer(
                self.name, identities, lambda a, b: list(map(unwrap, self._results(a, b), dtypes))
            )
            for result in made.results:
                check_depth(result)
                if result.reads or not result.free <= {*made.left, *made.right}:
                    raise ArgumentError(
                        f"the combiner of '{self.name}' may use only its two arguments and numbers, but it "
                        f"gives `{text(result)}`. Put the rest in the values that are reduced."
                    )
            made = with_neutral_identity(made)
            check_laws(made)
            self._typed[dtypes] = made
        return self._typed[dtypes]

    def __call__(self, value: Any, axis: Axis | Sequence[Axis], where: ScalarLike | None = None) -> Any:
        values = self._components(value, "the value")
        dtypes = self._dtypes or self._settled(tuple(map(_state_type, values, self._identities)))
        results = _fold(self._for(dtypes), list(map(unwrap, values, dtypes)), axis, where)
        return tuple(results) if self._is_tuple else results[0]

    def tree(self, values: Any, parts: int = 1, lanes: int = 1) -> Picture:
        """A picture of how the values are combined: in `parts` for threads, each over `lanes` vector lanes.

        A reducer with components takes one tuple for each element.
        """
        from ynnviz.views.schedule.combining import draw_combining

        rows = [[_number(item) for item in self._components(v, "a value")] for v in arguments.listed(values)]
        own = [identity.dtype for identity in self.engine.identities]
        floats = [builtins.any(isinstance(row[i], float) for row in rows) for i in range(len(own))]
        dtypes = tuple(
            DType.F32 if wide and not t.is_float else t for t, wide in zip(own, floats, strict=True)
        )
        counts = arguments.integer(parts, "parts", 1), arguments.integer(lanes, "lanes", 1)
        return draw_combining(self._for(self._dtypes or self._settled(dtypes)), rows, *counts)

    def __repr__(self) -> str:
        identities = ", ".join(map(str, self._identities))
        return f"Reducer({self.name}: {'; '.join(map(text, self.engine.results))}, from {identities})"


def _number(given: object) -> float:
    return given if isinstance(given, bool) else arguments.number(given, "each component", nan=True)


def _state_type(value: object, identity: float) -> DType:
    """The value's type. An infinite identity stands for the limit of an integer type."""
    if isinstance(value, Scalar) and not value.expr.dtype.is_float and abs(identity) == math.inf:
        return as_data(value.expr).dtype
    return as_data(promoted((value, identity))[0]).dtype


def _identity(number: float, dtype: DType) -> Expr:
    is_limit = abs(number) == math.inf
    return build.const(dtype.limits[number > 0] if is_limit else number, dtype)


@reported
def reducer(
    combine: Callable[..., Any],
    identity: float | Sequence[float],
    *,
    dtype: DTypeLike | Sequence[DTypeLike] | None = None,
    name: str | None = None,
) -> Reducer:
    """A way to reduce, from `combine(a, b)` and its identity. With a tuple of identities, a and b are tuples.

    Schedules regroup and reorder the values, so the combiner is tried on samples, and is refused unless it
    is commutative and associative and the identity changes nothing.

    >>> either = yv.reducer(lambda a, b: a + b - a * b, 0.0)
    >>> chances, k = yv.constant([0.5, 0.5]), yv.reduce_axis(2)
    >>> yv.compute((), lambda: either(chances[k], k)).numpy()
    array(0.75, dtype=float32)
    """
    if not callable(combine):
        raise ArgumentError(f"the first argument must be a function of two values, not {brief(combine)}.")
    own = getattr(combine, "__name__", "")
    label = arguments.optional_name(name) or (own if own.isidentifier() else "reduce")
    return Reducer(label, combine, identity, dtype)


Axes = Axis | Sequence[Axis]


def _primitive(op: Op, value: Expr, axis: Axes, where: object) -> Scalar:
    value = as_data(value)
    return _fold(build.primitive_reducer(op, value.dtype), [value], axis, where)[0]


def _widened(value: ScalarLike) -> Expr:
    """Narrow integers accumulate in 32 bits."""
    (number,) = promoted([value], numbers=True)
    return build.cast(number, DType.I32) if number.dtype.bits < 32 else number


def sum(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """The sum over the axes, of the values for which `where` holds. That of no values is 0."""
    return _primitive(Op.ADD, _widened(value), axis, where)


def prod(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """The product. That of no values is 1."""
    return _primitive(Op.MUL, _widened(value), axis, where)


def min(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """The least value, or NaN if there is one. That of no values is the type's greatest."""
    return _primitive(Op.MIN, unwrap(value), axis, where)


def max(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """The greatest value, or NaN if there is one. That of no values is the type's least."""
    return _primitive(Op.MAX, unwrap(value), axis, where)


def all(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """Whether every value is true."""
    return min(Scalar(unwrap(value)).astype(bool), axis, where)


def any(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> Scalar:
    """Whether some value is true."""
    return max(Scalar(unwrap(value)).astype(bool), axis, where)


def _extreme(op: Op, value: ScalarLike, axis: Axis, where: object) -> tuple[Scalar, Scalar]:
    if not isinstance(axis, Axis):
        raise ArgumentError(f"arg{op.value} takes one axis from yv.reduce_axis, not {brief(axis)}.")
    number = as_data(unwrap(value))
    best, place = _fold(reducers.extreme(op, number.dtype), [number, as_data(axis.expr)], axis, where)
    nowhere = build.equal(place.expr, DType.I64.limits[1])
    return best, Scalar(build.select(nowhere, -1, place.expr))


def argmax(value: ScalarLike, axis: Axis, where: ScalarLike | None = None) -> tuple[Scalar, Scalar]:
    """The greatest value and its first index, which is −1 if there are no values. NaN beats all numbers."""
    return _extreme(Op.MAX, value, axis, where)


def argmin(value: ScalarLike, axis: Axis, where: ScalarLike | None = None) -> tuple[Scalar, Scalar]:
    """The least value and its first index, which is −1 if there are no values. NaN beats all numbers."""
    return _extreme(Op.MIN, value, axis, where)


def welford(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> tuple[Scalar, Scalar]:
    """The mean and the variance in one pass. Both are NaN if there are no values."""
    (x,) = promoted([value], floats=True)
    sources = [build.const(1, DType.I64), x, x - x]
    count, mean, squares = (part.expr for part in _fold(reducers.welford(x.dtype), sources, axis, where))
    return Scalar(build.select(count > 0, mean, math.nan)), Scalar(squares / build.cast(count, x.dtype))


def online_softmax(value: ScalarLike, axis: Axes, where: ScalarLike | None = None) -> tuple[Scalar, Scalar]:
    """The maximum m and Σ exp(value − m), in one pass. They are −∞ and 0 if there are no values."""
    (x,) = promoted([value], floats=True)
    peak, total = _fold(reducers.online_softmax(x.dtype), [x, build.const(1, x.dtype)], axis, where)
    undefined = (abs(peak) == math.inf) & (total > 0)  # ∞ − ∞, as in NumPy
    return peak, Scalar(build.select(undefined.expr, math.nan, total.expr))
