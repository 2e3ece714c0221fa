import tracemalloc
from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import MARKUP_NAMES
from ynnviz.debug.run import run
from ynnviz.debug.run.snapshot import Shares
from ynnviz.views.debug import cells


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


def masked_scores(fault):
    """A harmless −∞ comes first."""
    x = yv.input("x", (2, 3))
    masked = x.multiply(x, name="scores") + np.float32([0, 0, -np.inf])
    return yv.Graph(y=fault(masked.softmax(name="weights"), x).tanh(name="late") * 2)


def test_a_masks_infinity_hides_no_later_nan():
    tensors = masked_scores(lambda y, x: y + x.sqrt(name="root")).inspect(x=[[1, 2, 3], [4, -5, 6]])
    assert (tensors.first_nan, tensors.first_infinity) == ("root", "add")
    assert (tensors.explain_nonfinite().name, tensors.explain_nonfinite().index) == ("root", (1, 1))
    assert [element.name for element in tensors.nonfinite_trail] == ["root", "add_1", "late", "y"]
    assert "cause of the bad output" in tensors.draw().html
    healthy = masked_scores(lambda y, x: y).inspect(x=np.ones((2, 3)))
    assert (healthy.first_nan, healthy.first_infinity, healthy.nonfinite_trail) == (None, "add", [])


def test_a_bad_output_is_followed_back_past_harmless_ones():
    overflowing = masked_scores(lambda y, x: y).inspect(x=[[1, 2, 3], [4, 1e30, 6]])
    assert (overflowing.first_nan, repr(overflowing.nonfinite_trail[0])) == ("weights", "scores[1,1] = inf")
    x = yv.input("x", (2,))
    guarded = yv.where(x > 0, x.log(name="unused"), 0)
    tensors = yv.Graph(y=guarded.multiply(guarded.reciprocal(name="inverse"), name="product")).inspect(
        x=[2, -1]
    )
    assert (tensors.first_nan, tensors.explain_nonfinite().name) == ("unused", "inverse")


def test_a_tensor_saves(tmp_path):
    chain().inspect(x=[1, 5])["root"].save(tmp_path / "root.svg")
    assert "distribution" in (tmp_path / "root.svg").read_text()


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


def test_back_restores_the_controls_and_the_value():
    x, weights = np.arange(144.0).reshape(1, 12, 12, 1), np.ones((1, 3, 3, 1), "f")
    y = yv.input("x", x.shape).relu().conv2d(weights, bias=False, stride=(1, 2), padding="valid")
    widget = yv.Graph(y=y).inspect(x=x).explain("y", (0, 1, 1, 0)).explore()
    authored = widget.explanation.value
    widget.stride.value, widget.dilation.value = 3, 4
    changed = widget.explanation.value
    assert changed == x[0, 3::4, 3::4].sum()
    assert widget.canvas.html.count(f'fill="{cells._READ}"') == 2 * 9
    widget.click(0)
    widget.back.click()
    assert (widget.stride.value, widget.dilation.value, widget.explanation.value) == (3, 4, changed)
    widget.dilation.value, widget.stride.value = 1, (1, 2)
    assert widget.explanation.value == authored


@pytest.mark.parametrize("dilation", [1, 9])
def test_every_tap_is_drawn(dilation):
    y = yv.input("x", (1, 40, 40, 1)).conv2d(1, 3, bias=False, dilation=dilation, padding="valid")
    picture = yv.Graph(y=y).explain("y", (0, 5, 5, 0), x=np.full((1, 40, 40, 1), 1134.5)).draw().pictures[0]
    assert picture.svg.count(f'fill="{cells._READ}"') == 2 * 9
    assert ("left out" in picture.svg, ">1134.5<" in picture.svg) == (dilation > 1, True)


def test_a_fused_activation_is_no_saturation():
    graph = yv.Graph(y=yv.input("x", (1, 2)).dense(np.float32([[1, 1]]), name="sum").clamp(0, 6).dense(2))
    narrow = graph.quantize([{"x": [[4, 4]]}, {"x": [[-4, -4]]}])
    name = narrow.engine.value_names[narrow.engine.lookup.node("sum", "test").outputs[0]]
    for x, note in ((-3, "cut at zero, as by a ReLU"), (4, "cut by the activation")):
        explanation = narrow.explain(name, (0, 0), x=[[x, x]])
        assert (explanation.saturated, note in repr(explanation)) == (False, True)
