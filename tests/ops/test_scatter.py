"""Writes into tensors, against loops in NumPy."""

import numpy as np
import onnxruntime
import pytest

import ynnviz as yv
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value, constant
from ynncore.ir.types import DType
from ynncore.ops.movement.scatter import (
    DynamicSlice,
    DynamicUpdateSlice,
    ScatterElements,
    ScatterNd,
    TensorScatter,
    UpdateSlice,
)
from ynncore.stages.node_work import node_flops
from ynnviz.formats.export import export_onnx

COMBINE = {
    "none": lambda _, new: new,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def inputs_like(*arrays):
    return [Value(TensorType(DType.of(a.dtype), a.shape), f"x{i}") for i, a in enumerate(arrays)]


def one_by_one(x, places, updates, reduction):
    y = x.copy()
    for place, update in zip(places, updates, strict=True):
        y[tuple(place)] = COMBINE[reduction](y[tuple(place)], update)
    return y


@pytest.mark.parametrize("reduction", COMBINE)
@pytest.mark.parametrize("axis", [0, 1])
def test_colliding_elements_are_written_in_order(run, axis, reduction):
    x, updates = normal(5, 19), normal(*[(30, 17), (4, 50)][axis], seed=1)
    indices = np.random.default_rng(2).integers(-x.shape[axis], x.shape[axis], updates.shape)
    places = np.indices(indices.shape)
    places[axis] = indices
    expected = one_by_one(x, places.reshape(2, -1).T, updates.ravel(), reduction)
    actual = run(ScatterElements(axis, reduction), x, indices, updates, symbolic=(0,))
    np.testing.assert_allclose(actual, expected, 1e-6)


@pytest.mark.parametrize(("depth", "reduction"), [(0, "add"), (1, "none"), (2, "max"), (3, "add")])
def test_slices_are_written_in_order(run, depth, reduction):
    x = normal(3, 4, 21)
    indices, updates = np.random.default_rng(1).integers(-3, 3, (2, 5, depth)), normal(2, 5, *x.shape[depth:])
    expected = one_by_one(x, indices.reshape(10, depth), updates.reshape(10, *x.shape[depth:]), reduction)
    np.testing.assert_allclose(run(ScatterNd(reduction), x, indices, updates), expected, 1e-6)


def test_a_mean_counts_the_old_element_and_rounds_down(run):
    x, indices, updates = np.int8([100, -3, 7]), np.int64([0, 0, 1]), np.int8([100, 101, 0])
    assert run(ScatterElements(0, "mean"), x, indices, updates).tolist() == [100, -2, 7]


def test_a_sum_of_halves_is_rounded_once(run):
    ones = np.ones(3000, np.float16)
    assert run(ScatterElements(0, "add"), ones[:2], np.zeros(3000, np.int32), ones).tolist() == [3000, 1]


@pytest.mark.parametrize("circular", [False, True])
def test_a_cache_takes_each_entry_at_its_own_start(run, circular):
    cache, update, starts = (
        normal(2, 3, 6, 9),
        normal(2, 3, 2, 9, seed=1),
        np.int64([11 if circular else 4, 1]),
    )
    expected = cache.copy()
    for entry, start in enumerate(starts):
        expected[entry][:, (start + np.arange(2)) % 6] = update[entry]
    np.testing.assert_array_equal(run(TensorScatter(2, circular), cache, update, starts), expected)


def test_slices_at_positions_from_data(run):
    x, update = normal(5, 20), normal(2, 11, seed=1)
    expected = x.copy()
    expected[3:5, 0:11] = update
    np.testing.assert_array_equal(run(DynamicUpdateSlice(True), x, update, np.int32([9, -2])), expected)
    np.testing.assert_array_equal(run(DynamicSlice((2, 11)), x, np.int64([1, 9])), x[1:3, 9:])


@pytest.mark.parametrize(
    ("operator", "operands"),
    [
        (ScatterElements(), (np.int64([4]), normal(1))),
        (ScatterNd("add"), (np.int64([[-5]]), normal(1))),
        (DynamicUpdateSlice(), (normal(2), np.int64([3]))),
        (DynamicSlice((2,)), (np.int64([-1]),)),
    ],
)
def test_a_position_out_of_range_fails_the_run(run, operator, operands):
    with pytest.raises(yv.RunError, match=operator.label):
        run(operator, normal(4), *operands)


@pytest.mark.parametrize(
    ("rows", "is_slice"),
    [
        ([[1], [3]], True),
        ([[-1], [-2]], True),
        ([[i, j] for i in (3, 0) for j in (1, 2, 3)], True),
        ([[0], [1], [3]], False),
        ([[1], [1]], False),
        ([[-1], [0]], False),
        ([[0, 0], [1, 1]], False),
    ],
)
def test_constant_indices_of_a_slice_become_a_copy(rows, is_slice):
    x, indices = normal(4, 5), np.int64(rows)
    updates = normal(len(rows), *x.shape[indices.shape[1] :], seed=1)
    first, second = inputs_like(x, updates)
    graph = yv.Graph.of(Graph({"y": ScatterNd()(first, constant(indices), second)}))
    operators = [type(node.operator) for node in graph.schedule().engine.history.graph.nodes]
    assert (UpdateSlice in operators) == is_slice
    actual = graph.compile().run({"x0": x, "x1": updates})["y"]
    np.testing.assert_array_equal(actual, one_by_one(x, rows, updates, "none"))


@pytest.fixture(scope="module")
def chain():
    """Four writes into a constant, of which the third is an output too."""
    start, indices, updates = normal(6, 9), np.int64([[1], [4], [1]]), normal(3, 9, seed=1)
    values, arrays = [constant(start)], [start]
    operands = inputs_like(indices, updates)
    for reduction in ("add", "mul", "max", "none"):
        values.append(ScatterNd(reduction)(values[-1], *operands, name=reduction))
        arrays.append(one_by_one(arrays[-1], indices, updates, reduction))
    graph = yv.Graph.of(Graph({"third": values[3], "last": values[4]}))
    return graph, {"x0": indices, "x1": updates}, arrays[3:]


def test_a_chain_of_writes_leaves_its_constant_and_its_outputs_alone(chain):
    graph, feeds, expected = chain
    runtime = graph.compile()
    saved = onnxruntime.InferenceSession(export_onnx(graph.engine).SerializeToString())
    traced = graph.schedule().trace(feeds)
    assert not traced.hazards
    for results in (runtime.run(feeds), runtime.run(feeds), traced.outputs):
        np.testing.assert_array_equal(list(results.values()), expected)
    np.testing.assert_array_equal(saved.run(None, feeds), expected)


def test_nothing_is_copied_between_two_writes(chain):
    graph, feeds, _ = chain
    profile = graph.compile().profile(feeds, runs=1).engine
    ran = {profile.kernels[part.kernel].name for part in profile.timeline if part.tiles}
    assert {kernel.name for kernel in profile.kernels} - ran == {"mul.base"}


def test_a_written_element_is_explained_by_its_updates(chain):
    graph, feeds, expected = chain
    inspection = graph.inspect(feeds)
    assert inspection.explain("last", (1, 2)).value == expected[1][1, 2]
    assert inspection.explain("last", (0, 2)).value == expected[1][0, 2]
    assert inspection.explain("third", (1, 2)).value == expected[0][1, 2]


def test_writes_that_may_collide_are_not_shared_among_threads(chain):
    with pytest.raises(yv.ScheduleError, match="may write the same element"):
        chain[0].schedule().parallel("add", "i0")


def test_work_grows_with_the_updates_alone(run):
    x, indices = np.zeros(1 << 20, np.float32), np.arange(1 << 19) * 2
    updates = np.ones(len(indices), np.float32)
    assert node_flops(ScatterElements(0, "add")(*inputs_like(x, indices, updates)).producer) == len(indices)
    np.testing.assert_array_equal(run(ScatterElements(0, "add"), x, indices, updates), ~np.arange(len(x)) & 1)
