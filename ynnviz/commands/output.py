"""The page that a command writes."""

from __future__ import annotations

import argparse
from pathlib import Path

from ynncore.errors import FormatError


def add_output(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=default, metavar="FILE.html", help="default: %(default)s"
    )


def output_path(options: argparse.Namespace) -> Path:
    """Checked before the work, so that a wrong name costs no wait."""
    output: Path = options.output.expanduser()
    if output.suffix.lower() != ".html" or not output.parent.is_dir():
        raise FormatError(f"cannot write '{output}'. Name an .html file in a folder that exists.")
    return output
