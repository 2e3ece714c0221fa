import numpy as np
import pytest

from ynncore.ops.pointwise import trigonometric

NUMPY_NAMES = {"Asin": "arcsin", "Acos": "arccos", "Atan": "arctan", "Sinh": "sinh", "Cosh": "cosh"}
NUMPY_NAMES |= {"Asinh": "arcsinh", "Acosh": "arccosh", "Atanh": "arctanh"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", NUMPY_NAMES)
def test_within_a_few_units_over_the_whole_range(run, name, dtype):
    limits = np.finfo(dtype)
    near_one = 1 + np.outer([-1, 1], np.geomspace(limits.eps, 0.9, 50)).ravel()
    sizes = [*np.geomspace(1e-30, limits.max / 2, 400), *np.linspace(0, 25, 200), *near_one]
    sizes += [1, limits.max, np.log(limits.max) + 0.5, np.inf, np.nan]
    x = np.outer([1, -1], sizes).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, NUMPY_NAMES[name])(x.astype(np.float64)).astype(dtype)
    actual = run(getattr(trigonometric, name)(), x)
    np.testing.assert_allclose(actual, expected, 5 * limits.eps)
    np.testing.assert_array_equal(np.signbit(actual[expected == 0]), np.signbit(expected[expected == 0]))
