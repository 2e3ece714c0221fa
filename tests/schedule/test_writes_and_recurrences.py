"""Random directives on the stages that do not simply fill an array, or whose loops depend on data."""

import numpy as np
import pytest

import ynnviz as yv
from tests.random_graphs import assert_close
from tests.schedule.random_schedules import loop_ir, random_schedule, replayed
from ynncore.ops.movement.scatter import DynamicUpdateSlice, ScatterNd, TensorScatter
from ynncore.ops.sequences.recurrent import Gru
from ynncore.ops.sequences.spectra import Dft
from ynncore.ops.spatial.regions import MaxRoiPool

RANDOM = np.random.default_rng(0)
FEEDS = {"x": RANDOM.standard_normal((2, 6, 5), np.float32), "i": RANDOM.integers(0, 2, (2, 3, 5))}


def applied(operator, *tensors):
    return yv.Tensor(operator(*(tensor.value for tensor in tensors)))


def weights(*shape):
    return yv.constant(RANDOM.standard_normal(shape, np.float32) / 2)


NETWORKS = {
    "elements": lambda x, i: (
        x.dense(5).scatter(i * 2, x[:, :3].dense(5, name="u"), 1, reduction="add").relu()
    ),
    "slices": lambda x, i: applied(ScatterNd(), x.exp(), i[0, :, :2], x[0, :3] + 1),
    "cache": lambda x, i: applied(TensorScatter(), x, x[:, :2].dense(5), i[:, 0, 0] + 2).dense(3),
    "box": lambda x, i: applied(DynamicUpdateSlice(True), x, x[:1, :4, :3].tanh(), i[0, :, 0]),
    "lstm": lambda x, i: x.lstm(3, direction="bidirectional", lengths=i[:, 0, 0] + 4).relu(),
    "gru": lambda x, i: applied(Gru(resets_product=False), x, weights(1, 9, 5), weights(1, 9, 3)),
    "dft": lambda x, i: applied(Dft(1, 36), x[..., :2] * 2),
    "boxes": lambda x, i: applied(MaxRoiPool((2, 2)), x[None].exp(), x[0, :2] * [0, 1, 1, 4, 4]),
}


def check(name, seed):
    x, i = yv.input("x", (2, "T", 5) if seed % 2 else (2, 6, 5)), yv.input("i", (2, 3, 5), "int64")
    graph = yv.Graph(y=NETWORKS[name](x, i), z=i + 1)
    schedule = random_schedule(graph, seed, 25)
    story, expected = "\n".join(map(repr, schedule.directives)), graph.evaluate(FEEDS)
    assert_close(graph.compile(threads=2, schedule=schedule).run(FEEDS), expected)
    assert loop_ir(replayed(graph, schedule)) == loop_ir(schedule), story
    trace = schedule.trace(FEEDS)
    assert not trace.hazards, story
    assert_close(trace.outputs, expected)


@pytest.mark.parametrize(("seed", "name"), [*enumerate(NETWORKS), (8, "dft")])
def test_any_schedule_keeps_the_results(seed, name):
    check(name, seed)
