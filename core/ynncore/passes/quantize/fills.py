"""Finding the tensors in which a fill, such as a pad or a mask of −10,000, lies far from the data.

One range over both would round all the data to zero.
"""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Concatenate, Pad
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul

_GAP_OCTAVES = 3
"""The empty powers of two that set a fill apart. Data this far below it would keep under 32 levels."""
_GAP = 2**_GAP_OCTAVES
_GLIMPSE = 64
"""Enough numbers to tell at once that most tensors are no masks."""

_JOINS = {Math(op) for op in (Op.ADD, Op.SUB, Op.MIN, Op.MAX)} | {Where()}


class FillFinder:
    """Takes one sample's float tensors, producers first.

    A fill enters where a pad, a constant or a mask is joined with data that it dwarfs. It lasts for as long
    as no numbers lie between the two. Mere outliers are part of the data, and do not count.
    """

    def __init__(self) -> None:
        self._data_peaks: dict[Value, float] = {}
        """Each tensor's greatest magnitude, leaving out its fill."""
        self._mask_peaks: dict[Value, float] = {}
        """The same for the tensors that hold nothing but zeros and numbers near that peak."""
        self._filled: set[Value] = set()

    def holds_fill(self, value: Value, numbers: Data, peak: float) -> bool:
        data_peak = None if value.producer is None else self._data_beside_fill(value.producer, peak)
        if data_peak is not None and peak >= _GAP * data_peak and _has_gap(numbers, _GAP * data_peak):
            self._data_peaks[value] = data_peak
            self._filled.add(value)
            return True
        self._data_peaks[value] = peak
        if _is_mask(numbers.flat[:_GLIMPSE], peak) and _is_mask(numbers, peak):
            self._mask_peaks[value] = peak
        return False

    def _data_beside_fill(self, node: Node, peak: float) -> float | None:
        """The peak of the node's data, if it reads or adds a fill that could account for `peak`."""
        operator, operands = node.operator, node.inputs
        if isinstance(operator, Conv | Matmul):
            # A layer has a scale of its own, so only a mask that was folded into its bias counts.
            fills = [self._fill_in(bias) for bias in operands[2:]]
            data_peak = self._data_peaks.get(operands[0])
            return (
                data_peak
                if data_peak and max(fills, default=0) >= max(peak / 2, _GAP**2 * data_peak)
                else None
            )
        if filled := [self._data_peaks[value] for value in operands if value in self._filled]:
            return min(filled)
        if not (isinstance(operator, Pad | Concatenate) or operator in _JOINS):
            return None
        fills = [abs(operator.value) if isinstance(operator, Pad) else 0, *map(self._fill_in, operands)]
        peaks = [self._data_peaks[value] for value in operands if self._data_peaks.get(value)]
        return min(peaks, default=None) if max(fills) >= peak / 2 else None

    def _fill_in(self, operand: Value) -> float:
        if operand.data is None or not operand.dtype.is_float:
            return self._mask_peaks.get(operand, 0)
        return float(np.abs(operand.data).max(initial=0))


def _is_mask(numbers: Data, peak: float) -> bool:
    return bool(np.all((numbers == 0) | (np.abs(numbers) >= peak / _GAP)))


def _has_gap(numbers: Data, least: float) -> bool:
    """Whether numbers of at least this magnitude stand clear of smaller ones that are not zero."""
    exponents = (np.ravel(numbers[numbers != 0]).view(np.uint32) >> 23) & 0xFF
    octaves = np.flatnonzero(np.bincount(exponents)) - 127
    after_gaps = octaves[1:][np.diff(octaves) >= _GAP_OCTAVES]
    return bool(np.any(2.0 ** (after_gaps + 1) > least))
