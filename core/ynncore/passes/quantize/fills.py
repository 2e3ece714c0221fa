"""Finding the tensors in which a fill, such as a pad or a mask of −10,000, lies far from the data.

One range over both would round all the data to zero.
"""

from __future__ import annotations

import numpy as np

from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul

_GAP_OCTAVES = 3
"""The empty powers of two that set a fill apart. Data this far below it would keep under 32 levels."""
_GAP = 2**_GAP_OCTAVES


class FillFinder:
    """Takes one sample's float tensors, producers first.

    A tensor holds a fill if its largest numbers dwarf one of its operands, with no numbers between them and
    the rest. Mere outliers are part of the data, and do not count.
    """

    def __init__(self) -> None:
        self._data_peaks: dict[Value, float] = {}
        """Each tensor's greatest magnitude, leaving out its fill."""

    def holds_fill(self, value: Value, numbers: Data, peak: float) -> bool:
        data_peak = None if value.producer is None else self._smallest_operand(value.producer, peak)
        if data_peak is not None and peak >= _GAP * data_peak and _has_gap(numbers, _GAP * data_peak):
            self._data_peaks[value] = data_peak
            return True
        self._data_peaks[value] = peak
        return False

    def _smallest_operand(self, node: Node, peak: float) -> float | None:
        if isinstance(node.operator, Conv | Matmul):
            # A layer has a scale of its own, so only a mask that was folded into its bias counts.
            biases = [
                float(np.abs(bias.data).max(initial=0)) for bias in node.inputs[2:] if bias.data is not None
            ]
            data_peak = self._data_peaks.get(node.inputs[0])
            is_masked = data_peak and biases and biases[0] >= max(peak / 2, _GAP**2 * data_peak)
            return data_peak if is_masked else None
        peaks = [self._data_peaks[value] for value in node.inputs if self._data_peaks.get(value)]
        return min(peaks, default=None)


def _has_gap(numbers: Data, least: float) -> bool:
    """Whether numbers of at least this magnitude stand clear of smaller ones that are not zero."""
    exponents = (np.ravel(numbers[numbers != 0]).view(np.uint32) >> 23) & 0xFF
    octaves = np.flatnonzero(np.bincount(exponents)) - 127
    after_gaps = octaves[1:][np.diff(octaves) >= _GAP_OCTAVES]
    return bool(np.any(2.0 ** (after_gaps + 1) > least))
