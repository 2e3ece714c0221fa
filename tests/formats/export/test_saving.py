"""What a file keeps through loading and saving, and weights in a second file."""

import os

import numpy as np
import onnx
import pytest

import ynnviz as yv
from tests.formats.onnx.models import assert_matches, make_model, node, noise, onnx_runtime
from ynnviz.formats.export import export_onnx
from ynnviz.formats.export import model as assembling

FEEDS = {"x": noise(2, 64)}


def described_model():
    nodes = [node("MatMul", ["x", "w"], ["t"], "first"), node("MatMul", ["t", "v"], ["y"], "second")]
    model = make_model(nodes, {"x": ["N", 64]}, constants={"w": noise(64, 96), "v": noise(96, 33)})
    model.doc_string, model.domain, model.model_version = "A classifier.", "org.example", 7
    model.graph.name, model.graph.doc_string = "pets", "Trained on pets."
    onnx.helper.set_model_props(model, {"licence": "CC-BY", "names": "{0: 'cat', 1: 'hünd'}"})
    model.graph.metadata_props.add(key="stride", value="32")
    model.graph.input[0].doc_string, model.graph.input[0].type.denotation = "Pixels.", "IMAGE"
    model.graph.output[0].metadata_props.add(key="unit", value="logit")
    return model


def description(model):
    graph, (x,), (y,) = model.graph, model.graph.input, model.graph.output
    properties = [list(owner.metadata_props) for owner in (model, graph, y)]
    texts = [model.doc_string, model.domain, graph.name, graph.doc_string, x.doc_string, x.type.denotation]
    return model.model_version, texts, properties


DERIVED = {
    "loaded": lambda graph: graph,
    "optimized": lambda graph: graph.optimize().graph,
    "int8": lambda graph: graph.quantize([FEEDS]),
    "dynamic": lambda graph: graph.quantize(mode="dynamic"),
    "int4": lambda graph: graph.quantize(mode="int4"),
    "fp16": lambda graph: graph.to_fp16(),
    "pruned": lambda graph: graph.prune(0.5),
}


@pytest.mark.parametrize("how", DERIVED)
def test_saving_over_a_file_keeps_what_it_says_of_itself(how, tmp_path):
    path = tmp_path / "m.onnx"
    onnx.save(described_model(), path)
    for derive in (DERIVED[how], DERIVED["loaded"]):
        derive(yv.load(path)).save(path)
        assert description(onnx.load(path)) == description(described_model())


@pytest.mark.parametrize("how", ["loaded", "int4", "fp16"])
def test_large_weights_go_to_a_second_file(how, tmp_path, monkeypatch):
    graph, path = DERIVED[how](yv.load(described_model())), tmp_path / "big model.onnx"
    expected = onnx_runtime(export_onnx(graph.engine))(FEEDS)
    monkeypatch.setattr(assembling, "MAX_BYTES", 4000)
    graph.save(path)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["big model.onnx", "big model.onnx.data"]
    assert path.stat().st_size < 4000
    onnx.checker.check_model(path, full_check=True)
    assert_matches(onnx_runtime(path)(FEEDS), expected, 0)
    yv.load(path).save(path)
    assert_matches(yv.load(path).evaluate(FEEDS), graph.evaluate(FEEDS), 2e-3)
    with pytest.raises(yv.FormatError, match=r"Use Graph\.save"):
        export_onnx(graph.engine)


def test_a_failed_save_leaves_both_old_files(tmp_path, monkeypatch):
    graph, path = yv.load(described_model()), tmp_path / "m.onnx"
    monkeypatch.setattr(assembling, "MAX_BYTES", 4000)
    graph.save(path)
    before, synced = {each: each.read_bytes() for each in tmp_path.iterdir()}, []

    def full_after_one(descriptor):
        if synced:
            raise OSError(28, "No space left on device")
        synced.append(descriptor)

    monkeypatch.setattr(os, "fsync", full_after_one)
    with pytest.raises(yv.FormatError, match="No space left"):
        graph.to_fp16().save(path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
    np.testing.assert_array_equal(yv.load(path).evaluate(FEEDS)["y"], graph.evaluate(FEEDS)["y"])
