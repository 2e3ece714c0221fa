"""What earlier releases saved still loads, and gives the results that it gave then."""

import os
from pathlib import Path

import numpy as np
import pytest

import ynnviz as yv


@pytest.fixture
def released():
    """Graphs that commit a52fe1d saved, each beside an input `x` and its result `y`."""
    if not (folder := os.environ.get("YNNVIZ_TEST_RELEASED")):
        pytest.skip("YNNVIZ_TEST_RELEASED does not name a folder of files that a release saved")
    return Path(folder)


def assert_gives_its_result(run, path):
    with np.load(path) as saved:
        (result,) = run({"x": saved["x"]}).values()
        np.testing.assert_allclose(result, saved["y"], rtol=0, atol=1e-3 * abs(saved["y"]).max())


@pytest.mark.parametrize("name", ["cnn", "cnn_int8", "attention_dynamic", "attention_fp16", "attention_int4"])
def test_a_saved_graph_gives_its_result(released, engine, name):
    graph = yv.load(released / f"{name}.onnx")
    assert_gives_its_result(engine(graph.engine), released / f"{name}.npz")


def test_a_printed_schedule_replays(released):
    names = {"g": yv.load(released / "cnn.onnx")}
    exec((released / "cnn.schedule.txt").read_text(encoding="utf-8"), names)
    assert_gives_its_result(names["g"].compile(schedule=names["s"]).run, released / "cnn.npz")
