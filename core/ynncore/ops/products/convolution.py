"""Convolution: pad, stencil and dot."""

from __future__ import annotations

from dataclasses import dataclass, field

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.composing.windows import Windowed
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.contraction import Dot


@dataclass(frozen=True)
class Conv(Windowed):
    """y[n, p, o] = Σ x[n, p·stride + k·dilation, i]·filter[o, k, i] + bias[o]

    Inputs are x, a filter and optionally a bias. The filter is [out, *window, in / groups], or with
    channels first [out, in / groups, *window]. Narrow integers give int32.
    """

    groups: int = 1
    depthwise: bool = field(default=False, kw_only=True, repr=False)
    """Changes only the label, to that of the layer that the user wrote."""

    @property
    def label(self) -> str:
        plain = f"conv{len(self.strides)}d"
        return f"depthwise_{plain}" if self.depthwise else plain

    def decompose(self, *inputs: Value) -> Value:
        x, weights, *bias = inputs
        y = self.accumulate(x, weights)
        for addend in bias:
            y = Math(Op.ADD)(y, self.per_channel(addend, y))
        return Convert(x.dtype)(y) if x.dtype.is_float and y.dtype is not x.dtype else y

    def per_channel(self, vector: Value, y: Value) -> Value:
        """One value per output channel, in y's type and shaped to broadcast against it."""
        channels = y.shape[1 if self.channels_first else -1]
        require(vector.shape == (channels,), f"bias {vector} must have one value per output: {channels}.")
        if vector.dtype is not y.dtype:
            vector = Convert(y.dtype)(vector)
        return Reshape((channels, *(1,) * len(self.strides)))(vector) if self.channels_first else vector

    def accumulate(self, x: Value, weights: Value, fill: float = 0) -> Value:
        """The sums of products in the accumulator type, with `fill` in the padding."""
        spatial = self.spatial_axes(x)
        channel = 1 if self.channels_first else x.rank - 1
        layout = "[out, in, height, width]" if self.channels_first else "[out, height, width, in]"
        if weights.rank != x.rank:
            raise ShapeError(f"filter {weights} must have {x.rank} axes. Filters are laid out {layout}.")
        outputs, depth, groups = weights.shape[0], weights.shape[channel], self.groups
        require(groups >= 1, f"groups must be 1 or more, not {groups}.")
        require(build.equal(outputs % groups, 0), f"{outputs} outputs do not split into {groups} groups.")
        require(
            build.equal(x.shape[channel], depth * groups),
            f"input {x} has {x.shape[channel]} channels, but filter {weights} expects {depth * groups}. "
            f"Filters are laid out {layout}.",
        )
        windows = self.windows(x, [weights.shape[axis] for axis in spatial], fill)
        places = ("z", "y", "x")[-len(spatial) :] if len(spatial) < 4 else tuple(f"p{a}" for a in spatial)
        cells = tuple(f"k{place}" for place in places)

        def around(middle: tuple[str, ...], *channels: str) -> tuple[str, ...]:
            return channels + middle if self.channels_first else middle + channels

        if groups == 1:
            left, right = ("n", *around(places, "ci"), *cells), ("c", *around(cells, "ci"))
            return Dot(left, right, ("n", *around(places, "c")))(windows, weights)
        shape = windows.shape
        windows = Reshape((*shape[:channel], groups, depth, *shape[channel + 1 :]))(windows)
        weights = Reshape((groups, outputs // groups, *weights.shape[1:]))(weights)
        left, right = ("n", *around(places, "g", "ci"), *cells), ("g", "c", *around(cells, "ci"))
        y = Dot(left, right, ("n", *around(places, "g", "c")))(windows, weights)
        return Reshape((*shape[:channel], outputs, *shape[channel + 1 : x.rank]))(y)
