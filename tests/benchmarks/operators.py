"""Times single operators beside ONNX Runtime: `python -m tests.benchmarks.operators`."""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.benchmarks import engines

RANDOM = np.random.default_rng(0)


def normal(*shape, scale=1.0):
    return RANDOM.normal(0, scale, shape).astype(np.float32)


def recurrent(kind, batch, hidden, directions=1, **attributes):
    rows = hidden * (4 if kind == "LSTM" else 3)
    weights = [normal(directions, rows, hidden, scale=hidden**-0.5) for _ in range(2)]
    attributes |= {"hidden_size": hidden, "direction": "bidirectional" if directions == 2 else "forward"}
    return kind, [normal(100, batch, hidden)], [*weights, normal(directions, 2 * rows)], attributes


def cases():
    """Each is an operator, its fed operands, its constant ones and its attributes."""
    corners = RANDOM.uniform(0, 30, (100, 2)).astype(np.float32)
    boxes = np.hstack([corners, corners + RANDOM.uniform(4, 20, (100, 2)).astype(np.float32)])
    rows = RANDOM.permutation(4096)[:512, None]
    return {
        "LSTM 256, 100 steps": recurrent("LSTM", 1, 256),
        "LSTM 256, both ways": recurrent("LSTM", 1, 256, 2),
        "LSTM 256, batch 16": recurrent("LSTM", 16, 256),
        "GRU 256": recurrent("GRU", 1, 256, linear_before_reset=1),
        "GRU 256, reset first": recurrent("GRU", 1, 256),
        "ScatterND, 512 of 4,096 rows": ("ScatterND", [normal(4096, 256), rows, normal(512, 256)], [], {}),
        "ScatterElements, 100,000 sums": (
            "ScatterElements",
            [normal(1000), RANDOM.integers(1000, size=100_000), normal(100_000)],
            [],
            {"reduction": "add"},
        ),
        "GridSample 32×64×64": (
            "GridSample",
            [normal(1, 32, 64, 64), normal(1, 64, 64, 2, scale=0.5)],
            [],
            {},
        ),
        "RoiAlign, 100 boxes": (
            "RoiAlign",
            [normal(1, 256, 50, 50), boxes, np.zeros(100, np.int64)],
            [],
            {"output_height": 7, "output_width": 7, "sampling_ratio": 2},
        ),
        "STFT, 1,000 frames of 400": ("STFT", [normal(1, 160_240, 1)], [np.int64(160), normal(400)], {}),
        "DFT 65,536": ("DFT", [normal(1, 65_536, 2)], [], {}),
        "DFT 10,007": ("DFT", [normal(1, 10_007, 2)], [], {}),
    }


def save(path, kind, fed, constants, attributes):
    feeds = {f"x{i}": data for i, data in enumerate(fed)}
    weights = [numpy_helper.from_array(np.asarray(data), f"w{i}") for i, data in enumerate(constants)]
    node = helper.make_node(kind, [*feeds, *(each.name for each in weights)], ["y"], **attributes)
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
        for name, data in feeds.items()
    ]
    graph = helper.make_graph([node], kind, inputs, [helper.make_empty_tensor_value_info("y")], weights)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10), path)
    return feeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--check", action="store_true", help="compare the results, and time nothing")
    options = parser.parse_args()
    print("| Operator | Error ÷ largest | ynnviz, ms | ONNX Runtime, ms |\n|---|---:|---:|---:|")
    with tempfile.TemporaryDirectory() as folder:
        for number, (name, case) in enumerate(cases().items()):
            path = Path(folder) / f"{number}.onnx"
            feeds = save(path, *case)
            ours, theirs = (
                make(path, feeds, options.threads) for make in (engines.ynnviz_run, engines.onnxruntime)
            )
            actual, expected = ours.results()[0], theirs.results()[0]
            error = abs(actual - expected).max() / abs(expected).max()
            seconds = (
                {} if options.check else engines.time_in_turns({"ours": ours.call, "theirs": theirs.call})
            )
            print(
                f"| {name} | {error:.0e} |", *(f"{1e3 * each:.3g} |" for each in seconds.values()), flush=True
            )


if __name__ == "__main__":
    main()
