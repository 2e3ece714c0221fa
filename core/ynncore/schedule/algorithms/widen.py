"""A float32 copy of a product's narrow operand, so that its elements are converted once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from ynncore.errors import ScheduleError
from ynncore.ir.expr import Cast, Expr, Read
from ynncore.ir.stage import Array
from ynncore.ir.traverse import rewrite
from ynncore.ir.types import DType
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.pack_input import enlarged
from ynncore.stages.stored import Stored
from ynncore.stages.weights import is_narrow_float, is_weight
from ynncore.target.cpu import Target


def narrow_operands(stage: Stored) -> list[Array]:
    """The varying arrays of fp16, bf16 or fp8 that the stage's reductions read."""
    reads = (access.read for access in stage.accesses if access.within)
    return list(dict.fromkeys(r.source for r in reads if is_narrow_float(r) and not is_weight(r)))


def only_widens(stage: Stored) -> bool:
    """Whether the stage copies an array of narrow floats as float32."""
    match stage.body:
        case Cast(Read() as read, DType.F32):
            return is_narrow_float(read)
    return False


@dataclass(frozen=True)
class Widen(Algorithm):
    """Copies `source` as float32. Each register tile would otherwise convert all that it reads."""

    source: str

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        source = next((each for each in narrow_operands(stage) if each.name == self.source), None)
        if source is None:
            raise ScheduleError(
                f"no reduction in '{stage.name}' reads a varying fp16, bf16 or fp8 array '{self.source}'."
            )
        copy = enlarged(stage, name("widened"), source, source.shape, DType.F32)

        def redirect(expr: Expr) -> Expr:
            match expr:
                case Cast(Read(array, indices), DType.F32) if array is source:
                    return Read(copy.array, indices)
            return expr

        body = rewrite(stage.body, redirect)
        if body is stage.body:
            raise ScheduleError(f"'{stage.name}' does no arithmetic on '{self.source}'.")
        return [copy, replace(stage, body=body)]
