"""Operators that turn numbers in tensors into sizes, and that cope with what sizes turn out to be."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

from ynncore.errors import RunError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Symbol, Var
from ynncore.ir.opaque import Opaque, PythonCall
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.traverse import substitute
from ynncore.ir.types import INDEX, Data, DType
from ynncore.ops.common.axes import show_shape
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Movement

FARTHEST = 1 << 48
"""An integer from data is clamped to this magnitude. That is beyond any extent, yet safe to compute with."""


@dataclass(frozen=True)
class Element:
    """In a formula, `variable` stands for the element at `place` of input number `operand`."""

    variable: Var
    operand: int
    place: tuple[int, ...]

    def read(self, array: Array) -> Expr:
        number = array[self.place]
        if self.variable.dtype is not INDEX:
            return build.cast(number, self.variable.dtype)
        return build.cast(build.clamp(build.cast(number, DType.I64), -FARTHEST, FARTHEST), INDEX)


@dataclass(frozen=True)
class ReadSizes(Primitive):
    """y[n] = formulas[n] of the inputs' elements, which becomes the value of symbols[n]"""

    symbols: tuple[Symbol, ...]
    formulas: tuple[Expr, ...] = field(repr=False)
    elements: tuple[Element, ...] = field(repr=False)

    ignores_more_inputs: ClassVar[bool] = True

    @property
    def attributes(self) -> dict[str, Any]:
        return {"gives": ", ".join(map(str, self.symbols))}

    def define(self, *inputs: Array) -> tuple[Opaque, ...]:
        reads = {element.variable: element.read(inputs[element.operand]) for element in self.elements}
        *others, last = (build.cast(substitute(formula, reads), DType.I64) for formula in self.formulas)

        def size(index: Expr) -> Expr:
            chosen = last
            for position, other in enumerate(others):
                chosen = build.select(build.equal(index, position), other, chosen)
            return chosen

        sizes = compute("sizes", (len(self.symbols),), size)
        return PythonCall(self.label, _as_sizes, (sizes,), ((DType.I64, sizes.shape),), self.symbols).results


def _as_sizes(numbers: Data) -> tuple[Data, list[int]]:
    sizes: list[int] = numbers.tolist()
    if min(sizes) < 0:
        raise RunError(f"the data asks for the sizes {sizes}, but a size cannot be negative.")
    return numbers, sizes


@dataclass(frozen=True)
class Stretch(Movement):
    """x as `shape`, repeated along each axis whose size turns out to be 1"""

    shape: tuple[Dim, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        pairs = list(zip(x.shape, self.shape, strict=True))
        for size, wanted in pairs:
            message = f"{show_shape(x.shape)} does not broadcast to {show_shape(self.shape)}."
            require(build.equal(size, 1) | build.equal(size, wanted), message)
        steps = [1 if size == wanted else build.select(build.equal(size, 1), 0, 1) for size, wanted in pairs]
        return compute(
            "stretch", self.shape, lambda *at: x.stored(i * s for i, s in zip(at, steps, strict=True))
        )


@dataclass(frozen=True)
class Assuming(Copy):
    """y = x, at sizes where `condition` holds. At others the run is refused with `message`."""

    condition: Expr
    message: str = field(repr=False)

    def define(self, *inputs: Array) -> Stage:
        require(self.condition, self.message)
        return super().define(*inputs)
