from xml.etree import ElementTree

import numpy as np
import pytest

import ynnviz as yv
from tests.operator_examples import FAMILIES
from tests.operator_reference import parse_type
from ynncore.graph import graph as engine
from ynncore.graph.node import Node, TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.ops.products.sparse import SparseConv, SparseDot
from ynncore.ops.spatial.pooling import Unpool

SIZES = dict.fromkeys("NMBIJKCSTP", 3) | dict.fromkeys("CHW", 4)
EXAMPLES = [example for examples in FAMILIES.values() for example in examples]


def _retyped(operator, text):
    """The example's node in every element type that the operator takes."""
    types = list(map(parse_type, text.split()))
    varied = next((type_.dtype for type_ in types if type_.dtype is not DType.BOOL), None)
    for dtype in [dtype for dtype in DType if dtype is not DType.INDEX] if varied else [None]:
        retyped = (TensorType(dtype, t.shape, t.quantization) if t.dtype is varied else t for t in types)
        try:
            yield Node(operator, tuple(Value(type_, f"x{i}") for i, type_ in enumerate(retyped)))
        except yv.Error:
            continue


def _feed(node, value, random):
    shape = [resolve(extent, SIZES) for extent in value.shape]
    if not node.inputs:
        return np.zeros(shape)
    if isinstance(node.operator, Unpool) and value is node.inputs[1]:
        return np.broadcast_to(2 * np.arange(shape[1])[:, None], shape) + random.integers(2, size=shape)
    if isinstance(node.operator, SparseConv | SparseDot) and value in node.inputs[2:]:
        return np.sort(random.integers(8, size=shape)).astype(np.int32)
    if value is not node.inputs[0] and value.dtype is DType.I64 and value.dtype is not node.inputs[0].dtype:
        return random.integers(3, size=shape)
    if value.dtype.is_float:
        return random.uniform(-2 * (value is node.inputs[0]) + 0.2, 2, shape).astype(value.dtype.numpy)
    low, high = np.clip(np.array(value.dtype.limits, float), -4 * (value is node.inputs[0]), 2).astype(int)
    return random.integers(low, high + 1, shape).astype(value.dtype.numpy)


@pytest.mark.parametrize(("operator", "text"), EXAMPLES, ids=[operator.label for operator, _ in EXAMPLES])
def test_every_operator_and_type_explains_to_the_evaluated_value(operator, text):
    random, nodes = np.random.default_rng(0), list(_retyped(operator, text))
    assert nodes
    for node in nodes:
        inputs = node.inputs or (Value(parse_type("f32[N]"), "sizes"),)
        graph = yv.Graph.of(engine.Graph({f"y{i}": value for i, value in enumerate(node.outputs)}, inputs))
        feeds = {value.name: _feed(node, value, random) for value in inputs}
        for name, expected in graph.evaluate(feeds).items():
            if not expected.size:  # The data decided so.
                continue
            for index in (
                (0,) * expected.ndim,
                tuple(random.integers(expected.shape)) if expected.ndim else (),
            ):
                explanation = graph.explain(name, index, feeds)
                assert explanation.value.dtype == expected.dtype
                slack = 1e-5 * DType.of(expected.dtype).is_float
                pair = (np.float64(x) if slack else x for x in (explanation.value, expected[index]))
                (np.testing.assert_allclose if slack else np.testing.assert_equal)(
                    *pair, **({"rtol": slack, "atol": slack} if slack else {})
                )
    assert explanation.operands.keys() <= feeds.keys()
    for picture in explanation.draw().pictures:
        ElementTree.fromstring(picture.svg)


def _ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def test_a_convolution_shows_its_cells_padding_products_and_bias():
    weights, x = _ramp(2, 3, 3, 1) - 4, _ramp(1, 4, 4, 1)
    y = yv.input("x", x.shape).conv2d(weights, bias=[0.5, 7], padding="same", name="stem").relu()
    explanation = yv.Graph(y=y).explain("stem", (0, 0, 3, 1), x=x)
    products = (np.pad(x[0, ..., 0], 1)[0:3, 3:6] * weights[1, ..., 0]).ravel()
    total, bias = explanation.steps
    assert [term.value for term in total.terms] == products.tolist()
    assert [term.running for term in total.terms] == products.cumsum().tolist()
    assert [term.factors[0].padding for term in total.terms].count(True) == 5
    assert (bias.note, bias.value) == ("bias", products.sum() + 7)
    cells = explanation.operands["x"]
    assert cells.indices[:, 1:3].tolist() == [[0, 2], [0, 3], [1, 2], [1, 3]]
    assert cells.values.tolist() == [2, 3, 6, 7]
    assert cells.padding[:, 1:3].tolist() == [[-1, 2], [-1, 3], [-1, 4], [0, 4], [1, 4]]


def test_a_long_sum_keeps_its_largest_terms_and_follows_the_largest():
    random = np.random.default_rng(1)
    x, weights = random.normal(size=(2, 1, 500)).astype(np.float32)
    graph = yv.Graph(y=yv.input("x", x.shape).tanh(name="squashed").dense(weights, bias=False))
    explanation = graph.explain("y", (0, -1), x=x)
    order = np.argsort(-np.abs(np.tanh(x) * weights).ravel())
    assert explanation.steps[0].count == 500
    assert [term.position for term in explanation.steps[0].terms] == sorted(order[:12])
    upstream = explanation.follow()
    assert (upstream.name, upstream.index) == ("squashed", (0, order[0]))
    assert upstream.follow().value == x[0, order[0]]
    assert explanation.follow("squashed", (0, 3)).value == np.tanh(x[0, 3])
    with pytest.raises(yv.Error, match="trail ends"):
        upstream.follow().follow()


@pytest.mark.parametrize(("scale", "saturated"), [(4.0, False), (0.01, True)])
def test_a_quantized_product_shows_accumulator_multiplier_and_saturation(scale, saturated):
    x = yv.input("x", (1, 3), dtype="int8").as_quantized(0.5, 3, name="q")
    weights = yv.Tensor(constant(np.int8([[10, -20, 30]]), "w", Quantization(0.25, 0)))
    y = x.in_integers(lambda x: x.dense(weights, bias=False), scale=scale, zero_point=-5)
    explanation = yv.Graph(y=y).explain("y", (0, 0), x=[[7, -1, 12]])
    assert explanation.accumulator == 4 * 10 + 4 * 20 + 9 * 30
    assert explanation.multiplier == pytest.approx(0.125 / scale)
    assert explanation.before_rounding == pytest.approx(390 * 0.125 / scale)
    assert (explanation.value, explanation.saturated) == (127 if saturated else 7, saturated)
    assert explanation.parameters["q"] == (0.5, 3)
    assert explanation.parameters["y"][1] == -5


def test_the_receptive_field_is_the_cells_that_can_change_the_element():
    x = yv.input("x", (1, 17, 17, 1))
    y = x.conv2d(np.ones((2, 3, 3, 1), "f"), stride=2, padding="same").average_pool(2)
    graph = yv.Graph(y=y.conv2d(np.ones((1, 2, 2, 2), "f"), dilation=2, padding="valid"))
    field = graph.explain("y", (0, 0, 1, 0), x=np.zeros((1, 17, 17, 1))).receptive_field["x"]
    for axis in (1, 2):
        lines = (
            np.broadcast_to(np.expand_dims(line, (0, 3 - axis, 3)), (1, 17, 17, 1)) for line in np.eye(17)
        )
        felt = [graph.evaluate(x=line)["y"][0, 0, 1, 0] != 0 for line in lines]
        assert field[axis].tolist() == np.flatnonzero(felt).tolist()


def test_operators_of_the_users_own():
    t, data = yv.input("t", (4, 3)), _ramp(4, 3)
    median = yv.Registry().opaque("Median", lambda a: np.median(a, axis=1), shape=lambda x: x.shape[:1])
    graph = yv.Graph(pairs=yv.compute((3, 3), lambda i, j: t[i, j] + t[i + 1, j]), m=median(t), c=t.cumsum(0))
    pairs = graph.explain("pairs", (1, 2), t=data)
    assert (pairs.value, pairs.operands["t"].indices.tolist()) == (13, [[1, 2], [2, 2]])
    assert graph.explain("m", 2, t=data).value == 7
    assert len(graph.explain("m", 2, t=data).operands["t"].indices) == 12
    assert graph.explain("c", (2, 1), t=data).operands["t"].values.tolist() == [1, 4, 7]


def test_inputs_changed_in_place_are_noticed():
    graph, x = yv.Graph(y=yv.input("x", (2,)) * 2), np.float32([1, 2])
    assert graph.explain("y", 0, x=x).value == 2
    x[0] = 5
    assert graph.explain("y", 0, x=x).value == 10


@pytest.mark.parametrize(
    ("name", "index", "message"),
    [
        ("why", 0, "no tensor is named"),
        ("y", 2, "no element"),
        ("y", (0, 0), "no element"),
        ("y", 0.5, "integers"),
    ],
)
def test_mistakes(name, index, message):
    with pytest.raises(yv.Error, match=message):
        yv.Graph(y=yv.input("x", (2,)) * 2).explain(name, index, x=[1, 2])


def test_a_computed_term_names_the_cells_that_went_into_it():
    x, k = yv.input("x", (4,)), yv.reduce_axis(3)
    graph = yv.Graph(y=yv.compute((1,), lambda i: yv.expr.sum(abs(x[k + 1] - x[k]), k)))
    assert ">x[2], x[1]<" in graph.explain("y", (0,), x=[1, 5, 2, 4]).draw().html
