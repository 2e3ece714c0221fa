"""Automatic loops for a stage that someone else has placed, and that computes only a part at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ynncore.ir.expr import Var
from ynncore.schedule.automatic.layouts import Layout
from ynncore.schedule.automatic.nesting import plan_for
from ynncore.schedule.plan import Loop, Plan


def plan_for_part(layout: Layout, parts: Mapping[Var, int], leading: Sequence[Loop] = ()) -> Plan:
    """The best serial loops, inside `leading`, for regions that have only `parts` of some axes."""
    workload = layout.workload
    parts = {axis: cells for axis, cells in parts.items() if cells < workload.typical(axis.size)}
    return plan_for(layout, layout.tiling_of(parts, tuple(parts)), leading)
