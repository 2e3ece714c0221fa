"""Windows added back into the picture that they were cut from."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.counts import ceil_div
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op, Var
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ops.common.axes import flat_index, show_shape
from ynncore.ops.composing.windows import Amounts


@dataclass(frozen=True)
class Col2Im(Primitive):
    """y[n, c, p·stride + k·dilation − before] += x[n, (c, k), p], for pictures of `sizes`"""

    sizes: tuple[Dim, ...]
    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Amounts

    @property
    def label(self) -> str:
        return "col2im"

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axes = range(len(self.sizes))
        given = (self.window, self.strides, self.dilations, self.padding)
        require({len(each) for each in given} == {len(axes)}, f"{given} must each fit {len(axes)} axes.")
        steps = (*self.window, *self.strides, *self.dilations)
        require(min(steps, default=0) >= 1, "windows, strides and dilations must be 1 or more.")
        room = [self.sizes[axis] + sum(self.padding[axis]) - self._span(axis) for axis in axes]
        counts = [build.dim(room[axis] // self.strides[axis] + 1) for axis in axes]
        cells, windows = build.product(self.window), build.product(counts)
        message = (
            f"{show_shape(x.shape)} must be [batch, channels·{cells}, {windows}], with a column a window."
        )
        require(x.rank == 3 and build.all_of(build.const(spare) >= 0 for spare in room), message)
        require(build.equal(x.shape[1] % cells, 0) & build.equal(x.shape[2], windows), message)

        def element(entry: Expr, channel: Expr, *at: Expr) -> Expr:
            over, cell, window, covers = zip(
                *(self._covering(a, at[a], counts[a]) for a in axes), strict=True
            )
            term = x[entry, channel * cells + flat_index(cell, self.window), flat_index(window, counts)]
            return build.reduce(Op.ADD, over, build.guard(build.all_of(covers), term, 0))

        return compute("col2im", (x.shape[0], x.shape[1] // cells, *self.sizes), element, x.dtype)

    def _span(self, axis: int) -> int:
        return (self.window[axis] - 1) * self.dilations[axis] + 1

    def _covering(self, axis: int, index: Expr, count: Dim) -> tuple[Var, Expr, Expr, Expr]:
        """A loop through the cells or the windows that may cover an index, whichever are fewer.

        It gives the loop's axis, the cell, the window, and whether they do meet at the index.
        """
        stride, dilation, place = self.strides[axis], self.dilations[axis], index + self.padding[axis][0]
        overlapping = ceil_div(self._span(axis), stride)
        step = build.axis(f"k{axis}", min(overlapping, self.window[axis]))
        cell: Expr
        if overlapping < self.window[axis]:
            window = place // stride - step
            cell = (place - window * stride) // dilation
        else:
            cell, window = step, (place - step * dilation) // stride
        meets = build.equal(window * stride + cell * dilation, place)
        return step, cell, window, meets & (window >= 0) & (window < count) & (cell < self.window[axis])
