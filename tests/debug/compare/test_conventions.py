import numpy as np
import pytest

import ynnviz as yv
from tests.formats.tflite import writer as tflite_writer
from ynnviz.debug.compare import rounding

KERNELS = {"xnnpack": rounding.HALF_EVEN, "builtin": rounding.DOUBLE_UP, "reference": rounding.DOUBLE_AWAY}


def convolution(shape, weights, scales, zero_point=0):
    writer, outputs = tflite_writer.ModelWriter(), len(weights)
    operands = [
        writer.input(shape, np.int8, "x", scale=scales[0], zero_point=zero_point),
        writer.constant(np.int8(weights), scale=scales[1]),
        writer.constant(np.zeros(outputs, np.int32), scale=np.float32(scales[0]) * scales[1]),
    ]
    y = writer.output((*shape[:3], outputs), np.int8, "y", scale=scales[2], zero_point=zero_point)
    writer.operator("CONV_2D", operands, [y], Conv2DOptions={"strideW": 1, "strideH": 1})
    return writer.bytes()


def detect(model, x, kernels):
    return yv.detect_conventions(yv.load(model), {"x": x}, tflite_writer.run_litert(model, [x], kernels)[0])


@pytest.mark.parametrize("kernels", KERNELS)
def test_the_three_litert_kernels_are_told_apart(kernels):
    x = np.int8([-10, -6, -2, 1, 2, 5, 6, 10]).reshape(1, 1, 8, 1)
    found = detect(convolution(x.shape, [[[[1]]]], (1, 1, 4)), x, kernels)
    assert found.convention == KERNELS[kernels]
    assert "cannot tell" not in found.verdict


@pytest.mark.parametrize("kernels", KERNELS)
def test_random_convolutions_are_reproduced(kernels):
    random = np.random.default_rng(0)
    x = random.integers(-128, 128, (1, 24, 24, 4)).astype(np.int8)
    scales = (0.037, random.uniform(0.01, 0.02, 8).astype("f"), 0.011)
    found = detect(convolution(x.shape, random.integers(-3, 4, (8, 3, 3, 4)), scales, -7), x, kernels)
    assert KERNELS[kernels] in found.matches
    assert len(found.matches) < len(rounding.ROUNDINGS)


def test_it_says_when_the_data_cannot_decide_or_nothing_fits():
    x = np.int8([2, 6, 10, 4]).reshape(1, 1, 4, 1)
    model = convolution(x.shape, [[[[1]]]], (1, 1, 4))
    found = detect(model, x, "reference")
    assert found.convention is None
    assert set(found.matches) == set(rounding.ROUNDINGS) - {rounding.HALF_EVEN}
    assert "cannot tell" in found.verdict
    assert "No known convention" in yv.detect_conventions(yv.load(model), {"x": x}, x).verdict


def test_padding_side_and_divisor():
    graph = yv.Graph(y=yv.input("x", (1, 1, 4, 1)).average_pool((1, 2), stride=1, padding="same"))
    feeds = {"x": np.reshape([2, 4, 6, 8], (1, 1, 4, 1))}
    for seen, name in [
        ([1, 3, 5, 7], "odd padding first; divisor counts padding"),
        ([3, 5, 7, 8], "odd padding last; divisor leaves out padding"),
    ]:
        assert yv.detect_conventions(graph, feeds, np.reshape(seen, (1, 1, 4, 1))).convention == name


def test_resize_coordinates():
    x, graph = np.float32([1, 5, 2]), yv.Graph(y=yv.input("x", (1, 1, 3, 1)).resize((1, 7)))
    for name, places in (("align_corners", np.linspace(0, 2, 7)), ("asymmetric", np.arange(7) * 3 / 7)):
        seen = np.interp(places, range(3), x).reshape(1, 1, 7, 1)
        assert yv.detect_conventions(graph, {"x": x.reshape(1, 1, 3, 1)}, {"y": seen}).convention == name


def test_mistakes():
    graph = yv.Graph(y=yv.input("x", (2,)).relu())
    with pytest.raises(yv.Error, match="no convention"):
        yv.detect_conventions(graph, {"x": [1, 2]}, [1, 2])
    with pytest.raises(yv.Error, match="has shape"):
        yv.detect_conventions(graph, {"x": [1, 2]}, [1, 2, 3])
