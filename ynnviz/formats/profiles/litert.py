"""What LiteRT's `benchmark_model --enable_op_profiling=true` prints, as a table or as CSV.

Each row of "Run Order" ends with: avg ms, %, cdf%, mem KB, times called, name. A built-in operator's name
is "[its output tensors]:index", and that of an operator inside a delegate is "Delegate/its kind:index".
"""

from __future__ import annotations

import re
from dataclasses import replace

from ynncore.errors import FormatError
from ynncore.runtime.profiling.times import Spread
from ynnviz.formats.profiles.recording import ForeignKernel, Recording

_HEADING = "Operator-wise Profiling Info for Regular Benchmark Runs"
_NUMBER = r"\d{1,15}(?:\.\d+)?(?:e[-+]?\d\d?)?"
_SHARE = rf"(?:{_NUMBER}|-?nan)%"
_FIGURES = re.compile(
    rf"(?<![^\s,])({_NUMBER}),?\s+{_SHARE},?\s+{_SHARE},?\s+-?{_NUMBER},?\s+(\d{{1,9}}),?\s+(\S.*)"
)
_QUARTILE = 0.6745
"""Standard deviations from the mean to a quartile, if times are normally distributed."""


def read_litert(text: str) -> Recording:
    _, _, report = text.rpartition(_HEADING) if _HEADING in text else ("", "", "")
    table = report.partition("Run Order")[2].partition("Top by Computation Time")[0]
    kernels = [_kernel(line, row) for line in table.splitlines() if (row := _FIGURES.search(line))]
    if not kernels:
        raise FormatError(
            "it is neither an ONNX Runtime profile nor the output of benchmark_model with "
            f"--enable_op_profiling=true, which lists the operators under '{_HEADING}'."
        )
    if any(kernel.name.startswith("Delegate/") for kernel in kernels):
        # A delegate's own row repeats the time of the rows inside it.
        kernels = [k for k in kernels if k.name.startswith("Delegate/") or "Delegate" not in k.kind]
    summary = report.partition("Timings (microseconds):")[2].partition("\n")[0]
    figures = {name: float(number) for name, number in re.findall(rf"\b(count|avg|std)=({_NUMBER})", summary)}
    mean = figures["avg"] * 1e3 if "avg" in figures else sum(kernel.time.median_ns for kernel in kernels)
    reach = min(_QUARTILE * figures.get("std", 0) * 1e3, mean)
    total = Spread(mean, mean - reach, mean + reach)
    return Recording("LiteRT", "mean", int(figures.get("count", 1)), total, tuple(kernels))


def _kernel(line: str, row: re.Match[str]) -> ForeignKernel:
    kind = line[: row.start()].strip().rstrip(",")
    for _ in range(2):  # "first", and in older versions "start" before it
        kind = re.sub(rf"(?<=[\s,]){_NUMBER}$", "", kind).rstrip(" \t,")
    ns = float(row[1]) * 1e6 * max(int(row[2]), 1)
    kernel = ForeignKernel(
        row[3].strip().replace("\t", ","), kind, Spread(ns, ns, ns)
    )  # CSV swaps , for tab.
    if outputs := re.fullmatch(r"\[(.*)\](?::\d+)?", kernel.name):
        names = (outputs[1], *outputs[1].split(", "))
        return replace(kernel, tensors=names, may_be_fused="Delegate" in kind)
    return kernel
