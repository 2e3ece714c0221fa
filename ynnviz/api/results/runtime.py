"""The `Runtime` class."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_inputs
from ynncore.graph.variants import fitted
from ynncore.ir.types import Data
from ynncore.runtime import runtime as engine
from ynncore.runtime.memory.workspace import Workspace
from ynncore.runtime.weights import weights_cache
from ynnviz.api.common.base import ends_of
from ynnviz.api.common.feeding import feeds_and_option, merged_feeds
from ynnviz.api.results.variants import VariantRuntimes
from ynnviz.views.style import plural

if TYPE_CHECKING:
    from ynnviz.api.results.inspecting import Inspection
    from ynnviz.api.results.profile import Profile
    from ynnviz.api.results.schedule import Schedule
    from ynnviz.views.picture import Picture
    from ynnviz.widgets.explorer import Explorer

__all__ = ["Runtime", "Workspace", "weights_cache"]
T = TypeVar("T")


class Runtime:
    """A compiled graph, from `Graph.compile`. Any thread may call it, and calls take turns.

    >>> x = yv.input("x", ("N", 4))
    >>> yv.Graph(y=x * 2).compile(threads=1, sizes={"N": 8})
    <Runtime: 1 kernel on 1 thread, x f32[N,4] -> y f32[N,4]>
    """

    def __init__(self, runtime: engine.Runtime, variants: VariantRuntimes | None = None) -> None:
        self.engine = runtime
        """That of the last run, setup or reshape: the usual one, or a variant's."""
        self._usual = self._bound = runtime
        self._variants = variants

    def _variant(self, error: ShapeError, shapes: Mapping[str, Sequence[int]]) -> engine.Runtime:
        """The runtime for shapes that the usual one has refused with `error`."""
        found = None if self._variants is None else self._variants.for_shapes(shapes)
        if found is None:
            raise error
        return found

    def _shapes_of(self, feeds: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
        return {name: array.shape for name, array in as_inputs(self._usual.graph, feeds).items()}

    def _fitting(self, feeds: Mapping[str, Any], call: Callable[[engine.Runtime], T]) -> T:
        """The result of `call` on the runtime that takes these inputs."""
        runtime = self.engine
        if runtime is not self._usual and runtime.input_shapes({}) != self._shapes_of(feeds):
            runtime = self._usual
        try:
            result = call(runtime)
        except ShapeError as error:
            runtime = self._variant(error, self._shapes_of(feeds))
            result = call(runtime)
        self.engine = runtime
        return result

    def run(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> dict[str, Data]:
        """Fresh arrays, in output order. Give the inputs as keywords or as a dict. They are never changed.

        >>> runtime = yv.Graph(y=yv.input("x", ("N",)) + 1).compile()
        >>> runtime.run(x=[1, 2]), runtime.run({"x": [5]})
        ({'y': array([2., 3.], dtype=float32)}, {'y': array([6.], dtype=float32)})
        """
        given = feeds if type(feeds) is dict and not named else merged_feeds(feeds, named)
        if self._variants is None:
            return self.engine.run(given)
        return self._fitting(given, lambda runtime: runtime.run(given))

    def setup(
        self,
        /,
        feeds: Mapping[str, Any] | None = None,
        outputs: Mapping[str, Data] | None = None,
        **named: Any,
    ) -> dict[str, Data]:
        """Bind arrays for `invoke`, and give the outputs that it will write: yours, or else new ones.

        Each `invoke` reads the input arrays' present contents: in place if they are contiguous and of
        the input's type, and otherwise through a copy. An output whose shape comes from the data is
        replaced in the dict by each `invoke`.

        >>> runtime = yv.Graph(y=yv.input("x", (2,)) + 1).compile()
        >>> x = np.zeros(2, np.float32)
        >>> y = runtime.setup({"x": x})["y"]
        >>> x[:] = 5, 7
        >>> runtime.invoke()
        >>> y
        array([6., 8.], dtype=float32)
        """
        inputs = self.engine.graph.inputs
        named_feeds, feeds = feeds_and_option(inputs, None, named, "feeds", feeds)
        given, outputs = feeds_and_option(inputs, feeds, named_feeds, "outputs", outputs)
        if outputs is not None and not isinstance(outputs, Mapping):
            raise ArgumentError(f"outputs must be a dict of arrays by name, not {type(outputs).__name__}.")
        self._bound, bound = self._fitting(given, lambda runtime: (runtime, runtime.setup(given, outputs)))
        return bound

    def invoke(self) -> None:
        """Run in place on the arrays that `setup` bound, allocating nothing."""
        self._bound.invoke()

    @property
    def inputs(self) -> dict[str, Data]:
        """The arrays that `invoke` reads. Empty before `setup`."""
        binding = self._bound.binding
        return {} if binding is None else {name: array.view() for name, array in binding.inputs.items()}

    def reshape(
        self, shapes: Mapping[str, Sequence[int]] | None = None, /, **named: Sequence[int]
    ) -> dict[str, tuple[int | None, ...]]:
        """Plan for new input shapes with no recompile, and give the outputs' shapes.

        `run` and `setup` do this by themselves. Arrays that were bound at other shapes are let go.
        A size that comes from the data is None.

        >>> yv.Graph(y=yv.input("x", ("N", 4)).sum(1)).compile().reshape({"x": (8, 4)})
        {'y': (8,)}
        """
        given, runtime = merged_feeds(shapes, named), self._usual
        wanted = self.engine.input_shapes(given)
        try:
            results = runtime.reshape(wanted)
        except ShapeError as error:
            runtime = self._variant(error, wanted)
            results = runtime.reshape(wanted)
        if runtime is not self._bound:
            self._bound.binding = None
        self.engine = runtime
        return results

    def profile(
        self, feeds: Mapping[str, Any] | None = None, /, runs: int | None = None, **named: Any
    ) -> Profile:
        """Time each kernel over repeated runs, on the given inputs or else those that `setup` bound.

        Without `runs`, it takes about a quarter of a second.
        """
        from ynnviz.api.results.profile import Profile

        given, runs = feeds_and_option(self.engine.graph.inputs, feeds, named, "runs", runs)
        given = given or self.inputs
        return self._fitting(given, lambda runtime: Profile(runtime, given, runtime.profile(given, runs)))

    def inspect(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> Inspection:
        """Every tensor as the machine code computed it, on the given inputs or else those that `setup` bound.

        A tensor that a kernel never stores takes other code to look at, which `changed_fusion` tells.

        >>> runtime = yv.Graph(y=yv.input("x", (2,)).relu(name="act") + 1).compile()
        >>> tensors = runtime.inspect(x=[-1, 2])
        >>> tensors["act"], tensors.changed_fusion("act"), tensors.changed_fusion("y")
        (array([0., 2.], dtype=float32), True, False)
        """
        from ynnviz.api.results.inspecting import Inspection
        from ynnviz.debug.run.machine import MachineRun, RuntimeProbe

        given = merged_feeds(feeds, named) or self.inputs
        return Inspection(MachineRun(RuntimeProbe(self._engine_for(given)), given))

    def _engine_for(self, feeds: Mapping[str, Any]) -> engine.Runtime:
        graph = self._usual.graph
        if self._variants is None or fitted(graph, feeds) is graph:
            return self._usual
        return self._variants.for_shapes(self._shapes_of(feeds)) or self._usual

    def explore(self, feeds: Mapping[str, Any] | None = None, /, **named: Any) -> Explorer:
        """The live explorer, on the given inputs, else those that `setup` bound, else made-up ones."""
        from ynncore.performance.feeds import made_up_feeds

        given = merged_feeds(feeds, named) or self.inputs or made_up_feeds(self.engine.graph, self.sizes)
        return self.profile(given).explore()

    @property
    def threads(self) -> int:
        """The most threads that a run uses."""
        return self.engine.threads

    @property
    def sizes(self) -> dict[str, int]:
        """The value of each symbolic size at the last run, setup or reshape."""
        return self.engine.sizes

    @property
    def schedule(self) -> Schedule:
        """The schedule that runs."""
        from ynnviz.api.results.schedule import Schedule

        return Schedule(self.engine.schedule)

    @property
    def memory(self) -> Picture:
        """All that the runtime holds, above its arena at the present sizes, drawn as offset against time."""
        from ynncore.performance.memory_use import memory_use
        from ynnviz.views.schedule.memory import draw_memory, labelled

        plan = self.engine.memory_plan
        use = memory_use(self.engine, plan, self.sizes)
        return draw_memory(labelled(plan, self.engine.schedule), self.engine.graph, use)

    def __repr__(self) -> str:
        inputs, outputs = ends_of(self.engine.graph)
        is_compiled = self.engine.is_compiled
        code = (
            plural(len(self.engine.executable.steps), "kernel") if is_compiled else "awaiting its first sizes"
        )
        work = f"{code} on {plural(self.threads, 'thread')}"
        from_data = self.engine.graph.data_sizes
        sizes = "".join(f", {name} = {value}" for name, value in self.sizes.items() if name not in from_data)
        return f"<Runtime: {work}, {inputs} -> {outputs}{sizes}>"
