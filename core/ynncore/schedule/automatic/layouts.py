"""Layouts for a program's stages, each chosen given those of its sources."""

from __future__ import annotations

from ynncore.ir.stage import Array
from ynncore.schedule.automatic.tiling import Layout, choose_layout
from ynncore.schedule.automatic.workload import Workload
from ynncore.schedule.program import Program
from ynncore.schedule.stored import Stored
from ynncore.target import costs
from ynncore.target.cpu import Target


class Layouts:
    """`kept` holds the arrays that are seen from outside, which are stored whole and row-major."""

    def __init__(self, program: Program, target: Target) -> None:
        self.program, self.target = program, target
        self.kept: set[Array] = set(program.exposed)
        self.chosen: dict[Array, Layout] = {}
        self.orders: dict[Array, tuple[int, ...]] = {}

    def add(self, stage: Stored) -> Layout:
        """Choose the layout of a stage whose sources have theirs. A stage is analysed once per situation."""
        situation = (self.program.graph, self.target, *map(self.orders.get, stage.sources))
        known: dict[object, Layout] = vars(stage).setdefault("layouts", {})
        if situation not in known:
            workload = Workload(stage, self.orders, self.program.typical, self.target)
            known[situation] = choose_layout(workload, stage.is_pinned or stage.array in self.kept)
        layout = self.chosen[stage.array] = known[situation]
        self.orders[stage.array] = tuple(map(stage.axes.index, layout.order))
        return layout

    def cycles(self, layout: Layout) -> float:
        """The stage's arithmetic, and the traffic of its arrays if it runs alone."""
        workload = layout.workload
        size = sum(map(workload.bytes_of, (workload.stage.array, *workload.stage.sources)))
        return layout.tiling.cycles + size * costs.cycles_per_byte(size, self.target)
