"""Choosing among boxes that overlap."""

from __future__ import annotations

from dataclasses import dataclass, field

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
            for batch, kind in np.ndindex(scores.shape[:2]):
                own = scores[batch, kind].astype(np.float64)
                ranked = np.argsort(-own, kind="stable")
                if least_score is not None:
                    ranked = ranked[own[ranked] > least_score.item()]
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

    The boxes are lined up along one axis, so that each is compared only with those that can reach it.
    """
    order = np.argsort(low[:, 0])
    places = np.argsort(order)
    (top, left), (bottom, right) = low[order].T.copy(), high[order].T.copy()
    areas = (bottom - top) * (right - left)
    starts = np.searchsorted(np.fmax.accumulate(bottom), top, "right")
    stops = np.searchsorted(top, bottom)
    is_suppressed = np.zeros(len(order), bool)
    kept: list[int] = []
    for rank, box in enumerate(places.tolist()):
        if len(kept) >= most:
            break
        if is_suppressed[box]:
            continue
        kept.append(rank)
        near = slice(starts[box], stops[box])
        height = np.minimum(bottom[near], bottom[box]) - np.maximum(top[near], top[box])
        width = np.minimum(right[near], right[box]) - np.maximum(left[near], left[box])
        shared = np.maximum(height, 0) * np.maximum(width, 0)
        is_suppressed[near] |= shared / (areas[near] + areas[box] - shared) > np.float32(overlap)
    return kept
