"""Schedules timed against each other."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

from ynncore.errors import ArgumentError, ScheduleError
from ynncore.graph.feeds import as_inputs
from ynncore.runtime.runtime import thread_count
from ynncore.tuning.comparison import Result, measure_schedules
from ynnviz.api.common.feeding import feeds_and_option, merged_feeds
from ynnviz.api.results.schedule import Schedule
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.progress import progress_bar
from ynnviz.views.report import Report
from ynnviz.views.schedule.trials import draw_comparison, draw_sweep, table_of

MOST_SCHEDULES = 256


class ScheduleComparison(Report):
    """Measured schedules. It draws itself as a table and a chart, and gives each one's figures by label.

    A result has `time` (with `median_ns`), `peak_bytes`, `bytes_moved`, `recomputation`, and the
    `difference` of its outputs from the first schedule's, with whether that `agrees` up to rounding.
    """

    heading = "schedule"

    def __init__(
        self, schedules: Mapping[str, Schedule], feeds: Mapping[str, Any], threads: int | None, caller: str
    ) -> None:
        _check(schedules, caller)
        graph = next(iter(schedules.values())).engine.graph
        feeds, threads = feeds_and_option(graph.inputs, feeds, {}, "threads", threads)
        self.schedules, self.threads = dict(schedules), thread_count(threads)
        engines = {label: schedule.engine for label, schedule in schedules.items()}
        inputs = as_inputs(graph, feeds)
        with progress_bar("Measuring", "schedules") as progress:
            self.results = measure_schedules(engines, inputs, self.threads, progress)
        for result in self.results:
            if not result.agrees:
                warnings.warn(
                    f"{caller}: the outputs of {result.label!r} differ from the first schedule's "
                    f"by {result.difference:.2g} of their largest value, which is more than rounding.",
                    stacklevel=3,
                )

    @property
    def best(self) -> Schedule:
        """The fastest of those whose outputs agree."""
        agreeing = (result for result in self.results if result.agrees)
        return self.schedules[min(agreeing, key=lambda result: result.time.median_ns).label]

    def __getitem__(self, label: object) -> Result:
        for result in self.results:
            if result.label == str(label):
                return result
        raise ArgumentError(f"no schedule has the label {label!r}. There are: {', '.join(self.schedules)}.")

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def draw(self) -> Picture:
        """The chart, which in HTML comes with the table."""
        return self._picture

    @cached_property
    def _picture(self) -> Picture:
        return draw_comparison(self.results, f"on {style.plural(self.threads, 'thread')}")

    def __repr__(self) -> str:
        rows = table_of(self.heading, self.results)
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        return "\n".join(
            "  ".join((label.ljust(first), *map(str.rjust, cells, widths))) for label, *cells in rows
        )


class Sweep(ScheduleComparison):
    """A comparison along a parameter. `refused` gives the reason for each value with no legal schedule."""

    values: list[Any]
    refused: dict[str, str]

    @cached_property
    def _picture(self) -> Picture:
        caption = f"on {style.plural(self.threads, 'thread')}"
        caption += f" · illegal at {self.heading} = {', '.join(list(self.refused)[:8])}" * bool(self.refused)
        return draw_sweep(self.heading, self.values, self.results, caption)


def _check(schedules: Mapping[str, object], caller: str) -> None:
    if not schedules:
        raise ArgumentError(f"{caller}: there is no schedule to measure.")
    graphs = []
    for label, schedule in schedules.items():
        if not isinstance(schedule, Schedule):
            raise ArgumentError(f"{caller}: {label!r} is a {type(schedule).__name__}, not a schedule.")
        graphs.append(schedule.engine.graph)
        if graphs[-1].outputs != graphs[0].outputs:
            raise ArgumentError(f"{caller}: {label!r} belongs to another graph than the first schedule.")


def _few(items: object, what: str, caller: str) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str):
        raise ArgumentError(f"{caller}: give a list of {what}, not a {type(items).__name__}.")
    listed = list(islice(items, MOST_SCHEDULES + 1))
    if len(listed) > MOST_SCHEDULES:
        raise ArgumentError(f"{caller}: at most {MOST_SCHEDULES} {what} can be measured together.")
    return listed


def compare_schedules(
    schedules: Mapping[str, Schedule] | Iterable[Schedule],
    feeds: Mapping[str, Any] | None = None,
    /,
    threads: int | None = None,
    **named: Any,
) -> ScheduleComparison:
    """Compile schedules of one graph, check that they agree on the inputs, and time them in turns.

    >>> graph = yv.Graph(y=(yv.input("x", (64, 16)) * 2).exp())
    >>> both = {"fused": graph.schedule(), "apart": graph.schedule(preset="root")}
    >>> table = yv.compare_schedules(both, x=np.ones((64, 16)))
    >>> [(result.label, result.bytes_moved, result.agrees) for result in table]
    [('fused', 8192, True), ('apart', 16384, True)]
    """
    listed = _few(schedules, "schedules", "compare_schedules")
    if isinstance(schedules, Mapping):
        labelled = {str(label): schedules[label] for label in listed}
    else:
        labelled = {f"schedule {number}": schedule for number, schedule in enumerate(listed)}
    return ScheduleComparison(labelled, merged_feeds(feeds, named), threads, "compare_schedules")


def sweep(
    make: Callable[[Any], Schedule],
    values: Iterable[Any],
    feeds: Mapping[str, Any] | None = None,
    /,
    threads: int | None = None,
    **named: Any,
) -> Sweep:
    """Compare the schedules that `make` gives for each value. Its parameter's name labels the curve."""
    if not callable(make):
        raise ArgumentError(
            f"sweep: give a function from a value to a schedule, not a {type(make).__name__}."
        )
    schedules, kept, refused = {}, {}, {}
    for value in _few(values, "values", "sweep"):
        try:
            schedules[str(value)], kept[str(value)] = make(value), value
        except ScheduleError as error:
            refused[str(value)] = str(error)
    if refused and not schedules:
        raise ScheduleError(f"sweep: no value gives a legal schedule. {next(iter(refused.values()))}")
    result = Sweep(schedules, merged_feeds(feeds, named), threads, "sweep")
    code = getattr(make, "__code__", None)
    result.heading = code.co_varnames[0] if code is not None and code.co_argcount == 1 else "value"
    result.values, result.refused = list(kept.values()), refused
    return result
