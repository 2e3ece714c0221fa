"""Run a model on your inputs or on made-up ones, and write the explorer as one page that needs no network."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any

import ynnviz
from ynncore.arrays import read_arrays
from ynncore.errors import ArgumentError, RunError, ShapeError, UnsupportedError
from ynncore.text import quoted
from ynnviz import zoo
from ynnviz.api.graph.graph import Graph
from ynnviz.commands.output import add_output, output_path
from ynnviz.formats.files import write_file

if TYPE_CHECKING:
    from ynnviz.api.results.profile import Profile

_HUGGING_FACE = "hf://"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = (
        "an .onnx or .tflite file, such a file on Hugging Face as hf://OWNER/REPOSITORY/FILE, "
        f"or one of {', '.join(zoo.CLASSIFIERS)} (default: %(default)s)"
    )
    parser.add_argument("model", nargs="?", default="mobilenet_v2", metavar="MODEL", help=models)
    add_output(parser, "report.html")
    parser.add_argument(
        "--inputs", type=Path, metavar="FILE", help="an .npz file with an array for each input, or one .npy"
    )
    parser.add_argument("--threads", type=int, help="default: the cores that this process may use")
    parser.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="a symbolic size (default: 1 on a first axis, else 224 in a rank-4 input, else 128)",
    )
    parser.add_argument(
        "--profile",
        type=Path,
        metavar="FILE",
        help="run nothing, and show this profile from ONNX Runtime or LiteRT's benchmark_model",
    )


def _size(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.isdecimal() or int(number) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a size below 2³¹, such as batch=4")
    return name, int(number)


def run(options: argparse.Namespace) -> int:
    from ynncore.graph.sizes import checked_sizes, stand_in_sizes
    from ynnviz.views.explorer.content import Content
    from ynnviz.views.explorer.page import explorer_document

    output, title = output_path(options), Path(options.model).name
    graph = _model(options.model)
    sizes = checked_sizes(graph.engine, dict(options.size))
    if options.profile:
        profile = graph.load_profile(options.profile, sizes)
    else:
        try:
            graph.engine.require_known_operators()
        except UnsupportedError as error:
            content = Content(graph.engine, stand_in_sizes(graph.engine) | sizes, (), title)
            write_file(output, explorer_document(content).encode())
            raise UnsupportedError(f"wrote only the graph to '{output}', because {error}") from None
        if options.inputs:
            profile = graph.compile(threads=options.threads).profile(
                _read_inputs(graph, options.inputs, sizes)
            )
        else:
            profile = _on_made_up_inputs(graph, sizes, options.threads)
    content = Content(graph.engine, profile.sizes, [profile.measurement], title)
    write_file(output, explorer_document(content).encode())
    print(f"{profile}\nWrote {output}")
    return 0


def _read_inputs(graph: Graph, path: Path, sizes: Mapping[str, int]) -> Mapping[str, Any]:
    if sizes:
        raise ArgumentError("the arrays of --inputs have their own sizes, so leave out --size.")
    arrays, names = read_arrays(path), list(graph.engine.inputs)
    if isinstance(arrays, dict):
        return arrays
    if len(names) != 1:
        raise ArgumentError(f"'{path}' is one array, but the inputs are {quoted(names)}. Give an .npz file.")
    return {names[0]: arrays}


def _on_made_up_inputs(graph: Graph, sizes: Mapping[str, int], threads: int | None) -> Profile:
    """A failure says which sizes were guessed, and how to give others."""
    from ynncore.graph.sizes import stand_in_sizes
    from ynncore.performance.feeds import made_up_feeds
    from ynncore.runtime.executable import input_symbols

    usual = stand_in_sizes(graph.engine)
    guessed = {name: usual[name] for name in input_symbols(graph.engine) if name not in sizes}
    try:
        feeds = made_up_feeds(graph.engine, sizes)
        return graph.compile(threads=threads).profile(feeds)
    except (ShapeError, RunError) as error:
        advice = "The inputs were made up: give real ones with --inputs FILE.npz."
        if guessed:
            flags = " ".join(f"--size {shlex.quote(f'{name}={size}')}" for name, size in guessed.items())
            advice = (
                f"The sizes were guessed, as if by {flags}. Change them, or give real inputs with --inputs."
            )
        raise type(error)(f"{error} {advice}") from None


def _from_hugging_face(name: str) -> Path:
    """With the files that an ONNX model keeps its weights in."""
    from ynnviz.zoo.hub import download

    parts = name.removeprefix(_HUGGING_FACE).split("/", 2)
    if len(parts) < 3 or not all(parts):
        raise ArgumentError(f"'{name}' names no file. Write it as {_HUGGING_FACE}OWNER/REPOSITORY/FILE.")
    repository, file = "/".join(parts[:2]), parts[2]
    path = download(repository, file)
    if path.suffix == ".onnx":
        for location in _weight_files(path):
            download(repository, str(PurePosixPath(file).parent / location))
    return path


def _weight_files(path: Path) -> set[str]:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    try:
        model = onnx.load(path, load_external_data=False)
    except DecodeError:
        return set()  # Loading it will say what is wrong.
    entries = (entry for tensor in model.graph.initializer for entry in tensor.external_data)
    return {entry.value for entry in entries if entry.key == "location"}


def _model(name: str) -> Graph:
    if name.startswith(_HUGGING_FACE):
        return ynnviz.load(_from_hugging_face(name))
    if name in zoo.CLASSIFIERS:
        graph: Graph = getattr(zoo, name)()
        return graph
    if not Path(name).suffix and not Path(name).exists():
        raise ArgumentError(f"'{name}' is no file, and no zoo model: those are {', '.join(zoo.CLASSIFIERS)}.")
    return ynnviz.load(name)
