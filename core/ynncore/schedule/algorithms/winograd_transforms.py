"""The three transforms of Winograd's F(m, 3), from the Cook-Toom construction."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

import numpy as np

from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.types import Data

POINTS = {2: (0.0, 1.0, -1.0), 4: (0.0, 0.625, -0.625, 1.5, -1.5)}
"""Where the polynomials are evaluated, besides infinity. Those of F(4) keep float32's error low."""


@cache
def _input_matrix(tile: int) -> list[list[float]]:
    points = POINTS[tile]
    roots = [*([other for other in points if other != point] for point in points), points]
    return [[*np.poly(each)[::-1].tolist(), 0.0][: tile + 2] for each in roots]


def filter_matrix(tile: int) -> Data:
    points = np.array(POINTS[tile])
    scales = [np.prod([point - other for other in points if other != point]) for point in points]
    return np.vstack([np.vander(points, 3, increasing=True) / np.array(scales)[:, None], [0, 0, 1]])


def _combine(terms: Sequence[tuple[float, Expr]]) -> Expr:
    """Σ coefficient·value, in as few instructions as it takes."""
    (first, value), *rest = sorted((term for term in terms if term[0]), key=lambda term: term[0] != 1)
    total = value * first
    for coefficient, value in rest:
        if abs(coefficient) == 1:
            total = total + value if coefficient > 0 else total - value
        else:
            total = build.apply(Op.FMA, value, coefficient, total)
    return total


def transform_input(tile: int, cells: Sequence[Expr]) -> list[Expr]:
    """The rows for a point and its negative share their even and their odd parts."""
    rows = []
    for coefficients in _input_matrix(tile):
        parts = []
        for parity in (0, 1):
            terms = [
                (c, cell) for c, cell in zip(coefficients[parity::2], cells[parity::2], strict=True) if c
            ]
            if terms:
                parts.append((terms[-1][0], _combine([(c / terms[-1][0], cell) for c, cell in terms])))
        rows.append(_combine(parts))
    return rows


def transform_output(tile: int, products: Sequence[Expr]) -> list[Expr]:
    rows = []
    for power in range(tile):
        terms = [(float(power == 0), products[0]), (float(power == tile - 1), products[-1])]
        for place in range(1, tile + 1, 2):
            pair = (
                products[place] - products[place + 1] if power % 2 else products[place] + products[place + 1]
            )
            terms.append((POINTS[tile][place] ** power, pair))
        rows.append(_combine(terms))
    return rows
