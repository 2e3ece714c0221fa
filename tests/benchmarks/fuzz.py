"""Loads, compiles and runs damaged copies of models. Each must run or raise a `yv.Error`.

python -m tests.benchmarks.fuzz [FAMILY ...] [--count 2000] [--first 0]
"""

import argparse
import os
import sys
import tempfile
from collections import Counter

from tqdm import tqdm

from tests.hard_use.mutants import ACCEPTABLE, outcomes
from tests.hard_use.seeds import FAMILIES


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=f"default: {' '.join(FAMILIES)}")
    parser.add_argument("--count", type=int, default=2000, help="of each family")
    parser.add_argument("--first", type=int, default=0)
    arguments, failures = parser.parse_args(), 0
    if unknown := set(arguments.families) - set(FAMILIES):
        parser.error(f"there is no family {unknown.pop()!r}")
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("YNNVIZ_CACHE_DIR", cache)
        for family in arguments.families or FAMILIES:
            tally, results = Counter(), outcomes(family, arguments.first, arguments.count)
            for number, outcome in tqdm(results, total=arguments.count, disable=None, leave=False):
                if outcome not in ACCEPTABLE:
                    tqdm.write(f"{family} {number} {outcome}")
                    outcome = "failed"
                tally[outcome] += 1
            print(f"{family}:", ", ".join(f"{tally[each]} {each}" for each in (*ACCEPTABLE, "failed")))
            failures += tally["failed"]
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
