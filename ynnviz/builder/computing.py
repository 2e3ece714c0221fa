"""Users' own operators, written element by element."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from reprlib import repr as brief
from typing import Any

from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError, Error
from ynncore.ir.expr import Dim, Var
from ynncore.ir.types import DType
from ynnviz.builder import arguments
from ynnviz.builder.arguments import Size
from ynnviz.builder.definitions import Definitions
from ynnviz.builder.operands import apply
from ynnviz.builder.reducing import reduce_axis, reducer
from ynnviz.builder.scalar import Scalar, defining, new_axis, unwrap
from ynnviz.builder.tensor import Tensor

__all__ = ["compute", "reduce_axis", "reducer"]


def compute(
    shape: Size | Sequence[Size],
    element: Callable[..., Any],
    *,
    dtype: DTypeLike | DType | None = None,
    name: str | None = None,
) -> Any:
    """The tensor whose element at (i, j, ...) is `element(i, j, ...)`; or several, if that is a tuple.

    The function runs once, on symbolic indices. Its parameters name the axes, for schedules to use.

    >>> t = yv.constant([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]])
    >>> yv.compute((2, 2), lambda i, j: t[i, j] + t[i + 1, j]).numpy()
    array([[ 4.,  6.],
           [ 8., 10.]], dtype=float32)
    """
    with reporting("compute", name):
        axes = _axes(element, arguments.sizes(shape), 0)
        target = None if dtype is None else DType.of(dtype)
    with defining():
        result = element(*map(Scalar, axes))
    with reporting("compute", name):
        shown = [unwrap(item, target if isinstance(item, float) else None) for item in _items(result)]
        definitions = Definitions(_kind(element, "compute"))
        for body in [definitions.prepare(axes, body) for body in shown]:
            definitions.add(definitions.kind, axes, body, target)
        tensors = tuple(map(Tensor, apply(*definitions.operator(len(shown), shown), name)))
    return tensors if isinstance(result, tuple | list) else tensors[0]


@contextmanager
def reporting(label: str, name: object) -> Iterator[None]:
    """Names the call in failures. Users' functions run outside it, so that their tracebacks stay whole."""
    try:
        yield
    except Error as error:
        if hasattr(error, "cause"):
            raise
        raise type(error)(f"{label} '{name}': {error}" if name else f"{label}: {error}") from None


def _items(result: object) -> tuple[object, ...]:
    items = tuple(result) if isinstance(result, tuple | list) else (result,)
    if not items or result is None:
        raise ArgumentError(f"the function must return an element, but it returned {result!r}.")
    return items


def _kind(function: object, default: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else default


def _axes(function: object, shape: Sequence[Dim], skipped: int) -> tuple[Var, ...]:
    """One axis per size, named after the function's parameters beyond the first `skipped`."""
    if not callable(function):
        raise ArgumentError(
            f"expected a function of the indices, such as lambda i: x[i], not {brief(function)}."
        )
    try:
        signature = inspect.signature(function)
        bound = signature.bind(*range(-skipped, len(shape))).arguments
    except (TypeError, ValueError):
        state = "the state and " * skipped
        raise ArgumentError(
            f"the function must take {state}{len(shape)} indices, one for each axis of shape {tuple(shape)}."
        ) from None
    names = {place: name for name, place in bound.items() if isinstance(place, int)}
    return tuple(new_axis(names.get(place, f"i{place}"), extent) for place, extent in enumerate(shape))
