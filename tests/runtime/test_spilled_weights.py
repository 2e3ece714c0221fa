"""A large model's weights are read one at a time, wait in a temporary file, and are packed in chunks."""

import gc
import os
import pickle
import re
import sys
import tempfile
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import ynnviz as yv
import ynnviz.formats.load
from ynncore.graph import spill
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Read
from ynncore.ir.stage import Constant, Stage
from ynncore.ir.types import DType
from ynncore.runtime.footprint import weight_bytes
from ynncore.stages import weights
from ynnviz.formats.onnx.skimming import skim

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="weights stay in memory there")

RANDOM = np.random.default_rng(17)
WEIGHTS = RANDOM.integers(-9, 9, (512, 301)).astype(np.float32)
X = RANDOM.integers(-9, 9, (8, 512)).astype(np.float32)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """A model that counts as large."""
    monkeypatch.setattr(ynnviz.formats.load, "_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(weights, "_CHUNK_BYTES", 50_000)
    monkeypatch.setattr(spill, "_files", spill._SpillFiles())
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["x", "w"], ["y"])],
        "product",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, X.shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, (8, 301))],
        [numpy_helper.from_array(WEIGHTS, "w")],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def stored(graph):
    return next(value.data for value in graph.values if value.data is not None)


def test_a_skimmed_file_is_the_model_with_its_weights_left_in_place(path):
    content = skim(path)
    (tensor,) = onnx.load_from_string(content).graph.initializer
    assert len(content) < 300
    np.testing.assert_array_equal(numpy_helper.to_array(tensor, str(path.parent)), WEIGHTS)


@pytest.mark.parametrize("kept", [1, 40, 100_000, -3])
def test_a_truncated_large_file_is_refused_as_a_small_one_is(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(yv.FormatError, match="truncated"):
        yv.load(path)


def test_every_reader_gets_the_same_weights_after_packing_and_after_the_file_is_overwritten(path):
    graph = yv.load(path)
    path.write_bytes(b"")
    runtime = graph.compile()
    held = weight_bytes(runtime.engine.executable)
    assert (held.original, held.spilled) == (0, WEIGHTS.nbytes)
    assert WEIGHTS.nbytes <= held.packed < 1.2 * WEIGHTS.nbytes
    graph.save(path)
    np.testing.assert_array_equal(runtime.run(x=X)["y"], X @ WEIGHTS)
    for each in (graph, pickle.loads(pickle.dumps(graph)), yv.load(path)):
        np.testing.assert_array_equal(each.evaluate(x=X)["y"], X @ WEIGHTS)


def resident_kib(data):
    mapping = f"{data.ctypes.data:x}-"
    return int(re.search(rf"(?ms)^{mapping}.*?^Rss:\s*(\d+)", Path("/proc/self/smaps").read_text())[1])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_packed_weights_leave_no_original_in_memory(path):
    graph = yv.load(path)
    data = stored(graph.engine)
    assert data.any(axis=1).all() and resident_kib(data) >= WEIGHTS.nbytes // 1024
    graph.compile().run(x=X)
    assert resident_kib(data) == 0


def test_the_file_goes_with_its_last_array(path):
    view = spill.spill(WEIGHTS)[3:].T
    file = weakref.ref(spill.owner_of(view))
    descriptor = file().descriptor
    del view
    gc.collect()
    assert file() is None
    with pytest.raises(OSError, match="Bad file"):
        os.fstat(descriptor)


def test_without_a_temporary_folder_weights_stay_in_memory(path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(path.parent / "missing"))
    graph = yv.load(path)
    assert not spill.is_spilled(stored(graph.engine))
    np.testing.assert_array_equal(graph.evaluate(x=X)["y"], X @ WEIGHTS)


@pytest.mark.parametrize("dtype", [np.float64, np.bool_, ml_dtypes.bfloat16, ml_dtypes.int4])
def test_spilling_keeps_bits_and_strides(dtype):
    data = WEIGHTS.clip(-8, 7).astype(dtype).reshape(8, 1, 64, 301).transpose(2, 3, 1, 0)
    spilled = spill.spill(data)
    assert spill.is_spilled(spilled) and not spilled.flags.writeable
    assert (spilled.tobytes(), spilled.squeeze().strides) == (data.tobytes(), data.squeeze().strides)


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1)])
@pytest.mark.parametrize(
    ("shape", "panel", "lanes", "shared"),
    [
        ((21, 13, 37), None, -1, None),
        ((3, 13, 37, 8), 0, -1, None),
        ((21, 2, 8, 37), 1, -2, None),
        ((3, 13, 19, 8), 0, -1, 2),
        ((21, 13, 3, 8), 2, -1, 2),
        ((21, 13, 19), None, -1, 2),
    ],
)
def test_packing_in_chunks_equals_packing_at_once(monkeypatch, order, shape, panel, lanes, shared):
    levels = RANDOM.integers(-8, 8, (21, 13, 37)).astype(ml_dtypes.int4 if shared else np.int8)
    source = Constant.of("w", levels.transpose(order).copy().transpose(np.argsort(order)))
    axes = tuple(build.axis(f"i{place}", size) for place, size in enumerate(levels.shape))
    values = Stage("w", source.dtype, levels.shape, axes, Read(source, axes))
    packed = weights.Packed("w", DType.U8, shape, values, panel, lanes, shared)
    whole, chunked = np.zeros(shape, np.uint8), np.ones(shape, np.uint8)
    packed.fill(whole)
    monkeypatch.setattr(weights, "_CHUNK_BYTES", 700)
    packed.fill(chunked)
    np.testing.assert_array_equal(chunked, whole)


def test_equal_scales_are_held_once_and_others_are_told_apart():
    first, second = (Quantization(WEIGHTS.copy(), 3, 1, 32) for _ in range(2))
    assert first == second and first.scale is second.scale and first.zero_point is second.zero_point
    assert first == Quantization(np.asfortranarray(WEIGHTS), 3, 1, 32)
    changed = WEIGHTS.copy()
    changed[200, 7] += 1
    assert first != Quantization(changed, 3, 1, 32)
    assert first != Quantization(WEIGHTS, 4, 1, 32)
