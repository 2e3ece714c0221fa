"""Choosing among boxes that overlap."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ynncore.errors import RunError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Symbol
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.ir.types import Data, DType
from ynncore.ops.common.axes import same_size, show_shape

_FIRST_TRY = 2
"""The boxes that are looked at first, for each that is asked for."""
_BOXES_AT_ONCE = 64
"""More would spare calls of NumPy, but compare more boxes that turn out to be suppressed."""


@dataclass(frozen=True)
class NonMaxSuppression(Primitive):
    """y[n] = (batch, class, box) for each box that overlaps no better one that was chosen

    The inputs are boxes [batch, box, 4], scores [batch, class, box], and three single numbers: the most boxes
    to choose for a class, the intersection over union above which boxes overlap, and the score that a box
    must exceed. The last may be left out. A box is two opposite corners or, if `centred`, a centre and sides.
    """

    count: Symbol = field(repr=False)
    centred: bool = False

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        boxes, scores, *numbers = inputs
        message = (
            f"boxes {show_shape(boxes.shape)} and scores {show_shape(scores.shape)} must be "
            "[batch, box, 4] and [batch, class, box]."
        )
        require(boxes.rank == scores.rank == 3, message)
        for sizes in zip(boxes.shape, (scores.shape[0], scores.shape[2], 4), strict=True):
            same_size(sizes, message)
        require(len(numbers) in (2, 3), "it takes a count, an overlap and perhaps a score, after the scores.")
        for number in numbers:
            require(build.equal(build.product(number.shape), 1), "each limit must be a single number.")
        types = ((DType.I64, (self.count, 3)),)
        return PythonCall(self.label, self._choose, inputs, types, (self.count,)).results

    def _choose(
        self, boxes: Data, scores: Data, most: Data, overlap: Data, least_score: Data | None = None
    ) -> tuple[Data, tuple[int]]:
        if not 0 <= overlap.item() <= 1:
            raise RunError(f"the intersection over union must be from 0 to 1, not {overlap.item():g}.")
        chosen = []
        with np.errstate(all="ignore"):
            low, high = self._corners(boxes.astype(np.float32))
            are_high = np.ones(scores.shape, bool) if least_score is None else scores > least_score.ravel()
            for batch, kind in np.argwhere(are_high.any(-1)).tolist():
                found = np.flatnonzero(are_high[batch, kind])
                ranked = found[np.argsort(-scores[batch, kind, found].astype(np.float64), stable=True)]
                kept = _survivors(low[batch, ranked], high[batch, ranked], most.item(), overlap.item())
                chosen += [(batch, kind, box) for box in ranked[kept].tolist()]
        return np.array(chosen, np.int64).reshape(-1, 3), (len(chosen),)

    def _corners(self, boxes: Data) -> tuple[Data, Data]:
        first, second = boxes[..., :2], boxes[..., 2:]
        if self.centred:
            return first - second / 2, first + second / 2
        return np.minimum(first, second), np.maximum(first, second)


def _survivors(low: Data, high: Data, most: int, overlap: float) -> list[int]:
    """Of boxes listed best first, those that no earlier survivor overlaps.

    Usually the best few hold all that are asked for, so the others are looked at only if they do not.
    """
    count = _FIRST_TRY * max(most, 1)
    kept = _Lineup(low[:count], high[:count]).survivors(most, overlap)
    return kept if len(kept) >= most or count >= len(low) else _Lineup(low, high).survivors(most, overlap)


class _Lineup:
    """Boxes lined up along one axis, so that each is compared only with those that can reach it."""

    def __init__(self, low: Data, high: Data) -> None:
        order = np.argsort(low[:, 0])
        self.places = np.argsort(order)
        """Where each box stands in the line, best first."""
        (self.top, self.left), (self.bottom, self.right) = low[order].T.copy(), high[order].T.copy()
        self.areas = (self.bottom - self.top) * (self.right - self.left)
        self.starts = np.searchsorted(np.fmax.accumulate(self.bottom), self.top, "right")
        self.lengths = np.maximum(np.searchsorted(self.top, self.bottom) - self.starts, 0)

    def survivors(self, most: int, overlap: float) -> list[int]:
        is_suppressed = np.zeros(len(self.places), bool)
        kept: list[int] = []
        for first in range(0, len(self.places), _BOXES_AT_ONCE):
            if len(kept) >= most:
                break
            ranks = first + np.flatnonzero(~is_suppressed[self.places[first : first + _BOXES_AT_ONCE]])
            boxes = self.places[ranks]
            overlapped, ends = self._overlapped(boxes, overlap)
            for rank, box, (start, end) in zip(ranks.tolist(), boxes.tolist(), pairwise(ends), strict=True):
                if not is_suppressed[box]:
                    kept.append(rank)
                    is_suppressed[overlapped[start:end]] = True
        return kept[:most]

    def _overlapped(self, boxes: Data, overlap: float) -> tuple[Data, list[int]]:
        """What each of some boxes overlaps, in one list, and the bounds of each one's part of it."""
        lengths = self.lengths[boxes]
        ends = np.append(0, lengths.cumsum())
        own = boxes.repeat(lengths)
        near = np.arange(ends[-1]) + (self.starts[boxes] - ends[:-1]).repeat(lengths)
        height = np.minimum(self.bottom[near], self.bottom[own]) - np.maximum(self.top[near], self.top[own])
        width = np.minimum(self.right[near], self.right[own]) - np.maximum(self.left[near], self.left[own])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        pairs = np.flatnonzero(shared / (self.areas[near] + self.areas[own] - shared) > np.float32(overlap))
        return near[pairs], np.searchsorted(pairs, ends).tolist()
