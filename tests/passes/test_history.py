"""The history as users see it: answers, pictures and the widget."""

import xml.dom.minidom

import pytest

from tests.passes.checking import conv, given, graph_of, number, weights
from tests.passes.test_driver import network, tangle
from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.ir.expr import Op
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.spatial.pooling import MaxPool
from ynnviz.api.graph.optimizing import Optimizing

neg = Math(Op.NEG)


@pytest.fixture
def history():
    return Optimizing.of(network()).optimize()


def test_fates_and_origins_by_name(history):
    assert history.origins == {"c": ["c", "pad", "scale"], "relu": ["relu"]}
    assert set(history.fates.values()) == {"kept", "merged", "folded", "dead"}
    assert isinstance(history.graph, Optimizing)
    assert repr(history) == "<History: 4 rewrites · 7 operators → 2 · 1 kept, 3 merged, 1 folded, 2 dead>"


def test_why_not_starts_with_the_fate(history):
    assert (
        history.why_not("gain")
        == "exp 'gain' was folded into a constant by fold_constants: f(constants) -> constant"
    )
    assert history.why_not("pad").startswith(
        "pad 'pad' was merged with conv2d 'c', multiply 'scale' by merge_zero_pad"
    )


def test_why_not_gives_a_rules_obstacle_for_either_node():
    y = conv(given(1, 5, 5, 3))
    graph = Optimizing.of(Graph({"raw": y, "scaled": Math(Op.MUL)(y, weights(4), name="m")}))
    obstacle = "multiply 'm' was not folded into the weights of conv2d 'c', because 'c' is also an output"
    for name in ("m", "c", "scaled"):
        assert obstacle in graph.why_not(name).splitlines()
    assert "fusion is switched off" in graph.optimize(fuse=False).why_not("m")


def test_why_not_gives_the_schedulers_obstacle():
    pooled = MaxPool((2, 2), (1, 1), window=(2, 2))(given(1, 8, 8, 4), name="p")
    answer = Optimizing.of(Graph({"p": pooled, "y": Clamp(0)(pooled)})).why_not("relu")
    assert "relu does not share a loop with max_pool 'p', because 'p' is also an output" in answer
    assert "shares a loop with max_pool 'p'" in Optimizing.of(Graph({"y": Clamp(0)(pooled)})).why_not("relu")


@pytest.mark.parametrize(
    ("name", "words"), [("scael", "'scale'"), ("x", "is an input"), (3, "must be a string")]
)
def test_a_wrong_name_is_refused(history, name, words):
    with pytest.raises(ArgumentError, match=words):
        history.why_not(name)


def test_the_overview_lists_each_rule_with_its_formula(history, tmp_path):
    html = history._repr_mimebundle_()["text/html"]
    assert all(step.rule in html for step in history.steps)
    assert "-(-x) -&gt; x" in html
    history.save(tmp_path / "fates.svg")
    assert "dead: cancel_negations" in (tmp_path / "fates.svg").read_text()


def test_a_step_shows_its_nodes_before_and_after(history):
    before, after = history.draw(0).pictures
    assert ">pad<" in before.svg and ">pad<" not in after.svg
    assert "conv(pad(x, 0), padding)" in history.draw(0).html
    with pytest.raises(ArgumentError, match="has 4"):
        history.draw(4)


@pytest.mark.parametrize(
    "graph",
    [
        tangle(1),
        tangle(2),
        graph_of(neg(neg(given(3)))),
        graph_of(neg(number(1))),
        graph_of((neg(x := given(3)), neg(x))),
    ],
)
def test_every_step_draws(graph):
    history = Optimizing.of(graph).optimize()
    assert history.steps
    for step in history.steps:
        for picture in history.draw(step.index).pictures:
            assert xml.dom.minidom.parseString(picture.svg).getElementsByTagName("rect")


def test_names_stay_text():
    history = Optimizing.of(graph_of(neg(neg(given(3), name="<img src=a>"), name="<script>"))).optimize()
    explorer = history.explore()
    explorer.operator.value = "<script>"
    for html in (history.draw().html, history.draw(0).html, explorer.answer.value):
        assert "<img" not in html and "<script" not in html and "&lt;script&gt;" in html


def test_the_widget_steps_and_answers(history):
    explorer = history.explore()
    assert explorer.previous.disabled
    for step in history.steps:
        assert step.rule in explorer.canvas.html
        explorer.next.click()
    assert explorer.next.disabled and explorer.step.value == 3
    explorer.operator.value = "n1"
    assert "removed as dead" in explorer.answer.value


def test_the_widget_with_nothing_to_step_through():
    explorer = Optimizing.of(graph_of(neg(given(3)))).optimize().explore()
    assert "0 rewrites" in explorer.canvas.html and explorer.step.disabled
