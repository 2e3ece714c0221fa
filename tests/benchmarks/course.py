"""How long each notebook takes from an empty kernel cache: `python -m tests.benchmarks.course`."""

import os
import tempfile
import time

import nbformat

from tests.docs.test_notebooks import NOTEBOOKS, download_weights, execute


def main():
    print("top to bottom, with the kernel's start and no downloads (limit 60 s)")
    for path in NOTEBOOKS:
        notebook = nbformat.read(path, as_version=4)
        download_weights(notebook)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["YNNVIZ_CACHE_DIR"] = folder
            start = time.perf_counter()
            execute(notebook, folder)
            print(f"  {time.perf_counter() - start:5.1f} s  {path.stem}", flush=True)


if __name__ == "__main__":
    main()
