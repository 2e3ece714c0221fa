"""Lowering prefetches: hints for the memory that a loop's later iterations will read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ynncore.counts import ceil_div
from ynncore.ir import build
from ynncore.ir.expr import Const, Expr, Read, Var
from ynncore.ir.loops import Buffer, Prefetch, flat_index
from ynncore.ir.traverse import reads_in, substitute
from ynncore.stages.plan import Plan
from ynncore.target.costs import LINE_BYTES

_MOST_LINES = 8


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
        yield Prefetch(Read(buffer, (*(build.const(0),) * (buffer.rank - 1), place)))
