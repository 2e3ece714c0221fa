import numpy as np
import pytest

import ynnviz as yv
from ynncore.ops.products.determinant import Det


@pytest.mark.parametrize("size", [0, 1, 3, 20])
def test_against_numpy(run, size):
    x = np.random.default_rng(0).standard_normal((5, size, size))
    np.testing.assert_allclose(run(Det(), x, symbolic=(0,)), np.linalg.det(x), 1e-11)


def test_zero_pivots_singular_matrices_and_extreme_scales(run):
    x = np.float32(
        [np.eye(4)[[1, 2, 3, 0]], np.ones((4, 4)), np.zeros((4, 4)), np.diag([1e30, 1e30, 1e-30, 2e-30])]
    )
    np.testing.assert_allclose(run(Det(), x), [-1, 0, 0, 2], 1e-6)


def test_a_matrix_past_the_limit_is_refused(run):
    with pytest.raises(yv.ShapeError, match="at most 1024 rows"):
        run(Det(), np.zeros((1025, 1025), np.float32))
