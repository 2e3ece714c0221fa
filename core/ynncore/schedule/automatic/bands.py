"""How a band of a consumer maps onto the stages that feed it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ynncore.ir import algebra
from ynncore.ir.expr import Const, Expr, Read, Var
from ynncore.stages.stored import Stored


@dataclass(frozen=True)
class Band:
    """Cell p of the root's axis needs cells slope·p + `low` to slope·p + `high` of `axis`.

    If its readers slide, and so only compute their newest cells, they need those from slope·p + `back`.
    """

    axis: Var
    slope: int = 1
    low: int = 0
    high: int = 0
    back: int = 0

    @property
    def halo(self) -> int:
        """The cells that neighbouring bands both need."""
        return max(self.high - self.low + 1 - self.slope, 0)

    def cells(self, height: int, slides: bool) -> int:
        """How many cells are alive for a band of the root that is `height` high."""
        return self.slope * height + (max(self.high - self.back + 1 - self.slope, 0) if slides else self.halo)

    @property
    def is_aligned(self) -> bool:
        return self.low == 0 and self.high < self.slope


def follow(producer: Stored, readers: Iterable[tuple[Stored, Band | None]]) -> Band | None:
    """The producer's band, if one of its axes advances steadily with the bands of all its readers."""
    found: Band | None = None
    for reader, band in readers:
        for read in reader.reads_of.get(producer.array, ()):
            step = None if band is None else _through(producer, read, band)
            if step is None or (found is not None and (found.axis, found.slope) != (step.axis, step.slope)):
                return None
            seen = found or step
            found = Band(
                step.axis,
                step.slope,
                min(seen.low, step.low),
                max(seen.high, step.high),
                min(seen.back, step.back),
            )
    return found


def _through(producer: Stored, read: Read, band: Band) -> Band | None:
    moving = [
        (axis, index)
        for axis, index in zip(producer.axes, read.indices, strict=True)
        if band.axis in index.free
    ]
    if len(moving) != 1 or moving[0][1].reads:
        return None
    axis, index = moving[0]
    match algebra.linear_in(index, band.axis):
        case Const(slope), Expr(limits=(low, high)) if slope > 0 and high - low < 1 << 20:
            newest = band.high + 1 - band.slope
            ends = (band.low * slope + int(low), band.high * slope + int(high), newest * slope + int(low))
            return Band(axis, band.slope * slope, *ends)
    return None
