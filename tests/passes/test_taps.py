"""Convolutions that mostly read their padding, compiled, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.helper import make_node

import ynnviz as yv
from tests.formats.onnx.models import make_model, onnx_runtime


def convolution(random, sizes, channels, cells, **attributes):
    depth = channels // attributes.get("group", 1)
    feeds = {"x": random.standard_normal((2, channels, *sizes), np.float32)}
    constants = {
        "w": random.standard_normal((channels, depth, *cells), np.float32),
        "b": random.standard_normal(channels, np.float32),
    }
    node = make_node("Conv", ["x", "w", "b"], ["y"], "layer", **attributes)
    return make_model([node], feeds, constants=constants), feeds


def rules_that_fire(model, feeds):
    graph = yv.load(model)
    (expected,), actual = onnx_runtime(model)(feeds).values(), graph.compile().run(feeds)["y"]
    np.testing.assert_allclose(actual, expected, atol=2e-5 * abs(expected).max())
    return {step.rule for step in graph.optimize().engine.steps}


@pytest.mark.parametrize("seed", range(12))
def test_any_geometry(seed):
    random = np.random.default_rng(seed)
    sizes, cells, strides, dilations = (random.integers(1, most, 2) for most in (14, 5, 3, 9))
    spans = (cells - 1) * dilations
    pads = [*random.integers(spans // 2 + 1, spans + 2), *random.integers(spans // 2, spans + 2)]
    attributes = {"strides": strides, "dilations": dilations, "pads": pads, "group": 1 + seed % 2}
    rules_that_fire(*convolution(random, sizes, 192, cells, **attributes))


@pytest.mark.parametrize(
    ("sizes", "dilation", "rules"),
    [
        ((17, 17), 24, {"trim_filter"}),
        ((17, 17), 12, {"split_filter"}),
        ((17, 17), 2, set()),
        ((6, 12, 12), 1, {"split_filter"}),
    ],
)
def test_only_much_padding_or_a_third_axis_changes_the_filter(sizes, dilation, rules):
    count = len(sizes)
    attributes = {"dilations": [dilation] * count, "pads": [dilation] * 2 * count}
    model, feeds = convolution(np.random.default_rng(0), sizes, 64, [3] * count, **attributes)
    assert rules_that_fire(model, feeds) - {"fold_constants"} == rules


def test_the_profile_credits_the_layer_with_all_its_parts():
    model, feeds = convolution(
        np.random.default_rng(0), (17, 17), 64, (3, 3), dilations=[12] * 2, pads=[12] * 4
    )
    profile = yv.load(model).compile(threads=1).profile(feeds)
    assert all(kernel.label.startswith("layer") for kernel in profile.kernels)
