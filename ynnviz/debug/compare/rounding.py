"""The ways in which runtimes take a quantized result to its levels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ynncore.evaluate.arrays import evaluate_arrays
from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.node import Node
from ynncore.ir import expr as ir
from ynncore.ir.expr import Op
from ynncore.ir.stage import Array, Stage, stages_of
from ynncore.ir.traverse import walk
from ynncore.ir.types import Data, DType

ROUNDINGS = (
    "fp32, ties to even",
    "fp32, ties away from zero",
    "fixed point, single rounding",
    "fixed point, double rounding, ties up",
    "fixed point, double rounding, ties away from zero",
)
HALF_EVEN, HALF_AWAY, SINGLE, DOUBLE_UP, DOUBLE_AWAY = ROUNDINGS


def fixed_point(accumulator: Data, multiplier: Data, rounding: str) -> Data:
    """accumulator·multiplier in integers, with the multiplier as a 31-bit fraction and a shift.

    >>> fixed_point(np.array([-10, 1]), np.array(0.25), SINGLE).tolist()
    [-2, 0]
    >>> fixed_point(np.array([-10, 1]), np.array(0.25), DOUBLE_AWAY).tolist()
    [-3, 1]
    """
    fraction, exponent = np.frexp(multiplier.astype(np.float64))
    mantissa = np.floor(fraction * 2**31 + 0.5).astype(np.int64)
    shift = -np.clip(exponent, -31, 30).astype(np.int64)
    product = accumulator.astype(np.int64) * mantissa
    first = 31 + (shift if rounding == SINGLE else np.minimum(shift, 0))
    high: Data = (product + (1 << (first - 1))) >> first
    if rounding == SINGLE:
        return high
    shift = np.maximum(shift, 0)
    half = (1 << shift) >> 1
    return np.asarray((high + half - ((rounding == DOUBLE_AWAY) & (high < 0) & (shift > 0))) >> shift)


@dataclass(frozen=True, eq=False)
class Requantization:
    """A node's stages, of which `scaled` is rounded: the `accumulator`, if any, times `factors`."""

    node: Node
    inputs: Sequence[Array]
    outputs: Sequence[Array]
    scaled: Array
    accumulator: Array | None
    factors: Sequence[Array]

    @staticmethod
    def of(node: Node) -> Requantization | None:
        if not node.outputs[0].dtype.is_integer:
            return None
        inputs = arrays_for(node)
        outputs = instantiate(node, inputs)
        rounders = [
            stage
            for stage in stages_of(outputs[:1])
            if any(isinstance(part, ir.Apply) and part.op is Op.ROUND for part in walk(stage.body))
        ]
        if len(rounders) != 1 or not rounders[0].sources or not rounders[0].sources[0].dtype.is_float:
            return None
        scaled = stage = rounders[0].sources[0]
        factors = []
        while isinstance(stage, Stage):
            match stage.body:
                case ir.Apply(Op.MUL, (ir.Read(inner), ir.Read(factor))):
                    stage = inner
                    factors.append(factor)
                case ir.Cast(ir.Read(inner)) if inner.dtype.is_integer and factors:
                    return Requantization(node, inputs, outputs, scaled, inner, factors)
                case _:
                    break
        return Requantization(node, inputs, outputs, scaled, None, ())

    def evaluate(
        self, inputs: Sequence[Data], sizes: Mapping[str, int], rounding: str, variant: int
    ) -> list[Data]:
        """The node's outputs under one rounding. Variant 1 computes the unrounded value more exactly."""
        known = dict(zip(self.inputs, inputs, strict=True))
        if rounding == HALF_EVEN:
            return evaluate_arrays(self.outputs, known, sizes)
        if self.accumulator is None or rounding == HALF_AWAY:
            (scaled,) = evaluate_arrays([self.scaled], known, sizes)
            # Integer arithmetic meets exact ties, such as a mean of 2.5, that fp32 just misses.
            exact = np.round(scaled.astype(np.float64), 4) if variant else scaled.astype(np.float64)
            levels = np.trunc(exact + np.copysign(0.5, exact))
        else:
            sums, *factors = evaluate_arrays([self.accumulator, *self.factors], known, sizes)
            multiplier = np.prod(np.broadcast_arrays(*factors), 0, dtype=np.float64)
            levels = fixed_point(sums, self._in_doubles(multiplier, variant), rounding)
        return evaluate_arrays(self.outputs, known | {self.scaled: levels.astype(DType.F32.numpy)}, sizes)

    def _in_doubles(self, multiplier: Data, variant: int) -> Data:
        """The multiplier from the scales themselves. Variant 0 first rounds their product to fp32."""
        *operands, result = (
            value.type.quantization for value in (*self.node.inputs[:2], self.node.outputs[0])
        )
        if (
            result is None
            or not operands
            or any(q is None or q.scale.size not in (1, multiplier.size) for q in operands)
        ):
            return multiplier
        unit = np.prod(
            np.broadcast_arrays(*(q.scale for q in operands if q)), 0, (np.float32, np.float64)[variant]
        )
        exact = np.broadcast_to(unit.astype(np.float64) / result.scale, multiplier.size).reshape(
            multiplier.shape
        )
        return exact if np.allclose(exact, multiplier, rtol=1e-6, atol=0) else multiplier
