"""ynnviz against XNNPACK, ONNX Runtime and OpenVINO, on the same files, in turns.

    python -m tests.benchmarks.speed                        # the eight workloads, on one thread and two
    python -m tests.benchmarks.speed resnet dense -t 1      # some rows
    python -m tests.benchmarks.speed --odd                  # other sizes
    python -m tests.benchmarks.speed --symbolic             # open sizes, and their cost against fixed ones
    python -m tests.benchmarks.speed --models [FOLDER]      # MiniLM and the published models

`invoke` runs the TFLite file and is compared with LiteRT's `invoke`. `run` runs the ONNX file and is
compared with the other runtimes' run calls. A ratio above 1 means that ynnviz is faster. Rows print as
they finish. The exit status is 1 if any engine's results differ.
"""

import argparse
import os
import platform
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean

import numpy as np

import ynnviz as yv
from tests import published
from tests.benchmarks import engines
from tests.benchmarks.engines import PEERS
from tests.benchmarks.workloads import WORKLOADS, aligned
from tests.formats.tflite.writer import serialize
from ynncore.target.cpu import host

FLOAT_TOLERANCE = 1e-4  # of the largest output
LOOSE_TOLERANCE = 2e-2  # fp16 arithmetic, and floats from quantized layers
LOOSE_MODELS = ("squeezenet_fp16", "kws_dscnn_hybrid", "micro_kws_qdq")
MINILM_FILES = {"minilm": "model.onnx", "minilm_quantized": "model_quantized.onnx"}


class Table:
    """A Markdown table whose `ratios` columns end in their geometric mean."""

    def __init__(self, title, columns, ratios):
        self.columns, self.ratios, self.rows = columns, ratios, []
        print(f"\n### {title}\n")
        self._print(columns)
        self._print(["---"] + ["---:"] * (len(columns) - 1))

    def add(self, row):
        self.rows.append(row)
        self._print([self._text(column, row.get(column, "")) for column in self.columns])

    def finish(self):
        cells = {column: [row[column] for row in self.rows if column in row] for column in self.ratios}
        means = {column: geometric_mean(values) for column, values in cells.items() if values}
        self.add({self.columns[0]: "**geometric mean**", **means})

    def _text(self, column, cell):
        if isinstance(cell, str):
            return cell
        if column in self.ratios:
            return f"{cell:.2f}×"
        return f"{cell * 1e3:.2f} ms" if cell >= 1e-3 else f"{cell * 1e6:.1f} µs"

    def _print(self, cells):
        widths = [max(len(column), 10) for column in self.columns]
        padded = [cells[0].ljust(26), *map(str.rjust, cells[1:], widths[1:])]
        print("|", " | ".join(padded), "|", flush=True)


def difference(results, expected):
    """The largest error, as a share of the largest value of its output."""
    errors = []
    for actual, wanted in zip(results, expected, strict=True):
        if actual.shape != wanted.shape:
            return np.inf
        wanted = wanted.astype(np.float64)
        errors.append(abs(actual - wanted).max() / (abs(wanted).max() + 1e-2))
    return np.max(errors)


def limit_text(workload, threads, seconds):
    """The time that the FMA peak or the bandwidth allows, as a share of the time taken."""
    from ynncore.tuning.machine import measure

    machine = measure(threads)
    limits = {
        "FMA": workload.flops / machine.flops_per_s,
        "memory": workload.bytes / machine.bytes_per_s,
    }
    name = max(limits, key=limits.get)
    return f"{limits[name] / seconds:.0%} {name}"


def workload_engines(workload, peers, threads, folder):
    """Every engine on a workload, and the errors of those that disagree with the first peer."""
    files = {"run": folder / "model.onnx", "invoke": folder / "model.tflite"}
    feeds = {"run": workload.feeds, "invoke": workload.tflite_feeds}
    starts = {"run": engines.ynnviz_run, "invoke": engines.ynnviz_invoke}
    running, results = {}, {}

    def start(name, call, begin):
        running[name] = begin(files[call], feeds[call], threads)
        outputs = running[name].results()
        results[name] = list(map(workload.as_in_tflite, outputs)) if call == "run" else outputs

    for call in dict.fromkeys(peer.rival for peer in peers):
        files[call].write_bytes(workload.onnx().SerializeToString() if call == "run" else workload.tflite())
        start(call, call, starts[call])
    for peer in peers:
        start(peer.title, peer.rival, peer.start)
    if workload.symbols:
        files["run"] = folder / "fixed.onnx"
        files["run"].write_bytes(replace(workload, symbols={}).onnx().SerializeToString())
        start("run, fixed", "run", engines.ynnviz_run)
    return running, {name: difference(outputs, results[peers[0].title]) for name, outputs in results.items()}


def workload_table(arguments, threads, folder):
    peers = [PEERS[name] for name in arguments.peers]
    ratios = {f"vs {peer.title}": (peer.title, peer.rival) for peer in peers}
    if arguments.symbolic and any(peer.rival == "run" for peer in peers):
        ratios["symbolic cost"] = ("run", "run, fixed")
    times = list(dict.fromkeys(name for pair in ratios.values() for name in reversed(pair)))
    table = Table(f"{threads} thread{'s' * (threads > 1)}", ["row", *times, *ratios, "of its limit"], ratios)
    for name in arguments.rows or WORKLOADS:
        workload = WORKLOADS[name](odd=arguments.odd, symbolic=arguments.symbolic)
        running, errors = workload_engines(workload, peers, threads, Path(tempfile.mkdtemp(dir=folder)))
        for engine, error in errors.items():
            if not error <= FLOAT_TOLERANCE:
                yield f"{name}, {threads} threads: {engine} is {error:.2g} from {peers[0].title}"
        row = engines.time_in_turns({key: running[key].call for key in times}, arguments.rounds)
        row |= {column: row[slow] / row[fast] for column, (slow, fast) in ratios.items()}
        label = f"{name} {'×'.join(map(str, next(iter(workload.feeds.values())).shape))}"
        limit = limit_text(workload, threads, row[peers[0].rival])
        table.add({"row": label if arguments.odd else name, **row, "of its limit": limit})
    table.finish()


def model_row(name, path, threads, rounds, folder):
    """A model's cells against its format's own runtime, and whether the two agree."""
    feeds = (
        published.sentences(1, 128) if name in MINILM_FILES else published.typical_feeds(path, yv.load(path))
    )
    feeds = {key: aligned(array) for key, array in feeds.items()}
    if path.suffix == ".onnx":
        peer, ours = PEERS["onnxruntime"], engines.ynnviz_run(path, feeds, threads)
        theirs = peer.start(path, feeds, threads)
        expected = peer.start(path, feeds, threads, exact=True).results()
    else:
        peer, ours = PEERS["xnnpack"], engines.ynnviz_invoke(path, feeds, threads)
        if name == "person_detect.tflite":
            content, path = serialize(published.repaired(path.read_bytes())), folder / name
            path.write_bytes(content)
        theirs = peer.start(path, feeds, threads)
        expected = theirs.results()
    results = ours.results()
    error = difference(results, expected)
    if name == "minilm_quantized":
        a, b = (outputs[0].mean(1).ravel() for outputs in (results, expected))
        agree = a @ b / np.linalg.norm(a) / np.linalg.norm(b) >= 0.99
    elif expected[0].dtype.kind in "iu":
        agree = abs(results[0].astype(int) - expected[0]).max() <= 4
    else:
        agree = error <= (LOOSE_TOLERANCE if path.stem in LOOSE_MODELS else FLOAT_TOLERANCE)
    row = engines.time_in_turns({"ynnviz": ours.call, "its runtime": theirs.call}, rounds)
    ratio = row["its runtime"] / row["ynnviz"]
    return {"model": name, "runtime": peer.title, **row, "ratio": ratio, "difference": f"{error:.1g}"}, agree


def model_tables(arguments, threads, folder):
    def chosen(name):
        return not arguments.rows or any(row in name for row in arguments.rows)

    files = published.model_files(arguments.models)
    groups = {
        "MiniLM at 128 tokens": {n: published.minilm_path(f) for n, f in MINILM_FILES.items() if chosen(n)},
        "Published models": {n: f for f in files if chosen(n := f.relative_to(arguments.models).as_posix())},
    }
    for title, paths in groups.items():
        if not paths:
            continue
        columns = ["model", "runtime", "ynnviz", "its runtime", "ratio", "difference"]
        table = Table(f"{title}, {threads} thread{'s' * (threads > 1)}", columns, ["ratio"])
        for name, path in paths.items():
            row, agree = model_row(name, Path(path), threads, arguments.rounds, folder)
            table.add(row)
            if not agree:
                yield f"{name}, {threads} threads: ynnviz is {row['difference']} from {row['runtime']}"
        table.finish()


def describe_machine(arguments):
    from ynncore.tuning.machine import measure

    packages = ["ynnviz", "numba", *(PEERS[name].package for name in arguments.peers)]
    print(f"CPU: {host()}, {platform.system()} {platform.machine()}, Python {platform.python_version()}.")
    print(", ".join(f"{package} {version(package)}" for package in packages) + ".")
    for threads in arguments.threads:
        machine = measure(threads)
        peak, bandwidth = machine.flops_per_s / 1e9, machine.bytes_per_s / 1e9
        print(f"On {threads} thread{'s' * (threads > 1)}: {peak:.0f} GFLOP/s and {bandwidth:.1f} GB/s.")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rows", nargs="*", help="workloads, or with --models parts of the models' names")
    parser.add_argument("-t", "--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("-p", "--peers", nargs="+", choices=PEERS, default=engines.installed_peers())
    parser.add_argument("--rounds", type=int, default=5, help="turns of 0.1 s that each engine gets")
    parser.add_argument("--odd", type=int, nargs="?", const=1, default=0, metavar="SEED")
    parser.add_argument("--symbolic", action="store_true")
    parser.add_argument("--models", type=Path, nargs="?", const=os.environ.get("YNNVIZ_TEST_MODELS", ""))
    arguments = parser.parse_args()
    if arguments.models == Path():
        parser.error("--models needs a folder, given after it or in YNNVIZ_TEST_MODELS")
    if not arguments.models and (unknown := set(arguments.rows) - set(WORKLOADS)):
        parser.error(f"no such row: {', '.join(unknown)}. The rows are {', '.join(WORKLOADS)}")
    return arguments


def main():
    arguments, disagreements = parse_arguments(), []
    describe_machine(arguments)
    tables = model_tables if arguments.models else workload_table
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for threads in arguments.threads:
            disagreements += tables(arguments, threads, Path(folder))
    print("\n" + ("\n".join(f"DIFFERS: {line}" for line in disagreements) or "All engines agree."))
    return bool(disagreements)


if __name__ == "__main__":
    sys.exit(main())
