"""Rearrangements made of reshapes, transposes, slices and concatenations."""

from __future__ import annotations

from dataclasses import dataclass, field

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.common.axes import normalize_axes, normalize_axis
from ynncore.ops.movement.layout import Concatenate, Reshape, Slice, Transpose


def slice_axis(x: Value, axis: int, start: Dim, size: Dim, step: int = 1) -> Value:
    """`size` cells of one axis, and all of the others."""
    axis = normalize_axis(axis, x.rank)
    if (build.dim(start), build.dim(size), step) == (0, x.shape[axis], 1):
        return x
    starts: list[Dim] = [0] * x.rank
    sizes, steps = list(x.shape), [1] * x.rank
    starts[axis], sizes[axis], steps[axis] = build.dim(start), build.dim(size), step
    return Slice(tuple(starts), tuple(sizes), tuple(steps))(x)


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(normalize_axis(destination, x.rank), order.pop(normalize_axis(source, x.rank)))
    return Transpose(tuple(order))(x)


@dataclass(frozen=True)
class ExpandDims(Composite):
    """x with axes of size 1 at the given positions of the output"""

    axes: tuple[int, ...]

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        rank, sizes = x.rank + len(self.axes), iter(x.shape)
        added = normalize_axes(self.axes, rank)
        return Reshape(tuple(1 if axis in added else next(sizes) for axis in range(rank)))(x)


@dataclass(frozen=True)
class Squeeze(Composite):
    """x without the given axes, which have size 1"""

    axes: tuple[int, ...]
    are_all_ones: bool = field(default=False, repr=False)
    """Whether it stands for removing every axis of size 1, so that no other may turn out to be 1."""

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        removed = normalize_axes(self.axes, x.rank)
        for axis in removed:
            require(build.equal(x.shape[axis], 1), f"axis {axis} of {x} must have size 1 to be removed.")
        kept = [axis for axis in range(x.rank) if axis not in removed]
        for axis in kept if self.are_all_ones else ():
            require(
                ~build.equal(x.shape[axis], 1),
                f"it removes every axis of size 1, and was built to keep axis {axis} of {x}. "
                "Fix that size at 1 with yv.load(..., shapes=), or export the model with the axes to remove.",
            )
        return Reshape(tuple(size for axis, size in enumerate(x.shape) if axis not in removed))(x)


def squeeze_ones(x: Value) -> Value:
    """x without any axis of size 1. A symbolic size is taken not to be 1, which reshape checks."""
    return Squeeze(tuple(axis for axis, size in enumerate(x.shape) if size == 1), are_all_ones=True)(x)


@dataclass(frozen=True)
class FuseDims(Composite):
    """x with `count` axes, from `axis` on, merged into one"""

    axis: int
    count: int = 2

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        first = normalize_axis(self.axis, x.rank)
        stop = first + self.count
        require(first < stop <= x.rank, f"{x} has no run of {self.count} axes from axis {self.axis}.")
        return Reshape((*x.shape[:first], build.product(x.shape[first:stop]), *x.shape[stop:]))(x)


@dataclass(frozen=True)
class SplitDim(Composite):
    """x with one axis split into several, of which one may be -1 and is then inferred"""

    axis: int
    sizes: tuple[Dim, ...]

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        sizes = Reshape(self.sizes).resolve(x.shape[axis : axis + 1])
        return Reshape((*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))(x)


@dataclass(frozen=True)
class Stack(Composite):
    """Inputs of one shape, side by side along a new `axis`"""

    axis: int = 0

    def decompose(self, *inputs: Value) -> Value:
        return Concatenate(self.axis)(*map(ExpandDims((self.axis,)), inputs))


@dataclass(frozen=True)
class Split(Composite):
    """x cut along `axis` into pieces of the given sizes, or into that many equal pieces"""

    axis: int
    pieces: int | tuple[Dim, ...]

    def decompose(self, *inputs: Value) -> list[Value]:
        (x,) = inputs
        whole, sizes = x.shape[normalize_axis(self.axis, x.rank)], self.pieces
        message = f"the {whole} cells on axis {self.axis} of {x} do not split into {self.pieces} pieces."
        if isinstance(sizes, int):
            require(sizes >= 1, message)
            sizes = (whole // sizes,) * sizes
        require(build.equal(sum(sizes), whole), message)
        outputs = []
        start: Dim = 0
        for size in sizes:
            outputs.append(slice_axis(x, self.axis, start, size))
            start = start + size
        return outputs


@dataclass(frozen=True)
class Shuffle(Composite):
    """Trades block × block pixels for channels. A channel's number is (row, column, depth) in row-major
    order, as in TensorFlow and ONNX's DCR mode, or with `depth_major` (depth, row, column).
    """

    block: int
    channels_first: bool = False
    depth_major: bool = False

    def rearranged(self, x: Value, to_space: bool) -> Value:
        if x.rank != 4:
            raise ShapeError(f"input {x} must have 4 axes: batch, two for positions, and channels.")
        if self.block < 1:
            raise ArgumentError(f"the block size must be 1 or more, not {self.block}.")
        channel = ["cij" if self.depth_major else "ijc"]
        deep, wide = ["n", "h", "w", *channel], ["n", "hi", "wj", "c"]
        if self.channels_first:
            deep, wide = ([axes[0], axes[3], axes[1], axes[2]] for axes in (deep, wide))
        old, new = (deep, wide) if to_space else (wide, deep)
        sizes: dict[str, Dim] = {"i": self.block, "j": self.block}
        for letters, size in zip(old, x.shape, strict=True):
            cells = self.block ** (len(letters) - 1)
            require(build.equal(size % cells, 0), f"the {size} in {x} must be a multiple of {cells}.")
            sizes[letters.strip("ij")] = build.dim(size // cells)
        before, after = "".join(old), "".join(new)
        x = Transpose(tuple(map(before.index, after)))(Reshape(tuple(sizes[a] for a in before))(x))
        return Reshape(tuple(build.product(sizes[a] for a in letters) for letters in new))(x)


@dataclass(frozen=True)
class DepthToSpace(Shuffle):
    """y[n, h·block + i, w·block + j, c] = x[n, h, w, (i, j, c)], or (c, i, j) if depth_major"""

    def decompose(self, *inputs: Value) -> Value:
        return self.rearranged(inputs[0], to_space=True)


@dataclass(frozen=True)
class SpaceToDepth(Shuffle):
    """y[n, h, w, (i, j, c)] = x[n, h·block + i, w·block + j, c], or (c, i, j) if depth_major"""

    def decompose(self, *inputs: Value) -> Value:
        return self.rearranged(inputs[0], to_space=False)
