"""The one driver that applies, verifies and records every rewrite."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.collector import collector_paused
from ynncore.errors import Error
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, TensorType, Value
from ynncore.graph.operator import Operator
from ynncore.ops.pointwise.elementwise import Math
from ynncore.passes.catalogue import RULES
from ynncore.passes.duplicates import Duplicates
from ynncore.passes.history import Fate, History, Refusal, Rewrite
from ynncore.passes.rebuild import adopt, named_copy, relabel
from ynncore.passes.rule import Obstacle, Outcome, Rule, Trigger
from ynncore.passes.uses import Uses

_MAX_SWEEPS = 8
"""A sweep finishes every chain of rewrites. Another is needed only where one took a reader away."""


@collector_paused()
def optimize(graph: Graph, fuse: bool = True, rules: Sequence[Rule] = RULES) -> History:
    """Rewrite to a fixed point. With `fuse` off, no operator is merged with another or removed."""
    driver = _Driver(graph, fuse, tuple(rule for rule in rules if fuse or not rule.merges))
    nodes = list(graph.nodes)
    for _ in range(_MAX_SWEEPS):
        done = len(driver.steps)
        nodes = driver.sweep(nodes)
        if len(driver.steps) == done:
            break
    return driver.finish()


class _Driver:
    def __init__(self, graph: Graph, fuse: bool, rules: tuple[Rule, ...]) -> None:
        self.graph, self.fuse, self.rules = graph, fuse, rules
        self.triggered: dict[Trigger, list[Rule]] = {}
        self.uses = Uses(graph)
        self.steps: list[Rewrite] = []
        self.obstacles: list[tuple[Rule, Obstacle]] = []
        self.replaced: dict[Value, tuple[Value, int]] = {}
        # For each removed node, in order: the node that took over its work, and the step responsible.
        self.heirs: dict[Node, tuple[Node | None, Rewrite | None]] = {}

    def rules_for(self, operator: Operator) -> list[Rule]:
        key = operator.op if isinstance(operator, Math) else type(operator)
        if key not in self.triggered:
            triggers = {key, *type(operator).__mro__}
            self.triggered[key] = [rule for rule in self.rules if not triggers.isdisjoint(rule.triggers)]
        return self.triggered[key]

    def sweep(self, nodes: list[Node]) -> list[Node]:
        """Visit the nodes, producers first, and what the rules make of them. Gives the survivors."""
        self.obstacles.clear()
        duplicates = Duplicates(self.uses.live)
        pending, visited = nodes[::-1], []
        while pending:
            node = pending.pop()
            if node not in self.uses.live:
                continue
            node = self.refresh(node)
            if self.fuse and (twin := duplicates.find(node)):
                self.commit(duplicates, node, twin.outputs, twin)
            elif step := self.rewrite(node):
                pending.extend(step.after[::-1])
            else:
                visited.append(node)
        return visited

    def refresh(self, node: Node) -> Node:
        """The driver's own copy of the node, reading the current values."""
        inputs = tuple(map(self.uses.current, node.inputs))
        if node in self.graph.node_names:
            twin = named_copy(self.graph, node, inputs, (node,))
        elif inputs != node.inputs:
            twin = relabel(node, inputs, node.name, node.output_names, node.origins)
        else:
            return node
        self.substitute(node, (twin,), twin.outputs, len(self.steps))
        self.heirs[node] = (twin, None)
        return twin

    def rewrite(self, node: Node) -> Rewrite | None:
        for rule in self.rules_for(node.operator):
            outcome = self.attempt(rule, node)
            if isinstance(outcome, Obstacle):
                self.obstacles.append((rule, outcome))
            elif outcome is not None:
                return self.commit(rule, node, outcome)
        return None

    def attempt(self, rule: Rule, node: Node) -> tuple[Value, ...] | Obstacle | None:
        """The rule's outcome, verified to leave the types of the node's outputs as they are."""
        try:
            outcome: Outcome = rule.apply(node, self.uses)
        except Error as error:
            return Obstacle(node, f"rewritten by {rule.name}", f"that fails: {str(error).rstrip('.')}")
        if outcome is None or isinstance(outcome, Obstacle):
            return outcome
        results = (outcome,) if isinstance(outcome, Value) else outcome
        for old, new in zip(node.outputs, results, strict=True):
            if old.type != new.type:
                reason = f"its {_spell(old.type)} would become {_spell(new.type)}"
                return Obstacle(node, f"rewritten by {rule.name}", reason)
        return results

    def commit(
        self, rule: Rule | Duplicates, node: Node, results: tuple[Value, ...], heir: Node | None = None
    ) -> Rewrite:
        after, results = adopt(node, results, self.uses.readers)
        removed = self.substitute(node, after, results, len(self.steps) + 1)
        unread = self.uses.release_unread(after)  # A node with several results may have some of no use.
        after = tuple(new for new in after if new in self.uses.live)
        step = Rewrite(len(self.steps), rule.name, rule.formula, tuple(removed[::-1]), after, results)
        self.steps.append(step)
        derived = {new.origins: new for new in after}
        for old in removed:
            self.heirs[old] = (derived.get(old.origins, after[-1]) if after else heir, step)
        self.heirs.update(dict.fromkeys(unread, (None, step)))
        return step

    def substitute(
        self, node: Node, new_nodes: tuple[Node, ...], results: tuple[Value, ...], count: int
    ) -> list[Node]:
        self.uses.add(new_nodes)
        for old, new in zip(node.outputs, results, strict=True):
            self.uses.move(old, new)
            self.replaced[old] = (new, count)
        return self.uses.release(node)

    def finish(self) -> History:
        outputs = {name: self.uses.current(value) for name, value in self.graph.outputs.items()}
        optimized = self.graph.with_outputs(outputs)
        fates = self.settle_fates(optimized)
        refusals = (
            Refusal(
                rule.name,
                tuple(origin for node in (found.subject, *found.others) for origin in node.origins),
                f"{found.subject} was not {found.action}, because {found.reason}",
            )
            for rule, found in self.obstacles
        )
        steps = tuple(self.steps)
        return History(self.graph, optimized, self.fuse, steps, tuple(refusals), fates, self.replaced)

    def settle_fates(self, optimized: Graph) -> dict[Node, Fate]:
        """Follow each authored node to its end, and complete the optimized nodes' origins."""
        ends: dict[Node, Fate] = {}
        for node, (heir, step) in reversed(self.heirs.items()):
            if heir is None:
                assert step is not None
                folded = step.results[0].data is not None and node is step.before[-1]
                ends[node] = Fate("folded" if folded else "dead", None, step)
            elif (end := ends.get(heir)) is None:
                ends[node] = Fate("kept", heir, step)
            else:
                # The step to report is the first that merged or removed the node, or else the last of all.
                merges = step is not None and (len(step.before) > 1 or not step.after)
                decides = step is not None and end.node is not None and (merges or end.step is None)
                ends[node] = Fate(end.kind, end.node, step) if decides else end
        origins = {node: dict.fromkeys(node.origins) for node in optimized.nodes}
        for node in self.graph.nodes:
            if heir := ends[node].node:
                origins[heir][node] = None
        # Until now each node has named one origin only, which keeps a long chain of merges linear.
        for node, found in origins.items():
            vars(node)["origins"] = tuple(found)
        fates = {node: ends[node] for node in self.graph.nodes}
        for node, fate in fates.items():
            if fate.node and len(fate.node.origins) > 1:
                fates[node] = Fate("merged", fate.node, fate.step)
        return fates


def _spell(type_: TensorType) -> str:
    return f"{type_} ({type_.quantization})" if type_.quantization else str(type_)
