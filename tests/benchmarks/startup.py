"""What ynnviz costs beside its kernels: starting, loading, memory, profiling and idling. Also sparse code.

    python -m tests.benchmarks.startup [start memory edit profile idle load sparse]

Each measurement runs in a new process, with a kernel cache that starts empty. The exit status is 1 if a
goal is missed. `load` reads the models in YNNVIZ_TEST_MODELS.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NETWORKS = ("mobilenet", "resnet")


# These run in the new processes. Their imports are part of what they measure.


def write_networks(folder):
    from tests.benchmarks.workloads import WORKLOADS

    for name in NETWORKS:
        (folder / f"{name}.onnx").write_bytes(WORKLOADS[name]().onnx().SerializeToString())


def picture():
    import numpy as np

    return {"image": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}


def first_result(folder):
    import onnx  # noqa: F401

    feeds, marks = picture(), [time.perf_counter()]
    import ynnviz as yv

    marks.append(time.perf_counter())
    graph = yv.load(folder / "mobilenet.onnx")
    marks.append(time.perf_counter())
    runtime = graph.compile()
    marks.append(time.perf_counter())
    runtime.run(feeds)
    marks.append(time.perf_counter())
    return {step: marks[i + 1] - marks[i] for i, step in enumerate(("import", "load", "compile", "run"))}


def peak_megabytes(run):
    import resource

    for _ in range(10):
        run(picture())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def our_memory(folder):
    import ynnviz as yv

    return peak_megabytes(yv.load(folder / "mobilenet.onnx").compile().run)


def their_memory(folder):
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "mobilenet.onnx")
    return peak_megabytes(lambda feeds: session.run(None, feeds))


def edits(folder):
    """Seconds to build, compile and run each new version of a cell, after its first."""
    import numpy as np

    import ynnviz as yv

    seconds, image = [], np.ones((1, 32, 32, 3), np.float32)
    for channels, kernel in ((8, 3), (16, 3), (24, 5), (12, 1), (32, 3), (20, 5)):
        start = time.perf_counter()
        y = yv.input("x", image.shape).conv2d(channels, kernel).relu().mean((1, 2))
        yv.Graph(y=y).compile().run(x=image)
        seconds.append(time.perf_counter() - start)
    return seconds[1:]


def profiles(folder):
    """For each network, the medians of profiled over plain time, and of the kernels' sum over the whole."""
    import ynnviz as yv
    from tests.benchmarks.engines import time_in_turns

    figures = {}
    for name in NETWORKS:
        runtime, costs, sums = yv.load(folder / f"{name}.onnx").compile(threads=1), [], []
        for _ in range(7):
            runtime.setup(picture())
            plain_ns = 1e9 * time_in_turns({name: runtime.invoke}, rounds=1, seconds=0.2)[name]
            profile = runtime.profile(picture())
            costs.append(profile.total.median_ns / plain_ns)
            sums.append(sum(kernel.time.median_ns for kernel in profile.kernels) / profile.total.median_ns)
        figures[name] = statistics.median(costs), statistics.median(sums)
    return figures


def idle_share(folder):
    import ynnviz as yv

    runtime = yv.load(folder / "mobilenet.onnx").compile(threads=2)
    runtime.run(picture())
    time.sleep(0.2)
    before = time.process_time()
    time.sleep(1)
    return time.process_time() - before


def load_times(folder):
    """The first file of each format also pays for importing its reader."""
    import ynnviz as yv
    from tests.published import minilm_path, model_files

    models = os.environ.get("YNNVIZ_TEST_MODELS")
    paths = {path.name: path for path in (model_files(Path(models)) if models else ())}
    seconds = {}
    for name, path in (paths | {"MiniLM": minilm_path("model.onnx")}).items():
        start = time.perf_counter()
        yv.load(path)
        seconds[name] = time.perf_counter() - start
    return seconds


def sparse_times(folder):
    import ynnviz as yv
    from tests.benchmarks.engines import time_in_turns

    graph, calls = yv.zoo.mobilenet_v2().prune(0.9), {}
    for name, sparse in (("dense", False), ("sparse", True)):
        runtime = graph.compile(threads=1, sparse=sparse)
        runtime.setup({"image": picture()["image"].transpose(0, 2, 3, 1).copy()})
        calls[name] = runtime.invoke
    return time_in_turns(calls)


# These run in the first process, and yield (what, figure, goal, whether it is met).


def in_new_process(probe, folder, cache="kernels"):
    command = [sys.executable, "-m", __spec__.name, "--probe", probe.__name__, folder]
    environment = os.environ | {"YNNVIZ_CACHE_DIR": str(folder / cache), "ORT_DISABLE_TELEMETRY": "1"}
    finished = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True)
    return json.loads(finished.stdout.splitlines()[-1])


def start(folder):
    for cache, goal in (("empty", 4.5), ("warm", 0.7)):
        steps = in_new_process(first_result, folder, cache="start")
        total, parts = sum(steps.values()), ", ".join(f"{step} {s:.2f}" for step, s in steps.items())
        yield (
            f"MobileNetV2's first result, {cache} cache",
            f"{total:.2f} s ({parts})",
            f"≤ {goal} s",
            total <= goal,
        )


def memory(folder):
    in_new_process(first_result, folder, cache="start")
    ours, theirs = (in_new_process(probe, folder, cache="start") for probe in (our_memory, their_memory))
    figure = f"{ours / theirs:.2f}× ({ours:.0f} MB against {theirs:.0f})"
    yield "Peak resident memory against ONNX Runtime", figure, "≤ 1.5×", ours <= 1.5 * theirs


def edit(folder):
    seconds = in_new_process(edits, folder)
    figure = f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f}"
    yield "An edited graph of three operators runs again", figure, "≤ 0.3 s", max(seconds) <= 0.3


def profile(folder):
    for name, (cost, share) in in_new_process(profiles, folder).items():
        yield f"Profiling adds to {name}", f"{cost - 1:.1%}", "< 3%", cost < 1.03
        yield (
            f"The kernels' times of {name}, against invoke",
            f"{share:.1%}",
            "95–105%",
            abs(share - 1) <= 0.05,
        )


def idle(folder):
    share = in_new_process(idle_share, folder)
    yield "CPU used by an idle runtime", f"{share:.2%}", "< 0.1%", share < 0.001


def load(folder):
    for name, seconds in in_new_process(load_times, folder).items():
        goal = 3 if name == "MiniLM" else 1
        yield f"Loading {name}", f"{seconds:.2f} s", f"< {goal} s", seconds < goal


def sparse(folder):
    dense, pruned = in_new_process(sparse_times, folder).values()
    figure = f"{dense / pruned:.2f}× ({pruned * 1e3:.2f} ms against {dense * 1e3:.2f})"
    yield "MobileNetV2 with 90% zeros, sparse against dense", figure, "≥ 1.5×", dense >= 1.5 * pruned


def main():
    checks = {check.__name__: check for check in (start, memory, edit, profile, idle, load, sparse)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checks", nargs="*", default=list(checks))
    parser.add_argument("--probe", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.probe:
        return print(json.dumps(globals()[arguments.probe[0]](Path(arguments.probe[1]))))
    if unknown := set(arguments.checks) - set(checks):
        parser.error(f"no such check: {', '.join(unknown)}")
    missed = False
    print("| What | Measured | Goal | |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_networks, Path(folder))
        for name in arguments.checks:
            for *cells, met in checks[name](Path(folder)):
                print("|", " | ".join(cells), "|", "met" if met else "**missed**", "|", flush=True)
                missed |= not met
    return missed


if __name__ == "__main__":
    sys.exit(main())
