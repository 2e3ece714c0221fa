"""A kernel as the runtime needs it: what it takes and how large that is, with no loops."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ynncore.codegen.cache import Batch
from ynncore.codegen.interface import ENTRY, interface_of
from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.lower.kernel import Kernel
from ynncore.lower.keys import group_key
from ynncore.lower.packing import pack_weights
from ynncore.schedule.schedule import Schedule
from ynncore.stages.flops import flops
from ynncore.stages.stored import Stored
from ynncore.target.cpu import Target
from ynncore.target.disk_cache import remembered


@dataclass(frozen=True, eq=False)
class Launch:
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
    messages: tuple[str, ...] = ()
    work: Dim = 1

    @property
    def name(self) -> str:
        return self.stages[0].name

    @property
    def results(self) -> tuple[Stored, ...]:
        """The stages that it stores for later steps or for the caller."""
        return self.stages if self.call else self.stages[:1]

    @property
    def ends_segment(self) -> bool:
        """Whether it binds sizes or runs bodies, so that what follows is planned only once it has run."""
        return self.call is not None and not self.call.is_foldable

    @property
    def copied(self) -> Array | None:
        """The array that it only copies, element for element. In that array's memory it has nothing to do."""
        body = self.stages[0].body
        return body.source if isinstance(body, Read) and body.source in self.overwrites else None

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node for stage in self.stages for node in stage.nodes))

    @property
    def formulas(self) -> Iterator[Dim]:
        yield from (*self.sizes.values(), *self.parameters, self.tiles, self.scratch_bytes, self.work)
        if self.call:
            yield from (size for array in self.sizes for size in array.shape)


class _Facts(NamedTuple):
    """What lowering finds out about a group. Arrays are given by their places among the group's."""

    key: str
    sizes: dict[int, Dim]
    overwrites: tuple[int, ...]
    parameters: tuple[Dim, ...]
    tiles: Dim
    scratch_bytes: Dim
    messages: tuple[str, ...]
    work: Dim


def step_for(schedule: Schedule, members: Sequence[Stored], batch: Batch, target: Target) -> Launch:
    """The step for one of the schedule's groups, with its machine code requested from `batch`.

    The group is lowered only if the cache knows none of the same structure.
    """
    if isinstance(members[-1].array, Opaque):
        kernel = schedule.kernel_of(members)
        return Launch(
            kernel.stages, {array: b.size_bytes for b, array in kernel.arguments.items()}, call=kernel.call
        )

    def source() -> str:
        from ynncore.codegen.emit import emit

        kernel = schedule.kernel_of(members)
        return emit(kernel, interface_of(kernel), target, ENTRY)

    arrays = _arrays(schedule, members)
    key = group_key(members, schedule.stages, schedule.plans)
    facts = _Facts._make(remembered(key, target, lambda: _facts(schedule.kernel_of(members), arrays)))
    batch.request(facts.key, source)
    sizes = {arrays[place]: size for place, size in facts.sizes.items()}
    overwrites = tuple(arrays[place] for place in facts.overwrites)
    return Launch(tuple(members[::-1]), sizes, facts.key, None, overwrites, *facts[3:])


def _arrays(schedule: Schedule, members: Sequence[Stored]) -> list[Array]:
    packed = (pack_weights(member, schedule.plans[member.name]) for member in members)
    return [members[-1].array, *(source for member in packed for source in member.sources)]


def _facts(kernel: Kernel, arrays: list[Array]) -> _Facts:
    interface = interface_of(kernel)
    sizes = {arrays.index(array): buffer.size_bytes for buffer, array in kernel.arguments.items()}
    work: Dim = 1
    if any(isinstance(size, Expr) for size in sizes.values()):
        work = build.dim(sum((*map(flops, kernel.stages), *sizes.values()), build.const(0)))
    overwrites = tuple(map(arrays.index, kernel.overwrites))
    return _Facts(
        interface.key,
        sizes,
        overwrites,
        (*interface.parameters, *interface.scalars.values()),
        kernel.tiles,
        interface.scratch_bytes,
        interface.messages,
        work,
    )
