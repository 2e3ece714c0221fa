"""The statements of a loop program that one thread can run alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from reprlib import repr as brief
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError
from ynncore.ir import build, device, loops
from ynncore.ir.device import DeviceBuffer, Memory, Pointer
from ynncore.ir.expr import Dim, Expr, Symbol, Var
from ynncore.ir.types import DType
from ynnviz.api.common import arguments
from ynnviz.api.device.buffers import Buffer
from ynnviz.api.device.draft import ProgramDraft, one_or_all
from ynnviz.api.tensor.scalar import Scalar, ScalarLike

Function = TypeVar("Function", bound=Callable[..., Any])

_MOST_LANES = 1 << 16


class SerialWriter:
    def __init__(self, draft: ProgramDraft) -> None:
        self._draft = draft

    def input(self, name: str, shape: Any, dtype: DTypeLike = "float32", *, writable: bool = False) -> Buffer:
        """An array that each run is given. A size may be a name. A writable input is an output too."""
        sizes = arguments.sizes(shape)
        self._draft.blocks[0].scope.update(size for size in sizes if isinstance(size, Symbol))
        buffer = self._argument(name, sizes, dtype)
        self._draft.inputs[name] = buffer.engine
        if arguments.flag(writable, "writable"):
            self._draft.outputs[name] = buffer.engine
        return buffer

    def output(self, name: str, shape: Any, dtype: DTypeLike = "float32") -> Buffer:
        """An array in global memory that each run gives back."""
        buffer = self._argument(name, shape, dtype)
        self._draft.outputs[name] = buffer.engine
        return buffer

    def allocate(
        self,
        name: str,
        shape: Any = (),
        dtype: DTypeLike = "float32",
        *,
        memory: str = "global",
        align_rows: tuple[int, int] = (1, 0),
    ) -> Buffer:
        """Memory with no values yet, until the block ends.

        With `align_rows=(factor, offset)`, rows are padded to a multiple of `factor` elements plus `offset`.
        """
        draft, sizes = self._draft, self._sizes(shape)
        kind: Memory = arguments.choice(memory, "memory", ("global", "shared", "local"))
        if kind == "global" and draft.runner == "thread":
            raise ArgumentError(
                f"threads cannot allocate global memory for '{name}'. Do it before they start."
            )
        rule, padding = arguments.integers(align_rows, "align_rows"), 0
        if len(rule) != 2 or not 0 <= rule[1] < rule[0]:
            raise ArgumentError(f"align_rows must be (factor, offset) with 0 <= offset < factor, not {rule}.")
        if rule[0] > 1:
            if not sizes or not isinstance(sizes[-1], int):
                raise ArgumentError(f"align_rows needs rows of a fixed size, but '{name}' has shape {sizes}.")
            padding = (rule[1] - sizes[-1]) % rule[0]
        buffer = DeviceBuffer(draft.name(name), DType.of(dtype), sizes, "scratch", kind, padding)
        draft.add(loops.Allocate(buffer))
        draft.blocks[-1].scope.add(buffer)
        return Buffer(draft, buffer, sizes)

    def loop(self, **ranges: Any) -> AbstractContextManager[Any]:
        """Nested loops, one for each keyword: `i=stop`, `i=(start, stop)` or `i=(start, stop, step)`."""
        return self._loops("serial", ranges)

    def parallel(self, **ranges: Any) -> AbstractContextManager[Any]:
        """Loops whose iterations may run in any order. A dependence between them is reported as a race."""
        return self._loops("parallel", ranges)

    def vector(self, **ranges: Any) -> AbstractContextManager[Any]:
        """Loops whose iterations are lanes, which all finish each statement before any starts the next."""
        return self._loops("vector", ranges)

    def unrolled(self, **ranges: Any) -> AbstractContextManager[Any]:
        """Serial loops of a fixed size, which a compiler would write out."""
        return self._loops("unrolled", ranges)

    def when(self, condition: ScalarLike) -> AbstractContextManager[None]:
        """The block runs where the condition holds."""
        return self._draft.block("if", partial(loops.If, self._draft.condition(condition)))

    def otherwise(self) -> AbstractContextManager[None]:
        """The block runs where the `when` just before it did not."""
        if not any(isinstance(last, loops.If) for last in self._draft.blocks[-1].statements[-1:]):
            raise ArgumentError("`otherwise` must come straight after a `when` block.")
        return self._draft.block("region", device.Otherwise)

    def let(self, **values: ScalarLike) -> Any:
        """Compute each value once, here, and give it a name until the block ends."""
        variables = []
        for name, given in values.items():
            value = self._draft.expression(given)
            variables.append(self._draft.variable(name, value.dtype))
            self._draft.add(loops.Let(variables[-1], value))
        return one_or_all(variables)

    def check(self, condition: ScalarLike, message: str) -> None:
        """Stop the run with a `yv.RunError` if the condition fails."""
        self._draft.add(device.Assert(self._draft.condition(condition), as_words(message, "message")))

    def trace(self, label: str, *values: ScalarLike) -> Scalar:
        """Put the values in the run's `log`, and give the last one back."""
        if not values:
            raise ArgumentError(f"trace needs a value after its label {brief(label)}.")
        last = self.let(traced=values[-1])
        self._draft.add(
            device.Log(as_words(label, "label"), tuple(map(self._draft.expression, (*values[:-1], last))))
        )
        return Scalar(last.expr)

    def register(self, function: Function, name: str | None = None) -> Function:
        """Let `call` reach a Python function, by its own name or by `name`. It works as a decorator."""
        if not callable(function):
            raise ArgumentError(f"register takes a function, then its name, but got {brief(function)}.")
        self._draft.functions[as_words(name or getattr(function, "__name__", None), "name")] = function
        return function

    def call(self, name: str, *given: Any, returns: DTypeLike | None = None, once: str | None = None) -> Any:
        """Call a registered function on numbers, strings and pointers. A buffer is passed for reading.

        With `once="thread"` or `"run"`, the first result is kept for that long.
        """
        draft, passed = self._draft, tuple(map(self._passed, given))
        span: Any = None if once is None else arguments.choice(once, "once", ("thread", "run"))
        result = None if returns is None else draft.variable("result", DType.of(returns).arithmetic)
        draft.add(device.ExternCall(result, as_words(name, "name"), passed, span))
        for pointer in passed:
            if isinstance(pointer, Pointer) and "w" in pointer.mode:
                draft.changed(pointer.buffer)
        return None if result is None else Scalar(result)

    def region(self, label: str, kind: str = "label") -> AbstractContextManager[None]:
        """Name a block. Races go unchecked in an "extern" one. A "shader" must write one global element."""
        chosen: Any = arguments.choice(kind, "kind", ("label", "extern", "shader"))
        return self._draft.block("region", partial(device.Labelled, as_words(label, "label"), chosen))

    def _passed(self, given: Any) -> Expr | str | Pointer:
        given = given.pointer() if isinstance(given, Buffer) else given
        if not isinstance(given, Pointer):
            return given if isinstance(given, str) else self._draft.expression(given)
        self._draft.require(given.buffer)
        offset, extent = map(self._draft.expression, (given.offset, given.extent))
        return Pointer(given.buffer, offset, extent, given.mode)

    def _size(self, given: Any) -> Dim:
        size = given if isinstance(given, Scalar) else arguments.size(given)
        return build.dim(self._draft.index(size, "a size"))

    def _sizes(self, shape: Any) -> tuple[Dim, ...]:
        return tuple(map(self._size, arguments.listed(shape)))

    def _argument(self, name: str, shape: Any, dtype: DTypeLike) -> Buffer:
        draft = self._draft
        if len(draft.blocks) > 1 or draft.blocks[0].statements:
            raise ArgumentError(
                f"declare {brief(name)} with the other inputs and outputs, before any statement."
            )
        if draft.name(name) != name:
            raise ArgumentError(f"the name '{name}' is taken. Each input and output needs its own.")
        buffer = DeviceBuffer(name, DType.of(dtype), self._sizes(shape), "argument", "global")
        draft.blocks[0].scope.add(buffer)
        return Buffer(draft, buffer, buffer.shape)

    def _counter(self, name: str, given: Any) -> tuple[Var, Expr]:
        """A loop's counter, which starts at 0, and the value that its author means."""
        ends = (given.start, given.stop, given.step) if isinstance(given, range) else arguments.listed(given)
        if not 1 <= len(ends) <= 3:
            raise ArgumentError(
                f"loop {name} takes stop, (start, stop) or (start, stop, step), not {brief(given)}."
            )
        step = arguments.integer(ends[2], "a step", 1) if len(ends) == 3 else 1
        first = self._draft.index(ends[0] if len(ends) > 1 else 0, "a loop's start")
        last = ends[len(ends) > 1]
        stop = self._draft.index(arguments.size(last) if isinstance(last, str) else last, "a loop's end")
        first = self.let(start=first).expr if first.reads else first
        count = build.const(build.ceil_div(stop - first, step))
        count = self.let(count=count).expr if count.reads else count
        counter = build.axis(self._draft.name(name), build.maximum(count, 0))
        return counter, first + counter * step

    @contextmanager
    def _loops(self, kind: loops.LoopKind, ranges: Mapping[str, Any]) -> Iterator[Any]:
        if not ranges:
            raise ArgumentError("a loop needs a name and a size, as in k.loop(i=8).")
        counters = [self._counter(name, given) for name, given in ranges.items()]
        with ExitStack() as stack:
            for counter, _ in counters:
                most = build.const(counter.size).limits[1]
                if (kind == "unrolled" and not isinstance(counter.size, int)) or (
                    kind == "vector" and most > _MOST_LANES
                ):
                    raise ArgumentError(
                        f"{kind} loop {counter} needs a small, fixed size, not {counter.size}."
                    )
                lanes = int(most) if kind == "vector" else 1
                stack.enter_context(
                    self._draft.block(kind, partial(loops.For, counter, kind, lanes=lanes), counter)
                )
            yield one_or_all(value for _, value in counters)


def as_words(given: object, role: str) -> str:
    if not isinstance(given, str):
        raise ArgumentError(f"{role} must be a string, not {brief(given)}.")
    return given
