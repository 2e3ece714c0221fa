"""The `Profile` class."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.feeds import as_inputs
from ynncore.graph.graph import Graph
from ynncore.ir.types import Data
from ynncore.performance.measurement import Measurement
from ynncore.runtime.profiling import times as engine
from ynncore.runtime.profiling.times import KernelTime, Spread, TimeSlice
from ynnviz.views.figures import figure_bytes
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture, save_as
from ynnviz.views.profile import charts, export
from ynnviz.views.profile import pictures as views
from ynnviz.views.profile.difference import draw_time_difference
from ynnviz.views.profile.findings import Finding, find
from ynnviz.views.profile.functions import FunctionTimes
from ynnviz.views.profile.parts import draw_source
from ynnviz.views.profile.words import settings_text
from ynnviz.views.report import Report
from ynnviz.views.schedule.picture import draw_schedule
from ynnviz.views.schedule.shown import ShownSchedule

if TYPE_CHECKING:
    from ynncore.runtime.runtime import Runtime
    from ynnviz.widgets.explorer import Explorer

Grouping = Literal["operator", "type", "stage", "role", "module", "line"]
Chart = Literal[
    "roles", "modules", "source", "ranking", "timeline", "graph", "types", "spread", "roofline", "schedule"
]


class Findings(list[Finding]):
    """A list that shows one finding a line."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self)) or "Nothing stands out."


class Profile(Report):
    """Where the time went, over repeated runs after a warm-up. It draws itself, and prints as a table.

    >>> x = yv.input("x", (4, 64))
    >>> profile = yv.Graph(y=x.dense(8, name="head")).compile(threads=1).profile(x=np.ones((4, 64)))
    >>> profile.slowest
    'head'
    """

    def __init__(self, runtime: Runtime, feeds: Mapping[str, Any], data: engine.Profile) -> None:
        copies = {name: array.copy() for name, array in as_inputs(runtime.graph, feeds).items()}
        self.measurement = Measurement(data, runtime, copies)

    @classmethod
    def of(cls, measurement: Measurement) -> Profile:
        profile = cls.__new__(cls)
        profile.measurement = measurement
        return profile

    @property
    def engine(self) -> engine.Profile:
        return self.measurement.profile

    @property
    def total(self) -> Spread:
        """A whole run, timed from Python: `median_ns`, and the quartiles `low_ns` and `high_ns`."""
        return self.engine.total

    @property
    def slowest(self) -> str | None:
        """The name of the operator that takes the most time, or None if no kernel stands for one."""
        times = self.measurement.operators
        node = max(times, key=lambda node: times[node].time.median_ns, default=None)
        return None if node is None else self.engine.graph.node_names[node]

    @property
    def kernels(self) -> tuple[KernelTime, ...]:
        """The kernels in running order, each with its `name`, `time` and `stages`."""
        return self.engine.kernels

    @property
    def timeline(self) -> tuple[TimeSlice, ...]:
        """What each thread did, and when, in the run closest to the median."""
        return self.engine.timeline

    @property
    def sizes(self) -> dict[str, int]:
        """The value of each symbolic size in these runs."""
        return dict(self.engine.sizes)

    @property
    def threads(self) -> int:
        """The threads that these runs could use."""
        return self.engine.threads

    @property
    def unmatched(self) -> dict[str, float]:
        """The nanoseconds of each kernel that stands for no authored operator, slowest first."""
        times: dict[str, float] = {}
        for kernel in self.measurement.unmatched:
            times[kernel.name] = times.get(kernel.name, 0) + kernel.time.median_ns
        return times

    @property
    def matched_share(self) -> float:
        """The share of the kernels' time that lies on authored operators."""
        return self.measurement.matched_share

    def records(self, by: Grouping = "operator") -> list[dict[str, Any]]:
        """Plain dicts for `pandas.DataFrame`: one per operator, type, stage, role, module or source line."""
        return export.records(self.measurement, by)

    def findings(self) -> Findings:
        """What holds the run back, in words, with the most time at stake first.

        The first call for a thread count measures this machine, which takes about a second.
        """
        return Findings(find(self.measurement))

    def functions(self) -> FunctionTimes:
        """The time of each call of a function, and of each function in total."""
        return FunctionTimes(self.engine)

    def difference(self, baseline: Profile) -> Picture:
        """The graph, coloured by how each operator's time differs from that of its name in `baseline`."""
        return draw_time_difference(self.measurement, _measurement(baseline))

    def draw(self) -> Page:
        """The page whose `pictures` are the roles, the ranking, the timeline and the coloured graph."""
        return self._page

    def chart(self, name: Chart) -> Picture:
        """One picture, to show or to save."""
        measurement, data = self.measurement, self.engine
        makers: dict[str, Callable[[], Picture]] = {
            "roles": lambda: views.draw_roles(measurement),
            "modules": lambda: views.draw_roles(measurement, modules=True),
            "source": lambda: draw_source(data.graph, measurement.times_ns),
            "ranking": lambda: views.draw_ranking(data, measurement.statistic),
            "timeline": lambda: views.draw_timeline(self._timed().profile),
            "graph": lambda: views.draw_times(data),
            "types": lambda: charts.draw_types(measurement),
            "spread": lambda: charts.draw_spread([(settings_text(measurement), data)]),
            "roofline": lambda: charts.draw_roofline(measurement),
            "schedule": self._draw_schedule,
        }
        if not isinstance(name, str) or name not in makers:
            raise ArgumentError(f"there is no chart {name!r}. They are: {', '.join(map(repr, makers))}.")
        return makers[name]()

    def save(self, path: str | PathLike[str]) -> None:
        """Write the explorer (.html), a Chrome trace (.json), the records (.csv) or the ranking's picture."""
        writers: dict[str, Callable[[], str | bytes]] = {
            ".html": self._document,
            ".json": lambda: export.chrome_trace(self._timed()),
            ".csv": lambda: export.csv_text(self.records()),
            ".svg": lambda: self.chart("ranking").svg,
            ".png": lambda: figure_bytes(self.chart("ranking").figure(), "png"),
            ".pdf": lambda: figure_bytes(self.chart("ranking").figure(), "pdf"),
        }
        save_as(path, writers)

    def explore(self, *baselines: Profile) -> Explorer:
        """The live explorer. Any `baselines` are listed as earlier runs, to compare with."""
        runs = [*map(_measurement, baselines), self.measurement]
        return open_explorer(self.engine.graph, self.measurement.feeds, self.engine.sizes, runs)

    def _draw_schedule(self) -> Picture:
        if (schedule := self.measurement.schedule) is None:
            raise UnsupportedError(
                f"{self.measurement.device} wrote this profile, so it has no schedule here."
            )
        return draw_schedule(ShownSchedule(schedule, measurement=self.measurement))

    def _timed(self) -> Measurement:
        if self.measurement.device and not self.timeline:
            raise UnsupportedError(f"{self.measurement.device}'s profile has no start times, so no timeline.")
        return self.measurement

    def _document(self) -> str:
        from ynnviz.views.explorer.content import Content
        from ynnviz.views.explorer.page import explorer_document

        return explorer_document(Content(self.engine.graph, self.engine.sizes, [self.measurement], "Profile"))

    @cached_property
    def _page(self) -> Page:
        return views.draw_profile(self.measurement)

    def __getstate__(self) -> dict[str, Any]:
        return {"measurement": self.measurement}

    def __repr__(self) -> str:
        return views.profile_text(self.measurement)


def _measurement(baseline: object) -> Measurement:
    if not isinstance(baseline, Profile):
        raise ArgumentError(f"a baseline must be another Profile, not {type(baseline).__name__}.")
    return baseline.measurement


def open_explorer(
    graph: Graph, feeds: Mapping[str, Data], sizes: Mapping[str, int], measurements: Sequence[Measurement]
) -> Explorer:
    """The last measurement, if any, is of `graph` itself."""
    from ynncore.performance.what_if import Bench
    from ynnviz.views.explorer.content import Content
    from ynnviz.widgets.explorer import Explorer

    bench = Bench(graph, feeds, measurements[-1].runtime if measurements else None)
    content = Content(graph, sizes, measurements)
    return Explorer(content, bench, lambda names: graph.lookup.nodes(names, "explorer"), Profile.of)
