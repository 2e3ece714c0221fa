"""Derives the tables in `ynncore.codegen.expand.coefficients`. Run it to print them."""

import math

import numpy as np
from numpy.polynomial.polynomial import polyval, polyvander

HALF_LN2 = math.log(2) / 2


def nodes(low, high):
    """Points that crowd towards the ends, where a fit's error changes fastest."""
    return low + (high - low) * (1 - np.cos(np.pi * (np.arange(4000) + 0.5) / 4000)) / 2


def minimax(x, target, weight, above, below=0):
    """P with `above` terms and Q = 1 + `below` terms that minimize max |weight·(P/Q − target)|.

    Lawson's iteration repeats least squares, giving more emphasis to the points that fit worst.
    """
    basis = np.hstack([polyvander(x, above - 1), -target[:, None] * polyvander(x, below)[:, 1:]])
    emphasis, denominator = np.ones_like(x), np.ones_like(x)
    for _ in range(300):
        scale = np.sqrt(emphasis) * weight / denominator
        rows = basis * scale[:, None]
        norms = np.linalg.norm(rows, axis=0)
        solution = np.linalg.lstsq(rows / norms, target * scale)[0] / norms
        p, q = solution[:above], np.r_[1, solution[above:]]
        denominator = polyval(x, q)
        emphasis *= abs(weight * (polyval(x, p) / denominator - target)) + 1e-18
        emphasis /= emphasis.max()
    return p, q


def series(x, values, start, terms):
    """A polynomial that begins with `start`, fitted for relative error with `terms` more terms."""
    power = x ** len(start)
    return np.r_[start, minimax(x, (values - polyval(x, start)) / power, abs(power / values), terms)[0]]


def odd_ratio(function, limit, above, below):
    """P and Q with function(x) ≈ x·P(x²)/Q(x²) up to `limit`."""
    x = nodes(0, limit)
    target = np.vectorize(function)(x) / x
    return minimax(x * x, target, 1 / target, above, below)


def tables():
    upward, centred = nodes(0, 2 * HALF_LN2), nodes(-HALF_LN2, HALF_LN2)
    near_one, octant, unit = nodes(0.5**0.5 - 1, 2**0.5 - 1), nodes(0, 0.79), nodes(0, 1)
    tanh, erf = odd_ratio(math.tanh, 9, 5, 4), odd_ratio(math.erf, 3.92, 6, 5)
    return {
        "EXP_UPWARD": series(upward, np.exp(upward), [1], 5),
        "EXP_CENTRED": series(centred, np.exp(centred), [1], 5),
        "EXPM1": series(centred, np.expm1(centred) / centred, [1], 5)[1:],
        "LOG1P": series(near_one, np.log1p(near_one) / near_one, [1], 8)[1:],
        "SIN": series(octant**2, np.sin(octant) / octant, [1], 3)[1:],
        "COS": series(octant**2, np.cos(octant), [1], 4),
        "ATAN": series(unit**2, np.arctan(unit) / unit, [1], 8)[1:],
        "TANH_ABOVE": np.r_[1, tanh[0][1:]],
        "TANH_BELOW": tanh[1],
        "ERF_ABOVE": erf[0],
        "ERF_BELOW": erf[1],
    }


if __name__ == "__main__":
    for name, table in tables().items():
        print(f"{name} = ({', '.join(str(np.float32(c)) for c in table)})")
