"""Lowering prefetches: hints for the memory that a loop's later iterations will read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ynncore.counts import ceil_div
from ynncore.ir import algebra, build
from ynncore.ir.expr import Const, Expr, Read, Var
from ynncore.ir.loops import Buffer, Prefetch, flat_index
from ynncore.ir.traverse import reads_in, substitute
from ynncore.lower.state import Work
from ynncore.stages.plan import Plan
from ynncore.target.costs import LINE_BYTES

_MOST_LINES = 8
_DISTANT_BYTES = 1 << 20
"""An array of this size has left the core's own caches by the time that it is read."""


def _is_distant(read: Read) -> bool:
    buffer = read.source
    assert isinstance(buffer, Buffer)
    is_direct = buffer.scope == "argument" and not any(index.reads for index in read.indices)
    return is_direct and build.const(buffer.size_bytes).limits[1] >= _DISTANT_BYTES


def distant_reads(work: Work) -> list[Read]:
    return list(filter(_is_distant, reads_in(*map(work.placed, work.values))))


def prefetches_epilogue(plan: Plan, epilogue: Work) -> bool:
    """Panel by panel, a tile reads short pieces of a residual's rows, which the CPU does not foresee."""
    is_register_tile = all(loop.kind in ("unrolled", "vector") for loop in epilogue.loops)
    is_outermost = epilogue.reducer is None
    return plan.prefetch is not None and is_register_tile and is_outermost and bool(distant_reads(epilogue))


def prefetches(
    plan: Plan, counters: Mapping[str, Expr], blocks: Sequence[Var], values: Sequence[Expr]
) -> Iterator[Prefetch]:
    """`counters` are the open loops, outermost first, but for those over a long reduction's `blocks`."""
    if plan.prefetch is None or plan.prefetch[0] not in counters:
        return
    loop, distance = plan.prefetch
    inside = list(counters)[list(counters).index(loop) + 1 :]
    serial = [
        counters[name]
        for name in inside
        if name in plan.names and plan.loops[plan.position(name)].kind == "serial"
    ]
    serial += blocks
    for read in reads_in(*values):
        assert isinstance(read.source, Buffer)
        is_direct = read.source.scope in ("argument", "padded") and not any(i.reads for i in read.indices)
        if read.source.scope == "padded" and not read.free.isdisjoint(serial):
            yield from _next_panel(read, serial, [*(counters[name] for name in inside), *blocks], distance)
        elif is_direct and counters[loop] in read.free:
            ahead = {counters[loop]: counters[loop] + distance}
            yield Prefetch(Read(read.source, tuple(substitute(index, ahead) for index in read.indices)))
        elif _is_distant(read):
            yield from _next_rows(read, serial, [counters[name] for name in inside])


def _next_rows(read: Read, serial: Sequence[Expr], inside: Sequence[Expr]) -> Iterator[Prefetch]:
    """The rows of the next register tile, if they lie together, spread over the steps of this one."""
    match [counter for counter in serial if isinstance(counter, Var)]:
        case [tile, step] if isinstance(step.size, int):
            others = {each: build.const(0) for each in inside if isinstance(each, Var) and each is not tile}
            start = substitute(flat_index(read), others)
            line = algebra.linear_in(start, tile)
            if line is None or not isinstance(length := line[0], Const):
                return
            share = ceil_div(length.value, step.size)
            if 0 < share * read.dtype.bytes <= LINE_BYTES:
                yield _prefetch_at(read, start + length + step * share)


def _prefetch_at(read: Read, place: Expr) -> Prefetch:
    """Of the element that lies `place` elements into the read's buffer."""
    return Prefetch(Read(read.source, (*(build.const(0),) * (read.source.rank - 1), place)))


def _next_panel(
    read: Read, serial: Sequence[Expr], inside: Sequence[Expr], distance: int
) -> Iterator[Prefetch]:
    """A later panel of packed weights, spread evenly over all the steps that use this one.

    Asking for it faster would only fill the queue to memory and stall the arithmetic.
    """
    if any(not isinstance(counter, Var) and counter is not build.const(0) for counter in serial):
        return  # a tail: the whole tiles have asked for everything
    buffer, counters = read.source, [counter for counter in serial if isinstance(counter, Var)]
    first = min(place for place, index in enumerate(read.indices) if not index.free.isdisjoint(counters))
    size = build.product(buffer.shape[first:])
    within = [build.const(0) if isinstance(index, Const) else index for index in read.indices[first:]]
    corner = Read(buffer, (*read.indices[:first], *within))  # the parts of a word all lead to one place
    start = substitute(flat_index(corner), {each: build.const(0) for each in inside if isinstance(each, Var)})
    step, steps = build.const(0), build.const(1)
    for counter in counters:
        step, steps = step * counter.size + counter, steps * counter.size
    share = build.const(build.ceil_div(size, build.maximum(steps, 1)))
    line = LINE_BYTES // buffer.dtype.bytes
    count = min(ceil_div(share.value, line), _MOST_LINES) if isinstance(share, Const) else 2
    for part in range(count):
        place = start + size * distance + step * share + share * part // count
        yield _prefetch_at(read, place)
