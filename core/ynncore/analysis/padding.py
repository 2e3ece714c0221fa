"""Recognising a read that is padded with a constant, so that the padding can leave a reduction."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.analysis.in_bounds import Domain, conjuncts
from ynncore.ir import algebra, build
from ynncore.ir.expr import Apply, Cast, Const, Dim, Expr, Guard, Op, Read
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.types import INDEX

_WIDEST_MARGIN = 64


@dataclass(frozen=True)
class Padding:
    """A padded array of `shape`, whose element at `indices` is the guard's value.

    Each of `limits` is (axis, sign, rest), and says that sign·position + rest >= 0 where the data is.
    """

    guard: Guard
    read: Read
    origin: tuple[Expr, ...]
    shape: tuple[Dim, ...]
    limits: tuple[tuple[int, int, Expr], ...]

    @property
    def indices(self) -> tuple[Expr, ...]:
        return tuple(index - start for index, start in zip(self.read.indices, self.origin, strict=True))

    def element(self, *indices: Expr) -> Expr:
        at = tuple(index + start for index, start in zip(indices, self.origin, strict=True))
        ends = [((a, 1, 0), (a, -1, extent - 1)) for a, extent in enumerate(self.read.source.shape)]
        limits = (*self.limits, *(end for pair in ends for end in pair))
        inside = build.all_of(dict.fromkeys(sign * at[axis] + rest >= 0 for axis, sign, rest in limits))
        return build.guard(
            inside, build.cast(Read(self.read.source, at), self.guard.dtype), self.guard.otherwise
        )


def padding_of(guard: Guard, domain: Domain) -> Padding | None:
    """The padding, if the condition only confines the read's own indices, and those overhang by little."""
    read = guard.then.value if isinstance(guard.then, Cast) else guard.then
    if not isinstance(read, Read) or not isinstance(guard.otherwise, Const):
        return None
    limits = [_limit(part, read) for part in conjuncts(guard.condition)]
    origin, shape = [], []
    for index, extent in zip(read.indices, read.source.shape, strict=True):
        low, high = domain.hull(index)
        if None in limits or index.reads or low is None or high is None:
            return None
        if not all(algebra.is_nonnegative(room + _WIDEST_MARGIN) for room in (low, extent - high)):
            return None
        origin.append(low)
        shape.append(build.dim(build.maximum(high - low + 1, 0)))
    return Padding(guard, read, tuple(origin), tuple(shape), tuple(filter(None, limits)))


def _limit(condition: Expr, read: Read) -> tuple[int, int, Expr] | None:
    match condition:
        case Apply(Op.LT | Op.LE as op, (left, right)) if left.dtype is INDEX:
            gap = right - left - 1 if op is Op.LT else right - left
            for axis, index in enumerate(read.indices):
                for sign in (1, -1):
                    if is_size(rest := gap - sign * index):
                        return axis, sign, rest
    return None
