"""The simplifier, its constant bounds and its intervals, against Python's integers on random expressions."""

import itertools
import operator
import pickle
import random

import numpy as np
import pytest

from ynncore.evaluate.arrays import evaluate_expression
from ynncore.ir import algebra, build, scalars
from ynncore.ir.expr import Apply, Const, Op, Select, Sum, Symbol, Var
from ynncore.ir.symbolic_bounds import Interval, interval
from ynncore.ir.traverse import substitute
from ynncore.ir.types import DType

N, M = Symbol("N"), Symbol("M")
AXES = (build.axis("i", 4), build.axis("j", 12), build.axis("k", N), build.axis("m", 2 * M + 1))
MEANINGS = {
    Op.ADD: operator.add,
    Op.SUB: operator.sub,
    Op.MUL: operator.mul,
    Op.FLOORDIV: lambda a, b: a // b if b else 0,
    Op.MOD: lambda a, b: a % b if b else 0,
    Op.MIN: min,
    Op.MAX: max,
    Op.LT: operator.lt,
    Op.LE: operator.le,
    Op.EQ: operator.eq,
    Op.NE: operator.ne,
}
DIVISORS = (1, 2, 2, 3, 4, 4, 6, 8, 12, -2, 0, N, N, M + 1, 2 * N, 2 * M + 1)


def random_tree(draw, depth):
    """An index as nested tuples, leaning to the quotients and remainders that reshapes and tiles make."""
    if depth == 0:
        return draw.choice((*AXES, *AXES, N, M, draw.randint(-5, 9)))
    a, b = random_tree(draw, depth - 1), random_tree(draw, draw.randrange(depth))
    d = draw.choice(DIVISORS)
    comparison = (draw.choice((Op.LT, Op.LE, Op.EQ, Op.NE)), a, b)
    return draw.choice(
        [
            (draw.choice((Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX)), a, b),
            (draw.choice((Op.MIN, Op.MAX)), a, draw.randint(-2, 9)),
            (Op.FLOORDIV, a, d),
            (Op.MOD, a, d),
            (Op.ADD, (Op.MUL, a, d), b),
            (Op.ADD, (Op.MUL, (Op.FLOORDIV, a, d), d), (Op.MOD, a, d)),
            (Op.FLOORDIV, (Op.ADD, (Op.SUB, a, (Op.MOD, a, d)), b), d),
            ("select", comparison, a, b),
        ]
    )


def built(tree):
    match tree:
        case ("select", *parts):
            return build.select(*map(built, parts))
        case (op, left, right):
            return build.apply(op, built(left), built(right))
    return build.const(tree)


def value(item, point):
    """A tree or an expression at a point, with no help from the simplifier."""
    match item:
        case ("select", condition, then, otherwise) | Select(condition, then, otherwise):
            return value(then if value(condition, point) else otherwise, point)
        case (op, left, right) | Apply(op, (left, right)):
            return MEANINGS[op](value(left, point), value(right, point))
        case Sum(terms, offset):
            return offset + sum(c * np.prod([value(f, point) for f in fs], dtype=object) for fs, c in terms)
        case Const(number):
            return number
        case Var() | Symbol():
            return point[item]
    return item


def random_point(draw):
    point = {N: draw.randint(1, 9), M: draw.randint(0, 5)}
    return point | {axis: draw.randrange(value(axis.extent, point)) for axis in AXES}


def trees(seed, count=150):
    draw = random.Random(seed)
    return draw, [random_tree(draw, draw.randint(1, 4)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(10))
def test_simplified_indices_keep_their_values_and_their_limits(seed):
    draw, drawn = trees(seed)
    for tree in drawn:
        expr = built(tree)
        for point in (random_point(draw) for _ in range(12)):
            expected = value(tree, point)
            assert value(expr, point) == expected, (tree, expr, point)
            assert expr.limits[0] <= expected <= expr.limits[1], (expr, point)
            assert expected >= 0 or not algebra.is_nonnegative(expr), (expr, point)
            assert expected % (algebra.content(expr) or expected or 1) == 0, (expr, point)
        assert substitute(expr, {key: build.const(n) for key, n in point.items()}) is build.const(expected)


@pytest.mark.parametrize("seed", range(5))
def test_an_interval_holds_every_value(seed):
    (draw, drawn), (i, j, *_), found = trees(seed), AXES, 0
    for expr in map(built, drawn):
        start = draw.choice((build.const(2), i, 3 * i))
        if (bounds := interval(expr, {j: Interval.of(start, start + 2)})) is None:
            continue
        found += 1
        for point, step in itertools.product([random_point(draw) for _ in range(4)], range(3)):
            low, high = value(bounds.low, point), value(bounds.high, point)
            assert low <= value(expr, point | {j: value(start, point) + step}) <= high, (expr, start, point)
            assert bounds.max_length is None or high - low <= value(bounds.max_length, point), (
                expr,
                start,
                point,
            )
    assert found > len(drawn) / 2


def test_equal_indices_are_one_object():
    i, j, k, _ = AXES
    assert (N + M) * (N - M) is N * N - M * M
    assert ((4 * j + i) // 4, (4 * j + i) % 4) == (j, i)
    assert ((N * j + k) // N, (N * j + k) % N) == (j, k)
    assert j // 5 * 5 + j % 5 is j
    assert ((N - 1) // 2 + 1 - 1) // 2 + 1 is (N + 3) // 4
    assert build.minimum(k, N) is k
    assert all(pickle.loads(pickle.dumps(expr)) is expr for expr in map(built, trees(0, 30)[1]))


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64, DType.I8, DType.U8, DType.I32], ids=str)
@pytest.mark.parametrize("op", [Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MIN, Op.MAX], ids=lambda op: op.name)
def test_no_rule_changes_a_bit_of_a_number(op, dtype):
    special = [-0.0, np.nan, -1.5] if dtype.is_float else []
    numbers, x = np.array([0, 1, 7, *dtype.limits, *special], dtype.numpy), Var("x", None, dtype)
    for number, order in itertools.product(numbers, (slice(None), slice(None, None, -1))):
        expr = build.apply(op, *(x, build.const(number.item(), dtype))[order])
        with np.errstate(all="ignore"):
            expected = scalars.FUNCTIONS[op](*(numbers, np.full_like(numbers, number))[order])
        actual = evaluate_expression(expr, {x: numbers})
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()
