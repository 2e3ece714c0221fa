"""Measuring a graph at other sizes, threads, precisions and fusion."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.sizes import stand_in_sizes
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.passes.half import to_fp16
from ynncore.passes.quantize.rewrite import quantize_static, quantize_weights
from ynncore.runtime.executable import Executable
from ynncore.runtime.native.driver_build import building_meanwhile
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import make_schedule
from ynnviz.views.profile.measurement import Measurement

AS_WRITTEN = "as written"
PRECISIONS: dict[str, Callable[[Graph, Mapping[str, Data]], Graph]] = {
    AS_WRITTEN: lambda graph, feeds: graph,
    "fp16": lambda graph, feeds: to_fp16(graph, ()),
    "int8": lambda graph, feeds: quantize_static(graph, [feeds], 100, ()),
    "dynamic int8": lambda graph, feeds: quantize_weights(graph, None, ()),
    "int4": lambda graph, feeds: quantize_weights(graph, 32, ()),
}
Progress = Callable[[str, int, int], None]
"""Takes what is being done, and how many steps of how many. It may raise to stop the work."""


@dataclass(frozen=True)
class Settings:
    sizes: Mapping[str, int]
    threads: int
    precision: str
    fuse: bool


class Bench:
    """Keeps the code of each precision and fusion, so that other sizes and threads need no compile."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Data], runtime: Runtime | None = None) -> None:
        self._graph, self._feeds = graph, feeds
        self._code = {(AS_WRITTEN, runtime.schedule.history.fuse): runtime.executable} if runtime else {}

    def feeds_at(self, sizes: Mapping[str, int]) -> dict[str, Data]:
        """The user's inputs cropped or tiled, or else made-up ones."""
        if not self._feeds:
            return made_up_feeds(self._graph, sizes)
        return {
            name: resized(self._feeds[name], shape) for name, shape in _shapes(self._graph, sizes).items()
        }

    def measure(self, settings: Settings, progress: Progress) -> Measurement:
        self._graph.require_known_operators()
        progress("Preparing", 0, 0)
        feeds, key = self.feeds_at(settings.sizes), (settings.precision, settings.fuse)
        if key not in self._code:
            with building_meanwhile() as wait_for_driver:
                graph = PRECISIONS[settings.precision](self._graph, feeds)
                progress("Scheduling", 0, 0)
                schedule = make_schedule(graph, settings.fuse)
                self._code[key] = Executable(schedule, lambda done, total: progress("Compiling", done, total))
                wait_for_driver(lambda: progress("Compiling the driver", 0, 0))
        progress("Measuring", 0, 0)
        runtime = Runtime(self._code[key], settings.threads)
        profile = runtime.profile(feeds)
        precision = None if settings.precision == AS_WRITTEN else settings.precision
        # The runtime that is kept has never run, so the history of runs holds no arenas.
        # Nor does it hold inputs, unless a finding needs them.
        kept = feeds if profile.subnormal_inputs else {}
        return Measurement(profile, runtime.with_threads(settings.threads), kept, precision=precision)


def _shapes(graph: Graph, sizes: Mapping[str, int]) -> dict[str, list[int]]:
    shapes = {name: [resolve(size, sizes) for size in value.shape] for name, value in graph.inputs.items()}
    bind_sizes(graph, shapes)
    return shapes


def resized(array: Data, shape: list[int]) -> Data:
    """The array cropped or tiled to `shape`, so that it holds only values that the user gave."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis in sorted(range(array.ndim), key=lambda axis: shape[axis] / array.shape[axis]):
        if shape[axis] != array.shape[axis]:
            array = array.take(np.arange(shape[axis]) % array.shape[axis], axis)
    return array


def made_up_feeds(graph: Graph, given: Mapping[str, int]) -> dict[str, Data]:
    """Seeded noise, but ones for wide integers and bools, which are usually indices and masks."""
    random, feeds = np.random.default_rng(0), {}
    for name, shape in _shapes(graph, stand_in_sizes(graph, given)).items():
        dtype = graph.inputs[name].dtype
        low, high = (0, 1) if dtype.is_float else dtype.limits
        if not dtype.is_float and not (dtype.is_integer and dtype.bits <= 8):
            low = high = 1
        try:
            feeds[name] = random.uniform(low, high, shape).astype(dtype.numpy)
        except (MemoryError, ValueError):
            raise ArgumentError(f"input '{name}' of shape {shape} does not fit in memory.") from None
    return feeds
