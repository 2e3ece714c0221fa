"""Peak resident memory of a new process, from loading a model to its first result. Linux only.

    python -m tests.benchmarks.peak_memory MODEL.onnx...

Inputs come from MODEL.npz if there is one. The aim is 1.2 times the weights plus 200 MB.
"""

import re
import subprocess
import sys
from pathlib import Path


def megabytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6


def feeds_for(graph, path):
    import numpy as np

    if path.with_suffix(".npz").exists():
        arrays = np.load(path.with_suffix(".npz"))
        return {name: arrays[name] for name in graph.inputs}
    lengths = {"new": 8, "past": 8, "total": 16}  # An exported decoder's.
    return {
        name: np.ones([n if isinstance(n, int) else lengths.get(str(n), 1) for n in port.shape], port.dtype)
        for name, port in graph.inputs.items()
    }


def measure(path):
    import ynnviz as yv

    graph = yv.load(path)
    loading = megabytes("VmHWM")
    runtime = graph.compile()
    runtime.run(**feeds_for(graph, path))
    weights = sum(file.stat().st_size for file in path.parent.glob(f"{path.name}*")) / 1e6
    print(
        f"{path.stem:<16} weights {weights:4.0f}  aim {1.2 * weights + 200:4.0f}  "
        f"peak {megabytes('VmHWM'):4.0f}  (loading {loading:4.0f}, "
        f"packed {yv.weights_cache.size / 1e6:4.0f}, at the end {megabytes('VmRSS'):4.0f}) MB"
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        measure(Path(sys.argv[1]))
    else:
        for model in sys.argv[1:]:
            subprocess.run([sys.executable, __file__, model], check=True)
