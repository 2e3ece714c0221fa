"""The same Python expression on a tensor and on an array gives the same result."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import ynnviz as yv
from ynnviz.api.graph.graph import Graph
from ynnviz.api.tensor import tensor

X = np.random.default_rng(0).standard_normal((3, 4, 5), np.float32)
ROW = X[0, 0] + 3
WITH_NAN = np.where(X > 1, np.nan, X.round())
INTEGERS = (X * 40).astype(np.int16)


def check(data, ours, theirs=None, symbolic=(False, True)):
    expected = np.asarray((theirs or ours)(data))
    for named in symbolic:
        shape = [f"S{axis}" for axis in range(data.ndim)] if named else data.shape
        y = ours(tensor.input("x", shape, data.dtype))
        for actual in (y.numpy(x=data), Graph(y=y).compile().run(x=data)["y"]):
            assert_allclose(actual, expected, rtol=1e-5, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: 2 - x * 3 + ROW / x,
        lambda x: np.float32(2) ** x + abs(-x) ** 0.5,
        lambda x: x // 0.75 + 7 % x,
        lambda x: (x > 0) & (x <= ROW) | (x == x[0]) ^ ~(x != 1),
        lambda x: x * (x <= 0.5),
        lambda x: x @ ROW,
        lambda x: X[0].T @ x,
        lambda x: x @ x.mT,
        lambda x: x.T.reshape(-1, 6).swapaxes(0, -1),
        lambda x: x.transpose((1, -1, 0)).flatten(),
        lambda x: x.clip(-0.5, ROW - 3).clip(None, 0.2),
        lambda x: x.astype(np.float64).take([[7, -1]]),
        lambda x: x[:1, :, None].squeeze((0, 2)).cumsum(1),
    ],
)
def test_expressions(expression):
    check(X, expression)


@pytest.mark.parametrize(
    "expression",
    [
        lambda x: (
            x // 7,
            x % -7,
            x >> 2,
            1 << (x & 3),
            x * x,
            x / 4,
            x + 0.5,
            x.clip(-3, 9),
            x.clip(0.5, 2),
        ),
        lambda x: (x.sum(1), x.prod(0), x.cumsum(), (x > 0).sum(), x.astype(np.uint8).sum(), x.any(2)),
    ],
)
def test_integers(expression):
    results = expression(tensor.constant(INTEGERS))
    for actual, expected in zip(results, expression(INTEGERS), strict=True):
        assert_array_equal(actual.numpy(), expected)


@pytest.mark.parametrize("name", ["sum", "prod", "min", "max", "mean", "var", "std", "any", "all"])
@pytest.mark.parametrize("axis", [None, -1, (0, 2), ()])
@pytest.mark.parametrize("data", [X, WITH_NAN], ids=["finite", "nan"])
def test_reductions(name, axis, data):
    check(data, lambda x: getattr(x, name)(axis, keepdims=axis == -1))


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("data", [WITH_NAN, INTEGERS // 30, X > 0, np.full((3, 4, 5), -np.inf)])
def test_positions_of_extremes(name, data):
    check(data, lambda x: getattr(x, name)())
    check(data, lambda x: getattr(x, name)(1, keepdims=True))
    check(data, lambda x: getattr(x, name)(2, last=True), lambda x: 4 - getattr(x[..., ::-1], name)(2))


def test_python_s_round():
    check(X, round, np.round)


def test_initial_values():
    check(X, lambda x: x.max(0, initial=0.5))
    check(X, lambda x: x.sum_squared(1, initial=x[:, 0]), lambda x: (x * x).sum(1) + x[:, 0])
    check(X, lambda x: x.min_max(1), lambda x: np.stack([x.min(1), x.max(1)]))


def test_every_slice():
    ends = (None, -9, -2, 0, 1, 4, 10**30)
    for start, stop, step in itertools.product(ends, ends, (None, 2, -1, -3)):
        check(ROW, lambda x, key=slice(start, stop, step): x[key])


@pytest.mark.parametrize(
    "key",
    [
        np.s_[-1],
        np.s_[1, 2, 3],
        np.s_[..., None, 1],
        np.s_[()],
        np.s_[:, [2, -1]],
        np.s_[1, :, [0, 4]],
        np.s_[:, 1, [[0], [4]]],
        np.s_[None, [1], ..., 2],
        np.s_[:, [1, 2], None, 0],
        np.s_[[]],
    ],
    ids=str,
)
def test_indexing(key):
    check(X, lambda x: x[key])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("amounts", [1, (1, 2), ((0, 0), (9, 2), (1, 11))])
def test_padding(mode, amounts):
    for data in (X, X[:, :1]):
        check(data, lambda x: x.pad(amounts, mode), lambda x: np.pad(x, amounts, mode))


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("tile", [(2, 1, 1, 3)]), ("tile", [2]), ("flip", [(0, 2)]), ("expand_dims", [(4, 0)])],
)
def test_methods_that_are_functions_in_numpy(name, arguments):
    check(X, lambda x: getattr(x, name)(*arguments), lambda x: getattr(np, name)(x, *arguments))


def test_splitting_and_joining():
    for sections in (2, [1, -1, 9]):
        pieces = tensor.input("x", ("A", "B", 5)).split(sections, 1)
        for piece, expected in zip(pieces, np.split(X, sections, 1), strict=True):
            assert_array_equal(piece.numpy(x=X), expected, strict=True)
    check(X, lambda x: tensor.concatenate([x, X, x[:, :0]], 1), lambda x: np.concatenate([x, x], 1))
    check(X, lambda x: tensor.stack(list(x[:, 0].reshape(3, 5)), -1), lambda x: x[:, 0].T)
    check(X, lambda x: tensor.where(x > 0, 1, x), lambda x: np.where(x > 0, 1, x))


def test_sizes_as_numbers():
    check(X, lambda x: x / x.shape[1] + x[: x.shape[0] - 1].size)
    check(
        X,
        lambda x: tensor.iota(x.shape) + x.shape_tensor()[1] + (x > 9),
        lambda x: np.arange(4, 64).reshape(x.shape),
    )


def test_empty_tensors_and_extreme_ranks():
    check(np.zeros((2, 0), np.float32), lambda x: x @ np.zeros((0, 3), np.float32))
    check(np.zeros((2, 0), np.float32), lambda x: x.reshape(0, 7).sum(0))
    check(np.array(2, np.float32), lambda x: (x * x).sum()[None].reshape(()))
    check(X.reshape(1, 3, 1, 2, 2, 1, 1, 5), lambda x: (x @ X[0].T).T)
    pictures = tensor.input("x", ("N", 6, 6, 3)).conv2d(4, 3).max_pool(2).deconv2d(2, 3, stride=2).softmax()
    assert pictures.numpy(x=np.zeros((0, 6, 6, 3))).shape == (0, 6, 6, 2)


def test_a_chain_of_slices_keeps_a_symbolic_size_short():
    y = yv.input("x", ("N", 4))
    for _ in range(30):
        y = y[1:-1]
    assert len(str(y.shape[0])) < 1000
    for rows in (3, 64):
        x = np.arange(rows * 4, dtype=np.float32).reshape(rows, 4)
        np.testing.assert_array_equal(y.numpy(x=x), x[30:-30])
