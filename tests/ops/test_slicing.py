import itertools

import numpy as np
import pytest

import ynnviz as yv
from tests.formats.export.checking import check_export
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from ynncore.ir.expr import Symbol
from ynncore.ir.traverse import resolve
from ynncore.ops.common.slicing import span

ENDS = (None, -(2**63), -7, -3, -1, 0, 1, 2, 6, 2**63 - 1)


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_spans_follow_python(step):
    for begin, end, extent in itertools.product(ENDS, ENDS, range(9)):
        for given in (extent, Symbol("N")):
            start, size, _ = (resolve(part, {"N": extent}) for part in span(begin, end, step, given))
            assert range(start, start + size * step, step) == range(extent)[begin:end:step]


@pytest.mark.parametrize("step", [1, -1, -2])
def test_onnx_slices_match_onnx_runtime(step):
    # Going backwards, ONNX Runtime reads the largest end as "to the front", unlike the specification.
    pairs = list(itertools.product(ENDS[1:], ENDS[1 : None if step > 0 else -1]))
    constants = {str(n): [n] for n in (*ENDS[1:], step)}
    nodes = [node("Slice", ["x", str(a), str(b), "0", str(step)], [f"{a}:{b}"]) for a, b in pairs]
    model = make_model(nodes, {"x": ["N"]}, [each.output[0] for each in nodes], constants)
    graph, oracle = yv.load(model), onnx_runtime(model)
    for extent in (1, 2, 5, 8):
        assert_matches(graph.evaluate(x=noise(extent)), oracle({"x": noise(extent)}))


@pytest.mark.parametrize(("begin", "end"), [(1, -1), (1, 2**63 - 1), (0, -1), (-90, -1), (1, 90)])
def test_sizes_stay_short_along_a_chain_of_slices(begin, end):
    nodes = [node("Slice", [f"x{i}", "begin", "end"], [f"x{i + 1}"]) for i in range(24)]
    graph = yv.load(make_model(nodes, {"x0": ["N"]}, ["x24"], {"begin": [begin], "end": [end]}))
    assert str(graph.outputs["x24"].shape).count("N") == 1
    runtime = graph.compile()
    for extent in (0, 3, 100):
        expected = noise(extent)
        for _ in nodes:
            expected = expected[begin:end]
        np.testing.assert_array_equal(runtime.run(x0=noise(extent))["x24"], expected)


@pytest.mark.parametrize("window", [1, 2, 3, 4, 7])
def test_same_padding_gives_the_plain_quotient(window):
    y = yv.input("x", (1, "H", "W", 2))
    for _ in range(5):
        y = y.max_pool(window, stride=2, padding="same")
    assert str(y.shape[1]) == "(H + 31)//32"


@pytest.mark.parametrize("use", [lambda x, other: other.shape_tensor(), lambda x, other: x + other.shape[0]])
def test_a_size_used_as_a_number_needs_an_input(use):
    x = yv.input("x", ("N",))
    graph = yv.Graph(y=use(x, yv.input("other", ("M",))), z=-x)
    with pytest.raises(yv.ShapeError, match="uses the size M, but no input has it"):
        graph.evaluate(x=noise(3))


@pytest.mark.parametrize("kind", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize(("window", "stride", "pad"), [(3, 2, 0), (2, 2, 0), (3, 2, 1), (2, 3, 1), (1, 2, 0)])
def test_sizes_stay_short_along_pools_that_round_up(kind, window, stride, pad):
    settings = {"kernel_shape": [window], "strides": [stride], "pads": [pad, pad], "ceil_mode": 1}
    if kind == "AveragePool":
        settings["count_include_pad"] = 1
    nodes = [node(kind, [f"x{i}"], [f"x{i + 1}"], **settings) for i in range(3)]
    model = make_model(nodes, {"x0": [1, 2, "L"]}, ["x3"])
    graph, oracle = yv.load(model), onnx_runtime(model)
    assert str(graph.outputs["x3"].shape).count("L") == 1
    runtime = graph.compile()
    for length in range(15, 43):
        assert_matches(runtime.run(x0=noise(1, 2, length)), oracle({"x0": noise(1, 2, length)}))
    check_export(graph.engine, {"x0": noise(1, 2, 20)}, {"x0": noise(1, 2, 21)})
