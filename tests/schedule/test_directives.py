"""What directives do, and what they leave alone."""

import pickle

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close
from tests.schedule.pipelines import blur, noise, two_convolutions
from tests.schedule.random_schedules import loop_ir, replayed
from ynncore.codegen import cache
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.directives import DIRECTIVES
from ynncore.text import snake_case


def assert_right(graph, schedule, feeds):
    assert_close(graph.compile(schedule=schedule).run(feeds), graph.evaluate(feeds))
    assert loop_ir(replayed(graph, schedule)) == loop_ir(schedule)


def test_every_directive_and_algorithm_has_a_method():
    algorithms = {
        snake_case(kind.__name__) for kind in Algorithm.__subclasses__() if not kind.__name__.startswith("_")
    }
    assert algorithms <= set(DIRECTIVES) <= set(dir(yv.Schedule))


def test_a_directive_leaves_its_schedule_as_it_was():
    schedule = blur(8, 8).schedule()
    before = str(schedule)
    derived = schedule.tile("blur_y", y=4, x=4).compute_at("blur_x", "blur_y", "x.outer")
    assert derived.loops("blur_y") == ["y.outer", "x.outer", "y.inner", "x.inner"]
    assert (str(schedule), schedule.directives, len(derived.directives)) == (before, (), 2)


def test_only_the_changed_kernel_is_lowered_and_compiled_again():
    graph = yv.Graph(y=yv.input("x", (6, 21)).dense(23, name="a").dense(19, name="b").dense(5, name="c"))
    schedule = graph.schedule(preset="root")
    graph.compile(schedule=schedule)
    derived, made = schedule.split("b", "m", 4), cache.counts["compiled"] + cache.counts["read"]
    graph.compile(schedule=derived)
    kept = [old is new for old, new in zip(schedule.engine.kernels, derived.engine.kernels, strict=True)]
    assert kept == [kernel.name != "b" for kernel in derived.engine.kernels]
    assert cache.counts["compiled"] + cache.counts["read"] == made + 1


def test_inlining_elsewhere_keeps_kernels_and_choices():
    x = yv.input("x", (6, 21))
    graph = yv.Graph(y=x.dense(8, name="a"), z=x.exp(name="e").dense(8, name="b"))
    schedule = graph.schedule(preset="root").split("a", "m", 4).split("b", "m", 2)
    kernel, derived = schedule.engine.kernels[0], schedule.inline("e")
    assert (kernel.name, derived.engine.kernels[0]) == ("a", kernel)
    assert derived.stages == ["a", "b"]
    assert derived.loops("b") == schedule.loops("b")
    assert_right(graph, derived, {"x": noise(6, 21)})


def test_an_operator_merged_with_its_neighbours_is_scheduled_through_their_stage():
    graph = two_convolutions()
    schedule = graph.schedule().direct("first").direct("second")
    assert "first" not in schedule.stages
    fused = schedule.compute_at("first", "second", "y").store_root("first")
    assert fused.engine.plans["second"].vector is not None
    assert any("ring of 3" in line.note for line in fused.outline())
    assert "first" in schedule.compute_root("first").stages
    for each in (fused, schedule.compute_root("first"), schedule.vectorize("relu", "c", 4)):
        assert_right(graph, each, {"x": noise(1, 12, 12, 4)})


def test_automatic_loops_can_be_kept_resized_and_asked_for():
    graph = two_convolutions()
    schedule = graph.schedule(preset="root").direct("second")
    automatic = schedule.loops("second")
    assert schedule.split("second", "y", 3).engine.plans["second"].vector is None
    assert len(schedule.keep("second").split("second", "ci", 2).loops("second")) == len(automatic) + 1
    tiled = schedule.split("second", "y", 5).automate("second", "y.outer").resize("second", "y.outer", 7)
    assert tiled.engine.plans["second"].vector is not None
    assert tiled.engine.plans["second"].loops[1].step == 7
    assert_right(graph, tiled, {"x": noise(1, 12, 12, 4)})


def test_nested_parallel_loops_over_a_cropped_tile():
    graph = blur(10, 4)
    schedule = (
        graph.schedule(preset="plain").split("blur_y", "y", 4).parallel("blur_y", "y.outer", "y.inner", "x")
    )
    assert schedule.engine.kernels[-1].tiles == 3 * 4 * 4
    assert_right(graph, schedule, {"image": noise(12, 6)})


@pytest.mark.parametrize("tile", [2, 4])
def test_winograd_is_switched_on_and_off(tile):
    graph = two_convolutions((1, 9, 10, 4))
    direct = graph.schedule().direct("second")
    fast = direct.winograd("second", 6 - tile).winograd("second", tile)
    assert f"winograd('second', {tile})" in str(fast)
    assert "second.products" in fast.stages
    assert loop_ir(fast.direct("second.products")) == loop_ir(direct)
    assert_right(graph, fast, {"x": noise(1, 9, 10, 4)})


def test_sparse_rows_skip_zero_weights():
    weights = noise(6, 1, 1, 5) * (np.arange(5) != 2)
    graph = yv.Graph(y=yv.input("x", (1, 4, 4, 5)).conv2d(weights, name="pointwise"))
    x = noise(1, 4, 4, 5)
    expected = graph.evaluate(x=x)
    sparse = graph.schedule().sparse_rows("pointwise")
    assert_right(graph, sparse, {"x": x})
    x[..., 2] = np.nan
    assert_close(graph.compile(schedule=sparse).run(x=x), expected)
    assert np.isnan(graph.compile(schedule=sparse.direct("pointwise")).run(x=x)["y"]).all()


def test_operands_are_packed_and_prefetched():
    graph = yv.Graph(y=yv.matmul(yv.input("a", (9, 7)), yv.input("b", (7, 21)), name="product"))
    schedule = graph.schedule().pack_input("product", "b", "n", 8).prefetch("product", "k", 2)
    assert "product.panels" in schedule.stages
    assert "prefetch" in "".join(loop_ir(schedule))
    assert_right(graph, schedule, {"a": noise(9, 7), "b": noise(7, 21)})


def test_a_formula_is_lifted_out_and_serves_every_size():
    x = yv.input("x", ("höhe", 6))
    graph = yv.Graph(y=yv.compute(x.shape, lambda i, j: x[i, j] * 2, name="twice"))
    schedule = graph.schedule().split("twice", "i", x.shape[0] // 3).parallel("twice", "i.outer")
    lines = [line.text for line in schedule.outline()]
    assert sum("höhe//3" in line for line in lines) == 1
    for height in (0, 1, 7):
        assert_right(graph, schedule, {"x": noise(height, 6)})


def test_a_schedule_pickles_with_its_choices():
    graph = two_convolutions()
    schedule = graph.schedule().winograd("first", 2).split("second", "y", "threads()")
    twin, copy = pickle.loads(pickle.dumps((graph, schedule)))
    assert (str(copy), loop_ir(copy)) == (str(schedule), loop_ir(schedule))
    assert_right(twin, copy.parallel("second", "y.outer"), {"x": noise(1, 12, 12, 4)})


def test_awkward_names_stay_text_in_the_printed_python():
    x = yv.input("x", (4, 4))
    first = yv.compute((4, 4), lambda i, j: x[i, j] + 1, name="a')\nraise SystemExit #")
    graph = yv.Graph(y=yv.compute((3, 4), lambda i, j: first[i, j] * first[i + 1, j], name='<b>"\\\r'))
    schedule = graph.schedule()
    assert loop_ir(replayed(graph, schedule)) == loop_ir(schedule)
    assert '<b>"' not in schedule.draw().html + schedule.lowering().html


def test_why_not_gives_the_schedulers_reasons():
    assert "would be computed" in blur(8, 8).why_not("blur_x")


def test_the_inner_of_two_nested_reductions_is_vectorized():
    x, j, k = yv.input("x", (3, 5, 9)), yv.reduce_axis(5, name="j"), yv.reduce_axis(9, name="k")
    graph = yv.Graph(y=yv.compute(3, lambda i: yv.expr.max(yv.expr.sum(x[i, j, k], k), j), name="peak"))
    assert_right(graph, graph.schedule().vectorize("peak", "k", 4), {"x": noise(3, 5, 9)})
