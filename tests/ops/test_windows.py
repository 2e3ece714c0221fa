"""Deconvolution, pools and resizing against ONNX Runtime, on seeded random geometry."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ynncore.errors import RunError, ShapeError
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.spatial.pooling import ArgmaxPool, AveragePool, MaxPool, Unpool
from ynncore.ops.spatial.resize import Resize


def draw(generator, low, high, count):
    return tuple(generator.integers(low, high + 1, count).tolist())


def normal(generator, *shape):
    return generator.standard_normal(shape, np.float32)


def last(array):
    return np.moveaxis(array, 1, -1)


def row(*values):
    return np.float32(values).reshape(1, 1, -1)


@pytest.mark.parametrize("seed", range(60))
def test_deconvolution(seed, run, reference):
    generator = np.random.default_rng(seed)
    count, groups, depth, outputs = draw(generator, 1, 3, 4)
    window, strides, dilations = (draw(generator, 1, top, count) for top in (5, 5 - count, 1 + seed % 3))
    before, after = draw(generator, 0, 2, count), draw(generator, 0, 2, count)
    extra = tuple(int(generator.integers(stride)) for stride in strides)
    x = normal(generator, 2, groups * depth, *draw(generator, 5, 6, count))
    weights, bias = normal(generator, groups * depth, outputs, *window), normal(generator, groups * outputs)
    steps = {"strides": strides, "dilations": dilations, "output_padding": extra}
    expected = reference("ConvTranspose", x, weights, bias, pads=before + after, group=groups, **steps)
    operator = Deconv(
        padding=tuple(zip(before, after, strict=True)), channels_first=True, groups=groups, **steps
    )
    assert_allclose(run(operator, x, weights, bias, symbolic=(0, 2)), expected, atol=1e-4)
    filters = np.moveaxis(weights.reshape(groups, depth, outputs, *window), 1, -1).reshape(-1, *window, depth)
    actual = run(replace(operator, channels_first=False), last(x), filters, bias)
    assert_allclose(actual, last(expected), atol=1e-4)


@pytest.mark.parametrize("cells", [2, 3, 4, 5])
@pytest.mark.parametrize(("padding", "mode"), [("same", "SAME_UPPER"), ("same_lower", "SAME_LOWER")])
def test_deconvolution_with_same_padding(cells, padding, mode, run, reference):
    x, weights = row(1, 2, 3), row(*10.0 ** np.arange(cells))
    expected = reference("ConvTranspose", x, weights, strides=[2], auto_pad=mode)
    assert_array_equal(run(Deconv((2,), (1,), padding, True), x, weights), expected)


def test_deconvolution_spreads_nan_no_further_than_its_window(run):
    y = run(Deconv((2,), (1,), "valid", True), row(1, np.nan, 1), row(1, 1, 1))
    assert_array_equal(y, row(1, 1, np.nan, np.nan, np.nan, 1, 1))


@pytest.mark.parametrize("seed", range(60))
def test_pools(seed, run, reference):
    generator = np.random.default_rng(seed)
    count = 1 + seed % 3
    window, strides, dilations = (draw(generator, low, high, count) for low, high in ((2, 3), (1, 3), (1, 2)))
    before, after = draw(generator, 0, 1, count), draw(generator, 0, 1, count)
    ceil_mode, option = draw(generator, 0, 1, 2)
    x = normal(generator, 2, 3, *draw(generator, 5, 8, count))
    shared = {"strides": strides, "dilations": dilations, "ceil_mode": ceil_mode}
    theirs = shared | {"kernel_shape": window, "pads": before + after}
    ours = shared | {"window": window, "padding": tuple(zip(before, after, strict=True))}

    means = reference("AveragePool", x, count_include_pad=option, **theirs)
    assert_allclose(run(AveragePool(count_include_pad=option, **ours), last(x)), last(means), atol=1e-6)
    average = AveragePool(count_include_pad=option, channels_first=True, **ours)
    assert_allclose(run(average, x, symbolic=(2,)), means, atol=1e-6)

    x = x.round()
    maxima, positions = reference("MaxPool", x, count=2, storage_order=option, **theirs)
    assert_array_equal(run(MaxPool(**ours), last(x), symbolic=(1,)), last(maxima))
    actual = run(ArgmaxPool(channels_first=True, whole_tensor=True, column_major=option, **ours), x)
    assert_array_equal(actual[0], maxima)
    assert_array_equal(actual[1], positions)


def test_padding_never_wins_a_pool(run):
    pool = ArgmaxPool((2,), (1,), ((1, 1),), True, window=(2,))
    values, positions = run(pool, row(-np.inf, np.nan, 1, -np.inf))
    assert_array_equal(values, row(-np.inf, np.nan, -np.inf))
    assert_array_equal(positions, row(0, 1, 3))
    assert_array_equal(run(pool, np.zeros((1, 1, 4), np.uint8))[1], row(0, 1, 3))


@pytest.mark.parametrize(("window", "stride"), [(2, 2), (3, 2), (3, 1), (2, 3)])
def test_unpooling(window, stride, run, reference):
    x = normal(np.random.default_rng(0), 2, 3, window + 2 * stride, window + 3 * stride)
    geometry = {"kernel_shape": [window] * 2, "strides": [stride] * 2}
    values, positions = reference("MaxPool", x, count=2, **geometry)
    unpool = Unpool((window,) * 2, (stride,) * 2, x.shape[2:], channels_first=True, whole_tensor=True)
    assert_array_equal(run(unpool, values, positions), reference("MaxUnpool", values, positions, **geometry))
    for wrong in (positions[..., ::-1], positions - x.size, positions + x.size):
        with pytest.raises(RunError, match="outside its own window"):
            run(unpool, values, wrong)


@pytest.mark.parametrize("coordinates", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"])
@pytest.mark.parametrize("sizes", [(16, 4), (1, 8), (2, 32)])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "linear"},
        {"mode": "cubic"},
        {"mode": "cubic", "exclude_outside": True},
        *(
            {"mode": "nearest", "rounding": r}
            for r in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")
        ),
    ],
    ids=str,
)
def test_resize(coordinates, sizes, options, run, reference):
    x = normal(np.random.default_rng(1), 1, 2, 5, 8)
    theirs = {{"rounding": "nearest_mode"}.get(key, key): value for key, value in options.items()}
    shape = np.int64([1, 2, *sizes])
    expected = reference("Resize", x, None, None, shape, coordinate_transformation_mode=coordinates, **theirs)
    operator = Resize((2, 3), sizes, coordinates=coordinates, **options)
    assert_allclose(run(operator, x), expected, atol=1e-4)
    assert_allclose(run(operator, x, symbolic=(2, 3)), expected, atol=1e-4)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_with_antialiasing(mode, run, reference):
    x = normal(np.random.default_rng(1), 1, 2, 17, 8)
    expected = reference(
        "Resize", x, None, None, np.int64([1, 2, 5, 11]), mode=mode, antialias=1, exclude_outside=1
    )
    operator = Resize((2, 3), (5, 11), mode=mode, antialias=True, exclude_outside=True)
    assert_allclose(run(operator, x, symbolic=(2,)), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("operator", "inputs", "expected"),
    [
        (Conv((2,), (2,), "same", True), [row(1, 2, 3, 4, 5, 6), row(1, 1, 1)], [6, 12, 10]),
        (
            AveragePool((2,), (1,), ((1, 1),), True, True, True, window=(3,)),
            [row(1, 2, 3, 4, 5, 6)],
            [1, 3, 5, 3],
        ),
        (AveragePool((1,), (1,), "same_lower", True, False, True, window=(3,)), [row(3, 6, 9)], [3, 6, 5]),
        (
            Deconv((2,), (1,), ((1, 1),), True, output_padding=(1,)),
            [row(1, 2), row(1, 10, 100), np.float32([0.5])],
            [10.5, 102.5, 20.5, 200.5],
        ),
        (Deconv((2,), (1,), ((1, 1),), True), [row(1, 2, 3), row(1, 10, 100)], [10, 102, 20, 203, 30]),
    ],
)
def test_known_answers(operator, inputs, expected, run):
    assert_array_equal(run(operator, *inputs), row(*expected))


def test_a_window_larger_than_the_input_is_refused(run):
    with pytest.raises(ShapeError, match="spanning 3 cells does not fit in the 2"):
        run(MaxPool((2,), (1,), "valid", True, window=(3,)), row(1, 2))
