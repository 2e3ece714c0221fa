"""A kernel as the runtime needs it: what it takes and how large that is, with no loops."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from ynncore.codegen.cache import Batch
from ynncore.codegen.interface import Interface, interface_of
from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.opaque import PythonCall
from ynncore.ir.stage import Array
from ynncore.schedule.counts import flops
from ynncore.schedule.kernel import Kernel
from ynncore.schedule.stored import Stored
from ynncore.target.cpu import Target

ENTRY = "kernel"


@dataclass(frozen=True, eq=False)
class Step:
    """`sizes` has the arrays that it takes, in order, with their bytes.

    It runs either the machine code that `key` names or, on the calling thread, a Python `call`. `work`
    grows with the symbols as its time does.
    """

    stages: tuple[Stored, ...]
    sizes: dict[Array, Dim]
    key: str = ""
    call: PythonCall | None = None
    overwrites: tuple[Array, ...] = ()
    parameters: tuple[Dim, ...] = ()
    tiles: Dim = 1
    scratch_bytes: Dim = 0
    complaints: tuple[str, ...] = ()
    work: Dim = 1

    @property
    def name(self) -> str:
        return self.stages[0].name

    @property
    def results(self) -> tuple[Stored, ...]:
        """The stages that it stores for later steps or for the caller."""
        return self.stages if self.call else self.stages[:1]

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node for stage in self.stages for node in stage.nodes))

    @property
    def formulas(self) -> Iterator[Dim]:
        yield from (*self.sizes.values(), *self.parameters, self.tiles, self.scratch_bytes, self.work)
        if self.call:
            yield from (size for array in self.sizes for size in array.shape)


def step_for(kernel: Kernel, batch: Batch, target: Target) -> Step:
    """The kernel's step, with its machine code requested from `batch`."""
    sizes = {array: buffer.size_bytes for buffer, array in kernel.arguments.items()}
    if kernel.call is not None:
        return Step(kernel.stages, sizes, call=kernel.call)
    interface = interface_of(kernel)
    batch.request(interface.key, lambda: _source(kernel, interface, target))
    work: Dim = 1
    if any(isinstance(size, Expr) for size in sizes.values()):
        work = build.dim(sum((*map(flops, kernel.stages), *sizes.values()), build.const(0)))
    return Step(
        kernel.stages,
        sizes,
        key=interface.key,
        overwrites=kernel.overwrites,
        parameters=interface.parameters,
        tiles=kernel.tiles,
        scratch_bytes=interface.scratch_bytes,
        complaints=interface.complaints,
        work=work,
    )


def _source(kernel: Kernel, interface: Interface, target: Target) -> str:
    """Only a cache miss imports the code generator."""
    from ynncore.codegen.emit import emit

    return emit(kernel, interface, target, ENTRY)
