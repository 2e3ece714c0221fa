"""A decoder's code, read back from the disk cache in place of scheduling it again."""

import numpy as np
import pytest

import ynnviz as yv
from ynncore.decoding import code
from ynncore.graph.fingerprint import fingerprint
from ynncore.target import disk_cache

TABLE = np.random.default_rng(0).normal(size=(50, 32)).astype("f4")


def model(table=TABLE, shift=0, activation=lambda x: x.tanh()):
    x = yv.constant(table).gather(yv.input("ids", (1, "new"), "int64") + shift)
    present = yv.concatenate([yv.input("past", (1, "old", 32)), activation(x.dense(table[:32]))], 1)
    return yv.Graph(logits=x.attention(present, present).dense(table), present=present)


def tokens(graph):
    return [(token.id, token.probability) for token in yv.Decoder(graph, 1).stream([3, 1, 4], 5)]


@pytest.fixture
def scheduled(monkeypatch):
    graphs, make = [], code.make_schedule
    monkeypatch.setattr(code, "make_schedule", lambda graph, **k: graphs.append(graph) or make(graph, **k))
    return graphs


def test_an_equal_graph_is_not_scheduled_again_and_another_is(scheduled):
    expected = tokens(model())
    scheduled.clear()
    assert tokens(model()) == expected and not scheduled
    other = TABLE.copy()
    other[3, 7] += 1
    assert tokens(model(other)) != expected and len(scheduled) == 2


@pytest.mark.parametrize("damage", [lambda data: data[:-1], lambda data: b"\1\2" + data[2:], None])
def test_damaged_weights_only_cost_the_compile(scheduled, damage):
    disk_cache.trim(0, disk_cache.WEIGHTS)
    expected = tokens(model())
    for path, _ in disk_cache.entries(disk_cache.WEIGHTS):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    assert tokens(model()) == expected and len(scheduled) == 4


def test_weights_over_the_limit_are_not_kept(monkeypatch):
    expected = tokens(model())
    disk_cache.trim(0, disk_cache.WEIGHTS)
    monkeypatch.setattr(disk_cache, "MAX_WEIGHT_BYTES", 1000)
    assert tokens(model()) == expected and not disk_cache.entries(disk_cache.WEIGHTS)


def test_a_failed_check_in_saved_code_names_its_operator():
    with pytest.raises(yv.RunError, match="gather"):
        tokens(model(shift=48))


def test_a_users_own_formula_is_never_taken_for_another():
    def scaled(factor):
        return model(activation=lambda x: yv.compute(x.shape, lambda b, t, c: x[b, t, c] * factor))

    a, b = (fingerprint(scaled(factor).engine) for factor in (2, 3))
    assert a is None or a != b
