"""Reductions over the same axes, such as a recurrent cell's gates, taken in one loop.

They share the loads that they have in common, and each one's additions fill the others' latency.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ynncore.ir.expr import Expr, Read, Reduce, Reducer, Var
from ynncore.ir.loops import Accumulate
from ynncore.ir.traverse import substitute


@dataclass(frozen=True)
class SideBySide(Reducer):
    """Several independent copies of `part`."""

    part: Reducer


def joined(reductions: Sequence[Reduce]) -> Reduce:
    """One reduction with the components of all these, which have the same reducer and axes, in turn."""
    if len(reductions) == 1:
        return reductions[0]
    part = reductions[0].reducer
    left: list[Var] = []
    right: list[Var] = []
    results: list[Expr] = []
    for copy in range(len(reductions)):
        renamed = {old: Var(f"{old.name}_{copy}", None, old.dtype) for old in part.left + part.right}
        left += [renamed[old] for old in part.left]
        right += [renamed[old] for old in part.right]
        results += [substitute(result, renamed) for result in part.results]
    identities = part.identities * len(reductions)
    reducer = SideBySide(part.name, tuple(left), tuple(right), tuple(results), identities, part)
    sources = tuple(source for reduction in reductions for source in reduction.sources)
    return Reduce(reducer, reductions[0].axes, sources, 0)


def accumulations(
    elements: tuple[Read, ...], reducer: Reducer, values: tuple[Expr, ...], is_partial: bool
) -> Iterator[Accumulate]:
    """One statement for each of the reductions that were joined."""
    part = reducer.part if isinstance(reducer, SideBySide) else reducer
    for first in range(0, len(elements), len(part.results)):
        own = slice(first, first + len(part.results))
        yield Accumulate(elements[own], part, values[own], is_partial)
