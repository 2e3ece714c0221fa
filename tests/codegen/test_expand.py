"""The expansions against float64 NumPy, with multiply-adds fused or not, and as machine code."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import ynnviz as yv
from ynncore.codegen.expand import expand, library_function
from ynncore.evaluate.arrays import evaluate_expression
from ynncore.graph.operator import Primitive
from ynncore.ir import build, scalars
from ynncore.ir.expr import Apply, Op, Var
from ynncore.ir.stage import compute
from ynncore.ir.traverse import walk
from ynncore.ir.types import DType

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ORACLES = {
    Op.EXP: np.exp,
    Op.EXPM1: np.expm1,
    Op.LOG: np.log,
    Op.LOG1P: np.log1p,
    Op.SIGMOID: lambda x: np.exp(-np.logaddexp(0, -x)),
    Op.TANH: np.tanh,
    Op.ERF: np.vectorize(math.erf),
    Op.SIN: np.sin,
    Op.COS: np.cos,
    Op.TAN: np.tan,
    Op.CBRT: np.cbrt,
    Op.POW: np.power,
    Op.ATAN2: np.arctan2,
}
MANUAL = (Path(__file__).parents[2] / "docs/reference/numerics.md").read_text(encoding="utf-8")
BOUNDS = {Op(name): float(ulp) for name, ulp in re.findall(r"^\| `(\w+)` \| ([\d.]+) \|", MANUAL, re.M)}
SPECIAL = [0, 1e-45, 1e-39, 2**-126, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 7, 2**23 + 1, 2**24, 3.4e38, np.inf, np.nan]
SPECIAL += [-float(number) for number in SPECIAL]
# Overflow and underflow of exp, saturation, and the floats closest to a multiple of π/2.
EDGES = [
    88.72284,
    87.33654,
    103.97,
    9,
    3.92,
    1,
    0.5**0.5,
    math.pi / 2,
    math.pi,
    252.89821,
    16367173 * 2.0**72,
]
NARROW = [DType.F16, DType.BF16, DType.F8E4M3, DType.F8E5M2]


def floats(dtype=DType.F32, count=60_000):
    """Every magnitude, with more where the functions bend and around their edges."""
    rng = np.random.default_rng(0)
    anywhere = np.frombuffer(rng.bytes(count * dtype.bytes), dtype.numpy)
    edges = np.array(EDGES, dtype.numpy).view(f"i{dtype.bytes}")[:, None] + np.arange(-40, 40, dtype="i4")
    edges = edges.ravel().view(dtype.numpy)
    parts = [anywhere, rng.uniform(-105, 105, count), rng.normal(0, 3, count), edges, -edges, SPECIAL]
    return np.concatenate(parts, dtype=dtype.numpy)


def pairs(dtype=DType.F32):
    x = floats(dtype, 20_000)
    rng = np.random.default_rng(1)
    near_one = 1 + rng.normal(0, 1e-3, 20_000)
    left, right = np.meshgrid(SPECIAL, SPECIAL)
    first = [x, x, x, near_one, left.ravel()]
    second = [rng.permutation(x), rng.normal(0, 4, x.size), rng.integers(-9, 9, x.size)]
    second += [rng.normal(0, 5e4, 20_000), right.ravel()]
    return np.concatenate(first, dtype=dtype.numpy), np.concatenate(second, dtype=dtype.numpy)


def compiled(formula, arrays):
    class Formula(Primitive):
        def define(self, *inputs):
            return compute("y", inputs[0].shape, lambda i: formula(*(x.stored([i]) for x in inputs)))

    feeds = {f"x{i}": array.ravel() for i, array in enumerate(np.broadcast_arrays(*arrays))}
    y = Formula()(*(yv.input(name, x.shape, x.dtype).value for name, x in feeds.items()))
    return yv.Graph(y=yv.Tensor(y)).compile().run(feeds)["y"].reshape(np.broadcast(*arrays).shape)


@pytest.fixture(params=["unfused", "fused", "compiled"])
def run(request, monkeypatch):
    """Runs a one-node formula on arrays."""
    if request.param == "fused":
        monkeypatch.setitem(scalars.FUNCTIONS, Op.FMA, lambda a, b, c: a.astype(np.longdouble) * b + c)

    def run(formula, *arrays):
        values = {Var(f"x{i}", None, DType.of(array.dtype)): array for i, array in enumerate(arrays)}
        node = formula(*values)
        if request.param == "compiled":
            return compiled(formula, arrays)
        return evaluate_expression(node if library_function(node) else expand(node), values)

    return run


def applying(op):
    return lambda *operands: build.apply(op, *operands)


def assert_same(found, expected):
    """Equal, down to the signs of zeros. One NaN is as good as another."""
    assert found.dtype == expected.dtype
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.isnan(found), ~numbers)
    np.testing.assert_array_equal(*(a[numbers].view(f"u{a.itemsize}") for a in (found, expected)))


def assert_within(found, exact, ulps):
    rounded = exact.astype(found.dtype)
    ordinary = np.isfinite(rounded) & (exact != 0)
    assert_same(found[~ordinary], rounded[~ordinary])
    assert np.max(abs(found - exact)[ordinary] / np.spacing(abs(rounded[ordinary]))) <= ulps


@pytest.mark.parametrize("op", ORACLES)
def test_error_is_within_the_documented_bound(run, op):
    arrays = pairs() if op in (Op.POW, Op.ATAN2) else (floats(),)
    arrays = [np.where(np.isnan(array), np.nan, array) for array in arrays]
    found, exact = run(applying(op), *arrays), ORACLES[op](*(array.astype(np.float64) for array in arrays))
    if op in (Op.EXP, Op.SIGMOID):
        exact[(found == 0) & (exact < 2**-126)] = 0
    assert_within(found, exact, BOUNDS[op])


@pytest.mark.parametrize("op", [Op.TANH, Op.ERF, Op.SIGMOID])
def test_saturation_is_exact(run, op):
    assert np.nanmax(abs(run(applying(op), floats()))) == 1
    ends = run(applying(op), np.float32([-1e30, -100, 0, 100, 1e30]))
    assert ends.tolist() == ([0, 0, 0.5, 1, 1] if op is Op.SIGMOID else [-1, -1, 0, 1, 1])


def test_exp_of_zero_is_one(run):
    assert run(applying(Op.EXP), np.float32([0, -0.0])).tolist() == [1, 1]


@pytest.mark.parametrize("op", [op for op in ORACLES if op not in (Op.POW, Op.ATAN2)])
def test_float64_is_as_good_as_the_c_library(run, op):
    x = floats(DType.F64, 5000)
    wide = x.astype(np.longdouble)
    exact = 1 / (1 + np.exp(-wide)) if op is Op.SIGMOID else ORACLES[op](x if op is Op.ERF else wide)
    assert_within(run(applying(op), x), exact, 4)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 1, 2, 3, 4, 5, -2.5])
def test_constant_powers(run, dtype, exponent):
    x = floats(dtype, 5000)
    exact = (
        np.sqrt(x.astype(np.longdouble)) if exponent == 0.5 else np.power(x.astype(np.longdouble), exponent)
    )
    exact = np.where(np.isnan(x) & (exponent == 0), 1, exact)
    found = run(lambda x: build.apply(Op.POW, x, exponent), x)
    assert_within(np.broadcast_to(found, x.shape), exact, 3)


@pytest.mark.parametrize("dtype", [DType.I8, DType.U8, DType.I16, DType.I32, DType.U32, DType.I64])
def test_integer_powers_wrap(run, dtype):
    rng = np.random.default_rng(2)
    numbers = np.concatenate([np.arange(-4, 9), rng.integers(*dtype.limits, 12)]).astype(dtype.numpy)
    base, exponent = (grid.ravel() for grid in np.meshgrid(numbers, numbers))
    expected = [
        pow(a, b, 2**64) if b >= 0 or abs(a) == 1 else 0
        for a, b in zip(base.tolist(), exponent.tolist(), strict=True)
    ]
    assert_same(run(applying(Op.POW), base, exponent), np.array(expected, np.uint64).astype(dtype.numpy))
    assert_same(run(lambda x: build.apply(Op.POW, x, 11), numbers), numbers**11)


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
@pytest.mark.parametrize(
    ("op", "oracle"), [(Op.FLOOR, np.floor), (Op.CEIL, np.ceil), (Op.ROUND, np.rint), (Op.TRUNC, np.trunc)]
)
def test_rounding_is_exact(run, dtype, op, oracle):
    x = np.concatenate([floats(dtype, 5000), np.arange(-9, 9, 0.25)], dtype=dtype.numpy)
    assert_same(run(applying(op), x), oracle(x))


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
@pytest.mark.parametrize(
    ("op", "oracle"), [(Op.REM, np.fmod), (Op.MOD, np.mod), (Op.FLOORDIV, np.floor_divide)]
)
def test_remainders_are_exact(run, dtype, op, oracle):
    assert_same(run(applying(op), *pairs(dtype)), oracle(*pairs(dtype)))


@pytest.mark.parametrize("dtype", NARROW)
def test_narrow_floats_convert_exactly(run, dtype):
    every = np.arange(2**dtype.bits, dtype=f"u{dtype.bytes}").view(dtype.numpy)
    wide = every.astype(np.float32)
    assert_same(run(lambda x: build.cast(x, DType.F32), every), wide)
    ties = (wide[1:] / 2 + wide[:-1] / 2).view(np.int32)
    beside = (ties[:, None] + np.int32([-1, 0, 1])).ravel().view(np.float32)
    x = np.concatenate([wide, beside, floats(), [464, 464.1, 61439, 61440, 65519, 65520]], dtype=np.float32)
    assert_same(run(lambda x: build.cast(x, dtype), x), x.astype(dtype.numpy))


@pytest.mark.parametrize(("op", "most"), [(Op.EXP, 14), (Op.SIGMOID, 14), (Op.TANH, 14), (Op.ERF, 16)])
def test_the_common_activations_stay_short(op, most):
    nodes = walk(expand(build.apply(op, Var("x", None, DType.F32))))
    assert sum(isinstance(node, Apply) for node in nodes) <= most
