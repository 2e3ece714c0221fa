"""The part of `Schedule` that derives other schedules."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self, TypeAlias

from ynncore.errors import ScheduleError
from ynncore.ir.expr import Expr
from ynncore.schedule import schedule as engine
from ynncore.schedule.directives import apply
from ynncore.stages.records import Directive

Size: TypeAlias = int | str | Expr


class Directives:
    """Each method gives a new schedule, or raises `ScheduleError` with the reason and a remedy."""

    def __init__(self, record: engine.Schedule) -> None:
        self.engine = record

    def _apply(self, name: str, *arguments: Any) -> Self:
        return type(self)(apply(self.engine, Directive(name, arguments)))

    def split(
        self, stage: str, loop: str, factor: Size, outer: str | None = None, inner: str | None = None
    ) -> Self:
        """Make a loop into "<loop>.outer" over tiles and "<loop>.inner" of `factor` iterations.

        The last tile is cropped. `factor` may be a formula such as "ceil_div(H, threads())".

        >>> x = yv.input("x", (10, 6))
        >>> s = yv.Graph(out=yv.compute((10, 6), lambda y, x_: x[y, x_] + 1, name="f")).schedule()
        >>> s.split("f", "y", 4).loops("f")
        ['y.outer', 'y.inner', 'x_']
        """
        return self._apply("split", stage, loop, factor, outer, inner)

    def tile(self, stage: str, sizes: Mapping[str, Size] | None = None, /, **named: Size) -> Self:
        """Split several loops, and put the outer loops around the inner ones: `tile("blur", y=8, x=32)`."""
        if sizes is not None and not isinstance(sizes, Mapping):
            raise ScheduleError(f"tile takes a size for each loop by name, as in tile({stage!r}, y=8, x=32).")
        return self._apply("tile", stage, {**(sizes or {}), **named})

    def resize(self, stage: str, loop: str, size: Size) -> Self:
        """Make a loop step over `size` elements, and change nothing else, even among automatic loops."""
        return self._apply("resize", stage, loop, size)

    def reorder(self, stage: str, *loops: str) -> Self:
        """Put the named loops in this order, outermost first, in the places that they held."""
        return self._apply("reorder", stage, *loops)

    def fuse(self, stage: str, outer: str, inner: str, name: str | None = None) -> Self:
        """Make two loops into one, "<outer>*<inner>", which takes the place of the one further in."""
        return self._apply("fuse", stage, outer, inner, name)

    def rename(self, stage: str, loop: str, name: str) -> Self:
        """Give a loop another name."""
        return self._apply("rename", stage, loop, name)

    def parallel(self, stage: str, *loops: str) -> Self:
        """Share a kernel's outermost loops among the threads."""
        return self._apply("parallel", stage, *loops)

    def serial(self, stage: str, *loops: str) -> Self:
        """Undo `parallel`, `vectorize` or `unroll`, and change nothing else, even among automatic loops."""
        return self._apply("serial", stage, *loops)

    def vectorize(self, stage: str, loop: str, lanes: int | None = None) -> Self:
        """Run a loop in vector lanes, innermost.

        Given `lanes`, or if the loop may have over 64 iterations, "<loop>.lane" is split off for that.
        """
        return self._apply("vectorize", stage, loop, lanes)

    def unroll(self, stage: str, loop: str, factor: int | None = None) -> Self:
        """Unroll a loop or, given a `factor`, split off "<loop>.unrolled" and unroll that."""
        return self._apply("unroll", stage, loop, factor)

    def reset(self, stage: str) -> Self:
        """Give a stage plain loops: a serial one for each axis."""
        return self._apply("reset", stage)

    def keep(self, stage: str) -> Self:
        """Keep a stage's automatic loops, so that later directives edit them and not plain ones."""
        return self._apply("keep", stage)

    def automate(self, stage: str, inside: str | None = None) -> Self:
        """Let the scheduler choose the vectors and register tile inside a loop, or all of a stage's loops."""
        return self._apply("automate", stage, inside)

    def inline(self, *stages: str) -> Self:
        """Compute each element of the stages wherever it is read, and store none."""
        return self._apply("inline", *stages)

    def compute_root(self, stage: str) -> Self:
        """Compute and store all of a stage, in a kernel of its own, before its readers start."""
        return self._apply("compute_root", stage)

    def compute_at(self, stage: str, consumer: str, loop: str) -> Self:
        """In each iteration of a consumer's loop, compute and store just what that iteration needs."""
        return self._apply("compute_at", stage, consumer, loop)

    def store_at(self, stage: str, consumer: str, loop: str | None = None) -> Self:
        """Keep a stage's buffer in a loop outside the one that computes it, or outside all of a consumer's.

        Where iterations overlap, each then computes only what is new, and the buffer folds into a ring.
        """
        return self._apply("store_at", stage, consumer, loop)

    def store_root(self, stage: str) -> Self:
        """`store_at` outside every loop of the kernel."""
        return self._apply("store_root", stage)

    def storage_order(self, stage: str, *axes: str) -> Self:
        """Put the named axes in this order in memory, outermost first, in the places that they held."""
        return self._apply("storage_order", stage, *axes)

    def align(self, stage: str, elements: int) -> Self:
        """Round the rows of a stage's buffer up to a multiple of that many elements."""
        return self._apply("align", stage, elements)

    def double_buffer(self, stage: str, enabled: bool = True) -> Self:
        """Store each tile beside the one before it, so that it overwrites nothing that was just read."""
        return self._apply("double_buffer", stage, *() if enabled is True else (enabled,))

    def stream(self, stage: str, enabled: bool = True) -> Self:
        """Write a kernel's result past the cache whenever it has 8 MiB or more, on CPUs with AVX2."""
        return self._apply("stream", stage, enabled)

    def prefetch(self, stage: str, loop: str, distance: int = 1) -> Self:
        """Fetch what a loop will read from memory `distance` iterations early. 0 switches that off."""
        return self._apply("prefetch", stage, loop, distance)

    def pack_weights(self, stage: str, enabled: bool = True) -> Self:
        """At compile time, copy constant weights into the order in which the stage's vectors read them."""
        return self._apply("pack_weights", stage, *() if enabled is True else (enabled,))

    def pack_input(self, stage: str, source: str, axis: str, width: int) -> Self:
        """On each run, copy an operand of a reduction into panels that are `width` wide along `axis`."""
        return self._apply("pack_input", stage, source, axis, width)

    def widen(self, stage: str, source: str) -> Self:
        """On each run, copy an fp16, bf16 or fp8 operand of a reduction as float32, converting it once."""
        return self._apply("widen", stage, source)

    def winograd(self, stage: str, tile: int = 4) -> Self:
        """Compute a 3×3 convolution by Winograd's algorithm, 2×2 or 4×4 results at a time."""
        return self._apply("winograd", stage, tile)

    def dot4(self, stage: str, axis: str) -> Self:
        """Sum 8-bit products along a reduction axis four at a time."""
        return self._apply("dot4", stage, axis)

    def partial_reduce(self, stage: str, axis: str, parts: int) -> Self:
        """Reduce runs of an axis in a new stage, "<stage>.partial", whose axis "part" threads can share."""
        return self._apply("partial_reduce", stage, axis, parts)

    def sparse_rows(self, *operators: str) -> Self:
        """Store the filters of 1×1 convolutions as compressed rows, and skip their zeros."""
        return self._apply("sparse_rows", *operators)

    def direct(self, stage: str) -> Self:
        """Compute a stage as it is defined, without any of the five algorithms above."""
        return self._apply("direct", stage)
