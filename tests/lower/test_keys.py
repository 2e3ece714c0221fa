"""Groups are known by their structure, before they are lowered."""

import numpy as np

import ynnviz as yv
from ynncore.lower.keys import group_key
from ynncore.schedule import schedule as scheduling


def keys(y):
    schedule = yv.Graph(y=y).schedule().engine
    return tuple(group_key(members, schedule.stages, schedule.plans) for members in schedule.groups)


def test_names_and_weights_do_not_matter():
    first, second = np.random.default_rng(0).random((2, 8, 8), np.float32)
    assert keys(yv.input("a", (4, 8)).dense(first, name="p")) == keys(yv.input("b", (4, 8)).dense(second))


def test_everything_that_changes_the_code_does():
    x, other = yv.input("x", (4, 8)), yv.input("other", (4, 8))
    named, other_name = yv.input("x", (2, "N")), yv.input("x", (2, "M"))
    variants = [x + 0.0, x + -0.0, x + 2, x * 2, x - other, x - x, x.sum(0), x.max(0), x.astype("f16") + 2]
    variants += [x[:, 1:], x[:, :-1], yv.input("x", (4, 9))[:, :7], named.exp(), other_name.exp()]
    assert len(set(map(keys, variants))) == len(variants)


def test_a_second_compile_of_the_same_structure_lowers_nothing(monkeypatch):
    def network(seed):
        weights = np.random.default_rng(seed).standard_normal((24, 3, 3, 5), np.float32)
        return yv.Graph(y=yv.input("x", ("N", 19, 19, 5)).conv2d(weights).relu().max_pool(2).softmax())

    network(0).compile(sizes={"N": 3})
    monkeypatch.setattr(scheduling, "lower_group", None)
    graph, x = network(1), np.random.default_rng(2).random((3, 19, 19, 5), np.float32)
    np.testing.assert_allclose(graph.compile().run(x=x)["y"], graph.evaluate(x=x)["y"], atol=1e-5)
