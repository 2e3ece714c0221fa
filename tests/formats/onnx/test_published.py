"""Published models, against ONNX Runtime and their known answers."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

from tests.availability import unavailable
from tests.benchmarks.onnx_networks import mobilenet_v2, resnet18
from tests.formats.onnx.models import assert_matches, noise, onnx_runtime
from tests.published import minilm_path, sentences
from ynncore.errors import FormatError
from ynnviz.formats.load import load

LIGHT = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))


def random_feeds(graph, symbolic):
    """Noise in each input, whose symbolic sizes take the values `symbolic` in turn."""
    feeds = {}
    for name, value in graph.inputs.items():
        sizes = iter(symbolic)
        shape = [size if isinstance(size, int) else next(sizes) for size in value.shape]
        feeds[name] = noise(*shape).astype(value.dtype.numpy)
    return feeds


def picture(path, mode, size=None):
    image = Image.open(path).convert(mode)
    return np.asarray(image.resize((size, size), Image.BILINEAR) if size else image, np.float32)


def bgr(path, size=None):
    return picture(path, "RGB", size).transpose(2, 0, 1)[None, ::-1]


@pytest.mark.parametrize(
    ("file", "tolerance", "sizes"),
    [
        ("mnist_cntk.onnx", 1e-4, [()]),
        ("mnist_external/mnist.onnx", 1e-4, [(1,)]),
        ("squeezenet_fp16.onnx", 2e-2, [()]),
        ("yunet_n_dynamic.onnx", 1e-4, [(1, 64, 96), (2, 32, 32)]),
        ("micro_kws_f32.onnx", 1e-4, [(1,), (3,)]),
        ("micro_kws_qdq.onnx", 2e-2, [(1,), (3,)]),
        ("transformer_encoder.onnx", 1e-4, [(1, 7), (2, 33)]),
    ],
)
def test_matches_onnx_runtime(models, engine, file, tolerance, sizes):
    graph = load(models / file)
    run, oracle = engine(graph), onnx_runtime(models / file)
    for symbolic in sizes:
        feeds = random_feeds(graph, symbolic)
        assert_matches(run(feeds), oracle(feeds), tolerance)


def test_mnist_reads_all_ten_digits(models, engine):
    run = engine(load(models / "mnist_cntk.onnx"))
    for digit in range(10):
        (scores,) = run(
            {"Input3": picture(models / f"samples/digit{digit}.png", "L")[None, None] / 255}
        ).values()
        assert scores.argmax() == digit


def test_squeezenet_sees_a_kitten(models, engine):
    graph = load(models / "squeezenet_fp16.onnx")
    (scores,) = engine(graph)(dict.fromkeys(graph.inputs, bgr(models / "samples/kitten_224.png"))).values()
    assert (scores.argmax(), float(scores.max())) == (281, pytest.approx(0.93, abs=0.02))


def test_yunet_finds_a_face(models, engine):
    graph = load(models / "yunet_n_dynamic.onnx")
    found = engine(graph)(dict.fromkeys(graph.inputs, bgr(models / "samples/grace_hopper.bmp", 320)))
    top = max(np.sqrt(found[f"cls_{stride}"] * found[f"obj_{stride}"]).max() for stride in (8, 16, 32))
    assert top == pytest.approx(0.937, abs=2e-3)


@pytest.mark.parametrize("file", ["yunet_n_dynamic.onnx", "transformer_encoder.onnx"])
def test_shape_arithmetic_folds_away(models, file):
    labels = {node.operator.label for node in load(models / file).nodes}
    assert not labels & {"sizes", "expand_dims", "concatenate", "convert"}


@pytest.mark.parametrize("path", LIGHT, ids=lambda path: path.stem)
def test_large_graphs_load_node_for_node(path):
    graph, file = load(path), onnx.load(path).graph
    graph.require_known_operators()
    assert len(graph.nodes) == len(file.node)
    for declared, (name, value) in zip(file.output, graph.outputs.items(), strict=True):
        assert (name, value.shape) == (
            declared.name,
            tuple(d.dim_value for d in declared.type.tensor_type.shape.dim),
        )


@pytest.mark.parametrize("network", [mobilenet_v2, resnet18])
@pytest.mark.parametrize("symbolic", [False, True])
def test_benchmark_networks(engine, network, symbolic):
    model = network(size=46, width=0.25, symbolic=symbolic)
    graph = load(model)
    assert {node.name for node in graph.nodes} == {node.name for node in model.graph.node}
    feeds = random_feeds(graph, (2, 51, 40))
    assert_matches(engine(graph)(feeds), onnx_runtime(model)(feeds))


def minilm(file):
    try:
        return minilm_path(file)
    except FormatError as error:
        unavailable(str(error))


def test_minilm_at_every_size(engine):
    path = minilm("model.onnx")
    run, oracle = engine(load(path)), onnx_runtime(path)
    sizes = [(batch, length) for batch in (1, 4) for length in (7, 128, 300)]
    for batch, length in sizes if engine.__name__ == "compiled" else [(1, 128), (4, 7)]:
        assert_matches(run(sentences(batch, length)), oracle(sentences(batch, length)))


def test_quantized_minilm(engine):
    path, feeds = minilm("model_quantized.onnx"), sentences(2, 24)
    ours, theirs = (
        run(feeds)["last_hidden_state"].mean(1) for run in (engine(load(path)), onnx_runtime(path))
    )
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    assert cosines.min() >= 0.99
