"""Writing and interpolating at positions that a tensor gives."""

from __future__ import annotations

from typing import Self, get_args

from ynncore.errors import ShapeError
from ynncore.graph.node import Value
from ynncore.ir.expr import Dim
from ynncore.ops.common.axes import normalize_axis, require_broadcasts_to
from ynncore.ops.movement.layout import Broadcast, Reshape
from ynncore.ops.movement.scatter import Combination, ScatterElements
from ynncore.ops.spatial.sampling import GridSample, Interpolation, Outside
from ynnviz.api.common.arguments import choice, flag, integer, reported
from ynnviz.api.tensor.indexing import as_indices
from ynnviz.api.tensor.operands import Operand, TensorBase, apply, as_floats, as_value, real_type


def _stretched(x: Value, shape: tuple[Dim, ...]) -> Value:
    return x if x.shape == shape else apply(Broadcast(shape), (x,), None, in_range=True)[0]


class Positions(TensorBase):
    __slots__ = ()

    @reported
    def scatter(
        self,
        indices: Operand,
        updates: Operand,
        axis: int = 0,
        *,
        reduction: Combination = "none",
        name: str | None = None,
    ) -> Self:
        """A copy of x with `updates` written at the cells of `axis` that `indices` name.

        One index or a vector of them names whole slices, as in `gather`. Indices with as many axes as x name
        single elements, as in PyTorch's `scatter`. The updates broadcast. Of two for one cell the later
        stays, unless a `reduction` combines them with the cell: "add", "mul", "max", "min" or "mean".

        >>> yv.constant([[1, 2], [3, 4], [5, 6]]).scatter([2, 0], [0, -1]).numpy().tolist()
        [[0, -1], [3, 4], [0, -1]]
        >>> yv.constant([0, 0, 0]).scatter([2, 0, 2], 1, reduction="add").numpy()
        array([1, 0, 2])
        """
        along = normalize_axis(integer(axis, "axis"), self.ndim)
        chosen = as_indices(indices, self.value, along)
        new = as_value(updates, "updates", real_type(self.value), "updates")
        before, after = self.shape[:along], self.shape[along + 1 :]
        if chosen.rank not in (0, 1, self.ndim):
            raise ShapeError(
                f"indices {chosen} must have 0, 1 or {self.ndim} axes, to write into {self.value}."
            )
        if chosen.rank == self.ndim:
            require_broadcasts_to(new.shape, chosen.shape, "updates")
        else:
            require_broadcasts_to(new.shape, (*before, *chosen.shape, *after), "updates")
            count = chosen.shape[0] if chosen.rank else 1
            if chosen.rank == 0 and new.rank > len(after):
                place = new.rank - len(after)
                (new,) = apply(
                    Reshape((*new.shape[:place], 1, *new.shape[place:])), (new,), None, in_range=True
                )
            (column,) = apply(Reshape((count, *(1,) * len(after))), (chosen,), None)
            chosen = _stretched(column, (*before, count, *after))
        operator = ScatterElements(along, choice(reduction, "reduction", get_args(Combination)))
        return self._apply(operator, chosen, _stretched(new, chosen.shape), name=name)

    @reported
    def grid_sample(
        self,
        grid: Operand,
        mode: Interpolation = "linear",
        *,
        padding: Outside = "zeros",
        align_corners: bool = False,
        name: str | None = None,
    ) -> Self:
        """Pictures interpolated at the points of `grid`, [batch, height, width, 2], as in PyTorch.

        A point is (across, down). −1 and 1 are the picture's edges, or with `align_corners` the centres of
        its outermost cells. `mode` is "linear", "nearest" or "cubic", and `padding` is "zeros", "border" or
        "reflection". Other numbers of spatial axes work too.

        >>> picture = yv.constant([[0.0, 1.0], [2.0, 3.0]]).reshape(1, 2, 2, 1)
        >>> picture.grid_sample([[[[0, 0], [0.5, -0.5]]]]).numpy().ravel()
        array([1.5, 1. ], dtype=float32)
        """
        x = as_floats(self.value)
        operator = GridSample(
            choice(mode, "mode", get_args(Interpolation)),
            choice(padding, "padding", get_args(Outside)),
            flag(align_corners, "align_corners"),
            channels_first=False,
        )
        points = as_value(grid, "grid", real_type(x).arithmetic, "grid")
        return type(self)(apply(operator, (x, points), name)[0])
