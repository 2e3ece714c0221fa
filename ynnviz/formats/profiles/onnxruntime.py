"""The JSON that ONNX Runtime writes under `SessionOptions.enable_profiling`.

It is a list of Chrome trace events in microseconds. A "Session" event named "model_run" spans each run,
and a "Node" event named "NAME_kernel_time" spans each kernel.
"""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from typing import Any

import numpy as np

from ynncore.errors import FormatError
from ynncore.runtime.profiling.times import Spread, TimeSlice
from ynnviz.formats.profiles.recording import ForeignKernel, Recording

_SUFFIX = "_kernel_time"
_WITH_SUBGRAPHS = {
    "If",
    "Loop",
    "Scan",
    "SequenceMap",
    "BeamSearch",
    "WhisperBeamSearch",
    "GreedySearch",
    "Sampling",
}
_LAYOUT = re.compile(r"(_bn|_mul)?_nchwc$|_nhwc$")
"""The layout optimizers name a kernel after the tensor that it gives."""
_DECORATION = re.compile(r"_token_\d+$|/\w+Fusion/?$|_quant$|^fused |^InsertedPrecisionFreeCast_")


def read_onnxruntime(text: str) -> Recording:
    try:
        return _recording(json.loads(text))
    except FormatError:
        raise
    except (
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
        IndexError,
        OverflowError,
        RecursionError,
    ) as error:
        raise FormatError(f"it is not the JSON that ONNX Runtime's profiler writes ({error!r}).") from None


def _recording(events: list[dict[str, Any]]) -> Recording:
    spans = sorted(
        (e["ts"], e["dur"]) for e in events if (e.get("cat"), e["name"]) == ("Session", "model_run")
    )
    spans = spans[len(spans) > 1 :]  # The first run warms up.
    starts = [start for start, _ in spans]
    runs: list[list[dict[str, Any]]] = [[] for _ in spans]
    for event in sorted(_outermost_kernels(events), key=lambda event: event["ts"]):
        run = bisect_right(starts, event["ts"]) - 1
        if run >= 0 and event["ts"] <= sum(spans[run]):
            runs[run].append(event)
    if not any(runs):
        raise FormatError(
            "it holds no run. Set enable_profiling, run the session, then call end_profiling()."
        )
    alike = _at_the_usual_shapes(runs)
    runs, spans, starts = [runs[i] for i in alike], [spans[i] for i in alike], [starts[i] for i in alike]
    first: dict[str, dict[str, Any]] = {}
    times: dict[str, list[float]] = {}
    for run, members in enumerate(runs):
        for event in members:
            if first.setdefault(event["name"], event) is event:
                times[event["name"]] = [0.0] * len(runs)
            times[event["name"]][run] += _nanoseconds(event["dur"])
    samples = np.array([_nanoseconds(length) for _, length in spans], float)
    total = Spread.of(samples)
    typical = int(np.argmin(abs(samples - total.median_ns)))
    places = {name: place for place, name in enumerate(first)}
    threads = {thread: place for place, thread in enumerate(dict.fromkeys(e["tid"] for e in runs[typical]))}
    timeline = []
    for event in runs[typical]:
        start = _nanoseconds(event["ts"] - starts[typical])
        end = start + _nanoseconds(event["dur"])
        timeline.append(TimeSlice(places[event["name"]], threads[event["tid"]], 1, start, end))
    kernels = tuple(_kernel(event, Spread.of(np.array(times[name]))) for name, event in first.items())
    return Recording(
        "ONNX Runtime", "median", len(runs), total, kernels, tuple(timeline), tuple(samples.tolist())
    )


def _outermost_kernels(events: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The kernels but for those inside a branch or a loop, whose own time includes theirs.

    An event is written when it ends, so those inside come just before the one that holds them.
    """
    kernels: list[dict[str, Any]] = []
    for event in events:
        if event.get("cat") != "Node" or not event["name"].endswith(_SUFFIX):
            continue
        if event["args"]["op_name"] in _WITH_SUBGRAPHS:
            others = []
            while kernels and sum(_span(kernels[-1])) > event["ts"]:
                earlier = kernels.pop()
                if earlier["tid"] != event["tid"] or earlier["ts"] < event["ts"]:
                    others.append(earlier)
            kernels += reversed(others)
        kernels.append(event)
    return kernels


def _span(event: dict[str, Any]) -> tuple[float, float]:
    return event["ts"], event["dur"]


def _at_the_usual_shapes(runs: list[list[dict[str, Any]]]) -> list[int]:
    """The runs whose first kernel has the commonest shapes, or the latest of equally common ones."""
    groups: dict[object, list[int]] = {}
    for number, members in enumerate(runs):
        if members:
            groups.setdefault(_shapes(members[0], "input_type_shape"), []).append(number)
    return max(groups.values(), key=lambda numbers: (len(numbers), numbers[-1]))


def _shapes(event: dict[str, Any], key: str) -> tuple[tuple[int, ...], ...]:
    """Each entry is {type: shape}."""
    return tuple(tuple(map(int, shape)) for entry in event["args"].get(key, ()) for shape in entry.values())


def _nanoseconds(microseconds: float) -> int:
    if microseconds < 0:
        raise ValueError("a negative time")
    return round(microseconds * 1e3)


def _kernel(event: dict[str, Any], time: Spread) -> ForeignKernel:
    name, kind = event["name"].removesuffix(_SUFFIX), str(event["args"]["op_name"])
    names, after_tensor = [name], False
    while len(names) < 8:
        plainer, layouts = _LAYOUT.subn("", _DECORATION.sub("", names[-1], count=1))
        if plainer == names[-1]:
            break
        names.append(plainer)
        after_tensor |= bool(layouts)
    index = str(event["args"].get("node_index"))
    return ForeignKernel(
        name,
        kind,
        time,
        nodes=(name,) if after_tensor else tuple(names),
        tensors=tuple(names) if after_tensor else (),
        may_be_fused=len(names) > 1
        or kind.startswith(("Fused", "Bias", "Skip", "QLinear"))
        or "Gelu" in kind,
        shape=next(iter(_shapes(event, "output_type_shape")), None),
        input_shapes=_shapes(event, "input_type_shape"),
        position=int(index) if name == f"{kind}_{index}" and index.isdecimal() else None,
    )
