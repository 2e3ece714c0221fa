"""Loads, compiles and runs damaged copies of the published models. Each must run or raise a `yv.Error`.

python -m tests.benchmarks.fuzz [--count 10000] [--first 0] [--models FOLDER]
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tqdm import tqdm

from tests.hard_use.mutants import outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    folder = os.environ.get("YNNVIZ_TEST_MODELS")
    parser.add_argument("--models", type=Path, default=folder, required=not folder)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0)
    arguments, tally = parser.parse_args(), Counter()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("YNNVIZ_CACHE_DIR", cache)
        results = outcomes(arguments.models.resolve(), arguments.first, arguments.count)
        for number, outcome in tqdm(results, total=arguments.count, disable=None):
            if outcome.startswith("FAILED"):
                tqdm.write(f"mutant {number} {outcome}")
            tally["failed" if outcome.startswith("FAILED") else outcome] += 1
    print(f"{tally['ran']} ran, {tally['refused']} were refused, {tally['failed']} failed.")
    return bool(tally["failed"])


if __name__ == "__main__":
    sys.exit(main())
