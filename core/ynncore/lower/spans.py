"""The part of an axis that the enclosing loops leave to those inside."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ynncore.ir import algebra, build
from ynncore.ir.expr import Const, Dim, Expr, Var
from ynncore.ir.symbolic_bounds import Interval

_FEW = 8


@dataclass(frozen=True)
class Span:
    """`extent` cells from `start`; none if it is 0 or less.

    `most` bounds the extent whatever the loop counters are. `choices` lists the positive values that it
    can take, where they are few, so that a tail can be compiled for its exact size. One that `is_filled`
    is never empty.
    """

    start: Expr
    extent: Expr
    most: Expr
    choices: frozenset[int] | None
    is_filled: bool = False

    @staticmethod
    def of(start: Dim, extent: Dim, most: Dim | None = None, choices: frozenset[int] | None = None) -> Span:
        size = build.const(extent)
        bound = size if most is None or isinstance(size, Const) else build.const(most)
        if isinstance(size, Const):
            choices = frozenset({size.value})
        elif choices is None and isinstance(bound, Const) and bound.value <= _FEW:
            choices = frozenset(range(1, bound.value + 1))
        return Span(build.const(start), size, bound, choices)

    @property
    def interval(self) -> Interval:
        return Interval.of(self.start, self.start + self.extent - 1, self.most - 1)

    def tile(self, position: Expr, step: Dim) -> Span:
        """The `position`th piece of `step` cells, cropped at the end."""
        choices = None
        if self.choices is not None and isinstance(step, int):
            pieces = {part for size in self.choices for part in (min(size, step), size % step)}
            choices = frozenset(pieces - {0})
        whole = isinstance(step, int) and (
            choices == frozenset({step}) or algebra.content(self.extent) % step == 0
        )
        extent = step if whole else build.minimum(step, self.extent - position * step)
        most = build.minimum(step, self.most)
        if isinstance(step, int) and not isinstance(most, Const):
            most = build.const(step)
        return replace(
            Span.of(self.start + position * step, extent, most, choices), is_filled=isinstance(position, Var)
        )

    def crop(self, start: Dim | None, stop: Dim | None) -> Span:
        first = self.start if start is None else build.maximum(self.start, start)
        end = self.start + self.extent
        last = end if stop is None else build.minimum(end, stop)
        return self if (first, last) == (self.start, end) else Span.of(first, last - first, self.most)

    @property
    def is_empty(self) -> bool:
        return self.extent.limits[1] <= 0


def fused_span(outer: Span, inner: Span) -> Span:
    choices = None
    if outer.choices is not None and inner.choices is not None:
        choices = frozenset(a * b for a in outer.choices for b in inner.choices)
    extent = build.maximum(outer.extent, 0) * build.maximum(inner.extent, 0)
    return Span.of(0, extent, outer.most * inner.most, choices)
