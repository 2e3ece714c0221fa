"""Find the layer where two models part, and write one page that needs no network."""

from __future__ import annotations

import argparse
from pathlib import Path

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.graph import Graph
from ynncore.ir.types import Data
from ynnviz.api.common.arguments import number
from ynnviz.api.graph.graph import load
from ynnviz.commands.output import add_output, output_path
from ynnviz.views.style import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", type=Path, metavar="A", help="the reference: an .onnx or .tflite file")
    parser.add_argument(
        "second", type=Path, metavar="B", help="another model, or an .npz file of one sample's tensors"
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
    second = options.second if options.second.suffix.lower() == ".npz" else load(options.second)
    result = compare(first, second, [one for path in options.samples for one in _samples(first.engine, path)])
    result.save(output)
    print(result)
    if result.diagnosis is not None:
        print(printable(str(result.diagnosis)))
    if result.unmatched:
        print(printable(f"These outputs have no counterpart: {', '.join(result.unmatched)}"))
    print(f"Wrote {output}")
    if tolerance is None:
        return int(result.culprit is not None)
    if result.error > tolerance:
        print(f"The error {result.error:.3g} is past the tolerance {tolerance:g}.")
    return int(result.error > tolerance)


def _samples(graph: Graph, path: Path) -> list[dict[str, Data]]:
    """A file holds one sample, or several along a new first axis or along a batch axis of size 1."""
    from ynnviz.debug.compare.dumps import read_arrays

    arrays = read_arrays(path)
    if len(graph.inputs) == 1 and (not isinstance(arrays, dict) or len(arrays) == 1):
        arrays = dict.fromkeys(
            graph.inputs, next(iter(arrays.values())) if isinstance(arrays, dict) else arrays
        )
    if not isinstance(arrays, dict) or not graph.inputs.keys() <= arrays.keys():
        names = ", ".join(map(repr, graph.inputs))
        raise ArgumentError(f"'{path}' must be an .npz file with an array for each of the inputs {names}.")
    columns = []
    for name, value in graph.inputs.items():
        data = arrays[name]
        if data.ndim == value.rank:
            data = data[:, None] if value.shape[:1] == (1,) else data[None]
        columns.append(list(data) if data.ndim == value.rank + 1 else [data])
    if len(counts := {len(column) for column in columns}) > 1:
        raise ShapeError(f"the inputs in '{path}' hold different numbers of samples: {sorted(counts)}.")
    return [dict(zip(graph.inputs, row, strict=True)) for row in zip(*columns, strict=True)]
