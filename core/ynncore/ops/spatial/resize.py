"""Resizing, one axis at a time. Sample positions are exact fractions, so no tie depends on rounding."""

from __future__ import annotations

from dataclasses import dataclass, fields
from fractions import Fraction
from typing import ClassVar, Literal, TypeAlias, assert_never

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ops.common.axes import normalize_axes, normalize_axis
from ynncore.ops.composing.precision import Widened

Mode: TypeAlias = Literal["nearest", "linear", "cubic"]
Rounding: TypeAlias = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
Coordinates: TypeAlias = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Ratio: TypeAlias = float | tuple[Dim, Dim]
"""A number, or a numerator and a positive denominator that may be symbolic."""


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How samples are placed and blended. The names and meanings are those of ONNX's Resize."""

    mode: Mode = "linear"
    coordinates: Coordinates = "half_pixel"
    rounding: Rounding = "round_prefer_floor"
    cubic_coefficient: float = -0.75
    exclude_outside: bool = False
    antialias: bool = False
    extrapolation: float = 0.0


def tap_weight(distance: Expr, mode: Mode, cubic_coefficient: float = -0.75) -> Expr:
    """The weight of a cell at this distance from a sample: a triangle, or Keys's cubic."""
    if mode == "linear":
        return build.maximum(1 - distance, 0)
    a = cubic_coefficient
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return build.select(distance >= 2, 0, build.select(distance <= 1, near, far))


def _ratio(number: Ratio) -> tuple[Dim, Dim]:
    """The simple fraction that a float stands for: 3/5 for the float32 nearest to 0.6."""
    if isinstance(number, tuple):
        return number
    return Fraction(number).limit_denominator(1 << 16).as_integer_ratio()


@dataclass(frozen=True)
class Resample(Sampling, Primitive):
    """y[o] = Σ weight[o, t]·x[clamp(⌊position(o)⌋ + t)] along one axis"""

    axis: int
    size: Dim
    scale: Ratio | None = None
    region: tuple[Ratio, Ratio] = (0.0, 1.0)

    def _scale(self, old: Dim) -> tuple[Dim, Dim]:
        return (self.size, old) if self.scale is None else _ratio(self.scale)

    def _position(self, o: Expr, old: Dim) -> tuple[Expr, Expr]:
        """Where output cell o samples the input, as a numerator and a positive denominator."""
        new, (up, down) = build.const(self.size), self._scale(old)
        unit = build.maximum(up, 1)
        match self.coordinates:
            case "asymmetric":
                return o * down, unit
            case "tf_half_pixel_for_nn":
                return (2 * o + 1) * down, 2 * unit
            case "half_pixel":
                return (2 * o + 1) * down - up, 2 * unit
            case "half_pixel_symmetric":
                return (2 * o + 1 - new) * down + (old - 1) * up, 2 * unit
            case "pytorch_half_pixel":
                return build.select(new > 1, (2 * o + 1) * down - up, 0), 2 * unit
            case "align_corners":
                return o * (old - 1), build.maximum(new - 1, 1)
            case "tf_crop_and_resize":
                (start, first), (end, second) = map(_ratio, self.region)
                start, end, gaps = start * second, end * first, build.maximum(new - 1, 1)
                along = build.select(new > 1, 2 * (start * gaps + o * (end - start)), start + end)
                return along * (old - 1), 2 * first * second * gaps
            case _:
                assert_never(self.coordinates)

    def _nearest(self, top: Expr, bottom: Expr) -> Expr:
        match self.rounding:
            case "floor":
                return top // bottom
            case "ceil":
                return (top + bottom - 1) // bottom
            case "round_prefer_ceil":
                return (2 * top + bottom) // (2 * bottom)
            case "round_prefer_floor":
                return (2 * top + bottom - 1) // (2 * bottom)
            case _:
                assert_never(self.rounding)

    def _weights(self, x: Array, old: Dim) -> tuple[Stage, Dim]:
        """Each output cell's weights, and how many of them lie at or before its position."""
        dtype, (up, down) = x.dtype.arithmetic, self._scale(old)
        # Antialiasing stretches the kernel by wide / narrow.
        narrow, wide = (
            (build.maximum(up, 1), build.maximum(build.maximum(up, 1), down)) if self.antialias else (1, 1)
        )
        reach = build.ceil_div(wide * (1 if self.mode == "linear" else 2), narrow)

        def weight(o: Expr, tap: Expr) -> Expr:
            top, bottom = self._position(o, old)
            offset = tap + 1 - reach
            distance = abs(build.cast(offset * bottom - top % bottom, dtype)) / build.cast(bottom, dtype)
            stretched = distance * build.cast(narrow, dtype) / build.cast(wide, dtype)
            value = tap_weight(stretched, self.mode, self.cubic_coefficient)
            cell = top // bottom + offset
            return build.select((cell >= 0) & (cell < old), value, 0) if self.exclude_outside else value

        raw = compute("weights", (self.size, 2 * reach), weight)
        if not (self.antialias or self.exclude_outside):
            return raw, reach
        tap = build.axis("tap", 2 * reach)
        totals = compute("weight_sums", (self.size,), lambda o: build.reduce(Op.ADD, [tap], raw[o, tap]))
        return compute("unit_weights", raw.shape, lambda o, t: raw[o, t] / totals[o]), reach

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        old = x.shape[axis]
        require((build.const(old) > 0) | build.equal(self.size, 0), f"axis {axis} has no cells to sample.")
        if self.scale is not None:
            top = self.scale[0] if isinstance(self.scale, tuple) else self.scale
            require(top > 0, f"scale {self.scale} must be positive.")
        if self.mode != "nearest" and not x.dtype.is_float:
            raise DTypeError(f"{self.mode} sampling needs floats, not {x.dtype}. Convert the input first.")

        def element(*at: Expr) -> Expr:
            top, bottom = self._position(at[axis], old)

            def read(cell: Expr) -> Expr:
                return x[[*at[:axis], build.clamp(cell, 0, old - 1), *at[axis + 1 :]]]

            if self.mode == "nearest":
                value = read(self._nearest(top, bottom))
            else:
                weights, reach = self._weights(x, old)

                def term(tap: Dim) -> Expr:
                    return weights[at[axis], tap] * read(top // bottom + tap + 1 - reach)

                if isinstance(reach, int) and reach <= 2:
                    value = sum(map(term, range(1, 2 * reach)), term(0))
                else:
                    tap = build.axis("tap", 2 * reach)
                    value = build.reduce(Op.ADD, [tap], term(tap))
            if self.coordinates == "tf_crop_and_resize":
                return build.select((top >= 0) & (top <= (old - 1) * bottom), value, self.extrapolation)
            return value

        return compute("resample", (*x.shape[:axis], self.size, *x.shape[axis + 1 :]), element, x.dtype)


@dataclass(frozen=True)
class Resize(Sampling, Widened):
    """x sampled at `sizes` positions along `axes`. By default cell o samples (o + ½)·old/new − ½.

    `scales` replace new/old in that formula, and `regions` are the (start, end) that
    "tf_crop_and_resize" samples. "asymmetric" samples o·old/new, and "align_corners" o·(old − 1)/(new − 1).
    """

    axes: tuple[int, ...]
    sizes: tuple[Dim, ...]
    scales: tuple[Ratio, ...] | None = None
    regions: tuple[tuple[Ratio, Ratio], ...] | None = None

    floats_only: ClassVar[bool] = False

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        require(len(self.sizes) == len(self.axes), f"sizes {self.sizes} must match axes {self.axes}.")
        sampling = {field.name: getattr(self, field.name) for field in fields(Sampling)}
        for i, axis in reversed(list(enumerate(normalize_axes(self.axes, x.rank)))):
            scale, region = (
                self.scales[i] if self.scales else None,
                self.regions[i] if self.regions else (0, 1),
            )
            unchanged = build.dim(self.sizes[i]) == x.shape[axis] and scale in (None, 1) and region == (0, 1)
            if not unchanged:
                x = Resample(axis, self.sizes[i], scale, region, **sampling)(x)
        return x
