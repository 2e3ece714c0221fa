"""Find the layer where two models part, and write one page that needs no network."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ynncore.arrays import read_arrays
from ynncore.errors import ArgumentError
from ynncore.graph import graph as engine
from ynncore.ir.types import Data
from ynncore.text import quoted
from ynnviz.api.common.arguments import number
from ynnviz.api.graph.graph import Graph, load
from ynnviz.commands.output import add_output, output_path
from ynnviz.views.style import printable

if TYPE_CHECKING:
    from ynnviz.api.results.runtime import Runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the reference: an .onnx or .tflite file")
    parser.add_argument(
        "second",
        metavar="B",
        help="another model; onnxruntime, litert or compiled, to run A there; or an .npz file of one "
        "sample's tensors",
    )
    parser.add_argument(
        "-s",
        "--samples",
        type=Path,
        nargs="+",
        required=True,
        metavar="FILE",
        help="inputs for A: .npy for a model with one input, or .npz by name",
    )
    add_output(parser, "compare.html")
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="ERROR",
        help="exit with 1 if the outputs' relative error is larger (default: if there is a culprit)",
    )


def run(options: argparse.Namespace) -> int:
    from ynnviz.api.graph.comparing import compare

    output = output_path(options)
    tolerance = None if options.tolerance is None else number(options.tolerance, "--tolerance", 0)
    first = load(options.first)
    samples = [_samples(first.engine, path) for path in options.samples]
    result = compare(first, _second(first, options.second), samples)
    result.save(output)
    print(result)
    print("\n".join(map(printable, result.summary.split("\n"))))
    print(f"Wrote {output}")
    if tolerance is None:
        return int(result.culprit is not None)
    if result.error > tolerance:
        print(f"The error {result.error:.3g} is past the tolerance {tolerance:g}.")
    return int(result.error > tolerance)


def _second(first: Graph, given: str) -> Graph | Runtime | Path | str:
    if given in ("onnxruntime", "litert"):
        return given
    if given == "compiled":
        return first.compile()
    return Path(given) if given.lower().endswith(".npz") else load(given)


def _samples(graph: engine.Graph, path: Path) -> dict[str, Data]:
    """The file's arrays by input. `compare` tells how many samples they hold."""
    arrays = read_arrays(path)
    if len(graph.inputs) == 1 and (not isinstance(arrays, dict) or len(arrays) == 1):
        return dict.fromkeys(
            graph.inputs, next(iter(arrays.values())) if isinstance(arrays, dict) else arrays
        )
    if not isinstance(arrays, dict) or not graph.inputs.keys() <= arrays.keys():
        raise ArgumentError(
            f"'{path}' must be an .npz file with an array for each of the inputs {quoted(graph.inputs)}."
        )
    return {name: arrays[name] for name in graph.inputs}
