"""The part of `Graph` that compiles it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.graph.sizes import checked_sizes
from ynncore.ops.user.registry import Registry, kernels_of
from ynnviz.api.common.base import GraphBase

if TYPE_CHECKING:
    from ynncore.runtime import runtime as running
    from ynncore.runtime.executable import Executable
    from ynncore.runtime.first_run import AwaitingSizes
    from ynncore.schedule import schedule as scheduling
    from ynnviz.api.results.runtime import Runtime, Workspace
    from ynnviz.api.results.schedule import Schedule


class Compiling(GraphBase):
    def compile(
        self,
        threads: int | None = None,
        fuse: bool = True,
        schedule: Schedule | None = None,
        sparse: bool | None = None,
        workspace: Workspace | None = None,
        registry: Registry | None = None,
        sizes: Mapping[str, int] | None = None,
    ) -> Runtime:
        """Machine code for this CPU, ready to run.

        `threads` defaults to the cores that this process may use. `fuse=False` runs each operator on its
        own, and `schedule` replaces the automatic schedule. `sparse=True` skips zero weights where that
        pays, which by default happens only for filters that the file stores as sparse. Runtimes that are
        given one `workspace` share its memory. A `registry` swaps in other implementations of operators.
        `sizes`, such as `{"T": 16000}`, says what to plan symbolic sizes for. Without it or an example,
        the first run makes the code, for its own sizes. Any other sizes run too, with no recompile.

        >>> x = yv.input("x", ("N", 2))
        >>> yv.Graph(y=x.sum(1)).compile(threads=1).run(x=[[1, 2], [3, 4]])
        {'y': array([3., 7.], dtype=float32)}
        """
        from ynncore.runtime import runtime
        from ynnviz.api.results.runtime import Runtime, Workspace
        from ynnviz.api.results.variants import VariantRuntimes

        count = runtime.thread_count(threads)
        if workspace is not None and not isinstance(workspace, Workspace):
            raise ArgumentError(f"workspace must be a yv.Workspace(), not {type(workspace).__name__}.")
        if schedule is None:
            code = _automatic(self.engine, fuse, sparse, registry, sizes)
        else:
            has_options = not fuse or any(option is not None for option in (sparse, registry, sizes))
            code = _executable(partial(_given, self.engine, schedule, has_options))
        variants = None
        if schedule is None and self.engine.variants is not None:
            options: dict[str, Any] = {
                "threads": count,
                "fuse": fuse,
                "sparse": sparse,
                "workspace": workspace,
            }
            variants = VariantRuntimes(self.engine, partial(_compiled, **options, registry=registry))
        return Runtime(runtime.Runtime(code, count, workspace), variants)


def _compiled(graph: engine.Graph, sizes: Mapping[str, int], **options: Any) -> running.Runtime:
    return Compiling.of(graph).compile(sizes=sizes, **options).engine


def _automatic(
    graph: engine.Graph,
    fuse: bool,
    sparse: bool | None,
    registry: Registry | None,
    sizes: Mapping[str, int] | None,
) -> Executable | AwaitingSizes:
    from ynncore.passes.kernels import swap_kernels
    from ynncore.runtime.executable import require_runnable
    from ynncore.runtime.first_run import AwaitingSizes, has_unknown_sizes

    graph = swap_kernels(graph, kernels_of(registry))
    require_runnable(graph)
    given = {} if sizes is None else checked_sizes(graph, sizes)
    schedule_for = partial(_scheduled, graph, fuse, sparse)
    if has_unknown_sizes(graph, given):
        return AwaitingSizes(graph, given, schedule_for, _executable)
    return _executable(partial(schedule_for, given))


def _scheduled(
    graph: engine.Graph, fuse: bool, sparse: bool | None, sizes: Mapping[str, int]
) -> scheduling.Schedule:
    from ynncore.schedule.schedule import make_schedule

    return make_schedule(graph, fuse, sparse, sizes=sizes)


def _executable(make_schedule: Callable[[], scheduling.Schedule]) -> Executable:
    """The driver is built, if no cache has it, while the schedule is chosen and compiled."""
    from ynncore.runtime.executable import Executable
    from ynncore.runtime.native.driver_build import building_meanwhile
    from ynnviz.views.progress import compile_progress

    with compile_progress() as progress, building_meanwhile() as wait_for_driver:
        executable = Executable(make_schedule(), progress)
        wait_for_driver(lambda: progress(len(executable.steps), len(executable.steps) + 1))
    return executable


def _given(graph: engine.Graph, schedule: object, has_options: bool) -> scheduling.Schedule:
    from ynncore.schedule import schedule as scheduling

    chosen = getattr(schedule, "engine", None)
    if not isinstance(chosen, scheduling.Schedule):
        raise ArgumentError(f"schedule must come from graph.schedule(), but is a {type(schedule).__name__}.")
    if has_options:
        raise ArgumentError(
            "fuse, sparse, sizes and registry shape the automatic schedule, so they cannot go with "
            "schedule=. Give them to graph.schedule(...), or use registry.apply(graph).schedule()."
        )
    if list(chosen.graph.outputs.items()) != list(graph.outputs.items()):
        raise ArgumentError(
            "this schedule belongs to another graph. Derive one from this graph's schedule()."
        )
    return chosen
