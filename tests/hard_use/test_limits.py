import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ynnviz as yv
from tests.formats.onnx.flow import loop
from tests.formats.onnx.models import make_model, node
from tests.formats.onnx.test_sizes_from_data import computed
from tests.hard_use.oversized import CASES, ONE, nested_functions

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs a memory cap, and files with holes")


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    command = [sys.executable, "-m", "tests.hard_use.oversized", tmp_path_factory.mktemp("oversized")]
    root = Path(__file__).parents[2]
    return json.loads(
        subprocess.run(command, cwd=root, stdout=subprocess.PIPE, check=True, timeout=600).stdout
    )


@pytest.mark.parametrize("name", CASES)
def test_too_much_is_refused_under_a_memory_cap(refusals, name):
    assert refusals[name].startswith("refused") and CASES[name][0] in refusals[name]


def doubling():
    steps = loop(["n", "", "x"], [node("Concat", ["s", "s"], ["t"], axis=0)], ["s"], ["t"], ["y"])
    feeds = {"x": np.float32([1]), "n": np.array(24)}
    return make_model([steps], feeds | {"x": ("N",)}), feeds


MANY, ROW = np.array([1 << 22]), np.float32([1])
SIZES_FROM_DATA = {
    "Expand": computed("Expand", [ROW, MANY]),
    "Tile": computed("Tile", [ROW, MANY]),
    "Pad": computed("Pad", [ROW, MANY.repeat(2)]),
    "ConstantOfShape": computed("ConstantOfShape", [MANY]),
    "Range": computed("Range", [np.array(0), MANY.reshape(()), np.array(1)]),
    "Resize": computed("Resize", [ROW, None, np.float32(MANY)]),
    "NonZero": computed("NonZero", [np.ones((256, 256, 4), bool)]),
    "a loop's state": doubling(),
}


@pytest.mark.parametrize("name", SIZES_FROM_DATA)
def test_a_size_from_data_obeys_the_memory_limit(name, engine, monkeypatch):
    model, feeds = SIZES_FROM_DATA[name]
    run = engine(yv.load(model).engine)
    monkeypatch.setenv("YNNVIZ_MEMORY_LIMIT_GIB", "0.004")
    with pytest.raises(yv.RunError, match=r"the limit is 0\.004 GiB"):
        run(feeds)


def test_the_deepest_nesting_runs():
    np.testing.assert_array_equal(yv.load(nested_functions(32, 1)).compile().run(x=ONE)["y"], -ONE)


def test_a_long_chain_pickles_and_compiles():
    y = yv.input("x", (3,))
    for step in range(1500):
        y = (y + step % 3).abs() if step % 2 else y * -1
    graph = pickle.loads(pickle.dumps(yv.Graph(y=y)))
    np.testing.assert_array_equal(graph.compile().run(x=[1, 2, 3])["y"], graph.evaluate(x=[1, 2, 3])["y"])
