import itertools
import pickle

import numpy as np
import pytest

import ynnviz as yv
from tests.runtime.networks import assert_right, doubling, noise, perceptron, residual
from ynncore.codegen import cache
from ynncore.ir import build
from ynncore.ir.expr import Symbol
from ynncore.ir.formulas import Formulas
from ynncore.ir.traverse import resolve


def test_sizes_change_with_no_new_kernel():
    graph = residual()
    runtime = graph.compile(threads=2)
    runtime.reshape(x=(1, 9, 7, 5))
    before = dict(cache.counts)
    for shape in [(1, 9, 7), (3, 1, 1), (0, 4, 4), (2, 33, 17), (1, 9, 7)]:
        x = noise(*shape, 5)
        assert_right(graph, runtime.run(x=x), x=x)
        assert runtime.sizes == dict(zip("NHW", shape, strict=True))
    assert cache.counts == before


def _unaligned(x):
    moved = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


@pytest.mark.parametrize(
    "disguise",
    [
        np.asfortranarray,
        _unaligned,
        np.ndarray.tolist,
        np.ma.array,
        lambda x: x.astype(np.float64),
        lambda x: x.astype(">f4"),
        lambda x: x[::-1].copy()[::-1],
        lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    ],
)
def test_any_kind_of_array_runs_and_is_left_alone(disguise):
    runtime, x = doubling((3, 5)).compile(), noise(3, 5)
    given = disguise(x.copy())
    np.testing.assert_array_equal(runtime.run(x=given)["y"], x * 2)
    bound = runtime.setup(x=given)
    runtime.invoke()
    np.testing.assert_array_equal(bound["y"], x * 2)
    np.testing.assert_array_equal(given, x)


@pytest.mark.parametrize(
    ("feeds", "error", "words"),
    [
        ({"x": noise(2, 25)}, yv.ShapeError, r"f32\[N,24\].*\(2, 25\)"),
        ({"x": noise(24)}, yv.ShapeError, r"\(24,\)"),
        ({"z": noise(2, 24)}, yv.ArgumentError, "no input named 'z'"),
        ({"x": noise(2, 24), "z": 1}, yv.ArgumentError, "no input named 'z'"),
        ({}, yv.ArgumentError, "'x' is missing"),
        ({"x": "text"}, yv.DTypeError, "input 'x'"),
        (noise(2, 24), yv.ArgumentError, "by name"),
    ],
)
def test_wrong_feeds_are_refused_after_a_good_run(feeds, error, words):
    graph, x = perceptron(), noise(2, 24)
    runtime = graph.compile()
    runtime.run(x=x)
    with pytest.raises(error, match=words):
        runtime.run(feeds)
    assert_right(graph, runtime.run(x=x), x=x)


def test_sizes_that_fail_an_operators_check_are_refused():
    runtime = yv.Graph(y=yv.input("x", ("N",)).reshape((-1, 4), name="rows")).compile()
    assert runtime.reshape(x=(8,)) == {"y": (2, 4)}
    with pytest.raises(yv.ShapeError, match=r"'rows'.*N = 7"):
        runtime.run(x=noise(7))


def test_outputs_may_be_inputs_constants_and_each_other():
    x, unused = yv.input("x", (3,)), yv.input("unused", ("M",))
    twice, given = x * 2, noise(3)
    graph = yv.Graph(a=x, b=twice, c=twice, d=yv.constant(given), e=unused[:0])
    outputs = graph.compile().run(x=given, unused=noise(2))
    assert_right(graph, outputs, x=given, unused=noise(2))
    assert not any(np.shares_memory(a, b) for a, b in itertools.combinations([given, *outputs.values()], 2))


def test_a_large_output_is_recycled_only_once_nothing_refers_to_it():
    runtime, x = doubling().compile(), noise(50_000)
    first = runtime.run(x=x)["y"]
    address = first.ctypes.data
    assert address % 64 == 0
    holders = [first[5:][::2], memoryview(runtime.run(x=x)["y"]), np.from_dlpack(runtime.run(x=x)["y"])]
    del first
    for _ in range(4):
        runtime.run(x=np.zeros_like(x))
    for held, expected in zip(holders, [x[5::2], x, x], strict=True):
        np.testing.assert_array_equal(held, expected * 2)
    address = runtime.run(x=x)["y"].ctypes.data
    occupied = np.empty_like(x)
    assert runtime.run(x=x)["y"].ctypes.data == address != occupied.ctypes.data


def test_an_output_can_be_the_next_input():
    runtime, x = doubling().compile(), np.ones(50_000, np.float32)
    for _ in range(5):
        x = runtime.run(x=x)["y"]
    assert (x == 32).all()


@pytest.mark.parametrize("threads", [1, 3])
def test_an_index_out_of_range_names_its_operator(threads, always_parallel):
    table, ids = noise(10, 16), np.arange(4000) % 10
    rows = yv.constant(table).take(yv.input("ids", ("N",), dtype="i64"), axis=0, name="embed")
    runtime = yv.Graph(y=(rows * 2).relu(name="after")).compile(threads=threads)
    for position in (0, 3999):
        wrong = ids.copy()
        wrong[position] = 10
        with pytest.raises(yv.RunError, match=r"^\w+ 'embed': "):
            runtime.run(ids=wrong)
        np.testing.assert_array_equal(runtime.run(ids=ids)["y"], np.maximum(table[ids] * 2, 0))
    empty = yv.input("table", ("M", 16)).take(yv.input("ids", (1,), dtype="i64"), axis=0)
    with pytest.raises(yv.Error):
        yv.Graph(y=empty).compile().run(table=noise(0, 16), ids=[0])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *[({"threads": count}, "from 1 to 256") for count in (0, -1, 257, 1.5, True, "2")],
        ({"workspace": 4096}, "yv.Workspace"),
        ({"schedule": "fast"}, r"graph.schedule\(\)"),
    ],
)
def test_wrong_options_are_refused(options, words):
    with pytest.raises(yv.ArgumentError, match=words):
        doubling().compile(**options)


def test_a_schedule_runs_only_its_own_graph():
    graph, x = perceptron(), noise(3, 24)
    schedule = graph.schedule()
    runtime = graph.compile(schedule=schedule)
    assert runtime.schedule.engine is schedule.engine
    assert_right(graph, runtime.run(x=x), x=x)
    with pytest.raises(yv.ArgumentError, match="another graph"):
        doubling().compile(schedule=schedule)
    with pytest.raises(yv.ArgumentError, match="cannot go with schedule"):
        graph.compile(schedule=schedule, fuse=False)


def test_a_size_that_no_input_has_is_refused():
    with pytest.raises(yv.ShapeError, match="size M, but no input"):
        yv.Graph(y=yv.input("x", (1,)).broadcast_to(("M",))).compile()


def test_a_huge_run_is_refused_before_anything_is_allocated(monkeypatch):
    x = yv.input("x", ("N", 1))
    runtime = yv.Graph(y=x + x.transpose()).compile()
    with pytest.raises(yv.RunError, match=r"N = 200000 would take 160,000,\d{3},\d{3} bytes.*32 GiB"):
        runtime.run(x=noise(200_000, 1))
    with pytest.raises(yv.ShapeError, match="limit"):
        runtime.reshape(x=(2**62, 1))
    monkeypatch.setenv("YNNVIZ_MEMORY_LIMIT_GIB", "0.001")
    with pytest.raises(yv.RunError, match="YNNVIZ_MEMORY_LIMIT_GIB"):
        runtime.run(x=noise(1000, 1))
    assert runtime.run(x=noise(3, 1))["y"].shape == (3, 3)


def test_graphs_schedules_runtimes_and_profiles_pickle():
    graph, x = perceptron(), noise(3, 24)
    runtime = graph.compile(threads=2)
    profile = runtime.profile(x=x, runs=3)
    copies = pickle.loads(pickle.dumps((graph, graph.schedule(), runtime, profile)))
    for copy in (copies[0].compile(), copies[0].compile(schedule=copies[1]), copies[2]):
        assert_right(graph, copy.run(x=x), x=x)
    assert copies[2].threads == 2
    assert copies[3].records() == profile.records()


def test_formulas_agree_with_substitution():
    random = np.random.default_rng(0)
    sizes = [Symbol("A"), Symbol("B"), build.const(3), build.const(-2)]
    makers = [
        lambda a, b: a + b,
        lambda a, b: a - b * 2,
        lambda a, b: build.minimum(a * b, 999),
        lambda a, b: a // b,
        lambda a, b: a % b,
        lambda a, b: abs(a) // (b + 1),
        build.maximum,
        lambda a, b: build.select((a < b) | ~(b <= 4), a, b),
    ]
    for _ in range(150):
        a, b = (sizes[i] for i in random.integers(min(len(sizes), 25), size=2))
        sizes.append(build.const(makers[random.integers(len(makers))](a, b)))
    formulas = Formulas(sizes)
    for given in ({"A": 0, "B": 0}, {"A": 7, "B": 2}, {"A": 1, "B": 30}):
        values = formulas.at(given)
        assert [values[size] for size in sizes] == [resolve(size, given) for size in sizes]
