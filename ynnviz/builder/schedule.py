"""The `Schedule` class."""

from __future__ import annotations

import keyword
from collections.abc import Mapping
from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Any

from ynncore.errors import ArgumentError
from ynncore.schedule.directives.names import stored_named
from ynncore.schedule.plan import plain_loops
from ynncore.schedule.records import Decision, Directive, Line
from ynncore.schedule.script import python_of
from ynnviz.builder.directives import Directives
from ynnviz.builder.feeding import merged_feeds
from ynnviz.builder.optimizing import Answer
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.schedule import draw_schedule

if TYPE_CHECKING:
    from ynncore.schedule.tracing import Trace
    from ynnviz.views.animation import Animation


class Schedule(Directives):
    """How a graph's operators become loops. It draws itself, and `print` gives the Python that rebuilds it.

    >>> x = yv.input("x", (10, 8))
    >>> rows = yv.compute((10, 6), lambda i, j: x[i, j] + x[i, j + 2], name="rows")
    >>> graph = yv.Graph(y=yv.compute((8, 6), lambda i, j: rows[i, j] + rows[i + 2, j], name="both"))
    >>> print(graph.schedule(preset="plain").split("both", "i", 4).compute_at("rows", "both", "i.outer"))
    s = g.schedule(preset="plain")
    <BLANKLINE>
    # both: directives set its loops
    s = s.split('both', 'i', 4, 'i.outer', 'i.inner')
    <BLANKLINE>
    # rows: 'rows' is computed in loop 'i.outer' of 'both', as a directive asks
    s = s.compute_at('rows', 'both', 'i.outer')
    <BLANKLINE>
    """

    @property
    def stages(self) -> list[str]:
        """The stages that are stored, producers first. Any other is inlined into one of them."""
        return list(self.engine.stages)

    def axes(self, stage: str) -> list[str]:
        """The axes of a stage's result, then those that it reduces over."""
        stored = self.engine.stages[stored_named(self.engine.pipeline, stage)]
        return [loop.axis for loop in plain_loops(stored)]

    def loops(self, stage: str) -> list[str]:
        """A stage's loops, outermost first."""
        return self.engine.plans[stored_named(self.engine.pipeline, stage)].names

    @property
    def directives(self) -> tuple[Directive, ...]:
        """The directives that derived this schedule from its preset."""
        return self.engine.directives

    @property
    def decisions(self) -> tuple[Decision, ...]:
        """Each choice, with its `stage`, its reason as `text` and perhaps its estimated `cost_ns`."""
        return self.engine.decisions

    def outline(self) -> list[Line]:
        """The loop view as data: lines with their `depth`, `kind`, `text` and `note`."""
        return self.engine.outline()

    def python(self, graph: str = "g", result: str = "s") -> Answer:
        """Statements that rebuild this schedule in the variable `result`, from the graph in `graph`."""
        for name in (graph, result):
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
                raise ArgumentError(f"python: {name!r} is not a variable's name.")
        return Answer(python_of(self.engine, graph, result))

    def trace(self, feeds: Mapping[str, Any] | None = None, /, threads: int = 2, **named: Any) -> Trace:
        """Interpret the loops element by element: `outputs`, `hazards`, and counts for `stages`."""
        from ynncore.runtime.runtime import thread_count
        from ynncore.schedule.tracing import trace_schedule

        return trace_schedule(self.engine, merged_feeds(feeds, named), thread_count(threads))

    def animate(self, sizes: Mapping[str, int] | None = None, threads: int = 2) -> Animation:
        """The reads and writes of every buffer as the loops advance. `sizes` gives the symbolic sizes."""
        from ynnviz.views.animation import animate

        return animate(self.engine, sizes, threads)

    def draw(self) -> Picture:
        """The loop view."""
        return self._picture

    def save(self, path: str | PathLike[str]) -> None:
        """Write the loop view as .svg, .png, .pdf or .html."""
        self._picture.save(path)

    @cached_property
    def _picture(self) -> Picture:
        return draw_schedule(self.engine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Schedule, (self.engine,)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self._picture._repr_mimebundle_() | {"text/plain": repr(self)}

    def __str__(self) -> str:
        return str(self.python())

    def __repr__(self) -> str:
        stages, kernels = len(self.engine.stages), len(self.engine.groups)
        return f"<Schedule: {style.plural(stages, 'stored stage')} in {style.plural(kernels, 'kernel')}>"
