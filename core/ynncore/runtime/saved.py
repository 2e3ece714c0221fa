"""Whole executables in the disk cache, so that a later process runs a graph without scheduling it.

A saved one has its steps, its sizes as formulas and its packed weights. It has no definitions of stages, so
it can run and be timed, but only a compiled one can be drawn or explained.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, BinaryIO

from ynncore.codegen.cache import Batch
from ynncore.codegen.interface import ENTRY
from ynncore.collector import collector_paused
from ynncore.graph.graph import Graph
from ynncore.ir import build
from ynncore.ir.expr import Read
from ynncore.ir.plain import from_json, to_json
from ynncore.ir.stage import Array, Constant
from ynncore.ir.types import Data, DType
from ynncore.ir.write import Write
from ynncore.runtime.executable import Executable
from ynncore.runtime.memory.allocation import address_of
from ynncore.runtime.segments import segments_of
from ynncore.runtime.steps import Launch
from ynncore.runtime.template import PlanTemplate
from ynncore.runtime.weights import Filled, weights_cache
from ynncore.schedule.schedule import Schedule
from ynncore.stages.stored import Stored
from ynncore.target import disk_cache
from ynncore.target.cpu import host


class _Unusable(Exception):
    """A part of the entry has been trimmed or damaged."""


def _entry_name(key: str) -> str:
    target = host()
    return disk_cache.name_of(f"executable {key} {target.cores} {target.streams_quickly}", target)


def save(executable: Executable, key: str) -> None:
    """`key` must stand for the graph and how it was scheduled. Code that calls Python is not saved."""
    steps, (segment, *_) = executable.steps, executable.segments
    if any(step.call for step in steps) or any(isinstance(array, Write) for array in segment.made):
        return
    used = (array for step in steps for array in step.sizes)
    arrays = dict.fromkeys((*executable.inputs.values(), *executable.outputs.values(), *used))
    places = {array: place for place, array in enumerate(arrays)}
    nodes = {node: place for place, node in enumerate(executable.graph.nodes)}
    bases = {output.base: old for output, old in executable.aliases.items() if isinstance(output, Write)}
    weights, contents = _weight_records(executable)
    description = {
        "arrays": [(a.name, a.dtype, a.shape if a in segment.made else ()) for a in arrays],
        "outputs": {name: places[array] for name, array in executable.outputs.items()},
        "updates": executable.updates,
        "aliases": {places[array]: places[old] for array, old in (executable.aliases | bases).items()},
        "weights": {places[array]: record for array, record in weights.items()},
        "contents": [(data.nbytes, zlib.crc32(data)) for data in contents],
        "rates": executable.templates[0].ns_per_work.tolist(),
        "steps": [
            (
                (places[step.stages[0].array], len(step.stages), step.copied and places[step.copied]),
                [nodes[node] for node in step.nodes],
                ([places[array] for array in step.sizes], list(step.sizes.values())),
                [places[array] for array in step.overwrites],
                (step.key, step.parameters, step.tiles, step.scratch_bytes, step.messages, step.work),
            )
            for step in steps
        ],
    }
    if disk_cache.write_weights(_entry_name(key), contents):
        disk_cache.write(_entry_name(key), to_json(description).encode())


def _weight_records(executable: Executable) -> tuple[dict[Array, tuple[bool, int]], list[memoryview]]:
    """Whether each weight is one of the graph's values, and its place there or else among the contents."""

    def memory(data: Data) -> tuple[int, int]:
        return address_of(data), data.nbytes

    values = enumerate(value.data for value in executable.graph.values)
    records = {memory(data): (True, i) for i, data in values if data is not None and data.flags.c_contiguous}
    contents: list[memoryview] = []
    for data in executable.weights.values():
        if memory(data) not in records:
            records[memory(data)] = False, len(contents)
            contents.append(data.reshape(-1).view("u1").data)
    return {array: records[memory(data)] for array, data in executable.weights.items()}, contents


@collector_paused()
def restore(graph: Graph, key: str, make_schedule: Callable[[], Schedule]) -> Executable | None:
    """What `save` kept under this key, if all of it is still there."""
    name = _entry_name(key)
    if (text := disk_cache.read(name)) is None:
        return None
    try:
        with disk_cache.open_weights(name) as file:
            return SavedExecutable(graph, _parsed(text), file, make_schedule)
    except (OSError, _Unusable):
        return None


def _parsed(text: bytes) -> Any:
    try:
        return from_json(text)
    except KeyError:  # It has a named size that only scheduling makes.
        raise _Unusable from None


class SavedExecutable(Executable):
    """Its stages only stand in for the real ones. The schedule is made if a run fails, to name the cause."""

    def __init__(
        self, graph: Graph, saved: Mapping[str, Any], file: BinaryIO, make_schedule: Callable[[], Schedule]
    ) -> None:
        self.graph, self._make_schedule = graph, make_schedule
        arrays = [Array(*fields) for fields in saved["arrays"]]
        self.inputs = dict(zip(graph.inputs, arrays, strict=False))
        self.outputs = {name: arrays[place] for name, place in saved["outputs"].items()}
        self.updates, self.exposed, self.bodies = saved["updates"], set(self.outputs.values()), {}
        self.aliases = {arrays[place]: arrays[old] for place, old in saved["aliases"].items()}
        self.steps = [self._step(arrays, *record) for record in saved["steps"]]
        self._load_functions()
        self._load_weights(arrays, saved, file)
        self.segments = segments_of(graph, self.steps, self.outputs.values(), self.weights, self.aliases)
        functions = [self.functions[step.key].address for step in self.steps]
        addresses = {array: address_of(data) for array, data in self.weights.items()}
        self.templates = [PlanTemplate(self.segments[0], functions, addresses, saved["rates"], {})]

    @cached_property
    def schedule(self) -> Schedule:  # type: ignore[override]
        return self._make_schedule()

    def _step(self, arrays: list[Array], *record: Any) -> Launch:
        (result, stages, copied), nodes, (taken, sizes), overwrites, (key, *rest) = record
        body = build.const(0) if copied is None else Read(arrays[copied], ())
        stage = Stored(arrays[result], (), body, tuple(self.graph.nodes[place] for place in nodes))
        sized = {arrays[place]: size for place, size in zip(taken, sizes, strict=True)}
        return Launch((stage,) * stages, sized, key, None, tuple(arrays[each] for each in overwrites), *rest)

    def _load_functions(self) -> None:
        def missing() -> str:
            raise _Unusable

        keys = dict.fromkeys(step.key for step in self.steps)
        with Batch(ENTRY, host()) as batch:
            for key in keys:
                batch.request(key, missing)
            self.functions = {key: batch.function(key) for key in keys}

    def _load_weights(self, arrays: list[Array], saved: Mapping[str, Any], file: BinaryIO) -> None:
        contents = [
            Filled("weights", DType.U8, (n,), partial(_read, file, crc)) for n, crc in saved["contents"]
        ]
        sources: dict[Array, Array] = {}
        for place, (is_in_graph, number) in saved["weights"].items():
            data = self.graph.values[number].data if is_in_graph else None
            sources[arrays[place]] = contents[number] if data is None else Constant.of("weights", data)
        ready = weights_cache.prepare(list(dict.fromkeys((*contents, *sources.values()))))
        self.weights = {array: ready[source] for array, source in sources.items()}


def _read(file: Any, checksum: int, target: Data) -> None:
    if file.readinto(target.data) != target.size or zlib.crc32(target.data) != checksum:
        raise _Unusable
