"""Stages that write values into part of an array: scatters, and updates of a key-value cache.

A write has two forms. Like any stage it says what each element of the result is, which takes a search
through all the writes. That form explains one element. The other form says where each value goes, and is
the one that runs, in time proportional to the number of values.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ynncore.ir import build
from ynncore.ir.expr import Assign, Dim, Expr, Op, Read, Var
from ynncore.ir.stage import Stage, compute
from ynncore.ir.traverse import reads_in, substitute
from ynncore.ir.types import INDEX, DType


@dataclass(frozen=True, eq=False, repr=False)
class Write(Stage):
    """`base`, after `value` has gone to `places` at each point of `over`, which has one axis per dimension.

    With `op`, the value is combined with what is there. Two points may have the same places only if they
    differ along the axis `ordered` alone, and then the later one comes last. No other stage reads `base`,
    so the write happens in its memory.
    """

    base: Stage
    over: tuple[Var, ...]
    places: tuple[Expr, ...]
    value: Expr
    op: Op | None
    ordered: int | None

    def __post_init__(self) -> None:
        vars(self)["sources"] = tuple(dict.fromkeys(read.source for read in reads_in(self.assignment)))

    @property
    def assignment(self) -> Assign:
        """What happens at one point of `over`."""
        element = Read(self.base, self.places)
        return Assign(element, self.value if self.op is None else build.apply(self.op, element, self.value))

    def __repr__(self) -> str:
        loops = ", ".join(f"{axis} < {axis.size}" for axis in self.over)
        return f"{self.name} = {self.base.name} after {self.assignment} for {loops}"


def loop_form(stage: Stage) -> tuple[tuple[Var, ...], Expr]:
    """The axes that computing a stage loops over, and what it computes at each point."""
    return (stage.over, stage.assignment) if isinstance(stage, Write) else (stage.axes, stage.body)


def write(
    name: str,
    shape: Sequence[Dim],
    initial: Callable[..., Expr],
    extents: Sequence[Dim],
    assignment: Callable[..., tuple[Sequence[Dim], Expr]],
    op: Op | None = None,
    ordered: int | None = None,
) -> Stage:
    """The array of `initial` elements, after each point within `extents` has made its `assignment`.

    That gives the places, which must be in bounds, and a value of the initial elements' type.
    """
    base = compute("base", shape, initial)
    over = tuple(build.axis(f"u{position}", extent) for position, extent in enumerate(extents))
    if any(axis.size == 0 for axis in over):
        return compute(name, shape, initial)
    given, value = assignment(*(build.const(0) if axis.size == 1 else axis for axis in over))
    places = tuple(map(build.const, given))
    result = compute(name, shape, lambda *at: _search(base.stored(at), at, over, places, value, op))
    return Write(
        name, base.dtype, base.shape, result.axes, result.body, base, over, places, value, op, ordered
    )


def _search(
    before: Expr, at: Sequence[Expr], over: Sequence[Var], places: Sequence[Expr], value: Expr, op: Op | None
) -> Expr:
    """The element at `at`. Along an axis that is its own place, only one point can have written it."""
    known = {axis: index for axis, place, index in zip(over, places, at, strict=True) if place is axis}
    searched = [axis for axis in over if axis not in known]
    covered = build.all_of(index < axis.size for axis, index in known.items())
    hits = (build.equal(substitute(place, known), index) for place, index in zip(places, at, strict=True))
    is_hit = build.guard(covered, build.all_of(hits), False)
    if op is not None:
        (identity,) = build.primitive_reducer(op, value.dtype).identities
        terms = build.guard(is_hit, substitute(value, known), identity)
        return build.apply(op, before, build.reduce(op, searched, terms))
    number = build.const(0)
    for axis in searched:
        number = number * axis.size + axis
    last = build.reduce(Op.MAX, searched, build.select(is_hit, build.cast(number, DType.I64), -1))
    rest = build.cast(last, INDEX)
    for axis in reversed(searched):
        known[axis], rest = rest % axis.size, rest // axis.size
    return build.guard(last >= 0, substitute(value, known), before)
