"""Published models with sizes from data against ONNX Runtime, and what loops and new sizes cost.

python -m tests.benchmarks.data_sizes FOLDER [ssdlite] [piper] [kokoro] [costs]

The detector is exported into FOLDER once, which needs torchvision. The two voices are downloaded.
"""

import sys
from pathlib import Path

import numpy as np
import onnx

import ynnviz as yv
from tests.benchmarks.runtime_overhead import microseconds
from tests.formats.onnx import flow
from tests.formats.onnx.models import noise, onnx_runtime
from tests.runtime.test_state import decoder, stepper

SPECTRUM = "/decoder/decoder/generator/STFT_output_0"


def compare(title, model, feeds):
    expected, runtime = onnx_runtime(model)(feeds), yv.load(model).compile(threads=1)
    results = runtime.run(feeds)
    print(f"{title}: {len(runtime.engine.executable.segments)} segments")
    for name, wanted in expected.items():
        assert results[name].shape == wanted.shape, (name, results[name].shape, wanted.shape)
        difference = np.abs(results[name] - wanted).max()
        print(f"  {name} {wanted.shape}: differs by {difference:.2g}, and reaches {np.abs(wanted).max():.3g}")
    return expected


def export_detector(path):
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
    with torch.no_grad():  # Seeded weights give dead activations until the batch norms have seen a batch.
        model.head(list(model.backbone(torch.rand(4, 3, 320, 320) * 2 - 1).values()))
    names = {"input_names": ["images"], "output_names": ["boxes", "scores", "labels"]}
    torch.onnx.export(model.eval(), (torch.rand(1, 3, 320, 320),), path, dynamo=False, **names)


def ssdlite(folder):
    if not (path := folder / "ssdlite.onnx").exists():
        export_detector(path)
    compare("SSDLite", path, {"images": np.random.default_rng(0).random((1, 3, 320, 320), np.float32)})


def piper(folder):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    phonemes = np.random.default_rng(0).integers(3, 100, (1, 25))
    compare(
        "Piper", path, {"input": phonemes, "input_lengths": np.array([25]), "scales": np.float32([0, 1, 0])}
    )


def kokoro(folder):
    """The phase of a bin that holds only rounding noise is arbitrary, so the model is cut at its spectrum."""
    from huggingface_hub import hf_hub_download

    model = onnx.load(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    feeds = {"input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]), "speed": np.float32([1])}
    feeds["style"] = noise(1, 256) / 50
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(SPECTRUM))
    spectrum = compare("Kokoro", model, feeds)[SPECTRUM]
    model.graph.output.pop()
    model.graph.node.remove(next(node for node in model.graph.node if SPECTRUM in node.output))
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(SPECTRUM, onnx.TensorProto.FLOAT, spectrum.shape)
    )
    compare("Kokoro, given ONNX Runtime's spectrum", model, {**feeds, SPECTRUM: spectrum})


def costs(folder):
    runtime, feeds = yv.load(flow.recurrence()).compile(threads=1), {"x": noise(1, 8), "n": np.array(1000)}
    print(f"an iteration of a tiny loop: {microseconds(lambda: runtime.run(feeds), 10) / 1000:.1f} µs")
    steps, token = stepper(decoder(30), capacity=4096), {"x": noise(1, 2, 1, 8)}
    steps.step({"x": noise(1, 2, 1000, 8)})

    def repeated():
        steps.step(token)
        steps.state.truncate(steps.state.length - 1)

    again, new = microseconds(repeated, 20), microseconds(lambda: steps.step(token), 20)
    print(
        f"a step of {len(steps.executable.steps)} kernels: {again:.0f} µs, and {new:.0f} µs at a new length"
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or ("ssdlite", "piper", "kokoro", "costs"):
        globals()[name](Path(sys.argv[1]))
