"""How far one tensor is from another, gathered one sample at a time."""

from __future__ import annotations

import math

import numpy as np

from ynncore.ir.types import Data

_GAP_SQUARED, _REFERENCE_SQUARED, _REFERENCE_TIMES_GAP, _GAP, _BROKEN, _SUMS = range(6)
_CACHED_CELLS = 1 << 16
"""Cells are summed in runs of about this many, which stay in the cache and keep float32 sums accurate."""
_MASK_FILL = 1e30


def _squares_safely(peak: float) -> bool:
    """Whether float32 can sum the squares of numbers up to this size. NaN fails."""
    return peak == 0 or 1e-12 < peak < 1e12


def _dot(left: Data, right: Data) -> Data:
    if left.shape[2] == 1:
        return np.asarray(np.einsum("rcn,rcn->c", left, right))
    return np.asarray(np.vecdot(left, right).sum(0, np.float64))


class Errors:
    """Sums for each channel along `axis`, or with no axis for the whole tensor.

    Cells that are NaN on both sides, or the same infinity, count as equal. Any other cell that is not
    finite makes the error infinite.
    """

    def __init__(self, axis: int | None = None) -> None:
        self._axis = axis
        self._sums: Data = np.zeros((_SUMS, 1))
        self.count = 0
        self.largest = 0.0
        self.low: Data = np.zeros(1)
        self.high: Data = np.zeros(1)

    def add(self, reference: Data, other: Data | None) -> None:
        """`other` is None if it has another size, which makes the error infinite too."""
        if other is None:
            self._sums[_BROKEN] += 1
            self.largest = math.inf
            return
        if not reference.size:
            return
        ours, theirs = self._by_channel(reference), self._by_channel(other)
        rows = max(_CACHED_CELLS // ours[0].size, 1)
        with np.errstate(all="ignore"):
            for start in range(0, len(ours), rows):
                self._add_rows(ours[start : start + rows], theirs[start : start + rows])
        self.count += ours.size

    def _by_channel(self, data: Data) -> Data:
        """The array as [rows, channels, cells]."""
        if self._axis is None:
            return data.reshape(-1, 1, data.shape[-1] if data.ndim else 1)
        return data.reshape(math.prod(data.shape[: self._axis]), data.shape[self._axis], -1)

    def _add_rows(self, ours: Data, theirs: Data) -> None:
        gap = theirs - ours
        low, high, largest = ours.min((0, 2)), ours.max((0, 2)), float(np.maximum(gap.max(), -gap.min()))
        broken = np.zeros(ours.shape[1])
        if not all(map(_squares_safely, (largest, float(np.maximum(high.max(), -low.min()))))):
            ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
            odd = ~(np.isfinite(ours) & np.isfinite(theirs))
            broken = (odd & (ours != theirs) & ~(np.isnan(ours) & np.isnan(theirs))).sum((0, 2))
            # A mask's fill, if both sides have it, would hide every error beside it.
            odd |= (ours == theirs) & (np.abs(ours) >= _MASK_FILL)
            gap = np.where(odd, 0, theirs - ours)
            ours = np.where(np.isfinite(ours) & ~(odd & (ours == theirs)), ours, 0)
            low, high = ours.min((0, 2)), ours.max((0, 2))
            largest = math.inf if broken.any() else float(np.abs(gap).max())
        sums = _dot(gap, gap), _dot(ours, ours), _dot(ours, gap), np.einsum("rcn->c", gap), broken
        self._sums = self._sums + np.stack(sums)
        self.largest = max(self.largest, largest)
        self.low, self.high = np.minimum(self.low, low), np.maximum(self.high, high)

    @staticmethod
    def _relative(sums: Data) -> Data:
        """Against a reference of zeros, any difference is an error of 1."""
        gaps, ours = sums[_GAP_SQUARED], sums[_REFERENCE_SQUARED]
        with np.errstate(invalid="ignore"):
            ratio = np.sqrt(gaps / np.where(ours > 0, ours, np.where(gaps > 0, gaps, 1)))
        return np.where((sums[_BROKEN] > 0) | np.isnan(ratio), np.inf, ratio)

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
        live = self.by_channel[self._sums[_REFERENCE_SQUARED] > 0]
        return float(np.median(live)) if live.size else 0.0

    @property
    def cosine(self) -> float:
        gaps, ours, mixed, _, broken = map(float, self._sums.sum(1))
        if broken:
            return math.nan
        theirs = max(ours + 2 * mixed + gaps, 0)
        if not ours * theirs:
            return float(ours == theirs)
        return min(max((ours + mixed) / math.sqrt(ours * theirs), -1), 1)

    def _mean(self, row: int) -> float:
        return float(self._sums[row].sum()) / max(self.count, 1)

    @property
    def squared(self) -> float:
        """The sum of the squared differences, where both sides are finite."""
        return float(self._sums[_GAP_SQUARED].sum())

    @property
    def absolute(self) -> float:
        return math.sqrt(self._mean(_GAP_SQUARED))

    @property
    def magnitude(self) -> float:
        return math.sqrt(self._mean(_REFERENCE_SQUARED))

    @property
    def offset(self) -> float:
        """The mean of the other side minus the reference."""
        return self._mean(_GAP)

    @property
    def range(self) -> tuple[float, float]:
        """The reference's extremes, widened to hold 0."""
        return float(self.low.min()), float(self.high.max())
