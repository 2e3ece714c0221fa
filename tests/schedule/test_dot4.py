"""Products of bytes and nibbles, taken in words, against NumPy's exact sums."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest

import ynnviz as yv
from ynncore.codegen.emit import emit
from ynncore.codegen.interface import interface_of
from ynncore.codegen.native import compile_object
from ynncore.runtime.executable import Executable
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.algorithms.dot4 import Dot4
from ynncore.schedule.schedule import make_schedule
from ynncore.stages.weights import Packed
from ynncore.target.cpu import Target, host

AVX2 = frozenset({"sse", "sse2", "sse3", "ssse3", "sse4.1", "sse4.2", "avx", "avx2", "fma", "f16c"})
APPLE = Target("arm64-apple-darwin", "apple-m1", frozenset({"neon", "dotprod", "fullfp16"}))


@pytest.fixture(params=["this CPU", "AVX2", "Arm's forms"])
def target(request):
    """A schedule for another CPU runs here with its own stages and loops."""
    if request.param == "AVX2":
        return replace(host(), triple="x86_64-unknown-linux-gnu", cpu="haswell", features=AVX2)
    return host() if request.param == "this CPU" else APPLE


def in_words(graph, target):
    schedule = make_schedule(graph.engine, target=target)
    assert Dot4 in map(type, schedule.algorithms)
    return schedule


@pytest.mark.parametrize("x_type", [np.int8, np.uint8])
@pytest.mark.parametrize("w_type", [np.int8, ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("rows", "depth"), [(1, 256), (7, 77)])
def test_sums_are_exact_at_the_extremes(target, x_type, w_type, rows, depth):
    random, xs, ws = np.random.default_rng(depth), ml_dtypes.iinfo(x_type), ml_dtypes.iinfo(w_type)
    x = random.choice([xs.min, xs.max, 1], (rows, depth)).astype(x_type)
    weights = random.choice([ws.min, ws.max, 3], (depth, 37))
    x[0], weights[:, 0], weights[:, 1] = xs.min or xs.max, ws.min, ws.max
    graph = yv.Graph(y=yv.input("x", x.shape, x_type) @ yv.constant(weights.astype(w_type)))
    result = Runtime(Executable(in_words(graph, target))).run({"x": x})["y"]
    np.testing.assert_array_equal(result, x.astype(np.int64) @ weights)


def in_blocks(bits):
    layer = yv.input("x", ("T", 256)).dense(200, name="layer")
    return yv.Graph(y=layer).quantize(mode="dynamic", bits=bits, block=32)


@pytest.mark.parametrize("bits", [4, 8])
def test_blocks_match_their_definition_and_keep_their_weights_narrow(target, bits):
    graph = in_blocks(bits)
    executable = Executable(in_words(graph, target))
    for rows in (1, 2, 9):
        feeds = {"x": np.random.default_rng(rows).standard_normal((rows, 256), np.float32)}
        np.testing.assert_allclose(Runtime(executable).run(feeds)["y"], graph.evaluate(feeds)["y"], atol=2e-5)
    packed = [array for array in executable.weights if isinstance(array, Packed)]
    per_weight = sum(np.prod(array.shape) * array.dtype.bytes for array in packed) / (256 * 200)
    assert per_weight <= 1.3 * {4: 19 / 32, 8: 1}[bits]  # the last panel is padded


@pytest.mark.parametrize("bits", [4, 8])
def test_blocks_use_the_dot_product_instruction(target, bits):
    kernels = in_words(in_blocks(bits), target).kernels
    source = emit(kernels[-1], interface_of(kernels[-1]), target)
    assert any(instruction in source for instruction in ("vpdpbusd", "pmadd", "sdot"))
    assert compile_object(source, target).data


def test_the_colours_of_a_picture_make_one_word_whatever_its_layout(target):
    random = np.random.default_rng(0)
    x, weights = (
        random.integers(-128, 128, (1, 3, 20, 21), np.int8),
        random.integers(-128, 128, (32, 5, 5, 3), np.int8),
    )
    picture = yv.input("x", x.shape, "int8").transpose((0, 2, 3, 1))
    graph = yv.Graph(y=picture.conv2d(yv.constant(weights), stride=2))
    result = Runtime(Executable(in_words(graph, target))).run({"x": x})["y"]
    np.testing.assert_array_equal(result, graph.evaluate(x=x)["y"])


def test_the_sums_of_a_long_filter_are_taken_once_and_not_in_each_run():
    x = yv.input("x", (1, 3, 3, 512))
    graph = yv.Graph(y=x.conv2d(16, 3, padding="valid")).quantize(
        {"x": np.random.default_rng(0).random(x.shape)}
    )
    assert sum(bool(stage.reductions) for stage in graph.schedule().engine.stages.values()) == 1


@pytest.mark.parametrize("width", [5, 70, "W"])
@pytest.mark.parametrize("colours", [3, 4])
def test_the_words_of_a_picture_are_right_at_any_width(target, width, colours):
    random = np.random.default_rng(colours)
    picture = random.standard_normal((1, colours, 6, 83 if width == "W" else width), np.float32)
    x = yv.input("x", (1, colours, 6, width)).transpose((0, 2, 3, 1))
    graph = yv.Graph(y=x.conv2d(24, 3)).quantize([{"x": picture}])
    result = Runtime(Executable(make_schedule(graph.engine, target=target))).run({"x": picture})["y"]
    np.testing.assert_array_equal(result, graph.evaluate(x=picture)["y"])
