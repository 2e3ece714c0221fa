"""How many elements of each stage a schedule computes, counted from the loops without running them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ynncore.evaluate.arrays import evaluate_expression
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read, Symbol, Var
from ynncore.ir.loops import Block, For, If, Let, Produce, Statement, Store, statements_in
from ynncore.ir.stage import Stage
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve, substitute
from ynncore.ir.types import Data
from ynncore.lower.kernel import Kernel
from ynncore.schedule.schedule import Schedule
from ynncore.stages.flops import flops
from ynncore.stages.stored import Stored, accesses_in

_MOST_ROWS = 1 << 17
"""Iterations that are followed one by one. Beyond that, an even sample stands for them."""


@dataclass(frozen=True)
class Elements:
    """How many elements a stage has, and how many are computed, each time that one is."""

    size: int
    computed: int

    @property
    def ratio(self) -> float:
        return self.computed / self.size if self.size else 1.0


def count_elements(schedule: Schedule, sizes: Mapping[str, int]) -> dict[str, Elements]:
    """For every stage, stored or inlined. `sizes` gives each symbol, the thread count too."""
    computed: Counter[str] = Counter()
    for kernel in schedule.kernels:
        computed.update({name: own.computed for name, own in count_kernel(schedule, kernel, sizes).items()})
    arrays = {
        **schedule.pipeline.inlined.definitions,
        **{name: s.array for name, s in schedule.stages.items()},
    }
    return {name: Elements(_count(array.shape, sizes), computed[name]) for name, array in arrays.items()}


def count_kernel(schedule: Schedule, kernel: Kernel, sizes: Mapping[str, int]) -> dict[str, Elements]:
    """What one kernel computes of its stages, and of those that are inlined into them."""
    computed: Counter[str] = Counter()
    known: dict[Any, Data] = {Symbol(name): np.array([size]) for name, size in sizes.items()}
    computed.update({stage.name: _count(stage.array.shape, sizes) for stage in kernel.stages if kernel.call})
    stored = {stage.name for stage in kernel.stages}
    for name, stores in _stores(kernel, storing(kernel, kernel.body), known, np.ones(1)):
        computed[name if name in stored else kernel.name] += round(stores)  # A write stores into its base.
    inlined, arrays = schedule.pipeline.inlined, {stage.name: stage.array for stage in kernel.stages}
    for stage in (inlined.stages[stage.name] for stage in kernel.stages if stage.name in inlined.stages):
        arrays |= {name: inlined.definitions[name] for name in stage.inlined}
        whole = max(_count(stage.array.shape, sizes), 1)
        for name, within in _evaluations(stage):
            terms = (axis.size for axis in within if is_size(build.const(axis.size)))
            computed[name] += (
                computed[stage.name] * _count((*stage.interior.values(), *terms), sizes) // whole
            )
    return {name: Elements(_count(array.shape, sizes), computed[name]) for name, array in arrays.items()}


def _count(extents: tuple[Dim, ...], sizes: Mapping[str, int]) -> int:
    return math.prod(max(resolve(extent, sizes), 0) for extent in extents)


def overall_ratio(schedule: Schedule, counts: Mapping[str, Elements], sizes: Mapping[str, int]) -> float:
    """How often an element is computed, on average, with each stage weighted by its arithmetic."""
    stages = dict(schedule.stages)
    stages |= {s.name: Stored(s, s.axes, s.body, ()) for s in schedule.program.stages}
    weights = {name: resolve(flops(stage), sizes) for name, stage in stages.items() if counts[name].computed}
    total = sum(weights.values())
    return sum(counts[name].ratio * weight for name, weight in weights.items()) / total if total else 1.0


def _evaluations(consumer: Stored) -> Iterator[tuple[str, tuple[Var, ...]]]:
    """Each element of an inlined stage that one of the consumer's needs, with the reductions around it."""
    if not isinstance(consumer.array, Stage) or not consumer.inlined:
        return
    seen: set[tuple[Read, tuple[Var, ...]]] = set()
    pending = list(accesses_in(consumer.array.body))
    while pending:
        access = pending.pop()
        read, producer = access.read, access.read.source
        if (
            isinstance(producer, Stage)
            and producer.name in consumer.inlined
            and (read, access.within) not in seen
        ):
            seen.add((read, access.within))
            yield producer.name, access.within
            body = substitute(producer.body, dict(zip(producer.axes, read.indices, strict=True)))
            pending += accesses_in(body, access.within)


def storing(kernel: Kernel, block: Block) -> Block:
    """Only what leads to the stores of stages. A second try, which depends on data, is left out."""
    kept: list[Statement] = []
    for statement in block:
        if isinstance(statement, For | Produce) or (
            isinstance(statement, If) and not statement.condition.reads
        ):
            if body := storing(kernel, statement.body):
                kept.append(replace(statement, body=body))
        elif isinstance(statement, Let) or (
            isinstance(statement, Store) and statement.element in kernel.elements
        ):
            kept.append(statement)
    return () if all(isinstance(statement, Let) for statement in kept) else tuple(kept)


def _control(statement: Statement) -> Expr:
    match statement:
        case For(variable):
            return build.const(variable.size)
        case If(value) | Let(_, value):
            return value
    return build.const(0)


def _stores(
    kernel: Kernel, block: Block, known: dict[Any, Data], weights: Data
) -> Iterator[tuple[str, float]]:
    """`known` has a row for each iteration of the loops that matter, and `weights` says how many it is."""
    for statement in block:
        value = np.broadcast_to(evaluate_expression(_control(statement), known), weights.shape)
        match statement:
            case Store(element):
                yield kernel.elements[element].source.name, float(weights.sum())
            case Let(variable):
                known = {**known, variable: value}
            case Produce(_, body):
                yield from _stores(kernel, body, known, weights)
            case If(_, body):
                yield from _stores(kernel, body, known, weights * value)
            case For(variable, _, body) if all(variable not in _control(s).free for s in statements_in(body)):
                yield from _stores(kernel, body, known, weights * np.maximum(value, 0))
            case For(variable, _, body):
                trips = np.maximum(value, 0)
                taken = (
                    trips
                    if trips.sum() <= _MOST_ROWS
                    else np.minimum(trips, max(_MOST_ROWS // len(trips), 1))
                )
                rows = np.repeat(np.arange(len(taken)), taken)
                place, share = (
                    np.arange(len(rows)) - (np.cumsum(taken) - taken)[rows],
                    trips[rows] / taken[rows],
                )
                inner = {key: np.broadcast_to(each, weights.shape)[rows] for key, each in known.items()}
                inner[variable] = ((place + 0.5) * share).astype(np.int64)
                if len(rows):
                    yield from _stores(kernel, body, inner, weights[rows] * share)
