"""The memory plans of compiled published models."""

import numpy as np
import pytest

import ynnviz as yv

MODELS = [
    "face_full_sparse.tflite",
    "face_short_fp16.tflite",
    "kws_dscnn_hybrid.tflite",
    "micro_kws_f32.onnx",
    "micro_kws_qdq.onnx",
    "mnist_cntk.onnx",
    "mnist_external/mnist.onnx",
    "mobilenet_v1_025_128_uint8.tflite",
    "person_detect.tflite",
    "resnet8_f32.tflite",
    "resnet8_int8.tflite",
    "selfie_seg_fp16.tflite",
    "squeezenet_fp16.onnx",
    "transformer_encoder.onnx",
    "vww_f32.tflite",
    "vww_int8.tflite",
    "yunet_n_dynamic.onnx",
]


@pytest.mark.parametrize("model", MODELS)
def test_the_arena_is_within_a_tenth_of_the_peak(models, model):
    g = yv.load(models / model)
    runtime = g.compile(threads=1)
    runtime.reshape(
        {
            name: [size if isinstance(size, int) else 64 if axis else 1 for axis, size in enumerate(x.shape)]
            for name, x in g.inputs.items()
        }
    )
    plan = runtime.engine.memory_plan
    live = np.zeros(len(plan.steps), int)
    for block in plan.blocks:
        live[block.first : block.last + 1] += block.size
    assert plan.peak_bytes <= live.max()
    assert plan.size <= 1.1 * plan.peak_bytes
