"""Which bytes of an arena are taken during which steps."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator

Cell = tuple[int, int]
"""(level, index): the 2**level steps that start at index·2**level."""


class Occupancy:
    """A segment tree over steps, no taller than the longest life needs.

    Each cell holds byte ranges as one sorted list of edges, [start, end, start, end, ...]. Touching ranges
    merge, so thousands of blocks that are alive together cost as little as one.
    """

    def __init__(self, longest_life: int) -> None:
        self._levels = longest_life.bit_length()
        self._throughout: defaultdict[Cell, list[int]] = defaultdict(list)
        self._sometime: defaultdict[Cell, list[int]] = defaultdict(list)

    def take(self, first: int, last: int, start: int, end: int) -> None:
        """Mark the bytes from `start` up to `end` as taken from step `first` to `last`, inclusive."""
        for cell in _tiling(first, last):
            _add_range(self._throughout[cell], start, end)
            _add_range(self._sometime[cell], start, end)
        for cell in self._ends(first, last):
            _add_range(self._sometime[cell], start, end)

    def gaps(self, first: int, last: int) -> tuple[list[tuple[int, int]], int]:
        """The (size, start) of each gap that is free in all these steps, and the end of what is taken."""
        edges: list[int] = []
        for cell in _tiling(first, last):
            edges += self._sometime.get(cell, ())
        for cell in self._ends(first, last):
            edges += self._throughout.get(cell, ())
        gaps, top = [], 0
        for start, end in sorted(zip(edges[::2], edges[1::2], strict=True)):
            if start > top:
                gaps.append((start - top, top))
            top = max(top, end)
        return gaps, top

    def _ends(self, first: int, last: int) -> Iterator[Cell]:
        """The cells that hold the first or the last step, among which are all those only partly covered."""
        for level in range(1, self._levels):
            yield level, first >> level
            if last >> level != first >> level:
                yield level, last >> level


def _tiling(first: int, last: int) -> Iterator[Cell]:
    """The fewest cells that cover exactly these steps."""
    level, stop = 0, last + 1
    while first < stop:
        if first & 1:
            yield level, first
        if stop & 1:
            yield level, stop - 1
        level, first, stop = level + 1, (first + 1) >> 1, stop >> 1


def _add_range(edges: list[int], start: int, end: int) -> None:
    low, high = bisect_left(edges, start), bisect_right(edges, end)
    # An even position lies between ranges. An end of the new range that lies inside an old one is no edge.
    edges[low:high] = [edge for edge, position in ((start, low), (end, high)) if position % 2 == 0]
