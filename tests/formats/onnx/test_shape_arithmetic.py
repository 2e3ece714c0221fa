"""A graph's own shape arithmetic becomes symbolic sizes."""

import itertools

import numpy as np
import onnx.parser
import pytest

from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from ynncore.errors import ShapeError
from ynncore.evaluate.graphs import evaluate
from ynncore.ir.expr import Symbol
from ynnviz.formats.load import load

PRELUDE = """
<ir_version: 10, opset_import: ["" : 21]>
idiom (float[N, 4, L] x) => (float[] y)
<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64[1] first = {0}, int64[1] second = {1},
 int64[1] third = {2}, int64[1] rest = {-1}, float half = {0.5}, float three = {3}, float odd = {1.7}>
{
    shape = Shape(x)
    n = Gather(shape, zero)
    l = Gather(shape, two)
    ns = Unsqueeze(n, first)
    ls = Gather(shape, rest)
"""

IDIOMS = {
    "reshape": ("s = Concat<axis=0>(ns, rest, third) y = Reshape(x, s)", ["reshape"]),
    "product": ("p = ReduceProd(shape) y = Reshape(x, p)", ["reshape"]),
    "size": ("p = Size(x) s = Unsqueeze(p, first) y = Reshape(x, s)", ["reshape"]),
    "slice of shape": (
        "head = Slice(shape, first, rest) s = Concat<axis=0>(ls, head) y = Reshape(x, s)",
        ["reshape"],
    ),
    "half": ("h = Div(ls, third) y = Slice(x, h, ls, third)", ["slice"]),
    "from the back": ("h = Mod(ls, third) m = Neg(h) y = Slice(x, first, m, third)", ["slice"]),
    "through int32": (
        "a = Cast<to=6>(shape) b = Add(a, a) c = Cast<to=7>(b) s = Sub(c, shape) y = Reshape(x, s)",
        ["reshape"],
    ),
    "expand": (
        """wanted = Concat<axis=0>(third, rest, rest, ls) rank = Shape(wanted)
        ones = ConstantOfShape<value=int64[1] {1}>(rank) minus = Mul(ones, rest)
        keep = Equal(wanted, minus) s = Where(keep, ones, wanted) y = Expand(x, s)""",
        ["broadcast"],
    ),
    "range": ("r = Range(zero, l, one) f = Cast<to=1>(r) y = Add(x, f)", ["iota", "convert", "add"]),
    "range down": ("m = Neg(two) r = Range(l, zero, m) y = Cast<to=1>(r)", ["iota", "convert"]),
    "float range": ("f = Cast<to=1>(l) y = Range(half, f, odd)", ["iota"]),
    "mask": ("s = Concat<axis=0>(ls, ls) m = ConstantOfShape<value=float[1] {1}>(s) y = Trilu(m)", None),
    "pad to even": (
        "p = Mod(ls, third) s = Concat<axis=0>(first, p) y = Pad(x, s, , third)",
        ["pad"],
    ),
    "split": ("a = Sub(ls, second) s = Concat<axis=0>(a, second) y, z = Split<axis=2>(x, s)", ["split"]),
    "range as axes": ("a = Range(zero, two, one) y = ReduceSum(x, a)", ["sum"]),
    "constant sliced by a size": (
        "a = Mod(ls, third) b = Add(a, second) t = Concat<axis=0>(first, rest) c = Slice(t, a, b) "
        "y = Cast<to=1>(c)",
        None,
    ),
    "size as data": ("f = Cast<to=1>(l) r = Sqrt(f) y = Div(x, r)", ["sizes", "convert", "sqrt", "divide"]),
    "fixed size as data": ("c = Gather(shape, one) f = Cast<to=1>(c) r = Sqrt(f) y = Div(x, r)", ["divide"]),
    **{
        f"resize by {step}": (
            f"""f = Cast<to=1>(ls) g = {step} h = Ceil(g) i = Cast<to=7>(h)
            y = Resize<axes=[2], mode="linear">(x, , , i)""",
            ["resize"],
        )
        for step in ("Mul(f, half)", "Div(f, three)", "Mul(f, odd)", "Sqrt(f)")
    },
}


@pytest.mark.parametrize("name", IDIOMS)
def test_idiom(engine, name):
    body, labels = IDIOMS[name]
    model = onnx.parser.parse_model(PRELUDE + body + "}")
    graph = load(model)
    assert labels is None or [node.operator.label for node in graph.nodes] == labels
    run, oracle = engine(graph), onnx_runtime(model)
    for feeds in ({"x": noise(batch, 4, length)} for batch, length in [(1, 2), (3, 7), (2, 10)]):
        assert_matches(run(feeds), oracle(feeds))


def test_sizes_come_out_in_their_simplest_form():
    body = (
        "f = Cast<to=1>(ls) g = Mul(f, three) h = Floor(g) i = Cast<to=7>(h) y = Resize<axes=[2]>(x, , , i)}"
    )
    assert load(onnx.parser.parse_model(PRELUDE + body)).outputs["y"].shape[2] == 3 * Symbol("L")


def test_a_shape_may_be_an_output(engine):
    run = engine(load(make_model([node("Shape", ["x"], ["y"])], {"x": ["N", 3, "L"]})))
    assert_matches(run({"x": noise(2, 3, 5)}), {"y": np.array([2, 3, 5])})


def test_an_axis_past_the_shape_is_an_error():
    nodes = [node("Shape", ["x"], ["s"]), node("Gather", ["s", "i"], ["y"], "pick")]
    with pytest.raises(ShapeError, match=r"Gather 'pick': an index is out of range"):
        load(make_model(nodes, {"x": ["N", 3]}, constants={"i": 2}))


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_of_a_symbolic_axis(step):
    bounds = [-(2**63), -4, -1, 0, 2, 5, 2**63 - 1]
    for start, end in itertools.product(bounds, bounds[:-1] if step < 0 else bounds):
        constants = {"start": [start], "end": [end], "axis": [0], "step": [step]}
        model = make_model([node("Slice", ["x", *constants], ["y"])], {"x": ["L"]}, constants=constants)
        graph, oracle = load(model), onnx_runtime(model)
        for feeds in ({"x": noise(length)} for length in (0, 1, 3, 8)):
            assert_matches(evaluate(graph, feeds), oracle(feeds))


def test_anonymous_sizes_are_independent(engine):
    nodes = [node("Concat", ["a", "b"], ["y"], axis=0)]
    graph = load(make_model(nodes, {"a": [None, 2], "b": ["?", 2], "c": [-1, "?"]}))
    assert [str(value) for value in graph.inputs.values()] == ["f32[a_0,2]", "f32[b_0,2]", "f32[c_0,c_1]"]
    assert engine(graph)({"a": noise(1, 2), "b": noise(3, 2), "c": noise(5, 6)})["y"].shape == (4, 2)
