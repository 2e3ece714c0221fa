"""Counts ONNX's single-node tests that pass compiled: `python -m tests.benchmarks.node_suite`."""

import argparse

import ynnviz as yv
from tests.engines import compiled
from tests.formats.onnx.test_node_suite import CASES, check


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--constants", choices=("shapes", "none"), default="shapes", help="which inputs are")
    constants, failed = parser.parse_args().constants, 0
    for name, case in CASES.items():
        try:
            check(case, compiled, constants)
        except (AssertionError, yv.Error) as error:
            failed += 1
            print(f"{name}: {' '.join(str(error).split())[:120]}")
    print(f"{len(CASES) - failed:,} of {len(CASES):,} pass.")


if __name__ == "__main__":
    main()
