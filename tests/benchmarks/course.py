"""How long each notebook takes from an empty kernel cache: `python -m tests.benchmarks.course`."""

import os
import tempfile
import time

import nbclient
import nbformat

from tests.course.lessons import NOTEBOOKS, missing_for


def execute(notebook, folder):
    """nbclient's stand-in for the Output widget can make it miss a cell's reply, so it is left out."""
    client = nbclient.NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}})
    client.widget_registry.clear()
    client.execute()


def main():
    print("top to bottom, with the kernel's start and no downloads (limit 60 s)")
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, as_version=4)
        if reason := missing_for(path):
            print(f"  {path.stem} cannot run: {reason}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.environ["YNNVIZ_CACHE_DIR"] = folder
            start = time.perf_counter()
            execute(notebook, folder)
            print(f"  {time.perf_counter() - start:5.1f} s  {path.stem}", flush=True)


if __name__ == "__main__":
    main()
