"""The statements of a loop program that start threads, or make them cooperate."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from reprlib import repr as brief
from typing import Any

from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError
from ynncore.ir import build, device
from ynncore.ir.expr import Expr, Reduce, Var
from ynncore.ir.traverse import map_children, substitute, walk
from ynncore.ir.types import DType
from ynnviz.api.common import arguments
from ynnviz.api.device.buffers import Buffer, Channel
from ynnviz.api.device.draft import one_or_all
from ynnviz.api.device.writer import SerialWriter, as_words
from ynnviz.api.expr.reducers import reduce_axis
from ynnviz.api.tensor.scalar import Scalar, ScalarLike, unwrap


class Writer(SerialWriter):
    """What a program's function is given. Each call adds a statement to the innermost open `with` block."""

    def blocks(self, **sizes: Any) -> AbstractContextManager[Any]:
        """Run the body once for each block of a grid, with one axis for each keyword."""
        if self._draft.runner in ("block", "thread"):
            raise ArgumentError(
                f"blocks cannot start inside a {self._draft.runner}. Give all their axes at once."
            )
        return self._launch("block", sizes)

    def threads(self, **sizes: Any) -> AbstractContextManager[Any]:
        """Run the body once for each thread of a block. Along the last axis, 32 in a row form a warp."""
        if self._draft.runner == "thread":
            raise ArgumentError("threads cannot start inside a thread. Give all their axes at once.")
        return self._launch("thread", sizes)

    def virtual_threads(self, **sizes: Any) -> AbstractContextManager[Any]:
        """Copies of the body, each with its own buffers, that one thread interleaves by statement."""
        return self._launch("virtual", sizes)

    def shared(
        self,
        name: str,
        shape: Any = (),
        dtype: DTypeLike = "float32",
        *,
        align_rows: tuple[int, int] = (1, 0),
    ) -> Buffer:
        """Memory that a block's threads share. It has 32 banks of 4 bytes."""
        return self.allocate(name, shape, dtype, memory="shared", align_rows=align_rows)

    def local(self, name: str, shape: Any = (), dtype: DTypeLike = "float32") -> Buffer:
        """Memory of the thread that reaches this statement."""
        return self.allocate(name, shape, dtype, memory="local")

    def barrier(self, reach: str = "block") -> None:
        """Wait until every thread of the "warp", "block" or "grid" is here, and see all that they wrote."""
        self._require_threads("a barrier")
        chosen: Any = arguments.choice(reach, "reach", ("warp", "block", "grid"))
        self._draft.add(device.Barrier(chosen))
        self._draft.changed()

    def warp_shuffle(self, value: ScalarLike, lane: ScalarLike) -> Scalar:
        """The value that the thread at `lane` of this warp passes in. With no such lane, the caller's own."""
        self._require_threads("a warp shuffle")
        draft = self._draft
        own, source = draft.expression(value), draft.index(lane, "a lane")
        draft.add(device.WarpShuffle(result := draft.variable("shuffled", own.dtype), own, source))
        return Scalar(result)

    def all_reduce(self, reducer: Callable[..., Any], value: Any, over: Any, where: ScalarLike = True) -> Any:
        """Combine a value across the thread axes in `over`, as a tree, and give every thread the result.

        `reducer` is one such as `yv.expr.sum`, `yv.expr.argmax`, or your own from `yv.reducer`.
        """
        self._require_threads("an all-reduce")
        draft, axes = self._draft, [unwrap(axis) for axis in arguments.listed(over)]
        launched = next(block for block in reversed(draft.blocks) if block.kind == "thread").counters
        variables = tuple(variable for variable in launched if variable in axes)
        if not axes or len(variables) != len(axes):
            raise ArgumentError(f"over must list thread axes, from {list(launched)}, but it is {axes}.")
        if not callable(reducer):
            raise ArgumentError(f"reducer must be one such as yv.expr.sum, not {brief(reducer)}.")
        position, axis = build.const(0), reduce_axis(1 << 20)
        for variable in variables:
            position = position * variable.size + variable
        outcome = [unwrap(part) for part in arguments.listed(reducer(value, axis))]
        reduction = next(
            (e for e in walk(*outcome) if isinstance(e, Reduce) and axis.variable in e.axes), None
        )
        if reduction is None:
            raise ArgumentError(f"{brief(reducer)} does not reduce over the axis that it is given.")
        values = tuple(
            draft.expression(substitute(part, {axis.variable: position})) for part in reduction.sources
        )
        condition = draft.condition(where)
        results = tuple(draft.variable("total", part.dtype) for part in values)
        draft.add(device.AllReduce(results, reduction.reducer, values, condition, variables))

        def finished(expr: Expr) -> Expr:
            if isinstance(expr, Reduce) and axis.variable in expr.axes:
                return results[expr.component]
            return map_children(expr, finished)

        return one_or_all(map(finished, outcome))

    def channel(self, name: str, capacity: int, dtype: DTypeLike = "float32") -> Channel:
        """An empty channel that holds up to `capacity` values, until the block ends."""
        draft, room = self._draft, arguments.integer(capacity, "capacity", 1)
        channel = device.Channel(draft.name(name), DType.of(dtype).arithmetic, room)
        draft.add(device.Open(channel))
        draft.blocks[-1].scope.add(channel)
        return Channel(draft, channel)

    def queue(self, name: str) -> AbstractContextManager[None]:
        """Hand the block to a coprocessor or pipeline stage, and go on. A queue works in order."""
        if self._draft.runner == "queue":
            raise ArgumentError(f"queue {brief(name)} cannot be given work from inside another queue.")
        return self._draft.block("queue", partial(device.Enqueue, as_words(name, "name")))

    def wait(self, queue: str | None = None) -> None:
        """Wait for the work given to a queue, or to all of them. A thread does so anyway before it ends."""
        open_statements = (statement for block in self._draft.blocks for statement in block.statements)
        names = {
            s.queue: None
            for s in device.all_statements(list(open_statements))
            if isinstance(s, device.Enqueue)
        }
        if queue is not None and as_words(queue, "queue") not in names:
            raise ArgumentError(
                f"there is no queue named {queue!r} yet. The queues are: {', '.join(names) or 'none'}."
            )
        self._draft.add(device.Drain(queue))
        self._draft.changed()

    def _require_threads(self, what: str) -> None:
        if self._draft.runner != "thread":
            raise ArgumentError(f"{what} needs threads. Put it inside `with k.threads(...)`.")

    @contextmanager
    def _launch(self, level: device.Level, sizes: Mapping[str, Any]) -> Iterator[Any]:
        if not sizes:
            raise ArgumentError(f"{level}s need a name and a size for each axis, as in x=32.")
        extents = {name: self._size(size) for name, size in sizes.items()}
        variables: list[Var] = [
            build.axis(self._draft.name(name), extent) for name, extent in extents.items()
        ]
        with self._draft.block(level, partial(device.Launch, level, tuple(variables)), *variables):
            yield one_or_all(variables)
