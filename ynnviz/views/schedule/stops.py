"""What a schedule's map shows, in order: its inputs, kernels and outputs, with repeats collapsed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from ynncore.reports.dataflow import Dataflow, Passed
from ynnviz.views.graph.repeats import repeats_in
from ynnviz.views.schedule.shown import ShownSchedule

_FEW = 10
"""So many kernels are all drawn, whether or not they repeat."""
_FEWEST_STACKED, _MOST_STACKED = 3, 12


@dataclass(frozen=True)
class Stop:
    """One box or pill. It stands for `kernels` or for `arrays`, with one of either for each repeat.

    Stops that repeat together have the same `block`.
    """

    kernels: tuple[int, ...] = ()
    arrays: tuple[Passed, ...] = ()
    block: int | None = None

    @property
    def repeats(self) -> int:
        return len(self.kernels or self.arrays)


Stack = tuple[Stop, ...]
"""The stops at one place on the map: one, or consecutive kernels that are all steps of one operator."""


@dataclass(frozen=True)
class Link:
    """A buffer from one stack to later ones, by their places."""

    buffer: Passed
    source: int
    targets: tuple[int, ...]


def stops_of(flow: Dataflow) -> list[Stop]:
    """In running order, except that one-off work moves ahead of the repeats that it would interrupt."""
    in_order = range(len(flow.patterns))
    if len(in_order) <= _FEW:
        return _with_terminals(flow, in_order)
    return min((_collapsed(flow, order) for order in (in_order, _one_offs_first(flow))), key=len)


def _one_offs_first(flow: Dataflow) -> list[int]:
    """Each kernel that is like no other comes as soon as all that it reads is there."""
    uses, ranks = Counter(flow.patterns), list[int]()
    writers: dict[int, list[int]] = {}
    for buffer in flow.buffers.values():
        for reader in buffer.readers if buffer.writer is not None else ():
            writers.setdefault(reader, []).append(buffer.writer or 0)
    for kernel, pattern in enumerate(flow.patterns):
        earliest = max((ranks[writer] for writer in writers.get(kernel, ())), default=-1)
        ranks.append(earliest if uses[pattern] == 1 else kernel)
    return sorted(range(len(ranks)), key=ranks.__getitem__)


def _collapsed(flow: Dataflow, order: Sequence[int]) -> list[Stop]:
    stops = _with_terminals(flow, order)
    numbers: dict[Hashable, str] = {}
    patterns = (
        flow.patterns[stop.kernels[0]]
        if stop.kernels
        else (stop.arrays[0].shape, stop.arrays[0].writer is None)
        for stop in stops
    )
    labels = [numbers.setdefault(pattern, str(len(numbers))) for pattern in patterns]
    runs = repeats_in(labels, np.ones(len(labels), bool), shortest=1)
    for block, run in enumerate(sorted(runs, key=lambda run: -run.start)):
        first = run.start - run.period
        if any(stop.kernels for stop in stops[first : run.start]):
            alike = (stops[place : run.stop : run.period] for place in range(first, run.start))
            stops[first : run.stop] = [_joined(each, block) for each in alike]
    return stops


def _joined(stops: Sequence[Stop], block: int) -> Stop:
    kernels = tuple(kernel for stop in stops for kernel in stop.kernels)
    return Stop(kernels, tuple(array for stop in stops for array in stop.arrays), block)


def _with_terminals(flow: Dataflow, order: Sequence[int]) -> list[Stop]:
    """An input comes just before its first reader, and an output just after its writer."""
    places = {kernel: place for place, kernel in enumerate(order)}
    ranked = [((place, 1), Stop((kernel,))) for kernel, place in places.items()]
    for buffer in flow.buffers.values():
        if buffer.writer is None and buffer.readers:
            ranked.append(((min(places[reader] for reader in buffer.readers), 0), Stop(arrays=(buffer,))))
        elif buffer.writer is not None and buffer.output is not None:
            ranked.append(((places[buffer.writer], 2), Stop(arrays=(buffer,))))
    return [stop for _, stop in sorted(ranked, key=lambda pair: pair[0])]


def stacks_of(shown: ShownSchedule, stops: Sequence[Stop]) -> list[Stack]:
    def operator(stop: Stop) -> object:
        """Equal for the stops that may be stacked."""
        stages = shown.stages_in(stop.kernels[0]) if stop.kernels else []
        mains = {shown.labels[name].nodes[:1] for name in stages}
        return (stop.block, mains) if len(mains) == 1 and () not in mains else object()

    stacks: list[Stack] = []
    for _, members in groupby(stops, operator):
        run = tuple(members)
        for start in range(0, len(run), _MOST_STACKED):
            part = run[start : start + _MOST_STACKED]
            stacks += [part] if len(part) >= _FEWEST_STACKED else [(stop,) for stop in part]
    return stacks


def links_of(flow: Dataflow, stacks: Sequence[Stack]) -> list[Link]:
    """What one repeat passes to the next is left out."""
    places: dict[int | str, tuple[int, int]] = {}
    blocks = [stack[0].block for stack in stacks]
    for place, stop in ((place, stop) for place, stack in enumerate(stacks) for stop in stack):
        places |= {kernel: (place, repeat) for repeat, kernel in enumerate(stop.kernels)}
        places |= {each.array.name: (place, repeat) for repeat, each in enumerate(stop.arrays)}
    links: dict[tuple[int, tuple[int, ...]], Link] = {}
    for name, buffer in flow.buffers.items():
        if (source := places.get(name if buffer.writer is None else buffer.writer)) is None:
            continue
        block, found = blocks[source[0]], set()
        readers: list[int | str] = [*buffer.readers, name] if buffer.output else [*buffer.readers]
        for reader in readers:
            place, repeat = places.get(reader, source)
            if place > source[0] and (block is None or blocks[place] != block or repeat == source[1]):
                found.add(place)
        link = links.get((source[0], buffer.shape), Link(buffer, source[0], ()))
        links[source[0], buffer.shape] = replace(link, targets=tuple(sorted(found.union(link.targets))))
    return [link for link in links.values() if link.targets]
