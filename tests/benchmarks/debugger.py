"""How long the debugger takes.

Run `python -m tests.benchmarks.debugger` with YNNVIZ_TEST_MODELS set. The goals are under 0.2 s for a
second explanation on MobileNetV2, and under 10 s to compare each published pair on 16 samples.
"""

import os
import time
from pathlib import Path

import numpy as np

import ynnviz as yv
from tests.debug.published import samples_for

PAIRS = (
    ("resnet8_f32.tflite", "resnet8_int8.tflite"),
    ("vww_f32.tflite", "vww_int8.tflite"),
    ("micro_kws_f32.onnx", "micro_kws_qdq.onnx"),
)


def seconds(function, *arguments):
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def main():
    graph = yv.zoo.mobilenet_v2()
    ((name, image),) = graph.inputs.items()
    feeds = {name: np.random.default_rng(0).random(image.shape, np.float32)}
    places = [
        (graph.engine.value_names[node.outputs[0]], tuple(extent // 2 for extent in node.outputs[0].shape))
        for node in graph.engine.nodes
    ]
    first, *later = [seconds(graph.explain, *place, feeds) for place in places]
    print(f"MobileNetV2: first explanation {first:.2f} s")
    print(f"  later ones, over every layer: median {np.median(later):.3f} s, slowest {max(later):.3f} s")
    print(f"  drawing the last: {seconds(graph.explain(*places[-1], feeds).draw):.2f} s")
    models = Path(os.environ["YNNVIZ_TEST_MODELS"])
    for files in PAIRS:
        a, b = (yv.load(models / file) for file in files)
        samples = samples_for(models, files[0], a, 16)
        print(f"{files[0]} against {files[1]}: {seconds(yv.compare, a, b, samples):.1f} s")


if __name__ == "__main__":
    main()
