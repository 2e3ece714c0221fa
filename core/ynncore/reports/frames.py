"""A schedule's run as a few hundred frames, each with the boxes that every thread reads and writes in it.

Outer loops are followed iteration by iteration, and what lies below a grain of work is bounded as a whole,
so the cost does not grow with the tensors.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product, zip_longest
from typing import TypeAlias

from ynncore.analysis.loop_ranges import (
    Box,
    Ranges,
    entered,
    pieces_of,
    range_of,
    reads_within,
    trips,
    with_ranges,
    work_in,
)
from ynncore.ir import loops
from ynncore.ir.device import AnyStatement, Body, all_statements, body_of
from ynncore.ir.expr import Read, Var
from ynncore.ir.stage import Array
from ynncore.lower.kernel import Kernel

_FRAMES_PER_KERNEL = 4
"""What even the smallest kernel is allowed."""


@dataclass(frozen=True)
class Touch:
    """`box` is in the array's own indices, and `cells` are the boxes of `buffer` that hold it."""

    array: Array
    box: Box
    buffer: Array
    cells: tuple[Box, ...]


@dataclass(frozen=True)
class ThreadFrame:
    """`lines` count from 0 in the printed kernel. `allocated` are the buffers made since the last step."""

    thread: int
    kernel: int
    lines: range
    counters: tuple[tuple[str, range], ...]
    reads: tuple[Touch, ...]
    writes: tuple[Touch, ...]
    allocated: tuple[Array, ...] = ()


Frame: TypeAlias = tuple[ThreadFrame, ...]


def shape_at(array: Array, known: Ranges) -> tuple[int, ...]:
    return tuple(max(range_of(extent, known)[1], 0) for extent in array.shape)


def frames_of(kernels: Sequence[Kernel], known: Ranges, threads: int, most: int) -> list[Frame]:
    """Threads advance side by side, each through the range of tiles that the runtime first gives it.

    Each kernel adds its share of `most` to the frames allowed so far. One that would pass that is walked
    again with a coarser grain, which then holds for the later ones too.
    """
    works = [work_in(kernel.body, known, by_lanes=False) for kernel in kernels]
    spans = [
        work / (threads if each.parallel_loops else 1) for work, each in zip(works, kernels, strict=True)
    ]
    even_grain = grain = max(sum(spans) / most, 1)
    spare = max(most - sum(spans) / even_grain, 0)
    frames: list[Frame] = []
    for number, kernel in enumerate(kernels):
        spare += spans[number] / even_grain + _FRAMES_PER_KERNEL
        while True:
            is_coarsest = grain > works[number]
            walk = _kernel_frames(kernel, number, known, threads, grain)
            taken = list(islice(walk, None if is_coarsest else max(round(spare), 0) + 1))
            if is_coarsest or len(taken) <= round(spare):
                break
            grain *= 1.5
        frames += taken
        spare -= len(taken)
    return frames


def _kernel_frames(kernel: Kernel, number: int, known: Ranges, threads: int, grain: float) -> Iterator[Frame]:
    if kernel.call is not None:
        whole = {a: tuple(map(range, shape_at(a, known))) for a in kernel.arguments.values()}
        touches = [Touch(array, whole[array], buffer, ()) for buffer, array in kernel.arguments.items()]
        count = len(kernel.stages)
        yield (ThreadFrame(0, number, range(0), (), tuple(touches[count:]), tuple(touches[:count])),)
        return
    variables = [loop.variable for loop in kernel.parallel_loops]
    extents = [len(trips(variable, known)) for variable in variables]
    tiles = math.prod(extents)
    threads = min(threads, tiles)

    def steps(thread: int) -> Iterator[ThreadFrame]:
        walk = _Walk(kernel, number, thread, grain)
        for box in grid_boxes(tiles * thread // threads, tiles * (thread + 1) // threads, extents):
            own = {variable: (part[0], part[-1]) for variable, part in zip(variables, box, strict=True)}
            yield from walk.steps(kernel.body, {**known, **own}, ())

    for frame in zip_longest(*map(steps, range(threads))):
        yield tuple(step for step in frame if step is not None)


def grid_boxes(start: int, stop: int, extents: Sequence[int]) -> Iterator[Box]:
    """Positions `start` to `stop` of a row-major grid, as boxes in order."""
    if not extents:
        yield ()
        return
    size = math.prod(extents[1:])
    while start < stop:
        row, column = divmod(start, size)
        if column == 0 and stop - start >= size:
            yield range(row, stop // size), *map(range, extents[1:])
            start = stop // size * size
        else:
            end = min(stop, (row + 1) * size)
            yield from (
                (range(row, row + 1), *rest) for rest in grid_boxes(column, end - row * size, extents[1:])
            )
            start = end


class _Walk:
    def __init__(self, kernel: Kernel, number: int, thread: int, grain: float) -> None:
        self.kernel, self.number, self.thread, self.grain = kernel, number, thread, grain
        self.lines = {id(statement): line for line, statement in enumerate(all_statements(kernel.body))}
        self.allocated: list[Array] = []

    def steps(self, body: Body, known: Ranges, counters: tuple[Var, ...]) -> Iterator[ThreadFrame]:
        for statement, spans in with_ranges(body, known):
            if isinstance(statement, loops.For):
                yield from self._loop(statement, spans, (*counters, statement.variable))
            elif not body_of(statement):
                yield from self._whole(statement, spans, counters)
            elif entered(statement, spans) is not None:
                yield from self.steps(body_of(statement), spans, counters)

    def _loop(self, loop: loops.For, known: Ranges, counters: tuple[Var, ...]) -> Iterator[ThreadFrame]:
        positions, work = trips(loop.variable, known), work_in((loop,), known, by_lanes=False)
        if not work:
            return
        chunk = len(positions) if loop.kind == "vector" else max(int(self.grain * len(positions) / work), 1)
        for start in positions[::chunk]:
            spans = {**known, loop.variable: (start, min(start + chunk, positions.stop) - 1)}
            if chunk == 1 or (len(positions) == 1 and loop.kind != "vector"):
                yield from self.steps(loop.body, spans, counters)
            else:
                yield from self._whole(loop, spans, counters)

    def _whole(
        self, statement: AnyStatement, known: Ranges, counters: tuple[Var, ...]
    ) -> Iterator[ThreadFrame]:
        reads: list[Touch] = []
        writes: list[Touch] = []
        self._gather((statement,), known, reads, writes)
        if reads or writes:
            first = self.lines[id(statement)]
            lines = range(first, first + sum(1 for _ in all_statements((statement,))))
            values = tuple((counter.name, trips(counter, known)) for counter in counters)
            yield ThreadFrame(
                self.thread, self.number, lines, values, tuple(reads), tuple(writes), tuple(self.allocated)
            )
            self.allocated.clear()

    def _gather(self, body: Body, known: Ranges, reads: list[Touch], writes: list[Touch]) -> None:
        for statement, spans in with_ranges(body, known):
            if isinstance(statement, loops.Allocate):
                self.allocated.append(statement.buffer)
            elif isinstance(statement, loops.Store | loops.Accumulate):
                for value in (statement.value,) if isinstance(statement, loops.Store) else statement.values:
                    for read, within in reads_within(value, spans):
                        reads += self._touches(read, within)
                if isinstance(statement, loops.Store):
                    writes += self._touches(statement.element, spans)
            elif body_of(statement) and (inner := entered(statement, spans)) is not None:
                self._gather(body_of(statement), inner, reads, writes)

    def _touches(self, access: Read, known: Ranges) -> list[Touch]:
        """None for an accumulator, which stands for no array."""
        if (meant := self.kernel.elements.get(access)) is None:
            return []
        cells = tuple(boxes_of(access, known))
        return [Touch(meant.source, box, access.source, cells) for box in boxes_of(meant, known)]


def boxes_of(element: Read, known: Ranges) -> Iterator[Box]:
    sized = zip(element.indices, shape_at(element.source, known), strict=True)
    return product(*(pieces_of(index, extent, known) for index, extent in sized))
