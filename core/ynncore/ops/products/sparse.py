"""A 1×1 convolution that visits only the weights that are not zero."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ynncore.graph.node import Value, constant
from ynncore.graph.operator import Composite, Primitive
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise.elementwise import Math

_MALFORMED = "the compressed rows point outside the weights or the input's channels."


def compress_rows(matrix: Data, name: str) -> tuple[Value, Value, Value, Value]:
    """The constants (values, columns, start, count) for an [out, in] matrix.

    >>> [part.data.tolist() for part in compress_rows(np.array([[0, 5, 0], [0, 0, 0], [7, 0, 8]]), "w")]
    [[5, 7, 8], [1, 0, 2], [0, 1, 1], [1, 0, 2]]
    """
    rows, columns = np.nonzero(matrix)
    count = np.bincount(rows, minlength=len(matrix))
    return (
        constant(matrix[rows, columns], f"{name}.values"),
        constant(columns.astype(np.int32), f"{name}.columns"),
        constant((np.cumsum(count) - count).astype(np.int32), f"{name}.start"),
        constant(count.astype(np.int32), f"{name}.count"),
    )


@dataclass(frozen=True)
class SparseDot(Primitive):
    """y[n, ..., c] = Σ values[start[c] + j]·x[n, ..., columns[start[c] + j]] for j < count[c]

    With channels first, c follows n in x and y.
    """

    channels_first: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, values, columns, start, count = inputs
        place = 1 if self.channels_first else x.rank - 1
        channels = x.shape[place]

        def element(*indices: Expr) -> Expr:
            c = indices[place]
            j = build.axis("j", build.checked(count[c], channels + 1, _MALFORMED))
            entry = build.checked(build.cast(start[c], j.dtype) + j, values.shape[0], _MALFORMED)
            column = build.checked(columns[entry], channels, _MALFORMED)
            return build.reduce(
                Op.ADD, [j], values[entry] * x[(*indices[:place], column, *indices[place + 1 :])]
            )

        names = ["n", *(("y", "x") if x.rank == 4 else (f"p{axis}" for axis in range(x.rank - 2)))]
        shape = (*x.shape[:place], count.shape[0], *x.shape[place + 1 :])
        return compute("sparse_dot", shape, element, axis_names=[*names[:place], "c", *names[place:]])


@dataclass(frozen=True)
class SparseConv(Composite):
    """A 1×1 convolution in fp32. Inputs are x, the four parts of `compress_rows` and optionally a bias.

    A weight of zero is absent, so 0 × NaN adds nothing.
    """

    channels_first: bool = False

    def decompose(self, *inputs: Value) -> Value:
        y = SparseDot(self.channels_first)(*inputs[:5])
        for bias in inputs[5:]:
            y = Math(Op.ADD)(y, Reshape((-1, *(1,) * (y.rank - 2)))(bias) if self.channels_first else bias)
        return y
