import numpy as np
import pytest

import ynnviz as yv
from tests.views.drawings import chain, source
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Symbol
from ynncore.ir.types import DType
from ynnviz.views.explorer.content import Content
from ynnviz.views.explorer.forms import authored_form, decomposed_form
from ynnviz.views.explorer.groups import NodeGroup, group_nodes


def outline(member):
    return (
        {member.title: list(map(outline, member.members))} if isinstance(member, NodeGroup) else member.name
    )


def every_group(group):
    return [
        group,
        *(
            inner
            for member in group.members
            if isinstance(member, NodeGroup)
            for inner in every_group(member)
        ),
    ]


def test_scopes_nest_and_lone_scopes_merge():
    graph = chain(["/net/a/x/1", "/net/a/x/2", None, "/net/b/1", "/net/b/c/1", "/net/b/c/2", "/net/d/1"])
    inner = [
        {"a/x": ["/net/a/x/1", "/net/a/x/2", None]},
        {"b": ["/net/b/1", {"c": ["/net/b/c/1", "/net/b/c/2"]}]},
    ]
    assert outline(group_nodes(authored_form(graph))) == {"net": [*inner, "/net/d/1"]}


def test_unnamed_repeats_become_groups():
    y = yv.input("x", (1, 4)).tanh()
    for _ in range(10):
        y = y.dense(4).relu() + y
    _, repeats = group_nodes(authored_form(yv.Graph(y=y).engine)).members
    assert repeats.title == "10 repeats"
    assert [len(block.nodes) for block in repeats.members] == [3] * 10


def test_a_call_of_a_function_is_a_group():
    block = yv.Graph(y=yv.input("x", (1, 4)).dense(4).relu()).function("block")
    graph = yv.Graph(y=block(block(yv.input("x", (1, 4))).tanh())).engine
    form = authored_form(graph)
    first, _, second = group_nodes(form).members
    assert [{form.origins[node] for node in call.nodes} for call in (first, second)] == [
        {(graph.nodes[0],)},
        {(graph.nodes[2],)},
    ]


@pytest.mark.parametrize("seed", range(20))
def test_tangled_scopes_still_give_every_node_once_in_a_running_order(seed):
    random, tensors = np.random.default_rng(seed), [yv.input("x", (2,))]
    for _ in range(150):
        name = "/".join(random.choice(list("abc"), random.integers(1, 4)))
        tensors.append(tensors[-1].add(tensors[random.integers(len(tensors))], name=name))
    graph = yv.Graph(y=tensors[-1]).engine
    root, done = group_nodes(authored_form(graph)), set()
    for node in root.nodes:
        assert node not in done
        assert all(value.producer in done for value in node.inputs if value.producer)
        done.add(node)
    assert done == set(graph.nodes)


def test_a_huge_graph_has_only_small_levels():
    root = group_nodes(authored_form(chain([None] * 5000)))
    assert len(root.nodes) == 5000
    assert max(len(group.members) for group in every_group(root)) <= 60


def test_the_decomposed_form_computes_the_same():
    graph, image = yv.zoo.small_cnn(size=8), np.random.default_rng(0).random((1, 8, 8, 3))
    form = decomposed_form(graph.engine)
    assert all(node.signature.decomposition is None for node in form.graph.nodes)
    np.testing.assert_allclose(
        yv.Graph.of(form.graph).evaluate(image=image)["probs"],
        graph.evaluate(image=image)["probs"],
        rtol=1e-5,
    )


def test_an_unknown_operator_with_its_own_symbol_is_explored_but_not_measured():
    result = Unknown("Mystery", (TensorType(DType.F32, (Symbol("found"), 4)),), "no such operator")(source())
    explorer = yv.Graph.of(Graph({"y": result})).explore()
    assert explorer.sizes == {"N": 128, "found": 1}
    with pytest.raises(yv.UnsupportedError, match="no such operator"):
        explorer.measure()


def test_a_graph_with_no_operators_has_every_part():
    parts = Content(yv.Graph(y=yv.input("x", ("N",))).engine, {"N": 1}).every_part()
    assert [key for key, part in parts.items() if "error" in part] == []


def test_the_ends_of_a_cache_share_a_box():
    pasts = [yv.input(f"past{layer}", (2, 4)) for layer in range(12)]
    x = yv.input("x", (2, 4))
    graph = yv.Graph({f"present{layer}": past + x for layer, past in enumerate(pasts)})
    level = Content(graph.engine, {}).answer(["level", "authored", 0])["value"]
    assert len(level["boxes"]) == 12 + 3
    for drawing in (graph.draw().svg, "".join(box["svg"] for box in level["boxes"])):
        for text in ("past0 … past11", "12 inputs", "present0 … present11", "12 outputs"):
            assert f">{text}<" in drawing
