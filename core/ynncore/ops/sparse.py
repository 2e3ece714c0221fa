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
from ynncore.ops.elementwise import Math
from ynncore.ops.layout import Reshape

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
    """y[n, position, c] = Σ values[start[c] + j]·x[n, position, columns[start[c] + j]] for j < count[c]

    With channels first, the last two axes of x and y swap.
    """

    channels_first: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, values, columns, start, count = inputs
        step = -1 if self.channels_first else 1
        positions, channels = x.shape[1:][::step]

        def element(n: Expr, *inner: Expr) -> Expr:
            position, c = inner[::step]
            j = build.axis("j", build.checked(count[c], channels + 1, _MALFORMED))
            entry = build.checked(build.cast(start[c], j.dtype) + j, values.shape[0], _MALFORMED)
            column = build.checked(columns[entry], channels, _MALFORMED)
            return build.reduce(Op.ADD, [j], values[entry] * x[(n, *(position, column)[::step])])

        shape = (x.shape[0], *(positions, count.shape[0])[::step])
        return compute("sparse_dot", shape, element, axis_names=("n", *("position", "c")[::step]))


@dataclass(frozen=True)
class SparseConv(Composite):
    """A 1×1 convolution in fp32. Inputs are x, the four parts of `compress_rows` and optionally a bias.

    A weight of zero is absent, so 0 × NaN adds nothing.
    """

    channels_first: bool = False

    def decompose(self, *inputs: Value) -> Value:
        x, rows, bias = inputs[0], inputs[1:5], inputs[5:]
        batch, outputs = x.shape[0], rows[-1].shape[0]
        if self.channels_first:
            flat = (batch, x.shape[1], build.product(x.shape[2:]))
            shape = (batch, outputs, *x.shape[2:])
        else:
            flat = (batch, build.product(x.shape[1:-1]), x.shape[-1])
            shape = (*x.shape[:-1], outputs)
        y = SparseDot(self.channels_first)(Reshape(flat)(x), *rows)
        for addend in bias:
            y = Math(Op.ADD)(y, Reshape((outputs, 1))(addend) if self.channels_first else addend)
        return Reshape(shape)(y)
