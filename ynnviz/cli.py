"""The `ynnviz` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NoReturn

import numpy as np

import ynnviz
from ynncore.errors import ArgumentError, Error, FormatError, UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.ir.expr import Symbol
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynnviz import zoo
from ynnviz.formats.files import write_file
from ynnviz.views.graph import draw_graph
from ynnviz.views.page import Page
from ynnviz.views.schedule import draw_schedule

_TOUR = "01_tour.ipynb"


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    jupyter_options: list[str] = []
    if words[:1] == ["lab"] and not {"-h", "--help"} & set(words):
        first = next((place for place, word in enumerate(words) if word.startswith("-")), len(words))
        words, jupyter_options = words[:first], words[first:]
    options = _parser().parse_args(words)
    try:
        if options.command == "lab":
            _lab(options.folder.expanduser(), jupyter_options)
        else:
            _report(options.model, options.output.expanduser(), options.threads, dict(options.size))
    except (Error, OSError, MemoryError) as error:
        print(f"ynnviz: {' '.join(str(error).split()) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="ynnviz", description="A glass-box neural-network runtime for Jupyter.")
    parser.add_argument("--version", action="version", version=f"ynnviz {version('ynnviz')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="{lab,report}")
    lab = commands.add_parser(
        "lab",
        help="open the tour in JupyterLab",
        description="Copy the bundled notebooks to a folder, keeping any that are there, and open the tour.",
        epilog="Options after the folder go to JupyterLab, such as --no-browser or --port 9000.",
    )
    lab.add_argument("folder", nargs="?", type=Path, default="ynnviz-notebooks", help="default: %(default)s")
    report = commands.add_parser(
        "report",
        help="write a model's graph, schedule and profile as one page",
        description="Run a model on made-up inputs, and write one page that needs no network.",
    )
    models = f"an .onnx or .tflite file, or one of {', '.join(zoo.__all__)} (default: %(default)s)"
    report.add_argument("model", nargs="?", default="mobilenet_v2", metavar="MODEL", help=models)
    report.add_argument(
        "-o", "--output", type=Path, default="report.html", metavar="FILE.html", help="default: %(default)s"
    )
    report.add_argument("--threads", type=int, help="default: the cores that this process may use")
    report.add_argument(
        "--size",
        type=_size,
        action="append",
        default=[],
        metavar="NAME=N",
        help="a symbolic size (default: 1 on a first axis, else 224 in a rank-4 input, else 128)",
    )
    return parser


def _size(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.isdecimal() or int(number) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text!r} is not a name and a size below 2³¹, such as batch=4")
    return name, int(number)


def copy_notebooks(folder: Path) -> None:
    """Copy the bundled notebooks that `folder` does not hold yet."""
    package = Path(ynnviz.__file__).parent
    bundled = package / "notebooks" if (package / "notebooks").is_dir() else package.parent / "notebooks"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FormatError(f"cannot make the folder '{folder}': {error.strerror}. Name another.") from None
    for notebook in sorted(bundled.glob("*.ipynb")):
        copy, content = folder / notebook.name, notebook.read_bytes()
        if not copy.exists():
            write_file(copy, content)
        elif copy.read_bytes() != content:
            print(f"Keeping your {copy}. Delete it to get a fresh one.")


def _lab(folder: Path, jupyter_options: Sequence[str]) -> None:
    copy_notebooks(folder)
    print(f"Opening {folder / _TOUR} in JupyterLab. Press Ctrl+C to stop it.", flush=True)
    from jupyterlab.labapp import LabApp

    ours = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
    LabApp.launch_instance([*ours, *jupyter_options])  # type: ignore[no-untyped-call]


def _report(model: str, output: Path, threads: int | None, sizes: Mapping[str, int]) -> None:
    if output.suffix.lower() != ".html" or not output.parent.is_dir():
        raise FormatError(f"cannot write '{output}'. Name an .html file in a folder that exists.")
    if model in zoo.__all__:
        graph = getattr(zoo, model)()
    elif Path(model).suffix or Path(model).exists():
        graph = ynnviz.load(model)
    else:
        raise ArgumentError(f"'{model}' is no file, and no zoo model: those are {', '.join(zoo.__all__)}.")
    title, drawing = Path(model).name, draw_graph(graph.engine)
    try:
        graph.engine.require_known_operators()
    except UnsupportedError as error:
        Page(title, (drawing,)).save(output)
        raise UnsupportedError(f"wrote only the graph to '{output}', because {error}") from None
    feeds = made_up_feeds(graph.engine, sizes)
    runtime = graph.compile(threads=threads)
    profile = runtime.profile(feeds)
    charts = profile.draw()
    Page(title, (drawing, draw_schedule(runtime.engine.schedule), *charts.pictures), charts.facts).save(
        output
    )
    print(f"{profile}\nWrote {output}")


def made_up_feeds(graph: Graph, given: Mapping[str, int]) -> dict[str, Data]:
    """Seeded noise, but ones for wide integers and bools, which are usually indices and masks."""
    sizes: dict[str, int] = {}
    for value in graph.inputs.values():
        for axis, extent in enumerate(value.shape):
            if isinstance(extent, Symbol):
                sizes.setdefault(extent.name, 1 if axis == 0 else 224 if value.rank == 4 else 128)
    if unknown := sorted(given.keys() - sizes.keys()):
        known = ", ".join(map(repr, sizes)) or "none"
        raise ArgumentError(f"the model has no symbolic size {unknown[0]!r}. It has: {known}.")
    random, feeds = np.random.default_rng(0), {}
    for name, value in graph.inputs.items():
        shape = [resolve(extent, {**sizes, **given}) for extent in value.shape]
        low, high = (0, 1) if value.dtype.is_float else value.dtype.limits
        if not value.dtype.is_float and not (value.dtype.is_integer and value.dtype.bits <= 8):
            low = high = 1
        try:
            feeds[name] = random.uniform(low, high, shape).astype(value.dtype.numpy)
        except (MemoryError, ValueError):
            raise ArgumentError(f"input '{name}' of shape {shape} does not fit in memory.") from None
    return feeds
