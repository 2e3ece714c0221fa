"""Random directives on random graphs: each is refused, or keeps the results and makes no hazard."""

import pytest

from tests.random_graphs import assert_close, random_graph
from tests.schedule.odd_pipelines import odd_pipeline
from tests.schedule.random_schedules import loop_ir, random_pipeline, random_schedule, replayed


def check(graph, all_feeds, seed):
    schedule = random_schedule(graph, seed, 30 if seed % 3 else 8)
    story = "\n".join(map(repr, schedule.directives))
    runtime = graph.compile(threads=2, schedule=schedule)
    for feeds in all_feeds:
        assert_close(runtime.run(feeds), graph.evaluate(feeds))
    assert loop_ir(replayed(graph, schedule)) == loop_ir(schedule), story
    trace = schedule.trace(all_feeds[0])
    assert not trace.hazards, story
    return schedule, trace


@pytest.mark.parametrize("seed", range(24))
def test_pipelines_of_windows(seed):
    graph, feeds = random_pipeline(seed, symbolic=seed % 2)
    schedule, trace = check(graph, feeds, seed)
    sizes = dict(zip("NHW", feeds[0]["x"].shape, strict=False)) if seed % 2 else {}
    counts = schedule.counts(sizes, threads=2)
    assert {name: counts[name].computed for name in trace.stages} == {
        name: traced.computed for name, traced in trace.stages.items()
    }


@pytest.mark.parametrize("seed", range(12))
def test_graphs_of_every_operator(seed):
    graph, feeds = random_graph(seed, symbolic=seed % 2, steps=5)
    check(graph, [feeds], seed)


@pytest.mark.parametrize("seed", [*range(24), 82, 190])
def test_chains_of_users_operators(seed):
    check(*odd_pipeline(seed), seed)
