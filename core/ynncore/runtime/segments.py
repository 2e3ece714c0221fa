"""Runs of steps that the driver takes in one go, because all their sizes are known when the first starts.

Most graphs are one segment. A step that binds a size or runs a body ends one, and the next is planned after
it. Arrays that pass from one segment to another lie outside the arena, as inputs and outputs do.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property

from ynncore.graph.graph import Graph
from ynncore.graph.limits import MAX_COMPUTED_ELEMENTS
from ynncore.graph.node import symbols_in
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ir.formulas import Formulas
from ynncore.ir.stage import Array, Stage
from ynncore.ir.write import Write
from ynncore.runtime.steps import Launch
from ynncore.stages.plan import THREADS


@dataclass(frozen=True, eq=False)
class Segment:
    steps: tuple[Launch, ...]
    ending: Launch | None
    """The step that Python runs afterwards, which binds sizes or runs bodies."""
    external: tuple[Array, ...]
    """The arrays outside the arena that its steps read or write."""
    made: dict[Array, Dim]
    """Those of them that it writes, with their bytes."""
    aliases: Mapping[Array, Array]
    """The outputs that are written in the memory of an input, with that input."""
    released: tuple[Array, ...]
    """The arrays outside the arena that nothing needs once `ending` has run."""
    conditions: tuple[Dim, ...]
    counts: tuple[Dim, ...]
    """The graph's conditions on sizes, and its tensors' numbers of elements, that are first known here."""

    @cached_property
    def slots(self) -> dict[Array, int]:
        """The place of each array in `external`. A write's base is the same memory as the write."""
        slots = {array: slot for slot, array in enumerate(self.external)}
        slots |= {output: slots[old] for output, old in self.aliases.items() if old in slots}
        return slots | {array.base: slot for array, slot in slots.items() if isinstance(array, Write)}

    @cached_property
    def _formulas(self) -> Formulas:
        extents = (size for array in self.made for size in array.shape)
        needed = (formula for step in self.steps for formula in step.formulas)
        return Formulas(list(dict.fromkeys((*extents, *self.conditions, *self.counts, *needed))))

    @cached_property
    def symbols(self) -> tuple[str, ...]:
        return tuple(sorted(symbol.name for symbol in self._formulas.symbols if symbol is not THREADS))

    def evaluate(self, sizes: Mapping[str, int], threads: int) -> dict[Dim, int]:
        """The value of each size that it uses."""
        return self._formulas.at({**sizes, THREADS.name: threads})

    def changes(self, values: Mapping[Dim, int], sizes: Mapping[str, int], threads: int) -> dict[Dim, int]:
        """Those of the `values` that are different at these sizes."""
        return self._formulas.changes(values, {**sizes, THREADS.name: threads})

    def allows(self, values: Mapping[Dim, int]) -> bool:
        look_up = values.__getitem__
        largest = max(map(look_up, self.counts), default=0)
        return all(map(look_up, self.conditions)) and largest <= MAX_COMPUTED_ELEMENTS


def segments_of(
    graph: Graph,
    steps: Sequence[Launch],
    outputs: Collection[Array],
    weights: Collection[Array],
    aliases: Mapping[Array, Array],
) -> list[Segment]:
    """There is one more segment than there are steps that end one."""
    runs: list[list[Launch]] = [[]]
    endings: list[Launch] = []
    for step in steps:
        if step.ends_segment:
            endings.append(step)
            runs.append([])
        else:
            runs[-1].append(step)
    # The last segment that uses each array, where the step that ends a segment counts as a half.
    last_use: dict[Array, float] = {}
    for number, run in enumerate(runs):
        last_use |= {array: number for step in run for array in step.sizes}
        last_use |= {array: number + 0.5 for step in endings[number : number + 1] for array in step.sizes}
    last_use |= dict.fromkeys(outputs, len(runs))
    bound_by = {
        s.name: n for n, step in reversed(list(enumerate(endings))) if step.call for s in step.call.binds
    }
    counts = {build.product(shape) for shape in {value.shape for value in graph.values}}
    dropped = graph.data_sizes - bound_by.keys()
    known_conditions, known_counts = (
        _when_known(each, bound_by, dropped) for each in (graph.conditions, counts)
    )
    segments = []
    for number, run in enumerate(runs):
        ending = endings[number] if number < len(endings) else None
        written = {stage.array: step.sizes[stage.array] for step in run for stage in step.results}
        made = {
            array: size
            for array, size in written.items()
            if last_use[array] > number and array not in aliases
        }
        used = dict.fromkeys(
            aliases.get(array, array) for step in run for array in step.sizes if array not in weights
        )
        external = tuple(array for array in used if array in made or array not in written)
        touched = dict.fromkeys((*external, *(ending.sizes if ending else ())))
        released = (
            a for a in touched if isinstance(a, Stage) and a not in weights and last_use[a] < number + 1
        )
        limits = (tuple(known.get(number, ())) for known in (known_conditions, known_counts))
        segments.append(Segment(tuple(run), ending, external, made, aliases, tuple(released), *limits))
    return segments


def _when_known(
    sizes: Collection[Dim], bound_by: Mapping[str, int], dropped: Set[str]
) -> dict[int, list[Dim]]:
    """The sizes by the first segment that knows them. None knows one whose step was optimized away."""
    known: dict[int, list[Dim]] = {}
    for size in sizes:
        if dropped.isdisjoint(names := symbols_in([size])):
            first = max((bound_by[name] + 1 for name in names if name in bound_by), default=0)
            known.setdefault(first, []).append(size)
    return known
