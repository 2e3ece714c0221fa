"""The part of `Graph` that schedules it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, get_args

from ynncore.errors import ArgumentError
from ynnviz.api.common.base import GraphBase

if TYPE_CHECKING:
    from ynncore.schedule.pipeline import Preset
    from ynnviz.api.results.schedule import Schedule


class Scheduling(GraphBase):
    def schedule(
        self,
        fuse: bool = True,
        sparse: bool | None = None,
        preset: Preset = "automatic",
        sizes: Mapping[str, int] | None = None,
    ) -> Schedule:
        """The automatic schedule, from which directives derive others. See `compile` for the other options.

        The other presets are for comparison. "root" runs every operator on its own, as `fuse=False` does.
        "ynnpack" follows YNNPACK's rule. "plain" stores every stage whole and gives it plain serial loops.

        >>> graph = yv.Graph(y=(yv.input("x", (4, 8)) * 2).exp())
        >>> graph.schedule(), graph.schedule(preset="root")
        (<Schedule: 1 stored stage in 1 kernel>, <Schedule: 2 stored stages in 2 kernels>)
        """
        from ynncore.schedule.pipeline import Preset
        from ynncore.schedule.schedule import make_schedule
        from ynnviz.api.results.schedule import Schedule

        for name, given, allowed in (
            ("preset", preset, get_args(Preset)),
            ("fuse", fuse, (True, False)),
            ("sparse", sparse, (None, True, False)),
        ):
            if not isinstance(given, str | int | None) or given not in allowed:
                raise ArgumentError(
                    f"schedule: {name}={given!r} is not one of {', '.join(map(repr, allowed))}."
                )
        return Schedule(make_schedule(self.engine, fuse, sparse, None, preset, sizes))
