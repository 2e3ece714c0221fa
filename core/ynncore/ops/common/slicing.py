"""Python's rules for `begin:end:step`, on sizes that may be symbolic."""

from __future__ import annotations

from ynncore.ir import build
from ynncore.ir.expr import Dim

_FAR = 2**60
"""Beyond any extent, yet safe to add to one."""


def from_end(index: Dim, extent: Dim) -> Dim:
    """A position, counted from the back if it is negative."""
    place = build.const(max(-_FAR, min(index, _FAR)) if isinstance(index, int) else index)
    return build.dim(build.select(place < 0, place + extent, place))


def span(begin: Dim | None, end: Dim | None, step: int, extent: Dim) -> tuple[Dim, Dim, int]:
    """The start, size and step of a slice. The step must not be 0."""
    low, high = (0, extent) if step > 0 else (-1, extent - 1)
    first = (low if step > 0 else high) if begin is None else from_end(begin, extent)
    stop = (high if step > 0 else low) if end is None else from_end(end, extent)
    skipped, reached = (first, stop) if step > 0 else (high - first, high - stop)
    # This form mentions the extent once in the usual cases, so sizes do not double along a chain of slices.
    reached = build.minimum(reached, extent)
    length = build.maximum(build.minimum(reached - skipped, reached), 0)
    return build.dim(build.clamp(first, low, high)), build.dim(build.ceil_div(length, abs(step))), step
