"""Random numbers: their distributions, and that nothing but the seed and the position decides them."""

import math

import numpy as np
import pytest
from onnx import TensorProto, helper

import ynnviz as yv
from ynncore.graph.graph import Graph
from ynncore.ir.types import DType
from ynncore.ops.statistics.random import Multinomial, RandomNormal, RandomUniform

COUNT = 20_000
KOLMOGOROV_BOUND = 1.95 / math.sqrt(COUNT)
"""A true sample's distribution lies further than this from the law once in a thousand."""


def distance(sample, law):
    return abs(np.vectorize(law)(np.sort(sample, None)) - (np.arange(sample.size) + 0.5) / sample.size).max()


def loaded(*nodes):
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ("N",))
    results = [helper.make_empty_tensor_value_info(node.output[0]) for node in nodes]
    graph = helper.make_graph(nodes, "random", [x], results)
    return yv.load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)]))


@pytest.mark.parametrize("dtype", [DType.F32, DType.F64])
def test_the_laws_hold_and_any_schedule_gives_the_same_numbers(dtype):
    uniform, normal = RandomUniform((COUNT // 4, 4), 1, -1, 3, dtype), RandomNormal((COUNT,), 1, 5, 2, dtype)
    graph = yv.Graph.of(Graph({"uniform": uniform(), "normal": normal()}))
    drawn, evaluated = graph.compile(threads=2).run({}), graph.evaluate({})
    np.testing.assert_allclose(drawn["uniform"], evaluated["uniform"], atol=1e-6)
    np.testing.assert_allclose(drawn["normal"], evaluated["normal"], atol=1e-5)
    assert distance(drawn["uniform"], lambda x: (x + 1) / 4) < KOLMOGOROV_BOUND
    assert distance(drawn["normal"], lambda x: (1 + math.erf((x - 5) / 8**0.5)) / 2) < KOLMOGOROV_BOUND
    assert abs(np.corrcoef(drawn["normal"][1:], drawn["normal"][:-1])[0, 1]) < 0.03


def test_classes_are_drawn_by_their_probabilities(run):
    chances = np.float32([[0, 0.1, 0.6, 0, 0.3], [0.5, 0, 0, 0.5, 0]])
    with np.errstate(divide="ignore"):
        drawn = run(Multinomial(COUNT, 3), np.log(chances) + 200, symbolic=(1,))
    shares = np.array([np.bincount(row, minlength=5) / COUNT for row in drawn])
    np.testing.assert_allclose(shares, chances, 0.06)


def test_nodes_agree_only_if_their_seeds_do():
    seeds = {"a": {}, "b": {}, "c": {"seed": 1.5}, "d": {"seed": 1.5}, "e": {"seed": 2.0}}
    graph = loaded(*(helper.make_node("RandomNormalLike", ["x"], [name], **s) for name, s in seeds.items()))
    drawn = graph.compile().run({"x": np.zeros(9, np.float32)})
    assert len({data.tobytes() for data in drawn.values()}) == 4
    np.testing.assert_array_equal(drawn["c"], drawn["d"])


def test_bernoulli_draws_1_with_the_given_probability():
    chances = np.repeat(np.float32([0, 0.2, 1]), COUNT)
    drawn = loaded(helper.make_node("Bernoulli", ["x"], ["y"])).evaluate({"x": chances})["y"]
    np.testing.assert_allclose(drawn.reshape(3, -1).mean(1), [0, 0.2, 1], 0.05)
