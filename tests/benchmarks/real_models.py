"""PyTorch's exports of real models, against ONNX Runtime and OpenVINO on the same files, in turns.

    python -m tests.benchmarks.real_models FOLDER                   # float32, on one thread and two
    python -m tests.benchmarks.real_models FOLDER swin_t -t 1       # some models
    python -m tests.benchmarks.real_models FOLDER --forms symbolic fp16 int8
    python -m tests.benchmarks.real_models FOLDER --kernels 12      # each model's slowest kinds of kernel
    python -m tests.benchmarks.real_models FOLDER --plot costs.png  # estimated against measured times

A model is exported to FOLDER if it is not there, which needs torch, torchvision and transformers. Its
fp16 and int8 files are kept there too, so delete those after a change to the quantizer. Every
engine is told the inputs' sizes, except in the symbolic form. A ratio above 1 means that ynnviz is faster.
The exit status is 1 if a float32 result differs from PyTorch's.
"""

import argparse
import gc
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

import ynnviz as yv
from tests.benchmarks import engines, torch_models
from tests.benchmarks.speed import Table, describe_machine, difference
from tests.benchmarks.workloads import aligned
from ynncore.performance.limits import share_of_limit
from ynncore.text import plural

HEADLINE = [
    "resnet50", "mobilenet_v3_small", "efficientnet_b0", "shufflenet_v2_x1_0", "convnext_tiny",
    "lraspp_mobilenet_v3_large", "dinov2", "distilbert", "whisper_encoder", "wav2vec2", "swin_t", "lstm",
]  # fmt: skip
FURTHER = ["regnet_y_800mf", "googlenet", "resnext50_32x4d", "mnasnet1_0", "vit_b_32", "mpnet"]
TOLERANCE = 5e-4  # of the largest output
RATIOS = {
    "float32": ["vs the faster"],
    "symbolic": ["symbolic cost"],
    "fp16": ["fp16 cost"],
    "int8": ["int8 vs ORT float32", "int8 vs ORT int8"],
}


class Model:
    """One exported file, with its inputs and PyTorch's results."""

    def __init__(self, folder, name):
        if not (folder / f"{name}.npz").exists():
            torch_models.MODELS[name]().export(folder)
        self.path, feeds, self.expected = torch_models.exported(folder, name)
        self.name, self.feeds = name, {key: aligned(array) for key, array in feeds.items()}
        self.int8_path = self.path.with_suffix(".int8.onnx")
        self.graph = yv.load(self.path, shapes={key: array.shape for key, array in feeds.items()})

    def symbolic(self):
        """With the sizes that it was exported with free, or None if it has none."""
        graph = yv.load(self.path)
        is_free = any(not isinstance(size, int) for x in graph.inputs.values() for size in x.shape)
        return graph if is_free else None

    def in_fp16(self):
        """Converted by ONNX Runtime's tool, as published fp16 files are."""
        if not (path := self.path.with_suffix(".fp16.onnx")).exists():
            import onnx
            from onnxruntime.transformers.float16 import convert_float_to_float16
            from onnxruntime.transformers.onnx_model import OnnxModel

            converted = OnnxModel(convert_float_to_float16(onnx.load(self.path), keep_io_types=True))
            converted.topological_sort()
            onnx.save(converted.model, path)
        return yv.load(path, shapes={key: array.shape for key, array in self.feeds.items()})

    def in_int8(self):
        """Quantized by ynnviz and read back from the file that the peer gets, or None if it has no layers."""
        if not self.int8_path.exists():
            try:
                self.graph.quantize([self.feeds]).save(self.int8_path)
            except yv.UnsupportedError:
                return None
        return yv.load(self.int8_path)

    def running(self, graph, threads):
        run = graph.compile(threads=threads).run
        return lambda: run(self.feeds)


def timed_row(model, runtime, arguments):
    """The seconds of each engine and form, and the ratios between them."""
    threads, peers = runtime.threads, [engines.PEERS[name] for name in arguments.peers]
    calls = {"ynnviz": lambda: runtime.run(model.feeds)}
    calls |= {peer.title: peer.start(model.path, model.feeds, threads).call for peer in peers}
    if "symbolic" in arguments.forms and (graph := model.symbolic()):
        calls["symbolic"] = model.running(graph, threads)
    if "fp16" in arguments.forms:
        calls["fp16"] = model.running(model.in_fp16(), threads)
    if "int8" in arguments.forms and (small := model.in_int8()):
        calls["int8"] = model.running(small, threads)
        calls["ORT int8"] = engines.onnxruntime(model.int8_path, model.feeds, threads, exact=True).call
    row = engines.time_in_turns(calls, arguments.rounds)
    row["vs the faster"] = min(row[peer.title] for peer in peers) / row["ynnviz"]
    row |= {f"{form} cost": row[form] / row["ynnviz"] for form in ("symbolic", "fp16") if form in row}
    if "int8" in row:
        row["int8 vs ORT float32"] = row["ONNX Runtime"] / row["int8"]
        row["int8 vs ORT int8"] = row["ORT int8"] / row["int8"]
    return row


def share_of_limits(profile):
    """The time that the kernels would take at their limits, as a share of the time that they took."""
    shares = [share_of_limit(profile.measurement, kernel) for kernel in profile.kernels]
    return sum(each.share * each.time_ns for each in shares) / sum(each.time_ns for each in shares)


def kernel_lines(name, profile, count):
    """Kernels that share their machine code count as one."""
    steps, alike = profile.measurement.runtime.executable.steps, defaultdict(list)
    keys = {step.name: step.key for step in steps}
    for kernel in profile.kernels:
        alike[keys.get(kernel.name)].append(kernel)
    times = {key: sum(kernel.time.median_ns for kernel in kernels) for key, kernels in alike.items()}
    yield f"\n{name}"
    for key in sorted(times, key=times.get, reverse=True)[:count]:
        first = alike[key][0]
        limit = share_of_limit(profile.measurement, first)
        yield (
            f"  {times[key] / sum(times.values()):5.1%} of the time, at {limit.share:4.0%} of its "
            f"{limit.limit:10} limit: {len(alike[key])} × {first.label:.90}"
        )


def plot_costs(points, path):
    """`points` has each model's kernels as (estimated, measured) nanoseconds."""
    from matplotlib.figure import Figure

    figure = Figure((7, 6), layout="constrained")
    axes = figure.subplots()
    for name, pairs in points.items():
        axes.scatter(*(np.array(pairs).T / 1e3), s=10, label=name)
    estimated, measured = np.concatenate(list(points.values())).T
    axes.axline((1, 1), (10, 10), color="grey", linewidth=1)
    axes.set(xscale="log", yscale="log", xlabel="estimated µs", ylabel="measured µs")
    axes.legend(fontsize=8)
    figure.savefig(path, dpi=110)
    factors = np.exp(abs(np.log(measured / estimated)))
    order = np.argsort(factors)
    covered = np.cumsum(measured[order]) / measured.sum()
    half, most = (factors[order][np.searchsorted(covered, share)] for share in (0.5, 0.9))
    print(f"\nHalf of the time is in kernels estimated within {half:.2f}×, and 90% within {most:.2f}×.")


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    peers = [name for name in engines.installed_peers() if engines.PEERS[name].rival == "run"]
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=HEADLINE)
    parser.add_argument("--further", action="store_true", help="six models that nothing was tuned on")
    parser.add_argument("-t", "--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("-p", "--peers", nargs="+", choices=peers, default=peers)
    parser.add_argument("--forms", nargs="+", choices=list(RATIOS)[1:], default=[])
    parser.add_argument("--rounds", type=int, default=5, help="turns of 0.1 s that each engine gets")
    parser.add_argument("--kernels", type=int, default=0, metavar="COUNT")
    parser.add_argument("--plot", type=Path, help="for the first thread count")
    return parser.parse_args()


def main():
    arguments, notes, points, is_wrong = parse_arguments(), [], {}, False
    describe_machine(arguments)
    ratios = [ratio for form in ("float32", *arguments.forms) for ratio in RATIOS[form]]
    titles = [engines.PEERS[name].title for name in arguments.peers]
    for threads in arguments.threads:
        table = Table(
            plural(threads, "thread"), ["model", "ynnviz", *titles, *ratios, "of its limit"], ratios
        )
        for name in FURTHER if arguments.further else arguments.models:
            model = Model(arguments.folder, name)
            runtime = model.graph.compile(threads=threads)
            error = difference(list(runtime.run(model.feeds).values()), model.expected)
            if not error <= TOLERANCE:
                is_wrong = True
                notes.append(f"DIFFERS: {name} is {error:.2g} from PyTorch")
            row, profile = timed_row(model, runtime, arguments), runtime.profile(model.feeds)
            table.add({"model": name, **row, "of its limit": f"{share_of_limits(profile):.0%}"})
            if arguments.kernels:
                notes += kernel_lines(f"{name}, {plural(threads, 'thread')}", profile, arguments.kernels)
            estimates = runtime.schedule.engine.estimates
            pairs = [(estimates.get(kernel.name, 0), kernel.time.median_ns) for kernel in profile.kernels]
            points.setdefault(name, [pair for pair in pairs if min(pair) > 0])
            del model, runtime, profile
            gc.collect()
        table.finish()
    print(*notes, sep="\n")
    if arguments.plot:
        plot_costs(points, arguments.plot)
    return is_wrong


if __name__ == "__main__":
    sys.exit(main())
