"""Tensors written by another runtime, as the second side of a comparison."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from ynncore.arrays import entries_of, read_arrays, to_numpy
from ynncore.errors import ArgumentError, DTypeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import TensorType, Value
from ynncore.ir.types import Data, DType
from ynncore.text import quoted
from ynnviz.debug.compare.layers import Outline
from ynnviz.debug.compare.pairs import Evidence, Pair, closest_layout, without_detours
from ynnviz.debug.compare.sides import RecordedSide, Sample
from ynnviz.debug.run.storage import Encoding

_ALIKE = 0.2


def read_dump(given: Any) -> dict[str, Data]:
    """Arrays by name, from a mapping or from the path of an .npz file."""
    arrays = read_arrays(given) if isinstance(given, str | PathLike) else given
    if not isinstance(arrays, Mapping):
        kind = type(arrays).__name__
        raise ArgumentError(f"dumped tensors must be a dict of arrays by name, or an .npz file, not {kind}.")
    dump = {}
    for name, array in entries_of(arrays).items():
        try:
            data = to_numpy(array)
            dump[str(name)] = data.astype(DType.of(data.dtype).numpy)
        except (ValueError, TypeError):
            raise DTypeError(f"the dumped tensor {name!r} is not an array of numbers.") from None
    return dump


class Dumps(RecordedSide):
    """A dict or an .npz file for each sample."""

    def __init__(self, given: Any, samples: Sequence[Sample]) -> None:
        super().__init__(samples)
        self._dumps = given if isinstance(given, list | tuple) else [given]
        if len(self._dumps) != len(samples):
            raise ArgumentError(
                f"there are {len(samples)} samples and {len(self._dumps)} dumps. Give one dump a sample."
            )
        self.holds_levels = any(map(_on_levels, self[0].values()))

    def record(self, number: int) -> Mapping[str, Data]:
        dump = read_dump(self._dumps[number])
        if number and (odd := sorted(dump.keys() ^ self[0].keys())):
            raise ArgumentError(f"the dumps of samples 0 and {number} differ: only one holds {odd[0]!r}.")
        return dump


def _on_levels(data: Data) -> bool:
    """Whether floats have few distinct values, evenly spaced, as they do once dequantized."""
    levels = np.unique(data.ravel()[:4096]).astype(np.float64)
    if not 16 <= len(levels) <= min(256, data.size // 4) or np.array_equal(levels, np.rint(levels)):
        return False
    with np.errstate(all="ignore"):
        steps = (levels - levels[0]) / np.diff(levels).min()
    return bool(steps[-1] < 256 and np.allclose(steps, np.rint(steps), atol=0.05))


def against_dumps(graph: Graph, given: Any, samples: Sequence[Sample]) -> tuple[RecordedSide, list[Pair]]:
    """Dumped tensors pair with the graph's by name, else by values, else as the outputs that are left."""
    recording = Dumps(given, samples)
    dump, outline = recording[0], Outline(graph, samples[0])
    candidates = dict.fromkeys((*outline.layer_of, *graph.outputs.values()))
    named = {name: graph.lookup.tensors[name] for name in dump if name in graph.lookup.tensors}
    distances: dict[Pair, float] = {}
    for name, value in named.items():
        if value in candidates:
            if (found := _match(outline, value, name, dump[name], "name")) is None:
                raise ArgumentError(
                    f"the dumped '{name}' is {dump[name].dtype}{list(dump[name].shape)}, which cannot "
                    "stand for "
                    f"the graph's {value.type}. Give it in that shape, and as floats unless the graph's "
                    "is quantized."
                )
            distances[found[0]] = found[1]
    unknown = {name: data for name, data in dump.items() if name not in named}
    used = _pair_by_values(outline, candidates, unknown, distances)
    rest = {name: data for name, data in unknown.items() if name not in used}
    _pair_last_outputs(outline, rest, distances)
    if not distances:
        raise ArgumentError(
            "the graph and the dump have nothing in common: no dumped tensor matches one of the graph's by "
            f"name or values. The dump holds: {quoted(dump, most=5)}."
        )
    return recording, without_detours(graph, distances)


def _pair_by_values(
    outline: Outline, candidates: Collection[Value], unknown: Mapping[str, Data], distances: dict[Pair, float]
) -> set[str]:
    """The closest matches go first. Gives the names that were paired, or that only repeat a paired tensor."""
    matches = [
        found
        for name, data in unknown.items()
        for value in candidates
        if data.size > 1 and (found := _match(outline, value, name, data, "values")) and found[1] < _ALIKE
    ]
    outputs, taken = set(outline.graph.outputs.values()), {pair.first for pair in distances}
    closest: dict[str, float] = {}
    used: set[str] = set()
    for pair, apart in sorted(matches, key=lambda match: (match[1], match[0].first not in outputs)):
        name = pair.second.name or ""
        # A second name for a paired tensor must not settle for a neighbour that is only similar.
        if apart <= 1.01 * closest.setdefault(name, apart) and pair.first not in taken and name not in used:
            distances[pair] = apart
            taken.add(pair.first)
            used.add(name)
    return set(closest)


def _pair_last_outputs(outline: Outline, rest: dict[str, Data], distances: dict[Pair, float]) -> None:
    """An output that nothing resembles is compared with the closest leftover of its shape."""
    paired = {pair.first for pair in distances}
    for value in dict.fromkeys(outline.graph.outputs.values()):
        matches = (_match(outline, value, name, data, "position") for name, data in rest.items())
        if value not in paired and (found := min(filter(None, matches), key=lambda m: m[1], default=None)):
            distances[found[0]] = found[1]
            del rest[found[0].second.name or ""]


def _match(outline: Outline, value: Value, name: str, data: Data, by: Evidence) -> tuple[Pair, float] | None:
    """Dumped floats are real numbers, and dumped integers have the parameters of the graph's tensor."""
    dtype, ours = DType.of(data.dtype), Encoding.of(outline.graph, value)
    if data.size != outline.size(value) or (ours.dtype.is_float and not dtype.is_float):
        return None
    storage = Encoding(dtype, None if dtype.is_float else ours.quantization)
    if (found := closest_layout(outline.real(value), storage.numbers(data))) is None:
        return None
    return Pair(value, Value(TensorType(dtype, data.shape), name), storage, found[1], by), found[0]
