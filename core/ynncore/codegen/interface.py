"""How a kernel is called, and the key under which equal kernels are shared.

A kernel is `void kernel(i64 *arguments, i64 first_tile, i64 stop_tile, i64 *context)`. Its arguments are
the addresses of its buffers, its parameters and its scalars. The context belongs to the calling thread.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ynncore.codegen.scalars import without_scalars
from ynncore.ir import build
from ynncore.ir.expr import Checked, Const, Dim, Expr, Read, Sum, Var
from ynncore.ir.loops import (
    Accumulate,
    Allocate,
    Block,
    Buffer,
    For,
    If,
    Produce,
    expressions_of,
    flat_index,
    statements_in,
)
from ynncore.ir.numbering import Numbering, digest
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.types import INDEX
from ynncore.lower.kernel import Kernel
from ynncore.stages.proving import PROVEN

SCRATCH, STATUS, CLOCK, STAGE_TIMES, LAST_STAMP = range(5)
"""Slots of the context. `STAGE_TIMES` is 0 unless the run is being profiled."""
CONTEXT_SLOTS = 16
ALIGNMENT = 64
"""The boundary, in bytes, on which every buffer that the runtime provides starts."""
ENTRY = "kernel"


@dataclass(frozen=True)
class Interface:
    """`parameters` are the distinct expressions over symbols, which are computed once at reshape.

    `body` is the kernel's, with the variables of `scalars` in place of numbers. Each has its number's bits.
    """

    key: str
    parameters: tuple[Expr, ...]
    scratch_offsets: dict[Buffer, Expr]
    scratch_bytes: Dim
    messages: tuple[str, ...]
    body: Block
    scalars: dict[Var, int]


def interface_of(kernel: Kernel) -> Interface:
    numbering = _Numbering(kernel)
    offsets, end = {}, build.const(0)
    lifted, scalars = without_scalars(kernel)
    for statement in statements_in(lifted):
        facts: list[Any] = [type(statement).__name__, *map(numbering.number, expressions_of(statement))]
        match statement:
            case For(_, kind, body, lanes, is_entered):
                facts += [kind, len(body), lanes, is_entered]
            case Accumulate():
                facts.append(statement.is_partial)
            case If(_, body):
                facts.append(len(body))
            case Produce(stage, body):
                facts += [stage, len(body)]
            case Allocate(Buffer(scope="scratch") as buffer):
                offsets[buffer] = end
                facts += [numbering.number(end), numbering.buffer(buffer)]
                end = end + build.ceil_div(build.maximum(buffer.size_bytes, 0), ALIGNMENT) * ALIGNMENT
        numbering.facts.append(facts)
    if kernel.streams:
        numbering.facts.append(numbering.number(build.const(next(iter(kernel.arguments)).size_bytes)))
    key = digest(numbering.facts)
    return Interface(
        key, tuple(numbering.parameters), offsets, build.dim(end), tuple(numbering.messages), lifted, scalars
    )


class _Numbering(Numbering):
    """No name matters. Buffers and messages are numbered as they appear, and sizes become parameters."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__()
        self.facts += [len(kernel.arguments), len(kernel.body)]
        self.parameters: list[Expr] = []
        self.messages: dict[str, int] = {}
        self._buffers: dict[object, int] = {buffer: i for i, buffer in enumerate(kernel.arguments)}

    def buffer(self, buffer: object) -> int:
        return self._buffers.setdefault(buffer, len(self._buffers))

    def describe(self, expr: Expr) -> object | None:
        match expr:
            case Const() | Sum():
                return None
            case Var():
                return expr.limits[0] >= 0, expr.name if expr.extent is None else None
            case Read(Buffer() as buffer):
                return self.buffer(buffer), buffer.scope, self.number(flat_index(expr))
            case Checked(index, _, message) if message == PROVEN:
                return self.number(index)
            case Checked(index, extent, message):
                place = self.messages.setdefault(message, len(self.messages))
                return self.number(index), self.number(extent), place
        if expr.dtype is INDEX and is_size(expr):
            self.parameters.append(expr)
            return expr.limits[0] >= 0
        return None
