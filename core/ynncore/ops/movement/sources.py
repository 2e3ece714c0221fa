"""Operators without inputs."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Operand
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType


@dataclass(frozen=True)
class Iota(Primitive):
    """y[i0, i1, ...] = start + Σ i·step. Without steps, the elements count up in row-major order."""

    shape: tuple[Dim, ...]
    dtype: DType = DType.I64
    start: Operand = 0
    steps: tuple[Operand, ...] | None = None

    def define(self, *inputs: Array) -> Stage:
        rank = len(self.shape)
        steps = self.steps or [build.product(self.shape[axis + 1 :]) for axis in range(rank)]
        if len(steps) != rank:
            raise ShapeError(f"steps {self.steps} must have one entry for each of the {rank} axes.")
        wide = self.dtype.arithmetic if self.dtype.is_float else DType.I64

        def element(*indices: Expr) -> Expr:
            total = build.cast(self.start, wide)
            for index, step in zip(indices, steps, strict=True):
                total = total + build.cast(index, wide) * build.cast(step, wide)
            return total

        return compute("iota", self.shape, element, self.dtype)


@dataclass(frozen=True)
class Sizes(Primitive):
    """Sizes, symbolic ones too, as a vector; with `scalar`, a single size without an axis."""

    sizes: tuple[Dim, ...]
    dtype: DType = DType.I64
    scalar: bool = False

    def define(self, *inputs: Array) -> Stage:
        def element(index: Dim = 0) -> Expr:
            chosen = build.const(self.sizes[-1] if self.sizes else 0)
            for position, size in enumerate(self.sizes[:-1]):
                chosen = build.select(build.equal(index, position), size, chosen)
            return chosen

        return compute("sizes", () if self.scalar else (len(self.sizes),), element, self.dtype)


def size_as(size: Dim, dtype: DType) -> Value:
    """A size as a scalar tensor: a constant, where it is known."""
    known = build.dim(size)
    return scalar(known, dtype) if isinstance(known, int) else Sizes((known,), dtype, scalar=True)()
