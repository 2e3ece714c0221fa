"""The `ynnviz` command."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import NoReturn

from ynncore.errors import Error

_COMMANDS = {
    "lab": "open the tour in JupyterLab",
    "report": "write a model's graph, schedule, memory and profile as one page",
    "compare": "find the tensor where two models part",
    "cache": "show or clear the compiled kernels",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and give its exit status."""
    words = list(sys.argv[1:] if argv is None else argv)
    passed_on: list[str] = []
    if words[:1] == ["lab"] and not {"-h", "--help"} & set(words):
        from ynnviz.commands.lab import split_options

        folder, passed_on = split_options(words[1:])
        words = ["lab", *folder]
    options = _parser(words[:1]).parse_args(words, argparse.Namespace(passed_on=passed_on))
    try:
        return int(options.run(options))
    except (Error, OSError, MemoryError) as error:
        print(f"ynnviz: {' '.join(str(error).split()) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See '{self.prog} --help'.\n")


def _parser(chosen: Sequence[str]) -> argparse.ArgumentParser:
    """Only the chosen command is imported."""
    parser = _Parser(prog="ynnviz", description="A glass-box neural-network runtime for Jupyter.")
    parser.add_argument("--version", action="version", version=f"ynnviz {version('ynnviz')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar=f"{{{','.join(_COMMANDS)}}}")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name in chosen:
            module = import_module(f"ynnviz.commands.{name}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser
