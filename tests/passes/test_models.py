"""Published models, before and after the rewrites."""

import pytest

from tests.passes.checking import assert_accounted_for, assert_same_results, random_feeds
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.layout import Pad
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.passes.driver import optimize
from ynnviz.formats.load import load

FLOAT = [
    "face_full_sparse.tflite",
    "face_short_fp16.tflite",
    "kws_dscnn_hybrid.tflite",
    "micro_kws_f32.onnx",
    "mnist_cntk.onnx",
    "mnist_external/*.onnx",
    "resnet8_f32.tflite",
    "selfie_seg_fp16.tflite",
    "squeezenet_fp16.onnx",
    "transformer_encoder.onnx",
    "vww_f32.tflite",
    "yunet_n_dynamic.onnx",
]
INTEGER = [
    "mobilenet_v1_025_128_uint8.tflite",
    "person_detect.tflite",
    "resnet8_int8.tflite",
    "vww_int8.tflite",
]


def optimized(models, pattern):
    history = optimize(load(next(models.glob(pattern))))
    assert_accounted_for(history)
    return history


def count(graph, kind):
    return sum(isinstance(node.operator, kind) for node in graph.nodes)


@pytest.mark.parametrize("name", FLOAT + INTEGER)
def test_results_agree(models, name):
    history = optimized(models, name)
    feeds = random_feeds(history.authored, 0)
    feeds = {key: array % 100 if "transformer" in name else array for key, array in feeds.items()}
    assert_same_results(history.authored, history.graph, feeds, tolerance=1e-4)


def test_a_qdq_model_runs_on_integers_from_its_first_quantize_to_its_last_dequantize(models):
    history = optimized(models, "micro_kws_qdq.onnx")
    assert (count(history.authored, Conv | Matmul), count(history.graph, Conv | Matmul)) == (6, 0)
    floats = [node.operator.label for node in history.graph.nodes if node.outputs[0].dtype.is_float]
    assert floats == ["reshape", "dequantize"]
    for seed in range(3):
        assert_same_results(
            history.authored, history.graph, random_feeds(history.authored, seed), tolerance=3 / 255
        )


def test_the_sparse_model_loses_its_pads_and_keeps_its_marks(models):
    history = optimized(models, "face_full_sparse.tflite")
    assert count(history.graph, Densify) == count(history.authored, Densify) > 0
    assert count(history.graph, Pad) == 0 < count(history.authored, Pad)
