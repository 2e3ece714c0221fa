"""Matrix products."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.contraction import Dot


@dataclass(frozen=True)
class Matmul(Composite):
    """y[..., m, n] = Σ a[..., m, k]·b[..., k, n] + bias, as `numpy.matmul`. Narrow integers give int32."""

    transpose_a: bool = False
    transpose_b: bool = False

    def decompose(self, *inputs: Value) -> Value:
        a, b, *bias = inputs
        y = self.accumulate(a, b)
        for addend in bias:
            y = Math(Op.ADD)(y, addend if addend.dtype is y.dtype else Convert(y.dtype)(addend))
        return Convert(a.dtype)(y) if a.dtype.is_float and y.dtype is not a.dtype else y

    def accumulate(self, a: Value, b: Value) -> Value:
        """The sums of products in the accumulator type."""
        if a.rank == 0 or b.rank == 0:
            raise ShapeError(f"{a} and {b} must each have at least one axis. Use * for a scalar.")
        batch = tuple(f"b{axis}" for axis in range(max(a.rank, b.rank) - 2))

        def names(x: Value, own: tuple[str, str], transposed: bool) -> tuple[str, ...]:
            matrix = own[::-1] if transposed else own
            return (*batch, *matrix)[-x.rank :] if x.rank > 1 else ("k",)

        left, right = names(a, ("m", "k"), self.transpose_a), names(b, ("k", "n"), self.transpose_b)
        given, wanted = a.shape[left.index("k")], b.shape[right.index("k")]
        require(build.equal(given, wanted), self.mismatch(a, b, f"{given} features", str(wanted)))
        return Dot(left, right, (*batch, *(name for name in "mn" if name in left + right)))(a, b)

    def mismatch(self, a: Value, b: Value, given: str, wanted: str) -> str:
        return f"{a} has {given} per row, but {b} expects {wanted}."


@dataclass(frozen=True)
class Dense(Matmul):
    """y[..., o] = Σ x[..., i]·weights[o, i] + bias[o]"""

    transpose_b: bool = True

    def mismatch(self, a: Value, b: Value, given: str, wanted: str) -> str:
        return f"input {a} has {given}, but weights {b} expect {wanted}. Weights are laid out [out, in]."
