"""Trying a reducer on samples, for the laws that let a schedule regroup and reorder its values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.evaluate.arrays import evaluate_expression
from ynncore.ir import build
from ynncore.ir.expr import Reducer
from ynncore.ir.types import Data, DType

_SAMPLES = 256
_TOLERANCE = {DType.F32: 1e-4, DType.F64: 1e-9}

State = Sequence[Data]
"""One array per component."""


def combine(reducer: Reducer, left: State, right: State) -> list[Data]:
    values = dict(zip((*reducer.left, *reducer.right), (*left, *right), strict=True))
    return [np.broadcast_to(evaluate_expression(result, values), left[0].shape) for result in reducer.results]


def identity_of(reducer: Reducer, count: int) -> list[Data]:
    return [np.broadcast_to(evaluate_expression(identity, {}), count) for identity in reducer.identities]


def state_text(state: State, position: int = 0, digits: int = 6) -> str:
    items = [part[position].item() for part in state]
    words = [f"{item:.{digits}g}" if isinstance(item, float) else str(item) for item in items]
    return words[0] if len(words) == 1 else f"({', '.join(words)})"


def with_neutral_identity(reducer: Reducer) -> Reducer:
    """The reducer, made to give the identity for two identities where its formula has 0/0 or ∞ − ∞ there.

    Textbook combiners never meet that case, but lanes and parts that get no values do.
    """
    nothing = identity_of(reducer, 1)
    if not any(np.isnan(part).any() for part in combine(reducer, nothing, nothing)):
        return reducer
    pairs = zip((*reducer.left, *reducer.right), reducer.identities * 2, strict=True)
    both_empty = build.all_of(build.equal(*pair) for pair in pairs)
    results = (
        build.select(both_empty, *pair) for pair in zip(reducer.identities, reducer.results, strict=True)
    )
    return replace(reducer, results=tuple(results))


def check_laws(reducer: Reducer) -> None:
    """Refuse a reducer that breaks a law, with the values for which it does."""
    random = np.random.default_rng(0)
    a, b, c = ([_samples(random, reducer, i) for i in range(len(reducer.left))] for _ in range(3))
    nothing = identity_of(reducer, _SAMPLES)

    def f(left: State, right: State) -> State:
        return combine(reducer, left, right)

    order = "Schedules combine values in any order. For an ordered recurrence, use yv.scan."
    start = "Every partial result starts from the identity, and values that `where` leaves out become it."
    laws: list[tuple[str, dict[str, State], str, State, str, State, str]] = [
        ("is not commutative", {"a": a, "b": b}, "f(a, b)", f(a, b), "f(b, a)", f(b, a), order),
        (
            "is not associative",
            {"a": a, "b": b, "c": c},
            *("f(f(a, b), c)", f(f(a, b), c), "f(a, f(b, c))", f(a, f(b, c)), order),
        ),
        ("has a wrong identity", {"a": a, "e": nothing}, "f(e, a)", f(nothing, a), "a", a, start),
        ("has a wrong identity", {"a": a, "e": nothing}, "f(a, e)", f(a, nothing), "a", a, start),
        ("has a wrong identity", {"e": nothing}, "f(e, e)", f(nothing, nothing), "e", nothing, start),
    ]
    for fault, given, first, left, second, right, remedy in laws:
        wrong = np.flatnonzero(np.any(list(map(_differ, left, right)), axis=0))
        if wrong.size:
            values = ", ".join(f"{name} = {state_text(state, wrong[0])}" for name, state in given.items())
            raise ArgumentError(
                f"'{reducer.name}' {fault}: for {values}, {first} = {state_text(left, wrong[0])} but "
                f"{second} = {state_text(right, wrong[0])}. {remedy}"
            )


def _samples(random: np.random.Generator, reducer: Reducer, component: int) -> Data:
    """Small whole numbers first, which tie often and read well, then others of several magnitudes."""
    dtype = reducer.left[component].dtype
    if dtype is DType.BOOL:
        return random.random(_SAMPLES) < 0.5
    values = np.concatenate([random.integers(1, 4, _SAMPLES // 2), random.uniform(0.25, 4, _SAMPLES // 2)])
    values[-_SAMPLES // 4 :] *= 8
    if dtype.is_signed and _may_be_negative(reducer, component):
        values[_SAMPLES // 8 :] *= random.choice([-1, 1], _SAMPLES - _SAMPLES // 8)
    return (values if dtype.is_float else np.ceil(values)).astype(dtype.numpy)


def _may_be_negative(reducer: Reducer, component: int) -> bool:
    """Whether the component is no count or weight, which a combiner may take to be positive.

    Those are the components of a tuple that start from 0. A lone component is always the data itself.
    """
    return len(reducer.left) == 1 or bool(identity_of(reducer, 1)[component][0] != 0)


def _differ(left: Data, right: Data) -> Data:
    tolerance = _TOLERANCE.get(DType.of(left.dtype))
    if tolerance is None:
        return np.asarray(left != right)
    return ~np.isclose(left, right, tolerance, tolerance, equal_nan=True)
