"""Calling the functions that users give for elements."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from reprlib import repr as brief

from ynncore.errors import ArgumentError, Error
from ynncore.ir.expr import Dim, Var
from ynnviz.api.tensor.scalar import new_axis


@contextmanager
def reporting(label: str, name: object) -> Iterator[None]:
    """Names the call in failures. Users' functions run outside it, so that their tracebacks stay whole."""
    try:
        yield
    except Error as error:
        if hasattr(error, "cause"):
            raise
        raise type(error)(f"{label} '{name}': {error}" if name else f"{label}: {error}") from None


def elements_of(result: object) -> tuple[object, ...]:
    items = tuple(result) if isinstance(result, tuple | list) else (result,)
    if not items or result is None:
        raise ArgumentError(f"the function must return an element, but it returned {result!r}.")
    return items


def kind_of(function: object, default: str) -> str:
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else default


def axes_for(function: object, shape: Sequence[Dim], skipped: int) -> tuple[Var, ...]:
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
