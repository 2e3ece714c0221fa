"""Loads PyTorch models in one line, and holds the machine code's results against PyTorch's.

python -m tests.benchmarks.torch_import [NAME ...]     the error, at a second size too where there is one
python -m tests.benchmarks.torch_import --further      the same for the small architectures
python -m tests.benchmarks.torch_import --time         the time of yv.load over that of torch.onnx.export
python -m tests.benchmarks.torch_import --export DIR   keeps PyTorch's exports, for other benchmarks
"""

import argparse
import sys
import time

import numpy as np

import ynnviz as yv
from tests.benchmarks.torch_architectures import ARCHITECTURES
from tests.benchmarks.torch_models import MODELS, feeds_of

TOLERANCE = 5e-4
MOST_TIME_RATIO = 1.5


def error_of(runtime, case, arguments):
    """The largest difference in any output, as a share of that output's largest value."""
    found, expected = runtime.run(feeds_of(arguments)), case.expected(arguments)
    assert {name: y.shape for name, y in found.items()} == {name: y.shape for name, y in expected.items()}
    errors = [np.abs(found[name] - y).max() / np.abs(y).max() for name, y in expected.items()]
    return float(np.max(errors))


def check(case):
    graph = yv.load(case.module, case.example, shapes=case.shapes)
    runtime = graph.compile(threads=1)
    errors = [error_of(runtime, case, arguments) for arguments in (case.example, case.second) if arguments]
    text = f"{len(graph.engine.nodes)} operators, error " + " and ".join(f"{error:.1e}" for error in errors)
    return text, all(error <= TOLERANCE for error in errors)


def timed(case):
    """In turns, and the better of two each, so that neither pays for PyTorch's first imports."""
    from ynnviz.formats.pytorch.exporting import quietly

    calls = {
        "ours": lambda: yv.load(case.module, case.example, shapes=case.shapes),
        "theirs": case.torch_export,
    }
    best = dict.fromkeys(calls, np.inf)
    for side in [*calls] * 2:
        start = time.perf_counter()
        with quietly():
            calls[side]()
        best[side] = min(best[side], time.perf_counter() - start)
    ratio = best["ours"] / best["theirs"]
    return (
        f"load {best['ours']:.1f} s, export {best['theirs']:.1f} s, ratio {ratio:.2f}",
        ratio <= MOST_TIME_RATIO,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--further", action="store_true")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--export", metavar="DIR")
    options = parser.parse_args()
    failures = 0
    for name in options.names or (ARCHITECTURES if options.further else MODELS):
        case = (MODELS | ARCHITECTURES)[name]()
        if options.export:
            case.export(options.export)
            continue
        try:
            text, passed = (timed if options.time else check)(case)
        except yv.Error as error:
            text, passed = str(error), False
        failures += not passed
        print(f"{name:28}{'ok  ' if passed else 'FAIL'} {text}", flush=True)
    return failures


if __name__ == "__main__":
    sys.exit(main())
