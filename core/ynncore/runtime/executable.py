"""A compiled schedule: machine code, weights and sizes as formulas. It serves any sizes and threads."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ynncore.codegen.cache import function_for
from ynncore.codegen.interface import interface_of
from ynncore.codegen.native import Function
from ynncore.errors import ShapeError
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol
from ynncore.ir.stage import Array, Constant
from ynncore.ir.types import Data
from ynncore.runtime.allocation import address_of
from ynncore.runtime.formulas import Formulas
from ynncore.runtime.weights import weights_cache
from ynncore.schedule.counts import flops
from ynncore.schedule.kernel import Kernel
from ynncore.schedule.packing import Packed
from ynncore.schedule.plan import THREADS
from ynncore.schedule.schedule import Schedule
from ynncore.schedule.stored import Stored

Progress = Callable[[int, int], None]


@dataclass(frozen=True, eq=False)
class Step:
    """One kernel. `arrays` are what it takes, with their `sizes` in bytes, and it writes the first."""

    name: str
    stages: tuple[Stored, ...]
    function: Function
    arrays: tuple[Array, ...]
    sizes: tuple[Dim, ...]
    overwrites: tuple[Array, ...]
    parameters: tuple[Dim, ...]
    tiles: Dim
    scratch_bytes: Dim
    complaints: tuple[str, ...]
    work: Dim
    """Grows with the sizes as the step's time does."""

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node for stage in self.stages for node in stage.nodes))

    @property
    def formulas(self) -> Iterator[Dim]:
        yield from (*self.sizes, *self.parameters, self.tiles, self.scratch_bytes, self.work)


class Executable:
    """`external` numbers the arrays that each run brings: the inputs, then the outputs."""

    def __init__(self, schedule: Schedule, progress: Progress | None = None) -> None:
        self.schedule = schedule
        self.graph: Graph = schedule.graph
        program = schedule.program
        self.inputs = {
            name: program.inputs.get(name) or Array(name, v.dtype, v.shape)
            for name, v in self.graph.inputs.items()
        }
        self.outputs = {name: schedule.stages[stage.name].array for name, stage in program.outputs.items()}
        self.external = {array: i for i, array in enumerate((*self.inputs.values(), *self.outputs.values()))}
        steps = []
        for kernel in schedule.kernels:
            steps.append(_compile(kernel, schedule))
            if progress is not None:
                progress(len(steps), len(schedule.kernels))
        self.steps = tuple(steps)
        self._conditions = tuple(
            {check.condition: None for node in self.graph.nodes for check in node.signature.checks}
        )
        shapes = [size for array in self.external for size in array.shape]
        self._formulas = Formulas([*shapes, *self._conditions, *(f for step in steps for f in step.formulas)])
        self._refuse_unbound_symbols()
        typical = self._formulas.at({**program.typical_sizes, THREADS.name: 1})
        self.ns_per_work = tuple(schedule.estimates[step.name] / max(typical[step.work], 1) for step in steps)
        arrays = dict.fromkeys(array for step in steps for array in step.arrays)
        self.weights: dict[Array, Data] = weights_cache.prepare(
            [a for a in arrays if isinstance(a, Constant | Packed)]
        )
        self.addresses = {array: address_of(data) for array, data in self.weights.items()}

    def _refuse_unbound_symbols(self) -> None:
        bound = {THREADS, *(size for array in self.inputs.values() for size in array.shape)}
        if unbound := sorted(symbol.name for symbol in self._formulas.symbols if symbol not in bound):
            raise ShapeError(
                f"the graph uses the size {', '.join(unbound)}, but no input has it in its shape, so no run "
                "can give it a value. Use a fixed size, or one of an input's."
            )

    def measure(
        self, shapes: Mapping[str, Sequence[int]], threads: int
    ) -> tuple[dict[str, int], dict[Dim, int]]:
        """The symbols' values for these input shapes, and every formula's."""
        sizes = {symbol.name: 0 for symbol in self._formulas.symbols if symbol is not THREADS}
        for name, array in self.inputs.items():
            sizes.update(
                (s.name, n) for s, n in zip(array.shape, shapes[name], strict=False) if isinstance(s, Symbol)
            )
        values = self._formulas.at({**sizes, THREADS.name: threads})
        fits = all(tuple(map(values.get, array.shape)) == shapes[name] for name, array in self.inputs.items())
        if not fits or not all(map(values.get, self._conditions)):
            bind_sizes(self.graph, shapes)  # Slower, and raises with everything that is wrong.
        return sizes, values

    def __reduce__(self) -> tuple[type[Executable], tuple[Schedule]]:
        return Executable, (self.schedule,)


def _compile(kernel: Kernel, schedule: Schedule) -> Step:
    interface = interface_of(kernel)

    def source() -> str:
        from ynncore.codegen.emit import emit

        return emit(kernel, interface, schedule.target, "kernel")

    sizes = tuple(buffer.size_bytes for buffer in kernel.arguments)
    work: Dim = 1
    if any(isinstance(size, Expr) for size in sizes):
        work = build.dim(sum((*map(flops, kernel.stages), *sizes), build.const(0)))
    return Step(
        kernel.name,
        kernel.stages,
        function_for(interface.key, "kernel", schedule.target, source),
        tuple(kernel.arguments.values()),
        sizes,
        kernel.overwrites,
        interface.parameters,
        kernel.tiles,
        interface.scratch_bytes,
        interface.complaints,
        work,
    )
