"""Recognising files, and saying what is wrong with bad ones."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.formats.onnx.models import make_model, node, noise, single
from ynncore.errors import ArgumentError, Error, FormatError
from ynnviz.formats.load import load

WEIGHTS = noise(20, 20)
CONTENT = single("MatMul", noise(1, 20), WEIGHTS).SerializeToString()


def test_paths_bytes_and_misleading_suffixes(tmp_path, monkeypatch):
    (tmp_path / "model.tflite").write_bytes(CONTENT)
    monkeypatch.setenv("HOME", str(tmp_path))
    for source in (tmp_path / "model.tflite", "~/model.tflite", CONTENT, bytearray(CONTENT)):
        assert str(load(source).outputs["y"]) == "f32[1,20]"


def test_tflite_is_recognised_by_content(models):
    assert load((models / "resnet8_f32.tflite").read_bytes()).nodes


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\n\n<!DOCTYPE html><html>Not found</html>", "an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "a Git LFS pointer"),
        (b"PK\x03\x04 weights", "an archive"),
        (b"404: Not Found", "neither an ONNX nor a TFLite model.*404"),
        (CONTENT[:500], "truncated"),
    ],
)
def test_files_that_are_not_models(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(FormatError, match=f"model.onnx'.*{message}"):
        load(tmp_path / "model.onnx")


def test_every_truncation_is_noticed():
    for length in range(1, len(CONTENT)):
        with pytest.raises(FormatError, match="truncated"):
            load(CONTENT[:length])


def test_a_damaged_file_loads_or_gives_an_error_of_ours():
    nodes = [node("Conv", ["x", "w"], ["c"], pads=[1, 1]), node("Shape", ["c"], ["s"])]
    nodes += [node("MaxPool", ["c"], ["p"], kernel_shape=[1]), node("Reshape", ["p", "s"], ["y"])]
    content = make_model(nodes, {"x": ["N", 1, 4]}, constants={"w": noise(1, 1, 3)}).SerializeToString()
    random, refused = np.random.default_rng(0), 0
    for place in list(range(len(content))) * 6:
        try:
            load(content[:place] + random.bytes(1) + content[place + 1 :])
        except Error:
            refused += 1
    assert refused > len(content)


def test_wrong_paths_and_sources(tmp_path):
    with pytest.raises(FormatError, match=r"absent.onnx' does not exist"):
        load(tmp_path / "absent.onnx")
    with pytest.raises(FormatError, match="is a folder"):
        load(tmp_path)
    with pytest.raises(ArgumentError, match="not int"):
        load(3)


@pytest.mark.parametrize("length", [1, 3])
def test_cyclic_graph(length):
    nodes = [node("Add", ["x", f"t{i}"], [f"t{(i + 1) % length}"]) for i in range(length)]
    with pytest.raises(FormatError, match="cyclic"):
        load(make_model(nodes, {"x": [1]}, ["t0"]))


def with_external_weights(folder, location, **entries):
    model = onnx.ModelProto.FromString(CONTENT)
    (tensor,) = model.graph.initializer
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    folder.mkdir(exist_ok=True)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def weights_of(path):
    return load(path).nodes[0].inputs[1].data


def test_external_weights_at_an_offset_in_a_subfolder(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/w").write_bytes(b"abc" + WEIGHTS.tobytes() + b"tail")
    path = with_external_weights(tmp_path, "data/w", offset=3, length=WEIGHTS.nbytes)
    np.testing.assert_array_equal(weights_of(path), WEIGHTS)


def test_external_weights_in_a_download_cache(tmp_path):
    stored = with_external_weights(tmp_path / "blobs", "weights")
    (tmp_path / "blobs/0123").write_bytes(WEIGHTS.tobytes())
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(stored)
    (tmp_path / "snapshot/weights").symlink_to(tmp_path / "blobs/0123")
    np.testing.assert_array_equal(weights_of(tmp_path / "snapshot/model.onnx"), WEIGHTS)


@pytest.mark.parametrize("location", ["../elsewhere", "{}/elsewhere", "link"])
def test_external_weights_outside_the_folder_are_refused(tmp_path, location):
    (tmp_path / "elsewhere").write_bytes(WEIGHTS.tobytes())
    path = with_external_weights(tmp_path / "model", location.format(tmp_path))
    (tmp_path / "model/link").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(FormatError, match="outside the model's folder"):
        load(path)


def test_external_weights_that_are_short_or_have_no_folder(tmp_path):
    (tmp_path / "w").write_bytes(WEIGHTS.tobytes()[:-1])
    path = with_external_weights(tmp_path, "w")
    with pytest.raises(FormatError, match="'w', which is truncated"):
        load(path)
    with pytest.raises(FormatError, match="Load it by its path"):
        load(path.read_bytes())


def test_onnx_is_imported_only_when_needed():
    program = "import sys, ynnviz.formats.load; sys.exit('onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
