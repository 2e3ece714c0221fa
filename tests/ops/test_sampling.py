"""Interpolation at positions from data, and the rarer pools, against PyTorch and ONNX Runtime."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.ops.spatial.deformable import DeformConv
from ynncore.ops.spatial.folding import Col2Im
from ynncore.ops.spatial.pooling import LpPool
from ynncore.ops.spatial.regions import MaxRoiPool, RoiAlign
from ynncore.ops.spatial.sampling import GridSample


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.mark.parametrize(
    ("mode", "outside", "align_corners", "axes"),
    [
        ("linear", "zeros", False, 2),
        ("linear", "reflection", True, 3),
        ("linear", "border", False, 2),
        ("nearest", "reflection", False, 2),
        ("nearest", "zeros", True, 3),
        ("cubic", "border", True, 2),
        ("cubic", "reflection", False, 2),
    ],
)
def test_grid_sample(run, torch, mode, outside, align_corners, axes):
    x, grid = normal(2, 3, *(5, 7, 4)[:axes]), 1.5 * normal(2, *(3, 19, 2)[:axes], axes, seed=1)
    name = mode if mode == "nearest" else f"bi{mode}"
    expected = torch.nn.functional.grid_sample(*map(torch.tensor, (x, grid)), name, outside, align_corners)
    actual = run(GridSample(mode, outside, align_corners), x, grid, symbolic=(2, 3))
    np.testing.assert_allclose(actual, expected, atol=2e-5)


def test_a_wild_position_reads_nothing_that_it_should_not(run):
    x = np.float32([[[np.inf, 1, 2, np.nan]]])
    grid = np.float32([[[1e30], [-np.inf], [0], [np.nan]]])
    np.testing.assert_array_equal(run(GridSample(), x, grid), [[[0, 0, 1.5, np.nan]]])


BOXES = np.float32([[1, 2, 15, 11], [-6, -5, 4.5, 30], [7, 7, 7, 7], [3.3, 0.2, 40, 9]])


@pytest.mark.parametrize(
    ("mode", "samples", "aligned"), [("avg", 0, True), ("avg", 2, False), ("max", 0, False)]
)
def test_roi_align(run, reference, mode, samples, aligned):
    x, pictures = normal(2, 18, 8, 10), np.int64([1, 0, 0, 1])
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "sampling_ratio": samples}
    options["coordinate_transformation_mode"] = "half_pixel" if aligned else "output_half_pixel"
    expected = reference("RoiAlign", x, BOXES, pictures, mode=mode, **options)
    actual = run(RoiAlign((2, 3), 0.5, samples, mode, aligned), x, BOXES, pictures, symbolic=(2,))
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("boxes", "picture", "message"), [(BOXES[:1], 2, "beyond the batch"), (BOXES[:1] * 1e8, 0, "spans more")]
)
def test_a_box_out_of_all_bounds_fails_the_run(run, boxes, picture, message):
    with pytest.raises(yv.RunError, match=message):
        run(RoiAlign((2, 2)), normal(2, 1, 4, 4), boxes, np.int64([picture]))


def test_max_roi_pool(run, reference):
    x, boxes = normal(2, 5, 8, 10), np.column_stack([np.float32([1, 0, 0, 1]), BOXES])
    expected = reference("MaxRoiPool", x, boxes, pooled_shape=(2, 3), spatial_scale=0.5)
    np.testing.assert_array_equal(run(MaxRoiPool((2, 3), 0.5), x, boxes), expected)


def test_deformable_convolution(run, torch):
    deform_conv2d = pytest.importorskip("torchvision.ops").deform_conv2d
    shapes = [(2, 8, 7, 9), (6, 4, 3, 2), (2, 48, 4, 7), (6,), (2, 24, 4, 7)]
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    x, weights, offsets, bias, mask = map(torch.tensor, arrays)
    expected = deform_conv2d(x, offsets, weights, bias, (2, 1), (1, 0), (1, 2), mask)
    operator = DeformConv((2, 1), (1, 2), ((1, 1), (0, 0)), groups=2, offset_groups=4, has_bias=True)
    np.testing.assert_allclose(run(operator, *arrays, symbolic=(0,)), expected, atol=2e-5)


@pytest.mark.parametrize(("strides", "dilations"), [((1, 2), (2, 1)), ((3, 4), (1, 2))])
def test_col2im(run, torch, strides, dilations):
    geometry = {"kernel_size": (3, 4), "dilation": dilations, "padding": (1, 0), "stride": strides}
    columns = normal(*torch.nn.functional.unfold(torch.zeros(2, 3, 9, 20), **geometry).shape)
    expected = torch.nn.functional.fold(torch.tensor(columns), (9, 20), **geometry)
    actual = run(Col2Im((9, 20), (3, 4), strides, dilations, ((1, 1), (0, 0))), columns)
    np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_lp_pool(run, reference, order):
    x = normal(1, 2, 7, 8)
    expected = reference("LpPool", x, p=order, kernel_shape=(3, 2), strides=(2, 2), pads=(1, 0, 1, 1))
    operator = LpPool((2, 2), (1, 1), ((1, 1), (0, 1)), True, window=(3, 2), order=order)
    np.testing.assert_allclose(run(operator, x), expected, 1e-5)
