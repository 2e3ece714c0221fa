"""The geometry that convolutions and pools share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ynncore.errors import ShapeError
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.movement.layout import Pad, Stencil

Amounts: TypeAlias = tuple[tuple[Dim, Dim], ...]
Padding: TypeAlias = Literal["valid", "same", "same_lower"] | Amounts
"""With "same" the output has ceil(size / stride) cells and odd padding goes last; "same_lower", first."""


@dataclass(frozen=True)
class Windowed(Composite):
    """An operator on windows over the axes between batch and channels, or after both."""

    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding = "valid"
    channels_first: bool = False

    @property
    def attributes(self) -> dict[str, object]:
        unit = (1,) * len(self.strides)
        plain = {"strides": unit, "dilations": unit, "padding": ((0, 0),) * len(unit)}
        return {name: value for name, value in super().attributes.items() if value != plain.get(name)}

    def spatial_axes(self, x: Value) -> tuple[int, ...]:
        count = len(self.strides)
        if x.rank != count + 2:
            layout = "channels, then positions" if self.channels_first else "positions, then channels"
            raise ShapeError(f"input {x} must have {count + 2} axes: batch, {layout}.")
        first = 2 if self.channels_first else 1
        return tuple(range(first, first + count))

    def amounts(self, x: Value, window: Sequence[Dim]) -> Amounts:
        """The padding before and after each spatial axis."""
        if not isinstance(self.padding, str):
            return self.padding
        amounts = []
        for axis, cells, stride, dilation in zip(
            self.spatial_axes(x), window, self.strides, self.dilations, strict=True
        ):
            if stride < 1:
                raise ShapeError(f"stride {stride} must be 1 or more.")
            size, span = x.shape[axis], (cells - 1) * dilation + 1
            total = 0 if self.padding == "valid" else build.maximum(span - 1 - (size - 1) % stride, 0)
            pair = (build.dim(total // 2), build.dim(total - total // 2))
            before, after = pair[::-1] if self.padding == "same_lower" else pair
            if self.padding != "valid" and isinstance(span, int) and span >= stride:
                # The same amount, in a form from which the output's size simplifies to ceil(size / stride).
                after = build.dim((build.ceil_div(size, stride) - 1) * stride + span - size - before)
            amounts.append((before, after))
        return tuple(amounts)

    def windows(self, x: Value, window: Sequence[Dim], fill: float, amounts: Amounts | None = None) -> Value:
        """x padded with `fill`, and with one more axis per spatial axis for the cells of each window."""
        axes = self.spatial_axes(x)
        padded = dict(zip(axes, amounts or self.amounts(x, window), strict=True))
        if any(pair != (0, 0) for pair in padded.values()):
            x = Pad(tuple(padded.get(axis, (0, 0)) for axis in range(x.rank)), fill)(x)
        return Stencil(axes, tuple(window), self.strides, self.dilations)(x)
