import numpy as np

import ynnviz as yv
from tests.formats.onnx.models import noise
from ynncore.evaluate.graphs import evaluate
from ynncore.passes.quantize.calibration import calibrate
from ynncore.passes.quantize.rewrite import Selection, calibrated
from ynnviz.debug.run.streaming import TensorStream


def test_one_calibration_serves_every_choice_of_float_layers():
    graph = yv.Graph(y=yv.input("x", (4, 8)).dense(8, name="first").relu().dense(3, name="second"))
    feeds = {"x": noise(4, 8)}
    quantized = calibrated(graph.engine, iter([feeds]))
    for keep in (["first"], [], ["second"]):
        found = evaluate(
            quantized(Selection([node for node in graph.engine.nodes if node.name in keep])), feeds
        )
        np.testing.assert_array_equal(found["y"], graph.quantize(feeds, keep=keep).evaluate(feeds)["y"])


def test_machine_code_finds_the_ranges_that_numpy_does():
    graph = yv.Graph(y=yv.input("x", ("N", 8)).dense(8, name="first").relu().dense(3, name="second")).engine
    samples = [{"x": noise(rows, 8)} for rows in (4, 9)]
    expected = calibrate(graph, samples, 100).ranges
    found = calibrate(graph, samples, 100, lambda graph: TensorStream(graph, runs=10**6)).ranges
    assert found.keys() == expected.keys()
    np.testing.assert_allclose(list(found.values()), list(expected.values()), rtol=1e-5)
