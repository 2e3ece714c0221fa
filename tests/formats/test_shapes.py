"""`shapes=`, and sizes that break what a graph assumed of its symbols."""

import pickle
from contextlib import suppress

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument

import ynnviz as yv
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from tests.formats.tflite.writer import ModelWriter

ADD = [node("Add", ["a", "b"], ["y"])]
SQUEEZE = [node("Squeeze", ["a"], ["s"]), node("Softmax", ["s"], ["y"], axis=0)]
COUNT = [node("Add", ["a", "b"], ["sum"]), node("Shape", ["sum"], ["y"])]
SPREAD = [node("Shape", ["b"], ["sizes"]), node("Expand", ["a", "sizes"], ["y"])]
COPY = [node("Shape", ["b"], ["sizes"]), node("Reshape", ["a", "sizes"], ["y"])]
POOLED = [node("MaxPool", ["b"], ["p"], kernel_shape=[2], strides=[2]), node("Add", ["a", "p"], ["y"])]
UNUSUAL = {
    "either operand stretches": (
        ADD,
        [["N", 4], ["M", 4]],
        [[(1, 4), (3, 4)], [(5, 4), (1, 4)], [(2, 4), (2, 4)]],
    ),
    "against a fixed size": (ADD, [["N", 4], [3, 4]], [[(1, 4), (3, 4)], [(3, 4), (3, 4)]]),
    "one name stretches": (ADD, [["N", 4], ["N", 4]], [[(1, 4), (3, 4)], [(2, 4), (1, 4)]]),
    "one name for two sizes": (
        [node("MatMul", ["a", "b"], ["y"])],
        [["n", "n"], ["n", "n"]],
        [[(2, 3), (3, 5)]],
    ),
    "a derived size stretches": (POOLED, [[1, 1, "S"], [1, 1, "T"]], [[(1, 1, 4), (1, 1, 3)]]),
    "only the shape is read": (COUNT, [["N"], ["M"]], [[(1,), (3,)], [(3,), (1,)]]),
    "expand": (SPREAD, [["N", 2], ["M", 2]], [[(1, 2), (4, 2)], [(4, 2), (1, 2)]]),
    "squeeze": (SQUEEZE, [["N", 3, 1]], [[(1, 3, 1)], [(2, 3, 1)]]),
    "a zero copies": (COPY, [["N", "M"], ["K", "L"]], [[(2, 3), (0, 3)], [(0, 3), (0, 0)]]),
}


def model_of(nodes, *shapes):
    return make_model(nodes, dict(zip("ab", shapes, strict=False)))


def feeds_of(*shapes):
    return {name: noise(*shape, seed=ord(name)) for name, shape in zip("ab", shapes, strict=False)}


@pytest.mark.parametrize("case", UNUSUAL)
def test_unusual_sizes_give_onnx_runtimes_result(case):
    nodes, declared, runs = UNUSUAL[case]
    model = model_of(nodes, *declared)
    graph, oracle = yv.load(model), onnx_runtime(model)
    runtime = graph.compile(threads=1)
    for shapes in runs:
        feeds = feeds_of(*shapes)
        expected = oracle(feeds)
        assert_matches(graph.evaluate(feeds), expected)
        assert_matches({"y": np.asarray(graph.inspect(feeds)["y"])}, expected)
        assert_matches(runtime.run(feeds), expected)


@pytest.mark.parametrize("case", UNUSUAL)
def test_a_derived_graph_refuses_them_until_they_are_fixed(case):
    nodes, declared, runs = UNUSUAL[case]
    model = model_of(nodes, *declared)
    feeds = feeds_of(*runs[0])
    with pytest.raises(yv.ShapeError):
        yv.load(model).optimize().graph.compile(threads=1).run(feeds)
    fixed = yv.load(model, shapes={name: array.shape for name, array in feeds.items()})
    assert_matches(fixed.optimize().graph.evaluate(feeds), onnx_runtime(model)(feeds))


@pytest.mark.parametrize("optimized", [False, True])
@pytest.mark.parametrize("case", UNUSUAL)
def test_a_saved_file_is_right_or_refuses(case, optimized, tmp_path):
    nodes, declared, runs = UNUSUAL[case]
    model, path = model_of(nodes, *declared), tmp_path / "m.onnx"
    graph = yv.load(model)
    (graph.optimize().graph if optimized else graph).save(path)
    for shapes in runs:
        feeds = feeds_of(*shapes)
        for run in (yv.load(path).evaluate, onnx_runtime(path)):
            with suppress(yv.ShapeError, Fail, InvalidArgument):
                assert_matches(run(feeds), onnx_runtime(model)(feeds))


@pytest.mark.parametrize("second", ["N", "M"])
def test_a_saved_file_checks_the_sizes_that_it_takes_for_equal(second, tmp_path):
    path, usual, unusual = tmp_path / "m.onnx", feeds_of((3,), (3,)), feeds_of((1,), (3,))
    yv.load(model_of(COUNT, ["N"], [second])).save(path)
    for _ in range(2):
        graph = yv.load(path)
        assert graph.evaluate(usual)["y"] == onnx_runtime(path)(usual)["y"] == 3
        with pytest.raises(yv.ShapeError):
            graph.evaluate(unusual)
        with pytest.raises(Fail, match="assumed_sizes"):
            onnx_runtime(path)(unusual)
        graph.save(path)


def test_a_saved_squeeze_never_keeps_an_axis_of_one(tmp_path):
    yv.load(model_of(SQUEEZE, ["N", 3, 1])).save(tmp_path / "m.onnx")
    graph, usual = yv.load(tmp_path / "m.onnx"), feeds_of((2, 3, 1))
    assert_matches(graph.evaluate(usual), onnx_runtime(model_of(SQUEEZE, ["N", 3, 1]))(usual))
    with pytest.raises(yv.ShapeError, match=r"shapes=.*N = 1"):
        graph.evaluate(feeds_of((1, 3, 1)))


def test_the_usual_case_keeps_its_code_and_a_variant_serves_many_sizes():
    runtime = yv.load(model_of(ADD, ["N", 4], ["M", 4])).compile(threads=1)
    usual, used = runtime.engine, []
    for rows in [(1, 3), (2, 2), (1, 7), (1, 1)]:
        runtime.run(feeds_of(*((n, 4) for n in rows)))
        used.append(runtime.engine)
    assert used == [used[0], usual, used[0], usual]
    assert used[0] is not usual
    with pytest.raises(yv.ShapeError, match=r"do not broadcast.*M = 3, N = 2"):
        runtime.run(feeds_of((2, 4), (3, 4)))


def test_a_variant_reshapes_binds_profiles_and_pickles():
    runtime = pickle.loads(pickle.dumps(yv.load(model_of(ADD, ["N", 4], ["M", 4])).compile(threads=1)))
    assert runtime.reshape(a=(1, 4), b=(3, 4)) == {"y": (3, 4)}
    assert runtime.reshape(b=(5, 4)) == {"y": (5, 4)}
    feeds = feeds_of((1, 4), (3, 4))
    y = runtime.setup(feeds)["y"]
    runtime.run(feeds_of((2, 4), (2, 4)))
    runtime.invoke()
    np.testing.assert_array_equal(y, feeds["a"] + feeds["b"])
    assert runtime.profile(runs=1).total.median_ns > 0


def test_a_variant_shares_the_weights_and_needs_no_file(tmp_path):
    literal = node("Constant", [], ["k"], value=onnx.numpy_helper.from_array(noise(3, 300)))
    nodes = [literal, node("Mul", ["a", "w"], ["t"]), node("Add", ["t", "k"], ["y"])]
    model = make_model(nodes, {"a": ["N", 300]}, constants={"w": noise(300)})
    expected = onnx_runtime(model)(feeds_of((1, 300)))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="w.bin")
    graph = yv.load(tmp_path / "m.onnx")
    (tmp_path / "w.bin").unlink()
    assert_matches(graph.evaluate(feeds_of((1, 300))), expected)
    assert len(pickle.dumps(graph)) < 2 * 4 * 4 * 300


def test_one_name_for_batch_and_picture_is_separated_at_load():
    nodes = [node("Conv", ["a", "w"], ["y"])]
    model = make_model(nodes, {"a": ["unk", 3, "unk", "unk"]}, constants={"w": noise(4, 3, 3, 3)})
    graph, feeds = yv.load(model), feeds_of((2, 3, 5, 7))
    assert str(graph.inputs["a"].value) == "f32[unk,3,unk_2,unk_3]"
    assert_matches(graph.quantize([feeds]).evaluate(feeds), onnx_runtime(model)(feeds), 0.05)


@pytest.mark.parametrize(
    ("shapes", "types"),
    [
        ({"a": (2, 4)}, ["f32[2,4]", "f32[N,4]"]),
        ({"N": 3}, ["f32[3,4]", "f32[3,4]"]),
        ({"N": "rows", "b": ["M", None]}, ["f32[rows,4]", "f32[M,b_1]"]),
    ],
)
def test_shapes_fix_free_and_separate(shapes, types):
    graph = yv.load(model_of(ADD, ["N", 4], ["N", 4]), shapes=shapes)
    assert [str(tensor.value) for tensor in graph.inputs.values()] == types


def test_shapes_give_a_rank_that_the_file_lacks():
    graph = yv.load(model_of([node("Neg", ["a"], ["y"])], None), shapes={"a": ("N",)})
    assert graph.evaluate(a=[1, 2])["y"].tolist() == [-1, -2]


@pytest.mark.parametrize("batch", ["N", 4])
@pytest.mark.parametrize("target", [[1, 6], [1, -1]])
def test_a_new_batch_passes_a_reshape_that_was_written_for_the_old_one(batch, target):
    nodes = [
        node("Reshape", ["a", "target"], ["flat"]),
        node("Neg", ["table"], ["computed"]),
        node("Reshape", ["computed", "row"], ["shift"]),
        node("Concat", ["shift", "ends"], ["wide"], axis=1),
        node("Add", ["flat", "wide"], ["y"]),
    ]
    constants = {"target": target, "row": [1, -1], "table": noise(4, 1), "ends": noise(1, 2)}
    model, x = make_model(nodes, {"a": [1, 2, 3]}, constants=constants), noise(4, 2, 3)
    expected = np.concatenate([onnx_runtime(model)({"a": item[None]})["y"] for item in x])
    assert_matches(yv.load(model, shapes={"a": (batch, 2, 3)}).evaluate(a=x), {"y": expected})


@pytest.mark.parametrize(
    ("shapes", "message"),
    [
        ((1, 4), "must be a dict"),
        ({"c": (1, 4)}, "no input 'c'.*'a', 'b'"),
        ({"T": 4}, "no symbolic size 'T'.*'N'"),
        ({"a": (4,)}, r"is \[N,4\], so it needs 2 sizes"),
        ({"a": (-1, 4)}, "has the size -1"),
        ({"a": (1.5, 4)}, "has the size 1.5"),
        ({"a": ("N+1", 4)}, "a name such as"),
    ],
)
def test_wrong_shapes(shapes, message):
    with pytest.raises(yv.ArgumentError, match=message):
        yv.load(model_of(ADD, ["N", 4], ["N", 4]), shapes=shapes)


def test_an_operator_that_needs_a_fixed_size_says_how_to_give_it():
    model = make_model([node("Det", ["a"], ["y"])], {"a": ["N", "N"]})
    with pytest.raises(yv.ShapeError, match=r"fixed size.*shapes="):
        yv.load(model)
    assert yv.load(model, shapes={"N": 2}).evaluate(a=[[2, 0], [0, 3]])["y"] == 6


def test_tflite_never_runs_on_the_guessed_shape_of_a_custom_operator():
    writer = ModelWriter()
    found = writer.tensor((-1,))
    writer.operator("Mystery", [writer.input((-1,), name="x")], [found], custom=b"")
    writer.operator("SHAPE", [found], [writer.output((1,), np.int32)])
    with pytest.raises(yv.UnsupportedError, match=r"(?s)1 node.*Mystery"):
        yv.load(writer.bytes()).evaluate(x=[1, 2])


def test_tflite_takes_shapes_and_squeezes_a_symbol():
    writer = ModelWriter()
    writer.operator("SQUEEZE", [writer.input((-1, 3, 1))], [writer.output((3,))], SqueezeOptions={})
    content = writer.bytes()
    for shapes in (None, {"N": 1}):
        graph = yv.load(content, shapes=shapes)
        (y,) = graph.compile(threads=1).run({name: [[[1], [2], [3]]] for name in graph.inputs}).values()
        assert y.tolist() == [1, 2, 3]
