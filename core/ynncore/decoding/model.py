"""Recognising a decoder: which inputs are ids, positions, masks and caches, and which output scores ids."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NoReturn

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.graph.feeds import symbol_values
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.quantized.wrapper import unwrapped
from ynncore.passes.state import StatefulGraph, with_state
from ynncore.text import quoted


class Role(Enum):
    IDS = auto()
    POSITIONS = auto()
    MASK = auto()
    SEGMENTS = auto()
    LAST_POSITION = auto()
    LENGTH = auto()


_ROLES_BY_WORD = {
    "position": Role.POSITIONS,
    "mask": Role.MASK,
    "token_type": Role.SEGMENTS,
    "seqlens": Role.LAST_POSITION,
    "total_seq": Role.LENGTH,
}


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """`stateful` is `graph` with its caches in place, and with no other output than `logits`.

    `roles` has the inputs that a step is fed. `context` is the most tokens that it takes, if that is known.
    """

    graph: Graph
    stateful: StatefulGraph
    roles: dict[str, Role]
    ids: str
    logits: str
    vocabulary: int
    context: int | None

    @property
    def takes_one_token(self) -> bool:
        return self.graph.inputs[self.ids].shape[-1] == 1

    @property
    def caches(self) -> list[str]:
        return [pair.input for pair in self.stateful.pairs]

    def cache_bytes(self, tokens: int) -> int:
        """What the keys and values of so many tokens take."""
        sizes, inputs = self.sizes(1, tokens, tokens), self.stateful.graph.inputs
        caches = (inputs[name] for name in self.caches)
        return sum(x.dtype.bytes * math.prod(resolve(size, sizes) for size in x.shape) for x in caches)

    def feeds(self, ids: Sequence[int], past: int) -> dict[str, Data]:
        """What goes with new ids that follow `past` others, apart from the caches."""
        feeds, total = {}, past + len(ids)
        for name, role in self.roles.items():
            value = self.graph.inputs[name]
            dtype = value.dtype.numpy
            match role:
                case Role.IDS:
                    row = np.array(ids, dtype)
                case Role.POSITIONS:
                    row = np.arange(past, total, dtype=dtype)
                case Role.MASK:
                    row = np.ones(total, dtype)
                case Role.SEGMENTS:
                    row = np.zeros(len(ids), dtype)
                case Role.LAST_POSITION:
                    row = np.array([total - 1], dtype)
                case Role.LENGTH:
                    row = np.array([total], dtype)
            feeds[name] = row.reshape((1, -1)[2 - value.rank :])
        return feeds

    def sizes(self, new: int, past: int, capacity: int) -> dict[str, int]:
        """The value of every symbol in a step of `new` tokens."""
        inputs, feeds = self.stateful.graph.inputs, self.feeds([0] * new, past)
        batch_of_one = symbol_values((value.shape, (1,) * value.rank) for value in inputs.values())
        fed = symbol_values((inputs[name].shape, array.shape) for name, array in feeds.items())
        lengths = {symbol.name: past for symbol in self.stateful.length_inputs}
        return batch_of_one | fed | lengths | {self.stateful.capacity.name: capacity}


def language_model(graph: Graph, context: int | None = None) -> LanguageModel:
    """`context` is a limit that is known from elsewhere. A table of positions may lower it."""
    graph.require_known_operators()
    stateful = with_state(graph)
    pairs = tuple(pair for pair in stateful.pairs if pair.growth)
    if not pairs:
        _refuse("no output is an input with new entries appended, so it has no key-value cache")
    caches = {pair.input for pair in pairs}
    fed = {name: x for name, x in graph.inputs.items() if name not in caches and x.default is None}
    roles = {name: _role(name, value) for name, value in fed.items()}
    candidates = [name for name, role in roles.items() if role is Role.IDS]
    if len(candidates) != 1:
        _refuse(f"one input must be the token ids, and those that could be are: {quoted(candidates)}")
    ids = graph.inputs[candidates[0]]
    if any(isinstance(size, int) and size != 1 for size in ids.shape):
        _refuse(f"its ids '{ids.name}' are {ids}, so it cannot take one token of one text")
    logits = _logits(graph, ids, {pair.output for pair in pairs})
    outputs = {name: stateful.graph.outputs[name] for name in (logits, *(pair.output for pair in pairs))}
    trimmed = StatefulGraph(
        stateful.graph.with_outputs(outputs), pairs, stateful.capacity, stateful.length_inputs
    )
    limits = [limit for limit in (context, *_position_tables(graph, roles)) if limit is not None]
    vocabulary = graph.outputs[logits].shape[-1]
    assert isinstance(vocabulary, int)
    return LanguageModel(graph, trimmed, roles, candidates[0], logits, vocabulary, min(limits, default=None))


def _refuse(reason: str) -> NoReturn:
    raise ArgumentError(
        f"this graph is not a decoder: {reason}. A decoder takes token ids and the past keys and values, and "
        "gives logits and the present ones. Use yv.zoo.llama, or export the model with its cache."
    )


def _role(name: str, value: Value) -> Role:
    role = next((role for word, role in _ROLES_BY_WORD.items() if word in name.lower()), Role.IDS)
    ranks = (0, 1, 2) if role in (Role.LAST_POSITION, Role.LENGTH) else (1, 2)
    if value.rank not in ranks or not (value.dtype.is_integer or role is Role.MASK):
        _refuse(f"its input '{name}', which is {value}, is none of ids, positions, a mask and a cache")
    return role


def _logits(graph: Graph, ids: Value, presents: set[str]) -> str:
    def scores_ids(value: Value) -> bool:
        has_rows = all(size == 1 or size in ids.shape for size in value.shape[:-1])
        return value.dtype.is_float and value.rank > 0 and has_rows and isinstance(value.shape[-1], int)

    found = [name for name, value in graph.outputs.items() if name not in presents and scores_ids(value)]
    named = [name for name in found if "logits" in name.lower()] or found
    if len(named) != 1:
        _refuse(f"one output must be the logits, and those that could be are: {quoted(named)}")
    return named[0]


def computed_from(graph: Graph, sources: Sequence[Value]) -> set[Value]:
    """The sources, and all that is computed from their elements."""
    reached = set(sources)
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            reached.update(node.outputs)
    return reached


def _position_tables(graph: Graph, roles: dict[str, Role]) -> list[int]:
    """The rows of each table of weights that is looked up by something other than the ids."""
    varying = computed_from(graph, list(graph.inputs.values()))
    not_positions = [graph.inputs[name] for name, role in roles.items() if role in (Role.IDS, Role.SEGMENTS)]
    from_ids, (ids,) = computed_from(graph, not_positions), (n for n in roles if roles[n] is Role.IDS)
    rows = []
    for node in graph.nodes:
        if unwrapped(node.operator) == Gather():
            table, indices = node.inputs
            is_by_position = indices not in from_ids and indices.shape[-1:] == graph.inputs[ids].shape[-1:]
            if is_by_position and table not in varying and table.rank == 2:
                rows.append(table.shape[0])
    return [count for count in rows if isinstance(count, int)]
