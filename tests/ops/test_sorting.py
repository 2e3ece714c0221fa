import numpy as np
import pytest

import ynnviz as yv


@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int64", "bool"])
@pytest.mark.parametrize("descending", [False, True])
def test_equal_elements_keep_their_order(dtype, descending, engine):
    data = np.random.default_rng(0).integers(0, 4, (9, 3)).astype(dtype)
    x = yv.input("x", ("N", 3), dtype)
    (values, positions), (top, at) = x.sort(0, descending), x.topk(4, 0, descending)
    results = engine(yv.Graph(values=values, positions=positions, top=top, at=at).engine)({"x": data})
    order = np.argsort(data.astype(int) * (-1 if descending else 1), 0, "stable")
    ordered = np.take_along_axis(data, order, 0)
    for actual, expected in zip(results.values(), (ordered, order, ordered[:4], order[:4]), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_nan_is_the_greatest():
    x = yv.constant([1.0, np.nan, np.inf, -2.0])
    assert x.topk(2)[1].numpy().tolist() == [1, 2]
    assert x.sort()[1].numpy().tolist() == [3, 0, 2, 1]


def test_quantized_values_keep_their_scale():
    values, positions = yv.constant([0.5, -1.0, 2.0]).quantize(0.25, 3).topk(2)
    assert values.dequantize().numpy().tolist() == [2.0, 0.5]
    assert positions.numpy().tolist() == [2, 0]


def test_k_must_fit_the_axis():
    with pytest.raises(yv.ShapeError, match="k is 4, but must be from 0 to the 3 of axis 0"):
        yv.input("x", (3,)).topk(4)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize("k", [0, 1, 7, 50])
def test_the_first_few_of_long_rows_are_those_of_a_full_sort(k, largest, engine):
    random = np.random.default_rng(k)
    data = random.normal(0, 20, (3, 200, 4)).round().astype("float32")
    data[0, :, 0], data[0, ::2, 1], data[0, 5:8, 2], data[1, ::3] = 0, np.nan, np.nan, -np.inf
    graph = yv.Graph(at=yv.input("x", (3, "T", 4)).topk(k, 1, largest)[1])
    keys = np.nan_to_num(data, nan=1e6, neginf=-1e6) * (-1 if largest else 1)
    np.testing.assert_array_equal(
        engine(graph.engine)({"x": data})["at"], np.argsort(keys, 1, "stable")[:, :k]
    )
