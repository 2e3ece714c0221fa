"""Pools over boxes that are data, as two-stage detectors have them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, NamedTuple

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.graph.limits import MAX_BIN_SAMPLES
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op, Read, Var
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import show_shape
from ynncore.ops.common.operands import require_integers, require_shape
from ynncore.ops.spatial.sampling import require_pictures


def _check(x: Array, boxes: Array, columns: int, size: Sequence[int]) -> None:
    if not x.dtype.is_float or boxes.dtype is not x.dtype:
        raise DTypeError(
            f"the input and the boxes must hold the same floats, not {x.dtype} and {boxes.dtype}."
        )
    require(x.rank == 4, f"input {show_shape(x.shape)} must be [batch, channels, height, width].")
    require_pictures(x)
    message = f"boxes {show_shape(boxes.shape)} must be [count, {columns}]."
    require(boxes.rank == 2 and build.equal(boxes.shape[1], columns), message)
    require(build.equal(boxes.shape[0], 0) | (x.shape[0] > 0), "there are boxes, but no pictures.")
    require(len(size) == 2 and min(size) >= 1, f"the output needs a height and a width, not {size}.")


def _picture(number: Expr, x: Array) -> Expr:
    return build.checked(number, x.shape[0], f"a box names a picture beyond the batch of {x.shape[0]}.")


def _as_index(number: Expr) -> Expr:
    return build.cast(build.cast(number, DType.I32), INDEX)


class _Sample(NamedTuple):
    """One point of a bin along one axis: the two cells round it, with their weights."""

    axis: Var
    neighbours: tuple[tuple[Expr, Expr], ...]
    is_inside: Expr


@dataclass(frozen=True)
class RoiAlign(Primitive):
    """y[r, c, i, j] = the mean of x[pictures[r], c], interpolated at points in bin (i, j) of boxes[r]

    A box is (left, top, right, bottom), and `scale` turns it into cells. Each bin has `samples` points
    along each axis or, with 0, one for each cell that it spans. If `aligned`, a cell's centre is at ½.
    The mode "max" takes the largest of the points' weighted cells, as ONNX defines it.
    """

    size: tuple[int, int]
    scale: float = 1.0
    samples: int = 0
    mode: Literal["avg", "max"] = "avg"
    aligned: bool = True

    def define(self, *inputs: Array) -> Stage:
        x, boxes, pictures = inputs
        _check(x, boxes, 4, self.size)
        require_integers(pictures.dtype, "the pictures' numbers")
        (count,) = require_shape(pictures.shape, boxes.shape[:1], "the pictures' numbers")
        require(0 <= self.samples <= MAX_BIN_SAMPLES, f"a bin takes 0 to {MAX_BIN_SAMPLES} points a side.")

        def element(box: Expr, channel: Expr, *at: Expr) -> Expr:
            down, across = (self._sample(axis, boxes, box, at[axis], x.shape[2 + axis]) for axis in (0, 1))
            picture = _picture(pictures[box], x)
            terms = [
                build.cast(Read(x, (picture, channel, row, column)), x.dtype.arithmetic) * (first * second)
                for row, first in down.neighbours
                for column, second in across.neighbours
            ]
            op = Op.MAX if self.mode == "max" else Op.ADD
            point = reduce(lambda a, b: build.apply(op, a, b), terms)
            total = build.reduce(
                op, [down.axis, across.axis], build.select(down.is_inside & across.is_inside, point, 0)
            )
            points = build.const(down.axis.size * across.axis.size)
            pooled = total if self.mode == "max" else total / build.cast(points, total.dtype)
            return build.select(points > 0, pooled, 0)

        return compute("roi_align", (count, x.shape[1], *self.size), element, x.dtype, "rcyx")

    def _sample(self, axis: int, boxes: Array, box: Expr, bin_number: Expr, size: Dim) -> _Sample:
        shift = 0.5 if self.aligned else 0.0
        start, stop = (boxes[box, corner + 1 - axis] * self.scale - shift for corner in (0, 2))
        width = (stop - start if self.aligned else build.maximum(stop - start, 1)) / self.size[axis]
        count = build.const(self.samples)
        if not self.samples:
            spanned = build.maximum(_as_index(build.apply(Op.CEIL, width)), 0)
            message = f"a bin of a box spans more than {MAX_BIN_SAMPLES} cells."
            count = build.checked(spanned, MAX_BIN_SAMPLES + 1, message)
        point, dtype = build.axis(("ky", "kx")[axis], count), width.dtype
        within = (build.cast(point, dtype) + 0.5) * width / build.cast(count, dtype)
        position = start + build.cast(bin_number, dtype) * width + within
        is_inside = (position >= -1) & (position <= build.cast(size, dtype))
        position = build.clamp(position, 0, build.cast(size - 1, dtype))
        low, fraction = (
            build.clamp(_as_index(position), 0, size - 1),
            position - build.apply(Op.FLOOR, position),
        )
        return _Sample(point, ((low, 1 - fraction), (build.minimum(low + 1, size - 1), fraction)), is_inside)


@dataclass(frozen=True)
class MaxRoiPool(Primitive):
    """y[r, c, i, j] = max x[picture, c] over the cells in bin (i, j) of boxes[r], or 0 if there are none

    A box is (picture, left, top, right, bottom). `scale` turns it into cells, to which it is rounded.
    """

    size: tuple[int, int]
    scale: float = 1.0

    def define(self, *inputs: Array) -> Stage:
        x, boxes = inputs
        _check(x, boxes, 5, self.size)

        def element(box: Expr, channel: Expr, *at: Expr) -> Expr:
            (top, rows), (left, columns) = (
                self._cells(axis, boxes, box, at[axis], x.shape[2 + axis]) for axis in (0, 1)
            )
            picture = _picture(_as_index(boxes[box, 0]), x)
            row, column = (
                build.minimum(top + rows, x.shape[2] - 1),
                build.minimum(left + columns, x.shape[3] - 1),
            )
            cell = build.cast(Read(x, (picture, channel, row, column)), x.dtype.arithmetic)
            is_filled = build.const(rows.size * columns.size) > 0
            return build.select(is_filled, build.reduce(Op.MAX, [rows, columns], cell), 0)

        return compute("max_roi_pool", (boxes.shape[0], x.shape[1], *self.size), element, x.dtype, "rcyx")

    def _cells(self, axis: int, boxes: Array, box: Expr, bin_number: Expr, size: Dim) -> tuple[Expr, Var]:
        """A bin's first cell, and an axis over its cells."""

        def rounded(corner: int) -> Expr:
            position = boxes[box, corner + 2 - axis] * self.scale
            return build.apply(Op.TRUNC, position + build.apply(Op.COPYSIGN, 0.5, position))

        start = rounded(0)
        width = build.maximum(rounded(2) - start + 1, 1) / self.size[axis]
        first, stop = (
            build.clamp(_as_index(start + build.apply(op, build.cast(number, width.dtype) * width)), 0, size)
            for op, number in ((Op.FLOOR, bin_number), (Op.CEIL, bin_number + 1))
        )
        return first, build.axis(("ky", "kx")[axis], build.clamp(stop - first, 0, size))
