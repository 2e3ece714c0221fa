"""Operators that compute each element from the same element of their broadcast inputs."""

from __future__ import annotations

import math
from abc import abstractmethod
from dataclasses import dataclass, field

from ynncore.errors import DTypeError
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import broadcast_shape, trailing


@dataclass(frozen=True)
class Elementwise(Primitive):
    """A formula on scalars. Narrow floats are computed in fp32 and rounded once at the end."""

    @abstractmethod
    def formula(self, *operands: Expr) -> Expr: ...

    def result_type(self, computed: DType, inputs: tuple[DType, ...]) -> DType:
        stored = {dtype for dtype in inputs if dtype is not DType.BOOL}
        if len(stored) > 1:
            raise DTypeError(f"operands have types {' and '.join(map(str, inputs))}. Convert one of them.")
        return next((dtype for dtype in stored if dtype.arithmetic is computed), computed)

    def define(self, *inputs: Array) -> Stage:
        def element(*indices: Expr) -> Expr:
            value = self.formula(*(array[trailing(array, indices)] for array in inputs))
            return build.cast(value, self.result_type(value.dtype, tuple(array.dtype for array in inputs)))

        return compute(self.label, broadcast_shape(*(array.shape for array in inputs)), element)


_LABELS = {Op.SUB: "subtract", Op.MUL: "multiply", Op.DIV: "divide", Op.FLOORDIV: "floor_divide"}
_LABELS |= {Op.MIN: "minimum", Op.MAX: "maximum", Op.NEG: "negate", Op.EQ: "equal", Op.NE: "not_equal"}
_LABELS |= {Op.LT: "less", Op.LE: "less_equal", Op.SHL: "shift_left", Op.SHR: "shift_right"}


@dataclass(frozen=True)
class Math(Elementwise):
    """One scalar primitive, such as `Math(Op.ADD)` or `Math(Op.EXP)`."""

    op: Op = field(repr=False)

    @property
    def label(self) -> str:
        return _LABELS.get(self.op, self.op.name.lower())

    def formula(self, *operands: Expr) -> Expr:
        return build.apply(self.op, *operands)


@dataclass(frozen=True)
class Clamp(Elementwise):
    """min(max(x, low), high)"""

    low: float = -math.inf
    high: float = math.inf

    @property
    def label(self) -> str:
        return {(0.0, math.inf): "relu", (0.0, 6.0): "relu6"}.get((self.low, self.high), "clamp")

    def formula(self, *operands: Expr) -> Expr:
        least, most = operands[0].dtype.limits
        return build.clamp(operands[0], min(max(self.low, least), most), max(min(self.high, most), least))


@dataclass(frozen=True)
class Convert(Elementwise):
    """x as another type. Floats truncate and saturate to integers, and integers wrap."""

    dtype: DType

    def formula(self, *operands: Expr) -> Expr:
        return operands[0]

    def result_type(self, computed: DType, inputs: tuple[DType, ...]) -> DType:
        return self.dtype


@dataclass(frozen=True)
class Where(Elementwise):
    """a where the condition holds, else b"""

    def formula(self, *operands: Expr) -> Expr:
        return build.select(operands[0], operands[1], operands[2])


@dataclass(frozen=True)
class Reinterpret(Primitive):
    """x's bits as another type of the same width. A bool is the byte 0 or 1."""

    dtype: DType

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        if x.dtype.bits != self.dtype.bits:
            raise DTypeError(f"{x.dtype} and {self.dtype} differ in width. Convert the values instead.")

        def element(*indices: Expr) -> Expr:
            value = build.cast(x.stored(indices), DType.U8 if x.dtype is DType.BOOL else x.dtype)
            bits_type = DType.U8 if self.dtype is DType.BOOL else self.dtype
            # Between integers, wrapping keeps the bits.
            return build.bitcast(value, bits_type) if value.dtype.is_float or bits_type.is_float else value

        return compute("reinterpret", x.shape, element, self.dtype)
