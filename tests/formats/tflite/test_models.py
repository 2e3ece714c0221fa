"""The published models against LiteRT."""

import copy

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from PIL import Image

from tests.formats.tflite.writer import parse, run_litert, serialize
from tests.published import repaired
from ynncore.errors import ShapeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ops.movement.densify import Densify
from ynnviz.formats.tflite import import_tflite

FLOAT = [
    "resnet8_f32",
    "vww_f32",
    "face_short_fp16",
    "face_full_sparse",
    "selfie_seg_fp16",
    "kws_dscnn_hybrid",
]
EIGHT_BIT = ["resnet8_int8", "vww_int8", "person_detect", "mobilenet_v1_025_128_uint8"]


@pytest.fixture
def read(models):
    return lambda name: (models / f"{name}.tflite").read_bytes()


def random_input(graph, random):
    (value,) = graph.inputs.values()
    shape = [size if isinstance(size, int) else 1 for size in value.shape]
    if value.dtype.is_float:
        return random.uniform(0, 1, shape).astype(np.float32)
    return random.integers(0, 256, shape).astype(value.dtype.numpy)


def picture(models, name, size):
    image = Image.open(models / "samples" / name).convert("RGB").resize((size, size), Image.BILINEAR)
    return np.asarray(image, np.float32)[None]


@pytest.mark.parametrize("name", FLOAT)
def test_float_models_match_xnnpack(run, read, name):
    graph = import_tflite(read(name))
    x = random_input(graph, np.random.default_rng(0))
    tolerance = 2e-2 if "hybrid" in name else 1e-4
    for ours, theirs in zip(run(graph, [x]), run_litert(read(name), [x]), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6 + tolerance * abs(theirs).max())


@pytest.mark.parametrize("name", EIGHT_BIT)
def test_whole_8_bit_models_are_as_near_to_xnnpack_as_the_reference_kernels(run, read, name):
    graph, content = import_tflite(read(name)), serialize(repaired(read(name)))
    random, ours, reference = np.random.default_rng(0), 0, 0
    for _ in range(12):
        x = random_input(graph, random)
        expected = run_litert(content, [x])[0].astype(int)
        ours += abs(run(graph, [x])[0] - expected).sum()
        reference += abs(run_litert(content, [x], "reference")[0] - expected).sum()
    assert ours <= reference


@pytest.mark.parametrize("name", EIGHT_BIT)
def test_each_8_bit_layer_matches_xnnpack_on_the_same_inputs(engine, read, name, exact_rounding):
    graph, model = import_tflite(read(name)), repaired(read(name))
    main, x = model.subgraphs[0], random_input(graph, np.random.default_rng(1))
    kinds = [max(code.builtinCode, code.deprecatedBuiltinCode) for code in model.operatorCodes]
    every = copy.copy(main)
    every.outputs, model.subgraphs = [step.outputs[0] for step in main.operators], [every]
    names = [main.tensors[index].name.decode() for index in every.outputs]
    known = dict(zip(names, run_litert(serialize(model), [x]), strict=True)) | dict.fromkeys(graph.inputs, x)
    builtin = schema.BuiltinOperator
    products = {builtin.CONV_2D, builtin.DEPTHWISE_CONV_2D, builtin.FULLY_CONNECTED}
    is_product = dict(
        zip(names, (kinds[step.opcodeIndex] in products for step in main.operators), strict=True)
    )
    for node in graph.nodes:
        inputs = {value.name: Value(value.type, value.name) for value in node.inputs if value.data is None}
        alone = Graph({"y": node.operator(*(inputs.get(value.name, value) for value in node.inputs))})
        result = engine(alone)({name: known[name] for name in inputs})["y"]
        name = node.outputs[0].name
        error = abs(result.astype(int) - known.setdefault(name, result)).max()
        assert error <= (0 if is_product.get(name) and exact_rounding else 1), name


def test_resnet8_sees_a_cat(run, read, models):
    cat = picture(models, "cat.bmp", 32)
    (scores,) = run(import_tflite(read("resnet8_f32")), [cat])
    assert (scores.argmax(), scores.max()) == (3, pytest.approx(0.945, abs=1e-3))
    (scores,) = run(import_tflite(read("resnet8_int8")), [(cat - 128).astype(np.int8)])
    assert (scores.argmax(), scores.max()) == (3, pytest.approx(110, abs=1))


@pytest.mark.parametrize(
    ("sample", "vww", "detector", "real"),
    [("person.bmp", [-93, 93], [-113, 113], (1, 0.861)), ("no_person.bmp", [98, -98], [60, -60], (0, 0.887))],
)
def test_wake_word_models(run, read, models, sample, vww, detector, real):
    plane = np.asarray(Image.open(models / "samples" / sample)).view(np.int8)[None, :, :, None]
    colour = plane.repeat(3, -1)
    assert run(import_tflite(read("vww_int8")), [colour])[0].tolist() == [vww]
    assert run(import_tflite(read("person_detect")), [plane])[0].tolist() == [detector]
    (scores,) = run(import_tflite(read("vww_f32")), [(colour.astype(np.float32) + 128) / 255])
    assert (scores.argmax(), scores.max()) == pytest.approx(real, abs=1e-3)


def test_mobilenet_sees_a_cat(run, read, models):
    cat = picture(models, "cat.bmp", 128).astype(np.uint8)
    assert run(import_tflite(read("mobilenet_v1_025_128_uint8")), [cat])[0].argmax() == 286


@pytest.mark.parametrize(
    ("name", "size", "score"), [("face_short_fp16", 128, 0.899), ("face_full_sparse", 192, 0.871)]
)
def test_face_detectors(run, read, models, name, size, score):
    outputs = run(import_tflite(read(name)), [picture(models, "grace_hopper.bmp", size) / 127.5 - 1])
    (logits,) = (output for output in outputs if output.shape[-1] == 1)
    assert 1 / (1 + np.exp(-logits.max())) == pytest.approx(score, abs=1e-3)


def test_selfie_segmentation(run, read, models):
    x = picture(models, "grace_hopper.bmp", 256) / 255
    (mask,) = run(import_tflite(read("selfie_seg_fp16")), [x])
    assert (mask > 0.5).mean() == pytest.approx(0.58, abs=0.01)
    np.testing.assert_allclose(mask, run_litert(read("selfie_seg_fp16"), [x])[0], atol=1e-4)


def test_a_dynamic_batch_equals_separate_runs(run, read):
    graph = import_tflite(read("resnet8_f32"))
    x = np.random.default_rng(0).uniform(0, 255, (2, 32, 32, 3)).astype(np.float32)
    first, both, second = (run(graph, [part])[0] for part in (x[:1], x, x[1:]))
    np.testing.assert_allclose(both, np.concatenate([first, second]), atol=1e-5)


def test_a_frozen_batch_refuses_another_size(run, read):
    with pytest.raises(ShapeError, match=r"f32\[1,128,128,3\], but got shape \(2, 128, 128, 3\)"):
        run(import_tflite(read("face_short_fp16")), [np.zeros((2, 128, 128, 3), np.float32)])


def test_a_vector_is_quantized_on_its_only_axis(read):
    vectors = [value for value in import_tflite(read("person_detect")).values if value.rank == 1]
    assert {value.type.quantization.axis for value in vectors} == {0}


def test_sparse_filters_are_marked(read):
    graph = import_tflite(read("face_full_sparse"))
    assert sum(isinstance(node.operator, Densify) for node in graph.nodes) == 46


@pytest.mark.parametrize("name", FLOAT + EIGHT_BIT)
def test_names_and_order_are_kept(read, name):
    graph, main = import_tflite(read(name)), parse(read(name)).subgraphs[0]
    names = [tensor.name.decode() for tensor in main.tensors]
    assert list(graph.inputs) == [names[index] for index in main.inputs]
    assert list(graph.outputs) == [names[index] for index in main.outputs]
    shapes = {name: value.shape for value, name in graph.value_names.items()}
    for index in (index for step in main.operators for index in step.outputs):
        assert shapes[names[index]][1:] == tuple(main.tensors[index].shape[1:])
