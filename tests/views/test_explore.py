import numpy as np
import pytest
from ynnviz.widgets.profile import resized

import ynnviz as yv


@pytest.fixture(scope="module")
def runtime():
    x = yv.input("x", ("N", 6))
    return yv.Graph(y=x.reshape((-1, 12)).dense(8, name="head").relu()).compile(threads=1)


def test_a_profile_prints_draws_and_saves(runtime, tmp_path):
    profile = runtime.profile(x=np.ones((4, 6)))
    bundle = profile._repr_mimebundle_()
    assert bundle["text/html"].count("<svg") == 3
    assert "<script" not in bundle["text/html"]
    assert "dense 'head'" in bundle["text/plain"]
    assert any("head" in record["operators"] for record in profile.records())
    profile.save(tmp_path / "p.html")
    profile.save(tmp_path / "p.svg")
    assert "Timeline" in (tmp_path / "p.html").read_text(encoding="utf-8")
    assert "median time" in (tmp_path / "p.svg").read_text(encoding="utf-8")


def test_sliders_run_the_network_again_and_errors_show(runtime):
    explorer = runtime.profile(x=np.ones((4, 6))).explore()
    _, status, canvas = explorer.children
    explorer.sizes["N"].value = 8
    explorer.threads.value = 2
    assert [(run.sizes["N"], run.threads) for run in explorer.profiles] == [(4, 1), (8, 1), (8, 2)]
    assert "<b>8</b><span>size N" in canvas.html
    explorer.sizes["N"].value = 3
    assert "N = 3" in explorer.error
    assert "N = 3" in status.value
    explorer.sizes["N"].value = 2
    assert explorer.error is None
    assert explorer.profiles[-1].sizes == {"N": 2}


def test_exploring_leaves_the_runtime_bound_as_it_was(runtime):
    explorer = runtime.profile(x=np.ones((4, 6))).explore()
    x = np.zeros((2, 6), np.float32)
    outputs = runtime.setup({"x": x})
    explorer.sizes["N"].value = 8
    x += 1
    runtime.invoke()
    np.testing.assert_array_equal(outputs["y"].copy(), runtime.run(x=x)["y"])


def test_inputs_are_cropped_and_tiled():
    assert resized(np.array([[1, 2, 3], [4, 5, 6]]), [3, 2]).tolist() == [[1, 2], [4, 5], [1, 2]]
    assert resized(np.zeros((0, 2)), [1, 2]).tolist() == [[0, 0]]
