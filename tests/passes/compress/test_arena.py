"""The memory of compiled graphs."""

import numpy as np
import pytest

import ynnviz as yv
from tests.passes.checking import assert_agree
from tests.published import typical_feeds
from tests.random_graphs import assert_close, random_graph
from ynncore.target.cpu import host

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
    runtime.setup(typical_feeds(models / model, g))
    plan = runtime.engine.memory_plan
    live = np.zeros(len(plan.steps), int)
    for block in plan.blocks:
        live[block.first : block.last + 1] += block.size
    assert plan.peak_bytes <= live.max()
    assert plan.size <= 1.1 * plan.peak_bytes


def assert_no_stale_read(g, feeds, **options):
    """The results are the same over an arena of zeros as over one of NaN, or of -1 for integers."""
    workspace, results = yv.Workspace(), []
    runtime = g.compile(threads=2, workspace=workspace, **options)
    outputs = runtime.setup(feeds)
    for byte in (0, 255):
        for array in (workspace.memory, *outputs.values()):
            array.reshape(-1).view(np.uint8)[:] = byte
        runtime.invoke()
        results.append({name: array.copy() for name, array in outputs.items()})
    assert [name for name in outputs if results[0][name].tobytes() != results[1][name].tobytes()] == []
    return results[1]


@pytest.mark.parametrize("fuse", [True, False])
@pytest.mark.parametrize("seed", range(300, 312))
def test_random_graphs_read_nothing_stale(seed, fuse):
    g, feeds = random_graph(seed, symbolic=seed % 2 == 1, steps=16)
    assert_close(assert_no_stale_read(g, feeds, fuse=fuse), g.evaluate(feeds))


@pytest.mark.parametrize("model", MODELS)
def test_published_models_read_nothing_stale_and_agree_unfused(models, model):
    g = yv.load(models / model)
    feeds = typical_feeds(models / model, g)
    fused, unfused = (assert_no_stale_read(g, feeds, fuse=fuse) for fuse in (True, False))
    is_coarse = model in ("kws_dscnn_hybrid.tflite", "micro_kws_qdq.onnx", "squeezenet_fp16.onnx")
    assert_agree(unfused, fused, steps=1, tolerance=2e-2 if is_coarse else 1e-4)


def test_fp16_cuts_mobilenet_v2_s_weights_and_arena_by_two_fifths():
    g = yv.zoo.mobilenet_v2()
    full, half = (version.compile(threads=1).engine for version in (g, g.to_fp16(force=True)))
    # Narrower vectors make the float32 arena a quarter smaller, but not the fp16 one.
    share = 0.6 if host().vector_bytes == 64 else 0.8
    assert half.memory_plan.size <= share * full.memory_plan.size
    weights = [sum(data.nbytes for data in runtime.executable.weights.values()) for runtime in (full, half)]
    assert weights[1] <= 0.6 * weights[0]
