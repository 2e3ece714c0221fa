import json
import pickle

import onnx
import onnxruntime
import pytest

import ynnviz as yv
from tests.formats.onnx.models import noise, single

MODEL = single("Relu", noise(3))


@pytest.mark.filterwarnings("ignore:The onnxtxt format is experimental")
@pytest.mark.parametrize("suffix", ["json", "textproto", "onnxtxt"])
def test_onnx_as_text(tmp_path, suffix):
    onnx.save(MODEL, path := tmp_path / f"model.{suffix}")
    with pytest.raises(yv.FormatError, match="ONNX in a text form"):
        yv.load(path)


def test_onnx_runtimes_own_format(tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(tmp_path / "model.ort"), 4
    onnxruntime.InferenceSession(MODEL.SerializeToString(), options)
    with pytest.raises(yv.FormatError, match=r"\.ort format"):
        yv.load(tmp_path / "model.ort")


@pytest.mark.parametrize(
    ("content", "verdict"),
    [
        (pickle.dumps({"weights": [1.0]}), "pickle"),
        (b"\x89HDF\r\n\x1a\n" + bytes(40), "HDF5"),
        (b"GGUF\x03" + bytes(40), "GGUF"),
        ((32).to_bytes(8, "little") + json.dumps({"__metadata__": {}}).encode().ljust(32), "safetensors"),
    ],
)
def test_checkpoints(content, verdict):
    with pytest.raises(yv.FormatError, match=f"{verdict}.*Export the model"):
        yv.load(content)
