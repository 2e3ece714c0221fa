"""How far one tensor is from another, gathered one sample at a time."""

from __future__ import annotations

import math

import numpy as np

from ynncore.ir.types import Data


class Errors:
    """Sums for each channel along `axis`, or with no axis for the whole tensor.

    Cells that are NaN on both sides, or the same infinity, count as equal. Any other cell that is not
    finite makes the error infinite.
    """

    def __init__(self, axis: int | None = None) -> None:
        self._axis = axis
        self._sums: Data = np.zeros((6, 1))
        self.count = 0
        self.largest = 0.0
        self.low: Data = np.zeros(1)
        self.high: Data = np.zeros(1)

    def add(self, reference: Data, other: Data) -> None:
        if not reference.size:
            return
        ours, theirs = (self._by_channel(data) for data in (reference, other))
        odd = ~(np.isfinite(ours) & np.isfinite(theirs))
        broken = np.zeros(len(ours))
        if odd.any():
            broken = (odd & (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).sum(1)
            ours, theirs = np.where(np.isfinite(ours), ours, 0), np.where(odd, 0, theirs)
            theirs = np.where(odd, ours, theirs)
        gap = theirs - ours
        with np.errstate(over="ignore"):
            products = [
                np.vecdot(x, y) for x, y in ((gap, gap), (ours, ours), (theirs, theirs), (ours, theirs))
            ]
        self._sums = self._sums + np.stack([*products, gap.sum(1), broken])
        self.count += ours.size
        self.largest = max(self.largest, math.inf if broken.any() else float(np.abs(gap).max()))
        self.low, self.high = np.minimum(self.low, ours.min(1)), np.maximum(self.high, ours.max(1))

    def _by_channel(self, data: Data) -> Data:
        if self._axis is None:
            return data.reshape(1, -1)
        return np.moveaxis(data, self._axis, 0).reshape(data.shape[self._axis], -1)

    @staticmethod
    def _relative(sums: Data) -> Data:
        gaps, ours, theirs, _, _, broken = sums
        with np.errstate(invalid="ignore"):
            ratio = np.sqrt(gaps / np.where(ours > 0, ours, np.where(theirs > 0, theirs, 1)))
        return np.where((broken > 0) | np.isnan(ratio), np.inf, ratio)

    @property
    def relative(self) -> float:
        """The root mean square of the difference, over that of the reference."""
        return float(self._relative(self._sums.sum(1)))

    @property
    def by_channel(self) -> Data:
        return self._relative(self._sums)

    @property
    def typical(self) -> float:
        """The median relative error of the channels that are not all zero."""
        live = self.by_channel[self._sums[1] > 0]
        return float(np.median(live)) if live.size else 0.0

    @property
    def cosine(self) -> float:
        _, ours, theirs, both, _, broken = map(float, self._sums.sum(1))
        return (
            math.nan
            if broken
            else both / math.sqrt(ours * theirs)
            if ours * theirs
            else float(ours == theirs)
        )

    def _mean(self, row: int) -> float:
        return float(self._sums[row].sum()) / max(self.count, 1)

    @property
    def absolute(self) -> float:
        return math.sqrt(self._mean(0))

    @property
    def magnitude(self) -> float:
        return math.sqrt(self._mean(1))

    @property
    def offset(self) -> float:
        """The mean of the other side minus the reference."""
        return self._mean(4)

    @property
    def range(self) -> tuple[float, float]:
        """The reference's extremes, widened to hold 0."""
        return float(self.low.min()), float(self.high.max())
