"""Every tensor of a run, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Generic, TypeVar

import numpy as np

from ynncore.graph.node import Value
from ynncore.passes.stored_weights import static_values
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.run.run import Run
from ynnviz.debug.run.snapshot import Snapshot

S = TypeVar("S", bound=Snapshot)
E = TypeVar("E", bound=Explanation)


class Inspection(Mapping[str, S], Generic[S, E]):
    """Inputs and operators' results in order. Constants, outputs and operators can be named too."""

    __eq__, __hash__ = object.__eq__, object.__hash__
    snapshot_type: type[S]
    explanation_type: type[E]

    def __init__(self, run: Run) -> None:
        self.run = run

    def __getitem__(self, name: str) -> S:
        value = self.run.graph.lookup.tensor(name)
        return self.snapshot_type.of(self.run.graph, value, self.run[value])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.run.names

    def __iter__(self) -> Iterator[str]:
        graph = self.run.graph
        made = (value for node in graph.nodes for value in node.outputs)
        return (graph.value_names[value] for value in chain(graph.inputs.values(), made))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def _first_nonfinite(self) -> Value | None:
        run = self.run
        weights = static_values(run.graph).difference(run.graph.outputs.values())
        inputs = ((value, run[value]) for value in run.graph.inputs.values())
        for value, data in chain(inputs, run.results()):
            if value.dtype.is_float and value not in weights and not np.isfinite(data).all():
                return value
        return None

    @property
    def first_nonfinite(self) -> str | None:
        """The input or result in which NaN or infinity first appears. A weight's is charged to its reader."""
        value = self._first_nonfinite
        return None if value is None else self.run.graph.value_names[value]

    def explain_nonfinite(self) -> E | None:
        """The derivation of the first NaN or infinity, with the operands that made it."""
        if (value := self._first_nonfinite) is None:
            return None
        finite = np.isfinite(self.run[value])
        return self.explanation_type(self.run, value, np.unravel_index(finite.argmin(), finite.shape))

    def explain(self, name: str, index: int | Sequence[int]) -> E:
        return self.explanation_type(self.run, self.run.graph.lookup.tensor(name), index)

    def __repr__(self) -> str:
        return f"<Inspection of {len(self)} tensors>"
