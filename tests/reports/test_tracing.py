"""The tracing interpreter computes what NumPy does, and finds faults that are planted in loops."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close, random_graph
from tests.reports.blurs import KINDS, blurred, picture, scheduled
from ynncore.ir import build, loops
from ynncore.ir.expr import Apply, Op, Read
from ynncore.ir.loop_printer import lines_of, show_block
from ynncore.ir.traverse import rewrite
from ynncore.ir.types import DType
from ynncore.reports.tracing import trace_schedule


@pytest.mark.parametrize("seed", range(2, 30, 2))
def test_random_graphs_give_the_result_of_evaluate(seed):
    graph, feeds = random_graph(seed, symbolic=seed % 4 == 0, steps=6)
    trace = graph.schedule().trace(feeds)
    assert trace.hazards == ()
    assert_close(trace.outputs, graph.evaluate(feeds))


@pytest.mark.parametrize(
    ("kind", "computed", "storage"),
    [("root", 10 * 12, 10 * 12), ("tiled", 6 * (6 * 4), 6 * 4), ("sliding", 2 * (6 * 12), 3 * 12)],
)
def test_the_blur_s_counts_are_the_textbook_s(kind, computed, storage):
    trace = scheduled(kind).trace(image=picture())
    across = trace.stages["across"]
    assert (across.computed, across.storage, across.size) == (computed, storage, 120)
    assert trace.stages["down"].computed == 96


@pytest.mark.parametrize("kind", KINDS)
def test_tiles_that_do_not_divide_give_the_same_blur(kind):
    trace = scheduled(kind, 7, 9).trace(image=picture(7, 9))
    assert trace.hazards == ()
    np.testing.assert_allclose(trace.outputs["down"], blurred(picture(7, 9)), rtol=1e-5)


def edited(block, change):
    inner = (replace(s, body=edited(s.body, change)) if hasattr(s, "body") else s for s in block)
    return tuple(new for statement in inner if (new := change(statement)) is not None)


def hazards_after(schedule, feeds, change, elements=dict):
    engine = schedule.engine
    kernels = [replace(k, body=edited(k.body, change), elements=elements(k.elements)) for k in engine.kernels]
    broken = SimpleNamespace(
        graph=engine.graph, program=engine.program, stages=engine.stages, kernels=kernels
    )
    return trace_schedule(broken, feeds).hazards


def test_a_ring_that_is_too_small_gives_stale_reads():
    def narrowed(expr):
        is_ring = lambda e: isinstance(e, Apply) and e.op is Op.MOD  # noqa: E731
        return rewrite(expr, lambda e: e.operands[0] % 2 if is_ring(e) else e)

    def change(statement):
        if isinstance(statement, loops.Store):
            return loops.Store(narrowed(statement.element), narrowed(statement.value))
        return statement

    def elements(known):
        return {narrowed(element): meant for element, meant in known.items()}

    hazards = hazards_after(scheduled("sliding"), {"image": picture()}, change, elements)
    assert {hazard.kind for hazard in hazards} == {"stale"}


def test_a_sliding_loop_made_parallel_races():
    def change(statement):
        slides = isinstance(statement, loops.For) and isinstance(statement.body[0], loops.Produce)
        return replace(statement, kind="parallel") if slides else statement

    race = hazards_after(scheduled("sliding"), {"image": picture()}, change)[0]
    first, second = race.accesses
    assert race.kind == "race" and (first.is_write, second.is_write) == (True, False)
    assert first.buffer == "across" and first.index == second.index and first.who != second.who


def test_a_missing_producer_gives_reads_before_writes_on_the_printed_line():
    schedule = scheduled("tiled")
    (hazard,) = hazards_after(
        schedule, {"image": picture()}, lambda s: replace(s, body=()) if getattr(s, "stage", 0) else s
    )
    assert (hazard.kind, hazard.count) == ("read before write", 3 * 96)
    assert hazard.lines == (len(lines_of(schedule.engine.kernels[0].body)) - 3,)


def test_a_shifted_store_is_out_of_bounds_and_leaves_a_gap():
    def change(statement):
        if not isinstance(statement, loops.Store):
            return statement
        row, column = statement.element.indices
        return replace(statement, element=Read(statement.element.source, (row, column + 1)))

    outside, gap = hazards_after(scheduled("inlined"), {"image": picture()}, change)
    assert (outside.kind, outside.accesses[0].index, outside.count) == ("out of bounds", (0, 12), 8)
    assert repr(gap) == "never written: 8 elements get no value, starting with down[0, 0]."


def test_a_vector_loop_runs_no_more_than_its_lanes():
    schedule = scheduled("inlined").vectorize("down", "x", 4)
    halved = lambda s: replace(s, lanes=2) if getattr(s, "kind", "") == "vector" else s  # noqa: E731
    assert "48 elements get no value" in hazards_after(schedule, {"image": picture()}, halved)[0].message


def test_an_index_from_data_fails_as_it_does_when_compiled():
    x, places = yv.input("x", 4), yv.input("places", 2, dtype="int32")
    schedule = yv.Graph(y=x.take(places, 0)).schedule()
    assert schedule.trace(x=[5, 6, 7, 8], places=[3, -4]).outputs["y"].tolist() == [8, 5]
    with pytest.raises(yv.RunError):
        schedule.trace(x=[5, 6, 7, 8], places=[4, 0])


def test_a_long_chain_of_guards_is_traced():
    x = yv.input("x", 1)
    graph = yv.Graph(y=yv.concatenate([x * i for i in range(1, 131)]).sum())
    assert graph.schedule().trace(x=[2]).outputs["y"] == 130 * 131


def test_a_large_trace_is_refused_before_it_starts():
    with pytest.raises(yv.UnsupportedError, match="animate"):
        scheduled("root", 4000, 4000).trace(image=np.zeros((4002, 4002), np.float32))


def test_the_printer_shows_each_kind_of_statement():
    i, lane = build.axis("i", 4), build.axis("lane", 3)
    total = Read(loops.Buffer("total", DType.I64, (3,), "register"), (lane,))
    adding = loops.Accumulate((total,), build.primitive_reducer(Op.ADD, DType.I64), (i,))
    inner = loops.For(lane, "vector", (loops.Store(total, i), loops.Prefetch(total), adding), 4)
    body = (loops.Allocate(total.source), loops.If(i < 2, (inner,)))
    assert show_block((loops.Produce(0, (loops.For(i, "parallel", body),)),), ["sums"]).splitlines() == [
        "produce sums:",
        "  parallel for i in range(4):",
        "    allocate total: i64[3] in register",
        "    if i < 2:",
        "      vector for lane in range(3):  # 4 lanes",
        "        total[lane] = i",
        "        prefetch total[lane]",
        "        total[lane] += i",
    ]
