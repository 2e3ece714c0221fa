"""Sizes that pass through many blocks stay short, so that all work on a graph is linear in its length."""

import cProfile
import pickle
import pstats

import pytest

import ynnviz as yv
from tests.formats.onnx.deep_models import halves, same_padding
from tests.formats.onnx.models import assert_matches, noise, onnx_runtime
from ynncore.ir.expr import Symbol
from ynncore.ir.traverse import resolve, substitute
from ynncore.stages.size_text import parse_size, size_text


def calls_to_load(model, symbol):
    """A symbol of its own keeps each load from finding the sizes of another."""
    profile = cProfile.Profile()
    profile.runcall(yv.load, model, shapes={"T": symbol})
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("make", [halves, same_padding])
def test_loading_is_linear_in_the_blocks(make):
    yv.load(make(1))
    assert calls_to_load(make(32), "long") < 5 * calls_to_load(make(8), "short")


@pytest.mark.parametrize("make", [halves, same_padding])
def test_named_sizes_run_draw_and_save(make, tmp_path):
    model = make(8)
    graph = pickle.loads(pickle.dumps(yv.load(model)))
    assert "size_" in repr(graph)
    runtime = graph.compile(threads=1)
    graph.save(tmp_path / "m.html")
    graph.save(tmp_path / "m.onnx")
    for length in (2, 777, 1024):
        feeds = {"t0": noise(1, 2, length)}
        expected = onnx_runtime(model)(feeds)
        for run in (graph.evaluate, runtime.run, onnx_runtime(tmp_path / "m.onnx")):
            assert_matches(run(feeds), expected)


def test_two_hundred_blocks_need_no_recursion(tmp_path):
    model, feeds = halves(200), {"t0": noise(1, 2, 11)}
    graph = pickle.loads(pickle.dumps(yv.load(model)))
    assert len(repr(graph)) < 200
    assert_matches(graph.compile(threads=1).run(feeds), onnx_runtime(model)(feeds))
    graph.save(tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").stat().st_size < 2_000_000


def test_a_named_size_is_substituted_and_read_back():
    size = yv.load(same_padding(8)).outputs["t8"].shape[2]
    assert parse_size(size_text(size)) is size
    assert resolve(substitute(size, {Symbol("T"): 3 * Symbol("U")}), {"U": 1000}) == 12
