"""What it gains to compute some stages inside another's loops, at one height of band."""

from __future__ import annotations

import math
from dataclasses import dataclass

from ynncore.counts import ceil_div
from ynncore.ir.expr import Var
from ynncore.ir.stage import Array
from ynncore.schedule.algorithms.widen import only_widens
from ynncore.schedule.automatic.bands import Band
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.tiling import Tiling
from ynncore.schedule.automatic.workload import Workload
from ynncore.target.costs import LINE_BYTES


@dataclass(frozen=True)
class Member:
    """A stage of a group. `fixed` are its axes that follow the root's outer ones."""

    layout: StageLayout
    band: Band
    fixed: tuple[Band, ...]


@dataclass(frozen=True)
class FusedGroup:
    """`members` starts with the root, whose band is `height` cells. `gain` is in cycles."""

    members: tuple[Member, ...]
    tilings: tuple[Tiling, ...]
    height: int
    slides: bool
    footprint: int
    gain: float


class GroupEstimate:
    """Running totals for a group that takes in one member after another, starting with its root.

    With `slides`, a ring keeps the cells that neighbouring bands share. Otherwise each band computes them.
    """

    def __init__(self, root: Member, height: int, slides: bool, cores: int) -> None:
        workload = root.layout.workload
        self._target, self._costs = workload.target, workload.target.costs
        self._height, self._slides, self._cores = height, slides, cores
        self._extent = workload.extents[root.band.axis]
        self._bands = ceil_div(self._extent, height)
        self._outer = math.prod(workload.extents[each.axis] for each in root.fixed)
        self._members: list[Member] = []
        self._tilings: list[Tiling] = []
        self.alone_cycles = 0.0
        """The members as kernels of their own, with the traffic between them."""
        self._fused_cycles = 0.0
        self._footprint_bytes = 0.0
        """What one band of every member holds."""
        self._traffic_bytes = 0.0
        """Written and read between members."""
        self._reread_bytes = 0.0
        """Operands, such as weights, that every band reads whole."""

    def add(self, member: Member, tiling: Tiling, readers: int) -> None:
        workload, band = member.layout.workload, member.band
        size = _widened_bytes(workload, workload.stage.array)
        cells = min(band.cells(self._height, self._slides), workload.extents[band.axis])
        self._fused_cycles += self._banded_cycles(member, tiling, cells)
        self.alone_cycles += member.layout.tiling.cycles
        self._reread_bytes += self._read_by_every_band(member)
        if not only_widens(workload.stage):  # A float32 copy's source is counted at that size already.
            band_bytes = size * cells / workload.typical(band.axis.size) / self._outer
            self._footprint_bytes += band_bytes * _headroom(workload, band.axis)
        if self._members:  # the root is stored either way
            traffic = size * (1 + readers)
            self._traffic_bytes += traffic
            stored = traffic * self._stored_byte_cycles(size * _headroom(workload))
            self.alone_cycles += self._costs.kernel_start_cycles + stored
        self._members.append(member)
        self._tilings.append(tiling)

    def group(self) -> FusedGroup:
        fused = self._fused_cycles
        if fused > self._costs.least_balanced_cycles:
            fused *= 1 + self._imbalance() * self._costs.idle_thread_share
        gain = self.alone_cycles - fused - self._traffic_cycles() - self._reread_cycles()
        members, tilings = tuple(self._members), tuple(self._tilings)
        return FusedGroup(members, tilings, self._height, self._slides, int(self._footprint_bytes), gain)

    def _banded_cycles(self, member: Member, tiling: Tiling, cells: int) -> float:
        """A member's arithmetic, with the shared cells that each block of bands computes afresh."""
        band, extent = member.band, member.layout.workload.extents[member.band.axis]
        blocks, cells_per_band = self._bands, cells
        if self._slides:
            blocks = min(ceil_div(self._cores, self._outer), self._bands)
            cells_per_band = min(band.slope * self._height, cells)
        computed = min(band.slope * self._extent, extent) + band.halo * (blocks - 1)
        starts = self._bands * self._costs.band_start_cycles
        return self._outer * (tiling.cycles / cells_per_band * computed + starts)

    def _read_by_every_band(self, member: Member) -> float:
        workload, total = member.layout.workload, 0.0
        for source in {each.source for each in workload.patterns if member.band.axis not in each.strides}:
            strides = [each.strides for each in workload.patterns if each.source is source]
            follows_outer = any(fixed.axis in each for each in strides for fixed in member.fixed)
            total += workload.bytes_of(source) / (self._outer if follows_outer else 1)
        return total

    def _stored_byte_cycles(self, size: float) -> float:
        """A byte of an array between two kernels, which shares the cache with another as large."""
        return self._target.cycles_per_byte(2 * size) + self._costs.other_core_line_cycles / LINE_BYTES

    def _traffic_cycles(self) -> float:
        """Passing bands from member to member, through whichever cache holds them."""
        target, costs = self._target, self._costs
        in_use = self._footprint_bytes + min(self._reread_bytes, costs.reread_l1_share * target.l1_bytes)
        crowding = costs.crowded_line_cycles * min(self._footprint_bytes / target.l2_bytes, 1) / LINE_BYTES
        return self._traffic_bytes * (target.cycles_per_byte(in_use) + crowding)

    def _reread_cycles(self) -> float:
        """Each thread fetches the operands that all bands read. If the cache is too small, each band does."""
        target, reread, tasks = self._target, self._reread_bytes, self._outer * self._bands
        spills = reread + self._footprint_bytes > self._costs.spill_l2_share * target.l2_bytes
        further_fetches = (tasks if spills else self._cores) - 1
        cycles = reread * further_fetches * target.cycles_per_byte(target.l2_bytes)
        if reread > target.l1_bytes:
            cycles += reread * tasks * target.cycles_per_byte(target.l1_bytes)
        return cycles

    def _imbalance(self) -> float:
        """How much longer the threads take than if the bands divided evenly among them."""
        rounds = ceil_div(self._outer * self._bands, self._cores)
        return rounds * self._cores * self._height / (self._outer * self._extent) - 1


def _widened_bytes(workload: Workload, array: Array) -> int:
    """Stages of narrow floats count as float32: fusing less would cost the memory that they save."""
    return workload.bytes_of(array) // array.dtype.bytes * array.dtype.arithmetic.bytes


def _headroom(workload: Workload, banded: Var | None = None) -> float:
    """Symbolic sizes may be larger than is typical, and a schedule should stay in the cache then too."""
    symbolic = [a for a in workload.stage.axes if a is not banded and not isinstance(a.size, int)]
    growing = [axis for axis in symbolic if workload.extents[axis] > 1]
    return workload.target.costs.symbolic_growth_factor ** len(growing)
