"""Compiled code against NumPy evaluation."""

import numpy as np
import pytest

import ynnviz as yv
from tests.operator_examples import FAMILIES
from tests.random_graphs import ALL_TYPES, assert_close, larger_feeds, random_engine_graph, random_graph
from ynncore.ir.types import DType


@pytest.mark.parametrize("types", [("f32",), ALL_TYPES], ids=["f32", "all"])
@pytest.mark.parametrize("seed", range(12))
def test_compiled_results_match_on_one_and_two_threads(seed, types):
    graph, feeds = random_graph(seed, types=types)
    serial, parallel = (graph.compile(threads=threads).run(feeds) for threads in (1, 2))
    assert_close(serial, graph.evaluate(feeds))
    for name, expected in serial.items():
        np.testing.assert_array_equal(parallel[name], expected)


@pytest.mark.parametrize("seed", range(100, 112))
def test_one_compile_serves_every_size(seed):
    graph, feeds = random_graph(seed, symbolic=True)
    runtime = graph.compile(threads=2)
    for given in (feeds, larger_feeds(graph.engine, feeds, seed), feeds):
        assert_close(runtime.run(given), graph.evaluate(given))


def test_a_new_size_needs_no_new_kernel(monkeypatch):
    graph = yv.zoo.small_cnn(size=("H", "W"), batch="N")
    runtime = graph.compile(sizes={"N": 1, "H": 224, "W": 224})
    monkeypatch.setattr("ynncore.codegen.native._llvm", None)
    for shape in ((1, 32, 32, 3), (3, 17, 45, 3), (2, 1, 2, 3)):
        feeds = {"image": np.random.default_rng(0).random(shape)}
        assert_close(runtime.run(feeds), graph.evaluate(feeds))


def test_the_graphs_draw_on_every_type_and_on_the_builder_s_operators():
    graphs = [random_engine_graph(seed)[0] for seed in range(200)]
    types = {value.dtype for graph in graphs for value in graph.values}
    assert types == {DType.of(label) for label in ALL_TYPES if label != "quantized"}
    drawn = {type(node.operator).__name__ for graph in graphs for node in graph.nodes}
    families = [
        examples
        for name, examples in FAMILIES.items()
        if name not in ("Quantization", "Sorting, and sizes from data", "Control flow", "From files")
    ]
    listed = {type(operator).__name__ for examples in families for operator, _ in examples}
    only_inside_others = {"Dot", "Resample", "SparseDot", "SparseConv", "Diagonal"}
    only_in_files = {"ScatterNd", "TensorScatter", "UpdateSlice", "DynamicSlice", "DynamicUpdateSlice", "Rnn"}
    only_in_files |= {"Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh", "Reinterpret"}
    only_in_files |= {"ThresholdedRelu", "ScaledTanh", "Hardmax", "Cumprod", "OneHot", "ReverseSequence"}
    only_in_files |= {"DeformConv", "DeformedWindows", "RoiAlign", "MaxRoiPool", "LpPool", "Col2Im", "Det"}
    only_in_files |= {"Dft", "Stft", "MelWeightMatrix", "RandomUniform", "RandomNormal", "Multinomial"}
    assert listed - drawn - only_inside_others - only_in_files == set(), "add these to tests/random_steps.py"
