import gc
import tracemalloc

import numpy as np
import pytest

import ynnviz as yv
from tests.runtime.networks import assert_right, doubling, noise, perceptron


@pytest.mark.parametrize("make", [lambda: noise(6), lambda: noise(12)[::2], lambda: np.zeros(6)])
def test_invoke_reads_the_present_contents(make):
    runtime, x = doubling().compile(), make()
    y = runtime.setup({"x": x})["y"]
    for value in (1, 5):
        x[:] = value
        runtime.invoke()
        assert (y == 2 * value).all()
    runtime.inputs["x"][:] = 4
    runtime.invoke()
    assert (y == 8).all()


def test_invoke_allocates_no_array():
    runtime = perceptron().compile(threads=1)
    runtime.setup(x=noise(500, 24))
    tracemalloc.start()
    for _ in range(50):
        runtime.invoke()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2000


def test_the_callers_outputs_are_written_and_nothing_beside_them():
    graph, x, room = perceptron(), noise(3, 24), np.full((5, 7), -1, np.float32)
    runtime, y = graph.compile(), room[1:4]
    assert runtime.setup({"x": x}, outputs={"y": y})["y"] is y
    runtime.invoke()
    assert_right(graph, {"y": y}, x=x)
    assert (room[[0, 4]] == -1).all()


@pytest.mark.parametrize(
    ("outputs", "words"),
    [
        (lambda x: {"y": x}, "shares memory with input 'x'"),
        (lambda x: {"y": np.zeros(6)}, "float64"),
        (lambda x: {"y": noise(5)}, r"\(5,\)"),
        (lambda x: {"y": noise(12)[::2]}, "not contiguous"),
        (lambda x: {"y": np.frombuffer(bytes(24), np.float32)}, "read-only"),
        (lambda x: {"y": np.zeros(25, np.uint8)[1:].view(np.float32)}, "not aligned"),
        (lambda x: {"y": [0] * 6}, "not list"),
        (lambda x: {"z": noise(6)}, "no output named 'z'"),
        (lambda x: noise(6), "dict"),
    ],
)
def test_unfit_outputs_are_refused(outputs, words):
    x = noise(6)
    with pytest.raises(yv.Error, match=words):
        doubling().compile().setup({"x": x}, outputs(x))


def test_runs_and_profiles_at_other_sizes_leave_the_binding_alone():
    graph, x = perceptron(), noise(2, 24)
    runtime = graph.compile()
    outputs = runtime.setup(x=x)
    for batch in range(100, 130):
        runtime.run(x=noise(batch, 24))
    runtime.profile(x=noise(2, 24, seed=1), runs=2)
    gc.collect()
    runtime.invoke()
    assert_right(graph, outputs, x=x)


def test_invoke_needs_a_setup_at_the_present_shapes():
    runtime = doubling().compile()
    with pytest.raises(yv.ArgumentError, match="Call setup"):
        runtime.invoke()
    runtime.setup(x=noise(4))
    runtime.reshape(x=(4,))
    runtime.invoke()
    assert runtime.reshape({"x": (9,)}) == {"y": (9,)}
    with pytest.raises(yv.ArgumentError, match="after a reshape"):
        runtime.invoke()


@pytest.mark.parametrize("shape", [(-1,), (1.5,), 3, "N", None, (2, 2)])
def test_reshape_refuses_what_is_no_shape(shape):
    with pytest.raises(yv.ShapeError, match="input 'x'"):
        doubling().compile().reshape(x=shape)


def test_bound_arrays_outlive_their_names():
    runtime = doubling().compile()
    y = runtime.setup(x=np.ones(1 << 20, np.float32))["y"]
    runtime.invoke()
    assert (y == 2).all()
    del y
    gc.collect()
    bystanders = [np.zeros(1 << 20, np.float32) for _ in range(3)]
    runtime.invoke()
    assert not np.any(bystanders)


def test_bound_memory_cannot_be_resized_until_it_is_let_go():
    runtime, owner, room = doubling().compile(), noise(100), bytearray(200)
    runtime.setup({"x": owner[:50]}, {"y": np.ndarray(50, np.float32, room)})
    with pytest.raises(ValueError, match="resize"):
        owner.resize(1, refcheck=False)
    with pytest.raises(BufferError):
        room.clear()
    runtime.invoke()
    np.testing.assert_array_equal(np.frombuffer(room, np.float32), owner[:50] * 2)
    runtime.setup(x=noise(3))
    owner.resize(1, refcheck=False)
    room.clear()
