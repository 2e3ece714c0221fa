"""Run a model on made-up inputs, and write the explorer as one page that needs no network."""

from __future__ import annotations

import argparse
from pathlib import Path

import ynnviz
from ynncore.errors import ArgumentError, UnsupportedError
from ynnviz import zoo
from ynnviz.api.graph.graph import Graph
from ynnviz.commands.output import add_output, output_path
from ynnviz.formats.files import write_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    models = f"an .onnx or .tflite file, or one of {', '.join(zoo.CLASSIFIERS)} (default: %(default)s)"
    parser.add_argument("model", nargs="?", default="mobilenet_v2", metavar="MODEL", help=models)
    add_output(parser, "report.html")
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
    from ynncore.performance.feeds import made_up_feeds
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
        feeds = made_up_feeds(graph.engine, sizes)
        profile = graph.compile(threads=options.threads).profile(feeds)
    content = Content(graph.engine, profile.sizes, [profile.measurement], title)
    write_file(output, explorer_document(content).encode())
    print(f"{profile}\nWrote {output}")
    return 0


def _model(name: str) -> Graph:
    if name in zoo.CLASSIFIERS:
        graph: Graph = getattr(zoo, name)()
        return graph
    if not Path(name).suffix and not Path(name).exists():
        raise ArgumentError(f"'{name}' is no file, and no zoo model: those are {', '.join(zoo.CLASSIFIERS)}.")
    return ynnviz.load(name)
