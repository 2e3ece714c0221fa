"""Fourier transforms of signals whose last axis holds a real part, and perhaps an imaginary one."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis, show_shape
from ynncore.ops.common.operands import require_floats
from ynncore.ops.composing.precision import Widened
from ynncore.ops.movement.layout import Stencil, Transpose
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.sequences.fft import fft

_MEL_KNEE = 700.0


@dataclass(frozen=True)
class Dft(Primitive):
    """y[k] = Σ x[t]·exp(−2πi·k·t / n) along `axis`, or if inverse Σ x[t]·exp(2πi·k·t / n) / n

    x is cut or padded with zeros to the `length` n. If `onesided`, the spectrum is that of a real signal, and
    has only its first n // 2 + 1 terms. The work grows as n·log(n), whatever n is.
    """

    axis: int = -2
    length: Dim | None = None
    inverse: bool = False
    onesided: bool = False

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        require_floats(x.dtype, "the signal")
        axis = normalize_axis(self.axis, x.rank)
        message = f"the last axis of {show_shape(x.shape)} must hold 1 or 2 parts, and cannot be transformed."
        require(x.shape[-1] in (1, 2) and axis < x.rank - 1, message)
        to_real, from_real = self.onesided and self.inverse, self.onesided and not self.inverse
        require(not from_real or x.shape[-1] == 1, "only a real signal has a one-sided spectrum.")
        given = x.shape[axis]
        length = build.dim(2 * (given - 1) if to_real else given) if self.length is None else self.length
        require(build.const(length) >= 1, f"a transform needs a length of 1 or more, not {length}.")

        def signal(*at: Expr) -> Expr:
            *others, time, part = at
            source = build.minimum(time, length - time) if to_real else time
            value = build.guard(source < given, x[(*others[:axis], source, *others[axis:], part)], 0)
            # The missing half of a real signal's spectrum mirrors the other, conjugated.
            return build.select((part > 0) & (source < time), -value, value)

        others = (*x.shape[:axis], *x.shape[axis + 1 : -1])
        spectrum = fft(compute("signal", (*others, length, x.shape[-1]), signal), 1 if self.inverse else -1)

        def element(*at: Expr) -> Expr:
            value = spectrum[(*at[:axis], *at[axis + 1 : -1], at[axis], at[-1])]
            return value / build.cast(length, value.dtype) if self.inverse else value

        kept = length // 2 + 1 if from_real else length
        shape = (*others[:axis], kept, *others[axis:], 1 if to_real else 2)
        return compute("dft", shape, element, x.dtype)


@dataclass(frozen=True)
class Stft(Widened):
    """y[n, f] = dft(x[n, f·step : f·step + length]·window), for x [batch, time, part]

    The window, a second input, is optional.
    """

    length: Dim
    step: int
    onesided: bool = True

    def steps(self, *inputs: Value) -> Value:
        x, *windows = inputs
        require(x.rank == 3, f"the signal {x} must be [batch, time, 1 or 2 parts].")
        frames = Stencil((1,), (self.length,), (self.step,), (1,))(x)
        for window in windows:
            message = f"window {window} must have the frames' length, {self.length}."
            require(window.rank == 1 and build.equal(window.shape[0], self.length), message)
            frames = Math(Op.MUL)(frames, window)
        return Dft(onesided=self.onesided)(Transpose((0, 1, 3, 2))(frames))


@dataclass(frozen=True)
class MelWeightMatrix(Primitive):
    """y[f, b] = the share of frequency f in band b: triangles that are evenly spaced on the mel scale

    The frequencies are those of a one-sided transform of `length`. The inputs are three scalars: the
    sample rate, and the lowest and the highest frequency in hertz.
    """

    bands: Dim
    length: Dim
    dtype: DType = DType.F32

    def define(self, *inputs: Array) -> Stage:
        require(all(build.product(x.shape) == 1 for x in inputs), "the rate and the edges must be scalars.")
        rate, lowest, highest = (build.cast(x[(0,) * x.rank], DType.F64) for x in inputs)
        # The mel scale is 2595·log10(1 + hertz / 700), whose factor does not change an even spacing.
        low, high = (build.apply(Op.LOG1P, hertz / _MEL_KNEE) for hertz in (lowest, highest))

        def corner(number: Expr) -> Expr:
            pitch = low + build.cast(number, DType.F64) * (high - low) / build.cast(self.bands + 2, DType.F64)
            hertz = _MEL_KNEE * build.apply(Op.EXPM1, pitch)
            return build.apply(Op.FLOOR, build.cast(self.length + 1, DType.F64) * hertz / rate)

        corners = compute("corners", (self.bands + 2,), corner)

        def element(frequency: Expr, band: Expr) -> Expr:
            left, peak, right = (corners[band + offset] for offset in range(3))
            place = build.cast(frequency, DType.F64)
            side = build.select(
                place < peak, (place - left) / (peak - left), (right - place) / (right - peak)
            )
            return build.select(build.equal(place, peak), 1, build.maximum(side, 0))

        return compute("mel_weight_matrix", (self.length // 2 + 1, self.bands), element, self.dtype)
