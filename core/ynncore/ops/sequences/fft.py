"""The fast Fourier transform as stages.

A signal is an array [..., time, part], whose last axis holds the real part and perhaps the imaginary one.
A length is split into small factors (Cooley and Tukey). Each factor is a product with a small matrix,
which the compiler vectorizes like any other. A length that has no such split, or is symbolic, becomes a
convolution of a length that has one (Bluestein).
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Constant, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import flat_index, unflat_index

_USUAL_RADIX = 32
_LARGEST_RADIX = 128
"""A prime factor up to this is still cheaper as a matrix than as a convolution."""
_SYMBOLIC_PASSES = 6
_SYMBOLIC_BITS = 36
_LARGEST_TABLE = 1 << 22
"""A larger table is computed when the graph runs, and not when it is defined."""

Complex: TypeAlias = tuple[Expr, Expr]


def fft(x: Array, sign: int) -> Array:
    """y[..., k] = Σ x[..., t]·exp(sign·2πi·k·t / n)"""
    radices = _small_factors(x.shape[-2])
    return _by_convolution(x, sign) if radices is None else _by_factors(x, radices, sign)


def _small_factors(length: Dim) -> list[int] | None:
    """As few factors as will do, of about one size."""
    if not isinstance(length, int):
        return None
    primes, rest = [], length
    for prime in range(2, _LARGEST_RADIX + 1):
        while rest % prime == 0 and rest > 1:
            primes.append(prime)
            rest //= prime
    if rest > 1:
        return None
    radices = [1] * max(math.ceil(math.log(max(length, 1), _USUAL_RADIX) - 1e-9), 1)
    for prime in reversed(primes):
        radices[radices.index(min(radices))] *= prime
    return [radix for radix in radices if radix > 1] or [1]


def _turns(name: str, shape: Sequence[Dim], count: Callable[..., Any], period: Dim, dtype: DType) -> Array:
    """exp(2πi·count / period) at each index, with the part last. `count` takes indices or NumPy arrays."""
    fixed = [size for size in shape if isinstance(size, int)]
    if isinstance(period, int) and len(fixed) == len(shape) and math.prod(fixed) <= _LARGEST_TABLE:
        angles = 2 * np.pi / period * (count(*np.indices(fixed)) % period)
        # Rounding makes the quarter turns exact.
        table = np.stack([np.cos(angles), np.sin(angles)], -1)
        return Constant.of(name, np.where(abs(table) < 1e-15, 0, table).astype(dtype.numpy))

    def element(*at: Expr) -> Expr:
        angle = (
            build.cast(count(*at[:-1]) % period, DType.F64) * (2 * math.pi) / build.cast(period, DType.F64)
        )
        return _part(at[-1], (build.apply(Op.COS, angle), build.apply(Op.SIN, angle)))

    return compute(name, (*shape, 2), element, dtype)


def _at(x: Array, *indices: Dim) -> Complex:
    real = x[(*indices, 0)]
    return real, x[(*indices, 1)] if x.shape[-1] == 2 else build.const(0, real.dtype)


def _part(part: Expr, number: Complex) -> Expr:
    return build.select(build.equal(part, 0), *number)


def _times(a: Complex, b: Complex) -> Complex:
    return a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]


def _by_factors(x: Array, radices: Sequence[Dim], sign: int) -> Stage:
    """Each pass turns one digit of the time, from the highest, into one of the frequency, from the lowest.

    Between passes the array is [..., *frequency digits, remaining time, part], highest digit first.
    """
    batch, dtype = x.shape[:-2], x.dtype.arithmetic
    state = x
    for number, radix in enumerate(radices):
        digits, rest = radices[:number][::-1], build.product(radices[number + 1 :])
        if digits:
            state = _twiddled(state, len(batch), radix, rest, sign)
        state = _butterflies(state, len(batch), radix, rest, _matrix(radix, state.shape[-1], sign, dtype))

    def in_order(*at: Expr) -> Expr:
        return state[(*at[:-2], *unflat_index(at[-2], radices[::-1]), 0, at[-1])]

    return compute("spectrum", (*batch, x.shape[-2], 2), in_order)


def _matrix(radix: Dim, parts: Dim, sign: int, dtype: DType) -> Stage:
    """The transform of length `radix`, as a real matrix [frequency, its part, time, its part]."""
    turns = _turns("turns", (radix, radix), lambda k, t: sign * k * t, radix, dtype)

    def element(frequency: Expr, part: Expr, time: Expr, given_part: Expr) -> Expr:
        cos, sin = _at(turns, frequency, time)
        return _part(given_part, (_part(part, (cos, sin)), _part(part, (-sin, cos))))

    return compute("matrix", (radix, 2, radix, parts), element)


def _twiddled(state: Array, batch_rank: int, radix: Dim, rest: Dim, sign: int) -> Stage:
    """Each element turned by its frequency so far, times the highest digit of its remaining time."""
    digits = state.shape[batch_rank:-2]
    done = build.product(digits)
    turns = _turns("twiddles", (done, radix), lambda k, t: sign * k * t, build.dim(done * radix), state.dtype)

    def element(*at: Expr) -> Expr:
        *outer, digit, time, part = at
        turn = _at(turns, flat_index(outer[batch_rank:], digits), digit)
        return _part(part, _times(_at(state, *outer, digit * rest + time), turn))

    split = compute("twiddled", (*state.shape[:-2], radix, rest, 2), element)
    return compute(
        "joined", state.shape, lambda *at: split[(*at[:-2], at[-2] // rest, at[-2] % rest, at[-1])]
    )


def _butterflies(state: Array, batch_rank: int, radix: Dim, rest: Dim, matrix: Array) -> Stage:
    digit, given_part = build.axis("digit", radix), build.axis("given_part", state.shape[-1])

    def element(*at: Expr) -> Expr:
        batch, (frequency, *earlier, time, part) = at[:batch_rank], at[batch_rank:]
        value = state[(*batch, *earlier, digit * rest + time, given_part)]
        return build.reduce(Op.ADD, [digit, given_part], value * matrix[frequency, part, digit, given_part])

    shape = (*state.shape[:batch_rank], radix, *state.shape[batch_rank:-2], rest, 2)
    return compute("butterflies", shape, element)


def _power_of_two_radices(least: Dim) -> Sequence[Dim]:
    """Factors whose product is the first power of two from `least` on."""
    if isinstance(least, int):
        return _small_factors(1 << (least - 1).bit_length()) or ()
    radices = []
    for first_bit in range(_SYMBOLIC_PASSES):
        radix = build.const(1)
        for doublings, bit in enumerate(range(first_bit, _SYMBOLIC_BITS, _SYMBOLIC_PASSES), 1):
            radix = build.select(least > 1 << bit, 1 << doublings, radix)
        radices.append(build.dim(radix))
    return radices


def _by_convolution(x: Array, sign: int) -> Stage:
    """Since 2·k·t = k² + t² − (k − t)², the transform is a convolution between two products with a chirp."""
    batch, length, dtype = x.shape[:-2], x.shape[-2], x.dtype.arithmetic
    radices = _power_of_two_radices(build.dim(2 * length - 1))
    padded = build.product(radices)
    chirp = _turns("chirp", (length,), lambda t: sign * t * t, build.dim(2 * length), dtype)

    def chirped(*at: Expr) -> Expr:
        return build.guard(at[-2] < length, _part(at[-1], _times(_at(x, *at[:-1]), _at(chirp, at[-2]))), 0)

    def response(time: Expr, part: Expr) -> Expr:
        distance = build.minimum(time, padded - time)
        cos, sin = _at(chirp, distance)
        return build.guard(distance < length, _part(part, (cos, -sin)) / build.cast(padded, dtype), 0)

    signal = _by_factors(compute("chirped", (*batch, padded, 2), chirped), radices, -1)
    gains = _by_factors(compute("response", (padded, 2), response), radices, -1)
    filtered = compute(
        "filtered", signal.shape, lambda *at: _part(at[-1], _times(_at(signal, *at[:-1]), _at(gains, at[-2])))
    )
    convolved = _by_factors(filtered, radices, 1)
    return compute(
        "spectrum",
        (*batch, length, 2),
        lambda *at: _part(at[-1], _times(_at(convolved, *at[:-1]), _at(chirp, at[-2]))),
    )
