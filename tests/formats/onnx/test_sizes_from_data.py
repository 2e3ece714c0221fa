"""Operators whose sizes come from data, on seeded operands against ONNX Runtime."""

import numpy as np
import pytest

import ynnviz as yv
from tests.formats.onnx import flow
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime

X = noise(3, 4, 5)


def _slice(random):
    bounds = random.choice([*range(-7, 8), 2**62, -(2**62)], (2, 2))
    return [*bounds, random.permutation(3)[:2] - 3 * random.integers(2), random.choice([-3, -1, 1, 2], 2)]


def _reshape(random):
    return [random.choice([[0, -1], [-1, 5], [6, 10], [1, 60], [-1, 0]])]


def _scales(random):
    return [None, random.choice(np.float32([0.5, 0.6, 1, 1.5, 2, 3]), 3)]


COMPUTED = {
    "Slice": _slice,
    "Reshape": _reshape,
    "Expand": lambda random: [random.choice([[2, 1, 1, 1], [1, 3, 1, 5], [3, 3, 4, 1]])],
    "Tile": lambda random: [random.integers(0, 3, 3)],
    "Pad": lambda random: [random.integers(-1, 3, 4), None, random.permutation(3)[:2]],
    "ReduceSum": lambda random: [random.permutation(3)[:2] - 3],
    "ReduceMax": lambda random: [random.integers(-3, 3, 1)],
    "Unsqueeze": lambda random: [random.permutation(5)[:2]],
    "CumSum": lambda random: [np.array(random.integers(-3, 3))],
    "Resize": _scales,
    "TopK": lambda random: [random.integers(0, 6, 1)],
}


def computed(kind, operands, outputs=("y",), **attributes):
    names = ["" if operand is None else f"operand{i}" for i, operand in enumerate(operands)]
    feeds = {name: operand for name, operand in zip(names, operands, strict=True) if name}
    return make_model([node(kind, names, outputs, "it", **attributes)], feeds, outputs), feeds


@pytest.mark.parametrize("kind", COMPUTED)
def test_one_compile_serves_every_value_of_a_computed_operand(kind, engine):
    random, outputs = np.random.default_rng(0), ("y", "at") if kind == "TopK" else ("y",)
    cases = [computed(kind, [X, *COMPUTED[kind](random)], outputs) for _ in range(12)]
    run, oracle = engine(yv.load(cases[0][0]).engine), onnx_runtime(cases[0][0])
    for _, feeds in cases:
        assert_matches(run(feeds), oracle(feeds))


@pytest.mark.parametrize("dtype", [np.int64, np.float32])
def test_a_range_between_computed_ends(dtype, engine):
    ends = [(0, 5, 1), (7, -3, -3), (2, 2, 1), (5, 0, 2), (1.5, 9, 2.25)]
    cases = [computed("Range", [np.array(number).astype(dtype) for number in each]) for each in ends]
    run, oracle = engine(yv.load(cases[0][0]).engine), onnx_runtime(cases[0][0])
    for _, feeds in cases:
        assert_matches(run(feeds), oracle(feeds))


@pytest.mark.parametrize("centred", [0, 1])
@pytest.mark.parametrize("most", [3, 100])
def test_suppression_of_many_boxes(centred, most):
    boxes = np.abs(noise(2, 300, 4)) * np.float32([4, 4, 1, 1] if centred else 1)
    limits = [np.array([most]), np.float32([0.3]), np.float32([-0.5])]
    model, feeds = computed("NonMaxSuppression", [boxes, noise(2, 3, 300), *limits], center_point_box=centred)
    assert_matches(yv.load(model).evaluate(feeds), onnx_runtime(model)(feeds))


def test_the_known_part_of_a_shape_stays_fixed():
    nodes = [
        node("Concat", ["two", "n", "two"], ["shape"], axis=0),
        node("ConstantOfShape", ["shape"], ["y"]),
    ]
    graph = yv.load(make_model(nodes, {"n": np.array([1])}, constants={"two": [2]}))
    assert str(graph.engine.outputs["y"]) == "f32[2,size_1,2]"


@pytest.mark.parametrize(
    ("kind", "operands", "error", "words"),
    [
        ("ConstantOfShape", [[2, -1]], yv.RunError, r"sizes \[2, -1\], but a size cannot be negative"),
        ("ConstantOfShape", [[2**17, 2**17]], yv.RunError, "68,719,476,736 bytes, and the limit is 32 GiB"),
        ("ConstantOfShape", [[2**62, 2**62]], yv.Error, "limit"),
        ("ConstantOfShape", [[0, 2**62, 2**62]], yv.ShapeError, "limit"),
        ("Reshape", [X, [7, -1]], yv.ShapeError, r"'it'.*60 elements, which do not fill"),
        ("ReduceSum", [X, [3]], yv.RunError, "an axis is out of range for 3 dimensions"),
        ("TopK", [X, [6]], yv.ShapeError, "must be from 0 to the 5"),
        ("Range", [1, 5, 0], yv.RunError, "cannot be negative"),
    ],
)
def test_data_that_gives_no_valid_size_is_refused(kind, operands, error, words, engine):
    model, feeds = computed(kind, list(map(np.array, operands)), ("y", "at") if kind == "TopK" else ("y",))
    with pytest.raises(error, match=words):
        engine(yv.load(model).engine)(feeds)


def test_a_size_from_data_that_turns_out_to_be_one_broadcasts(engine):
    nodes = [node("Compress", ["x", "mask"], ["kept"]), node("Sub", ["kept", "z"], ["y"])]
    model = make_model(nodes, {"x": (4,), "mask": np.ones(4, bool), "z": (2, "N")})
    run, oracle = engine(yv.load(model).engine), onnx_runtime(model)
    for count, columns in ((1, 3), (3, 3), (2, 1), (0, 1)):
        feeds = {"x": noise(4), "mask": np.arange(4) < count, "z": noise(2, columns)}
        assert_matches(run(feeds), oracle(feeds))
    with pytest.raises(yv.ShapeError, match="does not broadcast"):
        run({"x": noise(4), "mask": np.arange(4) < 2, "z": noise(2, 3)})


def test_setup_reshape_and_memory_with_sizes_from_data():
    model, (many, _, _, others) = flow.best_boxes(), flow.CASES[flow.best_boxes]
    runtime, oracle = yv.load(model).compile(threads=1), onnx_runtime(model)
    assert runtime.reshape(boxes=(60, 4), scores=(60,)) == {"y": (None, 4), "count": (1,)}
    with pytest.raises(yv.ArgumentError, match=r"output 'y' is f32.*comes from the data"):
        runtime.setup(many, {"y": np.empty((3, 4), np.float32)})
    scores, count = many["scores"].copy(), np.zeros(1, np.int64)
    outputs = runtime.setup({**many, "scores": scores}, {"count": count})
    for feeds in (many, others):
        scores[:] = feeds["scores"]
        runtime.invoke()
        assert_matches(outputs, oracle(feeds))
        assert runtime.sizes["count_1"] == count[0] == (scores > 0.5).sum()
    assert "<svg" in runtime.memory.svg
