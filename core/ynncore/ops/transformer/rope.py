"""Rotary position embedding."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.ir.expr import Op
from ynncore.ops.common.axes import require_broadcasts_to
from ynncore.ops.composing.precision import Widened
from ynncore.ops.movement.layout import Concatenate
from ynncore.ops.movement.shaping import FuseDims, Stack, slice_axis
from ynncore.ops.pointwise.elementwise import Math


@dataclass(frozen=True)
class Rope(Widened):
    """(re, im) -> (re·cos − im·sin, re·sin + im·cos)

    Inputs are x, cos and sin. With P cells on the tables' last axis, x's first P channels are the real
    parts and the next P the imaginary ones, or if interleaved they alternate. Further channels pass through.
    """

    interleaved: bool = False

    def steps(self, *inputs: Value) -> Value:
        x, cos, sin = inputs
        require(min(x.rank, cos.rank) >= 1, f"input {x} and table {cos} must each have an axis.")
        pairs, channels = cos.shape[-1], x.shape[-1]
        require(
            2 * pairs <= channels, f"table {cos} turns {2 * pairs} channels, but input {x} has {channels}."
        )
        step = 2 if self.interleaved else 1
        real, imaginary = (slice_axis(x, -1, a, pairs, step) for a in (0, 1 if self.interleaved else pairs))
        for role, table in (("cos", cos), ("sin", sin)):
            require_broadcasts_to(table.shape, real.shape, role)
        times = Math(Op.MUL)
        turned = [
            Math(Op.SUB)(times(real, cos), times(imaginary, sin)),
            Math(Op.ADD)(times(real, sin), times(imaginary, cos)),
        ]
        if self.interleaved:
            turned = [FuseDims(-2)(Stack(-1)(*turned))]
        if 2 * pairs != channels:
            turned.append(slice_axis(x, -1, 2 * pairs, channels - 2 * pairs))
        return Concatenate(-1)(*turned) if turned[1:] else turned[0]
