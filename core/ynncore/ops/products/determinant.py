"""Determinants, by Gaussian elimination with partial pivoting."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.graph.limits import MAX_DETERMINANT_ROWS
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import show_shape
from ynncore.ops.common.operands import require_floats
from ynncore.ops.products.contraction import extreme_reducer


@dataclass(frozen=True)
class Det(Primitive):
    """The determinant of each square matrix in the last two axes"""

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        require_floats(x.dtype, "the input")
        size = x.shape[-1] if x.rank >= 2 and x.shape[-1] == x.shape[-2] else None
        if not isinstance(size, int) or size > MAX_DETERMINANT_ROWS:
            raise ShapeError(
                f"{show_shape(x.shape)} must end in square matrices of a fixed size, "
                f"with at most {MAX_DETERMINANT_ROWS} rows."
            )
        matrix = x
        for _ in range(size):
            matrix = _eliminate_first_column(matrix, size)
        row = build.axis("k", size)

        def product_of_pivots(*batch: Expr) -> Expr:
            # In float64, so that only a result beyond the type's range overflows.
            return build.reduce(Op.MUL, [row], build.cast(matrix[(*batch, row, row)], DType.F64))

        return compute("det", x.shape[:-2], product_of_pivots, x.dtype)


def _eliminate_first_column(matrix: Array, size: int) -> Stage:
    """A matrix with the same determinant: the pivot's Schur complement, and then the pivot on the diagonal.

    Every step has the same shape and formula, so one kernel serves them all. After `size` steps, only the
    diagonal is left.
    """
    candidate = build.axis("k", size)

    def largest_row(*batch: Expr) -> Expr:
        magnitude = abs(matrix[(*batch, candidate, 0)])
        reducer = extreme_reducer(Op.MAX, magnitude.dtype, False)
        return build.reduce_tuple(reducer, [candidate], [magnitude, build.cast(candidate, DType.I64)])[1]

    pivot_rows = compute("pivot_row", matrix.shape[:-2], largest_row, DType.I32)

    def element(*at: Expr) -> Expr:
        *batch, row, column = at
        last = size - 1
        top = build.clamp(build.cast(pivot_rows[batch], INDEX), 0, last)
        pivot = matrix[(*batch, top, 0)]
        # The pivot's row and the first trade places, which turns the sign.
        own = build.select(build.equal(row + 1, top), 0, build.minimum(row + 1, last))
        factor = build.select(build.equal(pivot, 0), 0, matrix[(*batch, own, 0)] / pivot)
        complement = matrix[(*batch, own, column + 1)] - factor * matrix[(*batch, top, column + 1)]
        corner = build.select((row + column) < 2 * last, 0, build.select(top > 0, -pivot, pivot))
        return build.guard((row < last) & (column < last), complement, corner)

    return compute("eliminated", matrix.shape, element)
