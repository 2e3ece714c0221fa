"""Copy the bundled notebooks to a folder, keeping any that are there, and open the tour."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

import ynnviz
from ynncore.errors import FormatError
from ynnviz.formats.files import write_file

_TOUR = "01_tour.ipynb"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Options go to JupyterLab, such as --no-browser or --port 9000."
    parser.add_argument(
        "folder", nargs="?", type=Path, default="ynnviz-notebooks", help="default: %(default)s"
    )


def split_options(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Our own words, and JupyterLab's options with their values. Its flags take no value."""
    from jupyter_server.serverapp import flags as server_flags
    from jupyterlab.labapp import LabApp

    flags = {*LabApp.flags, *server_flags}
    ours: list[str] = []
    options: list[str] = []
    awaits_value = False
    for word in words:
        is_option = word.startswith("-")
        (options if is_option or awaits_value else ours).append(word)
        awaits_value = is_option and "=" not in word and word.lstrip("-") not in flags
    return ours, options


def run(options: argparse.Namespace) -> int:
    folder = options.folder.expanduser()
    copy_notebooks(folder)
    print(f"Opening {folder / _TOUR} in JupyterLab. Press Ctrl+C to stop it.", flush=True)
    from jupyterlab.labapp import LabApp

    ours = [f"--ServerApp.root_dir={folder.resolve()}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
    LabApp.launch_instance([*ours, *options.passed_on])  # type: ignore[no-untyped-call]
    return 0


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
