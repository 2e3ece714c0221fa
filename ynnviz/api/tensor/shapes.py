"""Methods that rearrange elements."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axes, normalize_axis, require_broadcasts_to
from ynncore.ops.movement import shaping
from ynncore.ops.movement.indexing import BorderPad, Copy, Tile
from ynncore.ops.movement.layout import Broadcast, Pad, Reshape, Stencil, Transpose
from ynncore.ops.movement.sources import Sizes
from ynnviz.api.common import arguments
from ynnviz.api.common.arguments import (
    Axes,
    Size,
    choice,
    flag,
    integer,
    integers,
    number,
    per_axis,
    reported,
)
from ynnviz.api.tensor.operands import (
    Operand,
    TensorBase,
    apply,
    real_type,
)

MAX_PIECES = 4096


class Shapes(TensorBase):
    __slots__ = ()

    def _own_sizes(self, given: object) -> tuple[Dim, ...]:
        """Sizes to regroup this tensor's elements by: -1 is allowed, and a name must be one of its own."""
        own = {symbol.name for size in self.shape if isinstance(size, Expr) for symbol in size.free}
        for size in arguments.listed(given):
            if isinstance(size, str) and size not in own:
                raise ShapeError(f"{self.value} has no symbolic size named '{size}'.")
        return arguments.sizes(given, least=-1)

    @reported
    def reshape(self, *shape: Size | Sequence[Size], name: str | None = None) -> Self:
        """The same elements under a new shape. One -1 is inferred, and 0 is a real size.

        >>> yv.input("x", ("N", 4, 6)).reshape("N", -1, 2).shape
        (N, 12, 2)
        """
        return self._rearrange(Reshape(self._own_sizes(shape[0] if len(shape) == 1 else shape)), name=name)

    @reported
    def flatten(self, start_axis: int = 0, *, name: str | None = None) -> Self:
        """The axes from `start_axis` on as one. `flatten(1)` keeps the batch.

        >>> yv.input("x", ("N", 4, 6)).flatten(1).shape
        (N, 24)
        """
        first = normalize_axis(integer(start_axis, "start_axis"), max(self.ndim, 1))
        return self._rearrange(Reshape((*self.shape[:first], build.product(self.shape[first:]))), name=name)

    @reported
    def copy(self, *, name: str | None = None) -> Self:
        """The same elements, as a node of their own.

        >>> yv.constant([-1.0, 0.0, 2.0]).copy().numpy()
        array([-1.,  0.,  2.], dtype=float32)
        """
        return self._rearrange(Copy(), name=name)

    @reported
    def expand_dims(self, axis: int | Sequence[int], *, name: str | None = None) -> Self:
        """x with axes of size 1 at these positions of the result.

        >>> yv.input("x", (4, 6)).expand_dims((0, -1)).shape
        (1, 4, 6, 1)
        """
        return self._rearrange(shaping.ExpandDims(integers(axis, "axis")), name=name)

    @reported
    def squeeze(self, axis: Axes = None, *, name: str | None = None) -> Self:
        """x without these axes of size 1; by default, without all that are known to be.

        >>> yv.input("x", (1, 6, 1)).squeeze().shape
        (6,)
        """
        axes = [a for a, size in enumerate(self.shape) if size == 1] if axis is None else axis
        return self._rearrange(shaping.Squeeze(integers(axes, "axis")), name=name)

    @reported
    def fuse_dims(self, axis: int, count: int = 2, *, name: str | None = None) -> Self:
        """x with `count` axes, from `axis` on, merged into one.

        >>> yv.input("x", (2, "H", 6, 3)).fuse_dims(1, 2).shape
        (2, 6*H, 3)
        """
        return self._rearrange(shaping.FuseDims(integer(axis, "axis"), integer(count, "count", 1)), name=name)

    @reported
    def split_dim(self, axis: int, sizes: Sequence[Size], *, name: str | None = None) -> Self:
        """x with one axis split into several. One -1 among `sizes` is inferred.

        >>> yv.input("x", (2, 12)).split_dim(1, (3, -1)).shape
        (2, 3, 4)
        """
        return self._rearrange(shaping.SplitDim(integer(axis, "axis"), self._own_sizes(sizes)), name=name)

    @reported
    def transpose(self, *axes: Axes, name: str | None = None) -> Self:
        """x with axis `axes[i]` in position i; by default, with its axes reversed.

        >>> yv.input("x", (2, 3, 4)).transpose(2, 0, 1).shape
        (4, 2, 3)
        """
        given = axes[0] if len(axes) == 1 else axes or None
        order = range(self.ndim)[::-1] if given is None else given
        return self._rearrange(Transpose(normalize_axes(integers(order, "an axis"), self.ndim)), name=name)

    @property
    def T(self) -> Self:
        """x with its axes reversed.

        >>> yv.input("x", (2, 3, 4)).T.shape
        (4, 3, 2)
        """
        return self.transpose()

    @property
    def mT(self) -> Self:
        """x with its last two axes swapped.

        >>> yv.input("x", (2, 3, 4)).mT.shape
        (2, 4, 3)
        """
        return self.swapaxes(-1, -2)

    @reported
    def swapaxes(self, axis1: int, axis2: int, *, name: str | None = None) -> Self:
        """x with two axes exchanged.

        >>> yv.input("x", (2, 3, 4)).swapaxes(0, 1).shape
        (3, 2, 4)
        """
        a, b = (normalize_axis(integer(axis, "an axis"), self.ndim) for axis in (axis1, axis2))
        return self.transpose([{a: b, b: a}.get(axis, axis) for axis in range(self.ndim)], name=name)

    @reported
    def broadcast_to(self, shape: Size | Sequence[Size], *, name: str | None = None) -> Self:
        """x repeated along new leading axes and along axes of size 1.

        >>> yv.input("x", (3, 1)).broadcast_to((2, 3, 4)).shape
        (2, 3, 4)
        """
        target = arguments.sizes(shape)
        require_broadcasts_to(self.shape, target, "the tensor")
        return self._rearrange(Broadcast(target), name=name)

    @reported
    def tile(self, repeats: Size | Sequence[Size], *, name: str | None = None) -> Self:
        """x repeated whole along each axis, as `numpy.tile`.

        >>> yv.constant([1, 2]).tile(2).numpy()
        array([1, 2, 1, 2])
        """
        counts = arguments.sizes(repeats, "repeats")
        x = self.expand_dims(range(len(counts) - self.ndim)) if len(counts) > self.ndim else self
        return x._rearrange(Tile((1,) * (x.ndim - len(counts)) + counts), name=name)

    @reported
    def pad(
        self, pad_width: Any, mode: str = "constant", constant_values: Operand = 0, *, name: str | None = None
    ) -> Self:
        """x with cells added, as `numpy.pad`: one amount, one (before, after) pair, or a pair per axis.

        The modes are "constant", "edge", "reflect", "symmetric" and "wrap". Negative amounts crop.

        >>> yv.constant([1, 2, 3]).pad((2, 1), "reflect").numpy()
        array([3, 2, 1, 2, 3, 2])
        """
        rows = arguments.listed(pad_width)
        if not any(map(arguments.is_list, rows)):
            rows = (rows,)
        amounts = arguments.pairs(
            rows * self.ndim if len(rows) == 1 else rows, "pad_width", self.ndim, -arguments.MAX_ELEMENTS
        )
        chosen: Any = choice(mode, "mode", ("constant", "edge", "reflect", "symmetric", "wrap"))
        if chosen != "constant":
            return self._rearrange(BorderPad(amounts, chosen), name=name)
        if not isinstance(constant_values, TensorBase):
            return self._rearrange(
                Pad(amounts, number(constant_values, "constant_values", nan=True)), name=name
            )
        fill = constant_values.value
        if fill.rank or real_type(fill) is not real_type(self.value):
            raise DTypeError(f"constant_values must be a scalar of {real_type(self.value)}, not {fill}.")
        return self._apply(Pad(amounts), fill, name=name)

    @reported
    def split(self, sections: int | Sequence[int], axis: int = 0, *, name: str | None = None) -> list[Self]:
        """x cut into that many equal pieces, or at the listed positions, as `numpy.split`.

        >>> [piece.shape for piece in yv.input("x", (2, 6)).split(3, axis=1)]
        [(2, 2), (2, 2), (2, 2)]
        """
        along = normalize_axis(integer(axis, "axis"), self.ndim)
        whole = self.shape[along]
        pieces: int | tuple[Dim, ...]
        if arguments.is_list(sections):
            cuts = (
                build.clamp(cut + whole * (cut < 0), 0, whole) for cut in integers(sections, "a position")
            )
            pieces = tuple(build.dim(stop - start) for start, stop in pairwise((0, *cuts, whole)))
            if any(isinstance(piece, int) and piece < 0 for piece in pieces):
                raise ArgumentError(f"positions {sections} must be in increasing order.")
        else:
            pieces = integer(sections, "sections", 1)
            if pieces > MAX_PIECES:
                raise ArgumentError(
                    f"{pieces} pieces are more than the limit of {MAX_PIECES}. Use split_dim."
                )
        return list(map(type(self), apply(shaping.Split(along, pieces), (self.value,), name, in_range=True)))

    @reported
    def depth_to_space(self, block: int, *, depth_major: bool = False, name: str | None = None) -> Self:
        """Each pixel's channels spread over block × block pixels.

        Channels are ordered (row, column, depth), or with `depth_major` (depth, row, column) as in PyTorch.

        >>> yv.input("x", (1, 3, 3, 8)).depth_to_space(2).shape
        (1, 6, 6, 2)
        """
        operator = shaping.DepthToSpace(integer(block, "block", 1), False, flag(depth_major, "depth_major"))
        return self._rearrange(operator, name=name)

    @reported
    def space_to_depth(self, block: int, *, depth_major: bool = False, name: str | None = None) -> Self:
        """Each block × block pixels gathered into the channels of one.

        Channels are ordered (row, column, depth), or with `depth_major` (depth, row, column) as in PyTorch.

        >>> yv.input("x", (1, 6, 6, 2)).space_to_depth(2).shape
        (1, 3, 3, 8)
        """
        operator = shaping.SpaceToDepth(integer(block, "block", 1), False, flag(depth_major, "depth_major"))
        return self._rearrange(operator, name=name)

    @reported
    def stencil(
        self,
        window: int | Sequence[int],
        axis: int | Sequence[int],
        *,
        stride: int | Sequence[int] = 1,
        dilation: int | Sequence[int] = 1,
        name: str | None = None,
    ) -> Self:
        """Sliding windows along the given axes. The cells of each window go on new last axes.

        >>> yv.constant([1, 2, 3, 4]).stencil(3, 0).numpy()
        array([[1, 2, 3],
               [2, 3, 4]])
        """
        axes = integers(axis, "axis")
        steps = {"window": window, "stride": stride, "dilation": dilation}
        cells, strides, dilations = (per_axis(given, role, len(axes)) for role, given in steps.items())
        return self._rearrange(Stencil(axes, cells, strides, dilations), name=name)

    @reported
    def shape_tensor(self, dtype: DTypeLike | DType = np.int64, *, name: str | None = None) -> Self:
        """The shape as a tensor, whose symbolic sizes are filled in at run time.

        >>> yv.constant([[1, 2, 3]]).shape_tensor().numpy()
        array([1, 3])
        """
        return type(self)(apply(Sizes(self.shape, DType.of(dtype)), (), name)[0])
