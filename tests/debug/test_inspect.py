import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import MARKUP_NAMES
from ynnviz.debug.run import run
from ynnviz.debug.run.snapshot import Shares


def chain():
    x = yv.input("x", ("N",))
    return yv.Graph(y=x.subtract(1, name="less").sqrt(name="root").multiply(x, name="product"))


def test_tensors_by_name_are_arrays():
    x = np.float32([1, 5, 10])
    tensors = chain().inspect({"x": x})
    x[:] = 0
    assert list(tensors) == ["x", "less", "root", "y"]
    assert tensors["root"].tolist() == [0, 2, 3]
    assert tensors["product"].tolist() == tensors["y"].tolist() == [0, 10, 30]
    assert type(tensors["root"] + 1) is np.ndarray
    assert type(tensors["root"].max()) is np.float32
    assert tensors.first_nonfinite is None
    assert tensors.get("nothing") is None
    with pytest.raises(yv.Error, match="'root'"):
        tensors["roots"]
    with pytest.raises(ValueError, match="read-only"):
        tensors["root"][0] = 1


def test_the_first_nonfinite_and_the_operands_that_made_it():
    tensors = chain().inspect(x=[2, -3])
    assert tensors.first_nonfinite == "root"
    assert tensors.explain_nonfinite().operands["less"].values.tolist() == [-4]
    assert "sqrt(-4)" in tensors.draw().html
    assert chain().inspect(x=[np.inf]).first_nonfinite == "x"
    weights = yv.constant(np.float16([[1, np.nan]])).astype("float32")
    graph = yv.Graph(y=yv.input("x", (1, 2)).relu().dense(weights, name="head").tanh())
    assert graph.inspect(x=[[1, 2]]).first_nonfinite == "head"


def test_shares():
    x = yv.input("x", (4,))
    tensors = yv.Graph(q=x.quantize(0.5), h=x.astype("float16")).inspect(x=[0, 1e-6, 1e6, -3])
    assert tensors["q"].shares == Shares(saturated=0.25, zero=0.5, subnormal=0, nonfinite=0)
    assert tensors["h"].shares == Shares(saturated=0, zero=0.25, subnormal=0.25, nonfinite=0.25)
    assert tensors["q"].dequantized().tolist() == [0, 0, 63.5, -3]
    assert "range -64 to 63.5" in tensors["q"].draw().svg


@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (2, 3, 4), (1, 1, 1, 6), (2, 3, 4, 5, 2)])
@pytest.mark.parametrize("fill", [np.nan, 1e30])
def test_any_tensor_draws(shape, fill):
    tensors = yv.Graph(y=-yv.input("x", shape)).inspect(x=np.full(shape, fill))
    assert ElementTree.fromstring(tensors["y"]._repr_mimebundle_()["image/svg+xml"]).tag.endswith("svg")


def test_memory_stays_within_the_budget(monkeypatch):
    monkeypatch.setattr(run, "KEPT_BYTES", 3 << 20)
    y = yv.input("x", (1 << 18,))
    for number in range(60):
        y = y.add(1, name=f"t{number}")
    tensors = yv.Graph(y=y).inspect(x=np.zeros(1 << 18))
    tracemalloc.start()
    found = tensors.first_nonfinite, tensors["t50"][0], tensors["t3"][0], tensors["y"][0]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (None, 51, 4, 60)
    assert peak < 10 << 20


def test_names_stay_text():
    y = yv.input("x", (2,))
    for name in MARKUP_NAMES:
        y = y.subtract(1, name=name)
    graph, feeds = yv.Graph(y=y.log()), {"x": [1, 2]}
    pages = [graph.inspect(feeds), graph.explain(MARKUP_NAMES[2], 0, feeds), yv.compare(graph, graph, feeds)]
    for page in (report.draw() for report in pages):
        assert "</script>" not in page.html
        assert "&lt;/script&gt;" in page.html
        for picture in page.pictures:
            ElementTree.fromstring(picture.svg)


def test_stepping():
    paused = chain().step(x=[5, 10])
    assert (paused.at, list(paused.live)) == (None, ["x"])
    with pytest.raises(yv.Error, match="not computed yet"):
        paused["root"]
    assert paused.run_until(lambda name, array: array.max() < 5) == "root"
    assert list(paused.live) == ["x", "less", "root"]
    for name, contents, message in (("less", 0, "change nothing"), ("root", [1, 2, 3], "has shape")):
        with pytest.raises(yv.Error, match=message):
            paused[name] = contents
    with pytest.raises(yv.Error, match="has run already"):
        paused.run_to("less")
    assert "ran last" in paused.draw().html
    paused["root"] = 7
    assert paused.finish()["y"].tolist() == [35, 70]
    assert "less" not in paused.live
    assert chain().step(x=[5]).run_until(lambda name, array: np.isnan(array)) is None


def test_the_widget_explains_follows_and_changes_geometry():
    x, weights = np.arange(36.0).reshape(1, 6, 6, 1), np.ones((1, 3, 3, 1), "f")
    y = yv.input("x", x.shape).relu(name="act").conv2d(weights, bias=False, padding="valid")
    widget = yv.Graph(y=y).inspect(x=x).explore()
    widget.click(36 + 5)
    assert (widget.explanation.index, widget.explanation.value) == ((0, 1, 1, 0), x[0, 1:4, 1:4].sum())
    widget.stride.value = 2
    assert widget.explanation.value == x[0, 2:5, 2:5].sum()
    widget.dilation.value = 3
    assert "does not fit" in widget.canvas.html
    widget.padding.value = "same"
    assert widget.explanation.value == np.pad(x[0, ..., 0], (2, 3))[2:9:3, 2:9:3].sum()
    widget.dilation.value = 1
    widget.click(7)
    assert (widget.tensor.value, widget.explanation.name) == ("act", "act")
    widget.back.click()
    assert (widget.explanation.name, widget.stride.value) == ("y", 2)
