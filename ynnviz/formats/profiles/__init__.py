"""Profiles that other runtimes wrote, laid over the authored graph.

`onnxruntime` and `litert` each read a file into a `recording`, and `matching` finds its kernels' nodes.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from ynncore.errors import FormatError
from ynncore.graph.graph import Graph
from ynncore.graph.sizes import stand_in_sizes
from ynncore.ir.traverse import resolve
from ynncore.runtime.profiling.times import KernelTime, Profile, StageTime
from ynncore.stages.node_work import node_bytes, node_flops
from ynncore.text import quoted
from ynnviz.formats.profiles.litert import read_litert
from ynnviz.formats.profiles.matching import match_kernels, sizes_seen
from ynnviz.formats.profiles.onnxruntime import read_onnxruntime


@dataclass(frozen=True)
class DeviceProfile:
    """Each foreign kernel is one stage of `profile`, with no nodes if it could not be matched."""

    runtime: str
    statistic: str
    profile: Profile


def load_profile(graph: Graph, path: str | PathLike[str], sizes: Mapping[str, int]) -> DeviceProfile:
    """Symbols that neither `sizes` nor the file give take their usual values."""
    if not isinstance(path, str | PathLike):
        raise FormatError(f"load_profile needs a file name, not {type(path).__name__}.")
    try:
        text = Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except (OSError, ValueError) as error:
        raise FormatError(f"cannot read '{path}': {getattr(error, 'strerror', error)}.") from None
    try:
        recording = (read_onnxruntime if text.lstrip().startswith(("[", "{")) else read_litert)(text)
    except FormatError as error:
        raise FormatError(f"cannot read '{path}': {error}") from None
    matches = match_kernels(graph, recording.kernels)
    if not any(matches):
        names = quoted((kernel.name for kernel in recording.kernels), most=3)
        message = f"none of the kernels {names} in '{path}' matches this graph. Is it of another model?"
        warnings.warn(message, stacklevel=3)
    sizes = {**stand_in_sizes(graph), **sizes_seen(graph, recording.kernels, matches), **sizes}
    kernels = []
    for kernel, nodes in zip(recording.kernels, matches, strict=True):
        flops = sum(resolve(node_flops(node), sizes) for node in nodes)
        moved = max((resolve(node_bytes(node), sizes) for node in nodes), default=0)
        stage = StageTime(kernel.name, nodes, kernel.time, flops)
        kernels.append(KernelTime(kernel.name, kernel.time, (stage,), moved))
    threads = 1 + max((piece.thread for piece in recording.timeline), default=0)
    runs, total = recording.runs, recording.total
    profile = Profile(
        graph, sizes, threads, runs, total, tuple(kernels), recording.timeline, recording.samples_ns
    )
    return DeviceProfile(recording.runtime, recording.statistic, profile)
