"""A kernel: one root stage and the stages computed inside its loops, as loop IR."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from ynncore.ir import build
from ynncore.ir.expr import Dim, Read
from ynncore.ir.loops import Block, Buffer, For, Produce
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array
from ynncore.stages.stored import Stored


@dataclass(frozen=True, eq=False)
class Kernel:
    """`stages` starts with the root. `arguments` maps each buffer from outside to what it holds.

    The root's own buffer comes first. `overwrites` lists the arguments that may share its memory. The
    base of a write must.
    `elements` gives the element of an array that each access to a buffer stands for. If it
    `streams`, a large result bypasses the cache.
    """

    stages: tuple[Stored, ...]
    body: Block
    arguments: dict[Buffer, Array]
    overwrites: tuple[Array, ...]
    elements: dict[Read, Read]
    streams: bool = False

    @property
    def call(self) -> PythonCall | None:
        """The function to run in place of the body. It reads the root's `operands` and fills `stages`."""
        root = self.stages[0].array
        return root.call if isinstance(root, Opaque) else None

    @property
    def name(self) -> str:
        return self.stages[0].name

    @cached_property
    def parallel_loops(self) -> tuple[For, ...]:
        """The outermost loops, whose iterations are the tiles that threads share out."""
        loops, block = [], self.body
        while len(block) == 1 and isinstance(inner := block[0], For | Produce):
            if isinstance(inner, For):
                if inner.kind != "parallel":
                    break
                loops.append(inner)
            block = inner.body
        return tuple(loops)

    @property
    def tiles(self) -> Dim:
        return build.product(loop.variable.size for loop in self.parallel_loops)
