"""Primitives that move elements without computing on them. Inlined, they are index arithmetic."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import TensorType
from ynncore.graph.operator import Primitive
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr
from ynncore.ir.named_sizes import named_if_long
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ops.common.axes import (
    broadcast_shape,
    flat_index,
    normalize_axes,
    normalize_axis,
    same_size,
    show_shape,
    trailing,
)


@dataclass(frozen=True)
class Movement(Primitive):
    """Elements keep their meaning, so per-tensor quantization passes through."""

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        quantization = inputs[0].quantization
        if quantization is not None and quantization.axis is not None:
            raise DTypeError(f"{inputs[0]} is quantized {quantization}. Dequantize it first.")
        return quantization


@dataclass(frozen=True)
class Reshape(Movement):
    """The same elements in row-major order under a new shape, in which one -1 is inferred."""

    shape: tuple[Dim, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        shape = self.resolve(x.shape)
        return compute("reshape", shape, lambda *indices: x.stored(_reindex(indices, shape, x.shape)))

    def resolve(self, old: Sequence[Dim]) -> tuple[Dim, ...]:
        wanted = tuple(map(build.dim, self.shape))
        count, given = build.product(old), build.product(size for size in wanted if size != -1)
        if wanted.count(-1) > 1 or (-1 in wanted and given == 0):
            raise ShapeError(f"the -1 in {show_shape(wanted)} could stand for any size. Give the size.")
        shape = tuple(build.dim(count // given) if size == -1 else size for size in wanted)
        require(
            build.equal(count, build.product(shape)),
            f"{show_shape(old)} has {count} elements, which do not fill {show_shape(wanted)}.",
        )
        return shape


def _reindex(indices: Sequence[Expr], new: Sequence[Dim], old: Sequence[Dim]) -> list[Dim]:
    """The old indices of an element. Runs of dimensions with equal products convert on their own."""
    if 0 in old or 0 in new:
        return [0] * len(old)
    result: list[Dim] = []
    start = 0
    for stop in range(1, len(new) + 1):
        first, size = len(result), build.product(new[start:stop])
        ends = (end for end in range(first, len(old) + 1) if build.product(old[first:end]) == size)
        end = len(old) if stop == len(new) else next(ends, None)
        if end is not None:
            flat = flat_index(indices[start:stop], new[start:stop])
            for position in range(first, end):
                index = flat // build.product(old[position + 1 : end])
                result.append(index % old[position] if position > first else index)
            start = stop
    return result + [0] * (len(old) - len(result))


@dataclass(frozen=True)
class Transpose(Movement):
    """Output axis i is input axis `axes[i]`."""

    axes: tuple[int, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axes = normalize_axes(self.axes, x.rank)
        if len(axes) != x.rank:
            raise ShapeError(f"axes {self.axes} must name each of the {x.rank} dimensions once.")
        shape = [x.shape[axis] for axis in axes]
        return compute("transpose", shape, lambda *i: x.stored(i[axes.index(a)] for a in range(x.rank)))


@dataclass(frozen=True)
class Broadcast(Movement):
    """x repeated to the shape that it and `shape` broadcast to."""

    shape: tuple[Dim, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        return compute("broadcast", broadcast_shape(x.shape, self.shape), lambda *i: x.stored(trailing(x, i)))


@dataclass(frozen=True)
class Slice(Movement):
    """Along each axis, `sizes` elements from `starts`, `steps` apart."""

    starts: tuple[Dim, ...]
    sizes: tuple[Dim, ...]
    steps: tuple[int, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        require_slice_fits(x, self.starts, self.sizes, self.steps)

        def element(*indices: Expr) -> Expr:
            return x.stored(a + i * s for a, i, s in zip(self.starts, indices, self.steps, strict=True))

        return compute("slice", self.sizes, element)


def require_slice_fits(x: Array, starts: Sequence[Dim], sizes: Sequence[Dim], steps: Sequence[int]) -> None:
    for start, size, step, extent in zip(starts, sizes, steps, x.shape, strict=True):
        if (start, size, step) == (0, extent, 1):
            continue
        ends = (build.const(start), build.const(start + (size - 1) * step))
        inside = build.all_of((end >= 0) & (end < extent) for end in ends)
        message = f"{size} elements from {start} in steps of {step} do not fit in {extent}."
        require(inside | build.equal(size, 0), message)


@dataclass(frozen=True)
class Pad(Movement):
    """x with (before, after) cells of `value` added on each axis. Negative amounts crop.

    A second input, a scalar, replaces `value`.
    """

    amounts: tuple[tuple[Dim, Dim], ...]
    value: float = 0

    def define(self, *inputs: Array) -> Stage:
        x = inputs[0]
        shape = padded_shape(x, self.amounts)
        fill = inputs[1].stored([0] * inputs[1].rank) if inputs[1:] else build.const(self.value, x.dtype)

        def element(*indices: Expr) -> Expr:
            inner = [index - before for index, (before, _) in zip(indices, self.amounts, strict=True)]
            bounds = ((index >= 0) & (index < extent) for index, extent in zip(inner, x.shape, strict=True))
            return build.guard(build.all_of(bounds), x.stored(inner), fill)

        return compute("pad", shape, element)


def padded_shape(x: Array, amounts: Sequence[tuple[Dim, Dim]]) -> list[Dim]:
    if len(amounts) != x.rank:
        raise ShapeError(f"{show_shape(x.shape)} needs {x.rank} (before, after) pairs, not {amounts}.")
    return [before + size + after for size, (before, after) in zip(x.shape, amounts, strict=True)]


@dataclass(frozen=True)
class Concatenate(Movement):
    """The inputs one after another along `axis`."""

    axis: int

    def define(self, *inputs: Array) -> Stage:
        shapes = ", ".join(f"{x.dtype}{show_shape(x.shape)}" for x in inputs)
        if len({x.dtype for x in inputs}) > 1:
            raise DTypeError(f"{shapes} differ in type. Convert them to one.")
        message = f"{shapes} must agree on every axis but {self.axis}."
        require(len({x.rank for x in inputs}) == 1, message)
        axis = normalize_axis(self.axis, inputs[0].rank)
        parts = [x for x in inputs if x.shape[axis] != 0] or [inputs[0]]
        starts: list[Dim] = [0]
        for x in parts:
            starts.append(named_if_long(starts[-1] + x.shape[axis]))
        columns = enumerate(zip(*(x.shape for x in inputs), strict=True))
        shape = [starts[-1] if a == axis else same_size(column, message) for a, column in columns]

        def element(indices: Sequence[Expr], first: int, stop: int) -> Expr:
            if stop - first == 1:
                return parts[first].stored(
                    (*indices[:axis], indices[axis] - starts[first], *indices[axis + 1 :])
                )
            middle = (first + stop) // 2
            halves = element(indices, first, middle), element(indices, middle, stop)
            return build.guard(indices[axis] < starts[middle], *halves)

        return compute("concatenate", shape, lambda *indices: element(indices, 0, len(parts)))


@dataclass(frozen=True)
class Stencil(Movement):
    """Sliding windows. Position x and window cell d, a new last axis, read x·stride + d·dilation."""

    axes: tuple[int, ...]
    window: tuple[Dim, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axes = normalize_axes(self.axes, x.rank)
        shape = list(x.shape)
        for axis, window, stride, dilation in zip(
            axes, self.window, self.strides, self.dilations, strict=True
        ):
            require(min(stride, dilation) >= 1, f"stride {stride} and dilation {dilation} must be 1 or more.")
            require(window >= 1, f"a window needs at least one cell, not {window}.")
            span = (window - 1) * dilation + 1
            message = f"a window spanning {span} cells does not fit in the {shape[axis]} of axis {axis}."
            require(shape[axis] >= span, message + " Pad the input or use a smaller window.")
            shape[axis] = (shape[axis] - span) // stride + 1

        def element(*indices: Expr) -> Expr:
            inner = list(indices[: x.rank])
            for i, axis in enumerate(axes):
                inner[axis] = inner[axis] * self.strides[i] + indices[x.rank + i] * self.dilations[i]
            return x.stored(inner)

        return compute("stencil", (*shape, *self.window), element)
