"""The driver's records, and whole graphs before and after it."""

import numpy as np
import pytest

import ynnviz as yv
from tests.passes.checking import (
    assert_accounted_for,
    assert_same_results,
    conv,
    given,
    graph_of,
    number,
    random_feeds,
    weights,
)
from tests.random_graphs import assert_close, random_engine_graph
from ynncore.evaluate.graphs import evaluate
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.movement.layout import Broadcast, Pad, Reshape, Transpose
from ynncore.ops.movement.shaping import Split
from ynncore.ops.pointwise.activations import Square
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math
from ynncore.ops.products.linear import Dense
from ynncore.ops.spatial.pooling import MaxPool
from ynncore.ops.statistics.reductions import Mean
from ynncore.passes.driver import optimize
from ynncore.passes.rebuild import Rebuilder
from ynncore.passes.rule import rule

add, sub, mul, div, neg, exp = map(Math, (Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.NEG, Op.EXP))


def network():
    padded = Pad(((0, 0), (1, 1), (1, 1), (0, 0)))(given(1, 5, 5, 3), name="pad")
    scaled = mul(conv(padded), exp(weights(4), name="gain"), name="scale")
    return Graph({"y": Clamp(0)(neg(neg(scaled, name="n1"), name="n2"))})


def fates(history):
    return {history.authored.node_names[node]: fate.kind for node, fate in history.fates.items()}


def test_every_authored_node_has_a_fate():
    history = optimize(network())
    merged = dict.fromkeys(("pad", "c", "scale"), "merged")
    assert fates(history) == merged | {"gain": "folded", "n1": "dead", "n2": "dead", "relu": "kept"}
    assert [[origin.name for origin in node.origins] for node in history.graph.nodes] == [
        ["c", "pad", "scale"],
        [None],
    ]


def test_a_merged_node_keeps_its_name_and_its_result_takes_the_name_of_what_it_equals():
    graph = optimize(network()).graph
    assert list(graph.node_names.values()) == ["c", "relu"]
    assert graph.value_names[graph.nodes[0].outputs[0]] == "scale"


def test_numbered_names_do_not_shift_when_an_earlier_node_goes():
    x = given(3)
    graph = optimize(graph_of((neg(neg(x)), neg(exp(x))))).graph
    assert list(graph.node_names.values()) == ["exp", "negate_2"]


def test_untouched_weights_are_not_copied():
    matrix = weights(64, 64)
    history = optimize(graph_of(add(Dense()(given(1, 64), matrix), weights(64))))
    assert history.graph.nodes[0].inputs[1] is matrix


def test_a_rule_that_changes_a_type_is_refused():
    @rule(Op.EXP)
    def narrow(node):
        """exp(x) -> f16(x)"""
        return Convert(DType.F16)(*node.inputs)

    history = optimize(graph_of(exp(given(3))), rules=[narrow])
    assert not history.steps
    assert history.refusals[0].text.endswith("because its f32[3] would become f16[3]")


def test_a_rewrite_that_frees_a_value_enables_an_earlier_one():
    inner = Clamp(0)(given(8))
    history = optimize(graph_of((Clamp(high=6)(inner), Math(Op.POW)(inner, number(0)))))
    assert [node.operator.label for node in history.graph.nodes] == ["relu6"]
    assert not history.refusals


def test_a_producer_stays_while_one_of_its_outputs_is_needed():
    left, right = Node(Split(0, 2), (given(4),)).outputs
    history = optimize(graph_of(add(Math(Op.POW)(left, number(0)), right)))
    assert fates(history) == {"split": "kept", "pow": "folded", "add": "kept"}


def test_operators_without_a_definition_are_neither_folded_nor_shared():
    source = weights(3)
    noise = Unknown("noise", (source.type,), "it is random")
    assert not optimize(graph_of(sub(noise(source), noise(source)))).steps


def test_a_pool_that_is_still_needed():
    pooled = MaxPool((1,), (1,), window=(2,))(given(1, 4, 1), name="p")
    graph = optimize(Graph({"p": pooled, "y": add(pooled, Clamp(0)(pooled))})).graph
    found = evaluate(graph, {"x": np.reshape([-3, -1, 2, 4], (1, 4, 1))})
    assert (found["p"].ravel().tolist(), found["y"].ravel().tolist()) == ([-1, 2, 4], [-1, 4, 8])


def test_a_chain_deeper_than_the_recursion_limit():
    y = given(3)
    for _ in range(1500):
        y = Transpose((0,))(Clamp(-1, 1)(neg(neg(y))))
    history = optimize(graph_of(y))
    assert len(history.graph.nodes) == 1
    assert len(history.graph_at(len(history.steps) // 2).nodes) > 2000


def test_the_rebuilder_keeps_names_and_origins():
    graph = network()
    rebuilder = Rebuilder(graph)
    for node in graph.nodes:
        if node.name == "scale":
            rebuilder.replace(node, neg(mul(*rebuilder.inputs(node))))
        else:
            rebuilder.keep(node)
    rebuilt = rebuilder.finish()
    origins = {name: graph.node_names[node.origins[0]] for node, name in rebuilt.node_names.items()}
    assert origins == {name: name for name in graph.node_names.values()} | {"multiply": "scale"}
    assert rebuilt.inputs == graph.inputs


def tangle(seed):
    """A random graph that is dense in the rules' patterns, with shared values and several outputs."""
    rng = np.random.default_rng(seed)
    values = [given(1, 4, 4, 4)]
    ring = ((0, 0), (1, 1), (1, 1), (0, 0))

    def some():
        return values[max(len(values) - rng.geometric(0.7), 0)]

    def operand():
        return [some(), number(rng.choice([0, 1, 2, -1.5])), weights(4, seed=rng.integers(3))][
            rng.integers(3)
        ]

    makers = [
        lambda x: neg(x),
        lambda x: Math(rng.choice([Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX]))(x, operand()),
        lambda x: Math(rng.choice([Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX]))(operand(), x),
        lambda x: Clamp(*sorted(rng.integers(-3, 4, 2).tolist()))(x),
        lambda x: Math(Op.POW)(Math(Op.TANH)(x), number(rng.integers(5))),
        lambda x: Transpose((0, *(1 + rng.permutation(3)).tolist()))(x),
        lambda x: Reshape((1, 4, 4, 4))(Reshape((8, 8))(x)),
        lambda x: conv(Pad(ring)(x), weights(4, 3, 3, 4, seed=rng.integers(2)), name=None),
        lambda x: Dense()(x, weights(4, 4, seed=rng.integers(2))),
        lambda x: Convert(DType.F32)(Convert(DType.F64)(x)),
        lambda x: Broadcast((1, 4, 4, 4))(Reshape((1, 4, 1, 4))(Mean((2,))(x))),
        lambda x: div(x, Math(Op.SQRT)(add(Mean((3,), True)(Square()(x)), number(1)))),
    ]
    for _ in range(14):
        values.append(makers[rng.integers(len(makers))](some()))
    return graph_of((values[-1], values[-2], values[rng.integers(len(values))]))


@pytest.mark.parametrize("seed", range(120))
def test_tangled_graphs_agree_and_reach_a_fixed_point(seed):
    history = optimize(tangle(seed))
    assert_accounted_for(history)
    feeds = random_feeds(history.authored, seed, specials=seed % 3 == 0)
    assert_same_results(history.authored, history.graph, feeds, tolerance=1e-4)
    assert not optimize(history.graph).steps


@pytest.mark.parametrize("seed", range(15))
def test_the_graph_at_each_step_holds_its_nodes_and_gives_the_same_results(seed):
    history = optimize(tangle(seed))
    feeds = random_feeds(history.authored, seed)
    graphs = [history.graph_at(count) for count in range(len(history.steps) + 1)]
    for step, before, after in zip(history.steps, graphs, graphs[1:], strict=False):
        assert set(step.before) <= set(before.nodes) and set(step.after) <= set(after.nodes)
        assert len(after.nodes) == len(before.nodes) - len(step.before) + len(step.after)
        assert_same_results(before, after, feeds, tolerance=1e-4)
    assert graphs[-1].nodes == history.graph.nodes


@pytest.mark.parametrize("seed", range(100))
def test_random_graphs_over_every_operator_and_type_agree(seed):
    graph, feeds = random_engine_graph(seed, symbolic=seed % 2 == 1)
    for fuse in (True, False):
        history = optimize(graph, fuse)
        assert_accounted_for(history)
        assert_close(evaluate(history.graph, feeds), evaluate(graph, feeds))


def test_a_function_whose_result_is_unread_loses_that_part():
    a, b = yv.input("a", (3,)), yv.input("b", (3,))
    both = yv.Graph(first=a.exp(), second=b.abs()).function()
    x = yv.input("x", (3,))
    for kept, expected in enumerate((np.exp(np.sin([1, -2, 3])), np.abs(np.cos([1, -2, 3])))):
        history = yv.Graph(
            y=both(a=x.sin(name="sin"), b=x.cos(name="cos"))[("first", "second")[kept]]
        ).optimize()
        assert history.fates[("cos", "sin")[kept]] == "dead"
        np.testing.assert_allclose(history.graph.evaluate(x=[1, -2, 3])["y"], expected, rtol=1e-5)
        assert all(history.draw(step) for step in range(len(history.steps)))
