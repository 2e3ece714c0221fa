"""What the optimizer did and declined to do, as plain data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ordering import topological
from ynncore.passes.rebuild import named_copy, relabel


@dataclass(frozen=True, eq=False)
class Rewrite:
    """One use of a rule. `before` are the nodes that it removed, and `after` those that it made.

    `results` are the values that stand for the outputs of the last node of `before`.
    """

    index: int
    rule: str
    formula: str
    before: tuple[Node, ...]
    after: tuple[Node, ...]
    results: tuple[Value, ...]

    @property
    def authored(self) -> tuple[Node, ...]:
        """The authored nodes that the step touched."""
        return tuple(dict.fromkeys(node.origins[0] for node in self.before))

    @property
    def text(self) -> str:
        result = self.results[0]
        if self.after:
            outcome = ", ".join(map(str, self.after))
        elif result.data is not None:
            outcome = f"the constant {result}"
        else:
            outcome = str(result.producer or f"input '{result.name}'")
        return f"{', '.join(map(str, self.before))} -> {outcome}"

    def __repr__(self) -> str:
        return f"{self.rule}: {self.text}"


@dataclass(frozen=True)
class Refusal:
    """A pattern that a rule matched and left alone, with the authored nodes concerned."""

    rule: str
    nodes: tuple[Node, ...]
    text: str


@dataclass(frozen=True)
class Fate:
    """What became of an authored node.

    It is "kept" if a node of the optimized graph stands for it alone, and "merged" if that node
    stands for others too. It is "folded" if its result became a constant, and "dead" if nothing needs
    it any more. `node` is the optimized node, and `step` the first that joined it with another node
    or removed it, or failing that the last that changed it.
    """

    kind: Literal["kept", "merged", "folded", "dead"]
    node: Node | None
    step: Rewrite | None


@dataclass(frozen=True, eq=False, repr=False)
class History:
    """The way from `authored` to `graph`, which has the same input values and output names.

    Each node of `graph` lists nodes of `authored` as its `origins`. `replaced` says which value took
    over from which, and after how many steps.
    """

    authored: Graph
    graph: Graph
    fuse: bool
    steps: tuple[Rewrite, ...]
    refusals: tuple[Refusal, ...]
    fates: Mapping[Node, Fate]
    replaced: Mapping[Value, tuple[Value, int]]

    def graph_at(self, count: int) -> Graph:
        """The graph after `count` steps. It holds the last one's `after` and the next one's `before`."""

        def current(value: Value) -> Value:
            while value in self.replaced and self.replaced[value][1] <= count:
                value = self.replaced[value][0]
            return value

        def producers(values: tuple[Value, ...]) -> list[Node]:
            return [value.producer for value in map(current, values) if value.producer]

        built: dict[Value, Value] = {}
        roots = producers(tuple(self.authored.outputs.values()))
        for node in topological(roots, lambda node: producers(node.inputs)):
            inputs = tuple(built.get(value, value) for value in map(current, node.inputs))
            if node in self.fates:
                twin = named_copy(self.authored, node, inputs, (node,))
            elif inputs != node.inputs:
                twin = relabel(node, inputs, node.name, node.output_names, node.origins)
            else:
                continue
            built.update(zip(node.outputs, twin.outputs, strict=True))
        outputs = {name: current(value) for name, value in self.authored.outputs.items()}
        outputs = {name: built.get(value, value) for name, value in outputs.items()}
        return self.authored.with_outputs(outputs)

    def refusals_of(self, node: Node) -> list[Refusal]:
        """The refusals that concern an authored node."""
        return [refusal for refusal in self.refusals if node in refusal.nodes]

    def account(self, node: Node) -> str:
        """An authored node's fate, in one sentence."""
        fate, subject = self.fates[node], self.authored.describe(node)
        by = f" by {fate.step.rule}: {fate.step.formula}" if fate.step else ""
        if fate.node is None:
            verb = "folded into a constant" if fate.kind == "folded" else "removed as dead"
            return f"{subject} was {verb}{by}"
        if fate.kind == "kept":
            return f"{subject} was rewritten{by}" if fate.step else f"{subject} was kept as it is"
        others = [origin for origin in fate.node.origins[:5] if origin is not node][:4]
        more = len(fate.node.origins) - 1 - len(others)
        partners = ", ".join(map(self.authored.describe, others))
        if more > 0:
            partners += f" and {more} more"
        return f"{subject} was merged with {partners}{by}"
