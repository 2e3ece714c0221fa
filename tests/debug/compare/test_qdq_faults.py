"""Faults planted in the published QDQ file, whose scales and zero points are ordinary constants."""

import numpy as np
import onnx
import pytest

import ynnviz as yv
from tests.debug.published import samples_for


def _edited(models, node_names, position, change):
    model = onnx.load(models / "micro_kws_qdq.onnx")
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    nodes = [node for node in model.graph.node if node.name in node_names]
    assert len(nodes) == len(node_names)
    old = stored[nodes[0].input[position]]
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(change(old), old.dtype), "edited"))
    for node in nodes:
        node.input[position] = "edited"
    return yv.load(model)


PAIR = ["Relu__8:0_QuantizeLinear", "Relu__8:0_DequantizeLinear"]
FILTER = ["const_fold_opt__67_DequantizeLinear"]


@pytest.mark.parametrize(
    ("nodes", "position", "change", "cause"),
    [
        (PAIR, 1, lambda scale: scale / 8, "clipped range"),
        (PAIR, 1, lambda scale: scale * 40, "range too wide"),
        (PAIR[1:], 2, lambda zero: zero + 3, "wrong zero point"),
        (PAIR, 2, lambda _: 110, "wrong zero point"),
        (FILTER, 2, lambda zero: zero + 9, "wrong zero point"),
        (FILTER, 0, lambda weights: weights[::-1], "wrong weights"),
    ],
)
def test_faults_are_located_and_diagnosed(models, nodes, position, change, cause):
    exact, sound = (yv.load(models / f"micro_kws_{kind}.onnx") for kind in ("f32", "qdq"))
    faulty, samples = _edited(models, nodes, position, change), samples_for(models, "kws", exact, 2)
    result = yv.compare(exact, faulty, samples)
    assert result.fault is result["Relu__8:0"]
    assert (result.culprit == "Relu__8:0") == (nodes is not FILTER)
    assert result.diagnosis.cause == cause
    between_files = yv.compare(sound, faulty, samples)
    assert sound.engine.lookup.file_names[sound.engine.lookup.tensor(between_files.culprit)].startswith(
        "Relu__8:0"
    )
