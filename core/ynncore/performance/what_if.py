"""Measuring a graph at other sizes, threads, precisions and fusion."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ynncore.graph.graph import Graph
from ynncore.graph.limits import check_memory
from ynncore.ir.types import Data
from ynncore.passes.half import to_fp16
from ynncore.passes.quantize.rewrite import Selection, calibrated, quantize_weights
from ynncore.performance.feeds import input_shapes, made_up_feeds, resized
from ynncore.performance.measurement import Measurement
from ynncore.runtime.executable import Executable, input_symbols
from ynncore.runtime.native.driver_build import building_meanwhile
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import make_schedule

AS_WRITTEN = "as written"
PRECISIONS: dict[str, Callable[[Graph, Mapping[str, Data]], Graph]] = {
    AS_WRITTEN: lambda graph, feeds: graph,
    "fp16": lambda graph, feeds: to_fp16(graph, ()),
    "int8": lambda graph, feeds: calibrated(graph, [feeds])(Selection()),
    "dynamic int8": lambda graph, feeds: quantize_weights(graph, Selection(), 8, dynamic=True),
    "int4": lambda graph, feeds: quantize_weights(graph, Selection(), 4, dynamic=False),
}
Progress = Callable[[str, int, int], None]
"""Takes what is being done, and how many steps of how many. It may raise to stop the work."""


@dataclass(frozen=True)
class Settings:
    sizes: Mapping[str, int]
    threads: int
    precision: str
    fuse: bool
    replan: bool = False
    """Whether to compile the automatic schedule for these very sizes, in place of the code at hand."""


class Bench:
    """Keeps the code of each precision and fusion, so that other sizes and threads need no compile."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Data], runtime: Runtime | None = None) -> None:
        self._graph, self._feeds = graph, feeds
        self._code: dict[tuple[object, ...], Executable] = {}
        if runtime:
            self._code[AS_WRITTEN, runtime.schedule.history.fuse] = runtime.executable

    def feeds_at(self, sizes: Mapping[str, int]) -> dict[str, Data]:
        """The user's inputs cropped or tiled, or else made-up ones."""
        for name, shape in input_shapes(self._graph, sizes).items():
            check_memory(math.prod(shape) * self._graph.inputs[name].dtype.bytes, f"input '{name}'")
        if not self._feeds:
            return made_up_feeds(self._graph, sizes)
        return {
            name: resized(self._feeds[name], shape)
            for name, shape in input_shapes(self._graph, sizes).items()
        }

    def measure(self, settings: Settings, progress: Progress) -> Measurement:
        self._graph.require_known_operators()
        progress("Preparing", 0, 0)
        feeds = self.feeds_at(settings.sizes)
        sizes = {name: settings.sizes[name] for name in input_symbols(self._graph)}
        key = (settings.precision, settings.fuse, *([tuple(sizes.items())] if settings.replan else []))
        if key not in self._code:
            with building_meanwhile() as wait_for_driver:
                graph = PRECISIONS[settings.precision](self._graph, feeds)
                progress("Scheduling", 0, 0)
                schedule = make_schedule(graph, settings.fuse, sizes=sizes)
                self._code[key] = Executable(schedule, lambda done, total: progress("Compiling", done, total))
                wait_for_driver(lambda: progress("Compiling the driver", 0, 0))
        progress("Measuring", 0, 0)
        runtime = Runtime(self._code[key], settings.threads)
        profile = runtime.profile(feeds)
        precision = None if settings.precision == AS_WRITTEN else settings.precision
        # The runtime that is kept has never run, so the history of runs holds no arenas.
        # Nor does it hold inputs, unless a finding needs them.
        kept = feeds if profile.subnormal_inputs else {}
        return Measurement(
            profile,
            runtime.with_threads(settings.threads),
            kept,
            precision=precision,
            authored=self._graph,
            is_replanned=settings.replan,
        )
