"""Stages and kernels named by the work that they do, such as "stem + relu".

A stored stage has the name of the last definition in it, which is often the next layer's padding. That name
is what directives take. People are shown the label.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ynncore.graph.node import Node
from ynncore.ir.stage import Stage
from ynncore.ir.write import Write
from ynncore.schedule.pipeline import Pipeline
from ynncore.stages.families import (
    FAMILIES,
    MOVEMENT,
    REDUCTION,
    WEIGHTED_SUM,
    family_of,
    heaviest,
    stage_family,
)
from ynncore.stages.stored import Stored, border_of

_MOST_NAMED = 3
"""How many operators a label lists."""
_BRIEF = 14
"""The longest name that a label gives for an operator other than its main one."""
_ALGORITHM_PARTS = {
    "whole_tiles": "padded to whole tiles",
    "magnitudes": "pixel magnitudes",
    "spread": "input transform",
    "products": "Winograd products",
    "gathered": "output transform",
    "widened": "widened input",
    "panels": "packed operand",
    "words": "widened input",
    "sums": "sums of the input",
    "partial": "partial results",
}


@dataclass(frozen=True)
class Label:
    """`nodes` are the authored operators whose work a stage does, the main one first.

    `family` is the kind of that work. `part` says which part of the main operator it is, if not all of it.
    """

    text: str
    nodes: tuple[Node, ...]
    family: str
    part: str = ""


def stage_labels(pipeline: Pipeline) -> dict[str, Label]:
    """A label for each stored stage, by its name. No two have the same text."""
    labeller = _Labeller(pipeline)
    labels = {name: labeller.label(name) for name in pipeline.stages}
    uses, seen = Counter(label.text for label in labels.values()), Counter[str]()
    for name, label in labels.items():
        if uses[label.text] > 1:
            seen[label.text] += 1
            labels[name] = replace(label, text=f"{label.text} #{seen[label.text]}")
    return labels


def kernel_label(labels: Iterable[Label]) -> str:
    """The label of a kernel whose stages have these, in running order: its heaviest work, first to last."""
    listed = list(labels)
    family = heaviest(label.family for label in listed)
    main = [label for label in listed if label.family == family]

    def text(label: Label) -> str:
        """An operator with several steps in the kernel is named as its last, without saying which that is."""
        own = [each for each in listed if each.nodes[:1] == label.nodes[:1] and each.family != MOVEMENT]
        return own[-1].text.replace(f" ({own[-1].part})", "") if len(own) > 1 else label.text

    operators = {label.nodes[:1] for label in main}
    if len(operators) == 1:
        return text(main[-1])
    return f"{text(main[0])} → {'… → ' if len(operators) > 2 else ''}{text(main[-1])}"


def relabelled(sentence: str, labels: Mapping[str, Label]) -> str:
    """A sentence with labels for the stages that it quotes, except as the first argument of a call."""

    def label(match: re.Match[str]) -> str:
        return match[0] if match[1] or match[2] not in labels else f"'{labels[match[2]].text}'"

    return re.sub(r"(\(?)(?<!\w)'([^']+)'(?!\w)", label, sentence)


def whole_of(pipeline: Pipeline, name: str) -> str:
    """The stage that an algorithm split this one off, or itself."""
    while name not in pipeline.inlined.stages:
        name = name.rpartition(".")[0]
    return name


def is_border(stage: Stage) -> bool:
    """Whether a definition only puts a constant round a copy."""
    return border_of(stage.body) is not None and stage_family(stage) == MOVEMENT


def _kind(stage: Stage) -> str:
    """Writing values into an array is its operator's work, even where they are only copied."""
    return "elementwise" if isinstance(stage, Write) else stage_family(stage)


class _Labeller:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.owners = pipeline, pipeline.program.owners
        self.names = pipeline.history.authored.node_names
        self.kinds = {stage: _kind(stage) for stage in pipeline.program.stages}
        self.last_work = {
            self.owners[stage]: stage
            for stage, kind in self.kinds.items()
            if kind != MOVEMENT and stage in self.owners
        }
        self.places = {node: place for place, node in enumerate(self.names)}
        sums: dict[Node, list[Stage]] = {}
        for stage, kind in self.kinds.items():
            if kind in (WEIGHTED_SUM, REDUCTION) and stage in self.owners:
                sums.setdefault(self.owners[stage], []).append(stage)
        self.products = {
            owner: stage
            for owner, (stage, *more) in sums.items()
            if not more and self.kinds[stage] == WEIGHTED_SUM
        }
        """For each operator that is one weighted sum and little else, that sum."""

    def label(self, name: str) -> Label:
        whole = whole_of(self.pipeline, name)
        label = self._of_definitions(self.pipeline.inlined.stages[whole])
        stage, before = self.pipeline.stages[name], self.pipeline.inlined.stages[whole]
        if stage is before:
            return label
        subject = self._name(label.nodes[0]) if label.nodes else whole
        family = stage_family(Stage(name, stage.array.dtype, stage.array.shape, stage.axes, stage.body))
        if whole != name:
            part = name.rpartition(".")[2]
            words = _ALGORITHM_PARTS.get(part.rstrip("_0123456789"), part.replace("_", " "))
            return Label(f"{subject} ({words})", label.nodes[:1], family, words)
        if label.part or {a.name for a in before.reduction_axes} <= {a.name for a in stage.reduction_axes}:
            return label
        # The algorithm took the sum away, and left what follows it.
        return Label(label.text.replace(subject, f"{subject} (finish)", 1), label.nodes, family, "finish")

    def _of_definitions(self, stored: Stored) -> Label:
        known = self.pipeline.inlined.definitions
        parts = [known[name] for name in (*stored.inlined, stored.name)]
        owned = [stage for stage in parts if stage in self.owners]
        working = [stage for stage in owned if self.kinds[stage] != MOVEMENT]
        if working:
            return self._of_work(working)
        if not owned:
            return Label(f"copy to {stored.name.rpartition('.')[0] or stored.name}", (), MOVEMENT)
        main = self._operators([owned[-1]])[0]
        if is_border(owned[-1]) and family_of(main) != MOVEMENT:
            return Label(f"border for {self._name(main)}", (main,), MOVEMENT, "border")
        if family_of(main) != MOVEMENT or self.owners[owned[-1]] in self.last_work:
            return Label(f"{self._name(main)} (copy)", (main,), MOVEMENT, "copy")
        return Label(self._name(main), self._operators(owned[::-1]), MOVEMENT)

    def _of_work(self, working: Sequence[Stage]) -> Label:
        """`working` lists producers first. A bias that was left behind by its product is not named."""
        own = [stage for stage in working if self.products.get(self.owners[stage], stage) in working]
        family = heaviest(self.kinds[stage] for stage in own or working)
        chief = next(stage for stage in own or working if self.kinds[stage] == family)
        owner, nodes = self.owners[chief], self._operators([chief, *own])
        main = nodes[0]
        if not own:
            return Label(f"{self._name(main)} (finish)", (main,), family, "finish")
        if owner not in self.products and self.last_work[owner] not in working:
            alike = [each for each in own if self.owners[each] is owner and self.kinds[each] == family]
            part = self._part(alike[-1])
            nodes = (main, *(node for node in nodes if node not in owner.authored))
            return Label(f"{self._name(main)} ({part})", nodes, family, part)
        ending = (stage for stage in own if stage is self.last_work[self.owners[stage]])
        finished = self._operators([chief, *ending])
        writers = [self.owners[stage].authored[-1] for stage in own if isinstance(stage, Write)]
        named = [node for node in finished if node is main or node in writers or family_of(node) != MOVEMENT]
        if len(named) > _MOST_NAMED:
            return Label(f"{self._name(main)} + {len(named) - 1} more", nodes, family)
        named.sort(key=lambda node: self.places.get(node, 0))
        words = (self._name(node) if node is main else self._brief_name(node) for node in named)
        return Label(" + ".join(words), nodes, family)

    def _operators(self, stages: Sequence[Stage]) -> tuple[Node, ...]:
        """The authored operators behind some definitions. The heaviest of the first's goes first."""
        first = self.owners[stages[0]].authored
        main = min(first, key=lambda node: FAMILIES.index(family_of(node)))
        rest = (node for stage in stages for node in self.owners[stage].authored)
        return tuple(dict.fromkeys((main, *rest)))

    def _part(self, stage: Stage) -> str:
        """A definition that is not its operator's result is named "operator.part"."""
        return stage.name.rpartition(".")[2].rstrip("_0123456789").replace("_", " ") or "first step"

    def _name(self, node: Node) -> str:
        return self.names.get(node, node.operator.label)

    def _brief_name(self, node: Node) -> str:
        """Its kind, unless it has a short name that says something else."""
        name, kind = self._name(node), node.operator.label
        return name if len(name) <= _BRIEF and kind not in name.lower() else kind
