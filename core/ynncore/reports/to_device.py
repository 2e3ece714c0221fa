"""A schedule's kernels as one device program, with chosen loops bound to blocks and threads."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, assert_never, cast

from ynncore.errors import ScheduleError, UnsupportedError
from ynncore.ir import build, device, loops
from ynncore.ir.device import AnyStatement, DeviceBuffer, DeviceProgram, Launch, Level, Memory
from ynncore.ir.expr import Expr, Read, Var
from ynncore.ir.loops import Block, Buffer, statements_in
from ynncore.ir.stage import Array
from ynncore.ir.traverse import replace_reads, substitute
from ynncore.ir.write import Write
from ynncore.lower.kernel import Kernel
from ynncore.reports.tracing import weights_of
from ynncore.stages.plan import THREADS

if TYPE_CHECKING:
    from ynncore.schedule.schedule import Schedule


def bind_loops(schedule: Schedule, levels: Mapping[str, Level]) -> DeviceProgram:
    """`levels` is keyed by loop counters' names. A buffer made inside threads is local, and else shared."""
    statements = (statement for kernel in schedule.kernels for statement in statements_in(kernel.body))
    names = dict.fromkeys(s.variable.name for s in statements if isinstance(s, loops.For))
    if unknown := [name for name in levels if name not in names]:
        raise ScheduleError(
            f"there is no loop named {unknown[0]!r} to bind. The loops are: {', '.join(names)}."
        )
    program = schedule.program
    memory: dict[Array, Buffer] = {a: _moved(a, "global") for a in program.inputs.values()}
    inputs = {name: memory[array] for name, array in program.inputs.items()}
    checks = {
        check.condition: check.message for node in schedule.graph.nodes for check in node.signature.checks
    }
    body: list[AnyStatement] = [device.Assert(*check) for check in checks.items()]
    results = {name: schedule.stages[stage.name].array for name, stage in program.outputs.items()}
    returned = {array.base if isinstance(array, Write) else array for array in results.values()}
    constants = {}
    for kernel in schedule.kernels:
        if kernel.call is not None:
            raise UnsupportedError(f"'{kernel.name}' is a Python function, which has no loops to bind.")
        for buffer, array in kernel.arguments.items():
            if isinstance(array, Write):
                memory[array] = memory[array.base]
            if array not in memory:
                memory[array] = _moved(buffer, "global")
                if (data := weights_of(array)) is not None:
                    constants[memory[array]] = data
                elif array not in returned:
                    body.append(loops.Allocate(memory[array]))
        body += _Binder(kernel, levels, memory).block(kernel.body, ())
    outputs = {name: memory[array] for name, array in results.items()}
    return DeviceProgram(", ".join(outputs), tuple(body), inputs, outputs, constants)


def _moved(array: Array, memory: Memory, known: Mapping[Expr, Expr] | None = None) -> DeviceBuffer:
    shape = tuple(build.dim(substitute(build.const(size), known or {})) for size in array.shape)
    return DeviceBuffer(array.name, array.dtype, shape, "scratch", memory)


class _Binder:
    """Tile sizes that depend on the thread count are those of one thread."""

    def __init__(self, kernel: Kernel, levels: Mapping[str, Level], memory: Mapping[Array, Buffer]) -> None:
        self.kernel, self.levels = kernel, levels
        self.buffers: dict[Array, Buffer] = {
            buffer: memory[array] for buffer, array in kernel.arguments.items()
        }
        self.known: dict[Expr, Expr] = {THREADS: build.const(1)}

    def value(self, expr: Expr) -> Expr:
        moved = replace_reads(expr, lambda read: Read(self.buffers[read.source], read.indices))
        return substitute(moved, self.known)

    def element(self, read: Read) -> Read:
        return Read(self.buffers[read.source], tuple(map(self.value, read.indices)))

    def variable(self, variable: Var) -> Var:
        extent = None if variable.extent is None else self.value(variable.extent)
        self.known[variable] = moved = Var(variable.name, extent, variable.dtype)
        return moved

    def block(self, block: Block, inside: tuple[Launch, ...]) -> Block:
        return cast("Block", tuple(self._statements(block, inside)))

    def _statements(self, block: Block, inside: tuple[Launch, ...]) -> Iterator[AnyStatement]:
        for statement in block:
            match statement:
                case loops.For(variable) if variable.name in self.levels:
                    yield self._launch(statement, inside)
                case loops.For(variable, kind, body, lanes):
                    yield loops.For(self.variable(variable), kind, self.block(body, inside), lanes)
                case loops.If(condition, body):
                    yield loops.If(self.value(condition), self.block(body, inside))
                case loops.Let(variable, value):
                    yield loops.Let(self.variable(variable), self.value(value))
                case loops.Allocate(buffer):
                    levels = [launch.level for launch in inside]
                    is_shared = "thread" not in levels and (levels or self._has_threads(block))
                    self.buffers[buffer] = _moved(buffer, "shared" if is_shared else "local", self.known)
                    yield loops.Allocate(self.buffers[buffer])
                case loops.Store(element, value):
                    yield loops.Store(self.element(element), self.value(value))
                case loops.Accumulate(elements, _, values):
                    moved = tuple(map(self.element, elements))
                    yield replace(statement, elements=moved, values=tuple(map(self.value, values)))
                case loops.Prefetch(element):
                    yield loops.Prefetch(self.element(element))
                case loops.Produce(stage, body):
                    yield device.Labelled(self.kernel.stages[stage].name, "label", self.block(body, inside))
                case _:
                    assert_never(statement)

    def _has_threads(self, block: Block) -> bool:
        return any(isinstance(s, loops.For) and s.variable.name in self.levels for s in statements_in(block))

    def _launch(self, loop: loops.For, inside: tuple[Launch, ...]) -> Launch:
        """Loops that are directly nested and bound alike make one launch."""
        level, variables = self.levels[loop.variable.name], [loop.variable]
        for outer in inside:
            if level != "virtual" and outer.level in (level, "thread"):
                raise ScheduleError(
                    f"cannot bind '{loop.variable.name}' to {level}s inside '{outer.variables[-1].name}', "
                    f"which is bound to {outer.level}s. Blocks go outside threads, and loops of one level "
                    "must be directly nested, with independent extents. Reorder them, or bind fewer."
                )
        while len(loop.body) == 1 and isinstance(inner := loop.body[0], loops.For):
            if self.levels.get(inner.variable.name) != level or build.const(inner.variable.size).free & {
                *variables
            }:
                break
            loop = inner
            variables.append(inner.variable)
        launch = Launch(level, tuple(map(self.variable, variables)), ())
        return replace(launch, body=self.block(loop.body, (*inside, launch)))
