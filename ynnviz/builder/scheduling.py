"""The part of `Graph` that schedules it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynnviz.builder.base import GraphBase

if TYPE_CHECKING:
    from ynnviz.builder.schedule import Schedule


class Scheduling(GraphBase):
    def schedule(self, fuse: bool = True, sparse: bool | None = None) -> Schedule:
        """The automatic schedule, from which directives derive others."""
        from ynncore.schedule.schedule import make_schedule
        from ynnviz.builder.schedule import Schedule

        return Schedule(make_schedule(self.engine, fuse, sparse))
