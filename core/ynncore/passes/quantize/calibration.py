"""The range of each float tensor over sample inputs, gathered one sample at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ynncore.errors import ArgumentError, Error
from ynncore.evaluate.graphs import evaluate_values
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.passes.quantize.fills import FillFinder

Range: TypeAlias = tuple[float, float]
Tensors: TypeAlias = Callable[[Mapping[str, Any]], Iterable[tuple[Value, Data]]]
"""From one sample to a graph's tensors, producers first."""
_BINS = 1 << 16


class Observer:
    """The extremes of the numbers seen, and for percentiles their histogram.

    A number's bin is the upper half of its fp32 bits. The bins are therefore fixed and under 1% wide at
    every magnitude, so one pass is enough and the order of the samples does not matter.
    """

    def __init__(self, percentile: float) -> None:
        self.percentile = percentile
        self.low, self.high = math.inf, -math.inf
        self.is_finite = True
        self.holds_fill = False
        self._count, self._squares = 0, 0.0
        self._bins: Data = np.empty(0, np.uint32)
        self._counts: Data = np.empty(0, np.int64)

    def observe(self, data: Data) -> float:
        """Takes in more numbers, and gives their greatest magnitude."""
        if not data.size:
            return 0
        numbers = data.astype(np.float32, copy=False)
        low, high = float(numbers.min()), float(numbers.max())
        self.is_finite &= math.isfinite(low) and math.isfinite(high)
        self.low, self.high = min(self.low, low), max(self.high, high)
        flat = numbers.ravel()
        with np.errstate(all="ignore"):
            self._count, self._squares = self._count + flat.size, self._squares + float(flat @ flat)
        if self.percentile < 100:
            counts = np.bincount((numbers.view(np.uint32) >> 16).ravel(), minlength=_BINS)
            counts[self._bins] += self._counts
            self._bins = np.flatnonzero(counts).astype(np.uint32)
            self._counts = counts[self._bins]
        return max(-low, high)

    def spread(self) -> float:
        """The width of the range over the numbers' root mean square. It is 8 to 10 for normal ones."""
        return (self.high - self.low) / math.sqrt(self._squares / self._count) if self._squares > 0 else 0

    def range(self) -> Range:
        """From the (100 − percentile)th to the percentile-th number, rounded outwards to a bin's edge."""
        if self.low > self.high:
            return 0.0, 0.0
        if self.percentile == 100:
            return self.low, self.high
        edges = np.sort((self._bins[:, None] << 16 | np.array([0, 0xFFFF], np.uint32)).view(np.float32))
        order = np.argsort(edges[:, 0])
        seen = np.cumsum(self._counts[order])
        dropped = int(seen[-1] * (100 - self.percentile) / 100)
        first, last = order[np.searchsorted(seen, [dropped + 1, seen[-1] - dropped])]
        low, high = max(float(edges[first, 0]), self.low), min(float(edges[last, 1]), self.high)
        # A tensor that is nearly all zeros has nothing but its outliers to keep.
        return (low, high) if high - low > np.finfo(np.float32).tiny else (self.low, self.high)


@dataclass(frozen=True)
class Calibration:
    """Each float input and result has a range and a spread, or else the reason why it has no useful range."""

    ranges: dict[Value, Range]
    spreads: dict[Value, float]
    unfit: dict[Value, str]


def evaluated(graph: Graph) -> Tensors:
    return partial(evaluate_values, graph)


def calibrate(
    graph: Graph,
    samples: Iterable[Mapping[str, Any]],
    percentile: float,
    runner: Callable[[Graph], Tensors] = evaluated,
) -> Calibration:
    """Runs each sample once, as far as the operators are known."""
    runnable = graph.runnable_part()
    tensors = runner(runnable)
    observers = {v: Observer(percentile) for v in runnable.values if v.dtype.is_float and v.data is None}
    example = "[{" + ", ".join(f"{name!r}: array" for name in graph.inputs) + "}, ...]"
    count = 0
    for count, feeds in enumerate(samples, 1):
        if not isinstance(feeds, Mapping):
            raise ArgumentError(
                f"quantize: samples must be dicts of inputs, as in {example}, "
                f"but sample {count - 1} is of type {type(feeds).__name__}."
            )
        try:
            _observe(tensors(feeds), observers)
        except Error as error:
            raise type(error)(f"quantize: sample {count - 1}: {error}") from None
    if not count:
        raise ArgumentError(
            f"quantize: int8 needs samples to find each tensor's range, and got none. Pass {example}, "
            'or use mode="dynamic" or mode="int4", which need none.'
        )
    found = Calibration({}, {}, {})
    for value in graph.values:
        if value.data is not None or not value.dtype.is_float:
            continue
        if (observer := observers.get(value)) is None:
            found.unfit[value] = "follows an operator that cannot run"
        elif not observer.is_finite:
            found.unfit[value] = "holds NaN or infinity"
        elif observer.holds_fill:
            found.unfit[value] = (
                f"holds a fill of {max(observer.low, observer.high, key=abs):.3g}, far from its data"
            )
        else:
            found.ranges[value], found.spreads[value] = observer.range(), observer.spread()
    return found


def _observe(tensors: Iterable[tuple[Value, Data]], observers: Mapping[Value, Observer]) -> None:
    fills = FillFinder()
    for value, data in tensors:
        if (observer := observers.get(value)) is None:
            continue
        with np.errstate(over="ignore"):
            numbers = np.asarray(data, np.float32)
        observer.holds_fill |= fills.holds_fill(value, numbers, observer.observe(numbers))
        if value.is_input and np.isnan(data).any():
            raise ArgumentError(f"input '{value.name}' holds NaN. Remove or repair the sample.")
