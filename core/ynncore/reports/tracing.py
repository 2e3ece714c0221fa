"""A schedule's kernels run by the tracing interpreter."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ynncore.analysis.loop_ranges import ranges_of_sizes, work_in
from ynncore.errors import RunError, UnsupportedError
from ynncore.evaluate.graphs import evaluate_call
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.loops import Buffer
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Array, Constant
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ir.write import Write
from ynncore.lower.kernel import Kernel
from ynncore.simulate.cells import WatchedMemory
from ynncore.simulate.hazards import Hazard
from ynncore.simulate.machine import Machine
from ynncore.simulate.strands import Environment, Thread
from ynncore.stages.plan import THREADS
from ynncore.stages.weights import Packed

if TYPE_CHECKING:
    from ynncore.schedule.schedule import Schedule

MOST_STATEMENTS = 20_000_000


@dataclass(frozen=True)
class StageCounts:
    """In elements: those stored in all, those in the whole array, and the room that one allocation takes."""

    computed: int
    size: int
    storage: int
    storage_bytes: int


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """`stages` has the stored stages by name. An inlined one has no counts of its own."""

    outputs: dict[str, Data]
    hazards: tuple[Hazard, ...]
    stages: dict[str, StageCounts]

    def __repr__(self) -> str:
        lines = [
            f"{name}: {counts.size:,} elements, {counts.computed:,} computed, room for {counts.storage:,}"
            for name, counts in self.stages.items()
        ]
        return "\n".join((*lines, *(map(repr, self.hazards) if self.hazards else ["No hazards."])))


def trace_schedule(schedule: Schedule, feeds: Mapping[str, Any], threads: int = 2) -> Trace:
    """Interpret every kernel. `threads` matters only to tile sizes that depend on it."""
    inputs = as_inputs(schedule.graph, feeds)
    sizes = bind_sizes(schedule.graph, {name: array.shape for name, array in inputs.items()})
    sizes[THREADS.name] = threads
    known = ranges_of_sizes({**schedule.program.sizes, **sizes})
    if (work := sum(work_in(kernel.body, known) for kernel in schedule.kernels)) > MOST_STATEMENTS:
        raise UnsupportedError(
            f"tracing would run {work:,} statements one by one, and the limit is {MOST_STATEMENTS:,}. "
            "Trace smaller tensors, or animate the schedule, which goes by tiles."
        )
    run = _Run(sizes, {array: inputs[name] for name, array in schedule.program.inputs.items()})
    with np.errstate(all="ignore"):
        for kernel in schedule.kernels:
            run.kernel(kernel)
    outputs = {
        name: run.contents(schedule.stages[stage.name].array)
        for name, stage in schedule.program.outputs.items()
    }
    counts = {name: run.counts(stage.array) for name, stage in schedule.stages.items()}
    return Trace(outputs, run.machine.findings.hazards(), counts)


def weights_of(array: Array) -> Data | None:
    """The contents of a kernel's argument, if they are fixed."""
    if isinstance(array, Packed):
        data = np.zeros([resolve(size, {}) for size in array.shape], array.dtype.numpy)
        if data.size:
            array.fill(data)
        return data
    return array.data if isinstance(array, Constant) else None


class _Run:
    def __init__(self, sizes: Mapping[str, int], given: Mapping[Array, Data]) -> None:
        self.sizes, self.given = dict(sizes), given
        self.machine = Machine()
        self.memory: dict[Array, WatchedMemory] = {}
        self.buffers: dict[Array, dict[Array, None]] = {}
        self.thread = Thread("the kernel")

    def shape(self, extents: Iterable[Dim]) -> tuple[int, ...]:
        return tuple(resolve(extent, self.sizes) for extent in extents)

    def kernel(self, kernel: Kernel) -> None:
        machine, root = self.machine, kernel.stages[0].array
        results = self._results(root, kernel) if isinstance(root, Opaque) else []
        scope: Environment = {
            Thread: self.thread,
            **{Symbol(name): size for name, size in self.sizes.items()},
        }
        for buffer, array in kernel.arguments.items():
            if array not in self.memory:
                initial = self.given[array] if array in self.given else weights_of(array)
                if isinstance(array, Write):
                    initial = self.contents(array.base)
                self.memory[array] = WatchedMemory(
                    buffer, self.shape(buffer.shape), machine.findings, None, initial
                )
                machine.shapes[buffer] = self.memory[array].shape
            scope[buffer] = self.memory[array]
            scope[buffer].is_writable = array is root
        for element, meant in kernel.elements.items():
            is_base = isinstance(root, Write) and meant.source is root.base  # Its memory is the result's.
            self.buffers.setdefault(root if is_base else meant.source, {})[element.source] = None
        machine.elements, machine.place, machine.line = kernel.elements, f"kernel {kernel.name}", 0
        try:
            if isinstance(root, Opaque):
                self._store(root, results)
            machine.run(kernel.body, scope)
        except RunError as error:
            raise RunError(f"kernel '{kernel.name}': {error}") from error.__cause__

    def _results(self, root: Opaque, kernel: Kernel) -> list[Data]:
        """Before their memory is made, since they may decide its size. Bodies are evaluated with NumPy."""
        operands = kernel.stages[0].operands
        arguments = [
            self.contents(a) if a in self.memory else self.given.get(a, weights_of(a)) for a in operands
        ]
        try:
            return evaluate_call(root.call, [data for data in arguments if data is not None], self.sizes)
        except RunError as error:
            raise RunError(f"kernel '{kernel.name}': {error}") from error.__cause__

    def _store(self, root: Opaque, results: Sequence[Data]) -> None:
        for array, cells in self.memory.items():
            if isinstance(array, Opaque) and array.call is root.call:
                cells.initial = results[array.position]
                self.buffers[array] = {cells.buffer: None}
                self.machine.stores[cells.buffer] = cells.initial.size

    def contents(self, array: Array) -> Data:
        return self.memory[array].gather(self.shape(array.shape))

    def counts(self, array: Array) -> StageCounts:
        buffers, shapes = self.buffers.get(array, {}), self.machine.shapes
        storage = max(
            (math.prod(shapes[b]) for b in buffers if isinstance(b, Buffer) and b in shapes), default=0
        )
        computed = sum(self.machine.stores[buffer] for buffer in buffers)
        return StageCounts(computed, math.prod(self.shape(array.shape)), storage, storage * array.dtype.bytes)
