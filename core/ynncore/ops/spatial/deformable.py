"""Deformable convolution: windows sampled at shifted positions, then a dot."""

from __future__ import annotations

from dataclasses import dataclass, field

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.common.operands import require_shape
from ynncore.ops.composing.precision import Widened
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.movement.shaping import FuseDims, SplitDim
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Dot
from ynncore.ops.spatial.sampling import DeformedWindows


@dataclass(frozen=True)
class DeformConv(Windowed, Widened):
    """y[n, o, p] = Σ x[n, i, p·stride + k·dilation + offset[n, k, p]]·mask[n, k, p]·filter[o, i, k] + bias[o]

    Inputs are x, the filter and the offsets, with channels first. The bias follows if `has_bias`, and then
    optionally the mask. x is interpolated linearly, and is 0 beyond its edges.
    """

    channels_first: bool = field(default=True, repr=False)
    groups: int = 1
    offset_groups: int = 1
    has_bias: bool = field(default=False, repr=False)

    def steps(self, *inputs: Value) -> Value:
        x, weights, offsets, *others = inputs
        bias, masks = (others[:1], others[1:]) if self.has_bias else ([], others)
        count, groups = len(self.spatial_axes(x)), self.groups
        window = tuple(size for size in weights.shape[2:] if isinstance(size, int))
        if not self.channels_first or len(window) != count or offsets.rank != x.rank:
            raise ShapeError(f"{x}, filter {weights} and offsets {offsets} need one rank and a fixed window.")
        message = (
            f"filter {weights} does not fit {x} in {groups} group(s). It is [out, in / groups, *window]."
        )
        require(groups >= 1 and build.equal(weights.shape[0] % groups, 0), message)
        require(build.equal(weights.shape[1] * groups, x.shape[1]), message)
        positions = self.windows(x, window, 0).shape[2 : x.rank]
        require_shape(offsets.shape, (*offsets.shape[:2], *positions), "offsets")
        before = tuple(amount for amount, _ in self.amounts(x, window))
        sample = DeformedWindows(window, self.strides, self.dilations, before, self.offset_groups)
        windows = SplitDim(1, (groups, weights.shape[1]))(sample(x, offsets, *masks))
        weights = SplitDim(0, (groups, weights.shape[0] // groups))(weights)
        cells, places = (tuple(f"{letter}{axis}" for axis in range(count)) for letter in "kp")
        dot = Dot(("n", "g", "ci", *cells, *places), ("g", "c", "ci", *cells), ("n", "g", "c", *places))
        y = FuseDims(1)(dot(windows, weights))
        for addend in bias:
            y = Math(Op.ADD)(y, Reshape((y.shape[1], *(1,) * count))(addend))
        return y
