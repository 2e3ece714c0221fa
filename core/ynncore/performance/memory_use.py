"""All the memory that a runtime holds, by what it is for."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.traverse import resolve
from ynncore.runtime.footprint import weight_bytes
from ynncore.runtime.memory.plan import MemoryPlan
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import Schedule


@dataclass(frozen=True)
class MemoryUse:
    """In bytes. `spare` is workspace that larger sizes, another runtime or a whole page left unused."""

    weights: int
    packed: int
    state: int
    arena: int
    scratch: int
    spare: int
    outputs: int
    spilled: int
    """Weights that lie in a temporary file, and so are no part of the total."""

    @property
    def total(self) -> int:
        return self.weights + self.packed + self.state + self.arena + self.scratch + self.spare + self.outputs


def memory_use(runtime: Runtime, plan: MemoryPlan, sizes: Mapping[str, int], state: int = 0) -> MemoryUse:
    """At these sizes, of which `plan` is the arena. `state` is the bytes of any caches kept between runs."""
    executable, threads = runtime.executable, runtime.threads
    values = executable.evaluate({**runtime.schedule.program.sizes, **sizes}, threads)
    per_thread = (values[step.scratch_bytes] for segment in executable.segments for step in segment.steps)
    scratch = threads * max(per_thread, default=0)
    outputs = sum(values[size] for segment in executable.segments for size in segment.made.values())
    weights, spare = weight_bytes(executable), max(runtime.workspace.size - plan.size - scratch, 0)
    return MemoryUse(
        weights.original, weights.packed, state, plan.size, scratch, spare, outputs, weights.spilled
    )


@dataclass(frozen=True)
class Residence:
    """Where an operator's result lives, and the stage that computes it."""

    place: Literal["registers", "scratch", "arena", "output"]
    stage: str


def residences(schedule: Schedule) -> dict[Node, Residence]:
    """For each authored operator that a stage computes."""
    graph, outputs = schedule.graph, set(schedule.graph.outputs.values())
    last = {node: name for name, stage in schedule.stages.items() for node in stage.nodes}
    found = {}
    for node in (node for node in graph.nodes if node in last):
        stage = last[node]
        readers = {last.get(reader, stage) for value in node.outputs for reader in graph.consumers[value]}
        if not outputs.isdisjoint(node.outputs):
            found[node] = Residence("output", stage)
        elif readers <= {stage}:
            found[node] = Residence("registers", stage)
        else:
            found[node] = Residence("scratch" if schedule.plans[stage].compute_at else "arena", stage)
    return found


def constant_bytes(graph: Graph) -> dict[Node, int]:
    """The bytes of each operator's constants. One that several read counts for the first."""
    sizes: dict[Node, int] = {}
    for value in graph.values:
        if value.producer is None and not value.is_input and (readers := graph.consumers[value]):
            elements = math.prod(resolve(extent, {}) for extent in value.shape)
            sizes[readers[0]] = sizes.get(readers[0], 0) + elements * value.dtype.bits // 8
    return sizes
