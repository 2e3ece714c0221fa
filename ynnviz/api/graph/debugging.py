"""The part of `Graph` that looks inside a run."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Self, TypeAlias, get_args

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph import graph as engine
from ynncore.graph.node import Node
from ynnviz.api.common.arguments import choice, flag, number
from ynnviz.api.common.base import GraphBase
from ynnviz.api.common.feeding import merged_feeds
from ynnviz.api.graph.compiling import Compiling
from ynnviz.api.graph.compressing import narrower

if TYPE_CHECKING:
    from ynnviz.api.results.inspecting import Explanation, Inspection, Stepper
    from ynnviz.api.results.searches import FloatSearch
    from ynnviz.debug.compare.keep_in_float import Metric
    from ynnviz.debug.run.run import Run
    from ynnviz.formats.origin import Origin

Feeds: TypeAlias = Mapping[str, Any]
Mode: TypeAlias = Literal["int8", "dynamic", "int4", "fp16"]
_MODES: tuple[Mode, ...] = get_args(Mode)


class Debugging(GraphBase):
    _explained: Run | None = None
    _origin: Origin | None = None
    """The file that it was loaded from, for `compare` to give to another runtime."""

    def inspect(self, feeds: Feeds | None = None, /, **named: Any) -> Inspection:
        """Every tensor by name, each computed when it is asked for, as an array that draws itself.

        >>> x = yv.input("x", (3,))
        >>> tensors = yv.Graph(y=(x - 1).log(name="logs") * 2).inspect(x=[2, 1, 0])
        >>> tensors["logs"], tensors.first_nonfinite
        (array([  0., -inf,  nan], dtype=float32), 'logs')
        """
        from ynnviz.api.results.inspecting import Inspection
        from ynnviz.debug.run.run import Run

        return Inspection(Run(self.engine, merged_feeds(feeds, named)))

    def explain(
        self, name: str, index: int | Sequence[int], feeds: Feeds | None = None, /, **named: Any
    ) -> Explanation:
        """One element of a tensor, derived step by step from its operator's definition.

        The graph keeps the tensors of the last inputs, so further questions about them are quick.

        >>> y = yv.input("x", (1, 2)).dense(np.array([[3, 4]], np.float32), bias=[0.5])
        >>> yv.Graph(y=y).explain("y", (0, 0), x=[[1, 2]])
        y[0,0] = 11.5
          sum of 2 products = 11
          11 + 0.5 = 11.5  (bias)
        """
        from ynnviz.api.results.inspecting import Explanation
        from ynnviz.debug.run.run import Run

        given, run = merged_feeds(feeds, named), self._explained
        if run is None or not run.has_feeds(given):
            run = Run(self.engine, given)
            run.graph.lookup.tensor(name)
            run.look_ahead()
            self._explained = run
        return Explanation(run, run.graph.lookup.tensor(name), index)

    def step(self, feeds: Feeds | None = None, /, **named: Any) -> Stepper:
        """A run that is paused before its first operator.

        >>> run = yv.Graph(y=yv.input("x", (2,)).relu(name="act") + 1).step(x=[-1, 2])
        >>> run.run_to("act")["act"]
        array([0., 2.], dtype=float32)
        >>> run["act"] = [10, 20]
        >>> run.finish()
        {'y': array([11., 21.], dtype=float32)}
        """
        from ynnviz.api.results.inspecting import Stepper
        from ynnviz.debug.run.run import Run

        return Stepper(Run(self.engine, merged_feeds(feeds, named)))

    def keep_in_float(
        self,
        samples: Iterable[Feeds] | Feeds,
        budget: float,
        *,
        mode: Mode = "int8",
        metric: Metric | None = None,
        timed: bool = True,
    ) -> FloatSearch[Self]:
        """Few operators to leave in float so that the outputs' relative error stays within `budget`.

        `mode` is one of `quantize`'s, or "fp16". The result has the `graph`, the names to `keep`, and the
        `trials`, and draws their error against their time, unless `timed` is off. With a `metric(expected,
        actual)` of two dicts of outputs, `budget` is how far its mean may move from the float graph's.

        >>> g = yv.Graph(y=yv.input("x", (4, 16)).dense(8).relu().dense(4))
        >>> g.keep_in_float([{"x": np.linspace(-1, 1, 64).reshape(4, 16)}], 0.1, timed=False).keep
        ()
        """
        from ynnviz.api.results.searches import FloatSearch
        from ynnviz.debug.compare.keep_in_float import search
        from ynnviz.debug.compare.samples import checked_samples
        from ynnviz.views.progress import progress_bar

        mode, budget = choice(mode, "keep_in_float: mode", _MODES), number(budget, "keep_in_float: budget", 0)
        if metric is not None and not callable(metric):
            raise ArgumentError(
                f"keep_in_float: metric must be a function of two dicts of outputs, not {metric!r:.80}."
            )
        batches = checked_samples(self.engine, samples)
        narrow = narrower(self.engine, mode, batches)

        def narrowed(keep: Sequence[Node]) -> engine.Graph:
            try:
                return narrow(keep)
            except UnsupportedError:
                if not keep:
                    raise
                return self.engine  # Nothing is left to narrow.

        def time_ns(graph: engine.Graph) -> float:
            return float(Compiling.of(graph).compile().profile(batches[0]).total.median_ns)

        timer = time_ns if flag(timed, "keep_in_float: timed") else None
        with progress_bar("Searching", "trials") as progress:
            found = search(self.engine, batches, budget, narrowed, timer, metric, progress)
        return FloatSearch(self.of(found.graph), found.keep, found.error, budget, found.trials, found.measure)
