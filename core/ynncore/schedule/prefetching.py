"""Lowering prefetches: hints for the memory that a loop's later iterations will read."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ynncore.ir import algebra, build
from ynncore.ir.expr import Const, Dim, Expr, Read, Var
from ynncore.ir.intervals import is_size
from ynncore.ir.loops import Buffer, Prefetch, flat_index
from ynncore.ir.stage import Array
from ynncore.ir.traverse import reads_in, substitute
from ynncore.schedule.plan import Plan
from ynncore.target.costs import LINE_BYTES

_MOST_LINES = 8
_LARGE = build.const(1024)


class Stretch(NamedTuple):
    """`size` neighbouring elements of a buffer, from `start`."""

    buffer: Array
    start: Expr
    size: Dim

    def part(self, number: int, count: int) -> Stretch:
        size = build.ceil_div(self.size, count)
        return Stretch(self.buffer, self.start + number * size, size)


def next_stretch(last: Read, counter: Var) -> Stretch | None:
    """What the next iteration adds, given the last element that this one touches, if it advances steadily."""
    end = flat_index(last)
    line = algebra.linear_in(end, counter)
    if line is None or not is_size(line[0]) or line[0].limits[1] <= 0:
        return None
    return Stretch(last.source, end + 1, build.dim(line[0]))


def prefetches(
    plan: Plan, counters: Mapping[str, Expr], values: Sequence[Expr], errands: Sequence[Stretch]
) -> Iterator[Prefetch]:
    """`counters` are the open loops, outermost first. `errands` are fetched on behalf of other stages."""
    serial = [loop.name for loop in plan.loops if loop.kind == "serial"]
    if serial and isinstance(counters.get(serial[-1]), Var):
        for stretch in errands:
            yield from _spread(stretch, [counters[name] for name in serial if name in counters])
    if plan.prefetch is None or plan.prefetch[0] not in counters:
        return
    loop, distance = plan.prefetch
    inside = list(counters)[list(counters).index(loop) + 1 :]
    steps = [counters[name] for name in inside if name in serial]
    for read in reads_in(*values):
        assert isinstance(read.source, Buffer)
        is_direct = read.source.scope in ("argument", "padded") and not any(i.reads for i in read.indices)
        if read.source.scope == "padded" and not read.free.isdisjoint(steps):
            first = min(place for place, index in enumerate(read.indices) if not index.free.isdisjoint(steps))
            size = build.product(read.source.shape[first:])
            start = substitute(
                flat_index(read), {c: build.const(0) for c in map(counters.get, inside) if isinstance(c, Var)}
            )
            yield from _spread(Stretch(read.source, start + size * distance, size), steps)
        elif is_direct and counters[loop] in read.free:
            ahead = {counters[loop]: counters[loop] + distance}
            yield Prefetch(Read(read.source, tuple(substitute(index, ahead) for index in read.indices)))


def _spread(stretch: Stretch, counters: Sequence[Expr]) -> Iterator[Prefetch]:
    """An even share of the stretch for each step of some loops.

    Asking for it faster would only fill the queue to memory and stall the arithmetic.
    """
    step, steps = build.const(0), build.const(1)
    for counter in counters:
        if isinstance(counter, Var):
            extent = counter.size if math.isinf(counter.limits[1]) else int(counter.limits[1]) + 1
            step, steps = step * extent + counter, steps * extent
        elif counter is not build.const(0):
            return  # a tail: the whole tiles have asked for everything
    share, buffer = build.const(build.ceil_div(stretch.size, build.maximum(steps, 1))), stretch.buffer
    usual = substitute(share, dict.fromkeys(share.free, _LARGE))
    lines = math.ceil(min(usual.limits[1] * buffer.dtype.bytes / LINE_BYTES, _MOST_LINES))
    count = lines if isinstance(share, Const) else max(lines, 2)
    for part in range(count):
        place = stretch.start + step * share + share * part // count
        yield Prefetch(Read(buffer, (*(build.const(0),) * (buffer.rank - 1), place)))
