"""Every tensor of a run, by name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Generic, Self, TypeVar

from ynncore.counts import is_whole
from ynncore.errors import ArgumentError
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.explain.nonfinite import BadElement, first_bad_elements, trail_to_output
from ynnviz.debug.run.bodies import run_inside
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
        snapshot = self.snapshot_type.of(self.run.graph, value, self.run[value])
        snapshot.changed_fusion = self.run.is_fused(value)
        return snapshot

    def __contains__(self, name: object) -> bool:
        value = self.run.names.get(name) if isinstance(name, str) else None
        return value is not None and value.producer not in self.run.graph.blocked

    def __iter__(self) -> Iterator[str]:
        graph = self.run.graph
        made = (value for node in self.run.nodes for value in node.outputs)
        return (graph.value_names[value] for value in chain(graph.inputs.values(), made))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def changed_fusion(self, name: str) -> bool:
        """Whether the runtime never stores this tensor, so that it took other machine code to look at it."""
        return self.run.is_fused(self.run.graph.lookup.tensor(name))

    @cached_property
    def first_bad(self) -> dict[str, BadElement]:
        return first_bad_elements(self.run)

    def _name_of_first(self, *kinds: str) -> str | None:
        return next((element.name for kind, element in self.first_bad.items() if kind in kinds), None)

    @property
    def first_nan(self) -> str | None:
        """The input or result in which NaN first appears. A weight's is charged to its reader."""
        return self._name_of_first("nan")

    @property
    def first_infinity(self) -> str | None:
        """The same for infinity, of either sign."""
        return self._name_of_first("infinity")

    @property
    def first_nonfinite(self) -> str | None:
        """The earlier of the two."""
        return self._name_of_first("nan", "infinity")

    @cached_property
    def nonfinite_trail(self) -> list[BadElement]:
        """The elements from the cause of a bad output to that output. It is empty if all are finite."""
        return trail_to_output(self.run) if self.first_bad else []

    def explain_nonfinite(self) -> E | None:
        """The derivation of a bad output's cause, or else of the first NaN, or else of the first infinity."""
        first = self.first_bad.get("nan") or self.first_bad.get("infinity")
        element = next(iter(self.nonfinite_trail), first)
        return None if element is None else self.explanation_type(self.run, element.tensor, element.index)

    def inside(self, name: str, iteration: int = -1) -> Self:
        """The tensors inside a branch that was taken, or in one iteration of a loop: by default its last."""
        if not is_whole(iteration):
            raise ArgumentError(f"inside: the iteration must be a whole number, not {iteration!r}.")
        return type(self)(run_inside(self.run, self.run.graph.lookup.node(name, "inside"), int(iteration)))

    def explain(self, name: str, index: int | Sequence[int]) -> E:
        return self.explanation_type(self.run, self.run.graph.lookup.tensor(name), index)

    def __repr__(self) -> str:
        return f"<Inspection of {len(self)} tensors>"
