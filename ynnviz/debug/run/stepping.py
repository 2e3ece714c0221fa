"""A run that pauses between operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

import numpy as np

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.feeds import as_input
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynnviz.debug.run.run import Run, run_node
from ynnviz.debug.run.snapshot import Snapshot

S = TypeVar("S", bound=Snapshot)


class Stepper(Generic[S]):
    """It pauses just after an operator has run.

    The live tensors are that operator's operands and results, the outputs so far, and whatever a later
    operator reads.
    """

    snapshot_type: type[S]

    def __init__(self, run: Run) -> None:
        self._run, self.graph = run, run.graph
        self._live, self._sizes = dict(run.given), dict(run.sizes)
        # What depends on an unknown operator comes last, so that all else can be stepped through.
        self._nodes = (*run.nodes, *(node for node in run.graph.nodes if node in run.graph.blocked))
        self._places = {node: place for place, node in enumerate(self._nodes)}
        self._count = 0

    @property
    def _last(self) -> Node | None:
        return self._nodes[self._count - 1] if self._count else None

    @property
    def at(self) -> str | None:
        """The name of the operator that ran last."""
        return None if self._last is None else self.graph.node_names[self._last]

    @property
    def done(self) -> bool:
        return self._count == len(self._nodes)

    @property
    def live(self) -> dict[str, S]:
        """The live tensors, without the constants."""
        names = [self.graph.value_names[value] for value in self._live if value.data is None]
        return {name: self[name] for name in names}

    def step(self) -> Self:
        """Run the next operator."""
        if self.done:
            raise ArgumentError("every operator has run. Call finish() for the outputs.")
        node = self._nodes[self._count]
        if node in self.graph.blocked:
            self.graph.require_known_operators(node.outputs)
        results = run_node(self.graph, node, [self._live[value] for value in node.inputs], self._sizes)
        for value in {*self._last.inputs, *self._last.outputs} if self._last else ():
            if not self._is_needed(value) and value.data is None:
                del self._live[value]
        self._live.update(zip(node.outputs, results, strict=True))
        self._count += 1
        return self

    def run_to(self, name: str) -> Self:
        """Run up to and including the operator that has this name, or that gives this tensor."""
        node = self._run.graph.lookup.tensor(name).producer
        if node is None:
            raise ArgumentError(f"'{name}' is an input or a constant. Name an operator or its result.")
        if self._places[node] < self._count - 1:
            raise ArgumentError(f"'{name}' has run already, and the run is at '{self.at}'. Start a new one.")
        while self._last is not node:
            self.step()
        return self

    def run_until(self, condition: Callable[[str, S], Any]) -> str | None:
        """Run until `condition(name, array)` holds for a result. Gives its name, or None at the end."""
        if not callable(condition):
            raise ArgumentError("run_until takes a function, such as lambda name, array: array.max() > 6.")
        while not self.done:
            for value in self._nodes[self.step()._count - 1].outputs:
                name = self.graph.value_names[value]
                if np.any(condition(name, self[name])):
                    return name
        return None

    def finish(self) -> dict[str, Data]:
        """Run the rest, and give the outputs."""
        while not self.done:
            self.step()
        return {name: np.array(self._live[value], order="C") for name, value in self.graph.outputs.items()}

    def __getitem__(self, name: str) -> S:
        value = self._live_value(name)
        return self.snapshot_type.of(self.graph, value, self._live[value])

    def __setitem__(self, name: str, contents: Any) -> None:
        """Have later operators read `contents`, which broadcast to the tensor's shape."""
        value = self._live_value(name)
        if not self._is_needed(value):
            raise ArgumentError(f"every reader of '{name}' has run, so replacing it would change nothing.")
        data, shape = as_input(name, contents, value.dtype), self._live[value].shape
        try:
            self._live[value] = np.broadcast_to(data, shape).copy()
        except ValueError:
            raise ShapeError(f"'{name}' has shape {shape}, but its replacement has {data.shape}.") from None

    def _is_needed(self, value: Value) -> bool:
        readers = self.graph.consumers[value]
        return value in self.graph.outputs.values() or any(self._places[n] >= self._count for n in readers)

    def _live_value(self, name: str) -> Value:
        value = self._run.graph.lookup.tensor(name)
        if value in self._live:
            return value
        if value.producer is not None and self._places[value.producer] >= self._count:
            raise ArgumentError(f"'{name}' is not computed yet. Call run_to({name!r}) first.")
        raise ArgumentError(f"'{name}' is no longer live. Live now: {', '.join(map(repr, self.live))}.")

    @property
    def finished(self) -> tuple[Node, ...]:
        """The operators that have run, in order."""
        return self._nodes[: self._count]

    def is_live(self, value: Value) -> bool:
        return value in self._live

    @property
    def place(self) -> str:
        where = f"after '{self.at}'" if self._count else "at the start"
        return f"{where}, {self._count} of {len(self._nodes)} operators run"

    def __repr__(self) -> str:
        return f"<Stepper {self.place}>"
