"""Transposed convolution, as ordinary convolutions whose results interleave.

Output cell q·stride + r is reached only by the filter cells k with k·dilation ≡ r modulo the stride.
Each such phase r is a small convolution over q, so no zero is inserted and none is multiplied.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.composing.windows import Amounts
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape, Stencil, Transpose
from ynncore.ops.movement.shaping import SplitDim, move_axis, slice_axis
from ynncore.ops.products.contraction import accumulator_type
from ynncore.ops.products.convolution import Conv

_MOST_PHASES = 1024


@dataclass(frozen=True)
class _Phases:
    """Neighbouring phases of one axis that read the same input cells, and so share a convolution."""

    count: int
    taps: range
    """The filter cells of the first phase. Each later phase has the cells one further on."""


def _phases(cells: int, stride: int, dilation: int) -> list[_Phases]:
    if dilation == 1:
        longer = cells % stride
        runs = ((0, longer), (longer, stride - longer))
        return [_Phases(count, range(first, cells, stride)) for first, count in runs if count]
    step = stride // math.gcd(stride, dilation)
    firsts = {k * dilation % stride: k for k in range(min(step, cells))}
    return [_Phases(1, range(firsts.get(phase, cells), cells, step)) for phase in range(stride)]


@dataclass(frozen=True)
class Deconv(Conv):
    """y[n, p·stride + k·dilation − before, o] += x[n, p, i]·filter[o, k, i], then + bias[o]

    The filter is [out, *window, in / groups], or with channels first [in, out / groups, *window].
    Padding is cut from the output, and `output_padding` extends its end. "same" gives size·stride cells.
    """

    output_padding: tuple[Dim, ...] = ()

    @property
    def label(self) -> str:
        return f"de{super().label}"

    def amounts(self, x: Value, window: Sequence[Dim]) -> Amounts:
        """The cells cut before and after each spatial axis; negative where cells are added."""
        amounts = []
        for i, cells in enumerate(window):
            extra = self.output_padding[i] if self.output_padding else 0
            if isinstance(self.padding, str):
                span = (cells - 1) * self.dilations[i] + 1
                total = 0 if self.padding == "valid" else span + extra - self.strides[i]
                cut = build.maximum(total, 0)
                before: Dim = build.ceil_div(cut, 2) if self.padding == "same_lower" else cut // 2
                after = total - before
            else:
                before, after = self.padding[i]
            amounts.append((build.dim(before), build.dim(after - extra)))
        return tuple(amounts)

    def accumulate(self, x: Value, weights: Value, fill: float = 0) -> Value:
        count, given = len(self.spatial_axes(x)), weights
        layout = "[in, out, height, width]" if self.channels_first else "[out, height, width, in]"
        if weights.rank != x.rank:
            raise ShapeError(f"filter {weights} must have {x.rank} axes. Filters are laid out {layout}.")
        require(min(self.groups, *self.strides, *self.dilations) >= 1, "groups and steps must be 1 or more.")
        channels = x.shape[1 if self.channels_first else -1]
        expected = weights.shape[0] if self.channels_first else weights.shape[-1] * self.groups
        require(
            build.equal(channels, expected),
            f"input {x} has {channels} channels, but filter {given} expects {expected}. "
            f"Filters are laid out {layout}.",
        )
        require(build.equal(weights.shape[0] % self.groups, 0), f"{given} has no {self.groups} equal groups.")
        weights = SplitDim(0, (self.groups, weights.shape[0] // self.groups))(weights)
        if self.channels_first:
            x, weights = move_axis(x, 1, -1), move_axis(weights, 1, -1)
        window = [size for size in weights.shape[2:-1] if isinstance(size, int) and size >= 1]
        require(len(window) == count, f"filter {given} must have a window of fixed, nonzero size.")
        phases = math.prod(s for s, d in zip(self.strides, self.dilations, strict=True) if d > 1)
        require(phases <= _MOST_PHASES, f"the dilated axes' strides multiply to more than {_MOST_PHASES}.")
        befores, sizes, blocks = [], [], []
        for i, (before, after) in enumerate(self.amounts(x, window)):
            stride, span = self.strides[i], (window[i] - 1) * self.dilations[i] + 1
            size = build.dim((x.shape[1 + i] - 1) * stride + span - before - after)
            require(size >= 1, f"padding leaves {size} cells on axis {i + 1} of the output.")
            befores.append(before)
            sizes.append(size)
            blocks.append(build.ceil_div(before % stride + size, stride))

        def interleaved(chosen: tuple[_Phases, ...]) -> Value:
            i = len(chosen)
            if i == count:
                return self._convolve(x, weights, chosen, befores, blocks, fill)
            runs = _phases(window[i], self.strides[i], self.dilations[i])
            parts = [interleaved((*chosen, run)) for run in runs]
            return Concatenate(2 + 2 * i)(*parts) if parts[1:] else parts[0]

        lengths = (block * stride for block, stride in zip(blocks, self.strides, strict=True))
        y = Reshape((x.shape[0], *lengths, self.groups * weights.shape[1]))(interleaved(()))
        for i in range(count):
            y = slice_axis(y, 1 + i, befores[i] % self.strides[i], sizes[i])
        return move_axis(y, -1, 1) if self.channels_first else y

    def _convolve(
        self,
        x: Value,
        weights: Value,
        runs: Sequence[_Phases],
        befores: Sequence[Dim],
        blocks: Sequence[Dim],
        fill: float,
    ) -> Value:
        """[n, block, phase, block, phase, ..., group, out], from weights [group, out, *window, in]."""
        count, (groups, outputs, *_, depth) = len(runs), weights.shape
        phases, taps = [run.count for run in runs], tuple(len(run.taps) for run in runs)
        if 0 in taps:
            paired = (size for pair in zip(blocks, phases, strict=True) for size in pair)
            return Broadcast((x.shape[0], *paired, groups, outputs))(scalar(0, accumulator_type(x.dtype)))
        padding, dilations = [], []
        for i, run in enumerate(runs):
            weights = slice_axis(weights, 2 + i, run.taps[0], run.taps[-1] - run.taps[0] + run.count)
            stride, dilation = self.strides[i], self.dilations[i]
            dilations.append(run.taps.step * dilation // stride)
            before = run.taps[-1] * dilation // stride - befores[i] // stride
            after = blocks[i] + (taps[i] - 1) * dilations[i] - x.shape[1 + i] - before
            padding.append((build.dim(before), build.dim(after)))
        unit, phase_axes = (1,) * count, range(2, 2 + count)
        weights = Stencil(tuple(phase_axes), taps, unit, tuple(run.taps.step for run in runs))(weights)
        tap_axes = range(3 + count, weights.rank)
        for axis, cells in zip(tap_axes, taps, strict=True):
            weights = slice_axis(weights, axis, cells - 1, cells, -1) if cells > 1 else weights
        weights = Transpose((0, *phase_axes, 1, *tap_axes, 2 + count))(weights)
        weights = Reshape((build.product((groups, *phases, outputs)), *taps, depth))(weights)
        y = Conv(unit, tuple(dilations), tuple(padding), groups=self.groups).accumulate(x, weights, fill)
        y = Reshape((*y.shape[:-1], groups, *phases, outputs))(y)
        order = (axis for i in range(count) for axis in (1 + i, 2 + count + i))
        return Transpose((0, *order, 1 + count, y.rank - 1))(y)
