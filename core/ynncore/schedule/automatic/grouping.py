"""Across stages: which are computed inside another's loops, band by band, so that they stay in cache."""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ynncore.ir.expr import Var
from ynncore.ir.numbering import digest
from ynncore.ir.stage import Array
from ynncore.lower.keys import wiring
from ynncore.schedule.algorithms.widen import only_widens
from ynncore.schedule.automatic.bands import Band, follow
from ynncore.schedule.automatic.group_costs import FusedGroup, GroupEstimate, Member
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.nesting import outer_order
from ynncore.schedule.automatic.tiling import Tiling
from ynncore.target.cpu import Target
from ynncore.target.disk_cache import remembered

_MOST_MEMBERS = 12
_TALLEST_RING = 16
_MOST_OUTER_AXES = 3
_FEWEST_CORES, _MOST_CORES = 2, 8
"""Groups are planned for cores in this range, outside which other counts choose no better."""


class _Choice(NamedTuple):
    """A group in numbers: its root's position, which of that stage's splits, and how many members."""

    root: int
    split: int
    members: int
    height: int
    slides: bool


class Grouping:
    def __init__(self, layouts: Mapping[Array, StageLayout], kept: Collection[Array], target: Target) -> None:
        """`layouts` lists producers first. The arrays in `kept` must be stored whole."""
        self.layouts, self.kept, self.target = layouts, kept, target
        self.cores = min(max(target.cores, _FEWEST_CORES), _MOST_CORES)
        self.position = {array: position for position, array in enumerate(layouts)}
        self.readers: dict[Array, list[Array]] = {array: [] for array in layouts}
        for array, layout in layouts.items():
            for source in layout.workload.stage.sources:
                self.readers.get(source, []).append(array)
        self._tilings: dict[object, Tiling] = {}

    def groups(self) -> Iterator[FusedGroup]:
        """The groups with the greatest gain in all. The search is done once for stages of this structure."""
        layouts = list(self.layouts.values())
        if not any(self._may_join(source) for layout in layouts for source in layout.workload.stage.sources):
            return
        stages = wiring(layout.workload.stage for layout in layouts)
        chosen = [(each.order, each.alignment, each.tiling, each.workload.extents) for each in layouts]
        kept = [array in self.kept for array in self.layouts]
        found = remembered(digest((stages, chosen, kept, self.cores)), self.target, self._search)
        for choice in map(_Choice._make, found):
            members = self._grow(self._splits(layouts[choice.root])[choice.split])[: choice.members]
            *_, group = self._prefixes(members, choice.height, choice.slides)
            yield group

    def _search(self) -> list[_Choice]:
        """Dynamic programming along the running order."""
        totals = [0.0]
        best: dict[Array, tuple[_Choice, FusedGroup] | None] = {}
        for last, (array, layout) in enumerate(self.layouts.items()):
            total, best[array] = totals[-1], None
            for split, group in self._candidates(layout):
                first = self.position[group.members[-1].layout.workload.stage.array]
                bypassed = 1 - len(group.members) / (last - first + 1)
                still_gained = bypassed * self.target.costs.bypassed_gain_share * (totals[-1] - totals[first])
                value = totals[first] + group.gain + still_gained
                if group.gain > 0 and value > total:
                    choice = _Choice(last, split, len(group.members), group.height, group.slides)
                    total, best[array] = value, (choice, group)
            totals.append(total)
        choices = []
        for array in reversed(best):
            if (chosen := best[array]) is not None:
                best |= dict.fromkeys(member.layout.workload.stage.array for member in chosen[1].members)
                choices.append(chosen[0])
        return choices

    def _candidates(self, root: StageLayout) -> Iterator[tuple[int, FusedGroup]]:
        for split, members in enumerate(map(self._grow, self._splits(root))):
            for height in self._heights(members) if len(members) > 1 else ():
                may_slide = height <= _TALLEST_RING and any(member.band.halo for member in members)
                for slides in (False, True) if may_slide else (False,):
                    yield from ((split, group) for group in self._prefixes(members, height, slides))

    def _splits(self, root: StageLayout) -> list[Member]:
        """The ways to cut a stage into bands: along one of its outer axes, or along its vectors."""
        workload = root.workload
        if workload.stage.scan_axis is not None or not any(map(self._may_join, workload.stage.sources)):
            return []
        if self._may_join(workload.stage.array) and only_widens(workload.stage):
            return []  # A root is stored whole, and this one's source is the smaller array to store.
        axes = [axis for side in outer_order(root, root.tiling) for axis in side if axis.size != 1]
        rows = [axis for axis in axes if axis is not root.axis]
        splits = [
            (axis, rows[:count])
            for count, axis in enumerate(rows[:_MOST_OUTER_AXES])
            if workload.extents[axis] > 1
        ]
        if root.axis in axes and root.axis is not None and workload.stage.reductions:
            splits.append((root.axis, [axis for axis in rows[:1] if workload.extents[axis] == 1]))
        return [Member(root, Band(axis), tuple(map(Band, outer))) for axis, outer in splits]

    def _may_join(self, array: Array) -> bool:
        return array in self.layouts and array not in self.kept

    def _grow(self, root: Member) -> list[Member]:
        """The root, then each stage that only the ones before it read and that follows their bands."""
        members = {root.layout.workload.stage.array: root}
        pending: list[tuple[int, Array]] = []
        newest: Member | None = root
        while len(members) < _MOST_MEMBERS:
            for source in newest.layout.workload.stage.sources if newest else ():
                if self._may_join(source) and (-self.position[source], source) not in pending:
                    heapq.heappush(pending, (-self.position[source], source))
            if not pending:
                break
            array, newest = heapq.heappop(pending)[1], None
            stage = self.layouts[array].workload.stage
            if stage.scan_axis is not None or not all(reader in members for reader in self.readers[array]):
                continue
            readers = [
                (self.layouts[reader].workload.stage, members[reader]) for reader in self.readers[array]
            ]
            band = follow(stage, [(reader, member.band) for reader, member in readers])
            fixed = [
                follow(stage, [(r, member.fixed[i]) for r, member in readers]) for i in range(len(root.fixed))
            ]
            steady = tuple(each for each in fixed if each is not None and not each.halo)
            distinct = {
                each.axis
                for each in (*steady, band)
                if each and each.axis not in self.layouts[array].workload.cases
            }
            if band is not None and len(distinct) == len(fixed) + 1:
                members[array] = newest = Member(self.layouts[array], band, steady)
        return list(members.values())

    def _heights(self, members: Sequence[Member]) -> list[int]:
        """The heights to try: whole vectors or register tiles, or else a few rows."""
        root = members[0]
        workload, tiling = root.layout.workload, root.layout.tiling
        extent = workload.extents[root.band.axis]
        if root.band.axis is root.layout.axis:
            wished = [workload.lanes * count for count in (1, 2, 3, 4)]
        elif tiling.down[-1:] == (root.band.axis,):
            wished = [1, 4, 6, 8, *(tiling.height * count for count in (1, 2, 4))]
        else:
            wished = [1, 2, 4, *(count for count in (3, 7, 8) if extent % count == 0)]
        if any(member.band.axis is member.layout.axis for member in members[1:]):
            wished += [workload.lanes * count for count in (1, 2, 4)]
        return [height for height in dict.fromkeys(wished) if height < extent]

    def _prefixes(self, members: Sequence[Member], height: int, slides: bool) -> Iterator[FusedGroup]:
        """The group's gain as it takes in one member after another."""
        root = members[0]
        estimate = GroupEstimate(root, height, slides, self.cores)
        has_halo = False
        for member in members:
            if _breaks_vectors(member, height):
                return
            readers = self.readers[member.layout.workload.stage.array]
            estimate.add(member, self._tiling(member, root, height, slides), len(readers))
            has_halo = has_halo or member.band.halo > 0
            if member is root or (slides and not has_halo):
                continue
            group = estimate.group()
            if group.gain < -self.target.costs.hopeless_loss_share * estimate.alone_cycles:
                return
            yield group

    def _tiling(self, member: Member, root: Member, height: int, slides: bool) -> Tiling:
        layout, band = member.layout, member.band
        parts = {each.axis: each.slope for each in member.fixed}
        parts[band.axis] = band.slope * height + (0 if slides else band.halo)
        whole = root.band.axis.size
        even = (
            isinstance(whole, int)
            and (whole % height == 0 or not slides)
            and band.axis.size == band.slope * whole
        )
        exact = even and band.is_aligned and layout.workload.stage.interior[band.axis] == band.axis.size
        varying: tuple[Var, ...] = () if exact else (band.axis,)
        key = (layout.workload, *parts.items(), varying)
        if key not in self._tilings:
            self._tilings[key] = layout.tiling_of(parts, varying)
        return self._tilings[key]


def _breaks_vectors(member: Member, height: int) -> bool:
    """Whether bands along its vector axis would split its vectors, or read its weights out of order."""
    workload, band = member.layout.workload, member.band
    if band.axis is not member.layout.axis:
        return False
    splits_vectors = band.slope * height % workload.lanes != 0 or not band.is_aligned
    return splits_vectors or workload.weights_move_with(set(workload.stage.axes) - {band.axis})
