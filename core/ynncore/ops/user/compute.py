"""An operator given as index expressions."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ynncore.graph.checks import Check, require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read, Symbol, Var
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.traverse import replace_reads, substitute


@dataclass(frozen=True, eq=False, repr=False)
class Slot(Array):
    """Stands for an input or an earlier definition. Slots that look alike are equal, so operators can be."""

    position: int

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Slot) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.position, self.shape))


@dataclass(frozen=True)
class Definition:
    """The element of `slot` at `axes`."""

    slot: Slot
    axes: tuple[Var, ...]
    body: Expr


@dataclass(frozen=True)
class Compute(Primitive):
    """The last `results` of `definitions`. Every read in them is in bounds wherever `checks` hold."""

    kind: str
    operands: tuple[Slot, ...]
    definitions: tuple[Definition, ...]
    results: int
    checks: tuple[Check, ...]
    formula: str = field(default="", compare=False)

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {"=": self.formula}

    def define(self, *inputs: Array) -> list[Stage]:
        wanted, given = [slot.shape for slot in self.operands], [array.shape for array in inputs]
        require(wanted == given, f"it was defined for shapes {wanted}, not {given}.")
        for check in self.checks:
            require(check.condition, check.message)
        arrays: dict[Array, Array] = dict(zip(self.operands, inputs, strict=True))
        stages = []
        for definition in self.definitions:
            stages.append(_stage(definition, arrays))
            arrays[definition.slot] = stages[-1]
        return stages[-self.results :]

    def with_sizes(self, sizes: Mapping[Symbol, Expr]) -> Compute:
        """The operator with other sizes in place of its symbols."""
        # A reduction axis keeps its old extent while its reduction is rebuilt, so old and new must not meet.
        interim: dict[Symbol, Expr] = {symbol: Symbol(f"{symbol.name}'") for symbol in sizes}
        return self._substituted(interim)._substituted({interim[old]: new for old, new in sizes.items()})

    def _substituted(self, sizes: Mapping[Any, Expr]) -> Compute:
        def size(old: Dim) -> Dim:
            return build.dim(substitute(build.const(old), sizes))

        slots: dict[Array, Slot] = {
            slot: replace(slot, shape=tuple(map(size, slot.shape)))
            for slot in (*self.operands, *(definition.slot for definition in self.definitions))
        }
        definitions = []
        for old in self.definitions:
            axes = tuple(build.axis(axis.name, size(axis.size)) for axis in old.axes)
            body = substitute(old.body, {**sizes, **dict(zip(old.axes, axes, strict=True))})
            body = replace_reads(body, lambda read: Read(slots[read.source], read.indices))
            definitions.append(Definition(slots[old.slot], axes, body))
        checks = tuple(Check(substitute(check.condition, sizes), check.message) for check in self.checks)
        operands = tuple(slots[slot] for slot in self.operands)
        return replace(self, operands=operands, definitions=tuple(definitions), checks=checks)


def _stage(definition: Definition, arrays: Mapping[Array, Array]) -> Stage:
    def bound(read: Read) -> Expr:
        return build.cast(Read(arrays[read.source], read.indices), read.dtype)

    def element(*indices: Expr) -> Expr:
        moved = {
            axis: index for axis, index in zip(definition.axes, indices, strict=True) if axis is not index
        }
        return replace_reads(substitute(definition.body, moved), bound)

    slot = definition.slot
    return compute(slot.name, slot.shape, element, slot.dtype, [axis.name for axis in definition.axes])
