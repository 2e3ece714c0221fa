"""The shortcuts that code on 8-bit values takes, against NumPy."""

from dataclasses import replace

import numpy as np
import pytest

import ynnviz as yv
from tests.schedule.test_dot4 import AVX2
from ynncore.codegen.emit import emit
from ynncore.codegen.interface import interface_of
from ynncore.codegen.native import compile_object
from ynncore.ir import build
from ynncore.ir.expr import Op, Var
from ynncore.ir.types import DType
from ynncore.ir.value_ranges import value_range
from ynncore.runtime.executable import Executable
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import make_schedule
from ynncore.target.cpu import host

EDGES = np.array([np.nan, -np.nan, np.inf, -np.inf, 1e30, -1e30, 0.5, 1.5, -2.5, 126.5, -0.0], np.float32)


@pytest.mark.parametrize(("dtype", "zero"), [(np.int8, -128), (np.int8, 5), (np.uint8, 131), (np.uint8, 0)])
def test_quantizing_saturates_and_gives_the_zero_point_for_nan(dtype, zero):
    odd_nan = np.array([0x7FC00123], np.uint32).view(np.float32)
    x = np.concatenate([EDGES, odd_nan, np.linspace(-300, 300, 101, dtype=np.float32)])
    limits = np.iinfo(dtype)
    levels = np.clip(np.rint(np.nan_to_num(x).astype(np.float64)) + zero, limits.min, limits.max)
    q = yv.input("x", x.shape).quantize(1.0, zero, dtype)
    np.testing.assert_array_equal(yv.Graph(q=q).compile().run(x=x)["q"], levels)
    np.testing.assert_array_equal(yv.Graph(y=q.dequantize()).compile().run(x=x)["y"], levels - zero)


def test_a_round_trip_through_a_byte_stays_unless_the_value_fits():
    def through_byte(value):
        return build.cast(build.cast(value, DType.I8), DType.I32)

    def level(high):
        return build.cast(build.apply(Op.ROUND, build.clamp(Var("x", None, DType.F32), 3.2, high)), DType.I32)

    assert value_range(level(100.5)) == (0, 101)  # NaN gives 0
    assert through_byte(level(120) + 7) is level(120) + 7
    assert through_byte(level(120) + 8) is not level(120) + 8


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("length", [3, 256, 1001])
def test_a_table_gives_every_entry(dtype, length):
    table = np.random.default_rng(0).permutation(256).astype(dtype)
    positions = np.resize(np.arange(256, dtype=np.uint8)[::-1], length)
    y = yv.constant(table).gather(yv.input("x", ("N",), np.uint8).astype("int32"))
    np.testing.assert_array_equal(yv.Graph(y=y).compile().run(x=positions)["y"], table[positions])


@pytest.mark.parametrize("features", [AVX2, AVX2 | {"avx512f", "avx512bw", "avx512vl", "avx512dq"}])
def test_tables_are_shuffled_where_bytes_cannot_be_permuted(features):
    target = replace(host(), triple="x86_64-unknown-linux-gnu", cpu="haswell", features=features)
    x = np.random.default_rng(0).standard_normal((1, 9, 11, 8), np.float32)
    y = yv.input("x", x.shape).conv2d(77, 1).swish().depthwise_conv2d(3).swish().conv2d(5, 1)
    graph = yv.Graph(y=y).quantize([{"x": x}])
    schedule = make_schedule(graph.engine, target=target)
    assert any("pshuf.b" in emit(kernel, interface_of(kernel), target) for kernel in schedule.kernels)
    result = Runtime(Executable(schedule)).run({"x": x})["y"]
    np.testing.assert_array_equal(result, graph.compile(fuse=False).run(x=x)["y"])


@pytest.mark.parametrize("lanes", [16, 32, 64])
def test_a_table_is_read_with_vectors_of_any_width(lanes):
    table = np.random.default_rng(0).permutation(256).astype(np.uint8)
    positions = np.resize(np.arange(256, dtype=np.uint8)[::-1], 300)
    x = yv.input("x", positions.shape, np.uint8)
    graph = yv.Graph(y=yv.constant(table).gather(x.astype("int32"), name="y"))
    schedule = graph.schedule().reset("y")
    (axis,) = schedule.loops("y")
    result = graph.compile(schedule=schedule.vectorize("y", axis, lanes)).run(x=positions)["y"]
    np.testing.assert_array_equal(result, table[positions])


@pytest.mark.parametrize("extra", [set(), {"avx512f", "avx512bw"}, {"avx512f", "avx512bw", "avx512vbmi"}])
def test_tables_scheduled_for_one_cpu_compile_for_another(extra):
    wide = replace(host(), triple="x86_64-unknown-linux-gnu", cpu="x86-64", features=AVX2 | {"avx512bw"})
    other = replace(wide, features=AVX2 | extra)
    x = yv.input("x", (300,), np.uint8)
    graph = yv.Graph(y=yv.constant(np.arange(256, dtype=np.uint8)[::-1]).gather(x.astype("int32")))
    (kernel,) = make_schedule(graph.engine, target=wide).kernels
    assert compile_object(emit(kernel, interface_of(kernel), other), other).data


def test_a_position_past_a_table_is_still_refused():
    y = yv.constant(np.arange(256, dtype=np.uint8)).gather(yv.input("x", (64,), np.int32))
    with pytest.raises(yv.Error, match="256"):
        yv.Graph(y=y).compile().run(x=np.full(64, 256, np.int32))


@pytest.mark.parametrize("x_type", [np.int8, np.uint8])
def test_lone_products_are_exact_at_the_extremes(x_type):
    random, limits = np.random.default_rng(1), np.iinfo(x_type)
    x = random.choice([limits.min, limits.max], (9, 40)).astype(x_type)
    weights = random.choice([-128, 127, -1], (9, 40)).astype(np.int8)
    left, right = yv.input("x", x.shape, x_type), yv.input("w", x.shape, np.int8)
    products = left.astype("int32") * right.astype("int32")
    result = yv.Graph(y=products.sum(0)).compile().run(x=x, w=weights)["y"]
    np.testing.assert_array_equal(result, (x.astype(np.int32) * weights).sum(0))
