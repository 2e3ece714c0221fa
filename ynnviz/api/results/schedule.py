"""The `Schedule` class."""

from __future__ import annotations

import keyword
import math
from collections.abc import Mapping
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

from ynncore.editing.attempts import Attempts
from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_inputs, bind_sizes, failed_checks
from ynncore.graph.graph import listing
from ynncore.graph.sizes import checked_sizes
from ynncore.performance.feeds import made_up_feeds
from ynncore.performance.measurement import Measurement
from ynncore.reports.outline import outline
from ynncore.runtime.runtime import thread_count
from ynncore.schedule import schedule as engine
from ynncore.schedule.directives.names import stored_named
from ynncore.schedule.script import python_of
from ynncore.stages.plan import THREADS, plain_loops
from ynncore.stages.records import Decision, Directive, Line
from ynnviz.api.common.answer import Answer
from ynnviz.api.common.feeding import feeds_and_option
from ynnviz.api.results.directives import Directives
from ynnviz.api.results.lowering import Lowering
from ynnviz.api.results.profile import Profile
from ynnviz.views import markup, style
from ynnviz.views.picture import Picture
from ynnviz.views.report import Report
from ynnviz.views.schedule.difference import draw_difference
from ynnviz.views.schedule.lowering import MACHINE_STEPS
from ynnviz.views.schedule.picture import draw_schedule
from ynnviz.views.schedule.shown import ShownSchedule

if TYPE_CHECKING:
    from ynncore.reports.recomputation import Elements
    from ynncore.reports.tracing import Trace
    from ynncore.tuning.search import Search
    from ynnviz.views.animation.player import Animation
    from ynnviz.widgets.editor import ScheduleEditor


class Schedule(Directives, Report):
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

    search: Search | None = None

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
        """The full code as data: lines with their `depth`, `kind`, `text` and `note`."""
        return outline(self.engine)

    def python(self, graph: str = "g", result: str = "s") -> Answer:
        """Statements that rebuild this schedule in the variable `result`, from the graph in `graph`."""
        for name in (graph, result):
            if not isinstance(name, str) or not name.isidentifier() or keyword.iskeyword(name):
                raise ArgumentError(f"python: {name!r} is not a variable's name.")
        return Answer(python_of(self.engine, graph, result))

    def trace(
        self, feeds: Mapping[str, Any] | None = None, /, threads: int | None = None, **named: Any
    ) -> Trace:
        """Interpret the loops element by element: `outputs`, `hazards`, and counts for `stages`.

        `threads` is 2 by default.
        """
        from ynncore.reports.tracing import trace_schedule

        given, threads = feeds_and_option(self.engine.graph.inputs, feeds, named, "threads", threads)
        return trace_schedule(self.engine, given, thread_count(2 if threads is None else threads))

    def animate(self, sizes: Mapping[str, int] | None = None, threads: int = 2) -> Animation:
        """The reads and writes of every buffer as the loops advance. `sizes` gives the symbolic sizes."""
        from ynnviz.views.animation.player import animate

        return animate(self.engine, sizes, threads)

    def counts(
        self, sizes: Mapping[str, int] | None = None, threads: int | None = None
    ) -> dict[str, Elements]:
        """Each stage's `size` in elements, how many are `computed`, and their `ratio`, without running.

        `sizes` gives the symbolic sizes, which are otherwise typical ones.
        """
        from ynncore.reports.recomputation import count_elements

        known = self.engine.program.sizes | checked_sizes(self.engine.graph, {} if sizes is None else sizes)
        return count_elements(self.engine, {**known, THREADS.name: thread_count(threads)})

    def lowering(self, stage: str | None = None) -> Lowering:
        """The steps from formulas to assembly, for the kernel that computes a stage, or else the last one."""
        from ynncore.codegen.emit import emit
        from ynncore.codegen.interface import interface_of
        from ynncore.codegen.native import assembly
        from ynncore.reports.lowering_steps import LoweringStep, lowering_steps

        engine = self.engine
        name = stored_named(engine.pipeline, self.stages[-1] if stage is None else stage)
        members = next(group for group in engine.groups if engine.stages[name] in group)
        kernel = engine.kernel_of(members)
        if kernel.call is not None:
            raise ArgumentError(
                f"lowering: '{name}' is computed by a Python function, which is not compiled."
            )
        source = emit(kernel, interface_of(kernel), engine.target)
        purposes = ("loops become blocks, and accumulators registers", f"LLVM's code for {engine.target.cpu}")
        machine = map(LoweringStep, MACHINE_STEPS, purposes, (source, assembly(source, engine.target)))
        return Lowering(kernel.name, [*lowering_steps(engine, members), *machine])

    def tune(
        self,
        feeds: Mapping[str, Any] | None = None,
        /,
        seconds: float | None = None,
        threads: int | None = None,
        **named: Any,
    ) -> Schedule:
        """The fastest schedule that a search around this one finds, by real timings on the given inputs.

        It takes about `seconds`, by default 10, or less if it runs out of changes. The result's `trials` is
        their chart.
        """
        from ynncore.tuning.search import tune
        from ynnviz.views.progress import progress_bar

        given, seconds = feeds_and_option(self.engine.graph.inputs, feeds, named, "seconds", seconds)
        given, threads = feeds_and_option(self.engine.graph.inputs, given, {}, "threads", threads)
        seconds = 10 if seconds is None else seconds
        if isinstance(seconds, bool) or not isinstance(seconds, Real) or not 0 < float(seconds) < math.inf:
            raise ArgumentError(f"tune: seconds is {seconds!r}, but must be a number above 0.")
        inputs = as_inputs(self.engine.graph, given)
        with progress_bar("Tuning", "seconds") as progress:
            search = tune(self.engine, inputs, thread_count(threads), float(seconds), progress)
        tuned = Schedule(search.schedule)
        tuned.search = search
        return tuned

    @property
    def trials(self) -> Picture:
        """The chart of the search that gave this schedule. Its data are in `search`."""
        from ynnviz.views.schedule.trials import draw_search

        if self.search is None:
            raise ArgumentError("this schedule did not come from tune(), so it has no trials.")
        return draw_search(self.search)

    def draw(
        self,
        open: str | None = None,
        profile: Profile | None = None,
        sizes: Mapping[str, int] | None = None,
        threads: int | None = None,
    ) -> Picture:
        """The map of the kernels, above the one that computes the operator or stage named by `open`.

        A `profile` of this schedule puts its times on the picture, and gives the sizes and threads.

        >>> yv.Graph(y=yv.input("x", ("N", 8)).dense(4).relu()).schedule().draw(sizes={"N": 2}, threads=1)
        <Schedule: 2 operators in 1 kernel · N = 2 · 1 thread>
        """
        if all(option is None for option in (open, profile, sizes, threads)):
            return self._picture
        if profile is not None and (sizes is not None or threads is not None):
            raise ArgumentError(
                "draw: a profile has its own sizes and threads. Give it alone, or give those."
            )
        shown = self._shown(sizes, threads, None if profile is None else self._measurement(profile))
        return draw_schedule(shown, None if open is None else shown.kernel_named(open))

    def difference(
        self, baseline: Schedule, sizes: Mapping[str, int] | None = None, threads: int | None = None
    ) -> Picture:
        """This schedule beside another of the same graph, with what differs marked and listed."""
        other, shown = self._related(baseline, "difference"), self._shown(sizes, threads)
        return draw_difference(shown, ShownSchedule(other, shown.sizes, shown.threads))

    def explore(
        self, feeds: Mapping[str, Any] | None = None, /, threads: int | None = None, **named: Any
    ) -> ScheduleEditor:
        """The editor, which measures each edit on the inputs or on made-up ones. `.schedule` is the result.

        >>> editor = yv.Graph(y=yv.input("x", (8, 8)).relu(name="f")).schedule().explore()
        >>> editor.schedule = editor.schedule.reset("f")
        >>> editor.wait()
        >>> editor.schedule.directives, len(editor.attempts)
        ((reset('f'),), 2)
        """
        from ynnviz.widgets.editor import ScheduleEditor

        graph = self.engine.graph
        given, threads = feeds_and_option(graph.inputs, feeds, named, "threads", threads)
        inputs = (
            as_inputs(graph, given) if given else made_up_feeds(graph, self.engine.pipeline.options.sizes)
        )
        sizes = bind_sizes(graph, {name: array.shape for name, array in inputs.items()})
        copies = {name: array.copy() for name, array in inputs.items()}
        attempts = Attempts(self.engine, copies, thread_count(threads))
        return ScheduleEditor(attempts, sizes, Schedule, lambda other: self._related(other, "the editor"))

    def _related(self, other: object, caller: str) -> engine.Schedule:
        if not isinstance(other, Schedule):
            raise ArgumentError(f"{caller} takes another Schedule, not {type(other).__name__}.")
        if other.engine.graph.outputs != self.engine.graph.outputs:
            raise ArgumentError(f"{caller} takes a schedule of the same graph, but this one is of another.")
        return other.engine

    def _shown(
        self, sizes: Mapping[str, int] | None, threads: int | None, measurement: Measurement | None = None
    ) -> ShownSchedule:
        graph = self.engine.graph
        known = self.engine.program.sizes | checked_sizes(graph, {} if sizes is None else sizes)
        if sizes and (problems := failed_checks(graph, known)):
            raise ShapeError(listing("give sizes= that fit the graph:", problems))
        return ShownSchedule(
            self.engine, known, None if threads is None else thread_count(threads), measurement
        )

    def _measurement(self, profile: object) -> Measurement:
        if not isinstance(profile, Profile):
            raise ArgumentError(f"draw: profile must be a Profile, not {type(profile).__name__}.")
        ran, own = profile.measurement.schedule, self.engine
        if ran is None or ran.graph.outputs != own.graph.outputs or ran.plans != own.plans:
            raise ArgumentError(
                "draw: the profile is of another schedule. Profile g.compile(schedule=...) of this one, "
                "or draw the profile's own with its chart('schedule')."
            )
        return profile.measurement

    @cached_property
    def _picture(self) -> Picture:
        return draw_schedule(ShownSchedule(self.engine))

    def __reduce__(self) -> tuple[Any, ...]:
        return Schedule, (self.engine,)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        bundle = super()._repr_mimebundle_()
        if self.search is not None:
            bundle["text/html"] = markup.for_notebook(self.trials.html + self._picture.saved_html)
        return bundle

    def __str__(self) -> str:
        return str(self.python())

    def __repr__(self) -> str:
        stages, kernels = len(self.engine.stages), len(self.engine.groups)
        return f"<Schedule: {style.plural(stages, 'stored stage')} in {style.plural(kernels, 'kernel')}>"
