"""Names, order, functions, and nodes that cannot run."""

import numpy as np
import onnx.parser
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.formats.onnx.models import assert_matches, floats, make_model, node, noise, onnx_runtime, single
from ynncore.errors import FormatError, RunError, ShapeError, UnsupportedError
from ynncore.evaluate.graphs import evaluate
from ynnviz.formats.load import load


def test_unsorted_nodes_unused_inputs_and_order(engine):
    nodes = [node("Neg", ["t"], ["z"], "second"), node("Add", ["b", "w"], ["t"], "first")]
    model = make_model(nodes, {"unused": [1], "w": [2], "b": [2]}, ["z", "b", "w", "t"], {"w": floats(1, 2)})
    graph = load(model)
    assert list(graph.inputs) == ["unused", "b"]
    assert [(n.name, n.outputs[0].name) for n in graph.nodes] == [("first", "t"), ("second", "z")]
    expected = {"z": floats(-4, -6), "b": floats(3, 4), "w": floats(1, 2), "t": floats(4, 6)}
    assert_matches(engine(graph)({"unused": floats(0), "b": floats(3, 4)}), expected)


def test_a_recipe_of_several_operators_is_one_node_that_opens():
    (only,) = load(single("ReduceL1", noise(2, 3), name="norm")).nodes
    assert (only.name, only.operator.label, only.outputs[0].name) == ("norm", "reduce_l1", "y")
    assert [part.operator.label for part in only.signature.decomposition.nodes] == ["abs", "sum"]


def test_a_long_chain_needs_no_recursion():
    nodes = [node("Neg", [f"t{i}"], [f"t{i + 1}"]) for i in reversed(range(3000))]
    assert len(load(make_model(nodes, {"t0": [1]}, ["t3000"])).nodes) == 3000


def test_the_model_is_neither_changed_nor_aliased():
    model = single("Add", floats(1), floats(2))
    before, graph = model.SerializeToString(), load(model)
    assert model.SerializeToString() == before
    model.graph.initializer[0].raw_data = floats(9).tobytes()
    assert evaluate(graph, {"x": [1]})["y"] == 3


def test_sparse_initializers():
    model = make_model([node("Add", ["x", "w"], ["y"])], {"x": [2, 2]})
    values, indices = numpy_helper.from_array(floats(5, 7), "w"), numpy_helper.from_array(np.array([1, 2]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    assert evaluate(load(model), {"x": np.ones((2, 2))})["y"].tolist() == [[1, 6], [8, 1]]


FUNCTIONS = """
<ir_version: 10, opset_import: ["" : 18, "local" : 1]>
main (float[N, 3] x) => (float[] y) <float top = {0.5}> {
    [one] t = local.Outer<slope = 0.5>(x, top)
    [two] u = local.Outer(t)
    y = local.Outer(u)
}
<domain: "local", opset_import: ["" : 18, "local" : 1]>
Outer<slope: float = 0.25>(x, most) => (y) {
    [inner] t = local.Inner<gain: float = @slope>(x)
    [limit] y = Clip(t, , most)
}
<domain: "local", opset_import: ["" : 18]>
Inner<gain>(a) => (b) { [leak] b = LeakyRelu<alpha: float = @gain>(a) }
"""


def test_local_functions(engine):
    graph, x = load(onnx.parser.parse_model(FUNCTIONS)), noise(4, 3)
    assert [node.name for node in graph.nodes[:4]] == [
        "one/inner/leak",
        "one/limit",
        "two/inner/leak",
        "two/limit",
    ]
    assert_matches(engine(graph)({"x": x}), {"y": np.where(x < 0, x / 32, np.minimum(x, 0.5))})


def test_a_function_that_calls_itself():
    with pytest.raises(FormatError, match="cyclic: function 'Outer' calls itself"):
        load(onnx.parser.parse_model(FUNCTIONS.replace("local.Inner<gain", "local.Outer<slope")))


def test_unknown_nodes_load_and_are_listed_together():
    nodes = [
        node("Mystery", ["x"], ["a"], "custom", domain="com.example"),
        node("Relu", ["a"], ["b"], "fine"),
        node("Dropout", ["b", "", "training"], ["c", "places"], "top"),
        node("Pad", ["c", "wanted"], ["y"], "odd", mode="spiral"),
    ]
    graph = load(make_model(nodes, {"x": ["N", 5]}, ["y", "places"], {"wanted": [0] * 4, "training": True}))
    assert [node.operator.label for node in graph.nodes] == ["Mystery", "relu", "Dropout", "Pad"]
    assert str(graph.outputs["places"]) == "bool[N,5]"
    with pytest.raises(UnsupportedError, match=r"(?s)3 node.*'custom'.*com.example.*'top'.*'odd'.*'spiral'"):
        graph.require_known_operators()


def test_an_unknown_node_takes_its_declared_type():
    model = make_model(
        [node("Mystery", ["x"], ["a"], domain="my"), node("Abs", ["a"], ["y"])], {"x": ["N", 5]}
    )
    model.graph.value_info.append(helper.make_tensor_value_info("a", TensorProto.INT32, ["N", 7, None]))
    assert str(load(model).outputs["y"]) == "i32[N,7,a_2]"


def test_a_wrong_guess_does_not_stop_the_load():
    nodes = [node("Mystery", ["x"], ["a"], domain="my"), node("Conv", ["a", "w"], ["y"])]
    assert len(load(make_model(nodes, {"x": [5]}, constants={"w": noise(2, 2, 1, 1)})).nodes) == 2


@pytest.mark.parametrize(("kind", "inputs"), [("Shape", ["a"]), ("Size", ["a"]), ("CastLike", ["x", "a"])])
def test_a_guessed_type_never_reaches_a_result(kind, inputs):
    graph = load(
        make_model([node("Mystery", ["x"], ["a"], domain="my"), node(kind, inputs, ["y"])], {"x": [5]})
    )
    with pytest.raises(UnsupportedError, match="Mystery"):
        evaluate(graph, {"x": noise(5)})


def test_a_subgraph_keeps_what_it_reads():
    text = """<ir_version: 10, opset_import: ["" : 18]>
    main (bool c, float[2] x) => (float[2] y) {
        t = Relu(x)
        y = If<then_branch = a () => (float[2] p) { p = Neg(t) },
               else_branch = b () => (float[2] q) { q = Abs(t) }>(c)
    }"""
    graph = load(onnx.parser.parse_model(text))
    assert [node.operator.label for node in graph.nodes] == ["relu", "if"]
    assert str(graph.outputs["y"]) == "f32[2]"


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (single("Cast", noise(2), to=TensorProto.STRING), "STRING"),
        (single("Identity", np.array(["text"], object)), "STRING"),
        (single("Dropout", noise(2), np.float32(0.5), np.True_), "training mode"),
        (single("Pad", noise(2), [1, 1], mode="spiral"), "'spiral' is not one of"),
        (single("Relu", noise(2), leak=0.5), "no attribute 'leak'"),
    ],
)
def test_unsupported_uses_of_known_operators(model, reason):
    graph = load(model)
    with pytest.raises(UnsupportedError, match=reason):
        graph.require_known_operators()


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (
            single("Conv", noise(1, 3, 4, 4), noise(2, 4, 1, 1), name="stem"),
            ShapeError,
            "Conv 'stem'.*3 channels",
        ),
        (single("Conv", noise(1, 3, 4, 4)), FormatError, "1 inputs, but takes X, W, B"),
        (single("MaxPool", noise(1, 3, 4)), FormatError, "'kernel_shape' is missing"),
        (single("Softmax", noise(3), axis=0.5), FormatError, "'axis' has the wrong type"),
        (single("Slice", noise(3, 3), [0, 0], [1]), FormatError, "Slice 'y' is malformed"),
        (make_model([node("Neg", ["ghost"], ["y"])], {}), FormatError, "'ghost', which nothing"),
        (make_model([node("Neg", ["x"], ["y"])] * 2, {"x": [1]}), FormatError, "'y' is defined twice"),
        (onnx.ModelProto(), FormatError, "no graph"),
    ],
)
def test_malformed_models(model, error, message):
    with pytest.raises(error, match=message):
        load(model)


@pytest.mark.parametrize("kind", ["Gather", "GatherElements", "GatherND"])
@pytest.mark.parametrize("index", [3, -4, 2**40])
def test_an_index_out_of_range_fails_the_run(engine, kind, index):
    feeds = {"x": noise(3), "i": np.array([index])}
    with pytest.raises(RunError, match="out of range"):
        engine(load(make_model([node(kind, ["x", "i"], ["y"])], feeds)))(feeds)


def test_attention_with_symbolic_lengths(engine):
    attention = node("Attention", ["q", "k", "v", "", "pk", "pv"], ["y", "nk", "nv"], is_causal=1)
    shapes = {"q": (4, "L"), "k": (2, "L"), "v": (2, "L"), "pk": (2, "P"), "pv": (2, "P")}
    model = make_model([attention], {n: [1, *s, 8] for n, s in shapes.items()}, attention.output, opset=23)
    run, oracle = engine(load(model)), onnx_runtime(model)
    for sizes in ({"L": 5, "P": 2}, {"L": 1, "P": 7}):
        feeds = {n: noise(1, h, sizes[s], 8, seed=i) for i, (n, (h, s)) in enumerate(shapes.items())}
        assert_matches(run(feeds), oracle(feeds))
